"""The kinds of question that can be asked, and how each is written down."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from poe.answers.comparisons import Comparisons
from poe.answers.questions import (
    CHOICE,
    GRID,
    MOST_CENTRAL,
    ODD_ONE_OUT,
    PASSED_OVER,
    RANKING,
    TWO_WAY,
    Block,
)
from poe.support.checks import listing, require_choice, require_count, warn

KINDS = ("triplet", "quadruplet", "odd-one-out", "most-central", "k-of-n", "ranking")
_MOST_OPTIONS = 20
_USUALLY_RANKED = 4
# These kinds have an anchor, and numbered columns that hold the options.
_STEMS = {GRID: "option", RANKING: "to_rank"}
_COLUMNS = {
    "triplet": ("anchor", "left", "right"),
    "quadruplet": ("i", "j", "k", "l"),
    ODD_ONE_OUT: ("first", "second", "third"),
    MOST_CENTRAL: ("central1", "central2", "central3"),
}
_RESPONSES = {
    "triplet": "with left, right or a name",
    "quadruplet": "with first or second",
    ODD_ONE_OUT: "with the odd one's name",
    MOST_CENTRAL: "with the central one's name",
    GRID: "with the names chosen, and semicolons between them",
    RANKING: "with the names in order, the most alike first, and semicolons between them",
}


@dataclass(frozen=True)
class Task:
    """A kind of question. Its questions are held as a (questions, columns) array of item positions.

    ``n_options`` and ``n_chosen`` are the n and the k of k-of-n, or of a ranking. The defaults
    here are those of k-of-n, and :func:`task_for` gives each kind its own.
    """

    kind: str = "triplet"
    n_options: int = 8
    n_chosen: int = 2

    def __post_init__(self) -> None:
        require_choice("kind", self.kind, KINDS)
        require_count("n_options", self.n_options, least=2)
        require_count("n_chosen", self.n_chosen)
        if self.kind == GRID and not self.n_chosen < self.n_options <= _MOST_OPTIONS:
            raise ValueError(
                f"A rater chooses some but not all of up to {_MOST_OPTIONS} options, "
                f"and cannot choose {self.n_chosen} of {self.n_options}."
            )
        can_be_ranked = 1 < self.n_chosen <= self.n_options and 2 < self.n_options <= _MOST_OPTIONS
        if self.kind == RANKING and not can_be_ranked:
            raise ValueError(
                f"A rater ranks two or more of 3 to {_MOST_OPTIONS} options, "
                f"and cannot rank {self.n_chosen} of {self.n_options}."
            )

    @property
    def columns(self) -> list[str]:
        """No two kinds have the same, so a file says which it holds."""
        if self.kind in _STEMS:
            return ["anchor", *_option_columns(self.kind, self.n_options)]
        return list(_COLUMNS[self.kind])

    @property
    def has_anchor(self) -> bool:
        return self.columns[0] == "anchor"

    @property
    def n_picks(self) -> int:
        return self.n_chosen if self.kind in _STEMS else 1

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def responses(self) -> str:
        """What a response column should hold, in words."""
        return _RESPONSES[self.kind]

    def block(self, shown: np.ndarray) -> Block:
        """The questions, as if each had been answered in the order shown."""
        shown = shown.astype(np.int32)
        if self.kind == RANKING:
            return Block.of_rankings(shown, self.n_chosen)
        if self.has_anchor:
            return Block.of_grids(shown, self.n_picks)
        return Block.of_choices(TWO_WAY if self.kind == "quadruplet" else self.kind, shown)

    def shuffled(self, shown: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The same questions, with the items on random sides."""
        if self.kind == "quadruplet":
            pairs = rng.permuted(shown.reshape(-1, 2, 2), axis=2)
            keeps_order = rng.random((len(shown), 1, 1)) < 0.5
            return np.where(keeps_order, pairs, pairs[:, ::-1]).reshape(-1, 4)
        n_fixed = 1 if self.has_anchor else 0
        return np.hstack([shown[:, :n_fixed], rng.permuted(shown[:, n_fixed:], axis=1)])

    def require_items(self, n_items: int) -> None:
        if n_items < self.width:
            raise ValueError(
                f"Each {self.kind} question shows {self.width} items, but there are only {n_items}."
            )


