"""Check what users pass to the constructors of Comparisons, and sort it into blocks of questions."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from poe.answers import naming
from poe.answers.questions import (
    CHOICE,
    GRID,
    PASSED_OVER,
    RANKING,
    RATING,
    TWO_WAY,
    Block,
    number_labels,
)
from poe.compute.slices import by_slices
from poe.support.checks import listing, warn

Asked = list[tuple[Block, np.ndarray]]  # Blocks, each with its questions' places in the input.
EMPTY = "There are no comparisons: the input is empty."
# The largest weight or margin. Fits square and add them in single precision, which ends at 3e38.
MOST_WEIGHT = 1e12


def table(rows: Any, *widths: int) -> np.ndarray:
    """Rows of names, of one of these widths."""
    if isinstance(rows, str) or hasattr(rows, "__fspath__"):
        raise ValueError(
            f"Expected rows of names, but got the path {str(rows)!r}. Open it with poe.read_comparisons."
        )
    names = naming.as_array(rows)
    if names.size == 0:
        raise ValueError(EMPTY)
    if names.ndim != 2 or names.shape[1] not in widths:
        raise ValueError(
            f"Expected rows of {' or '.join(map(str, widths))} names each, but got shape {names.shape}."
        )
    if isinstance(rows, pd.DataFrame):
        for columns in (["anchor", "closer", "farther"], ["i", "j", "k", "l"]):
            if set(columns) == set(rows.columns):
                return names[:, rows.columns.get_indexer(columns)]
            if set(columns) < set(rows.columns):
                raise ValueError(
                    "This DataFrame has columns besides the items. Open it with poe.read_comparisons."
                )
    return names


def refuse_responses(names: np.ndarray) -> None:
    """Catch a column of responses, such as 1 and -1, that would be taken for items."""
    top = (
        pd.DataFrame(names[:1000]).map(naming.key)
        if names.dtype == object
        else pd.DataFrame(names[:1000])
    )
    values = [set(map(str, top[column].unique())) for column in top]
    for column, own in enumerate(values):
        others = set().union(*values[:column], *values[column + 1 :])
        if not own <= {"-1", "0", "1", "True", "False"} or len(pd.unique(names[:, column])) > 3:
            continue
        message = (
            f"Column {column} (counting from 0) holds only {listing(sorted(own))}, which look like responses. Pass "
            "them apart from the items, as in fit(triplets, responses). If they are items, use "
            "Comparisons.from_triplets or from_quadruplets."
        )
        if (own & {"-1", "True", "False"}) - others:
            raise ValueError(message)
        if len(top) >= 20 and len(own) > 1 and len(others) > 5:
            warn(message)


def responses(values: Any, size: int) -> np.ndarray:
    """cblearn's responses as 1 (as written), -1 (reversed) and 0 (undecided)."""
    given = np.asarray(values)
    distinct = set(given.ravel().tolist())
    if given.shape != (size,) or not distinct <= {-1, 0, 1}:
        raise ValueError(
            f"Give one response for each row, as True or False or as 1, -1 or 0; got {listing(distinct)}."
        )
    if given.dtype == bool:
        return np.where(given, 1, -1)
    if 0 in distinct and -1 not in distinct:
        raise ValueError(
            "Responses of 0 and 1 are ambiguous. If 0 means reversed, pass responses.astype(bool). "
            "If it means undecided, reverse one decided row and give it the response -1."
        )
    return given.astype(int)


def anchor_first(quadruplets: np.ndarray) -> np.ndarray:
    """Where the two pairs share an item, with that item first in both, as a triplet is held."""
    pairs = quadruplets.reshape(-1, 2, 2)
    is_second = (pairs[:, :, [1]] == pairs[:, ::-1]).any(axis=2, keepdims=True)
    return np.where(is_second, pairs[:, :, ::-1], pairs).reshape(-1, 4)


