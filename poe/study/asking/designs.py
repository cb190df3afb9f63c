"""Questions that need no answers to choose them."""

import itertools
import math

import numpy as np

from poe.answers import splitting
from poe.answers.questions import Questions
from poe.study.asking.tasks import Task

_MOST_ROUNDS_OF_SWAPS = 30
# The design for a series lists every possible question.
MOST_LEVELS = 40


def at_random(task: Task, n_items: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Every question is as likely as any other."""
    shown = np.empty((count, task.width), dtype=np.int64)
    for column in range(task.width):
        # Draw among the items that are left, and step over those that the question has.
        drawn = rng.integers(n_items - column, size=count)
        for taken in np.sort(shown[:, :column], axis=1).T:
            drawn += drawn >= taken
        shown[:, column] = drawn
    return shown


def balanced(task: Task, n_items: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each item is shown about equally often, also as an anchor.

    The first questions connect all the items, and every start of the list is a fair design too.
    No question comes twice unless there are few left to ask.
    """
    chain = _chain(task, n_items, rng)[:count]
    uses = np.bincount(chain.ravel(), minlength=n_items)
    rounds = [chain]
    n_left = count - len(chain)
    while n_left:
        size = min(n_items // task.width, n_left)
        least_used_first = np.lexsort([rng.random(n_items), uses])
        wanted = least_used_first[: size * task.width]
        rounds.append(rng.permutation(wanted).reshape(size, -1))
        uses[wanted] += 1
        n_left -= size
    shown = _with_even_anchors(np.vstack(rounds), n_items)
    return _without_repeats(task, shown, n_fixed=len(chain), rng=rng)


def fewest_to_connect(task: Task, n_items: int) -> int:
    """How many questions it takes to join all the items into one map."""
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
    questions = np.array(list(itertools.combinations(range(n_levels), task.width)))
    if task.kind == "triplet":
        # The middle level is the anchor.
        questions = questions[:, [1, 0, 2]]
    n_passes = math.ceil(count / len(questions))
    return np.vstack([rng.permutation(questions) for _ in range(n_passes)])[:count]


def times_seen(task: Task, shown: np.ndarray) -> np.ndarray:
    """For each question, how many before it are the same but for their sides."""
    questions = Questions((task.block(shown),), np.ones(len(shown)))
    numbers = splitting.number_questions(questions)
    order = np.argsort(numbers, kind="stable")
    sorted_numbers = numbers[order]
    first_asking = np.searchsorted(sorted_numbers, sorted_numbers)
    times = np.empty(len(shown), dtype=int)
    times[order] = np.arange(len(shown)) - first_asking
    return times


def _chain(task: Task, n_items: int, rng: np.random.Generator) -> np.ndarray:
    """The fewest questions that connect the items. Each shares one item with the next."""
    order = rng.permutation(n_items)
    starts = np.arange(fewest_to_connect(task, n_items)) * (task.width - 1)
    positions = starts[:, None] + np.arange(task.width)
    return order[positions % n_items]


def _with_even_anchors(shown: np.ndarray, n_items: int) -> np.ndarray:
    """In each question, put first the item that has so far come first least often."""
    times_first = [0] * n_items
    questions = shown.tolist()
    for question in questions:
        anchor = min(question, key=times_first.__getitem__)
        question.remove(anchor)
        question.insert(0, anchor)
        times_first[anchor] += 1
    return np.array(questions)


def _without_repeats(
    task: Task, shown: np.ndarray, n_fixed: int, rng: np.random.Generator
) -> np.ndarray:
    """Swap an item of each repeated question with one of another, which keeps the balance.

    The first ``n_fixed`` questions stay as they are.
    """
    for _ in range(_MOST_ROUNDS_OF_SWAPS):
        repeated = np.flatnonzero(times_seen(task, shown)[n_fixed:]) + n_fixed
        if not 0 < len(repeated) < len(shown) / 2:
            break
        others = rng.integers(n_fixed, len(shown), len(repeated))
        columns = rng.integers(task.width, size=len(repeated))
        for one, other, column in zip(repeated, others, columns):
            if shown[one, column] not in shown[other] and shown[other, column] not in shown[one]:
                shown[[one, other], column] = shown[[other, one], column]
    return shown
