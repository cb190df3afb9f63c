"""From what the user points at to the bytes of each file."""

import bz2
import gzip
import io
import lzma
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from bs4.dammit import UnicodeDammit

from poe.support.advice import advice
from poe.support.checks import TooLargeError, require_memory

OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
R_FILES = (".rda", ".rdata", ".rds")
ARROW_FILES = (".parquet", ".pq", ".feather", ".arrow", ".arrows", ".ipc")
_TABLES = (
    ".csv",
    ".tsv",
    ".txt",
    ".dat",
    ".xlsx",
    ".jsonl",
    ".ndjson",
    ".json",
    ".npy",
    ".mat",
    *R_FILES,
    *ARROW_FILES,
)
_ARCHIVES = (".zip", ".jrzip", ".jzip")  # The last two are JATOS's.
# JATOS, DataPipe and Hugging Face put these beside the answers.
_DESCRIPTIONS = ("metadata.json", "dataset_description.json", "dataset_info.json", "state.json")
_HIDDEN = (".", "~$", "__MACOSX")
MOST_UNPACKED = 1_000_000_000  # Bytes. That is over 40 million triplets.
_CHUNK = 2**24  # Bytes.


class Source(NamedTuple):
    label: str  # For messages.
    name: PurePath  # Without any suffix of compression.
    content: bytes
    encoding: str | None = None  # If the user gave one.

    @property
    def suffix(self) -> str:
        return self.name.suffix.lower()

    def text(self) -> str:
        text, _ = self.decoded()
        return text

    def decoded(self) -> tuple[str, list[str]]:
        """The text, and a note if it was not UTF-8."""
        require_memory(4.0 * len(self.content), f"Reading {self.label}", "Use a part of it.")
        if self.encoding is None:
            return _guess_text(self.content)
        try:
            text = self.content.decode(self.encoding)
        except (LookupError, ValueError) as error:
            raise ValueError(
                f"{self.label} cannot be read as {self.encoding!r}: {error}."
            ) from None
        return text.removeprefix("\ufeff"), [f"text in {self.encoding}"]


def _guess_text(content: bytes) -> tuple[str, list[str]]:
    guess = UnicodeDammit(content or b"\n", user_encodings=["utf-8", "windows-1252"])
    text = guess.unicode_markup or ""
    if guess.original_encoding in ("utf-8", "ascii"):
        return text, []
    note = f"text taken to be {guess.original_encoding}" + advice(", which {encoding=} overrides")
    return text, [note]


@contextmanager
def opening(label: str) -> Iterator[None]:
    """Name the file when a library fails on it. Damaged files raise errors of every kind."""
    try:
        yield
    except (TooLargeError, ImportError):
        raise
    except RecursionError:
        raise TooLargeError(
            f"{label} nests its values hundreds of levels deep. Save it as a flat table."
        ) from None
    except MemoryError:
        raise TooLargeError(
            f"{label} claims to hold more than fits in memory. It may be damaged."
        ) from None
    except Exception as error:
        cause = str(error).strip().rstrip(".")[:200] or "it is damaged"
        raise ValueError(f"{label} could not be read: {cause}. Export it again.") from error


def require_small(size: float, label: str, limit: int = MOST_UNPACKED) -> None:
    if size > limit:
        raise TooLargeError(
            f"{label} unpacks to over {limit / 1e6:,.0f} MB, which is the limit. "
            "Save its table as a plain CSV file."
        )


def unpacked(content: bytes, opener: Any, label: str) -> bytes:
    """It stops as soon as the limit is passed."""
    result = io.BytesIO()
    with opening(label), opener(io.BytesIO(content)) as stream:
        while chunk := stream.read(_CHUNK):
            require_small(result.tell() + len(chunk), label)
            result.write(chunk)
    return result.getvalue()


