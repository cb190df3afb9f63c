"""Learn how far the map should follow the features, and whether it should at all."""

import logging
from dataclasses import replace

import numpy as np

from poe.answers.questions import Questions
from poe.model.objective import Observations, Setting
from poe.model.priors import Prior, View, Weights
from poe.selection.evidence import LEAST_FREE, weights_from_answers
from poe.selection.held_out import Scores, best_of, walk
from poe.selection.search import Search, first_alpha
from poe.solvers.direct import lbfgs, starts
from poe.support.jobs import one_blas_thread

log = logging.getLogger(__name__)
_FIRST_FREE = 0.2
MOST_FREE = 0.9  # Features that explain less than a tenth of a map may do so by chance.
_ROUNDS, _SETTLED = 4, 0.03
_FREE_SHARES = (LEAST_FREE, 0.03, 0.1, 0.3, 0.6)
_CLEAR_SHARE = 0.05
_SMOOTHER, _SPARE_SHARE, _SPARE_GAIN = (3.0, 2.0), 0.01, 0.25  # Factors of alpha; shares of the log loss and the gain.


def first_prior(views: list[View]) -> Prior:
    """With even weights, before the answers have had a say."""
    return Prior(views, Weights.even(len(views), _FIRST_FREE))


def learn_prior(views: list[View], observations: Observations, setting: Setting, rng: np.random.Generator) -> Prior:
    """Fit a map and weigh the views by it, in turn, starting from the setting's own prior."""
    prior = setting.prior
    assert prior is not None
    points = starts.at_random((observations.n_items, setting.dimension), rng, prior)
    for _ in range(_ROUNDS):
        log.info("Weighing the features")
        setting = replace(setting, prior=prior)
        points = lbfgs.minimise(setting.objective(observations), points, *lbfgs.rough_limits(observations))[0]
        before = prior.weights
        prior = Prior(views, weights_from_answers(views, observations, setting, points, before))
        if np.abs(prior.weights.views - before.views).sum() < _SETTLED:
            break
    return prior


def kernel_shares(
    views: list[View], questions: Questions, n_items: int, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """A weight for each view and for the free part, for a method that has no likelihood to learn them by."""
    prior = first_prior(views)
    setting = Setting(min(16, n_items - 1), first_alpha(questions, n_items), prior=prior)
    with one_blas_thread():
        weights = learn_prior(views, Observations(questions, n_items, "logistic"), setting, rng).weights
    # The evidence tells well which views matter, but overstates by how much. Those that clearly do get about the same.
    shares = np.append(weights.views.sum(axis=1), weights.free) ** 2
    shares /= shares + _CLEAR_SHARE**2
    return shares[:-1], float(shares[-1])


def with_features(
    search: Search, views: list[View], observations: Observations, setting: Setting
) -> tuple[Scores, float] | None:
    """The best candidate of the setting's dimension, and the log loss that features save. None if they do not help."""
    even = search.with_best_alpha(search.first(replace(setting, prior=first_prior(views))))
    prior = learn_prior(views, observations, even.setting, search.rng)
    if prior.weights.free > MOST_FREE:
        return None
    best = search.with_best_alpha(search.first(replace(even.setting, prior=prior)))

    def with_free(near: Scores, free: float) -> Scores:
        return search.moved(near, prior=Prior(views, prior.weights.with_free(free)))

    other = best_of(walk(best, with_free, [free for free in _FREE_SHARES if free > 1.5 * prior.weights.free]))
    if other is best:
        other = best_of(walk(best, with_free, [free for free in _FREE_SHARES[::-1] if free < prior.weights.free / 1.5]))
    best = best if other is best else search.with_best_alpha(other)
    without = search.with_best_alpha(search.first(setting))
    return None if without.no_worse_than(best) else (best, without.log_loss - best.log_loss)


def smoothed(search: Search, chosen: Scores, gain: float) -> Scores:
    """New items are placed best by a stronger penalty than suits the known ones. Take one if it costs those little."""
    spare = min(_SPARE_SHARE * chosen.log_loss, _SPARE_GAIN * gain)
    for factor in _SMOOTHER if "alpha" in search.free else ():
        other = search.moved(chosen, alpha=factor * chosen.setting.alpha)
        if other.log_loss - chosen.log_loss < spare:
            return other
    return chosen
