"""Difference scaling as a probit regression, for many sets of answers to the same questions.

    P(the second pair differs more) = Phi((psi_d - psi_c) - (psi_b - psi_a))

where a < b, c < d and psi_0 = 0. The differences are signed, so the problem is convex and a scale
cannot fold.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse
from scipy.special import log_ndtr

_SIGNS = np.array([1.0, -1.0, -1.0, 1.0])  # Of psi_a, psi_b, psi_c and psi_d in the probit.
_MOST_STEPS = 200
_MOST_HALVINGS = 30
_TOLERANCE = 1e-9  # In the log posterior.


class FittedScales(NamedTuple):
    scales: np.ndarray  # (sets, levels)
    iterations: int
    has_converged: bool


class ProbitDesign:
    """Different questions, as (q, 4) levels a, b, c, d, and how often each was asked.

    In the methods, ``scales`` is (sets, levels). ``votes`` is (sets, q), and says how often the
    second pair was said to differ more.

    Attributes
    ----------
    matrix : (q, levels), which turns a scale into the probits
    of_pairs : (q, pairs of levels), with -1 at each question's first pair and 1 at its second
    """

    def __init__(self, questions: np.ndarray, totals: np.ndarray, n_levels: int) -> None:
        self.questions = questions
        self.totals = totals
        self.n_levels = n_levels
        self.matrix = _by_question(questions, _SIGNS, n_levels)

        # Each row of the matrix times its own transpose, flattened. A Hessian is a weighted sum.
        cells = (questions[:, :, None] * n_levels + questions[:, None, :]).reshape(-1, 16)
        self._outer_products = _by_question(cells, np.outer(_SIGNS, _SIGNS).ravel(), n_levels**2)

        pair_codes = questions[:, ::2] * n_levels + questions[:, 1::2]
        distinct, pairs = np.unique(pair_codes, return_inverse=True)
        self.of_pairs = _by_question(pairs.reshape(-1, 2), np.array([-1.0, 1.0]), len(distinct))

    @property
    def n_unknowns_left(self) -> int:
        """In how many directions the scale could move without changing any answer's chance."""
        rank = np.linalg.matrix_rank((self.matrix.T @ self.matrix).toarray())
        return self.n_levels - 1 - int(rank)

    def probits(self, scales: np.ndarray) -> np.ndarray:
        """(sets, q)"""
        return scales @ self.matrix.T

    def log_likelihoods(self, scales: np.ndarray, votes: np.ndarray) -> np.ndarray:
        z = self.probits(scales)
        against = self.totals - votes
        return np.sum(votes * log_ndtr(z) + against * log_ndtr(-z), axis=1)

    def derivatives(self, scales: np.ndarray, votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each question's slope of the log likelihood in its probit, and minus its curvature."""
        z = self.probits(scales)
        up = _slope_of_log_cdf(z)
        down = _slope_of_log_cdf(-z)
        against = self.totals - votes
        slopes = votes * up - against * down
        curvatures = votes * up * (up + z) + against * down * (down - z)
        return slopes, curvatures

    def is_separated(self, votes: np.ndarray) -> bool:
        """Whether the scale can grow in a direction that suits some answers and goes against none.

        The likelihood then has no maximum. It is so if the answers are perfectly consistent. Here
        ``votes`` is a single set.
        """
        for_second = self.matrix[np.flatnonzero(votes)]
        for_first = -self.matrix[np.flatnonzero(self.totals - votes)]
        answers = sparse.vstack([for_second, for_first])
        best = optimize.linprog(
            c=-answers.sum(axis=0), A_ub=-answers, b_ub=np.zeros(answers.shape[0]), bounds=(-1, 1)
        )
        return bool(-best.fun > 1e-6)

    def solve(self, votes: np.ndarray, precision: float, start: np.ndarray) -> FittedScales:
        """By Newton's method, with a normal prior of this precision on each step between levels."""
        differences = np.diff(np.eye(self.n_levels), axis=0)
        prior = precision * differences.T @ differences
        scales = np.tile(start, (len(votes), 1))
        moving = np.arange(len(votes))  # The sets that have not converged.
        for iteration in range(1, _MOST_STEPS + 1):
            their_scales = scales[moving]
            their_votes = votes[moving]
            steps, promised = self._newton_steps(their_scales, their_votes, prior)
            self._halve_until_no_worse(steps, their_scales, their_votes, precision)
            scales[moving] += steps
            moving = moving[promised > _TOLERANCE]
            if not len(moving):
                return FittedScales(scales, iteration, has_converged=True)
        return FittedScales(scales, _MOST_STEPS, has_converged=False)

    def _newton_steps(
        self, scales: np.ndarray, votes: np.ndarray, prior: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each set's step, and the gain that its gradient promises. The first level stays at 0."""
        slopes, curvatures = self.derivatives(scales, votes)
        gradients = slopes @ self.matrix - scales @ prior
        hessians = (curvatures @ self._outer_products).reshape(-1, *prior.shape) + prior
        steps = np.linalg.solve(hessians[:, 1:, 1:], gradients[:, 1:, None])[..., 0]
        steps = np.pad(steps, [(0, 0), (1, 0)])
        return steps, np.sum(steps * gradients, axis=1)

    def _halve_until_no_worse(
        self, steps: np.ndarray, scales: np.ndarray, votes: np.ndarray, precision: float
    ) -> None:
        before = self._log_posteriors(scales, votes, precision)
        worse = np.arange(len(scales))
        for _ in range(_MOST_HALVINGS):
            after = self._log_posteriors((scales + steps)[worse], votes[worse], precision)
            worse = worse[after < before[worse] - _TOLERANCE]
            if not len(worse):
                return
            steps[worse] /= 2

    def _log_posteriors(
        self, scales: np.ndarray, votes: np.ndarray, precision: float
    ) -> np.ndarray:
        penalties = precision * np.sum(np.diff(scales) ** 2, axis=1) / 2
        return self.log_likelihoods(scales, votes) - penalties


def _slope_of_log_cdf(z: np.ndarray) -> np.ndarray:
    """phi(z) / Phi(z)"""
    return np.exp(-(z**2) / 2 - log_ndtr(z)) / np.sqrt(2 * np.pi)


def _by_question(columns: np.ndarray, values: np.ndarray, width: int) -> sparse.csr_array:
    """A row for each question, with these values in its columns. Values in one column add up."""
    n_questions = len(columns)
    rows = np.arange(n_questions).repeat(len(values))
    entries = np.tile(values, n_questions)
    return sparse.csr_array((entries, (rows, columns.ravel())), shape=(n_questions, width))
