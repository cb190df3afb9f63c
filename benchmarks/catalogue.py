"""The learnt metric on a catalogue, features in sparse designs, and how often compare_kernels names a false winner."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

import poe
from benchmarks import designs, studies
from benchmarks.features import check, in_parallel
from benchmarks.harness import table, timed
from poe.fitting.accessors import fit_without_warnings
from poe.fitting.evaluation import evaluate
from poe.fitting.map import Map
from poe.likelihood.observers import SHARED

KEEPS = (0, 0.3, 0.5, 0.7, 1)


def nearest_ten(points):
    return np.argsort(cdist(points, points), axis=1)[:, 1:11]


def _kept(model, clip, answers, held):
    """For each of KEEPS: the accuracy on questions about unseen objects, and the share of neighbours that stay."""
    model.fit(answers[~held[answers.quadruplets].any(axis=1)])
    test, vectors = (
        answers[held[answers.quadruplets].all(axis=1)],
        clip.loc[answers.items].to_numpy(),
    )
    native, found = nearest_ten(vectors / np.linalg.norm(vectors, axis=1, keepdims=True)), []
    for keep in KEEPS:
        points = model.to_linear(keep)(vectors)
        stay = np.mean(
            [np.isin(own, theirs).mean() for own, theirs in zip(nearest_ten(points), native)]
        )
        found.append((evaluate(Map(answers.items, points, SHARED), test).accuracy, stay))
    return found


def keep():
    answers, clip = studies.things(), poe.read_features(studies.DATA / "things/clip.npy")
    quarter, rows = np.random.default_rng(0).permutation(len(answers.items)) % 4, []
    for estimator in (poe.OrdinalEmbedding, poe.MKPOE):
        model = estimator(kernels={"clip": poe.Kernel(clip, "cosine")}, random_state=0, n_jobs=1)
        accuracy, stay = (
            in_parallel(_kept, [(model, clip, answers, quarter == each) for each in range(4)])
            .mean(0)
            .T
        )
        check(f"{estimator.__name__}, accuracy at keep=0.5", accuracy[2], 0.54)
        check(f"{estimator.__name__}, neighbours at keep=0.5", stay[2], 2 / 3)
        rows.append((f"`{estimator.__name__}`, accuracy", *(f"{each:.3f}" for each in accuracy)))
        rows.append(
            (f"`{estimator.__name__}`, neighbours that stay", *(f"{each:.0%}" for each in stay))
        )
    return table(["`keep`", *KEEPS], rows)


def speed():
    rng, rows = np.random.default_rng(0), []
    vectors, catalogue = (
        rng.normal(size=(1000, 384)),
        rng.standard_normal((200_000, 384), dtype=np.float32),
    )
    answers = poe.datasets.simulate_answers(vectors[:, :8], 20_000, noise=0.3, random_state=0)
    named = pd.DataFrame(
        catalogue, [f"track{number}" for number in range(len(catalogue))], copy=False
    )
    for estimator in (poe.MKPOE, poe.OrdinalEmbedding):
        for kind in ("cosine", "linear", "rbf"):
            model = estimator(
                kernels={"v": poe.Kernel(pd.DataFrame(vectors), kind)}, random_state=0
            ).fit(answers)
            weights = rng.normal(size=(384, model.n_components_))
            product = timed(np.matmul, catalogue, weights, repeats=3)[1]
            plain, by_name = (
                timed(model.transform, {"v": each}, repeats=3)[1] for each in (catalogue, named)
            )
            if kind != "rbf":
                check(f"{estimator.__name__}, {kind}: 1 / seconds", 1 / max(plain, by_name), 1)
            cells = model.n_components_, f"{plain:.2f}", f"{by_name:.2f}", f"{plain / product:.1f}"
            rows.append((f"`{estimator.__name__}`", kind, *cells))
    return table(
        ["Model", "Kernel", "Axes", "Seconds", "With names", "Times numpy's product"], rows
    )


def study(n_items, group_size, n_answers, signal, seed):
    """Features of these items and 300 more, answers within groups of them, and answers on the known and the others."""
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(n_items + 300, 4))
    features = rng.normal(size=(len(points), 32))
    features[:, :4] = signal * points + np.sqrt(1 - signal**2) * features[:, :4]

    def answered(shown, noise):
        near, far = (
            np.linalg.norm(points[shown[:, 0]] - points[shown[:, side]], axis=1) for side in (1, 2)
        )
        return np.where(
            (near + noise * rng.normal(size=len(shown)) < far)[:, None], shown, shown[:, [0, 2, 1]]
        )

    def drawn(size, count):
        return np.argsort(rng.random((count, size)), axis=1)[:, :3]

    starts = np.resize(np.arange(0, n_items, group_size), n_answers)[:, None]
    known = rng.permutation(n_items)[drawn(min(n_items, 300), 3000)]
    train = poe.Comparisons.from_triplets(
        answered(starts + drawn(group_size, n_answers), 0.4), items=range(n_items)
    )
    return features, train, answered(known, 0), answered(n_items + drawn(300, 3000), 0)


def _sparse(*design):
    features, train, known, unseen = study(*design)
    kernels = {"features": poe.Kernel(features, "linear")}
    plain, prior, mkpoe = (
        fit_without_warnings(model, train)
        for model in (
            poe.OrdinalEmbedding(random_state=0, n_jobs=1),
            poe.OrdinalEmbedding(kernels=kernels, random_state=0, n_jobs=1),
            poe.MKPOE(kernels, random_state=0, n_jobs=1),
        )
    )
    return plain.score(known), prior.score(known), prior.score(unseen), mkpoe.score(unseen)


def sparse_designs(n_seeds=10):
    rows = []
    for name, *design in [
        ("1,440 triplets that share no items", 4320, 3, 1440),
        ("20 groups of 6 items, 800 answers", 120, 6, 800),
        ("40 items, 200 answers", 40, 40, 200),
    ]:
        for quality, signal in [("exact", 1.0), ("noisy", 0.8), ("useless", 0.0)]:
            means = in_parallel(
                _sparse, [(*design, signal, seed) for seed in range(100, 100 + n_seeds)]
            ).mean(axis=0)
            rows.append((name, quality, *(f"{each:.3f}" for each in means)))
    return table(
        ["Design", "Features", "Known items, without", "with", "Unseen items", "`MKPOE` on those"],
        rows,
    )


def _verdicts(kind, signal, seed):
    """Of three kernels that are equally good but for luck: whether one is called best, and whether one beats chance."""
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(60, 3))
    answers = designs.simulate(kind, points, 1500, 0.3, seed, frequencies=rng.lognormal(0, 0.7, 60))
    kernels = {
        name: poe.Kernel(signal * points + 0.7 * rng.normal(size=points.shape), "linear")
        for name in "abc"
    }
    conclusion = poe.compare_kernels(poe.MKPOE(kernels, beta=0.05), answers, n_jobs=1).attrs[
        "conclusion"
    ]
    return [" is best" in each for each in conclusion.split("After")], [
        "no kernel clearly" not in each for each in conclusion.split("After")
    ]


def false_winners(n_seeds=100):
    rows = []
    for kind, name in [("triplet", "triplets"), ("odd", "odd one out")]:
        equal, useless = (
            in_parallel(_verdicts, [(kind, signal, seed) for seed in range(n_seeds)]).mean(0)
            for signal in (1, 0)
        )
        rows.append((name, *(f"{each:.0%}" for each in (*equal[0], *useless[1]))))
    header = [
        "One of three equals is called best: before learning",
        "after",
        "Noise beats chance: before",
        "after",
    ]
    return table(["Questions", *header], rows)
