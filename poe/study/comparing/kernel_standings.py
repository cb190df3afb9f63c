"""How each kernel stands against the best one and against chance, in figures and in words."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import stats

from poe.answers.coverage import appearances
from poe.fitting.held_out import STRUCTURE, Scores
from poe.fitting.map import Map
from poe.study.comparing.margins import Margin
from poe.study.comparing.tables import Z_95, ShareInterval

_SHUFFLES = 20  # In all the repeats of the folds together.
_SIGNIFICANCE = 0.05
_LEVEL_AGAINST_CHANCE = 1 - 2 * stats.norm.sf(STRUCTURE)


class KernelStanding(NamedTuple):
    """One kernel's figures on whole questions. ``compare_kernels`` explains them."""

    accuracy: float
    low: float
    high: float
    chance: float
    behind_best: float
    p_value: float
    beats_chance: bool
    lead_of_best: Margin
    over_chance: Margin


def standings_of(scores: Mapping[str, Scores], singles: list[str]) -> dict[str, KernelStanding]:
    """The best is sought among the ``singles``, which are the names that stand for one kernel."""
    best = max(singles, key=lambda name: scores[name].accuracy().mean)
    return {name: _standing(scores[name], scores[best], len(singles)) for name in scores}


def describe_standings(standings: Mapping[str, KernelStanding], singles: list[str]) -> str:
    """The rest of a sentence that begins with the stage, and perhaps more sentences."""
    best, *others = sorted(singles, key=lambda name: standings[name].accuracy, reverse=True)
    of_best = standings[best]
    figure = f"{of_best.accuracy:.1%}, where chance is {of_best.chance:.1%}"
    if not of_best.beats_chance:
        return (
            "these answers cannot tell whether any kernel beats chance. "
            f"The highest accuracy is {figure}: a margin of {of_best.over_chance}."
        )
    if not others:
        return f"{best} predicts {figure}."

    undecided = [name for name in others if standings[name].p_value >= _SIGNIFICANCE]
    rival = (undecided or others)[0]
    lead = standings[rival].lead_of_best
    if undecided:
        sentences = [
            f"{best} has the highest accuracy: {figure}.",
            f"These answers cannot tell it apart from {', '.join(undecided)}: "
            f"its margin over {rival} is {lead}.",
        ]
    else:
        sentences = [f"{best} is best: {figure}.", f"It leads {rival} by {lead}."]

    unproven = [name for name in others if not standings[name].beats_chance]
    if unproven:
        sentences.append(
            f"These answers cannot tell whether {' or '.join(unproven)} beats chance: "
            f"the margin of {unproven[0]} is {standings[unproven[0]].over_chance}."
        )
    sentences.append(_on_all_together(standings["all"], best))
    return " ".join(sentences)


def _on_all_together(together: KernelStanding, best: str) -> str:
    gain = together.lead_of_best.reversed()
    if together.p_value >= _SIGNIFICANCE:
        return (
            f"These answers cannot tell whether all the kernels together beat {best}: "
            f"the margin is {gain}."
        )
    if gain.lead > 0:
        return f"All the kernels together do better, by {gain}."
    return f"All the kernels together do worse, by {together.lead_of_best}."


def _standing(scores: Scores, best: Scores, n_singles: int) -> KernelStanding:
    accuracy, error = scores.accuracy()
    interval = ShareInterval.around(accuracy, Z_95 * error)

    # The best was picked by these same answers. Tukey's test and interval allow for that.
    behind, behind_error = best.lead_over(scores)
    tukey = stats.studentized_range(max(n_singles, 2), np.inf)
    p_value = tukey.sf(np.sqrt(2) * abs(behind) / max(behind_error, 1e-12))
    half_width = tukey.isf(_SIGNIFICANCE) / np.sqrt(2) * behind_error

    lead, lead_error = scores.folds.mean(scores.correct - _correct_by_chance(scores))
    return KernelStanding(
        accuracy=accuracy,
        low=interval.low,
        high=interval.high,
        chance=accuracy - lead,
        behind_best=behind,
        p_value=p_value,
        beats_chance=lead > STRUCTURE * lead_error + 1e-9,
        lead_of_best=Margin.around(behind, half_width, level=1 - _SIGNIFICANCE),
        over_chance=Margin.around(lead, STRUCTURE * lead_error, level=_LEVEL_AGAINST_CHANCE),
    )


def _correct_by_chance(scores: Scores) -> np.ndarray:
    """For each question, how often it is right once the unseen items have swapped places.

    That is above guessing, since a map knows which of the other items are near to everything. A
    question that names no swapped item gets the chance of a guess.
    """
    folds = scores.folds
    rng = np.random.default_rng(0)
    n_shuffles = math.ceil(_SHUFFLES / folds.n_repeats)
    orders_by_fold = []
    names_swapped = []
    for train, test, scorer in zip(folds.training, folds.tests, folds.scorers):
        is_seen = appearances(train) > 0
        unseen = np.flatnonzero(~is_seen & (appearances(test) > 0))
        orders_by_fold.append([rng.permutation(unseen) for _ in range(n_shuffles)])
        can_swap = len(unseen) > 1
        names_swapped.append(~scorer.questions.naming_only(is_seen) & can_swap)

    n_correct = np.zeros(len(folds.chances))
    for orders in zip(*orders_by_fold):
        maps = [_swapped(fold_map, order) for fold_map, order in zip(scores.maps, orders)]
        n_correct += Scores(folds, maps).correct
    return np.where(np.concatenate(names_swapped), n_correct / n_shuffles, folds.chances)


def _swapped(fold_map: Map, order: np.ndarray) -> Map:
    """Each of these items takes the place of the one before it, so that none keeps its own."""
    points = fold_map.points.copy()
    points[order] = points[np.roll(order, 1)]
    return replace(fold_map, points=points)
