"""OrdinalEmbedding beside cblearn."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

import poe
from benchmarks import studies
from benchmarks.harness import Cblearn, table, targets, timed
from poe.compute.geometry import accuracy

DIMENSIONS = (1, 2, 3, 5, 8, 12, 16, 24)
LOSSES = {"SOE": {"n_init": 1}, "STE": {}, "TSTE": {}, "CKL": {}, "GNMDS": {}}
MOST_STEPS = 300


def error(points, test):
    return 1 - accuracy(points, test.quadruplets, test.weights)


class PeerSearch:
    """cblearn's loss, dimension and back end, each chosen in turn on a fifth of the training answers."""

    def __init__(self, peer, answers):
        self.peer, self.found = peer, {}
        self.train, self.validation = next(
            poe.AnswerKFold(5, random_state=0).split_answers(answers)
        )

    def settings(self, loss, dimension, backend):
        """The search is capped at one start and a few steps. "uncapped" is scipy with cblearn's own limits."""
        if backend == "uncapped":
            return {"n_components": dimension, "backend": "scipy"}
        return LOSSES.get(loss, {}) | {
            "n_components": dimension,
            "backend": backend,
            "max_iter": MOST_STEPS,
        }

    def error_of(self, choice):
        if choice not in self.found:
            points, seconds = self.peer.fit(choice[0], self.train, **self.settings(*choice))
            self.found[choice] = error(points, self.validation), seconds
        return self.found[choice][0]

    def best_dimension(self, loss, backend, place):
        """Step down and then up from a place in DIMENSIONS, for as long as that helps."""
        best = place
        for step in (-1, 1):
            while 0 <= best + step < len(DIMENSIONS) and self.error_of(
                (loss, DIMENSIONS[best + step], backend)
            ) < self.error_of((loss, DIMENSIONS[best], backend)):
                best += step
        return DIMENSIONS[best]

    def best(self):
        """The two best losses in five dimensions get their own dimension. LORE, which prunes axes, starts from 16."""
        for loss in sorted(LOSSES, key=lambda loss: self.error_of((loss, 5, "scipy")))[:2]:
            self.best_dimension(loss, "scipy", DIMENSIONS.index(5))
        loss, dimension, _ = min(self.found, key=self.error_of)
        for choice in (
            (loss, dimension, "uncapped"),
            (loss, dimension, "torch"),
            ("LORE", 16, "torch"),
        ):
            self.error_of(choice)
        return min(self.found, key=self.error_of)


def by_cblearn(study):
    """Its choice, the test accuracy of that and of LORE, and the seconds of its search and of the final fit."""
    train, test = studies.held_out(study)
    with Cblearn(threads=1) as peer:
        search = PeerSearch(peer, train)
        choice, lore = search.best(), ("LORE", 16, "torch")
        fits = {each: peer.fit(each[0], train, **search.settings(*each)) for each in {choice, lore}}
    searching = sum(seconds for _, seconds in search.found.values())
    return (
        choice,
        1 - error(fits[choice][0], test),
        1 - error(fits[lore][0], test),
        searching,
        fits[choice][1],
    )


def held_out_accuracy():
    """Each side gets one core for each study."""
    with ThreadPoolExecutor(2) as pool:  # The largest first.
        peers = dict(zip(studies.REAL[::-1], pool.map(by_cblearn, studies.REAL[::-1]), strict=True))
    rows, scores = [], []
    poe.OrdinalEmbedding().fit(studies.unit_square(20)[0])
    for study in studies.REAL:
        train, test = studies.held_out(study)
        model, seconds = timed(poe.OrdinalEmbedding(random_state=0, n_jobs=1).fit, train)
        (loss, dimension, backend), theirs, lore, searching, fitting = peers[study]
        scores.append((model.score(test), theirs, lore))
        whole = "{0.accuracy:.3f} ({0.chance:.2f})".format(model.evaluate(test))
        times = f"{seconds:.1f}", f"{searching:.0f} + {fitting:.1f}"
        choices = model.n_components_, f"{loss}, {dimension}, {backend}"
        rows.append((study, *(f"{score:.3f}" for score in scores[-1]), whole, *choices, *times))
    rows.append(("mean", *(f"{score:.3f}" for score in np.mean(scores, axis=0)), *[""] * 5))
    header = [
        "Study",
        "Ours, by row",
        "cblearn's choice, by row",
        "Its LORE, by row",
        "Ours, by question (chance)",
    ]
    header += [
        "Our dimension",
        "Its loss, dimension, back end",
        "Our seconds",
        "Its seconds: search + fit",
    ]
    return table(header, rows)


def ours(model, n_items, repeats):
    """Seconds from a plain array of triplets to coordinates, and the test error."""
    model.fit(studies.unit_square(4000)[0])
    train, test = studies.unit_square(n_items)
    seconds = timed(model.fit, train.quadruplets.take([0, 1, 3], axis=1), repeats=repeats)[1]
    return seconds, 1 - model.score(test)


def speed():
    """cblearn is told the true dimension, and makes one start. Its quicker back end is the yardstick."""
    (train, test), peers = studies.unit_square(10_000), {}
    with Cblearn() as peer:
        for backend in ("scipy", "torch"):
            points, seconds = peer.fit("SOE", train, n_components=2, n_init=1, backend=backend)
            peers[backend] = seconds, error(points, test)
    rows = [
        (
            f"cblearn's SOE with {backend}, dimension given",
            f"{seconds:.0f} s, test error {wrong:.3f}",
            "",
            True,
        )
        for backend, (seconds, wrong) in peers.items()
    ]
    (their_time, their_error), soe = (
        min(peers.values()),
        poe.OrdinalEmbedding(2, "soe", n_init=1, random_state=0),
    )
    for work, model, mark in (
        ("Ours, everything automatic", poe.OrdinalEmbedding(random_state=0), 300),
        ('Ours with `loss="soe"`, dimension given', soe, 500),
    ):
        seconds, wrong = ours(model, 10_000, 5)
        found = f"{seconds:.2f} s, test error {wrong:.3f}: {their_time / seconds:,.0f}×"
        rows.append(
            (
                work,
                found,
                f"{mark}×, no worse",
                their_time > mark * seconds and wrong <= their_error,
            )
        )
    large, wrong = ours(soe, 100_000, 3)
    found = f"{large:.1f} s, test error {wrong:.3f}"
    return targets(
        [
            *rows,
            (
                'Ours with `loss="soe"`, 100,000 items',
                found,
                "0.035; 20×",
                wrong <= 0.035 and large < 20 * seconds,
            ),
        ]
    )


def sizes():
    """Accuracy should not depend on the number of items, when each has as many answers."""
    rows = []
    poe.OrdinalEmbedding().fit(studies.unit_square(20)[0])
    for n_items in (1000, 3000, 12_000, 50_000):
        points = np.random.default_rng(0).normal(size=(n_items, 5))
        train, test = (
            poe.datasets.simulate_answers(points, size, noise=0.3, random_state=seed)
            for seed, size in ((1, 20 * n_items), (2, 100_000))
        )
        model, seconds = timed(poe.OrdinalEmbedding(random_state=0).fit, train)
        rows.append(
            (f"{n_items:,}", f"{model.score(test):.3f}", model.n_components_, f"{seconds:.1f}")
        )
    return table(["Items", "Accuracy on fresh answers", "Dimension", "Seconds"], rows)