def as_answered(quadruplets: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """The rows with their two pairs swapped wherever the response is -1."""
    return np.where((signs < 0)[:, None], quadruplets[:, [2, 3, 0, 1]], quadruplets)


def ratings(values: Any, size: int) -> np.ndarray:
    """Ratings as numbers, with NaN for any that is missing."""
    given = np.asarray(values, dtype=object)
    given = np.where(np.vectorize(naming.is_missing, otypes=[bool])(given), np.nan, given).astype(
        float
    )
    return numbers("rating", given, size, ~np.isnan(given))


def rated(
    pairs: np.ndarray, values: np.ndarray, raters: np.ndarray | None, higher_is_closer: bool
) -> Asked:
    """Ratings as a block, ranked within each rater. NaN is left out, as is a rater who gave one value only."""
    by_rater = pd.Series(values).groupby(
        np.zeros(len(pairs)) if raters is None else number_labels(raters)
    )
    places = np.flatnonzero(~np.isnan(values) & (by_rater.transform("nunique") > 1))
    ranks = by_rater.rank("dense", ascending=not higher_is_closer).to_numpy()[places] - 1
    return [(Block(RATING, pairs[places], ranks.astype(np.int32)[:, None]), places)]


def choices(anchors: Any, candidates: Any, chosen: Any, *, ranked: bool) -> Asked:
    """Grids or rankings as blocks of names. In a ranking, a list, tuple or set of items is a tie."""
    anchors, chosen = list(anchors), _lists(chosen)
    candidates = chosen if candidates is None else _lists(candidates)
    if not len(anchors) == len(candidates) == len(chosen):
        raise ValueError(
            f"Each question needs an anchor, candidates and a choice, but there are {len(anchors)}, {len(candidates)} "
            f"and {len(chosen)} of them."
        )
    groups = defaultdict(list)
    for place, (anchor, offered, picked) in enumerate(zip(anchors, candidates, chosen)):
        items, ranks = _in_order(place, offered, picked, ranked)
        if any(map(naming.is_missing, [anchor, *items])) and len(set(ranks)) > 1:
            raise ValueError(
                f"Question {place} (counting from 0) has a blank where a name should be. Fill it in."
            )
        if len(items) > 1:
            kind = _kind(len(items), len(items) - ranks.count(PASSED_OVER), ranked)
            groups[kind, len(items), len(set(ranks)) == 1].append((place, [anchor, *items], ranks))
    # Choosing nothing is a tie only where one candidate had to be chosen. Choosing all says nothing.
    several = any(kind == GRID for kind, _, _ in groups)
    asked = []
    for (kind, _, undecided), group in groups.items():
        places, shown, outcomes = zip(*group)
        names = np.array(shown, dtype=object)
        if undecided and (several or kind == GRID):
            continue
        if kind in (TWO_WAY, CHOICE):
            block = Block.of_choices(
                kind, as_two_pairs(names) if kind == TWO_WAY else names, undecided
            )
        else:
            block = Block(kind, names, np.array(outcomes, dtype=np.int32), undecided)
        asked.append((block, np.array(places)))
    return asked


def encode(asked: Asked, items: Any) -> tuple[np.ndarray, Asked]:
    """The items that decided questions name, and the blocks as positions among them. Ties about others are dropped."""
    decided = [block.shown for block, _ in asked if not block.undecided and len(block)]
    if not decided:
        raise ValueError(EMPTY)
    names = (
        decided[0] if len(decided) == 1 else np.concatenate([shown.ravel() for shown in decided])
    )
    items, codes = naming.encode(naming.as_array(names), items)
    encoded, start = [], 0
    for block, places in asked:
        if block.undecided:
            shown = naming.find(naming.as_array(block.shown.ravel()), items).astype(np.int32)
        else:
            shown, start = codes.ravel()[start : start + block.shown.size], start + block.shown.size
        block = replace(block, shown=shown.reshape(block.shown.shape))
        known = (block.shown >= 0).all(axis=1)
        encoded.append((block[known], places[known]))
    return items, encoded


def as_two_pairs(rows: np.ndarray) -> np.ndarray:
    """Triplets as (anchor, closer, anchor, farther). Quadruplets stay as they are."""
    if rows.shape[1] != 3:
        return rows
    quadruplets = np.empty((len(rows), 4), dtype=rows.dtype)

    def fill(part: np.ndarray, triplets: np.ndarray) -> None:
        for column, source in enumerate((0, 1, 0, 2)):
            part[:, column] = triplets[:, source]

    by_slices(fill, quadruplets, rows)
    return quadruplets


def one_each(name: str, values: np.ndarray, size: int) -> np.ndarray:
    """As many values as there are rows, from that many or from one."""
    if values.shape not in ((), (size,)):
        raise ValueError(f"Expected {size:,} {name}, or one for all, but got shape {values.shape}.")
    return values if values.ndim else np.broadcast_to(values, size)


def labels(name: str, values: Any, size: int) -> np.ndarray | None:
    """Raters or trials."""
    if values is None:
        return None
    return one_each(
        name,
        naming.as_array(values).copy() if np.ndim(values) else np.array(values, dtype=object),
        size,
    )


def numbers(name: str, values: Any, size: int, checked: Any = True) -> np.ndarray:
    """Weights, margins or ratings, which are 1 by default. Only those under the mask ``checked`` have to be valid."""
    given = one_each(f"{name}s", np.array(1.0 if values is None else values, dtype=float), size)
    if values is None:
        return given
    if name in ("weight", "margin") and (huge := (given > MOST_WEIGHT) & checked).any():
        raise ValueError(
            f"Row {huge.argmax()} (counting from 0) has the {name} {given[huge][0]}. A {name} must be at most "
            f"{MOST_WEIGHT:g}, because fits use single precision. Divide all the {name}s by one number."
        )
    need, valid = {"weight": ("zero or more", given >= 0), "margin": ("positive", given > 0)}.get(
        name, ("finite", True)
    )
    bad = ~(np.isfinite(given) & valid) & checked
    if bad.any():
        raise ValueError(
            f"Row {bad.argmax()} (counting from 0) has the {name} {given[bad][0]}. A {name} must be {need}."
        )
    return given


def _lists(values: Any) -> Sequence[Any]:
    return values.to_numpy().tolist() if isinstance(values, pd.DataFrame) else list(values)


def _members(value: Any) -> list[Any]:
    if isinstance(value, set | frozenset):
        return sorted(value, key=naming.key)
    return list(value) if pd.api.types.is_list_like(value) else [value]


def _in_order(place: int, offered: Any, picked: Any, ranked: bool) -> tuple[list[Any], list[int]]:
    """One question's candidates, the chosen first, and their ranks."""
    levels = [_members(entry) for entry in _members(picked)] if ranked else [_members(picked)]
    items = [item for level in levels for item in level]
    ranks = [rank for rank, level in enumerate(levels) for _ in level]
    offered = [
        item
        for entry in (offered if isinstance(offered, str) else _members(offered))
        for item in _members(entry)
    ]
    taken = set(map(naming.key, items))
    if stray := taken - set(map(naming.key, offered)):
        raise ValueError(
            f"Question {place} (counting from 0) chose {listing(stray)}, which was not a candidate."
        )
    passed = [item for item in offered if naming.key(item) not in taken]
    return items + passed, ranks + [PASSED_OVER] * len(passed)


def _kind(n_candidates: int, n_chosen: int, ranked: bool) -> str:
    if not ranked and n_chosen > 1:
        return GRID
    if n_candidates == 2:
        return TWO_WAY
    return RANKING if ranked and n_chosen else CHOICE
