"""Compare the length that a sound's header states with what its file holds.

libsndfile believes the header, or guesses if there is none, and drops the rest in silence. So a
file that was streamed, or joined from several, is first put into a form that it reads whole.
"""

import itertools
import mmap
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

Content = bytes | mmap.mmap

_TOLERANCE = 0.01  # The share by which a stated length may be off.
_UNKNOWN_SIZE = 0x7F000000  # A program that writes to a pipe declares a size above this, or 0.
_MOST_JUNK = 1024  # Bytes that belong to nothing, such as an old tag.
_LONGEST_LEAD = 2**16  # The bytes in which a decoder looks for the first frame of an MP3.
_MP3_IN_WAV = b"\x55\0"  # The code of that format.
_CHUNK_NAME = re.compile(rb"[ -~]{4}")
_FLAC_START = re.compile(rb"fLaC[\0\x80]\0\0\x22")
_OGG_PAGE = re.compile(rb"OggS\0(?:(?P<first>[\x02\x06])|[\0\x01\x04\x05])")

# An MP3 frame's header, or a tag that may lie between two frames. Only layer III is matched.
_FRAME_OR_TAG = re.compile(
    rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb][\x10-\xeb].|ID3[\2-\4]\0.[\0-\x7f]{4}", re.DOTALL
)
# By the index in a frame's header, in kbit/s.
_BIT_RATES_OF_MPEG_1 = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
_LATER_BIT_RATES = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_MPEG_1 = 3
# By the version and the index in a frame's header.
_RATES = {
    _MPEG_1: (44_100, 48_000, 32_000),
    2: (22_050, 24_000, 16_000),
    0: (11_025, 12_000, 8000),
}


class DamagedSoundError(ValueError):
    """Its message is the cause alone."""


def whole_parts(content: Content) -> list[bytes]:
    """Files that hold all of this sound in turn, or none if it is read whole as it is."""
    start = content[:12]
    if start.endswith((b"WAVE", b"AIFF", b"AIFC")):
        return _of_chunks(content)
    if start.startswith(b"OggS"):
        return _split(content, list(_ogg_links(content)))
    if start.startswith(b"fLaC"):
        return _split(content, [match.start() for match in _FLAC_START.finditer(content)])
    return [] if start[4:8] == b"ftyp" else _of_mp3(content)  # That mark is M4A's.


def require_whole(held: int, stated: int) -> None:
    if held < (1 - _TOLERANCE) * stated:
        raise DamagedSoundError("it is cut short")


def _split(content: Content, starts: list[int]) -> list[bytes]:
    if len(starts) < 2:
        return []
    return [content[start:end] for start, end in itertools.pairwise([*starts, len(content)])]


def _ogg_links(content: Content) -> Iterator[int]:
    """Where each recording starts. Its streams' first pages all come before its other pages."""
    was_first = False
    for page in _OGG_PAGE.finditer(content):
        is_first = page["first"] is not None
        if is_first and not was_first:
            yield page.start()
        was_first = is_first


def _of_chunks(content: Content) -> list[bytes]:
    """WAV and AIFF are named chunks, each with its size. One of them holds the samples."""
    order: Literal["big", "little"] = "big" if content[:4] in (b"FORM", b"RIFX") else "little"
    holds_mp3 = False
    start = 12
    while start + 8 <= len(content):
        name = content[start : start + 4]
        size = int.from_bytes(content[start + 4 : start + 8], order)
        start += 8
        if name in (b"data", b"SSND"):
            break
        if name == b"fmt ":
            holds_mp3 = content[start : start + 2] == _MP3_IN_WAV
        start += size + size % 2
    else:
        return []

    held = len(content) - start
    if content[:4] == b"RF64":  # It keeps its sizes in its first chunk.
        require_whole(held, int.from_bytes(content[28:36], order))
    elif size == 0 and name == b"data" and not _is_other_chunk(content, start, order):
        stated = min(held, 2**32 - 1).to_bytes(4, order)
        return [content[: start - 4] + stated + content[start:]]
    elif 0 < size < _UNKNOWN_SIZE:
        require_whole(held, size)
        is_much_left = held - size > max(_MOST_JUNK, _TOLERANCE * size)
        if is_much_left and not _is_other_chunk(content, start + size, order):
            raise DamagedSoundError("it holds more than its header says")
    return _of_mp3(content[start : start + size]) if holds_mp3 else []


