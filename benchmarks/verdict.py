"""How often is a poor map called sound, and a good one not? All simulated."""

import sys
import warnings
from dataclasses import replace

import joblib
import numpy as np
import pandas as pd

import poe
from benchmarks.calibration import FIRST_SEED, Design
from benchmarks.designs import simulate
from benchmarks.harness import table
from benchmarks.people import answers_of
from benchmarks.planted import (
    Planted,
    by_popularity,
    hard_negatives,
    near_neighbours,
    with_anchors,
    with_landmarks,
)
from poe.report.summary import summarise
from poe.study.findings import investigate
from poe.study.meanings import Meanings

MOST_WRONG = 0.05


def planted(design, model=None):
    def study(seed):
        truth, answers, kernels = design.study(seed)
        estimator = model or poe.OrdinalEmbedding()
        return truth, answers, estimator(kernels) if callable(estimator) else estimator

    return study


def asked(design, model=None):
    return lambda seed: (*design.study(seed), model or poe.OrdinalEmbedding())


def by_raters(sizes, noises=0.4, shift=0.0, n_others=0, n_items=25):
    """Each rater moves the items by ``shift``.

    The last ``n_others`` judge by an axis that the rest ignore.
    """

    def study(seed):
        rng = np.random.default_rng(seed)
        truth = rng.normal(size=(n_items, 2))
        other = 1.5 * rng.normal(size=(n_items, 1))
        views = [truth + shift * rng.normal(size=truth.shape) for _ in sizes[n_others:]]
        views += [other for _ in range(n_others)]
        answers = answers_of(views, sizes, np.broadcast_to(noises, len(sizes)), rng)
        return pd.DataFrame(truth), answers, poe.OrdinalEmbedding()

    return study


def changed(change, design=Design()):  # noqa: B008
    def study(seed):
        truth, answers, _ = design.study(seed)
        return truth, change(answers, np.random.default_rng(seed)), poe.OrdinalEmbedding()

    return study


def weighted(weights):
    return lambda answers, rng: poe.Comparisons.from_quadruplets(
        np.asarray(answers), weights=weights(rng, len(answers))
    )


def in_islands(answers, rng):
    is_low = answers.quadruplets < 15
    return answers[is_low.all(axis=1) | ~is_low.any(axis=1)]


def tapering(seed):
    """As in real studies, no dimension is the true one."""
    truth = np.random.default_rng(seed).normal(size=(60, 12)) / np.arange(1, 13)
    return (
        pd.DataFrame(truth),
        poe.datasets.simulate_answers(truth, 12_000, noise=0.25, random_state=seed),
        poe.OrdinalEmbedding(),
    )


def shared_coin_flips(seed):
    """Twenty raters agree on an arbitrary answer to each of 150 questions."""
    rows = np.tile(np.asarray(simulate("triplet", np.zeros((20, 2)), 150, 1.0, seed)), (20, 1))
    slips = np.random.default_rng(seed).random(len(rows)) < 0.15
    rows[slips] = rows[slips][:, [2, 3, 0, 1]]
    return (
        None,
        poe.Comparisons.from_quadruplets(rows, raters=np.arange(20).repeat(150)),
        poe.OrdinalEmbedding(),
    )


