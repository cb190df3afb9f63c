"""Open a study, in whatever form it was exported."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from poe.answers import naming
from poe.answers.comparisons import Comparisons, describe_left_out, describe_ties
from poe.io.studies import sessions
from poe.io.studies.contents import Part, content_of, other_columns
from poe.io.studies.copies import SAVED_TWICE, EarlierFiles
from poe.io.studies.equal_files import find_copies
from poe.io.studies.filters import FILTERED, RowFilter, RowTest
from poe.io.studies.ids import NameList
from poe.io.studies.joining import StudyFile, join_questions, join_ratings, label_of
from poe.io.studies.labels import UNLABELLED, open_labels, read_labels
from poe.io.studies.layouts import LABELS, MATRICES, RATED, Plan
from poe.io.studies.notices import RowsLeftOut
from poe.io.studies.planning import LayoutOptions, UnknownLayoutError, plan_table
from poe.io.studies.questions import AS_CHECKS, AS_PRACTICE, TableQuestions, read_questions
from poe.io.studies.ratings import matrix_pairs, rated_pairs
from poe.io.studies.suggestions import unknown_layout
from poe.io.studies.whole_study import check_anchors, check_repeats
from poe.io.studies.wording import describe_plan, describe_size, first_answers, joined
from poe.io.tables import cells
from poe.io.tables.formats.arrow import with_parts_joined
from poe.io.tables.formats.frames import frame_or_paths
from poe.io.tables.reading import only_table, read_table
from poe.io.tables.sources import Source, holds_several, sources
from poe.io.tables.table import Table
from poe.support.advice import advice
from poe.support.checks import counted, listing

log = logging.getLogger(__name__)
# Rows that are left out for these reasons give no warning.
_AS_INTENDED = {
    AS_CHECKS,
    AS_PRACTICE,
    FILTERED,
    sessions.COPIED,
    sessions.TAKEN_BACK,
}
_IF_NO_ANSWERS = (
    "\nIf this file holds no answers, give only the files that do, or move it out of their folder. "
    "Unpack an archive first."
)


class _Outcome(NamedTuple):
    """The answers of a study, and what is to be said of how they were read."""

    answers: Comparisons
    label: str
    notes: list[str]
    n_used: int  # Rows of its tables.
    left_out: Counter[str]


def read_comparisons(
    source: Any,
    *,
    kind: str | None = None,
    columns: Mapping[str, Any] | Sequence[str | None] | None = None,
    coding: Mapping[Any, str] | str | None = None,
    names: Any = None,
    first_id: int | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    where: Mapping[Any, Any] | None = None,
    where_not: Mapping[Any, Any] | None = None,
    swap: Mapping[Any, Any] | None = None,
    differs_more: bool = False,
) -> Comparisons:
    """Read answers from a file, a folder, a list of files or a table in memory.

    The common layouts need no options. Anything ambiguous is an error, which offers a reading if
    one holds up. The result's ``reading`` says how the input was understood, and its ``left_out``
    counts the rows not used.

    Parameters
    ----------
    source : path, list of paths or table
        A path may be a file or a folder. A table may be a DataFrame, an Arrow table, a dict of
        columns, a list of records, an array or a sparse matrix.
    kind : str, optional
        The question that was asked: "triplet", "quadruplet", "odd-one-out", "most-central",
        "k-of-n" or "ranking"; "similarity" or "dissimilarity" for ratings of pairs;
        "similarity-matrix" or "dissimilarity-matrix"; or "labels", for a table of each item's
        class or of its place in a taxonomy.
    columns : mapping or list, optional
        A header for each role, or the role of each column in order, with None for those to
        ignore. The roles are anchor with closer and farther, left and right, or choices; i, j, k,
        l; first, second, third; first, second, rating; and response, weight, margin, rater, trial,
        seconds and expected. The choices may be a list of headers. For labels they are item with
        class, or with level1, level2... from the broadest.
    coding : mapping or "item", optional
        What each response means: a role such as "left", or "undecided" or "unanswered". For
        ratings, whether a value such as -1, or a triangle's "diagonal", is a "rating" or
        "unanswered". The keys "positive" and "negative" stand for any number of that sign. The
        meaning "item" says that a value such as "?" or 999 is a name, and marks no missing item.
    names : list or path, optional
        Names for integer ids, in order. A file has one on each line, or an id and a name.
    first_id : int, optional
        The id of the first name, needed when the ids could start at 0 or 1.
    header : bool, optional
        Whether the first row is a header, needed when that cannot be told.
    sheet : str, optional
        The worksheet or variable, needed when there are several.
    encoding : str, optional
        Of the text, such as "shift_jis". By default it is UTF-8, UTF-16 or Windows-1252.
    where, where_not : mapping from a column to a value or a list of them, optional
        Keep only the rows that match every column of ``where``, and none of ``where_not``.
    swap : mapping from a column to a value, optional
        In the rows that match, the two sides were shown the other way round.
    differs_more : bool
        The response is the side that differs more, and not the one that is more alike.

    Returns
    -------
    Comparisons

    Examples
    --------
    >>> frame = pd.DataFrame(
    ...     {"head": ["cat"], "left": ["car"], "right": ["dog"], "answer": ["right"]}
    ... )
    >>> read_comparisons(frame).to_frame().iloc[0, :4].tolist()
    ['cat', 'dog', 'cat', 'car']
    """
    source = frame_or_paths(source)
    options = LayoutOptions(kind, columns, coding, header, differs_more, swap)
    name_list = None if names is None else NameList(names, encoding, first_id)
    row_filter = RowFilter(where, where_not)
    if kind == LABELS:
        if coding or swap or differs_more:
            remedy = advice("leave out {coding=}, {swap=} and {differs_more}.")
            raise ValueError("Labels are no responses, so " + remedy)
        table = open_labels(only_table(source, encoding), header, sheet)
        return _accounted(_from_labels(table, options, row_filter, name_list))

    options.check()
    reader = _StudyReader(options, row_filter, sheet)
    if isinstance(source, pd.DataFrame):
        are_roles_in_order = isinstance(columns, Sequence)  # They are for the columns alone.
        reader.add([source.reset_index(drop=True) if are_roles_in_order else source])
    else:
        reader.has_others = holds_several(source)
        reader.add(with_parts_joined(sources(source, reader.skipped, encoding)))
    return _accounted(reader.join(name_list))


class _StudyReader:
    """It reads a study's files one at a time, and then joins them."""

    def __init__(
        self,
        options: LayoutOptions,
        row_filter: RowFilter,
        sheet: str | None = None,
    ) -> None:
        self.options = options
        self.kind = options.kind  # The first file may show that it is a matrix.
        self.row_filter = row_filter
        self.swap = RowTest(advice("{swap=}"), options.swap)
        self.sheet = sheet

        # Each file gives a note, and either questions or ratings.
        self.files: list[StudyFile] = []
        self.notes: list[str] = []
        self.questions: list[TableQuestions] = []
        self.ratings: list[pd.DataFrame] = []
        self.other_columns: list[dict[str, pd.Series]] = []  # They help to tell a copy.

        self.skipped: list[str] = []  # Files that are not read.
        self.left_out: Counter[str] = Counter()
        self.progress: list[pd.DataFrame] = []
        self.earlier = EarlierFiles()
        self.from_page: list[tuple[Table, Plan]] = []
        self.has_others = False  # Whether the files came in a folder, an archive or a list.
        self.ends_in_batch = False  # Whether the last file is one that `ask` wrote.

    def add(self, files: Iterable[Source | pd.DataFrame]) -> None:
        for file in files:
            self._add_file(file)
            del file  # Its bytes are freed before the next is read.

    def join(self, names: NameList | None) -> _Outcome:
        if self.from_page:
            self._add_last_answers()
        if not self.files:
            raise ValueError("There are no comparisons: the list of files is empty.")
        on_copies = self._drop_copies()
        label = label_of(self.files)
        self.row_filter.require_all_met(label)
        self.swap.require_all_met(label)
        notes = self._distinct_notes() + on_copies

        if self.kind in (*RATED, *MATRICES):
            answers = join_ratings(self.ratings, self.files, self.kind, names)
            left_out = self.left_out + Counter(answers.left_out)
            n_used = answers.n_questions
        else:
            left_out = sum((part.left_out for part in self.questions), self.left_out)
            n_used = sum(part.n_used for part in self.questions)
            if not n_used:
                raise ValueError(self._describe_emptiness(label, left_out))
            answers = join_questions(self.questions, self.files, names)
            are_columns_given = bool(self.options.columns)
            if not are_columns_given:
                check_repeats(answers, label, n_used, left_out)
            notes += check_anchors(answers, label, are_columns_given=are_columns_given)
        notes += cells.notes_on_names(answers.items)
        if self.progress:
            answers = answers.annotated(progress=pd.concat(self.progress, ignore_index=True))
        return _Outcome(answers, label, notes, n_used, left_out)

    def _add_file(self, file: Source | pd.DataFrame) -> None:
        name = PurePath() if isinstance(file, pd.DataFrame) else file.name
        if self.kind in MATRICES:
            table = read_table(file, None, self.sheet)
        else:
            table = read_table(file, self.options.recognise, self.sheet, has_row_names=False)
        if table.about.holds_distances and not self.kind and not self.files:
            self.kind = "dissimilarity-matrix"
        if self.kind in MATRICES:
            self._add_matrix(table, self.kind, name)
            return

        try:
            table, plan = plan_table(table, self.options)
        except UnknownLayoutError as error:
            message = unknown_layout(error.table, _try_reading)
            if table.starts_with_comment:
                message += "\nThe comment at its top was taken for the titles. "
                message += advice("If it is not, give {header=False}.")
            raise ValueError(message + _IF_NO_ANSWERS if self.has_others else message) from None
        self.ends_in_batch = plan.has("purpose")
        table = self.row_filter.apply(table, self.left_out)
        if sessions.is_from_page(table, plan):
            self.from_page.append((table, plan))  # It waits, as a later file may undo an answer.
            return
        table = self.earlier.without_copies(table, plan, self.left_out)
        if plan.has("purpose", "response", "rater") and not plan.has("seconds"):
            self.progress.append(sessions.progress_in(table, plan))
        self._add_table(table, plan, name)

    def _add_matrix(self, table: Table, kind: str, name: PurePath) -> None:
        table = self.row_filter.apply(table, self.left_out)
        higher_is_closer = kind == "similarity-matrix"
        matrix = matrix_pairs(table, self.options.coding, higher_is_closer=higher_is_closer)
        self.ratings.append(matrix.pairs)
        note = f"a {kind.replace('-', ' ')}, from {matrix.cells_used}"
        self.notes.append(joined("; ", [note, *table.notes]))
        self.files.append(StudyFile(table.label, name))
        self.other_columns.append({})

    def _add_table(self, table: Table, plan: Plan, name: PurePath) -> None:
        if self.kind in RATED:
            self.ratings.append(rated_pairs(table, plan, self.left_out))
            self.notes.append(describe_plan(table, plan))
        else:
            part = read_questions(table, plan, self.swap.matches(table), self.options.differs_more)
            self.questions.append(part)
            self.notes.append(part.reading)
        self.files.append(StudyFile(table.label, name))
        self.other_columns.append(other_columns(table, plan))

    def _add_last_answers(self) -> None:
        tables, progress = sessions.last_answers(self.from_page, self.left_out)
        self.progress.append(progress)
        for table, (_, plan) in zip(tables, self.from_page):
            by_name = sessions.with_names_as_responses(table, plan)
            self._add_table(table, by_name, PurePath(table.label))

    def _drop_copies(self) -> list[str]:
        """Leave out each file whose answers are copied from others, and return notes on them."""
        others, self.other_columns = self.other_columns, []  # They may be large.
        if len(self.files) < 2:
            return []
        parts: list[Part] = [*self.questions, *self.ratings]
        labels = [file.label for file in self.files]
        copies, notes = find_copies(list(map(content_of, parts, others)), labels)
        for copy in sorted(copies, reverse=True):
            if self.questions:
                part = self.questions.pop(copy.file)
                n_rows = part.n_used + part.left_out.total()
            else:
                n_rows = len(self.ratings.pop(copy.file))
            self.left_out[sessions.COPIED if copy.is_certain else SAVED_TWICE] += n_rows
            del self.files[copy.file], self.notes[copy.file]
        gone = set(labels) - {file.label for file in self.files}
        self.progress = [runs for runs in self.progress if not runs["batch"].isin(gone).any()]
        return notes

    def _distinct_notes(self) -> list[str]:
        notes = list(dict.fromkeys(self.notes))
        have_raters = ["rater" in part.details for part in self.questions]
        have_raters += ["rater" in pairs for pairs in self.ratings]
        if len(self.files) > 1 and not all(have_raters):
            notes.append("each file without a rater column is one rater")
        if self.skipped:
            names = listing(self.skipped)
            notes.append(f"not read, as they are derived from other files or not tables: {names}")
        return notes

    def _describe_emptiness(self, label: str, left_out: Counter[str]) -> str:
        cause = describe_left_out(left_out) or "its rows are empty"
        problem = f"{label} has no usable comparisons: {cause}."
        if "unanswered" not in left_out:
            return problem
        if self.ends_in_batch:
            return (
                f"{problem} questions.csv stays blank if raters use the page. Give the files that "
                "it saved or sent."
            )
        return problem + advice(" If the answers are in other columns, name them with {columns=}.")


