"""The timbre, pitch classes and rhythm of a sound, from its spectrogram. Nothing here is learnt from listeners."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage, signal

from poe.io.features.sounds import read_sound

_RATE, _HOP, _WINDOW = 24_000, 120, 768  # A frame of 32 ms every 5 ms.
_N_BANDS, _LOWEST, _HIGHEST = (
    48,
    40.0,
    7600.0,
)  # In Hz, so that every sample rate from 16 kHz holds all the bands.
_N_CEPSTRA = 20
_AUDIBLE, _FLOOR = 1e-4, 1e-7  # Powers of a frame and of a band, as shares of the loudest frame's.
_TIMES = np.geomspace(0.01, 4.0, 32)  # Seconds from the onset, at which the envelope is read.
_LAGS = np.geomspace(0.1, 4.0, 96)  # Seconds between two onsets.
# Each block's root total variance over the simulated notes of benchmarks/sounds.py, whose block_scales() gives them.
BLOCK_SCALES = {
    "cepstrum": 86.0,
    "loud cepstrum": 75.8,
    "envelope": 1.16,
    "bands": 0.526,
    "peaks": 0.535,
}


def timbre(path: Path) -> np.ndarray:
    """Five blocks of equal variance."""
    blocks = timbre_blocks(path)
    return _on_sphere(
        np.concatenate([blocks[name] / scale for name, scale in BLOCK_SCALES.items()]), 20.0
    )


def timbre_blocks(path: Path) -> dict[str, np.ndarray]:
    """Levels are relative to the loudest frame, which takes a first pass to find. Silent frames count for nothing."""
    powers = np.concatenate([bands.sum(axis=1) for bands in _mel_bands(path)])
    loudness, peaks = [], np.zeros(_N_BANDS)
    moments, loud_cepstrum = np.zeros((3, _N_CEPSTRA + _N_BANDS)), np.zeros(_N_CEPSTRA)
    for bands in _mel_bands(path):
        bands /= powers.max()
        presence = np.minimum(bands.sum(axis=1) / _AUDIBLE, 1)
        specific = bands**0.3  # Stevens' law of loudness.
        cepstra = fft.dct(10 * np.log10(bands + _FLOOR), norm="ortho")[:, :_N_CEPSTRA]
        moments += [presence @ np.hstack([cepstra, specific]) ** order for order in range(3)]
        loudness.append(presence * specific.sum(axis=1))
        loud_cepstrum += loudness[-1] @ cepstra
        peaks = np.maximum(peaks, specific.max(axis=0))
    mean, square = moments[1:] / moments[0]
    summary, envelope = (
        np.array([mean, np.sqrt(np.maximum(square - mean**2, 0))]),
        np.concatenate(loudness),
    )
    onset = np.argmax(powers >= _AUDIBLE * powers.max())
    times = (np.arange(len(envelope)) - onset) * _HOP / _RATE
    return {
        "cepstrum": summary[:, :_N_CEPSTRA].ravel(),
        "loud cepstrum": loud_cepstrum / envelope.sum(),
        "envelope": _smoothed(envelope / envelope.max(), times, _TIMES, 0.1),
        "bands": summary[:, _N_CEPSTRA:].ravel(),
        "peaks": peaks,
    }


def pitch(path: Path) -> np.ndarray:
    """The strength of each pitch class from C to B, in the spectrum's peaks between 50 Hz and 5 kHz."""
    size, classes = 4096, np.full(12, 1e-30)
    for power in _spectra(path, size, size // 8):
        level = np.log(power + 1e-30)
        left, middle, right = level[:, :-2], level[:, 1:-1], level[:, 2:]
        frames, bins = peaks = np.nonzero((middle > left) & (middle > right))
        # A parabola through three bins places a peak between them.
        shift = (left[peaks] - right[peaks]) / (
            2 * (left[peaks] - 2 * middle[peaks] + right[peaks])
        )
        hertz = (bins + 1 + shift) * _RATE / size
        # Lower peaks count for more, since the higher are mostly overtones, which belong to timbre.
        strength = power[frames, bins + 1] / hertz * ((hertz >= 50) & (hertz <= 5000))
        semitones = 12 * np.log2(hertz / 440) + 9
        below, share = np.divmod(semitones, 1)
        for step, part in enumerate(
            [np.cos(np.pi / 2 * share) ** 2, np.sin(np.pi / 2 * share) ** 2]
        ):
            classes += np.bincount((below.astype(int) + step) % 12, strength * part, 12)
    return np.sqrt(classes / classes.sum())


def rhythm(path: Path) -> np.ndarray:
    """How often one onset follows another after each lag: the autocorrelation of the rises in loudness."""
    before, rises = np.zeros((2, _N_BANDS)), []
    for bands in _mel_bands(path):
        specific = np.vstack([before, bands**0.3])
        rises.append(np.maximum(specific[2:] - specific[:-2], 0).sum(axis=1))
        before = specific[-2:]
    # Smoothing lets an onset be 20 ms early or late. A steady sound flutters, so only rises above the local mean count.
    flux = signal.convolve(np.concatenate(rises), signal.windows.gaussian(25, 4))
    onsets = np.maximum(flux - ndimage.uniform_filter1d(flux, 41, mode="constant"), 0)
    repeats = signal.correlate(onsets, onsets)[len(onsets) - 1 :]
    lags = np.arange(len(repeats)) * _HOP / _RATE
    # The fine curve tells patterns apart, and the coarse one puts similar tempos close. Smoothing lowers its peaks.
    fine, coarse = (_smoothed(repeats / repeats[0], lags, _LAGS, width) for width in (0.03, 0.15))
    return _on_sphere(np.concatenate([fine, 5**0.5 * coarse]), 10.0)


DESCRIPTORS: dict[str, Callable[[Path], np.ndarray]] = {
    "timbre": timbre,
    "pitch": pitch,
    "rhythm": rhythm,
}


def _on_sphere(vector: np.ndarray, radius: float) -> np.ndarray:
    """At unit length, where cosine and Euclidean distances rank alike.

    The last coordinate is a large constant before the scaling, so differences in length survive it.
    """
    lifted = np.append(vector, radius)
    return lifted / np.linalg.norm(lifted)


def _smoothed(values: np.ndarray, times: np.ndarray, at: np.ndarray, width: float) -> np.ndarray:
    """The mean of a curve around each time, over that share of the time. The curve is 0 after its end."""
    around = at[:, None] * np.exp(width * np.linspace(-2, 2, 41))
    bell = signal.windows.gaussian(41, 10)
    return np.interp(around, times, values, right=0) @ bell / bell.sum()


def _mel_bands(path: Path) -> Iterator[np.ndarray]:
    """(frames, bands) powers, in triangular bands that are evenly spaced in mels."""
    edges = np.geomspace(700 + _LOWEST, 700 + _HIGHEST, _N_BANDS + 2) - 700
    hertz = fft.rfftfreq(_WINDOW, 1 / _RATE)
    filters = np.array(
        [np.interp(hertz, corners, [0, 1, 0]) for corners in sliding_window_view(edges, 3)]
    )
    return (power @ filters.T for power in _spectra(path, _WINDOW, _HOP))


def _spectra(path: Path, size: int, hop: int) -> Iterator[np.ndarray]:
    """(frames, frequencies) powers, some seconds at a time, with silence before and after the sound."""
    window, held = signal.get_window("hann", size), np.zeros(size)
    for piece in itertools.chain(read_sound(path, _RATE, 5), [np.zeros(size)]):
        held = np.concatenate([held, piece])
        if len(held) >= size:
            frames = sliding_window_view(held, size)[::hop]
            held = held[len(frames) * hop :]
            yield np.abs(fft.rfft(frames * window)) ** 2
