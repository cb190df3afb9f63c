"""The saved-model format: a zip of ``model.json`` and .npy arrays. Nothing in it is ever executed.

In the JSON, lists and plain values stand for themselves. Anything else is an object with one key,
which names its kind. One of this package's objects is written as its class's name and its state:
see state.py.
"""

import json
import os
import zipfile
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
from scipy import sparse

from poe import __version__
from poe.fitting.saving import state
from poe.fitting.saving.members import HEAD, Damaged, Members
from poe.support.checks import TooLargeError
from poe.support.files import PathLike, replacing

FORMAT_VERSION = 5
# Levels of JSON. Groups' models with a sum of kernels, the deepest that is saved, have fewer.
_DEEPEST = 128
_GENERATORS = (
    np.random.Generator,
    np.random.RandomState,
    np.random.BitGenerator,
    np.random.SeedSequence,
)

# It makes an object from the file's format version, the name of a class, and the saved state.
Builder = Callable[[int, str, dict[str, Any]], object]


class _Newer(Exception):
    """The file has this format version, which a later release writes."""


def write(model: object, path: PathLike) -> None:
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        head = {
            "format": "poe-embed",
            "format_version": FORMAT_VERSION,
            "written_by": __version__,
            "model": _encode(model, archive),
        }
        archive.writestr(zipfile.ZipInfo(HEAD), json.dumps(head))


def read(path: PathLike, build: Builder) -> object:
    """What was saved. Whatever is wrong with the file gives one message."""
    with open(path, "rb") as file:
        try:
            return _read(file, build)
        except TooLargeError:
            raise
        except _Newer as version:
            raise ValueError(
                f"{path} has format version {version}, from a newer poe-embed. "
                f"This one ({__version__}) reads up to version {FORMAT_VERSION}: upgrade it."
            ) from None
        # zipfile, json, numpy and scipy each have many ways to fail on arbitrary bytes.
        except Exception as error:
            reason = "it is cut short, damaged, or another kind of file"
            if isinstance(error, Damaged):
                reason = str(error)
            raise ValueError(
                f"{path} is not a whole poe-embed model: {reason}. "
                "Use a file written by model.save or poe-embed fit."
            ) from error


def _read(file: BinaryIO, build: Builder) -> object:
    with zipfile.ZipFile(file) as archive:
        members = Members(archive, os.fstat(file.fileno()).st_size)
        head = members.head()
        version = head["format_version"]
        if head["format"] != "poe-embed" or not version >= 1:
            raise KeyError("format")
        if version > FORMAT_VERSION:
            raise _Newer(version)
        return _decode(head["model"], members, partial(build, version))


def _encode(value: Any, archive: zipfile.ZipFile) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, _GENERATORS):
        return None  # Fitting has moved a generator on, so it could not repeat the fit.
    if kind := state.own_class(value):
        class_name, values = state.capture(value, kind)
        return {"object": [class_name, _encode(values, archive)]}
    if isinstance(value, list | range | pd.Index):
        return [_encode(part, archive) for part in value]
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), archive)}
    if isinstance(value, Mapping | pd.Series):
        return {"dict": _encode([list(entry) for entry in value.items()], archive)}
    if sparse.issparse(value):
        rows = sparse.csr_array(value)
        return {"sparse": _encode([rows.data, rows.indices, rows.indptr, rows.shape], archive)}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"names": _encode(value.tolist(), archive)}
    if isinstance(value, np.ndarray):
        return {"array": _write_array(value, archive)}
    if callable(value):
        raise ValueError(
            "A saved model holds no code, so it cannot hold a kernel whose kind is a function. "
            "Store the model with pickle or joblib, or fit it on the function's matrix, with the "
            "kind 'precomputed'."
        )
    return str(value)  # A setting such as a torch device.


def _write_array(array: np.ndarray, archive: zipfile.ZipFile) -> str:
    """Return the name of its member."""
    name = f"{len(archive.namelist())}.npy"
    with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as file:
        np.lib.format.write_array(file, array, allow_pickle=False)
    return name


def _decode(value: Any, members: Members, build: Callable[..., object], depth: int = 0) -> Any:
    if depth > _DEEPEST:
        raise Damaged("it is nested more deeply than any model")
    if isinstance(value, list):
        return [_decode(part, members, build, depth + 1) for part in value]
    if not isinstance(value, dict):
        return value
    [(kind, content)] = value.items()
    content = _decode(content, members, build, depth + 1)
    if kind == "array":
        return members.array(content)
    if not isinstance(content, list):
        raise TypeError(f"Expected a list under {kind!r}.")
    if kind == "names":
        return np.array(content, dtype=object)
    if kind == "sparse":
        data, indices, starts, shape = content
        rows = sparse.csr_array((data, indices, starts), shape=shape)
        rows.check_format()  # scipy's compiled loops follow the indices without looking.
        return rows
    if kind == "object":
        return build(*content)
    return {"tuple": tuple, "dict": dict}[kind](content)
