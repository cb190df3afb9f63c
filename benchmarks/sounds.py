"""Sounds: agreement with listeners before learning, and whether MK-POE names the view they used."""

import itertools
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from scipy.spatial.distance import pdist, squareform

import poe
from benchmarks import studies
from benchmarks.features import check
from benchmarks.harness import table
from poe.io.features import descriptors

RATE = 22_050
AGREEMENT = 0.74
VIEWS = tuple(descriptors.DESCRIPTORS)


def note(
    hertz,
    seconds,
    slope=1.0,
    even=1.0,
    attack=0.01,
    decay=2.0,
    damping=0.0,
    formant=1000.0,
    boost=0.0,
):
    """Partials that fall by a power ``slope`` of their number.

    The higher die sooner by ``damping``.
    """
    times = np.arange(round(seconds * RATE)) / RATE
    numbers = np.arange(1, int(10_000 / hertz) + 1)[:, None]
    levels = np.where(numbers % 2, 1, even) / numbers**slope
    levels = levels * 10 ** (boost / 20 * np.exp(-8 * np.log2(numbers * hertz / formant) ** 2))
    waves = np.sin(2 * np.pi * hertz * numbers * times + numbers**2)
    waves *= np.exp(-decay * numbers**damping * times)
    onset = np.minimum(times / attack, 1)
    release = np.minimum((seconds - times) / 0.03, 1)
    return (levels * waves).sum(axis=0) * onset * release


def write(path, samples):
    soundfile.write(path, 0.5 * samples / np.abs(samples).max(), RATE)
    return path


def block_scales(count=300):
    """The timbre descriptor's constants, from notes of one pitch and length, as in a real study."""
    rng = np.random.default_rng(0)
    blocks = []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(count // 15):
            hertz = 110 * 2 ** rng.uniform(0, 2.5)
            seconds = rng.uniform(0.4, 1.5)
            study = []
            for _ in range(15):
                shape = {
                    "slope": rng.uniform(0.5, 3),
                    "even": rng.uniform(0.1, 1),
                    "attack": 0.003 * 60 ** rng.random(),
                    "decay": rng.choice([0.2, 6]) * rng.uniform(0.3, 1.5),
                    "damping": rng.random(),
                    "formant": 400 * 10 ** rng.random(),
                    "boost": rng.uniform(0, 20),
                }
                samples = note(hertz, seconds, **shape)
                samples += (
                    10 ** rng.uniform(-3.5, -1.5) * rng.normal(size=len(samples)) * np.abs(samples)
                )
                study.append(descriptors.timbre_blocks(write(Path(folder, "note.wav"), samples)))
            blocks.append(
                {
                    name: np.var([each[name] for each in study], axis=0, ddof=1).sum()
                    for name in study[0]
                }
            )
    return pd.DataFrame(blocks).mean().pow(0.5).to_dict()


def write_phrases(folder, count, seed):
    """Phrases whose timbre, pitch classes and rhythm are drawn independently.

    Return the truth by view.
    """
    rng = np.random.default_rng(seed)
    truth = {view: [] for view in VIEWS}
    names = [f"phrase{number:02}" for number in range(count)]
    for name in names:
        dullness, hollowness = rng.random(2)
        chord = rng.choice(12, 3, replace=False)
        beat = rng.uniform(0.25, 0.5)
        is_swung = rng.random() < 0.5
        beats = np.arange(int(3 / beat))
        swing = beat / 3 if is_swung else 0.0
        starts = beats * beat + swing * (beats % 2)
        tones = [
            note(261.6 * 2 ** (step / 12), 0.16, 0.7 + 2 * dullness, 1 - 0.9 * hollowness, decay=8)
            for step in chord
        ]
        samples = np.zeros(round(3.2 * RATE))
        for start, tone in zip(np.rint(starts * RATE).astype(int), itertools.cycle(tones)):
            samples[start : start + len(tone)] += tone
        write(Path(folder, f"{name}.wav"), samples)
        truth["timbre"].append([2 * dullness, hollowness])
        truth["pitch"].append(np.isin(np.arange(12), chord) + rng.normal(0, 0.01, 12))
        truth["rhythm"].append([np.log2(beat), 0.4 * is_swung])
    return {view: pd.DataFrame(points, names) for view, points in truth.items()}


def weights_for_planted_listeners(folder, truth, seed):
    """By the view that the listeners used, MK-POE's weight on each view."""
    kernels = {
        view: poe.Kernel(poe.encode_audio(folder, model=view, cache=False)) for view in VIEWS
    }
    weights = {}
    for view, points in truth.items():
        answers = poe.datasets.simulate_answers(points, 1500, noise=0.1, random_state=seed)
        weights[view] = dict(poe.MKPOE(kernels, random_state=seed).fit(answers).kernel_weights_)
    return pd.DataFrame(weights).T


def agreement(study, vectors, metric):
    """On the clear triplets, whose two ratings differ by over a tenth of the study's range."""
    ratings = np.loadtxt(study / "dissimilarity.txt")[np.triu_indices(len(vectors), 1)]
    ratings = squareform((ratings - ratings.min()) / np.ptp(ratings))
    distances = squareform(pdist(vectors, metric))
    anchor, near, far = np.array(list(itertools.permutations(range(len(vectors)), 3))).T
    is_clear = ratings[anchor, far] - ratings[anchor, near] > 0.1
    return (distances[anchor, near] < distances[anchor, far])[is_clear].mean()


def timbre_studies(**options):
    """By study, the agreement of Euclidean and of cosine distances."""
    scores = {}
    for study in sorted((studies.DATA / "timbre").iterdir()):
        vectors = poe.encode_audio(study / "sounds", cache=False, **options)
        scores[study.name] = {
            metric: agreement(study, vectors, metric) for metric in ("euclidean", "cosine")
        }
    return pd.DataFrame(scores).T


def timbre():
    scores = timbre_studies()
    scores.loc["Mean"] = scores.mean()
    check("agreement with listeners", scores.loc["Mean"].min(), AGREEMENT)
    return table(
        ["Study", "Euclidean", "Cosine"],
        [(name, *map("{:.3f}".format, row)) for name, row in scores.iterrows()],
    )


def views(n_seeds=5):
    weights = []
    for seed in range(n_seeds):
        with tempfile.TemporaryDirectory() as folder:
            truth = write_phrases(folder, 60, seed)
            weights.append(weights_for_planted_listeners(folder, truth, seed))
    mean = sum(weights) / n_seeds
    named = sum(frame.idxmax(axis=1) == frame.index for frame in weights)
    rows = [
        (view, *map("{:.2f}".format, mean.loc[view]), f"{named[view]} of {n_seeds}")
        for view in VIEWS
    ]
    header = ["Listeners used", *(f"Weight on {view}" for view in VIEWS), "Named rightly"]
    return table(header, rows)
