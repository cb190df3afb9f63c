"""Cross-validation for comparisons, in scikit-learn's form."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator

from poe.answers import inputs, naming, splitting
from poe.answers.comparisons import Comparisons, as_comparisons
from poe.answers.questions import number_labels
from poe.fitting.folds import AnswerSplit, ItemDeal, RowSplit
from poe.support.checks import require_choice, require_count, warn


class AnswerKFold(BaseCrossValidator):
    """Folds that keep each trial and all the answers to each question together, or each rater.

    The rows of one question or trial say nearly the same thing, so splitting them (``by="row"``)
    flatters a model. With ``by="rater"`` or ``by="row"``, a DataWarning says if many test answers
    are to questions that training asked too. It does so with ``groups`` as well.

    Parameters
    ----------
    n_splits : int
    by : {"trial", "rater", "row"}
        What stays together in one fold. ``trial`` tests on questions that training never asked,
        unless the design asks every possible one.
    random_state : int or None

    Examples
    --------
    >>> import poe
    >>> answers = poe.datasets.simulate_answers(range(8), 400, noise=0.5, random_state=0)
    >>> from sklearn.model_selection import cross_val_score
    >>> cross_val_score(poe.POE(), answers, cv=poe.AnswerKFold(3)).shape
    (3,)
    """

    __metadata_request__split: ClassVar = {"groups": True}  # For scikit-learn's routing.

    def __init__(self, n_splits: int = 5, *, by: str = "trial", random_state: Any = 0) -> None:
        require_count("n_splits", n_splits, least=2)
        require_choice("by", by, ("trial", "rater", "row"))
        self.n_splits = n_splits
        self.by = by
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[RowSplit]:
        """Split the rows by position, as scikit-learn expects.

        A row with a count goes to one fold whole. A row that compares two ratings is used only
        where both ratings are on the same side of the split.

        Parameters
        ----------
        X : Comparisons, or an (m, 3) or (m, 4) array of names
        y
            It is ignored.
        groups : (m,), optional
            A label for each row, such as its query or session. No group is then on both sides of a
            split, and each row is tested once. Groups that share a trial stay together.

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
        if groups is None:
            splits = list(_row_splits(self, answers))
        else:
            splits = list(_group_splits(self, answers, _numbered_groups(groups, len(answers))))
        if self.by != "trial" or groups is not None:
            _warn_of_overlap([(answers[train], answers[test]) for train, test in splits])
        yield from splits

    def split_answers(self, X: Any) -> Iterator[AnswerSplit]:
        """Split the answers themselves, which keeps the ties and the ratings behind the rows.

        Parameters
        ----------
        X : Comparisons, or an (m, 3) or (m, 4) array of names

        Yields
        ------
        train, test : Comparisons

        Examples
        --------
        >>> triplets = [("a", "b", "c"), ("a", "c", "b"), ("b", "a", "d")]
        >>> votes = Comparisons.from_triplets(triplets, weights=[70, 30, 5])
        >>> sorted(test.n_questions for _, test in AnswerKFold(2).split_answers(votes))
        [5, 100]
        """
        splits = _answer_splits(self, as_comparisons(X))
        if self.by != "trial":
            _warn_of_overlap(splits)
        yield from splits


