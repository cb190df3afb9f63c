"""The one search for the strength of a penalty: a bounded walk on a log scale, by held-out log loss."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from poe.fitting.held_out import NEGLIGIBLE, Scores

MOST_STEPS = 16  # In each direction, whatever the scores say.
_LARGE_GAIN = 0.02  # As a share of the log loss.


class Tuning(NamedTuple):
    """The scores of each value that was tried, and the value that did best."""

    tried: dict[float, Scores]
    value: float

    @property
    def best(self) -> Scores:
        return self.tried[self.value]

    def between_steps(
        self, cost: Callable[[Scores], float] = lambda scores: scores.log_loss
    ) -> float:
        """The foot of a parabola through the best value and its neighbours, or that value if the foot gains nothing."""
        values = sorted(self.tried)
        place = values.index(self.value)
        near = values[max(place - 1, 0) : place + 2]
        if len(near) < 3:
            return self.value
        bend, slope, _ = np.polyfit(
            np.log(near) - np.log(self.value), [cost(self.tried[each]) for each in near], 2
        )
        if bend <= 0 or slope**2 / (4 * bend) < NEGLIGIBLE:
            return self.value
        return float(np.clip(self.value * np.exp(-slope / (2 * bend)), near[0], near[-1]))


def tune(
    value: float,
    scores: Scores,
    judge: Callable[[Scores, float], Scores],
    loosening: float,
    *,
    is_past_best: Callable[[Scores, Scores, int], bool],
    may_loosen: Callable[[Scores], bool] = lambda last: True,
    hurries: bool = False,
) -> Tuning:
    """From a value and its scores, loosen the penalty step by step. If that gains nothing, tighten it while that does.

    Parameters
    ----------
    judge : from the last step's scores and a new value, the scores of that value
    loosening : the factor by which one step loosens the penalty
    is_past_best : from the best scores, the last, and the number of steps since the best, whether to end the loosening
        A step without a gain need not, since a penalty that is too tight can hold a map still for several.
    may_loosen : whether a looser penalty than that of these scores is allowed
    hurries : whether a step with a large gain is followed by one of twice the length
    """
    tried, best = {value: scores}, value
    for is_loosening in (True, False):
        factor = loosening if is_loosening else 1 / loosening
        last, stride, n_failures = value, 1, 0
        for _ in range(MOST_STEPS):
            if is_loosening and not may_loosen(tried[last]):
                break
            near, last = tried[last], last * factor**stride
            tried[last] = judge(near, last)
            if tried[best].or_better(tried[last]) is tried[last]:
                is_large_gain = tried[last].log_loss < (1 - _LARGE_GAIN) * tried[best].log_loss
                stride = 2 if hurries and is_large_gain else 1
                best, n_failures = last, 0
                continue
            n_failures += 1
            if not is_loosening or is_past_best(tried[best], tried[last], n_failures):
                break
        if best != value:
            break
    return Tuning(tried, best)