def _is_other_chunk(content: Content, start: int, order: Literal["big", "little"]) -> bool:
    """Whether a tag, a chunk or mere zeros follow the samples, rather than more sound."""
    if content[start : start + 1] == b"\0":  # A chunk of odd size is padded.
        start += 1
    name = content[start : start + 4]
    size = int.from_bytes(content[start + 4 : start + 8], order)
    if name in (b"RIFF", b"FORM"):
        return False
    if name.startswith((b"ID3", b"APET")):
        return True
    if _CHUNK_NAME.fullmatch(name):
        return size <= len(content) - start
    return re.compile(rb"[^\0]").search(content, start) is None


class _Frame(NamedTuple):
    """Some hundredths of a second of MP3."""

    start: int
    size: int
    rate: int
    is_mono: bool
    side_size: int  # Of the header and the side information, which a length header follows.

    @property
    def end(self) -> int:
        return self.start + self.size


def _of_mp3(content: Content) -> list[bytes]:
    """One file whose length header counts every frame."""
    frames = list(_frames(content))
    audio = [frame for frame in frames if _stated_count(content, frame) is None]
    if not audio:
        return []
    stated = sum(_stated_count(content, frame) or 0 for frame in frames)
    require_whole(len(audio) + 1, stated)  # Some encoders count the length header's own frame.
    if len({(frame.rate, frame.is_mono) for frame in audio}) > 1:
        raise DamagedSoundError("its rate or its number of channels changes")
    if (_stated_count(content, frames[0]) or 0) >= len(audio):
        return []
    pieces = [content[frame.start : frame.end] for frame in audio]
    return [_length_header(pieces[0], len(audio)) + b"".join(pieces)]


def _frames(content: Content) -> Iterator[_Frame]:
    """The whole ones. A file of another format has none."""
    position = 0
    expected = None  # Where the next frame starts, if nothing lies between.
    latest = _LONGEST_LEAD  # Where it must start at the latest.
    while match := _FRAME_OR_TAG.search(content, position):
        if expected is None and match.start() > latest:
            return
        if match[0].startswith(b"ID3"):
            position = match.end() + _tag_size(match[0])
            latest = position + _LONGEST_LEAD
            continue
        frame = _described(match[0], match.start())
        if not frame or not (frame.start == expected or _starts_a_run(content, frame)):
            position = match.start() + 1
            continue
        if frame.start > latest:
            raise DamagedSoundError("it is damaged")
        if frame.end > len(content):
            return
        yield frame
        position = frame.end
        expected = frame.end
        latest = frame.end + _MOST_JUNK


def _starts_a_run(content: Content, frame: _Frame) -> bool:
    """Other bytes look like one frame's header by chance, but not like three in a row."""
    second = _frame_at(content, frame.end)
    third = _frame_at(content, second.end) if second else None
    return third is not None and third.rate == frame.rate


def _frame_at(content: Content, start: int) -> _Frame | None:
    match = _FRAME_OR_TAG.match(content, start)
    if not match or match[0].startswith(b"ID3"):
        return None
    return _described(match[0], start)


def _described(header: bytes, start: int) -> _Frame | None:
    version = header[1] >> 3 & 3
    rate_index = header[2] >> 2 & 3
    if rate_index == 3:
        return None
    rate = _RATES[version][rate_index]
    padding = header[2] >> 1 & 1
    is_mono = header[3] >> 6 == 3
    if version == _MPEG_1:
        size = 144_000 * _BIT_RATES_OF_MPEG_1[header[2] >> 4] // rate
        side_size = 21 if is_mono else 36
    else:
        size = 72_000 * _LATER_BIT_RATES[header[2] >> 4] // rate
        side_size = 13 if is_mono else 21
    return _Frame(start, size + padding, rate, is_mono, side_size)


def _tag_size(header: bytes) -> int:
    """Its last four bytes hold seven bits each."""
    return sum(byte << shift for byte, shift in zip(header[-4:], (21, 14, 7, 0)))


def _stated_count(content: Content, frame: _Frame) -> int | None:
    """The number of frames that a length header states, or None if this frame is not one."""
    start = frame.start + frame.side_size
    if content[start : start + 4] not in (b"Xing", b"Info"):
        return None
    has_count = content[start + 7] & 1
    return int.from_bytes(content[start + 8 : start + 12], "big") if has_count else 0


def _length_header(first: bytes, n_frames: int) -> bytes:
    """A frame like the first, but with no checksum, and with a bit rate that leaves it room."""
    header = bytes([first[0], first[1] | 1, 0x90 | first[2] & 0x0C, first[3]])
    frame = _described(header, 0)
    assert frame is not None
    count = b"Xing\0\0\0\1" + n_frames.to_bytes(4, "big")
    return (header.ljust(frame.side_size, b"\0") + count).ljust(frame.size, b"\0")
