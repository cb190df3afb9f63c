"""How many answers do chosen questions save, how good is the forecast, and how long does choosing take?"""

import json
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import poe
from benchmarks import studies
from benchmarks.calibration import fit, over_seeds
from benchmarks.designs import draw
from benchmarks.features import sample
from benchmarks.harness import SALMON, isolated, peer_python, table, targets, timed

COLUMNS = ["anchor", "left", "right"]


class Simulated:
    """A rater who can be asked any triplet. ``chance`` gives the chance of "left" from the two distances."""

    first = 400

    def __init__(self, points, chance, seed):
        self.points, self.chance, self.rng = points, chance, np.random.default_rng(seed)
        self.items, self.kernels = np.arange(len(points)), None
        self.test = draw(self.rng, len(points), 50_000, 3)

    def chances(self, rows):
        return self.chance(
            *(
                np.linalg.norm(self.points[rows[:, 0]] - self.points[rows[:, side]], axis=1)
                for side in (1, 2)
            )
        )

    def answer(self, rows):
        return np.where(
            (self.rng.random(len(rows)) < self.chances(rows))[:, None], rows, rows[:, [0, 2, 1]]
        )

    def at_random(self, count):
        return self.answer(draw(self.rng, len(self.points), count, 3))

    def chosen(self, answers, count, model):
        return self.answer(
            poe.next_questions(
                answers, count, model=model, n_jobs=1, random_state=self.rng
            ).to_numpy()
        )

    def accuracy(self, model):
        """What it would score on endless random questions."""
        chances = self.chances(self.test)
        return np.where(model.predict(self.test), chances, 1 - chances).mean()


def line(seed):
    """The rater that Salmon's authors fitted to people."""

    def chance(left, right):
        is_right = 0.5 + 0.859 * (
            expit(17.55 * (np.maximum(left, right) / (left + right) - 0.5)) - 0.5
        )
        return np.where(left < right, is_right, 1 - is_right)

    return Simulated(np.arange(90.0)[:, None], chance, seed)


def cloud(dimension, seed):
    points = np.random.default_rng([seed, 1]).normal(size=(60, dimension))
    return Simulated(points, lambda left, right: expit((right - left) / 0.35), seed)


class Materials:
    """The study's own training answers, each of which can be had once."""

    first = 500

    def __init__(self, looks, seed):
        (train, test), self.rng = studies.held_out("materials"), np.random.default_rng(seed)
        rows = train.quadruplets[:, [0, 1, 3]].repeat(train.weights.astype(int), axis=0)
        self.left, self.items = (
            pd.DataFrame(self.rng.permutation(rows), columns=COLUMNS),
            np.arange(len(train.items)),
        )
        test_rows = pd.Index(train.items).get_indexer(test.items)[test.quadruplets]
        self.test = poe.Comparisons.from_quadruplets(test_rows, weights=test.weights)
        self.kernels = (
            None
            if looks is None
            else {"looks": poe.Kernel(looks.loc[train.items].to_numpy(), "cosine")}
        )

    def take(self, questions):
        self.left = self.left.drop(questions.index)
        return questions.to_numpy()

    def at_random(self, count):
        return self.take(self.left[:count])

    def chosen(self, answers, count, model):
        # The sides are sorted, so that the choice cannot see the answers.
        blind = self.left.assign(
            left=self.left[COLUMNS[1:]].min(axis=1), right=self.left[COLUMNS[1:]].max(axis=1)
        )
        picked = poe.next_questions(
            answers, count, candidates=blind, model=model, n_jobs=1, random_state=self.rng
        )
        return self.take(self.left.loc[picked.index])

    def accuracy(self, model):
        return model.score(self.test)


