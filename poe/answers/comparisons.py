"""The one input type."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from poe.answers import inputs, naming
from poe.answers.flattening import (
    MOST_RATING_ROWS,
    Rows,
    flatten,
    is_flat,
    names_an_item_twice,
    require_sample_fits,
)
from poe.answers.inputs import Asked
from poe.answers.origins import NONE, Origins
from poe.answers.questions import MOST_CENTRAL, ODD_ONE_OUT, RATING, TWO_WAY, Block, Questions, pick
from poe.answers.recognition import recognise
from poe.support.checks import counted, listing, require_count, warn
from poe_graphs import ConstraintGraph, count_taxonomy_triplets, taxonomy_triplets

_ONE_LABEL = (
    "Give one class for each item. Tags that overlap can be features instead, in a poe.Kernel."
)
ITEM_TWICE = "naming an item twice"
_PER_ROW = (
    "quadruplets",
    "weights",
    "margins",
    "raters",
    "trials",
    "sides",
    "seconds",
    "purposes",
    "lines",
    "files",
)


@dataclass(frozen=True, eq=False, repr=False)
class Comparisons:
    """Answers of the form "i and j are closer than k and l", over named items.

    Make one with :func:`poe.read_comparisons` or a ``from_`` method. It is immutable. It holds the questions as they
    were asked, and the rows that their answers imply: an odd-one-out gives two rows, and a tie none. Indexing picks
    rows, and keeps the list of items and every question whose rows are all picked.

    Attributes
    ----------
    items : (n,) names
    quadruplets : (m, 4) positions in ``items``
        A triplet is held as (anchor, closer, anchor, farther).
    weights, margins : (m,)
    raters, trials : (m,) names, or None
        Rows that have the same rater and trial came from one act of judging, and are held out together.
    purposes : (m,) or None
        Why each was asked, if ``poe-embed ask`` wrote the file: "chosen", "random" or "repeat".
    n_questions : int
        A count column counts, and the rows of one question count once. Ties are included.
    left_out : dict
        How many rows of the input gave no row here, by reason.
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
    sides: np.ndarray | None = None  # Where the chosen item was shown: 0 left, 1 right, -1 unknown.
    seconds: np.ndarray | None = None
    attention: pd.DataFrame | None = None  # One row for each attention check: rater, passed.
    levels: np.ndarray | None = (
        None  # Each item's place in a series of stimuli, where the file implies one.
    )
    purposes: np.ndarray | None = None
    lines: np.ndarray | None = None  # Each row's number in its file, as a spreadsheet shows it.
    files: np.ndarray | None = None  # Each row's file, if there were several.
    progress: pd.DataFrame | None = None  # For batches from ask, as in studies/sessions.py.
    are_labels: bool = (
        False  # Whether the rows follow from the items' labels, and were never asked.
    )
    # No argument, so that dataclasses.replace cannot leave it out of step with the rows.
    _origins: Origins | None = field(default=None, init=False)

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
        """Make a study from triplets: the anchor is more like the second item than the third.

        Parameters
        ----------
        rows : (m, 3) names or integers
            Each row is (anchor, closer, farther).
        weights : (m,) or a number, optional
            How many answers each row stands for. One by default.
        margins : (m,) or a number, optional
            By how much POE and MKPOE must separate the two squared distances. One by default.
        raters, trials : (m,), optional
            Who gave each answer, and in which trial. Rows with the same rater and trial are held out together.
        items : (n,), optional
            Every item's name, in the order wanted, including any that no row mentions.

        Returns
        -------
        Comparisons

        Examples
        --------
        >>> Comparisons.from_triplets([("cat", "dog", "car"), ("bus", "car", "dog")], raters=["ann", "bo"])
        <Comparisons: 2 rows on 4 items>
        """
        return _without_repeats(
            _from_rows(inputs.table(rows, 3), weights, margins, raters, trials, items)
        )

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
        """Make a study from quadruplets: the first two items are more alike than the last two.

        Parameters
        ----------
        rows : (m, 4) names or integers
        weights, margins, raters, trials, items : optional
            As for :meth:`from_triplets`.

        Returns
        -------
        Comparisons

        Examples
        --------
        >>> Comparisons.from_quadruplets([("cat", "dog", "car", "tree")])
        <Comparisons: 1 row on 4 items>
        """
        return _without_repeats(
            _from_rows(inputs.table(rows, 4), weights, margins, raters, trials, items)
        )

    @classmethod
    def from_odd_one_out(cls, rows: Any, **details: Any) -> "Comparisons":
        """Make a study from odd-one-out answers. Each answer gives two rows of one trial.

        Parameters
        ----------
        rows : (m, 3) names
            The odd item comes last.
        **details
            The keywords of :meth:`from_triplets`, with one value for each question.

        Returns
        -------
        Comparisons

        Examples
        --------
        >>> Comparisons.from_odd_one_out([("cat", "dog", "car")])
        <Comparisons: 2 rows on 3 items>
        """
        block = Block.of_choices(ODD_ONE_OUT, inputs.table(rows, 3))
        return _from_names([(block, np.arange(len(block)))], len(block), **details)

    @classmethod
    def from_most_central(cls, rows: Any, **details: Any) -> "Comparisons":
        """Make a study from choices of the most central of three items. Each answer gives two rows of one trial.

        Parameters
        ----------
        rows : (m, 3) names
            The most central item comes first.
        **details
            The keywords of :meth:`from_triplets`, with one value for each question.

        Returns
        -------
        Comparisons

        Examples
        --------
        >>> Comparisons.from_most_central([("grey", "black", "white")])
        <Comparisons: 2 rows on 3 items>
        """
        block = Block.of_choices(MOST_CENTRAL, inputs.table(rows, 3))
        return _from_names([(block, np.arange(len(block)))], len(block), **details)

    @classmethod
    def from_choices(
        cls, anchors: Any, candidates: Any, chosen: Any, **details: Any
    ) -> "Comparisons":
        """Make a study from grids, in which a rater picks the candidates that are most like an anchor.

        Parameters
        ----------
        anchors : (m,) names
        candidates : m lists of names
            The items that were shown with each anchor.
        chosen : m names, or m lists of names
            The candidate or candidates that were picked.
        **details
            The keywords of :meth:`from_triplets`, with one value for each question.

        Returns
        -------
        Comparisons
            Choosing k of n candidates gives k (n - k) rows.

        Examples
        --------
        >>> Comparisons.from_choices(["cat"], [["dog", "fox", "car", "bus"]], [["dog", "fox"]])
        <Comparisons: 4 rows on 5 items>
        """
        return _from_names(
            inputs.choices(anchors, candidates, chosen, ranked=False), len(anchors), **details
        )

    @classmethod
    def from_rankings(
        cls, anchors: Any, rankings: Any, candidates: Any = None, **details: Any
    ) -> "Comparisons":
        """Make a study from rankings of items by their similarity to an anchor.

        Parameters
        ----------
        anchors : (m,) names
        rankings : m lists of names
            The most similar item comes first. Items that tie go in a list of their own, as in ``["fox", ["dog",
            "wolf"], "car"]``.
        candidates : m lists of names, optional
            All the items that were shown. Those that were not ranked come last.
        **details
            The keywords of :meth:`from_triplets`, with one value for each question.

        Returns
        -------
        Comparisons

        Examples
        --------
        >>> Comparisons.from_rankings(["cat"], [["fox", "dog", "car"]])
        <Comparisons: 3 rows on 4 items>
        """
        return _from_names(
            inputs.choices(anchors, candidates, rankings, ranked=True), len(anchors), **details
        )

    @classmethod
    def from_responses(cls, rows: Any, responses: Any, **details: Any) -> "Comparisons":
        """Make a study from questions and their responses, in the form that cblearn uses.

        Parameters
        ----------
        rows : (m, 3) or (m, 4) names or integers
            Triplets or quadruplets, as they were shown.
        responses : (m,) booleans or numbers
            True or 1 keeps a row as written, False or -1 reverses it, and 0 is a tie. A 0 is refused if there is no
            -1, because it could then mean either reversed or tied.
        **details
            The keywords of :meth:`from_triplets`, with one value for each question.

        Returns
        -------
        Comparisons

        Examples
        --------
        >>> Comparisons.from_responses([("cat", "car", "dog")], [False]).to_frame().loc[0, ["i", "j"]].tolist()
        ['cat', 'dog']
        """
        rows = inputs.as_two_pairs(inputs.table(rows, 3, 4))
        signs = inputs.responses(responses, len(rows))
        rows = inputs.as_answered(rows, signs)
        asked = [
            (Block.of_choices(TWO_WAY, rows[places], undecided), places)
            for undecided, places in (
                (False, np.flatnonzero(signs)),
                (True, np.flatnonzero(signs == 0)),
            )
        ]
        return _from_names(asked, len(rows), **details)

    @classmethod
    def from_ratings(
        cls,
        pairs: Any,
        ratings: Any,
        *,
        higher_is_closer: bool,
        raters: Any = None,
        max_rows: int | None = MOST_RATING_ROWS,
        random_state: Any = None,
    ) -> "Comparisons":
        """Make a study from ratings of pairs.

        Two ratings give a row if they differ and the same rater gave both. OrdinalEmbedding fits the ratings
        themselves, so it also learns from equal ratings, and ``max_rows`` does not limit it.

        Parameters
        ----------
        pairs : (m, 2) names
        ratings : (m,) numbers
            A missing rating counts as unanswered.
        higher_is_closer : bool
            True for ratings of similarity, and False for ratings of dissimilarity.
        raters : (m,), optional
            Who gave each rating.
        max_rows : int or None
            If the ratings imply more rows than this, a uniform sample is drawn. None keeps every row.
        random_state : int or None
            The seed of that sample.

        Returns
        -------
        Comparisons

        Examples
        --------
        >>> Comparisons.from_ratings([("cat", "dog"), ("cat", "car")], [6, 1], higher_is_closer=True)
        <Comparisons: 1 row on 3 items>
        """
        require_count("max_rows", max_rows, None)
        items, pairs = naming.encode(inputs.table(pairs, 2))
        ratings, raters = (
            inputs.ratings(ratings, len(pairs)),
            inputs.labels("raters", raters, len(pairs)),
        )
        answered = ~np.isnan(ratings)
        usable = answered & (pairs[:, 0] != pairs[:, 1])
        if not usable.any():
            raise ValueError(
                "There are no comparisons: no pair of two different items has a rating."
            )
        asked = inputs.rated(pairs, np.where(usable, ratings, np.nan), raters, higher_is_closer)
        ones = np.broadcast_to(1.0, len(pairs))
        details = {"weights": ones, "margins": ones, "raters": raters}
        answers = cls.assemble(items, asked, details, max_rows, random_state)
        answers = answers[
            ~names_an_item_twice(answers.quadruplets)
        ]  # Two ratings of one pair make no row.
        if not len(answers):
            raise ValueError("There are no comparisons: no rater gave two different ratings.")
        left_out = {
            "unanswered": np.sum(~answered),
            ITEM_TWICE: np.sum(answered & ~usable),
            "from raters who gave no other rating to compare with": usable.sum()
            - answers.n_questions,
        }
        return _without_repeats(answers, left_out)

    @classmethod
    def from_labels(
        cls, labels: Any, *, max_rows: int | None = 1_000_000, random_state: Any = None
    ) -> "Comparisons":
        """Make a study from class labels: each item is closer to its own class than to any other.

        Parameters
        ----------
        labels : mapping or Series by item, or a list
            The class of each item. The items of a list are called 0, 1, 2 and so on.
        max_rows, random_state
            As for :meth:`from_taxonomy`.

        Returns
        -------
        Comparisons

        Examples
        --------
        >>> Comparisons.from_labels({"cat": "animal", "dog": "animal", "car": "vehicle"})
        <Comparisons: 2 rows on 3 items>
        """
        if np.ndim(labels if hasattr(labels, "shape") else 0) > 1:
            raise ValueError(f"The labels are a table of shape {labels.shape}. " + _ONE_LABEL)
        return cls.from_taxonomy(
            pd.Series(labels).to_frame(), max_rows=max_rows, random_state=random_state
        )

    @classmethod
    def from_taxonomy(
        cls,
        paths: Any,
        *,
        margins: Any = None,
        max_rows: int | None = 1_000_000,
        random_state: Any = None,
    ) -> "Comparisons":
        """Make a study from a tree of labels.

        There is a triplet (i, j, k) wherever i shares a narrower label with j than it does with k.

        Parameters
        ----------
        paths : mapping or DataFrame by item
            Each item's labels, from the broadest to the narrowest. Every item needs a label at every level.
        margins : (levels,), optional
            A margin for each level at which i and j can share a label, narrowest first. The default is 1, 2, 4 and so
            on.
        max_rows : int or None
            If the labels imply more rows than this, a uniform sample is drawn. None keeps every row.
        random_state : int or None
            The seed of that sample.

        Returns
        -------
        Comparisons

        Examples
        --------
        >>> Comparisons.from_taxonomy({"cat": ("animal", "pet"), "dog": ("animal", "pet"), "fox": ("animal", "wild")})
        <Comparisons: 2 rows on 3 items>
        """
        require_count("max_rows", max_rows, None)
        paths = (
            pd.DataFrame.from_dict(dict(paths), orient="index")
            if isinstance(paths, Mapping)
            else pd.DataFrame(paths)
        )
        if len(several := paths.index[~paths.map(pd.api.types.is_hashable).all(axis=1)]):
            raise ValueError(
                f"These items have a list of labels: {listing(several)}. " + _ONE_LABEL
            )
        if paths.empty or paths.isna().any(axis=None):
            lacking = paths.index[paths.isna().any(axis=1)]
            raise ValueError(
                f"Every item needs a label at every level. Without one: {listing(lacking) or 'all'}."
            )
        groups = np.column_stack([pd.factorize(labels)[0] for _, labels in paths.items()])
        depth = groups.shape[1]
        by_level = (
            2.0 ** np.arange(depth) if margins is None else inputs.numbers("margin", margins, depth)
        )
        require_sample_fits(count_taxonomy_triplets(groups), max_rows)
        triplets, levels = taxonomy_triplets(groups, max_rows, np.random.default_rng(random_state))
        if not len(triplets):
            raise ValueError(
                "These labels imply nothing. They need two classes or more, one of them with two items."
            )
        quadruplets, weights = (
            triplets[:, [0, 1, 0, 2]].astype(np.int32),
            inputs.numbers("weight", None, len(levels)),
        )
        return cls(
            naming.distinct(paths.index), quadruplets, weights, by_level[levels], are_labels=True
        )

    @classmethod
    def assemble(
        cls,
        items: np.ndarray,
        asked: Asked,
        details: Mapping[str, Any],
        max_rows: int | None = MOST_RATING_ROWS,
        random_state: Any = 0,
    ) -> "Comparisons":
        """Internal. From blocks of questions, and ``weights``, ``margins`` and so on in the order of the input."""
        asked = [(block, places) for block, places in asked if len(block)]
        places = np.concatenate([np.zeros(0, dtype=int), *(places for _, places in asked)])
        columns = [pick(details.get(name), places) for name in ("weights", "raters", "trials")]
        questions = Questions(tuple(block for block, _ in asked), *columns)
        if is_flat(questions):
            return cls(
                items,
                questions.blocks[0].shown,
                **{name: pick(each, places) for name, each in details.items()},
            )
        rows = flatten(questions, max_rows, random_state)
        if len(asked) > 1:
            order = np.argsort(places[rows.origin], kind="stable")
            rows = Rows(*(column[order] for column in rows))
        answers = cls(
            items,
            rows.quadruplets,
            **{name: pick(each, places[rows.origin]) for name, each in details.items()},
        )
        usable = (answers.weights > 0) & ~names_an_item_twice(rows.quadruplets)
        return _linked(answers, Origins.link(questions, rows, places, usable))

    @property
    def n_questions(self) -> int:
        return self.questions.n_asked

    @property
    def questions(self) -> Questions:
        """Internal. The questions behind the rows."""
        return self._resolved[0]

    @property
    def has_ratings(self) -> bool:
        """Internal. Whether some rows compare two ratings, and so belong to two questions."""
        return self._origins is not None and any(
            block.kind == RATING for block in self._origins.questions.blocks
        )

    def question_of_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Internal. Each row's position in ``questions``, twice, or those of both ratings that it compares."""
        origin, partner = self._resolved[1:]
        return (
            (np.arange(len(self)),) * 2 if origin is None or partner is None else (origin, partner)
        )

    def with_counts(self, counts: np.ndarray) -> "Comparisons":
        """Internal. The same study with a new count for each of ``questions``, as a fold or a resample has."""
        origin, partner = self.question_of_rows()
        weights = Rows(self.quadruplets, origin, partner).weights(counts)
        rows, origins, number = np.flatnonzero(weights), self._origins, np.cumsum(counts > 0) - 1
        answers = replace(self, weights=weights)[rows]
        # The questions are known already, and need not be recognised again.
        vars(answers)["_resolved"] = (
            self.questions.with_counts(counts),
            number[origin[rows]],
            number[partner[rows]],
        )
        return _linked(
            answers, origins and origins.recounted(counts[: len(origins.questions)], rows)
        )

    def over(self, items: np.ndarray) -> "Comparisons":
        """Internal. The same study with a longer list of items, which starts with its own."""
        return self if len(items) == len(self.items) else self.annotated(items=items, levels=None)

    def on_named_items(self) -> "Comparisons":
        """Internal. The same rows and questions, without the items that no row names."""
        named = np.bincount(self.quadruplets.ravel(), minlength=len(self.items)) > 0
        place, origins = (np.cumsum(named) - 1).astype(np.int32), self._origins
        answers = replace(
            self, items=self.items[named], quadruplets=place[self.quadruplets], levels=None
        )
        return _linked(
            answers, origins and replace(origins, questions=origins.questions.renumbered(place))
        )

    def annotated(self, **changes: Any) -> "Comparisons":
        """Internal. The same rows and questions, with another ``reading``, ``left_out`` or the like."""
        return _linked(replace(self, **changes), self._origins)

    def graph(self) -> ConstraintGraph:
        """The constraint graph of these answers.

        Returns
        -------
        ConstraintGraph
            Its nodes are pairs of items, and its edges are the distinct rows.

        Examples
        --------
        >>> Comparisons.from_triplets([("a", "b", "c"), ("a", "c", "d")]).graph()
        <ConstraintGraph: 2 constraints on 3 pairs of 4 items>
        """
        return ConstraintGraph.from_rows(self.items, self.quadruplets, self.weights, self.margins)

    def to_frame(self) -> pd.DataFrame:
        """The rows as a table, which :func:`poe.read_comparisons` can read back.

        Returns
        -------
        DataFrame
            The columns ``i``, ``j``, ``k`` and ``l`` hold names. Then come ``weight`` and ``margin`` and, if the study
            has them, ``rater``, ``trial`` and ``purpose``. Ties give no row, so they are lost.

        Examples
        --------
        >>> Comparisons.from_triplets([("cat", "dog", "car")]).to_frame().to_numpy().tolist()
        [['cat', 'dog', 'cat', 'car', 1.0, 1.0]]
        """
        columns = dict(zip("ijkl", self.items[self.quadruplets].T))
        extras = {
            "weight": self.weights,
            "margin": self.margins,
            "rater": self.raters,
            "trial": self.trials,
        }
        extras["purpose"] = self.purposes
        return pd.DataFrame(
            columns | {name: values for name, values in extras.items() if values is not None}
        )

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), 4

    def __len__(self) -> int:
        return len(self.quadruplets)

    def __getitem__(self, rows: Any) -> "Comparisons":
        if isinstance(rows, tuple):
            if len(rows) != 2 or not (
                rows[1] is Ellipsis or (isinstance(rows[1], slice) and rows[1] == slice(None))
            ):
                raise IndexError(
                    "Comparisons are indexed by row alone. For columns, use .quadruplets or .to_frame()."
                )
            rows = rows[0]
        if not isinstance(rows, slice):
            rows = np.atleast_1d(rows) if np.size(rows) else np.zeros(0, dtype=int)
        answers = replace(self, **{name: pick(getattr(self, name), rows) for name in _PER_ROW})
        if self._origins is None:
            return answers
        named = np.zeros(len(self.items), dtype=bool)
        named[answers.quadruplets] = True
        return _linked(answers, self._origins.of_rows(np.arange(len(self))[rows], named))

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.items[self.quadruplets], dtype=dtype)

    def __repr__(self) -> str:
        return f"<Comparisons: {counted(self, 'row')} on {counted(self.items, 'item')}>"

    @cached_property
    def _resolved(self) -> tuple[Questions, np.ndarray | None, np.ndarray | None]:
        """The linked questions, then those of the other rows. Also each row's origin and partner among them."""
        linked = self._origins
        loose = slice(None) if linked is None else linked.origin == NONE
        columns = (self.quadruplets, self.weights, self.raters, self.trials)
        questions, found = recognise(*(pick(column, loose) for column in columns))
        if linked is None:
            return questions, found, found
        origin, partner = linked.origin.copy(), linked.partner.copy()
        origin[loose] = partner[loose] = len(linked.questions) + (
            np.arange(len(questions)) if found is None else found
        )
        return linked.questions + questions, origin, partner


