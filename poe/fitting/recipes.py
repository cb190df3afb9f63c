"""A method with its settings chosen, ready to be fitted again to folds, halves or resamples."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator, clone

from poe.answers.comparisons import Comparisons
from poe.fitting.held_out import Folds
from poe.fitting.map import Map
from poe.likelihood.observers import SHARED

QUICK = 1.0  # Seconds. A method whose fits take longer is tested on only as many folds as it needs.
_ENOUGH_TO_TEST = 2000  # Questions.


@dataclass(frozen=True, eq=False)
class Recipe:
    """Answers and a seed go in, and a map comes out.

    Attributes
    ----------
    estimator
        It is unfitted, and has the settings that were chosen.
    seconds_per_row, overhead
        Roughly what a fit costs on one core. They come from a formula, so that a report does not
        vary by machine.
    """

    estimator: BaseEstimator
    seconds_per_row: float = np.inf
    overhead: float = 0.0

    def fit(
        self, answers: Comparisons, seed: int, share: float = 1.0, start: Map | None = None
    ) -> Map:
        """A map of ``answers.items``.

        The answers are this ``share`` of the study that the settings were chosen on. A method may
        use a ``start`` to save time. Without one, the map owes nothing to the rest of the study.
        """
        if not answers.weights.any():
            return Map(answers.items, np.zeros((len(answers.items), 1)), SHARED)
        return self._refit(answers, seed, share, start).of_items(answers.items)

    def seconds(self, answers: Comparisons) -> float:
        return self.overhead + self.seconds_per_row * len(answers)

    def is_quick(self, answers: Comparisons) -> bool:
        return self.seconds(answers) <= QUICK

    def folds(self, answers: Comparisons, seed: int) -> Folds | None:
        """Those to test it on: all five, unless each fit is costly."""
        enough = None if self.is_quick(answers) else _ENOUGH_TO_TEST
        return Folds.of(answers, np.random.default_rng(seed), enough, cap=False)

    def workers(self, n_jobs: int | None) -> int | None:
        """How many of its fits to run at once on this machine."""
        is_on_a_gpu = self.estimator.device not in ("auto", "cpu")
        return 1 if self.estimator.fits_alone or is_on_a_gpu else n_jobs

    def _refit(self, answers: Comparisons, seed: int, share: float, start: Map | None) -> Map:
        estimator = clone(self.estimator).set_params(random_state=seed)
        return estimator.find_fit(answers).map


@dataclass(frozen=True, eq=False)
class ScaledRecipe(Recipe):
    """A price that keeps noise out rises as the answers get fewer, as their mean pull is noisier.

    ``price`` names that setting: the alpha beside a mean loss, or the beta on a summed one.
    """

    price: str = "beta"

    def _refit(self, answers: Comparisons, seed: int, share: float, start: Map | None) -> Map:
        price = getattr(self.estimator, self.price) / share**0.5
        estimator = clone(self.estimator).set_params(**{self.price: price})
        return Recipe(estimator).fit(answers, seed)
