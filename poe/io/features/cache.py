"""Keep the encoders' vectors on disk, so that nothing is encoded twice."""

import os
import sqlite3
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import platformdirs

from poe.support.checks import warn


class VectorCache:
    """Vectors in single precision, by key. If the disk cannot be used, they are kept in memory."""

    def __init__(self, *, on_disk: bool) -> None:
        self._database = _database_on_disk() if on_disk else _database(":memory:")

    def read(self, keys: Iterable[bytes]) -> dict[bytes, np.ndarray]:
        """The vectors of those keys that it holds."""
        vectors = {}
        for key in keys:
            matches = self._database.execute("select vector from vectors where key = ?", [key])
            for (blob,) in matches:
                vectors[key] = np.frombuffer(blob, np.float32)
        return vectors

    def write(self, vectors: Mapping[bytes, np.ndarray]) -> None:
        rows = [(key, vector.tobytes()) for key, vector in vectors.items()]
        with self._database:
            self._database.executemany("insert or replace into vectors values (?, ?)", rows)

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
    database.execute("create table if not exists vectors (key blob primary key, vector blob)")
    return database
