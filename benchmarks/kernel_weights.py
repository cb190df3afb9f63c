"""Kernel weights: what junk does to them, how often their intervals cover, and many vectors."""

import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import poe
from benchmarks import designs, studies
from benchmarks.features import check, in_parallel
from benchmarks.harness import isolated, table, timed
from poe.compute.geometry import accuracy
from poe.fitting.estimator import model_of

# Pass marks.
UNSEEN_ARTISTS = 0.812
SECONDS = 25
GIGABYTES = 1.5


def junk_for(items, seed=1):
    """Random numbers, of low, middling and full rank."""
    rng = np.random.default_rng(seed)
    kinds = {"junk 2": (2, "rbf"), "junk 20": (20, "rbf"), "junk 500": (500, "linear")}
    return {
        name: poe.Kernel(pd.DataFrame(rng.normal(size=(len(items), width)), items), kind)
        for name, (width, kind) in kinds.items()
    }


def real_studies():
    """By name: the kernels, and the splits by item."""
    answers, kernels, folds = studies.artists()
    colours = ("red", "green", "blue", "grey", "pixels")
    of_materials = {
        name: poe.Kernel(poe.read_features(studies.DATA / f"materials/{name}.csv"))
        for name in colours
    }
    train, test, of_aloi = studies.aloi(10_000)
    materials = studies.read("materials/train.csv")
    return {
        "aset400": (kernels, list(folds.split_answers(answers))),
        "materials": (of_materials, list(poe.ItemKFold(5).split_answers(materials))),
        "ALOI": (of_aloi, [(train, test)]),
    }


class OnUnseen(NamedTuple):
    accuracy: float
    weight_on_junk: float
    seconds: float


def _on_unseen_items(estimator, train, test):
    fit, seconds = timed(estimator.find_fit, train)
    on_junk = sum(weight for name, weight in fit.kernel_weights.items() if name.startswith("junk"))
    return OnUnseen(model_of(fit).score(test), on_junk, seconds)


def _over_splits(make, kernels, splits):
    estimator = make(kernels=kernels, random_state=0, n_jobs=1)
    results = in_parallel(_on_unseen_items, [(estimator, train, test) for train, test in splits])
    return OnUnseen(*results.mean(axis=0))


def unseen_items():
    estimators = {"MK-POE": poe.MKPOE, "OENN": poe.OENN, "The direct solver": poe.OrdinalEmbedding}
    rows = []
    for study, (kernels, splits) in real_studies().items():
        results = [_over_splits(make, kernels, splits) for make in estimators.values()]
        cells = [f"{result.accuracy:.1%} in {result.seconds:.1f} s" for result in results]
        rows.append((study, *cells))
    return table(["Study", *estimators], rows)


def junk():
    estimators = {
        "MK-POE": poe.MKPOE,
        "the papers' problem": partial(poe.MKPOE, combine="separate", loss="hinge"),
    }
    rows = []
    for study, (kernels, splits) in real_studies().items():
        with_junk = kernels | junk_for(next(iter(kernels.values())).items)
        for name, make in estimators.items():
            clean = _over_splits(make, kernels, splits)
            spoilt = _over_splits(make, with_junk, splits)
            if (study, name) == ("aset400", "MK-POE"):
                worse = min(clean.accuracy, spoilt.accuracy)
                check("unseen artists, with or without junk", worse, UNSEEN_ARTISTS)
            lost = 100 * (clean.accuracy - spoilt.accuracy)
            rows.append((study, name, f"{spoilt.weight_on_junk:.0%}", f"{lost:z.1f}"))
    return table(["Study", "Model", "Weight on junk", "Points of accuracy lost"], rows)


class Design(NamedTuple):
    """Two kernels each show two of four true axes, through noise.

    With ``overlap`` they show the same two as well.
    """

    n_items: int
    n_answers: int
    blur: tuple[float, float] = (0.5, 0.5)
    kind: str = "rbf"
    question: str = "triplet"
    overlap: float = 0.0
    unevenness: float = 0.0


DESIGNS = {
    "15 items": Design(15, 600, (0.2, 0.2)),
    "30 items": Design(30, 1000),
    "100 items": Design(100, 3000),
    "100 items, one kernel better": Design(100, 3000, (0.3, 1.0)),
    "100 items, kernels that overlap": Design(100, 3000, overlap=0.7, kind="linear"),
    "100 items, odd one out, uneven": Design(100, 3000, question="odd", unevenness=1.0),
    "100 items, picks among five, uneven": Design(100, 1000, question="choice", unevenness=1.0),
    "300 items, 5 answers each": Design(300, 1500, kind="linear"),
    "600 triplets that share no items": Design(1800, 600, kind="linear", question="apart"),
}


def simulated_study(design, seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(design.n_items, 4))
    halves = points[:, :2], points[:, 2:]
    kernels = {}
    for name, own, other, blur in zip("ab", halves, halves[::-1], design.blur):
        features = np.hstack([own, design.overlap * other]) if design.overlap else own
        kernels[name] = poe.Kernel(
            features + blur * rng.normal(size=features.shape), design.kind, standardize=False
        )
    kernels["junk"] = poe.Kernel(rng.normal(size=(design.n_items, 10)))
    if design.question == "apart":
        return kernels, answered(points, np.arange(design.n_items).reshape(-1, 3), 0.4, rng)
    frequencies = rng.lognormal(0, design.unevenness, design.n_items)
    return kernels, designs.simulate(
        design.question, points, design.n_answers, 0.3, seed, frequencies=frequencies
    )


