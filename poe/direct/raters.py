"""Choose how far raters may differ, and then fit their weights and lapses to all the answers."""

import logging
from dataclasses import replace
from typing import NamedTuple, TypeAlias, cast

import numpy as np
import pandas as pd

from poe.answers import naming
from poe.compute import geometry
from poe.compute.solve_report import SolveReport
from poe.compute.workers import run_jobs
from poe.direct import restarts
from poe.direct.restarts import FitLimits, FittedPoints
from poe.direct.search import FIXED, Candidate, Search
from poe.direct.whole_fit import Request
from poe.fitting.held_out import Scores, Summary
from poe.fitting.map import Map
from poe.fitting.parts import RaterFit
from poe.fitting.tuning import alpha_for_share, best_of, simplest, walk, walk_while_clearly_better
from poe.likelihood import lbfgs, starts
from poe.likelihood.objective import Setting
from poe.likelihood.observations import Observations
from poe.likelihood.rater_weights import RaterObjective, RaterObserver, rotation_to_rater_axes

log = logging.getLogger(__name__)

HIGH_LAPSE = 0.3  # A rater with a higher one seems to guess.

# Prior standard deviations of a rater's weights. At the first, raters are as good as alike.
_WEIGHT_SPREADS = (0.01, 0.15, 0.25, 0.4, 0.7, 1.2, 2.0)
# Prior standard deviations of the logit of a rater's lapse.
_LAPSE_SPREADS = (0.3, 1.0, 4.0)
_FIRST_LAPSE_SPREAD = 2.0
_MOST_MORE_AXES = 4
_UNUSED = 0.03  # The first weight of an axis that a rater is taken not to use.
_TURNS = 2  # Of the lapses and the rest, in one fit.
_FEW_PAIRS = 100_000  # Below this, the final fit starts from every fold's.


class RaterSetting(NamedTuple):
    """The map's setting, and the prior spreads of a rater's weights and of their lapse's logit."""

    shared: Setting
    weight_spread: float
    lapse_spread: float

    @property
    def has_weights(self) -> bool:
        """Whether raters may differ in more than their lapses."""
        return self.weight_spread > _WEIGHT_SPREADS[0]


_RaterCandidate: TypeAlias = Scores[RaterSetting]


class WeightedMap(NamedTuple):
    """A map, and how each rater sees it."""

    points: np.ndarray
    weights: np.ndarray  # (raters, dimension)
    lapses: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, observer: RaterObserver) -> "WeightedMap":
        return cls(points, observer.weights, observer.lapses)

    def as_map(self) -> Map:
        numbers = pd.RangeIndex(len(self.lapses))
        observer = RaterObserver(names=numbers, weights=self.weights, lapses=self.lapses)
        return Map.numbered(self.points, observer)

    def widened(self, rng: np.random.Generator) -> "WeightedMap":
        """With one more axis, which is random and which every rater weighs alike."""
        points = np.hstack([self.points, starts.at_random((len(self.points), 1), rng)])
        weights = np.pad(self.weights, [(0, 0), (0, 1)], constant_values=1)
        return WeightedMap(points, weights, self.lapses)

    def tidied(self) -> "WeightedMap":
        """Centred, with each axis's weights averaging 1, and with the longest axis first.

        It is not rotated, since the weights fix the rotation.
        """
        mean_weights = self.weights.mean(axis=0, dtype=float)
        points = (self.points - self.points.mean(axis=0, dtype=float)) * np.sqrt(mean_weights)
        order = np.argsort(-points.var(axis=0), kind="stable")
        points = points * geometry.axis_signs(points)
        weights = self.weights / mean_weights
        return WeightedMap(points[:, order], weights[:, order], self.lapses)


class WeightedFit(NamedTuple):
    """Where one fit of a map and of its raters ended, and how."""

    weighted_map: WeightedMap
    report: SolveReport


