"""Fit each group of raters alone, and measure how far apart their maps are.

Noise alone sets any two maps apart, so the same is measured for random groups of the same sizes.
"""

import itertools
import logging
from typing import NamedTuple

import numpy as np

from poe.answers import naming
from poe.answers.comparisons import Comparisons
from poe.answers.coverage import appearances
from poe.compute import geometry
from poe.compute.workers import run_jobs
from poe.direct.fit import DirectFit
from poe.fitting.estimator import Estimator, fit_if_any
from poe.fitting.fit import Fit
from poe.fitting.tuning import alpha_for_share

log = logging.getLogger(__name__)

_RANDOM_SPLITS = 6
_RANDOM_SPLITS_IF_LARGE = 2
_LARGE_STUDY = 100_000  # Rows.


class GroupMaps(NamedTuple):
    """Each group's fit and its aligned points, with the distances of a GroupComparison."""

    fits: list[Fit]
    points: np.ndarray  # (groups, items, dimension)
    distance: float
    chance_distance: float


class _AlignedFit(NamedTuple):
    fit: Fit
    points: np.ndarray  # NaN for the items that its answers do not name.


def on_axes_of(model: Estimator, shared: Fit) -> np.ndarray:
    """The shared map, turned to the axes of a user's model, so that the two can be read together.

    It stays as it is if the model is not fitted, or lacks any of its items.
    """
    fit = fit_if_any(model)
    if fit is None:
        return shared.points
    positions = naming.find(shared.items, fit.items)
    if positions.min() < 0:
        return shared.points
    target = geometry.with_width(fit.points[positions], shared.dimension)
    return geometry.aligned(shared.points, target)


def map_groups(
    shared: DirectFit,
    target: np.ndarray,
    answers: Comparisons,
    rater: np.ndarray,
    group: np.ndarray,
    n_jobs: int | None,
    rng: np.random.Generator,
) -> GroupMaps:
    """Fit the groups with the shared fit's settings, and align their maps to the ``target``.

    ``rater`` numbers the rater of each question, and ``group`` the group of each rater.
    """
    log.info("Fitting each group")
    counts = answers.questions.counts
    n_groups = group.max() + 1
    # The real groups come first, and then those of each random split.
    parts = _counts_by_group(counts, group[rater], n_groups)
    totals = np.sort([part.sum() for part in parts])
    n_splits = _RANDOM_SPLITS if len(answers) < _LARGE_STUDY else _RANDOM_SPLITS_IF_LARGE
    for _ in range(n_splits):
        random_parts = _counts_by_group(counts, rng.permutation(group)[rater], n_groups)
        parts += _thinned(random_parts, totals, rng)

    jobs = [(shared, target, answers, part, int(rng.integers(2**31))) for part in parts]
    aligned_fits = run_jobs(_fit_group, jobs, n_jobs)
    all_points = [aligned.points for aligned in aligned_fits]
    real_points, *random_points = np.reshape(all_points, (-1, n_groups, *shared.points.shape))
    return GroupMaps(
        fits=[aligned.fit for aligned in aligned_fits[:n_groups]],
        points=real_points,
        distance=_mean_distance(real_points),
        chance_distance=float(np.mean([_mean_distance(points) for points in random_points])),
    )


def _counts_by_group(
    counts: np.ndarray, group_of_question: np.ndarray, n_groups: int
) -> list[np.ndarray]:
    return [counts * (group_of_question == number) for number in range(n_groups)]


def _thinned(
    parts: list[np.ndarray], rising_totals: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    """A map's noise depends on its number of answers, so none keeps more than a real group has."""
    thinned = []
    for counts, total in zip(sorted(parts, key=np.sum), rising_totals):
        is_kept = rng.random(len(counts)) < total / counts.sum()
        thinned.append(counts * is_kept)
    return thinned


def _fit_group(
    shared: DirectFit, target: np.ndarray, answers: Comparisons, counts: np.ndarray, seed: int
) -> _AlignedFit:
    """Fit these counts of the questions."""
    group_answers = answers.with_counts(counts)
    share = float(counts.sum() / answers.questions.counts.sum())
    estimator = shared.recipe().estimator.set_params(
        alpha=alpha_for_share(shared.alpha, share), n_init="auto", random_state=seed
    )
    fit = estimator.find_fit(group_answers)

    weights = appearances(group_answers)
    is_named = weights > 0
    points = np.full(shared.points.shape, np.nan)
    points[is_named] = geometry.aligned(fit.points[is_named], target[is_named], weights[is_named])
    return _AlignedFit(fit, points)


def _mean_distance(maps: np.ndarray) -> float:
    """The mean Procrustes distance over the pairs of maps, on the items that both have."""
    distances = []
    for one, other in itertools.combinations(maps, 2):
        is_in_both = np.isfinite(one + other).all(axis=1)
        distance = np.nan
        if is_in_both.sum() > 2:
            _, distance = geometry.procrustes(one[is_in_both], other[is_in_both])
        distances.append(distance)
    return float(np.mean(distances))
