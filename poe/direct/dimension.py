"""Choose the dimension, in one way for studies of every size.

Few dimensions trap a random start. So the search widens a map until that no longer helps, and then
projects it down. A *ladder* is a list with one candidate for each dimension, the narrowest first.
"""

import math
from dataclasses import replace
from typing import NamedTuple

from poe.direct import layout
from poe.direct.search import Candidate, Search
from poe.fitting.tuning import best_of, simplest
from poe.likelihood.objective import Setting

DIMENSIONS = (*range(1, 13), 16, 24, 32)
_DOUBLINGS = (4, 8, 16)
_HOPELESS = 1.25  # No tuning makes up for a log loss that is this many times the best.
# A log loss within this factor of the chosen one may owe the difference to its penalty alone.
_CLOSE = 1.01
_BENDS = 3  # Up to this dimension, a wrong noise law can be mistaken for another axis.


class ChosenDimension(NamedTuple):
    """The candidate that was chosen, and the ladder of the best candidates that were tried."""

    chosen: Candidate
    ladder: list[Candidate]

    @classmethod
    def only(cls, candidate: Candidate) -> "ChosenDimension":
        return cls(candidate, [candidate])

    def replaced_by(self, candidate: Candidate) -> "ChosenDimension":
        """With another candidate chosen, which takes the rung of its dimension."""
        dimension = candidate.setting.dimension
        ladder = [
            candidate if rung.setting.dimension == dimension else rung for rung in self.ladder
        ]
        return ChosenDimension(candidate, ladder)

    def range_of_equals(self) -> tuple[int, int]:
        """The fewest and the most dimensions that predict as well as the best, or were chosen."""
        best = best_of(self.ladder)
        equals = [rung for rung in self.ladder if rung is self.chosen or rung.no_worse_than(best)]
        dimensions = [rung.setting.dimension for rung in equals]
        return min(dimensions), max(dimensions)


def over_dimensions(search: Search, widest: list[Candidate]) -> ChosenDimension:
    """The smallest dimension that predicts as well as any, starting from the top of a ladder."""
    ladder = _project(search, widest[0]) + widest[1:]
    # The noise is learnt where the fit is best. With axes to spare, a low power would win just by
    # damping them.
    best_position = ladder.index(best_of(ladder))
    ladder[best_position] = search.with_best_alpha(ladder[best_position])
    _learn_noise(search, ladder, ladder[best_position])
    _extend(search, ladder)
    _tune_rivals(search, ladder, tuned_positions={best_position})

    choice = ChosenDimension(ladder[_position_of_least(ladder)], ladder)
    if layout.is_local(search, choice.chosen):
        flat = layout.at_the_bend(search, ladder)
        if flat is not None:
            return choice.replaced_by(flat)
    return choice


def _learn_noise(search: Search, ladder: list[Candidate], best: Candidate) -> None:
    """If another noise law suits the best candidate, try it on the rungs below that may win."""
    better = search.with_best_noise(best)
    if better is best:
        return
    narrowest = next(rung for rung in ladder if rung.log_loss < _HOPELESS * best.log_loss)
    refitted = _project(search, search.with_best_alpha(better), narrowest.setting.dimension)
    by_dimension = {candidate.setting.dimension: candidate for candidate in refitted}
    for position, rung in enumerate(ladder):
        if rung.setting.dimension in by_dimension:
            ladder[position] = by_dimension[rung.setting.dimension].or_better(rung)


def _extend(search: Search, ladder: list[Candidate]) -> None:
    """Add rungs beyond the last doubling, for as long as the widest is the one to choose."""
    reached = max(ladder[-1].setting.dimension, _DOUBLINGS[-1])
    for dimension in DIMENSIONS:
        is_allowed = reached < dimension < search.n_items
        if is_allowed and _position_of_least(ladder) == len(ladder) - 1:
            ladder.append(search.moved(ladder[-1], dimension=dimension))


