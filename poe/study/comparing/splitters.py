"""Cross-validation for comparisons, in scikit-learn's form."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator

from poe.answers import inputs, naming, splitting
from poe.answers.comparisons import Comparisons, as_comparisons
from poe.answers.questions import number_labels
from poe.support.checks import require_choice, require_count, warn

Split = tuple[np.ndarray, np.ndarray]


class AnswerKFold(BaseCrossValidator):
    """Folds of answers that keep each trial and all the answers to each question together, or each rater.

    The rows of one question or trial say nearly the same thing, so splitting them (``by="row"``) flatters a model. With
    ``by="rater"`` or ``by="row"``, a DataWarning says if many test answers are to questions that training asked too.

    Parameters
    ----------
    n_splits : int
    by : {"trial", "rater", "row"}
        What stays together in one fold. ``trial`` tests on questions that training never asked, unless the design asks
        every possible one.
    random_state : int or None

    Examples
    --------
    >>> import poe
    >>> answers = poe.datasets.simulate_answers(range(8), 400, noise=0.5, random_state=0)
    >>> from sklearn.model_selection import cross_val_score
    >>> cross_val_score(poe.POE(), answers, cv=poe.AnswerKFold(3)).shape
    (3,)
    """

    def __init__(self, n_splits: int = 5, *, by: str = "trial", random_state: Any = 0) -> None:
        require_count("n_splits", n_splits, least=2)
        require_choice("by", by, ("trial", "rater", "row"))
        self.n_splits, self.by, self.random_state = n_splits, by, random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Split the rows by position, as scikit-learn expects.

        A row with a count goes to one fold whole. A row that compares two ratings is used only where both ratings are
        on the same side of the split.

        Parameters
        ----------
        X : Comparisons, or an (m, 3) or (m, 4) array of names
        y, groups
            These are ignored.

        Yields
        ------
        train, test : arrays of int
            The positions of the rows to train on and to test.

        Examples
        --------
        >>> import poe
        >>> answers = poe.datasets.simulate_answers(range(8), 400, noise=0.5, random_state=0)
        >>> [len(train) + len(test) for train, test in poe.AnswerKFold(2).split(answers)]
        [400, 400]
        """
        answers = as_comparisons(X, row_for_row=True)
        splits = list(_positions(self, answers))
        self._warn_of_overlap((answers[train], answers[test]) for train, test in splits)
        yield from splits

    def split_answers(self, X: Any) -> Iterator[tuple[Comparisons, Comparisons]]:
        """Split the answers themselves. Unlike positions, these keep the ties, and the ratings behind the rows.

        Parameters
        ----------
        X : Comparisons, or an (m, 3) or (m, 4) array of names

        Yields
        ------
        train, test : Comparisons

        Examples
        --------
        >>> votes = Comparisons.from_triplets([("a", "b", "c"), ("a", "c", "b"), ("b", "a", "d")], weights=[70, 30, 5])
        >>> sorted(test.n_questions for _, test in AnswerKFold(2).split_answers(votes))
        [5, 100]
        """
        splits = splits_of(self, as_comparisons(X))
        self._warn_of_overlap(splits)
        yield from splits

    def _warn_of_overlap(self, splits: Iterable[tuple[Comparisons, Comparisons]]) -> None:
        if self.by != "trial" and (overlap := splitting.describe_overlap(list(splits))):
            warn(overlap)


