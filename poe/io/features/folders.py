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
NOUNS = {"images": "image", "text": "text", "audio": "sound"}  # By the kind of input.
_DATA = ("HDF5", "BUFR", "GRIB", "MPEG")  # Pillow recognises these, but cannot draw them.


def endings_of(kind: str) -> Collection[str]:
    if kind == "images":
        return {
            end
            for end, form in Image.registered_extensions().items()
            if form in Image.OPEN and form not in _DATA
        }
    return SOUNDS if kind == "audio" else {".txt"}


def files_of(kind: str, source: Any) -> list[Path]:
    """The visible files of one kind in a folder, or the files in a list."""
    if not isinstance(source, str | os.PathLike):
        return list(map(Path, source))
    if not Path(source).is_dir():
        raise ValueError(f"There is no folder of {NOUNS[kind]}s called {source}.")
    endings = endings_of(kind)
    return [
        path
        for path in sorted(Path(source).iterdir())
        if path.suffix.lower() in endings and path.name[0] != "."
    ]


def named_for(item: Any, named: Mapping[str, Any]) -> Any:
    """What is held under an item's name, or under that name without its folder, or without its ending too."""
    path = PurePosixPath(key(item).replace("\\", "/"))
    is_file = path.suffix.lower() in (*Image.registered_extensions(), *SOUNDS, ".txt")
    return next(
        (
            named[name]
            for name in (key(item), path.name, key(path.stem) if is_file else "")
            if name in named
        ),
        None,
    )


def by_place(kind: str, source: Any, items: np.ndarray) -> dict[int, Any]:
    """Each item's picture or sound, by its position, from a folder of files named for them or a mapping by item."""
    if isinstance(source, Mapping):
        named = {key(name): value for name, value in source.items()}
    else:
        named = {
            key(name): path for path in files_of(kind, source) for name in (path.stem, path.name)
        }
        named |= _in_subfolders(source, items, endings_of(kind))
    found = {place: named_for(item, named) for place, item in enumerate(items)}
    lacking = [items[place] for place, value in found.items() if value is None]
    if len(lacking) == len(items):
        has_ending = PurePosixPath(key(items[0])).suffix.lower() in endings_of(kind)
        example = key(items[0]) + ("" if has_ending else ".wav" if kind == "audio" else ".png")
        remedy = (
            advice(" If the answers number their items, name those with {names}.")
            if key(items[0]).isdecimal()
            else ""
        )
        raise ValueError(
            f"No {NOUNS[kind]} is named for an item. Expected a file such as {example}." + remedy
        )
    if lacking:
        warn(f"No {NOUNS[kind]} for {counted(lacking, 'item')}: {listing(lacking)}.")
    return {place: value for place, value in found.items() if value is not None}


def _in_subfolders(folder: Any, items: np.ndarray, endings: Collection[str]) -> dict[str, Path]:
    """For the items whose names are paths within the folder."""
    paths = {
        name: PurePosixPath(name.replace("\\", "/"))
        for name in map(key, items)
        if {"/", "\\"} & set(name)
    }
    if not paths or not isinstance(folder, str | os.PathLike):
        return {}
    within = {
        PurePosixPath(file.relative_to(folder).as_posix()): file for file in Path(folder).rglob("*")
    }
    return {
        name: within[path]
        for name, path in paths.items()
        if path in within and path.suffix.lower() in endings
    }
