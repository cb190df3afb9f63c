"""One kind of feature, and how to compare items by it."""

import copy
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from poe_kernels.features import Features, as_features, column_ranges, dense

KINDS = ("linear", "cosine", "tfidf", "rbf", "chi2", "precomputed", "identity")
_LARGEST = 1e130


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Kernel:
    """Features of named items, and the function that compares them. It is immutable, and learns nothing until a fit.

    Parameters
    ----------
    features : DataFrame by item, array, sparse matrix, or a Series or mapping of texts or tag lists
        The identity kernel needs none.
    kind : str or function
        ``linear``, ``cosine``, ``tfidf``, ``rbf``, ``chi2``, ``precomputed`` or ``identity``. ``auto`` is tfidf for
        text and sparse counts, cosine for what an encoder such as :func:`poe.encode_images` made, and rbf for the rest.
        A function takes two dense arrays of features, and returns the similarity of each row of the first to each row
        of the second, as scikit-learn's kernels do. A model that has one can be pickled, but not saved.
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
    encoder: dict[str, str] | None = (
        None  # The input, model, version and recipe of an encoder's features.
    )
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
            vars(self)["function"], kind = kind, "function"
        elif kind not in ("auto", *KINDS):
            raise ValueError(
                f"A kernel's kind must be one of {', '.join(KINDS)}, auto or a function, not {kind!r}."
            )
        if not (isinstance(bandwidth, numbers.Real) and 0 < bandwidth < np.inf):
            raise ValueError(f"bandwidth must be a positive number, not {bandwidth!r}.")
        if features is None and kind != "identity":
            raise ValueError("A kernel needs features, unless its kind is 'identity'.")
        encoder = features.attrs.get("encoder") if isinstance(features, pd.DataFrame) else None
        table = None if kind == "identity" else as_features(features, items)
        if table is not None:
            negative = bool(table.values.shape[1]) and table.values.min() < 0
            if kind == "auto" and encoder:
                kind = "cosine"
            elif kind == "auto":
                kind = (
                    "tfidf"
                    if (table.counted or sparse.issparse(table.values)) and not negative
                    else "rbf"
                )
            if kind in ("tfidf", "chi2") and negative:
                raise ValueError(
                    f"The {kind} kernel is for counts, but some features are negative. Use 'rbf' or 'cosine'."
                )
            _require_usual_size(
                table,
                by_column=standardize and kind in ("linear", "rbf"),
                can_be_huge=kind in ("tfidf", "chi2"),
            )
            if kind == "precomputed":
                table = _checked_matrix(table)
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
            Each is first scaled as it would be alone. New items give their features under these names.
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
        weights = dict.fromkeys(kernels, 1.0) if weights is None else weights
        if (
            not kernels
            or set(weights) != set(kernels)
            or not all(0 <= weight < np.inf for weight in weights.values())
        ):
            raise ValueError(
                "A sum needs at least one kernel, and for each a weight of 0 or more under the same name."
            )
        terms: dict[str, tuple[float, Kernel]] = {}
        for name, kernel in kernels.items():
            for part, (weight, term) in kernel.named_terms(name).items():
                earlier, same = terms.get(part, (0.0, term))
                if same.table is not term.table:
                    raise ValueError(f"Two different kernels are called {part!r}. Rename one.")
                terms[part] = earlier + float(weights[name]) * weight, term
        total = cls(kind="identity")
        vars(total).update(kind="sum", _terms=terms)
        return total

    @property
    def items(self) -> np.ndarray | None:
        """The items that have features, or None for a kernel without features of its own."""
        if self.table is None:
            return None
        return (
            np.arange(self.table.values.shape[0])
            if self.table.items is None
            else self.table.items.copy()
        )

    def __repr__(self) -> str:
        if self.table is None:
            return f"<Kernel: {' of '.join(filter(None, [self.kind, ', '.join(self._terms)]))}>"
        source = f" from {self.encoder['model']}" if self.encoder else ""
        return "<Kernel: {}, {:,} items, {:,} features{}>".format(
            self.kind, *self.table.values.shape, source
        )

    def __sklearn_clone__(self) -> "Kernel":
        return self

    def __deepcopy__(self, memo: Any) -> "Kernel":
        return self

    def as_rbf(self) -> "Kernel":
        """Internal. The rbf kernel of a linear or cosine kernel's features."""
        curved = copy.copy(self)
        vars(curved).update(kind="rbf", standardize=self.standardize and self.kind == "linear")
        return curved

    def named_terms(self, name: str) -> dict[str, tuple[float, "Kernel"]]:
        """Internal. The weighted kernels of a sum, or this one under ``name``."""
        return self._terms or {name: (1.0, self)}


def _require_usual_size(table: Features, *, by_column: bool, can_be_huge: bool) -> None:
    """The squares of other numbers are 0 or infinite."""
    if not table.values.shape[1]:
        return
    sizes = np.abs(column_ranges(table.values)).max(axis=0)
    sizes = sizes if by_column else sizes.max(keepdims=True)
    if (
        is_odd := ((sizes > 0) & (sizes < 1 / _LARGEST)) | ((sizes > _LARGEST) & (not can_be_huge))
    ).any():
        place = int(is_odd.argmax())
        where = (
            f" in column {place if table.columns is None else table.columns[place]!r}" * by_column
        )
        size = "small" if sizes[place] < 1 else "large"
        raise ValueError(
            f"The largest of the features{where} is {sizes[place]:.1g}, which is too {size} "
            "to compute with. Change their unit, or take their logarithms."
        )


def _checked_matrix(table: Features) -> Features:
    """A square kernel matrix, with its columns in the order of its rows."""
    matrix = dense(table.values).astype(float, copy=False)
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"A precomputed kernel needs a row and a column for each item, but has shape {matrix.shape}."
        )
    names = None if table.items is None else as_features(pd.DataFrame(0, [0], table.items)).columns
    if names is not None and table.columns is not None and set(names) == set(table.columns):
        matrix = matrix[:, pd.Index(table.columns).get_indexer(names)]
    require_kernel_matrix(matrix, "The precomputed kernel", names)
    return Features((matrix + matrix.T) / 2, table.items, names)


def require_kernel_matrix(
    matrix: np.ndarray, subject: str, names: np.ndarray | None = None
) -> None:
    """Refuse a square matrix that is not symmetric, or is clearly indefinite."""
    skew = np.abs(matrix - matrix.T)
    if skew.max() > 1e-5 * np.abs(matrix).max():
        first, second = (
            place if names is None else names[place]
            for place in divmod(int(skew.argmax()), len(skew))
        )
        raise ValueError(
            f"{subject} is not symmetric, most of all for {first!r} and {second!r}. Use (K + K.T) / 2."
        )
    every = (
        len(matrix) // 2000 + 1
    )  # Any part of a kernel is a kernel, so a large one is judged by a part.
    block = matrix[::every, ::every] - matrix[::every, ::every].mean(axis=0)
    values = np.linalg.eigvalsh(block - block.mean(axis=1, keepdims=True))
    if values[0] < -2e-3 * values[-1] - 1e-12 * np.abs(matrix).max() * len(block):
        raise ValueError(
            f"{subject} is indefinite: centred, its eigenvalues run from {values[0]:.3g} to {values[-1]:.3g}. "
            "It must hold similarities; for distances D, use exp(-D**2 / width)."
        )
