"""Infer which triplets came from one answer, where the trials were dropped when the answers were
flattened.

Such rows share a pair. If one is held out while its siblings train, it is partly known: the
held-out accuracy is too high, and every search learns to memorise.

Grouping rows by what was *shown* is always safe. Grouping them by the pair that was *chosen* is
not, since training would then see that pair only when it lost. So that is done only where the rows
prove to be picks.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

_FEWEST_ROWS = 60
_FEWEST_TRIALS = 30
_MOST_ROWS_TO_MATCH = 2_000_000  # Among more, only their order is looked at.
_PREVIEW = 20_000  # Rows that are enough for a first look.
_LARGEST_TRIAL = 0.05  # As a share of the rows.
_LARGEST_CLUMP = 30  # Rows.
_CLEARLY = 3.5  # Standard errors.
_BEYOND_CHANCE = 1.3  # Times as many shared pairs as random questions would have.

# Shares of the rows.
_SELDOM = 0.05
_OFTEN = 0.25
_MOST = 0.6
_NEARLY_ALL = 0.9


class _Triplets(NamedTuple):
    anchor: np.ndarray
    closer: np.ndarray
    farther: np.ndarray
    counts: np.ndarray
    rater: np.ndarray

    def head(self, size: int) -> "_Triplets":
        return _Triplets(*(column[:size] for column in self))

    def triads(self) -> np.ndarray:
        """A key for the three items of each row, whatever their roles."""
        last_item = max(self.anchor.max(), self.closer.max(), self.farther.max())
        bits = np.random.PCG64(0).random_raw(last_item + 1)
        return bits[self.anchor] + bits[self.closer] + bits[self.farther]

    def pairs(self) -> np.ndarray:
        """(2, rows): keys for the closer pair and the farther, whichever end is the anchor."""
        others = np.array([self.closer, self.farther], dtype=np.int64)
        return (np.minimum(self.anchor, others) << 32) + np.maximum(self.anchor, others)

    def options(self) -> np.ndarray:
        """As :meth:`pairs`, but each end as the anchor has a key of its own."""
        return (self.anchor.astype(np.int64) << 32) + np.array([self.closer, self.farther])


def infer_trials(
    quadruplets: np.ndarray, counts: np.ndarray, rater: np.ndarray | None
) -> np.ndarray | None:
    """A number for each row's trial, or None if the rows do not seem to be flattened answers."""
    are_triplets = np.array_equal(quadruplets[:_PREVIEW, 0], quadruplets[:_PREVIEW, 2])
    if len(quadruplets) < _FEWEST_ROWS or not are_triplets:
        return None
    if rater is None:
        rater = np.broadcast_to(0, len(counts))
    rows = _Triplets(quadruplets[:, 0], quadruplets[:, 1], quadruplets[:, 3], counts, rater)
    rules: list[Callable[[_Triplets], np.ndarray | None]] = [_by_runs]
    if len(quadruplets) <= _MOST_ROWS_TO_MATCH and _pairs_often_recur(rows):
        rules += [_by_triads, _by_shared_pairs, _by_picks]
    for rule in rules:
        trials = rule(rows)
        if trials is not None and _are_small(trials):
            return trials
    return None


def _pairs_often_recur(rows: _Triplets) -> bool:
    """A quick look, at the pairs of a sample of the items.

    Siblings share at least half of theirs.
    """
    step = len(rows.anchor) // _PREVIEW + 1
    is_sampled = np.arange(rows.anchor.max() + 1) % step == 0
    pairs = []
    for other in (rows.closer, rows.farther):
        low = np.minimum(rows.anchor, other)
        sample = np.flatnonzero(is_sampled[low])
        high = np.maximum(rows.anchor[sample], other[sample])
        pairs.append((low[sample].astype(np.int64) << 32) + high)
    recurs = pd.Index(np.concatenate(pairs)).duplicated(keep=False)
    return bool(recurs.sum() > _OFTEN * len(recurs))


def _are_small(trials: np.ndarray) -> bool:
    sizes = np.bincount(trials)
    return len(sizes) >= _FEWEST_TRIALS and sizes.max() <= _LARGEST_TRIAL * len(trials)


