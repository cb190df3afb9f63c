"""Choose sparse axes on held-out answers: how they make similarity, how many there are, and how far they may move."""

import logging
from typing import NamedTuple

import numpy as np
from scipy import optimize

from poe.fitting.held_out import Folds, Scores
from poe.fitting.map import Map
from poe.fitting.tuning import best_of, simplest, walk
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
        self.observations, self.n_starts, self.rng = (
            observations,
            n_starts,
            np.random.default_rng(seed),
        )
        self.factoriser = Factoriser(points, observations.load, max_iter)
        self._factors: dict[int, np.ndarray] = {}

    def axes(self, setting: AxesSetting) -> np.ndarray:
        """They may include empty ones."""
        if setting.similarity == "distance":
            return self.factoriser.by_distance(
                setting.n_axes, setting.strength, self.rng, self.n_starts
            )
        if setting.n_axes not in self._factors:
            self._factors[setting.n_axes] = self.factoriser.by_dot(
                setting.n_axes, self.rng, self.n_starts
            )
        axes = self._factors[setting.n_axes]
        return (
            axes
            if np.isinf(setting.strength)
            else refined(axes, self.observations, setting.strength, _REFINING_STEPS)
        )


def observer_of(similarity: str, axes: np.ndarray) -> SharedObserver:
    return DotObserver.of(axes) if similarity == "dot" else SHARED


class AxesSearch:
    """A candidate is the Scores of an AxesSetting."""

    def __init__(self, folds: Folds, fitters: list[AxesFitter]) -> None:
        self.folds, self.fitters = folds, fitters
        self.tried: dict[AxesSetting, Scores] = {}

    def choose(self, similarity: str, n_axes: int | None, dimension: int) -> Scores:
        """Dot products are the field's custom, so distances are taken only if they predict clearly better."""
        if similarity == "dot":
            return self._by_dot(n_axes, dimension)
        by_distance = self._by_distance(n_axes, dimension)
        return (
            by_distance
            if similarity == "distance"
            else simplest([self._by_dot(n_axes, dimension), by_distance])
        )

    def _judged(self, setting: AxesSetting) -> Scores:
        if setting not in self.tried:
            log.info("Judging %d sparse axes on held-out answers", setting.n_axes)
            found = [fitter.axes(setting) for fitter in self.fitters]
            maps = [Map.numbered(axes, observer_of(setting.similarity, axes)) for axes in found]
            self.tried[setting] = Scores(
                self.folds, maps, setting, 2.0 if setting.similarity == "dot" else None
            )
        return self.tried[setting]

    def _by_dot(self, n_axes: int | None, dimension: int) -> Scores:
        counts = [count for count in COUNTS if count < self.fitters[0].observations.n_items]
        middling = max(count for count in counts if count <= np.clip(dimension, 4, 10))
        best = self._stiffened(n_axes or middling)
        if n_axes:
            return best

        def with_count(near: Scores, count: int) -> Scores:
            return self._judged(near.setting._replace(n_axes=count))

        # One axis too few merges two meanings, so this takes the count that predicts best, and not the least that may.
        for further in (
            counts[counts.index(middling) + 1 :],
            counts[: counts.index(middling)][::-1],
        ):
            best = best_of(walk(best, with_count, further, _PATIENCE))
        return self._stiffened(best.setting.n_axes)

    def _stiffened(self, n_axes: int) -> Scores:
        """Let the answers move the axes further, for as long as that clearly helps."""
        best = self._judged(AxesSetting("dot", n_axes, _STIFFNESSES[0]))
        for stiffness in _STIFFNESSES[1:]:
            if best.no_worse_than(other := self._judged(AxesSetting("dot", n_axes, stiffness))):
                break
            best = other
        return best

    def _by_distance(self, n_axes: int | None, dimension: int) -> Scores:
        """The price empties the axes that are not needed. Take the highest that predicts as well as any."""
        room = n_axes or min(2 * dimension + 2, COUNTS[-1])
        return simplest(
            [self._judged(AxesSetting("distance", room, sparsity)) for sparsity in _SPARSITIES]
        )


def reproducibility(axes: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each axis, the correlation between its counterparts in two independent fits, or 0 if it has none.

    The two are matched to each other first. Matching each to ``axes``, which saw both halves, would flatter them.
    """
    across = _correlations(first, second)
    left, right = optimize.linear_sum_assignment(across, maximize=True)
    likeness = _correlations(axes, first)[:, left] + _correlations(axes, second)[:, right]
    own, couple = optimize.linear_sum_assignment(likeness, maximize=True)
    found = np.zeros(axes.shape[1])
    found[own] = across[left, right][couple]
    return found


def _correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    first, second = (
        (each - each.mean(axis=0)) / (each.std(axis=0) + 1e-12) for each in (first, second)
    )
    return first.T @ second / len(first)
