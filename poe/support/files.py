"""Writing that never leaves a half-written file where a whole one was."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


@contextmanager
def staged(folder: PathLike) -> Iterator[Path]:
    """Yield an empty folder. If the block succeeds, every file written there moves into ``folder``."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=folder) as name:
        yield (stage := Path(name))
        files = [path for path in sorted(stage.rglob("*")) if path.is_file()]
        for path in files:  # A full disk may show only now, while nothing has been replaced yet.
            with path.open("rb+") as file:
                os.fsync(file.fileno())
            target = folder / path.relative_to(stage)
            target.parent.mkdir(parents=True, exist_ok=True)
            if target.is_dir():
                raise IsADirectoryError(f"Cannot write {target}: a folder has that name.")
        for path in files:
            path.replace(folder / path.relative_to(stage))


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a path to write to, which becomes ``path`` if the block succeeds."""
    with staged(Path(path).parent) as stage:
        yield stage / Path(path).name