def answered(points, shown, noise, rng):
    near, far = designs.anchor_distances(points, shown)
    return designs.closer_first(shown, near + noise * rng.normal(size=len(shown)) < far)


def importance_in(design, seed):
    """The first kernel's row of the table, the junk's weight, and whether a winner was named."""
    importance = poe.kernel_importance(*simulated_study(design, seed), n_jobs=1)
    winners = ("The kernel 'a' matters", "The kernel 'b' matters")
    has_winner = importance.attrs["conclusion"].startswith(winners)
    return *importance.loc["a"], importance["weight"]["junk"], has_winner


def coverage_of(design, n_seeds):
    """Four shares of the studies.

    They are those whose interval holds the mean weight over all studies, those whose interval holds
    the mean gain, those that give junk some weight, and those that name a winner.
    """
    found = in_parallel(importance_in, [(design, seed) for seed in range(n_seeds)])
    weight, low, high, gain, gain_low, gain_high, on_junk, has_winner = found.T
    holds_weight = (low <= weight.mean()) & (weight.mean() <= high)
    holds_gain = (gain_low <= np.nanmean(gain)) & (np.nanmean(gain) <= gain_high)
    return holds_weight.mean(), holds_gain.mean(), np.mean(on_junk > 0), has_winner.mean()


def coverage(n_seeds=200):
    rows = [
        (name, *(f"{share:.1%}" for share in coverage_of(design, n_seeds)))
        for name, design in DESIGNS.items()
    ]
    header = [
        "Simulated study",
        "Weight is covered",
        "Gain is covered",
        "Junk gets weight",
        "One matters more",
    ]
    return table(header, rows)


def many_vectors(spectrum):
    """150,000 vectors, 50,000 triplets that share none, and clean triplets to test on.

    The truth has 16 axes.
    """
    rng = np.random.default_rng(0)
    n_items = 150_000
    width = 384
    vectors = rng.standard_normal((n_items, width), dtype=np.float32)
    vectors *= np.arange(1, width + 1, dtype=np.float32) ** (-0.5 if spectrum == "falling" else 0)
    points = vectors @ rng.standard_normal((width, 16), dtype=np.float32)
    points /= 4 * points.std()
    train = answered(points, rng.permutation(n_items).reshape(-1, 3), 0.1, rng)
    return vectors, train, answered(points, rng.permutation(n_items).reshape(-1, 3), 0, rng)


def _ours(spectrum):
    vectors, train, test = many_vectors(spectrum)
    small = np.arange(300).reshape(-1, 3)
    # A small fit compiles the loops.
    poe.MKPOE({"vectors": poe.Kernel(vectors[:300], "cosine")}, random_state=0).fit(small)
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        model = poe.MKPOE({"vectors": poe.Kernel(vectors, "cosine")}, random_state=0, n_jobs=1)
        model.fit(train)
        seconds = time.perf_counter() - began
        path = Path(folder, "model.poe")
        model.save(path)
        return seconds, model.score(test), path.stat().st_size / 1e6


def _adapter(spectrum, dimension, learning_rate):
    """A linear map under the same loss, by Adam.

    It stops when a tenth of the triplets, held out, gain no more.
    """
    import torch

    vectors, train, test = many_vectors(spectrum)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    layer = torch.nn.Linear(vectors.shape[1], dimension, bias=False)
    optimizer = torch.optim.AdamW(layer.parameters(), learning_rate)
    began = time.perf_counter()
    inputs = torch.nn.functional.normalize(torch.from_numpy(vectors))
    rows = torch.from_numpy(train)

    def loss(batch):
        anchor, closer, farther = layer(inputs[batch]).unbind(1)
        return torch.nn.functional.softplus(
            (anchor - closer).square().sum(1) - (anchor - farther).square().sum(1)
        ).mean()

    held_out = rows[: len(rows) // 10]
    rows = rows[len(rows) // 10 :]
    least = np.inf
    while True:
        held_out_loss = loss(held_out).item()
        if not held_out_loss < least:
            break
        least = held_out_loss
        best = layer.weight.detach().clone()
        for batch in rows[torch.randperm(len(rows))].split(512):
            optimizer.zero_grad()
            loss(batch).backward()
            optimizer.step()
    seconds = time.perf_counter() - began
    return seconds, accuracy((inputs @ best.T).numpy(), test[:, [0, 1, 0, 2]], np.ones(len(test)))


def vectors():
    rows = []
    for spectrum in ("falling", "flat"):
        (seconds, score, size), memory = isolated(_ours, spectrum)
        check(f"{spectrum} spectrum, seconds to spare", SECONDS - seconds, 0)
        check(f"{spectrum} spectrum, gigabytes to spare", GIGABYTES - memory, 0)
        tried = [
            isolated(_adapter, spectrum, dimension, rate)
            for dimension in (16, 32)
            for rate in (3e-3, 1e-2, 3e-2)
        ]
        best = np.argmax([their_score for (_, their_score), _ in tried])
        (their_seconds, their_score), their_memory = tried[best]
        ours = f"{score:.3f}", f"{seconds:.0f} ({seconds / their_seconds:.0f}×)", f"{memory:.1f}"
        theirs = f"{their_score:.3f}", f"{their_seconds:.1f}", f"{their_memory:.1f}"
        rows.append((spectrum, "`MKPOE`", *ours, f"{size:.0f}"))
        rows.append((spectrum, "adapter", *theirs, ""))
    return table(["Spectrum", "Method", "Test accuracy", "Seconds", "Peak GB", "Saved MB"], rows)
