"""What more cores give a large fit, and how much of its work sixteen threads could share."""

import sys
import time
from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np

import poe
from benchmarks.harness import seconds_of, table
from poe.compute import workers

LEAST_SPEED_UP = 1.8
LEAST_SHARE = 0.9


class Shares:
    """A step counts if it has at least sixteen chunks, none of which takes over a quarter of it."""

    def __init__(self):
        self.split = 0.0
        self.total = 0.0

    def run_chunks(self, work, n_chunks, threads=None):
        before = self.split
        seconds = []
        results = []
        for number in range(n_chunks):
            start = time.perf_counter()
            results.append(work(number))
            seconds.append(time.perf_counter() - start)
        if n_chunks >= workers.N_CHUNKS and max(seconds) <= sum(seconds) / 4:
            self.split = before + sum(seconds)  # Any steps within it are counted once.
        return results

    @property
    def share(self):
        return self.split / self.total


@contextmanager
def watching_chunks():
    shares = Shares()
    real = workers.run_chunks
    with ExitStack() as patches:
        for module in [each for name, each in sys.modules.items() if name.startswith("poe.")]:
            if getattr(module, "run_chunks", None) is real:
                patches.enter_context(mock.patch.object(module, "run_chunks", shares.run_chunks))
        start = time.perf_counter()
        yield shares
        shares.total = time.perf_counter() - start


def triplets(n_items, answers_each):
    points = np.random.default_rng(0).normal(size=(n_items, 5))
    answers = poe.datasets.simulate_answers(
        points, answers_each * n_items, noise=0.2, random_state=1
    )
    return answers.quadruplets.take([0, 1, 3], axis=1)


def cores():
    """The fit on one thread is also the one whose chunks are timed."""
    rows = []
    for work, model, n_items, answers_each in [
        ("The default fit", poe.OrdinalEmbedding(random_state=0), 200_000, 30),
        ("Soft POE, one beta", poe.POE(beta=0.11), 50_000, 20),
    ]:
        model.fit(triplets(n_items // 3, answers_each))  # It compiles the loops for large studies.
        study = triplets(n_items, answers_each)
        runs = []
        for _ in range(2):
            with watching_chunks() as shares:
                alone = model.set_params(n_jobs=1).fit(study).embedding_
            on_two_cores = seconds_of(model.set_params(n_jobs=2).fit, study)
            runs.append((shares.total, on_two_cores, shares.share))
            assert np.array_equal(model.embedding_, alone)
        one, two, share = np.mean(runs, axis=0)
        if one / two < LEAST_SPEED_UP or share < LEAST_SHARE:
            print(
                f"Missed: {work}, whose marks are {LEAST_SPEED_UP}× and {LEAST_SHARE:.0%}.",
                file=sys.stderr,
            )
        name = f"{work}, {n_items:,} items with {answers_each} noisy triplets each"
        rows.append((name, f"{one:.1f} s", f"{two:.1f} s", f"{one / two:.2f}×", f"{share:.0%}"))
    return table(
        ["Simulated", "One core", "Two cores", "Speed-up", "Time in work that splits 16 ways"], rows
    )