def _tune_rivals(search: Search, ladder: list[Candidate], tuned_positions: set[int]) -> None:
    """Fewer dimensions need less of a penalty, so each gets its own before it is ruled out."""
    while True:
        chosen = _position_of_least(ladder)
        pending = [
            position
            for position in range(chosen, -1, -1)
            if position not in tuned_positions and _may_win(ladder, position, chosen)
        ]
        if not pending:
            return
        for position in pending:
            if ladder[position].setting.dimension <= _BENDS:
                ladder[position] = search.tuned(ladder[position])
            else:
                ladder[position] = search.with_best_alpha(ladder[position])
        tuned_positions.update(pending)


def _may_win(ladder: list[Candidate], position: int, chosen: int) -> bool:
    """Whether tuning could make a rung as good as the chosen one. The narrowest gain the most."""
    ratio = ladder[position].log_loss / ladder[chosen].log_loss
    is_close = ratio < _CLOSE and ladder[position].setting.dimension <= _BENDS
    is_neighbour = position >= chosen - 1
    return is_close or (is_neighbour and ratio < _HOPELESS)


def widen(search: Search, setting: Setting) -> list[Candidate]:
    """Double the dimension until half as many predict as well and show structure, or up to 16.

    The widest candidate comes last, after any narrower one that the way down can start from.
    """
    most = max(dimension for dimension in DIMENSIONS if dimension < search.n_items)
    if search.is_very_large:
        return _widen_very_large(search, setting, most)
    first, *others = _DOUBLINGS
    wide = _afresh(search, setting, min(first, most))
    narrow = search.moved(wide, dimension=min(2, most))
    for dimension in others:
        if wide.setting.dimension == most or _suffices(narrow, wide):
            break
        narrow = wide
        wide = _afresh(search, wide.setting, min(dimension, most), most_alpha=setting.alpha)
    return [wide]


def _widen_very_large(search: Search, setting: Setting, most: int) -> list[Candidate]:
    """Start wider, and test against three quarters as many dimensions.

    That will do, since such a study shows a few spare axes clearly.
    """
    first, last = _DOUBLINGS[-2:]
    wide = _afresh(search, setting, min(first, most))
    if wide.setting.dimension == most:
        return [wide]
    narrow = search.moved(wide, dimension=3 * first // 4)
    if _suffices(narrow, wide):
        return [narrow, wide]
    return [_afresh(search, wide.setting, min(last, most), most_alpha=setting.alpha)]


def _suffices(narrow: Candidate, wide: Candidate) -> bool:
    return narrow.no_worse_than(wide) and narrow.has_structure


def _afresh(
    search: Search, setting: Setting, dimension: int, most_alpha: float = math.inf
) -> Candidate:
    """New axes are slow to grow in a fitted map, as are those that a strong penalty flattened."""
    start = replace(setting, dimension=dimension, alpha=min(setting.alpha, most_alpha))
    return search.with_best_alpha(search.first(start))


def _project(search: Search, wide: Candidate, fewest: int = 1) -> list[Candidate]:
    """The ladder from ``fewest`` dimensions up to ``wide``. Each rung starts from the one above.

    A very large study goes no lower than the first rung that is hopeless.
    """
    may_stop_early = search.is_very_large and fewest == 1
    ladder = [wide]
    for dimension in reversed(DIMENSIONS):
        if not fewest <= dimension < wide.setting.dimension:
            continue
        narrower = search.moved(ladder[0], dimension=dimension)
        ladder.insert(0, narrower)
        if may_stop_early and narrower.log_loss >= _HOPELESS * best_of(ladder).log_loss:
            break
    return ladder


def _position_of_least(ladder: list[Candidate]) -> int:
    """The position of the first candidate that predicts as well as the best.

    Under a prior from features, an axis that the answers cannot vouch for is still right more
    often than not. With few answers, dropping those costs a point of accuracy. So there the best
    itself is taken.
    """
    best = best_of(ladder)
    return ladder.index(best if best.setting.prior else simplest(ladder))
