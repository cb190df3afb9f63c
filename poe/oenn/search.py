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

# Multiples of the usual alpha: where the search starts, and what is used without a search.
_WEAK_MULTIPLE = 0.08
_USUAL_MULTIPLE = 0.5
_STEP = 2.5  # A factor of alpha.
_WIDEST = 16
# Rows to choose on. Features tie the items together, so a share of a larger study will do.
_ENOUGH_ROWS = 100_000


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

    A network on codes can give the items any coordinates, so it has the same optimum. The direct
    solver reaches that from a neighbouring setting's in a small share of the time that the network
    would take.
    """
    n_items = len(answers.items)
    # The direct objective has sums where the network's has means.
    to_sum = float(answers.weights.sum()) / n_items
    request = Request(
        loss="oenn",
        dimension=dimension,
        alpha=None if alpha is None else alpha * to_sum,
        noise_power=1.0,
        n_starts=None,
        max_iter=0,
        n_jobs=n_jobs,
        device=device,
    )
    setting, has_structure = choose_setting(answers.questions, n_items, request, rng)
    if alpha is None:
        alpha = setting.alpha / to_sum
    return ChosenSettings(setting.dimension, alpha, has_structure)


class FoldInputs(NamedTuple):
    """A fold's training answers and inputs, and the inputs and places of its tested items."""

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
    """Choose what is None.

    ``train`` gives a fold's network of some dimension and alpha, from any earlier one.

    Layers that a strong penalty has silenced do not come back. So the search starts under a weak
    one.
    """
    unit = _usual_alpha(answers)
    if folds is None:
        alpha = _USUAL_MULTIPLE * unit if alpha is None else alpha
        return ChosenSettings(dimension or 2, alpha, has_structure=None)
    if len(answers) > 2 * _ENOUGH_ROWS:
        folds = folds.using(max(_ENOUGH_ROWS / len(answers), 1 / 16), seed=0)
    unit_of_folds = float(np.mean([_usual_alpha(training) for training in folds.training]))
    prepared = [prepare(training, test) for training, test in zip(folds.training, folds.tests)]
    width = dimension or _WIDEST

    def judged(near: Scores[list[Network]] | None, multiple: float) -> Scores[list[Network]]:
        log.info("Choosing OENN's settings: trying alpha %.3g", multiple * unit)
        networks = []
        for number, fold in enumerate(prepared):
            start = near.setting[number] if near else None
            networks.append(train(fold, width, multiple * unit_of_folds, start))
        n_items = len(answers.items)
        maps = [_map_of(network, fold, n_items) for network, fold in zip(networks, prepared)]
        return Scores(folds, maps, networks, power=1.0)

    def is_past_best(best: Scores, last: Scores, n_failures: int) -> bool:
        """Half-silenced layers can do worse than none, so one failure from the start is allowed."""
        return n_failures >= (2 if best is first else 1)

    multiple = _WEAK_MULTIPLE if alpha is None else alpha / unit
    best = first = judged(None, multiple)
    if alpha is None:
        tuning = tune(multiple, first, judge=judged, loosening=_STEP, is_past_best=is_past_best)
        best = tuning.best
        alpha = unit * tuning.between_steps()
    if dimension is None:
        # The penalty has flattened the needless axes, and the others help more often than not.
        narrowed = [_on_leading_axes(best, count) for count in DIMENSIONS if count <= _WIDEST]
        dimension = best_of(narrowed).setting
    return ChosenSettings(dimension, alpha, best.has_structure)


def path_to(alpha: float, answers: Comparisons) -> tuple[float, ...]:
    """The weaker penalties through which the search reaches this one.

    A fit on features takes the same way.
    """
    weakest = _WEAK_MULTIPLE * _usual_alpha(answers)
    n_steps = round(math.log(max(alpha / weakest, 1), _STEP))
    return tuple(np.geomspace(weakest, alpha, n_steps + 1)[:-1].tolist()) if n_steps else ()


def _map_of(network: Network, fold: FoldInputs, n_items: int) -> Map:
    """Of the tested items, on the principal axes of those in training."""
    known = network(fold.inputs)
    centre = known.mean(axis=0, dtype=float)
    points = np.zeros((n_items, known.shape[1]))
    rotation = geometry.principal_rotation(known - centre)
    points[fold.places] = (network(fold.tested) - centre) @ rotation
    return Map(np.arange(n_items), points, SHARED, unit=geometry.radius_of(known))


def _usual_alpha(answers: Comparisons) -> float:
    """The unit of the penalty.

    The noise in the mean gradient of a weight falls as the root of the rows, and of the items that
    share it.
    """
    return 1 / math.sqrt(np.count_nonzero(appearances(answers)) * np.count_nonzero(answers.weights))


def _on_leading_axes(scores: Scores, count: int) -> Scores[int]:
    maps = [replace(fold_map, points=fold_map.points[:, :count]) for fold_map in scores.maps]
    return replace(scores, maps=maps, setting=count)
