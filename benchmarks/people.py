"""Raters who differ, and groups of them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

import poe
from benchmarks import studies
from benchmarks.calibration import fit, over_seeds
from benchmarks.harness import table, timed
from poe.datasets.simulation import raters_views
from poe.study.groups.comparison import permute_raters


def answers_of(views, sizes, noises, rng):
    """Rater r sees the points views[r]."""
    parts = [
        np.asarray(poe.datasets.simulate_answers(view, size, noise=noise, random_state=rng))
        for view, size, noise in zip(views, sizes, noises, strict=True)
    ]
    return poe.Comparisons.from_quadruplets(
        np.vstack(parts), raters=np.arange(len(parts)).repeat(sizes)
    )


@dataclass(frozen=True)
class TwoGroups:
    """Each pair holds a value for the first group and one for the second."""

    n_raters: tuple = (10, 10)
    answers_each: tuple = (200, 200)
    noises: tuple = (0.4, 0.4)
    stretch: float = 0.25
    shift: float = 0.15
    squeeze: float = 1.0  # Of the second group's first axis.
    n_moved: int = 0  # Items that the second group sees 1.5 away.
    n_items: int = 25
    dimension: int = 2

    def study(self, seed):
        rng = np.random.default_rng(seed)
        group = np.repeat([0, 1], self.n_raters)
        first = rng.normal(size=(self.n_items, self.dimension))
        second = first * np.append(self.squeeze, np.ones(self.dimension - 1))
        second[: self.n_moved, 0] -= 1.5 * np.sign(second[: self.n_moved, 0])
        maps = (first, second)
        views = [
            raters_views(maps[number], 1, self.stretch, self.shift, rng)[0] for number in group
        ]
        sizes = np.take(self.answers_each, group)
        return answers_of(views, sizes, np.take(self.noises, group), rng), pd.Series(group)


def group_findings(design, seed):
    """Whether the groups differ, the share of moved items that are found, and if any other is."""
    answers, group = design.study(seed)
    rng = np.random.default_rng(seed)
    shared = fit(answers, seed, design.dimension)
    outcome = permute_raters(
        shared, answers, group.index.to_numpy(), group.to_numpy(), 999, 0.05, 1, rng
    )
    moves = outcome.item_p_values <= 0.05
    return (
        outcome.p_value <= 0.05,
        moves[: design.n_moved].sum() / max(design.n_moved, 1),
        moves[design.n_moved :].any(),
    )


def group_distances(design, seed):
    model = poe.OrdinalEmbedding(design.dimension)
    result = poe.compare_groups(
        *design.study(seed), model=model, n_permutations=1, n_jobs=1, random_state=seed
    )
    return result.distance, result.chance_distance


def groups(n_alike=200, n_different=40):
    alike = {
        "two groups of ten": TwoGroups(),
        "groups of 4 and 16": TwoGroups((4, 16)),
        "5 raters of 600 answers, 15 of 60": TwoGroups((5, 15), (600, 60)),
        "5 raters of 60 answers, 15 of 400": TwoGroups((5, 15), (60, 400)),
        "one group twice as noisy": TwoGroups(noises=(0.3, 0.6)),
        "one group seven times as noisy, raters alike": TwoGroups(
            noises=(0.15, 1.0), stretch=0, shift=0
        ),
        "one group guesses": TwoGroups(noises=(0.3, 1e6)),
        "four dimensions": TwoGroups(dimension=4),
        "pure noise": TwoGroups(answers_each=(60, 60), noises=(1e6, 1e6)),
    }
    different = {
        "an axis squeezed to 0.4": TwoGroups(squeeze=0.4),
        "an axis squeezed to 0.4, 60 answers each": TwoGroups(answers_each=(60, 60), squeeze=0.4),
        "two items moved": TwoGroups(n_moved=2),
    }
    rows = []
    for designs, count in ((alike, n_alike), (different, n_different)):
        for name, design in designs.items():
            differ, found, others = over_seeds(group_findings, count, design).mean(axis=0)
            distance, by_chance = over_seeds(group_distances, 6, design).mean(axis=0)
            items = f"{others:.3f}" if design.squeeze == 1 else ""
            items += f"; {found:.0%} of the moved items are found" if design.n_moved else ""
            rows.append((name, count, f"{differ:.3f}", items, f"{distance:.3f} ({by_chance:.3f})"))
    header = [
        "Design",
        "Studies",
        "Groups differ",
        "An item moves that did not",
        "Distance (by chance)",
    ]
    return table(header, rows)


def with_shuffled_raters(answers, seed):
    if answers.questions.blocks[0].kind == "two-way":
        return replace(answers, raters=np.random.default_rng(seed).permutation(answers.raters))
    questions = answers.questions
    raters = np.random.default_rng(seed).permutation(questions.raters)
    return poe.Comparisons.from_odd_one_out(answers.items[questions.blocks[0].shown], raters=raters)


def things_with_raters():
    rows = np.loadtxt(studies.DATA / "things/odd_one_out.txt", dtype=int)
    raters = np.loadtxt(studies.DATA / "things/raters.txt", dtype=int)
    return poe.Comparisons.from_odd_one_out(rows, raters=raters)


def _over_folds(study, n_folds, raters):
    """The mean accuracy, log loss and seconds on the first of five folds."""
    splits = list(poe.AnswerKFold(5, random_state=1).split_answers(study))
    results = []
    for train, test in splits[:n_folds]:
        model, seconds = timed(poe.OrdinalEmbedding(raters=raters, random_state=0).fit, train)
        evaluation = model.evaluate(test)
        results.append((evaluation.accuracy, evaluation.log_loss, seconds))
    return np.mean(results, axis=0)


def _shared_and_weighted(label, study, n_folds):
    accuracy, loss, seconds = _over_folds(study, n_folds, "shared")
    new_accuracy, new_loss, new_seconds = _over_folds(study, n_folds, "weights")
    return (
        label,
        f"{accuracy:.3f} → {new_accuracy:.3f}",
        f"{100 * (new_accuracy - accuracy):+.1f}",
        f"{loss:.3f} → {new_loss:.3f}",
        f"{seconds:.1f} → {new_seconds:.1f}",
    )


def raters():
    real = {"glyphs": (studies.read("glyphs/answers.csv"), 5), "THINGS": (things_with_raters(), 2)}
    rows = []
    for name, (answers, n_folds) in real.items():
        shuffled = with_shuffled_raters(answers, 0)
        rows.append(_shared_and_weighted(name, answers, n_folds))
        rows.append(_shared_and_weighted(f"{name}, raters shuffled", shuffled, n_folds))
    header = ["Study", "Accuracy, shared → weights", "Gain, in points", "Log loss", "Seconds"]
    return table(header, rows)
