"""A lead in accuracy with its interval, as it is put in a sentence."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Margin:
    """The ``level`` is that of the test, so the interval holds 0 just if the test is undecided.

    Examples
    --------
    >>> str(Margin.around(0.012, 0.016, level=0.95))
    '1.2 points (95% interval -0.4 to 2.8)'
    """

    lead: float
    low: float
    high: float
    level: float

    @classmethod
    def around(cls, lead: float, half_width: float, *, level: float) -> "Margin":
        return cls(lead, lead - half_width, lead + half_width, level)

    def reversed(self) -> "Margin":
        """As the other side sees it."""
        return Margin(-self.lead, -self.high, -self.low, self.level)

    def __str__(self) -> str:
        ends = f"{100 * self.low:z.1f} to {100 * self.high:z.1f}"
        return f"{100 * self.lead:z.1f} points ({100 * self.level:.3g}% interval {ends})"
