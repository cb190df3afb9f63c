"""From what the user points at to the bytes of each file."""

import bz2
import gzip
import io
import lzma
import os
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from bs4.dammit import UnicodeDammit

from poe.io.tables.downloads import are_by_products
from poe.support.advice import advice
from poe.support.checks import TooLargeError, listing, require_memory

OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
R_FILES = (".rda", ".rdata", ".rds")
ARROW_FILES = (".parquet", ".pq", ".feather", ".arrow", ".arrows", ".ipc")
JSON_FILES = (".jsonl", ".ndjson", ".json")
_TABLES = (
    ".csv",
    ".tsv",
    ".tab",
    ".txt",
    ".dat",
    ".xlsx",
    ".xlsm",
    *JSON_FILES,
    ".npy",
    ".mat",
    *R_FILES,
    *ARROW_FILES,
)
ARCHIVES = (".zip", ".jrzip", ".jzip")  # The last two are JATOS's.
# These may well hold answers, but cannot be opened.
_CLOSED = (".xls", ".ods", ".numbers", ".tar", ".tgz", ".7z", ".rar")
_MOST_NESTED = 4  # Archives, each inside the last.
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
        text, notes = self._as_stated(self.encoding) if self.encoding else _guess_text(self.content)
        # Files that were joined each start with a byte-order mark.
        return text.removeprefix("\ufeff").replace("\n\ufeff", "\n"), notes

    def _as_stated(self, encoding: str) -> tuple[str, list[str]]:
        try:
            return self.content.decode(encoding), [f"text in {encoding}"]
        except (LookupError, ValueError) as error:
            raise ValueError(f"{self.label} cannot be read as {encoding!r}: {error}.") from None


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
    """Each file under a path or a list of them, with those in any archive.

    The names of the files that are not read are added to ``skipped``.
    """
    if hasattr(paths, "read"):
        raise ValueError("Give a path rather than an open file. Answers may also be a DataFrame.")
    if isinstance(paths, str | os.PathLike):
        paths = [paths]
    paths = [Path(path) for path in paths]
    chosen = set(_choose(paths, skipped))
    for path in paths:
        for file, read in _walk(path):
            if file in chosen:
                yield Source(file.label, plain_name(file.name), read(), encoding)


def holds_several(paths: Any) -> bool:
    """Whether it is a folder, an archive or a list of several paths."""
    if isinstance(paths, list):
        return len(paths) > 1 or any(map(holds_several, paths))
    path = str(paths)
    return Path(path).is_dir() or plain_name(path).suffix.lower() in ARCHIVES


def files_with_tables(folder: Path, skipped: list[str]) -> list[Path]:
    """The tables and archives in a folder from which ``sources`` reads, in its order."""
    return list(dict.fromkeys(file.on_disk for file in _choose([folder], skipped)))


def only_source(path: Any, encoding: str | None = None) -> Source:
    files = sources(path, [], encoding)
    first = next(files)
    if next(files, None):
        raise ValueError(f"{path} holds several files, where one is expected.")
    return first


def plain_name(name: str) -> PurePath:
    """Without any suffix of compression."""
    path = PurePath(name)
    return path.with_suffix("") if path.suffix.lower() in OPENERS else path


class _File(NamedTuple):
    label: str
    name: str  # From the folder or archive that was given.
    size: int
    on_disk: Path  # The file itself, or the outermost archive that holds it.

    @property
    def suffix(self) -> str:
        return plain_name(self.name).suffix.lower()

    @property
    def is_archived(self) -> bool:
        return self.label != str(self.on_disk)


# Each file comes with a function that gives its bytes, until the walk moves on.
_Walk = Iterator[tuple[_File, Callable[[], bytes]]]


def _choose(paths: list[Path], skipped: list[str]) -> list[_File]:
    """The files that are to be read. No rule here removes the last table."""
    found = [[file for file, _ in _walk(path)] for path in paths]
    tables = [table for path, files in zip(paths, found) for table in _tables(path, files)]
    are_extra = are_by_products([plain_name(table.label) for table in tables])
    tables = [table for table, is_extra in zip(tables, are_extra) if not is_extra] or tables
    # JATOS has an empty data.txt for someone who left before answering.
    tables = [file for file in tables if file.size or Path(file.name).name != "data.txt"] or tables

    sizes: Counter[Path] = Counter()
    for table in tables:
        if table.is_archived:
            sizes[table.on_disk] += table.size
    for archive, size in sizes.items():
        require_small(size, str(archive))
    chosen = set(tables)
    skipped.extend(file.name for files in found for file in files if file not in chosen)
    return tables


