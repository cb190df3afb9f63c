"""Choose how far raters may differ on held-out answers, and then fit their weights and lapses to all the answers."""

import logging
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from poe.answers import naming
from poe.compute import geometry
from poe.compute.solve_report import SolveReport
from poe.compute.workers import run_jobs
from poe.direct import restarts
from poe.direct.search import FIXED, Search
from poe.direct.whole_fit import Request
from poe.fitting.held_out import Scores, Summary
from poe.fitting.map import Map
from poe.fitting.tuning import best_of, simplest, walk
from poe.likelihood import lbfgs, starts
from poe.likelihood.objective import Setting
from poe.likelihood.observations import Observations
from poe.likelihood.rater_weights import RaterObjective, RaterObserver, rotation_to_rater_axes

log = logging.getLogger(__name__)
# Prior standard deviations: of a rater's weights, from next to none, and of the logit of their lapse.
_WEIGHT_SPREADS, _LAPSE_SPREADS, _FIRST_LAPSE_SPREAD = (
    (0.01, 0.15, 0.25, 0.4, 0.7, 1.2, 2.0),
    (0.3, 1.0, 4.0),
    2.0,
)
_MOST_MORE_AXES = 4
HIGH_LAPSE, _UNUSED = (
    0.3,
    0.03,
)  # The second is the first weight of an axis that a rater is taken not to use.
_FEW_PAIRS = 100_000  # Below this, the final fit starts from every fold's.


class RaterSetting(NamedTuple):
    """That of the map, and the prior standard deviations of a rater's weights and of the logit of their lapse."""

    shared: Setting
    weight_spread: float
    lapse_spread: float


class WeightedMap(NamedTuple):
    """A map, and how each rater sees it."""

    points: np.ndarray
    weights: np.ndarray  # (raters, dimension)
    lapses: np.ndarray

    def as_map(self) -> Map:
        observer = RaterObserver(
            names=pd.RangeIndex(len(self.lapses)), weights=self.weights, lapses=self.lapses
        )
        return Map.numbered(self.points, observer)

    @classmethod
    def of(cls, points: np.ndarray, observer: RaterObserver) -> "WeightedMap":
        return cls(points, observer.weights, observer.lapses)

    def tidied(self) -> "WeightedMap":
        """Centred, with each axis's weights averaging 1 and the longest axis first. The weights fix the rotation."""
        mean = self.weights.mean(axis=0, dtype=float)
        points = (self.points - self.points.mean(axis=0, dtype=float)) * np.sqrt(mean)
        order = np.argsort(-points.var(axis=0), kind="stable")
        return WeightedMap(
            (points * geometry.axis_signs(points))[:, order],
            (self.weights / mean)[:, order],
            self.lapses,
        )


@dataclass(frozen=True, eq=False)
class RaterFit:
    """Each rater's weights and lapse, and the held-out figures that decided whether they are used.

    Attributes
    ----------
    figures : (2, Summary) or (0, Summary)
        Of the shared view, and of raters' own. Empty if there were too few answers to hold any out.
    calibrations : for whole questions and for rows, or None if every rater gets the shared view
    spreads : the prior standard deviations of a rater's weights and of the logit of their lapse
    """

    names: np.ndarray
    weights: np.ndarray
    lapses: np.ndarray
    figures: np.ndarray
    gain_error: float
    calibrations: list[tuple[float, ...]] | None
    spreads: tuple[float, float] = (
        0.4,
        2.0,
    )  # Usual ones, for a model that was saved without its own.

    @property
    def is_used(self) -> bool:
        return self.calibrations is not None

    def validation(self) -> pd.DataFrame:
        """By view, the held-out figures and the gain over the shared one."""
        views = pd.Index(["shared", "weights"][: len(self.figures)], name="raters")
        table = pd.DataFrame(self.figures, views, Summary._fields)
        gains = table["question_accuracy"] - table["question_accuracy"].get("shared", np.nan)
        return table.assign(gain=gains, gain_standard_error=[0.0, self.gain_error][: len(table)])

    def observer(self, lapse: float) -> RaterObserver:
        """``lapse`` is for any other rater."""
        return RaterObserver(
            lapse, names=pd.Index(self.names), weights=self.weights, lapses=self.lapses
        )


