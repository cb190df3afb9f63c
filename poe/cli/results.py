"""What ``fit`` writes to its folder."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from poe.cli import outputs, records
from poe.cli.figures import Look

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from poe.report.contents import Report

# Inches across map.png.
_MAP_WIDTH = 10
_SCALE_WIDTH = 8
# The file for each topic's figure.
_FIGURE_FILES = {
    "diagonal": "diagonal_weights",
    "axes": "top_items",
    "raters": "rater_weights",
    "groups": "group_maps",
    "properties": "explained",
}


class Results(NamedTuple):
    """What there is to write. ``elsewhere`` has the contents of each figure for a paper."""

    report: "Report"
    summary: dict[str, Any]
    look: Look
    distances: "pd.DataFrame | None"
    elsewhere: dict[Path, bytes]


def prepare(output: Path, is_wanted: dict[str, bool], inputs: list[Path]) -> None:
    """Before the fit, refuse what could not be written after it.

    ``is_wanted`` has an entry for each optional part of ``records.FIT_FILES``.
    """
    names: list[str] = []
    for part, files in records.FIT_FILES.items():
        if part == "map" or is_wanted[part]:
            names += files
    outputs.require_safe(output, names, inputs, removed=records.of_fit(output))


def write_results(output: Path, inputs: list[Path], results: Results) -> list[str]:
    """Return the names of the files in the folder, and add their checksums to the summary."""
    from poe.report.plots.topics import topic_figures
    from poe.support.files import staged

    report = results.report
    regions = report.findings.regions if report.findings else None
    figures = dict(topic_figures(report.meanings, results.look.images))
    width = _MAP_WIDTH if report.fit.dimension > 1 else _SCALE_WIDTH
    map_figure = results.look.drawn(report.meanings.model, regions, width)
    earlier = records.of_fit(output)
    with ExitStack() as stack:
        # These are staged first, so they move into place last, and only if the folder does.
        results.summary["figures"] = _stage_elsewhere(stack, output, results.elsewhere)
        stage = stack.enter_context(staged(output, remove=earlier))
        _write_map(stage, report, map_figure)
        _write_findings(stage, report, results.look, figures)
        _write_topics(stage, results, figures)
        records.write(stage / records.SUMMARY, results.summary)

        written = sorted(path.name for path in stage.iterdir())
        replaced = [*written, *earlier]
        outputs.require_no_input(output, replaced, inputs)  # The folder may have changed meanwhile.
        _warn_of_stale_files(output, replaced, results.elsewhere)
        outputs.keep_others_files(stage, output, earlier)
    return written


def _stage_elsewhere(stack: ExitStack, output: Path, contents: dict[Path, bytes]) -> dict[str, str]:
    """Each file is staged in its own folder. Return their checksums, by name in the summary."""
    from poe.support.files import staged

    drawn_before = records.figures_of_fit(output)
    checksums = {}
    for path, content in contents.items():
        stage = stack.enter_context(staged(path.parent))
        (stage / path.name).write_bytes(content)
        is_ours = path.is_file() and drawn_before.get(path.resolve()) == records.checksum([path])
        outputs.keep_others_files(stage, path.parent, [path.name] if is_ours else [])
        checksums[_name_in_summary(output, path)] = records.checksum([stage / path.name])
    return checksums


def _write_map(stage: Path, report: "Report", figure: "Figure") -> None:
    from poe.io.tables.cells import write_csv

    write_csv(report.fit.to_frame().reset_index(), stage / "embedding.csv")
    report.meanings.model.save(stage / "model.poe")
    figure.savefig(stage / "map.png")


def _write_findings(
    stage: Path, report: "Report", look: Look, figures: dict[str, "Figure"]
) -> None:
    from poe.io.tables.cells import write_csv
    from poe.report.map_data import Stimuli
    from poe.report.page import render

    if report.findings is None:
        return
    stimuli = Stimuli(look.images, look.labels, look.image_scale, look.clips)
    (stage / "report.html").write_text(render(report, stimuli, figures), encoding="utf-8")
    regions = report.findings.regions
    if regions:
        regions.save(stage / "bootstrap.poe")
        write_csv(regions.all_intervals().reset_index(), stage / "intervals.csv")


def _write_topics(stage: Path, results: Results, figures: dict[str, "Figure"]) -> None:
    from poe.io.tables.cells import write_csv

    meanings = results.report.meanings
    for name, table in meanings.tables().items():
        write_csv(table, stage / f"{name}.csv")
    for topic, figure in figures.items():
        if topic in _FIGURE_FILES:
            figure.savefig(stage / f"{_FIGURE_FILES[topic]}.png")
    if meanings.groups:
        meanings.groups.save(stage / "group_comparison.poe")
    if results.distances is not None:
        write_csv(results.distances.reset_index(allow_duplicates=True), stage / "distances.csv")


def _name_in_summary(output: Path, path: Path) -> str:
    """Relative to the folder, if it is inside it."""
    folder = output.resolve()
    path = path.resolve()
    return str(path.relative_to(folder) if path.is_relative_to(folder) else path)


def _warn_of_stale_files(output: Path, replaced: list[str], figures: Iterable[Path]) -> None:
    from poe.support.checks import listing, warn

    changed = [name for name in records.listed(output) if name not in replaced]
    if changed:
        warn(
            f"{output} keeps {listing(changed)} from an earlier fit, as someone has changed them "
            "since. They do not describe this one."
        )
    drawn = {path.resolve() for path in figures}
    stale = [str(path) for path in records.figures_of_fit(output) if path not in drawn]
    if stale:
        warn(
            f"The figure {listing(stale)} is from the earlier fit, and is now stale. Draw it again "
            "with --figure."
        )
