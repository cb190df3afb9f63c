"""Questions that need no answers to choose them."""

import itertools
import math

import numpy as np

from poe.answers import splitting
from poe.answers.questions import Questions
from poe.study.asking.tasks import Task

_TRIES = 30
MOST_LEVELS = 40


def at_random(task: Task, n_items: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Every question is as likely as any other."""
    shown = np.empty((count, task.width), dtype=np.int64)
    for column in range(task.width):
        drawn = rng.integers(n_items - column, size=count)
        for taken in np.sort(shown[:, :column], axis=1).T:
            drawn += drawn >= taken
        shown[:, column] = drawn
    return shown


def balanced(task: Task, n_items: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each item is shown about equally often, as an anchor too, and the first questions connect all the items.

    So every start of the list is a fair design too. No question comes twice unless there are few left to ask.
    """
    order = rng.permutation(n_items)
    # A chain, in which each question shares one item with the next.
    chain = order[
        (
            np.arange(fewest_to_connect(task, n_items))[:, None] * (task.width - 1)
            + np.arange(task.width)
        )
        % n_items
    ]
    chain = chain[:count]
    uses, rounds, n_left = (
        np.bincount(chain.ravel(), minlength=n_items),
        [chain],
        count - len(chain),
    )
    while n_left:
        size = min(n_items // task.width, n_left)
        wanted = np.lexsort([rng.random(n_items), uses])[: size * task.width]
        rounds.append(rng.permutation(wanted).reshape(size, -1))
        uses[wanted] += 1
        n_left -= size
    return _without_repeats(task, _with_even_anchors(np.vstack(rounds), n_items), len(chain), rng)


def fewest_to_connect(task: Task, n_items: int) -> int:
    return math.ceil((n_items - 1) / (task.width - 1))


def for_series(task: Task, n_levels: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """MLDS's design: two intervals of the series that do not overlap, each in rising order.

    Every such question comes once, in a random order, before any comes again.
    """
    if task.kind not in ("triplet", "quadruplet"):
        raise ValueError(
            f"The design for a series has triplets or quadruplets, not {task.kind} questions."
        )
    if n_levels > MOST_LEVELS:
        raise ValueError(
            f"The design for a series takes up to {MOST_LEVELS} levels, but there are {n_levels:,}."
        )
    every = np.array(list(itertools.combinations(range(n_levels), task.width)))
    every = every[:, [1, 0, 2]] if task.kind == "triplet" else every
    return np.vstack([rng.permutation(every) for _ in range(math.ceil(count / len(every)))])[:count]


def times_seen(task: Task, shown: np.ndarray) -> np.ndarray:
    """For each question, how many before it are the same but for their sides."""
    number = splitting.number_questions(Questions((task.block(shown),), np.ones(len(shown))))
    order = np.argsort(number, kind="stable")
    times = np.empty(len(shown), dtype=int)
    times[order] = np.arange(len(shown)) - np.searchsorted(number[order], number[order])
    return times


def _with_even_anchors(shown: np.ndarray, n_items: int) -> np.ndarray:
    """In each question, the item that has come first least often does."""
    firsts, rows = [0] * n_items, shown.tolist()
    for row in rows:
        row.insert(0, row.pop(int(np.argmin([firsts[item] for item in row]))))
        firsts[row[0]] += 1
    return np.array(rows)


def _without_repeats(
    task: Task, shown: np.ndarray, n_fixed: int, rng: np.random.Generator
) -> np.ndarray:
    """Swap an item of each repeated question with one of another question, which leaves the balance as it is."""
    for _ in range(_TRIES):
        repeated = np.flatnonzero(times_seen(task, shown)[n_fixed:]) + n_fixed
        if not 0 < len(repeated) < len(shown) / 2:
            break
        others, columns = (
            rng.integers(n_fixed, len(shown), len(repeated)),
            rng.integers(task.width, size=len(repeated)),
        )
        for one, other, column in zip(repeated, others, columns):
            if shown[one, column] not in shown[other] and shown[other, column] not in shown[one]:
                shown[[one, other], column] = shown[[other, one], column]
    return shown
