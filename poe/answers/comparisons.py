"""The one input type."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from poe.answers import flattening, naming
from poe.support.checks import DataWarning, counted, listing, require_count
from poe_graphs import ConstraintGraph, count_taxonomy_triplets, taxonomy_triplets

ITEM_TWICE = "naming an item twice"
_PER_ROW = ("quadruplets", "weights", "margins", "raters", "trials", "_sides", "_seconds")


@dataclass(frozen=True, eq=False, repr=False)
class Comparisons:
    """Answers of the form "i and j are closer than k and l", over named items.

    Make one with :func:`poe.read_comparisons` or a ``from_`` method. It is immutable. Indexing picks rows and keeps
    the list of items.

    Attributes
    ----------
    items : (n,) names
    quadruplets : (m, 4) positions in ``items``
        A triplet is held as (anchor, closer, anchor, farther).
    weights, margins : (m,)
    raters, trials : (m,) names, or None
        Rows that have the same rater and trial came from one question.
    left_out : dict
        How many rows of the input were not used, by reason.
    reading : str
        How the file was understood, if the rows came from one.

    Examples
    --------
    >>> answers = Comparisons.from_triplets([("cat", "dog", "car"), ("bus", "car", "dog")])
    >>> answers.items.tolist(), answers.quadruplets[0].tolist()
    (['bus', 'car', 'cat', 'dog'], [2, 3, 2, 1])
    """

    items: np.ndarray
    quadruplets: np.ndarray
    weights: np.ndarray
    margins: np.ndarray
    raters: np.ndarray | None = None
    trials: np.ndarray | None = None
    left_out: Mapping[str, int] = field(default_factory=dict)
    reading: str = ""
    _sides: np.ndarray | None = None  # Where the chosen item was shown: 0 left, 1 right, -1 unknown.
    _seconds: np.ndarray | None = None
    _attention: pd.DataFrame | None = None  # One row for each attention check: rater, passed.

    def __post_init__(self) -> None:
        for attribute in fields(self):
            if isinstance(value := getattr(self, attribute.name), np.ndarray):
                value.flags.writeable = False

    @classmethod
    def from_triplets(
        cls,
        rows: Any,
        *,
        weights: Any = None,
        margins: Any = None,
        raters: Any = None,
        trials: Any = None,
        items: Any = None,
    ) -> "Comparisons":
        """From (m, 3) names or integers: anchor, closer, farther.

        Parameters
        ----------
        weights : (m,) or a number, optional
            How many answers each row stands for. One by default.
        margins : (m,) or a number, optional
            By how much POE and MKPOE must separate the two squared distances. One by default.
        raters, trials : (m,), optional
        items : (n,), optional
            Every item's name, in the order wanted, including any that no row mentions.
        """
        return _build(_table(rows, 3), weights, margins, raters, trials, items)._without_repeats()

    @classmethod
    def from_quadruplets(
        cls,
        rows: Any,
        *,
        weights: Any = None,
        margins: Any = None,
        raters: Any = None,
        trials: Any = None,
        items: Any = None,
    ) -> "Comparisons":
        """From (m, 4) names or integers: the first two are closer than the last two. See :meth:`from_triplets`."""
        return _build(_table(rows, 4), weights, margins, raters, trials, items)._without_repeats()

    @classmethod
    def from_odd_one_out(cls, rows: Any, **details: Any) -> "Comparisons":
        """From (m, 3) names with the odd one last. Each gives two rows of one trial.

        Here and below, ``details`` are the keywords of :meth:`from_triplets`, with one value for each question.
        """
        rows = _table(rows, 3)
        return _from_questions(*flattening.expand_triads(rows, "odd-one-out"), len(rows), details)

    @classmethod
    def from_most_central(cls, rows: Any, **details: Any) -> "Comparisons":
        """From (m, 3) names with the most central one first. Each gives two rows of one trial."""
        rows = _table(rows, 3)
        return _from_questions(*flattening.expand_triads(rows, "most-central"), len(rows), details)

    @classmethod
    def from_choices(cls, anchors: Any, candidates: Any, chosen: Any, **details: Any) -> "Comparisons":
        """From a grid: for each anchor, the candidates shown and the one or several chosen as most like it."""
        expanded = flattening.expand_choices(list(anchors), _lists(candidates), _lists(chosen), ranked=False)
        return _from_questions(*expanded, len(anchors), details)

    @classmethod
    def from_rankings(cls, anchors: Any, rankings: Any, candidates: Any = None, **details: Any) -> "Comparisons":
        """From lists of items, the most like the anchor first. ``candidates`` that were not ranked come last."""
        shown = _lists(rankings if candidates is None else candidates)
        expanded = flattening.expand_choices(list(anchors), shown, _lists(rankings), ranked=True)
        return _from_questions(*expanded, len(anchors), details)

    @classmethod
    def from_responses(cls, rows: Any, responses: Any, **details: Any) -> "Comparisons":
        """From cblearn's triplets or quadruplets and responses: True or 1 as written, False or -1 reversed.

        Among numbers, 0 means undecided. Numbers that are all 0 or 1 could be either coding, and are refused.
        """
        rows, responses = _table(rows, 3, 4), np.asarray(responses)
        values = set(responses.ravel().tolist())
        if responses.shape != (len(rows),) or not values <= {-1, 0, 1}:
            raise ValueError(
                f"Give one response for each row, as True or False or as 1, -1 or 0; got {listing(values)}."
            )
        if responses.dtype != bool and 0 in values and -1 not in values:
            raise ValueError(
                "Responses of 0 and 1 are ambiguous. If 0 means reversed, pass responses.astype(bool). "
                "If it means undecided, pass only the rows where it is 1."
            )
        reversed_rows = rows[:, [0, 2, 1] if rows.shape[1] == 3 else [2, 3, 0, 1]]
        decided = np.flatnonzero((responses != 0) | (responses.dtype == bool))
        rows = np.where((responses == 1)[:, None], rows, reversed_rows)
        return _from_questions(rows[decided], decided, len(rows), details)

    @classmethod
    def from_ratings(
        cls,
        pairs: Any,
        ratings: Any,
        *,
        higher_is_closer: bool,
        raters: Any = None,
        max_rows: int | None = 1_000_000,
        random_state: Any = None,
    ) -> "Comparisons":
        """From (m, 2) names and a rating of each pair. Two ratings are compared only if one rater gave both.

        Ties give no row. Past ``max_rows`` rows, a uniform sample is drawn.
        """
        require_count("max_rows", max_rows, None)
        items, pairs = naming.encode(_table(pairs, 2))
        ratings = _numbers("rating", ratings, len(pairs), -np.inf) * (1 if higher_is_closer else -1)
        raters = _labels("raters", raters, len(pairs))
        rater = np.zeros(len(pairs), dtype=int) if raters is None else pd.factorize(raters, use_na_sentinel=False)[0]
        closer, farther = flattening.order_ratings(ratings, rater, max_rows, np.random.default_rng(random_state))
        rows = items[np.hstack([pairs[closer], pairs[farther]])]
        return cls.from_quadruplets(rows, raters=None if raters is None else raters[closer], items=items)

    @classmethod
    def from_labels(cls, labels: Any, *, max_rows: int | None = 1_000_000, random_state: Any = None) -> "Comparisons":
        """From a class for each item: an item is closer to its own class than to any other.

        ``labels`` is a mapping or Series by item, or a list for items 0, 1, 2... Past ``max_rows`` rows, a uniform
        sample is drawn.
        """
        return cls.from_taxonomy(pd.Series(labels).to_frame(), max_rows=max_rows, random_state=random_state)

    @classmethod
    def from_taxonomy(
        cls, paths: Any, *, margins: Any = None, max_rows: int | None = 1_000_000, random_state: Any = None
    ) -> "Comparisons":
        """From each item's labels, broadest first: (i, j, k) wherever i meets j lower in the tree than it meets k.

        ``paths`` is a mapping from item to labels, or a DataFrame by item. ``margins`` has one for each level at which
        i and j can meet, narrowest first, and is 1, 2, 4... by default.
        """
        require_count("max_rows", max_rows, None)
        paths = (
            pd.DataFrame.from_dict(dict(paths), orient="index") if isinstance(paths, Mapping) else pd.DataFrame(paths)
        )
        if paths.empty or paths.isna().any(axis=None):
            lacking = paths.index[paths.isna().any(axis=1)]
            raise ValueError(f"Every item needs a label at every level. Without one: {listing(lacking) or 'all'}.")
        groups = np.column_stack([pd.factorize(labels)[0] for _, labels in paths.items()])
        depth = groups.shape[1]
        by_level = 2.0 ** np.arange(depth) if margins is None else _numbers("margin", margins, depth, 0.0)
        flattening.require_sample_fits(count_taxonomy_triplets(groups), max_rows)
        triplets, levels = taxonomy_triplets(groups, max_rows, np.random.default_rng(random_state))
        if not len(triplets):
            raise ValueError("These labels imply nothing. They need two classes or more, one of them with two items.")
        items = naming.distinct(paths.index)
        return cls(
            items,
            triplets[:, [0, 1, 0, 2]].astype(np.int32),
            _numbers("weight", None, len(levels), 0.0),
            by_level[levels],
        )

    def graph(self) -> ConstraintGraph:
        """The constraint graph: pairs of items are its nodes, and distinct answers its edges."""
        return ConstraintGraph.from_rows(self.items, self.quadruplets, self.weights, self.margins)

    def to_frame(self) -> pd.DataFrame:
        """The rows by name, in columns that :func:`poe.read_comparisons` reads back."""
        columns = dict(zip("ijkl", self.items[self.quadruplets].T))
        extras = {"weight": self.weights, "margin": self.margins, "rater": self.raters, "trial": self.trials}
        return pd.DataFrame(columns | {name: values for name, values in extras.items() if values is not None})

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), 4

    def __len__(self) -> int:
        return len(self.quadruplets)

    def __getitem__(self, rows: Any) -> "Comparisons":
        if isinstance(rows, tuple):
            if len(rows) != 2 or not (rows[1] is Ellipsis or (isinstance(rows[1], slice) and rows[1] == slice(None))):
                raise IndexError("Comparisons are indexed by row alone. For columns, use .quadruplets or .to_frame().")
            rows = rows[0]
        if not isinstance(rows, slice):
            rows = np.atleast_1d(rows) if np.size(rows) else np.zeros(0, dtype=int)
        size = len(quadruplets := self.quadruplets[rows])
        picked: dict[str, Any] = {"quadruplets": quadruplets}
        for name in _PER_ROW[1:]:
            if (values := getattr(self, name)) is not None:  # A constant column stays one number in memory.
                picked[name] = values[rows] if values.strides[0] or not size else np.broadcast_to(values[0], size)
        return replace(self, **picked)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.items[self.quadruplets], dtype=dtype)

    def __repr__(self) -> str:
        return f"<Comparisons: {counted(self, 'row')} on {counted(self.items, 'item')}>"

    def _compact(self) -> "Comparisons":
        """Without the rows that weigh nothing, and the items that no row names."""
        answers = self[self.weights > 0]
        named, rows = np.unique(answers.quadruplets, return_inverse=True)
        return replace(answers, items=answers.items[named], quadruplets=rows.reshape(-1, 4).astype(np.int32))

    def _units(self, by: str) -> np.ndarray:
        """Number the rows by "rater" or "trial", falling back on the next finer unit that is known."""
        rater = None if self.raters is None else pd.factorize(self.raters, use_na_sentinel=False)[0]
        if by == "rater" and rater is not None:
            return rater
        if by == "row" or self.trials is None:
            return np.arange(len(self))
        trial = pd.factorize(self.trials, use_na_sentinel=False)[0]
        return trial if rater is None else pd.factorize(rater * len(self) + trial)[0]

    def _appearances(self) -> np.ndarray:
        """For each item, the weight of the rows that name it."""
        total = np.zeros(len(self.items))
        for start in range(0, len(self), 2_000_000):
            rows, weights = (values[start : start + 2_000_000] for values in (self.quadruplets, self.weights))
            for column in range(4):
                new = (rows[:, column] != rows[:, 0]) & (rows[:, column] != rows[:, 1]) if column > 1 else True
                total += np.bincount(rows[:, column], weights * new, len(total))
        return total

    def _groups(self) -> list[np.ndarray]:
        """The items of each group that answers connect, largest first. An item in no answer is a group of one."""
        n_items = len(self.items)
        group = np.arange(n_items)
        for start in range(0, len(self), 8 * n_items):  # The first rows usually join everything.
            chunk = slice(start, start + 8 * n_items)
            rows = group[self.quadruplets[chunk][self.weights[chunk] > 0]]
            links = sparse.coo_array(
                (np.ones(3 * len(rows)), (rows[:, 0].repeat(3), rows[:, 1:].ravel())), (n_items,) * 2
            )
            group = csgraph.connected_components(links, directed=False)[1][group]
            if group.min() == group.max():
                return [self.items]
        order = np.argsort(group, kind="stable")
        return sorted(np.split(self.items[order], np.flatnonzero(np.diff(group[order])) + 1), key=len, reverse=True)

    def _repeats_an_item(self) -> np.ndarray:
        i, j, k, l = self.quadruplets.T
        return (i == j) | (k == l) | ((i == k) & (j == l)) | ((i == l) & (j == k))

    def _without_repeats(self, left_out: Mapping[str, int] | None = None) -> "Comparisons":
        repeats = self._repeats_an_item()
        left_out = {
            reason: count for reason, count in {**(left_out or {}), ITEM_TWICE: int(repeats.sum())}.items() if count
        }
        if left_out:
            warnings.warn(f"Left out: {describe_left_out(left_out)}.", DataWarning, stacklevel=3)
        return replace(self[~repeats] if repeats.any() else self, left_out=left_out)


def describe_left_out(left_out: Mapping[str, int]) -> str:
    return ", ".join(f"{counted(count, 'row')} {reason}" for reason, count in left_out.items())


def as_comparisons(X: Any, *, row_for_row: bool = False) -> Comparisons:
    """What estimators accept: Comparisons, or an (m, 3) or (m, 4) array of names."""
    if isinstance(X, Comparisons):
        return X
    answers = _build(_table(X, 3, 4))
    return answers if row_for_row else answers._without_repeats()


def _table(rows: Any, *widths: int) -> np.ndarray:
    if isinstance(rows, str) or hasattr(rows, "__fspath__"):
        raise ValueError(f"Expected rows of names, but got the path {str(rows)!r}. Open it with poe.read_comparisons.")
    table = naming.as_array(rows)
    if table.size == 0:
        raise ValueError("There are no comparisons: the input is empty.")
    if table.ndim != 2 or table.shape[1] not in widths:
        raise ValueError(f"Expected rows of {' or '.join(map(str, widths))} names each, but got shape {table.shape}.")
    if isinstance(rows, pd.DataFrame):
        for columns in (["anchor", "closer", "farther"], ["i", "j", "k", "l"]):
            if set(columns) == set(rows.columns):
                return table[:, rows.columns.get_indexer(columns)]
            if set(columns) < set(rows.columns):
                raise ValueError("This DataFrame has columns besides the items. Open it with poe.read_comparisons.")
    return table


def _lists(values: Any) -> Sequence[Any]:
    return values.to_numpy().tolist() if isinstance(values, pd.DataFrame) else list(values)


def _build(
    table: np.ndarray,
    weights: Any = None,
    margins: Any = None,
    raters: Any = None,
    trials: Any = None,
    items: Any = None,
) -> Comparisons:
    items, codes = naming.encode(table, items)
    size = len(codes)
    return Comparisons(
        items,
        codes.take([0, 1, 0, 2], axis=1) if codes.shape[1] == 3 else codes,
        _numbers("weight", weights, size, 0.0),
        _numbers("margin", margins, size, 0.0),
        _labels("raters", raters, size),
        _labels("trials", trials, size),
    )


def _from_questions(rows: Any, origin: np.ndarray, n_questions: int, details: dict[str, Any]) -> Comparisons:
    if details.get("trials") is None:
        details = details | {"trials": np.arange(n_questions)}
    spread = {
        name: values
        if name == "items" or np.ndim(values) == 0
        else _one_each(name, np.array(values), n_questions)[origin]
        for name, values in details.items()
    }
    return _build(_table(rows, 3, 4), **spread)._without_repeats({"undecided": n_questions - len(np.unique(origin))})


def _one_each(name: str, values: np.ndarray, size: int) -> np.ndarray:
    if values.shape not in ((), (size,)):
        raise ValueError(f"Expected {size:,} {name}, or one for all, but got shape {values.shape}.")
    return values if values.ndim else np.broadcast_to(values, size)


def _labels(name: str, values: Any, size: int) -> np.ndarray | None:
    if values is None:
        return None
    return _one_each(name, naming.as_array(values).copy() if np.ndim(values) else np.array(values, dtype=object), size)


def _numbers(name: str, values: Any, size: int, floor: float) -> np.ndarray:
    numbers = _one_each(f"{name}s", np.array(1.0 if values is None else values, dtype=float), size)
    bad = ~np.isfinite(numbers) | (numbers < floor if name == "weight" else numbers <= floor)
    if bad.any():
        need = {"weight": "zero or more", "margin": "positive"}.get(name, "a number")
        raise ValueError(
            f"Row {bad.argmax()} (counting from 0) has the {name} {numbers[bad][0]}. A {name} must be {need}."
        )
    return numbers