def _tables(path: Path, files: list[_File]) -> list[_File]:
    tables = files
    if len(files) > 1:  # A lone file is read whatever its ending.
        tables = [file for file in files if file.suffix in _TABLES]
        _refuse_closed_files(path, files, tables)
    # Beside other tables, R's files are more often a saved analysis than more answers.
    tables = [table for table in tables if table.suffix not in R_FILES] or tables
    if not tables:
        raise ValueError(f"{path} holds no tables. They should end in {', '.join(_TABLES)}.")
    return tables


def _refuse_closed_files(path: Path, files: list[_File], tables: list[_File]) -> None:
    """One is passed over if a table or a folder has its name, and so was made from it."""
    closed = [file for file in files if file.suffix in _CLOSED]
    if not closed:
        return
    opened = {plain_name(table.name).stem for table in tables}
    opened |= {folder for file in files for folder in PurePath(file.name).parts[:-1]}
    unread = [file.name for file in closed if plain_name(file.name).stem not in opened]
    if unread:
        raise ValueError(
            f"{path} holds {listing(unread)}, which may have answers but cannot be opened. Save a "
            "workbook as CSV or XLSX, and unpack an archive into a folder, under the same name. "
            "If it has no answers, move it away."
        )


def _walk(path: Path) -> _Walk:
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder called {path}.")
    if not path.is_dir():
        yield from _on_disk(path, str(path), folder="")
        return
    names = [str(file.relative_to(path)) for file in path.rglob("*") if file.is_file()]
    for name in sorted(names):
        if not _is_hidden(name):
            yield from _on_disk(path / name, name, folder=f"{name}/")


def _on_disk(path: Path, name: str, folder: str) -> _Walk:
    """If it is an archive, the names of its files start with ``folder``."""
    file = _File(str(path), name, path.stat().st_size, path)
    if path.suffix.lower() in ARCHIVES:
        yield from _Archive(path).walk(path, file.label, folder)
    elif file.suffix in ARCHIVES:
        yield from _Archive(path).walk(io.BytesIO(_bytes_of(path)), file.label, folder)
    else:
        yield file, partial(_bytes_of, path)


@dataclass
class _Archive:
    """A zip on the disk. All that is unpacked from it, at any depth, counts towards one limit."""

    path: Path
    n_unpacked: int = 0

    def walk(self, content: Path | io.BytesIO, label: str, folder: str, depth: int = 1) -> _Walk:
        if depth > _MOST_NESTED:
            raise TooLargeError(
                f"{self.path} nests archives more than {_MOST_NESTED} deep, which is the limit. "
                "Unpack it, and give the folder."
            )
        with opening(label):
            archive = zipfile.ZipFile(content)
        with archive:
            for entry in sorted(archive.infolist(), key=lambda entry: entry.filename):
                if entry.filename.endswith("/") or _is_hidden(entry.filename):
                    continue
                inner_label = str(Path(label, entry.filename.lstrip("/")))
                file = _File(inner_label, folder + entry.filename, entry.file_size, self.path)
                read = partial(self._read, archive, entry, inner_label)
                if file.suffix in ARCHIVES:
                    inner = io.BytesIO(read())
                    yield from self.walk(inner, inner_label, f"{file.name}/", depth + 1)
                else:
                    yield file, read

    def _read(self, archive: zipfile.ZipFile, entry: zipfile.ZipInfo, label: str) -> bytes:
        if entry.flag_bits & 1:
            raise ValueError(
                f"{self.path} is encrypted. Unpack it with its password, and give the files."
            )
        require_small(self.n_unpacked + entry.file_size, str(self.path))
        with opening(label), archive.open(entry) as stream:
            content = stream.read(entry.file_size + 1)
        content = _decompressed(content, label)
        self.n_unpacked += len(content)
        require_small(self.n_unpacked, str(self.path))
        return content


def _bytes_of(path: Path) -> bytes:
    require_memory(2.0 * path.stat().st_size, f"Reading {path}", "Use a part of it.")
    return _decompressed(path.read_bytes(), str(path))


def _decompressed(content: bytes, label: str) -> bytes:
    opener = OPENERS.get(PurePath(label).suffix.lower())
    return unpacked(content, opener, label) if opener else content


def _is_hidden(name: str) -> bool:
    return any(part.startswith(_HIDDEN) for part in PurePath(name).parts)
