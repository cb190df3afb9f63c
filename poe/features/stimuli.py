"""The items of a study, from a list of names or a folder of pictures or sounds."""

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np

from poe.answers import naming
from poe.features.images import named_for, picture_files, upright
from poe.support.checks import TooLargeError, counted, listing
from poe.tables.reading import read_names

_SOUNDS = {".wav": "wav", ".mp3": "mpeg", ".ogg": "ogg", ".opus": "ogg", ".flac": "flac", ".m4a": "mp4"}
_FOR_BROWSERS = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp"}
_MOST_BYTES = 300_000_000  # As text they grow by a third, and browsers cannot hold a string of over 512 MB.


def read_items(source: Path, known: np.ndarray) -> tuple[list[object], dict[str, Path]]:
    """The items' names, and by name the file of each if ``source`` is a folder. A ``known`` item keeps its name."""
    if not source.is_dir():
        _require_zeros_kept(source, listed := read_names(source).tolist(), known)
        return listed, {}
    sounds = [path for path in source.iterdir() if path.suffix.lower() in _SOUNDS and path.name[0] != "."]
    if not (files := sorted([*picture_files(source), *sounds])):
        raise ValueError(
            f"{source} holds no pictures or sounds. Give a folder of them, or a file with a name on each line."
        )
    stems = [naming.key(path.stem) for path in files]
    if (
        twice := [path.name for path, stem in zip(files, stems) if stems.count(stem) > 1]
        if len(set(stems)) < len(stems)
        else []
    ):
        raise ValueError(
            f"In {source}, some files differ only in their endings: {listing(twice)}. Rename or remove one."
        )
    _require_zeros_kept(source, stems, known)
    by_name = dict(zip(stems, files)) | {naming.key(path.name): path for path in files}
    found = {naming.key(item): named_for(item, by_name) for item in known}
    if lacking := [item for item, path in found.items() if path is None]:
        raise ValueError(
            f"{source} has no file for {counted(lacking, 'item')} of the answers: {listing(lacking)}. Add them."
        )
    names = {path: name for name, path in found.items()}
    found |= {stem: path for stem, path in zip(stems, files) if path not in names}
    return naming.encode(np.array(list(found), dtype=object))[0].tolist(), found


def _require_zeros_kept(source: Path, names: list[Any], known: np.ndarray) -> None:
    listed, answered = set(map(naming.key, names)), set(map(naming.key, known))
    if lost := [name for name in sorted(listed - answered) if name.isdecimal() and str(int(name)) in answered - listed]:
        raise ValueError(
            f"{source} has {listing(lost)}, which the answers name without their leading zeros. A spreadsheet may have "
            "dropped those. Import its columns as text, or name the items without the zeros."
        )


def as_addresses(files: dict[str, Path]) -> dict[str, str]:
    """By name, each file as a data address. It is not compressed or resized, since raters must get the real thing."""
    if (size := sum(path.stat().st_size for path in files.values())) > _MOST_BYTES:
        raise TooLargeError(
            f"The stimuli take {size / 1e6:,.0f} MB, and one page can hold {_MOST_BYTES / 1e6:,.0f}. Make them smaller."
        )
    return {name: _address(path) for name, path in files.items()}


def _address(path: Path) -> str:
    ending, content = path.suffix.lower(), path.read_bytes()
    if ending in _SOUNDS:
        kind = f"audio/{_SOUNDS[ending]}"
    else:
        picture, kind = upright(path), f"image/{_FOR_BROWSERS.get(ending, 'png')}"  # A damaged one is refused here.
        if ending not in _FOR_BROWSERS:
            picture.save(file := io.BytesIO(), "png")
            content = file.getvalue()
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
