"""Place new items on any map with a likelihood, from answers that compare them with known items."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize

from poe.answers import naming, splitting
from poe.answers.comparisons import Comparisons
from poe.answers.coverage import appearances, connected_groups
from poe.compute import geometry
from poe.fitting.fit import Fit
from poe.fitting.map import NO_CALIBRATION, Map, coordinate_frame
from poe.likelihood import lbfgs, starts
from poe.likelihood.noise import PowerLaw
from poe.likelihood.objective import Objective, Setting
from poe.likelihood.observations import Observations
from poe.likelihood.observers import DotObserver, SharedObserver
from poe.support.checks import listing

# They let a new item pass round the old ones, rather than stick on the wrong side of them.
_SPARE_AXES = 2
_MOST_STEPS = 2000


class NewItemProblem(NamedTuple):
    """An objective over all the items of some answers, of which only the new ones move."""

    objective: Objective
    is_new: np.ndarray


@dataclass(frozen=True, eq=False)
class MapLikelihood:
    """A map as the minimum of an objective. Its points are a fit's, less centre and times scale.

    Attributes
    ----------
    height : float
        How far a new item stands from the space of the known ones.
    """

    map: Map
    setting: Setting
    loss: str = "logistic"
    scale: float = 1.0
    centre: np.ndarray | float = 0.0
    height: float = 0.0

    @classmethod
    def of(cls, fit: Fit, *, non_negative: bool = False) -> "MapLikelihood":
        """That of a direct fit, or for any other the one that its calibration gives."""
        if problem := fit.problem:
            return cls(problem.map, problem.setting, problem.loss)
        if fit.calibration is None:
            raise ValueError(f"This takes the probability of each answer. {NO_CALIBRATION}")

        # At this radius, the noise law whose pivot is the usual distance gives the calibration's
        # scores.
        law = fit.calibration.questions
        radius = law.slope * 2 ** ((law.power - 1) / 2)
        noise_law = PowerLaw(law.power, radius * 2**0.5)
        scale = radius / fit.map.radius
        centre = 0.0 if non_negative else fit.points.mean(axis=0)
        points = (fit.points - centre) * scale

        variance = _shared_variance(points) + 1e-9
        setting = Setting(fit.dimension, 0.5 / variance, noise_law, law.lapse, penalty=fit.penalty)
        height = 0.0 if non_negative else max(radius**2 - fit.dimension * variance, 0.0) ** 0.5

        observer: SharedObserver = setting.observer
        if isinstance(fit.map.observer, DotObserver):
            # Only differences of dot products count, and this top leaves room for an item that is
            # longer than any.
            observer = replace(DotObserver.of(2 * points), lapse=law.lapse)
        scaled = Map(fit.items, points, observer)
        return cls(scaled, setting, scale=scale, centre=centre, height=height)

    def for_new_items(self, answers: Comparisons) -> NewItemProblem:
        is_known = naming.find(answers.items, self.map.items) >= 0
        names_a_new_item = ~is_known[answers.quadruplets].all(axis=1)
        about_new = answers[names_a_new_item & (answers.weights > 0)]
        is_new = ~is_known & (appearances(about_new) > 0)
        if not is_new.any():
            raise ValueError("These answers name no new item. The model's own are in embedding_.")
        self._require_links(about_new)

        questions = answers.questions
        is_wanted = questions.naming_only(is_new | is_known) & (questions.counts > 0)
        if not answers.has_ratings:  # Ratings of old pairs say where a rater's thresholds are.
            is_wanted &= ~questions.naming_only(~is_new)
        questions = questions.where(is_wanted)
        observations = Observations(questions, len(answers.items), self.loss)
        objective = self.setting.objective(observations, is_new)
        observer = self.map.observer.facing(questions.raters)
        return NewItemProblem(replace(objective, observer=observer), is_new)

    def _require_links(self, answers: Comparisons) -> None:
        for group in connected_groups(answers):
            if len(group) > 1 and (naming.find(group, self.map.items) < 0).all():
                raise ValueError(
                    f"No answer links {listing(group)} to an item of the model, "
                    "so they cannot be placed."
                )


def place(fit: Fit, answers: Comparisons) -> pd.DataFrame:
    """The likeliest coordinates of the new items."""
    non_negative = fit.axes is not None
    likelihood = MapLikelihood.of(fit, non_negative=non_negative)
    problem = likelihood.for_new_items(answers)
    positions = naming.find(answers.items, fit.items)
    points = likelihood.map.points[positions]
    is_unknown = positions < 0
    if non_negative:
        points[is_unknown] = likelihood.map.points.mean(axis=0)
        placed = _place_non_negative(problem, points)
    else:
        start = _with_random_starts(likelihood, points, is_unknown)
        placed = _place_freely(likelihood, problem, answers, start)
    coordinates = placed / likelihood.scale + likelihood.centre
    return coordinate_frame(answers.items[problem.is_new], coordinates)


def _with_random_starts(
    likelihood: MapLikelihood, points: np.ndarray, is_unknown: np.ndarray
) -> np.ndarray:
    """With any axis for the height and the spare ones, and the unknown items at random."""
    if likelihood.height:
        points = np.column_stack([points, ~is_unknown * likelihood.height])
    points = geometry.with_width(points, points.shape[1] + _SPARE_AXES)
    cloud = starts.at_random(points[is_unknown].shape, np.random.default_rng(0))
    points[is_unknown] = cloud * np.sqrt(likelihood.map.radius**2 - likelihood.height**2)
    return points


def _place_freely(
    likelihood: MapLikelihood, problem: NewItemProblem, answers: Comparisons, start: np.ndarray
) -> np.ndarray:
    """First with the spare axes, and then without them."""
    first = problem.objective
    if answers.has_ratings:
        # Once the other items have made a rater's thresholds sharp, a stray item's ratings pass for
        # lapses, and pull it nowhere. So the comparisons that they imply go first, with no lapse.
        first = likelihood.for_new_items(splitting.rows_alone(answers)).objective
        first = replace(first, observer=replace(first.observer, lapse=0.0))
    tolerance = 0.1 * lbfgs.fine_tolerance(problem.objective.observations) * problem.is_new.mean()

    def minimised(objective: Objective, points: np.ndarray) -> np.ndarray:
        of_its_width = replace(objective, dimension=points.shape[1])
        lowest, _ = lbfgs.minimise(of_its_width, points, tolerance, _MOST_STEPS)
        return lowest

    wide = minimised(first, start)
    points = minimised(problem.objective, wide[:, :-_SPARE_AXES])
    return points[problem.is_new, : likelihood.setting.dimension].astype(float)


def _place_non_negative(problem: NewItemProblem, points: np.ndarray) -> np.ndarray:
    """The new items' coordinates that minimise the objective with none below 0."""
    objective = problem.objective
    dimension = points.shape[1]
    vector = objective.start(points.astype(float))
    vector[points.size :] = objective.fitted_parameters(points)
    moving = np.flatnonzero(problem.is_new.repeat(dimension))

    def loss(coordinates: np.ndarray) -> tuple[float, np.ndarray]:
        vector[moving] = coordinates
        value, gradient = objective(vector)
        return value, gradient[moving]

    bounds = optimize.Bounds(0, np.inf)
    result = optimize.minimize(loss, vector[moving], jac=True, method="L-BFGS-B", bounds=bounds)
    return result.x.reshape(-1, dimension)


def _shared_variance(points: np.ndarray) -> float:
    """The variance on each axis of what items have in common, judged by their dot products.

    For most maps that is all of it. But POE gives each item a direction of its own, which a new
    item does not share.
    """
    n_pairs = len(points) * (len(points) - 1)
    squared_lengths = np.sum(points**2, axis=1)
    mean_dot = (np.sum(points.sum(axis=0) ** 2) - squared_lengths.sum()) / n_pairs
    mean_squared_dot = (np.sum((points.T @ points) ** 2) - np.sum(squared_lengths**2)) / n_pairs
    return float(max(mean_squared_dot - mean_dot**2, 0.0) / (squared_lengths.mean() or 1.0))
