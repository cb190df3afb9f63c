"""The best accuracy that any model could reach, judged from repeated questions.

If the answers to a question have the chances p, its ceiling is the largest of them. The votes bound
that both ways:

- From below, by how often an answer is the majority of the others, as that is a real way to
  predict it.
- From above, by the majority's own share, which counts each answer for itself.
- From above again, by how often two answers agree, A = sum p^2. Of K chances, none is above
  (1 + sqrt((K - 1)(K A - 1))) / K.

The interval is these bounds, each widened by its sampling error. The estimate lies between them,
where the likeliest spread of easy and hard questions puts it.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np
from scipy import special, stats

LEVEL = 0.95
FEWEST_QUESTIONS = 20
FEWEST_REPEATS = 50
MOST_OUTCOMES = 30

# The estimate averages over these spreads of the outcomes' scores, and over these lapses. Each
# lapse has a weight, which says how likely it is beforehand.
_SPREADS = np.geomspace(0.1, 40, 48)
_LAPSE_WEIGHTS = {0.0: 8, 0.03: 4, 0.1: 2, 0.2: 1, 0.4: 0.5}
_N_SCORE_DRAWS = 240


@dataclass(frozen=True)
class NoiseCeiling:
    """How often a model that knew each repeated question's likeliest answer would be right.

    Attributes
    ----------
    estimate : float
    low, high : float
        An interval that covers the ceiling with a chance of at least ``level``. It allows for
        sampling error, and for what few answers to a question leave open, which more questions
        cannot settle.
    agreement : float
        How often two answers to one question agree. No answer is compared with itself.
    n_questions : int
        How many questions were asked more than once.
    level : float

    Examples
    --------
    >>> import poe
    >>> answers = poe.datasets.simulate_answers(range(8), 400, noise=0.5, random_state=0)
    >>> ceiling = poe.audit(answers, n_components=1).noise_ceiling
    >>> bool(0.5 < ceiling.low <= ceiling.estimate <= ceiling.high)
    True
    """

    estimate: float
    low: float
    high: float
    agreement: float
    n_questions: int
    level: float = LEVEL

    def given_reached(self, accuracy: float, standard_error: float) -> "NoiseCeiling":
        """Internal. A map's held-out accuracy is one more bound from below."""
        least_reached = accuracy - stats.norm.ppf((1 + self.level) / 2) * standard_error
        low = min(np.fmax(self.low, least_reached), self.high)
        estimate = min(np.fmax(self.estimate, accuracy), self.high)
        return replace(self, estimate=float(estimate), low=float(low))

    def __str__(self) -> str:
        interval = f"{self.level:.0%} interval {self.low:.1%} to {self.high:.1%}"
        return f"about {self.estimate:.1%} ({interval})"


@dataclass(frozen=True, eq=False)
class Votes:
    """The answers to repeated questions.

    Attributes
    ----------
    counts : (questions, most outcomes)
    n_outcomes : (questions,)
        How many answers each question allows.
    units : (2, questions)
        Questions that share a unit are not independent. Each has one unit, given twice, or two.
    """

    counts: np.ndarray
    n_outcomes: np.ndarray
    units: np.ndarray

    @property
    def n_repeats(self) -> float:
        """The answers after each question's first."""
        return self.counts.sum() - len(self.counts)

    @property
    def are_enough(self) -> bool:
        return len(self.counts) >= FEWEST_QUESTIONS and self.n_repeats >= FEWEST_REPEATS

    def mean(self, by_question: np.ndarray) -> float:
        """The mean over the answers, as an accuracy is."""
        return float(self._shares @ by_question)

    def margin(self, by_question: np.ndarray) -> float:
        """How far that mean may be off, at LEVEL."""
        unit_shares = self._by_unit(self._shares)
        n_effective = max(float(unit_shares.sum() ** 2 / np.sum(unit_shares**2)), 2.0)
        deviations = self._by_unit(self._shares * (by_question - self.mean(by_question)))
        # Votes that happen to be all alike show no spread, yet are not certain.
        floor = (len(self.counts) / self.n_repeats) / n_effective**2
        variance = np.sum(deviations**2) * n_effective / (n_effective - 1) + floor
        return float(stats.t.ppf((1 + LEVEL) / 2, n_effective - 1) * np.sqrt(variance))

    @property
    def _shares(self) -> np.ndarray:
        return self.counts.sum(axis=1) / self.counts.sum()

    def _by_unit(self, by_question: np.ndarray) -> np.ndarray:
        """For each unit, the sum over its questions."""
        first, second = self.units
        for_second = by_question * (first != second)
        return np.bincount(np.append(first, second), np.append(by_question, for_second))


