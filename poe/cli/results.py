"""What ``fit`` writes to its folder."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from poe.cli import outputs, records
from poe.cli.figures import Look

if TYPE_CHECKING:
    from poe.study.findings import Findings
    from poe.study.meanings import Meanings

_FIGURE_FILES = {
    "diagonal": "diagonal_weights",
    "axes": "top_items",
    "raters": "rater_weights",
    "groups": "group_maps",
    "properties": "explained",
}


def prepare(output: Path, parts: dict[str, bool], inputs: list[Path]) -> None:
    """Before the fit, refuse what could not be written after it. ``parts`` says which optional files are wanted."""
    names = [
        name
        for part, files in records.FIT_FILES.items()
        if part == "map" or parts[part]
        for name in files
    ]
    outputs.require_safe(output, names, inputs, removed=records.of_fit(output))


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
    from poe.io.tables.cells import write_csv
    from poe.report.page import render
    from poe.report.plots.topics import topic_figures
    from poe.support.files import staged

    model, regions = meanings.model, findings.regions if findings else None
    figures = dict(topic_figures(meanings, look.images))
    figure = look.drawn(model, regions, 10 if summary["dimension"] > 1 else 8)
    earlier, drawn_before = records.of_fit(output), records.figures_of_fit(output)
    summary["figures"] = {}
    with ExitStack() as stack:
        for (
            path,
            content,
        ) in elsewhere.items():  # These move into place last, and only if the folder does.
            own_stage = stack.enter_context(staged(path.parent))
            (own_stage / path.name).write_bytes(content)
            is_ours = path.is_file() and drawn_before.get(path.resolve()) == records.checksum(
                [path]
            )
            outputs.keep_others_files(own_stage, path.parent, [path.name] if is_ours else [])
            summary["figures"][_from(output, path)] = records.checksum([own_stage / path.name])
        stage = stack.enter_context(staged(output, remove=earlier))
        write_csv(model.to_frame().reset_index(), stage / "embedding.csv")
        model.save(stage / "model.poe")
        figure.savefig(stage / "map.png")
        if findings:
            page = render(
                findings, summary, look.images, look.labels, look.image_scale, look.clips, figures
            )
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
        records.write(stage / records.SUMMARY, summary)
        written = sorted(path.name for path in stage.iterdir())
        outputs.require_no_input(
            output, [*written, *earlier], inputs
        )  # The folder may have changed during the fit.
        _warn_of_stale_files(output, [*written, *earlier], elsewhere)
        outputs.keep_others_files(stage, output, earlier)
    return written


def _from(output: Path, path: Path) -> str:
    """Relative to the folder, if it is inside it."""
    return str(
        path.resolve().relative_to(output.resolve())
        if path.resolve().is_relative_to(output.resolve())
        else path.resolve()
    )


def _warn_of_stale_files(output: Path, replaced: list[str], figures: Iterable[Path]) -> None:
    from poe.support.checks import listing, warn

    if changed := [name for name in records.listed(output) if name not in replaced]:
        warn(
            f"{output} keeps {listing(changed)} from an earlier fit, as someone has changed them since. "
            "They do not describe this one."
        )
    drawn = {path.resolve() for path in figures}
    if stale := [str(path) for path in records.figures_of_fit(output) if path not in drawn]:
        warn(
            f"The figure {listing(stale)} is from the earlier fit, and is now stale. Draw it again with --figure."
        )