def task_for(
    kind: str | None,
    n_options: int | None,
    n_chosen: int | None,
    answers: Comparisons | None,
    candidates: pd.DataFrame | None,
) -> Task:
    """What was asked for. Anything left open follows the candidates, or else the answers so far."""
    if candidates is not None:
        titles = set(candidates.columns)
        kind = kind or _kind_with_columns(titles)
        n_offered = _n_option_columns(GRID, titles) or _n_option_columns(RANKING, titles)
        if n_offered:
            n_options = n_options or n_offered

    if kind is None and answers is not None and answers.has_ratings:
        warn(
            "Ratings cannot be asked for, so these questions are triplets. "
            "Their answers need a fit of their own."
        )
    usual = _usual_task(answers)
    if not kind:
        has_sizes = bool(n_options or n_chosen)
        kind = GRID if has_sizes and usual.kind != RANKING else usual.kind
    if kind == RANKING and usual.kind != RANKING:
        usual = Task(RANKING, n_options=_USUALLY_RANKED, n_chosen=_USUALLY_RANKED)

    if n_options is None:
        n_options = usual.n_options
    if n_chosen is None:
        n_chosen = _usual_n_chosen(kind, n_options, usual)
    return Task(kind, n_options, n_chosen)


def columns_of(candidates: pd.DataFrame, task: Task) -> list[Any]:
    """The columns that hold the items."""
    titles = set(candidates.columns)
    if titles.issuperset(task.columns):
        return task.columns
    # A table of answers will do, since the order of the sides plays no part.
    of_answers = ["anchor", "closer", "farther"]
    if task.kind == "triplet" and titles.issuperset(of_answers):
        return of_answers
    if candidates.shape[1] != task.width:
        raise ValueError(
            f"Candidates for {task.kind} questions need the columns {listing(task.columns, 9)}, "
            f"but have {listing(candidates.columns, 9)}."
        )
    return list(candidates.columns)


def _option_columns(kind: str, n_options: int) -> list[str]:
    return [f"{_STEMS[kind]}{number}" for number in range(1, n_options + 1)]


def _n_option_columns(kind: str, titles: set[Hashable]) -> int:
    return len(titles.intersection(_option_columns(kind, _MOST_OPTIONS)))


def _kind_with_columns(titles: set[Hashable]) -> str | None:
    for kind in _STEMS:
        if _n_option_columns(kind, titles):
            return kind
    for kind, columns in _COLUMNS.items():
        if titles.issuperset(columns):
            return kind
    return None


def _usual_n_chosen(kind: str, n_options: int, usual: Task) -> int:
    """As many as in the usual task, as far as the options allow."""
    if kind != RANKING:
        return min(usual.n_chosen, max(n_options - 1, 1))
    ranks_all = usual.n_chosen == usual.n_options
    return n_options if ranks_all else min(usual.n_chosen, n_options)


def _usual_task(answers: Comparisons | None) -> Task:
    """The task that is most like the commonest kind of answer so far."""
    if answers is None or not answers.questions.blocks:
        return Task()
    block = max(answers.questions.blocks, key=len)

    if block.kind == TWO_WAY:
        # The two pairs of a triplet have the anchor in common.
        sample = np.sort(block.shown[:100], axis=1)
        has_anchor = (np.diff(sample) == 0).any(axis=1)
        return Task("triplet" if has_anchor.mean() > 0.9 else "quadruplet")

    n_options = block.shown.shape[1] - 1
    if block.kind in (CHOICE, GRID, RANKING) and n_options <= _MOST_OPTIONS and not block.undecided:
        n_chosen = 1 if block.kind == CHOICE else int(np.sum(block.ranks[0] != PASSED_OVER))
        if block.kind == RANKING and n_chosen > 1 and n_options > 2:
            return Task(RANKING, n_options, n_chosen)
        return Task(GRID, n_options, min(n_chosen, n_options - 1))
    return Task(block.kind if block.kind in _COLUMNS else "triplet")
