"""How far each item could be from where the map puts it, from the curvature of the likelihood and with no refits."""

import logging
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from scipy import stats
from sklearn.utils.validation import check_is_fitted

from poe.answers.comparisons import as_comparisons
from poe.answers.coverage import count_raters
from poe.compute.workers import one_blas_thread
from poe.fitting.accessors import recipe_of
from poe.fitting.estimator import Estimator
from poe.likelihood.observers import SharedObserver
from poe.likelihood.rater_weights import RaterObserver
from poe.study.methods import has_posterior, method_of
from poe.study.regions import newcomers
from poe.study.regions.bootstrap import Bootstrap
from poe.study.regions.dependence import Dependence, independent_units
from poe.study.regions.precision import Precision
from poe.study.regions.regions import aligned_draws, require_level
from poe.support.advice import advice
from poe.support.checks import require_count, require_memory

log = logging.getLogger(__name__)
_MOST_DRAWS, _FEWEST_DRAWS = 200, 3
_BUDGET = 1e8  # Draws times pairs times dimensions, for those that take conjugate gradients.
_LOCAL_DRAWS = 10  # For each axis, how many draws an item's local covariance is worth.


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Bootstrap):
    """Draws of the map from its posterior. Get one from :func:`poe.posterior`.

    It has all that a :class:`Bootstrap` has, and can stand wherever one can.

    Attributes
    ----------
    draws : (draws, items, dimension)
        Aligned to the model. They are also its ``replicates``.
    covariances : (items, dimension, dimension)
    widening : float
        How many times the variance was raised, because answers of one rater or trial go together.

    Examples
    --------
    >>> import poe
    >>> answers = poe.datasets.simulate_answers(range(8), 400, noise=0.5, random_state=0)
    >>> model = poe.OrdinalEmbedding(1, random_state=0).fit(answers)
    >>> poe.posterior(model, answers, 50).draws.shape
    (50, 8, 1)
    """

    own_covariances: np.ndarray = field(kw_only=True)  # Of the model's items.

    method: ClassVar = "posterior"

    @property
    def draws(self) -> np.ndarray:
        return self.replicates

    def quantile(self, together: int) -> float:
        return together * float(stats.f.ppf(self.level, together, self.freedom))

    def __repr__(self) -> str:
        return f"<Posterior: {len(self.replicates):,} draws of {len(self.items):,} items, {self.level:.0%} regions>"

    def _own_covariances_on(self, axes: list[int]) -> np.ndarray:
        return self.own_covariances[:, axes][:, :, axes].astype(float)

    def _draws_of(self, places: np.ndarray) -> np.ndarray:
        """A large study has few draws, so there each item is drawn afresh, on its own."""
        if len(self.replicates) >= _MOST_DRAWS / 2:
            return self.replicates[:, places]
        values, vectors = np.linalg.eigh(self.covariances[places])
        normal = np.random.default_rng(0).standard_normal((_MOST_DRAWS, *values.shape))
        return self._centres[places] + np.einsum(
            "nab,rnb->rna", vectors, normal * np.sqrt(values.clip(0))
        )