def accuracies(make, is_chosen, budgets, seed):
    """Of the default fit at each budget. Each chosen batch is up to a third of the answers so far."""
    world, found = make(seed), []
    rows = world.at_random(min(world.first, budgets[0]))
    while len(found) < len(budgets):
        answers = poe.Comparisons.from_triplets(rows, items=world.items)
        model = (
            fit(answers, seed, kernels=world.kernels) if is_chosen or len(rows) in budgets else None
        )
        if len(rows) in budgets:
            found.append(world.accuracy(model))
        if later := [budget - len(rows) for budget in budgets if budget > len(rows)]:
            more = (
                world.chosen(answers, min(len(rows) // 3, later[0]), model)
                if is_chosen
                else world.at_random(later[0])
            )
            rows = np.vstack([rows, more])
    return found


def _with_errors(found):
    errors = found.std(axis=0, ddof=1) / len(found) ** 0.5
    return [f"{mean:.3f} ± {error:.3f}" for mean, error in zip(found.mean(axis=0), errors)]


def _curve(make, is_chosen, budgets, n_seeds):
    return dict(
        zip(budgets, _with_errors(over_seeds(accuracies, n_seeds, make, is_chosen, budgets)))
    )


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
        at_random, by_choice = (
            _curve(make, False, budgets + further, n_seeds),
            _curve(make, True, budgets, n_seeds),
        )
        rows += [
            (name, f"{budget:,}", figure, by_choice.get(budget, ""))
            for budget, figure in at_random.items()
        ]
    return table(["Study", "Answers", "Random", "Chosen"], rows)


def by_salmon(python, budgets, seed):
    """Its ARR sampler asks one question for each anchor, and then refits. The final fit is ours."""
    world = line(seed)
    rows = more = world.at_random(world.first)
    command = [
        python,
        "-W",
        "ignore",
        "-P",
        Path(__file__).with_name("peer_salmon.py"),
        "90",
        "2",
        str(seed),
    ]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:
        while len(rows) < budgets[-1]:
            print(more.tolist(), file=peer.stdin, flush=True)
            reply = next(text for text in peer.stdout if text.startswith("questions"))
            rows = np.vstack(
                [rows, more := world.answer(np.array(json.loads(reply.removeprefix("questions"))))]
            )
    return [world.accuracy(fit(rows[:budget], seed)) for budget in budgets]


def against_salmon():
    python, budgets, rows = (
        peer_python(SALMON, "salmon-triplets==1.0.3"),
        (1000, 2000, 3000, 4000),
        [],
    )
    for name, job in {
        "`next_questions`": (accuracies, line, True),
        "Salmon 1.0.3, ARR": (by_salmon, python),
    }.items():
        found, seconds = timed(over_seeds, job[0], 2, *job[1:], budgets)
        rows.append((name, *_with_errors(found), f"{seconds:.0f}"))
    return table(
        ["Sampler", *(f"{budget:,} answers" for budget in budgets), "Seconds for both seeds"], rows
    )


def forecast_error(study, size, seed):
    """The forecast for three times a sample less the test accuracy of so many, and whether its interval holds."""
    train, test = studies.held_out(study)
    pilot = sample(train, size, seed)
    curve = poe.learning_curve(fit(pilot, seed), pilot, n_jobs=1, random_state=seed).set_index(
        "n_questions"
    )
    reached, ahead = (
        fit(sample(train, 3 * size, seed + 1), seed).evaluate(test).accuracy,
        curve.loc[3 * size],
    )
    return ahead.accuracy - reached, ahead.low <= reached <= ahead.high


def forecast():
    rows, sizes = (
        [],
        {
            "materials": 30_000,
            "next": 4500,
            "most_central": 1800,
            "aset400": 1900,
            "things": 33_000,
        },
    )
    for study, most in sizes.items():
        for size in (most // 3, most):
            errors, inside = over_seeds(
                forecast_error, 2 if study == "things" else 4, study, size
            ).T
            mean = (
                f"{errors.mean():+.3f}"
                if abs(errors.mean()) <= 0.02
                else f"**{errors.mean():+.3f}**"
            )
            rows.append(
                (
                    study,
                    f"{size:,}",
                    mean,
                    f"{abs(errors).max():.3f}",
                    f"{inside.sum():.0f} of {len(inside)}",
                )
            )
    return table(
        ["Study", "Answers in the sample", "Mean error", "Largest", "Inside the interval"], rows
    )


def _seconds_to_choose(n_items, dimension):
    points = np.random.default_rng(0).normal(size=(n_items, dimension))
    answers = poe.datasets.simulate_answers(points, 50 * n_items, noise=0.3, random_state=0)
    model, of_fit = timed(poe.OrdinalEmbedding(n_init=1, random_state=0).fit, answers)
    return timed(lambda: poe.next_questions(answers, 1000, model=model, random_state=0), repeats=3)[
        1
    ], of_fit


def speed():
    rows = []
    for n_items, dimension, limit in ((100, 8, 1), (2000, 5, 20), (2000, 12, 20)):
        (seconds, of_fit), memory = isolated(_seconds_to_choose, n_items, dimension)
        work = f"1,000 questions for {n_items:,} items in {dimension} dimensions"
        found = f"{seconds:.1f} s, {seconds / of_fit:.1f}× the fit; {memory:.2f} GB"
        rows.append(
            (work, found, f"under {limit} s beyond the fit; 2 GB", seconds < limit and memory < 2)
        )
    return targets(rows)
