"""Answers that name items without features."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from poe.answers.comparisons import Comparisons
from poe.answers.coverage import appearances, compact
from poe.fitting.placing.views import Views
from poe.support.advice import advice
from poe.support.checks import counted, listing
from poe.support.notice import Notice
from poe_kernels import Kernel


@dataclass(frozen=True, eq=False)
class RowsWithoutFeatures(Notice):
    n_rows: int
    items: np.ndarray

    @property
    def text(self) -> str:
        return (
            f"Left out: {counted(self.n_rows, 'row')} naming {counted(self.items, 'item')} "
            f"without features ({listing(self.items)})."
        )


@dataclass(frozen=True, eq=False)
class UsableRows:
    """The rows of some answers whose items all have enough features."""

    answers: Comparisons
    has_features: np.ndarray  # By item.
    mask: np.ndarray  # By row.

    @classmethod
    def of(cls, answers: Comparisons, has_features: np.ndarray) -> "UsableRows":
        mask = has_features[answers.quadruplets].all(axis=1)
        if not mask.any():
            examples = listing(answers.items[~has_features], 3)
            raise ValueError(
                f"Every answer names an item without features, such as {examples}. "
                "Do the names match?"
            )
        return cls(answers, has_features, mask)

    @property
    def notices(self) -> list[Notice]:
        if self.mask.all():
            return []
        lacking = np.intersect1d(np.flatnonzero(~self.has_features), self.answers.quadruplets)
        return [RowsWithoutFeatures(int(np.sum(~self.mask)), self.answers.items[lacking])]

    def warn(self) -> None:
        for notice in self.notices:
            notice.warn()

    def kept(self) -> Comparisons:
        """Those rows, with the others counted among what was left out."""
        if self.mask.all():
            return self.answers
        left_out = dict(self.answers.left_out)
        left_out["naming an item without features"] = int(np.sum(~self.mask))
        kept = self.answers[self.mask]

        is_lost = (appearances(self.answers) > 0) & (appearances(kept) == 0)
        by_reason = {
            "without features": is_lost & ~self.has_features,
            "asked about only beside items without features": is_lost & self.has_features,
        }
        dropped_items = dict(self.answers.dropped_items)
        for reason, is_dropped in by_reason.items():
            if is_dropped.any():
                dropped_items[reason] = self.answers.items[is_dropped].tolist()
        return kept.annotated(left_out=left_out, dropped_items=dropped_items)


def on_featured_items(answers: Comparisons, kernels: Mapping[str, Kernel]) -> Comparisons:
    """The rows, over just the items that they name. Each of those must be in every view."""
    rows = compact(answers)
    remedy = advice(
        "Add their features, leave their answers out with {missing=drop}, or use {method=ordinal}."
    )
    Views(kernels).require_all(rows.items, remedy)
    return rows
