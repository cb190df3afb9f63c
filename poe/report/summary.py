"""A report as summary.json holds it. An accuracy is by row unless its name says otherwise."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from poe import __version__
from poe.fitting.parts import Scale
from poe.report.contents import Report
from poe.study.findings import Findings
from poe.study.meanings import Meanings, names_by_axis, scales_by_rater
from poe.study.regions.bootstrap import Bootstrap
from poe.support.notice import notice_of

# The audit and the graph count these too, but the summary has them at its top level.
_REPEATED_IN_AUDIT = ("n_questions", "n_answers", "left_out", "held_out", "advice")
_REPEATED_IN_GRAPH = ("n_questions", "answers")


def summarise(findings: Findings, warnings: Sequence[Warning | str]) -> dict[str, Any]:
    """The summary of some findings, given the warnings that were caught during their fit."""
    return summary_of(Report.of(findings, [notice_of(warning) for warning in warnings]))


def summary_of(report: Report) -> dict[str, Any]:
    summary = _of_fit(report) | _of_meanings(report.meanings)
    if report.findings:
        summary |= _of_findings(report, report.findings)
    summary["verdict"] = report.verdict._asdict() if report.verdict else None
    if report.invocation.command is not None:
        summary |= _of_invocation(report)
    return summary


def _of_fit(report: Report) -> dict[str, Any]:
    fit = report.fit
    description = report.description
    suggestion = description.suggestion
    return {
        "version": __version__,
        "method": fit.method_name,
        "dimension": fit.dimension,
        "n_items": len(fit.items),
        "n_questions": description.n_questions,
        "n_rows": len(description.used),
        "n_answers": description.n_answers,
        "left_out": dict(description.used.left_out),
        "dropped_items": description.dropped_items,
        "reading": description.answers.reading,
        "answers_sha256": description.answers_sha256,
        "settings": description.settings,
        **fit.chosen,
        "training_question_accuracy": description.training.accuracy,
        "chance": description.training.chance,
        "training_accuracy": description.training.row_accuracy,
        "solve_report": asdict(fit.report),
        "advice": report.invocation.reword(suggestion.text) if suggestion else None,
    }


def _of_meanings(meanings: Meanings) -> dict[str, Any]:
    fit = meanings.fit
    summary: dict[str, Any] = {}
    if meanings.graph_steps:
        counts, solved = meanings.graph_steps
        summary["graph"] = _without(dict(counts), _REPEATED_IN_GRAPH) | {"solved": solved}
    if fit.scale:
        summary["scale"] = _of_scale(fit.scale)
    if fit.axes:
        summary["axes"] = {
            "similarity": fit.axes.similarity,
            "reproducibility": fit.axes.reproducibility.to_dict(),
            "top_items": names_by_axis(fit),
        }
    if fit.raters:
        summary["raters"] = {
            "used": fit.raters.is_used,
            "held_out": fit.raters.validation.to_dict("index"),
        }
    if meanings.importance is not None:
        summary["kernel_importance"] = {
            "kernels": meanings.importance.to_dict("index"),
            "conclusion": meanings.importance.attrs["conclusion"],
        }
    if meanings.groups:
        summary["groups"] = meanings.groups.to_dict()
    if meanings.explained is not None:
        summary["properties"] = meanings.explained.reset_index().to_dict("records")
    return summary


def _of_scale(scale: Scale) -> dict[str, Any]:
    return {
        "sigma": scale.sigma,
        "sigma_interval": scale.sigma_interval,
        "log_likelihood": scale.log_likelihood,
        "fit_p_value": scale.fit_p_value,
        "is_separated": scale.is_separated,
        "levels": scale.intervals.reset_index().to_dict("records"),
        "by_rater": scales_by_rater(scale).to_dict("records"),
    }


def _of_findings(report: Report, findings: Findings) -> dict[str, Any]:
    held_out = findings.held_out
    new_items = findings.new_items
    rater_gain = findings.rater_gain
    return {
        "held_out_question_accuracy": held_out.question_accuracy if held_out else None,
        "held_out_question_standard_error": held_out.question_standard_error if held_out else None,
        "held_out_sample": findings.held_out_sample,
        "held_out_protocol": report.protocol_text,
        "held_out_chance": held_out.chance if held_out else None,
        "held_out_accuracy": held_out.accuracy if held_out else None,
        "held_out_standard_error": held_out.standard_error if held_out else None,
        "new_item_accuracy": new_items.undisputed if new_items else None,
        "new_item_accuracy_on_all_answers": new_items.accuracy if new_items else None,
        "new_item_question_accuracy": new_items.question_accuracy if new_items else None,
        "default_fit": findings.rival._asdict() if findings.rival else None,
        "halves": findings.halves._asdict() if findings.halves else None,
        "rater_gain": rater_gain.by_row if rater_gain else None,
        "rater_question_gain": rater_gain.by_question if rater_gain else None,
        "uncertain_items": findings.uncertain,
        "accuracy_by_dimension": findings.by_dimension.reset_index().to_dict("records"),
        "bootstrap": _of_regions(findings.regions) if findings.regions else None,
        "audit": _without(findings.audit.to_dict(), _REPEATED_IN_AUDIT),
        "economies": report.texts_of(findings.reductions),
        "warnings": report.texts_of(report.notices),
    }


def _of_regions(regions: Bootstrap) -> dict[str, Any]:
    return {
        "replicates": len(regions.replicates),
        "method": regions.method,
        "by": regions.by,
        "level": regions.level,
        "scope": regions.scope,
    }


def _of_invocation(report: Report) -> dict[str, Any]:
    invocation = report.invocation
    return {
        "command": invocation.command,
        "inputs": invocation.inputs,
        "warnings": report.texts_of(report.notices),
        "method_choice": invocation.method_choice,
        "dropped_raters": invocation.dropped_raters,
        "aligned_to": invocation.aligned_to,
    }


def _without(facts: dict[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    return {key: value for key, value in facts.items() if key not in keys}
