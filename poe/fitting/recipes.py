"""What the rest of the package may have of an estimator: its map, and a recipe for fitting it again.

No other module reaches into an estimator.
"""

import logging
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from poe.answers import naming
from poe.answers.comparisons import Comparisons
from poe.fitting.held_out import Folds, Scores, Summary
from poe.fitting.map import Map
from poe.fitting.placing.missing import usable
from poe.likelihood.observers import SHARED

log = logging.getLogger(__name__)
QUICK = 1.0  # Seconds. A method whose fits take longer is tested on only as many folds as it needs.
_ENOUGH_TO_TEST = 2000  # Questions.


@dataclass(frozen=True, eq=False)
class Recipe:
    """A method whose settings are chosen: answers and a seed in, a fitted map out.

    Attributes
    ----------
    estimator : unfitted
    seconds_per_row, overhead : float
        Roughly what a fit costs on one core. They come from a formula, so that a report does not vary by machine.
    """

    estimator: Any
    seconds_per_row: float = np.inf
    overhead: float = 0.0

    def fit(
        self, answers: Comparisons, seed: int, share: float = 1.0, start: Map | None = None
    ) -> Map:
        """A map of ``answers.items``. The answers are this ``share`` of the study that the settings were chosen on.

        A method may use a ``start`` to save time. Without one, the map owes nothing to the rest of the study.
        """
        if not answers.weights.any():
            return Map(answers.items, np.zeros((len(answers.items), 1)), SHARED)
        return self._fit(answers, seed, share, start).of_items(answers.items)

    def seconds(self, answers: Comparisons) -> float:
        return self.overhead + self.seconds_per_row * len(answers)

    def workers(self, n_jobs: int | None) -> int | None:
        """How many of its fits to run at once on this machine."""
        is_on_a_gpu = getattr(self.estimator, "device", "cpu") not in ("auto", "cpu")
        return 1 if self.estimator._fits_alone or is_on_a_gpu else n_jobs

    def _fit(self, answers: Comparisons, seed: int, share: float, start: Map | None) -> Map:
        return map_of(
            fit_without_warnings(clone(self.estimator).set_params(random_state=seed), answers)
        )


@dataclass(frozen=True, eq=False)
class ScaledRecipe(Recipe):
    """A price that keeps noise out must rise as the answers get fewer, since the noise in their mean pull does.

    ``price`` names that setting: the alpha beside a mean loss, or the beta on a summed one.
    """

    price: str = "beta"

    def _fit(self, answers: Comparisons, seed: int, share: float, start: Map | None) -> Map:
        estimator = clone(self.estimator).set_params(
            **{self.price: getattr(self.estimator, self.price) / share**0.5}
        )
        return Recipe(estimator).fit(answers, seed)


def map_of(model: Any) -> Map:
    """As it stands. A calibration that has not been needed yet is missing from it."""
    check_is_fitted(model)
    return model._map


def recipe_of(model: Any) -> Recipe:
    """With the settings that its fit chose."""
    check_is_fitted(model)
    return model._recipe()


def calibrated_map_of(model: Any) -> Map:
    """With a calibration, which is made now if it has waited. Only a model that was saved without one has none."""
    check_is_fitted(model)
    if model._answers is not None:
        held_out_figures(model, model._answers)
    return model._map


def held_out_figures(model: Any, answers: Comparisons) -> Summary | None:
    """How the model predicts held-out answers, or None if there are too few. These are the answers of its fit.

    If the fit did not measure that, it is measured once, here, and the same maps calibrate the model.
    """
    if model._figures is None:
        held_out_scores(model, usable(model, answers))
    return None if model._figures is None else Summary(*model._figures)


def held_out_scores(model: Any, answers: Comparisons) -> Scores | None:
    """From refits to folds of the answers that it uses. A model that has no held-out figures yet keeps these."""
    seed = int(model.random_state) if isinstance(model.random_state, numbers.Integral) else 0
    folds = folds_for(recipe := recipe_of(model), answers, seed)
    log.info("Measuring accuracy on held-out answers")
    scores = folds.test(recipe, seed, getattr(model, "n_jobs", None)) if folds else None
    if model._figures is None:
        model._keep_scores(scores)
    return scores


def folds_for(recipe: Recipe, answers: Comparisons, seed: int) -> Folds | None:
    """All five, unless each fit is costly."""
    enough = None if recipe.seconds(answers) <= QUICK else _ENOUGH_TO_TEST
    return Folds.of(answers, np.random.default_rng(seed), enough, cap=False)


def fit_without_warnings(model: Any, answers: Comparisons) -> Any:
    """For a fit that the user did not ask for by itself, such as a fold's."""
    model._fit_and_count(answers)
    return model


def warn_about(model: Any, answers: Comparisons) -> None:
    """Give the warnings of its fit to these answers again."""
    model._warn(answers)


def coverage_of(model: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """A mask of the items with an uncertain place, and the weight of the rows that name each, if that was saved."""
    is_thin = np.zeros(len(model.items_), dtype=bool) if model._is_thin is None else model._is_thin
    return is_thin, model._answer_counts


def device_name_of(model: Any) -> str:
    """Where its fit ran."""
    return model._device_for_refits


def penalty_of(model: Any) -> str:
    """As in Setting."""
    return model._penalty


def groups_of(model: Any) -> np.ndarray | None:
    """As in Map."""
    return model._groups


def mark_thin_items(model: Any, names: list[Any]) -> None:
    """Adopt a report's list of the items whose places are uncertain, as it knows the dimension and the regions."""
    model._is_thin = naming.find(model.items_, naming.as_array(names)) >= 0 if names else None


def variance_shares_of(model: Any) -> np.ndarray:
    """Each axis's share of the variance: of a model's whole solution, which may have more axes, or of coordinates."""
    is_model = isinstance(model, BaseEstimator)
    variances = (
        map_of(model).points if is_model else np.asarray(model).reshape(len(model), -1)
    ).var(axis=0)
    return variances / (max(model._total_variance if is_model else 0.0, variances.sum()) or 1.0)
