"""Sounds, read a piece at a time, as one channel at any rate."""

import contextlib
import importlib.util
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from poe.support.files import PathLike

_SILENT = 1e-4  # Of full scale. The dither of a silent 16-bit file stays below it.
_UNKNOWN_SIZE = 0x7F000000  # A program that writes to a pipe declares a size above this.


def read_sound(
    path: PathLike, rate: int, seconds: float, *, allow_silence: bool = False
) -> Iterator[np.ndarray]:
    """Consecutive pieces of so many seconds at ``rate``. The last may be shorter."""
    size, held = round(rate * seconds), np.zeros(0)
    for block in _resampled(path, rate, allow_silence):
        held = np.concatenate([held, block])
        while len(held) >= size:
            yield held[:size]
            held = held[size:]
    if len(held):
        yield held


def excerpt(path: PathLike, seconds: float) -> bytes:
    """The start of a sound as MP3, which every browser plays. It takes under 10 kB a second."""
    samples = next(read_sound(path, 44_100, seconds, allow_silence=True)).clip(-1, 1)
    options = {"format": "MP3", "bitrate_mode": "CONSTANT", "compression_level": 0.88}  # 64 kbit/s.
    _soundfile().write(file := io.BytesIO(), samples, 44_100, **options)
    return file.getvalue()


def as_wav(path: PathLike) -> bytes:
    """The same samples and channels, in a format that browsers play."""
    samples, rate = zip(*_blocks(path))
    _soundfile().write(
        file := io.BytesIO(), np.concatenate(samples), rate[0], "PCM_24", format="WAV"
    )
    return file.getvalue()


def can_read_sounds() -> bool:
    return importlib.util.find_spec("soundfile") is not None


def seconds_of(path: PathLike) -> float:
    """The whole file is read, so a damaged one is refused."""
    return sum(len(block) / rate for block, rate in _blocks(path))


def is_rare_wav(path: PathLike) -> bool:
    """Whether its samples are in a form that some browsers cannot play, such as 64 bits or ADPCM."""
    with contextlib.suppress(_soundfile().LibsndfileError):
        about = _soundfile().info(path)
        return about.format not in ("WAV", "WAVEX") or about.subtype not in (
            "PCM_U8",
            "PCM_16",
            "PCM_24",
            "FLOAT",
        )
    return True


def _resampled(path: PathLike, rate: int, allow_silence: bool) -> Iterator[np.ndarray]:
    """Each block is filtered between a second of each of its neighbours, so that no seam is heard."""
    from scipy.signal import resample_poly

    before, loudest = np.zeros(0), 0.0
    blocks = itertools.chain(
        ((_mono(block), own) for block, own in _blocks(path)), [(np.zeros(0), 0)]
    )
    for (block, own), (after, _) in itertools.pairwise(blocks):
        loudest = max(loudest, np.ptp(block) / 2)
        whole = resample_poly(np.concatenate([before, block, after[:own]]), rate, own)
        yield whole[rate * (len(before) > 0) :][: -(-len(block) * rate // own)]
        before = block[-own:]
    if loudest < _SILENT and not allow_silence:
        raise ValueError(
            f"{path} is silent: it stays below -80 dB of full scale. Export it louder, or leave it out."
        )


def _mono(block: np.ndarray) -> np.ndarray:
    """The mean of the channels, or the loudest one if they are out of phase and would cancel."""
    mean, powers = block.mean(axis=1), block.var(axis=0)
    return mean if mean.var() >= 0.25 * powers.mean() / len(powers) else block[:, powers.argmax()]


def _blocks(path: PathLike) -> Iterator[tuple[np.ndarray, int]]:
    """Ten seconds at a time as (frames, channels), with the file's own rate."""
    soundfile, n_read = _soundfile(), 0
    if not Path(path).is_file():
        raise ValueError(f"There is no sound file called {path}.")
    try:
        with soundfile.SoundFile(path) as file:
            while len(block := file.read(10 * file.samplerate, always_2d=True)):
                if not np.isfinite(block).all():
                    raise _unreadable(path, "some of its samples are not finite numbers")
                n_read += len(block)
                yield block, file.samplerate
            if not n_read or _is_cut_short(file, n_read):
                raise _unreadable(path, "it is cut short" if n_read else "it holds no samples")
    except soundfile.LibsndfileError as error:
        reason = (
            "the M4A format is not read"
            if Path(path).suffix.lower() == ".m4a"
            else "it is damaged, or no sound"
        )
        raise _unreadable(path, reason) from error


def _is_cut_short(file: Any, n_read: int) -> bool:
    """libsndfile reads what there is of a broken download, and says so only in its log."""
    if file.format == "MP3":  # Without one of these headers, the length is only an estimate.
        with Path(file.name).open("rb") as raw:
            return n_read < 0.9 * file.frames and bool(
                re.search(rb"\0{8}(Xing|Info)\0{3}", raw.read(2**20))
            )
    if sizes := re.search(r"(?:data|SSND) : (\d+) \(should be (\d+)\)", file.extra_info):
        return int(sizes[2]) / 0.99 < int(sizes[1]) < _UNKNOWN_SIZE
    return (
        "lacks an end-of-stream" in file.extra_info
        and "Junk after the last page" in file.extra_info
    )


def _unreadable(path: PathLike, reason: str) -> ValueError:
    return ValueError(
        f"{path} could not be read as a sound: {reason}. Export it again as WAV, AIFF, FLAC, OGG or MP3."
    )


def _soundfile() -> Any:
    try:
        import soundfile
    except ImportError as error:
        raise ImportError(
            "Reading sounds needs soundfile. Run: pip install 'poe-embed[audio]'"
        ) from error
    return soundfile
