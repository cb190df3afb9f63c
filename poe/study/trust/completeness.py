"""Whether a study has any questions left to ask."""

import math

import numpy as np
import pandas as pd

from poe.answers.comparisons import Comparisons
from poe.answers.coverage import appearances
from poe.answers.questions import CHOICE, GRID, RANKING, Block

_NEARLY_ALL = 0.95  # Of the sets of items. A few answers are always lost or undecided.
_WITH_AN_ANCHOR = (CHOICE, GRID, RANKING)


def is_complete(answers: Comparisons) -> bool:
    """Whether nearly every pair, triad or larger set of the items has been shown together."""
    n_items = int(np.count_nonzero(appearances(answers)))
    return any(_shows_every_set(block, n_items) for block in answers.questions.blocks)


def _shows_every_set(block: Block, n_items: int) -> bool:
    width = block.shown.shape[1]
    fewest_sets = min(math.comb(n_items, width), math.comb(n_items, 3) or 1)
    if len(block) < _NEARLY_ALL * fewest_sets:
        return False

    # A triplet is held as two pairs, and so names its anchor twice.
    sets = np.sort(block.shown, axis=1)
    is_repeat = np.diff(sets, axis=1, prepend=-1) == 0
    sets = np.sort(np.where(is_repeat, -1, sets), axis=1)
    has_anchor = block.kind in _WITH_AN_ANCHOR
    if has_anchor:
        sets = np.column_stack([sets, block.shown[:, 0]])

    distinct = pd.DataFrame(sets).drop_duplicates().to_numpy()
    sizes = np.count_nonzero(distinct[:, :width] >= 0, axis=1)
    for size, n_shown in zip(*np.unique(sizes, return_counts=True)):
        n_possible = math.comb(n_items, size) * (int(size) if has_anchor else 1)
        if n_shown >= _NEARLY_ALL * n_possible:
            return True
    return False
