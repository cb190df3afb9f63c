"""One kind of feature, and how to compare items by it."""

import copy
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from poe_kernels.features import Features, as_features
from poe_kernels.kinds import KINDS, Kind
from poe_kernels.matrices import column_ranges

_LARGEST = 1e130  # Squares of larger features overflow, and those of their inverses vanish.


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Kernel:
    """Features of named items, and the function that compares them.

    It is immutable, and learns nothing until a fit.

    Parameters
    ----------
    features : DataFrame by item, array, sparse matrix, or a Series or mapping of texts or tag lists
        The identity kernel needs none.
    kind : str or function
        ``linear``, ``cosine``, ``tfidf``, ``rbf``, ``chi2``, ``precomputed`` or ``identity``.
        ``auto`` is tfidf for text and sparse counts, cosine for what an encoder such as
        :func:`poe.encode_images` made, and rbf for the rest. A function takes two dense arrays of
        features, and returns the similarity of each row of the first to each row of the second, as
        scikit-learn's kernels do. A model that has one can be pickled, but not saved.
    items : (n,) names, optional
        For features without an index. They are 0, 1, 2... by default.
    bandwidth : float
        For rbf and chi2, a multiple of the mean (squared) distance between training items.
    standardize : bool
        For linear and rbf, whether to give every column the same spread first.

    Examples
    --------
    >>> Kernel({"abba": "Swedish pop group", "nas": "New York rapper"})
    <Kernel: tfidf, 2 items, 6 features>
    """

    kind: str
    bandwidth: float
    standardize: bool
    table: Features | None
    _terms: dict[str, tuple[float, "Kernel"]]
    # The input, model, version and edition of an encoder's features.
    encoder: dict[str, str] | None = None
    function: Callable[..., Any] | None = None  # For the kind "function".

    _saved_state: ClassVar = {
        "kind": "kind",
        "bandwidth": "bandwidth",
        "standardize": "standardize",
        "features": "table",
        "terms": "_terms",
        "encoder": "encoder",
        "function": "function",
    }

    def __init__(
        self,
        features: Any = None,
        kind: str | Callable[..., Any] = "auto",
        items: Any = None,
        *,
        bandwidth: float = 1.0,
        standardize: bool = True,
    ) -> None:
        if callable(kind):
            vars(self)["function"] = kind
            kind = "function"
        else:
            _require_known_kind(kind)
        if not (isinstance(bandwidth, numbers.Real) and 0 < bandwidth < np.inf):
            raise ValueError(f"bandwidth must be a positive number, not {bandwidth!r}.")

        encoder = features.attrs.get("encoder") if isinstance(features, pd.DataFrame) else None
        table = None
        if kind != "identity":
            if features is None:
                raise ValueError("A kernel needs features, unless its kind is 'identity'.")
            table = as_features(features, items)
            if kind == "auto":
                kind = "cosine" if encoder else _usual_kind(table)
            table = _checked_for(KINDS[kind], table, standardize)
        vars(self).update(
            kind=kind,
            bandwidth=float(bandwidth),
            standardize=standardize,
            table=table,
            _terms={},
            encoder=encoder,
        )

    @classmethod
    def sum(
        cls, kernels: Mapping[str, "Kernel"], weights: Mapping[str, float] | None = None
    ) -> "Kernel":
        """Combine several kernels into one, with weights that you fix.

        Parameters
        ----------
        kernels : mapping from name to Kernel
            Each is first scaled as it would be alone. New items give their features under these
            names.
        weights : mapping from name to float, optional
            A weight of 0 or more for each kernel. By default they are all 1.

        Returns
        -------
        Kernel

        Examples
        --------
        >>> size, legs = Kernel([[4.0], [2.0], [0.1]]), Kernel([[4.0], [2.0], [6.0]])
        >>> Kernel.sum({"size": size, "legs": legs}, {"size": 2.0, "legs": 1.0}).kind
        'sum'
        """
        if weights is None:
            weights = dict.fromkeys(kernels, 1.0)
        are_matched = len(kernels) > 0 and set(weights) == set(kernels)
        if not (are_matched and all(0 <= weight < np.inf for weight in weights.values())):
            raise ValueError(
                "A sum needs at least one kernel, "
                "and for each a weight of 0 or more under the same name."
            )
        terms: dict[str, tuple[float, Kernel]] = {}
        for name, kernel in kernels.items():
            for term_name, (weight, term) in kernel.named_terms(name).items():
                earlier_weight, earlier_term = terms.get(term_name, (0.0, term))
                if earlier_term.table is not term.table:
                    raise ValueError(f"Two different kernels are called {term_name!r}. Rename one.")
                terms[term_name] = (earlier_weight + float(weights[name]) * weight, term)
        total = cls(kind="identity")
        vars(total).update(kind="sum", _terms=terms)
        return total

    @property
    def items(self) -> np.ndarray | None:
        """The items that have features, or None for a kernel without features of its own."""
        if self.table is None:
            return None
        if self.table.items is None:
            return np.arange(self.table.values.shape[0])
        return self.table.items.copy()

    def __repr__(self) -> str:
        if self.table is None:
            parts = f" of {', '.join(self._terms)}" if self._terms else ""
            return f"<Kernel: {self.kind}{parts}>"
        n_items, n_features = self.table.values.shape
        source = f" from {self.encoder['model']}" if self.encoder else ""
        return f"<Kernel: {self.kind}, {n_items:,} items, {n_features:,} features{source}>"

    def __sklearn_clone__(self) -> "Kernel":
        return self

    def __deepcopy__(self, memo: Any) -> "Kernel":
        return self

    def as_rbf(self) -> "Kernel":
        """Internal. The rbf kernel of a linear or cosine kernel's features."""
        curved = copy.copy(self)
        standardize = self.standardize and KINDS[self.kind].can_standardize
        vars(curved).update(kind="rbf", standardize=standardize)
        return curved

    def named_terms(self, name: str) -> dict[str, tuple[float, "Kernel"]]:
        """Internal. The weighted kernels of a sum, or this one under ``name``."""
        return self._terms or {name: (1.0, self)}


