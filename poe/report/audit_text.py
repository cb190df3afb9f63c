"""What ``check`` prints: the accuracy, what is amiss, and one piece of advice."""

from collections.abc import Iterator

from poe.study.trust import audit_result
from poe.study.trust.audit_result import MOST_NAMED, Audit
from poe.support.checks import counted, listing


def in_words(audit: Audit) -> str:
    lines = [audit_result.size_in_words(audit), *_accuracy(audit), *_doubts(audit), audit.advice]
    return "\n".join(line for line in lines if line)


def _accuracy(audit: Audit) -> Iterator[str]:
    if audit.held_out is None:
        yield "There are too few to test a map."
        return
    yield audit.held_out.in_words(f"A map in {counted(audit.dimension, 'dimension')}")
    if not audit.has_structure:
        yield "That is not clearly better."
    elif ceiling := audit.ceiling:
        yield f"The noise ceiling is {ceiling}."


def _doubts(audit: Audit) -> Iterator[str]:
    """Copies have a warning of their own."""
    if audit.groups:
        yield audit_result.groups_in_words(audit)
    if audit.design:
        yield audit.design.in_brief()
    if audit.thin_items and audit.has_structure:
        names = listing(audit.thin_items, MOST_NAMED)
        yield f"Too few answers name {counted(audit.thin_items, 'item')}: {names}."
    yield audit_result.about_busy_rater(audit)
    yield audit_result.about_flagged_raters(audit)
    yield audit_result.about_other_views(audit)
