"""The posterior's precision in Laplace's approximation, and solves with it.

It is H = F + inv(K) / variances, where F is Fisher's information and K is the prior's kernel.
"""

from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, cg

from poe.compute.workers import run_jobs
from poe.likelihood.information import Information
from poe.likelihood.objective import Objective
from poe.likelihood.spread import beyond_curvature, spread_of

# Past this many coordinates H is never formed, and each solve is by conjugate gradients.
_MOST_DENSE = 4500
_TOLERANCE = 1e-2
_MOST_STEPS = 100
_JITTER = 1e-4  # The diagonal is raised by this share, as the curvatures have only so many digits.


class Precision:
    """The precision of the coordinates, near the points that minimise an objective.

    Attributes
    ----------
    information : Information
    variances : (dimension,)
        The prior's, on each axis.
    """

    def __init__(
        self, objective: Objective, points: np.ndarray, variances: np.ndarray | None = None
    ) -> None:
        self.information = Information(objective, points)
        self.space = objective.space
        self.n_items, self.dimension = points.shape
        if variances is None:
            variances = spread_of(objective, points).prior_variances
        self.variances = variances

    @property
    def is_dense(self) -> bool:
        return self.n_items * self.dimension <= _MOST_DENSE

    @cached_property
    def local_covariances(self) -> np.ndarray:
        """(n, dimension, dimension): each item's covariance if all the others were known."""
        of_prior = self.space.inverse_diagonal()[:, None, None] * np.diag(1 / self.variances)
        return np.linalg.inv(self.information.blocks + of_prior).astype(np.float32)

    def locally_solved(self, pull: np.ndarray) -> np.ndarray:
        """A rough :meth:`solve`, in which each item moves alone."""
        return np.einsum("nab,nb->na", self.local_covariances, pull)

    def prior_pull(self, rng: np.random.Generator) -> np.ndarray:
        """A draw from N(0, inv(K) / variances).

        Added to the information's noise and solved, it gives a draw from the posterior.
        """
        return self.space.noise(self.dimension, rng) / np.sqrt(self.variances)

    def draws(self, pulls: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """The offsets from the points that random pulls give."""
        ratios = np.einsum("naa,a->n", self.local_covariances, 1 / self.variances) / self.dimension
        share_of_prior_left = ratios * self.space.inverse_diagonal()
        widening = beyond_curvature(share_of_prior_left, self.dimension)
        return self.solve(pulls, n_jobs) * np.sqrt(widening).astype(np.float32)[:, None]

    def solve(self, pulls: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """inv(H) times each of some (n, dimension) arrays."""
        if self.is_dense:
            columns = pulls.reshape(len(pulls), -1).T
            solved = linalg.cho_solve(self._cholesky, columns, check_finite=False)
            return solved.T.reshape(pulls.shape).astype(np.float32)
        # Each item is scaled to a covariance of 1, so that the tolerance means the same for all.
        roots = np.linalg.cholesky(self.local_covariances.astype(float)).astype(np.float32)
        jobs = [(pull, roots) for pull in pulls]
        return np.array(run_jobs(self._by_conjugate_gradients, jobs, n_jobs))

    @cached_property
    def _cholesky(self) -> tuple[np.ndarray, bool]:
        matrix = self.information.matrix()
        inverse_prior = self.space.inverse_times(np.eye(self.n_items))
        for axis, variance in enumerate(self.variances):
            on_axis = slice(axis, None, self.dimension)
            matrix[on_axis, on_axis] += inverse_prior / variance
        matrix[np.diag_indices_from(matrix)] *= 1 + _JITTER
        return linalg.cho_factor(matrix.T, overwrite_a=True, check_finite=False)

    def _by_conjugate_gradients(self, pull: np.ndarray, roots: np.ndarray) -> np.ndarray:
        def unscaled(vector: np.ndarray) -> np.ndarray:
            return np.einsum("nab,nb->na", roots, vector.reshape(self.n_items, self.dimension))

        def scaled(values: np.ndarray) -> np.ndarray:
            return np.einsum("nab,na->nb", roots, values.astype(np.float32)).ravel()

        def times(vector: np.ndarray) -> np.ndarray:
            shift = unscaled(vector)
            of_answers = self.information.times(shift)
            of_prior = self.space.inverse_times(shift) / self.variances
            return scaled(of_answers + of_prior)

        operator = LinearOperator((pull.size, pull.size), times, dtype=np.float32)
        solution, _ = cg(operator, scaled(pull), rtol=_TOLERANCE, maxiter=_MOST_STEPS)
        return unscaled(solution)
