"""Features in every form that users hold them, as one matrix with named rows and columns."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer

from poe_kernels.matrices import Matrix

_SPARSE_BELOW = 0.2  # The share of non-zero values under which a table is kept sparse.


@dataclass(frozen=True, eq=False)
class Features:
    """``values`` is (items, columns), and sparse when it is mostly zeros.

    Either list of names may be unknown.
    """

    values: Matrix
    items: np.ndarray | None
    columns: np.ndarray | None
    counted: bool = False  # Words or tags: a column that is absent is a count of 0.

    def like(self, training: "Features", needed: np.ndarray) -> Matrix:
        """The values in the columns of ``training``. Only those ``needed`` have to be present."""
        width = training.values.shape[1]
        if self.columns is None or training.columns is None:
            self._require_width(width)
            return self.values
        if training.is_numbered() and self.is_numbered():
            self._require_width(width)

        source = pd.Index(self.columns).get_indexer(training.columns)
        absent = training.columns[needed[source[needed] < 0]]
        if len(absent) and not (training.counted or self.counted):
            raise ValueError(
                f"{len(absent):,} of the training columns are missing, such as {absent[0]!r}"
            )
        if np.array_equal(source, np.arange(len(self.columns))):
            return self.values
        present = np.flatnonzero(source >= 0)
        entries = (np.ones(len(present)), (source[present], present))
        return self.values @ sparse.csr_array(entries, shape=(len(self.columns), width))

    def is_numbered(self) -> bool:
        """Whether the columns are just called 0, 1, 2..., as a network's are.

        Such names match by accident.
        """
        if self.counted or self.columns is None:
            return False
        return set(self.columns) == set(map(str, range(len(self.columns))))

    def _require_width(self, width: int) -> None:
        n_columns = self.values.shape[1]
        if n_columns == width:
            return
        hint = ". For one item, put its features in a list" if n_columns == 1 else ""
        raise ValueError(f"expected {width:,} columns, as in training, but got {n_columns:,}{hint}")


def as_features(values: Any, items: Any = None, *, copy: bool = True) -> Features:
    """From a table of numbers in any form, or from each item's text, tag list or tag counts.

    A dense table of floats keeps its precision. Without ``copy`` it keeps its memory too, as a
    catalogue may be too large to copy.
    """
    values = _unwrapped(values)
    if items is None and isinstance(values, pd.DataFrame | pd.Series):
        items = values.index
    parsed = _parse(values)
    matrix = parsed.values
    if items is not None:
        items = np.array(list(items), dtype=object)
        if items.shape != (matrix.shape[0],):
            raise ValueError(
                f"There are {matrix.shape[0]:,} rows of features but {len(items):,} items."
            )
    if not matrix.shape[0]:
        raise ValueError("The features are empty: they have no rows.")
    columns = None if parsed.titles is None else column_names(parsed.titles)
    require_finite(matrix, items, columns)
    if copy:
        matrix = _compact_copy(matrix)
    return Features(matrix, items, columns, parsed.counted)


def column_names(titles: Iterable[Any]) -> np.ndarray:
    """Titles as tidy text, which may not hold one twice."""
    tidy = [unicodedata.normalize("NFC", str(title)).strip() for title in titles]
    names = np.array(tidy, dtype=object)
    repeated = names[pd.Index(names).duplicated()]
    if len(repeated):
        raise ValueError(f"The features have two columns called {repeated[0]!r}.")
    return names


def as_array(values: Any) -> np.ndarray:
    """A masked value becomes NaN, where ``np.asarray`` would give what lies under the mask."""
    if np.ma.is_masked(values):
        return np.asarray(values.astype(float).filled(np.nan))
    return np.asarray(values)


class _ParsedFeatures(NamedTuple):
    values: Matrix
    titles: Iterable[Any] | None = None
    counted: bool = False


def _unwrapped(values: Any) -> Any:
    """With a tensor on the host, and a mapping or a lone column of texts as a Series."""
    if isinstance(values, str) or hasattr(values, "__fspath__"):
        raise ValueError(
            f"Expected features, but got {str(values)[:60]!r}. Open a file with poe.read_features."
        )
    if hasattr(values, "detach"):  # A torch tensor.
        return values.detach().cpu()
    if isinstance(values, np.ma.MaskedArray):
        return as_array(values)
    if isinstance(values, Mapping):
        return pd.Series(dict(values))
    is_one_column = isinstance(values, pd.DataFrame) and values.shape[1] == 1
    if is_one_column and values.dtypes.iloc[0].kind == "O":
        return values.iloc[:, 0]
    return values


def _compact_copy(matrix: Matrix) -> Matrix:
    """A copy that is sparse if it is mostly zeros, and dense if it is not."""
    is_sparse = sparse.issparse(matrix)
    n_filled = matrix.count_nonzero() if is_sparse else np.count_nonzero(matrix)
    if n_filled < _SPARSE_BELOW * np.prod(matrix.shape):
        return sparse.csr_array(matrix.astype(float))
    return matrix.toarray() if is_sparse else matrix.copy()


def _parse(values: Any) -> _ParsedFeatures:
    if sparse.issparse(values):
        return _ParsedFeatures(sparse.csr_array(values, dtype=float))
    if isinstance(values, pd.DataFrame):
        return _parse_frame(values)
    if hasattr(values, "__array__") and np.asarray(values).dtype.kind in "biuf":
        matrix = np.asarray(values)
        if matrix.dtype.kind != "f":
            matrix = matrix.astype(float)
    else:
        rows = list(values)
        if any(map(_is_verbal, rows)):
            return _count_words(rows)
        matrix = np.array(rows, dtype=float)
    if matrix.ndim not in (1, 2):
        raise ValueError(f"Features need one row for each item, but got shape {matrix.shape}.")
    return _ParsedFeatures(matrix[:, None] if matrix.ndim == 1 else matrix)


def _parse_frame(frame: pd.DataFrame) -> _ParsedFeatures:
    for title, dtype in frame.dtypes.items():
        if dtype.kind not in "biuf":
            raise ValueError(
                f"The feature column {title!r} does not hold numbers. "
                "If it names the items, make it the index."
            )
    if frame.shape[1] and all(isinstance(dtype, pd.SparseDtype) for dtype in frame.dtypes):
        matrix = sparse.csr_array(frame.sparse.to_coo(), dtype=float)
    elif all(isinstance(dtype, np.dtype) and dtype.kind == "f" for dtype in frame.dtypes):
        matrix = frame.to_numpy()
    else:
        matrix = frame.to_numpy(float, na_value=np.nan)
    return _ParsedFeatures(matrix, frame.columns, counted=frame.columns.name == "feature")


def _count_words(rows: list[Any]) -> _ParsedFeatures:
    """From each item's text, list of tags or counts of tags."""
    words_of = CountVectorizer(token_pattern=r"\w+", strip_accents="unicode").build_analyzer()
    bags: list[Mapping[str, float]] = []
    for row in rows:
        if isinstance(row, str):
            bags.append(Counter(words_of(row)))
        elif np.iterable(row):
            bags.append(Counter(row))
        else:
            # A missing text becomes NaN, so that it is refused under its item's name.
            bags.append({"": np.nan})
    vectorizer = DictVectorizer().set_output(transform="default")
    counts = sparse.csr_array(vectorizer.fit_transform(bags))
    return _ParsedFeatures(counts, vectorizer.feature_names_, counted=True)


def _is_verbal(row: Any) -> bool:
    if isinstance(row, list | tuple | set):
        return any(isinstance(tag, str) for tag in row)
    return isinstance(row, str | Mapping)


def require_finite(
    matrix: Matrix, items: np.ndarray | range | None, columns: np.ndarray | None
) -> None:
    is_finite = np.isfinite(matrix.data if sparse.issparse(matrix) else matrix)
    if is_finite.all():
        return
    entry = int(is_finite.argmin())
    if sparse.issparse(matrix):
        row, column = (int(axis[entry]) for axis in sparse.coo_array(matrix).coords)
    else:
        row, column = divmod(entry, matrix.shape[1])
    item = row if items is None else items[row]
    title = column if columns is None else columns[column]
    where = "" if title == "" else f" in column {title!r}"
    raise ValueError(
        f"The features of item {item!r} have NaN or infinity{where}. "
        "Fill the value in, or remove the item."
    )
