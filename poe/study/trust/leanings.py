"""Which raters see the items differently, and on which axis of the map.

A rater's view is a symmetric matrix M, under which an offset u between two items has the squared
length u'Mu. For a row with the closer offset u and the farther v, the score

    (v'Mv - u'Mu) / (|u| + |v|)

is linear in M, and with M = I it is the difference of the two distances. So a logistic regression
gives each rater's M. It is set against the median rater's, whose scale is left free, so that a
rater who is only more or less consistent does not differ.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.linear_model import LogisticRegression

from poe.answers.comparisons import Comparisons
from poe.compute import geometry
from poe.fitting.map import Map
from poe.study.trust.raters import share_of_acts

_MOST_AXES = 6  # The later ones count the same for every rater.
_FEWEST_TRIALS = 30  # Fewer could not show a view.
_MOST_ROWS_EACH = 3_000
_FALSE_ALARM = 0.01  # The chance of naming anyone in a study of like raters.
# The share of a rater's rows that their view must answer otherwise than the usual view does. In
# the plane, that takes an axis about one and a half times as long.
_LEAST_CHANGE = 0.08
_PRIOR_VARIANCE = 10.0  # Of an entry of M, on a map of radius 1.
_LOOSER = 10.0  # By this factor the overall slope, which is the rater's consistency, is freer.
_PARALLEL = 0.8  # The cosine from which two directions count as one.
_ON_AXIS = 0.9  # The cosine from which a direction is called by the number of an axis.
# A view on the map's axes must come this near to a map of the rater's own, in accuracy by row.
_NEAR_OWN_MAP = 0.05


class Leaning(NamedTuple):
    """Raters who rely more, or less, on one direction of the map than the median rater does.

    Attributes
    ----------
    raters
        The clearest case is first.
    axis
        The number of the map's axis, from 1. None if the direction lies between axes.
    ends
        The items at the two ends of the direction.
    """

    raters: list[Any]
    relies_more: bool
    axis: int | None
    ends: list[Any]


class _Rows(NamedTuple):
    """One rater's rows. The score's first term is for M = I, and the others are for M's entries."""

    terms: np.ndarray
    weights: np.ndarray

    def log_likelihood(self, view: np.ndarray) -> float:
        return float(-self.weights @ np.logaddexp(0, -self.terms @ view))


class _Departure(NamedTuple):
    """How one rater's view differs from the usual one."""

    rater: Any
    evidence: float
    direction: np.ndarray
    relies_more: bool


def find_leanings(answers: Comparisons, fitted: Map, raters: pd.DataFrame) -> list[Leaning]:
    """``raters`` is the table of an Audit. Those whom it flags are not examined."""
    is_examined = (raters["flags"] == "") & (raters["answers"] >= _FEWEST_TRIALS)
    if is_examined.sum() < 2 or fitted.points.shape[1] < 2:
        return []
    points = fitted.over(answers).points / fitted.radius
    n_axes = min(points.shape[1], _MOST_AXES)
    rows = _rows_by_rater(answers, points, n_axes, raters.index[is_examined])
    views = {rater: _most_likely(own.terms, own.weights) for rater, own in rows.items()}

    # Each view is scaled so that its scores have a mean square of 1.
    moments = np.mean([own.terms.T @ own.terms / len(own.terms) for own in rows.values()], axis=0)

    def scaled(view: np.ndarray) -> np.ndarray:
        return view / np.sqrt(view @ moments @ view + 1e-30)

    usual = scaled(np.median([scaled(view) for view in views.values()], axis=0))
    least_evidence = stats.chi2.isf(_FALSE_ALARM / len(views), df=len(usual) - 1)

    departures = []
    for rater, view in views.items():
        own = rows[rater]
        holds = own.terms @ view > 0
        usual_scores = own.terms @ usual
        is_changed = np.mean(holds != (usual_scores > 0)) >= _LEAST_CHANGE
        has_better_map = raters["own_agreement"][rater] > np.mean(holds) + _NEAR_OWN_MAP
        if not is_changed or has_better_map:
            continue
        [slope] = _most_likely(_LOOSER * usual_scores[:, None], own.weights)
        as_usual = _LOOSER * slope * usual
        evidence = 2 * (own.log_likelihood(view) - own.log_likelihood(as_usual))
        if evidence > least_evidence:
            difference = _as_matrix(scaled(view) - usual, n_axes)
            departures.append(_departure(rater, evidence, difference))
    return _gathered(departures, points[:, :n_axes], answers.items)


