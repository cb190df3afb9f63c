"""The best accuracy that any model could reach, judged from repeated questions.

If the answers to a question have the chances p, its ceiling is the largest of them. The votes bound that both ways:

- From below, by how often an answer is the majority of the others, as that is a real way to predict it.
- From above, by the majority's own share, which counts each answer for itself.
- From above again, by how often two answers agree, A = sum p^2. Of K chances, none is above
  (1 + sqrt((K - 1)(K A - 1))) / K.

The interval is these bounds, each widened by its sampling error. The estimate lies between them, where the likeliest
spread of easy and hard questions puts it.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np
from scipy import special, stats

LEVEL = 0.95
FEWEST_QUESTIONS, FEWEST_REPEATS = 20, 50
MOST_OUTCOMES = 30
_SPREADS = np.geomspace(0.1, 40, 48)
_LAPSES = {0.0: 8, 0.03: 4, 0.1: 2, 0.2: 1, 0.4: 0.5}  # And how likely each is beforehand.
_N_CHANCES = 240


@dataclass(frozen=True)
class NoiseCeiling:
    """How often a model that knew every question's likeliest answer would be right, on the repeated questions.

    Attributes
    ----------
    estimate : float
    low, high : float
        An interval that covers the ceiling with a chance of at least ``level``. It allows for sampling error, and for
        what few answers to a question leave open, which more questions cannot settle.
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
        least = accuracy - stats.norm.ppf((1 + self.level) / 2) * standard_error
        low, estimate = (
            min(np.fmax(*both), self.high)
            for both in ((self.low, least), (self.estimate, accuracy))
        )
        return replace(self, estimate=float(estimate), low=float(low))

    def __str__(self) -> str:
        return f"about {self.estimate:.1%} ({self.level:.0%} interval {self.low:.1%} to {self.high:.1%})"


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
    def are_enough(self) -> bool:
        return (
            len(self.counts) >= FEWEST_QUESTIONS
            and self.counts.sum() - len(self.counts) >= FEWEST_REPEATS
        )

    def mean(self, values: np.ndarray) -> tuple[float, float]:
        """Over the answers, as an accuracy is, and how far that may be off at LEVEL."""
        shares = self.counts.sum(axis=1) / self.counts.sum()
        mean, (first, second) = float(shares @ values), self.units

        def by_unit(terms: np.ndarray) -> np.ndarray:
            return np.bincount(
                np.append(first, second), np.append(terms, terms * (first != second))
            )

        size = max(float(by_unit(shares).sum() ** 2 / np.sum(by_unit(shares) ** 2)), 2.0)
        # Votes that happen to be all alike show no spread, yet are not certain.
        least = (len(self.counts) / (self.counts.sum() - len(self.counts))) / size**2
        variance = np.sum(by_unit(shares * (values - mean)) ** 2) * size / (size - 1) + least
        return mean, float(stats.t.ppf((1 + LEVEL) / 2, size - 1) * np.sqrt(variance))


def ceiling_of(votes: Votes) -> NoiseCeiling:
    """From enough votes."""
    counts, most = np.sort(votes.counts)[:, ::-1], int(votes.n_outcomes.max())
    asked = counts.sum(axis=1)
    agreement, agreement_margin = votes.mean(
        np.sum(counts * (counts - 1), axis=1) / (asked * (asked - 1))
    )
    lower, lower_margin = votes.mean(_predicted_by_the_others(counts))
    upper, upper_margin = votes.mean(counts[:, 0] / asked)
    chance = votes.mean(1 / votes.n_outcomes)[0]

    def allowed_by(agreement: float) -> float:
        return float(1 + np.sqrt((most - 1) * max(most * agreement - 1, 0))) / most

    expected = np.empty(len(counts))
    for size in np.unique(votes.n_outcomes):
        expected[votes.n_outcomes == size] = _expected_ceilings(
            counts[votes.n_outcomes == size], size
        )
    low = max(lower - lower_margin, chance)
    high = max(min(upper + upper_margin, allowed_by(agreement + agreement_margin), 1.0), low)
    estimate = max(min(votes.mean(expected)[0], upper, allowed_by(agreement)), lower)
    return NoiseCeiling(float(np.clip(estimate, low, high)), low, high, agreement, len(counts))


def _predicted_by_the_others(counts: np.ndarray) -> np.ndarray:
    """The share of the answers that are the majority of the others, with ties broken at random. Counts are falling."""
    lead, is_alone = counts[:, 0], counts[:, 0] > counts[:, 1]
    return is_alone * lead / (1 + np.sum(counts == lead[:, None] - 1, axis=1)) / counts.sum(axis=1)


def _expected_ceilings(counts: np.ndarray, size: int) -> np.ndarray:
    """Each question's ceiling given its votes, if chances are the softmax of normal scores, mixed with a lapse.

    The spread and the lapse are averaged over, by how likely each makes all the votes.
    """
    patterns, pattern, times = np.unique(
        counts[:, :size], axis=0, return_inverse=True, return_counts=True
    )
    scores = stats.norm.ppf(stats.qmc.Halton(size, seed=0).random(_N_CHANCES))
    if size <= 3:
        scores = np.vstack([scores[:, order] for order in itertools.permutations(range(size))])
    else:  # There are too many orders to list, so more scores are drawn.
        scores = np.vstack(
            [scores, stats.norm.ppf(stats.qmc.Halton(size, seed=1).random(8 * _N_CHANCES))]
        )
    evidence, ceilings = [], []
    for spread, lapse in itertools.product(_SPREADS, _LAPSES):
        chances = lapse / size + (1 - lapse) * special.softmax(spread * scores, axis=1)
        logs = patterns @ np.log(chances + 1e-300).T
        likelihoods = np.exp(logs - logs.max(axis=1, keepdims=True))
        evidence.append(
            np.log(_LAPSES[lapse]) + times @ (logs.max(axis=1) + np.log(likelihoods.sum(axis=1)))
        )
        ceilings.append(likelihoods @ chances.max(axis=1) / likelihoods.sum(axis=1))
    return (special.softmax(evidence) @ np.array(ceilings))[pattern.ravel()]
