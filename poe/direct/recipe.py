"""The recipe of a direct fit, which also has the objective that the fit minimised."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from poe.answers import naming
from poe.answers.comparisons import Comparisons
from poe.answers.series import find_series
from poe.compute.arrays import to_host
from poe.compute.choosing import choose_device
from poe.compute.devices import CPU, Device
from poe.direct import restarts
from poe.direct.raters import (
    RaterSetting,
    WeightedMap,
    first_views,
    fit_weights,
    with_numbered_raters,
)
from poe.fitting.map import Map
from poe.fitting.recipes import Recipe
from poe.likelihood import lbfgs, starts
from poe.likelihood.objective import Objective, Setting
from poe.likelihood.observations import Observations
from poe.likelihood.priors import Prior
from poe.likelihood.rater_weights import RaterObserver
from poe.support.advice import advice

# Few answers cannot show that features explain more than nine tenths of a map, so regions never take that on trust.
LEAST_FREE_FOR_REGIONS = 0.1


@dataclass(frozen=True, eq=False, kw_only=True)
class DirectRecipe(Recipe):
    """It fits the answers as they are, with no search.

    Attributes
    ----------
    fitted : the map of the whole study
    setting : without any prior, which the map's placer has
    moved : the places among its items of those that the fit moved. The others are placed by their features.
    spreads : of raters' weights and lapses, if they have their own
    """

    fitted: Map
    setting: Setting
    moved: np.ndarray
    spreads: tuple[float, float] | None

    @property
    def unasked(self) -> np.ndarray:
        """The places of the items that the fit did not move."""
        return np.setdiff1d(np.arange(len(self.fitted.items)), self.moved)

    def problem(
        self, answers: Comparisons, least_free: float = 0.0, device: Device = CPU
    ) -> tuple[Setting, Observations]:
        """For the items that the fit moved, in that order."""
        naming.locate(answers.items, self.fitted.items, "among this model's items")
        place, questions = (
            naming.find(answers.items, self.fitted.items[self.moved]),
            answers.questions,
        )
        questions = questions.where(questions.naming_only(place >= 0) & (questions.counts > 0))
        if not np.array_equal(place, np.arange(len(self.moved))):
            questions = questions.renumbered(place)
        prior: Prior | None = self.fitted.placer and self.fitted.placer.prior_of_fit()
        setting = replace(self.setting, prior=prior and prior.with_free_share_from(least_free))
        return setting, Observations(questions, len(self.moved), self.estimator.loss, device)

    def objective(self, answers: Comparisons) -> Objective:
        """The negative log posterior of the items that the fit moved, as each answer's rater sees them."""
        setting, observations = self.problem(answers, LEAST_FREE_FOR_REGIONS)
        observer = self.fitted.observer.facing(observations.questions.raters)
        return replace(setting.objective(observations), observer=observer)

    def _fit(self, answers: Comparisons, seed: int, share: float, start: Map | None) -> Map:
        device = choose_device(self.estimator.device, is_large=False)
        with device.running(f"A refit to {len(answers):,} answers", advice("Use {device=cpu}.")):
            return self._refit(answers, seed, share, start, device)

    def _refit(
        self, answers: Comparisons, seed: int, share: float, start: Map | None, device: Device
    ) -> Map:
        (setting, observations), rng = (
            self.problem(answers, device=device),
            np.random.default_rng(seed),
        )
        # The whole study's penalty could draw a small share of it into a point.
        setting, observer = replace(setting, alpha=setting.alpha * share**0.5), setting.observer
        by_rater = self.spreads is not None and observations.questions.raters is not None
        if start is None:
            if setting.dimension == 1 and (series := find_series(answers)):
                begin = [starts.in_order(series.place[self.moved], rng)]
            else:
                begin = restarts.usual_starts(observations, setting, 1, rng)
            moved, limits = (
                restarts.roughly(observations, setting, begin),
                lbfgs.rough_limits(observations),
            )
        else:
            moved, limits = start.points[self.moved], (10 * lbfgs.fine_tolerance(observations), 300)
            if not by_rater:
                moved = to_host(lbfgs.minimise(setting.objective(observations), moved, *limits)[0])
        if by_rater:
            names, observations = with_numbered_raters(observations)
            if start is None:
                views = first_views(observations, setting, moved, len(names))
            else:
                views = WeightedMap.of(moved, start.observer.facing(names))  # type: ignore[arg-type]
            moved, weights, lapses = fit_weights(
                observations, RaterSetting(setting, *self.spreads), views, limits
            )[0]  # type: ignore[misc]
            observer = RaterObserver(
                setting.lapse, names=pd.Index(names), weights=weights, lapses=lapses
            )
        points = self.fitted.points.copy()
        points[self.moved] = moved
        return Map(self.fitted.items, points, observer)