class ItemKFold(BaseCrossValidator):
    """Folds of items, with the protocol of McFee and Lanckriet: how well are unseen items placed?

    Training rows name no held-out item. Test rows have a held-out anchor and two training items,
    and were never answered the other way. A quadruplet is tested if just one of its items is held
    out.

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

    __metadata_request__split: ClassVar = {"groups": True}  # For scikit-learn's routing.

    def __init__(self, n_splits: int = 10, *, folds: Any = None, random_state: Any = 0) -> None:
        require_count("n_splits", n_splits, least=2)
        self.n_splits = n_splits
        self.folds = folds
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits if self.folds is None else pd.Series(self.folds).nunique()

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[RowSplit]:
        """Split the rows by position, as scikit-learn expects.

        Parameters
        ----------
        X : Comparisons, or an (m, 3) or (m, 4) array of names
        y : (m,), optional
            The responses, as for ``fit``. They say which rows were also answered the other way.
            Ties are not tested.
        groups : (m,), optional
            A label for each row. No group is then on both sides of a split. A group is tested in
            one fold only, so some of its rows may go untested.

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
        is_decided = np.ones(len(answers), dtype=bool)
        if y is not None:
            signs = inputs.responses(y, len(answers))
            is_decided = signs != 0
            rows = inputs.as_answered(answers.quadruplets, signs)
            answers = replace(answers, quadruplets=rows, weights=answers.weights * is_decided)
        deal = self._deal(answers)
        splits = (deal.rows(number, undisputed_only=True) for number in range(deal.n_folds))
        splits = (RowSplit(train, test[is_decided[test]]) for train, test in splits)
        if groups is not None:
            rng = np.random.default_rng(self.random_state)
            splits = _with_groups_apart(list(splits), _numbered_groups(groups, len(answers)), rng)
        for number, (train, test) in enumerate(splits):
            if not len(train) or not len(test):
                raise ValueError(
                    f"Fold {number + 1} of the items leaves no rows to train on or to test. "
                    "Use another number of folds."
                )
            yield RowSplit(train, test)

    def split_answers(self, X: Any) -> Iterator[AnswerSplit]:
        """Split the answers themselves.

        The protocol picks rows, so each test row is scored as a question of its own.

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
        for rows in self.split(answers):
            yield rows.of(answers)

    def _deal(self, answers: Comparisons) -> ItemDeal:
        if self.folds is None:
            _require_units(len(np.unique(answers.quadruplets)), self.n_splits, "items")
            rng = np.random.default_rng(self.random_state)
            return ItemDeal.at_random(answers, self.n_splits, rng)
        labels = pd.Series(self.folds)
        numbers, _ = pd.factorize(labels, sort=True)
        positions = naming.find(answers.items, naming.distinct(labels.index))
        # An item without a label has the position -1, and so gets the fold -1.
        fold = np.append(numbers, -1)[positions]
        return ItemDeal(answers, fold, self.get_n_splits())


def splits_by(answers: Comparisons, by: str, n_splits: int, random_state: Any) -> list[AnswerSplit]:
    """Splits that hold out a "trial", "rater", "row" or "item", with no warning of overlap."""
    if by == "item":
        return list(ItemKFold(n_splits, random_state=random_state).split_answers(answers))
    return _answer_splits(AnswerKFold(n_splits, by=by, random_state=random_state), answers)


def _answer_splits(splitter: AnswerKFold, answers: Comparisons) -> list[AnswerSplit]:
    """As ``split_answers``, with no warning."""
    if splitter.by == "row":
        return [rows.of(answers) for rows in _row_splits(splitter, answers)]
    deal = _deal_questions(splitter, answers, divide_counts=True)
    return [AnswerSplit(*deal.split(answers, number)) for number in range(splitter.n_splits)]


def _row_splits(splitter: AnswerKFold, answers: Comparisons) -> Iterator[RowSplit]:
    if splitter.by == "row":
        yield from _unit_splits(splitter, np.arange(len(answers)), "rows")
        return
    deal = _deal_questions(splitter, answers, divide_counts=False)
    # This is (2, m), because a row that compares two ratings comes from two questions.
    question_of_rows = np.array(answers.question_of_rows())
    for number in range(splitter.n_splits):
        is_train = (deal.fold != number)[question_of_rows].all(axis=0)
        is_test = deal.scored(number)[question_of_rows].all(axis=0)
        yield RowSplit(np.flatnonzero(is_train), np.flatnonzero(is_test))


def _group_splits(
    splitter: AnswerKFold, answers: Comparisons, groups: np.ndarray
) -> Iterator[RowSplit]:
    _require_units(groups.max(initial=-1) + 1, splitter.n_splits, "groups")
    if splitter.by == "rater":
        _require_raters(answers)
    units = splitting.units_with_groups(answers, groups, splitter.by, splitter.n_splits)
    return _unit_splits(splitter, units, f"groups that share no answer or {splitter.by}")


def _unit_splits(splitter: AnswerKFold, units: np.ndarray, noun: str) -> Iterator[RowSplit]:
    """``units`` numbers, for each row, what stays in one fold."""
    _require_units(units.max(initial=-1) + 1, splitter.n_splits, noun)
    rng = np.random.default_rng(splitter.random_state)
    fold = splitting.deal_units(units, splitter.n_splits, rng)
    for number in range(splitter.n_splits):
        yield RowSplit(np.flatnonzero(fold != number), np.flatnonzero(fold == number))


def _with_groups_apart(
    splits: list[RowSplit], groups: np.ndarray, rng: np.random.Generator
) -> Generator[RowSplit, None, None]:
    """Each group is held out of one fold, among those that have rows of it to test."""
    n_groups = groups.max(initial=-1) + 1
    _require_units(n_groups, len(splits), "groups")
    can_test = np.array([np.bincount(groups[test], minlength=n_groups) > 0 for _, test in splits])
    fold = np.full(n_groups, -1)
    n_dealt = np.zeros(len(splits), dtype=int)
    for group in rng.permutation(np.flatnonzero(can_test.any(axis=0))):
        open_folds = np.flatnonzero(can_test[:, group])
        fold[group] = open_folds[n_dealt[open_folds].argmin()]
        n_dealt[fold[group]] += 1
    for number, (train, test) in enumerate(splits):
        is_held = fold[groups] == number
        yield RowSplit(train[~is_held[train]], test[is_held[test]])


def _numbered_groups(groups: Any, n_rows: int) -> np.ndarray:
    labels = np.asarray(groups, dtype=object)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"groups needs a label for each of the {n_rows:,} rows, but has shape {labels.shape}."
        )
    labels = labels.ravel()
    is_missing = pd.isna(labels)
    if is_missing.any():
        raise ValueError(f"groups has no label for row {is_missing.argmax():,}. Give each row one.")
    return number_labels(labels)


def _warn_of_overlap(splits: Sequence[tuple[Comparisons, Comparisons]]) -> None:
    overlap = splitting.describe_overlap(splits)
    if overlap:
        warn(overlap)


def _deal_questions(
    splitter: AnswerKFold, answers: Comparisons, *, divide_counts: bool
) -> splitting.Deal:
    questions = answers.questions
    rng = np.random.default_rng(splitter.random_state)
    if splitter.by == "rater":
        n_raters = number_labels(_require_raters(answers)).max(initial=-1) + 1
        _require_units(n_raters, splitter.n_splits, "raters")
        return splitting.deal_raters(questions, splitter.n_splits, rng)
    deal = splitting.deal(questions, splitter.n_splits, rng, divide_counts=divide_counts)
    n_units = len(np.unique(deal.fold)) if deal.shares is None else questions.n_acts
    _require_units(n_units, splitter.n_splits, "trials on different questions")
    return deal


def _require_raters(answers: Comparisons) -> np.ndarray:
    raters = answers.questions.raters
    if raters is None:
        raise ValueError(
            "These answers name no raters, so folds cannot be made by rater. Make them by trial."
        )
    return raters


def _require_units(n_units: int, n_splits: int, units: str) -> None:
    if n_units < n_splits:
        raise ValueError(
            f"{n_splits} folds need as many {units}, but there are {n_units}. Use fewer folds."
        )
