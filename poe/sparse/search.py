"""Choose sparse axes on held-out answers.

The choices are how they make similarity, how many there are, and how far they may move.
"""

import logging
from typing import NamedTuple

import numpy as np
from scipy import optimize

from poe.fitting.held_out import Folds, Scores
from poe.fitting.map import Map
from poe.fitting.tuning import best_of, simplest, walk, walk_while_clearly_better
from poe.likelihood.observations import Observations
from poe.likelihood.observers import SHARED, DotObserver, SharedObserver
from poe.sparse.factorisation import Factoriser, refined

log = logging.getLogger(__name__)
COUNTS = (*range(1, 11), 12, 14, 16, 20, 24, 32, 48)
_STIFFNESSES = (np.inf, 16.0, 4.0, 1.0, 0.25)
_SPARSITIES = (3e-3, 1e-3, 3e-4, 1e-4)
_PATIENCE = 2  # Counts that bring no gain, after which no more are tried.
_REFINING_STEPS = 60


class AxesSetting(NamedTuple):
    """``strength`` is the stiffness for "dot", and the price of the axes for "distance"."""

    similarity: str
    n_axes: int
    strength: float


class AxesFitter:
    """Finds axes for some of a study's answers, from a map that was fitted to them alone."""

    def __init__(
        self,
        observations: Observations,
        points: np.ndarray,
        max_iter: int,
        n_starts: int,
        seed: int,
    ) -> None:
        self.observations = observations
        self.n_starts = n_starts
        self.rng = np.random.default_rng(seed)
        self.factoriser = Factoriser(points, observations.load, max_iter)
        self._axes_by_count: dict[int, np.ndarray] = {}

    def axes(self, setting: AxesSetting) -> np.ndarray:
        """They may include empty ones."""
        similarity, n_axes, strength = setting
        if similarity == "distance":
            return self.factoriser.by_distance(n_axes, strength, self.rng, self.n_starts)
        if n_axes not in self._axes_by_count:
            self._axes_by_count[n_axes] = self.factoriser.by_dot(n_axes, self.rng, self.n_starts)
        axes = self._axes_by_count[n_axes]
        if np.isinf(strength):
            return axes
        return refined(axes, self.observations, strength, _REFINING_STEPS)


def observer_of(similarity: str, axes: np.ndarray) -> SharedObserver:
    return DotObserver.of(axes) if similarity == "dot" else SHARED


class AxesSearch:
    """Judges settings on folds, with a fitter for each, and remembers their scores."""

    def __init__(self, folds: Folds, fitters: list[AxesFitter]) -> None:
        self.folds = folds
        self.fitters = fitters
        self.tried: dict[AxesSetting, Scores[AxesSetting]] = {}

    def choose(self, similarity: str, n_axes: int | None, dimension: int) -> Scores[AxesSetting]:
        """Dot products are the field's custom, so distances are taken only if clearly better."""
        if similarity == "dot":
            return self._by_dot(n_axes, dimension)
        by_distance = self._by_distance(n_axes, dimension)
        if similarity == "distance":
            return by_distance
        return simplest([self._by_dot(n_axes, dimension), by_distance])

    def _judged(self, setting: AxesSetting) -> Scores[AxesSetting]:
        if setting not in self.tried:
            log.info("Judging %d sparse axes on held-out answers", setting.n_axes)
            axes_by_fold = [fitter.axes(setting) for fitter in self.fitters]
            maps = [
                Map.numbered(axes, observer_of(setting.similarity, axes)) for axes in axes_by_fold
            ]
            power = 2.0 if setting.similarity == "dot" else None
            self.tried[setting] = Scores(self.folds, maps, setting, power=power)
        return self.tried[setting]

    def _by_dot(self, n_axes: int | None, dimension: int) -> Scores[AxesSetting]:
        counts = [count for count in COUNTS if count < self.fitters[0].observations.n_items]
        middling = max(count for count in counts if count <= np.clip(dimension, 4, 10))
        best = self._stiffened(n_axes or middling)
        if n_axes:
            return best

        def with_count(near: Scores[AxesSetting], count: int) -> Scores[AxesSetting]:
            return self._judged(near.setting._replace(n_axes=count))

        # One axis too few merges two meanings, so this takes the count that predicts best, and not
        # the least that may.
        more = [count for count in counts if count > middling]
        fewer = [count for count in reversed(counts) if count < middling]
        for further in (more, fewer):
            best = best_of(walk(best, with_count, further, _PATIENCE))
        return self._stiffened(best.setting.n_axes)

    def _stiffened(self, n_axes: int) -> Scores[AxesSetting]:
        """Let the answers move the axes further, for as long as that clearly helps."""

        def with_stiffness(near: Scores[AxesSetting], stiffness: float) -> Scores[AxesSetting]:
            return self._judged(near.setting._replace(strength=stiffness))

        rigid = self._judged(AxesSetting("dot", n_axes, _STIFFNESSES[0]))
        return walk_while_clearly_better(rigid, with_stiffness, _STIFFNESSES[1:])

    def _by_distance(self, n_axes: int | None, dimension: int) -> Scores[AxesSetting]:
        """The price empties the axes that are not needed.

        Take the highest that predicts as well as any.
        """
        room = n_axes or min(2 * dimension + 2, COUNTS[-1])
        return simplest(
            [self._judged(AxesSetting("distance", room, sparsity)) for sparsity in _SPARSITIES]
        )


def reproducibility(axes: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each axis, the correlation of its counterparts in two independent fits, or else 0.

    The two are matched to each other first. Matching each to ``axes``, which saw both halves, would
    flatter them.
    """
    across = _correlations(first, second)
    left, right = optimize.linear_sum_assignment(across, maximize=True)
    likeness = _correlations(axes, first)[:, left] + _correlations(axes, second)[:, right]
    matched_axes, couples = optimize.linear_sum_assignment(likeness, maximize=True)
    correlations = np.zeros(axes.shape[1])
    correlations[matched_axes] = across[left, right][couples]
    return correlations


def _correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return _standardised(first).T @ _standardised(second) / len(first)


def _standardised(axes: np.ndarray) -> np.ndarray:
    return (axes - axes.mean(axis=0)) / (axes.std(axis=0) + 1e-12)
