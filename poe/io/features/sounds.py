"""Sounds, read a piece at a time, as one channel at any rate."""

import importlib.util
import io
import itertools
import math
import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from poe.io.features.sound_lengths import DamagedSoundError, require_whole, whole_parts
from poe.support.files import PathLike

_SILENT = 1e-4  # Of full scale. The dither of a silent 16-bit file stays below it.
_UNKNOWN_LENGTH = 2**63 - 1  # libsndfile's number of frames for a stream.
_BLOCK_SECONDS = 10
_EXCERPT_RATE = 44_100
_EXCERPT_COMPRESSION = 0.88  # This gives 64 kbit/s.
# Every browser plays a WAV file of these formats and samples.
_COMMON_FORMATS = ("WAV", "WAVEX")
_COMMON_SAMPLES = ("PCM_U8", "PCM_16", "PCM_24", "FLOAT")


class _SoundBlock(NamedTuple):
    """Some seconds of a file, at the file's own rate."""

    samples: np.ndarray
    rate: int


def read_sound(
    path: PathLike, rate: int, seconds: float, *, allow_silence: bool = False
) -> Iterator[np.ndarray]:
    """Consecutive pieces of so many seconds at ``rate``. The last may be shorter."""
    size = round(rate * seconds)
    unread = np.zeros(0)
    for samples in _resampled(path, rate, allow_silence):
        unread = np.concatenate([unread, samples])
        while len(unread) >= size:
            yield unread[:size]
            unread = unread[size:]
    if len(unread):
        yield unread


def excerpt(path: PathLike, seconds: float) -> bytes:
    """The start of a sound as MP3, which every browser plays. It takes under 10 kB a second."""
    start = next(read_sound(path, _EXCERPT_RATE, seconds, allow_silence=True))
    file = io.BytesIO()
    _soundfile().write(
        file,
        start.clip(-1, 1),
        _EXCERPT_RATE,
        format="MP3",
        bitrate_mode="CONSTANT",
        compression_level=_EXCERPT_COMPRESSION,
    )
    return file.getvalue()


def as_wav(path: PathLike) -> bytes:
    """The same samples and channels, in a format that browsers play."""
    blocks = list(_blocks(path))
    samples = np.concatenate([block.samples for block in blocks])
    file = io.BytesIO()
    _soundfile().write(file, samples, blocks[0].rate, "PCM_24", format="WAV")
    return file.getvalue()


def can_read_sounds() -> bool:
    return importlib.util.find_spec("soundfile") is not None


def seconds_of(path: PathLike) -> float:
    """The whole file is read, so a damaged one is refused."""
    return sum(len(block.samples) / block.rate for block in _blocks(path))


def for_browsers(path: PathLike) -> bytes | None:
    """The file, with its true length in its header. None if some browsers could not play that."""
    if Path(path).suffix.lower() == ".wav" and _is_rare_wav(path):
        return None
    with _naming(path):
        parts = _repaired(path) or [Path(path).read_bytes()]
    return parts[0] if len(parts) == 1 else None


def _is_rare_wav(path: PathLike) -> bool:
    """Whether its samples are in a form that some browsers cannot play, as 64 bits or ADPCM are."""
    soundfile = _soundfile()
    try:
        header = soundfile.info(path)
    except soundfile.LibsndfileError:
        return True
    return header.format not in _COMMON_FORMATS or header.subtype not in _COMMON_SAMPLES


def _resampled(path: PathLike, rate: int, allow_silence: bool) -> Iterator[np.ndarray]:
    """Each block is filtered between a second of each neighbour, so that no seam is heard."""
    from scipy.signal import resample_poly

    mono_blocks = (_SoundBlock(_mono(block.samples), block.rate) for block in _blocks(path))
    end = _SoundBlock(np.zeros(0), rate)
    second_before = np.zeros(0)
    loudest = 0.0
    for block, following in itertools.pairwise(itertools.chain(mono_blocks, [end])):
        loudest = max(loudest, np.ptp(block.samples) / 2)
        second_after = following.samples[: block.rate]
        resampled = resample_poly(
            np.concatenate([second_before, block.samples, second_after]), rate, block.rate
        )
        start = rate if len(second_before) else 0
        length = math.ceil(len(block.samples) * rate / block.rate)
        yield resampled[start : start + length]
        second_before = block.samples[-block.rate :]
    if loudest < _SILENT and not allow_silence:
        raise ValueError(
            f"{path} is silent: it stays below -80 dB of full scale. "
            "Export it louder, or leave it out."
        )


