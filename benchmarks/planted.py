"""Simulated studies whose questions are not random, and how well a map recovers their points."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

import poe
from benchmarks.designs import closer_first
from poe.datasets import simulate_answers


def at_random(points, size, rng):
    return rng.integers(len(points), size=(size, 3))


def by_rank(first, second):
    """The two choices are neighbours of the anchor, with their ranks drawn from these ranges."""

    def ask(points, size, rng):
        _, nearest = KDTree(points).query(points, max(*first, *second) + 1)
        anchors = rng.integers(len(points), size=size)
        choices = [
            nearest[anchors, rng.integers(low, high + 1, size)] for low, high in (first, second)
        ]
        return np.column_stack([anchors, *choices])

    return ask


near_neighbours = by_rank((1, 20), (1, 20))
hard_negatives = by_rank((1, 5), (6, 20))


def easy_negatives(points, size, rng):
    shown = hard_negatives(points, size, rng)
    shown[:, 2] = rng.integers(len(points), size=size)
    return shown


def mostly_near(points, size, rng):
    return np.vstack(
        [near_neighbours(points, size - size // 50, rng), at_random(points, size // 50, rng)]
    )


def by_popularity(points, size, rng):
    shares = 1 / np.arange(1, len(points) + 1)
    return rng.choice(len(points), (size, 3), p=shares / shares.sum())


def with_anchors(count):
    def ask(points, size, rng):
        return np.column_stack(
            [rng.integers(count, size=size), rng.integers(count, len(points), (size, 2))]
        )

    return ask


def with_landmarks(count):
    """Every item is an anchor, and the same few are the choices."""

    def ask(points, size, rng):
        return np.column_stack(
            [rng.integers(count, len(points), size), rng.integers(count, size=(size, 2))]
        )

    return ask


def in_sessions(points, size, rng):
    """Each session shows a fifth of the items, and shares half of them with the next."""
    step = len(points) // 10
    return step * rng.integers(9, size=(size, 1)) + rng.integers(2 * step, size=(size, 3))


@dataclass(frozen=True)
class Planted:
    """Normal points, the questions that ``ask`` draws, and answers with logistic noise."""

    ask: Callable
    n_items: int = 100
    dimension: int = 2
    answers_each: int = 40
    noise: float = 0.05
    kind: str = "triplet"

    def study(self, seed):
        """The points, and the answers."""
        rng = np.random.default_rng(seed)
        points = rng.normal(size=(self.n_items, self.dimension))
        shown = self.ask(points, self.answers_each * self.n_items, rng)
        shown = shown[np.diff(np.sort(shown), axis=1).all(axis=1)]
        items = np.arange(self.n_items)

        def distance(first, second):
            return np.linalg.norm(points[shown[:, first]] - points[shown[:, second]], axis=1)

        if self.kind == "odd":
            opposite = np.column_stack([distance(1, 2), distance(0, 2), distance(0, 1)])
            felt = opposite - self.noise * rng.gumbel(size=opposite.shape)
            odd_last = np.take_along_axis(shown, np.argsort(-felt, axis=1), axis=1)
            return pd.DataFrame(points), poe.Comparisons.from_odd_one_out(odd_last, items=items)
        lead = distance(0, 2) - distance(0, 1) + self.noise * rng.logistic(size=len(shown))
        rows = closer_first(shown, lead > 0)
        return pd.DataFrame(points), poe.Comparisons.from_triplets(rows, items=items)


DESIGNS = {
    "random questions": Planted(at_random, noise=0.3),
    "random questions, 5 dimensions": Planted(at_random, dimension=5, noise=0.3),
    "popular items are asked more": Planted(by_popularity, noise=0.3),
    "overlapping sessions": Planted(in_sessions, noise=0.3),
    "near neighbours": Planted(near_neighbours),
    "near neighbours, noisy": Planted(near_neighbours, noise=0.3),
    "near neighbours, on a line": Planted(near_neighbours, dimension=1),
    "near neighbours, 5 dimensions": Planted(near_neighbours, 200, dimension=5),
    "near neighbours, odd one out": Planted(near_neighbours, kind="odd"),
    "near neighbours, 2,000 items": Planted(near_neighbours, 2000),
    "near neighbours, 10 answers an item": Planted(near_neighbours, 300, answers_each=10),
    "near neighbours, and 2% random": Planted(mostly_near, 300),
    "hard negatives": Planted(hard_negatives),
    "hard negatives, without noise": Planted(hard_negatives, noise=0),
    "hard negatives, 3 dimensions": Planted(hard_negatives, 200, dimension=3),
    "hard negatives, 20 answers an item": Planted(hard_negatives, 300, answers_each=20),
    "hard negatives, 2,000 items": Planted(hard_negatives, 2000),
    "near positives, random negatives": Planted(easy_negatives),
    "10 anchors": Planted(with_anchors(10), noise=0.3),
    "3 anchors": Planted(with_anchors(3), noise=0.3),
}


def recovery(model, truth):
    """The share of random triplets on which a map agrees with the planted points.

    Guessing gets a half.
    """
    return model.score(simulate_answers(truth, 20_000, random_state=0))
