"""Whether to trust a map, in plain words, with every reason for doubt."""

from typing import Any, NamedTuple

from poe.analysis.findings import Findings
from poe.answers.comparisons import describe_left_out
from poe.report.meaning_text import careless_raters
from poe.support.checks import counted, describe_chance, listing


class Verdict(NamedTuple):
    grade: str  # "sound", "doubtful" or "unsound".
    headline: str
    reason: str
    cautions: list[str]
    notes: list[str]  # What a reader should know, but need not worry about.


def verdict_on(findings: Findings, summary: dict[str, Any]) -> Verdict:
    """``summary["warnings"]`` holds those of the fit."""
    audit, held = findings.audit, findings.held_out
    shape = "scale" if summary["dimension"] == 1 else "map"
    cautions, notes = _cautions(findings, summary), _notes(summary)
    if audit.copies:
        reason = "Some answers seem to be copies, which makes the regions too small and the noise ceiling too high."
    elif held is None:
        reason = f"With {counted(summary['n_questions'], 'answer')}, there are too few to test it on any."
    elif audit.has_structure is False or held.accuracy - 1.96 * held.standard_error <= 0.5:
        reason = "It does not predict held-out answers clearly better than guessing."
    elif summary.get("scale") and not summary["scale"]["sigma"] > 0:
        reason = "It does not rise from the first level to the last."
    else:
        if leads_by_row(findings, summary):
            reason = f"It predicts {held.accuracy:.1%} of held-out comparisons, where guessing gets 50%."
        else:
            guessing = describe_chance(held.chance)
            reason = f"It predicts {held.question_accuracy:.1%} of held-out answers, where guessing gets {guessing}."
        if cautions:
            return Verdict("doubtful", f"Use this {shape} with care.", reason, cautions, notes)
        return Verdict("sound", f"The checks found nothing wrong with this {shape}.", reason, [], notes)
    return Verdict("unsound", f"Do not trust this {shape}.", reason, cautions, notes)


def leads_by_row(findings: Findings, summary: dict[str, Any]) -> bool:
    """A long ranking is almost never right as a whole, and a rating is only ever scored against another."""
    return bool(summary["chance"] < 0.001 or findings.answers.has_ratings)


def _cautions(findings: Findings, summary: dict[str, Any]) -> list[str]:
    audit, cautions = findings.audit, []
    if thin := audit.thin_items:
        cautions.append(
            f"{len(thin):,} of {audit.n_items:,} items {'has' if len(thin) == 1 else 'have'} too few answers to be "
            f"placed with confidence, drawn hollow: {listing(thin, 3)}."
        )
    if flagged := audit.flagged_raters:
        cautions.append(
            f"{len(flagged):,} of {audit.n_raters:,} raters are flagged: {listing(flagged, 3)}. They may have been "
            "careless, or may see the items differently. Their answers are in the fit."
        )
    if summary.get("raters", {}).get("used") and len(guessing := careless_raters(findings.model)):
        cautions.append(f"{counted(guessing, 'rater')} often guessed, and so count for less: {listing(guessing, 3)}.")
    if summary.get("scale") and summary["scale"]["fit_p_value"] < 0.05:
        cautions.append("The test of fit says that the differences do not quite add up along one scale.")
    if audit.copies:
        cautions.append(audit.copies)
    return list(dict.fromkeys([*cautions, *summary["warnings"]]))


def _notes(summary: dict[str, Any]) -> list[str]:
    notes = [f"Left out: {describe_left_out(summary['left_out'])}."] if summary["left_out"] else []
    return [*notes, summary["advice"]] if summary["advice"] else notes
