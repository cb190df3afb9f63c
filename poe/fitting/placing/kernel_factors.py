"""Each kernel as a factor over some items, from which a prior on their map is made."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from poe.fitting.placing.factors import leading_columns, variances_of
from poe.fitting.placing.views import Views
from poe.likelihood.priors import KernelFactor, Prior, Weights
from poe_kernels import FeatureMap, Kernel

_FEWEST_ITEMS = 3  # That have a view, for its kernel to be learnt.
_FREE_SHARE_OF_A_GUESS = 0.3
_LEAST_UNKNOWN = 0.1  # The variance that is left in a guessed row, however well it seems to fit.


class FittedFactors(NamedTuple):
    """By kernel, its factor over some items, and the map that gives a new item's row of that."""

    by_kernel: dict[str, KernelFactor]
    maps: dict[str, FeatureMap]

    def rows(self, values: Mapping[str, Any]) -> np.ndarray:
        """New items' rows of every factor, side by side, from their features by table."""
        parts = []
        for feature_map in self.maps.values():
            parts.append(feature_map({name: values[name] for name in feature_map.terms}))
        return np.hstack(parts)


def partial_factors(
    kernels: Mapping[str, Kernel], items: np.ndarray, n_landmarks: int | None = None
) -> FittedFactors:
    """Learn each kernel from those of the items that have its features.

    The other items' rows are 0. A kernel that tells no items apart is left out.
    """
    factors = {}
    maps = {}
    for name, kernel in kernels.items():
        views = Views({name: _without_identity(name, kernel)})
        has_features = views.has_all(items)
        if has_features.sum() < _FEWEST_ITEMS or views.has_identity:
            continue
        whole_maps, [whole_factor], _ = views.fit(items[has_features], n_landmarks)
        if not whole_factor.shape[1]:
            continue
        maps[name], leading = leading_columns(whole_maps[name], whole_factor)
        padded = np.zeros((len(items), leading.shape[1]), leading.dtype)
        padded[has_features] = leading
        factors[name] = KernelFactor(padded, variances_of(leading), unknown=1.0 * ~has_features)
    return FittedFactors(factors, maps)


def completed_factors(kernels: Mapping[str, Kernel], items: np.ndarray) -> FittedFactors:
    """As :func:`partial_factors`, with a guess wherever an item lacks a view."""
    partial = partial_factors(kernels, items)
    return FittedFactors(completed(partial.by_kernel), partial.maps)


def completed(factors: dict[str, KernelFactor]) -> dict[str, KernelFactor]:
    every_factor = list(factors.values())
    return {name: _with_guesses(factor, every_factor) for name, factor in factors.items()}


def _without_identity(name: str, kernel: Kernel) -> Kernel:
    """The free part of a prior does the job of an identity term in a sum."""
    if kernel.kind != "sum" or not Views({name: kernel}).has_identity:
        return kernel
    terms = {}
    weights = {}
    for part, (weight, term) in kernel.named_terms(name).items():
        if term.table is not None:
            terms[part] = term
            weights[part] = weight
    return Kernel.sum(terms, weights) if terms else kernel


def _with_guesses(target: KernelFactor, factors: list[KernelFactor]) -> KernelFactor:
    """Guess the rows of the items that lack a view, by regression on the views that each has."""
    if not target.unknown.any():
        return target
    rows = target.factor.copy()
    unknown = target.unknown.copy()
    has_view = target.unknown == 0
    patterns = np.array([factor.unknown == 0 for factor in factors]).T
    for pattern in np.unique(patterns[~has_view], axis=0):
        if not pattern.any():
            continue
        predictors = [factor for factor, is_there in zip(factors, pattern) if is_there]
        weights = Weights.even(len(predictors), _FREE_SHARE_OF_A_GUESS)
        prior = Prior([factor[has_view] for factor in predictors], weights)
        is_guessed = (patterns == pattern).all(axis=1)
        inputs = np.hstack([factor.factor[is_guessed] for factor in predictors])
        rows[is_guessed] = inputs @ prior.coefficients(rows[has_view])
        explained = np.sum(rows[is_guessed] ** 2, axis=1)
        unknown[is_guessed] = np.maximum(1 - explained, _LEAST_UNKNOWN)
    return KernelFactor(rows, target.spectrum, unknown)
