"""OrdinalEmbedding beside cblearn."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

import poe
from benchmarks import studies
from benchmarks.harness import Cblearn, Measurement, seconds_of, table, targets, timed
from poe.compute.geometry import accuracy

DIMENSIONS = (1, 2, 3, 5, 8, 12, 16, 24)
LOSSES = {"SOE": {"n_init": 1}, "STE": {}, "TSTE": {}, "CKL": {}, "GNMDS": {}}
MOST_STEPS = 300


def error(points, test):
    return 1 - accuracy(points, test.quadruplets, test.weights)


class PeerChoice(NamedTuple):
    loss: str
    dimension: int
    backend: str

    def settings(self):
        """The search is capped at one start and a few steps.

        The back end "uncapped" is scipy with cblearn's own limits.
        """
        if self.backend == "uncapped":
            return {"n_components": self.dimension, "backend": "scipy"}
        capped = {"n_components": self.dimension, "backend": self.backend, "max_iter": MOST_STEPS}
        return LOSSES.get(self.loss, {}) | capped


LORE = PeerChoice("LORE", 16, "torch")  # It prunes axes, and so starts from many.


class PeerResult(NamedTuple):
    choice: PeerChoice
    accuracy: float
    accuracy_of_lore: float
    seconds_to_search: float
    seconds_to_fit: float


class PeerSearch:
    """cblearn's loss, dimension and back end, chosen in turn on a fifth of the training answers."""

    def __init__(self, peer, answers):
        self.peer = peer
        self.errors = {}
        self.seconds = 0.0
        folds = poe.AnswerKFold(5, random_state=0)
        self.train, self.validation = next(folds.split_answers(answers))

    def error_of(self, choice):
        if choice not in self.errors:
            points, seconds = self.peer.fit(choice.loss, self.train, **choice.settings())
            self.errors[choice] = error(points, self.validation)
            self.seconds += seconds
        return self.errors[choice]

    def try_dimensions(self, loss):
        """Step down and then up through DIMENSIONS from five, for as long as that helps."""

        def error_at(position):
            return self.error_of(PeerChoice(loss, DIMENSIONS[position], "scipy"))

        best = DIMENSIONS.index(5)
        for step in (-1, 1):
            while 0 <= best + step < len(DIMENSIONS) and error_at(best + step) < error_at(best):
                best += step

    def best(self):
        """The two best losses in five dimensions get their own dimension."""
        ranked = sorted(LOSSES, key=lambda loss: self.error_of(PeerChoice(loss, 5, "scipy")))
        for loss in ranked[:2]:
            self.try_dimensions(loss)
        leader = min(self.errors, key=self.error_of)
        for backend in ("uncapped", "torch"):
            self.error_of(leader._replace(backend=backend))
        self.error_of(LORE)
        return min(self.errors, key=self.error_of)


def by_cblearn(study):
    train, test = studies.held_out(study)
    with Cblearn(threads=1) as peer:
        search = PeerSearch(peer, train)
        best = search.best()
        fits = {
            choice: peer.fit(choice.loss, train, **choice.settings()) for choice in {best, LORE}
        }
    return PeerResult(
        best,
        accuracy=1 - error(fits[best].points, test),
        accuracy_of_lore=1 - error(fits[LORE].points, test),
        seconds_to_search=search.seconds,
        seconds_to_fit=fits[best].seconds,
    )


