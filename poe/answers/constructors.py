"""The work of the constructors of Comparisons: from users' input to blocks of questions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from poe.answers import inputs, naming
from poe.answers.flattening import require_sample_fits
from poe.answers.inputs import Asked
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
from poe.answers.sampling import LabelsSampled
from poe.support.checks import listing
from poe_graphs import count_taxonomy_triplets, taxonomy_triplets

_ONE_LABEL = (
    "Give one class for each item. Tags that overlap can be features instead, in a poe.Kernel."
)


class TaxonomyRows(NamedTuple):
    items: np.ndarray
    quadruplets: np.ndarray
    margins: np.ndarray
    sample: LabelsSampled | None


class _BlockKey(NamedTuple):
    """What the questions of one block have in common."""

    kind: str
    n_candidates: int
    undecided: bool


def responded(rows: np.ndarray, responses: Any) -> Asked:
    """Triplets or quadruplets with their responses, as a block of answers and one of ties."""
    signs = inputs.responses(responses, len(rows))
    quadruplets = inputs.as_answered(inputs.as_two_pairs(rows), signs)
    decided = np.flatnonzero(signs)
    tied = np.flatnonzero(signs == 0)
    return [
        (Block.of_choices(TWO_WAY, quadruplets[decided]), decided),
        (Block.of_choices(TWO_WAY, quadruplets[tied], undecided=True), tied),
    ]


def rated(
    pairs: np.ndarray, ratings: np.ndarray, raters: np.ndarray | None, higher_is_closer: bool
) -> Asked:
    """Ratings as a block, ranked within each rater.

    NaN is left out, as is a rater who gave one value only.
    """
    rater = np.zeros(len(pairs)) if raters is None else number_labels(raters)
    by_rater = pd.Series(ratings).groupby(rater)
    places = np.flatnonzero(~np.isnan(ratings) & (by_rater.transform("nunique") > 1))
    ranks = by_rater.rank("dense", ascending=not higher_is_closer).to_numpy()[places] - 1
    return [(Block(RATING, pairs[places], ranks.astype(np.int32)[:, None]), places)]


def choices(anchors: Any, candidates: Any, chosen: Any, *, ranked: bool) -> Asked:
    """Grids or rankings as blocks of names.

    In a ranking, a list, tuple or set of items is a tie.
    """
    anchors = list(anchors)
    chosen = _lists(chosen)
    candidates = chosen if candidates is None else _lists(candidates)
    if not len(anchors) == len(candidates) == len(chosen):
        raise ValueError(
            "Each question needs an anchor, candidates and a choice, but there are "
            f"{len(anchors)}, {len(candidates)} and {len(chosen)} of them."
        )
    groups = defaultdict(list)
    for place, (anchor, offered, picked) in enumerate(zip(anchors, candidates, chosen)):
        items, ranks = _in_order(place, offered, picked, ranked)
        shown = [anchor, *items]
        n_ranks = len(set(ranks))
        if any(map(naming.is_missing, shown)) and n_ranks > 1:
            raise ValueError(
                f"Question {place} (counting from 0) has a blank where a name should be. "
                "Fill it in."
            )
        if len(items) > 1:
            n_chosen = len(items) - ranks.count(PASSED_OVER)
            key = _BlockKey(_kind(len(items), n_chosen, ranked), len(items), n_ranks == 1)
            groups[key].append((place, shown, ranks))

    # Choosing nothing is a tie only where one candidate had to be chosen. Choosing all says
    # nothing.
    has_grids = any(key.kind == GRID for key in groups)
    asked = []
    for key, group in groups.items():
        if key.undecided and has_grids:
            continue
        places, names, outcomes = zip(*group)
        asked.append((_block_of(key, np.array(names, dtype=object), outcomes), np.array(places)))
    return asked


def encode(asked: Asked, items: Any) -> tuple[np.ndarray, Asked]:
    """The items that decided questions name, and the blocks as positions among them.

    Ties about others are dropped.
    """
    decided = [block.shown for block, _ in asked if not block.undecided and len(block)]
    if not decided:
        raise ValueError(inputs.EMPTY)
    if len(decided) == 1:
        names = decided[0]  # It keeps its rows, so that an error can name one.
    else:
        names = np.concatenate([shown.ravel() for shown in decided])
    items, codes = naming.encode(naming.as_array(names), items)

    encoded = []
    start = 0
    for block, places in asked:
        if block.undecided:
            shown = naming.find(naming.as_array(block.shown.ravel()), items).astype(np.int32)
        else:
            shown = codes.ravel()[start : start + block.shown.size]
            start += block.shown.size
        block = replace(block, shown=shown.reshape(block.shown.shape))
        is_known = (block.shown >= 0).all(axis=1)
        encoded.append((block[is_known], places[is_known]))
    return items, encoded


def labels_as_paths(labels: Any) -> pd.DataFrame:
    """Class labels, as a taxonomy of one level."""
    if hasattr(labels, "shape") and np.ndim(labels) > 1:
        raise ValueError(f"The labels are a table of shape {labels.shape}. {_ONE_LABEL}")
    return pd.Series(labels).to_frame()


def taxonomy_rows(
    paths: Any, margins: Any, max_rows: int | None, random_state: Any
) -> TaxonomyRows:
    """The rows that a tree of labels implies, or a uniform sample of them."""
    table = _table_of_paths(paths)
    groups = np.column_stack([number_labels(labels.to_numpy()) for _, labels in table.items()])
    depth = groups.shape[1]
    if margins is None:
        margin_of_level = 2.0 ** np.arange(depth)
    else:
        margin_of_level = inputs.numbers("margin", margins, depth)
    n_implied = count_taxonomy_triplets(groups)
    require_sample_fits(n_implied, max_rows)
    triplets, levels = taxonomy_triplets(groups, max_rows, np.random.default_rng(random_state))
    if not len(triplets):
        raise ValueError(
            "These labels imply nothing. They need two classes or more, one of them with two items."
        )
    quadruplets = triplets[:, [0, 1, 0, 2]].astype(np.int32)
    sample = LabelsSampled(len(triplets), n_implied) if len(triplets) < n_implied else None
    return TaxonomyRows(naming.distinct(table.index), quadruplets, margin_of_level[levels], sample)


def _table_of_paths(paths: Any) -> pd.DataFrame:
    """A row for each item and a column for each level, with one label in every cell."""
    if isinstance(paths, Mapping):
        table = pd.DataFrame.from_dict(dict(paths), orient="index")
    else:
        table = pd.DataFrame(paths)
    with_lists = table.index[~table.map(pd.api.types.is_hashable).all(axis=1)]
    if len(with_lists):
        raise ValueError(f"These items have a list of labels: {listing(with_lists)}. {_ONE_LABEL}")
    lacking = table.index[table.isna().any(axis=1)]
    if table.empty or len(lacking):
        raise ValueError(
            f"Every item needs a label at every level. Without one: {listing(lacking) or 'all'}."
        )
    return table


def _lists(values: Any) -> Sequence[Any]:
    return values.to_numpy().tolist() if isinstance(values, pd.DataFrame) else list(values)


def _members(value: Any) -> list[Any]:
    """The names in a collection, or a lone name in a list."""
    if isinstance(value, set | frozenset):
        return sorted(value, key=naming.key)
    return list(value) if pd.api.types.is_list_like(value) else [value]


def _in_order(place: int, offered: Any, picked: Any, ranked: bool) -> tuple[list[Any], list[int]]:
    """One question's candidates, the chosen first, and their ranks."""
    tiers = [_members(entry) for entry in _members(picked)] if ranked else [_members(picked)]
    items = [item for tier in tiers for item in tier]
    ranks = [rank for rank, tier in enumerate(tiers) for _ in tier]
    # A string of candidates is read letter by letter.
    entries = offered if isinstance(offered, str) else _members(offered)
    candidates = [item for entry in entries for item in _members(entry)]

    taken = set(map(naming.key, items))
    stray = taken - set(map(naming.key, candidates))
    if stray:
        raise ValueError(
            f"Question {place} (counting from 0) chose {listing(stray)}, which was not a candidate."
        )
    passed = [item for item in candidates if naming.key(item) not in taken]
    return items + passed, ranks + [PASSED_OVER] * len(passed)


def _kind(n_candidates: int, n_chosen: int, ranked: bool) -> str:
    if not ranked and n_chosen > 1:
        return GRID
    if n_candidates == 2:
        return TWO_WAY
    return RANKING if ranked and n_chosen else CHOICE


def _block_of(key: _BlockKey, names: np.ndarray, ranks: Sequence[list[int]]) -> Block:
    if key.kind == TWO_WAY:
        return Block.of_choices(TWO_WAY, inputs.as_two_pairs(names), key.undecided)
    if key.kind == CHOICE:
        return Block.of_choices(CHOICE, names, key.undecided)
    return Block(key.kind, names, np.array(ranks, dtype=np.int32), key.undecided)
