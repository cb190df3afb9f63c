"""The final fit, from several starts, and whether they agree."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from poe.answers.flattening import weighted_rows
from poe.model.asked_pairs import Asked, AskedPairs
from poe.model.objective import Observations, Setting
from poe.solvers import geometry
from poe.solvers.direct import graph_start, lbfgs, starts
from poe.solvers.report import SolveReport
from poe.support.jobs import run_jobs, thread_count

SPARE_AXES = 2
_WITHIN_CHANCE = 4.0  # Units of log likelihood.
_BRIEF = 300_000  # Pairs, up to which a fit takes under a second.


class Fit(NamedTuple):
    """``restart_distance`` is the largest Procrustes distance to another map that fits as well, or None."""

    points: np.ndarray
    report: SolveReport
    restart_distance: float | None


def best_of(
    observations: Observations, setting: Setting, begin: list[np.ndarray], max_iter: int, n_jobs: int | None
) -> Fit:
    """Fit from each start, projecting down any with spare axes. Keep the first unless another is clearly better."""
    threads = thread_count(n_jobs) if len(begin) == 1 else 1
    limits = lbfgs.fine_tolerance(observations), max_iter
    jobs = [(observations, setting, [start], limits, threads) for start in begin]
    fits = run_jobs(
        lowest, jobs, n_jobs, serial=not observations.gains_from_threads, brief=observations.n_pairs < _BRIEF
    )
    least = min(report.objective for _, report in fits)
    rivals = [fit for fit in fits if fit[1].objective <= least + max(_WITHIN_CHANCE * observations.unit, 1e-3 * least)]
    points, report = rivals[0]
    return Fit(
        points, report, max(geometry.procrustes(other, points)[1] for other, _ in rivals) if len(begin) > 1 else None
    )


def usual_starts(
    observations: Observations, setting: Setting, count: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """So many random ones, with spare axes since few dimensions trap a start. Any from the graph come first."""
    shape = observations.n_items, setting.dimension + SPARE_AXES
    at_random = [starts.at_random(shape, rng, setting.prior) for _ in range(count)]
    return graph_starts(observations, setting) + at_random


def graph_starts(observations: Observations, setting: Setting) -> list[np.ndarray]:
    """From the graph of the asked pairs, if the design is local."""
    return _from(observations.asked, setting) if setting.is_on_pairs else []


def starts_from_closer_pairs(observations: Observations, setting: Setting) -> list[np.ndarray]:
    """Where a neighbour is always set against an item drawn at random, only the pairs that won are local."""
    closer, counts = weighted_rows(observations.questions)
    return _from(AskedPairs.of([Asked(closer, np.array([[0, 1]], np.int32), counts)], observations.n_items), setting)


def _from(pairs: AskedPairs, setting: Setting) -> list[np.ndarray]:
    """Spare axes let a twisted map turn over, but they also let a flat one curl. So there is one start of each kind."""
    if not pairs.is_local:
        return []
    return [graph_start.from_graph(pairs, setting.dimension + spare) for spare in (0, SPARE_AXES)]


def lowest(
    observations: Observations,
    setting: Setting,
    begin: list[np.ndarray],
    limits: tuple[float, int] | tuple[float, int, int],
    threads: int = 1,
) -> tuple[np.ndarray, SolveReport]:
    """Fit from each start in turn, projecting down any with spare axes, and keep the fit that ends lowest."""
    objective = setting.objective(observations, threads)
    fits = [lbfgs.minimise(objective, _narrowed(observations, setting, start, threads), *limits) for start in begin]
    return min(fits, key=lambda fit: fit[1].objective)


def roughly(observations: Observations, setting: Setting, begin: list[np.ndarray]) -> np.ndarray:
    """A map that is good enough to score answers by."""
    return lowest(observations, setting, begin, lbfgs.rough_limits(observations))[0]


def _narrowed(observations: Observations, setting: Setting, start: np.ndarray, threads: int) -> np.ndarray:
    """A start with spare axes is fitted with them, and then projected down."""
    if start.shape[1] > setting.dimension:
        wider = replace(setting, dimension=start.shape[1]).objective(observations, threads)
        start = geometry.principal_axes(lbfgs.minimise(wider, start, *lbfgs.rough_limits(observations))[0])
    return start[:, : setting.dimension]