RATERS = Design(n_raters=12, stretch=0.25, shift=0.15, size=3000)
GOOD = {
    "triplets, 2 dimensions": planted(Design()),
    "1 dimension": planted(Design(1)),
    "5 dimensions": planted(Design(5, size=5000)),
    "100 items": planted(Design(3, 100, 8000)),
    "15 items, 500 answers": planted(Design(n_items=15, size=500)),
    "12 axes of falling length": tapering,
    "odd-one-out": planted(Design(kind="odd")),
    "rankings": planted(Design(kind="ranking", size=500)),
    "ratings": planted(Design(kind="rating", size=1500)),
    "a fifth of the items asked about a third as often": planted(Design(rare=0.3, size=3000)),
    "12 raters who differ": planted(RATERS),
    "3 raters who are alike": by_raters([700] * 3),
    "10 raters with uneven shares": by_raters(
        [600, 400, 300, 300, 200, 200, 100, 100, 50, 50], shift=0.15
    ),
    "1 of 20 raters guesses": by_raters([150] * 20, [1e6] + [0.4] * 19),
    "importances that add up to 1": changed(
        weighted(lambda rng, size: rng.uniform(0.5, 1.5, size) / size)
    ),
    "the right dimension, given": planted(Design(3, size=3000), poe.OrdinalEmbedding(3)),
    "popular items are asked more": asked(Planted(by_popularity, 50, answers_each=150, noise=0.3)),
    "20 anchors among 100 items": asked(Planted(with_anchors(20), noise=0.3)),
    "near neighbours": asked(Planted(near_neighbours)),
    "hard negatives": asked(Planted(hard_negatives)),
    "soft POE": planted(Design(size=3000), poe.POE(beta="auto")),
    "MK-POE on good features": planted(Design(feature_noise=0.0), poe.MKPOE),
}
POOR = {
    "coin flips": planted(Design(noise=1e6)),
    "coin flips with counts": changed(
        weighted(lambda rng, size: rng.integers(1, 6, size)), Design(size=500, noise=1e6)
    ),
    "raters who share coin flips": shared_coin_flips,
    "5 answers an item": planted(Design(3, 60, 300)),
    "very noisy answers": planted(Design(3, 60, 2500, noise=3)),
    "a fifth of the items hardly asked about": planted(Design(rare=0.01)),
    "two groups of items that nothing links": changed(in_islands, Design(size=8000)),
    "1 anchor among 100 items": asked(Planted(with_anchors(1), noise=0.3)),
    "3 anchors among 100 items": asked(Planted(with_anchors(3), noise=0.3)),
    "the same 4 choices for every anchor": asked(Planted(with_landmarks(4), noise=0.3)),
    "near neighbours, 10 answers an item": asked(Planted(near_neighbours, 300, answers_each=10)),
    "hard negatives, 20 answers an item": asked(Planted(hard_negatives, 300, answers_each=20)),
    "soft POE on near neighbours": asked(Planted(near_neighbours), poe.POE(beta="auto")),
    "soft POE on hard negatives": asked(Planted(hard_negatives), poe.POE(beta="auto")),
    "2 of 4 dimensions": planted(Design(4, size=4000), poe.OrdinalEmbedding(2)),
    "3 of 4 dimensions": planted(Design(4, size=4000), poe.OrdinalEmbedding(3)),
    "too strong a penalty": planted(Design(4, size=4000), poe.OrdinalEmbedding(4, alpha=50)),
    "1 of 2 dimensions": planted(RATERS, poe.OrdinalEmbedding(1)),
    "hard POE on noisy answers": planted(Design(), poe.POE()),
    "MK-POE on weak features": planted(Design(feature_noise=1.0), poe.MKPOE),
    "one rater gives nine tenths": by_raters([2000, 50, 50, 50, 50], shift=0.4),
    "2 raters who see differently": by_raters([1000] * 2, shift=0.6),
    "3 of 15 raters judge by another axis": by_raters([300] * 15, n_others=3),
    "two camps of ten raters": by_raters([150] * 20, n_others=10),
    "a third of the raters guess": by_raters([250] * 12, [1e6] * 4 + [0.4] * 8),
    "every answer is there twice": changed(
        lambda answers, rng: replace(answers, weights=2.0 * answers.weights)
    ),
}


def summary_of(model, answers, seed, n_replicates=None):
    """As ``fit`` makes it."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.set_params(random_state=seed, n_jobs=1).fit(answers)
    findings = investigate(
        Meanings.find(model, answers, None, None, 1, seed), answers, n_replicates, 1, seed
    )
    return summarise(findings, [str(each.message) for each in caught])


def judged(name, seed):
    """Whether the map is called sound, how well two halves agree, and its distance from truth."""
    warnings.simplefilter("ignore")
    truth, answers, model = (GOOD | POOR)[name](seed)
    summary = summary_of(
        model, answers, seed, None if isinstance(model, poe.OrdinalEmbedding) else 30
    )
    is_sound = summary["verdict"]["grade"] == "sound"
    if is_sound != (name in GOOD):
        print(name, seed, summary["verdict"], file=sys.stderr)
    distance = np.nan if truth is None else poe.align(model, truth).distance
    return is_sound, (summary["halves"] or {}).get("agreement", np.nan), distance


def verdicts(n_seeds=4, first_seed=FIRST_SEED):
    rows = []
    totals = []
    for kind, designs in (("good", GOOD), ("poor", POOR)):
        jobs = [
            joblib.delayed(judged)(name, first_seed + seed)
            for name in designs
            for seed in range(n_seeds)
        ]
        results = np.reshape(joblib.Parallel(-1)(jobs), (len(designs), n_seeds, 3))
        for name, (is_sound, agreement, distance) in zip(designs, results.transpose(0, 2, 1)):
            means = [
                "" if np.isnan(each).all() else f"{np.nanmean(each):.2f}"
                for each in (agreement, distance)
            ]
            rows.append((f"{kind}: {name}", f"{is_sound.sum():.0f} of {n_seeds}", *means))
        wrong = results[:, :, 0] != (kind == "good")
        totals.append(f"{wrong.sum()} of {wrong.size} ({wrong.mean():.1%})")
        if wrong.mean() >= MOST_WRONG:
            print(f"Missed: {totals[-1]} {kind} maps are judged wrongly.", file=sys.stderr)
    header = ["Study", "Called sound", "Halves agree", "Procrustes distance from the truth"]
    good, poor = totals
    remark = f"Good maps that are not called sound: {good}. Poor maps that are: {poor}."
    return f"{table(header, rows)}\n\n{remark}"
