"""How far each item could be from where the map puts it, from refits on resampled answers."""

import logging
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from scipy import stats

from poe.answers import splitting
from poe.answers.comparisons import Comparisons, as_comparisons
from poe.answers.coverage import count_raters
from poe.answers.questions import number_labels
from poe.compute import geometry
from poe.compute.workers import run_jobs
from poe.fitting.direct_problem import DirectProblem
from poe.fitting.estimator import Estimator, fit_of
from poe.fitting.fit import Fit
from poe.fitting.map import Map
from poe.fitting.recipes import Recipe
from poe.likelihood.spread import unseen_by_resampling
from poe.study.methods import method_of
from poe.study.regions import newcomers
from poe.study.regions.dependence import COUNTLESS, Dependence, independent_units
from poe.study.regions.regions import (
    Regions,
    aligned_draws,
    alignment_weights,
    model_to_show,
    require_level,
)
from poe.support.checks import require_count, require_memory

log = logging.getLogger(__name__)
_ENOUGH_RATERS_TO_RESAMPLE = 4.5  # Effective ones.
_MOST_LEFT_OUT = 8  # Raters who are left out in turn. The least busy go together.
_REPLICATES_A_JOB = 5
_BYTES_A_COORDINATE = 24.0


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Regions):
    """Refits on resampled answers, each aligned to the model. Get one from :func:`poe.bootstrap`.

    Attributes
    ----------
    model : the fitted estimator
    replicates : (replicates, items, dimension)
        In the order of ``items``.
    by : {"rater", "trial", "row"}
        What the regions take for a sample of others like it.
    n_units : int
        How many of those there are.
    level : float
        The confidence level of the regions.
    scope : str
        In a sentence, whom the regions hold for.
    """

    # Unless whole raters were resampled: how many times their spread raised the variance, and the
    # degrees of freedom of that estimate.
    widening: float = field(default=1.0, kw_only=True)
    freedom: float | None = field(default=None, kw_only=True)

    method: ClassVar = "bootstrap"

    def quantile(self, together: int) -> float:
        """Hotelling's, which is wider if the covariance rests on few raters or few replicates."""
        of_replicates = len(self.replicates) - 1
        of_units = max(self._n_effective_units - 1, 1)
        freedom = max(1 / (1 / of_replicates + 1 / of_units), together)
        spare = freedom - together + 1
        hotelling = together * freedom / spare * float(stats.f.ppf(self.level, together, spare))
        if self.freedom is None:
            return hotelling
        if_estimated = stats.f.ppf(self.level, together, self.freedom)
        if_known = stats.chi2.ppf(self.level, together) / together
        return hotelling * float(if_estimated / if_known)

    def __repr__(self) -> str:
        return (
            f"<Bootstrap: {len(self.replicates):,} replicates of {self.n_units:,} {self.by}s, "
            f"{self.level:.0%} regions>"
        )

    @property
    def _n_effective_units(self) -> float:
        if self.freedom is not None:  # The raters' answers were resampled, and are many.
            return COUNTLESS
        if self.by == "rater" and self.n_effective_raters:
            return self.n_effective_raters
        return self.n_units

    def _own_covariances_on(self, axes: list[int]) -> np.ndarray:
        draws = self._own_draws[:, :, axes].astype(float)
        n_units = self._n_effective_units
        correction_of_bias = len(draws) / (len(draws) - 1) * n_units / max(n_units - 1, 1)
        return correction_of_bias * newcomers.second_moments(draws - draws.mean(axis=0))


def bootstrap(
    model: Estimator | Fit,
    answers: Any,
    n_replicates: int = 200,
    *,
    level: float = 0.9,
    n_jobs: int | None = None,
    random_state: Any = None,
) -> Bootstrap:
    """Refit a fitted model on resampled answers, to give each item a confidence region.

    Whole raters are resampled if there are at least five, otherwise whole trials, otherwise single
    questions. With two to four raters, each is also left out in turn, and the replicates are
    widened by as much as they differ. A count of c is c questions. The dimension, ``alpha`` and
    ``beta`` stay as fitted. Raters' weights are fitted again. For OrdinalEmbedding each replicate
    also draws from the prior, so that the penalty does not make a seldom-asked item look certain.

    Parameters
    ----------
    model : a fitted estimator
    answers : the comparisons that it was fitted on
    n_replicates : int
        How many times to resample and refit.
    level : float
        The confidence level of the regions.
    n_jobs : int or None
        None uses every core. The result is the same for any number.
    random_state : int or None

    Returns
    -------
    Bootstrap

    Examples
    --------
    >>> import poe
    >>> answers = poe.datasets.simulate_answers(
    ...     np.arange(8.0), 400, noise=0.5, n_raters=20, random_state=0
    ... )
    >>> bootstrap(poe.OrdinalEmbedding(1).fit(answers), answers, 30)
    <Bootstrap: 30 replicates of 20 raters, 90% regions>
    """
    fit = fit_of(model)
    if remedy := method_of(fit).without_regions:
        raise ValueError(remedy)
    require_count("n_replicates", n_replicates, least=2)
    require_level(level)
    n_bytes = _BYTES_A_COORDINATE * n_replicates * fit.points.size
    require_memory(n_bytes, f"Keeping {n_replicates:,} replicates", "Ask for fewer.")

    answers = as_comparisons(answers)
    has_trials = answers.trials is not None or answers.has_ratings
    units = independent_units(answers.questions, has_trials)
    resampled = independent_units(answers.questions, has_trials, _ENOUGH_RATERS_TO_RESAMPLE)
    seeds = np.random.default_rng(random_state).integers(2**31, size=n_replicates)

    problem = fit.problem
    refits = _Refits(fit.recipe(), fit.map, problem, answers, seeds, n_jobs)
    replicates = refits.to_resamples(resampled.by)
    dependence = None
    if units.by != resampled.by:
        replicates, dependence = _with_raters_spread(replicates, refits)
    if problem and len(problem.unasked):
        rng = np.random.default_rng(seeds)
        unasked = newcomers.by_stored_features(fit.map, problem.unasked, replicates, rng)
        replicates[:, problem.unasked] = unasked.draws(n_replicates)
    return Bootstrap(
        model_to_show(model),
        replicates,
        by=units.by,
        n_units=units.number,
        level=level,
        n_raters=count_raters(answers),
        n_effective_raters=answers.questions.n_effective_raters or None,
        widening=dependence.ratio if dependence else 1.0,
        freedom=dependence.freedom if dependence else None,
    )