def describe_left_out(left_out: Mapping[str, int]) -> str:
    """'3 rows undecided, 1 row unanswered'."""
    return ", ".join(f"{counted(count, 'row')} {reason}" for reason, count in left_out.items())


def describe_ties(answers: Comparisons) -> str:
    """A sentence to follow an account of the rows left out, or nothing if no tie was kept."""
    n_ties = sum(len(block) for block in answers.questions.blocks if block.undecided)
    return (
        f" OrdinalEmbedding still learns from {counted(n_ties, 'undecided row')}, as ties."
        if n_ties
        else ""
    )


def as_comparisons(
    X: Any, y: Any = None, weights: Any = None, *, row_for_row: bool = False
) -> Comparisons:
    """What estimators accept: Comparisons, a graph, or an (m, 3) or (m, 4) array of names with any responses.

    ``weights`` multiply any that the rows have.
    """
    if isinstance(
        X, ConstraintGraph
    ):  # Each edge is a row. Copies, as Comparisons lock their arrays.
        X = Comparisons(
            X.items.copy(), inputs.anchor_first(X.quadruplets), X.weights.copy(), X.margins.copy()
        )
    if weights is not None and isinstance(X, Comparisons):
        X = replace(X, weights=X.weights * inputs.numbers("weight", weights, len(X)))
    if y is not None and isinstance(X, Comparisons):
        signs = inputs.responses(y, len(X))
        return replace(X, quadruplets=inputs.as_answered(X.quadruplets, signs))[signs != 0]
    if y is not None:
        return Comparisons.from_responses(X, y, weights=weights)
    if isinstance(X, Comparisons):
        return X
    inputs.refuse_responses(names := inputs.table(X, 3, 4))
    return (
        _from_rows(names, weights) if row_for_row else _without_repeats(_from_rows(names, weights))
    )


