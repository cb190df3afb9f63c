"""The timbre, pitch classes and rhythm of a sound, from its spectrogram.

Nothing here is learnt from listeners.
"""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage, signal

from poe.io.features.sounds import read_sound

_RATE = 24_000  # Samples a second.
_WINDOW = 768  # A frame of 32 ms,
_HOP = 120  # every 5 ms.
_PITCH_WINDOW = 4096  # It takes a longer frame to tell low notes apart.

_N_BANDS = 48
_N_CEPSTRA = 20
# The bands' range in Hz. Every sample rate from 16 kHz holds all of it.
_LOWEST = 40.0
_HIGHEST = 7600.0

_AUDIBLE = 1e-4  # The power of a frame, as a share of the loudest frame's.
_FLOOR = 1e-7  # The power of a band, as the same share.
_STEVENS = 0.3  # By Stevens' law, loudness is power to this exponent.

_TIMES = np.geomspace(0.01, 4.0, 32)  # Seconds from the onset, at which the envelope is read.
_LAGS = np.geomspace(0.1, 4.0, 96)  # Seconds between two onsets.

# Each block's root total variance over the simulated notes of benchmarks/sounds.py, whose
# block_scales() gives them.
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
    scaled = [blocks[name] / scale for name, scale in BLOCK_SCALES.items()]
    return _on_sphere(np.concatenate(scaled), radius=20.0)


def timbre_blocks(path: Path) -> dict[str, np.ndarray]:
    """Levels are relative to the loudest frame, and silent frames count for nothing."""
    # A first pass finds the loudest frame.
    powers = np.concatenate([bands.sum(axis=1) for bands in _mel_bands(path)])
    loudest = powers.max()

    # Of the cepstra and then the bands: the sums of their zeroth, first and second powers.
    moments = np.zeros((3, _N_CEPSTRA + _N_BANDS))
    loud_cepstrum = np.zeros(_N_CEPSTRA)
    peaks = np.zeros(_N_BANDS)
    loudness_by_piece = []
    for bands in _mel_bands(path):
        bands /= loudest
        presence = np.minimum(bands.sum(axis=1) / _AUDIBLE, 1)
        band_loudness = bands**_STEVENS
        cepstra = fft.dct(10 * np.log10(bands + _FLOOR), norm="ortho")[:, :_N_CEPSTRA]
        frames = np.hstack([cepstra, band_loudness])
        moments += [presence @ frames**order for order in range(3)]
        loudness = presence * band_loudness.sum(axis=1)
        loudness_by_piece.append(loudness)
        loud_cepstrum += loudness @ cepstra
        peaks = np.maximum(peaks, band_loudness.max(axis=0))

    mean, mean_square = moments[1:] / moments[0]
    deviation = np.sqrt(np.maximum(mean_square - mean**2, 0))
    summary = np.array([mean, deviation])
    envelope = np.concatenate(loudness_by_piece)
    onset = np.argmax(powers >= _AUDIBLE * loudest)
    times = (np.arange(len(envelope)) - onset) * _HOP / _RATE
    return {
        "cepstrum": summary[:, :_N_CEPSTRA].ravel(),
        "loud cepstrum": loud_cepstrum / envelope.sum(),
        "envelope": _smoothed(envelope / envelope.max(), times, at=_TIMES, width=0.1),
        "bands": summary[:, _N_CEPSTRA:].ravel(),
        "peaks": peaks,
    }