def held_out_accuracy():
    """Each side gets one core for each study."""
    with ThreadPoolExecutor(2) as pool:  # The largest first.
        peers = dict(zip(studies.REAL[::-1], pool.map(by_cblearn, studies.REAL[::-1]), strict=True))
    rows = []
    scores = []
    poe.OrdinalEmbedding().fit(studies.unit_square(20).train)
    for study in studies.REAL:
        train, test = studies.held_out(study)
        model, seconds = timed(poe.OrdinalEmbedding(random_state=0, n_jobs=1).fit, train)
        peer = peers[study]
        scores.append((model.score(test), peer.accuracy, peer.accuracy_of_lore))
        evaluation = model.evaluate(test)
        whole = f"{evaluation.accuracy:.3f} ({evaluation.chance:.2f})"
        times = f"{seconds:.1f}", f"{peer.seconds_to_search:.0f} + {peer.seconds_to_fit:.1f}"
        choices = model.n_components_, ", ".join(map(str, peer.choice))
        rows.append((study, *(f"{score:.3f}" for score in scores[-1]), whole, *choices, *times))
    rows.append(("mean", *(f"{score:.3f}" for score in np.mean(scores, axis=0)), *[""] * 5))
    header = [
        "Study",
        "Ours, by row",
        "cblearn's choice, by row",
        "Its LORE, by row",
        "Ours, by question (chance)",
        "Our dimension",
        "Its loss, dimension, back end",
        "Our seconds",
        "Its seconds: search + fit",
    ]
    return table(header, rows)


def ours(model, n_items, repeats):
    """Seconds from a plain array of triplets to coordinates, and the test error."""
    model.fit(studies.unit_square(4000).train)
    train, test = studies.unit_square(n_items)
    seconds = seconds_of(model.fit, train.quadruplets.take([0, 1, 3], axis=1), repeats=repeats)
    return seconds, 1 - model.score(test)


def speed():
    """cblearn is told the true dimension, and makes one start.

    Its quicker back end is the yardstick.
    """
    train, test = studies.unit_square(10_000)
    peers = {}
    with Cblearn() as peer:
        for backend in ("scipy", "torch"):
            points, seconds = peer.fit("SOE", train, n_components=2, n_init=1, backend=backend)
            peers[backend] = seconds, error(points, test)
    rows = []
    for backend, (seconds, wrong) in peers.items():
        work = f"cblearn's SOE with {backend}, dimension given"
        rows.append(Measurement(work, f"{seconds:.0f} s, test error {wrong:.3f}", "", is_met=True))
    their_time, their_error = min(peers.values())
    soe = poe.OrdinalEmbedding(2, "soe", n_init=1, random_state=0)
    for work, model, mark in (
        ("Ours, everything automatic", poe.OrdinalEmbedding(random_state=0), 300),
        ('Ours with `loss="soe"`, dimension given', soe, 500),
    ):
        seconds, wrong = ours(model, 10_000, 5)
        measured = f"{seconds:.2f} s, test error {wrong:.3f}: {their_time / seconds:,.0f}×"
        is_met = their_time > mark * seconds and wrong <= their_error
        rows.append(Measurement(work, measured, f"{mark}×, no worse", is_met))
    large, wrong = ours(soe, 100_000, 3)
    at_scale = Measurement(
        'Ours with `loss="soe"`, 100,000 items',
        f"{large:.1f} s, test error {wrong:.3f}",
        "0.035; 20×",
        is_met=wrong <= 0.035 and large < 20 * seconds,
    )
    return targets([*rows, at_scale])


def sizes():
    """Accuracy should not depend on the number of items, when each has as many answers."""
    rows = []
    poe.OrdinalEmbedding().fit(studies.unit_square(20).train)
    for n_items in (1000, 3000, 12_000, 50_000):
        points = np.random.default_rng(0).normal(size=(n_items, 5))
        train = poe.datasets.simulate_answers(points, 20 * n_items, noise=0.3, random_state=1)
        test = poe.datasets.simulate_answers(points, 100_000, noise=0.3, random_state=2)
        model, seconds = timed(poe.OrdinalEmbedding(random_state=0).fit, train)
        rows.append(
            (f"{n_items:,}", f"{model.score(test):.3f}", model.n_components_, f"{seconds:.1f}")
        )
    return table(["Items", "Accuracy on fresh answers", "Dimension", "Seconds"], rows)