def fit_raters(
    observations: Observations, setting: Setting, request: Request, rng: np.random.Generator
) -> tuple[RaterFit, tuple[np.ndarray, SolveReport] | None]:
    """From the setting of a shared fit. Also a new map and its report, if raters' own views predict better."""
    names, observations = with_numbered_raters(observations)
    alike, no_figures = (
        np.ones((len(names), setting.dimension)),
        np.empty((0, len(Summary._fields))),
    )
    fit = RaterFit(names, alike, np.full(len(names), setting.lapse), no_figures, np.nan, None)
    search = Search.open(
        observations.questions, observations.n_items, "logistic", FIXED, None, rng, request.n_jobs
    )
    if search is None:
        return fit, None
    shared = search.afresh(setting)
    best = _tuned(search, shared, len(names), may_widen=request.dimension is None)
    fit = replace(
        fit,
        figures=np.array([shared.summary(), best.summary()]),
        gain_error=best.lead_over(shared)[1],
    )
    if shared.no_worse_than(best):
        return fit, None
    log.info("Fitting each rater's weights to all the answers")
    calibrations = best.calibrations(
        search.variances(replace(best, setting=best.setting.shared))
    ).numbers()
    limits, begin = (lbfgs.fine_tolerance(observations), request.max_iter), _views_of(best)
    fits = [
        fit_weights(observations, best.setting, start, limits)
        for start in (begin if observations.n_pairs < _FEW_PAIRS else begin[:1])
    ]
    views, report = min(fits, key=lambda each: each[1].objective)
    if (
        best.setting.weight_spread == _WEIGHT_SPREADS[0]
    ):  # Only the lapses differ, so nothing fixes the axes.
        views = WeightedMap(
            geometry.principal_axes(views.points), np.ones_like(views.weights), views.lapses
        )
    points, weights, lapses = views.tidied()
    fit = replace(
        fit, weights=weights, lapses=lapses, calibrations=calibrations, spreads=best.setting[1:]
    )
    return fit, (points, report)


def with_numbered_raters(observations: Observations) -> tuple[np.ndarray, Observations]:
    """The raters' names, and the same answers with each rater's place among those."""
    names, numbers = naming.encode_raters(observations.questions.raters)
    questions = replace(observations.questions, raters=numbers.astype(np.intp))
    return names, Observations(questions, observations.n_items, observations.loss)


def first_views(
    observations: Observations, setting: Setting, points: np.ndarray, n_raters: int
) -> WeightedMap:
    """Where a fit starts: a shared map on the axes along which raters differ, and raters who are all alike."""
    turned = points @ rotation_to_rater_axes(setting.objective(observations), points, n_raters)
    return WeightedMap(
        turned, np.ones((n_raters, setting.dimension), np.float32), np.full(n_raters, setting.lapse)
    )


def fit_weights(
    observations: Observations, setting: RaterSetting, start: WeightedMap, limits: tuple[float, int]
) -> tuple[WeightedMap, SolveReport]:
    """The lapses and the rest take turns."""
    objective = RaterObjective(
        setting.shared.objective(observations), setting.weight_spread, start.lapses
    )
    stacked = np.vstack([start.points, np.log(start.weights)], dtype=np.float32)
    for _ in range(2):
        objective = replace(
            objective, lapses=objective.likely_lapses(stacked, setting.lapse_spread)
        )
        stacked, report = lbfgs.minimise(objective, stacked, *limits)
    points, logs = np.split(stacked, [observations.n_items])
    return WeightedMap(points, np.exp(logs), objective.lapses), report