class ItemKFold(BaseCrossValidator):
    """Folds of items, with the protocol of McFee and Lanckriet: how well are unseen items placed?

    Training rows name no held-out item. Test rows have a held-out anchor and two training items, and were never
    answered the other way. A quadruplet is tested if just one of its items is held out.

    Parameters
    ----------
    n_splits : int
    folds : mapping or Series by item, optional
        Fixed folds, in place of random ones. Rows that name an item without a fold are not used.
    random_state : int or None

    Examples
    --------
    >>> from poe.datasets import simulate_objects
    >>> answers = simulate_objects().answers
    >>> train, test = next(ItemKFold(5).split(answers))
    >>> len(np.unique(answers[train].quadruplets))
    44
    """

    def __init__(self, n_splits: int = 10, *, folds: Any = None, random_state: Any = 0) -> None:
        require_count("n_splits", n_splits, least=2)
        self.n_splits, self.folds, self.random_state = n_splits, folds, random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits if self.folds is None else pd.Series(self.folds).nunique()

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Split the rows by position, as scikit-learn expects.

        Parameters
        ----------
        X : Comparisons, or an (m, 3) or (m, 4) array of names
        y : (m,), optional
            The responses, as for ``fit``. They say which rows were also answered the other way. Ties are not tested.
        groups
            It is ignored.

        Yields
        ------
        train, test : arrays of int
            The positions of the rows to train on and to test.

        Examples
        --------
        >>> import poe
        >>> answers = poe.datasets.simulate_answers(range(8), 400, noise=0.5, random_state=0)
        >>> train, test = next(poe.ItemKFold(4).split(answers))
        >>> answers[train].to_frame()["i"].nunique(), answers[test].to_frame()["i"].nunique()
        (6, 2)
        """
        answers = as_comparisons(X, row_for_row=True)
        signs = np.ones(len(answers)) if y is None else inputs.responses(y, len(answers))
        if y is not None:
            rows = inputs.as_answered(answers.quadruplets, signs)
            answers = replace(answers, quadruplets=rows, weights=answers.weights * (signs != 0))
        fold = self._fold_of_items(answers)
        usable, undisputed = (
            (fold[answers.quadruplets] >= 0).all(axis=1),
            splitting.undisputed(answers) & (signs != 0),
        )
        for number in range(self.get_n_splits()):
            train, test = splitting.split_by_item(answers, fold == number)
            if not (train & usable).any() or not (test & usable & undisputed).any():
                raise ValueError(
                    f"Fold {number + 1} of the items leaves no rows to train on or to test. "
                    "Use another number of folds."
                )
            yield np.flatnonzero(train & usable), np.flatnonzero(test & usable & undisputed)

    def split_answers(self, X: Any) -> Iterator[tuple[Comparisons, Comparisons]]:
        """Split the answers themselves. The protocol picks rows, so each test row is scored as a question of its own.

        Parameters
        ----------
        X : Comparisons, or an (m, 3) or (m, 4) array of names

        Yields
        ------
        train, test : Comparisons

        Examples
        --------
        >>> import poe
        >>> answers = poe.datasets.simulate_answers(range(8), 400, noise=0.5, random_state=0)
        >>> train, test = next(poe.ItemKFold(4).split_answers(answers))
        >>> set(train.to_frame()["i"]) & set(test.to_frame()["i"])
        set()
        """
        answers = as_comparisons(X)
        for train, test in self.split(answers):
            yield answers[train], splitting.rows_alone(answers[test])

    def _fold_of_items(self, answers: Comparisons) -> np.ndarray:
        if self.folds is not None:
            given = pd.Series(self.folds)
            return np.append(pd.factorize(given, sort=True)[0], -1)[
                naming.find(answers.items, naming.distinct(given.index))
            ]
        _require_units(len(np.unique(answers.quadruplets)), self.n_splits, "item")
        return splitting.deal_items(
            answers, self.n_splits, np.random.default_rng(self.random_state)
        )


def splits_of(splitter: AnswerKFold, answers: Comparisons) -> list[tuple[Comparisons, Comparisons]]:
    """As ``split_answers``, with no warning."""
    if splitter.by == "row":
        return [
            (answers[train], splitting.rows_alone(answers[test]))
            for train, test in _positions(splitter, answers)
        ]
    dealt = _deal(splitter, answers, divide_counts=True)
    return [dealt.split(answers, number) for number in range(splitter.n_splits)]


def _positions(splitter: AnswerKFold, answers: Comparisons) -> Iterator[Split]:
    if splitter.by == "row":
        _require_units(len(answers), splitter.n_splits, "row")
        fold = splitting.deal_units(
            np.arange(len(answers)), splitter.n_splits, np.random.default_rng(splitter.random_state)
        )
        yield from (
            (np.flatnonzero(fold != each), np.flatnonzero(fold == each))
            for each in range(splitter.n_splits)
        )
        return
    dealt, ends = (
        _deal(splitter, answers, divide_counts=False),
        np.array(answers.question_of_rows()),
    )
    for number in range(splitter.n_splits):
        train, test = dealt.fold != number, dealt.scored(number)
        yield np.flatnonzero(train[ends].all(axis=0)), np.flatnonzero(test[ends].all(axis=0))


def _deal(splitter: AnswerKFold, answers: Comparisons, *, divide_counts: bool) -> splitting.Deal:
    questions, rng = answers.questions, np.random.default_rng(splitter.random_state)
    if splitter.by == "rater":
        if questions.raters is None:
            raise ValueError(
                "These answers name no raters, so folds cannot be made by rater. Make them by trial."
            )
        _require_units(
            number_labels(questions.raters).max(initial=-1) + 1, splitter.n_splits, "rater"
        )
        return splitting.deal_raters(questions, splitter.n_splits, rng)
    dealt = splitting.deal(questions, splitter.n_splits, rng, divide_counts=divide_counts)
    n_units = len(np.unique(dealt.fold)) if dealt.shares is None else questions.n_acts
    _require_units(n_units, splitter.n_splits, "trial", " on different questions")
    return dealt


def _require_units(n_units: int, n_splits: int, noun: str, which: str = "") -> None:
    if n_units < n_splits:
        raise ValueError(
            f"{n_splits} folds need as many {noun}s{which}, but there are {n_units}. Use fewer folds."
        )
