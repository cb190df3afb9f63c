"""The map that questions are chosen by, which is not quite the one that is reported.

Questions that are chosen to settle a map of few dimensions say little about any other, and so keep
it narrow. And a weak penalty makes close calls of whatever the last answers happened to say. So
this map has spare axes, and a penalty that is strong for most studies.
"""

from typing import NamedTuple

import numpy as np

from poe.answers import naming
from poe.answers.comparisons import Comparisons
from poe.compute import geometry
from poe.direct import restarts
from poe.fitting.fit import Fit
from poe.fitting.new_items import MapLikelihood
from poe.likelihood import starts
from poe.likelihood.noise import USUAL_DISTANCE, PowerLaw
from poe.likelihood.objective import Objective, Setting
from poe.likelihood.observations import Observations

_SPARE_AXES = 1

# The fit's own settings are held to these ranges.
_DIMENSION_RANGE = (3, 16)
_ALPHA_RANGE = (0.5, 1.0)
_POWER_RANGE = (0.5, 1.0)


class WorkingMap(NamedTuple):
    """An objective, and the points that minimise it."""

    objective: Objective
    points: np.ndarray


def fit_working_map(fit: Fit, answers: Comparisons, rng: np.random.Generator) -> WorkingMap:
    """A map of all of ``answers.items``, asked about or not. The fit must be calibrated."""
    likelihood = MapLikelihood.of(fit)
    n_items = len(answers.items)
    asked = answers.questions.where(answers.questions.counts > 0)
    observations = Observations(asked, n_items, "logistic")

    dimension = min(int(np.clip(fit.dimension + _SPARE_AXES, *_DIMENSION_RANGE)), n_items - 1)
    unit = observations.unit
    alpha = unit * float(np.clip(likelihood.setting.alpha / unit, *_ALPHA_RANGE))
    power = float(np.clip(likelihood.setting.noise_law.power, *_POWER_RANGE))
    placer = likelihood.map.placer
    prior = placer.prior_of_fit(answers.items) if placer else None
    noise_law = PowerLaw(power, USUAL_DISTANCE)
    setting = Setting(dimension, alpha, noise_law, likelihood.setting.lapse, prior=prior)

    # Items that the fit does not know start at the origin.
    positions = naming.find(answers.items, fit.items)
    known_points = likelihood.map.points[positions] * (positions >= 0)[:, None]
    start = starts.resized(known_points, dimension, rng, prior)
    points = restarts.roughly(observations, setting, [start])
    return WorkingMap(setting.objective(observations), geometry.principal_axes(points))
