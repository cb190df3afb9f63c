"""How rows and items are dealt into folds."""

import numpy as np

from poe.answers.comparisons import Comparisons
from poe_graphs import number_pairs


def deal(units: np.ndarray, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """A fold for each row, at random and in equal shares, keeping the rows of a unit together."""
    return (rng.permutation(units.max() + 1) % n_folds)[units]


def questions(answers: Comparisons) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct questions. Also say, for each row, whether it gives the first of the two possible answers."""
    pairs, ends = number_pairs(answers.quadruplets, len(answers.items))
    key = ends.min(axis=1).astype(np.int64) * len(pairs) + ends.max(axis=1)
    return np.unique(key, return_inverse=True)[1], ends[:, 0] < ends[:, 1]


def undisputed(answers: Comparisons) -> np.ndarray:
    """Rows whose question was never answered the other way."""
    question, forward = questions(answers)
    votes = np.bincount(2 * question + forward, answers.weights, 2 * question.max() + 2)
    return votes[2 * question + ~forward] == 0


def split_by_item(answers: Comparisons, held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows to train on, which name no held-out item, and rows to test, in which only the anchor is held out.

    The anchor is the item that both pairs share. A row without one is tested if just one of its items is held out.
    """
    i, j, k, l = answers.quadruplets.T
    count = held[answers.quadruplets].sum(axis=1)
    has_anchor, anchor = (i == k) | (i == l) | (j == k) | (j == l), np.where((i == k) | (i == l), i, j)
    return count == 0, np.where(has_anchor, held[anchor] & (count == 2), count == 1)


def clustered_mean(values: np.ndarray, weights: np.ndarray, units: np.ndarray) -> tuple[float, float]:
    """A weighted mean, and its standard error when rows of one unit are not independent."""
    mean = float(np.average(values, weights=weights))
    return mean, float(np.linalg.norm(np.bincount(units, weights * (values - mean))) / weights.sum())
