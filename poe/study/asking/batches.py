"""A batch for raters: chosen questions, and those that say how far to trust the answers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from poe.answers.comparisons import Comparisons
from poe.answers.purposes import CHECK, CHOSEN, RANDOM, REPEAT
from poe.study.asking import designs
from poe.study.asking.choosing import all_items, next_questions, series_order
from poe.study.asking.tasks import Task
from poe.support.advice import advice
from poe.support.checks import require_count, require_memory, warn
from poe_kernels import Kernel

# A list of this many questions gets an attention check, however small the share of checks is.
_SHORTEST_CHECKED = 5
_BYTES_PER_CELL = 1000.0


@dataclass(frozen=True)
class Shares:
    """The shares of a batch for random questions to test on, for repeats, and for attention checks.

    Both askings of a repeated question count as repeats.
    """

    random: float = 0.1
    repeats: float = 0.1
    checks: float = 0.02

    def __post_init__(self) -> None:
        smallest = min(self.random, self.repeats, self.checks)
        total = self.random + self.repeats + self.checks
        if smallest < 0 or not total <= 1:
            raise ValueError(
                "The shares of random questions, repeats and checks must be from 0, "
                "and add up to at most 1."
            )


class _Quotas(NamedTuple):
    """How many questions of a batch serve each purpose."""

    n_random: int
    n_repeated: int  # Each of these is asked twice.
    n_checks: int
    n_main: int


def make_batch(
    answers: Comparisons | None,
    count: int,
    task: Task,
    shares: Shares,
    n_raters: int | None,
    *,
    items: Any,
    ordered: bool,
    seed: int,
    kernels: Mapping[str, Kernel] | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """``count`` questions in a random order, with the ``purpose`` of each.

    With ``n_raters`` they are dealt into lists, which the column ``rater`` names. ``items``,
    ``ordered``, ``kernels`` and ``n_jobs`` are as for :func:`next_questions`.
    """
    require_count("count", count)
    require_count("n_raters", n_raters, None)
    n_bytes = _BYTES_PER_CELL * count * task.width
    require_memory(n_bytes, f"A batch of {count:,} questions", "Ask for fewer.")
    if n_raters and n_raters > count:
        raise ValueError(
            f"{count:,} questions cannot be dealt among {n_raters:,} raters. Ask for more."
        )

    # Each batch of a study needs random questions of its own, even under one seed.
    n_answered = 0 if answers is None else answers.n_questions
    rng = np.random.default_rng([seed, n_answered])
    names = all_items(answers, items)
    task.require_items(len(names))
    order = series_order(names, answers, items, ordered)

    def at_random(size: int) -> np.ndarray:
        if order is None or not size:
            return names[designs.at_random(task, len(names), size, rng)]
        return names[order[designs.for_series(task, len(order), size, rng)]]

    is_first = answers is None
    quotas = _quotas(count, shares, n_raters, is_first=is_first)
    groups = [
        (RANDOM, at_random(quotas.n_random)),
        (REPEAT, at_random(quotas.n_repeated).repeat(2, axis=0)),
        (CHECK, _as_checks(task, at_random(quotas.n_checks))),
    ]
    if quotas.n_main > 0:
        main = next_questions(
            answers,
            quotas.n_main,
            items=items,
            kind=task.kind,
            n_options=task.n_options,
            n_chosen=task.n_chosen,
            kernels=kernels,
            ordered=ordered,
            n_jobs=n_jobs,
            random_state=rng,
        )
        groups.append((RANDOM if is_first else CHOSEN, main.to_numpy()))

    n_needed = designs.fewest_to_connect(task, len(names))
    if is_first and quotas.n_main < n_needed:
        warn(
            f"It takes {n_needed:,} questions to connect {len(names):,} items, "
            "beside repeats and checks. Ask for more."
        )

    questions = np.vstack([shown.astype(object) for _, shown in groups])
    questions = task.shuffled(questions, rng)
    batch = pd.DataFrame(questions, columns=task.columns)
    batch["purpose"] = [purpose for purpose, shown in groups for _ in shown]
    return _dealt(batch, n_raters, rng)


def list_names(n_lists: int) -> list[str]:
    """r1, r2 and so on, with leading zeros so that they sort in order."""
    n_digits = len(str(n_lists))
    return [f"r{number:0{n_digits}}" for number in range(1, n_lists + 1)]


def practice_questions(task: Task, names: np.ndarray, count: int, seed: int) -> np.ndarray:
    """They show as many items as they can, so that a rater meets the range of the stimuli."""
    if not count:
        return np.empty((0, 0))
    rng = np.random.default_rng([seed, count])
    shown = designs.balanced(task, len(names), count, rng)
    return names[task.shuffled(shown, rng)]


def _quotas(count: int, shares: Shares, n_raters: int | None, *, is_first: bool) -> _Quotas:
    # A first design is a fair sample itself, so it needs no random questions to test on.
    n_random = 0 if is_first else math.floor(shares.random * count)
    n_repeated = math.floor(shares.repeats * count / 2)
    n_checks = math.floor(shares.checks * count + 0.5)
    room = count - n_random - 2 * n_repeated

    n_lists = n_raters or 1
    if shares.checks and n_checks < n_lists:
        if count >= _SHORTEST_CHECKED * n_lists:
            n_checks = min(n_lists, room)
        if n_raters and n_checks < n_lists:
            warn(
                f"Only {n_checks:,} of the {n_lists:,} lists have room for an attention check. "
                + advice("Raise {count}.")
            )
    return _Quotas(n_random, n_repeated, n_checks, n_main=room - n_checks)


def _dealt(batch: pd.DataFrame, n_raters: int | None, rng: np.random.Generator) -> pd.DataFrame:
    """The batch in a random order, and one list after another if there are raters."""
    if not n_raters:
        return batch.sample(frac=1, random_state=rng, ignore_index=True)
    # Dealt in turn, each rater gets a like share of each purpose, and a repeat goes to another.
    batch.insert(0, "rater", np.resize(list_names(n_raters), len(batch)))
    shuffled = batch.sample(frac=1, random_state=rng)
    return shuffled.sort_values("rater", kind="stable", ignore_index=True)


def _as_checks(task: Task, shown: np.ndarray) -> np.ndarray:
    """Show one item twice. There is then a right answer: nothing is more like it than itself."""
    return shown[:, [0, 0, *range(2, task.width)]]