def pitch(path: Path) -> np.ndarray:
    """The strength of each pitch class from C to B, in the spectrum's peaks from 50 Hz to 5 kHz."""
    classes = np.full(12, 1e-30)
    for spectra in _spectra(path, _PITCH_WINDOW, hop=_PITCH_WINDOW // 8):
        hertz, powers = _spectral_peaks(spectra)
        # Lower peaks count for more, since the higher are mostly overtones, which belong to timbre.
        in_range = (hertz >= 50) & (hertz <= 5000)
        strength = np.where(in_range, powers / hertz, 0.0)

        # A peak is shared between the classes on either side. A, at 440 Hz, is 9 semitones above C.
        semitones, fraction = np.divmod(12 * np.log2(hertz / 440) + 9, 1)
        below = semitones.astype(int)
        angle = np.pi / 2 * fraction
        classes += np.bincount(below % 12, strength * np.cos(angle) ** 2, minlength=12)
        classes += np.bincount((below + 1) % 12, strength * np.sin(angle) ** 2, minlength=12)
    return np.sqrt(classes / classes.sum())


def rhythm(path: Path) -> np.ndarray:
    """How often one onset follows another after each lag.

    That is the autocorrelation of the rises in loudness.
    """
    last_frames = np.zeros((2, _N_BANDS))
    rises = []
    for bands in _mel_bands(path):
        band_loudness = np.vstack([last_frames, bands**_STEVENS])
        rises.append(np.maximum(band_loudness[2:] - band_loudness[:-2], 0).sum(axis=1))
        last_frames = band_loudness[-2:]

    # Smoothing lets an onset be 20 ms early or late.
    flux = signal.convolve(np.concatenate(rises), signal.windows.gaussian(25, 4))
    # A steady sound flutters, so only rises above the local mean count.
    onsets = np.maximum(flux - ndimage.uniform_filter1d(flux, 41, mode="constant"), 0)
    repeats = signal.correlate(onsets, onsets)[len(onsets) - 1 :]
    correlation = repeats / repeats[0]
    lags = np.arange(len(repeats)) * _HOP / _RATE

    # The fine curve tells patterns apart, and the coarse one puts similar tempos close. The coarse
    # one is scaled up, since smoothing lowers its peaks.
    fine = _smoothed(correlation, lags, at=_LAGS, width=0.03)
    coarse = _smoothed(correlation, lags, at=_LAGS, width=0.15)
    return _on_sphere(np.concatenate([fine, 5**0.5 * coarse]), radius=10.0)


DESCRIPTORS: dict[str, Callable[[Path], np.ndarray]] = {
    "timbre": timbre,
    "pitch": pitch,
    "rhythm": rhythm,
}


class DescriptorEncoder:
    """One of the descriptors, with the methods of a PretrainedEncoder."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, inputs: list[Path]) -> np.ndarray:
        describe = DESCRIPTORS[self.name]
        return np.array([describe(path) for path in inputs], dtype=np.float32)

    def are_too_long(self, inputs: list[Path]) -> np.ndarray:
        return np.zeros(len(inputs), dtype=bool)


def _spectral_peaks(spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The frequency and the power of each peak, in every frame."""
    levels = np.log(spectra + 1e-30)
    inner = levels[:, 1:-1]
    frames, inner_bins = np.nonzero((inner > levels[:, :-2]) & (inner > levels[:, 2:]))
    bins = inner_bins + 1
    left = levels[frames, bins - 1]
    middle = levels[frames, bins]
    right = levels[frames, bins + 1]
    # A parabola through three bins places a peak between them.
    shift = (left - right) / (2 * (left - 2 * middle + right))
    return (bins + shift) * _RATE / _PITCH_WINDOW, spectra[frames, bins]


def _on_sphere(vector: np.ndarray, radius: float) -> np.ndarray:
    """At unit length, where cosine and Euclidean distances rank alike.

    The last coordinate is a large constant before the scaling, so differences in length survive it.
    """
    lifted = np.append(vector, radius)
    return lifted / np.linalg.norm(lifted)


def _smoothed(values: np.ndarray, times: np.ndarray, *, at: np.ndarray, width: float) -> np.ndarray:
    """The mean of a curve around each time, over that share of the time. It is 0 after its end."""
    around = at[:, None] * np.exp(width * np.linspace(-2, 2, 41))
    bell = signal.windows.gaussian(41, 10)
    return np.interp(around, times, values, right=0) @ bell / bell.sum()


def _mel_bands(path: Path) -> Iterator[np.ndarray]:
    """(frames, bands) powers, in triangular bands that are evenly spaced in mels."""
    edges = np.geomspace(700 + _LOWEST, 700 + _HIGHEST, _N_BANDS + 2) - 700
    hertz = fft.rfftfreq(_WINDOW, 1 / _RATE)
    triangles = sliding_window_view(edges, 3)
    filters = np.array([np.interp(hertz, corners, [0, 1, 0]) for corners in triangles])
    for spectra in _spectra(path, _WINDOW, _HOP):
        yield spectra @ filters.T


def _spectra(path: Path, size: int, hop: int) -> Iterator[np.ndarray]:
    """(frames, frequencies) powers, some seconds at a time, with silence around the sound."""
    window = signal.get_window("hann", size)
    silence = np.zeros(size)
    unread = silence
    for piece in itertools.chain(read_sound(path, _RATE, seconds=5), [silence]):
        unread = np.concatenate([unread, piece])
        if len(unread) >= size:
            frames = sliding_window_view(unread, size)[::hop]
            unread = unread[len(frames) * hop :]
            yield np.abs(fft.rfft(frames * window)) ** 2
