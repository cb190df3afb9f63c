"""Folders of pictures, sounds or texts, whose files are named for items."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from PIL import Image

from poe.answers.naming import key
from poe.support.advice import advice
from poe.support.checks import counted, listing, warn

# By ending, the type under which browsers play a sound, or None if most do not.
SOUNDS = {
    ".wav": "wav",
    ".mp3": "mpeg",
    ".ogg": "ogg",
    ".oga": "ogg",
    ".opus": "ogg",
    ".flac": "flac",
    ".m4a": "mp4",
    ".aiff": None,
    ".aif": None,
    ".aifc": None,
}
# By the kind of input, what one of them is called.
NOUNS = {"images": "image", "text": "text", "audio": "sound"}
# Pillow recognises these formats, but cannot draw them.
_NOT_PICTURES = ("HDF5", "BUFR", "GRIB", "MPEG")


def endings_of(kind: str) -> Collection[str]:
    if kind == "images":
        formats = Image.registered_extensions()  # This also fills Image.OPEN.
        drawable = set(Image.OPEN) - set(_NOT_PICTURES)
        return {ending for ending, name in formats.items() if name in drawable}
    return SOUNDS if kind == "audio" else {".txt"}


def is_hidden(path: Path) -> bool:
    return path.name.startswith(".")


def files_of(kind: str, source: Any) -> list[Path]:
    """The visible files of one kind in a folder, or the files in a list."""
    if not isinstance(source, str | os.PathLike):
        return [Path(file) for file in source]
    if not Path(source).is_dir():
        raise ValueError(f"There is no folder of {NOUNS[kind]}s called {source}.")
    endings = endings_of(kind)
    paths = sorted(Path(source).iterdir())
    return [path for path in paths if path.suffix.lower() in endings and not is_hidden(path)]


def named_for(item: Any, by_name: Mapping[str, Any]) -> Any:
    """What is held under an item's name, or None.

    The name is tried whole, then without its folder, and then without its ending too.
    """
    path = _as_path(key(item))
    is_file = path.suffix.lower() in (*Image.registered_extensions(), *SOUNDS, ".txt")
    stem = key(path.stem) if is_file else ""
    for name in (key(item), path.name, stem):
        if name in by_name:
            return by_name[name]
    return None


def by_position(kind: str, source: Any, items: np.ndarray) -> dict[int, Any]:
    """Each item's picture or sound, under the item's position.

    ``source`` is a folder of files that are named for the items, or a mapping by item.
    """
    by_name = _by_name(kind, source, items)
    stimuli = {}
    lacking = []
    for position, item in enumerate(items):
        stimulus = named_for(item, by_name)
        if stimulus is None:
            lacking.append(item)
        else:
            stimuli[position] = stimulus
    if not stimuli:
        raise _none_named(kind, key(items[0]))
    if lacking:
        warn(f"No {NOUNS[kind]} for {counted(lacking, 'item')}: {listing(lacking)}.")
    return stimuli


def _by_name(kind: str, source: Any, items: np.ndarray) -> dict[str, Any]:
    """Each picture or sound, under every name that an item may have for it."""
    if isinstance(source, Mapping):
        return {key(name): stimulus for name, stimulus in source.items()}
    files = {}
    for path in files_of(kind, source):
        files[key(path.stem)] = path
        files[key(path.name)] = path
    if isinstance(source, str | os.PathLike):
        files |= _in_subfolders(Path(source), items, endings_of(kind))
    return files


def _in_subfolders(folder: Path, items: np.ndarray, endings: Collection[str]) -> dict[str, Path]:
    """The files of the items whose names are paths within the folder."""
    paths = {name: _as_path(name) for name in map(key, items) if "/" in name or "\\" in name}
    if not paths:
        return {}
    files = {PurePosixPath(file.relative_to(folder).as_posix()): file for file in folder.rglob("*")}
    return {
        name: files[path]
        for name, path in paths.items()
        if path in files and path.suffix.lower() in endings
    }


def _as_path(name: str) -> PurePosixPath:
    """An item's name as a path, which may have been written on Windows."""
    return PurePosixPath(name.replace("\\", "/"))


def _none_named(kind: str, first_item: str) -> ValueError:
    example = first_item
    if PurePosixPath(first_item).suffix.lower() not in endings_of(kind):
        example += ".wav" if kind == "audio" else ".png"
    message = f"No {NOUNS[kind]} is named for an item. Expected a file such as {example}."
    if first_item.isdecimal():
        message += advice(" If the answers number their items, name those with {names}.")
    return ValueError(message)
