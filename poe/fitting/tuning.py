"""Walks over a setting, judged by held-out log loss.

``walk`` goes through a list of values. ``tune`` is the one search for the strength of a penalty,
which is a bounded walk on a log scale.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from poe.fitting.held_out import NEGLIGIBLE, Scores, SettingT

ValueT = TypeVar("ValueT")

MOST_STEPS = 16  # In each direction, whatever the scores say.
_LARGE_GAIN = 0.02  # As a share of the log loss.


def alpha_for_share(alpha: float, share: float) -> float:
    """The penalty for a share of the answers that ``alpha`` suits, beside a summed loss.

    A penalty keeps out the noise in the answers' pull, which grows as the root of their number.
    """
    return alpha * share**0.5


def best_of(tried: Sequence[Scores[SettingT]]) -> Scores[SettingT]:
    """The one with the lowest log loss, or the first of those that have it."""
    best = tried[0]
    for scores in tried[1:]:
        best = best.or_better(scores)
    return best


def simplest(tried: Sequence[Scores[SettingT]]) -> Scores[SettingT]:
    """The first that predicts as well as the best."""
    best = best_of(tried)
    return next(scores for scores in tried if scores.no_worse_than(best))


def walk(
    start: Scores[SettingT],
    step: Callable[[Scores[SettingT], ValueT], Scores[SettingT]],
    values: Iterable[ValueT],
    patience: int = 1,
) -> list[Scores[SettingT]]:
    """Step from the best so far to each value in turn, until ``patience`` in a row are no better.

    The result has all that were tried, in order, beginning with ``start``.
    """
    tried = [start]
    best = start
    n_failures = 0
    for value in values:
        candidate = step(best, value)
        tried.append(candidate)
        best = best.or_better(candidate)
        n_failures = 0 if best is candidate else n_failures + 1
        if n_failures == patience:
            break
    return tried


def walk_while_clearly_better(
    start: Scores[SettingT],
    step: Callable[[Scores[SettingT], ValueT], Scores[SettingT]],
    values: Iterable[ValueT],
) -> Scores[SettingT]:
    """Step to each value in turn, and stop at the first that predicts as well as the next."""
    best = start
    for value in values:
        candidate = step(best, value)
        if best.no_worse_than(candidate):
            break
        best = candidate
    return best


@dataclass(frozen=True)
class Tuning(Generic[SettingT]):
    """The scores of each value that was tried, and the value that did best."""

    tried: dict[float, Scores[SettingT]]
    value: float

    @property
    def best(self) -> Scores[SettingT]:
        return self.tried[self.value]

    def between_steps(
        self, cost: Callable[[Scores[SettingT]], float] = lambda scores: scores.log_loss
    ) -> float:
        """The foot of a parabola through the best value and its neighbours, on a log scale.

        If the foot gains nothing, the result is the best value itself.
        """
        values = sorted(self.tried)
        position = values.index(self.value)
        if position in (0, len(values) - 1):
            return self.value
        around = values[position - 1 : position + 2]
        costs = [cost(self.tried[value]) for value in around]
        bend, slope, _ = np.polyfit(np.log(around) - np.log(self.value), costs, 2)
        if bend <= 0 or slope**2 / (4 * bend) < NEGLIGIBLE:
            return self.value
        foot = self.value * np.exp(-slope / (2 * bend))
        return float(np.clip(foot, around[0], around[-1]))


def tune(
    value: float,
    scores: Scores[SettingT],
    judge: Callable[[Scores[SettingT], float], Scores[SettingT]],
    loosening: float,
    *,
    is_past_best: Callable[[Scores[SettingT], Scores[SettingT], int], bool],
    may_loosen: Callable[[Scores[SettingT]], bool] = lambda last: True,
    hurries: bool = False,
) -> Tuning[SettingT]:
    """Loosen a penalty step by step. If that gains nothing, tighten it for as long as that does.

    Parameters
    ----------
    value, scores
        Where the search starts.
    judge : function of the last step's scores and a new value
        It gives the scores of that value.
    loosening : float
        The factor by which one step loosens the penalty.
    is_past_best : function of the best scores, the last, and the number of steps since the best
        Whether to end the loosening. A step without a gain need not end it, since a penalty that
        is too tight can hold a map still for several.
    may_loosen : function of the last scores
        Whether a looser penalty than theirs is allowed.
    hurries : bool
        Whether a step with a large gain is followed by one of twice the length.
    """
    tried = {value: scores}

    def best_in_direction(factor: float, *, is_loosening: bool) -> float:
        best_value = last_value = value
        stride = 1
        n_failures = 0
        for _ in range(MOST_STEPS):
            best = tried[best_value]
            last = tried[last_value]
            if is_loosening and not may_loosen(last):
                break
            last_value = last_value * factor**stride
            candidate = tried[last_value] = judge(last, last_value)
            if best.or_better(candidate) is candidate:
                is_large_gain = candidate.log_loss < (1 - _LARGE_GAIN) * best.log_loss
                stride = 2 if hurries and is_large_gain else 1
                best_value = last_value
                n_failures = 0
            else:
                n_failures += 1
                if not is_loosening or is_past_best(best, candidate, n_failures):
                    break
        return best_value

    best_value = best_in_direction(loosening, is_loosening=True)
    if best_value == value:
        best_value = best_in_direction(1 / loosening, is_loosening=False)
    return Tuning(tried, best_value)
