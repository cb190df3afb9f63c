"""OrdinalEmbedding beside cblearn."""

import numpy as np

import poe
from benchmarks import studies
from benchmarks.harness import cblearn, isolated, table, targets, timed
from poe.solvers.geometry import accuracy

# cblearn's best of 7 to 21 settings, picked on the test answers in an earlier and wider search than this one.
SEARCHED = {"aset400": 0.792, "materials": 0.787, "next": 0.866, "most_central": 0.802, "things": 0.695}
SETTINGS = [("SOE", {"n_components": 2, "n_init": 1}), ("TSTE", {"n_components": 5}), ("CKL", {"n_components": 5})]


def error(points, test):
    return 1 - accuracy(points, test.quadruplets, test.weights)


def held_out_accuracy():
    rows, scores = [], []
    poe.OrdinalEmbedding().fit(studies.unit_square(20)[0])
    for study, searched in SEARCHED.items():
        train, test = studies.held_out(study)
        model, seconds = timed(poe.OrdinalEmbedding(random_state=0).fit, train)
        peers = [cblearn(method, train, **settings | {"max_iter": 300}) for method, settings in SETTINGS]
        here = max(1 - error(points, test) for points, _ in peers)
        scores.append((model.score(test), here, searched))
        rows.append(
            (
                study,
                *(f"{score:.3f}" for score in scores[-1]),
                "{0.accuracy:.3f} ({0.chance:.2f})".format(model.evaluate(test)),
                model.n_components_,
                f"{seconds:.1f}",
                f"{sum(time for _, time in peers):.0f}",
            )
        )
    rows.append(("mean", *(f"{score:.3f}" for score in np.mean(scores, axis=0)), "", "", "", ""))
    header = [
        "Study",
        "Ours, defaults",
        "cblearn, best of 3",
        "cblearn, best of 7 to 21",
        "Ours, whole questions (chance)",
        "Our dimension",
        "Our seconds",
        "cblearn's, for the 3",
    ]
    return table(header, rows)


def soe(n_items, n_answers=None, repeats=1):
    """Seconds from a plain array of triplets to coordinates, and the test error."""
    estimator = poe.OrdinalEmbedding(2, "soe", n_init=1, random_state=0)
    estimator.fit(studies.unit_square(4000)[0])
    train, test = studies.unit_square(n_items, n_answers)
    triplets = train.quadruplets.take([0, 1, 3], axis=1)
    del train
    model, seconds = timed(estimator.fit, triplets, repeats=repeats)
    return seconds, 1 - model.score(test)


def speed():
    train, test = studies.unit_square(10_000)
    points, their_time = cblearn("SOE", train, n_components=2, n_init=1)
    (small, small_error), (large, large_error) = soe(10_000, repeats=5), soe(100_000, repeats=3)
    (huge, huge_error), memory = isolated(soe, 1_000_000, 40_000_000)
    ratio, their_error = their_time / small, error(points, test)
    return targets(
        [
            (
                "`soe`, 10,000 items, one start",
                f"{small:.2f} s; cblearn's SOE {their_time:.0f} s: {ratio:,.0f}×",
                "100×, then 500×",
                ratio > 100,
            ),
            ("Its test error", f"{small_error:.3f}; cblearn {their_error:.3f}", "no worse", small_error <= their_error),
            (
                "100,000 items",
                f"test error {large_error:.3f} in {large:.1f} s, {large / small:.0f}× the above",
                "0.035; 20×",
                large_error <= 0.035 and large < 20 * small,
            ),
            (
                "A million items, 40 million triplets",
                f"test error {huge_error:.3f} in {huge:.0f} s, {memory:.1f} GB",
                "a few minutes; under 4 GB",
                huge < 300 and memory < 4,
            ),
        ]
    )


def sizes():
    """Accuracy should not depend on the number of items, when each has as many answers."""
    rows = []
    poe.OrdinalEmbedding().fit(studies.unit_square(20)[0])
    for n_items in (1000, 2900, 3100, 12_000, 50_000):
        points = np.random.default_rng(0).normal(size=(n_items, 5))
        train, test = (
            poe.datasets.simulate_answers(points, size, noise=0.3, random_state=seed)
            for seed, size in ((1, 20 * n_items), (2, 100_000))
        )
        model, seconds = timed(poe.OrdinalEmbedding(random_state=0).fit, train)
        rows.append((f"{n_items:,}", f"{model.score(test):.3f}", model.n_components_, f"{seconds:.1f}"))
    return table(["Items", "Accuracy on fresh answers", "Dimension", "Seconds"], rows)
