"""Match kernels to items by name."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from poe.answers import naming
from poe.answers.comparisons import Comparisons
from poe.compute.workers import one_blas_thread, run_chunks, using_threads
from poe.support.checks import counted, listing, refuse, warn
from poe_kernels import (
    BATCH,
    LANDMARKS_FROM,
    FeatureMap,
    Features,
    Kernel,
    Similarity,
    as_features,
    choose_landmarks,
    fit_feature_map,
    is_used_as_vectors,
)

_MOST_COLUMNS = 500  # Of a kernel's factor. The rest of a kernel is much like the identity.
_MOST_CHECKED = (
    2000  # New items that are compared with every known one. That is enough to show a wrong file.
)


class Views:
    """Every table of features in a set of kernels, by the name under which new items must supply it."""

    def __init__(self, kernels: Any) -> None:
        require_kernels(kernels)
        self.terms = {name: kernel.named_terms(name) for name, kernel in kernels.items()}
        self.tables: dict[str, Features] = {}
        self.items: dict[str, np.ndarray] = {}
        self.leaves: dict[str, Kernel] = {}  # The kernel of each table.
        for name, (_, kernel) in (term for terms in self.terms.values() for term in terms.items()):
            if kernel.table is not None:
                if self.tables.setdefault(name, kernel.table) is not kernel.table:
                    raise ValueError(f"Two different kernels are called {name!r}. Rename one.")
                self.items[name], self.leaves[name] = _distinct(name, kernel.items), kernel

    @property
    def has_identity(self) -> bool:
        """Whether some term is the identity kernel, which has no table."""
        return any(
            kernel.table is None for terms in self.terms.values() for _, kernel in terms.values()
        )

    def presence(self, items: np.ndarray) -> np.ndarray:
        """(items, tables): whether each item is in each table."""
        found = [naming.find(items, known) >= 0 for known in self.items.values()]
        return np.array(found, dtype=bool).reshape(len(found), len(items)).T

    def has_all(self, items: np.ndarray) -> np.ndarray:
        return np.asarray(self.presence(items).all(axis=1))

    def has_any(self, items: np.ndarray) -> np.ndarray:
        return np.asarray(self.presence(items).any(axis=1))

    def require_all(self, items: np.ndarray, remedy: str) -> None:
        """Refuse items that some table lacks."""
        faults = [
            f"{name!r} has none for {counted(items[lacks], 'item')}: {listing(items[lacks])}"
            for name, lacks in zip(self.items, ~self.presence(items).T)
            if lacks.any()
        ]
        if faults:
            raise ValueError(f"Some items have no features. {'; '.join(faults)}. " + remedy)

    def usable_rows(
        self, answers: Comparisons, known: np.ndarray, *, with_warning: bool = False
    ) -> np.ndarray:
        """A mask of the rows whose items are all under the mask ``known``."""
        bare = ~known
        usable = ~bare[answers.quadruplets].any(axis=1)
        if not usable.any():
            raise ValueError(
                f"Every answer names an item without features, such as {listing(answers.items[bare], 3)}. "
                "Do the names match?"
            )
        if with_warning and not usable.all():
            items = answers.items[np.intersect1d(np.flatnonzero(bare), answers.quadruplets)]
            message = (
                f"Left out: {counted(np.sum(~usable), 'row')} naming {counted(items, 'item')} without features "
                f"({listing(items)})."
            )
            warn(message)
        return usable

    def fit(
        self, items: np.ndarray, n_landmarks: int | None = None
    ) -> tuple[dict[str, FeatureMap], list[np.ndarray], np.ndarray]:
        """Each kernel's feature map and factor, learnt from these items alone, and the smallest basis among them."""
        kernels = list(self.terms.values())

        def fit_one(number: int) -> tuple[FeatureMap, np.ndarray, np.ndarray]:
            rows = {
                term: naming.find(items, self.items.get(term, items)) for term in kernels[number]
            }
            return fit_feature_map(kernels[number], rows, n_landmarks, run_chunks)

        # One kernel's work is a few large decompositions, which BLAS shares out itself. Many vectors come in batches.
        is_batched = len(items) > 4 * BATCH and all(map(is_used_as_vectors, self.leaves.values()))
        with one_blas_thread() if len(kernels) > 1 or is_batched else using_threads(1):
            maps, factors, bases = zip(*run_chunks(fit_one, len(kernels)))
        return dict(zip(self.terms, maps)), list(factors), min(bases, key=len)

    def stored(self, items: np.ndarray, tables: Iterable[str] | None = None) -> dict[str, Any]:
        """The kernels' own features of some items, in all the tables or those named."""
        return {
            name: self.tables[name].values[naming.find(items, self.items[name])]
            for name in tables or self.tables
        }

    def are_stored(self, items: np.ndarray, values: Mapping[str, Any]) -> np.ndarray:
        """A mask of the items that the kernels hold under the same name and with these same features."""
        same = np.all([naming.find(items, self.items[name]) >= 0 for name in values], axis=0)
        for name, stored in self.stored(items, values).items():
            gap, size = (
                np.asarray(abs(each).sum(axis=1, dtype=float)).ravel()
                for each in (values[name] - stored, stored)
            )
            same &= gap <= 1e-3 * size
        return same

    def by_tables(self, items: np.ndarray) -> Iterator[tuple[np.ndarray, list[str]]]:
        """Group the items by the tables that they are in. Yield each group's mask and tables, unless it has none."""
        present = self.presence(items)
        for pattern in np.unique(present, axis=0) if present.size else ():
            if pattern.any():
                yield (
                    (present == pattern).all(axis=1),
                    [name for name, used in zip(self.items, pattern) if used],
                )

    def named_in(self, features: Any) -> frozenset[str]:
        """The tables that these features are for."""
        if not self.tables:
            raise ValueError(
                "With only the identity kernel there are no features by which to place new items."
            )
        given = list(features) if isinstance(features, Mapping) else []
        absent = [name for name in self.tables if name not in given]
        strange = [name for name in given if name not in self.tables and name not in self.terms]
        if len(absent) == len(self.tables) or (absent and strange):
            unknown = f", and the model has none called {listing(strange)}" if strange else ""
            raise ValueError(
                f"Features are missing for {listing(absent)}{unknown}. "
                f"Give a mapping with any of the keys {listing(self.tables, 20)}."
            )
        return frozenset(self.tables) - set(absent)

    def sample(self, name: str, items: np.ndarray) -> Any:
        """The features in one table of those of the items that it has, or of a sample if they are many."""
        rows = naming.find(items, self.items[name])
        rows = rows[rows >= 0]
        return self.tables[name].values[rows[choose_landmarks(len(rows), LANDMARKS_FROM)]]

    def given(
        self, features: Any, terms: Mapping[str, Similarity], training: np.ndarray
    ) -> tuple[np.ndarray | None, dict[str, Any]]:
        """New items' names, if any view has them, and their features in one order and in the training columns."""
        values, named = {}, {}
        for name in [name for name in self.tables if name in features]:
            given, term = features[name], terms.get(name)
            self._check_encoder(name, given)
            try:
                table: Any = (
                    given.table if isinstance(given, Kernel) else as_features(given, copy=False)
                )
                values[name] = table.like(self.tables[name], term.columns if term else np.arange(0))
                if table.items is not None:
                    named[name] = naming.distinct(table.items)
                if term:
                    _warn_of_strangers(name, table, values[name], term, self.sample(name, training))
            except ValueError as error:
                raise ValueError(f"In the features {name!r}: {str(error).rstrip('.')}.") from None
        items: Any = next(iter(named.values()), None)
        for name, own in named.items():
            if not np.array_equal(own, items):
                remedy = "Every view must describe the same items. Place those that lack one in a call of their own."
                naming.locate(own, items, f"in the features {next(iter(named))!r}", remedy)
                values[name] = values[name][
                    naming.locate(items, own, f"in the features {name!r}", remedy)
                ]
        if len({rows.shape[0] for rows in values.values()}) > 1:
            raise ValueError(
                "Every view must have a row for each item, "
                f"but they have { {name: rows.shape[0] for name, rows in values.items()} }."
            )
        return items, values

    def _check_encoder(self, name: str, features: Any) -> None:
        own = self.leaves[name].encoder
        if own and (
            isinstance(features, str | os.PathLike)
            or (not isinstance(features, Kernel) and as_features(features, copy=False).counted)
        ):
            raise ValueError(f"The features {name!r} come from an encoder. Pass {_call_of(own)}.")
        warn_of_other_encoder(name, own, features)


