"""What ``fit`` prints when it is done."""

from typing import Any

from poe.answers.splitting import PROTOCOLS
from poe.report import kernel_text, meaning_text
from poe.report.graph_text import steps_in_a_sentence
from poe.report.paper_text import has_several_rows_each, without_features
from poe.study.findings import Findings
from poe.study.meanings import Meanings, scales_by_rater
from poe.study.methods import Method, method_of
from poe.study.trust.audit_result import by_topic
from poe.support.checks import counted, describe_chance


def in_words(meanings: Meanings, summary: dict[str, Any], findings: Findings | None) -> str:
    model, method = meanings.model, method_of(meanings.model)
    lines = [
        f"{counted(summary['n_items'], 'item')} in {counted(summary['dimension'], 'dimension')}, by {method.title}."
    ]
    if summary.get("method_choice"):
        lines.append(summary["method_choice"])
    if (
        summary.get("has_structure")
        and (span := summary.get("dimension_range"))
        and span[0] < span[1]
    ):
        lines[0] += f" From {span[0]} to {span[1]} dimensions predict about equally well."
    lines += _accuracies(summary)
    if summary.get("held_out_protocol") not in (None, PROTOCOLS["question"]):
        lines.append(f"For that, {summary['held_out_protocol']}.")
    if summary.get("held_out_sample"):
        lines.append(summary["held_out_sample"])
    if findings:
        topics = by_topic(findings.audit)
        lines += [f"Noise ceiling: {' '.join(topics['Noise ceiling'])}"]
        if summary.get("raters", {}).get("used") and findings.audit.noise_ceiling:
            lines[-1] += " That is for a model that does not know the rater."
        if (
            method.is_direct and not findings.answers.are_labels
        ):  # Otherwise it is for another method, or for nobody.
            lines.append(f"Would more answers help? {topics['More answers'][0]}")
            lines += [line for line in topics["More answers"] if line.startswith("Forecast")]
    if (
        findings
        and findings.regions
        and findings.regions.n_raters
        and findings.regions.by != "rater"
    ):
        lines.append(f"Regions: {findings.regions.scope}")
    lines += _features(summary, method)
    lines += _topics(meanings)
    if summary["advice"] and not summary["verdict"]:
        lines.append(summary["advice"])
    if "graph" in summary:
        lines.append(f"Graph: {steps_in_a_sentence(summary['graph'])}")
    if summary.get("beta"):
        lines.append(f"Beta: {summary['beta']:.3g}, with the {summary['settings']['loss']} loss.")
    if "optimizer" in summary["settings"]:
        lines.append(f"Alpha: {summary['alpha']:.3g}.")
    lines.append(f"Solver: {model.solve_report_}")
    if verdict := summary["verdict"]:
        lines += [
            "",
            f"{verdict['headline']} {verdict['reason']}",
            *(f"- {each}" for each in verdict["cautions"]),
        ]
        lines += [*(f"Note: {each}" for each in verdict["notes"]), ""]
    return "\n".join(lines)


def _features(summary: dict[str, Any], method: Method) -> list[str]:
    lines = kernel_text.for_terminal(summary)
    if (unseen := summary.get("new_item_accuracy_on_all_answers")) is not None:
        known = (
            f", against {summary['held_out_accuracy']:.1%} for known ones"
            if summary["held_out_accuracy"]
            else ""
        )
        lines.append(
            f"Accuracy for unseen items, placed by their features: {unseen:.1%} by row{known}."
        )
    if method.is_from_features:
        alone = "This map comes from the features alone."
        if not summary.get("method_choice"):
            alone += " With --method ordinal, the answers can also correct them."
        lines.append(f"{alone} {without_features(summary)}".strip())
    return lines


def _topics(meanings: Meanings) -> list[str]:
    lines = []
    for topic, sentence in meaning_text.sentences(meanings).items():
        lines.append(f"{topic.capitalize()}: {sentence}")
        if topic == "axes":
            lines += meaning_text.top_items_in_lines(meanings.model)
        if topic == "scale":
            lines.append(as_table(meanings.model.intervals_.reset_index()))
            if meanings.model.by_rater_:
                lines.append(as_table(scales_by_rater(meanings.model)))
    return lines


def _accuracies(summary: dict[str, Any]) -> list[str]:
    """By whole question, and then by row if that is another thing."""

    def listed(figures: dict[str, float | None]) -> str:
        return ", ".join(
            f"{value:.1%} {name}" for name, value in figures.items() if value is not None
        )

    sources = {"on held-out answers": "held_out", "on the fitted answers": "training"}
    questions = {
        name: summary.get(f"{source}_question_accuracy") for name, source in sources.items()
    }
    rows = {name: summary.get(f"{source}_accuracy") for name, source in sources.items()}
    guessing = (
        f"Guessing gets {describe_chance(summary.get('held_out_chance') or summary['chance'])}."
    )
    if not has_several_rows_each(summary):
        return [f"Accuracy: {listed(rows)}. {guessing}"]
    return [
        f"Accuracy on whole questions: {listed(questions)}. {guessing}",
        f"By row: {listed(rows)}. Guessing gets 50%.",
    ]


def as_table(frame: Any) -> str:
    return str(frame.to_string(index=False, float_format="{:.3f}".format))
