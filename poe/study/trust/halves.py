"""Do independent halves of a study agree as closely as its confidence regions say they should?"""

import logging
from typing import NamedTuple

import numpy as np

from poe.answers import naming, splitting
from poe.answers.comparisons import Comparisons
from poe.answers.coverage import appearances
from poe.answers.questions import Questions, number_labels
from poe.compute import geometry
from poe.compute.workers import run_jobs
from poe.fitting.estimator import fit_of
from poe.study.regions.regions import Regions, alignment_weights

log = logging.getLogger(__name__)

# Items stray together, so one split says little.
_SPLITS = 4
# Raters are split only if each half gets at least this share of the answers.
_LEAST_SHARE = 0.2


class Halves(NamedTuple):
    """The share of the items on which two halves agree, where right regions give their level."""

    agreement: float
    level: float
    by: str  # "rater" or "question".


def compare_halves(
    regions: Regions, answers: Comparisons, seed: int, n_jobs: int | None
) -> Halves | None:
    """Fit halves of the study, and compare their maps. The result is None if they share no item.

    Maps from shares p and q of a study differ with 1 / p + 1 / q times the variance of the whole
    study's map. So their difference, times sqrt(p q), should lie within a region as often as that
    map's error does.
    """
    log.info("Fitting two halves of the study")
    fit = fit_of(regions.model)
    recipe = fit.recipe()
    questions = answers.questions
    rng = np.random.default_rng(seed)

    splits = _split(questions, _SPLITS if recipe.is_quick(answers) else 1, rng)
    half_counts = []
    for first_half in splits.first_halves:
        half_counts += [first_half, questions.counts - first_half]
    shares = np.array([counts.sum() / questions.counts.sum() for counts in half_counts])

    # Few replicates cannot give a region on many axes, so a bootstrap is judged on the two that are
    # drawn.
    n_axes = fit.dimension if regions.method == "posterior" else min(fit.dimension, 2)
    axes = list(range(n_axes))
    shapes = regions.shapes(axes)[: len(fit.items)]
    weights = alignment_weights(np.einsum("naa->n", shapes))

    def fit_half(counts: np.ndarray, share: float, seed: int) -> np.ndarray:
        """Its points, aligned to the map, with NaN for an item that it does not name."""
        half = answers.with_counts(counts)
        is_named = naming.find(fit.items, half.items[appearances(half) > 0]) >= 0
        points = np.full(fit.points.shape, np.nan)
        if is_named.sum() > 2:
            unaligned = recipe.fit(half, seed, share).coordinates(fit.items[is_named])
            points[is_named] = geometry.aligned(unaligned, fit.points[is_named], weights[is_named])
        return points[:, axes]

    seeds = rng.integers(2**31, size=len(half_counts)).tolist()
    points = np.array(run_jobs(fit_half, zip(half_counts, shares, seeds), recipe.workers(n_jobs)))

    scales = np.sqrt(shares[::2] * shares[1::2])
    differences = (points[::2] - points[1::2]) * scales[:, None, None]
    squares = np.einsum("sna,nab,snb->sn", differences, np.linalg.pinv(shapes), differences)
    is_in_both = ~np.isnan(squares)
    if not is_in_both.any():
        return None
    agreement = float(np.mean(squares[is_in_both] <= 1))
    return Halves(agreement, regions.level, splits.by)


class _Splits(NamedTuple):
    """For each split, its first half's counts of the questions."""

    first_halves: list[np.ndarray]
    by: str


def _split(questions: Questions, n_splits: int, rng: np.random.Generator) -> _Splits:
    """Split the raters if that gives even enough halves, and otherwise the questions."""
    by_rater = [_half_of_raters(questions, rng) for _ in range(n_splits)]
    shares = [counts.sum() / questions.counts.sum() for counts in by_rater]
    if all(_LEAST_SHARE <= share <= 1 - _LEAST_SHARE for share in shares):
        return _Splits(by_rater, "rater")
    first_fold = np.array([0])
    by_question = [splitting.deal(questions, 2, rng).counts_in(first_fold) for _ in range(n_splits)]
    return _Splits(by_question, "question")


def _half_of_raters(questions: Questions, rng: np.random.Generator) -> np.ndarray:
    """The counts of one half. Each rater in turn joins the half with the fewer answers so far."""
    if questions.raters is None:
        return questions.counts
    rater = number_labels(questions.raters)
    sizes = np.bincount(rater, questions.counts)
    # The order is random, but the busiest raters tend to go first.
    order = np.argsort(-sizes * rng.lognormal(size=len(sizes)))
    is_in_first = np.zeros(len(sizes), dtype=bool)
    lead = 0.0
    for number in order:
        is_in_first[number] = lead <= 0
        lead += sizes[number] if is_in_first[number] else -sizes[number]
    return questions.counts * is_in_first[rater]