def _linked(answers: Comparisons, origins: Origins | None) -> Comparisons:
    """Finish a new instance."""
    vars(answers)["_origins"] = origins if origins and len(origins.questions) else None
    return answers


def _without_repeats(
    answers: Comparisons, left_out: Mapping[str, int] | None = None
) -> Comparisons:
    repeats = names_an_item_twice(answers.quadruplets)
    left_out = Counter(left_out) + Counter({ITEM_TWICE: repeats.sum()})
    left_out = {reason: int(count) for reason, count in left_out.items() if count}
    answers = (answers[~repeats] if repeats.any() else answers).annotated(left_out=left_out)
    if left_out:
        ties = describe_ties(answers) if "undecided" in left_out else ""
        warn(f"Left out: {describe_left_out(left_out)}.{ties}")
    return answers


def _details(
    size: int, checked: Any, weights: Any, margins: Any, raters: Any, trials: Any
) -> dict[str, Any]:
    return {
        "weights": inputs.numbers("weight", weights, size, checked),
        "margins": inputs.numbers("margin", margins, size, checked),
        "raters": inputs.labels("raters", raters, size),
        "trials": inputs.labels("trials", trials, size),
    }


def _from_rows(
    names: np.ndarray,
    weights: Any = None,
    margins: Any = None,
    raters: Any = None,
    trials: Any = None,
    items: Any = None,
) -> Comparisons:
    items, codes = naming.encode(names, items)
    return Comparisons(
        items,
        inputs.as_two_pairs(codes),
        **_details(len(codes), True, weights, margins, raters, trials),
    )


def _from_names(
    asked: Asked,
    size: int,
    *,
    weights: Any = None,
    margins: Any = None,
    raters: Any = None,
    trials: Any = None,
    items: Any = None,
) -> Comparisons:
    items, asked = inputs.encode(asked, items)
    decided = np.zeros(size, dtype=bool)
    for block, places in asked:
        decided[places] = not block.undecided
    details = _details(
        size, decided, weights, margins, raters, np.arange(size) if trials is None else trials
    )
    return _without_repeats(
        Comparisons.assemble(items, asked, details), {"undecided": int(np.sum(~decided))}
    )
