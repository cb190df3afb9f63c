"""Two quick ways to predict the answers about a left-out item from a weighted sum of kernels.

Each has parameters of 0 or more: first the kernels' weights, and then its own. The last is the
slope that turns a difference of distances into log odds.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import linalg, sparse

from poe.answers.questions import Questions, capped, number_labels
from poe.compute import geometry
from poe.direct.search import Candidate, Search, first_alpha
from poe.likelihood.noise import USUAL_DISTANCE, PowerLaw
from poe.likelihood.objective import Setting
from poe.likelihood.priors import KernelFactor
from poe_kernels import sample_positions

_MOST_ITEMS = 1000  # To regress on. The cost grows with the cube.
_MOST_ROWS = 30_000
_DIMENSION = 16  # Of the map without features. Its penalty flattens the axes that are not needed.
_LEAST_RIDGE = 1e-3
_MOST_HIDDEN = 0.75
# An item is named in rows, and also helps to place the others. So its luck counts twice.
_BOTH_ROLES = 2
# The weight of the own distances beside a regression. benchmarks/kernel_weights.py has the designs.
_STEADYING = 0.1
_FIRST_RIDGE = 0.3
_FIRST_SLOPE = 3.0


class _RowGroups(NamedTuple):
    """Two (groups, rows) matrices: the rows of each item, and of each item and closer pair."""

    by_item: sparse.csr_array
    by_item_and_pair: sparse.csr_array

    def products_across_pairs(self, terms: np.ndarray) -> np.ndarray:
        """The sum of the products of the rows that share an item, but not their closer pair."""
        return _products(self.by_item @ terms) - _products(self.by_item_and_pair @ terms)


@dataclass(frozen=True, eq=False)
class Predictor:
    """Weighted quadruplets, and in ``items`` the item that is left out of each."""

    rows: np.ndarray
    items: np.ndarray
    weights: np.ndarray
    own_start: ClassVar[tuple[float, ...]]  # Its own parameters, before they are fitted.

    def separations(self, parameters: np.ndarray) -> np.ndarray:
        """For each row, the farther pair's distance less the closer pair's.

        The slope is not among the parameters.
        """
        raise NotImplementedError

    def as_scored(self, parameters: np.ndarray) -> np.ndarray:
        """The separations by which accuracy is measured."""
        return self.separations(parameters)

    def covariance(self, values: np.ndarray) -> np.ndarray:
        """Of the weighted mean of (rows, k) values, over studies of other items.

        The rows that have one closer pair share their luck, as those of one trial do. Beyond that,
        rows go together through each item that they share: at least through the one that is left
        out.
        """
        shares = self.weights / self.weights.sum()
        terms = shares[:, None] * (values - shares @ values)
        sizes = np.linalg.norm(terms, axis=0) + 1e-100
        # Unscaled, the positive parts would pass the noise of a large column on to the others.
        terms /= sizes
        of_left_out = _positive_part(self._groups_by_left_out.products_across_pairs(terms))
        of_others = _positive_part(self._groups_by_any.products_across_pairs(terms) - of_left_out)
        of_pairs = _products(_groups(self._closer_pairs[:, None]) @ terms)
        # Each item's rows are measured from a mean that they helped to make, which hides this share
        # of the variance.
        hidden = min(float(np.sum((self._groups_by_any.by_item @ shares) ** 2)), _MOST_HIDDEN)
        scaled = of_pairs + _BOTH_ROLES * (of_left_out + of_others)
        return np.outer(sizes, sizes) * scaled / (1 - hidden)

    def freedom(self, values: np.ndarray) -> float:
        """Satterthwaite's degrees of freedom for that variance.

        They are few if a few items make most of it.
        """
        terms = self.weights * (values - np.average(values, weights=self.weights))
        squares = (self._groups_by_any.by_item @ terms) ** 2
        return float(squares.sum() ** 2 / (squares @ squares)) if squares.any() else np.inf

    @cached_property
    def _closer_pairs(self) -> np.ndarray:
        return number_labels(np.sort(self.rows[:, :2]) @ np.array([2**31, 1]))

    @cached_property
    def _groups_by_left_out(self) -> _RowGroups:
        return self._groups_by(self.items[:, None])

    @cached_property
    def _groups_by_any(self) -> _RowGroups:
        return self._groups_by(self.rows)

    def _groups_by(self, items: np.ndarray) -> _RowGroups:
        """The rows grouped by each of these items, and by that item and their closer pair."""
        return _RowGroups(_groups(items), _groups(items + 2**31 * self._closer_pairs[:, None]))


class _Solved(NamedTuple):
    inverse: np.ndarray  # Of the covariance.
    ridges: np.ndarray


@dataclass(frozen=True, eq=False)
class LeftOutRegression(Predictor):
    """Each item is placed on a map without features, by kernel regression on all the other items.

    Its own parameters are a ridge for every item, and one more for those that were seldom asked
    about. A row is scored on the map of a fold that never saw it.

    Attributes
    ----------
    factors : each kernel's, for all the items that have features
    sample : (s,), those of the factors' items that are regressed on
    kernels : (kernels, s, s)
    targets : (s, folds, dimension), the sample's places on each fold's map
    folds : (rows,)
    ends : (rows, 4, dimension), the places of each row's items on its fold's map
    in_factors : (rows, 4), the positions of those items among the factors', or -1
    """

    factors: list[KernelFactor]
    sample: np.ndarray
    kernels: np.ndarray
    rarity: np.ndarray
    targets: np.ndarray
    folds: np.ndarray
    ends: np.ndarray
    in_factors: np.ndarray
    own_start = (_FIRST_RIDGE, _FIRST_RIDGE, _FIRST_SLOPE)

    @classmethod
    def of(
        cls, factors: list[KernelFactor], places: np.ndarray, maps: Candidate, counts: np.ndarray
    ) -> "LeftOutRegression":
        """The factors' items are at ``places`` among the study's, and are in ``counts`` rows."""
        sample = sample_positions(len(places), _MOST_ITEMS)
        sampled = (kernel[sample] for kernel in factors)
        kernels = [kernel.factor @ kernel.factor.T + np.diag(kernel.unknown) for kernel in sampled]
        rarity = np.median(counts[sample]) / counts[sample]
        of_unit_radius = [of_fold / geometry.radius_of(of_fold) for of_fold in maps.points]
        points = np.stack(of_unit_radius, axis=1).astype(float)
        in_factors = np.full(len(points), -1)
        in_factors[places] = np.arange(len(places))

        scorers = maps.folds.scorers
        rows = np.vstack([scorer.rows.quadruplets for scorer in scorers])
        folds = np.repeat(
            np.arange(len(scorers)), [len(scorer.rows.quadruplets) for scorer in scorers]
        )
        weights = np.concatenate(
            [scorer.rows.weights(scorer.questions.counts) for scorer in scorers]
        )
        tested, items = _to_leave_out(rows, np.isin(in_factors, sample))
        rows = rows[tested]
        folds = folds[tested]
        return cls(
            rows=rows,
            items=items,
            weights=capped(weights)[tested],
            factors=factors,
            sample=sample,
            kernels=np.array(kernels),
            rarity=rarity,
            targets=points[places[sample]],
            folds=folds,
            ends=points[rows, folds[:, None]],
            in_factors=in_factors[rows],
        )

    @staticmethod
    def free_share(parameters: np.ndarray) -> float:
        """The share of a usual item's variance that the kernels leave to the ridge."""
        return float(parameters[-2:].sum() / parameters.sum())

    def separations(self, parameters: np.ndarray) -> np.ndarray:
        inverse = self._solved(parameters).inverse
        errors = np.tensordot(inverse, self.targets, 1) / inverse.diagonal()[:, None, None]
        moves = errors[self._left_out, self.folds]
        gaps = self._gaps - self._signs[:, :, None] * moves[:, None]
        return _farther_less_closer(gaps)

    def as_scored(self, parameters: np.ndarray) -> np.ndarray:
        """With the row's other items placed by their features too, as MK-POE places them."""
        inverse, ridges = self._solved(parameters)
        pulls = np.tensordot(inverse, self.targets, 1)
        fitted = parameters.sum() * pulls.sum(axis=0) + np.zeros(
            (len(self.factors[0].factor), 1, 1)
        )
        for weight, kernel in zip(parameters, self.factors):
            coefficients = np.tensordot(kernel.factor[self.sample].T, pulls, 1)
            fitted += weight * np.tensordot(kernel.factor, coefficients, 1)
        fitted[self.sample] = self.targets - ridges[:, None, None] * pulls
        ends = np.where(
            self.in_factors[:, :, None] >= 0,
            fitted[self.in_factors, self.folds[:, None]],
            self.ends,
        )

        # Take back what the left-out item's own place did for itself, and for the others of the
        # sample.
        left_out = self._left_out[:, None]
        in_sample = self._in_sample
        influence = (in_sample == left_out) - ridges[in_sample] * inverse[in_sample, left_out]
        influence *= in_sample >= 0
        errors = pulls[self._left_out, self.folds] / inverse.diagonal()[left_out]
        ends -= influence[:, :, None] * errors[:, None]
        return _farther_less_closer(ends[:, ::2] - ends[:, 1::2])

    def _solved(self, parameters: np.ndarray) -> _Solved:
        weights = parameters[:-2]
        ridge, ridge_if_rare = parameters[-2:]
        ridges = ridge + ridge_if_rare * self.rarity + _LEAST_RIDGE * (parameters.sum() or 1.0)
        # The constant learns the mean. Without it, a centred kernel of high rank finds an item as
        # minus the sum of all the others, and so seems to predict it.
        covariance = np.tensordot(weights, self.kernels, 1) + np.diag(ridges) + parameters.sum()
        return _Solved(_inverse(covariance), ridges)

    @cached_property
    def _in_sample(self) -> np.ndarray:
        """(rows, 4): the positions of each row's items in the sample, or -1."""
        return np.where(
            np.isin(self.in_factors, self.sample), np.searchsorted(self.sample, self.in_factors), -1
        )

    @cached_property
    def _left_out(self) -> np.ndarray:
        """(rows,): the position of each row's left-out item in the sample."""
        columns = np.argmax(self.rows == self.items[:, None], axis=1)
        return self._in_sample[np.arange(len(self.rows)), columns]

    @cached_property
    def _gaps(self) -> np.ndarray:
        """(rows, 2, dimension): each pair's first item less its second."""
        return self.ends[:, ::2] - self.ends[:, 1::2]

    @cached_property
    def _signs(self) -> np.ndarray:
        """(rows, 2): 1 where a pair's first item is left out, and -1 where its second is."""
        is_left_out = 1.0 * (self.rows == self.items[:, None])
        return is_left_out[:, ::2] - is_left_out[:, 1::2]


