"""The map that questions are chosen by, which is not quite the one that is reported.

Questions that are chosen to settle a map of few dimensions say little about any other, and so keep it narrow. And a
weak penalty makes close calls of whatever the last answers happened to say. So this map has spare axes, and a penalty
that is strong for most studies.
"""

import numpy as np

from poe.answers import naming
from poe.answers.comparisons import Comparisons
from poe.compute import geometry
from poe.direct import restarts
from poe.fitting.estimator import Estimator, calibrated_fit_of
from poe.fitting.new_items import MapLikelihood
from poe.likelihood import starts
from poe.likelihood.noise import USUAL_DISTANCE, PowerLaw
from poe.likelihood.objective import Objective, Setting
from poe.likelihood.observations import Observations

_LEAST_WIDTH, _SPARE_AXES, _MOST_WIDTH = 3, 1, 16
_ALPHAS, _POWERS = (0.5, 1.0), (0.5, 1.0)  # The ranges that the model's own are held to.


def fit_working_map(
    model: Estimator, answers: Comparisons, rng: np.random.Generator
) -> tuple[Objective, np.ndarray]:
    """The objective over all of ``answers.items``, asked about or not, and the points that minimise it."""
    likelihood = MapLikelihood.of(calibrated_fit_of(model))
    fitted, own = likelihood.map, likelihood.setting
    questions, place = answers.questions, naming.find(answers.items, model.items_)
    observations = Observations(questions.where(questions.counts > 0), len(place), "logistic")
    width = min(
        int(np.clip(model.n_components_ + _SPARE_AXES, _LEAST_WIDTH, _MOST_WIDTH)), len(place) - 1
    )
    alpha = observations.unit * float(np.clip(own.alpha / observations.unit, *_ALPHAS))
    law = PowerLaw(float(np.clip(own.noise_law.power, *_POWERS)), USUAL_DISTANCE)
    setting = Setting(
        width,
        alpha,
        law,
        own.lapse,
        prior=fitted.placer and fitted.placer.prior_of_fit(answers.items),
    )
    known = fitted.points[place] * (place >= 0)[:, None]
    points = restarts.roughly(
        observations, setting, [starts.resized(known, width, rng, setting.prior)]
    )
    return setting.objective(observations), geometry.principal_axes(points)
