"""The kinds of question that can be asked, and how each is written down."""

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
_MOST_OPTIONS, _USUALLY_RANKED = 20, 4
_STEMS = {GRID: "option", RANKING: "to_rank"}  # Of the numbered columns that hold the options.
_COLUMNS = {
    "triplet": "anchor left right",
    "quadruplet": "i j k l",
    ODD_ONE_OUT: "first second third",
    MOST_CENTRAL: "central1 central2 central3",
}


@dataclass(frozen=True)
class Task:
    """A kind of question. ``n_options`` and ``n_chosen`` are the n and the k of k-of-n, or of a ranking.

    Questions of a task are held as a (questions, columns) array of positions in the list of items.
    """

    kind: str = "triplet"
    n_options: int = 8
    n_chosen: int = 2

    def __post_init__(self) -> None:
        require_choice("kind", self.kind, KINDS)
        require_count("n_options", self.n_options, least=2)
        require_count("n_chosen", self.n_chosen)
        if self.kind == "k-of-n" and not self.n_chosen < self.n_options <= _MOST_OPTIONS:
            raise ValueError(
                f"A rater chooses some but not all of up to {_MOST_OPTIONS} options, "
                f"and cannot choose {self.n_chosen} of {self.n_options}."
            )
        if self.kind == RANKING and not (
            1 < self.n_chosen <= self.n_options <= _MOST_OPTIONS and self.n_options > 2
        ):
            raise ValueError(
                f"A rater ranks two or more of 3 to {_MOST_OPTIONS} options, "
                f"and cannot rank {self.n_chosen} of {self.n_options}."
            )

    @property
    def columns(self) -> list[str]:
        """No two kinds have the same, so a file says which it holds."""
        if self.kind in _STEMS:
            return [
                "anchor",
                *(f"{_STEMS[self.kind]}{number + 1}" for number in range(self.n_options)),
            ]
        return _COLUMNS[self.kind].split()

    @property
    def n_picks(self) -> int:
        return self.n_chosen if self.kind in _STEMS else 1

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def responses(self) -> str:
        """What a response column should hold, in words."""
        return {
            "triplet": "with left, right or a name",
            "quadruplet": "with first or second",
            ODD_ONE_OUT: "with the odd one's name",
            MOST_CENTRAL: "with the central one's name",
            GRID: "with the names chosen, and semicolons between them",
            RANKING: "with the names in order, the most alike first, and semicolons between them",
        }[self.kind]

    def block(self, shown: np.ndarray) -> Block:
        """The questions, as if each had been answered in the order shown."""
        shown = shown.astype(np.int32)
        if self.kind == RANKING:
            return Block.of_rankings(shown, self.n_chosen)
        if self.columns[0] == "anchor":
            return Block.of_grids(shown, self.n_picks)
        return Block.of_choices(TWO_WAY if self.kind == "quadruplet" else self.kind, shown)

    def shuffled(self, shown: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The same questions, with the items on random sides."""
        if self.kind == "quadruplet":
            pairs = rng.permuted(shown.reshape(-1, 2, 2), axis=2)
            return np.where(rng.random((len(shown), 1, 1)) < 0.5, pairs, pairs[:, ::-1]).reshape(
                -1, 4
            )
        fixed = int(self.columns[0] == "anchor")
        return np.hstack([shown[:, :fixed], rng.permuted(shown[:, fixed:], axis=1)])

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
    """What was asked for. Anything left open follows the candidates' columns, or else the answers so far."""
    usual = (
        Task()
        if answers is None or not answers.questions.blocks
        else _like(max(answers.questions.blocks, key=len))
    )
    titles = set() if candidates is None else set(candidates.columns)
    for its_kind, stem in _STEMS.items():
        if offered := sum(f"{stem}{number + 1}" in titles for number in range(_MOST_OPTIONS)):
            kind, n_options = kind or its_kind, n_options or offered
    kind = kind or next((each for each in _COLUMNS if set(Task(each).columns) <= titles), None)
    if kind is None and answers is not None and answers.has_ratings:
        warn(
            "Ratings cannot be asked for, so these questions are triplets. Their answers need a fit of their own."
        )
    kind = kind or (GRID if (n_options or n_chosen) and usual.kind != RANKING else usual.kind)
    if kind == RANKING and usual.kind != RANKING:
        usual = Task(RANKING, _USUALLY_RANKED, _USUALLY_RANKED)
    n_options = usual.n_options if n_options is None else n_options
    if n_chosen is None and kind == RANKING:
        n_chosen = (
            n_options if usual.n_chosen == usual.n_options else min(usual.n_chosen, n_options)
        )
    return Task(
        kind,
        n_options,
        min(usual.n_chosen, max(n_options - 1, 1)) if n_chosen is None else n_chosen,
    )


def columns_of(candidates: pd.DataFrame, task: Task) -> list[Any]:
    """The columns that hold the items. A table of answers will do, since the order of the sides plays no part."""
    for columns in (
        task.columns,
        ["anchor", "closer", "farther"] if task.kind == "triplet" else task.columns,
    ):
        if set(columns) <= set(candidates.columns):
            return columns
    if candidates.shape[1] != task.width:
        raise ValueError(
            f"Candidates for {task.kind} questions need the columns {listing(task.columns, 9)}, "
            f"but have {listing(candidates.columns, 9)}."
        )
    return list(candidates.columns)


def _like(block: Block) -> Task:
    if block.kind == TWO_WAY:
        has_anchor = ~np.diff(np.sort(block.shown[:100], axis=1)).all(axis=1)
        return Task("triplet" if has_anchor.mean() > 0.9 else "quadruplet")
    n_options = block.shown.shape[1] - 1
    if block.kind in (CHOICE, *_STEMS) and n_options <= _MOST_OPTIONS and not block.undecided:
        n_chosen = 1 if block.kind == CHOICE else int(np.sum(block.ranks[0] != PASSED_OVER))
        if block.kind == RANKING and n_chosen > 1 and n_options > 2:
            return Task(RANKING, n_options, n_chosen)
        return Task(GRID, n_options, min(n_chosen, n_options - 1))
    return Task(block.kind if block.kind in _COLUMNS else "triplet")
