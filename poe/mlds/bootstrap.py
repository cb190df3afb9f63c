"""A difference scale with its intervals and test of fit, both from a parametric bootstrap."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from poe.mlds.probit import FittedScales, ProbitDesign

# The usual precision of the prior on each step. It only keeps a replicate finite, and moves a scale
# by about 1e-5.
_NEGLIGIBLE_PRECISION = 1e-5
# That prior's standard deviation, when the answers are separated.
STEP_SPREAD = 2.5
_PILOT_REPLICATES = 200
_MOST_STRETCH = 1.5
# Replicates times questions, that are fitted at a time.
_CELLS_AT_ONCE = 2_000_000
# These two keep a slip on an obvious question from deciding the test. The first is added to a
# pair's information, and the second is the most that an answer may pull.
_DAMPING = 1.0
_MOST_PULL = 1.5


class Estimate(NamedTuple):
    """A scale with its bootstrap.

    ``replicates`` is (replicates, levels). ``p_value`` is NaN without any, or if the answers are
    separated.
    """

    solution: FittedScales
    log_likelihood: float
    is_separated: bool
    replicates: np.ndarray
    p_value: float


class TalliedAnswers(NamedTuple):
    """The different questions, and how often each one's second pair was said to differ more."""

    design: ProbitDesign
    votes: np.ndarray


class _SimulatedFits(NamedTuple):
    scales: np.ndarray  # (replicates, levels)
    misfits: np.ndarray


def tally(rows: np.ndarray, counts: np.ndarray, n_levels: int) -> TalliedAnswers:
    """From rows of four levels, whose second pair differs more."""
    pairs = np.sort(rows.reshape(-1, 2, 2), axis=2).astype(np.int64)
    # A question is written with its lower pair first, whichever way it was answered.
    is_in_order = pairs[:, 0] @ [n_levels, 1] < pairs[:, 1] @ [n_levels, 1]
    questions = np.where(is_in_order[:, None, None], pairs, pairs[:, ::-1]).reshape(-1, 4)
    codes = questions @ n_levels ** np.arange(4)
    _, first_row, question_of_row = np.unique(codes, return_index=True, return_inverse=True)
    totals = np.bincount(question_of_row, counts)
    votes = np.bincount(question_of_row, counts * is_in_order)
    return TalliedAnswers(ProbitDesign(questions[first_row], totals, n_levels), votes)


def estimate(
    design: ProbitDesign, votes: np.ndarray, n_replicates: int, rng: np.random.Generator
) -> Estimate:
    """By maximum likelihood, unless that has no finite answer."""
    is_separated = design.is_separated(votes)
    precision = STEP_SPREAD**-2 if is_separated else _NEGLIGIBLE_PRECISION
    solution = design.solve(votes[None], precision, start=np.zeros(design.n_levels))
    [scale] = solution.scales
    [log_likelihood] = design.log_likelihoods(solution.scales, votes[None])

    replicates = np.empty((0, design.n_levels))
    p_value = np.nan
    if n_replicates:
        replicates, misfits = _unstretched_replicates(design, scale, precision, n_replicates, rng)
        if not is_separated:
            observed = _misfits(design, solution.scales, votes[None])
            n_as_bad = np.sum(misfits >= observed - 1e-9)
            p_value = float((1 + n_as_bad) / (1 + n_replicates))
    return Estimate(solution, float(log_likelihood), is_separated, replicates, p_value)


def _unstretched_replicates(
    design: ProbitDesign, scale: np.ndarray, precision: float, count: int, rng: np.random.Generator
) -> _SimulatedFits:
    """Maximum likelihood stretches a scale, the more so the longer it is.

    Replicates of the estimate itself would be stretched twice. So a pilot measures the stretch, and
    they are drawn from a scale without it.
    """
    pilot = _simulate(design, scale, precision, min(count, _PILOT_REPLICATES), rng)
    unstretched = scale / _stretch(pilot.scales, scale)
    scales, misfits = _simulate(design, unstretched, precision, count, rng)
    scales /= _stretch(scales, unstretched)
    return _SimulatedFits(scales, misfits)


def _simulate(
    design: ProbitDesign, scale: np.ndarray, precision: float, count: int, rng: np.random.Generator
) -> _SimulatedFits:
    """The fits to simulated observers who have this scale."""
    [chances] = ndtr(design.probits(scale[None]))
    n_questions = len(chances)
    at_once = max(_CELLS_AT_ONCE // max(n_questions, design.n_levels**2), 1)
    scales = []
    misfits = []
    for n_done in range(0, count, at_once):
        n_sets = min(at_once, count - n_done)
        votes = rng.binomial(design.totals.astype(int), chances, (n_sets, n_questions))
        fitted = design.solve(votes, precision, start=scale).scales
        scales.append(fitted)
        misfits.append(_misfits(design, fitted, votes))
    return _SimulatedFits(np.vstack(scales), np.concatenate(misfits))


def _stretch(replicates: np.ndarray, scale: np.ndarray) -> float:
    """How much longer than the scale its median replicate is."""
    ratio = np.median(replicates @ scale) / (scale @ scale + 1e-300)
    return float(np.clip(ratio, 1, _MOST_STRETCH))


def _misfits(design: ProbitDesign, scales: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """How far the answers would pull each pair's difference from the sum of its steps.

    That is the score statistic against a model in which every pair is free.
    """
    slopes, curvatures = design.derivatives(scales, votes)
    limits = _MOST_PULL * design.totals**0.5
    pulls = slopes.clip(-limits, limits) @ design.of_pairs
    information = curvatures @ abs(design.of_pairs) + _DAMPING
    return np.sum(pulls**2 / information, axis=1)
