"""Sounds, read a piece at a time, as one channel at any rate."""

import importlib.util
import io
import itertools
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from poe.support.files import PathLike

_SILENT = 1e-4  # Of full scale. The dither of a silent 16-bit file stays below it.
_UNKNOWN_SIZE = 0x7F000000  # A program that writes to a pipe declares a size above this.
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


def is_rare_wav(path: PathLike) -> bool:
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
    """The whole file in turn, with samples as (frames, channels)."""
    soundfile = _soundfile()
    if not Path(path).is_file():
        raise ValueError(f"There is no sound file called {path}.")
    try:
        with soundfile.SoundFile(path) as file:
            yield from _checked_blocks(file, path)
    except soundfile.LibsndfileError as error:
        if Path(path).suffix.lower() == ".m4a":
            raise _unreadable(path, "the M4A format is not read") from error
        raise _unreadable(path, "it is damaged, or no sound") from error


def _checked_blocks(file: Any, path: PathLike) -> Iterator[_SoundBlock]:
    n_read = 0
    while True:
        samples = file.read(_BLOCK_SECONDS * file.samplerate, always_2d=True)
        if not len(samples):
            break
        if not np.isfinite(samples).all():
            raise _unreadable(path, "some of its samples are not finite numbers")
        n_read += len(samples)
        yield _SoundBlock(samples, file.samplerate)
    if not n_read:
        raise _unreadable(path, "it holds no samples")
    if _is_cut_short(file, n_read):
        raise _unreadable(path, "it is cut short")


def _is_cut_short(file: Any, n_read: int) -> bool:
    """libsndfile reads what there is of a broken download, and says so only in its log."""
    if file.format == "MP3":
        return n_read < 0.9 * file.frames and _states_its_length(Path(file.name))
    log = file.extra_info
    sizes = re.search(r"(?:data|SSND) : (?P<declared>\d+) \(should be (?P<actual>\d+)\)", log)
    if sizes:
        return int(sizes["actual"]) / 0.99 < int(sizes["declared"]) < _UNKNOWN_SIZE
    return "lacks an end-of-stream" in log and "Junk after the last page" in log


def _states_its_length(mp3: Path) -> bool:
    """Without one of these headers, the length of an MP3 file is only an estimate."""
    with mp3.open("rb") as file:
        return re.search(rb"\0{8}(Xing|Info)\0{3}", file.read(2**20)) is not None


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
