"""The saved-model format: a zip of ``model.json`` and .npy arrays. Nothing in it is ever executed.

In the JSON, lists and plain values stand for themselves, and anything else is an object with one key that names its
kind. An object is written as its class's name and its saved state: see :mod:`poe.fitting.saving.state`.
"""

import json
import os
import zipfile
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from poe import __version__
from poe.fitting.saving import state
from poe.fitting.saving.members import Damaged, Members
from poe.fitting.saving.migration import migrate
from poe.support.checks import TooLargeError
from poe.support.files import PathLike, replacing

FORMAT_VERSION = 4
_DEEPEST = 128  # Levels of JSON. Groups' models with a sum of kernels, the deepest that is saved, have under half.


def write(model: Any, path: PathLike) -> None:
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        head = {"format": "poe-embed", "format_version": FORMAT_VERSION, "written_by": __version__}
        archive.writestr(
            zipfile.ZipInfo("model.json"), json.dumps(head | {"model": _encode(model, archive)})
        )


def read(path: PathLike, classes: Iterable[type], is_sound: Callable[[Any], bool]) -> Any:
    """Rebuild what was saved, making objects of the given classes only. Each must pass ``is_sound``."""
    by_name = {kind.__name__: kind for kind in classes}

    def build(name: str, saved: dict[str, Any]) -> Any:
        instance = state.restore(by_name[name], migrate(name, saved, head["format_version"]))
        if not is_sound(instance):
            raise Damaged(f"it is damaged, as the parts of its {name} do not fit together")
        return instance

    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                members = Members(archive, os.fstat(file.fileno()).st_size)
                head = members.head()
                if head["format"] != "poe-embed" or not head["format_version"] >= 1:
                    raise KeyError("format")
                if head["format_version"] <= FORMAT_VERSION:
                    return _decode(head["model"], members, build)
        except TooLargeError:
            raise
        except Exception as error:  # zipfile, json, numpy and scipy each have many ways to fail on arbitrary bytes.
            reason = (
                error
                if isinstance(error, Damaged)
                else "it is cut short, damaged, or another kind of file"
            )
            raise ValueError(
                f"{path} is not a whole poe-embed model: {reason}. Use a file written by model.save or poe-embed fit."
            ) from error
    raise ValueError(
        f"{path} has format version {head['format_version']}, from a newer poe-embed. "
        f"This one ({__version__}) reads up to version {FORMAT_VERSION}: upgrade it."
    )


def _encode(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(
        value,
        np.random.Generator
        | np.random.RandomState
        | np.random.BitGenerator
        | np.random.SeedSequence,
    ):
        return None  # Only plain seeds are kept. Fitting has moved a generator on, so it could not repeat the fit.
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
        name = f"{len(archive.namelist())}.npy"
        with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as file:
            np.lib.format.write_array(file, value, allow_pickle=False)
        return {"array": name}
    if not any(kind.__module__.startswith(("poe.", "poe_")) for kind in type(value).__mro__):
        if callable(value):
            raise ValueError(
                "A saved model holds no code, so it cannot hold a kernel whose kind is a function. Store the model "
                "with pickle or joblib, or fit it on the function's matrix, with the kind 'precomputed'."
            )
        return str(value)  # A setting such as a torch device.
    name, saved = state.capture(value)
    return {"object": [name, _encode(saved, archive)]}


def _decode(
    value: Any, members: Members, build: Callable[[str, dict[str, Any]], Any], depth: int = 0
) -> Any:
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
