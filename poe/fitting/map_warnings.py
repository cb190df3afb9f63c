"""What a user should be told about a fit before they trust its map."""

from typing import Any

from poe.answers.comparisons import Comparisons
from poe.answers.coverage import connected_groups
from poe.answers.series import find_series
from poe.answers.splitting import FEWEST_QUESTIONS
from poe.support.advice import advice
from poe.support.checks import counted, listing

_ANOTHER_MAP = 0.1  # The Procrustes distance past which two maps tell different stories.
_TOO_FEW = f"There are too few answers to hold any out: that takes {FEWEST_QUESTIONS} trials on different questions."
NOT_CALIBRATED = f"{_TOO_FEW} So these probabilities are not calibrated."


def group_warnings(answers: Comparisons) -> list[str]:
    """Empty if answers connect all the items."""
    groups, messages = connected_groups(answers), []
    joined, alone = (
        [group for group in groups if len(group) > 1],
        [group[0] for group in groups if len(group) == 1],
    )
    if len(joined) > 1:
        messages.append(
            f"The items fall into {len(joined):,} groups that no answer connects, so distances between groups mean "
            f"nothing. The smallest holds {listing(joined[-1])}. Ask questions that span the groups."
        )
    if alone:
        messages.append(
            f"No answer names {counted(alone, 'item')}, whose place means nothing: {listing(alone)}."
        )
    return messages


def structure_warnings(has_structure: bool | None) -> list[str]:
    """Empty if held-out answers show structure."""
    if has_structure is None:
        return [
            f"{_TOO_FEW} Nothing was tuned or calibrated, so do not trust the dimension or the probabilities."
        ]
    if not has_structure:
        return [
            "The answers show no structure: held-out ones are not predicted clearly better than by chance, "
            "so do not trust the map. They may be noise, or too few."
        ]
    return []


def map_warnings(model: Any, answers: Comparisons) -> list[str]:
    """For an OrdinalEmbedding and the answers that it was fitted to."""
    messages = structure_warnings(model.has_structure_)
    are_linked = (
        sum(len(group) > 1 for group in connected_groups(answers)) <= 1
    )  # Otherwise restarts must differ.
    if (
        are_linked
        and model.has_structure_ is not False
        and (model.restart_distance_ or 0) > _ANOTHER_MAP
    ):
        remedy = "Trust neighbours more than the layout, or collect more answers."
        if model.n_components_ == 1:
            remedy = "The answers leave the order of the items open. Check that it is the one you expect."
        messages.append(
            "Restarts found different maps that fit equally well (Procrustes distance "
            f"{model.restart_distance_:.2f}). {remedy}"
        )
    if (series := find_series(answers)) and model.n_components_ > 1:
        messages.append(
            advice(
                "The design takes an order of the items for granted, as MLDS does, and cannot tell a second dimension "
                "from a fold in the first. Use one dimension, or {method=mlds}."
            )
        )
    elif series and not series.is_given:
        messages.append(
            "The order of the items is open. The design takes one for granted, as MLDS does, but the ids do not "
            "follow it, and a folded scale may fit as well. This scale starts from an order guessed from which "
            "pairs were shown. Number the stimuli in their physical order."
        )
    return messages
