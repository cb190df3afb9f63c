"""Choose the dimension, in one way for studies of every size.

Few dimensions trap a random start. So the search widens a map until that no longer helps, and then projects it down.
"""

import math
from dataclasses import replace

from poe.direct import layout
from poe.direct.search import Search
from poe.fitting.held_out import Scores
from poe.fitting.tuning import best_of, simplest
from poe.likelihood.objective import Setting

DIMENSIONS = (*range(1, 13), 16, 24, 32)
_DOUBLINGS = (4, 8, 16)
_HOPELESS = 1.25  # No tuning makes up for a log loss that is this many times the best.
_CLOSE = 1.01  # A log loss within this factor of the chosen one may owe the difference to its penalty alone.
_BENDS = 3  # Up to this dimension, a wrong noise law can be mistaken for another axis.


def over_dimensions(search: Search, widest: list[Scores]) -> tuple[Scores, list[Scores]]:
    """The smallest dimension that predicts as well as any, and the best candidate of each that was tried."""
    allowed = [dimension for dimension in DIMENSIONS if dimension < search.n_items]
    found = _project(search, widest[0]) + widest[1:]
    # The noise is learnt where the fit is best. With axes to spare, a low power would win just by damping them.
    best = found.index(best_of(found))
    found[best] = search.with_best_alpha(found[best])
    if (better := search.with_best_noise(found[best])) is not found[best]:
        first = next(
            place
            for place, each in enumerate(found)
            if each.log_loss < _HOPELESS * found[best].log_loss
        )
        again = _project(search, search.with_best_alpha(better), found[first].setting.dimension)
        by_dimension = {each.setting.dimension: each for each in again}
        found = [by_dimension.get(each.setting.dimension, each).or_better(each) for each in found]
    for dimension in [
        each for each in allowed if each > max(found[-1].setting.dimension, _DOUBLINGS[-1])
    ]:
        if _least(found) == len(found) - 1:
            found.append(search.moved(found[-1], dimension=dimension))
    # Fewer dimensions need less of a penalty, so each gets its own before it is ruled out.
    tuned = {best}
    while True:
        chosen = _least(found)
        pending = [
            place
            for place in range(chosen, -1, -1)
            if place not in tuned and _may_win(found, place, chosen)
        ]
        if not pending:
            break
        for place in pending:
            tune = (
                search.tuned if found[place].setting.dimension <= _BENDS else search.with_best_alpha
            )
            found[place] = tune(found[place])
        tuned.update(pending)
    if layout.is_local(search, found[chosen]) and (flat := layout.at_the_bend(search, found)):
        return flat, [
            flat if each.setting.dimension == flat.setting.dimension else each for each in found
        ]
    return found[chosen], found


def _may_win(found: list[Scores], place: int, chosen: int) -> bool:
    """Whether tuning could make a candidate as good as the chosen one. The fewest dimensions gain the most from it."""
    ratio = found[place].log_loss / found[chosen].log_loss
    is_close = ratio < _CLOSE and found[place].setting.dimension <= _BENDS
    return is_close or (place >= chosen - 1 and ratio < _HOPELESS)


def range_of_equals(chosen: Scores, tried: list[Scores]) -> tuple[int, int]:
    """The fewest and the most dimensions that predict as well as the best, or that were chosen."""
    best = best_of(tried)
    equals = [
        each.setting.dimension for each in tried if each is chosen or each.no_worse_than(best)
    ]
    return min(equals), max(equals)


def widen(search: Search, setting: Setting) -> list[Scores]:
    """Double the dimension until half as many predict as well, or up to 16 if none has shown any structure.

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
        narrow, wide = wide, _afresh(search, wide.setting, min(dimension, most), setting.alpha)
    return [wide]


def _widen_very_large(search: Search, setting: Setting, most: int) -> list[Scores]:
    """It starts wider, and shows a few spare axes so clearly that three quarters as many will do for the test."""
    first, last = _DOUBLINGS[-2:]
    wide = _afresh(search, setting, min(first, most))
    if wide.setting.dimension == most:
        return [wide]
    narrow = search.moved(wide, dimension=3 * first // 4)
    if _suffices(narrow, wide):
        return [narrow, wide]
    return [_afresh(search, wide.setting, min(last, most), setting.alpha)]


def _suffices(narrow: Scores, wide: Scores) -> bool:
    return narrow.no_worse_than(wide) and narrow.has_structure


def _afresh(
    search: Search, setting: Setting, dimension: int, most_alpha: float = math.inf
) -> Scores:
    """New axes are slow to grow in a fitted map, as are those that a strong penalty has flattened."""
    start = replace(setting, dimension=dimension, alpha=min(setting.alpha, most_alpha))
    return search.with_best_alpha(search.first(start))


def _project(search: Search, wide: Scores, fewest: int = 1) -> list[Scores]:
    """A candidate of each dimension from ``fewest`` to that of ``wide``, each started from the next one's axes.

    A very large study goes no lower than the first that is hopeless.
    """
    found = [wide]
    for dimension in [each for each in DIMENSIONS[::-1] if fewest <= each < wide.setting.dimension]:
        found.insert(0, search.moved(found[0], dimension=dimension))
        if (
            search.is_very_large
            and fewest == 1
            and found[0].log_loss >= _HOPELESS * best_of(found).log_loss
        ):
            break
    return found


def _least(found: list[Scores]) -> int:
    """The place of the first candidate that predicts as well as the best.

    Under a prior from features, an axis that the answers cannot vouch for is still right more often than not. With few
    answers, dropping those costs a point of accuracy, so there it takes the best itself.
    """
    best = best_of(found)
    return found.index(best if best.setting.prior else simplest(found))
