"""Whether to trust a map. It is sound only if every check was made, and none found a fault."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from poe.fitting.held_out import shows_structure
from poe.fitting.notices import NoStructure, TooFewToTest
from poe.report import accuracy_text, cautions
from poe.report.cautions import Finding
from poe.report.description import Description
from poe.study.findings import Findings
from poe.study.methods import method_of
from poe.study.trust.more_answers import AdvisedMap, Need, advise
from poe.support.checks import counted
from poe.support.notice import Notice

Grade = Literal["sound", "doubtful", "unsound"]

_HEADLINES = {
    "sound": "This {shape} is sound.",
    "doubtful": "Use this {shape} with care.",
    "unsound": "Do not trust this {shape}.",
}


class Verdict(NamedTuple):
    """A caution names a fault, and any setting that mends it. A note does not lower the grade.

    The advice alone says whether to collect more answers. It is empty for labels.
    """

    grade: Grade
    headline: str
    reason: str
    cautions: list[str]
    notes: list[str]
    advice: str

    def reworded(self, reword: Callable[[str], str]) -> "Verdict":
        return self._replace(
            reason=reword(self.reason),
            cautions=[reword(caution) for caution in self.cautions],
            notes=[reword(note) for note in self.notes],
        )


def verdict_on(findings: Findings, description: Description, notices: Sequence[Notice]) -> Verdict:
    """``notices`` are what the user was warned of."""
    flaw = _why_unsound(findings, description)
    if flaw:  # It says what these do.
        notices = [each for each in notices if not isinstance(each, NoStructure | TooFewToTest)]
    remarks = [
        *([] if flaw else _main_checks(findings)),
        *cautions.of_design(findings),
        *([] if flaw else cautions.of_items(findings)),
        *cautions.of_raters(findings),
        *cautions.of_fit(findings, description, notices),
    ]
    faults = [remark.text for remark in remarks if remark.is_fault]
    grade: Grade = "doubtful" if faults else "sound"
    reason = accuracy_text.in_words(findings)
    if flaw:
        grade = "unsound"
        reason = f"{reason} " + flaw.text if reason else flaw.text
    return Verdict(
        grade=grade,
        headline=_HEADLINES[grade].format(shape=description.shape),
        reason=reason,
        cautions=list(dict.fromkeys(faults)),
        notes=[remark.text for remark in remarks if not remark.is_fault],
        advice=_advice(findings, [flaw] if flaw else remarks),
    )


def _advice(findings: Findings, remarks: list[Finding]) -> str:
    if not findings.shows.noise:
        return ""
    need = max((remark.need for remark in remarks), default=Need.NOTHING)
    subject = AdvisedMap(
        is_local=findings.is_local,
        has_features=bool(findings.fit.kernels),
        has_own_curve=method_of(findings.fit).is_direct,
    )
    return advise(findings.audit, need, subject)


def _main_checks(findings: Findings) -> list[Finding]:
    if not findings.shows.accuracy:
        return list(cautions.of_labels(findings))
    return [*cautions.against_default(findings), *cautions.between_halves(findings)]


def _why_unsound(findings: Findings, description: Description) -> Finding | None:
    held_out = findings.held_out
    if findings.audit.copies:
        return Finding(
            "Some answers seem to be copies, so it looks surer than it is.", is_fault=True
        )
    if held_out is None:
        answers = counted(description.n_questions, "answer")
        text = f"With {answers}, there are too few to test it."
        return Finding(text, is_fault=True, need=Need.PRECISION)
    # Features may show structure where the answers alone do not.
    is_from_features = method_of(findings.fit).is_from_features
    lacks_structure = findings.audit.has_structure is False and not is_from_features
    if lacks_structure or not shows_structure(held_out.accuracy, held_out.standard_error):
        return _without_structure(findings)
    scale = findings.fit.scale
    if scale and not scale.sigma > 0:
        text = (
            "It does not rise from the first level to the last. Check how the responses were read."
        )
        return Finding(text, is_fault=True)
    return None


def _without_structure(findings: Findings) -> Finding:
    text = "It is not clearly better than guessing."
    if findings.audit.has_structure and findings.rival and findings.rival.lead > 0:
        text += " The default fit is: " + cautions.way_to_default(findings) + "."
        return Finding(text, is_fault=True)
    if findings.used.questions.has_inferred_trials:
        text += (
            " Rows that seem to come from one answer were held out together. If they did not, "
            "give each a trial."
        )
    return Finding(text, is_fault=True, need=Need.STRUCTURE)
