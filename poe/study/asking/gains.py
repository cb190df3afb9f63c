"""How much each question would reduce the variance of future predictions, and a batch of the best.

Let S be the posterior covariance, and C the mean information of a random question. A question
whose scores have the gradients G and the curvature W reduces that variance by

    tr[inv(I + W G S G') W G S C S G'],

which for a triplet is

    h g' S C S g / (1 + h g' S g),   h = p (1 - p).

Neither matrix is formed. Draws from N(0, S) and from N(0, S C S) give both products.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from poe.answers.questions import Block, Questions
from poe.likelihood.information import Information, curvatures_of
from poe.likelihood.objective import Objective
from poe.likelihood.observations import Observations
from poe.study.regions.precision import Precision
from poe_graphs import compiled

_DRAWS = 128
_FEWEST_DRAWS = 16
_BUDGET = 3e8  # In draws times pairs times dimensions.
_ENTRIES_AT_A_TIME = 200_000  # Of the gradients and curvatures.

_MOST_SHARES = 3  # An item that has had so many times its share of a batch waits.
_WIDEST_ROUND = 6  # A round of picks shows one item in so many.
_MOST_ROUNDS = 100  # Rounds are made wider if more than this would be needed.
_SHORTLISTED_PER_PICK = 20


class Gains(NamedTuple):
    """For each candidate."""

    gain: np.ndarray
    # Its information about each of its items, as a share of what is known of them.
    information: np.ndarray


class _Draws(NamedTuple):
    """Random shifts of the points, each of the shape (items, dimension, draws)."""

    shifts: np.ndarray  # From N(0, S).
    effects: np.ndarray  # From N(0, S C S).


def gains_of(
    candidates: Block,
    usual: Block,
    objective: Objective,
    points: np.ndarray,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Gains:
    """``usual`` is a sample of the questions that the map should predict."""
    n_items, dimension = points.shape
    draws = _draw(usual, objective, points, rng, n_jobs)
    likelihood = _observations(candidates[:1], n_items).likelihoods[candidates.kind]
    points = points.astype(np.float32)
    n_pairs = len(candidates.pairs)
    step = max(_ENTRIES_AT_A_TIME // (n_pairs * max(n_pairs, dimension)), 1)

    gains = []
    information = []
    for start in range(0, len(candidates), step):
        block = candidates[start : start + step]
        ends = np.ascontiguousarray(block.shown[:, block.pairs])
        gradients = objective.observer.gradients(points, ends)
        squares = np.einsum("qpd,qpd->pq", gradients, gradients, order="C") / 4
        scores, slopes = objective.noise_law.scores(squares)
        gradients *= slopes.T[:, :, None]

        variances = _covariances(ends, gradients, draws.shifts)  # G S G'
        benefits = _covariances(ends, gradients, draws.effects)  # G S C S G'
        moderated = _moderated(scores, variances)
        curvatures = curvatures_of(likelihood, block, moderated, 0.0, np.empty(0))
        curvatures = curvatures.transpose(2, 0, 1)  # W
        learnt = curvatures @ variances
        reductions = np.linalg.solve(np.eye(n_pairs) + learnt, curvatures @ benefits)

        n_shown = len(np.unique(block.shown[0]))
        gains.append(_traces(reductions).clip(0))
        information.append(_traces(learnt).clip(0) / (n_shown * dimension))
    return Gains(gain=np.concatenate(gains), information=np.concatenate(information))


def best_batch(shown: np.ndarray, gains: Gains, count: int, n_items: int) -> np.ndarray:
    """The positions of the best candidates, picked in rounds within which no item is shown twice.

    What one question tells about an item, the next need not. So after each round the gains of the
    questions about its items fall, by the square of how far their variance has. An item that has
    had several times its share waits until nothing else is left.
    """
    width = shown.shape[1]
    round_size = max(n_items // (_WIDEST_ROUND * width), count // _MOST_ROUNDS, 1)
    round_size = min(round_size, n_items // width)
    n_shortlisted = _SHORTLISTED_PER_PICK * round_size
    most_uses = _MOST_SHARES * (count * width / n_items + 2)

    known = np.ones(n_items)
    uses = np.zeros(n_items)
    # This is above zero until a candidate is picked.
    open_gains = gains.gain + 1e-30
    picked: list[int] = []
    while len(picked) < count:
        worth = open_gains * (known**-2.0)[shown].mean(axis=1)
        is_spent = uses >= most_uses
        if is_spent.any():
            worth *= np.where(is_spent[shown].any(axis=1), 1e-9, 1)

        busy: set[int] = set()
        goal = min(len(picked) + round_size, count)
        for candidate in _largest_first(worth, n_shortlisted).tolist():
            if len(picked) == goal:
                break
            items = shown[candidate].tolist()
            if open_gains[candidate] > 0 and busy.isdisjoint(items):
                busy.update(items)
                picked.append(candidate)
                known[items] += gains.information[candidate]
                uses[items] += 1
                open_gains[candidate] = -1
    return np.array(picked, dtype=int)


def _largest_first(values: np.ndarray, count: int) -> np.ndarray:
    """The positions of the ``count`` largest values."""
    largest = np.argpartition(-values, min(count, len(values) - 1))[:count]
    return largest[np.argsort(-values[largest], kind="stable")]


def _draw(
    usual: Block,
    objective: Objective,
    points: np.ndarray,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> _Draws:
    n_items, dimension = points.shape
    precision = Precision(objective, points)
    on_usual = replace(objective, observations=_observations(usual, n_items))
    future = Information(on_usual, points)

    if precision.is_dense:
        n_draws = _DRAWS
    else:
        cost_of_a_draw = objective.observations.n_pairs * (dimension + 4)
        n_draws = int(np.clip(_BUDGET // cost_of_a_draw, _FEWEST_DRAWS, _DRAWS))

    # The first half has the covariance inv(S), and the second has C. Solving multiplies by S.
    pulls = [precision.information.noise(rng) + precision.prior_pull(rng) for _ in range(n_draws)]
    pulls += [future.noise(rng) for _ in range(n_draws)]
    solved = precision.solve(np.array(pulls, dtype=np.float32), n_jobs)
    shifts, effects = np.split(solved.transpose(1, 2, 0), 2, axis=2)
    return _Draws(np.ascontiguousarray(shifts), np.ascontiguousarray(effects))


def _moderated(scores: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Where the scores are uncertain, the answer is less sure than the map makes it."""
    n_pairs = variances.shape[1]
    spread = _traces(variances) - variances.sum(axis=(1, 2)) / n_pairs
    variance_of_difference = 2 * spread / (n_pairs - 1)
    return scores / np.sqrt(1 + np.pi / 8 * variance_of_difference.clip(0))


