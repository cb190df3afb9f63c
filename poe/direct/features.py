"""Learn how far the map should follow the features, and whether it should at all."""

import logging
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from poe.answers.questions import Questions
from poe.answers.splitting import Deal, deal_units
from poe.direct.search import FIXED, Search
from poe.fitting.held_out import N_FOLDS, NEGLIGIBLE, NO_WORSE, Folds, Scores
from poe.fitting.placing.evidence import LEAST_FREE, MOST_FREE, weights_from_answers
from poe.fitting.tuning import best_of, simplest, walk
from poe.likelihood import lbfgs, starts
from poe.likelihood.objective import Setting
from poe.likelihood.observations import Observations
from poe.likelihood.priors import KernelFactor, Prior, Weights

log = logging.getLogger(__name__)
_FIRST_FREE = 0.2
_ROUNDS, _SETTLED = 4, 0.03
_FREE_SHARES = (LEAST_FREE, 0.03, 0.1, 0.3, 0.6)
_SMOOTHER, _SPARE_SHARE, _SPARE_GAIN = (
    (3.0, 2.0),
    0.01,
    0.25,
)  # Factors of alpha; shares of the log loss and the gain.


def first_prior(views: list[KernelFactor]) -> Prior:
    """With even weights, before the answers have had a say."""
    return Prior(views, Weights.even(len(views), _FIRST_FREE))


def learn_prior(
    views: list[KernelFactor],
    observations: Observations,
    setting: Setting,
    rng: np.random.Generator,
) -> Prior:
    """Fit a map and weigh the views by it, in turn, starting from the setting's own prior."""
    prior = setting.prior
    assert prior is not None
    points = starts.at_random((observations.n_items, setting.dimension), rng, prior)
    for _ in range(_ROUNDS):
        log.info("Weighing the features")
        setting = replace(setting, prior=prior)
        points = lbfgs.minimise(
            setting.objective(observations), points, *lbfgs.rough_limits(observations)
        )[0]
        before = prior.weights
        prior = Prior(views, weights_from_answers(views, observations, setting, points, before))
        if np.abs(prior.weights.views - before.views).sum() < _SETTLED:
            break
    return prior


class Help(NamedTuple):
    """The best candidate with features, the log loss that they save, and whether that is more than luck could give."""

    best: Scores
    gain: float
    is_clear: bool


def with_features(
    search: Search,
    views: list[KernelFactor],
    observations: Observations,
    setting: Setting,
    groups: np.ndarray | None,
) -> Help | None:
    """At the setting's dimension. None if the features would get next to no weight.

    A small study can seldom prove that they help, although they do. So they get their whole weight once their lead on
    held-out answers is clear, and below that a share of it in proportion to the lead.

    ``groups`` numbers each item's group, if the answers fall into many groups that only features can link.
    """
    even = search.with_best_alpha(search.first(replace(setting, prior=first_prior(views))))
    prior = learn_prior(views, observations, even.setting, search.rng)
    # The evidence is an approximation, and a rough one with few answers for each item. So a clear lead overrules it.
    has_evidence = prior.weights.free <= MOST_FREE
    best = (
        search.with_best_alpha(search.first(replace(even.setting, prior=prior)))
        if has_evidence
        else even
    )
    without = search.with_best_alpha(search.first(setting))
    without = without.or_better(
        search.moved(without, penalty="trace")
    )  # Which is the free part alone.
    if not has_evidence and without.no_worse_than(best):
        return None
    best = _with_best_free_share(search, best, as_links=groups is not None)
    lead = _in_standard_errors(
        *search.folds.sampling.mean(without.calibrated[1] - best.calibrated[1])
    )
    if groups is not None and lead < NO_WORSE:
        lead = max(lead, _lead_on_unseen_groups(search, best.setting, groups))
    if lead < NO_WORSE:
        if (free := 1 - (1 - _free_share(best)) * lead / NO_WORSE) > MOST_FREE:
            return None
        best = search.with_best_alpha(_with_free(search, best, free))
    return Help(best, without.log_loss - best.log_loss, lead >= NO_WORSE)


def _with_best_free_share(search: Search, start: Scores, *, as_links: bool) -> Scores:
    """Answers within groups hardly mind a free part, but it blurs the links between them. So links get the least."""
    step, own = partial(_with_free, search), _free_share(start)
    higher = [free for free in _FREE_SHARES if free > 1.5 * own]
    lower = [free for free in _FREE_SHARES[::-1] if free < own / 1.5]
    tried = walk(start, step, higher)
    if as_links:
        best = simplest(
            sorted(tried + walk(start, step, lower, patience=len(lower)), key=_free_share)
        )
    elif (best := best_of(tried)) is start:
        best = best_of(walk(start, step, lower))
    return start if best is start else search.with_best_alpha(best)


def _with_free(search: Search, near: Scores, free: float) -> Scores:
    prior = near.setting.prior
    return search.moved(near, prior=Prior(prior.views, prior.weights.with_free(free)))


def _free_share(candidate: Scores) -> float:
    return candidate.setting.prior.weights.free


def _lead_on_unseen_groups(search: Search, setting: Setting, groups: np.ndarray) -> float:
    """Over chance, in standard errors. Within a group, its own answers may leave features little to add."""

    def group_of(questions: Questions) -> np.ndarray:
        return groups[np.concatenate([block.shown[:, 0] for block in questions.blocks])]

    questions = search.questions
    dealt = Deal(questions, "question", deal_units(group_of(questions), N_FOLDS, search.rng))
    folds = Folds.from_splits(
        [dealt.split(questions, number) for number in range(N_FOLDS)], N_FOLDS, dealt.protocol
    )
    training = [
        Observations(train, search.n_items, search.training[0].loss) for train in folds.training
    ]
    scores = replace(search, folds=folds, training=training, free=FIXED).first(setting)
    units, counts = (
        np.concatenate([group_of(scorer.questions) for scorer in folds.scorers]),
        folds.sampling.counts,
    )
    accuracy, error = replace(folds.sampling, groupings=[(units, counts)]).mean(scores.rows_correct)
    return _in_standard_errors(accuracy - 0.5, error)


def _in_standard_errors(lead: float, error: float) -> float:
    return (lead - NEGLIGIBLE) / max(error, 1e-12)


def smoothed(search: Search, chosen: Scores, gain: float) -> Scores:
    """New items are placed best by a stronger penalty than suits the known ones. Take one if it costs those little."""
    spare = min(_SPARE_SHARE * chosen.log_loss, _SPARE_GAIN * gain)
    for factor in _SMOOTHER if "alpha" in search.free else ():
        other = search.moved(chosen, alpha=factor * chosen.setting.alpha)
        if other.log_loss - chosen.log_loss < spare:
            return other
    return chosen
