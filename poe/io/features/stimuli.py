"""The items of a study, from a list of names or a folder, and their pictures or sounds as a page holds them."""

import base64
import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from poe.answers import naming
from poe.io.features.folders import SOUNDS, by_place, files_of, named_for
from poe.io.features.images import upright
from poe.io.features.sounds import as_wav, can_read_sounds, excerpt, is_rare_wav, seconds_of
from poe.io.tables.names import read_names
from poe.support.checks import TooLargeError, counted, listing, warn

_FOR_BROWSERS = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp"}
_MOST_BYTES = (
    300_000_000  # As text they grow by a third, and browsers cannot hold a string of over 512 MB.
)
_CLIP_BYTES, _BYTES_A_SECOND = (
    20_000_000,
    10_000,
)  # Of all the sounds in a report, and of an excerpt.
_SHORTEST_CLIP, _LONGEST_CLIP = 2, 30  # Seconds.


class Clips(NamedTuple):
    """What a report can play: a data address by item, and what to tell the reader of any that are cut or left out."""

    addresses: dict[str, str]
    note: str


def read_items(source: Path, known: np.ndarray) -> tuple[list[object], dict[str, Path]]:
    """The items' names, and by name the file of each if ``source`` is a folder. A ``known`` item keeps its name."""
    if not source.is_dir():
        _require_zeros_kept(source, listed := read_names(source).tolist(), known)
        return listed, {}
    if not (files := sorted([*files_of("images", source), *files_of("audio", source)])):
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
    if lost := [
        name
        for name in sorted(listed - answered)
        if name.isdecimal() and str(int(name)) in answered - listed
    ]:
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


def check_sounds(files: Iterable[Path]) -> list[float]:
    """Refuse any sound that is damaged. Return the lengths in seconds of those that could be checked."""
    sounds = [path for path in files if path.suffix.lower() in SOUNDS]
    if sounds and not can_read_sounds():
        warn(
            "The sounds were not checked, so the page may fail to open some. Run: pip install 'poe-embed[audio]'"
        )
        return []
    return [seconds_of(path) for path in sounds if path.suffix.lower() != ".m4a"]


def read_clips(sounds: Any, items: np.ndarray) -> Clips:
    """For a report, from a folder or a mapping by item. A file too large for its share of the page is cut."""
    files = {items[place]: Path(path) for place, path in by_place("audio", sounds, items).items()}
    share = max(_CLIP_BYTES / len(files), _SHORTEST_CLIP * _BYTES_A_SECOND)
    seconds, room, is_cut = min(int(share / _BYTES_A_SECOND), _LONGEST_CLIP), _CLIP_BYTES, False
    addresses: dict[str, str] = {}
    for item, path in files.items():
        is_small = path.is_file() and path.stat().st_size <= share
        if is_small and SOUNDS.get(path.suffix.lower()):
            address = _address(path)
        else:
            address, is_cut = _data_address(excerpt(path, seconds), "audio/mpeg"), True
        if (room := room - len(address) * 3 // 4) < 0 and addresses:
            break
        addresses[naming.key(item)] = address
    note = f"Some sounds are compressed copies, of at most their first {seconds} seconds. " * is_cut
    note += f"The page has room for only the first {len(addresses):,} sounds." * (
        len(addresses) < len(files)
    )
    return Clips(addresses, note.strip())


def _address(path: Path) -> str:
    ending, content = path.suffix.lower(), path.read_bytes()
    if ending in SOUNDS:
        is_playable = SOUNDS[ending] and not (
            ending == ".wav" and can_read_sounds() and is_rare_wav(path)
        )
        kind, content = f"audio/{SOUNDS[ending] or 'wav'}", content if is_playable else as_wav(path)
    else:
        picture, kind = (
            upright(path),
            f"image/{_FOR_BROWSERS.get(ending, 'png')}",
        )  # A damaged one is refused here.
        if ending not in _FOR_BROWSERS:
            picture.save(file := io.BytesIO(), "png")
            content = file.getvalue()
    return _data_address(content, kind)


def _data_address(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
