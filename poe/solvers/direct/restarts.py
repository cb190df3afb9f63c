"""The final fit, from several starts, and whether they agree."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from poe.model.objective import Observations, Setting
from poe.solvers import geometry
from poe.solvers.direct import lbfgs, starts
from poe.solvers.report import SolveReport
from poe.support.jobs import run_jobs, thread_count

TOLERANCE = 1e-4
_ROUGH_TOLERANCE, _ROUGH_STEPS = 2e-3, 300
_WITHIN_CHANCE = 4.0  # Units of log likelihood.


class Fit(NamedTuple):
    """``restart_distance`` is the largest Procrustes distance to another map that fits as well, or None."""

    points: np.ndarray
    report: SolveReport
    restart_distance: float | None


def best_of(
    observations: Observations,
    setting: Setting,
    first: np.ndarray | None,
    n_starts: int,
    max_iter: int,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Fit:
    """Fit from ``first``, if given, and from random starts. The first is kept unless another is clearly better."""
    begin = [] if first is None else [first]
    begin += [
        starts.at_random((observations.n_items, setting.dimension + 2), rng) for _ in range(n_starts - len(begin))
    ]
    threads = thread_count(n_jobs) if n_starts == 1 else 1
    fits = run_jobs(_descend, [(observations, setting, start, max_iter, threads) for start in begin], n_jobs)
    least = min(report.objective for _, report in fits)
    rivals = [fit for fit in fits if fit[1].objective <= least + max(_WITHIN_CHANCE * observations.unit, 1e-3 * least)]
    points, report = rivals[0]
    return Fit(
        points, report, max(geometry.procrustes(other, points)[1] for other, _ in rivals) if n_starts > 1 else None
    )


def _descend(
    observations: Observations, setting: Setting, start: np.ndarray, max_iter: int, threads: int
) -> tuple[np.ndarray, SolveReport]:
    if start.shape[1] > setting.dimension:
        wider = replace(setting, dimension=start.shape[1]).objective(observations, threads)
        start = geometry.principal_axes(lbfgs.minimise(wider, start, _ROUGH_TOLERANCE, _ROUGH_STEPS)[0])
    return lbfgs.minimise(setting.objective(observations, threads), start[:, : setting.dimension], TOLERANCE, max_iter)
