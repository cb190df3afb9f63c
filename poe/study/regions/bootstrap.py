"""How far each item could be from where the map puts it."""

import logging
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from scipy import stats

from poe.answers import splitting
from poe.answers.comparisons import Comparisons, as_comparisons
from poe.answers.coverage import count_raters
from poe.answers.questions import number_labels
from poe.compute import geometry
from poe.compute.workers import run_jobs
from poe.direct.recipe import DirectRecipe
from poe.fitting.accessors import map_of, recipe_of
from poe.fitting.estimator import Estimator
from poe.fitting.map import Map
from poe.fitting.recipes import Recipe
from poe.likelihood.spread import unseen_by_resampling
from poe.study.methods import method_of
from poe.study.regions import newcomers
from poe.study.regions.dependence import Dependence, independent_units
from poe.study.regions.regions import Regions, aligned_draws, require_level, trust
from poe.support.checks import require_count, require_memory

log = logging.getLogger(__name__)
_ENOUGH_RATERS_TO_RESAMPLE = 4.5  # Effective ones.
_MOST_LEFT_OUT = 8  # Raters who are left out in turn. The least busy go together.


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

    Examples
    --------
    >>> import poe
    >>> answers = poe.datasets.simulate_answers(range(8), 400, noise=0.5, random_state=0)
    >>> poe.bootstrap(poe.POE(2).fit(answers), answers, 10, random_state=0).replicates.shape
    (10, 8, 2)
    """

    # Unless whole raters were resampled: how many times their spread raised the variance, and that estimate's freedom.
    widening: float = field(default=1.0, kw_only=True)
    freedom: float | None = field(default=None, kw_only=True)

    method: ClassVar = "bootstrap"

    def quantile(self, together: int) -> float:
        """Hotelling's, which widens the region when its covariance rests on few raters or few replicates."""
        freedom = max(
            1 / (1 / (len(self.replicates) - 1) + 1 / max(self._n_effective_units - 1, 1)), together
        )
        spare = freedom - together + 1
        hotelling = together * freedom / spare * float(stats.f.ppf(self.level, together, spare))
        if self.freedom is None:
            return hotelling
        if_known = stats.chi2.ppf(self.level, together) / together
        return hotelling * float(stats.f.ppf(self.level, together, self.freedom) / if_known)

    def __repr__(self) -> str:
        return f"<Bootstrap: {len(self.replicates):,} replicates of {self.n_units:,} {self.by}s, {self.level:.0%} regions>"

    @property
    def _n_effective_units(self) -> float:
        if self.freedom is not None:  # Their answers were resampled, and are many.
            return 1e6
        return (
            self.n_effective_raters
            if self.by == "rater" and self.n_effective_raters
            else self.n_units
        )

    def _own_covariances_on(self, axes: list[int]) -> np.ndarray:
        spread = self._own_draws[:, :, axes].astype(float)
        unbiased = (
            len(spread)
            / (len(spread) - 1)
            * self._n_effective_units
            / max(self._n_effective_units - 1, 1)
        )
        return unbiased * newcomers.second_moments(spread - spread.mean(axis=0))


