"""Recognise the questions behind rows that were flattened before they reached us.

The rows of one trial are one question if they are exactly what an odd-one-out, a most-central, a
choice among candidates or a ranking implies. Any other row is a two-way question of its own.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from poe.answers.questions import (
    CHOICE,
    GRID,
    MOST_CENTRAL,
    ODD_ONE_OUT,
    PASSED_OVER,
    RANKING,
    TWO_WAY,
    Block,
    Questions,
    number_acts,
    pick,
)


class _Recognised(NamedTuple):
    """Questions, and the act that each came from."""

    block: Block
    acts: np.ndarray


def recognise(
    quadruplets: np.ndarray,
    weights: np.ndarray,
    raters: np.ndarray | None,
    trials: np.ndarray | None,
) -> tuple[Questions, np.ndarray | None]:
    """The questions, and each row's position among them, which is None if row r is question r."""
    two_way = (Block.of_choices(TWO_WAY, quadruplets),) if len(quadruplets) else ()
    rows = Questions(two_way, weights, raters, trials)
    acts = number_acts(raters, trials)
    if acts is None or acts.max(initial=-1) + 1 == len(acts):
        return rows, None
    triplets = _triplets_by_act(quadruplets, weights, acts, has_raters=raters is not None)
    groups = [group for group in (*_triads(triplets), *_anchored(triplets)) if len(group.block)]
    if not groups:
        return rows, None

    # The recognised questions come first, and then each other row as a question of its own.
    recognised = np.concatenate([group.acts for group in groups])
    question_of_act = np.full(acts.max() + 1, -1)
    question_of_act[recognised] = np.arange(len(recognised))
    origin = question_of_act[acts]
    single = origin < 0
    origin[single] = len(recognised) + np.arange(single.sum())

    _, first_row_of_act = np.unique(acts, return_index=True)
    first = first_row_of_act[recognised]
    blocks = tuple(group.block for group in groups)
    whole = Questions(blocks, weights[first], pick(raters, first), pick(trials, first))
    return whole + rows.where(single), origin


def _triplets_by_act(
    quadruplets: np.ndarray, weights: np.ndarray, acts: np.ndarray, has_raters: bool
) -> pd.DataFrame:
    """The distinct rows of each act that could be one question: several rows of one weight, each
    with an anchor.
    """
    i, j, k, l = quadruplets.T
    anchor = np.where((j == k) | (j == l), j, -1)
    anchor = np.where((i == k) | (i == l), i, anchor)
    rows = pd.DataFrame(
        {"act": acts, "anchor": anchor, "closer": i + j - anchor, "farther": k + l - anchor}
    )
    one_weight = np.empty(acts.max() + 1)
    one_weight[acts] = weights
    unfit = (anchor < 0) | (rows["closer"] == rows["farther"]) | (weights != one_weight[acts])
    could_be_question = (np.bincount(acts, unfit) == 0) & (np.bincount(acts) > 1)
    rows = rows[could_be_question[acts]]
    # A candidate may have been offered twice. But if every row comes again, and no rater is named,
    # others were asked.
    said_once = np.bincount(rows["act"], ~rows.duplicated(keep=False), len(one_weight)) > 0
    rows = rows[has_raters | said_once[rows["act"]]]
    return rows.drop_duplicates().sort_values("act", kind="stable")


def _triads(triplets: pd.DataFrame) -> Iterator[_Recognised]:
    """Acts whose two rows are those of an odd-one-out, or of a most-central."""
    n_rows = np.bincount(triplets["act"])[triplets["act"]]
    couples = triplets[n_rows == 2].to_numpy()
    act, anchor, closer, farther = couples[::2].T
    _, anchor_2, closer_2, farther_2 = couples[1::2].T

    odd = (anchor == closer_2) & (closer == anchor_2) & (farther == farther_2)
    shown = np.column_stack([anchor, closer, farther])[odd].astype(np.int32)
    yield _Recognised(Block.of_choices(ODD_ONE_OUT, shown), act[odd])

    central = (anchor == farther_2) & (farther == anchor_2) & (closer == closer_2)
    shown = np.column_stack([closer, anchor, farther])[central].astype(np.int32)
    yield _Recognised(Block.of_choices(MOST_CENTRAL, shown), act[central])


def _anchored(triplets: pd.DataFrame) -> Iterator[_Recognised]:
    """Acts whose rows put the candidates of one anchor into ranks, with every comparison between
    the ranks.
    """
    by_act = triplets.groupby("act")["anchor"]
    triplets = triplets[by_act.transform("min") == by_act.transform("max")]
    if triplets.empty:
        return
    candidates = _ranked_candidates(triplets)
    n_candidates = candidates.groupby("act")["act"].transform("size")
    for size, group in candidates.groupby(n_candidates):
        acts = group["act"].to_numpy()[::size]
        anchors = group["anchor"].to_numpy()[::size]
        items = group["item"].to_numpy().reshape(-1, size)
        shown = np.column_stack([anchors, items]).astype(np.int32)
        if size == 2:
            yield _Recognised(Block.of_choices(TWO_WAY, shown[:, [0, 1, 0, 2]]), acts)
            continue
        ranks = group["rank"].to_numpy().reshape(-1, size).astype(np.int32)
        is_choice = ranks[:, 1] == PASSED_OVER
        is_ranking = (ranks == 1).any(axis=1)
        is_grid = ~is_choice & ~is_ranking
        yield _Recognised(Block.of_choices(CHOICE, shown[is_choice]), acts[is_choice])
        yield _Recognised(Block(GRID, shown[is_grid], ranks[is_grid]), acts[is_grid])
        yield _Recognised(Block(RANKING, shown[is_ranking], ranks[is_ranking]), acts[is_ranking])


def _ranked_candidates(triplets: pd.DataFrame) -> pd.DataFrame:
    """Each act's candidates, ranked by their wins.

    An act is left out unless its rows are just what those ranks imply.
    """
    ends = triplets.melt(["act", "anchor"], ["closer", "farther"], value_name="item")
    ends["wins"] = ends["variable"] == "closer"
    by_candidate = ends.groupby(["act", "anchor", "item"])["wins"]
    wins_of_closer, wins_of_farther = by_candidate.transform("sum").to_numpy().reshape(2, -1)
    candidates = by_candidate.sum().reset_index()
    wins = candidates.groupby("act")["wins"]
    candidates["rank"] = wins.rank("dense", ascending=False).astype(int) - 1

    # A candidate must beat all those that have fewer wins, and no others.
    incomplete = candidates["act"][candidates["wins"] != wins.rank("min") - 1]
    upset = triplets["act"][wins_of_closer <= wins_of_farther]
    candidates = candidates[~candidates["act"].isin(np.concatenate([incomplete, upset]))]
    candidates = candidates.sort_values(["act", "rank"], kind="stable")
    candidates.loc[candidates["wins"] == 0, "rank"] = PASSED_OVER
    return candidates
