"""Answers that are not independent: those of one rater, if raters differ, or those of one trial."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from poe.answers.questions import Questions, number_labels
from poe.study.regions.precision import Precision

_FEWEST_RATERS = 1.1  # Effective ones: a second rater must give about a twentieth of the answers.
_FEWEST_TRIALS = 10
# This share of the excess variance is put where these units differ. Few units miss much of what
# others would differ in, so the rest is spread over the whole map.
_SHARE_WHERE_SEEN = 0.5
_ENOUGH_SQUARES = 20_000  # Probes times coordinates.
_MOST_PROBES = 40
COUNTLESS = 1e6  # Stands for infinitely many units or degrees of freedom.


class SamplingUnits(NamedTuple):
    """What can be taken for a sample of others like it, and how many of those there are."""

    by: str  # "rater", "trial" or "row".
    number: int


def independent_units(
    questions: Questions, has_trials: bool, fewest_raters: float = _FEWEST_RATERS
) -> SamplingUnits:
    """The largest kind of unit of which there are enough."""
    if questions.n_effective_raters >= fewest_raters:
        return SamplingUnits("rater", len(pd.unique(questions.raters)))
    n_trials = questions.n_acts if questions.acts is None else int(questions.acts.max()) + 1
    if (has_trials or questions.has_inferred_trials) and n_trials >= _FEWEST_TRIALS:
        return SamplingUnits("trial", n_trials)
    return SamplingUnits("row", questions.n_asked)


class Dependence(NamedTuple):
    """How much more the loss's gradient varies among units than independent answers would make it.

    Attributes
    ----------
    seen : float
        The ratio of the two variances, as the fit shows it. It is at least 1.
    units : (questions,), or None if each answer is a unit
        The number of each question's unit.
    shares : (units,)
        Each unit's share of all the answers.
    """

    seen: float = 1.0
    units: np.ndarray | None = None
    shares: np.ndarray = np.ones(1)

    @classmethod
    def measure(cls, precision: Precision, by: str, rng: np.random.Generator) -> "Dependence":
        """Sum the gradients with a random sign for each unit, and then for each answer.

        The ratio of the squared sizes of those two sums is what is seen.
        """
        information = precision.information
        questions = information.questions
        if by == "rater" and questions.raters is not None:
            units = number_labels(questions.raters)
        elif by != "row" and questions.acts is not None:
            units = questions.acts
        else:
            return cls()
        shares = np.bincount(units, questions.counts) / questions.counts.sum()
        independent = cls(1.0, units, shares)
        # The c answers of a counted question would each have a sign of their own.
        per_answer = 1 / np.sqrt(questions.counts) if questions.are_counts else 1.0

        def squared_size(signs: np.ndarray) -> float:
            pull = information.gradient(signs)
            return float(np.vdot(pull, precision.locally_solved(pull)))

        probes = range(min(_ENOUGH_SQUARES // information.points.size + 1, _MOST_PROBES))
        together = sum(squared_size(independent.signs(rng)[units]) for _ in probes)
        apart = sum(squared_size(rng.choice([-1.0, 1.0], len(units)) * per_answer) for _ in probes)
        return cls(max(together / (apart + 1e-30), 1.0), units, shares)

    @property
    def ratio(self) -> float:
        """The true ratio of the variances.

        A fit hides more of a large unit's own opinion than :meth:`signs` makes up for.
        """
        if self.seen == 1:
            return 1.0
        squares = self.shares**2
        shown_by_unit = (1 - 2 * self.shares + squares.sum()) / self._shares_of_others
        shown = squares @ shown_by_unit / squares.sum()
        return 1 + (self.seen - 1) / float(shown)

    @property
    def freedom(self) -> float:
        """Satterthwaite's degrees of freedom of a variance whose excess alone rests on units."""
        if self.units is None:
            return COUNTLESS
        share_in_excess = max(1 - 1 / self.ratio, 1e-3)
        return max(self._n_effective_units - 1, 2) / share_in_excess**2

    def signs(self, rng: np.random.Generator) -> np.ndarray:
        """A random multiplier for each unit.

        A fit leans towards a unit by that unit's share of the answers, which hides as much of its
        gradient's variance.
        """
        return rng.choice([-1.0, 1.0], len(self.shares)) / np.sqrt(self._shares_of_others)

    def widened(self, noise: np.ndarray, of_units: np.ndarray) -> np.ndarray:
        """Join a draw for independent answers and a sum over the units with random :meth:`signs`.

        The second part is raised for very few units, since those may by chance agree on what people
        mostly differ in.
        """
        excess = self.ratio - 1
        for_few_units = (1 + 1 / max(self._n_effective_units - 1, 1)) ** 2
        where_seen = _SHARE_WHERE_SEEN * excess / self.seen * for_few_units
        everywhere = 1 + (1 - _SHARE_WHERE_SEEN) * excess
        return np.sqrt(everywhere) * noise + np.sqrt(where_seen) * of_units

    def pull(self, precision: Precision, rng: np.random.Generator) -> np.ndarray:
        """A draw of the gradient that chance gives, in the answers and in the sample of units."""
        noise = precision.information.noise(rng)
        if self.seen == 1:
            return noise
        of_units = precision.information.gradient(self.signs(rng)[self.units])
        return self.widened(noise, of_units)

    @property
    def _n_effective_units(self) -> float:
        return 1 / float(self.shares @ self.shares)

    @property
    def _shares_of_others(self) -> np.ndarray:
        return 1 - self.shares.clip(max=0.99)