def _tuned(search: Search, shared: Scores, n_raters: int, may_widen: bool) -> Scores:
    """Loosen the weights for as long as that helps, then settle the lapses, and then try more axes."""

    def moved(near: Scores, **changes: float) -> Scores:
        return _judged(search, near.setting._replace(**changes), _views_of(near))

    begin = [
        first_views(each, shared.setting, own, n_raters)
        for each, own in zip(search.training, shared.points)
    ]
    alike = _judged(
        search, RaterSetting(shared.setting, _WEIGHT_SPREADS[0], _FIRST_LAPSE_SPREAD), begin
    )
    tried = walk(alike, lambda near, spread: moved(near, weight_spread=spread), _WEIGHT_SPREADS[1:])
    # At too wide a spread raters get axes of their own, and predict worse than with no weights. Just before that,
    # a fold may not have got so far, but the final fit does. So there take the least spread that predicts as well.
    best = best_of(tried)
    if tried[-1].log_loss > alike.log_loss or alike.no_worse_than(best):
        best = simplest(tried)
    for spread in _LAPSE_SPREADS:
        best = best.or_better(moved(best, lapse_spread=spread))
    # A few raters who judge by an axis of their own look like guessers, and so no longer pull on the map.
    if may_widen and best.setting.shared.dimension + 1 < search.n_items:
        best = _with_minority_axis(search, best)
    # An axis that only some raters use can be lost in the noise of the shared fit.
    for _ in range(
        _MOST_MORE_AXES if may_widen and best.setting.weight_spread > _WEIGHT_SPREADS[0] else 0
    ):
        if (dimension := best.setting.shared.dimension + 1) >= search.n_items:
            break
        begin = [_widened(views, search.rng) for views in _views_of(best)]
        wider = _judged(
            search,
            best.setting._replace(shared=replace(best.setting.shared, dimension=dimension)),
            begin,
        )
        if best.no_worse_than(wider):
            break
        best = wider
    return best


def _with_minority_axis(search: Search, best: Scores) -> Scores:
    """Give the raters who seem to guess an axis from their own answers, if that predicts clearly better."""
    shared, begin = best.setting.shared, []
    for training, views in zip(search.training, _views_of(best)):
        seems_to_guess = views.lapses > HIGH_LAPSE
        theirs = training.questions.where(seems_to_guess[training.questions.raters])
        if not theirs.has_rows:
            return best
        share = theirs.counts.sum() / training.questions.counts.sum()
        setting = replace(shared, dimension=1, alpha=shared.alpha * share**0.5)
        observations = Observations(theirs, search.n_items, "logistic")
        axis = restarts.roughly(
            observations, setting, restarts.usual_starts(observations, setting, 1, search.rng)
        )
        weights = np.column_stack([views.weights, np.full(len(views.weights), _UNUSED)])
        weights[seems_to_guess] = np.append(np.full(shared.dimension, _UNUSED), 1 / share)
        points = np.hstack([views.points, axis * share**0.5], dtype=np.float32)
        begin.append(WeightedMap(points, weights, np.minimum(views.lapses, HIGH_LAPSE)))
    setting = RaterSetting(
        replace(shared, dimension=shared.dimension + 1), _WEIGHT_SPREADS[-1], _FIRST_LAPSE_SPREAD
    )
    wider = _judged(search, setting, begin)
    return best if best.no_worse_than(wider) else wider


def _judged(search: Search, setting: RaterSetting, begin: list[WeightedMap]) -> Scores:
    log.info(
        "Judging raters whose weights spread by %.2g on held-out answers", setting.weight_spread
    )
    jobs = [
        (each, setting, start, lbfgs.rough_limits(each))
        for each, start in zip(search.training, begin)
    ]
    fits = run_jobs(
        fit_weights, jobs, search.n_jobs, serial=not search.training[0].gains_from_threads
    )
    return Scores(
        search.folds, [views.as_map() for views, _ in fits], setting, setting.shared.noise_law.power
    )


def _views_of(scores: Scores) -> list[WeightedMap]:
    return [WeightedMap.of(each.points, each.observer) for each in scores.maps]  # type: ignore[arg-type]


def _widened(views: WeightedMap, rng: np.random.Generator) -> WeightedMap:
    points = np.hstack([views.points, starts.at_random((len(views.points), 1), rng)])
    return WeightedMap(
        points, np.pad(views.weights, [(0, 0), (0, 1)], constant_values=1), views.lapses
    )
