"""Kernel weights: what junk does to them, how often their intervals cover, and MK-POE on many vectors."""

import tempfile
import time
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
from poe.fitting.accessors import fit_without_warnings

UNSEEN_ARTISTS, SECONDS, GIGABYTES = 0.812, 25, 1.5  # Pass marks.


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
    return {
        "aset400": (kernels, list(folds.split_answers(answers))),
        "materials": (
            of_materials,
            list(poe.ItemKFold(5).split_answers(studies.read("materials/train.csv"))),
        ),
        "ALOI": (of_aloi, [(train, test)]),
    }


def _on_unseen_items(model, train, test):
    model, seconds = timed(fit_without_warnings, model, train)
    on_junk = sum(
        weight for name, weight in model.kernel_weights_.items() if name.startswith("junk")
    )
    return model.score(test), on_junk, seconds


def junk():
    models = {
        "`MKPOE`": lambda kernels: poe.MKPOE(kernels, random_state=0, n_jobs=1),
        "the papers' problem": lambda kernels: poe.MKPOE(
            kernels, combine="separate", loss="hinge", random_state=0, n_jobs=1
        ),
        "`OrdinalEmbedding`": lambda kernels: poe.OrdinalEmbedding(
            kernels=kernels, random_state=0, n_jobs=1
        ),
        "`OENN`": lambda kernels: poe.OENN(kernels=kernels, random_state=0, n_jobs=1),
    }
    rows = []
    for study, (kernels, splits) in real_studies().items():
        with_junk = kernels | junk_for(next(iter(kernels.values())).items)
        for name, make in models.items():
            clean, spoilt = (
                in_parallel(_on_unseen_items, [(make(each), *split) for split in splits]).mean(
                    axis=0
                )
                for each in (kernels, with_junk)
            )
            if (study, name) == ("aset400", "`MKPOE`"):
                check(
                    "unseen artists, with or without junk", min(clean[0], spoilt[0]), UNSEEN_ARTISTS
                )
            rows.append(
                (
                    study,
                    name,
                    f"{clean[0]:.3f}",
                    f"{spoilt[0]:.3f}",
                    f"{spoilt[1]:.0%}",
                    f"{clean[2]:.1f}",
                )
            )
    return table(
        [
            "Study",
            "Model",
            "Unseen items",
            "With three junk kernels",
            "Weight on junk",
            "Seconds a fit",
        ],
        rows,
    )


class Design(NamedTuple):
    """Two kernels each show two of four true axes, through noise. With ``overlap`` they show the same two as well."""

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
    near, far = (
        np.linalg.norm(points[shown[:, 0]] - points[shown[:, side]], axis=1) for side in (1, 2)
    )
    return np.where(
        (near + noise * rng.normal(size=len(shown)) < far)[:, None], shown, shown[:, [0, 2, 1]]
    )


def importance_in(design, seed):
    """The first kernel's row of the table, the junk's weight, and whether one kernel was said to matter more."""
    found = poe.kernel_importance(*simulated_study(design, seed), n_jobs=1)
    has_winner = found.attrs["conclusion"].startswith(
        ("The kernel a matters", "The kernel b matters")
    )
    return *found.loc["a"], found["weight"]["junk"], has_winner


def coverage_of(design, n_seeds):
    """How often the intervals of the weight and the gain hold their mean over all studies; the junk's; a winner's."""
    found = in_parallel(importance_in, [(design, seed) for seed in range(n_seeds)])
    weight, low, high, gain, gain_low, gain_high, on_junk, has_winner = found.T
    holds_weight = (low <= weight.mean()) & (weight.mean() <= high)
    holds_gain = (gain_low <= np.nanmean(gain)) & (np.nanmean(gain) <= gain_high)
    return holds_weight.mean(), holds_gain.mean(), np.mean(on_junk > 0), has_winner.mean()


def coverage(n_seeds=200):
    rows = [
        (name, *(f"{share:.1%}" for share in coverage_of(each, n_seeds)))
        for name, each in DESIGNS.items()
    ]
    return table(
        [
            "Simulated study",
            "Weight is covered",
            "Gain is covered",
            "Junk gets weight",
            "One matters more",
        ],
        rows,
    )


def many_vectors(spectrum):
    """150,000 vectors, 50,000 triplets that share none, and clean triplets to test on. The truth has 16 axes."""
    rng, n_items, width = np.random.default_rng(0), 150_000, 384
    vectors = rng.standard_normal((n_items, width), dtype=np.float32)
    vectors *= np.arange(1, width + 1, dtype=np.float32) ** (-0.5 if spectrum == "falling" else 0)
    points = vectors @ rng.standard_normal((width, 16), dtype=np.float32)
    points /= 4 * points.std()
    train = answered(points, rng.permutation(n_items).reshape(-1, 3), 0.1, rng)
    return vectors, train, answered(points, rng.permutation(n_items).reshape(-1, 3), 0, rng)


def _ours(spectrum):
    vectors, train, test = many_vectors(spectrum)
    small = np.arange(300).reshape(-1, 3)
    poe.MKPOE({"vectors": poe.Kernel(vectors[:300], "cosine")}, random_state=0).fit(
        small
    )  # Compiles the loops.
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        model = poe.MKPOE({"vectors": poe.Kernel(vectors, "cosine")}, random_state=0, n_jobs=1).fit(
            train
        )
        seconds = time.perf_counter() - began
        model.save(path := Path(folder, "model.poe"))
        return seconds, model.score(test), path.stat().st_size / 1e6


def _adapter(spectrum, dimension, learning_rate):
    """A linear map under the same loss, by Adam. It stops when a tenth of the triplets, held out, gain no more."""
    import torch

    vectors, train, test = many_vectors(spectrum)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    layer = torch.nn.Linear(vectors.shape[1], dimension, bias=False)
    optimizer = torch.optim.AdamW(layer.parameters(), learning_rate)
    began = time.perf_counter()
    inputs, rows = torch.nn.functional.normalize(torch.from_numpy(vectors)), torch.from_numpy(train)

    def loss(batch):
        anchor, closer, farther = layer(inputs[batch]).unbind(1)
        return torch.nn.functional.softplus(
            (anchor - closer).square().sum(1) - (anchor - farther).square().sum(1)
        ).mean()

    held_out, rows, least = rows[: len(rows) // 10], rows[len(rows) // 10 :], np.inf
    while (now := loss(held_out).item()) < least:
        least, best = now, layer.weight.detach().clone()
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
        (their_seconds, their_score), their_memory = max(tried, key=lambda each: each[0][1])
        ratio = f"{seconds / their_seconds:.0f}×"
        rows.append(
            (
                spectrum,
                "`MKPOE`",
                f"{score:.3f}",
                f"{seconds:.0f} ({ratio})",
                f"{memory:.1f}",
                f"{size:.0f}",
            )
        )
        rows.append(
            (
                spectrum,
                "adapter",
                f"{their_score:.3f}",
                f"{their_seconds:.1f}",
                f"{their_memory:.1f}",
                "",
            )
        )
    return table(["Spectrum", "Method", "Test accuracy", "Seconds", "Peak GB", "Saved MB"], rows)