def bootstrap(
    model: Estimator,
    answers: Any,
    n_replicates: int = 200,
    *,
    level: float = 0.9,
    n_jobs: int | None = None,
    random_state: Any = None,
) -> Bootstrap:
    """Refit a fitted model on resampled answers, to give each item a confidence region.

    Whole raters are resampled if there are at least five, otherwise whole trials, otherwise single questions.
    With two to four raters, each is also left out in turn, and the replicates are widened by as much as they differ.
    A count of c is c questions. The dimension, ``alpha`` and ``beta`` stay as fitted. Raters' weights are fitted again.
    For OrdinalEmbedding each replicate also draws from the prior, so that the penalty does not make a seldom-asked item
    look certain.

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
    >>> answers = poe.datasets.simulate_answers(np.arange(8.0), 400, noise=0.5, n_raters=20, random_state=0)
    >>> bootstrap(poe.OrdinalEmbedding(1).fit(answers), answers, 30)
    <Bootstrap: 30 replicates of 20 raters, 90% regions>
    """
    fitted, recipe = map_of(model), recipe_of(model)
    if instead := method_of(model).without_regions:
        raise ValueError(instead)
    require_count("n_replicates", n_replicates, least=2)
    require_level(level)
    require_memory(
        24.0 * n_replicates * model.embedding_.size,
        f"Keeping {n_replicates:,} replicates",
        "Ask for fewer.",
    )
    answers = as_comparisons(answers)
    has_trials = answers.trials is not None or answers.has_ratings
    by, n_units = independent_units(answers.questions, has_trials)
    resampled = independent_units(answers.questions, has_trials, _ENOUGH_RATERS_TO_RESAMPLE)[0]
    seeds = np.random.default_rng(random_state).integers(2**31, size=n_replicates)
    jobs = [
        (recipe, fitted, answers, resampled, seeds[start : start + 5], start, n_replicates)
        for start in range(0, n_replicates, 5)
    ]
    replicates = np.concatenate(run_jobs(_replicates, jobs, recipe.workers(n_jobs)))
    replicates = aligned_draws(replicates, model.embedding_, replicates.var(axis=0).sum(axis=1))
    dependence = None
    if by != resampled:
        replicates, dependence = _with_raters_spread(
            replicates, recipe, fitted, answers, seeds, n_jobs
        )
    if isinstance(recipe, DirectRecipe) and len(unasked := recipe.problem.unasked):
        others = newcomers.by_stored_features(
            fitted, unasked, replicates, np.random.default_rng(seeds)
        )
        replicates[:, unasked] = others.points + others.offsets[:n_replicates]
    n_raters, n_effective = count_raters(answers), answers.questions.n_effective_raters or None
    regions = Bootstrap(
        model, replicates, by, n_units, level, n_raters=n_raters, n_effective_raters=n_effective
    )
    return (
        replace(regions, widening=dependence.ratio, freedom=dependence.freedom)
        if dependence
        else regions
    )


def _with_raters_spread(
    replicates: np.ndarray,
    recipe: Recipe,
    fitted: Map,
    answers: Comparisons,
    seeds: np.ndarray,
    n_jobs: int | None,
) -> tuple[np.ndarray, Dependence]:
    """Replicates of resampled answers, widened by how far each rater moves the map."""
    counts, rater = answers.questions.counts, number_labels(np.asarray(answers.questions.raters))
    by_size = np.argsort(np.argsort(-np.bincount(rater, counts), kind="stable"))
    units = np.minimum(by_size[rater], _MOST_LEFT_OUT - 1)
    shares = np.bincount(units, counts) / counts.sum()
    middle = replicates.mean(axis=0)
    weights = trust(replicates.var(axis=0).sum(axis=1))

    def move_by(unit: int) -> np.ndarray:
        others = recipe.fit(
            answers.with_counts(counts * (units != unit)), int(seeds[0]), 1 - shares[unit], fitted
        )
        without = geometry.aligned(others.coordinates(fitted.items), fitted.points, weights)
        return (1 - shares[unit]) * (fitted.points - without)

    moves = np.array(
        run_jobs(move_by, [(unit,) for unit in range(len(shares))], recipe.workers(n_jobs))
    )
    between = weights @ np.einsum("una,u->n", moves**2, 1 / (1 - shares))
    within = weights @ replicates.var(axis=0, ddof=1).sum(axis=1)
    dependence, rng = (
        Dependence(max(between / (within + 1e-30), 1.0), units, shares),
        np.random.default_rng(seeds),
    )
    widened = [
        dependence.widened(each - middle, np.tensordot(dependence.signs(rng), moves, 1))
        for each in replicates
    ]
    return (middle + np.array(widened)).astype(np.float32), dependence


def _replicates(
    recipe: Recipe,
    fitted: Map,
    answers: Comparisons,
    by: str,
    seeds: np.ndarray,
    done: int,
    total: int,
) -> np.ndarray:
    log.info("Bootstrap: replicate %d of %d", done + 1, total)
    found = []
    for seed in seeds.tolist():
        resampled = answers.with_counts(
            splitting.resample(answers.questions, by, np.random.default_rng(seed))
        )
        points = recipe.fit(resampled, seed, start=fitted).coordinates(fitted.items)
        if isinstance(recipe, DirectRecipe):
            # The penalty holds a seldom-asked item near the centre of every refit, as if that were certain.
            rng, own = np.random.default_rng([seed, 1]), fitted.points[recipe.problem.moved]
            points[recipe.problem.moved] += unseen_by_resampling(
                recipe.problem.objective(resampled), own, rng
            )
        found.append(geometry.aligned(points, fitted.points))
    return np.array(found, dtype=np.float32)