@dataclass(frozen=True, eq=False)
class _Refits:
    """Fits of a map's recipe to its own answers with other counts. Each replicate has a seed."""

    recipe: Recipe
    fitted: Map
    problem: DirectProblem | None
    answers: Comparisons
    seeds: np.ndarray
    n_jobs: int | None

    def to_resamples(self, by: str) -> np.ndarray:
        """(replicates, items, dimension), aligned to the map."""
        jobs = [(by, first) for first in range(0, len(self.seeds), _REPLICATES_A_JOB)]
        workers = self.recipe.workers(self.n_jobs)
        replicates = np.concatenate(run_jobs(self._replicates_from, jobs, workers))
        return aligned_draws(replicates, self.fitted.points, _total_variances(replicates))

    def moves_by(self, units: np.ndarray, shares: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(units, items, dimension): the jackknife's measure of how far each unit moves the map.

        Each map without a unit is aligned to the whole one, with these weights for the items.
        """
        counts = self.answers.questions.counts
        seed = int(self.seeds[0])

        def move_by(unit: int) -> np.ndarray:
            others = self.answers.with_counts(counts * (units != unit))
            share_of_others = 1 - shares[unit]
            refit = self.recipe.fit(others, seed, share_of_others, start=self.fitted)
            points = refit.coordinates(self.fitted.items)
            aligned = geometry.aligned(points, self.fitted.points, weights)
            return share_of_others * (self.fitted.points - aligned)

        jobs = [(unit,) for unit in range(len(shares))]
        return np.array(run_jobs(move_by, jobs, self.recipe.workers(self.n_jobs)))

    def _replicates_from(self, by: str, first: int) -> np.ndarray:
        log.info("Bootstrap: replicate %d of %d", first + 1, len(self.seeds))
        seeds = self.seeds[first : first + _REPLICATES_A_JOB].tolist()
        return np.array([self._replicate(by, seed) for seed in seeds], dtype=np.float32)

    def _replicate(self, by: str, seed: int) -> np.ndarray:
        counts = splitting.resample(self.answers.questions, by, np.random.default_rng(seed))
        resampled = self.answers.with_counts(counts)
        points = self.recipe.fit(resampled, seed, start=self.fitted).coordinates(self.fitted.items)
        if self.problem:
            # The penalty holds a seldom-asked item near the centre of every refit, as if that were
            # certain.
            moved = self.problem.moved
            objective = self.problem.objective(resampled)
            rng = np.random.default_rng([seed, 1])
            points[moved] += unseen_by_resampling(objective, self.fitted.points[moved], rng)
        return geometry.aligned(points, self.fitted.points)


def _with_raters_spread(replicates: np.ndarray, refits: _Refits) -> tuple[np.ndarray, Dependence]:
    """Replicates of resampled answers, widened by how far each rater moves the map."""
    counts = refits.answers.questions.counts
    raters = number_labels(np.asarray(refits.answers.questions.raters))
    busiest_first = np.argsort(-np.bincount(raters, counts), kind="stable")
    ranks = np.argsort(busiest_first)
    units = np.minimum(ranks[raters], _MOST_LEFT_OUT - 1)
    shares = np.bincount(units, counts) / counts.sum()

    weights = alignment_weights(_total_variances(replicates))
    moves = refits.moves_by(units, shares, weights)
    between = weights @ np.einsum("una,u->n", moves**2, 1 / (1 - shares))
    within = weights @ replicates.var(axis=0, ddof=1).sum(axis=1)
    dependence = Dependence(max(between / (within + 1e-30), 1.0), units, shares)

    rng = np.random.default_rng(refits.seeds)
    mean = replicates.mean(axis=0)
    offsets = []
    for replicate in replicates:
        of_raters = np.tensordot(dependence.signs(rng), moves, 1)
        offsets.append(dependence.widened(replicate - mean, of_raters))
    return (mean + np.array(offsets)).astype(np.float32), dependence


def _total_variances(replicates: np.ndarray) -> np.ndarray:
    """Each item's variance, summed over the axes."""
    return replicates.var(axis=0).sum(axis=1)
