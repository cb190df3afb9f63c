"""How far each item could be from where the map puts it, from the likelihood's curvature."""

import logging
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from scipy import stats

from poe.answers.comparisons import as_comparisons
from poe.answers.coverage import count_raters
from poe.compute.workers import one_blas_thread
from poe.fitting.direct_problem import DirectProblem
from poe.fitting.estimator import Estimator, fit_of
from poe.fitting.fit import Fit
from poe.likelihood.observers import SharedObserver
from poe.likelihood.rater_weights import RaterObserver
from poe.study.methods import method_of
from poe.study.regions import newcomers
from poe.study.regions.bootstrap import Bootstrap
from poe.study.regions.dependence import Dependence, independent_units
from poe.study.regions.precision import Precision
from poe.study.regions.regions import aligned_draws, model_to_show, require_level
from poe.support.advice import advice
from poe.support.checks import require_count, require_memory

log = logging.getLogger(__name__)
_MOST_DRAWS = 200
_FEWEST_DRAWS = 3
_BUDGET = 1e8  # Draws times pairs times dimensions, for those that take conjugate gradients.
_LOCAL_DRAWS = 10  # For each axis, how many draws an item's local covariance is worth.
_ENOUGH_TO_COMPARE = 5000  # Items whose draws are compared with their local covariances.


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
    """

    own_covariances: np.ndarray = field(kw_only=True)  # Of the model's items.

    method: ClassVar = "posterior"

    @property
    def draws(self) -> np.ndarray:
        return self.replicates

    def quantile(self, together: int) -> float:
        return together * float(stats.f.ppf(self.level, together, self.freedom))

    def __repr__(self) -> str:
        return (
            f"<Posterior: {len(self.replicates):,} draws of {len(self.items):,} items, "
            f"{self.level:.0%} regions>"
        )

    def _own_covariances_on(self, axes: list[int]) -> np.ndarray:
        return self.own_covariances[:, axes][:, :, axes].astype(float)

    def _draws_of(self, positions: np.ndarray) -> np.ndarray:
        """A large study has few draws, so there each item is drawn afresh, on its own."""
        if len(self.replicates) >= _MOST_DRAWS / 2:
            return self.replicates[:, positions]
        variances, directions = np.linalg.eigh(self.covariances[positions])
        steps = np.random.default_rng(0).standard_normal((_MOST_DRAWS, *variances.shape))
        steps *= np.sqrt(variances.clip(0))
        return self._centres[positions] + np.einsum("nab,rnb->rna", directions, steps)


def posterior(
    model: Estimator | Fit,
    answers: Any,
    n_draws: int | None = None,
    *,
    level: float = 0.9,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> Posterior:
    """Give each item a confidence region, from Laplace's approximation to its posterior.

    It needs no refits, and so suits a study of any size. From two raters up, the regions widen by
    as much as the raters differ. Raters' weights count as known, but their mean on each axis does
    not. The dimension stays as fitted.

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
    fit = fit_of(model)
    require_count("n_draws", n_draws, None, least=2)
    require_level(level)
    problem = _required_problem(fit)
    answers = as_comparisons(answers)
    rng = np.random.default_rng(random_state)

    log.info("Drawing from the posterior")
    objective = problem.objective(answers)
    n_pairs = objective.observations.n_pairs
    n_affordable = _affordable_draws(fit, n_pairs)
    _require_memory_for(fit, n_draws or n_affordable, n_pairs)
    has_trials = answers.trials is not None or answers.has_ratings
    units = independent_units(answers.questions, has_trials)

    with one_blas_thread():
        precision = Precision(objective, fit.points[problem.moved])
        dependence = Dependence.measure(precision, units.by, rng)
        if n_draws is None:
            n_draws = _MOST_DRAWS if precision.is_dense else n_affordable
        centres = fit.points[problem.moved].astype(np.float32)
        moved = centres + precision.draws(_pulls(precision, dependence, n_draws, rng), n_jobs)
        if units.by == "rater":
            moved *= _stretches(objective.observer, n_draws, rng)
        local_variances = np.trace(precision.local_covariances, axis1=1, axis2=2)
        moved = aligned_draws(moved, centres, local_variances)

    draws = np.tile(fit.points.astype(np.float32), (n_draws, 1, 1))
    draws[:, problem.moved] = moved
    covariances = np.empty((*fit.points.shape, fit.dimension), dtype=np.float32)
    covariances[problem.moved] = _steadied(moved - centres, precision.local_covariances)
    if len(problem.unasked):
        unasked = newcomers.by_stored_features(fit.map, problem.unasked, draws, rng)
        draws[:, problem.unasked] = unasked.draws(n_draws)
        covariances[problem.unasked] = unasked.covariances
    return Posterior(
        model_to_show(model),
        draws,
        by=units.by,
        n_units=units.number,
        level=level,
        n_raters=count_raters(answers),
        n_effective_raters=answers.questions.n_effective_raters or None,
        widening=dependence.ratio,
        freedom=dependence.freedom,
        own_covariances=covariances,
    )