def _require_known_kind(kind: str) -> None:
    names = [name for name in KINDS if name != "function"]
    if kind not in ("auto", *names):
        raise ValueError(
            f"A kernel's kind must be one of {', '.join(names)}, auto or a function, not {kind!r}."
        )


def _has_negatives(table: Features) -> bool:
    return table.values.shape[1] > 0 and table.values.min() < 0


def _usual_kind(table: Features) -> str:
    could_be_counts = table.counted or sparse.issparse(table.values)
    return "tfidf" if could_be_counts and not _has_negatives(table) else "rbf"


def _checked_for(kind: Kind, table: Features, standardize: bool) -> Features:
    if kind.needs_counts and _has_negatives(table):
        raise ValueError(
            f"The {kind.name} kernel is for counts, but some features are negative. "
            "Use 'rbf' or 'cosine'."
        )
    by_column = standardize and kind.can_standardize
    _require_usual_size(table, by_column=by_column, can_be_huge=kind.needs_counts)
    return kind.checked(table)


def _require_usual_size(table: Features, *, by_column: bool, can_be_huge: bool) -> None:
    """Refuse numbers whose squares would be 0 or infinite."""
    if not table.values.shape[1]:
        return
    sizes = np.abs(column_ranges(table.values)).max(axis=0)
    if not by_column:
        sizes = sizes.max(keepdims=True)
    is_extreme = (sizes > 0) & (sizes < 1 / _LARGEST)
    if not can_be_huge:
        is_extreme |= sizes > _LARGEST
    if not is_extreme.any():
        return
    column = int(is_extreme.argmax())
    title = column if table.columns is None else table.columns[column]
    where = f" in column {title!r}" if by_column else ""
    fault = "small" if sizes[column] < 1 else "large"
    raise ValueError(
        f"The largest of the features{where} is {sizes[column]:.1g}, which is too {fault} "
        "to compute with. Change their unit, or take their logarithms."
    )
