"""The record that every solver returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SolveReport:
    """How a solve went.

    Attributes
    ----------
    solver : str
    status : str
        ``optimal`` (proved, to the tolerance), ``converged`` (a fit that is not convex),
        ``feasible`` (a construction) or ``stopped`` (short of the tolerance, with a warning).
    objective : float
    bound, gap : float or None
        No solution is better than ``bound``, and ``gap`` is its relative distance from
        ``objective``.
    iterations : int
    seconds : float
    notes : tuple of str
        Anything else that a reader should know, such as an approximation that was used.

    Examples
    --------
    >>> import poe
    >>> poe.POE().fit([("cat", "dog", "car")]).solve_report_.status
    'optimal'
    """

    solver: str
    status: str
    objective: float
    bound: float | None
    gap: float | None
    iterations: int
    seconds: float
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        proof = "" if self.bound is None else f", bound {self.bound:.8g}, gap {self.gap:.1e}"
        work = f"{self.iterations:,} iterations, " if self.iterations else ""
        outcome = f"{self.status}, objective {self.objective:.8g}{proof}"
        head = f"{self.solver}: {outcome} ({work}{self.seconds:.2f} s)."
        return " ".join([head, *self.notes])


def relative_gap(objective: float, bound: float, floor: float = 0.0) -> float:
    return float(abs(objective - bound) / max(abs(objective), abs(bound), floor, 1e-300))
