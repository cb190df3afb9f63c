"""What a user who compares groups of raters may be warned of."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from poe.study.groups.permutation import PermutationOutcome
from poe.support.checks import counted, listing
from poe.support.notice import Notice

_FAR_NOISIER = 2.0  # A ratio of the information in two groups' answers.


@dataclass(frozen=True, eq=False)
class Ungrouped(Notice):
    raters: np.ndarray

    @property
    def text(self) -> str:
        return (
            f"Left out of the groups: {counted(self.raters, 'rater')} with none, "
            f"{listing(self.raters)}."
        )


@dataclass(frozen=True)
class TooFewRaters(Notice):
    least_p_value: float

    @property
    def text(self) -> str:
        return (
            f"With so few raters the p-value cannot be below {self.least_p_value:.2g}, however "
            "much the groups differ."
        )


@dataclass(frozen=True)
class NoisierGroup(Notice):
    noisiest: object
    steadiest: object

    @property
    def text(self) -> str:
        return (
            f"The raters of {self.noisiest!r} agree with the shared map much less than those of "
            f"{self.steadiest!r}. The p-values allow for noisier raters, but the distance and the "
            "shifts include their noise, so they can exceed the distance by chance although the "
            "groups see alike."
        )


@dataclass(frozen=True, eq=False)
class UntestedItems(Notice):
    items: np.ndarray

    @property
    def text(self) -> str:
        return (
            f"Fewer than two groups met {counted(self.items, 'item')}, left untested: "
            f"{listing(self.items)}."
        )


def on_outcome(
    outcome: PermutationOutcome, group: np.ndarray, labels: list[object], items: np.ndarray
) -> list[Notice]:
    """``group`` gives each rater's position among the ``labels``."""
    notices: list[Notice] = []
    by_group = [outcome.information[group == number] for number in range(len(labels))]
    medians = np.array([np.median(information) for information in by_group])
    if medians.max() > _FAR_NOISIER * medians.min() and stats.kruskal(*by_group).pvalue < 0.01:
        notices.append(NoisierGroup(labels[medians.argmin()], labels[medians.argmax()]))
    untested = items[np.isnan(outcome.item_p_values)]
    if len(untested):
        notices.append(UntestedItems(untested))
    return notices
