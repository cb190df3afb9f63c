"""From what the user points at to the bytes of each file."""

import bz2
import gzip
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from bs4.dammit import UnicodeDammit

_DECOMPRESS: dict[str, Any] = {".gz": gzip.decompress, ".bz2": bz2.decompress, ".xz": lzma.decompress}
_TABLES = (".csv", ".tsv", ".txt", ".dat", ".xlsx", ".jsonl", ".ndjson", ".json", ".npy", ".mat")


class Source(NamedTuple):
    label: str  # For messages.
    name: PurePath  # Without any suffix of compression.
    content: bytes

    @property
    def suffix(self) -> str:
        return self.name.suffix.lower()

    def text(self) -> str:
        decoded = UnicodeDammit(self.content or b"\n", user_encodings=["utf-8", "windows-1252"])
        return decoded.unicode_markup or ""


@contextmanager
def opening(label: str) -> Iterator[None]:
    """Name the file when a library cannot make sense of it."""
    try:
        yield
    except (EOFError, KeyError, OSError, ValueError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{label} could not be read: {str(error).strip().rstrip('.')}. Export it again.") from error


def sources(paths: Any, skipped: list[str]) -> Iterator[Source]:
    """Each file under a path or a list of them. What a folder or zip holds besides tables is added to ``skipped``."""
    if hasattr(paths, "read"):
        raise ValueError("Give a path rather than an open file. Answers may also be a DataFrame.")
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        if not path.exists():
            raise FileNotFoundError(f"There is no file or folder called {path}.")
        if path.is_dir():
            members = sorted(str(file.relative_to(path)) for file in path.rglob("*") if file.is_file())
            for member in _tables(path, members, skipped):
                yield _unpack(str(path / member), member, (path / member).read_bytes())
        elif path.suffix.lower() == ".zip":
            with opening(str(path)), zipfile.ZipFile(io.BytesIO(path.read_bytes())) as archive:
                contents = {entry.filename: archive.read(entry) for entry in archive.infolist() if not entry.is_dir()}
            for member in _tables(path, sorted(contents), skipped):
                yield _unpack(str(path / member), member, contents.pop(member))
        else:
            yield _unpack(str(path), str(path), path.read_bytes())


def only_source(path: Any) -> Source:
    first, *others = sources(path, [])
    if others:
        raise ValueError(f"{path} holds {len(others) + 1} files, where one is expected.")
    return first


def _tables(path: Path, members: list[str], skipped: list[str]) -> list[str]:
    visible = [
        name for name in members if not any(part.startswith((".", "~$", "__MACOSX")) for part in PurePath(name).parts)
    ]
    tables = [name for name in visible if len(visible) == 1 or _plain_name(name).suffix.lower() in _TABLES]
    if not tables:
        raise ValueError(f"{path} holds no tables. They should end in {', '.join(_TABLES)}.")
    skipped.extend(name for name in visible if name not in tables)
    return tables


def _plain_name(name: str) -> PurePath:
    path = PurePath(name)
    return path.with_suffix("") if path.suffix.lower() in _DECOMPRESS else path


def _unpack(label: str, name: str, content: bytes) -> Source:
    with opening(label):
        return Source(label, _plain_name(name), _DECOMPRESS.get(PurePath(name).suffix.lower(), bytes)(content))