@dataclass(frozen=True, eq=False)
class OwnDistances(Predictor):
    """The distances of the sum as it is.

    They owe nothing to the answers, so every item is as good as left out.

    This serves where items have too few answers for a map without features, as when questions share
    none.

    Attributes
    ----------
    squares : (2, rows, kernels), the squared distances of each row's closer and farther pair
    is_ready : (kernels,)
        Whether a kernel's own distances follow the answers. The others are of use only after
        learning, which these distances cannot show. So they are not in them, and their weights
        change nothing.
    """

    squares: np.ndarray
    is_ready: np.ndarray
    own_start = (_FIRST_SLOPE,)

    @classmethod
    def of(
        cls,
        factors: list[KernelFactor],
        places: np.ndarray,
        rows: np.ndarray,
        weights: np.ndarray,
        is_ready: np.ndarray,
    ) -> "OwnDistances":
        """The rows are of the factors' items, which are at ``places`` among the study's."""
        pairs = rows.reshape(-1, 2)
        squares = [
            geometry.squared_distances(kernel.factor, pairs) + kernel.unknown[pairs].sum(axis=1)
            for kernel in factors
        ]
        anchors = np.where((rows[:, 1:2] == rows[:, 2:]).any(axis=1), rows[:, 1], rows[:, 0])
        return cls(
            places[rows],
            places[anchors],
            weights,
            np.reshape(squares, (len(factors), -1, 2)).T,
            is_ready,
        )

    def separations(self, parameters: np.ndarray) -> np.ndarray:
        weights = parameters * self.is_ready
        closer, farther = np.sqrt(self.squares @ weights / (weights.sum() or 1.0))
        return farther - closer


