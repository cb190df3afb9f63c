"""Choose OENN's penalty and dimension on held-out answers."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from poe.answers.comparisons import Comparisons
from poe.answers.coverage import appearances
from poe.compute import geometry
from poe.compute.devices import Device
from poe.direct.dimension import DIMENSIONS
from poe.direct.whole_fit import Request, choose_setting
from poe.fitting.held_out import Folds, Scores
from poe.fitting.map import Map
from poe.fitting.tuning import best_of, tune
from poe.likelihood.observers import SHARED
from poe.oenn.network import Network

log = logging.getLogger(__name__)
_WEAK_MULTIPLE, _USUAL_MULTIPLE, _STEP = 0.08, 0.5, 2.5
_WIDEST = 16
_ENOUGH_ROWS = (
    100_000  # To choose on. Features tie the items together, so a share of a larger study will do.
)


class ChosenSettings(NamedTuple):
    dimension: int
    alpha: float
    has_structure: bool | None  # None if too few answers can be held out.


def for_codes(
    answers: Comparisons,
    dimension: int | None,
    alpha: float | None,
    n_jobs: int | None,
    device: Device,
    rng: np.random.Generator,
) -> ChosenSettings:
    """Choose what is None, by minimising the network's objective over free coordinates.

    A network on codes can give the items any coordinates, so it has the same optimum. The direct solver reaches that
    from a neighbouring setting's in a small share of the time that the network would take.
    """
    n_items = len(answers.items)
    to_sum = (
        float(answers.weights.sum()) / n_items
    )  # The direct objective has sums where the network's has means.
    request = Request(
        "oenn",
        dimension,
        None if alpha is None else alpha * to_sum,
        1.0,
        None,
        0,
        n_jobs,
        device=device,
    )
    setting, has_structure = choose_setting(answers.questions, n_items, request, rng)
    return ChosenSettings(
        setting.dimension, setting.alpha / to_sum if alpha is None else alpha, has_structure
    )


class FoldInputs(NamedTuple):
    """A fold's training answers and the inputs of their items, then the inputs and places of those it tests."""

    train: Comparisons
    inputs: np.ndarray
    tested: np.ndarray
    places: np.ndarray


def for_features(
    answers: Comparisons,
    folds: Folds | None,
    dimension: int | None,
    alpha: float | None,
    prepare: Callable[[Comparisons, Comparisons], FoldInputs],
    train: Callable[[FoldInputs, int, float, Network | None], Network],
) -> ChosenSettings:
    """Choose what is None. ``train`` gives a fold's network of some dimension and alpha, from any earlier one.

    Layers that a strong penalty has silenced do not come back. So the search starts under a weak one.
    """
    unit = _usual_alpha(answers)
    if folds is None:
        return ChosenSettings(
            dimension or 2, _USUAL_MULTIPLE * unit if alpha is None else alpha, None
        )
    if len(answers) > 2 * _ENOUGH_ROWS:
        folds = folds.using(max(_ENOUGH_ROWS / len(answers), 1 / 16), seed=0)
    unit_of_folds = float(np.mean([_usual_alpha(each) for each in folds.training]))
    prepared = [prepare(*each) for each in zip(folds.training, folds.tests)]

    def tried_at(near: Scores | None, multiple: float) -> Scores:
        log.info("Choosing OENN's settings: trying alpha %.3g", multiple * unit)
        starts = near.setting if near else [None] * len(prepared)
        setting = dimension or _WIDEST, multiple * unit_of_folds
        networks = [train(fold, *setting, start) for fold, start in zip(prepared, starts)]
        maps = [
            _map_of(network, fold, len(answers.items)) for network, fold in zip(networks, prepared)
        ]
        return Scores(folds, maps, networks, power=1.0)

    def is_past_best(best: Scores, last: Scores, n_failures: int) -> bool:
        """Layers that are half silenced can do worse than none. So the first step that is no better is not the last."""
        return n_failures >= (2 if best is first else 1)

    multiple = _WEAK_MULTIPLE if alpha is None else alpha / unit
    best = first = tried_at(None, multiple)
    if alpha is None:
        tuning = tune(multiple, first, tried_at, _STEP, is_past_best=is_past_best)
        best, alpha = tuning.best, unit * tuning.between_steps()
    if (
        dimension is None
    ):  # The penalty has flattened the needless axes, and the others help more often than not.
        dimension = best_of(
            [_leading(best, count) for count in DIMENSIONS if count <= _WIDEST]
        ).setting
    return ChosenSettings(dimension, alpha, best.has_structure)


def path_to(alpha: float, answers: Comparisons) -> tuple[float, ...]:
    """The weaker penalties through which the search reaches this one. A fit on features takes the same way."""
    weakest = _WEAK_MULTIPLE * _usual_alpha(answers)
    n_steps = round(math.log(max(alpha / weakest, 1), _STEP))
    return tuple(np.geomspace(weakest, alpha, n_steps + 1)[:-1].tolist()) if n_steps else ()


def _map_of(network: Network, fold: FoldInputs, n_items: int) -> Map:
    """Of the tested items, on the principal axes of those in training."""
    known = network(fold.inputs)
    centre = known.mean(axis=0, dtype=float)
    points = np.zeros((n_items, known.shape[1]))
    points[fold.places] = (network(fold.tested) - centre) @ geometry.principal_rotation(
        known - centre
    )
    return Map(np.arange(n_items), points, SHARED, unit=geometry.radius_of(known))


def _usual_alpha(answers: Comparisons) -> float:
    """The noise in the mean gradient of a weight falls as the root of the rows, and of the items that share it."""
    return 1 / math.sqrt(np.count_nonzero(appearances(answers)) * np.count_nonzero(answers.weights))


def _leading(scores: Scores, count: int) -> Scores:
    return replace(
        scores,
        maps=[replace(each, points=each.points[:, :count]) for each in scores.maps],
        setting=count,
    )
