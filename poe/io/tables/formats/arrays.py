"""The files of NumPy, SciPy, MATLAB and R.

A frame's ``attrs`` hold what the file says beside its cells, under the names in ``MatrixFacts``.
"""

import io
import math
import warnings
import zipfile
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.io
from scipy import sparse

from poe.io.tables.sources import OPENERS, Source, opening, require_small, unpacked
from poe.support.advice import advice
from poe.support.checks import listing

_MOST_DENSE_CELLS = 20_000_000
# The second is from Meadows, with a row of distances for each rater.
_USUAL_VARIABLES = ("triplets", "rdmutv")
_PACKED = {b"\x1f\x8b": ".gz", b"BZ": ".bz2", b"\xfd7": ".xz"}  # How R's files may start.


class _MatlabVariable(NamedTuple):
    name: str
    shape: tuple[int, ...]
    kind: str

    @property
    def is_plain_matrix(self) -> bool:
        return len(self.shape) == 2 and self.kind not in ("cell", "struct", "object", "opaque")

    @property
    def n_bytes(self) -> int:
        return 8 * (sum(self.shape) if self.kind == "sparse" else math.prod(self.shape))


def read_array(source: Source, variable: str | None = None) -> pd.DataFrame:
    """The matrix or vector in a .npy file, the sparse one in an .npz, or the one in a .mat."""
    with opening(source.label):
        variables = _matlab(source, variable) if source.suffix == ".mat" else {"": _numpy(source)}
    matrices = {
        name: value
        for name, value in variables.items()
        if np.ndim(value) == 2 and value.dtype.kind in "biufU"
    }
    usual = [name for name in _USUAL_VARIABLES if name in matrices]
    wide = [name for name, value in matrices.items() if value.shape[1] > 1 or not name]
    likely = usual[:1] or wide or list(matrices)
    values = _chosen(source, matrices, likely, variable)
    with opening(source.label):
        frame = as_frame(values) if sparse.issparse(values) else pd.DataFrame(values)
    frame.attrs = {
        "is_sparse": sparse.issparse(values),
        "holds_distances": values is variables.get("rdmutv"),
    }
    if "stimuli" in variables and variables["stimuli"].dtype.kind == "U":
        frame.attrs["names"] = variables["stimuli"].tolist()
    return frame


def read_r(source: Source, variable: str | None) -> pd.DataFrame:
    """The data frame or matrix in an .rds file, or the one in an .rda file."""
    import rdata

    content = source.content
    if packing := _PACKED.get(content[:2]):
        content = unpacked(content, OPENERS[packing], source.label)
    # rdata warns of classes that it does not know, such as MLDS's own.
    with opening(source.label), warnings.catch_warnings(action="ignore"):
        classes = {**rdata.conversion.DEFAULT_CLASS_MAP, "dist": _from_dist}
        saved = rdata.conversion.convert(rdata.parser.parse_data(content, extension=None), classes)
        variables = saved if isinstance(saved, dict) else {"": saved}
        frames = {
            str(name): _from_r_matrix(value)
            for name, value in variables.items()
            if getattr(value, "ndim", 0) == 2
        }
    frame = _chosen(source, frames, list(frames), variable)
    if pd.api.types.is_integer_dtype(frame.index):
        return frame
    return frame.reset_index(names="", allow_duplicates=True)


def _from_r_matrix(value: Any) -> pd.DataFrame:
    if isinstance(value, pd.DataFrame):
        return value
    return pd.DataFrame(value.to_pandas() if hasattr(value, "to_pandas") else value)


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
    variables = [_MatlabVariable(*entry) for entry in listed]
    names_of_items = [var for var in variables if var.name == "stimuli" and var.kind == "char"]
    matrices = [var for var in variables if var.is_plain_matrix]
    asked_for = [var for var in matrices if var.name == (variable or "triplets")]
    wanted = (asked_for or matrices) + names_of_items
    require_small(sum(var.n_bytes for var in wanted), source.label)
    loaded: dict[str, Any] = scipy.io.loadmat(
        io.BytesIO(source.content), variable_names=[var.name for var in wanted]
    )
    for value in filter(sparse.issparse, loaded.values()):
        value.tocsc().check_format()
    return loaded


def _chosen(source: Source, tables: dict[str, Any], likely: list[str], variable: str | None) -> Any:
    """The variable asked for, or else the one likely table. A lone table has an empty name."""
    if variable and "" not in tables:
        if variable in tables:
            return tables[variable]
    elif len(likely) == 1:
        return tables[likely[0]]
    problem = f"{source.label} does not hold one plain matrix or table. "
    if not tables:
        raise ValueError(problem + "It needs one row for each answer or item.")
    raise ValueError(problem + f"Choose among {listing(tables)} " + advice("with {sheet=}."))
