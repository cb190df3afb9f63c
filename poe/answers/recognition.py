"""Recognise the questions behind rows that were flattened before they reached us.

The rows of one trial are one question if they are exactly what an odd-one-out, a most-central, a choice among
candidates or a ranking implies. Any other row is a two-way question of its own.
"""

from collections.abc import Iterator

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

Found = Iterator[tuple[Block, np.ndarray]]  # Questions, and the act that each came from.


def recognise(
    quadruplets: np.ndarray,
    weights: np.ndarray,
    raters: np.ndarray | None,
    trials: np.ndarray | None,
) -> tuple[Questions, np.ndarray | None]:
    """The questions, and each row's position among them, which is None if row r is question r."""
    rows = Questions(
        (Block.of_choices(TWO_WAY, quadruplets),) if len(quadruplets) else (),
        weights,
        raters,
        trials,
    )
    acts = number_acts(raters, trials)
    if acts is None or acts.max(initial=-1) + 1 == len(acts):
        return rows, None
    triplets = _triplets_by_act(quadruplets, weights, acts, raters is not None)
    found = [
        (block, numbers)
        for block, numbers in [*_triads(triplets), *_anchored(triplets)]
        if len(block)
    ]
    if not found:
        return rows, None
    recognised = np.concatenate([numbers for _, numbers in found])
    question_of_act = np.full(acts.max() + 1, -1)
    question_of_act[recognised] = np.arange(len(recognised))
    origin = question_of_act[acts]
    single = origin < 0
    origin[single] = len(recognised) + np.arange(single.sum())
    first = np.unique(acts, return_index=True)[1][recognised]
    whole = Questions(
        tuple(block for block, _ in found), weights[first], pick(raters, first), pick(trials, first)
    )
    return whole + rows.where(single), origin


def _triplets_by_act(
    quadruplets: np.ndarray, weights: np.ndarray, acts: np.ndarray, has_raters: bool
) -> pd.DataFrame:
    """The distinct rows of each act that could be one question: several rows of one weight, each with an anchor."""
    i, j, k, l = quadruplets.T
    anchor = np.where((i == k) | (i == l), i, np.where((j == k) | (j == l), j, -1))
    rows = pd.DataFrame(
        {"act": acts, "anchor": anchor, "closer": i + j - anchor, "farther": k + l - anchor}
    )
    one_weight = np.empty(acts.max() + 1)
    one_weight[acts] = weights
    unfit = (anchor < 0) | (rows["closer"] == rows["farther"]) | (weights != one_weight[acts])
    rows = rows[(np.bincount(acts, unfit)[acts] == 0) & (np.bincount(acts)[acts] > 1)]
    # A candidate may have been offered twice. But if every row comes again, and no rater is named, others were asked.
    said_once = np.bincount(rows["act"], ~rows.duplicated(keep=False), len(one_weight)) > 0
    return (
        rows[has_raters | said_once[rows["act"]]]
        .drop_duplicates()
        .sort_values("act", kind="stable")
    )


def _triads(triplets: pd.DataFrame) -> Found:
    couples = triplets[np.bincount(triplets["act"])[triplets["act"]] == 2].to_numpy()
    (act, anchor, closer, farther), (_, anchor_2, closer_2, farther_2) = (
        couples[::2].T,
        couples[1::2].T,
    )
    odd = (anchor == closer_2) & (closer == anchor_2) & (farther == farther_2)
    yield (
        Block.of_choices(
            ODD_ONE_OUT, np.column_stack([anchor, closer, farther])[odd].astype(np.int32)
        ),
        act[odd],
    )
    central = (anchor == farther_2) & (farther == anchor_2) & (closer == closer_2)
    shown = np.column_stack([closer, anchor, farther])[central].astype(np.int32)
    yield Block.of_choices(MOST_CENTRAL, shown), act[central]


def _anchored(triplets: pd.DataFrame) -> Found:
    """Acts whose rows put the candidates of one anchor into ranks, with every comparison between the ranks."""
    by_act = triplets.groupby("act")["anchor"]
    triplets = triplets[by_act.transform("min") == by_act.transform("max")]
    if triplets.empty:
        return
    ends = triplets.melt(["act", "anchor"], ["closer", "farther"], value_name="item")
    by_candidate = ends.assign(wins=ends["variable"] == "closer").groupby(
        ["act", "anchor", "item"]
    )["wins"]
    of_closer, of_farther = by_candidate.transform("sum").to_numpy().reshape(2, -1)
    candidates = by_candidate.sum().reset_index()
    wins = candidates.groupby("act")["wins"]
    candidates["rank"] = wins.rank("dense", ascending=False).astype(int) - 1
    incomplete = candidates["wins"] != wins.rank("min") - 1
    refuted = np.concatenate(
        [candidates["act"][incomplete], triplets["act"][of_closer <= of_farther]]
    )
    candidates = candidates[~candidates["act"].isin(refuted)].sort_values(
        ["act", "rank"], kind="stable"
    )
    candidates.loc[candidates["wins"] == 0, "rank"] = PASSED_OVER

    for size, group in candidates.groupby(candidates.groupby("act")["act"].transform("size")):
        act, anchor, items, ranks = (
            group[name].to_numpy().reshape(-1, size) for name in ("act", "anchor", "item", "rank")
        )
        shown, ranks = (
            np.column_stack([anchor[:, 0], items]).astype(np.int32),
            ranks.astype(np.int32),
        )
        single, ranked = ranks[:, 1] == PASSED_OVER, (ranks == 1).any(axis=1)
        if size == 2:
            yield Block.of_choices(TWO_WAY, shown[:, [0, 1, 0, 2]]), act[:, 0]
            continue
        yield Block.of_choices(CHOICE, shown[single]), act[single, 0]
        for kind, mask in ((GRID, ~single & ~ranked), (RANKING, ranked)):
            yield Block(kind, shown[mask], ranks[mask]), act[mask, 0]