@dataclass(frozen=True, eq=False)
class Steadied(Predictor):
    """A regression's rows, and at a small weight and another slope those of the own distances.

    Many items let a regression undo almost any weight on a kernel of low rank, so that a wide range
    predicts alike. The own distances then decide.
    """

    regression: LeftOutRegression
    own: OwnDistances
    own_start = (_FIRST_RIDGE, _FIRST_RIDGE, 1.0, _FIRST_SLOPE)

    @classmethod
    def of(cls, regression: LeftOutRegression, own: OwnDistances) -> "Steadied":
        small_weights = own.weights * (_STEADYING * regression.weights.sum() / own.weights.sum())
        rows = np.vstack([regression.rows, own.rows])
        items = np.append(regression.items, own.items)
        return cls(rows, items, np.append(regression.weights, small_weights), regression, own)

    def separations(self, parameters: np.ndarray) -> np.ndarray:
        of_own = parameters[-1] * self.own.separations(parameters[: len(self.regression.kernels)])
        return np.append(self.regression.separations(parameters[:-1]), of_own)


def maps_without_features(
    questions: Questions, n_items: int, rng: np.random.Generator, n_jobs: int | None
) -> Candidate | None:
    """One for each fold of the questions. None if too few can be held out."""
    search = Search.open(questions, n_items, "logistic", frozenset({"alpha"}), None, rng, n_jobs)
    if search is None:
        return None
    setting = Setting(
        min(_DIMENSION, n_items - 1), first_alpha(questions, n_items), PowerLaw(1.0, USUAL_DISTANCE)
    )
    return search.with_best_alpha(search.first(setting))


