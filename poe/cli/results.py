"""What ``fit`` writes to its folder, and says when it is done."""

import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import poe
from poe.cli import options, outputs, records
from poe.cli.figures import Look

if TYPE_CHECKING:
    from poe.analysis.findings import Findings
    from poe.analysis.meanings import Meanings

_FIGURE_FILES = {"axes": "top_items", "raters": "rater_weights", "groups": "group_maps", "properties": "explained"}


def prepare(output: Path, parts: dict[str, bool], inputs: list[Path]) -> None:
    """Before the fit, refuse what could not be written after it. ``parts`` says which optional files are wanted."""
    from poe.support.checks import listing

    names = [name for part, files in records.FIT_FILES.items() if part == "map" or parts[part] for name in files]
    earlier = records.of_fit(output)
    outputs.require_safe(output, names, inputs, removed=earlier)
    if changed := [name for name in records.listed(output) if name not in (*names, *earlier)]:
        warnings.warn(
            f"{output} keeps {listing(changed)} from an earlier fit, as someone has changed them since. "
            "They do not describe this one.",
            poe.DataWarning,
            stacklevel=1,
        )


def write_results(
    output: Path,
    inputs: list[Path],
    meanings: "Meanings",
    findings: "Findings | None",
    summary: dict[str, Any],
    look: Look,
    distances: Any,
    elsewhere: dict[Path, bytes],
) -> list[str]:
    """Return the names of the files, and add their checksums to ``summary``. Also write those ``elsewhere``."""
    from poe.plots.topics import topic_figures
    from poe.report.page import render
    from poe.support.files import replacing, staged
    from poe.tables.cells import write_csv

    model, regions = meanings.model, findings.regions if findings else None
    figures = dict(topic_figures(meanings, look.images))
    figure = look.drawn(model, regions, 10 if summary["dimension"] > 1 else 8)
    earlier = records.of_fit(output)
    with ExitStack() as stack:
        for path, content in elsewhere.items():  # These move into place last, and only if the folder does.
            stack.enter_context(replacing(path)).write_bytes(content)
        stage = stack.enter_context(staged(output, remove=earlier))
        write_csv(model.to_frame().reset_index(), stage / "embedding.csv")
        model.save(stage / "model.poe")
        figure.savefig(stage / "map.png")
        if findings:
            page = render(findings, summary, look.images, look.labels, look.image_scale, figures)
            (stage / "report.html").write_text(page, encoding="utf-8")
        if regions:
            regions.save(stage / "bootstrap.poe")
            write_csv(regions.all_intervals().reset_index(), stage / "intervals.csv")
        for name, table in meanings.tables().items():
            write_csv(table, stage / f"{name}.csv")
        for topic in figures.keys() & _FIGURE_FILES:
            figures[topic].savefig(stage / f"{_FIGURE_FILES[topic]}.png")
        if meanings.groups:
            meanings.groups.save(stage / "group_comparison.poe")
        if distances is not None:
            write_csv(distances.reset_index(allow_duplicates=True), stage / "distances.csv")
        summary["outputs"] = {path.name: records.checksum([path]) for path in sorted(stage.iterdir())}
        (stage / records.SUMMARY).write_text(options.as_json_text(summary) + "\n", encoding="utf-8")
        written = sorted(path.name for path in stage.iterdir())
        outputs.require_no_input(output, [*written, *earlier], inputs)  # The folder may have changed during the fit.
    return written


def in_words(meanings: "Meanings", summary: dict[str, Any], findings: "Findings | None") -> str:
    from poe.analysis.paper_text import TITLES
    from poe.support.checks import counted

    model = meanings.model
    lines = [
        f"{counted(summary['n_items'], 'item')} in {counted(summary['dimension'], 'dimension')}, "
        f"by {TITLES[summary['method']]}."
    ]
    if summary.get("has_structure") and (span := summary.get("dimension_range")) and span[0] < span[1]:
        lines[0] += f" From {span[0]} to {span[1]} dimensions predict about equally well."
    lines += _accuracies(summary)
    if summary.get("held_out_sample"):
        lines.append(summary["held_out_sample"])
    if findings:
        topics = findings.audit.findings()
        lines += [f"Noise ceiling: {' '.join(topics['Noise ceiling'])}"]
        if summary.get("raters", {}).get("used") and findings.audit.noise_ceiling:
            lines[-1] += " That is for a model that does not know the rater."
        if findings.reference is model:  # Otherwise the forecast is for another method.
            lines.append(topics["More answers"][-1])
    if findings and findings.regions and findings.regions.n_raters and findings.regions.by != "rater":
        lines.append(f"Regions: {findings.regions.scope}")
    lines += _features(summary)
    if thin := summary.get("audit", {}).get("thin_items"):
        lines.append(f"Too few answers name {counted(thin, 'item')}, drawn hollow.")
    if flagged := summary.get("audit", {}).get("flagged_raters"):
        lines.append(f"{counted(flagged, 'rater')} flagged: see the report, or leave them out with --drop-flagged.")
    lines += _topics(meanings)
    if summary["advice"]:
        lines.append(summary["advice"])
    return "\n".join([*lines, f"Solver: {model.solve_report_}"])


def _features(summary: dict[str, Any]) -> list[str]:
    from poe.analysis.paper_text import kernel_weights

    if "kernel_weights" not in summary:
        return []
    if summary.get("with_prior") is False:
        lines = [kernel_weights(summary)]
    else:
        shares = ", ".join(f"{name} {share:.0%}" for name, share in summary["kernel_weights"].items())
        free = f" Beside them, the free part weighs {summary['free_share']:.0%}." if "free_share" in summary else ""
        lines = [f"Kernel weights: {shares}.{free}"]
    if summary.get("new_item_accuracy") is not None:
        lines.append(
            f"Accuracy for unseen items, placed by their features: {summary['new_item_accuracy']:.1%} by row. Rows "
            "that were also answered the other way are not tested, so do not compare it with the figures above."
        )
    if summary["method"] == "mkpoe":
        lines.append(
            "This map comes from the features alone. With --method ordinal, the answers can also correct them."
        )
    return lines


def _topics(meanings: "Meanings") -> list[str]:
    from poe.analysis import meaning_text

    lines = []
    for topic, sentence in meanings.sentences().items():
        lines.append(f"{topic.capitalize()}: {sentence}")
        if topic == "axes":
            lines += meaning_text.top_items_in_lines(meanings.model)
        if topic == "scale":
            lines.append(options.as_table(meanings.model.intervals_.reset_index()))
            if meanings.model.by_rater_:
                lines.append(options.as_table(meaning_text.scales_by_rater(meanings.model)))
    return lines


def _accuracies(summary: dict[str, Any]) -> list[str]:
    """By whole question, and then by row if that is another thing."""
    from poe.support.checks import describe_chance

    def listed(figures: dict[str, float | None]) -> str:
        return ", ".join(f"{value:.1%} {name}" for name, value in figures.items() if value is not None)

    sources = {"on held-out answers": "held_out", "on the fitted answers": "training"}
    questions = {name: summary.get(f"{source}_question_accuracy") for name, source in sources.items()}
    rows = {name: summary.get(f"{source}_accuracy") for name, source in sources.items()}
    guessing = f"Guessing gets {describe_chance(summary.get('held_out_chance') or summary['chance'])}."
    if summary["n_questions"] in (summary["n_answers"], summary["n_rows"]):
        return [f"Accuracy: {listed(rows)}. {guessing}"]
    return [
        f"Accuracy on whole questions: {listed(questions)}. {guessing}",
        f"By row: {listed(rows)}. Guessing gets 50%.",
    ]
