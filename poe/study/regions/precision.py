"""The posterior's precision in Laplace's approximation, H = F + inv(K) / variances, and solves with it."""

from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, cg

from poe.compute.workers import run_jobs
from poe.likelihood.information import Information
from poe.likelihood.objective import Objective
from poe.likelihood.spread import beyond_curvature, spread_of

_MOST_DENSE = (
    4500  # Coordinates. Past this H is never formed, and each solve is by conjugate gradients.
)
_TOLERANCE, _MOST_STEPS = 1e-2, 100


class Precision:
    """Of the coordinates, near the points that minimise an objective.

    Attributes
    ----------
    information : Information
    variances : (dimension,)
        The prior's, on each axis.
    """

    def __init__(
        self, objective: Objective, points: np.ndarray, variances: np.ndarray | None = None
    ) -> None:
        self.information, self.space, self.shape = (
            Information(objective, points),
            objective.space,
            points.shape,
        )
        self.variances = (
            spread_of(objective, points).prior_variances if variances is None else variances
        )

    @property
    def is_dense(self) -> bool:
        return self.shape[0] * self.shape[1] <= _MOST_DENSE

    @cached_property
    def local_covariances(self) -> np.ndarray:
        """(n, dimension, dimension): each item's covariance if all the others were known."""
        of_prior = self.space.inverse_diagonal()[:, None, None] * np.diag(1 / self.variances)
        return np.linalg.inv(self.information.blocks + of_prior).astype(np.float32)

    def locally_solved(self, pull: np.ndarray) -> np.ndarray:
        """A rough :meth:`solve`, in which each item moves alone."""
        return np.einsum("nab,nb->na", self.local_covariances, pull)

    def prior_pull(self, rng: np.random.Generator) -> np.ndarray:
        """A draw from N(0, inv(K) / variances). Added to the information's noise and solved, it gives a draw."""
        return self.space.noise(self.shape[1], rng) / np.sqrt(self.variances)

    def draws(self, pulls: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """The offsets from the points that random pulls give."""
        left = np.einsum("naa,a->n", self.local_covariances, 1 / self.variances) / self.shape[1]
        factors = np.sqrt(
            beyond_curvature(left * self.space.inverse_diagonal(), self.shape[1])
        ).astype(np.float32)
        return self.solve(pulls, n_jobs) * factors[:, None]

    def solve(self, pulls: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """inv(H) times each of some (n, dimension) arrays."""
        if self.is_dense:
            solved = linalg.cho_solve(
                self._factor, pulls.reshape(len(pulls), -1).T, check_finite=False
            )
            return solved.T.reshape(pulls.shape).astype(np.float32)
        # Each item is scaled to a covariance of 1, so that the tolerance means the same for all of them.
        roots = np.linalg.cholesky(self.local_covariances.astype(float)).astype(np.float32)
        return np.array(
            run_jobs(self._by_conjugate_gradients, [(pull, roots) for pull in pulls], n_jobs)
        )

    @cached_property
    def _factor(self) -> tuple[np.ndarray, bool]:
        (n_items, dimension), matrix = self.shape, self.information.matrix()
        inverse_prior = self.space.inverse_times(np.eye(n_items))
        for axis, variance in enumerate(self.variances):
            matrix[axis::dimension, axis::dimension] += inverse_prior / variance
        matrix[np.diag_indices_from(matrix)] *= 1 + 1e-4  # The curvatures have only so many digits.
        return linalg.cho_factor(matrix.T, overwrite_a=True, check_finite=False)

    def _by_conjugate_gradients(self, pull: np.ndarray, roots: np.ndarray) -> np.ndarray:
        def unscaled(vector: np.ndarray) -> np.ndarray:
            return np.einsum("nab,nb->na", roots, vector.reshape(self.shape))

        def scaled(values: np.ndarray) -> np.ndarray:
            return np.einsum("nab,na->nb", roots, values.astype(np.float32)).ravel()

        def times(vector: np.ndarray) -> np.ndarray:
            shift = unscaled(vector)
            return scaled(
                self.information.times(shift) + self.space.inverse_times(shift) / self.variances
            )

        operator = LinearOperator((pull.size, pull.size), times, dtype=np.float32)
        return unscaled(cg(operator, scaled(pull), rtol=_TOLERANCE, maxiter=_MOST_STEPS)[0])
