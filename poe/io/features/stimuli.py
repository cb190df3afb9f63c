"""The items of a study, from a list or a folder, and their pictures or sounds for a page."""

import base64
import io
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from poe.answers import naming
from poe.io.features.folders import SOUNDS, by_position, files_of, named_for
from poe.io.features.images import ValueRanges, upright, value_ranges
from poe.io.features.sounds import as_wav, can_read_sounds, excerpt, for_browsers, seconds_of
from poe.io.tables.names import read_names
from poe.support.checks import TooLargeError, counted, listing, warn

# By ending, the types of picture that every browser shows.
_FOR_BROWSERS = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp"}
# As text the stimuli grow by a third, and browsers cannot hold a string of over 512 MB.
_MOST_BYTES = 300_000_000
_CLIP_BYTES = 20_000_000  # Of all the sounds in a report.
_BYTES_A_SECOND = 10_000  # Of an excerpt.
_SHORTEST_CLIP = 2  # Seconds.
_LONGEST_CLIP = 30  # Seconds.


class StudyItems(NamedTuple):
    """The items' names, and by name the file of each if they came from a folder."""

    names: list[object]
    files: dict[str, Path]


class Clips(NamedTuple):
    """What a report can play, as a data address by item. The note tells of any cut or left out."""

    addresses: dict[str, str]
    note: str


def read_items(source: Path, known: np.ndarray) -> StudyItems:
    """From a folder of stimuli or a file of names. A ``known`` item keeps its name."""
    if not source.is_dir():
        names = read_names(source).tolist()
        _require_zeros_kept(source, names, known)
        return StudyItems(names, files={})

    by_stem = _stimuli_by_stem(source)
    _require_zeros_kept(source, list(by_stem), known)
    by_name = by_stem | {naming.key(path.name): path for path in by_stem.values()}
    files = {naming.key(item): named_for(item, by_name) for item in known}
    lacking = [item for item, path in files.items() if path is None]
    if lacking:
        raise ValueError(
            f"{source} has no file for {counted(lacking, 'item')} of the answers: "
            f"{listing(lacking)}. Add them."
        )
    taken = set(files.values())
    files |= {stem: path for stem, path in by_stem.items() if path not in taken}
    items, _ = naming.encode(np.array(list(files), dtype=object))
    return StudyItems(items.tolist(), files)


def _stimuli_by_stem(folder: Path) -> dict[str, Path]:
    files = sorted(files_of("images", folder) + files_of("audio", folder))
    if not files:
        raise ValueError(
            f"{folder} holds no pictures or sounds. "
            "Give a folder of them, or a file with a name on each line."
        )
    stems = [naming.key(path.stem) for path in files]
    counts = Counter(stems)
    clashing = [path.name for path, stem in zip(files, stems) if counts[stem] > 1]
    if clashing:
        raise ValueError(
            f"In {folder}, some files differ only in their endings: {listing(clashing)}. "
            "Rename or remove one."
        )
    return dict(zip(stems, files))


def _require_zeros_kept(source: Path, names: list[Any], known: np.ndarray) -> None:
    listed = set(map(naming.key, names))
    answered = set(map(naming.key, known))
    only_answered = answered - listed
    numbers = [name for name in sorted(listed - answered) if name.isdecimal()]
    shortened = [name for name in numbers if str(int(name)) in only_answered]
    if shortened:
        raise ValueError(
            f"{source} has {listing(shortened)}, which the answers name without their leading "
            "zeros. A spreadsheet may have dropped those. Import its columns as text, or name the "
            "items without the zeros."
        )


def as_addresses(files: dict[str, Path]) -> dict[str, str]:
    """By name, each file as a data address.

    Nothing is compressed or resized, since raters must get the real thing.
    """
    size = sum(path.stat().st_size for path in files.values())
    if size > _MOST_BYTES:
        raise TooLargeError(
            f"The stimuli take {size / 1e6:,.0f} MB, and one page can hold "
            f"{_MOST_BYTES / 1e6:,.0f}. Make them smaller."
        )
    ranges = value_ranges(path for path in files.values() if not _is_sound(path))
    return {
        name: _sound_address(path) if _is_sound(path) else _picture_address(path, ranges)
        for name, path in files.items()
    }


def check_sounds(files: Iterable[Path]) -> list[float]:
    """Refuse any damaged sound. Return the lengths in seconds of those that could be checked."""
    sounds = [path for path in files if _is_sound(path)]
    if sounds and not can_read_sounds():
        warn(
            "The sounds were not checked, so the page may fail to open some. "
            "Run: pip install 'poe-embed[audio]'"
        )
        return []
    return [seconds_of(path) for path in sounds if path.suffix.lower() != ".m4a"]


def read_clips(sounds: Any, items: np.ndarray) -> Clips:
    """For a report, from a folder or a mapping by item. A file too large for its share is cut."""
    paths = by_position("audio", sounds, items)
    files = {items[position]: Path(path) for position, path in paths.items()}
    share = max(_CLIP_BYTES / len(files), _SHORTEST_CLIP * _BYTES_A_SECOND)
    seconds = min(int(share / _BYTES_A_SECOND), _LONGEST_CLIP)

    addresses: dict[str, str] = {}
    room = _CLIP_BYTES
    some_are_cut = False
    for item, path in files.items():
        is_small = path.is_file() and path.stat().st_size <= share
        if is_small and SOUNDS.get(path.suffix.lower()):
            address = _sound_address(path)
        else:
            address = _data_address(excerpt(path, seconds), "audio/mpeg")
            some_are_cut = True
        room -= len(address) * 3 // 4  # Four characters hold three bytes.
        if room < 0 and addresses:
            break
        addresses[naming.key(item)] = address

    notes = []
    if some_are_cut:
        notes.append(
            f"Some sounds are compressed copies, of at most their first {seconds} seconds."
        )
    if len(addresses) < len(files):
        notes.append(f"The page has room for only the first {len(addresses):,} sounds.")
    return Clips(addresses, " ".join(notes))


def _is_sound(path: Path) -> bool:
    return path.suffix.lower() in SOUNDS


def _sound_address(path: Path) -> str:
    media_type = SOUNDS[path.suffix.lower()]
    if media_type:
        content = for_browsers(path) if can_read_sounds() else path.read_bytes()
        if content is not None:
            return _data_address(content, f"audio/{media_type}")
    return _data_address(as_wav(path), "audio/wav")


def _picture_address(path: Path, ranges: ValueRanges) -> str:
    ending = path.suffix.lower()
    picture = upright(path, ranges)  # A damaged one is refused here.
    if ending in _FOR_BROWSERS:
        return _data_address(path.read_bytes(), f"image/{_FOR_BROWSERS[ending]}")
    file = io.BytesIO()
    picture.save(file, "png")
    return _data_address(file.getvalue(), "image/png")


def _data_address(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
