"""The files that a command reads. In a folder, the results of earlier runs are not among them."""

from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from poe.cli import records, terminal
from poe.cli.options import Study

if TYPE_CHECKING:
    from poe.answers.comparisons import Comparisons

_NEVER_STIMULI = (".csv", ".html", ".json", ".poe")


def tables(*paths: Path | None) -> list[Path]:
    """Each file given, and the visible files at any depth in each folder."""
    files = []
    for path in filter(None, paths):
        if path.is_dir():
            results = _results_under(path)
            files += [file for file in _visible(path) if file not in results]
        else:
            files.append(path)
    return files


def stimuli(path: Path | None) -> list[Path]:
    """A file, or what may be pictures, sounds or texts directly in a folder."""
    if path is None or not path.is_dir():
        return tables(path)
    results = records.written_in(path)
    return [
        file
        for file in path.iterdir()
        if file.suffix.lower() not in _NEVER_STIMULI and file.name not in results
    ]


def read_study(study: Study, output: Path | None = None) -> "Comparisons":
    """The answers, as if no folder of them held any results.

    A folder that is about to get results is read in the same way, so that a second run says what the first did.
    """
    from poe.support.checks import listing

    files: list[Path] = []
    skipped: list[str] = []
    for path in study.answers:
        gets_results = output is not None and output.resolve().is_relative_to(path.resolve())
        has_results = path.is_dir() and (gets_results or _results_under(path))
        files += _answer_files(path, skipped) if has_results else [path]
    if len(study.answers) == 1 and len({file.name.partition(".")[0] for file in files}) < len(
        files
    ):
        # Files with one stem name their raters by path, which must start inside the folder that was given.
        folder, names = study.answers[0], study.names and study.names.absolute()
        with chdir(folder):
            answers = replace(
                study, answers=[file.relative_to(folder) for file in files], names=names
            ).read()
    else:
        answers = replace(study, answers=files).read()
    if not skipped:
        return answers
    terminal.say(note := f"Not read, as they are not tables: {listing(skipped)}.")
    return answers.annotated(reading=f"{answers.reading} {note}")


def _answer_files(folder: Path, skipped: list[str]) -> list[Path]:
    """Those that the reader would take, in its order. The names of the others are added to ``skipped``."""
    from poe.io.tables.sources import sources

    own = set(tables(folder))
    if len(own) == 1:  # The reader takes a lone file, whatever its ending.
        return list(own)
    others: list[str] = []
    files = [file for source in sources(folder, others) if (file := Path(source.label)) in own]
    skipped += [name for name in others if folder / name in own]
    if not files:
        raise ValueError(f"{folder} holds the results of an earlier run, but no answers.")
    return files


def _visible(folder: Path) -> list[Path]:
    return [
        file
        for file in sorted(folder.rglob("*"))
        if file.is_file()
        and not any(
            part.startswith((".", "~$", "__MACOSX")) for part in file.relative_to(folder).parts
        )
    ]


def _results_under(folder: Path) -> set[Path]:
    marks = records.SUMMARY, records.COMPARE_FILES[0], records.GRAPH_RECORD
    places = {file.parent for name in marks for file in folder.rglob(name)}
    return {
        place / name
        for place in places
        for name in records.written_in(place) + records.kept_in(place)
    }
