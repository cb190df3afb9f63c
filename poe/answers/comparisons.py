"""Comparisons, the one type in which answers travel.

Most of the work of making one is in constructors.py.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from poe.answers import constructors, inputs, naming
from poe.answers.flattening import (
    MOST_RATING_ROWS,
    Rows,
    flatten,
    is_flat,
    names_an_item_twice,
    sample_of,
)
from poe.answers.inputs import Asked
from poe.answers.origins import NONE, Origins
from poe.answers.questions import MOST_CENTRAL, ODD_ONE_OUT, RATING, Block, Questions, pick
from poe.answers.recognition import recognise
from poe.answers.sampling import RowsSampled
from poe.support.checks import counted, listing, require_count, warn
from poe_graphs import ConstraintGraph

# Reasons for which rows are left out.
ITEM_TWICE = "naming an item twice"
_UNDECIDED = "undecided"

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


class _QuestionsOfRows(NamedTuple):
    """A study's questions, and each row's origin and partner among them.

    None means that row r is question r.
    """

    questions: Questions
    origin: np.ndarray | None
    partner: np.ndarray | None


@dataclass(frozen=True, eq=False, repr=False)
class Comparisons:
    """Answers of the form "i and j are closer than k and l", over named items.

    Make one with :func:`poe.read_comparisons` or a ``from_`` method. It is immutable. It holds the
    questions as they were asked, and the rows that their answers imply: an odd-one-out gives two
    rows, and a tie none. Indexing picks rows, and keeps the list of items and every question whose
    rows are all picked.

    Attributes
    ----------
    items : (n,) names
    quadruplets : (m, 4) positions in ``items``
        A triplet is held as (anchor, closer, anchor, farther).
    weights, margins : (m,)
    raters, trials : (m,) names, or None
        Rows that have the same rater and trial came from one act of judging, and are held out
        together.
    purposes : (m,) or None
        Why each was asked, if ``poe-embed ask`` wrote the file: "chosen", "random" or "repeat".
    n_questions : int
        A count column counts, and the rows of one question count once. Ties are included.
    left_out : dict
        How many rows of the input gave no row here, by reason.
    dropped_items : dict
        The items that only those rows name, by reason.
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
    # Each item's place in a series of stimuli, where the file implies one.
    levels: np.ndarray | None = None
    purposes: np.ndarray | None = None
    lines: np.ndarray | None = None  # Each row's number in its file, as a spreadsheet shows it.
    files: np.ndarray | None = None  # Each row's file, if there were several.
    progress: pd.DataFrame | None = None  # For batches from ask, as in io/studies/sessions.py.
    are_labels: bool = False  # Whether the rows follow from the items' labels, and were not asked.
    dropped_items: Mapping[str, list[Any]] = field(default_factory=dict)
    sample: RowsSampled | None = None  # If ratings or labels imply more rows than were drawn.
    # It is not an argument, so that dataclasses.replace cannot leave it out of step with the rows.
    _origins: Origins | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        for attribute in fields(self):
            value = getattr(self, attribute.name)
            if isinstance(value, np.ndarray):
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
            Who gave each answer, and in which trial. Rows with the same rater and trial are held
            out together.
        items : (n,), optional
            Every item's name, in the order wanted, including any that no row mentions.

        Examples
        --------
        >>> triplets = [("cat", "dog", "car"), ("bus", "car", "dog")]
        >>> Comparisons.from_triplets(triplets, raters=["ann", "bo"])
        <Comparisons: 2 rows on 4 items>
        """
        answers = _from_rows(inputs.table(rows, 3), weights, margins, raters, trials, items)
        return _without_empty_rows(answers)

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

        Examples
        --------
        >>> Comparisons.from_quadruplets([("cat", "dog", "car", "tree")])
        <Comparisons: 1 row on 4 items>
        """
        answers = _from_rows(inputs.table(rows, 4), weights, margins, raters, trials, items)
        return _without_empty_rows(answers)

    @classmethod
    def from_odd_one_out(cls, rows: Any, **details: Any) -> "Comparisons":
        """Make a study from odd-one-out answers. Each answer gives two rows of one trial.

        Parameters
        ----------
        rows : (m, 3) names
            The odd item comes last.
        **details
            The keywords of :meth:`from_triplets`, with one value for each question.

        Examples
        --------
        >>> Comparisons.from_odd_one_out([("cat", "dog", "car")])
        <Comparisons: 2 rows on 3 items>
        """
        block = Block.of_choices(ODD_ONE_OUT, inputs.table(rows, 3))
        return _from_names([(block, np.arange(len(block)))], len(block), **details)

    @classmethod
    def from_most_central(cls, rows: Any, **details: Any) -> "Comparisons":
        """Make a study from choices of the most central of three items.

        Each answer gives two rows of one trial.

        Parameters
        ----------
        rows : (m, 3) names
            The most central item comes first.
        **details
            The keywords of :meth:`from_triplets`, with one value for each question.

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
        """Make a study from grids, in which a rater picks the candidates that are most like an
        anchor.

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
        asked = constructors.choices(anchors, candidates, chosen, ranked=False)
        return _from_names(asked, len(anchors), **details)

    @classmethod
    def from_rankings(
        cls, anchors: Any, rankings: Any, candidates: Any = None, **details: Any
    ) -> "Comparisons":
        """Make a study from rankings of items by their similarity to an anchor.

        Parameters
        ----------
        anchors : (m,) names
        rankings : m lists of names
            The most similar item comes first. Items that tie go in a list of their own, as in
            ``["fox", ["dog", "wolf"], "car"]``.
        candidates : m lists of names, optional
            All the items that were shown. Those that were not ranked come last.
        **details
            The keywords of :meth:`from_triplets`, with one value for each question.

        Examples
        --------
        >>> Comparisons.from_rankings(["cat"], [["fox", "dog", "car"]])
        <Comparisons: 3 rows on 4 items>
        """
        asked = constructors.choices(anchors, candidates, rankings, ranked=True)
        return _from_names(asked, len(anchors), **details)

    @classmethod
    def from_responses(cls, rows: Any, responses: Any, **details: Any) -> "Comparisons":
        """Make a study from questions and their responses, in the form that cblearn uses.

        Parameters
        ----------
        rows : (m, 3) or (m, 4) names or integers
            Triplets or quadruplets, as they were shown.
        responses : (m,) booleans or numbers
            True or 1 keeps a row as written, False or -1 reverses it, and 0 is a tie. A 0 is
            refused if there is no -1, because it could then mean either reversed or tied.
        **details
            The keywords of :meth:`from_triplets`, with one value for each question.

        Examples
        --------
        >>> answers = Comparisons.from_responses([("cat", "car", "dog")], [False])
        >>> answers.to_frame().loc[0, ["i", "j"]].tolist()
        ['cat', 'dog']
        """
        names = inputs.table(rows, 3, 4)
        return _from_names(constructors.responded(names, responses), len(names), **details)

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

        Two ratings give a row if they differ and the same rater gave both. OrdinalEmbedding fits
        the ratings themselves, so it also learns from equal ratings, and ``max_rows`` does not
        limit it.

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
            If the ratings imply more rows than this, a uniform sample is drawn, and a fit or a
            graph that rests on it says so. None keeps every row.
        random_state : int or None
            The seed of that sample.

        Examples
        --------
        >>> pairs = [("cat", "dog"), ("cat", "car")]
        >>> Comparisons.from_ratings(pairs, [6, 1], higher_is_closer=True)
        <Comparisons: 1 row on 3 items>
        """
        require_count("max_rows", max_rows, None)
        items, pairs = naming.encode(inputs.table(pairs, 2))
        ratings = inputs.ratings(ratings, len(pairs))
        raters = inputs.labels("raters", raters, len(pairs))
        answered = ~np.isnan(ratings)
        usable = answered & (pairs[:, 0] != pairs[:, 1])
        if not usable.any():
            raise ValueError(
                "There are no comparisons: no pair of two different items has a rating."
            )

        ratings = np.where(usable, ratings, np.nan)
        asked = constructors.rated(pairs, ratings, raters, higher_is_closer)
        ones = np.broadcast_to(1.0, len(pairs))
        details = {"weights": ones, "margins": ones, "raters": raters}
        answers = cls.assemble(items, asked, details, max_rows, random_state)
        # Two ratings of one pair make no row.
        answers = answers[~names_an_item_twice(answers.quadruplets)]
        if not len(answers):
            raise ValueError("There are no comparisons: no rater gave two different ratings.")

        n_alone = usable.sum() - answers.n_questions
        left_out = {
            "unanswered": np.sum(~answered),
            ITEM_TWICE: np.sum(answered & ~usable),
            "from raters who gave no other rating to compare with": n_alone,
        }
        return _without_empty_rows(answers, left_out)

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

        Examples
        --------
        >>> Comparisons.from_labels({"cat": "animal", "dog": "animal", "car": "vehicle"})
        <Comparisons: 2 rows on 3 items>
        """
        paths = constructors.labels_as_paths(labels)
        return cls.from_taxonomy(paths, max_rows=max_rows, random_state=random_state)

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
            Each item's labels, from the broadest to the narrowest. Every item needs a label at
            every level.
        margins : (levels,), optional
            A margin for each level at which i and j can share a label, narrowest first. The default
            is 1, 2, 4 and so on.
        max_rows : int or None
            If the labels imply more rows than this, a uniform sample is drawn, and a fit or a
            graph that rests on it says so. None keeps every row.
        random_state : int or None
            The seed of that sample.

        Examples
        --------
        >>> pet = ("animal", "pet")
        >>> Comparisons.from_taxonomy({"cat": pet, "dog": pet, "fox": ("animal", "wild")})
        <Comparisons: 2 rows on 3 items>
        """
        require_count("max_rows", max_rows, None)
        rows = constructors.taxonomy_rows(paths, margins, max_rows, random_state)
        weights = np.broadcast_to(1.0, len(rows.quadruplets))
        return cls(
            rows.items, rows.quadruplets, weights, rows.margins, are_labels=True, sample=rows.sample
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
        """Internal. Make a study from blocks of questions.

        ``details`` holds ``weights``, ``margins`` and other columns, in the order of the input.
        """
        asked = [(block, places) for block, places in asked if len(block)]
        places = np.concatenate([np.zeros(0, dtype=int), *(places for _, places in asked)])
        questions = Questions(
            blocks=tuple(block for block, _ in asked),
            counts=pick(details.get("weights"), places),
            raters=pick(details.get("raters"), places),
            trials=pick(details.get("trials"), places),
        )
        if is_flat(questions):
            return cls(items, questions.blocks[0].shown, **_pick_all(details, places))

        rows = flatten(questions, max_rows, random_state)
        if len(asked) > 1:
            order = np.argsort(places[rows.origin], kind="stable")
            rows = Rows(rows.quadruplets[order], rows.origin[order], rows.partner[order])
        columns = _pick_all(details, places[rows.origin])
        answers = cls(items, rows.quadruplets, sample=sample_of(questions, max_rows), **columns)
        usable = (answers.weights > 0) & ~names_an_item_twice(rows.quadruplets)
        return _linked(answers, Origins.link(questions, rows, places, usable))

    @property
    def n_questions(self) -> int:
        return self.questions.n_asked

    @property
    def questions(self) -> Questions:
        """Internal. The questions behind the rows."""
        return self._resolved.questions

    @property
    def has_ratings(self) -> bool:
        """Internal. Whether some rows compare two ratings, and so belong to two questions."""
        if self._origins is None:
            return False
        return any(block.kind == RATING for block in self._origins.questions.blocks)

    def question_of_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Internal. Each row's position in ``questions``, twice, or those of both ratings that it
        compares.
        """
        _, origin, partner = self._resolved
        if origin is None or partner is None:
            origin = partner = np.arange(len(self))
        return origin, partner

    def with_counts(self, counts: np.ndarray) -> "Comparisons":
        """Internal. The same study with a new count for each of ``questions``, as a fold or a
        resample has.
        """
        origin, partner = self.question_of_rows()
        weights = Rows(self.quadruplets, origin, partner).weights(counts)
        rows = np.flatnonzero(weights)
        answers = replace(self, weights=weights)[rows]

        # The questions are known already, and need not be recognised again.
        number = np.cumsum(counts > 0) - 1
        vars(answers)["_resolved"] = _QuestionsOfRows(
            self.questions.with_counts(counts), number[origin[rows]], number[partner[rows]]
        )
        if self._origins is None:
            return answers
        linked_counts = counts[: len(self._origins.questions)]
        return _linked(answers, self._origins.recounted(linked_counts, rows))

    def over(self, items: np.ndarray) -> "Comparisons":
        """Internal. The same study with a longer list of items, which starts with its own."""
        return self if len(items) == len(self.items) else self.annotated(items=items, levels=None)

    def on_named_items(self) -> "Comparisons":
        """Internal. The same rows and questions, without the items that no row names."""
        named = np.bincount(self.quadruplets.ravel(), minlength=len(self.items)) > 0
        position = (np.cumsum(named) - 1).astype(np.int32)
        answers = replace(
            self, items=self.items[named], quadruplets=position[self.quadruplets], levels=None
        )
        if self._origins is None:
            return answers
        questions = self._origins.questions.renumbered(position)
        return _linked(answers, replace(self._origins, questions=questions))

    def annotated(self, **changes: Any) -> "Comparisons":
        """Internal. The same rows and questions, with another ``reading``, ``left_out`` or the
        like.
        """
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
        if self.sample:
            self.sample.warn()
        return self.graph_of_rows()

    def graph_of_rows(self) -> ConstraintGraph:
        """Internal. The graph, with no warning if the rows are a sample."""
        return ConstraintGraph.from_rows(self.items, self.quadruplets, self.weights, self.margins)

    def to_frame(self) -> pd.DataFrame:
        """The rows as a table, which :func:`poe.read_comparisons` can read back.

        Returns
        -------
        DataFrame
            The columns ``i``, ``j``, ``k`` and ``l`` hold names. Then come ``weight`` and
            ``margin`` and, if the study has them, ``rater``, ``trial`` and ``purpose``. Ties give
            no row, so they are lost.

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
            "purpose": self.purposes,
        }
        present = {name: values for name, values in extras.items() if values is not None}
        return pd.DataFrame(columns | present)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), 4

    def __len__(self) -> int:
        return len(self.quadruplets)

    def __getitem__(self, rows: Any) -> "Comparisons":
        rows = _row_index(rows)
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
    def _resolved(self) -> _QuestionsOfRows:
        """The linked questions, and after them those that are recognised in the other rows."""
        linked = self._origins
        loose = slice(None) if linked is None else linked.origin == NONE
        questions, recognised = recognise(
            pick(self.quadruplets, loose),
            pick(self.weights, loose),
            pick(self.raters, loose),
            pick(self.trials, loose),
        )
        if linked is None:
            return _QuestionsOfRows(questions, recognised, recognised)
        if recognised is None:
            recognised = np.arange(len(questions))
        origin = linked.origin.copy()
        partner = linked.partner.copy()
        origin[loose] = partner[loose] = len(linked.questions) + recognised
        return _QuestionsOfRows(linked.questions + questions, origin, partner)


def describe_left_out(left_out: Mapping[str, int]) -> str:
    """The counts with their reasons, as in '3 rows undecided, 1 row unanswered'."""
    return ", ".join(f"{counted(count, 'row')} {reason}" for reason, count in left_out.items())


def dropped_in_words(reason: str, items: list[Any]) -> str:
    """One entry of ``dropped_items``, with the first few names."""
    return f"Dropped {counted(items, 'item')} {reason}: {listing(items, 3)}."


def describe_ties(answers: Comparisons) -> str:
    """A sentence to follow an account of the rows left out, or nothing if no tie was kept."""
    n_ties = sum(len(block) for block in answers.questions.blocks if block.undecided)
    if not n_ties:
        return ""
    return f" OrdinalEmbedding still learns from {counted(n_ties, 'undecided row')}, as ties."


def as_comparisons(
    X: Any, y: Any = None, weights: Any = None, *, row_for_row: bool = False
) -> Comparisons:
    """What estimators accept: Comparisons, a graph, or an (m, 3) or (m, 4) array of names with any
    responses.

    ``weights`` multiply any that the rows have. With ``row_for_row``, an array without responses
    keeps even the rows that name an item twice.
    """
    if isinstance(X, ConstraintGraph):
        X = _from_graph(X)
    if isinstance(X, Comparisons):
        if weights is not None:
            X = replace(X, weights=X.weights * inputs.numbers("weight", weights, len(X)))
        if y is None:
            return X
        signs = inputs.responses(y, len(X))
        return replace(X, quadruplets=inputs.as_answered(X.quadruplets, signs))[signs != 0]
    if y is not None:
        return Comparisons.from_responses(X, y, weights=weights)
    names = inputs.table(X, 3, 4)
    inputs.refuse_responses(names)
    answers = _from_rows(names, weights)
    return answers if row_for_row else _without_empty_rows(answers)


def _row_index(index: Any) -> np.ndarray | slice:
    """The rows that an index picks. ``[rows, ...]`` and ``[rows, :]`` are accepted too."""
    if isinstance(index, tuple):
        if len(index) != 2 or not _is_everything(index[1]):
            raise IndexError(
                "Comparisons are indexed by row alone. "
                "For columns, use .quadruplets or .to_frame()."
            )
        index = index[0]
    if isinstance(index, slice):
        return index
    return np.atleast_1d(index) if np.size(index) else np.zeros(0, dtype=int)


def _is_everything(index: Any) -> bool:
    return index is Ellipsis or (isinstance(index, slice) and index == slice(None))


def _pick_all(columns: Mapping[str, Any], rows: np.ndarray) -> dict[str, Any]:
    return {name: pick(column, rows) for name, column in columns.items()}


def _linked(answers: Comparisons, origins: Origins | None) -> Comparisons:
    """Give a new instance its link from rows to questions."""
    has_questions = origins is not None and len(origins.questions) > 0
    vars(answers)["_origins"] = origins if has_questions else None
    return answers


def _without_empty_rows(
    answers: Comparisons, left_out: Mapping[str, int] | None = None
) -> Comparisons:
    """Drop the rows that name an item twice, and warn of all that was left out."""
    is_empty = names_an_item_twice(answers.quadruplets)
    if is_empty.any():
        answers = answers[~is_empty]
    counts = Counter(left_out) + Counter({ITEM_TWICE: is_empty.sum()})
    left_out = {reason: int(count) for reason, count in counts.items() if count}
    answers = answers.annotated(left_out=left_out)
    if left_out:
        ties = describe_ties(answers) if _UNDECIDED in left_out else ""
        warn(f"Left out: {describe_left_out(left_out)}.{ties}")
    return answers


def _from_graph(graph: ConstraintGraph) -> Comparisons:
    """Each edge is a row. The arrays are copied, since Comparisons lock theirs."""
    quadruplets = inputs.anchor_first(graph.quadruplets)
    return Comparisons(graph.items.copy(), quadruplets, graph.weights.copy(), graph.margins.copy())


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
        weights=inputs.numbers("weight", weights, len(codes)),
        margins=inputs.numbers("margin", margins, len(codes)),
        raters=inputs.labels("raters", raters, len(codes)),
        trials=inputs.labels("trials", trials, len(codes)),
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
    """From blocks that hold names, out of an input of ``size`` questions."""
    items, asked = constructors.encode(asked, items)
    decided = np.zeros(size, dtype=bool)
    for block, places in asked:
        decided[places] = not block.undecided
    details = {
        "weights": inputs.numbers("weight", weights, size, checked=decided),
        "margins": inputs.numbers("margin", margins, size, checked=decided),
        "raters": inputs.labels("raters", raters, size),
        "trials": inputs.labels("trials", np.arange(size) if trials is None else trials, size),
    }
    answers = Comparisons.assemble(items, asked, details)
    return _without_empty_rows(answers, {_UNDECIDED: int(np.sum(~decided))})