def fit_raters(
    observations: Observations, setting: Setting, request: Request, rng: np.random.Generator
) -> tuple[RaterFit, FittedPoints | None]:
    """From the setting of a shared fit. New points come with it if raters' weights are used."""
    names, observations = with_numbered_raters(observations)
    fit = RaterFit(
        names,
        weights=np.ones((len(names), setting.dimension)),
        lapses=np.full(len(names), setting.lapse),
        figures=np.empty((0, len(Summary._fields))),
        gain_error=np.nan,
        calibrations=None,
    )
    search = Search.open(
        observations.questions,
        observations.n_items,
        "logistic",
        free=FIXED,
        order=None,
        rng=rng,
        n_jobs=request.n_jobs,
    )
    if search is None:
        return fit, None

    shared = search.afresh(setting)
    best = _with_best_spreads(search, shared, len(names))
    if request.dimension is None:
        best = _with_more_axes(search, best)
    figures = np.array([shared.summary(), best.summary()])
    fit = replace(fit, figures=figures, gain_error=best.lead_over(shared).error)
    if shared.no_worse_than(best):
        return fit, None

    log.info("Fitting each rater's weights to all the answers")
    calibrations = best.calibrations(search.variances(best.setting.shared, best.points))
    weighted_map, report = _fit_all(observations, best, request.max_iter)
    fit = replace(
        fit,
        weights=weighted_map.weights,
        lapses=weighted_map.lapses,
        calibrations=calibrations,
        spreads=(best.setting.weight_spread, best.setting.lapse_spread),
    )
    return fit, FittedPoints(weighted_map.points, report)


def with_numbered_raters(observations: Observations) -> tuple[np.ndarray, Observations]:
    """The raters' names, and the same answers with each rater's position among those."""
    names, numbers = naming.encode_raters(observations.questions.raters)
    questions = replace(observations.questions, raters=numbers.astype(np.intp))
    return names, Observations(questions, observations.n_items, observations.loss)


def first_weighted_map(
    observations: Observations, setting: Setting, points: np.ndarray, n_raters: int
) -> WeightedMap:
    """Where a fit starts: a shared map on the axes along which raters differ, and equal raters."""
    rotation = rotation_to_rater_axes(setting.objective(observations), points, n_raters)
    weights = np.ones((n_raters, setting.dimension), np.float32)
    return WeightedMap(points @ rotation, weights, lapses=np.full(n_raters, setting.lapse))


def fit_weights(
    observations: Observations, setting: RaterSetting, start: WeightedMap, limits: FitLimits
) -> WeightedFit:
    """The lapses and the rest take turns."""
    shared_objective = setting.shared.objective(observations)
    objective = RaterObjective(shared_objective, setting.weight_spread, start.lapses)
    stacked = np.vstack([start.points, np.log(start.weights)], dtype=np.float32)
    for _ in range(_TURNS):
        lapses = objective.likely_lapses(stacked, setting.lapse_spread)
        objective = replace(objective, lapses=lapses)
        stacked, report = lbfgs.minimise(objective, stacked, *limits)
    points, log_weights = np.split(stacked, [observations.n_items])
    return WeightedFit(WeightedMap(points, np.exp(log_weights), objective.lapses), report)


def _fit_all(observations: Observations, chosen: _RaterCandidate, max_iter: int) -> WeightedFit:
    """The fit to all the answers, which starts from the folds' maps."""
    limits = FitLimits.fine(observations, max_iter)
    start_maps = _weighted_maps_of(chosen)
    if observations.n_pairs >= _FEW_PAIRS:
        start_maps = start_maps[:1]
    fits = [fit_weights(observations, chosen.setting, start, limits) for start in start_maps]
    weighted_map, report = min(fits, key=lambda fit: fit.report.objective)
    if not chosen.setting.has_weights:
        # Only the lapses differ, so nothing fixes the axes.
        weighted_map = weighted_map._replace(
            points=geometry.principal_axes(weighted_map.points),
            weights=np.ones_like(weighted_map.weights),
        )
    return WeightedFit(weighted_map.tidied(), report)


def _with_best_spreads(search: Search, shared: Candidate, n_raters: int) -> _RaterCandidate:
    """Loosen the weights for as long as that helps, and then settle the lapses."""

    def with_weight_spread(near: _RaterCandidate, spread: float) -> _RaterCandidate:
        return _judged(search, near.setting._replace(weight_spread=spread), _weighted_maps_of(near))

    def with_lapse_spread(near: _RaterCandidate, spread: float) -> _RaterCandidate:
        return _judged(search, near.setting._replace(lapse_spread=spread), _weighted_maps_of(near))

    start_maps = [
        first_weighted_map(training, shared.setting, points, n_raters)
        for training, points in zip(search.training, shared.points)
    ]
    first_setting = RaterSetting(shared.setting, _WEIGHT_SPREADS[0], _FIRST_LAPSE_SPREAD)
    alike = _judged(search, first_setting, start_maps)
    tried = walk(alike, with_weight_spread, _WEIGHT_SPREADS[1:])
    best = best_of(tried)
    # At too wide a spread raters get axes of their own, and predict worse than with no weights.
    # Just before that, a fold may not have got so far, but the final fit does. So there take the
    # least spread that predicts as well.
    if tried[-1].log_loss > alike.log_loss or alike.no_worse_than(best):
        best = simplest(tried)
    return best_of(walk(best, with_lapse_spread, _LAPSE_SPREADS, patience=len(_LAPSE_SPREADS)))


