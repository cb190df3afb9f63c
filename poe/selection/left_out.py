"""Two quick ways to predict the answers about a left-out item from a weighted sum of kernels.

Each has parameters of 0 or more: first the kernels' weights, and then its own. The last is the slope that turns a
difference of distances into log odds.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import linalg, sparse

from poe.answers.questions import Questions, capped
from poe.model.noise import USUAL_DISTANCE, PowerLaw
from poe.model.objective import Setting
from poe.model.priors import View
from poe.selection.held_out import Scores
from poe.selection.search import Search, first_alpha
from poe.solvers import geometry
from poe_kernels import choose_landmarks

_MOST_ITEMS = 1000  # To regress on. The cost grows with the cube.
_MOST_ROWS = 30_000
_DIMENSION = 16  # Of the map without features. Its penalty flattens the axes that are not needed.
_LEAST_RIDGE = 1e-3
_BOTH_ROLES = 2  # An item is named in rows, and also helps to place the others. So its luck counts twice.
_STEADYING = 0.1  # The weight of the own distances beside a regression. benchmarks/kernel_weights.py has the designs.
_FIRST_RIDGE, _FIRST_SLOPE = 0.3, 3.0


@dataclass(frozen=True, eq=False)
class Predictor:
    """``rows`` are quadruplets, ``items`` has the one that is left out of each, and ``weights`` how much each counts."""

    rows: np.ndarray
    items: np.ndarray
    weights: np.ndarray
    own_start: ClassVar[tuple[float, ...]]  # Its own parameters, before they are fitted.

    def separations(self, parameters: np.ndarray) -> np.ndarray:
        """For each row, the farther pair's distance less the closer pair's. The slope is not among the parameters."""
        raise NotImplementedError

    def covariance(self, values: np.ndarray) -> np.ndarray:
        """Of the weighted mean of (rows, k) values, over studies of other items. Rows that share an item go together."""
        shares = self.weights / self.weights.sum()
        terms = shares[:, None] * (values - shares @ values)
        left_out, named = self._links
        of_rows = _products(terms)
        of_left_out = _positive_part(_products(left_out @ terms) - of_rows)
        # A sum over each item's rows counts a row's own luck once for every item in it.
        of_named = _products(named @ terms) - terms.T @ (named.sum(axis=0)[:, None] * terms)
        return of_rows + _BOTH_ROLES * (of_left_out + _positive_part(of_named - of_left_out))

    @cached_property
    def _links(self) -> list[sparse.csr_array]:
        """(items, rows): 1 where an item is left out of a row, and 1 where it is named in it."""
        numbers, shape = np.arange(len(self.rows)), (self.rows.max() + 1, len(self.rows))
        ends = [(self.items, numbers), (self.rows.ravel(), numbers.repeat(4))]
        return [sparse.csr_array((np.ones(len(each[0])), each), shape).sign() for each in ends]


@dataclass(frozen=True, eq=False)
class Regression(Predictor):
    """Each item is placed on a map without features, by kernel regression on all the other items.

    Its own parameters are a ridge for every item, and one more for those that were seldom asked about. A row is scored
    on the map of a fold that never saw it.

    Attributes
    ----------
    kernels : (kernels, s, s), among the items that are regressed on
    targets : (s, folds, dimension), their places on each fold's map
    others : (t, dimension), the places of the other items that rows name, each on its row's map
    pairs : (2 * rows, 2), positions among the predicted ``targets``, followed by ``others``
    """

    kernels: np.ndarray
    rarity: np.ndarray
    targets: np.ndarray
    others: np.ndarray
    pairs: np.ndarray
    own_start = (_FIRST_RIDGE, _FIRST_RIDGE, _FIRST_SLOPE)

    @classmethod
    def of(cls, views: list[View], places: np.ndarray, maps: Scores, counts: np.ndarray) -> "Regression":
        """The views are of the items at ``places`` among the study's, each of which is in ``counts`` rows."""
        sample = choose_landmarks(len(places), _MOST_ITEMS)
        points = np.stack([each / geometry.radius_of(each) for each in maps.points], axis=1).astype(float)
        n_items, n_folds, dimension = points.shape
        position = np.full(n_items, -1)
        position[places[sample]] = np.arange(len(sample))

        tests = [scorer.rows for scorer in maps.folds.scorers]
        rows = np.vstack([test.quadruplets for test in tests])
        folds = np.repeat(np.arange(n_folds), [len(test.quadruplets) for test in tests])
        weights = np.concatenate([each.rows.weights(each.questions.counts) for each in maps.folds.scorers])
        tested, items = _to_leave_out(rows, position >= 0)
        rows, folds = rows[tested], folds[tested, None]

        named, numbers = np.unique(rows * n_folds + folds, return_inverse=True)
        predicted = position[items, None] * n_folds + folds
        ends = np.where(rows == items[:, None], predicted, len(sample) * n_folds + numbers.reshape(rows.shape))
        kernels = [own.factor @ own.factor.T + np.diag(own.unknown) for own in (view[sample] for view in views)]
        rarity = np.median(counts[sample]) / counts[sample]
        others = points.reshape(-1, dimension)[named]
        targets = points[places[sample]]
        return cls(
            rows, items, capped(weights[tested]), np.array(kernels), rarity, targets, others, ends.reshape(-1, 2)
        )

    @staticmethod
    def free_share(parameters: np.ndarray) -> float:
        """The share of a usual item's variance that the kernels leave to the ridge."""
        return float(parameters[-2:].sum() / parameters.sum())

    def separations(self, parameters: np.ndarray) -> np.ndarray:
        weights, (ridge, ridge_if_rare) = parameters[:-2], parameters[-2:]
        ridges = ridge + ridge_if_rare * self.rarity + _LEAST_RIDGE * (parameters.sum() or 1.0)
        # The constant learns the mean. Without it, a centred kernel of high rank finds an item as minus the sum of all
        # the others, and so seems to predict it.
        covariance = np.tensordot(weights, self.kernels, 1) + np.diag(ridges) + parameters.sum()
        inverse = _inverse(covariance)
        targets = self.targets.reshape(len(inverse), -1)
        left_out = targets - inverse @ targets / inverse.diagonal()[:, None]
        points = np.vstack([left_out.reshape(-1, self.others.shape[1]), self.others])
        closer, farther = np.sqrt(geometry.squared_distances(points, self.pairs)).reshape(-1, 2).T
        return farther - closer