def _try_reading(frame: pd.DataFrame, options: LayoutOptions) -> Comparisons:
    """For a suggestion. Rows that are left out give no warning, since they cast no doubt on it."""
    reader = _StudyReader(options, RowFilter(where=None, where_not=None))
    reader.add([frame])
    return reader.join(names=None).answers


def _from_labels(
    table: Table, options: LayoutOptions, row_filter: RowFilter, names: NameList | None
) -> _Outcome:
    left_out: Counter[str] = Counter()
    labels = read_labels(row_filter.apply(table, left_out), options.columns)
    left_out += Counter({UNLABELLED: labels.n_unlabelled})
    row_filter.require_all_met(table.label)
    paths = labels.paths
    if names is not None:
        paths = paths.set_axis(names.look_up(paths.index.to_numpy()))
    _, positions = naming.encode(paths.index.to_numpy())
    paths = paths.iloc[np.argsort(positions)]  # So the order of the rows does not matter.
    try:
        answers = Comparisons.from_taxonomy(paths, random_state=0)
    except ValueError as error:
        raise ValueError(f"{table.label}: " + str(error)) from None
    notes = [labels.reading, *cells.notes_on_names(answers.items)]
    return _Outcome(answers, table.label, notes, len(paths), left_out)


def _accounted(outcome: _Outcome) -> Comparisons:
    """With the reading, and a warning if rows were left out that the user did not mean to lose."""
    answers = outcome.answers
    left_out = dict(outcome.left_out)
    n_rows = outcome.n_used + sum(left_out.values())
    account = f"{outcome.n_used:,} of {counted(n_rows, 'row')} used"
    account += f"; left out: {describe_left_out(left_out)}." if left_out else "."
    ties = describe_ties(answers) if "undecided" in left_out else ""
    if set(left_out) - _AS_INTENDED:
        RowsLeftOut(outcome.label, f"{account}{ties}").warn()
    reading = (
        f"{outcome.label}: read as "
        + joined("; ", outcome.notes)
        + f". {account} That gives {describe_size(answers)}.{ties}{first_answers(answers)}"
    )
    log.debug(reading)
    return answers.annotated(left_out=left_out, reading=reading)
