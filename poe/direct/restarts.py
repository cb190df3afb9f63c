"""The final fit, from several starts, and whether they agree."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from poe.answers.flattening import weighted_rows
from poe.compute import geometry
from poe.compute.arrays import Array, to_host
from poe.compute.pairs import BOTH_ENDS
from poe.compute.solve_report import SolveReport
from poe.compute.workers import run_jobs
from poe.direct import graph_start
from poe.likelihood import lbfgs, starts
from poe.likelihood.asked_pairs import Asked, AskedPairs, load_of
from poe.likelihood.objective import Setting
from poe.likelihood.observations import Observations

SPARE_AXES = 2
_WITHIN_CHANCE = 4.0  # Units of log likelihood.
_BRIEF = 300_000  # Pairs, up to which a fit takes under a second.


class BestStart(NamedTuple):
    """``restart_distance`` is the largest Procrustes distance to another map that fits as well, or None."""

    points: np.ndarray
    report: SolveReport
    restart_distance: float | None


def best_of(
    observations: Observations,
    setting: Setting,
    begin: list[np.ndarray],
    max_iter: int,
    n_jobs: int | None,
) -> BestStart:
    """Fit from each start, projecting down any with spare axes. Keep the first unless another is clearly better."""
    limits = lbfgs.fine_tolerance(observations), max_iter
    jobs = [(observations, setting, [start], limits) for start in begin]
    fits = run_jobs(
        lowest,
        jobs,
        n_jobs,
        serial=not observations.gains_from_threads,
        brief=observations.n_pairs < _BRIEF,
    )
    fits = [(to_host(points), report) for points, report in fits]
    least = min(report.objective for _, report in fits)
    rivals = [
        fit
        for fit in fits
        if fit[1].objective <= least + max(_WITHIN_CHANCE * observations.unit, 1e-3 * least)
    ]
    points, report = rivals[0]
    return BestStart(
        points,
        report,
        max(geometry.procrustes(other, points)[1] for other, _ in rivals)
        if len(begin) > 1
        else None,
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
    parts = Asked.in_parts(closer, BOTH_ENDS, counts, observations.n_items, observations.device)
    return _from(AskedPairs.of(parts, load_of(parts, observations.n_items)), setting)


def _from(pairs: AskedPairs, setting: Setting) -> list[np.ndarray]:
    """Spare axes let a twisted map turn over, but they also let a flat one curl. So there is one start of each kind."""
    if not pairs.is_local:
        return []
    return [graph_start.from_graph(pairs, setting.dimension + spare) for spare in (0, SPARE_AXES)]


def lowest(
    observations: Observations,
    setting: Setting,
    begin: list[Array],
    limits: tuple[float, int] | tuple[float, int, int],
) -> tuple[Array, SolveReport]:
    """Fit from each start in turn, projecting down any with spare axes, and keep the fit that ends lowest."""
    objective = setting.objective(observations)
    fits = [
        lbfgs.minimise(objective, _narrowed(observations, setting, start), *limits)
        for start in begin
    ]
    return min(fits, key=lambda fit: fit[1].objective)


def roughly(observations: Observations, setting: Setting, begin: list[np.ndarray]) -> np.ndarray:
    """A map that is good enough to score answers by."""
    return to_host(lowest(observations, setting, begin, lbfgs.rough_limits(observations))[0])


def _narrowed(observations: Observations, setting: Setting, start: Array) -> Array:
    """A start with spare axes is fitted with them, and then projected down."""
    if start.shape[1] > setting.dimension:
        wider = replace(setting, dimension=start.shape[1]).objective(observations)
        start = geometry.principal_axes(
            lbfgs.minimise(wider, start, *lbfgs.rough_limits(observations))[0]
        )
    return start[:, : setting.dimension]
