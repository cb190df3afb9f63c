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
from poe.fitting.accessors import recipe_of
from poe.fitting.recipes import QUICK
from poe.study.regions.regions import Regions, trust

log = logging.getLogger(__name__)
_SPLITS = 4  # Items stray together, so one split says little.
_LEAST_SHARE = (
    0.2  # Of the answers. Raters who cannot be split more evenly than this are not split.
)


class Halves(NamedTuple):
    """The share of the items on which two halves agree, where right regions give their level."""

    agreement: float
    level: float
    by: str  # "rater" or "question".


def compare_halves(
    regions: Regions, answers: Comparisons, seed: int, n_jobs: int | None
) -> Halves | None:
    """None if no item is in both halves.

    Maps from shares p and q of a study differ with 1 / p + 1 / q times the variance of the whole study's map. So their
    difference, times sqrt(p q), should lie within a region as often as that map's error does.
    """
    log.info("Fitting two halves of the study")
    model, questions, rng = regions.model, answers.questions, np.random.default_rng(seed)
    recipe, centres = recipe_of(model), model.embedding_
    splits = [
        _by_rater(questions, rng) for _ in range(_SPLITS if recipe.seconds(answers) <= QUICK else 1)
    ]
    if not (
        are_raters := all(
            _LEAST_SHARE <= each.sum() / questions.counts.sum() <= 1 - _LEAST_SHARE
            for each in splits
        )
    ):
        splits = [splitting.deal(questions, 2, rng).counts_in(np.array([0])) for _ in splits]
    parts = [counts for first in splits for counts in (first, questions.counts - first)]
    shares = np.array([counts.sum() / questions.counts.sum() for counts in parts])
    # Few replicates cannot give a region on many axes, so a bootstrap is judged on the two that are drawn.
    axes = list(
        range(centres.shape[1] if regions.method == "posterior" else min(centres.shape[1], 2))
    )
    shapes = regions.shapes(axes)[: len(centres)]
    weights = trust(np.einsum("naa->n", shapes))

    def fitted(counts: np.ndarray, share: float, seed: int) -> np.ndarray:
        """Aligned to the map, with NaN for an item that this half does not name."""
        half, points = answers.with_counts(counts), np.full(centres.shape, np.nan)
        named = naming.find(model.items_, half.items[appearances(half) > 0]) >= 0
        if named.sum() > 2:
            own = recipe.fit(half, seed, share).coordinates(model.items_[named])
            points[named] = geometry.aligned(own, centres[named], weights[named])
        return points[:, axes]

    jobs = list(zip(parts, shares, rng.integers(2**31, size=len(parts)).tolist()))
    maps = np.array(run_jobs(fitted, jobs, recipe.workers(n_jobs)))
    differences = (maps[::2] - maps[1::2]) * np.sqrt(shares[::2] * shares[1::2])[:, None, None]
    squares = np.einsum("sna,nab,snb->sn", differences, np.linalg.pinv(shapes), differences)
    if np.isnan(squares).all():
        return None
    return Halves(
        float(np.mean(squares[~np.isnan(squares)] <= 1)),
        regions.level,
        "rater" if are_raters else "question",
    )


def _by_rater(questions: Questions, rng: np.random.Generator) -> np.ndarray:
    """The counts of one half: raters in a random order, each joining the half that has the fewer answers so far."""
    if questions.raters is None:
        return questions.counts
    rater = number_labels(questions.raters)
    sizes = np.bincount(rater, questions.counts)
    is_first, lead = np.zeros(len(sizes), dtype=bool), 0.0
    for number in np.argsort(
        -sizes * rng.lognormal(size=len(sizes))
    ):  # The busiest tend to go first.
        is_first[number] = lead <= 0
        lead += sizes[number] if is_first[number] else -sizes[number]
    return questions.counts * is_first[rater]
