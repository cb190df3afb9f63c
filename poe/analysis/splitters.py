"""Cross-validation for comparisons, in scikit-learn's form."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator

from poe.answers import naming, splitting
from poe.answers.comparisons import Comparisons, as_comparisons
from poe.support.checks import require_choice, require_count

Split = tuple[np.ndarray, np.ndarray]


class AnswerKFold(BaseCrossValidator):
    """Folds of answers that keep each trial, or each rater, together.

    Rows of one trial say nearly the same thing, so splitting them (``by="row"``) flatters a model.

    Parameters
    ----------
    n_splits : int
    by : {"trial", "rater", "row"}
        Without trials, each row is one.
    random_state : int or None
    """

    def __init__(self, n_splits: int = 5, *, by: str = "trial", random_state: Any = 0) -> None:
        require_count("n_splits", n_splits, least=2)
        require_choice("by", by, ("trial", "rater", "row"))
        self.n_splits, self.by, self.random_state = n_splits, by, random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Yield the positions of the rows to train on and to test."""
        answers = as_comparisons(X, row_for_row=True)
        if self.by == "rater" and answers.raters is None:
            raise ValueError("These answers name no raters, so folds cannot be made by rater. Make them by trial.")
        fold = _dealt(answers._units(self.by), self.n_splits, self.by, self.random_state)
        for number in range(self.n_splits):
            yield np.flatnonzero(fold != number), np.flatnonzero(fold == number)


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
        """Yield the positions of the rows to train on and to test."""
        answers = as_comparisons(X, row_for_row=True)
        fold = self._fold_of_items(answers)
        usable, undisputed = (fold[answers.quadruplets] >= 0).all(axis=1), splitting.undisputed(answers)
        for number in range(self.get_n_splits()):
            train, test = splitting.split_by_item(answers, fold == number)
            if not (train & usable).any() or not (test & usable & undisputed).any():
                raise ValueError(
                    f"Fold {number + 1} of the items leaves no rows to train on or to test. "
                    "Use another number of folds."
                )
            yield np.flatnonzero(train & usable), np.flatnonzero(test & usable & undisputed)

    def _fold_of_items(self, answers: Comparisons) -> np.ndarray:
        if self.folds is not None:
            given = pd.Series(self.folds)
            return np.append(pd.factorize(given, sort=True)[0], -1)[
                naming.find(answers.items, naming.distinct(given.index))
            ]
        named = np.unique(answers.quadruplets)
        fold = np.full(len(answers.items), -1)
        fold[named] = _dealt(np.arange(len(named)), self.n_splits, "item", self.random_state)
        return fold


def _dealt(units: np.ndarray, n_splits: int, noun: str, random_state: Any) -> np.ndarray:
    if units.max(initial=-1) + 1 < n_splits:
        raise ValueError(
            f"{n_splits} folds need as many {noun}s, but there are {units.max(initial=-1) + 1}. Use fewer folds."
        )
    return splitting.deal(units, n_splits, np.random.default_rng(random_state))
