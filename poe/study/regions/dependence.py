"""Answers that are not independent: those of one rater, if raters differ, or those of one trial."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from poe.answers.questions import Questions, number_labels
from poe.study.regions.precision import Precision

_FEWEST_RATERS = 1.1  # Effective ones: a second rater must give about a twentieth of the answers.
_FEWEST_TRIALS = 10
_OWN_SHARE = 0.5  # Of the excess, what is put where these units differ. Few units miss much, so the rest is spread.
_ENOUGH_SQUARES, _MOST_PROBES = 20_000, 40


def independent_units(
    questions: Questions, has_trials: bool, fewest_raters: float = _FEWEST_RATERS
) -> tuple[str, int]:
    """What can be taken for a sample of others like it, "rater", "trial" or "row", and how many there are."""
    if questions.n_effective_raters >= fewest_raters:
        return "rater", len(pd.unique(questions.raters))
    n_trials = questions.n_acts if questions.acts is None else int(questions.acts.max()) + 1
    has_trials = has_trials or questions.has_inferred_trials
    return (
        ("trial", n_trials)
        if has_trials and n_trials >= _FEWEST_TRIALS
        else ("row", questions.n_asked)
    )


class Dependence(NamedTuple):
    """How much more the gradient of the loss varies among units than independent answers would make it.

    Attributes
    ----------
    seen : float
        The ratio of the two variances, as the fit shows it. It is at least 1.
    units : (q,) numbers, or None if each answer is one
    shares : (units,)
        Of all the answers.
    """

    seen: float = 1.0
    units: np.ndarray | None = None
    shares: np.ndarray = np.ones(1)

    @classmethod
    def measure(cls, precision: Precision, by: str, rng: np.random.Generator) -> "Dependence":
        """Give each unit's gradient a random sign, and then each answer's, and compare the sizes of the two sums."""
        information, questions = precision.information, precision.information.questions
        units = (
            number_labels(questions.raters)
            if by == "rater" and questions.raters is not None
            else questions.acts
        )
        if units is None or by == "row":
            return cls()
        found = cls(1.0, units, np.bincount(units, questions.counts) / questions.counts.sum())
        of_one = 1 / np.sqrt(questions.counts) if questions.are_counts else 1.0

        def size(factors: np.ndarray) -> float:
            pull = information.gradient(factors)
            return float(np.vdot(pull, precision.locally_solved(pull)))

        probes = range(min(_ENOUGH_SQUARES // information.points.size + 1, _MOST_PROBES))
        together = sum(size(found.signs(rng)[units]) for _ in probes)
        apart = sum(size(rng.choice([-1.0, 1.0], len(units)) * of_one) for _ in probes)
        return found._replace(seen=max(together / (apart + 1e-30), 1.0))

    @property
    def ratio(self) -> float:
        """The true ratio. A fit hides more of a large unit's own view than :meth:`signs` makes up for."""
        if self.seen == 1:
            return 1.0
        squares = self.shares**2
        shown = squares @ ((1 - 2 * self.shares + squares.sum()) / self._others) / squares.sum()
        return 1 + (self.seen - 1) / float(shown)

    @property
    def freedom(self) -> float:
        """The degrees of freedom of a variance, of which only the excess rests on the units (Satterthwaite)."""
        return (
            max(self._n_units - 1, 2) / max(1 - 1 / self.ratio, 1e-3) ** 2
            if self.units is not None
            else 1e6
        )

    def signs(self, rng: np.random.Generator) -> np.ndarray:
        """A random factor for each unit.

        A fit leans towards a unit by that unit's share of the answers, which hides as much of its gradient's variance.
        """
        return rng.choice([-1.0, 1.0], len(self.shares)) / np.sqrt(self._others)

    def widened(self, noise: np.ndarray, of_units: np.ndarray) -> np.ndarray:
        """From a draw for independent answers and a sum over the units with random :meth:`signs`, one for both.

        The second part is raised for very few units, since those may by chance agree on what people mostly differ in.
        """
        excess = self.ratio - 1
        own = _OWN_SHARE * excess / self.seen * (1 + 1 / max(self._n_units - 1, 1)) ** 2
        return np.sqrt(1 + (1 - _OWN_SHARE) * excess) * noise + np.sqrt(own) * of_units

    def pull(self, precision: Precision, rng: np.random.Generator) -> np.ndarray:
        """A draw of the gradient that chance gives, in the answers and in the sample of units."""
        noise = precision.information.noise(rng)
        if self.seen == 1:
            return noise
        return self.widened(noise, precision.information.gradient(self.signs(rng)[self.units]))

    @property
    def _n_units(self) -> float:
        return 1 / float(self.shares @ self.shares)

    @property
    def _others(self) -> np.ndarray:
        return 1 - self.shares.clip(max=0.99)
