"""The regression of a fitted map on whichever features an item has."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from poe.fitting.placing.evidence import MOST_FREE, weights_from_map
from poe.fitting.placing.factors import terms_of
from poe.fitting.placing.kernel_factors import FittedFactors, completed_factors
from poe.fitting.placing.views import Views
from poe.likelihood.priors import Prior, Weights
from poe_kernels import FeatureMap, Kernel, Similarity

_FEWEST_TO_JUDGE = 15  # Items, for telling whether features predict a place.
_LEAST_EXPLAINED = 0.05  # Of the variance.
_MOST_UNSETTLED = 0.03  # A larger free part shows in the map itself.
_ENOUGH_TYPICAL = 50  # Items whose errors stand for a new item's.
_FEWEST_TYPICAL = 3


class PriorWeights(NamedTuple):
    """A prior's Weights, by the kernels' names."""

    by_kernel: dict[str, list[float]]
    free: float

    def of_kernels(self, names: Iterable[str]) -> Weights:
        return Weights(np.array([self.by_kernel[name] for name in names]), self.free)


class _Solved(NamedTuple):
    """The regression on some of the tables. It has no prior if none of them tells items apart."""

    factors: FittedFactors
    prior: Prior | None
    coefficients: np.ndarray
    # The known items whose errors, each when it is left out, are like those of a new item.
    typical: np.ndarray

    def typical_errors(self, points: np.ndarray) -> np.ndarray:
        if self.prior is None:
            return points
        return self.prior.left_out_errors(points)[self.typical]


class Regression:
    """The mean of an item's place given its features and the map, by Gaussian-process regression.

    Parameters
    ----------
    kernels : by name
    items, points
        The items that answers placed, the best placed first, and their coordinates.
    weights : optional
        Of the prior that the map was fitted under. Without them, or without some of its views, they
        are learnt here.
    factors : optional
        Of all the kernels over these items, if they are at hand.
    """

    def __init__(
        self,
        kernels: Mapping[str, Kernel],
        items: np.ndarray,
        points: np.ndarray,
        weights: PriorWeights | None = None,
        factors: FittedFactors | None = None,
    ) -> None:
        self.kernels = kernels
        self.items = items
        self.weights = weights
        self.factors = factors
        self.centre = points.mean(axis=0)
        self.points = points - self.centre
        self._solved: dict[frozenset[str], _Solved] = {}

    def place(self, values: Mapping[str, Any]) -> np.ndarray:
        """From the features of some items in some of the tables."""
        points = np.tile(self.centre, (count_of(values), 1))
        for feature_map in self.maps(frozenset(values)).values():
            points += feature_map(values)
        return points

    def maps(self, tables: frozenset[str]) -> dict[str, FeatureMap]:
        """By kernel, what it adds to the ``centre`` to place an item that is in these tables."""
        solved = self._on(tables)
        maps = solved.factors.maps
        widths = [feature_map.projection.shape[1] for feature_map in maps.values()]
        blocks = np.split(solved.coefficients, np.cumsum(widths, dtype=int))
        return {name: maps[name].followed_by(block) for name, block in zip(maps, blocks)}

    def place_stored(self, items: np.ndarray) -> np.ndarray:
        """From whatever features the kernels hold for each item. One without any is central."""
        views = Views(self.kernels)
        points = np.tile(self.centre, (len(items), 1))
        for group, tables in views.by_tables(items):
            points[group] = self.place(views.stored(items[group], tables))
        return points

    def terms(self, tables: frozenset[str]) -> dict[str, Similarity]:
        """By table, the fitted kernel function that reads it."""
        return terms_of(self._on(tables).factors.maps)

    def prior(self) -> Prior | None:
        """The one that all the views make together."""
        return self._on(self._all_tables).prior

    def is_informative(self, tables: frozenset[str]) -> bool:
        """Whether these tables predict the place of a left-out item by more than chance could."""
        prior = self._on(tables).prior
        if prior is None:
            return False
        if len(self.points) < _FEWEST_TO_JUDGE:
            return True
        mean_error = np.mean(prior.left_out_errors(self.points) ** 2)
        explains_some = mean_error < (1 - _LEAST_EXPLAINED) * np.mean(self.points**2)
        return bool(prior.weights.free < MOST_FREE and explains_some)

    def unexplained_share(self) -> float:
        """How much of the map's variance all the features together miss, for a left-out item."""
        solved = self._on(self._all_tables)
        if solved.prior is None or not self.points.any():
            return 1.0
        mean_error = np.mean(solved.typical_errors(self.points) ** 2)
        return min(float(mean_error / np.mean(self.points**2)), 1.0)

    def likely_errors(self, tables: frozenset[str], count: int) -> np.ndarray:
        """Draws of the error in a new item's place beside the known ones.

        A fitted map follows its features more closely than the truth does, so the errors that it
        shows are too small. The free part is drawn on top of them, for what the answers have not
        settled about either item.
        """
        rng = np.random.default_rng(0)
        errors = self._on(tables).typical_errors(self.points)
        shown = _drawn_from(errors, (count,), rng)
        prior = self.prior()
        unsettled = min(prior.weights.free, _MOST_UNSETTLED) if prior else 0.0
        spreads = np.sqrt(2 * unsettled * self.points.var(axis=0))
        return shown + rng.standard_normal(shown.shape) * spreads

    def errors_given(
        self, values: Mapping[str, Any], maps: np.ndarray, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """(count, items, dimension) draws of the error in :meth:`place`.

        The true map is taken to be any one of ``maps``.
        """
        solved = self._on(frozenset(values))
        rows = solved.factors.rows(values) if solved.prior else None
        counts = [len(share) for share in np.array_split(range(count), len(maps))]
        by_map = []
        for points, n_draws in zip(maps - self.centre, counts):
            errors = _drawn_from(solved.typical_errors(points), (n_draws, count_of(values)), rng)
            if solved.prior:
                errors = errors + rows @ (solved.prior.coefficients(points) - solved.coefficients)
            by_map.append(errors)
        # The first of each come first, so that draw r of a new item goes with map r.
        firsts = [errors[0] for errors in by_map]
        others = [errors[1:] for errors in by_map]
        return np.concatenate([firsts, *others])

    @property
    def _all_tables(self) -> frozenset[str]:
        return frozenset(Views(self.kernels).tables)

    def _on(self, tables: frozenset[str]) -> _Solved:
        tables &= self._all_tables  # A model's other tables are junk.
        if tables not in self._solved:
            self._solved[tables] = self._solve(tables)
        return self._solved[tables]

    def _solve(self, tables: frozenset[str]) -> _Solved:
        is_whole = tables == self._all_tables
        if is_whole:
            fitted = self.factors or completed_factors(self.kernels, self.items)
        else:
            leaves = Views(self.kernels).leaves
            fitted = completed_factors({name: leaves[name] for name in sorted(tables)}, self.items)
        factors = list(fitted.by_kernel.values())
        if not factors:
            return _Solved(fitted, None, np.empty(0), np.empty(0))

        if is_whole and self.weights:
            weights = self.weights.of_kernels(fitted.by_kernel)
        else:
            weights = weights_from_map(factors, self.points)
        prior = Prior(factors, weights)

        # A seldom-asked item sits where its features put it, and would make them look better than
        # they are. So the typical items are the best placed of those that have every view.
        unknown = np.sum([factor.unknown for factor in factors], axis=0)
        n_complete = int(np.sum(unknown == 0))
        n_typical = max(n_complete // 2, min(n_complete, _ENOUGH_TYPICAL), _FEWEST_TYPICAL)
        typical = np.argsort(unknown, kind="stable")[:n_typical]
        return _Solved(fitted, prior, prior.coefficients(self.points), typical)


def count_of(values: Mapping[str, Any]) -> int:
    """How many items these features describe."""
    return next(iter(values.values())).shape[0]


def _drawn_from(errors: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Rows of ``errors`` at random, each with a random sign."""
    drawn = errors[rng.integers(len(errors), size=shape)]
    return drawn * rng.choice([-1, 1], (*shape, 1))
