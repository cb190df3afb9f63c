"""The files of NumPy, SciPy, MATLAB and R.

A frame's ``attrs`` hold what the file says beside its cells: whether it ``is_sparse``, whether it ``holds_distances``
as condensed vectors, and the ``names`` of their items.
"""

import io
import math
import warnings
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.io
from scipy import sparse

from poe.io.tables.sources import OPENERS, Source, opening, require_small, unpacked
from poe.support.advice import advice
from poe.support.checks import listing

_MOST_DENSE_CELLS = 20_000_000
_USUAL_VARIABLES = (
    "triplets",
    "rdmutv",
)  # The second is from Meadows, with a row of distances for each rater.
_PACKED = {b"\x1f\x8b": ".gz", b"BZ": ".bz2", b"\xfd7": ".xz"}  # How R's files may start.


def read_array(source: Source, variable: str | None = None) -> pd.DataFrame:
    """The matrix or vector in a .npy file, the sparse matrix in an .npz file, or the one in a MATLAB file."""
    with opening(source.label):
        found = _matlab(source, variable) if source.suffix == ".mat" else {"": _numpy(source)}
    tables = {
        name: value
        for name, value in found.items()
        if np.ndim(value) == 2 and value.dtype.kind in "biufU"
    }
    wide = [name for name, value in tables.items() if value.shape[1] > 1 or not name]
    likely = [name for name in _USUAL_VARIABLES if name in tables][:1] or wide or list(tables)
    values = _chosen(source, tables, likely, None if "" in tables else variable)
    with opening(source.label):
        frame = as_frame(values) if sparse.issparse(values) else pd.DataFrame(values)
    frame.attrs = {
        "is_sparse": sparse.issparse(values),
        "holds_distances": values is found.get("rdmutv"),
    }
    if "stimuli" in found and found["stimuli"].dtype.kind == "U":
        frame.attrs["names"] = found["stimuli"].tolist()
    return frame


def read_r(source: Source, variable: str | None) -> pd.DataFrame:
    """The data frame or matrix in an .rds file, or the one in an .rda file."""
    import rdata

    packing = _PACKED.get(source.content[:2])
    content = (
        unpacked(source.content, OPENERS[packing], source.label) if packing else source.content
    )
    with (
        opening(source.label),
        warnings.catch_warnings(action="ignore"),
    ):  # It warns of classes such as MLDS's own.
        classes = {**rdata.conversion.DEFAULT_CLASS_MAP, "dist": _from_dist}
        found = rdata.conversion.convert(rdata.parser.parse_data(content, extension=None), classes)
        named = found if isinstance(found, dict) else {"": found}
        tables = {
            str(name): value
            if isinstance(value, pd.DataFrame)
            else pd.DataFrame(value.to_pandas() if hasattr(value, "to_pandas") else value)
            for name, value in named.items()
            if getattr(value, "ndim", 0) == 2
        }
    frame = _chosen(source, tables, list(tables), None if "" in tables else variable)
    return (
        frame
        if pd.api.types.is_integer_dtype(frame.index)
        else frame.reset_index(names="", allow_duplicates=True)
    )


def as_frame(values: Any) -> pd.DataFrame:
    """A sparse matrix, which stays sparse if it is large."""
    if math.prod(values.shape) <= _MOST_DENSE_CELLS:
        return pd.DataFrame(values.toarray())
    values = sparse.csc_array(values)
    return pd.DataFrame(
        {
            place: pd.arrays.SparseArray.from_spmatrix(values[:, [place]])
            for place in range(values.shape[1])
        }
    )


def _from_dist(distances: np.ndarray, attributes: Mapping[str, Any]) -> pd.DataFrame:
    frame = pd.DataFrame(np.ma.filled(distances, np.nan))
    frame.attrs = {
        "holds_distances": True,
        "names": np.asarray(attributes.get("Labels", [])).tolist(),
    }
    return frame


def _numpy(source: Source) -> Any:
    if source.suffix == ".npy":
        values = np.load(io.BytesIO(source.content))
        return values[:, None] if values.ndim == 1 else values
    with zipfile.ZipFile(io.BytesIO(source.content)) as archive:
        require_small(sum(entry.file_size for entry in archive.infolist()), source.label)
        if "format.npy" not in archive.namelist():
            raise ValueError(
                "of .npz files, only SciPy's sparse matrices are read (save an array with np.save)"
            )
    values = sparse.load_npz(io.BytesIO(source.content))
    require_small(8 * sum(values.shape), source.label)
    values.tocsc().check_format()
    return values


def _matlab(source: Source, variable: str | None) -> dict[str, Any]:
    """Only the plain matrices are unpacked, and only the one asked for if it is there."""
    try:
        listed = scipy.io.whosmat(io.BytesIO(source.content))
    except (NotImplementedError, IndexError, scipy.io.matlab.MatReadError):
        raise ValueError(
            "it is not a MATLAB file of version 7 or older (save with '-v7')"
        ) from None
    labels = [each for each in listed if each[0] == "stimuli" and each[2] == "char"]
    listed = [
        each
        for each in listed
        if len(each[1]) == 2 and each[2] not in ("cell", "struct", "object", "opaque")
    ]
    listed = ([each for each in listed if each[0] == (variable or "triplets")] or listed) + labels
    sizes = [
        8 * (sum(shape) if kind == "sparse" else math.prod(shape)) for _, shape, kind in listed
    ]
    require_small(sum(sizes), source.label)
    found = scipy.io.loadmat(
        io.BytesIO(source.content), variable_names=[name for name, _, _ in listed]
    )
    for value in filter(sparse.issparse, found.values()):
        value.tocsc().check_format()
    return found


def _chosen(source: Source, tables: dict[str, Any], likely: list[str], variable: str | None) -> Any:
    name = variable or (likely[0] if len(likely) == 1 else None)
    if name is None or name not in tables:
        choice = f"Choose among {listing(tables)} " + advice("with {sheet=}.")
        remedy = choice if tables else "It needs one row for each answer or item."
        raise ValueError(f"{source.label} does not hold one plain matrix or table. " + remedy)
    return tables[name]
