"""The held-out test: whether its figures hold on fresh questions, and the threshold of its rule.

All the studies are simulated.
"""

from typing import NamedTuple
from unittest import mock

import numpy as np

import poe
from benchmarks.designs import simulate
from benchmarks.harness import table
from poe.datasets import simulate_answers
from poe.fitting import held_out

# By name: the kind of question, the items, their dimension, the different questions, and the
# raters who answer each.
SHARED = {
    "20 raters, 150 triplets, 20 items": ("triplet", 20, 2, 150, 20),
    "10 raters, 400 triplets, 30 items": ("triplet", 30, 3, 400, 10),
    "40 raters, 300 odd-one-outs, 25 items": ("odd", 25, 2, 300, 40),
    "5 raters, 200 choices of 2 in 5, 30 items": ("grid", 30, 3, 200, 5),
}


def reported_and_fresh(design, seed, noise=0.3):
    """A default fit's held-out accuracy, its standard error, and its accuracy on new questions."""
    kind, n_items, dimension, size, n_raters = design
    points = np.random.default_rng(seed).normal(size=(n_items, dimension))
    answers = simulate(kind, points, size, noise, seed, repeats=n_raters)
    model = poe.OrdinalEmbedding(random_state=seed).fit(answers)
    reported = model.validation_.loc[model.n_components_]
    fresh = model.evaluate(simulate(kind, points, 20_000, noise, seed + 1000))
    return reported.question_accuracy, reported.question_standard_error, fresh.accuracy


def shared_questions(n_studies=24):
    rows = []
    for name, design in SHARED.items():
        reported, error, fresh = np.transpose(
            [reported_and_fresh(design, seed) for seed in range(n_studies)]
        )
        gaps = reported - fresh
        figures = f"{reported.mean():.3f}", f"{fresh.mean():.3f}", f"{gaps.mean():+.3f}"
        rows.append((name, *figures, f"{gaps.std(ddof=1):.3f}", f"{error.mean():.3f}"))
    header = [
        "Design",
        "Reported",
        "On fresh questions",
        "Gap",
        "Its spread",
        "Reported standard error",
    ]
    return table(header, rows)


class Outcome(NamedTuple):
    is_right: bool
    accuracy: float  # On fresh answers.


def choices(seed):
    """An Outcome for each thing that is to be found in a simulated study."""
    rng = np.random.default_rng(seed)
    outcomes = {}

    def fitted(points, answers, power=1.0, **settings):
        model = poe.OrdinalEmbedding(random_state=seed, **settings).fit(answers)
        return model, model.score(simulate("triplet", points, 10_000, 0.3, seed + 1000, power))

    line = rng.normal(size=(30, 1))
    power = (0.5, 1.0, 2.0)[seed % 3]
    size = 6000 if seed % 2 else 600
    model, accuracy = fitted(line, simulate("triplet", line, size, 0.3, seed, power), power)
    outcomes["a line stays a line"] = Outcome(model.n_components_ == 1, accuracy)

    for dimension, n_items, size in [(2, 25, 500), (3, 40, 1500), (6, 60, 5000)]:
        points = rng.normal(size=(n_items, dimension)) * 0.85 ** np.arange(dimension)
        model, accuracy = fitted(points, simulate("triplet", points, size, 0.3, seed))
        outcomes[f"{dimension} dimensions"] = Outcome(model.n_components_ == dimension, accuracy)

    points = rng.normal(size=(30, 2))
    for name, stretch in [("raters who are alike", 0.0), ("raters who differ", 0.3)]:
        answers = simulate_answers(
            points, 2500, noise=0.3, n_raters=10, rater_stretch=stretch, random_state=seed
        )
        model, accuracy = fitted(points, answers, raters="weights")
        outcomes[name] = Outcome(model.with_raters_ == (stretch > 0), accuracy)

    points = rng.normal(size=(60, 3))
    answers = simulate("triplet", points, 700, 0.3, seed)
    for name, signal in [("useless features", 0.0), ("noisy features", 1.0)]:
        features = signal * points + 0.7 * rng.normal(size=points.shape)
        model, accuracy = fitted(
            points, answers, kernels={"features": poe.Kernel(features, "linear")}
        )
        outcomes[name] = Outcome(model.with_prior_ == (signal > 0), accuracy)
    return outcomes


def threshold(n_studies=20, values=(0.5, 1.0, 1.5, 2.0, 3.0)):
    """Each cell is the share of right choices, and then the accuracy."""
    columns = []
    for value in values:
        with mock.patch.object(held_out, "NO_WORSE", value):
            studies = [choices(seed) for seed in range(n_studies)]
        means = {name: np.mean([study[name] for study in studies], axis=0) for name in studies[0]}
        columns.append(means | {"mean": np.mean(list(means.values()), axis=0)})
    rows = []
    for name in columns[0]:
        means = [column[name] for column in columns]
        rows.append((name, *(f"{right:.0%}; {accuracy:.3f}" for right, accuracy in means)))
    return table(["Standard errors", *(f"{value:g}" for value in values)], rows)
