"""Refits of the direct solver, which take its settings as they are and make no search."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from poe.answers.comparisons import Comparisons
from poe.answers.series import find_series
from poe.compute.arrays import to_host
from poe.compute.choosing import choose_device
from poe.direct import restarts
from poe.direct.raters import (
    RaterSetting,
    WeightedMap,
    first_weighted_map,
    fit_weights,
    with_numbered_raters,
)
from poe.direct.restarts import FitLimits
from poe.fitting.direct_problem import DirectProblem
from poe.fitting.map import Map
from poe.fitting.recipes import Recipe
from poe.fitting.tuning import alpha_for_share
from poe.likelihood import lbfgs, starts
from poe.likelihood.objective import Setting
from poe.likelihood.observations import Observations
from poe.likelihood.rater_weights import RaterObserver
from poe.support.advice import advice

# A refit from a start has less far to go, but must get there: its tolerance is this multiple of the
# final fit's.
_WARM_TOLERANCE = 10
_WARM_STEPS = 300


@dataclass(frozen=True, eq=False, kw_only=True)
class DirectRecipe(Recipe):
    """``spreads`` are those of raters' weights and lapses, if they have their own."""

    problem: DirectProblem
    spreads: tuple[float, float] | None

    def _refit(self, answers: Comparisons, seed: int, share: float, start: Map | None) -> Map:
        device = choose_device(self.estimator.device, is_large=False)
        with device.running(f"A refit to {len(answers):,} answers", advice("Use {device=cpu}.")):
            observations = self.problem.observations(answers, device)
            setting = self.problem.setting_with_prior()
            # The whole study's penalty could draw a small share of it into a point.
            setting = replace(setting, alpha=alpha_for_share(setting.alpha, share))
            if start is None:
                points = self._from_afresh(answers, observations, setting, seed)
            else:
                points = start.points[self.problem.moved]

            if self.spreads is not None and observations.questions.raters is not None:
                rater_setting = RaterSetting(setting, *self.spreads)
                return self._with_raters(observations, rater_setting, points, start)
            if start is not None:
                objective = setting.objective(observations)
                lowest, _ = lbfgs.minimise(objective, points, *_warm_limits(observations))
                points = to_host(lowest)
            return Map(self.problem.map.items, self._of_all_items(points), setting.observer)

    def _from_afresh(
        self, answers: Comparisons, observations: Observations, setting: Setting, seed: int
    ) -> np.ndarray:
        rng = np.random.default_rng(seed)
        series = find_series(answers) if setting.dimension == 1 else None
        if series:
            first_maps = [starts.in_order(series.place[self.problem.moved], rng)]
        else:
            first_maps = restarts.usual_starts(observations, setting, 1, rng)
        return restarts.roughly(observations, setting, first_maps)

    def _with_raters(
        self,
        observations: Observations,
        setting: RaterSetting,
        points: np.ndarray,
        start: Map | None,
    ) -> Map:
        names, observations = with_numbered_raters(observations)
        if start is None:
            first = first_weighted_map(observations, setting.shared, points, len(names))
            limits = FitLimits.rough(observations)
        else:
            observer = start.observer.facing(names)
            assert isinstance(observer, RaterObserver)
            first = WeightedMap.of(points, observer)
            limits = _warm_limits(observations)
        fitted, _ = fit_weights(observations, setting, first, limits)
        observer = RaterObserver(
            setting.shared.lapse,
            names=pd.Index(names),
            weights=fitted.weights,
            lapses=fitted.lapses,
        )
        return Map(self.problem.map.items, self._of_all_items(fitted.points), observer)

    def _of_all_items(self, moved_points: np.ndarray) -> np.ndarray:
        """The items that no answer names stay where their features put them."""
        points = self.problem.map.points.copy()
        points[self.problem.moved] = moved_points
        return points


def _warm_limits(observations: Observations) -> FitLimits:
    return FitLimits(_WARM_TOLERANCE * lbfgs.fine_tolerance(observations), _WARM_STEPS)
