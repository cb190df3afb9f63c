"""Where questions are about neighbours, choose by their layout among maps that predict alike.

Spare axes let a flat map curl, and a strong penalty lets it twist. Both draw distant items
together, and predict local questions as well or slightly better. So no held-out question shows
the harm.
"""

from dataclasses import replace

from poe.direct import restarts
from poe.direct.search import Candidate, Search
from poe.fitting.tuning import simplest
from poe.likelihood.asked_pairs import LOCAL

_SLIGHT = 0.1  # As a share of what the best map gains over guessing.
_SHARP = 3  # At a sharp bend, one axis gains this many times as much as all the later ones.
_UNTUNED_LEEWAY = 2  # Tuning may close so many times the gap that a bend allows.
_SAME_LAYOUT = 0.01  # A Procrustes distance.
_LOOSER = (1 / 64, 1 / 16, 1 / 4, 1)  # Factors of alpha.


def is_local(search: Search, candidate: Candidate) -> bool:
    """Whether its map puts the asked pairs much closer than others."""
    return search.training[0].asked.closeness(candidate.points[0]) < LOCAL


def at_the_bend(search: Search, ladder: list[Candidate]) -> Candidate | None:
    """The first candidate at which the log loss bends sharply and becomes nearly flat, if any.

    ``ladder`` has one candidate for each dimension, the narrowest first.
    """
    # At each position, this has the log loss of the rung below. Under the first rung is guessing.
    loss_below = [search.folds.log_loss_of_guessing] + [rung.log_loss for rung in ladder]
    least_loss = min(loss_below)
    slight = _SLIGHT * (search.folds.log_loss_of_guessing - least_loss)

    def is_bend(position: int, candidate: Candidate, leeway: float = 1) -> bool:
        gain = loss_below[position] - candidate.log_loss
        left_to_gain = candidate.log_loss - least_loss
        return left_to_gain < leeway * min(slight, gain / _SHARP)

    for position, candidate in enumerate(ladder):
        gain = loss_below[position] - candidate.log_loss
        is_worth_tuning = gain >= slight and is_bend(position, candidate, _UNTUNED_LEEWAY)
        if not is_worth_tuning:
            continue
        tuned = search.tuned(candidate)
        if not is_bend(position, tuned):
            continue
        # A map that was projected down from a curled one can be stuck in a fold, and so put the
        # bend one dimension late.
        if position > 0:
            narrower = unfolded(search, ladder[position - 1])
            if is_bend(position - 1, narrower):
                return unfolded(search, search.tuned(narrower))
        return unfolded(search, tuned)
    return None


def unfolded(search: Search, candidate: Candidate) -> Candidate:
    """The candidate, unless a much weaker penalty predicts better, or as well in another layout.

    Those maps start from the graph. Their penalty is then raised for as long as their layout stays.
    """
    if "alpha" not in search.free or search.order is not None:
        return candidate
    weakest_alpha, *stronger_alphas = (factor * candidate.setting.alpha for factor in _LOOSER)
    setting = replace(candidate.setting, alpha=weakest_alpha)
    start_points = []
    for training, points in zip(search.training, candidate.points):
        from_asked_pairs = restarts.graph_starts(training, setting)
        from_closer_pairs = restarts.starts_from_closer_pairs(training, setting)
        start_points.append([points, *from_asked_pairs, *from_closer_pairs])
    loosest = search.judged(setting, start_points, near=candidate)
    if _have_one_layout(loosest, candidate) and candidate.no_worse_than(loosest):
        return candidate

    tried = [loosest]
    for alpha in stronger_alphas:
        raised = search.moved(tried[-1], alpha=alpha)
        if not _have_one_layout(loosest, raised):
            break
        tried.append(raised)
    return simplest([*reversed(tried), candidate])


def _have_one_layout(one: Candidate, other: Candidate) -> bool:
    return restarts.distance_between(one.points[0], other.points[0]) < _SAME_LAYOUT
