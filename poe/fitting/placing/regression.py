"""The regression of a fitted map on whichever features an item has."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from poe.fitting.placing.evidence import MOST_FREE, weights_from_map
from poe.fitting.placing.views import Views, leading_columns, terms_of, variances_of
from poe.likelihood.priors import KernelFactor, Prior, Weights
from poe_kernels import FeatureMap, Kernel, Similarity

_FEWEST_ITEMS, _FEWEST_TO_JUDGE = 3, 15
_LEAST_EXPLAINED = 0.05  # Of the variance.
_MOST_UNSETTLED = 0.03  # A larger free part shows in the map itself.


class FittedFactors(NamedTuple):
    """Views of some items, and the maps that give a new item's row of each factor. Both are by the kernel's name."""

    views: dict[str, KernelFactor]
    maps: dict[str, FeatureMap]

    def rows(self, values: Mapping[str, Any]) -> np.ndarray:
        """New items' rows of every factor, side by side, from their features by table."""
        return np.hstack(
            [each({name: values[name] for name in each.terms}) for each in self.maps.values()]
        )


def fit_views(kernels: Mapping[str, Kernel], items: np.ndarray) -> FittedFactors:
    """As :func:`own_views`, with a guess wherever an item lacks a view."""
    fitted = own_views(kernels, items)
    return fitted._replace(views=completed(fitted.views))


def completed(views: dict[str, KernelFactor]) -> dict[str, KernelFactor]:
    return {
        name: _completed(view, list(views.values())) if view.unknown.any() else view
        for name, view in views.items()
    }


def own_views(
    kernels: Mapping[str, Kernel], items: np.ndarray, n_landmarks: int | None = None
) -> FittedFactors:
    """Learn each kernel from those of the items that have its features. One that tells none apart is left out."""
    views, maps = {}, {}
    for name, kernel in kernels.items():
        if (
            kernel.kind == "sum" and Views({name: kernel}).has_identity
        ):  # The free part does the identity's job.
            terms = {
                part: term
                for part, term in kernel.named_terms(name).items()
                if term[1].table is not None
            }
            if terms:
                kernel = Kernel.sum(
                    {part: each for part, (_, each) in terms.items()},
                    {part: weight for part, (weight, _) in terms.items()},
                )
        own = Views({name: kernel})
        has = own.has_all(items)
        if has.sum() < _FEWEST_ITEMS or own.has_identity:
            continue
        fitted, [factor], _ = own.fit(items[has], n_landmarks)
        if factor.shape[1]:
            maps[name], leading = leading_columns(fitted[name], factor)
            whole = np.zeros((len(items), leading.shape[1]), leading.dtype)
            whole[has] = leading
            views[name] = KernelFactor(whole, variances_of(leading), 1.0 * ~has)
    return FittedFactors(views, maps)


