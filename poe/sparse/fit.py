"""What SparseEmbedding found."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from sklearn.base import clone

from poe.answers.comparisons import Comparisons
from poe.answers.sampling import RowsSampled
from poe.fitting.fit import Fit
from poe.fitting.notices import on_groups, on_structure
from poe.fitting.parts import SparseAxes
from poe.fitting.placing.placer import Placer
from poe.fitting.recipes import Recipe
from poe.likelihood.observers import SharedObserver
from poe.sparse.search import observer_of
from poe.support.notice import Notice
from poe_kernels import Kernel

REPRODUCED = 0.6  # The correlation between two halves from which an axis is worth a name.


class NoAxisReproduced(Notice):
    text = (
        "No axis is reproduced between two halves of the answers with a correlation of "
        f"{REPRODUCED}, so do not name them. Collect more answers."
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SparseFit(Fit):
    """``order`` has the positions of the items that answers name, the most named first."""

    axes: SparseAxes
    order: np.ndarray

    @property
    def chosen(self) -> dict[str, object]:
        return {"has_structure": self.has_structure}

    @property
    def has_fixed_axes(self) -> bool:
        return True

    def sample_of(self, answers: Comparisons) -> RowsSampled | None:
        """It fits the ratings themselves."""
        return None if answers.has_ratings else answers.sample

    def recipe(self) -> Recipe:
        estimator = clone(self.settings)
        estimator.set_params(n_components=self.dimension, similarity=self.axes.similarity)
        return Recipe(estimator)

    @property
    def _observer(self) -> SharedObserver:
        return observer_of(self.axes.similarity, self.points)

    def _placer(self, kernels: Mapping[str, Kernel]) -> Placer:
        return Placer(
            kernels, self.items, self.points, self.order, non_negative=True, junk=self.junk
        )

    def _notices_on(self, answers: Comparisons) -> list[Notice]:
        notices = [] if self.kernels else on_groups(answers)  # Features link what answers do not.
        notices += on_structure(self.has_structure)
        if self.has_structure and not np.any(self.axes.correlations >= REPRODUCED):
            notices.append(NoAxisReproduced())
        return notices
