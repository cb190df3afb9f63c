"""Designs that take an order of the items for granted, as difference scaling (MLDS) does.

There the two pairs of a question never overlap in the order of the stimuli. Such answers say too
little about the order itself, and a folded scale can fit them as well as the true one.
"""

from typing import NamedTuple

import numpy as np

from poe.answers.comparisons import Comparisons
from poe.answers.naming import orders_of
from poe.answers.questions import TWO_WAY

_MOST_ITEMS = 200
# A question fits an arbitrary order one time in three, so this many different ones do not by
# chance.
_FEWEST_QUESTIONS = 15
_MOSTLY = 0.85  # The share of questions that an order which was only estimated has to fit.


class Series(NamedTuple):
    """Each item's place, and whether that was given or had to be guessed from which pairs were
    shown.
    """

    place: np.ndarray
    is_given: bool


def find_series(answers: Comparisons) -> Series | None:
    """The order that the reader passed on or that the names suggest, if every question bears it
    out, or else a guess.
    """
    n_items = len(answers.items)
    if n_items > _MOST_ITEMS or any(block.kind != TWO_WAY for block in answers.questions.blocks):
        return None
    pairs = _distinct_questions(answers)
    orders = orders_of(answers.items) if answers.levels is None else [answers.levels]
    for place in orders:
        if len(pairs) >= _FEWEST_QUESTIONS and are_apart(place[pairs]).all():
            return Series(place, is_given=True)
    place = _guess_places(pairs, n_items)
    # An order that was fitted to few questions would suit them whatever the design.
    enough = len(pairs) >= max(2 * _FEWEST_QUESTIONS, 4 * n_items)
    return Series(place, is_given=False) if enough and _seldom_overlap(place[pairs]) else None


def _distinct_questions(answers: Comparisons) -> np.ndarray:
    """(q, 2, 2): the two pairs of each question that was answered, once."""
    n_items = len(answers.items)
    pairs = answers.quadruplets[answers.weights > 0].reshape(-1, 2, 2)
    pairs = np.sort(pairs, axis=2).astype(np.int64)
    keys = np.sort(pairs[:, :, 0] * n_items + pairs[:, :, 1], axis=1)
    _, first = np.unique(keys[:, 0] * n_items**2 + keys[:, 1], return_index=True)
    return pairs[first]


def _guess_places(pairs: np.ndarray, n_items: int) -> np.ndarray:
    """Near items are paired more often than far ones, so the Fiedler vector of the pairings runs
    along the series.
    """
    keys = pairs[:, :, 0] * n_items + pairs[:, :, 1]
    links = np.bincount(keys.ravel(), minlength=n_items**2).reshape(n_items, -1)
    links = links + links.T
    laplacian = np.diag(links.sum(axis=1)) - links
    _, vectors = np.linalg.eigh(laplacian)
    return vectors[:, 1].argsort().argsort()


def _seldom_overlap(places: np.ndarray) -> bool:
    """Whether the pairs overlap seldom, and far less often than by chance.

    Pairs of neighbours are short in any dimension, and so seldom overlap even if they are matched
    at random.
    """
    shuffled = np.random.default_rng(0).permutation(places.reshape(-1, 2)).reshape(places.shape)
    overlap = 1 - are_apart(places).mean()
    by_chance = 1 - are_apart(shuffled).mean()
    return bool(overlap <= min(1 - _MOSTLY, by_chance / 2))


def are_apart(places: np.ndarray) -> np.ndarray:
    """Whether each question's two pairs, (q, 2, 2) places, do not overlap."""
    return places.max(axis=2).min(axis=1) <= places.min(axis=2).max(axis=1)
