"""The one accuracy that a reader is given: on new answers, beside guessing."""

from typing import NamedTuple

from poe.answers.comparisons import Comparisons
from poe.fitting.held_out import Summary
from poe.support.checks import describe_chance

# Below this chance of guessing a whole answer, accuracy on whole answers says little.
_HOPELESS_CHANCE = 0.001
_Z = 1.96  # The standard errors on each side of a 95% interval.


class Accuracy(NamedTuple):
    """The share of new answers that a map predicts, and the share that guessing gets.

    An answer is to a whole question. Only if ``is_by_row`` is it one comparison of two pairs.
    """

    share: float
    standard_error: float
    chance: float
    is_by_row: bool

    @classmethod
    def of(cls, held_out: Summary, answers: Comparisons) -> "Accuracy":
        if is_scored_by_row(answers, held_out.chance):
            return cls(held_out.accuracy, held_out.standard_error, chance=0.5, is_by_row=True)
        return cls(
            held_out.question_accuracy,
            held_out.question_standard_error,
            held_out.chance,
            is_by_row=False,
        )

    @property
    def unit(self) -> str:
        return "comparisons" if self.is_by_row else "answers"

    @property
    def margin(self) -> float:
        """Half the width of the 95% interval."""
        return _Z * self.standard_error

    def in_words(self, subject: str = "It") -> str:
        return (
            f"{subject} predicts {self.share:.1%} of new {self.unit}, "
            f"where guessing gets {describe_chance(self.chance)}."
        )


def is_scored_by_row(answers: Comparisons, chance: float) -> bool:
    """A long ranking is almost never wholly right, and a rating is scored against another."""
    return bool(chance < _HOPELESS_CHANCE or answers.has_ratings)
