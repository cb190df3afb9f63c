"""What ``fit`` prints when it is done."""

from collections.abc import Iterator

import pandas as pd

from poe.report import cautions, kernel_text, meaning_text
from poe.report.contents import Report
from poe.report.graph_text import steps_in_a_sentence
from poe.report.verdict import Verdict
from poe.study.findings import Findings, is_by_rater
from poe.study.meanings import Meanings, scales_by_rater
from poe.study.methods import method_of
from poe.study.trust.audit_result import by_topic
from poe.support.advice import advice
from poe.support.checks import counted, describe_chance


def in_words(report: Report) -> str:
    lines = [*_heading(report), *_accuracies(report)]
    if report.findings:
        lines += _evidence(report, report.findings)
    lines += _features(report)
    lines += _topics(report.meanings)
    suggestion = report.description.suggestion
    if suggestion and not report.verdict:  # A verdict has it among its notes.
        lines += report.texts_of([suggestion])
    lines += _solve(report.meanings)
    if report.verdict:
        lines += ["", *_verdict(report.verdict), ""]
    return "\n".join(lines)


def as_table(frame: pd.DataFrame) -> str:
    return str(frame.to_string(index=False, float_format="{:.3f}".format))


def _heading(report: Report) -> Iterator[str]:
    fit = report.fit
    heading = (
        f"{counted(fit.items, 'item')} in {counted(fit.dimension, 'dimension')}, "
        f"by {method_of(fit).title}."
    )
    if fit.has_structure and fit.search and fit.search.dimension_range:
        fewest, most = fit.search.dimension_range
        if fewest < most:
            heading += f" From {fewest} to {most} dimensions predict about equally well."
    yield heading
    if report.invocation.method_choice:
        yield report.invocation.method_choice


def _accuracies(report: Report) -> list[str]:
    """By whole question, and then by row if that is another thing."""
    training = report.description.training
    by_question = f"{training.accuracy:.1%} on the fitted answers"
    by_row = f"{training.row_accuracy:.1%} on the fitted answers"
    chance = training.chance
    held_out = report.findings.held_out if report.findings else None
    if held_out:
        by_question = f"{held_out.question_accuracy:.1%} on held-out answers, {by_question}"
        by_row = f"{held_out.accuracy:.1%} on held-out answers, {by_row}"
        chance = held_out.chance or chance
    guessing = f"Guessing gets {describe_chance(chance)}."
    if not report.description.has_several_rows_each:
        return [f"Accuracy: {by_row}. {guessing}"]
    return [
        f"Accuracy on whole questions: {by_question}. {guessing}",
        f"By row: {by_row}. Guessing gets 50%.",
    ]


def _evidence(report: Report, findings: Findings) -> Iterator[str]:
    """What was held out, the noise ceiling, the learning curve and whom the regions hold for."""
    if report.protocol not in (None, "question"):
        yield f"For that, {report.protocol_text}."
    if findings.held_out_sample:
        yield findings.held_out_sample

    audit = findings.audit
    topics = by_topic(audit)
    ceiling = f"Noise ceiling: {' '.join(topics['Noise ceiling'])}"
    if is_by_rater(findings.fit) and audit.noise_ceiling:
        ceiling += " That is for a model that does not know the rater."
    yield ceiling

    # For any other fit, the learning curve is the default method's.
    if method_of(findings.fit).is_direct and findings.shows.noise:
        on_curve = topics["More answers"]
        yield f"Would more answers help? {on_curve[0]}"
        if audit.learning_curve is not None and audit.learning_curve["forecast"].any():
            yield on_curve[-1]

    regions = findings.regions
    if regions and regions.n_raters and regions.by != "rater":
        yield f"Regions: {regions.scope}"


def _features(report: Report) -> Iterator[str]:
    yield from kernel_text.for_terminal(report.meanings)
    findings = report.findings
    if findings and findings.new_items:
        known = ""
        if findings.held_out and findings.held_out.accuracy:
            known = f", against {findings.held_out.accuracy:.1%} for known ones"
        yield (
            "Accuracy for unseen items, placed by their features: "
            f"{findings.new_items.accuracy:.1%} by row{known}."
        )
    if method_of(report.fit).is_from_features:
        text = "This map comes from the features alone."
        if not report.invocation.method_choice:
            text += advice(" With {method=ordinal}, the answers can also correct them.")
        if alternative := cautions.without_features(findings, report.description):
            text += " " + alternative
        yield report.invocation.reword(text)


def _topics(meanings: Meanings) -> Iterator[str]:
    fit = meanings.fit
    for topic, sentence in meaning_text.sentences(meanings).items():
        yield f"{topic.capitalize()}: {sentence}"
        if topic == "axes" and fit.axes:
            yield from meaning_text.top_items_in_lines(fit, fit.axes)
        if topic == "scale" and fit.scale:
            yield as_table(fit.scale.intervals.reset_index())
            if fit.scale.by_rater:
                yield as_table(scales_by_rater(fit.scale))


def _solve(meanings: Meanings) -> Iterator[str]:
    fit = meanings.fit
    if meanings.graph_steps:
        yield f"Graph: {steps_in_a_sentence(meanings.graph_steps)}"
    if fit.beta:
        yield f"Beta: {fit.beta:.3g}, with the {fit.used_settings['loss']} loss."
    if fit.alpha is not None and not method_of(fit).is_direct:
        yield f"Alpha: {fit.alpha:.3g}."
    yield f"Solver: {fit.report}"


def _verdict(verdict: Verdict) -> list[str]:
    return [
        f"{verdict.headline} {verdict.reason}",
        *(f"- {caution}" for caution in verdict.cautions),
        *(f"Note: {note}" for note in verdict.notes),
    ]
