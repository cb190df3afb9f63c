"""Where items that a fit did not place could be, given draws of those that it did."""

from collections.abc import Mapping
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np

from poe.answers import naming
from poe.answers.comparisons import Comparisons
from poe.compute.workers import one_blas_thread, using_threads
from poe.fitting import new_items
from poe.fitting.fit import Fit
from poe.fitting.map import Map
from poe.fitting.placing.placer import Placer
from poe.study.regions.dependence import Dependence, independent_units
from poe.study.regions.precision import Precision
from poe.support.advice import advice

_FEWEST_DRAWS = 200  # The known items' draws are used again if there are fewer.


class Newcomers(NamedTuple):
    names: np.ndarray
    points: np.ndarray
    offsets: np.ndarray  # (draws, items, dimension)

    @property
    def covariances(self) -> np.ndarray:
        return second_moments(self.offsets)

    def draws(self, n_draws: int) -> np.ndarray:
        """Draw r goes with draw r of the known items."""
        return self.points + self.offsets[:n_draws]


def second_moments(offsets: np.ndarray) -> np.ndarray:
    """(items, dimension, dimension), from (draws, items, dimension)."""
    return offsets.transpose(1, 2, 0) @ offsets.transpose(1, 0, 2) / len(offsets)


def by_features(placer: Placer, features: Mapping[str, Any], draws: np.ndarray) -> Newcomers:
    """Each moves as its regression on the drawn map does, and by an error of that regression."""
    rng = np.random.default_rng(0)
    names = []
    points = []
    offsets = []
    for placed in placer.place_in_groups(features):
        if placed.names is None:
            names.append(np.array([f"new {number}" for number in placed.labels], dtype=object))
        else:
            names.append(placed.names.astype(object))
        points.append(placed.points)
        offsets.append(_feature_errors(placer, placed.values, draws, rng))
    return Newcomers(np.concatenate(names), np.vstack(points), np.concatenate(offsets, axis=1))


def by_stored_features(
    fitted: Map, positions: np.ndarray, draws: np.ndarray, rng: np.random.Generator
) -> Newcomers:
    """For items of the map that no answer names. One without features could be anywhere on it."""
    placer = fitted.required_placer
    names = fitted.items[positions]
    points = fitted.points[positions]
    offsets = rng.standard_normal((_n_offsets(draws), *points.shape)) * fitted.points.std(axis=0)
    for group, tables in placer.views.by_tables(names):
        values = placer.views.stored(names[group], tables)
        offsets[:, group] = _feature_errors(placer, values, draws, rng)
    return Newcomers(names, points, offsets)


def by_answers(fit: Fit, answers: Comparisons, draws: np.ndarray) -> Newcomers:
    """From the posterior of the new items, given each draw of the known ones."""
    if not fit.has_posterior:
        raise ValueError(
            advice(
                "Only {method=ordinal} with {loss=logistic} gives regions to items that answers "
                "place."
            )
        )
    with using_threads(fit.settings.n_jobs):
        placed = new_items.place(fit, answers)
    positions = naming.find(answers.items, fit.items)
    is_known = positions >= 0
    is_new = naming.find(answers.items, placed.index.to_numpy()) >= 0
    points = fit.points[positions] * is_known[:, None]
    points[is_new] = placed.to_numpy()

    rng = np.random.default_rng(0)
    with one_blas_thread():
        objective = new_items.MapLikelihood.of(fit).for_new_items(answers).objective
        precision = Precision(objective, points, variances=fit.points.var(axis=0) + 1e-12)
        has_trials = answers.trials is not None
        units = independent_units(precision.information.questions, has_trials)
        dependence = Dependence.measure(precision, units.by, rng)
        pulls = []
        for draw in islice(cycle(draws), _n_offsets(draws)):
            shift = ((draw - fit.points)[positions] * is_known[:, None]).astype(np.float32)
            by_chance = dependence.pull(precision, rng) + precision.prior_pull(rng)
            pull = by_chance - precision.information.times(shift)
            pulls.append(pull * is_new[:, None])
        offsets = precision.draws(np.array(pulls), n_jobs=None)[:, is_new]
    return Newcomers(answers.items[is_new], points[is_new], offsets)


def _n_offsets(draws: np.ndarray) -> int:
    return max(len(draws), _FEWEST_DRAWS)


def _feature_errors(
    placer: Placer, values: Mapping[str, Any], draws: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    maps = draws[:, placer.order]
    with one_blas_thread():
        return placer.regression.errors_given(values, maps, _n_offsets(draws), rng)
