"""Whether to trust a map. It is sound only if every check was made, and none found a fault."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from poe.fitting.held_out import Summary, shows_structure
from poe.report import cautions
from poe.report.cautions import Finding
from poe.report.description import Description
from poe.study.findings import Findings
from poe.study.methods import method_of
from poe.support.checks import counted, describe_chance
from poe.support.notice import Notice

Grade = Literal["sound", "doubtful", "unsound"]

_HEADLINES = {
    "sound": "This {shape} is sound.",
    "doubtful": "Use this {shape} with care.",
    "unsound": "Do not trust this {shape}.",
}


class Verdict(NamedTuple):
    """Each caution names a cause and a remedy. A reader need not worry about the notes."""

    grade: Grade
    headline: str
    reason: str
    cautions: list[str]
    notes: list[str]

    def reworded(self, reword: Callable[[str], str]) -> "Verdict":
        return self._replace(
            reason=reword(self.reason),
            cautions=[reword(caution) for caution in self.cautions],
            notes=[reword(note) for note in self.notes],
        )


def verdict_on(findings: Findings, description: Description, notices: Sequence[Notice]) -> Verdict:
    """``notices`` are what the user was warned of."""
    remarks = [
        *cautions.of_design(findings),
        *cautions.of_items(findings),
        *cautions.of_raters(findings),
        *cautions.of_fit(findings, description, notices),
    ]
    faults = _faults(remarks)
    grade: Grade = "unsound"
    reason = _why_unsound(findings, description)
    if not reason:
        assert findings.held_out is not None
        checks = _main_checks(findings)
        faults = _faults(checks) + faults
        grade = "doubtful" if faults else "sound"
        reason = " ".join([_accuracy(findings.held_out, description), *_notes(checks)])
    return Verdict(
        grade=grade,
        headline=_HEADLINES[grade].format(shape=description.shape),
        reason=reason,
        cautions=list(dict.fromkeys(faults)),
        notes=_notes(remarks),
    )


def _faults(findings: list[Finding]) -> list[str]:
    return [finding.text for finding in findings if finding.is_fault]


def _notes(findings: list[Finding]) -> list[str]:
    return [finding.text for finding in findings if not finding.is_fault]


def _main_checks(findings: Findings) -> list[Finding]:
    """Those that give the reason for the verdict, if they pass."""
    if not findings.shows.accuracy:
        return [cautions.of_labels(findings)]
    return [cautions.against_default(findings), *cautions.between_halves(findings)]


def _why_unsound(findings: Findings, description: Description) -> str:
    """Empty unless it is."""
    held_out = findings.held_out
    if findings.audit.copies:
        return (
            "Some answers seem to be copies, which makes the regions too small and the noise "
            "ceiling too high."
        )
    if held_out is None:
        answers = counted(description.n_questions, "answer")
        return f"With {answers}, there are too few to test it on any. Collect more."
    # Features may show structure where the answers alone do not.
    is_from_features = method_of(findings.fit).is_from_features
    lacks_structure = findings.audit.has_structure is False and not is_from_features
    if lacks_structure or not shows_structure(held_out.accuracy, held_out.standard_error):
        cause = "It does not predict held-out answers clearly better than guessing. "
        return cause + _remedy_for_no_structure(findings)
    scale = findings.fit.scale
    if scale and not scale.sigma > 0:
        return (
            "It does not rise from the first level to the last. Check how the responses were read."
        )
    return ""


def _remedy_for_no_structure(findings: Findings) -> str:
    remedy = "Collect several times as many, or check the task and how the file was read."
    if findings.audit.has_structure and findings.rival and findings.rival.lead > 0:
        remedy = "The default fit does: " + cautions.way_to_default(findings) + "."
    if findings.used.questions.has_inferred_trials:
        remedy += (
            " Rows that seem to come from one answer were held out together. If they did not, "
            "give each a trial."
        )
    return remedy


def _accuracy(held_out: Summary, description: Description) -> str:
    if description.leads_by_row:
        return (
            f"It predicts {held_out.accuracy:.1%} of held-out comparisons, where guessing gets 50%."
        )
    return (
        f"It predicts {held_out.question_accuracy:.1%} of held-out answers, "
        f"where guessing gets {describe_chance(held_out.chance)}."
    )
