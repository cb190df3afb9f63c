"""How much each question would reduce the variance of future predictions, and a batch of the best.

Let S be the posterior covariance, and C the mean information of a random question. A question whose scores have the
gradients G and the curvature W reduces that variance by

    tr[inv(I + W G S G') W G S C S G'],   which for a triplet is   h g' S C S g / (1 + h g' S g),   h = p (1 - p).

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

_DRAWS, _FEWEST_DRAWS, _BUDGET = 128, 16, 3e8  # The last is in draws times pairs times dimensions.
_BATCH = 200_000  # Entries of the gradients and curvatures at a time.
_MOST_SHARES = 3
_WIDEST_ROUND, _MOST_ROUNDS = (
    6,
    100,
)  # A round of picks shows one item in so many, or more to need no more rounds.


class Gains(NamedTuple):
    """For each candidate."""

    gain: np.ndarray
    news: (
        np.ndarray
    )  # Its information about each of its items, as a share of what is known of them.


def gains_of(
    candidates: Block,
    usual: Block,
    objective: Objective,
    points: np.ndarray,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Gains:
    """``usual`` is a sample of the questions that the map should predict."""
    precision = Precision(objective, points)
    future = Information(replace(objective, observations=_observations(usual, len(points))), points)
    cost = objective.observations.n_pairs * (points.shape[1] + 4)
    n_draws = _DRAWS if precision.is_dense else int(np.clip(_BUDGET // cost, _FEWEST_DRAWS, _DRAWS))
    pulls = [precision.information.noise(rng) + precision.prior_pull(rng) for _ in range(n_draws)]
    pulls += [future.noise(rng) for _ in range(n_draws)]
    solved = precision.solve(np.array(pulls, dtype=np.float32), n_jobs).transpose(1, 2, 0)
    shifts, effects = (np.ascontiguousarray(half) for half in np.split(solved, 2, axis=2))

    likelihood, points = (
        _observations(candidates[:1], len(points)).likelihoods[candidates.kind],
        points.astype(np.float32),
    )
    n_pairs, found = len(candidates.pairs), []
    step = max(_BATCH // (n_pairs * max(n_pairs, points.shape[1])), 1)
    for start in range(0, len(candidates), step):
        block = candidates[start : start + step]
        ends = np.ascontiguousarray(block.shown[:, block.pairs])
        gradients = objective.observer.gradients(points, ends)
        scores, slopes = objective.noise_law.scores(
            np.einsum("qpd,qpd->pq", gradients, gradients, order="C") / 4
        )
        gradients *= slopes.T[:, :, None]
        variances, benefits = (_covariances(ends, gradients, draws) for draws in (shifts, effects))
        # Where the scores are uncertain, the answer is less sure than the map makes it.
        of_difference = (
            2
            * (np.einsum("qpp->q", variances) - variances.sum(axis=(1, 2)) / n_pairs)
            / (n_pairs - 1)
        )
        moderated = scores / np.sqrt(1 + np.pi / 8 * of_difference.clip(0))
        curvatures = curvatures_of(likelihood, block, moderated, 0.0, np.empty(0)).transpose(
            2, 0, 1
        )
        learnt = curvatures @ variances
        gain = np.einsum("qpp->q", np.linalg.solve(np.eye(n_pairs) + learnt, curvatures @ benefits))
        n_shown = np.sum(np.diff(np.sort(block.shown[0])) > 0) + 1
        found.append(
            (gain.clip(0), np.einsum("qpp->q", learnt).clip(0) / (n_shown * points.shape[1]))
        )
    return Gains(*map(np.concatenate, zip(*found)))


def best_batch(shown: np.ndarray, gains: Gains, count: int, n_items: int) -> np.ndarray:
    """The places of the best candidates, picked in rounds within which no item is shown twice.

    What one question tells about an item, the next need not. So after each round the gains of the questions about its
    items fall, by the square of how far their variance has. An item that has had several times its share waits until
    nothing else is left.
    """
    known, left = np.ones(n_items), gains.gain + 1e-30
    size = min(
        max(n_items // (_WIDEST_ROUND * shown.shape[1]), count // _MOST_ROUNDS, 1),
        n_items // shown.shape[1],
    )
    uses, most_uses = np.zeros(n_items), _MOST_SHARES * (count * shown.shape[1] / n_items + 2)
    picked: list[int] = []
    while len(picked) < count:
        now = left * (known**-2.0)[shown].mean(axis=1)
        if (is_spent := uses >= most_uses).any():
            now *= np.where(is_spent[shown].any(axis=1), 1e-9, 1)
        best = np.argpartition(-now, min(20 * size, len(now) - 1))[: 20 * size]
        busy: set[int] = set()
        goal = min(len(picked) + size, count)
        for place in best[np.argsort(-now[best], kind="stable")].tolist():
            if (
                left[place] > 0
                and len(picked) < goal
                and busy.isdisjoint(items := shown[place].tolist())
            ):
                busy.update(items)
                picked.append(place)
                known[items] += gains.news[place]
                uses[items] += 1
                left[place] = -1
    return np.array(picked, dtype=int)


def _observations(block: Block, n_items: int) -> Observations:
    return Observations(Questions((block,), np.ones(len(block))), n_items, "logistic")


def _covariances(ends: np.ndarray, gradients: np.ndarray, draws: np.ndarray) -> np.ndarray:
    covariances = np.empty((*gradients.shape[:2], gradients.shape[1]))
    _fill_covariances(ends, gradients, draws, covariances)
    return covariances


@compiled(vectorised=True)
def _fill_covariances(
    ends: np.ndarray, gradients: np.ndarray, draws: np.ndarray, covariances: np.ndarray
) -> None:
    """Of each question's scores, over (n, dimension, draws) shifts of the points."""
    n_pairs, n_draws = ends.shape[1], draws.shape[2]
    changes = np.empty((n_pairs, n_draws), dtype=np.float32)
    for question in range(len(ends)):
        changes[:] = 0
        for pair in range(n_pairs):
            i, j = ends[question, pair, 0], ends[question, pair, 1]
            for axis in range(draws.shape[1]):
                slope = gradients[question, pair, axis]
                for draw in range(n_draws):
                    changes[pair, draw] += slope * (draws[i, axis, draw] - draws[j, axis, draw])
            for other in range(pair + 1):
                total = np.float32(0)
                for draw in range(n_draws):
                    total += changes[pair, draw] * changes[other, draw]
                covariances[question, pair, other] = covariances[question, other, pair] = (
                    total / n_draws
                )
