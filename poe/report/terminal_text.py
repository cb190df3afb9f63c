"""What ``fit`` prints when it is done."""

from collections.abc import Iterator

import pandas as pd

from poe.answers.comparisons import describe_left_out, dropped_in_words
from poe.direct.notices import PlacedByAnswersAlone
from poe.report import kernel_text, meaning_text
from poe.report.contents import Report
from poe.report.verdict import Verdict
from poe.study.meanings import Meanings, scales_by_rater
from poe.study.trust.accuracy import is_scored_by_row
from poe.support.checks import counted, describe_chance


def in_words(report: Report) -> str:
    lines = [_heading(report), *_dropped_rows(report)]
    lines += kernel_text.for_terminal(report.meanings)
    lines += _topics(report.meanings)
    lines += _verdict(report.verdict) if report.verdict else _without_verdict(report)
    return "\n".join(lines)


def as_table(frame: pd.DataFrame) -> str:
    return str(frame.to_string(index=False, float_format="{:.3f}".format))


def _heading(report: Report) -> str:
    """It counts the answers again only if the fit has left some out."""
    fit = report.fit
    description = report.description
    text = f"{counted(fit.items, 'item')} in {counted(fit.dimension, 'dimension')}"
    if description.used is not description.answers or report.invocation.dropped_raters:
        text += f" from {counted(description.n_questions, 'answer')}"
    return f"{text}, by {description.method_title}."


def _dropped_rows(report: Report) -> Iterator[str]:
    """Those that neither the account of the reading nor the dropped items explain."""
    description = report.description
    left_out = dict(description.used.left_out.items() - description.answers.left_out.items())
    has_dropped_items = description.dropped_items.keys() - description.answers.dropped_items.keys()
    if left_out and not has_dropped_items:
        yield f"Left out: {describe_left_out(left_out)}."
    steps = report.meanings.graph_steps
    if steps and steps.solved == "reduced" and steps.counts["dropped_answers"]:
        yield (
            f"Breaking cycles dropped {steps.counts['dropped_answers']:,.10g} of "
            f"{steps.counts['answers']:,.10g} comparisons."
        )


def _topics(meanings: Meanings) -> Iterator[str]:
    fit = meanings.fit
    for topic, sentence in meaning_text.in_brief(meanings).items():
        yield f"{topic.capitalize()}: {sentence}"
        if topic == "axes" and fit.axes:
            yield from meaning_text.top_items_in_lines(fit, fit.axes)
        if topic == "scale" and fit.scale:
            yield as_table(fit.scale.intervals.reset_index())
            if fit.scale.by_rater:
                yield as_table(scales_by_rater(fit.scale))


def _verdict(verdict: Verdict) -> list[str]:
    lines = ["", f"{verdict.headline} {verdict.reason}".strip(), *verdict.cautions, *verdict.notes]
    return [*lines, verdict.advice, ""] if verdict.advice else [*lines, ""]


def _without_verdict(report: Report) -> Iterator[str]:
    description = report.description
    training = description.training
    share, unit, chance = training.accuracy, "answers", training.chance
    if is_scored_by_row(description.answers, training.chance):
        share, unit, chance = training.row_accuracy, "comparisons", 0.5
    yield (
        f"It agrees with {share:.1%} of the fitted {unit}, where guessing gets "
        f"{describe_chance(chance)}. Expect less on new ones: the report measures that."
    )
    for reason, items in description.dropped_items.items():
        yield dropped_in_words(reason, items)
    yield from (each.text for each in report.notices if isinstance(each, PlacedByAnswersAlone))
    if description.suggestion:
        yield from report.texts_of([description.suggestion])
