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
_HIDDEN_PREFIXES = (".", "~$", "__MACOSX")


def tables(*paths: Path | None) -> list[Path]:
    """Each file given, and the visible files at any depth in each folder."""
    files = []
    for path in filter(None, paths):
        if path.is_dir():
            results = _results_under(path)
            files += [file for file in _visible_files(path) if file not in results]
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

    A folder that is about to get results is read in the same way, so that a second run says what
    the first did.
    """
    from poe.support.checks import listing

    files: list[Path] = []
    skipped: list[str] = []
    for path in study.answers:
        gets_results = output is not None and output.resolve().is_relative_to(path.resolve())
        if path.is_dir() and (gets_results or _results_under(path)):
            files += _answer_files(path, skipped)
        else:
            files.append(path)

    answers = _read_files(study, files)
    if not skipped:
        return answers
    note = f"Not read, as they are derived from other files or not tables: {listing(skipped)}."
    terminal.say(note)
    return answers.annotated(reading=f"{answers.reading} {note}")


def _read_files(study: Study, files: list[Path]) -> "Comparisons":
    stems = {file.name.partition(".")[0] for file in files}
    if len(study.answers) != 1 or len(stems) == len(files):
        return replace(study, answers=files).read()

    # Files with one stem name their raters by path, which must start inside the given folder.
    [folder] = study.answers
    names = study.names.absolute() if study.names else None
    inside = [file.relative_to(folder) for file in files]
    with chdir(folder):
        return replace(study, answers=inside, names=names).read()


def _answer_files(folder: Path, skipped: list[str]) -> list[Path]:
    """Those that the reader would take, in its order. The others' names join ``skipped``."""
    from poe.io.tables.sources import files_with_tables

    candidates = set(tables(folder))
    if len(candidates) == 1:  # The reader takes a lone file, whatever its ending.
        return list(candidates)
    not_tables: list[str] = []
    readable = files_with_tables(folder, not_tables)
    files = [file for file in readable if file in candidates]
    if not files:
        raise ValueError(f"{folder} holds the results of an earlier run, but no answers.")
    skipped += [name for name in not_tables if folder / name in candidates]
    return files


def _visible_files(folder: Path) -> list[Path]:
    files = []
    for path in sorted(folder.rglob("*")):
        is_hidden = any(
            part.startswith(_HIDDEN_PREFIXES) for part in path.relative_to(folder).parts
        )
        if path.is_file() and not is_hidden:
            files.append(path)
    return files


def _results_under(folder: Path) -> set[Path]:
    """The files that earlier runs wrote or kept, at any depth."""
    outputs = {record.parent for name in records.RECORD_KEYS for record in folder.rglob(name)}
    results: set[Path] = set()
    for output in outputs:
        names = records.written_in(output) + records.kept_in(output)
        results.update(output / name for name in names)
    return results
