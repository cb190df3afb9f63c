"""Where the questions are about neighbours, choose among maps that predict them alike by what that does to the layout.

Spare axes let a flat map curl, and a strong penalty lets it twist. Both draw distant items together, and predict local
questions as well or slightly better. So no held-out question shows the harm.
"""

from dataclasses import replace

from poe.compute import geometry
from poe.compute.arrays import to_host
from poe.direct import restarts
from poe.direct.search import Search
from poe.fitting.held_out import Scores
from poe.fitting.tuning import simplest
from poe.likelihood.asked_pairs import LOCAL

_SLIGHT = 0.1  # As a share of what the best map gains over guessing.
_SHARP = 3  # At a sharp bend, one axis gains this many times as much as all the later ones.
_SAME_LAYOUT = 0.01  # A Procrustes distance.
_LOOSER = (1 / 64, 1 / 16, 1 / 4, 1)  # Factors of alpha.


def is_local(search: Search, candidate: Scores) -> bool:
    """Whether its map puts the asked pairs much closer than others."""
    return search.training[0].asked.closeness(candidate.points[0]) < LOCAL


def at_the_bend(search: Search, found: list[Scores]) -> Scores | None:
    """Of one candidate for each dimension, the first at which the log loss bends sharply and becomes nearly flat.

    A map that was projected down from a curled one can be stuck in a fold, and so put the bend one dimension late.
    """
    log_losses = [search.folds.log_loss_of_guessing] + [each.log_loss for each in found]
    best = min(log_losses)
    slight = _SLIGHT * (log_losses[0] - best)

    def is_bend(place: int, candidate: Scores, leeway: float = 1) -> bool:
        gain, left = log_losses[place] - candidate.log_loss, candidate.log_loss - best
        return left < leeway * min(slight, gain / _SHARP)

    for place, candidate in enumerate(found):
        is_worth_tuning = log_losses[place] - candidate.log_loss >= slight and is_bend(
            place, candidate, leeway=2
        )
        if is_worth_tuning and is_bend(place, tuned := search.tuned(candidate)):
            if place and is_bend(place - 1, lower := unfolded(search, found[place - 1])):
                return unfolded(search, search.tuned(lower))
            return unfolded(search, tuned)
    return None


def unfolded(search: Search, candidate: Scores) -> Scores:
    """The candidate, unless a much weaker penalty predicts better, or gives another layout that predicts as well.

    Those maps start from the graph. Their penalty is then raised for as long as their layout stays.
    """
    if "alpha" not in search.free or search.order is not None:
        return candidate
    weakest, *stronger = (factor * candidate.setting.alpha for factor in _LOOSER)
    setting = replace(candidate.setting, alpha=weakest)
    begin = [
        [
            points,
            *restarts.graph_starts(each, setting),
            *restarts.starts_from_closer_pairs(each, setting),
        ]
        for each, points in zip(search.training, candidate.points)
    ]
    tried = [search.judged(setting, begin, candidate)]
    if _have_one_layout(tried[0], candidate) and candidate.no_worse_than(tried[0]):
        return candidate
    for alpha in stronger:
        raised = search.moved(tried[-1], alpha=alpha)
        if not _have_one_layout(tried[0], raised):
            break
        tried.append(raised)
    return simplest([*tried[::-1], candidate])


def _have_one_layout(one: Scores, other: Scores) -> bool:
    return geometry.procrustes(to_host(one.points[0]), to_host(other.points[0]))[1] < _SAME_LAYOUT