def _mono(samples: np.ndarray) -> np.ndarray:
    """The mean of the channels, or the loudest one if they are out of phase and would cancel."""
    mean = samples.mean(axis=1)
    powers = samples.var(axis=0)
    power_if_unrelated = powers.mean() / len(powers)
    if mean.var() >= 0.25 * power_if_unrelated:
        return mean
    return samples[:, powers.argmax()]


def _blocks(path: PathLike) -> Iterator[_SoundBlock]:
    """The whole file in turn, with samples as (frames, channels). Only the last block is short."""
    if not Path(path).is_file():
        raise ValueError(f"There is no sound file called {path}.")
    with _naming(path):
        pieces = _pieces(path)
        first = next(pieces, None)
        if first is None:
            raise DamagedSoundError("it holds no samples")
        unread, rate = first
        size = _BLOCK_SECONDS * rate
        for piece in pieces:
            if piece.rate != rate or piece.samples.shape[1] != unread.shape[1]:
                raise DamagedSoundError("its rate or its number of channels changes")
            unread = np.concatenate([unread, piece.samples])
            if len(unread) > size:
                yield _SoundBlock(unread[:size], rate)
                unread = unread[size:]
        yield _SoundBlock(unread, rate)


def _pieces(path: PathLike) -> Iterator[_SoundBlock]:
    """Of each recording in the file in turn."""
    sources: list[Any] = [io.BytesIO(part) for part in _repaired(path)] or [path]
    for source in sources:
        with _soundfile().SoundFile(source) as file:
            # soundfile would seek after each read, which fails in a FLAC file of unknown length.
            file.seekable = lambda: False
            yield from _checked_pieces(file)


def _repaired(path: PathLike) -> list[bytes]:
    if not Path(path).stat().st_size:
        return []
    with (
        Path(path).open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        return whole_parts(content)


def _checked_pieces(file: Any) -> Iterator[_SoundBlock]:
    n_read = 0
    size = _BLOCK_SECONDS * file.samplerate
    while len(samples := file.read(min(size, file.frames - n_read), always_2d=True)):
        if not np.isfinite(samples).all():
            raise DamagedSoundError("some of its samples are not finite numbers")
        n_read += len(samples)
        yield _SoundBlock(samples, file.samplerate)
    is_estimate = file.subtype.startswith("MPEG")  # Its frames have been counted already.
    if file.frames != _UNKNOWN_LENGTH and not is_estimate:
        require_whole(n_read, file.frames)
    # libsndfile reads what there is of a broken Ogg download, and says so only in its log.
    log = file.extra_info
    if "lacks an end-of-stream" in log and "Junk after the last page" in log:
        raise DamagedSoundError("it is cut short")


@contextmanager
def _naming(path: PathLike) -> Iterator[None]:
    """Give any failure to read a file its name and a remedy."""
    soundfile = _soundfile()
    try:
        yield
    except DamagedSoundError as error:
        raise _unreadable(path, str(error)) from None
    except soundfile.LibsndfileError as error:
        if Path(path).suffix.lower() == ".m4a":
            raise _unreadable(path, "the M4A format is not read") from error
        raise _unreadable(path, "it is damaged, or no sound") from error


def _unreadable(path: PathLike, cause: str) -> ValueError:
    return ValueError(
        f"{path} could not be read as a sound: {cause}. "
        "Export it again as WAV, AIFF, FLAC, OGG or MP3."
    )


def _soundfile() -> Any:
    try:
        import soundfile
    except ImportError as error:
        raise ImportError(
            "Reading sounds needs soundfile. Run: pip install 'poe-embed[audio]'"
        ) from error
    return soundfile
