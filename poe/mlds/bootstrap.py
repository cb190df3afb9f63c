"""A difference scale with its intervals and test of fit, both from a parametric bootstrap."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from poe.mlds.probit import Design, Solution

# Precisions of the prior on each step. The first only keeps a replicate finite, and moves a scale by about 1e-5.
_NEGLIGIBLE, STEP_SPREAD = 1e-5, 2.5
_PILOT, _MOST_STRETCH = 200, 1.5
_CELLS = 2_000_000  # Replicates times questions, at a time.
# So that a slip on an obvious question cannot decide the test: added to a pair's information, and an answer's most.
_DAMPING, _MOST_PULL = 1.0, 1.5


class Estimate(NamedTuple):
    """``replicates`` is (replicates, levels). ``p_value`` is NaN without any, or if the answers are separated."""

    solution: Solution
    log_likelihood: float
    is_separated: bool
    replicates: np.ndarray
    p_value: float


def tally(rows: np.ndarray, counts: np.ndarray, n_levels: int) -> tuple[Design, np.ndarray]:
    """From rows of levels whose second pair differs more: the different questions, and the votes for their second."""
    pairs = np.sort(rows.reshape(-1, 2, 2), axis=2).astype(np.int64)
    as_written = pairs[:, 0] @ [n_levels, 1] < pairs[:, 1] @ [n_levels, 1]
    in_order = np.where(as_written[:, None, None], pairs, pairs[:, ::-1]).reshape(-1, 4)
    _, example, number = np.unique(
        in_order @ n_levels ** np.arange(4), return_index=True, return_inverse=True
    )
    return Design(in_order[example], np.bincount(number, counts), n_levels), np.bincount(
        number, counts * as_written
    )


def estimate(
    design: Design, votes: np.ndarray, n_replicates: int, rng: np.random.Generator
) -> Estimate:
    """By maximum likelihood, unless that has no finite answer."""
    is_separated = design.is_separated(votes)
    precision = STEP_SPREAD**-2 if is_separated else _NEGLIGIBLE
    solution = design.solve(votes[None], precision, np.zeros(design.n_levels))
    [scale] = solution.scales
    replicates, misfits = np.empty((0, design.n_levels)), np.empty(0)
    if n_replicates:
        # Maximum likelihood stretches a scale, the more so the longer it is. Replicates of the estimate itself would
        # be stretched twice. So a pilot measures the stretch, and they are drawn from a scale without it.
        likely = scale / _stretch(
            _replicates(design, scale, precision, min(n_replicates, _PILOT), rng)[0], scale
        )
        replicates, misfits = _replicates(design, likely, precision, n_replicates, rng)
        replicates /= _stretch(replicates, likely)
    as_bad = np.sum(misfits >= _misfits(design, solution.scales, votes[None]) - 1e-9)
    p_value = np.nan if is_separated or not n_replicates else (1 + as_bad) / (1 + n_replicates)
    [log_likelihood] = design.log_likelihoods(solution.scales, votes[None])
    return Estimate(solution, float(log_likelihood), is_separated, replicates, float(p_value))


def intervals(replicates: np.ndarray, confidence: float) -> np.ndarray:
    """(2, levels) percentiles."""
    if not len(replicates):
        return np.full((2, replicates.shape[1]), np.nan)
    return np.quantile(replicates, [(1 - confidence) / 2, (1 + confidence) / 2], axis=0)


def _replicates(
    design: Design, scale: np.ndarray, precision: float, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The scales that are fitted to simulated observers who have this one, and their misfits."""
    [chances], scales, misfits = ndtr(design.probits(scale[None])), [], []
    size = max(_CELLS // max(len(chances), design.n_levels**2), 1)
    for start in range(0, count, size):
        votes = rng.binomial(
            design.totals.astype(int), chances, (min(size, count - start), len(chances))
        )
        scales.append(design.solve(votes, precision, scale).scales)
        misfits.append(_misfits(design, scales[-1], votes))
    return np.vstack(scales), np.concatenate(misfits)


def _stretch(replicates: np.ndarray, scale: np.ndarray) -> float:
    return float(
        np.clip(np.median(replicates @ scale) / (scale @ scale + 1e-300), 1, _MOST_STRETCH)
    )


def _misfits(design: Design, scales: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """How far the answers would pull each pair's difference from the sum of its steps, if every pair were free."""
    slopes, curvatures = design.derivatives(scales, votes)
    slopes = slopes.clip(-_MOST_PULL * design.totals**0.5, _MOST_PULL * design.totals**0.5)
    return np.sum(
        (slopes @ design.of_pairs) ** 2 / (curvatures @ abs(design.of_pairs) + _DAMPING), axis=1
    )