def _rows_by_rater(
    answers: Comparisons, points: np.ndarray, n_axes: int, raters: pd.Index
) -> dict[Any, _Rows]:
    shares = share_of_acts(answers) / answers.questions.unit
    positions = pd.Series(shares).groupby(answers.raters, dropna=False).indices
    first, second = np.triu_indices(n_axes)
    rows = {}
    for rater in raters:
        if rater not in positions:
            continue
        step = -(-len(positions[rater]) // _MOST_ROWS_EACH)
        own = positions[rater][::step]
        i, j, k, l = answers.quadruplets[own].T
        closer = points[i] - points[j]
        farther = points[k] - points[l]
        near, far = np.linalg.norm([closer, farther], axis=2)
        products = farther[:, first] * farther[:, second] - closer[:, first] * closer[:, second]
        products[:, first != second] *= np.sqrt(2)  # So that the prior favours no direction.
        terms = np.column_stack([_LOOSER * (far - near), products / (near + far + 1e-12)[:, None]])
        rows[rater] = _Rows(terms, shares[own])
    return rows


def _most_likely(terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Every row holds as it is given, so it is also turned round to make a second class."""
    both_ways = np.vstack([terms, -terms])
    holds = np.repeat([True, False], len(terms))
    regression = LogisticRegression(
        C=_PRIOR_VARIANCE, fit_intercept=False, solver="newton-cholesky"
    )
    regression.fit(both_ways, holds, sample_weight=np.tile(weights / 2, 2))
    return regression.coef_[0]


def _as_matrix(view: np.ndarray, n_axes: int) -> np.ndarray:
    """Without the multiple of the identity, which has no direction."""
    upper = np.zeros((n_axes, n_axes))
    upper[np.triu_indices(n_axes)] = view[1:]
    off_diagonal = np.triu(upper, 1) / np.sqrt(2)
    return np.diag(upper.diagonal()) + off_diagonal + off_diagonal.T


def _departure(rater: Any, evidence: float, difference: np.ndarray) -> _Departure:
    """In the plane, less of one direction is more of the other, which is how it is told."""
    changes, directions = np.linalg.eigh(difference)
    middle = np.median(changes)
    relies_more = len(changes) == 2 or bool(changes[-1] - middle >= middle - changes[0])
    return _Departure(rater, evidence, directions[:, -1 if relies_more else 0], relies_more)


def _gathered(departures: list[_Departure], points: np.ndarray, items: np.ndarray) -> list[Leaning]:
    """One leaning for each direction, with the one that has most raters first."""
    groups: list[list[_Departure]] = []
    for departure in sorted(departures, key=lambda departure: -departure.evidence):
        for group in groups:
            is_parallel = abs(group[0].direction @ departure.direction) >= _PARALLEL
            if is_parallel and group[0].relies_more == departure.relies_more:
                group.append(departure)
                break
        else:
            groups.append([departure])
    return [_leaning(group, points, items) for group in sorted(groups, key=len, reverse=True)]


def _leaning(group: list[_Departure], points: np.ndarray, items: np.ndarray) -> Leaning:
    directions = np.array([departure.direction for departure in group])
    direction = geometry.principal_rotation(directions)[:, 0]
    nearest_axis = int(np.abs(direction).argmax())
    positions = points @ direction * np.sign(direction[nearest_axis])
    is_on_axis = abs(direction[nearest_axis]) >= _ON_AXIS
    return Leaning(
        raters=[departure.rater for departure in group],
        relies_more=group[0].relies_more,
        axis=nearest_axis + 1 if is_on_axis else None,
        ends=items[[positions.argmin(), positions.argmax()]].tolist(),
    )
