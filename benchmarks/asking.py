"""What chosen questions save, how good the forecast is, and how long choosing takes."""

import json
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import poe
from benchmarks import studies
from benchmarks.calibration import fit, over_seeds
from benchmarks.designs import anchor_distances, closer_first, draw
from benchmarks.features import sample
from benchmarks.harness import (
    SALMON,
    Measurement,
    isolated,
    peer_python,
    seconds_of,
    table,
    targets,
    timed,
)

COLUMNS = ["anchor", "left", "right"]


class Simulated:
    """A rater who can be asked any triplet.

    ``chance`` gives the chance of "left" from the two distances.
    """

    first = 400

    def __init__(self, points, chance, seed):
        self.points = points
        self.chance = chance
        self.rng = np.random.default_rng(seed)
        self.items = np.arange(len(points))
        self.kernels = None
        self.test = draw(self.rng, len(points), 50_000, 3)

    def chances(self, rows):
        return self.chance(*anchor_distances(self.points, rows))

    def answer(self, rows):
        return closer_first(rows, self.rng.random(len(rows)) < self.chances(rows))

    def at_random(self, count):
        return self.answer(draw(self.rng, len(self.points), count, 3))

    def chosen(self, answers, count, model):
        questions = poe.next_questions(answers, count, model=model, n_jobs=1, random_state=self.rng)
        return self.answer(questions.to_numpy())

    def accuracy(self, model):
        """What it would score on endless random questions."""
        chances = self.chances(self.test)
        return np.where(model.predict(self.test), chances, 1 - chances).mean()


def line(seed):
    """The rater that Salmon's authors fitted to people."""

    def chance(left, right):
        ratio = np.maximum(left, right) / (left + right)
        is_right = 0.5 + 0.859 * (expit(17.55 * (ratio - 0.5)) - 0.5)
        return np.where(left < right, is_right, 1 - is_right)

    return Simulated(np.arange(90.0)[:, None], chance, seed)


def cloud(dimension, seed):
    points = np.random.default_rng([seed, 1]).normal(size=(60, dimension))
    return Simulated(points, lambda left, right: expit((right - left) / 0.35), seed)


class Materials:
    """The study's own training answers, each of which can be had once."""

    first = 500

    def __init__(self, looks, seed):
        train, test = studies.held_out("materials")
        self.rng = np.random.default_rng(seed)
        rows = train.quadruplets[:, [0, 1, 3]].repeat(train.weights.astype(int), axis=0)
        self.unasked = pd.DataFrame(self.rng.permutation(rows), columns=COLUMNS)
        self.items = np.arange(len(train.items))
        test_rows = pd.Index(train.items).get_indexer(test.items)[test.quadruplets]
        self.test = poe.Comparisons.from_quadruplets(test_rows, weights=test.weights)
        self.kernels = None
        if looks is not None:
            self.kernels = {"looks": poe.Kernel(looks.loc[train.items].to_numpy(), "cosine")}

    def take(self, questions):
        self.unasked = self.unasked.drop(questions.index)
        return questions.to_numpy()

    def at_random(self, count):
        return self.take(self.unasked[:count])

    def chosen(self, answers, count, model):
        # The sides are sorted, so that the choice cannot see the answers.
        sides = self.unasked[["left", "right"]]
        blind = self.unasked.assign(left=sides.min(axis=1), right=sides.max(axis=1))
        picked = poe.next_questions(
            answers, count, candidates=blind, model=model, n_jobs=1, random_state=self.rng
        )
        return self.take(self.unasked.loc[picked.index])

    def accuracy(self, model):
        return model.score(self.test)


