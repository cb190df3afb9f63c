"""Match MKPOE's kernels to items by name."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from poe.answers import naming
from poe.answers.comparisons import Comparisons
from poe.support.checks import DataWarning, counted, listing
from poe_kernels import FeatureMap, Features, Kernel, as_features, fit_feature_map


class Views:
    """Every table of features in a set of kernels, by the name under which new items must supply it."""

    def __init__(self, kernels: Any) -> None:
        if (
            not isinstance(kernels, Mapping)
            or not kernels
            or not all(isinstance(each, Kernel) for each in kernels.values())
        ):
            raise ValueError("kernels must map names to poe.Kernel objects, as in {'tags': poe.Kernel(features)}.")
        self.terms = {name: kernel.named_terms(name) for name, kernel in kernels.items()}
        self.tables: dict[str, Features] = {}
        self.items: dict[str, np.ndarray] = {}
        for name, (_, kernel) in (term for terms in self.terms.values() for term in terms.items()):
            if kernel.table is not None:
                if self.tables.setdefault(name, kernel.table) is not kernel.table:
                    raise ValueError(f"Two different kernels are called {name!r}. Rename one.")
                self.items[name] = _distinct(name, kernel.items)

    def lacking(self, items: np.ndarray) -> dict[str, np.ndarray]:
        """For each view that lacks some of the items, a mask of them."""
        masks = {name: naming.find(items, known) < 0 for name, known in self.items.items()}
        return {name: mask for name, mask in masks.items() if mask.any()}

    def usable_rows(self, answers: Comparisons, *, warn: bool = False) -> np.ndarray:
        """A mask of the rows whose items have every kind of feature."""
        bare = np.any([np.zeros(len(answers.items), dtype=bool), *self.lacking(answers.items).values()], axis=0)
        usable = ~bare[answers.quadruplets].any(axis=1)
        if not usable.any():
            raise ValueError(
                f"Every answer names an item without features, such as {listing(answers.items[bare], 3)}. "
                "Do the names match?"
            )
        if warn and not usable.all():
            items = answers.items[np.intersect1d(np.flatnonzero(bare), answers.quadruplets)]
            message = (
                f"Left out: {counted(np.sum(~usable), 'row')} naming {counted(items, 'item')} without features "
                f"({listing(items)})."
            )
            warnings.warn(message, DataWarning, stacklevel=4)
        return usable

    def fit(self, items: np.ndarray) -> tuple[dict[str, FeatureMap], list[np.ndarray], np.ndarray]:
        """Each kernel's feature map and factor, learnt from these items alone, and the basis among them."""
        maps, factors = {}, []
        for name, terms in self.terms.items():
            rows = {term: naming.find(items, self.items.get(term, items)) for term in terms}
            maps[name], factor, basis = fit_feature_map(terms, rows)
            factors.append(factor)
        return maps, factors, basis

    def stored(self, items: np.ndarray) -> dict[str, Any]:
        """The kernels' own features of some items."""
        return {name: table.values[naming.find(items, self.items[name])] for name, table in self.tables.items()}

    def given(self, features: Any, maps: Mapping[str, FeatureMap]) -> tuple[np.ndarray | None, dict[str, Any]]:
        """New items' names, if any view has them, and their features in one order and in the training columns."""
        absent = [name for name in self.tables if not isinstance(features, Mapping) or name not in features]
        if absent or not self.tables:
            raise ValueError(
                f"Features are missing for {listing(absent)}. Give a mapping with the keys {listing(self.tables, 20)}."
                if absent
                else "With only the identity kernel there are no features by which to place new items."
            )
        tables, values = {}, {}
        for name, training in self.tables.items():
            needed = np.concatenate([each.terms[name][1].columns for each in maps.values() if name in each.terms])
            try:
                tables[name] = (
                    features[name].table if isinstance(features[name], Kernel) else as_features(features[name])
                )
                values[name] = tables[name].like(training, needed)
            except ValueError as error:
                raise ValueError(f"In the features {name!r}: {str(error).rstrip('.')}.") from None
        named = {name: _distinct(name, table.items) for name, table in tables.items() if table.items is not None}
        items: Any = next(iter(named.values()), None)
        for name, own in named.items():
            remedy = "Every view must describe the same items."
            naming.locate(own, items, f"in the features {next(iter(named))!r}", remedy)
            values[name] = values[name][naming.locate(items, own, f"in the features {name!r}", remedy)]
        if len({rows.shape[0] for rows in values.values()}) > 1:
            raise ValueError(
                "Every view must have a row for each item, "
                f"but they have { {name: rows.shape[0] for name, rows in values.items()} }."
            )
        return items, values


def mapped(maps: Mapping[str, FeatureMap], values: Mapping[str, Any], positions: np.ndarray) -> list[np.ndarray]:
    """Apply each map. ``positions`` places the items among those of training, or is -1, for any identity kernel."""
    return [each({name: values.get(name, positions[:, None]) for name in each.terms}) for each in maps.values()]


def _distinct(name: str, items: Any) -> np.ndarray:
    try:
        return naming.distinct(items)
    except ValueError as error:
        raise ValueError(f"In the features {name!r}: {error}") from None
