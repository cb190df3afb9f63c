"""The real studies, read in place, and the simulated tasks."""

import os
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import poe

DATA = Path(os.environ.get("POE_DATA", Path(__file__).parents[2] / "shared" / "data")).resolve()
TITLES = {
    "aset400": "aset400",
    "materials": "materials",
    "next": "shapes",
    "most_central": "cars",
    "things": "THINGS",
}
REAL = tuple(TITLES)


class TrainAndTest(NamedTuple):
    train: poe.Comparisons
    test: poe.Comparisons


def read(name, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", poe.DataWarning)
        return poe.read_comparisons(DATA / name, **options)


def held_out(study):
    """A study's answers to train on, and to test."""
    if study == "materials":
        return TrainAndTest(read("materials/train.csv"), read("materials/test.csv"))
    if study == "aset400":
        answers = read("aset400/answers.csv")
        test = answers.trials % 5 == 0
    elif study == "next":
        answers = read("exports/next.csv")
        test = pd.read_csv(DATA / "exports/next.csv")["Alg.Label"].to_numpy() == "Test"
    else:
        answers = things() if study == "things" else read("exports/most_central.csv")
        test = (answers.trials - 1) % 5 == 0
    return TrainAndTest(answers[~test], answers[test])


def things():
    return read("things/odd_one_out.txt", kind="odd-one-out", names=DATA / "things/names.txt")


def artists(kind="auto"):
    """aset400's answers, kernels and fixed folds."""
    kernels = {
        name: poe.Kernel(poe.read_features(DATA / f"aset400/{name}.csv"), kind)
        for name in ("tags", "listeners")
    }
    folds = pd.read_csv(DATA / "aset400/folds.csv", dtype={"item": str}, index_col="item")["fold"]
    return read("aset400/answers.csv"), kernels, poe.ItemKFold(folds=folds)


def aloi(n_rows):
    """Class triplets to train on, those to test on, and the kernels.

    The first are a sample from four fifths of the images. The others are all those of the last
    fifth.
    """
    labels = pd.read_csv(DATA / "aloi/classes.csv", index_col="item")["class"]
    kernels = {
        f"view{n}": poe.Kernel(poe.read_features(DATA / f"aloi/view{n}.csv"), "rbf")
        for n in range(1, 5)
    }
    answers = poe.Comparisons.from_labels(labels)
    folds = poe.ItemKFold(folds=pd.Series(np.arange(len(labels)) % 5, labels.index))
    train, test = next(folds.split(answers))
    sampled = np.random.default_rng(0).choice(train, n_rows, replace=False)
    return answers[sampled], answers[test], kernels


def unit_square(n_items, n_answers=None, dimension=2):
    """The OENN paper's task: uniform points, and d n log2 n answers without noise.

    Also answers to test on.
    """
    points = np.random.default_rng(0).random((n_items, dimension))
    return simulated(points, n_answers or int(dimension * n_items * np.log2(n_items)))


def simulated(points, n_answers):
    train = poe.datasets.simulate_answers(points, n_answers, random_state=1)
    test = poe.datasets.simulate_answers(points, 100_000, random_state=2)
    return TrainAndTest(train, test)
