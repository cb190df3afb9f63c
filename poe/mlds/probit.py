"""Difference scaling as a probit regression, for many sets of answers to the same questions at once.

    P(the second pair differs more) = Phi((psi_d - psi_c) - (psi_b - psi_a)),    a < b, c < d,    psi_0 = 0

The differences are signed, so the problem is convex and a scale cannot fold.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse
from scipy.special import log_ndtr

_SIGNS = np.array([1.0, -1.0, -1.0, 1.0])
_MOST_STEPS, _MOST_HALVINGS, _TOLERANCE = 200, 30, 1e-9


class Solution(NamedTuple):
    scales: np.ndarray  # (sets, levels)
    iterations: int
    has_converged: bool


class Design:
    """Different questions, as (q, 4) levels a, b, c, d, and how often each was asked."""

    def __init__(self, questions: np.ndarray, totals: np.ndarray, n_levels: int) -> None:
        self.questions, self.totals, self.n_levels = questions, totals, n_levels
        self.matrix = _by_question(questions, _SIGNS, n_levels)
        cells = (questions[:, :, None] * n_levels + questions[:, None, :]).reshape(-1, 16)
        self._products = _by_question(cells, np.outer(_SIGNS, _SIGNS).ravel(), n_levels**2)
        pairs = np.unique(questions[:, ::2] * n_levels + questions[:, 1::2], return_inverse=True)[
            1
        ].reshape(-1, 2)
        self.of_pairs = _by_question(pairs, np.array([-1.0, 1.0]), pairs.max() + 1)

    @property
    def n_unknowns_left(self) -> int:
        """In how many directions the scale could move without changing any answer's chance."""
        return (
            self.n_levels - 1 - int(np.linalg.matrix_rank((self.matrix.T @ self.matrix).toarray()))
        )

    def probits(self, scales: np.ndarray) -> np.ndarray:
        """(sets, q)"""
        return scales @ self.matrix.T

    def log_likelihoods(self, scales: np.ndarray, votes: np.ndarray) -> np.ndarray:
        """``votes`` is (sets, q): how often the second pair was said to differ more."""
        probits = self.probits(scales)
        return np.sum(
            votes * log_ndtr(probits) + (self.totals - votes) * log_ndtr(-probits), axis=1
        )

    def derivatives(self, scales: np.ndarray, votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each question's slope of the log likelihood in its probit, and minus its curvature."""
        z = self.probits(scales)
        up, down = (np.exp(-(z**2) / 2 - log_ndtr(side)) / np.sqrt(2 * np.pi) for side in (z, -z))
        against = self.totals - votes
        return votes * up - against * down, votes * up * (up + z) + against * down * (down - z)

    def is_separated(self, votes: np.ndarray) -> bool:
        """Whether the scale can grow in some direction that suits some answers and goes against none.

        The likelihood then has no maximum. It is so if the answers are perfectly consistent.
        """
        answers = sparse.vstack(
            [self.matrix[np.flatnonzero(votes)], -self.matrix[np.flatnonzero(self.totals - votes)]]
        )
        best = optimize.linprog(
            -answers.sum(axis=0), -answers, np.zeros(answers.shape[0]), bounds=(-1, 1)
        )
        return bool(-best.fun > 1e-6)

    def solve(self, votes: np.ndarray, precision: float, start: np.ndarray) -> Solution:
        """By Newton's method, under a normal prior of this precision on each step from one level to the next."""
        steps, scales = np.diff(np.eye(self.n_levels), axis=0), np.tile(start, (len(votes), 1))
        prior, moving = precision * steps.T @ steps, np.arange(len(votes))

        def log_posterior(scales: np.ndarray, votes: np.ndarray) -> np.ndarray:
            return (
                self.log_likelihoods(scales, votes)
                - precision * np.sum(np.diff(scales) ** 2, axis=1) / 2
            )

        for iteration in range(1, _MOST_STEPS + 1):
            now, own = scales[moving], votes[moving]
            slopes, curvatures = self.derivatives(now, own)
            gradient = slopes @ self.matrix - now @ prior
            hessian = (curvatures @ self._products).reshape(-1, *prior.shape)
            step = np.pad(
                np.linalg.solve((hessian + prior)[:, 1:, 1:], gradient[:, 1:, None])[..., 0],
                [(0, 0), (1, 0)],
            )
            promised, before, worse = (
                np.sum(step * gradient, axis=1),
                log_posterior(now, own),
                np.arange(len(now)),
            )
            for _ in range(_MOST_HALVINGS):
                worse = worse[
                    log_posterior((now + step)[worse], own[worse]) < before[worse] - _TOLERANCE
                ]
                if not len(worse):
                    break
                step[worse] /= 2
            scales[moving] += step
            if not len(moving := moving[promised > _TOLERANCE]):
                return Solution(scales, iteration, True)
        return Solution(scales, _MOST_STEPS, False)


def _by_question(columns: np.ndarray, values: np.ndarray, width: int) -> sparse.csr_array:
    """A row for each question, with these values in its columns. Values in one column add up."""
    rows = np.arange(len(columns)).repeat(len(values))
    return sparse.csr_array(
        (np.tile(values, len(columns)), (rows, columns.ravel())), shape=(len(columns), width)
    )