def sources(paths: Any, skipped: list[str], encoding: str | None = None) -> Iterator[Source]:
    """Each file under a path or a list of them.

    What a folder or zip holds besides tables is added to ``skipped``.
    """
    if hasattr(paths, "read"):
        raise ValueError("Give a path rather than an open file. Answers may also be a DataFrame.")
    if isinstance(paths, str | os.PathLike):
        paths = [paths]
    for path in map(Path, paths):
        if not path.exists():
            raise FileNotFoundError(f"There is no file or folder called {path}.")
        if path.is_dir():
            yield from _in_folder(path, skipped, encoding)
        elif path.suffix.lower() in _ARCHIVES:
            yield from _zipped(path, skipped, encoding)
        else:
            yield _source(str(path), str(path), _bytes_of(path), encoding)


def only_source(path: Any, encoding: str | None = None) -> Source:
    files = sources(path, [], encoding)
    first = next(files)
    if next(files, None):
        raise ValueError(f"{path} holds several files, where one is expected.")
    return first


def _bytes_of(path: Path) -> bytes:
    require_memory(2.0 * path.stat().st_size, f"Reading {path}", "Use a part of it.")
    return path.read_bytes()


def _in_folder(folder: Path, skipped: list[str], encoding: str | None) -> Iterator[Source]:
    files = [file for file in folder.rglob("*") if file.is_file()]
    sizes = {str(file.relative_to(folder)): file.stat().st_size for file in files}
    for member in _tables(folder, sizes, skipped):
        yield _source(str(folder / member), member, _bytes_of(folder / member), encoding)


def _zipped(path: Path, skipped: list[str], encoding: str | None) -> Iterator[Source]:
    with opening(str(path)):
        archive = zipfile.ZipFile(path)
    with archive:
        entries = {
            entry.filename: entry
            for entry in archive.infolist()
            if not entry.filename.endswith("/")
        }
        sizes = {name: entry.file_size for name, entry in entries.items()}
        members = _tables(path, sizes, skipped)
        require_small(sum(sizes[member] for member in members), str(path))
        total_size = 0
        for member in members:
            if entries[member].flag_bits & 1:
                raise ValueError(
                    f"{path} is encrypted. Unpack it with its password, and give the files."
                )
            with opening(str(path)), archive.open(entries[member]) as stream:
                content = stream.read(sizes[member] + 1)
            source = _source(str(path / member), member, content, encoding)
            total_size += len(source.content)
            require_small(total_size, str(path))
            yield source


def _tables(path: Path, sizes: dict[str, int], skipped: list[str]) -> list[str]:
    """The files of a folder or zip that are to be read. No rule here removes the last table."""
    visible = [name for name in sorted(sizes) if not _is_hidden(name)]
    tables = visible
    if len(visible) > 1:  # A lone file is read whatever its ending.
        tables = [name for name in visible if _plain_name(name).suffix.lower() in _TABLES]
    tables = [name for name in tables if PurePath(name).name not in _DESCRIPTIONS] or tables
    # JATOS has an empty data.txt for someone who left before answering.
    tables = [name for name in tables if sizes[name] or PurePath(name).name != "data.txt"] or tables
    # Beside other tables, R's files are more often a saved analysis than more answers.
    tables = [name for name in tables if _plain_name(name).suffix.lower() not in R_FILES] or tables
    if not tables:
        raise ValueError(f"{path} holds no tables. They should end in {', '.join(_TABLES)}.")
    skipped.extend(sorted(set(visible) - set(tables)))
    return tables


def _is_hidden(name: str) -> bool:
    return any(part.startswith(_HIDDEN) for part in PurePath(name).parts)


def _plain_name(name: str) -> PurePath:
    path = PurePath(name)
    return path.with_suffix("") if path.suffix.lower() in OPENERS else path


def _source(label: str, name: str, content: bytes, encoding: str | None) -> Source:
    opener = OPENERS.get(PurePath(name).suffix.lower())
    if opener:
        content = unpacked(content, opener, label)
    return Source(label, _plain_name(name), content, encoding)
