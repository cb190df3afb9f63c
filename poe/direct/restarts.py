"""Fits from several starts: where they begin, which is kept, and whether they agree."""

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
_WITHIN_TOLERANCE = 1e-3  # As a share of the objective.
_BRIEF = 300_000  # Pairs, up to which a fit takes under a second.


class FitLimits(NamedTuple):
    """When a fit by L-BFGS ends."""

    tol: float
    max_iter: int
    patience: int = lbfgs.PATIENCE

    @classmethod
    def rough(cls, observations: Observations) -> "FitLimits":
        """For a fit that is only compared with others, or that leads to another."""
        return cls(*lbfgs.rough_limits(observations))

    @classmethod
    def fine(cls, observations: Observations, max_iter: int) -> "FitLimits":
        """For a fit that the user gets."""
        return cls(lbfgs.fine_tolerance(observations), max_iter)


class FittedPoints(NamedTuple):
    """Where one fit ended, and how."""

    points: Array
    report: SolveReport


class BestStart(NamedTuple):
    """The fit that is kept, of those from several starts.

    ``restart_distance`` is the largest Procrustes distance to another map that fits as well. It is
    None if there was only one start.
    """

    points: np.ndarray
    report: SolveReport
    restart_distance: float | None


def best_start(
    observations: Observations,
    setting: Setting,
    start_points: list[np.ndarray],
    max_iter: int,
    n_jobs: int | None,
) -> BestStart:
    """Fit from each start, and keep the first unless another is clearly better."""
    limits = FitLimits.fine(observations, max_iter)
    fits = run_jobs(
        lowest,
        [(observations, setting, [start], limits) for start in start_points],
        n_jobs,
        serial=not observations.gains_from_threads,
        brief=observations.n_pairs < _BRIEF,
    )
    fits = [FittedPoints(to_host(fit.points), fit.report) for fit in fits]
    least = min(fit.report.objective for fit in fits)
    leeway = max(_WITHIN_CHANCE * observations.unit, _WITHIN_TOLERANCE * least)
    rivals = [fit for fit in fits if fit.report.objective <= least + leeway]
    kept = rivals[0]
    if len(fits) == 1:
        return BestStart(kept.points, kept.report, restart_distance=None)
    distance = max(distance_between(rival.points, kept.points) for rival in rivals)
    return BestStart(kept.points, kept.report, distance)


def distance_between(points: Array, other: Array) -> float:
    """The Procrustes distance between two maps of the same items."""
    _, distance = geometry.procrustes(to_host(points), to_host(other))
    return distance


def usual_starts(
    observations: Observations, setting: Setting, count: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Any starts from the graph, and then ``count`` random ones.

    The random ones have spare axes, since few dimensions trap a start.
    """
    shape = observations.n_items, setting.dimension + SPARE_AXES
    at_random = [starts.at_random(shape, rng, setting.prior) for _ in range(count)]
    return graph_starts(observations, setting) + at_random


def graph_starts(observations: Observations, setting: Setting) -> list[np.ndarray]:
    """From the graph of the asked pairs, if the design is local."""
    return _starts_from(observations.asked, setting) if setting.is_on_pairs else []


def starts_from_closer_pairs(observations: Observations, setting: Setting) -> list[np.ndarray]:
    """If a neighbour is always set against a random item, only the pairs that won are local."""
    rows, counts = weighted_rows(observations.questions)
    parts = Asked.in_parts(rows, BOTH_ENDS, counts, observations.n_items, observations.device)
    closer_pairs = AskedPairs.of(parts, load_of(parts, observations.n_items))
    return _starts_from(closer_pairs, setting)


def _starts_from(pairs: AskedPairs, setting: Setting) -> list[np.ndarray]:
    """One start without spare axes, and one with them.

    Spare axes let a twisted map turn over, but they also let a flat one curl.
    """
    if not pairs.is_local:
        return []
    return [graph_start.from_graph(pairs, setting.dimension + spare) for spare in (0, SPARE_AXES)]


def lowest(
    observations: Observations, setting: Setting, start_points: list[Array], limits: FitLimits
) -> FittedPoints:
    """Fit from each start in turn, and keep the fit that ends lowest."""
    objective = setting.objective(observations)
    fits = []
    for start in start_points:
        points, report = lbfgs.minimise(objective, _narrowed(observations, setting, start), *limits)
        fits.append(FittedPoints(points, report))
    return min(fits, key=lambda fit: fit.report.objective)


def roughly(
    observations: Observations, setting: Setting, start_points: list[np.ndarray]
) -> np.ndarray:
    """A map that is good enough to score answers by."""
    fit = lowest(observations, setting, start_points, FitLimits.rough(observations))
    return to_host(fit.points)


def _narrowed(observations: Observations, setting: Setting, start: Array) -> Array:
    """A start with spare axes is fitted with them, and then projected down."""
    if start.shape[1] > setting.dimension:
        wider = replace(setting, dimension=start.shape[1]).objective(observations)
        start, _ = lbfgs.minimise(wider, start, *FitLimits.rough(observations))
        start = geometry.principal_axes(start)
    return start[:, : setting.dimension]
