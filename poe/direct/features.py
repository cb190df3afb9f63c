"""Learn how far the map should follow the features, and whether it should at all."""

import logging
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from poe.answers.questions import Questions
from poe.direct.restarts import FitLimits
from poe.direct.search import FIXED, Candidate, Search
from poe.fitting.folds import folds_of_groups
from poe.fitting.held_out import NEGLIGIBLE, NO_WORSE
from poe.fitting.placing.evidence import LEAST_FREE, MOST_FREE, weights_from_answers
from poe.fitting.scoring import MeanAndError
from poe.fitting.tuning import best_of, simplest, walk
from poe.likelihood import lbfgs, starts
from poe.likelihood.objective import Setting
from poe.likelihood.observations import Observations
from poe.likelihood.priors import KernelFactor, Prior, Weights

log = logging.getLogger(__name__)

_FIRST_FREE = 0.2  # The share of the prior that the features leave free, before any is learnt.
_FREE_SHARES = (LEAST_FREE, 0.03, 0.1, 0.3, 0.6)
_OTHER_SHARE = 1.5  # A free share within this factor of the present one is not worth a fit.
_ROUNDS = 4
_SETTLED = 0.03  # The total change of the weights in a round.
_SMOOTHER = (3.0, 2.0)  # Factors of alpha.
# What a smoother map may cost: as a share of the log loss, and of what the features gain.
_SPARE_SHARE = 0.01
_SPARE_GAIN = 0.25


class FeatureHelp(NamedTuple):
    """The best candidate with features, the log loss that they save, and if that is beyond luck."""

    best: Candidate
    gain: float
    is_clear: bool


def first_prior(factors: list[KernelFactor]) -> Prior:
    """With even weights, before the answers have had a say."""
    return Prior(factors, Weights.even(len(factors), _FIRST_FREE))


def learn_prior(
    factors: list[KernelFactor],
    observations: Observations,
    setting: Setting,
    rng: np.random.Generator,
) -> Prior:
    """Fit a map and weigh the kernels by it, in turn, starting from the setting's own prior."""
    prior = _prior_of(setting)
    points = starts.at_random((observations.n_items, setting.dimension), rng, prior)
    limits = FitLimits.rough(observations)
    for _ in range(_ROUNDS):
        log.info("Weighing the features")
        setting = replace(setting, prior=prior)
        points, _ = lbfgs.minimise(setting.objective(observations), points, *limits)
        before = prior.weights
        after = weights_from_answers(factors, observations, setting, points, before)
        prior = Prior(factors, after)
        if np.abs(after.shares - before.shares).sum() < _SETTLED:
            break
    return prior


def with_features(
    search: Search,
    factors: list[KernelFactor],
    observations: Observations,
    setting: Setting,
    groups: np.ndarray | None,
) -> FeatureHelp | None:
    """What features give at the setting's dimension, or None if they would get next to no weight.

    A small study can seldom prove that they help, although they do. So they get their whole weight
    once their lead on held-out answers is clear, and below that a share in proportion to the lead.

    ``groups`` numbers each item's group, if there are many groups that only features can link.
    """

    def tuned_afresh(setting: Setting) -> Candidate:
        return search.with_best_alpha(search.first(setting))

    even = tuned_afresh(replace(setting, prior=first_prior(factors)))
    prior = learn_prior(factors, observations, even.setting, search.rng)
    has_evidence = prior.weights.free <= MOST_FREE
    best = tuned_afresh(replace(even.setting, prior=prior)) if has_evidence else even

    without = tuned_afresh(setting)
    # The penalty on the trace is the free part of the prior alone.
    without = without.or_better(search.moved(without, penalty="trace"))
    # The evidence is an approximation, and a rough one with few answers for each item. So a clear
    # lead overrules it.
    if not has_evidence and without.no_worse_than(best):
        return None

    best = _with_best_free_share(search, best, as_links=groups is not None)
    lead = _in_standard_errors(without.log_loss_above(best))
    if groups is not None and lead < NO_WORSE:
        lead = max(lead, _lead_on_unseen_groups(search, best.setting, groups))
    if lead < NO_WORSE:
        free = 1 - (1 - _free_share(best)) * lead / NO_WORSE
        if free > MOST_FREE:
            return None
        best = search.with_best_alpha(_with_free_share(search, best, free))
    return FeatureHelp(best, gain=without.log_loss - best.log_loss, is_clear=lead >= NO_WORSE)


def smoothed(search: Search, chosen: Candidate, gain: float) -> Candidate:
    """With a stronger penalty, if that costs the known items little. It places new items better."""
    if "alpha" not in search.free:
        return chosen
    affordable = min(_SPARE_SHARE * chosen.log_loss, _SPARE_GAIN * gain)
    for multiple in _SMOOTHER:
        smoother = search.moved(chosen, alpha=multiple * chosen.setting.alpha)
        if smoother.log_loss - chosen.log_loss < affordable:
            return smoother
    return chosen


def _with_best_free_share(search: Search, start: Candidate, *, as_links: bool) -> Candidate:
    """Walk to higher free shares, and to lower ones if those gain nothing.

    Answers within groups hardly mind a free part, but it blurs the links between the groups. So
    features that serve as links get the least that predicts as well as any.
    """
    step = partial(_with_free_share, search)
    present = _free_share(start)
    higher = [free for free in _FREE_SHARES if free > _OTHER_SHARE * present]
    lower = [free for free in reversed(_FREE_SHARES) if free < present / _OTHER_SHARE]
    tried = walk(start, step, higher)
    if as_links:
        tried += walk(start, step, lower, patience=len(lower))
        best = simplest(sorted(tried, key=_free_share))
    else:
        best = best_of(tried)
        if best is start:
            best = best_of(walk(start, step, lower))
    return start if best is start else search.with_best_alpha(best)


def _with_free_share(search: Search, near: Candidate, free: float) -> Candidate:
    prior = _prior_of(near.setting)
    return search.moved(near, prior=replace(prior, weights=prior.weights.with_free(free)))


def _free_share(candidate: Candidate) -> float:
    return _prior_of(candidate.setting).weights.free


def _prior_of(setting: Setting) -> Prior:
    assert setting.prior is not None
    return setting.prior


def _lead_on_unseen_groups(search: Search, setting: Setting, groups: np.ndarray) -> float:
    """The lead over chance on whole held-out groups, in standard errors.

    Within a group, its own answers may leave the features little to add.
    """

    def group_of(questions: Questions) -> np.ndarray:
        first_items = np.concatenate([block.shown[:, 0] for block in questions.blocks])
        return groups[first_items]

    folds = folds_of_groups(search.questions, group_of(search.questions), search.rng)
    training = [Observations(train, search.n_items, search.loss) for train in folds.training]
    candidate = replace(search, folds=folds, training=training, free=FIXED).first(setting)

    tested_groups = np.concatenate([group_of(scorer.questions) for scorer in folds.scorers])
    accuracy, error = folds.sampling.by_units(tested_groups).mean(candidate.rows_correct)
    return _in_standard_errors(MeanAndError(accuracy - 0.5, error))


def _in_standard_errors(lead: MeanAndError) -> float:
    return (lead.mean - NEGLIGIBLE) / max(lead.error, 1e-12)
