"""Writing that never leaves a half-written file where a whole one was, or the files of two runs
together.
"""

import errno
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]

NO_ROOM = {errno.ENOSPC: "the disk is full", errno.EDQUOT: "the disk quota is used up"}


@contextmanager
def staged(folder: PathLike, remove: Iterable[str] = ()) -> Iterator[Path]:
    """Yield an empty folder. If the block succeeds, every file written there moves into ``folder``.

    The files named in ``remove`` go at the same time, unless they were written again. Either all of
    this happens, or none of it.
    """
    with _staged(Path(folder), Path(folder), remove) as stage:
        yield stage


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a path to write to, which becomes ``path`` if the block succeeds."""
    with _staged(Path(path).parent, Path(path), ()) as stage:
        yield stage / Path(path).name


def require_writable(folder: Path, names: Iterable[str]) -> None:
    """Find out in advance whether these files could be written later.

    Nothing is left behind, not even the folder.
    """
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise ValueError(f"{nearest} is a file. Give a folder to write to.")
    for name in names:
        _require_replaceable(folder / name)
    with _naming(folder):
        probe = _make_hidden(nearest, "unfinished")
        try:
            (probe / "probe").write_bytes(b"\n")
        finally:
            shutil.rmtree(probe, ignore_errors=True)


def write_error(name: object, error: OSError) -> OSError:
    """The same kind of error, as a message that names what the user asked for."""
    reason = os.strerror(error.errno).lower() if error.errno else str(error).rstrip(".")
    if error.errno in NO_ROOM:
        reason = NO_ROOM[error.errno]

    if error.errno in NO_ROOM or error.errno == errno.EFBIG:
        remedy = "Make room, or write elsewhere."
    elif isinstance(error, PermissionError):
        remedy = "Close any program that has it open, check its permissions, or write elsewhere."
    else:
        remedy = "Try another place."
    named = type(error)(f"Cannot write to {name}: {reason}. {remedy}")
    named.errno = error.errno
    return named


@contextmanager
def _staged(folder: Path, label: Path, remove: Iterable[str]) -> Iterator[Path]:
    with _naming(label):
        folder.mkdir(parents=True, exist_ok=True)
        stage = _make_hidden(folder, "unfinished")
    try:
        with _naming(label):
            yield stage
            names = [path.relative_to(stage) for path in sorted(stage.rglob("*")) if path.is_file()]
            # A full disk may not show until the files are flushed, so that comes before any move.
            for name in names:
                with (stage / name).open("rb+") as file:
                    os.fsync(file.fileno())
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
        for name in names:
            _require_replaceable(folder / name)
        stale = sorted(set(map(Path, remove)) - set(names))
        if len(names) == 1 and not stale:  # One rename is atomic, and needs no way back.
            with _naming(folder / names[0]):
                (stage / names[0]).replace(folder / names[0])
        else:
            _swap(stage, folder, names, stale)
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def _swap(stage: Path, folder: Path, names: list[Path], stale: list[Path]) -> None:
    """All the old files step aside before any new one comes, so that even a killed run leaves no
    mix.
    """
    with _naming(folder):
        aside = _make_hidden(folder, "earlier")
    old = [name for name in (*names, *stale) if os.path.lexists(folder / name)]
    moves = [(name, folder, aside) for name in old]
    moves += [(name, stage, folder) for name in names]
    begun = []
    try:
        for name, source, target in moves:
            begun.append((source / name, target / name))
            with _naming(folder / name):
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                (source / name).replace(target / name)
    except BaseException:  # Ctrl-C too.
        try:
            for source, target in reversed(begun):
                if not os.path.lexists(source):
                    target.replace(source)
        except OSError as error:
            raise OSError(
                f"Cannot write to {folder}, nor put its earlier files back. "
                f"Those that it lacks are in {aside}."
            ) from error
        shutil.rmtree(aside, ignore_errors=True)
        raise
    shutil.rmtree(aside, ignore_errors=True)


def _require_replaceable(path: Path) -> None:
    if path.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: a folder has that name.")
    if path.exists() and not path.is_file():
        raise OSError(f"Cannot write {path}: it is not an ordinary file.")


def _make_hidden(folder: Path, purpose: str) -> Path:
    """Make a hidden folder.

    Those of ``tempfile`` are private, so files made there would not inherit what ``folder`` grants.
    """
    path = folder / f".{purpose}-{secrets.token_hex(6)}"
    path.mkdir()
    return path


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Name this path in any OSError.

    The system's own message names a hidden temporary file, or for a full disk nothing at all.
    """
    try:
        yield
    except OSError as error:
        raise write_error(path, error) from error
