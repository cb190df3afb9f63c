"""Can a study's questions fix a map?

To find out, we plant points, answer those questions from them, fit a map, and compare it with the
points. Held-out accuracy cannot tell, since held-out questions have the same gaps as the others.
"""

import logging
from typing import NamedTuple

import numpy as np

from poe.answers.comparisons import Comparisons
from poe.answers.coverage import appearances, compact
from poe.answers.questions import TWO_WAY, Block, Questions
from poe.answers.series import find_series
from poe.compute import geometry
from poe.compute.workers import run_jobs
from poe.direct import restarts
from poe.fitting.fit import Fit
from poe.fitting.map import Map
from poe.likelihood.asked_pairs import LOCAL, AskedPairs
from poe.likelihood.noise import USUAL_DISTANCE, PowerLaw
from poe.likelihood.objective import Setting
from poe.likelihood.observations import Observations

log = logging.getLogger(__name__)

MOST_SHORTFALL = 0.1  # benchmarks/verdict.py has the evidence.
ABOUT_NEIGHBOURS = "The questions are mostly about neighbours, so long distances are untested."

_BUDGET = 2.0  # Seconds of fitting.
_MOST_PLANTINGS = 8
_MOST_PLANTINGS_IF_MIXED = 2
_ROWS_PER_ITEM = 100  # More would show no other gaps.
_TEST_TRIPLETS = 10_000
# The spread of random points, beside a noise of 1. What is lost is then the questions' fault.
_SPREAD = 20.0

_NEARLY_ALL = 0.9  # Of the rows.
_FEW = 0.25  # Of the items.
_MANY = 0.5  # Of the items.


class _Gap(NamedTuple):
    """What a study's questions lack."""

    cause: str
    remedy: str


class Design(NamedTuple):
    """How well a study's questions recover planted points.

    Attributes
    ----------
    recovery, recovery_at_random
        The share of random triplets on which a map agrees with the points. The first map is from
        the study's own questions, and the second from as many random ones.
    n_anchors, n_choices
        The fewest items that have that role in nine tenths of the rows.
    n_seldom
        The items that are in under a tenth as many rows as the median item.
    is_local
        Whether the questions are mostly about neighbours, so that the fitted map was planted.
    """

    recovery: float
    recovery_at_random: float
    n_items: int
    n_anchors: int
    n_choices: int
    n_seldom: int
    is_local: bool

    @property
    def leaves_the_map_open(self) -> bool:
        return self.recovery_at_random - self.recovery > MOST_SHORTFALL

    @property
    def remedy(self) -> str:
        """For questions that leave the map open."""
        return self._gap().remedy

    def in_words(self) -> str:
        figures = (
            f"In a simulation they recover a known map to {self.recovery:.0%}, and as many random "
            f"questions to {self.recovery_at_random:.0%}, where guessing gets 50%."
        )
        if self.leaves_the_map_open:
            return f"{self.in_brief()} {figures}"
        return self.in_brief() or f"The questions can fix a map. {figures}"

    def in_brief(self) -> str:
        """Empty if nothing is amiss."""
        if self.leaves_the_map_open:
            return f"The questions cannot fix a map. {self._gap().cause}"
        return ABOUT_NEIGHBOURS if self.is_local else ""

    def _gap(self) -> _Gap:
        of_all = f"of the {self.n_items:,} items"
        if self.n_anchors <= min(self.n_choices, _FEW * self.n_items):
            return _Gap(
                f"Nearly all have one of only {self.n_anchors:,} {of_all} as their anchor.",
                "Ask questions with the other items as anchors.",
            )
        if self.n_choices <= _FEW * self.n_items:
            return _Gap(
                f"Nearly all offer their choices from only {self.n_choices:,} {of_all}.",
                "Ask questions with the other items as choices.",
            )
        if self.n_seldom > MOST_SHORTFALL * self.n_items:
            return _Gap(
                f"Hardly any name {self.n_seldom:,} {of_all}.",
                "Ask more about the items that are seldom named.",
            )
        return _Gap(
            "Too few of them span distant parts of the map.",
            "Ask about items drawn at random.",
        )