def _with_more_axes(search: Search, best: _RaterCandidate) -> _RaterCandidate:
    """An axis that only some raters use can be lost in the noise of the shared fit."""

    def widened(near: _RaterCandidate, dimension: int) -> _RaterCandidate:
        start_maps = [weighted_map.widened(search.rng) for weighted_map in _weighted_maps_of(near)]
        shared = replace(near.setting.shared, dimension=dimension)
        return _judged(search, near.setting._replace(shared=shared), start_maps)

    if best.setting.shared.dimension + 1 < search.n_items:
        best = _with_minority_axis(search, best)
    if not best.setting.has_weights:
        return best
    wider_dimensions = range(best.setting.shared.dimension + 1, search.n_items)
    return walk_while_clearly_better(best, widened, wider_dimensions[:_MOST_MORE_AXES])


def _with_minority_axis(search: Search, best: _RaterCandidate) -> _RaterCandidate:
    """Give the raters who seem to guess an axis from their own answers, if that clearly helps.

    A few raters who judge by an axis of their own look like guessers, and so do not pull on the
    map.
    """
    shared = best.setting.shared
    start_maps = []
    for training, weighted_map in zip(search.training, _weighted_maps_of(best)):
        start = _with_axis_of_guessers(training, shared, weighted_map, search.rng)
        if start is None:
            return best
        start_maps.append(start)
    shared = replace(shared, dimension=shared.dimension + 1)
    setting = RaterSetting(shared, _WEIGHT_SPREADS[-1], _FIRST_LAPSE_SPREAD)
    wider = _judged(search, setting, start_maps)
    return best if best.no_worse_than(wider) else wider


def _with_axis_of_guessers(
    training: Observations, shared: Setting, weighted_map: WeightedMap, rng: np.random.Generator
) -> WeightedMap | None:
    """With one more axis, for the raters who seem to guess. It is None if they gave no rows."""
    seems_to_guess = weighted_map.lapses > HIGH_LAPSE
    their_questions = training.questions.where(seems_to_guess[training.questions.raters])
    if not their_questions.has_rows:
        return None
    share = their_questions.counts.sum() / training.questions.counts.sum()
    setting = replace(shared, dimension=1, alpha=alpha_for_share(shared.alpha, share))
    observations = Observations(their_questions, training.n_items, "logistic")
    start_points = restarts.usual_starts(observations, setting, 1, rng)
    axis = restarts.roughly(observations, setting, start_points)

    # The axis shrinks as its weight grows, so that they see it at the length that was fitted.
    points = np.hstack([weighted_map.points, axis * share**0.5], dtype=np.float32)
    weights = np.column_stack([weighted_map.weights, np.full(len(seems_to_guess), _UNUSED)])
    weights[seems_to_guess, :-1] = _UNUSED
    weights[seems_to_guess, -1] = 1 / share
    return WeightedMap(points, weights, np.minimum(weighted_map.lapses, HIGH_LAPSE))


def _judged(
    search: Search, setting: RaterSetting, start_maps: list[WeightedMap]
) -> _RaterCandidate:
    log.info(
        "Judging raters whose weights spread by %.2g on held-out answers", setting.weight_spread
    )
    jobs = [
        (training, setting, start, FitLimits.rough(training))
        for training, start in zip(search.training, start_maps)
    ]
    fits = run_jobs(fit_weights, jobs, search.n_jobs, serial=search.is_serial)
    maps = [fit.weighted_map.as_map() for fit in fits]
    return Scores(search.folds, maps, setting, power=setting.shared.noise_law.power)


def _weighted_maps_of(candidate: _RaterCandidate) -> list[WeightedMap]:
    return [
        WeightedMap.of(fold_map.points, cast(RaterObserver, fold_map.observer))
        for fold_map in candidate.maps
    ]