def ceiling_of(votes: Votes) -> NoiseCeiling:
    """The ceiling that these votes show. They must be enough."""
    counts = np.sort(votes.counts)[:, ::-1]
    n_answers = counts.sum(axis=1)
    most_outcomes = int(votes.n_outcomes.max())

    # Each of these has a figure for each question.
    lower_bounds = _predicted_by_the_others(counts)
    upper_bounds = counts[:, 0] / n_answers
    agreements = np.sum(counts * (counts - 1), axis=1) / (n_answers * (n_answers - 1))
    expected = np.empty(len(counts))
    for n_outcomes in np.unique(votes.n_outcomes):
        is_of_size = votes.n_outcomes == n_outcomes
        expected[is_of_size] = _expected_ceilings(counts[is_of_size], n_outcomes)

    lower = votes.mean(lower_bounds)
    upper = votes.mean(upper_bounds)
    agreement = votes.mean(agreements)
    chance = votes.mean(1 / votes.n_outcomes)

    low = max(lower - votes.margin(lower_bounds), chance)
    high_by_majority = upper + votes.margin(upper_bounds)
    high_by_agreement = _largest_chance(agreement + votes.margin(agreements), most_outcomes)
    high = max(min(high_by_majority, high_by_agreement, 1.0), low)

    estimate = min(votes.mean(expected), upper, _largest_chance(agreement, most_outcomes))
    estimate = float(np.clip(max(estimate, lower), low, high))
    return NoiseCeiling(estimate, low, high, agreement, n_questions=len(counts))


def _largest_chance(agreement: float, n_outcomes: int) -> float:
    """The most that one outcome's chance can be, if two answers agree this often."""
    return float(1 + np.sqrt((n_outcomes - 1) * max(n_outcomes * agreement - 1, 0))) / n_outcomes


def _predicted_by_the_others(counts: np.ndarray) -> np.ndarray:
    """The share of the answers that are the majority of the others, with ties broken at random.

    Each question's counts are in falling order.
    """
    most = counts[:, 0]
    leads_alone = most > counts[:, 1]
    n_one_behind = np.sum(counts == most[:, None] - 1, axis=1)
    return leads_alone * most / (1 + n_one_behind) / counts.sum(axis=1)


def _expected_ceilings(counts: np.ndarray, n_outcomes: int) -> np.ndarray:
    """Each question's ceiling, given its votes.

    Its chances are taken to be the softmax of normal scores, mixed with a lapse. The spread of the
    scores and the lapse are averaged over, by how likely each makes all the votes.
    """
    patterns, pattern_of_question, frequencies = np.unique(
        counts[:, :n_outcomes], axis=0, return_inverse=True, return_counts=True
    )
    scores = _score_draws(n_outcomes)
    log_posteriors = []
    ceilings = []
    for spread, lapse in itertools.product(_SPREADS, _LAPSE_WEIGHTS):
        chances = lapse / n_outcomes + (1 - lapse) * special.softmax(spread * scores, axis=1)
        log_likelihoods = patterns @ np.log(chances + 1e-300).T
        peaks = log_likelihoods.max(axis=1)
        likelihoods = np.exp(log_likelihoods - peaks[:, None])
        totals = likelihoods.sum(axis=1)
        log_evidence = frequencies @ (peaks + np.log(totals))
        log_posteriors.append(np.log(_LAPSE_WEIGHTS[lapse]) + log_evidence)
        ceilings.append(likelihoods @ chances.max(axis=1) / totals)
    by_pattern = special.softmax(log_posteriors) @ np.array(ceilings)
    return by_pattern[pattern_of_question.ravel()]


def _score_draws(n_outcomes: int) -> np.ndarray:
    """(draws, outcomes): evenly spread normal scores that favour no outcome."""

    def draw(count: int, seed: int) -> np.ndarray:
        return stats.norm.ppf(stats.qmc.Halton(n_outcomes, seed=seed).random(count))

    scores = draw(_N_SCORE_DRAWS, seed=0)
    if n_outcomes <= 3:
        return np.vstack([scores[:, order] for order in itertools.permutations(range(n_outcomes))])
    # There are too many orders to list, so more scores are drawn.
    return np.vstack([scores, draw(8 * _N_SCORE_DRAWS, seed=1)])
