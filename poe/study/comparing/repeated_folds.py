"""Deal the items into folds again and again, until the luck of the deal no longer matters."""

import itertools
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from scipy import stats

from poe.answers.comparisons import Comparisons
from poe.fitting.folds import ItemDeal, PooledFolds, RowSplit
from poe.fitting.held_out import Folds, Scores

FEWEST_REPEATS = 3  # Two say next to nothing about their own spread.
MOST_REPEATS = 10
# A figure is steady if the luck of the deals is within this share of its standard error. That luck
# is then a ninth of the variance, so more repeats would hardly narrow the interval.
_STEADY_SHARE = 1 / 3
_LAST_DIGIT = 0.001  # Accuracy is printed to a tenth of a point, so less luck than this is steady.

NameT = TypeVar("NameT", bound=Hashable)


class FurtherDeal(NamedTuple):
    """The splits of one deal, of which some may be empty, and a seed for the fits to them."""

    splits: list[RowSplit]
    seed: int


def further_deals(answers: Comparisons, n_folds: int, random_state: Any) -> Iterator[FurtherDeal]:
    """Random deals without end, to follow the one that ``ItemKFold`` makes with this seed."""
    rng = np.random.default_rng(random_state)
    ItemDeal.at_random(answers, n_folds, rng)  # This draw would give that first deal again.
    while True:
        deal = ItemDeal.at_random(answers, n_folds, rng)
        splits = [deal.rows(number, undisputed_only=True) for number in range(n_folds)]
        yield FurtherDeal(splits, seed=int(rng.integers(2**31)))


class Repeats(Generic[NameT]):
    """The scores of some contestants, in each repeat of the folds so far.

    The rule for stopping looks at how much the repeats differ, and never at who leads or by how
    much. To stop as soon as a lead was clear would make false winners.

    Parameters
    ----------
    folds, scores
        The first repeat's folds, and each contestant's scores on them.
    n_repeats
        How many to run. None runs them until every accuracy and every margin is steady.

    Attributes
    ----------
    folds, pooled
        The folds of all the repeats as one set, and each contestant's scores on those. An item is
        one unit of their standard errors, however often it was held out.
    """

    def __init__(self, folds: Folds, scores: Mapping[NameT, Scores], n_repeats: int | None) -> None:
        self._n_wanted = n_repeats
        self._folds_by_repeat = [folds]
        self._scores_by_repeat = [scores]
        self.folds = folds
        self.pooled = dict(scores)
        if folds.protocol == "item":
            self._pool()

    def __len__(self) -> int:
        return len(self._folds_by_repeat)

    def add(self, folds: Folds, scores: Mapping[NameT, Scores]) -> None:
        self._folds_by_repeat.append(folds)
        self._scores_by_repeat.append(scores)
        self._pool()

    def _pool(self) -> None:
        self.folds = PooledFolds.of_repeats(self._folds_by_repeat)
        for name in self.pooled:
            maps = [fold_map for repeat in self.of(name) for fold_map in repeat.maps]
            self.pooled[name] = Scores(self.folds, maps)

    def of(self, name: NameT) -> list[Scores]:
        """One contestant's scores in each repeat."""
        return [scores[name] for scores in self._scores_by_repeat]

    @property
    def are_enough(self) -> bool:
        if not self.pooled:
            return True
        if self._n_wanted is not None:
            return len(self) >= self._n_wanted
        if len(self) < FEWEST_REPEATS:
            return False
        return len(self) >= MOST_REPEATS or all(luck.is_small for luck in self._lucks())

    def describe(self) -> str:
        """How many repeats ran, and how much they leave to luck. It is empty for a single one."""
        if len(self) == 1:
            return ""
        most_luck = max(_LAST_DIGIT, *(luck.of_deals for luck in self._lucks()))
        return (
            f"The items were dealt {len(self)} times, "
            f"and the seed moves a figure by about {100 * most_luck:.1f} points."
        )

    def _lucks(self) -> list["_Luck"]:
        """Of each contestant's accuracy, and of the margin between each two."""
        correct = [[repeat.correct for repeat in self.of(name)] for name in self.pooled]
        leads = [
            list(map(np.subtract, one, other)) for one, other in itertools.combinations(correct, 2)
        ]
        return [self._luck_of(by_repeat) for by_repeat in correct + leads]

    def _luck_of(self, by_repeat: list[np.ndarray]) -> "_Luck":
        """From a value for each question of each repeat."""
        means = [folds.mean(values).mean for folds, values in zip(self._folds_by_repeat, by_repeat)]
        pooled = self.folds.mean(np.concatenate(by_repeat))
        return _Luck(of_deals=float(stats.sem(means)), of_items=pooled.error)


class _Luck(NamedTuple):
    """Two standard errors of one figure: over other deals of these items, and over other items."""

    of_deals: float
    of_items: float

    @property
    def is_small(self) -> bool:
        return self.of_deals <= max(_STEADY_SHARE * self.of_items, _LAST_DIGIT)