def _to_leave_out(rows: np.ndarray, is_allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which rows to test, and the item that is left out of each.

    That is the anchor, as in McFee and Lanckriet's protocol. An item that is never an anchor, such
    as a document in a click log, is left out of the rows that offer it. So a row may be tested more
    than once.
    """
    i, j, k, l = rows.T
    is_anchor = np.column_stack([(i == k) | (i == l), (j == k) | (j == l)])
    has_turn = ~np.isin(rows, rows[:, :2][is_anchor])
    has_turn[:, :2] |= is_anchor
    has_turn &= is_allowed[rows]
    tested, column = np.nonzero(has_turn)
    sample = sample_positions(len(tested), _MOST_ROWS)
    return tested[sample], rows[tested[sample], column[sample]]


def _farther_less_closer(gaps: np.ndarray) -> np.ndarray:
    closer, farther = np.sqrt(np.einsum("rpa,rpa->pr", gaps, gaps))
    return farther - closer


def _groups(labels: np.ndarray) -> sparse.csr_array:
    """(groups, rows): 1 where a row has a group's label among its own."""
    rows = np.arange(len(labels)).repeat(labels.shape[1])
    return sparse.csr_array((np.ones(labels.size), (number_labels(labels.ravel()), rows))).sign()


def _products(columns: np.ndarray) -> np.ndarray:
    return columns.T @ columns


def _positive_part(matrix: np.ndarray) -> np.ndarray:
    sizes, directions = np.linalg.eigh(matrix)
    return directions * sizes.clip(0) @ directions.T


def _inverse(covariance: np.ndarray) -> np.ndarray:
    """Through Cholesky's factor, which takes a third of the time of a general inverse."""
    lower = linalg.cholesky(covariance, lower=True, overwrite_a=True, check_finite=False)
    half, _ = linalg.lapack.dpotri(lower, lower=True, overwrite_c=True)
    return half + half.T - np.diag(half.diagonal())
