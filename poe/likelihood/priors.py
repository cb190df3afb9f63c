"""Features as a prior. Each axis of the map is drawn from N(0, K), up to a scale, where

    K = sum over factors F of (w K_F + w' K_F^2) + free I,    K_F = F F'

and every term has a mean variance of 1. The square favours the themes that many items share. The
free part lets an item leave the place that its features suggest, so that with many answers the map
is as good as one without features.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

# A direction with less variance than this, beside the free part's, is left to the free part.
_NEGLIGIBLE = 1e-3


@dataclass(frozen=True, eq=False)
class KernelFactor:
    """One kind of feature, as the factor F of its kernel K = F F'.

    Attributes
    ----------
    factor : (n, rank)
    spectrum : (rank,)
        Each column's share of the kernel's trace.
    unknown : (n,)
        The variance that F leaves out. It is 0 except for an item that lacks the view, whose row of
        F is a guess.
    """

    factor: np.ndarray
    spectrum: np.ndarray
    unknown: np.ndarray

    def column_scales(self, weights: np.ndarray) -> np.ndarray:
        """What multiplies the columns of F to factor weights[0] K + weights[1] K^2."""
        return np.sqrt(weights[0] + weights[1] * self.spectrum / (self.spectrum @ self.spectrum))

    def __getitem__(self, items: np.ndarray) -> "KernelFactor":
        return KernelFactor(self.factor[items], self.spectrum, self.unknown[items])


class Weights(NamedTuple):
    """The shares of K, which add up to 1."""

    shares: np.ndarray  # (factors, 2): the share of each factor's kernel, and of its square.
    free: float

    @classmethod
    def even(cls, n_factors: int, free: float) -> "Weights":
        return cls(np.full((n_factors, 2), (1 - free) / (2 * n_factors)), free)

    def with_free(self, free: float) -> "Weights":
        """Another free share, and the rest divided as before."""
        return Weights(self.shares * (1 - free) / self.shares.sum(), free)


class Spectrum(NamedTuple):
    """G = left diag(values) right', for the whitened factor G of the features' part of K."""

    left: np.ndarray
    values: np.ndarray
    right: np.ndarray


@dataclass(frozen=True, eq=False)
class Prior:
    """K, held as S (G G' + I) S, where the diagonal S is each item's free spread."""

    factors: list[KernelFactor]
    weights: Weights

    @cached_property
    def free_spread(self) -> np.ndarray:
        """(n, 1) The diagonal of S."""
        unknown = sum(
            shares.sum() * factor.unknown
            for factor, shares in zip(self.factors, self.weights.shares)
        )
        return np.sqrt(self.weights.free + unknown)[:, None]

    @cached_property
    def spectrum(self) -> Spectrum:
        """The singular values and vectors of G, from the smaller of G'G and G G'."""
        factors = [factor.factor for factor in self.factors]
        whitened = np.hstack(factors) * self._column_scales / self.free_spread
        is_tall = whitened.shape[0] >= whitened.shape[1]
        tall = whitened if is_tall else whitened.T
        squares, short_side = linalg.eigh(tall.T @ tall, driver="evd", overwrite_a=True)
        is_kept = squares > _NEGLIGIBLE
        values = np.sqrt(squares[is_kept])
        short_side = short_side[:, is_kept]
        long_side = tall @ short_side / values
        if is_tall:
            return Spectrum(long_side, values, short_side)
        return Spectrum(short_side, values, long_side)

    @cached_property
    def single_precision_basis(self) -> np.ndarray:
        return np.ascontiguousarray(self.spectrum.left, dtype=np.float32)

    def with_free_share_from(self, least: float) -> "Prior":
        """Return this prior, or one with a free share of ``least`` if its own is less."""
        if self.weights.free >= least:
            return self
        return Prior(self.factors, self.weights.with_free(least))

    def coefficients(self, points: np.ndarray) -> np.ndarray:
        """Return B, which places a new item given these points.

        The item's mean is its rows of the factors, side by side, times B.
        """
        left, values, right = self.spectrum
        weights = (values / (values**2 + 1))[:, None] * (left.T @ (points / self.free_spread))
        return self._column_scales[:, None] * (right @ weights)

    def left_out_errors(self, points: np.ndarray) -> np.ndarray:
        """How far each item is from where the other items and its features would put it."""
        return self.inverse_times(points) / self.inverse_diagonal[:, None]

    def inverse_times(self, points: np.ndarray) -> np.ndarray:
        """inv(K) X."""
        left = self.spectrum.left
        whitened = points / self.free_spread
        return (whitened - left @ (self._kept[:, None] * (left.T @ whitened))) / self.free_spread

    @cached_property
    def inverse_diagonal(self) -> np.ndarray:
        """(n,) The diagonal of inv(K)."""
        return (1 - self.spectrum.left**2 @ self._kept) / self.free_spread[:, 0] ** 2

    def draw(self, dimension: int, rng: np.random.Generator) -> np.ndarray:
        """A map from the prior."""
        left, values, _ = self.spectrum
        smooth = left @ (values[:, None] * rng.standard_normal((len(values), dimension)))
        return self.free_spread * (smooth + rng.standard_normal(smooth.shape))

    @cached_property
    def _kept(self) -> np.ndarray:
        """How much of a map along each direction is put down to the features."""
        return self.spectrum.values**2 / (self.spectrum.values**2 + 1)

    @cached_property
    def _column_scales(self) -> np.ndarray:
        weighted = zip(self.factors, self.weights.shares)
        return np.concatenate([factor.column_scales(shares) for factor, shares in weighted])
