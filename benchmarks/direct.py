"""OrdinalEmbedding beside cblearn."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

import poe
from benchmarks import studies
from benchmarks.harness import Cblearn, Measurement, seconds_of, table, targets, timed
from poe.compute.geometry import accuracy
from poe.fitting.evaluation import evaluate
from poe.fitting.map import Map
from poe.likelihood.observers import SHARED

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
        points, seconds = peer.fit(best.loss, train, **best.settings())
    evaluation = evaluate(Map(train.items, points, SHARED), test)
    return PeerResult(best, evaluation.accuracy, search.seconds, seconds)


def accuracies_beside(peers):
    """Of every method, on whole questions."""
    models = {
        "The default": poe.OrdinalEmbedding(random_state=0),
        "Soft POE": poe.POE(beta="auto", random_state=0),
        "OENN": poe.OENN(random_state=0),
        "Hard POE": poe.POE(random_state=0),
    }
    scores = {}
    for study, peer in peers.items():
        train, test = studies.held_out(study)
        evaluations = [model.fit(train).evaluate(test) for model in models.values()]
        of_ours = [evaluation.accuracy for evaluation in evaluations]
        scores[studies.TITLES[study]] = [evaluations[0].chance, *of_ours, peer.accuracy]
    scores["Mean"] = np.mean(list(scores.values()), axis=0)
    rows = [(study, *(f"{score:.1%}" for score in row)) for study, row in scores.items()]
    return table(["Accuracy", "Guessing", *models, "cblearn's best"], rows)


def seconds_beside(peers):
    """Of the default fit, which includes its search, on one core."""
    rows = []
    for study, peer in peers.items():
        model = poe.OrdinalEmbedding(random_state=0, n_jobs=1)
        seconds = seconds_of(model.fit, studies.held_out(study).train, repeats=3)
        theirs = peer.seconds_to_search + peer.seconds_to_fit
        rows.append(
            (
                studies.TITLES[study],
                f"{seconds:.1f}",
                f"{peer.seconds_to_search:.0f} + {peer.seconds_to_fit:.1f}",
                f"{theirs / seconds:.0f}×",
                model.n_components_,
                f"{peer.choice.loss}, {peer.choice.dimension}",
            )
        )
    header = ["Seconds", "The default", "cblearn: search + fit", "Ratio"]
    return table([*header, "Our dimension", "Its loss and dimension"], rows)


def held_out_accuracy():
    with ThreadPoolExecutor(2) as pool:
        largest_first = {study: pool.submit(by_cblearn, study) for study in studies.REAL[::-1]}
    peers = {study: largest_first[study].result() for study in studies.REAL}
    return f"{accuracies_beside(peers)}\n\n{seconds_beside(peers)}"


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