def posterior(
    model: Estimator,
    answers: Any,
    n_draws: int | None = None,
    *,
    level: float = 0.9,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> Posterior:
    """Give each item a confidence region, from the posterior of its place in Laplace's approximation.

    It needs no refits, and so suits a study of any size. From two raters up, the regions widen by as much as the
    raters differ. Raters' weights count as known, but their mean on each axis does not. The dimension stays as fitted.

    Parameters
    ----------
    model : a fitted OrdinalEmbedding with the default loss
        For any other model, use :func:`poe.bootstrap`.
    answers : the comparisons that it was fitted on
    n_draws : int, optional
        By default 200, or fewer for a large study, whose regions need few.
    level : float
        The confidence level.
    n_jobs : int or None
        None uses every core. The result is the same for any number.
    random_state : int or None

    Returns
    -------
    Posterior

    Examples
    --------
    >>> import poe
    >>> answers = poe.datasets.simulate_answers(np.arange(8.0), 400, noise=0.5, random_state=0)
    >>> regions = posterior(poe.OrdinalEmbedding(1).fit(answers), answers)
    >>> regions, regions.neighbors(0, 1)["item"].tolist()
    (<Posterior: 200 draws of 8 items, 90% regions>, [1])
    """
    check_is_fitted(model)
    require_count("n_draws", n_draws, None, least=2)
    require_level(level)
    if not has_posterior(model):
        remedy = method_of(model).without_regions or "For this model, use bootstrap."
        raise ValueError(
            advice("Only {method=ordinal} with {loss=logistic} has a posterior. ") + remedy
        )
    answers, rng, centres = (
        as_comparisons(answers),
        np.random.default_rng(random_state),
        model.embedding_,
    )
    log.info("Drawing from the posterior")
    recipe: Any = recipe_of(model)
    fitted, objective = recipe.problem.moved, recipe.problem.objective(answers)
    cost = objective.observations.n_pairs * (centres.shape[1] + 4)
    usual = int(np.clip(_BUDGET // cost, _FEWEST_DRAWS, _MOST_DRAWS))
    size = (
        centres.size * (16.0 * (n_draws or usual) + 40 * centres.shape[1])
        + 20 * objective.observations.n_pairs
    )
    require_memory(size, "The posterior", "Ask for fewer draws, or fit fewer dimensions.")
    by, n_units = independent_units(
        answers.questions, answers.trials is not None or answers.has_ratings
    )
    with one_blas_thread():
        precision = Precision(objective, centres[fitted])
        dependence = Dependence.measure(precision, by, rng)
        n_draws = n_draws or (_MOST_DRAWS if precision.is_dense else usual)
        pulls = [
            dependence.pull(precision, rng) + precision.prior_pull(rng) for _ in range(n_draws)
        ]
        own = centres[fitted].astype(np.float32)
        moved = own + precision.draws(np.array(pulls, dtype=np.float32), n_jobs)
        if by == "rater":
            moved *= _stretches(objective.observer, n_draws, rng)
        moved = aligned_draws(moved, own, np.trace(precision.local_covariances, axis1=1, axis2=2))
    draws = np.tile(centres.astype(np.float32), (n_draws, 1, 1))
    covariances = np.empty((*centres.shape, centres.shape[1]), dtype=np.float32)
    draws[:, fitted], covariances[fitted] = (
        moved,
        _steadied(moved - own, precision.local_covariances),
    )
    if len(unasked := recipe.problem.unasked):
        others = newcomers.by_stored_features(recipe.problem.map, unasked, draws, rng)
        draws[:, unasked], covariances[unasked] = (
            others.points + others.offsets[:n_draws],
            others.covariances,
        )
    return Posterior(
        model,
        draws,
        by,
        n_units,
        level,
        n_raters=count_raters(answers),
        n_effective_raters=answers.questions.n_effective_raters or None,
        widening=dependence.ratio,
        freedom=dependence.freedom,
        own_covariances=covariances,
    )


def _stretches(
    observer: SharedObserver, n_draws: int, rng: np.random.Generator
) -> np.ndarray | float:
    """(draws, 1, dimension). These raters' mean weight sets each axis's length, and other raters' would differ."""
    if not isinstance(observer, RaterObserver):
        return 1.0
    n_raters, deviations = len(observer.weights), observer.weights - observer.weights.mean(axis=0)
    errors = (
        rng.standard_normal((n_draws, n_raters)) @ deviations / np.sqrt(n_raters * (n_raters - 1))
    )
    return np.exp(errors / 2).astype(np.float32)[:, None]


def _steadied(offsets: np.ndarray, local: np.ndarray) -> np.ndarray:
    """Each item's covariance in the draws, averaged with its local one, which is all that few draws have to go by.

    Local covariances leave out the uncertainty of the other items. One factor for all of them makes up for that.
    """
    some = slice(None, None, len(local) // 5000 + 1)
    squares = np.einsum(
        "rna,nab,rnb->",
        offsets[:, some],
        np.linalg.inv(local[some]),
        offsets[:, some],
        optimize=True,
    )
    share = len(offsets) / (len(offsets) + _LOCAL_DRAWS * offsets.shape[2])
    return (
        share * newcomers.second_moments(offsets)
        + (1 - share) * squares / offsets[:, some].size * local
    )
