"""Kinds of question, each turned into comparisons. Functions return the rows and the question that each came from."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from poe.answers.naming import key
from poe.support.checks import listing, require_memory

# Which of a question's three items go into each (anchor, closer, farther).
TRIADS = {
    "triplet": [[0, 1, 2]],
    "odd-one-out": [[0, 1, 2], [1, 0, 2]],  # The odd one is last.
    "most-central": [[1, 0, 2], [2, 0, 1]],  # The central one is first.
}


def expand_triads(rows: np.ndarray, kind: str) -> tuple[np.ndarray, np.ndarray]:
    return rows[:, TRIADS[kind]].reshape(-1, 3), np.repeat(np.arange(len(rows)), len(TRIADS[kind]))


def expand_choices(
    anchors: Sequence[Any], candidates: Sequence[Sequence[Any]], chosen: Sequence[Any], *, ranked: bool
) -> tuple[list[tuple[Any, Any, Any]], np.ndarray]:
    """Each chosen item is closer than each passed over and, if ranked, than each chosen after it."""
    if not len(anchors) == len(candidates) == len(chosen):
        raise ValueError(
            f"Each question needs an anchor, candidates and a choice, but there are {len(anchors)}, {len(candidates)} "
            f"and {len(chosen)} of them."
        )
    rows, origin = [], []
    for question, (anchor, shown, picked) in enumerate(zip(anchors, candidates, chosen)):
        picked = [picked] if np.ndim(picked) == 0 else list(picked)
        stray = set(map(key, picked)) - set(map(key, shown))
        if stray:
            raise ValueError(
                f"Question {question} (counting from 0) chose {listing(stray)}, which was not a candidate."
            )
        passed = [item for item in shown if key(item) not in set(map(key, picked))]
        for place, closer in enumerate(picked):
            for farther in [*(picked[place + 1 :] if ranked else []), *passed]:
                rows.append((anchor, closer, farther))
                origin.append(question)
    return rows, np.array(origin, dtype=int)


def order_ratings(
    similarity: np.ndarray, rater: np.ndarray, limit: int | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Positions of a higher and a lower rating by the same rater: all such couples, or a uniform sample."""
    order = np.lexsort([similarity, rater])
    new_rater = np.diff(rater[order], prepend=-1) != 0
    new_value = new_rater | (np.diff(similarity[order], prepend=np.nan) != 0)
    place = np.arange(len(order))
    first = np.maximum.accumulate(place * new_rater)
    lower = np.maximum.accumulate(place * new_value) - first
    ends = np.cumsum(lower)
    total = int(lower.sum())
    require_sample_fits(total, limit)
    numbers = np.arange(total) if limit is None or limit >= total else np.sort(rng.choice(total, limit, replace=False))
    higher = np.searchsorted(ends, numbers, side="right")
    return order[higher], order[first[higher] + numbers - (ends - lower)[higher]]


def require_sample_fits(total: int, limit: int | None) -> None:
    size = total if limit is None else min(total, limit)
    require_memory(150.0 * size, f"Making {size:,} comparisons", "Draw a sample of them with max_rows=.")
