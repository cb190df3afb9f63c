"""What a user should be told before they trust a map, whichever method made it."""

from dataclasses import dataclass

import numpy as np
from sklearn import exceptions

from poe.answers.comparisons import Comparisons
from poe.answers.coverage import connected_groups
from poe.answers.splitting import FEWEST_QUESTIONS
from poe.compute.solve_report import SolveReport
from poe.support.checks import AdvisingWarning, counted, listing
from poe.support.notice import Notice

_TOO_FEW = (
    "There are too few answers to hold any out: "
    f"that takes {FEWEST_QUESTIONS} trials on different questions."
)


class ConvergenceWarning(AdvisingWarning, exceptions.ConvergenceWarning):
    """It is caught and filtered as scikit-learn's own is."""


@dataclass(frozen=True)
class Copies(Notice):
    description: str

    @property
    def text(self) -> str:
        return self.description


@dataclass(frozen=True, eq=False)
class UnlinkedGroups(Notice):
    n_groups: int
    smallest: np.ndarray

    @property
    def text(self) -> str:
        return (
            f"The items fall into {self.n_groups:,} groups that no answer connects, so distances "
            f"between groups mean nothing. The smallest holds {listing(self.smallest)}. "
            "Ask questions that span the groups."
        )


@dataclass(frozen=True)
class UnaskedItems(Notice):
    items: list[object]

    @property
    def text(self) -> str:
        return (
            f"No answer names {counted(self.items, 'item')}, whose place means nothing: "
            f"{listing(self.items)}."
        )


class TooFewToTest(Notice):
    text = (
        f"{_TOO_FEW} Nothing was tuned or calibrated, so do not trust the dimension or the "
        "probabilities."
    )


class NotCalibrated(Notice):
    text = f"{_TOO_FEW} So these probabilities are not calibrated."


class NoStructure(Notice):
    text = (
        "The answers show no structure: held-out ones are not predicted clearly better than by "
        "chance, so do not trust the map. They may be noise, or too few."
    )


@dataclass(frozen=True)
class Stopped(Notice):
    """The solve ended short of its tolerance."""

    report: SolveReport
    remedy: str
    category = ConvergenceWarning

    @property
    def text(self) -> str:
        return f"{self.report} " + self.remedy


def on_groups(answers: Comparisons) -> list[Notice]:
    """Empty if answers connect all the items."""
    groups = connected_groups(answers)
    linked = [group for group in groups if len(group) > 1]
    unasked = [group[0] for group in groups if len(group) == 1]
    notices: list[Notice] = []
    if len(linked) > 1:
        notices.append(UnlinkedGroups(len(linked), smallest=linked[-1]))
    if unasked:
        notices.append(UnaskedItems(unasked))
    return notices


def on_structure(has_structure: bool | None) -> list[Notice]:
    """Empty if held-out answers show structure."""
    if has_structure is None:
        return [TooFewToTest()]
    return [] if has_structure else [NoStructure()]
