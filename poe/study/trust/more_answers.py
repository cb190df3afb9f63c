"""The one piece of advice on collecting answers. Nothing else in a report gives any."""

from enum import IntEnum, auto

from poe.study.trust.audit_result import Audit, are_many

_WORTHWHILE = 0.01  # The gain in accuracy, from four times the answers.


class Need(IntEnum):
    """What the tests of a map show it to lack. A later one is the more pressing."""

    NOTHING = auto()
    PRECISION = auto()
    RATERS = auto()
    STRUCTURE = auto()


def need_of(audit: Audit) -> Need:
    """What the audit alone shows, without the tests of a fitted map."""
    if not audit.has_structure:
        return Need.STRUCTURE
    return Need.PRECISION if are_many(audit.thin_items, audit) else Need.NOTHING


def advise(audit: Audit, need: Need = Need.NOTHING, *, has_features: bool = False) -> str:
    """The most useful step. Features link items that the questions do not."""
    if audit.copies:
        return "Remove the copies, and fit again."
    if audit.has_structure is None:
        return "Ask more raters." if audit.is_complete else "Collect more answers."
    if need is Need.STRUCTURE:
        more = "ask more raters" if audit.is_complete else "collect several times as many answers"
        return f"Check the task and how the file was read. If both are right, {more}."

    design = None if has_features or audit.is_complete else audit.design
    if audit.has_unlinked_groups and not has_features:
        return "Ask questions that span the groups."
    if design and design.leaves_the_map_open:
        return design.remedy
    if audit.busy_rater is not None:
        return "Collect more answers from the other raters."
    if need is Need.RATERS:
        return "Ask more raters."

    gain = _forecast_gain(audit)
    is_local = design is not None and design.is_local
    if is_local:
        step = "Ask more, also about items drawn at random"
    elif audit.is_complete:
        step = "Give the same questions to more raters"
    else:
        step = "Collect more with poe-embed ask"

    if gain is not None and gain >= _WORTHWHILE:
        return f"{step}: four times the answers would add about {100 * gain:.1f} points."
    if is_local:
        return f"{step}, to fix the long distances."
    if need is Need.PRECISION:
        return f"{step}, to place the items better."
    if gain is None:
        return "Whether more answers would help is not known."
    return "You have enough answers: four times as many would add less than a point."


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