class Regression:
    """The mean of an item's place given its features and the map, by Gaussian-process regression.

    Parameters
    ----------
    kernels : by name
    items, points
        The items that answers placed, the best placed first, and their coordinates.
    weights : by kernel, and the free share, optional
        Of the prior that the map was fitted under. Without them, or without some of its views, they are learnt here.
    fitted : optional
        All the views of these items, if they are at hand.
    """

    def __init__(
        self,
        kernels: Mapping[str, Kernel],
        items: np.ndarray,
        points: np.ndarray,
        weights: tuple[dict[str, Any], float] | None = None,
        fitted: FittedFactors | None = None,
    ) -> None:
        self.kernels, self.items, self.weights, self.fitted = kernels, items, weights, fitted
        self.centre = points.mean(axis=0)
        self.points = points - self.centre
        self._regressions: dict[frozenset[str], _Solved] = {}

    def place(self, values: Mapping[str, Any]) -> np.ndarray:
        """From the features of some items in some of the tables."""
        points = np.tile(self.centre, (next(iter(values.values())).shape[0], 1))
        for each in self.maps(frozenset(values)).values():
            points += each(values)
        return points

    def maps(self, tables: frozenset[str]) -> dict[str, FeatureMap]:
        """By kernel, what it adds to the ``centre`` to place an item that is in these tables."""
        fitted, _, coefficients, _ = self._regression(tables)
        ends = np.cumsum([each.projection.shape[1] for each in fitted.maps.values()], dtype=int)
        return {
            name: each.followed_by(own)
            for (name, each), own in zip(fitted.maps.items(), np.split(coefficients, ends))
        }

    def place_stored(self, items: np.ndarray) -> np.ndarray:
        """From whatever features the kernels hold for each item. One without any goes to the centre."""
        views, points = Views(self.kernels), np.tile(self.centre, (len(items), 1))
        for group, tables in views.by_tables(items):
            points[group] = self.place(views.stored(items[group], tables))
        return points

    def terms(self, tables: frozenset[str]) -> dict[str, Similarity]:
        """By table, the fitted kernel function that reads it."""
        return terms_of(self._regression(tables).fitted.maps)

    def prior(self) -> Prior | None:
        """That all the views make together."""
        return self._regression(frozenset(Views(self.kernels).tables)).prior

    def is_informative(self, tables: frozenset[str]) -> bool:
        """Whether these tables predict the place of an item that was left out, by more than chance could."""
        prior = self._regression(tables).prior
        if prior is None or len(self.points) < _FEWEST_TO_JUDGE:
            return prior is not None
        errors = np.mean(prior.left_out_errors(self.points) ** 2)
        return bool(
            prior.weights.free < MOST_FREE
            and errors < (1 - _LEAST_EXPLAINED) * np.mean(self.points**2)
        )

    def unexplained_share(self) -> float:
        """How much of the map's variance all the features together miss, for an item that was left out."""
        _, prior, _, typical = self._regression(frozenset(Views(self.kernels).tables))
        if prior is None or not self.points.any():
            return 1.0
        return min(
            float(
                np.mean(prior.left_out_errors(self.points)[typical] ** 2) / np.mean(self.points**2)
            ),
            1.0,
        )

    def likely_errors(self, tables: frozenset[str], count: int) -> np.ndarray:
        """Draws of the error in a new item's place beside the known ones.

        A fitted map follows its features more closely than the truth does, so the errors that it shows are too small.
        The free part is drawn on top of them, for what the answers have not settled about either item.
        """
        rng, regression = np.random.default_rng(0), self._regression(tables)
        whole = self.prior()
        unsettled = min(whole.weights.free, _MOST_UNSETTLED) if whole else 0.0
        errors = (
            regression.prior.left_out_errors(self.points)[regression.typical]
            if regression.prior
            else self.points
        )
        shown = errors[rng.integers(len(errors), size=count)] * rng.choice([-1, 1], (count, 1))
        return shown + rng.standard_normal(shown.shape) * np.sqrt(
            2 * unsettled * self.points.var(axis=0)
        )

    def errors_given(
        self, values: Mapping[str, Any], maps: np.ndarray, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """(count, items, dimension) draws of the error in :meth:`place`, if the true map is any one of ``maps``."""
        fitted, prior, coefficients, typical = self._regression(frozenset(values))
        size, errors = next(iter(values.values())).shape[0], []
        rows = fitted.rows(values) if prior else None
        for points, times in zip(
            maps - self.centre, map(len, np.array_split(range(count), len(maps)))
        ):
            shown = prior.left_out_errors(points)[typical] if prior else points
            own = shown[rng.integers(len(shown), size=(times, size))] * rng.choice(
                [-1, 1], (times, size, 1)
            )
            errors.append(
                own + (rows @ (prior.coefficients(points) - coefficients) if prior else 0)
            )
        # The first of each come first, so that draw r of a new item goes with map r.
        return np.concatenate([[each[0] for each in errors], *(each[1:] for each in errors)])

    def _regression(self, tables: frozenset[str]) -> "_Solved":
        tables &= set(Views(self.kernels).tables)  # A model's other tables are junk.
        if tables not in self._regressions:
            self._regressions[tables] = self._regress(tables)
        return self._regressions[tables]

    def _regress(self, tables: frozenset[str]) -> "_Solved":
        leaves = Views(self.kernels).leaves
        whole = tables == set(leaves)
        if whole and self.fitted is not None:
            fitted = self.fitted
        else:
            fitted = fit_views(
                self.kernels if whole else {name: leaves[name] for name in sorted(tables)},
                self.items,
            )
        if not (views := list(fitted.views.values())):
            return _Solved(fitted, None, np.empty(0), np.empty(0))
        if whole and self.weights:
            weights = Weights(
                np.array([self.weights[0][name] for name in fitted.views]), self.weights[1]
            )
        else:
            weights = weights_from_map(views, self.points)
        prior = Prior(views, weights)
        # A seldom-asked item sits where its features put it, and would make them look better than they are.
        unknown = np.sum([view.unknown for view in views], axis=0)
        typical = np.argsort(unknown, kind="stable")[
            : max(np.sum(unknown == 0) // 2, min(np.sum(unknown == 0), 50), 3)
        ]
        return _Solved(fitted, prior, prior.coefficients(self.points), typical)


class _Solved(NamedTuple):
    fitted: FittedFactors
    prior: Prior | None
    coefficients: np.ndarray
    typical: (
        np.ndarray
    )  # The known items whose errors, each when it is left out, are like those of a new item.


def _completed(view: KernelFactor, views: list[KernelFactor]) -> KernelFactor:
    """Guess the rows of the items that lack a view, by regression on the views that each has."""
    factor, unknown, has = view.factor.copy(), view.unknown.copy(), view.unknown == 0
    patterns = np.array([other.unknown == 0 for other in views]).T
    for pattern in np.unique(patterns[~has], axis=0):
        if pattern.any():
            others, items = (
                [other for other, used in zip(views, pattern) if used],
                (patterns == pattern).all(axis=1),
            )
            prior = Prior([other[has] for other in others], Weights.even(len(others), 0.3))
            factor[items] = np.hstack(
                [other.factor[items] for other in others]
            ) @ prior.coefficients(factor[has])
            unknown[items] = np.maximum(1 - np.sum(factor[items] ** 2, axis=1), 0.1)
    return KernelFactor(factor, view.spectrum, unknown)
