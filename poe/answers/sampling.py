"""What a user is told when a result rests on a sample of the rows that ratings or labels imply."""

from dataclasses import dataclass

from poe.support.advice import advice, worded
from poe.support.notice import Notice


@dataclass(frozen=True)
class RowsSampled(Notice):
    """So many rows were drawn, of so many. A part of the study, such as a fold, has the same."""

    n_drawn: int
    n_implied: int

    def _account(self, source: str) -> str:
        return (
            f"The {source} imply {self.n_implied:,} comparisons, and this result rests on "
            f"{self.n_drawn:,} of them, drawn at random. Any count of constraints, or share of "
            "margins met, is of that sample alone."
        )


class RatingsSampled(RowsSampled):
    @property
    def text(self) -> str:
        remedy = advice(" With its default loss, {method=ordinal} fits every rating.")
        return self._account("ratings") + remedy


class LabelsSampled(RowsSampled):
    @property
    def text(self) -> str:
        remedy = worded(" Comparisons.from_taxonomy keeps them all with max_rows=None.", "")
        return self._account("labels") + remedy
