"""Keep the encoders' vectors on disk, so that nothing is encoded twice."""

import os
import sqlite3
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import platformdirs

from poe.support.checks import warn

# Rename the table to retire all that was cached, as when some files had been misread.
_TABLE = "vectors_2"


class Encoded(NamedTuple):
    """An input's vector, and whether the model read only its start."""

    vector: np.ndarray
    is_cut: bool


class VectorCache:
    """Vectors in single precision, by key. If the disk cannot be used, they are kept in memory."""

    def __init__(self, *, on_disk: bool) -> None:
        self._database = _database_on_disk() if on_disk else _database(":memory:")

    def read(self, keys: Iterable[bytes]) -> dict[bytes, Encoded]:
        """What it holds for any of those keys."""
        query = f"select vector, is_cut from {_TABLE} where key = ?"
        found = {}
        for key in keys:
            for blob, is_cut in self._database.execute(query, [key]):
                found[key] = Encoded(np.frombuffer(blob, np.float32), bool(is_cut))
        return found

    def write(self, encoded: Mapping[bytes, Encoded]) -> None:
        rows = [(key, vector.tobytes(), is_cut) for key, (vector, is_cut) in encoded.items()]
        with self._database:
            self._database.executemany(f"insert or replace into {_TABLE} values (?, ?, ?)", rows)

    def close(self) -> None:
        self._database.close()


def _database_on_disk() -> sqlite3.Connection:
    folder = os.environ.get("POE_CACHE") or platformdirs.user_cache_dir("poe-embed")
    path = Path(folder, "vectors.sqlite")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return _database(path)
    except (OSError, sqlite3.Error) as error:
        message = f"The cache {path} cannot be used ({error}), so everything is encoded afresh."
        warn(message, UserWarning)
        return _database(":memory:")


def _database(path: Path | str) -> sqlite3.Connection:
    database = sqlite3.connect(path, timeout=60)
    columns = "key blob primary key, vector blob, is_cut integer"
    database.execute(f"create table if not exists {_TABLE} ({columns})")
    return database