@dataclass(frozen=True, eq=False)
class OwnDistances(Predictor):
    """The distances of the sum as it is. They owe nothing to the answers, so every item is as good as left out.

    This serves where items have too few answers for a map without features, as when questions share none.

    Attributes
    ----------
    squares : (2, rows, kernels), the squared distances of each row's closer and farther pair
    is_ready : (kernels,)
        Whether a kernel's own distances follow the answers. The others are of use only after learning, which these
        distances cannot show. So they are not in them, and their weights change nothing.
    """

    squares: np.ndarray
    is_ready: np.ndarray
    own_start = (_FIRST_SLOPE,)

    @classmethod
    def of(
        cls, views: list[View], places: np.ndarray, rows: np.ndarray, weights: np.ndarray, is_ready: np.ndarray
    ) -> "OwnDistances":
        """The rows are of the views' items, which are at ``places`` among the study's."""
        tested, items = _to_leave_out(rows, np.ones(len(views[0].factor), dtype=bool), once=True)
        pairs = rows[tested].reshape(-1, 2)
        squares = [geometry.squared_distances(view.factor, pairs) + view.unknown[pairs].sum(axis=1) for view in views]
        return cls(
            places[rows[tested]], places[items], weights[tested], np.reshape(squares, (len(views), -1, 2)).T, is_ready
        )

    def separations(self, parameters: np.ndarray) -> np.ndarray:
        weights = parameters * self.is_ready
        closer, farther = np.sqrt(self.squares @ weights / (weights.sum() or 1.0))
        return farther - closer


@dataclass(frozen=True, eq=False)
class Steadied(Predictor):
    """The rows of a regression, and with a small weight those of the own distances, which have a slope of their own.

    Many items let a regression undo almost any weight on a kernel of low rank, so that a wide range predicts alike.
    The own distances then decide.
    """

    regression: Regression
    own: OwnDistances
    own_start = (_FIRST_RIDGE, _FIRST_RIDGE, 1.0, _FIRST_SLOPE)

    @classmethod
    def of(cls, regression: Regression, own: OwnDistances) -> "Steadied":
        small_weights = own.weights * (_STEADYING * regression.weights.sum() / own.weights.sum())
        rows, items = np.vstack([regression.rows, own.rows]), np.append(regression.items, own.items)
        return cls(rows, items, np.append(regression.weights, small_weights), regression, own)

    def separations(self, parameters: np.ndarray) -> np.ndarray:
        of_own = parameters[-1] * self.own.separations(parameters[: len(self.regression.kernels)])
        return np.append(self.regression.separations(parameters[:-1]), of_own)


def maps_without_features(
    questions: Questions, n_items: int, rng: np.random.Generator, n_jobs: int | None
) -> Scores | None:
    """One for each fold of the questions. None if too few can be held out."""
    search = Search.open(questions, n_items, "logistic", frozenset({"alpha"}), None, rng, n_jobs)
    if search is None:
        return None
    setting = Setting(min(_DIMENSION, n_items - 1), first_alpha(questions, n_items), PowerLaw(1.0, USUAL_DISTANCE))
    return search.with_best_alpha(search.first(setting))


def _to_leave_out(rows: np.ndarray, is_allowed: np.ndarray, *, once: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Which rows to test, and the item that is left out of each.

    That is the anchor, as in McFee and Lanckriet's protocol. An item that is never an anchor, such as a document in a
    click log, is left out of the rows that offer it. So a row may be tested more than once, unless ``once``.
    """
    i, j, k, l = rows.T
    is_anchor = np.column_stack([(i == k) | (i == l), (j == k) | (j == l)])
    has_turn = ~np.isin(rows, rows[:, :2][is_anchor])
    has_turn[:, :2] |= is_anchor
    has_turn &= is_allowed[rows]
    if once:
        has_turn &= has_turn.cumsum(axis=1) == 1
    tested, column = np.nonzero(has_turn)
    some = choose_landmarks(len(tested), _MOST_ROWS)
    return tested[some], rows[tested[some], column[some]]


def _products(columns: np.ndarray) -> np.ndarray:
    return columns.T @ columns


def _positive_part(matrix: np.ndarray) -> np.ndarray:
    sizes, directions = np.linalg.eigh(matrix)
    return directions * sizes.clip(0) @ directions.T


def _inverse(covariance: np.ndarray) -> np.ndarray:
    """Through Cholesky's factor, which takes a third of the time of a general inverse."""
    lower = linalg.cholesky(covariance, lower=True, overwrite_a=True, check_finite=False)
    half = linalg.lapack.dpotri(lower, lower=True, overwrite_c=True)[0]
    return half + half.T - np.diag(half.diagonal())
