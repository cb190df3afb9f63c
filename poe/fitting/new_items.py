"""Place new items on any map that has a likelihood, from answers that compare them with known items."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import optimize

from poe.answers import naming, splitting
from poe.answers.comparisons import Comparisons
from poe.answers.coverage import appearances, connected_groups
from poe.compute import geometry
from poe.direct.recipe import DirectRecipe
from poe.fitting.map import NO_CALIBRATION, Map
from poe.fitting.recipes import calibrated_map_of, penalty_of, recipe_of
from poe.likelihood import lbfgs, starts
from poe.likelihood.noise import PowerLaw
from poe.likelihood.objective import Objective, Setting
from poe.likelihood.observations import Observations
from poe.likelihood.observers import DotObserver
from poe.support.checks import listing

_SPARE_AXES = (
    2  # They let a new item pass round the old ones, rather than stick on the wrong side of them.
)


@dataclass(frozen=True, eq=False)
class MapLikelihood:
    """A map as the minimum of an objective. Its points are a model's, less ``centre`` and times ``scale``.

    Attributes
    ----------
    height : float
        How far a new item stands from the space of the known ones.
    """

    fitted: Map
    setting: Setting
    loss: str = "logistic"
    scale: float = 1.0
    centre: Any = 0.0
    height: float = 0.0

    @classmethod
    def of(cls, model: Any, *, non_negative: bool = False) -> "MapLikelihood":
        """That of a direct fit, or for any other model the one that its calibration gives."""
        if isinstance(recipe := recipe_of(model), DirectRecipe):
            return cls(recipe.fitted, recipe.setting, recipe.estimator.loss)
        if (fitted := calibrated_map_of(model)).calibration is None:
            raise ValueError(f"This takes the probability of each answer. {NO_CALIBRATION}")
        # At this scale, the noise law whose pivot is the usual distance gives the calibration's scores.
        law, centre = (
            fitted.calibration.questions,
            0.0 if non_negative else fitted.points.mean(axis=0),
        )
        radius = law.slope * 2 ** ((law.power - 1) / 2)
        points, dimension = (
            (fitted.points - centre) * (radius / fitted.radius),
            fitted.points.shape[1],
        )
        variance = _shared_variance(points) + 1e-9
        noise_law = PowerLaw(law.power, radius * 2**0.5)
        setting = Setting(
            dimension, 0.5 / variance, noise_law, law.lapse, penalty=penalty_of(model)
        )
        # Only differences of dot products count, and this top leaves room for an item that is longer than any.
        observer = (
            DotObserver.of(2 * points)
            if isinstance(fitted.observer, DotObserver)
            else setting.observer
        )
        height = 0.0 if non_negative else max(radius**2 - dimension * variance, 0.0) ** 0.5
        scaled = Map(fitted.items, points, replace(observer, lapse=law.lapse))
        return cls(scaled, setting, "logistic", radius / fitted.radius, centre, height)

    def objective(self, answers: Comparisons) -> tuple[Objective, np.ndarray]:
        """Over ``answers.items``, of which only the new ones move. Also a mask of those."""
        known = naming.find(answers.items, self.fitted.items)
        about_new = answers[(known < 0)[answers.quadruplets].any(axis=1) & (answers.weights > 0)]
        new = (known < 0) & (appearances(about_new) > 0)
        if not new.any():
            raise ValueError("These answers name no new item. The model's own are in embedding_.")
        for group in connected_groups(about_new):
            if len(group) > 1 and (naming.find(group, self.fitted.items) < 0).all():
                raise ValueError(
                    f"No answer links {listing(group)} to an item of the model, so they cannot be placed."
                )
        questions = answers.questions
        # Ratings of old pairs say where a rater's thresholds are.
        wanted = questions.naming_only(new | (known >= 0)) & (
            answers.has_ratings | ~questions.naming_only(~new)
        )
        questions = questions.where(wanted & (questions.counts > 0))
        objective = self.setting.objective(Observations(questions, len(known), self.loss), new)
        return replace(objective, observer=self.fitted.observer.facing(questions.raters)), new


def place(model: Any, answers: Comparisons, *, non_negative: bool) -> tuple[np.ndarray, np.ndarray]:
    """The names of the new items, and their likeliest coordinates."""
    likelihood = MapLikelihood.of(model, non_negative=non_negative)
    objective, new = likelihood.objective(answers)
    known, dimension = (
        naming.find(answers.items, likelihood.fitted.items),
        likelihood.setting.dimension,
    )
    points = likelihood.fitted.points[known]
    if non_negative:
        points[known < 0] = likelihood.fitted.points.mean(axis=0)
        found = _non_negative(objective, points, new)
    else:
        if likelihood.height:
            points = np.column_stack([points, (known >= 0) * likelihood.height])
        widths = points.shape[1] + _SPARE_AXES, points.shape[1]
        points = geometry.with_width(points, widths[0])
        cloud = starts.at_random(points[known < 0].shape, np.random.default_rng(0))
        points[known < 0] = cloud * np.sqrt(likelihood.fitted.radius**2 - likelihood.height**2)
        # Once the other items have made a rater's thresholds sharp, a stray item's ratings pass for lapses, and pull
        # it nowhere. So the comparisons that the ratings imply go first, with no lapse.
        first = objective
        if answers.has_ratings:
            first = likelihood.objective(splitting.rows_alone(answers))[0]
            first = replace(first, observer=replace(first.observer, lapse=0.0))
        tolerance = 0.1 * lbfgs.fine_tolerance(objective.observations) * new.mean()
        for own, width in zip((first, objective), widths):
            points = lbfgs.minimise(
                replace(own, dimension=width), points[:, :width], tolerance, 2000
            )[0]
        found = points[new, :dimension].astype(float)
    return answers.items[new], found / likelihood.scale + likelihood.centre


def _shared_variance(points: np.ndarray) -> float:
    """The variance on each axis of what items have in common, judged by the dot products of different items.

    For most maps that is all of it. But POE gives each item a direction of its own, which a new item does not share.
    """
    size, lengths = len(points), np.sum(points**2, axis=1)
    mean = (np.sum(points.sum(axis=0) ** 2) - lengths.sum()) / (size * (size - 1))
    mean_square = (np.sum((points.T @ points) ** 2) - np.sum(lengths**2)) / (size * (size - 1))
    return float(max(mean_square - mean**2, 0.0) / (lengths.mean() or 1.0))


def _non_negative(objective: Objective, points: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The new items' coordinates that minimise the objective, from these points and with none below 0."""
    vector = objective.start(points.astype(float))
    vector[points.size :] = objective.fitted_parameters(points)
    moving = np.flatnonzero(new.repeat(points.shape[1]))

    def loss(coordinates: np.ndarray) -> tuple[float, np.ndarray]:
        vector[moving] = coordinates
        value, gradient = objective(vector)
        return value, gradient[moving]

    found = optimize.minimize(
        loss, vector[moving], jac=True, method="L-BFGS-B", bounds=optimize.Bounds(0, np.inf)
    )
    return found.x.reshape(-1, points.shape[1])