def check_design(answers: Comparisons, fit: Fit, n_jobs: int | None, seed: int) -> Design | None:
    """Simulate the study in the dimension of a direct fit.

    The result is None for a series, whose order the design takes for granted, and for a study that
    is plainly well mixed and costly to simulate.

    Questions about neighbours would not have been asked about random points. So for those the
    fitted map is planted.
    """
    if find_series(answers):
        return None
    study = compact(answers)
    rows = study.quadruplets
    n_items = len(study.items)
    n_anchors = _fewest_in_nearly_all(rows[:, 0])
    n_choices = _fewest_in_nearly_all(rows[:, 1::2])
    asked_pairs = AskedPairs.of_questions(study.questions, n_items)

    n_plantings = min(int(_BUDGET / fit.recipe().seconds(answers)), _MOST_PLANTINGS)
    is_well_mixed = min(n_anchors, n_choices) > _MANY * n_items and not asked_pairs.is_local
    if is_well_mixed:
        if not n_plantings:
            return None
        n_plantings = min(n_plantings, _MOST_PLANTINGS_IF_MIXED)

    log.info("Checking whether the questions can fix a map")
    fitted_points = fit.map.coordinates(study.items)
    is_local = _lie_close(asked_pairs, fitted_points)
    if is_local:
        assert fit.problem is not None
        setting = fit.problem.setting
    else:
        noise_law = PowerLaw(1.0, USUAL_DISTANCE)
        setting = Setting(fit.dimension, 0.5 / _SPREAD**2, noise_law, penalty="trace")

    def plant(rng: np.random.Generator) -> tuple[float, float]:
        """The recovery from the study's own rows, and then from as many random ones."""
        points = fitted_points if is_local else rng.normal(0, _SPREAD, fitted_points.shape)
        asked_rows = rows[rng.permutation(len(rows))[: _ROWS_PER_ITEM * n_items]]
        random_rows = geometry.random_triplets(n_items, len(asked_rows), rng)
        from_asked = _recovery(points, asked_rows, setting, rng)
        from_random = _recovery(points, random_rows, setting, rng)
        return from_asked, from_random

    generators = np.random.default_rng(seed).spawn(max(n_plantings, 1))
    recoveries = run_jobs(plant, [(rng,) for rng in generators], n_jobs)
    recovery, recovery_at_random = np.mean(recoveries, axis=0).tolist()
    counts = appearances(study)
    n_seldom = int(np.sum(counts < np.median(counts) / 10))
    return Design(recovery, recovery_at_random, n_items, n_anchors, n_choices, n_seldom, is_local)


def are_about_neighbours(answers: Comparisons, fit: Fit) -> bool:
    """Whether the pairs that were asked about lie much closer on the map than other pairs."""
    study = compact(answers)
    asked_pairs = AskedPairs.of_questions(study.questions, len(study.items))
    return _lie_close(asked_pairs, fit.map.coordinates(study.items))


def _lie_close(asked_pairs: AskedPairs, points: np.ndarray) -> bool:
    return bool(asked_pairs.closeness(points) < LOCAL)


def _recovery(
    points: np.ndarray, rows: np.ndarray, setting: Setting, rng: np.random.Generator
) -> float:
    """The share of random triplets on which the points agree with a map of these rows' answers."""
    observations = Observations(_answered(points, rows, setting, rng), len(points), "logistic")
    starts = restarts.usual_starts(observations, setting, 1, rng)
    if setting.is_on_pairs:
        # One fit unfolds less well than a search, so a wrong map counts only if it fits better.
        starts.append(points)
    recovered = restarts.roughly(observations, setting, starts)

    tests = geometry.random_triplets(len(points), _TEST_TRIPLETS, rng)
    products = geometry.separations(recovered, tests) * geometry.separations(points, tests)
    return float(geometry.correct(products).mean())


def _answered(
    points: np.ndarray, rows: np.ndarray, setting: Setting, rng: np.random.Generator
) -> Questions:
    """Answers with the model's own noise, which is logistic in the difference of two scores."""
    first_squares = geometry.squared_distances(points, rows[:, :2])
    second_squares = geometry.squared_distances(points, rows[:, 2:])
    scores, _ = setting.noise_law.scores(np.array([first_squares, second_squares]))
    holds = scores[0] - scores[1] + rng.logistic(size=len(rows)) > 0
    answered = np.where(holds[:, None], rows, rows[:, [2, 3, 0, 1]])
    return Questions((Block.of_choices(TWO_WAY, answered),), np.ones(len(rows)))


def _fewest_in_nearly_all(items: np.ndarray) -> int:
    """The fewest different items that make up nearly all of these entries."""
    falling_shares = np.sort(np.bincount(items.ravel()))[::-1] / items.size
    return int(np.searchsorted(np.cumsum(falling_shares), _NEARLY_ALL)) + 1


def layout_agreement(fitted: Map, reference: Map, items: np.ndarray, seed: int) -> float:
    """The share of random triplets that two maps answer alike.

    Only the half that are clearest on the reference count. Such triplets span the layout, which the
    study's own questions need not.
    """
    rows = geometry.random_triplets(len(items), _TEST_TRIPLETS, np.random.default_rng(seed))
    tests = Comparisons(items, rows, np.ones(len(rows)), np.ones(len(rows)))
    expected = reference.separations(tests)
    is_clear = np.abs(expected) >= np.median(np.abs(expected))
    agrees = geometry.correct(fitted.separations(tests) * expected)
    return float(agrees[is_clear].mean())
