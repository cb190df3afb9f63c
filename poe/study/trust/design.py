"""Can a study's questions fix a map? Plant points, answer those questions from them, fit, and compare with the points.

Held-out accuracy cannot tell, since held-out questions have the same gaps as the others.
"""

import logging
from typing import Any, NamedTuple

import numpy as np

from poe.answers.comparisons import Comparisons
from poe.answers.coverage import appearances, compact
from poe.answers.questions import TWO_WAY, Block, Questions
from poe.answers.series import find_series
from poe.compute import geometry
from poe.compute.workers import run_jobs
from poe.direct import restarts
from poe.direct.estimator import OrdinalEmbedding
from poe.fitting.accessors import map_of, recipe_of
from poe.fitting.map import Map
from poe.likelihood.asked_pairs import LOCAL, AskedPairs
from poe.likelihood.noise import USUAL_DISTANCE, PowerLaw
from poe.likelihood.objective import Setting
from poe.likelihood.observations import Observations

log = logging.getLogger(__name__)
MOST_SHORTFALL = 0.1  # benchmarks/verdict.py has the evidence.
_FEWEST_PLANTINGS, _MOST_PLANTINGS, _BUDGET = 2, 8, 2.0  # The last is in seconds of fitting.
ABOUT_NEIGHBOURS = (
    "The questions are mostly about neighbours, so held-out answers do not test how far apart distant items are. To "
    "fix that too, ask some questions about items drawn at random."
)
_ROWS_EACH = 100  # For each item. More would show no other gaps.
_WIDE = 20.0  # The spread of random points, beside a noise of 1. What is lost is then the fault of the questions.
_MOST = 0.9  # Of the rows.
_TESTS = 10_000
_FEW, _MANY = 0.25, 0.5  # Of the items.


class Design(NamedTuple):
    """How well planted points are recovered, as the share of random triplets on which a map agrees with them.

    Attributes
    ----------
    recovery, recovery_at_random : from the study's own questions, and from as many random ones
    n_anchors, n_choices : the fewest items that have that role in nine tenths of the rows
    n_seldom : the items that are in under a tenth as many rows as the median item
    is_local : whether the questions are mostly about neighbours, so that the fitted map was planted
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

    def in_words(self) -> str:
        figures = (
            f"In a simulation they recover a known map to {self.recovery:.0%}, and as many random questions "
            f"to {self.recovery_at_random:.0%}, where guessing gets 50%."
        )
        if self.leaves_the_map_open:
            return f"The questions cannot fix a map. {figures} {self._what_is_lacking()}"
        return ABOUT_NEIGHBOURS if self.is_local else f"The questions can fix a map. {figures}"

    def _what_is_lacking(self) -> str:
        if self.n_anchors <= min(self.n_choices, _FEW * self.n_items):
            return (
                f"Nearly all have one of only {self.n_anchors:,} of the {self.n_items:,} items as their anchor. "
                "Ask questions with the other items as anchors."
            )
        if self.n_choices <= _FEW * self.n_items:
            return (
                f"Nearly all offer their choices from only {self.n_choices:,} of the {self.n_items:,} items. "
                "Ask questions with the other items as choices."
            )
        if self.n_seldom > MOST_SHORTFALL * self.n_items:
            return f"Hardly any name {self.n_seldom:,} of the {self.n_items:,} items. Ask more about those."
        return "Too few of them span distant parts of the map. Ask questions about items drawn at random from all."


def check_design(
    answers: Comparisons, model: OrdinalEmbedding, n_jobs: int | None, seed: int
) -> Design | None:
    """In the model's dimension. None for a series, whose order the design takes for granted, and if it is needless.

    Questions about neighbours would not have been asked about random points. So for those the fitted map is planted.
    """
    if find_series(answers):
        return None
    asked_about = compact(answers)
    recipe: Any = recipe_of(model)
    rows, n_items = asked_about.quadruplets, len(asked_about.items)
    n_anchors, n_choices = _fewest_in(rows[:, 0]), _fewest_in(rows[:, 1::2])
    asked = AskedPairs.of_questions(asked_about.questions, n_items)
    n_plantings = min(int(_BUDGET / recipe.seconds(answers)), _MOST_PLANTINGS)
    if (
        min(n_anchors, n_choices) > _MANY * n_items and not asked.is_local
    ):  # It is plainly well mixed.
        if not n_plantings:
            return None
        n_plantings = min(n_plantings, _FEWEST_PLANTINGS)
    log.info("Checking whether the questions can fix a map")
    fitted = map_of(model).coordinates(asked_about.items)
    is_local = bool(asked.closeness(fitted) < LOCAL)
    setting = Setting(
        model.n_components_, 0.5 / _WIDE**2, PowerLaw(1.0, USUAL_DISTANCE), penalty="trace"
    )
    if is_local:
        setting = recipe.problem.setting

    def recoveries(rng: np.random.Generator) -> list[float]:
        points = fitted if is_local else rng.normal(0, _WIDE, fitted.shape)
        own = rows[rng.permutation(len(rows))[: _ROWS_EACH * n_items]]
        at_random = geometry.random_triplets(n_items, len(own), rng)
        return [_recovery(points, each, setting, rng) for each in (own, at_random)]

    generators = np.random.default_rng(seed).spawn(max(n_plantings, 1))
    own, at_random = np.mean(
        run_jobs(recoveries, [(each,) for each in generators], n_jobs), axis=0
    ).tolist()
    named = appearances(asked_about)
    n_seldom = int(np.sum(named < np.median(named) / 10))
    return Design(own, at_random, n_items, n_anchors, n_choices, n_seldom, is_local)


def _recovery(
    points: np.ndarray, rows: np.ndarray, setting: Setting, rng: np.random.Generator
) -> float:
    """The answers have the model's own noise, which is logistic in the difference of two scores."""
    squares = np.array(
        [geometry.squared_distances(points, pairs) for pairs in (rows[:, :2], rows[:, 2:])]
    )
    first, second = setting.noise_law.scores(squares)[0]
    holds = first - second + rng.logistic(size=len(rows)) > 0
    answered = np.where(holds[:, None], rows, rows[:, [2, 3, 0, 1]])
    questions = Questions((Block.of_choices(TWO_WAY, answered),), np.ones(len(rows)))
    observations = Observations(questions, len(points), "logistic")
    begin = restarts.usual_starts(observations, setting, 1, rng)
    if (
        setting.is_on_pairs
    ):  # One fit unfolds less well than a search. A wrong map counts only if it fits better.
        begin.append(points)
    found = restarts.roughly(observations, setting, begin)
    tests = geometry.random_triplets(len(points), _TESTS, rng)
    return float(
        geometry.correct(
            geometry.separations(found, tests) * geometry.separations(points, tests)
        ).mean()
    )


def layout_agreement(fitted: Map, reference: Map, items: np.ndarray, seed: int) -> float:
    """The share of random triplets that two maps answer alike, among the half that are clearest on the reference.

    Such triplets span the layout, which the study's own questions need not.
    """
    rows = geometry.random_triplets(len(items), _TESTS, np.random.default_rng(seed))
    tests = Comparisons(items, rows, np.ones(len(rows)), np.ones(len(rows)))
    expected = reference.separations(tests)
    is_clear = np.abs(expected) >= np.median(np.abs(expected))
    return float(geometry.correct(fitted.separations(tests) * expected)[is_clear].mean())


def _fewest_in(items: np.ndarray) -> int:
    shares = np.sort(np.bincount(items.ravel()))[::-1] / items.size
    return int(np.searchsorted(np.cumsum(shares), _MOST)) + 1
