"""Choose OENN's penalty and dimension on held-out answers."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from poe.answers.comparisons import Comparisons
from poe.answers.coverage import appearances
from poe.model.observers import SHARED
from poe.selection.dimension import DIMENSIONS
from poe.selection.fitted_map import FittedMap
from poe.selection.held_out import Folds, Scores, best_of
from poe.selection.ordinal import Request, choose_setting
from poe.selection.tuning import tune

log = logging.getLogger(__name__)
_FIRST_MULTIPLE, _STEP = 0.5, 2.5
_WIDEST = 16
_ENOUGH_ROWS = 100_000  # To choose on. Features tie the items together, so a share of a larger study will do.


class Choice(NamedTuple):
    dimension: int
    alpha: float
    has_structure: bool | None  # None if too few answers can be held out.


def for_codes(
    answers: Comparisons, dimension: int | None, alpha: float | None, n_jobs: int | None, rng: np.random.Generator
) -> Choice:
    """Choose what is None, by minimising the network's objective over free coordinates.

    A network on codes can give the items any coordinates, so it has the same optimum. The direct solver reaches that
    from a neighbouring setting's in a small share of the time that the network would take.
    """
    n_items = len(answers.items)
    to_sum = float(answers.weights.sum()) / n_items  # The direct objective has sums where the network's has means.
    request = Request("oenn", dimension, None if alpha is None else alpha * to_sum, 1.0, None, 0, n_jobs)
    setting, has_structure = choose_setting(answers.questions, n_items, request, rng)
    return Choice(setting.dimension, setting.alpha / to_sum if alpha is None else alpha, has_structure)


def for_features(
    answers: Comparisons,
    folds: Folds | None,
    dimension: int | None,
    alpha: float | None,
    test: Callable[[Folds, int, float], Scores],
) -> Choice:
    """Choose what is None. ``test`` trains a network of some dimension and alpha on each fold.

    Each starts afresh, as layers that a strong penalty has silenced do not come back.
    """
    unit = _usual_alpha(answers)
    if folds is None:
        return Choice(dimension or 2, _FIRST_MULTIPLE * unit if alpha is None else alpha, None)
    if len(answers) > 2 * _ENOUGH_ROWS:
        folds = folds.using(max(_ENOUGH_ROWS / len(answers), 1 / 16), seed=0)
    unit_of_folds = float(np.mean([_usual_alpha(train) for train in folds.training]))

    def tried_at(near: Scores | None, multiple: float) -> Scores:
        log.info("Choosing OENN's settings: trying alpha %.3g", multiple * unit)
        return replace(test(folds, dimension or _WIDEST, multiple * unit_of_folds), power=1.0)

    multiple = _FIRST_MULTIPLE if alpha is None else alpha / unit
    best = tried_at(None, multiple)
    if alpha is None:
        # The layers enter only below some penalty, so one step that is no better does not end the way down.
        tuning = tune(multiple, best, tried_at, 1 / _STEP, is_past_best=lambda best, last, n_failures: n_failures > 1)
        best, alpha = tuning.best, unit * tuning.between_steps()
    if dimension is None:  # The penalty has flattened the needless axes, and the others help more often than not.
        dimension = best_of([_leading(best, count) for count in DIMENSIONS if count <= _WIDEST]).setting
    return Choice(dimension, alpha, best.has_structure)


def _usual_alpha(answers: Comparisons) -> float:
    """The noise in the mean gradient of a weight falls as the root of the rows, and of the items that share it."""
    return 1 / math.sqrt(np.count_nonzero(appearances(answers)) * np.count_nonzero(answers.weights))


def _leading(scores: Scores, count: int) -> Scores:
    return replace(scores, maps=[FittedMap.numbered(each[:, :count], SHARED) for each in scores.points], setting=count)
