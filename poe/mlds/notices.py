"""What a user should be told about a difference scale."""

from dataclasses import dataclass

from poe.mlds.bootstrap import STEP_SPREAD
from poe.support.advice import advice
from poe.support.checks import counted, listing
from poe.support.notice import Notice


@dataclass(frozen=True)
class Separated(Notice):
    """``raters`` is empty if it holds for the pooled answers."""

    raters: list[object]

    @property
    def text(self) -> str:
        answers = f"The answers of {listing(self.raters)}" if self.raters else "The answers"
        return (
            f"{answers} are perfectly consistent, at least over part of the scale, so the "
            "likelihood has no maximum. A prior on each step (standard deviation "
            f"{STEP_SPREAD:g}) keeps the scale finite. Its length, sigma and the intervals depend "
            "on that prior, and so does its shape in part. Collect more answers, or use closer "
            "levels."
        )


class ScaleDoesNotRise(Notice):
    text = (
        "The scale does not rise from the first level to the last, so there is no sigma or "
        "standard scale. The responses may be coded the other way round, be all the same, or be "
        "guesses."
    )


@dataclass(frozen=True)
class PairsOverlap(Notice):
    share: float

    @property
    def text(self) -> str:
        return (
            f"The order of the ids was taken for the physical order, but in {self.share:.0%} of "
            "the questions the two pairs overlap in it, which MLDS's design avoids. "
        ) + advice("If it is the right order, give it with {levels}.")


@dataclass(frozen=True)
class TiesLeftOut(Notice):
    n_ties: int

    @property
    def text(self) -> str:
        return f"Difference scaling leaves out {counted(self.n_ties, 'undecided answer')}."


@dataclass(frozen=True)
class RatersWithoutScale(Notice):
    raters: list[object]

    @property
    def text(self) -> str:
        return (
            f"There is no separate scale for {listing(self.raters)}, whose questions miss a level "
            "or are too few to fix them all. Their answers count in the pooled scale."
        )
