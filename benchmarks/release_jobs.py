"""Jobs that this version and the last release can both run.

Each prints its seconds, accuracy and memory as JSON. It is run as a script in either environment,
and so uses only the package's public names.
"""

import json
import re
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import studies

import poe


def timed_fit(model, answers):
    start = time.perf_counter()
    model.fit(answers)
    return time.perf_counter() - start


def five_studies(seed):
    poe.OrdinalEmbedding().fit(studies.held_out("most_central").train[:600])
    seconds = 0.0
    scores = []
    for train, test in map(studies.held_out, studies.REAL):
        model = poe.OrdinalEmbedding(random_state=seed)
        seconds += timed_fit(model, train)
        scores.append(model.score(test))
    return seconds, np.mean(scores)


def million(n_items):
    model = poe.OrdinalEmbedding(2, "soe", n_init=1, random_state=0)
    model.fit(studies.unit_square(4000).train)
    train, test = studies.unit_square(n_items, 40 * n_items)
    triplets = train.quadruplets.take([0, 1, 3], axis=1)
    del train
    return timed_fit(model, triplets), model.score(test)


def oenn(n_items):
    poe.OENN(2).fit(studies.unit_square(50).train)
    poe.OrdinalEmbedding(2, "soe").fit(studies.unit_square(4000).train)
    train, test = studies.unit_square(n_items)
    model = poe.OENN(2, device="cpu", random_state=0)
    return timed_fit(model, train), model.score(test)


def mkpoe(n_items):
    """Three true axes, which are curved functions of six of the forty features."""
    for size in (100, n_items):  # The first only compiles.
        one, other = np.random.default_rng(0).normal(size=(2, size, 20))
        axes = [
            one[:, 0] + np.sin(one[:, 1]),
            one[:, 2] * one[:, 3] / 1.5,
            other[:, 0] + other[:, 1] ** 2 / 2,
        ]
        points = np.column_stack(axes)
        train = poe.datasets.simulate_answers(points, 20 * size, noise=0.3, random_state=0)
        test = poe.datasets.simulate_answers(points, 50_000, noise=0.3, random_state=1)
        kernels = {"one": poe.Kernel(one, "rbf"), "other": poe.Kernel(other, "rbf")}
        model = poe.MKPOE(kernels, random_state=0)
        seconds = timed_fit(model, train)
    return seconds, model.score(test)


def artists(number):
    """The first fixed fold of aset400, with the margin objective (0) or the variance (1)."""
    answers, kernels, folds = studies.artists()
    objective = ("margin", "variance")[number]
    train, test = (answers[rows] for rows in next(folds.split(answers)))
    # The first two fits only compile.
    poe.MKPOE(kernels).fit(train)
    poe.MKPOE(kernels, objective, beta=0.05, tol=0.1).fit(train)
    model = poe.MKPOE(kernels, objective, random_state=0)
    return timed_fit(model, train), model.score(test)


def one_study(seed):
    train, test = studies.held_out("aset400")
    poe.OrdinalEmbedding().fit(train)
    model = poe.OrdinalEmbedding(random_state=seed)
    return timed_fit(model, train), model.score(test)


def square(seed):
    train, test = studies.unit_square(10_000)
    poe.OrdinalEmbedding().fit(train)
    model = poe.OrdinalEmbedding(random_state=seed)
    return timed_fit(model, train), model.score(test)


def network_on_artists(fold):
    answers, kernels, folds = studies.artists()
    train, test = (answers[rows] for rows in list(folds.split(answers))[fold])
    poe.OENN(2, kernels=kernels, alpha=1e-3, max_iter=2).fit(train)  # It only loads and compiles.
    model = poe.OENN("auto", kernels=kernels, random_state=0)
    return timed_fit(model, train), model.score(test)


def soft(n_items):
    return noisy(n_items, poe.POE(beta=0.11), answers_each=20)


def noisy(n_items, model=None, answers_each=30):
    """Five dimensions, and so many noisy answers for each item."""
    model = model or poe.OrdinalEmbedding(random_state=0)
    for size in (n_items // 3, n_items):  # The first only compiles.
        points = np.random.default_rng(0).normal(size=(size, 5))
        train = poe.datasets.simulate_answers(
            points, answers_each * size, noise=0.2, random_state=1
        )
        test = poe.datasets.simulate_answers(points, 100_000, noise=0.2, random_state=2)
        seconds = timed_fit(model, train)
    return seconds, model.score(test)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    seconds, accuracy = globals()[sys.argv[1]](int(sys.argv[2]))
    peak = int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e9
    print(json.dumps([seconds, accuracy, peak]))
