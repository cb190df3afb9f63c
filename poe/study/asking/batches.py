"""A batch for raters: chosen questions, and those that say how far to trust the answers."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from poe.answers.comparisons import Comparisons
from poe.answers.purposes import CHECK, CHOSEN, RANDOM, REPEAT
from poe.study.asking import designs
from poe.study.asking.choosing import all_items, next_questions, series_order
from poe.study.asking.tasks import Task
from poe.support.checks import require_count, require_memory, warn

_SHORTEST_CHECKED = 5  # Questions in a list that gets an attention check whatever their share.


@dataclass(frozen=True)
class Shares:
    """Of a batch: random questions to test on, both askings of repeated ones, and attention checks."""

    random: float = 0.1
    repeats: float = 0.1
    checks: float = 0.02

    def __post_init__(self) -> None:
        if (
            min(self.random, self.repeats, self.checks) < 0
            or not self.random + self.repeats + self.checks <= 1
        ):
            raise ValueError(
                "The shares of random questions, repeats and checks must be from 0, and add up to at most 1."
            )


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
    **options: Any,
) -> pd.DataFrame:
    """``count`` questions in a random order, with the ``purpose`` of each, and its ``rater`` if they are dealt.

    ``options`` are those of :func:`next_questions`.
    """
    require_count("--count", count)
    require_count("--raters", n_raters, None)
    require_memory(1000.0 * count * task.width, f"A batch of {count:,} questions", "Ask for fewer.")
    if n_raters and n_raters > count:
        raise ValueError(
            f"{count:,} questions cannot be dealt among {n_raters:,} raters. Ask for more."
        )
    # Each batch of a study needs random questions of its own, even under one seed.
    rng = np.random.default_rng([seed, 0 if answers is None else answers.n_questions])
    names = all_items(answers, items)
    task.require_items(len(names))
    order = series_order(names, answers, items, ordered)

    def at_random(size: int) -> np.ndarray:
        if order is None or not size:
            return names[designs.at_random(task, len(names), size, rng)]
        return names[order[designs.for_series(task, len(order), size, rng)]]

    n_checks, n_pairs = (
        math.floor(shares.checks * count + 0.5),
        math.floor(shares.repeats * count / 2),
    )
    n_random = (
        0 if answers is None else math.floor(shares.random * count)
    )  # A first design is a fair sample itself.
    if shares.checks and n_checks < (n_lists := n_raters or 1):
        if count >= _SHORTEST_CHECKED * n_lists:
            n_checks = min(n_lists, count - n_random - 2 * n_pairs)
        if n_raters and n_checks < n_lists:
            warn(
                f"Only {n_checks:,} of the {n_lists:,} lists have room for an attention check. Raise --count."
            )
    groups = [(RANDOM, at_random(n_random)), (REPEAT, at_random(n_pairs).repeat(2, axis=0))]
    groups.append((CHECK, _as_checks(task, at_random(n_checks))))
    if (n_main := count - sum(len(shown) for _, shown in groups)) > 0:
        settings = {
            "kind": task.kind,
            "n_options": task.n_options,
            "n_chosen": task.n_chosen,
            **options,
        }
        main = next_questions(
            answers, n_main, items=items, ordered=ordered, random_state=rng, **settings
        )
        groups.append((RANDOM if answers is None else CHOSEN, main.to_numpy()))
    if answers is None and n_main < (needed := designs.fewest_to_connect(task, len(names))):
        message = f"It takes {needed:,} questions to connect {len(names):,} items, beside repeats and checks. Ask for more."
        warn(message)

    batch = pd.DataFrame(
        task.shuffled(np.vstack([shown.astype(object) for _, shown in groups]), rng),
        columns=task.columns,
    )
    batch["purpose"] = [purpose for purpose, shown in groups for _ in shown]
    if not n_raters:
        return batch.sample(frac=1, random_state=rng, ignore_index=True)
    # Dealt in turn, each rater gets a like share of each purpose, and a repeat goes to another rater.
    batch.insert(0, "rater", np.resize(list_names(n_raters), len(batch)))
    return batch.sample(frac=1, random_state=rng).sort_values(
        "rater", kind="stable", ignore_index=True
    )


def list_names(n_lists: int) -> list[str]:
    return [f"r{number + 1:0{len(str(n_lists))}}" for number in range(n_lists)]


def practice_questions(task: Task, names: np.ndarray, count: int, seed: int) -> np.ndarray:
    """They show as many different items as they can, so that a rater meets the range of the stimuli."""
    rng = np.random.default_rng([seed, count])
    return (
        names[task.shuffled(designs.balanced(task, len(names), count, rng), rng)]
        if count
        else np.empty((0, 0))
    )


def _as_checks(task: Task, shown: np.ndarray) -> np.ndarray:
    """Showing one item twice gives a question a right answer: nothing is more like an item than itself."""
    return shown[:, [0, 0, *range(2, task.width)]]
