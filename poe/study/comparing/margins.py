"""A lead in accuracy with its interval, as it is put in a sentence."""

from dataclasses import dataclass

_MOST_DECIMALS = 3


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
    level: float = 0.95

    @classmethod
    def around(cls, lead: float, half_width: float, *, level: float) -> "Margin":
        return cls(lead, lead - half_width, lead + half_width, level)

    def reversed(self) -> "Margin":
        """As the other side sees it."""
        return Margin(-self.lead, -self.high, -self.low, self.level)

    @property
    def is_clear(self) -> bool:
        return self.low > 0 or self.high < 0

    def in_points(self, sign: str = "") -> tuple[str, str]:
        """The lead and its interval, in percentage points. ``sign`` is as for ``format``.

        An interval that excludes 0 gets the decimals to show it.
        """
        nearest_end = 100 * min(abs(self.low), abs(self.high))
        decimals = 1
        while self.is_clear and not round(nearest_end, decimals) and decimals < _MOST_DECIMALS:
            decimals += 1
        style = f"{sign}z.{decimals}f"
        lead, low, high = (format(100 * share, style) for share in (self.lead, self.low, self.high))
        return lead, f"{low} to {high}"

    def in_words(self, sign: str = "") -> str:
        lead, interval = self.in_points(sign)
        return f"{lead} points ({100 * self.level:.3g}% interval {interval})"

    def __str__(self) -> str:
        return self.in_words()