def _required_problem(fit: Fit) -> DirectProblem:
    problem = fit.problem
    if problem is None or not fit.has_posterior:
        reason = advice("Only {method=ordinal} with {loss=logistic} has a posterior. ")
        remedy = method_of(fit).without_regions or "For this model, use bootstrap."
        raise ValueError(reason + remedy)
    return problem


def _affordable_draws(fit: Fit, n_pairs: int) -> int:
    cost_of_one = n_pairs * (fit.dimension + 4)
    return int(np.clip(_BUDGET // cost_of_one, _FEWEST_DRAWS, _MOST_DRAWS))


def _require_memory_for(fit: Fit, n_draws: int, n_pairs: int) -> None:
    bytes_a_coordinate = 16.0 * n_draws + 40 * fit.dimension
    n_bytes = fit.points.size * bytes_a_coordinate + 20 * n_pairs
    require_memory(n_bytes, "The posterior", "Ask for fewer draws, or fit fewer dimensions.")


def _pulls(
    precision: Precision, dependence: Dependence, n_draws: int, rng: np.random.Generator
) -> np.ndarray:
    """(draws, items, dimension) gradients that chance gives, in the answers and in the prior."""
    pulls = [dependence.pull(precision, rng) + precision.prior_pull(rng) for _ in range(n_draws)]
    return np.array(pulls, dtype=np.float32)


def _stretches(
    observer: SharedObserver, n_draws: int, rng: np.random.Generator
) -> np.ndarray | float:
    """(draws, 1, dimension) multipliers for the axes.

    These raters' mean weight sets each axis's length, and other raters' would differ.
    """
    if not isinstance(observer, RaterObserver):
        return 1.0
    n_raters = len(observer.weights)
    deviations = observer.weights - observer.weights.mean(axis=0)
    normal = rng.standard_normal((n_draws, n_raters))
    errors_of_mean = normal @ deviations / np.sqrt(n_raters * (n_raters - 1))
    return np.exp(errors_of_mean / 2).astype(np.float32)[:, None]


def _steadied(offsets: np.ndarray, local_covariances: np.ndarray) -> np.ndarray:
    """Each item's covariance in the draws, averaged with its local one.

    The local one is all that few draws have to go by. It leaves out the uncertainty of the other
    items, and one multiplier for all items makes up for that.
    """
    n_draws, n_items, dimension = offsets.shape
    stride = n_items // _ENOUGH_TO_COMPARE + 1
    sample = offsets[:, ::stride]
    local_precisions = np.linalg.inv(local_covariances[::stride])
    squares = np.einsum("rna,nab,rnb->", sample, local_precisions, sample, optimize=True)
    weight_of_draws = n_draws / (n_draws + _LOCAL_DRAWS * dimension)
    weight_of_local = (1 - weight_of_draws) * squares / sample.size
    return weight_of_draws * newcomers.second_moments(offsets) + weight_of_local * local_covariances
