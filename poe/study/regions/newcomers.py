"""Where items that a fit did not place could be, given draws of those that it did."""

from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np

from poe.answers import naming
from poe.answers.comparisons import Comparisons
from poe.compute.workers import one_blas_thread
from poe.fitting.accessors import placer_of
from poe.fitting.map import Map
from poe.fitting.new_items import MapLikelihood
from poe.fitting.placing.placer import Placer
from poe.study.methods import has_posterior
from poe.study.regions.dependence import Dependence, independent_units
from poe.study.regions.precision import Precision
from poe.support.advice import advice

_DRAWS = 200  # At least. The known items' draws are used again if there are fewer.


class Newcomers(NamedTuple):
    names: np.ndarray
    points: np.ndarray
    offsets: np.ndarray  # (draws, items, dimension)

    @property
    def covariances(self) -> np.ndarray:
        return second_moments(self.offsets)


def second_moments(offsets: np.ndarray) -> np.ndarray:
    """(items, dimension, dimension), from (draws, items, dimension)."""
    return offsets.transpose(1, 2, 0) @ offsets.transpose(1, 0, 2) / len(offsets)


def by_features(model: Any, features: Any, draws: np.ndarray) -> Newcomers:
    """Each is moved as its regression on the drawn map moves, and by an error that the regression makes there."""
    found, placer, rng = [], placer_of(model), np.random.default_rng(0)
    for names, points, values, _ in placer.place_in_groups(features):
        names = (
            np.array([f"new {number}" for number in range(len(points))]) if names is None else names
        )
        found.append((names.astype(object), points, _feature_errors(placer, values, draws, rng)))
    names, points, offsets = zip(*found)
    return Newcomers(np.concatenate(names), np.vstack(points), np.concatenate(offsets, axis=1))


def by_stored_features(
    fitted: Map, places: np.ndarray, draws: np.ndarray, rng: np.random.Generator
) -> Newcomers:
    """For items of the model that no answer names. One without features could be wherever any item is."""
    names, points, views = fitted.items[places], fitted.points[places], fitted.required_placer.views
    offsets = rng.standard_normal((max(len(draws), _DRAWS), *points.shape)) * fitted.points.std(
        axis=0
    )
    for group, tables in views.by_tables(names):
        offsets[:, group] = _feature_errors(
            fitted.required_placer, views.stored(names[group], tables), draws, rng
        )
    return Newcomers(names, points, offsets)


def by_answers(model: Any, answers: Comparisons, draws: np.ndarray) -> Newcomers:
    """From the posterior of the new items, given each draw of the known ones."""
    if not has_posterior(model):
        raise ValueError(
            advice(
                "Only {method=ordinal} with {loss=logistic} gives regions to items that answers place."
            )
        )
    placed, rng = model.place(answers), np.random.default_rng(0)
    known, new = (
        naming.find(answers.items, model.items_),
        naming.find(answers.items, placed.index.to_numpy()) >= 0,
    )
    points = model.embedding_[known] * (known >= 0)[:, None]
    points[new] = placed.to_numpy()
    with one_blas_thread():
        precision = Precision(
            MapLikelihood.of(model.fit_).for_new_items(answers).objective,
            points,
            model.embedding_.var(axis=0) + 1e-12,
        )
        by = independent_units(precision.information.questions, answers.trials is not None)[0]
        dependence, pulls = Dependence.measure(precision, by, rng), []
        for draw in islice(cycle(draws), max(len(draws), _DRAWS)):
            shift = ((draw - model.embedding_)[known] * (known >= 0)[:, None]).astype(np.float32)
            pull = (
                dependence.pull(precision, rng)
                + precision.prior_pull(rng)
                - precision.information.times(shift)
            )
            pulls.append(pull * new[:, None])
        return Newcomers(
            answers.items[new], points[new], precision.draws(np.array(pulls), None)[:, new]
        )


def _feature_errors(
    placer: Placer, values: dict[str, Any], draws: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    with one_blas_thread():
        return placer.regression.errors_given(
            values, draws[:, placer.order], max(len(draws), _DRAWS), rng
        )