def warn_of_other_encoder(name: str, own: Mapping[str, str] | None, features: Any) -> None:
    """If these features say that they were not made as the model's own were."""
    theirs = (
        features.encoder
        if isinstance(features, Kernel)
        else getattr(features, "attrs", {}).get("encoder")
    )
    if not own or not theirs:
        return
    if own["version"] != theirs["version"] and own["model"] != theirs["model"]:
        other = repr(theirs["model"])
    elif _recipe_of(own) != _recipe_of(theirs):
        other = f"it by the recipe {_recipe_of(theirs)}, which prepares or pools in another way"
    elif own["version"] != theirs["version"]:
        other = "another version of it"
    else:
        return
    warn(
        f"The model was fitted on features {name!r} from {own['model']!r}, but these are from {other}. "
        f"Use {_call_of(own)}, or fit again."
    )


def _recipe_of(encoder: Mapping[str, str]) -> str:
    return encoder.get("recipe", "0.2")  # That release recorded none.


def _call_of(encoder: Mapping[str, str]) -> str:
    recipe = "" if encoder["input"] == "audio" else f", recipe={_recipe_of(encoder)!r}"
    return f"poe.encode_{encoder['input']}(..., model={encoder['model']!r}{recipe})"


def _warn_of_strangers(
    name: str, table: Features, values: Any, term: Similarity, known: Any
) -> None:
    """Of the items that a view knows next to nothing about. ``values`` is the table in the training columns."""
    checked = np.arange(0, values.shape[0], -(-values.shape[0] // _MOST_CHECKED))
    n_given = np.asarray((table.values[checked] != 0).sum(axis=1)).ravel()
    if len(strangers := checked[term.are_unfamiliar(values[checked], n_given, known)]):
        sample = f" in a sample of {len(checked):,}" * (len(checked) < values.shape[0])
        warn(
            f"In the features {name!r}, the model knows next to nothing of {counted(strangers, 'item')}{sample}: "
            f"{listing(strangers if table.items is None else table.items[strangers])}. That view cannot tell them "
            "apart. Is it the right file, spelt and scaled as before?"
        )


def require_kernels(kernels: Any) -> None:
    if not (
        isinstance(kernels, Mapping)
        and kernels
        and all(isinstance(each, Kernel) for each in kernels.values())
    ):
        refuse(
            "kernels",
            kernels,
            "a mapping from names to poe.Kernel objects, as in {'tags': poe.Kernel(features)}",
        )


def leading_columns(feature_map: FeatureMap, factor: np.ndarray) -> tuple[FeatureMap, np.ndarray]:
    """A kernel's map and factor on its leading eigenvectors, which are given a total variance of 1."""
    variances = variances_of(factor)
    kept = np.argsort(-variances, kind="stable")[:_MOST_COLUMNS]
    scale = float(variances[kept].sum() or 1.0) ** -0.5
    return feature_map.followed_by(scale * np.eye(len(variances))[:, kept]), scale * factor[:, kept]


def variances_of(factor: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", factor, factor, dtype=float) / len(factor)


def without(kernels: Mapping[str, Kernel], names: Collection[str]) -> dict[str, Kernel]:
    return {name: kernel for name, kernel in kernels.items() if name not in names}


def terms_of(maps: Mapping[str, FeatureMap]) -> dict[str, Similarity]:
    """By table, the fitted kernel function that reads it."""
    return {name: function for each in maps.values() for name, (_, function) in each.terms.items()}


def weights_on_columns(
    maps: Mapping[str, FeatureMap], name: str, shape: tuple[int, int]
) -> np.ndarray:
    """(columns, dimension): what each feature of a linear or cosine view adds to the sum of the maps."""
    weights = np.zeros(shape)
    for each in maps.values():
        if name in each.terms:
            weights[each.terms[name][1].columns] += each.linear_part[0][name]
    return weights


def mapped(
    maps: Mapping[str, FeatureMap], values: Mapping[str, Any], positions: np.ndarray
) -> list[np.ndarray]:
    """Apply each map. ``positions`` places the items among those of training, or is -1, for any identity kernel."""
    return [
        each({name: values.get(name, positions[:, None]) for name in each.terms})
        for each in maps.values()
    ]


def own_coordinates(
    kernels: Mapping[str, Kernel], training: np.ndarray, items: np.ndarray
) -> np.ndarray:
    """Of the items in the kernels' own space, which is scaled on the training items and owes nothing to answers."""
    views = Views(kernels)
    return np.hstack(
        mapped(views.fit(training)[0], views.stored(items), naming.find(items, training))
    )


def _distinct(name: str, items: Any) -> np.ndarray:
    try:
        return naming.distinct(items)
    except ValueError as error:
        raise ValueError(f"In the features {name!r}: {error}") from None
