"""The one piece of advice on collecting answers. Nothing else in a report gives any."""

from enum import IntEnum, auto
from typing import NamedTuple

from poe.study.trust.audit_result import Audit, are_many

_WORTHWHILE = 0.01  # The gain in accuracy, from four times the answers.


class Need(IntEnum):
    """What the tests of a map show it to lack. A later one is the more pressing."""

    NOTHING = auto()
    PRECISION = auto()
    RATERS = auto()
    STRUCTURE = auto()


class AdvisedMap(NamedTuple):
    """The map that the advice is for.

    Attributes
    ----------
    is_local
        Whether its questions are mostly about neighbours.
    has_features
        Features link items that the questions do not.
    has_own_curve
        If not, the audit's learning curve is that of the default fit, without features.
    """

    is_local: bool
    has_features: bool = False
    has_own_curve: bool = True


def advise_on_audit(audit: Audit) -> str:
    """From what the audit alone shows, without the tests of a fitted map."""
    subject = AdvisedMap(is_local=audit.design is not None and audit.design.is_local)
    if not audit.has_structure:
        return advise(audit, Need.STRUCTURE, subject)
    need = Need.PRECISION if are_many(audit.thin_items, audit) else Need.NOTHING
    return advise(audit, need, subject)


def advise(audit: Audit, need: Need, subject: AdvisedMap) -> str:
    """The most useful step."""
    if audit.copies:
        return "Remove the copies, and fit again."
    if audit.has_structure is None:
        return "Ask more raters." if audit.is_complete else "Collect more answers."
    if need is Need.STRUCTURE:
        more = "ask more raters" if audit.is_complete else "collect several times as many answers"
        return f"Check the task and how the file was read. If both are right, {more}."

    design = None if subject.has_features or audit.is_complete else audit.design
    if audit.has_unlinked_groups and not subject.has_features:
        return "Ask questions that span the groups."
    if design and design.leaves_the_map_open:
        return design.remedy
    if audit.busy_rater is not None:
        return "Collect more answers from the other raters."
    if need is Need.RATERS:
        return "Ask more raters."

    gain = _forecast_gain(audit)
    is_open = audit.design is not None and audit.design.leaves_the_map_open
    lacks_long_distances = (subject.is_local or is_open) and not audit.is_complete
    if lacks_long_distances:
        step = "Ask more, also about items drawn at random"
    elif audit.is_complete:
        step = "Give the same questions to more raters"
    else:
        step = "Collect more with poe-embed ask"

    if gain is not None and gain >= _WORTHWHILE:
        if not subject.has_own_curve:
            return f"{step}."
        return f"{step}: four times the answers would add about {100 * gain:.1f} points."
    if lacks_long_distances:
        return f"{step}, to fix the long distances."
    if need is Need.PRECISION:
        return f"{step}, to place the items better."
    if gain is None:
        return "Whether more answers would help is not known."
    forecast = "four times as many would add less than a point"
    if subject.has_own_curve:
        return f"You have enough answers: {forecast}."
    other = "a map without features" if subject.has_features else "the default fit"
    return f"You seem to have enough answers: {forecast} to {other}."


def _forecast_gain(audit: Audit) -> float | None:
    """None without a forecast, or if whole answers are too seldom right to show a gain."""
    curve = audit.learning_curve
    if curve is None or not curve["forecast"].any():
        return None
    forecast = curve["accuracy"][curve["forecast"]]
    is_by_row = audit.held_out is not None and audit.held_out.is_by_row
    if is_by_row and forecast.iloc[0] < 0.5:
        return None
    return float(forecast.iloc[-1] - forecast.iloc[0])
