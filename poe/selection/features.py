"""Learn how far the map should follow the features, and whether it should at all."""

import logging
from dataclasses import replace

import numpy as np

from poe.answers.questions import Questions
from poe.model.objective import Observations, Setting
from poe.model.priors import Prior, View, Weights
from poe.selection.evidence import LEAST_FREE, weights_from_answers
from poe.selection.search import Candidate, Search, first_alpha
from poe.solvers.direct import lbfgs, starts
from poe.support.jobs import one_blas_thread

log = logging.getLogger(__name__)
FIRST_FREE = 0.2
_ROUNDS, _SETTLED = 4, 0.03
_FREE_SHARES = (LEAST_FREE, 0.03, 0.1, 0.3, 0.6, 0.9)
_CLEAR_GAIN = 1.0  # Standard errors by which features have to help for them to be used.


def learn_prior(views: list[View], observations: Observations, setting: Setting, rng: np.random.Generator) -> Prior:
    """Fit a map and weigh the views by it, in turn, starting from the setting's own prior."""
    prior = setting.prior
    assert prior is not None
    points = starts.at_random((observations.n_items, setting.dimension), rng, prior)
    for _ in range(_ROUNDS):
        log.info("Weighing the features")
        setting = replace(setting, prior=prior)
        points = lbfgs.minimise(setting.objective(observations), points, *lbfgs.rough_limits(observations))[0]
        before, prior = (
            prior.weights,
            Prior(views, weights_from_answers(views, observations, setting, points, prior.weights)),
        )
        log.debug("Weights: %s", prior.weights)
        if np.abs(prior.weights.views - before.views).sum() < _SETTLED:
            break
    return prior


def kernel_shares(
    views: list[View], questions: Questions, n_items: int, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Each view's weight and the free share, for a method that has no likelihood of its own to learn them by."""
    prior = Prior(views, Weights.even(len(views), FIRST_FREE))
    setting = Setting(min(16, n_items - 1), first_alpha(questions, n_items), prior=prior)
    with one_blas_thread():
        weights = learn_prior(views, Observations(questions, n_items, "logistic"), setting, rng).weights
    return weights.views.sum(axis=1), weights.free


def with_features(search: Search, views: list[View], observations: Observations, setting: Setting) -> Candidate | None:
    """The best candidate of the setting's dimension, or None if it is no better than one without features."""
    even = search.with_best_alpha(
        search.first(replace(setting, prior=Prior(views, Weights.even(len(views), FIRST_FREE))))
    )
    prior = learn_prior(views, observations, even.setting, search.rng)
    best = search.with_best_alpha(search.first(replace(even.setting, prior=prior)))

    def with_free(near: Candidate, free: float) -> Candidate:
        return search.moved(near, prior=Prior(views, prior.weights.with_free(free)))

    other = search.walk(best, with_free, [free for free in _FREE_SHARES if free > 1.5 * prior.weights.free])
    if other is best:
        other = search.walk(best, with_free, [free for free in _FREE_SHARES[::-1] if free < prior.weights.free / 1.5])
    best = best if other is best else search.with_best_alpha(other)
    without = search.with_best_alpha(search.first(setting))
    log.debug(
        "Log loss %.4f with even weights, %.4f with learnt ones and %.4f without features",
        even.log_loss,
        best.log_loss,
        without.log_loss,
    )
    return None if search.held_out.is_level(without.verdict, best.verdict, _CLEAR_GAIN) else best
