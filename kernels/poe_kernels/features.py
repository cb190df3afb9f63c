"""Features in every form that users hold them, as one matrix with named rows and columns."""

import unicodedata
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer


@dataclass(frozen=True, eq=False)
class Features:
    """``values`` is (items, columns), and sparse when it is mostly zeros. Either list of names may be unknown."""

    values: Any
    items: np.ndarray | None
    columns: np.ndarray | None
    counted: bool = False  # Words or tags: a column that is absent is a count of 0.

    def like(self, training: "Features", needed: np.ndarray) -> Any:
        """The values in the columns of ``training``, of which only those ``needed`` have to be present."""
        width = training.values.shape[1]
        unnamed = self.columns is None or training.columns is None
        if self.values.shape[1] != width and (
            unnamed or (training.is_numbered() and self.is_numbered())
        ):
            hint = ". For one item, put its features in a list" if self.values.shape[1] == 1 else ""
            raise ValueError(
                f"expected {width:,} columns, as in training, but got {self.values.shape[1]:,}{hint}"
            )
        if self.columns is None or training.columns is None:
            return self.values
        place = pd.Index(self.columns).get_indexer(training.columns)
        absent = training.columns[needed[place[needed] < 0]]
        if len(absent) and not (training.counted or self.counted):
            raise ValueError(
                f"{len(absent):,} of the training columns are missing, such as {absent[0]!r}"
            )
        if np.array_equal(place, np.arange(len(self.columns))):
            return self.values
        found = np.flatnonzero(place >= 0)
        return self.values @ sparse.csr_array(
            (np.ones(len(found)), (place[found], found)), (len(self.columns), width)
        )

    def is_numbered(self) -> bool:
        """Whether the columns are just called 0, 1, 2..., as a network's are. Such names match by accident."""
        names = self.columns
        return (
            not self.counted
            and names is not None
            and set(names) == set(map(str, range(len(names))))
        )


def as_features(values: Any, items: Any = None, *, copy: bool = True) -> Features:
    """From a DataFrame, array or sparse matrix of numbers; or from each item's text, tag list or tag counts.

    A dense table of floats keeps its precision. Without ``copy`` it keeps its memory too, as a catalogue may be too
    large to copy.
    """
    if isinstance(values, str) or hasattr(values, "__fspath__"):
        raise ValueError(
            f"Expected features, but got {str(values)[:60]!r}. Open a file with poe.read_features."
        )
    if hasattr(values, "detach"):  # A torch tensor.
        values = values.detach().cpu()
    if isinstance(values, Mapping):
        values = pd.Series(dict(values))
    if (
        isinstance(values, pd.DataFrame)
        and values.shape[1] == 1
        and values.dtypes.iloc[0].kind == "O"
    ):
        values = values.iloc[:, 0]
    if items is None and isinstance(values, pd.DataFrame | pd.Series):
        items = values.index
    matrix, columns, counted = _matrix(values)
    if items is not None:
        items = np.array(list(items), dtype=object)
        if items.shape != (matrix.shape[0],):
            raise ValueError(
                f"There are {matrix.shape[0]:,} rows of features but {len(items):,} items."
            )
    if not matrix.shape[0]:
        raise ValueError("The features are empty: they have no rows.")
    if columns is not None:
        columns = np.array(
            [unicodedata.normalize("NFC", str(title)).strip() for title in columns], dtype=object
        )
        if pd.Index(columns).has_duplicates:
            raise ValueError(
                f"The features have two columns called {columns[pd.Index(columns).duplicated()][0]!r}."
            )
    _require_finite(matrix, items, columns)
    if not copy:
        return Features(matrix, items, columns, counted)
    filled = matrix.count_nonzero() if sparse.issparse(matrix) else np.count_nonzero(matrix)
    if filled < 0.2 * np.prod(matrix.shape):
        return Features(sparse.csr_array(matrix.astype(float)), items, columns, counted)
    return Features(
        matrix.toarray() if sparse.issparse(matrix) else matrix.copy(), items, columns, counted
    )


def dense(values: Any) -> np.ndarray:
    return values.toarray() if sparse.issparse(values) else values


def column_ranges(values: Any) -> np.ndarray:
    """(2, columns): the least and the greatest value in each."""
    return np.array(
        [dense(values.min(axis=0)).ravel(), dense(values.max(axis=0)).ravel()], dtype=float
    )


def _matrix(values: Any) -> tuple[Any, Any, bool]:
    if sparse.issparse(values):
        return sparse.csr_array(values, dtype=float), None, False
    if isinstance(values, pd.DataFrame):
        words = [title for title, dtype in values.dtypes.items() if dtype.kind not in "biuf"]
        if words:
            raise ValueError(
                f"The feature column {words[0]!r} does not hold numbers. If it names the items, make it the index."
            )
        all_sparse = values.shape[1] and all(
            isinstance(dtype, pd.SparseDtype) for dtype in values.dtypes
        )
        if all_sparse:
            matrix = sparse.csr_array(values.sparse.to_coo(), dtype=float)
        elif all(isinstance(dtype, np.dtype) and dtype.kind == "f" for dtype in values.dtypes):
            matrix = values.to_numpy()
        else:
            matrix = values.to_numpy(float, na_value=np.nan)
        return matrix, values.columns, values.columns.name == "feature"
    is_numeric = hasattr(values, "__array__") and np.asarray(values).dtype.kind in "biuf"
    rows = np.asarray(values) if is_numeric else list(values)
    if isinstance(rows, list) and any(map(_is_verbal, rows)):
        split = CountVectorizer(token_pattern=r"\w+", strip_accents="unicode").build_analyzer()
        bags = [
            Counter(split(row) if isinstance(row, str) else row)
            if np.iterable(row)
            else {"": np.nan}
            for row in rows
        ]
        counter = DictVectorizer().set_output(transform="default")
        return sparse.csr_array(counter.fit_transform(bags)), counter.feature_names_, True
    matrix = (
        rows
        if isinstance(rows, np.ndarray) and rows.dtype.kind == "f"
        else np.array(rows, dtype=float)
    )
    if matrix.ndim not in (1, 2):
        raise ValueError(f"Features need one row for each item, but got shape {matrix.shape}.")
    return matrix[:, None] if matrix.ndim == 1 else matrix, None, False


def _is_verbal(row: Any) -> bool:
    return isinstance(row, str | Mapping) or (
        isinstance(row, list | tuple | set) and any(isinstance(tag, str) for tag in row)
    )


def _require_finite(matrix: Any, items: np.ndarray | None, columns: np.ndarray | None) -> None:
    if (is_finite := np.isfinite(matrix.data if sparse.issparse(matrix) else matrix)).all():
        return
    if sparse.issparse(matrix):
        row, column = (
            int(places[is_finite.argmin()]) for places in sparse.coo_array(matrix).coords
        )
    else:
        row, column = divmod(int(is_finite.argmin()), matrix.shape[1])
    title = column if columns is None else columns[column]
    raise ValueError(
        f"The features of item {row if items is None else items[row]!r} have NaN or infinity"
        f"{'' if title == '' else f' in column {title!r}'}. Fill the value in, or remove the item."
    )