def _by_runs(rows: _Triplets) -> np.ndarray | None:
    """Consecutive rows that have one anchor, or the same three items, if sorting did not bring them
    together.
    """
    head = rows.head(_PREVIEW)
    pairs = head.pairs()
    order = np.random.default_rng(0).permutation(len(head.anchor))
    if _is_sorted_by(head.anchor):
        order = order[np.argsort(head.anchor[order], kind="stable")]
    share = np.mean(_shared_with_the_next(pairs) == 1)
    by_chance = np.mean(_shared_with_the_next(pairs[:, order]) == 1)
    if share < _OFTEN + by_chance:
        return None
    if any(map(_is_sorted_by, [*rows.pairs(), *rows.options()])):
        return None
    goes_on = np.diff(rows.anchor) == 0
    if goes_on.mean() < _OFTEN:
        goes_on = np.diff(rows.triads()) == 0
    elif _is_sorted_by(rows.anchor):
        goes_on &= _shared_with_the_next(rows.pairs()) > 0
    return np.cumsum(np.append(False, ~goes_on))


def _shared_with_the_next(pairs: np.ndarray) -> np.ndarray:
    """How many of each row's two pairs the next row has too. A repeat of the question has both."""
    return (pairs[:, None, 1:] == pairs[None, :, :-1]).sum(axis=(0, 1))


def _is_sorted_by(keys: np.ndarray) -> bool:
    """Whether the rows of each key stand together, and are not all alone."""
    of_runs = keys[np.append(True, keys[1:] != keys[:-1])]
    return len(of_runs) < len(keys) and len(pd.unique(of_runs)) == len(of_runs)


def _by_triads(rows: _Triplets) -> np.ndarray | None:
    """Rows with the same three items, if nearly all come in the couples that an odd-one-out or a
    most-central gives.
    """
    triad = _numbered(rows.triads())
    if np.mean(np.bincount(triad)[triad] > 1) < _NEARLY_ALL:
        return None
    # The two rows have one pair in common, and each end of it is the anchor once.
    for shared in rows.pairs():
        couple = _numbered(triad, shared)
        end = rows.anchor == shared >> 32
        votes = np.bincount(2 * couple + end, rows.counts, 2 * couple.max() + 2).reshape(-1, 2)
        if 2 * votes.min(axis=1).sum() >= _NEARLY_ALL * rows.counts.sum():
            return triad
    return None


def _by_shared_pairs(rows: _Triplets) -> np.ndarray | None:
    """A rater's rows that a chain of shared pairs links, if far more share one than would by
    chance.

    In a dense study such chains link everything. They are then kept to one anchor, unless they link
    most of its rows.
    """
    pair = _of_each_rater(rows, rows.pairs())
    if not _are_shared_beyond_chance(rows, pair):
        return None
    chains = _chains(pair)
    if _are_small(chains) and (_could_be_answers(rows) or not _hold_whole_anchors(rows, chains)):
        return chains
    chains = _chains(_of_each_rater(rows, rows.options()))
    return None if _hold_whole_anchors(rows, chains) else chains


def _hold_whole_anchors(rows: _Triplets, trials: np.ndarray) -> bool:
    """Whether the usual trial holds most of its anchor's rows."""
    shares = np.bincount(trials)[trials] / np.bincount(rows.anchor)[rows.anchor]
    return bool(np.median(shares) > _MOST)


def _could_be_answers(rows: _Triplets) -> bool:
    """Whether all of an anchor's rows could be one answer.

    In a log of separate questions, some come again.
    """
    low, high = np.sort(rows.options(), axis=0)
    is_repeat = pd.Index(_numbered(low, high)).duplicated()
    return bool(is_repeat.mean() < _SELDOM)


def _of_each_rater(rows: _Triplets, keys: np.ndarray) -> np.ndarray:
    """Number the (2, rows) keys, so that no two raters share a number."""
    columns = [keys.ravel()]
    if rows.rater.any():
        columns.append(np.tile(rows.rater, 2))
    return _numbered(*columns).reshape(2, -1)


