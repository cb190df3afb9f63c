"""The factors of fitted kernels, and the feature maps that give an item its row of each."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from poe_kernels import FeatureMap, Similarity

_MOST_COLUMNS = 500  # Of a kernel's factor. The rest of a kernel is much like the identity.


def leading_columns(feature_map: FeatureMap, factor: np.ndarray) -> tuple[FeatureMap, np.ndarray]:
    """A kernel's map and factor on its leading eigenvectors, with a total variance of 1."""
    variances = variances_of(factor)
    kept = np.argsort(-variances, kind="stable")[:_MOST_COLUMNS]
    total_variance = float(variances[kept].sum()) or 1.0
    scale = total_variance**-0.5
    selection = scale * np.eye(len(variances))[:, kept]
    return feature_map.followed_by(selection), scale * factor[:, kept]


def variances_of(factor: np.ndarray) -> np.ndarray:
    """Of each column of a centred factor. They are its kernel's eigenvalues over the item count."""
    return np.einsum("ij,ij->j", factor, factor, dtype=float) / len(factor)


def terms_of(maps: Mapping[str, FeatureMap]) -> dict[str, Similarity]:
    """By table, the fitted kernel function that reads it."""
    functions = {}
    for feature_map in maps.values():
        for name, (_, function) in feature_map.terms.items():
            functions[name] = function
    return functions


def weights_on_columns(
    maps: Mapping[str, FeatureMap], name: str, shape: tuple[int, int]
) -> np.ndarray:
    """(columns, dimension): what each feature of a linear or cosine view adds to the maps' sum."""
    weights = np.zeros(shape)
    for feature_map in maps.values():
        if name in feature_map.terms:
            _, function = feature_map.terms[name]
            weights_by_table, _ = feature_map.linear_part
            weights[function.columns] += weights_by_table[name]
    return weights


def mapped(
    maps: Mapping[str, FeatureMap], values: Mapping[str, Any], positions: np.ndarray
) -> list[np.ndarray]:
    """Apply each map to some items' features by table.

    An identity kernel has no table. It reads the items' ``positions`` among those of training,
    which are -1 for new items.
    """
    rows = []
    for feature_map in maps.values():
        inputs = {name: values.get(name, positions[:, None]) for name in feature_map.terms}
        rows.append(feature_map(inputs))
    return rows