def accuracies(make, is_chosen, budgets, seed):
    """Of the default fit at each budget.

    Each chosen batch is up to a third of the answers so far.
    """
    world = make(seed)
    scores = []
    rows = world.at_random(min(world.first, budgets[0]))
    while True:
        answers = poe.Comparisons.from_triplets(rows, items=world.items)
        model = None
        if is_chosen or len(rows) in budgets:
            model = fit(answers, seed, kernels=world.kernels)
        if len(rows) in budgets:
            scores.append(world.accuracy(model))
        if len(scores) == len(budgets):
            return scores
        to_next_budget = next(budget - len(rows) for budget in budgets if budget > len(rows))
        if is_chosen:
            batch = world.chosen(answers, min(len(rows) // 3, to_next_budget), model)
        else:
            batch = world.at_random(to_next_budget)
        rows = np.vstack([rows, batch])


def _with_errors(scores):
    errors = scores.std(axis=0, ddof=1) / len(scores) ** 0.5
    return [f"{mean:.3f} ± {error:.3f}" for mean, error in zip(scores.mean(axis=0), errors)]


def _curve(make, is_chosen, budgets, n_seeds):
    scores = over_seeds(accuracies, n_seeds, make, is_chosen, budgets)
    return dict(zip(budgets, _with_errors(scores)))


def chosen():
    looks = poe.encode_images(studies.DATA / "materials/images")
    runs = {
        "90 items on a line": (line, (600, 1000, 2000, 3000, 4000), (8000,), 8),
        "60 items in 2 dimensions": (lambda seed: cloud(2, seed), (600, 1000, 2000, 4000), (), 8),
        "60 items in 5 dimensions": (lambda seed: cloud(5, seed), (600, 1000, 2000, 4000), (), 8),
        "materials": (lambda seed: Materials(None, seed), (1000, 2000, 4000), (6000, 10_000), 8),
        "materials, with its pictures": (
            lambda seed: Materials(looks, seed),
            (500, 1000, 1500, 2000),
            (),
            4,
        ),
    }
    rows = []
    for name, (make, budgets, further, n_seeds) in runs.items():
        at_random = _curve(make, False, budgets + further, n_seeds)
        by_choice = _curve(make, True, budgets, n_seeds)
        rows += [
            (name, f"{budget:,}", figure, by_choice.get(budget, ""))
            for budget, figure in at_random.items()
        ]
    return table(["Study", "Answers", "Random", "Chosen"], rows)


def by_salmon(python, budgets, seed):
    """Its ARR sampler asks one question for each anchor, and then refits. The final fit is ours."""
    world = line(seed)
    batch = world.at_random(world.first)
    rows = batch
    script = Path(__file__).with_name("peer_salmon.py")
    command = [python, "-W", "ignore", "-P", script, "90", "2", str(seed)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:
        while len(rows) < budgets[-1]:
            print(batch.tolist(), file=peer.stdin, flush=True)
            reply = next(text for text in peer.stdout if text.startswith("questions"))
            questions = np.array(json.loads(reply.removeprefix("questions")))
            batch = world.answer(questions)
            rows = np.vstack([rows, batch])
    return [world.accuracy(fit(rows[:budget], seed)) for budget in budgets]


def against_salmon():
    python = peer_python(SALMON, "salmon-triplets==1.0.3")
    budgets = (1000, 2000, 3000, 4000)
    rows = []
    samplers = {
        "`next_questions`": partial(accuracies, line, True),
        "Salmon 1.0.3, ARR": partial(by_salmon, python),
    }
    for name, sampler in samplers.items():
        scores, seconds = timed(over_seeds, sampler, 2, budgets)
        rows.append((name, *_with_errors(scores), f"{seconds:.0f}"))
    header = ["Sampler", *(f"{budget:,} answers" for budget in budgets), "Seconds for both seeds"]
    return table(header, rows)


def forecast_error(study, size, seed):
    """The error of the forecast for three times a sample, and whether its interval holds."""
    train, test = studies.held_out(study)
    pilot = sample(train, size, seed)
    curve = poe.learning_curve(fit(pilot, seed), pilot, n_jobs=1, random_state=seed)
    ahead = curve.set_index("n_questions").loc[3 * size]
    reached = fit(sample(train, 3 * size, seed + 1), seed).evaluate(test).accuracy
    return ahead.accuracy - reached, ahead.low <= reached <= ahead.high


def forecast():
    rows = []
    sizes = {
        "materials": 30_000,
        "next": 4500,
        "most_central": 1800,
        "aset400": 1900,
        "things": 33_000,
    }
    for study, most in sizes.items():
        for size in (most // 3, most):
            n_seeds = 2 if study == "things" else 4
            errors, inside = over_seeds(forecast_error, n_seeds, study, size).T
            mean = f"{errors.mean():+.3f}"
            if abs(errors.mean()) > 0.02:
                mean = f"**{mean}**"
            n_inside = f"{inside.sum():.0f} of {len(inside)}"
            largest = f"{abs(errors).max():.3f}"
            rows.append((studies.TITLES[study], f"{size:,}", mean, largest, n_inside))
    return table(
        ["Study", "Answers in the sample", "Mean error", "Largest", "Inside the interval"], rows
    )


def _seconds_to_choose(n_items, dimension):
    points = np.random.default_rng(0).normal(size=(n_items, dimension))
    answers = poe.datasets.simulate_answers(points, 50 * n_items, noise=0.3, random_state=0)
    model, of_fit = timed(poe.OrdinalEmbedding(n_init=1, random_state=0).fit, answers)
    choose = partial(poe.next_questions, answers, 1000, model=model, random_state=0)
    return seconds_of(choose, repeats=3), of_fit


def speed():
    rows = []
    for n_items, dimension, limit in ((100, 8, 1), (2000, 5, 20), (2000, 12, 20)):
        (seconds, of_fit), memory = isolated(_seconds_to_choose, n_items, dimension)
        work = f"1,000 questions for {n_items:,} items in {dimension} dimensions"
        measured = f"{seconds:.1f} s, {seconds / of_fit:.1f}× the fit; {memory:.2f} GB"
        mark = f"under {limit} s beyond the fit; 2 GB"
        rows.append(Measurement(work, measured, mark, is_met=seconds < limit and memory < 2))
    return targets(rows)