def _are_shared_beyond_chance(rows: _Triplets, pair: np.ndarray) -> bool:
    # A repeat is no sibling.
    question = pair.min(axis=0) * pair.size + pair.max(axis=0)
    is_first = ~pd.Index(question).duplicated()
    uses = np.bincount(pair[:, is_first].ravel())
    # How many pairs each item is in. The anchor is in both of a row's.
    ends = (rows.anchor, rows.anchor, rows.closer, rows.farther)
    load = np.bincount(np.concatenate([items[is_first] for items in ends])).astype(float)
    same_rater = np.sum((np.bincount(rows.rater) / len(rows.rater)) ** 2)
    by_chance = same_rater * (load @ load / load.sum()) ** 2 / 2
    return bool(uses @ (uses - 1) > _BEYOND_CHANCE * by_chance + is_first.sum())


def _chains(pair: np.ndarray) -> np.ndarray:
    """The same number for rows that a chain of shared pairs links."""
    closer, farther = pair
    n_pairs = pair.max() + 1
    ones = np.ones(len(closer), dtype=bool)
    links = sparse.coo_array((ones, (closer, farther)), shape=(n_pairs, n_pairs))
    _, component = connected_components(links, directed=False)
    return _numbered(component[closer])


def _by_picks(rows: _Triplets) -> np.ndarray | None:
    """Rows with one anchor and one choice are cut into picks of the usual size, if they clearly
    come in clumps.

    Which of its picks a row joins is then open, and does not matter.
    """
    pick = _numbered(rows.options()[0])
    answer = _numbered(pick, rows.farther)
    counts = np.ceil(rows.counts).astype(np.int64)
    totals = np.bincount(pick, counts).astype(np.int64)
    size = int(np.gcd.reduce(totals))
    n_repeats = np.gcd.reduce(np.bincount(answer, counts).astype(np.int64))
    if size == n_repeats:
        # Repeats would explain that multiple, so count each answer once.
        counts = (~pd.Index(answer).duplicated()).astype(np.int64)
        totals = np.bincount(pick, counts).astype(np.int64)
        size = _size_of_clumps(totals) if _is_sparse(rows, counts.sum()) else 1
    if size <= 1:
        return None
    order = np.lexsort([rows.farther, pick])
    n_picks = np.maximum(totals / size + _OFTEN, 1).astype(np.int64)
    turn = np.empty(len(pick), dtype=np.int64)
    turn[order] = np.cumsum(counts[order]) % n_picks[pick[order]]
    return _numbered(pick, turn)


def _is_sparse(rows: _Triplets, n_answers: int) -> bool:
    """Whether most of the questions that the anchors and their options allow were never asked."""
    options = pd.unique(rows.options().ravel())
    n_options = np.bincount(options >> 32).astype(float)
    return bool(n_answers < _OFTEN * n_options @ (n_options - 1) / 2)


def _size_of_clumps(wins: np.ndarray) -> int:
    """The usual number of rows in a pick, from how many each choice won, or 1 if separate rows
    could give those.

    Separate rows give a mixture of Poisson counts, whatever the choices' rates. The numbers N(k) of
    choices with k wins then have k N(k)^2 <= (k + 1) N(k - 1) N(k + 1), which clumps break.
    """
    n_choices = np.bincount(wins, minlength=_LARGEST_CLUMP + 2)[1 : _LARGEST_CLUMP + 2] + 1.0
    before = n_choices[:-2]
    at = n_choices[1:-1]
    after = n_choices[2:]
    k = np.arange(2, _LARGEST_CLUMP + 1)
    excess = np.log(k * at**2 / ((k + 1) * before * after))
    error = np.sqrt(4 / at + 1 / before + 1 / after)
    return int(np.median(wins) + 0.5) if np.any(excess > _CLEARLY * error) else 1


def _numbered(*columns: np.ndarray) -> np.ndarray:
    """The same number for rows that are equal in every column."""
    number, _ = pd.factorize(columns[0])
    for column in columns[1:]:
        in_column, _ = pd.factorize(column)
        number, _ = pd.factorize(number * (in_column.max() + 1) + in_column)
    return number