def _traces(matrices: np.ndarray) -> np.ndarray:
    return np.einsum("qpp->q", matrices)


def _observations(block: Block, n_items: int) -> Observations:
    return Observations(Questions((block,), np.ones(len(block))), n_items, "logistic")


def _covariances(ends: np.ndarray, gradients: np.ndarray, draws: np.ndarray) -> np.ndarray:
    n_questions, n_pairs, _ = gradients.shape
    covariances = np.empty((n_questions, n_pairs, n_pairs))
    _fill_covariances(ends, gradients, draws, covariances)
    return covariances


@compiled(vectorised=True)
def _fill_covariances(
    ends: np.ndarray, gradients: np.ndarray, draws: np.ndarray, covariances: np.ndarray
) -> None:
    """Of each question's scores, over (n, dimension, draws) shifts of the points."""
    n_pairs = ends.shape[1]
    n_draws = draws.shape[2]
    changes = np.empty((n_pairs, n_draws), dtype=np.float32)
    for question in range(len(ends)):
        changes[:] = 0
        for pair in range(n_pairs):
            i = ends[question, pair, 0]
            j = ends[question, pair, 1]
            for axis in range(draws.shape[1]):
                slope = gradients[question, pair, axis]
                for draw in range(n_draws):
                    changes[pair, draw] += slope * (draws[i, axis, draw] - draws[j, axis, draw])
            for other in range(pair + 1):
                total = np.float32(0)
                for draw in range(n_draws):
                    total += changes[pair, draw] * changes[other, draw]
                covariance = total / n_draws
                covariances[question, pair, other] = covariance
                covariances[question, other, pair] = covariance
