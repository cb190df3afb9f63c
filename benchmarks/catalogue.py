"""The learnt metric on a catalogue, features in sparse designs, and false winners among kernels."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

import poe
from benchmarks import designs, studies
from benchmarks.features import check, in_parallel
from benchmarks.harness import seconds_of, table
from benchmarks.kernel_weights import answered
from poe.fitting.estimator import model_of
from poe.fitting.evaluation import evaluate
from poe.fitting.map import Map
from poe.likelihood.observers import SHARED

KEEPS = (0, 0.3, 0.5, 0.7, 1)


def nearest_ten(points):
    return np.argsort(cdist(points, points), axis=1)[:, 1:11]


def _kept(model, clip, answers, held):
    """For each of KEEPS: the accuracy for unseen objects, and the share of neighbours that stay."""
    model.fit(answers[~held[answers.quadruplets].any(axis=1)])
    test = answers[held[answers.quadruplets].all(axis=1)]
    vectors = clip.loc[answers.items].to_numpy()
    native = nearest_ten(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    results = []
    for keep in KEEPS:
        points = model.to_linear(keep)(vectors)
        stay = [np.isin(new, old).mean() for new, old in zip(nearest_ten(points), native)]
        accuracy = evaluate(Map(answers.items, points, SHARED), test).accuracy
        results.append((accuracy, np.mean(stay)))
    return results


def keep():
    answers = studies.things()
    clip = poe.read_features(studies.DATA / "things/clip.npy")
    quarter = np.random.default_rng(0).permutation(len(answers.items)) % 4
    rows = []
    for estimator in (poe.OrdinalEmbedding, poe.MKPOE):
        model = estimator(kernels={"clip": poe.Kernel(clip, "cosine")}, random_state=0, n_jobs=1)
        jobs = [(model, clip, answers, quarter == number) for number in range(4)]
        accuracy, stay = in_parallel(_kept, jobs).mean(axis=0).T
        check(f"{estimator.__name__}, accuracy at keep=0.5", accuracy[2], 0.54)
        check(f"{estimator.__name__}, neighbours at keep=0.5", stay[2], 2 / 3)
        rows.append((f"`{estimator.__name__}`, accuracy", *(f"{each:.3f}" for each in accuracy)))
        rows.append(
            (f"`{estimator.__name__}`, neighbours that stay", *(f"{each:.0%}" for each in stay))
        )
    return table(["`keep`", *KEEPS], rows)


def speed():
    rng = np.random.default_rng(0)
    rows = []
    vectors = rng.normal(size=(1000, 384))
    catalogue = rng.standard_normal((200_000, 384), dtype=np.float32)
    answers = poe.datasets.simulate_answers(vectors[:, :8], 20_000, noise=0.3, random_state=0)
    named = pd.DataFrame(
        catalogue, [f"track{number}" for number in range(len(catalogue))], copy=False
    )
    for estimator in (poe.MKPOE, poe.OrdinalEmbedding):
        for kind in ("cosine", "linear", "rbf"):
            kernels = {"v": poe.Kernel(pd.DataFrame(vectors), kind)}
            model = estimator(kernels=kernels, random_state=0).fit(answers)
            weights = rng.normal(size=(384, model.n_components_))
            product = seconds_of(np.matmul, catalogue, weights, repeats=3)
            plain = seconds_of(model.transform, {"v": catalogue}, repeats=3)
            by_name = seconds_of(model.transform, {"v": named}, repeats=3)
            if kind != "rbf":
                check(f"{estimator.__name__}, {kind}: 1 / seconds", 1 / max(plain, by_name), 1)
            cells = model.n_components_, f"{plain:.2f}", f"{by_name:.2f}", f"{plain / product:.1f}"
            rows.append((f"`{estimator.__name__}`", kind, *cells))
    return table(
        ["Model", "Kernel", "Axes", "Seconds", "With names", "Times numpy's product"], rows
    )


def study(n_items, group_size, n_answers, signal, seed):
    """Features for these items and 300 more, and three sets of answers.

    Those to train on stay within groups. The others are about known items, and about unseen ones.
    """
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(n_items + 300, 4))
    features = rng.normal(size=(len(points), 32))
    features[:, :4] = signal * points + np.sqrt(1 - signal**2) * features[:, :4]

    def drawn(size, count):
        return np.argsort(rng.random((count, size)), axis=1)[:, :3]

    starts = np.resize(np.arange(0, n_items, group_size), n_answers)[:, None]
    known = rng.permutation(n_items)[drawn(min(n_items, 300), 3000)]
    triplets = answered(points, starts + drawn(group_size, n_answers), 0.4, rng)
    train = poe.Comparisons.from_triplets(triplets, items=range(n_items))
    on_known = answered(points, known, 0, rng)
    on_unseen = answered(points, n_items + drawn(300, 3000), 0, rng)
    return features, train, on_known, on_unseen


def _sparse(*design):
    features, train, known, unseen = study(*design)
    kernels = {"features": poe.Kernel(features, "linear")}
    plain = model_of(poe.OrdinalEmbedding(random_state=0, n_jobs=1).find_fit(train))
    prior = model_of(
        poe.OrdinalEmbedding(kernels=kernels, random_state=0, n_jobs=1).find_fit(train)
    )
    mkpoe = model_of(poe.MKPOE(kernels, random_state=0, n_jobs=1).find_fit(train))
    return plain.score(known), prior.score(known), prior.score(unseen), mkpoe.score(unseen)


def sparse_designs(n_seeds=10):
    rows = []
    for name, *design in [
        ("1,440 triplets that share no items", 4320, 3, 1440),
        ("20 groups of 6 items, 800 answers", 120, 6, 800),
        ("40 items, 200 answers", 40, 40, 200),
    ]:
        for quality, signal in [("exact", 1.0), ("noisy", 0.8), ("useless", 0.0)]:
            jobs = [(*design, signal, seed) for seed in range(100, 100 + n_seeds)]
            means = in_parallel(_sparse, jobs).mean(axis=0)
            rows.append((name, quality, *(f"{each:.3f}" for each in means)))
    return table(
        ["Design", "Features", "Known items, without", "with", "Unseen items", "`MKPOE` on those"],
        rows,
    )


def _verdicts(kind, signal, seed):
    """Whether one of three equal kernels is called best, and whether one beats chance.

    Each has a verdict before learning and one after. They are read from the words that users get.
    """
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(60, 3))
    answers = designs.simulate(kind, points, 1500, 0.3, seed, frequencies=rng.lognormal(0, 0.7, 60))
    kernels = {
        name: poe.Kernel(signal * points + 0.7 * rng.normal(size=points.shape), "linear")
        for name in "abc"
    }
    scores = poe.compare_kernels(poe.MKPOE(kernels, beta=0.05), answers, n_jobs=1)
    verdicts = scores.attrs["conclusion"].split("After")
    has_winner = [" is best" in verdict for verdict in verdicts]
    beats_chance = ["whether any kernel" not in verdict for verdict in verdicts]
    return has_winner, beats_chance


def false_winners(n_seeds=100):
    rows = []
    for kind, name in [("triplet", "triplets"), ("odd", "odd one out")]:
        equal = in_parallel(_verdicts, [(kind, 1, seed) for seed in range(n_seeds)])
        useless = in_parallel(_verdicts, [(kind, 0, seed) for seed in range(n_seeds)])
        has_winner, _ = equal.mean(axis=0)
        _, beats_chance = useless.mean(axis=0)
        rows.append((name, *(f"{share:.0%}" for share in (*has_winner, *beats_chance))))
    header = [
        "One of three equals is called best: before learning",
        "after",
        "Noise beats chance: before",
        "after",
    ]
    return table(["Questions", *header], rows)
