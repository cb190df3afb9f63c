"""Open a study, in whatever form it was exported."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from poe.answers import naming
from poe.answers.comparisons import Comparisons, describe_left_out, describe_ties
from poe.io.studies import sessions
from poe.io.studies.copies import EarlierFiles
from poe.io.studies.filters import FILTERED, RowTest, filtered
from poe.io.studies.joining import Names, join_questions, join_ratings, names_by_id
from poe.io.studies.labels import UNLABELLED, open_labels, read_labels
from poe.io.studies.layouts import LABELS, MATRICES, RATED
from poe.io.studies.planning import Request, UnknownLayoutError
from poe.io.studies.questions import AS_CHECKS, AS_PRACTICE, read_questions
from poe.io.studies.ratings import matrix_pairs, rated_pairs
from poe.io.studies.suggestions import unknown_layout
from poe.io.studies.wording import describe_plan, first_answers
from poe.io.tables import cells
from poe.io.tables.formats.arrays import as_frame
from poe.io.tables.names import read_names
from poe.io.tables.reading import read_table
from poe.io.tables.sources import only_source, sources
from poe.io.tables.table import Table
from poe.support.advice import advice
from poe.support.checks import counted, listing, warn

log = logging.getLogger(__name__)
_AS_INTENDED = {
    AS_CHECKS,
    AS_PRACTICE,
    FILTERED,
    sessions.COPIED,
    sessions.TAKEN_BACK,
    sessions.HEADERS,
}
_MOST_FROM_LABELS = 1_000_000  # Comparisons.
_TOP = 500  # Rows, which hold the first few questions whole.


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
    """Read answers from a file, a folder, a list of files or a DataFrame.

    The common layouts need no options. Anything ambiguous is an error, which offers a reading if one holds up. The
    result's ``reading`` says how the input was understood, and its ``left_out`` counts the rows not used.

    Parameters
    ----------
    source : path, list of paths, DataFrame, array or sparse matrix
        A path may be a file or a folder.
    kind : str, optional
        The question that was asked: "triplet", "quadruplet", "odd-one-out", "most-central", "k-of-n" or "ranking";
        "similarity" or "dissimilarity" for ratings of pairs; "similarity-matrix" or "dissimilarity-matrix"; or
        "labels", for a table of each item's class or of its place in a taxonomy.
    columns : mapping or list, optional
        A header for each role, or the role of each column in order, with None for those to ignore. The roles are
        anchor with closer and farther, left and right, or choices; i, j, k, l; first, second, third; first,
        second, rating; and response, weight, margin, rater, trial, seconds and expected. The choices may be a list of
        headers. For labels they are item with class, or with level1, level2... from the broadest.
    coding : mapping or "item", optional
        What each response means: a role such as "left", or "undecided" or "unanswered". For ratings, the values that
        are "unanswered".
    names : list or path, optional
        Names for integer ids, in order. A file has one on each line.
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
    >>> frame = pd.DataFrame({"head": ["cat"], "left": ["car"], "right": ["dog"], "answer": ["right"]})
    >>> read_comparisons(frame).to_frame().iloc[0, :4].tolist()
    ['cat', 'dog', 'cat', 'car']
    """
    source = _as_frame(source)
    listed = None if names is None else partial(read_names, names, encoding)
    keep, drop = RowTest(advice("{where=}"), where), RowTest(advice("{where_not=}"), where_not)
    if kind == LABELS:
        if coding or swap or differs_more:
            raise ValueError(
                advice(
                    "Labels are no responses, so leave out {coding=}, {swap=} and {differs_more}."
                )
            )
        file = (
            _with_row_names(source)
            if isinstance(source, pd.DataFrame)
            else only_source(source, encoding)
        )
        return _from_labels(open_labels(file, header, sheet), columns, keep, drop, listed, first_id)
    request, skipped = Request(kind, columns, coding, header, differs_more), list[str]()
    swapped, left_out = RowTest(advice("{swap=}"), swap), Counter[str]()
    parts: list[Any] = []
    from_page, progress = [], []
    owners, labels, notes, earlier = [], [], [], EarlierFiles()
    for file in (
        [source] if isinstance(source, pd.DataFrame) else sources(source, skipped, encoding)
    ):
        owners.append(PurePath() if isinstance(file, pd.DataFrame) else file.name)
        table = (
            read_table(_with_row_names(file), None, sheet)
            if kind in MATRICES
            else read_table(file, request.recognise, sheet)
        )
        if table.about.get("holds_distances") and not kind and not parts:
            kind = "dissimilarity-matrix"
        if kind in MATRICES:
            pairs, cells_used = matrix_pairs(
                filtered(table, keep, drop, left_out), kind.startswith("similarity"), coding
            )
            parts.append(pairs)
            notes.append(
                "; ".join([f"a {kind.replace('-', ' ')}, from {cells_used}", *table.notes])
            )
        else:
            try:
                table, plan = request.plan(table)
            except UnknownLayoutError as error:
                raise ValueError(unknown_layout(error.table, read_comparisons)) from None
            table = filtered(table, keep, drop, left_out)
            if sessions.is_from_page(
                table, plan
            ):  # A later file may take an answer back, so these wait.
                from_page.append((table, plan))
                owners.pop()
                continue
            table = earlier.without_copies(table, plan, left_out)
            if {"purpose", "response", "rater"} <= set(
                plan.places
            ) and "seconds" not in plan.places:
                progress.append(sessions.progress_in(table, plan))
            if kind in RATED:
                parts.append(rated_pairs(table, plan, left_out))
                notes.append(describe_plan(table, plan))
            else:
                parts.append(read_questions(table, plan, swapped.matches(table), differs_more))
                notes.append(parts[-1].reading)
        labels.append(table.label)
        del file, table
    if from_page:
        tables, of_page = sessions.last_answers(from_page, left_out)
        progress.append(of_page)
        for table, (_, plan) in zip(tables, from_page):
            parts.append(read_questions(table, plan, swapped.matches(table), differs_more))
            owners.append(PurePath(table.label))
            labels.append(table.label)
            notes.append(parts[-1].reading)
    if not parts:
        raise ValueError("There are no comparisons: the list of files is empty.")
    label, notes = (
        labels[0] if len(parts) == 1 else counted(parts, "file"),
        list(dict.fromkeys(notes)),
    )
    for test in (keep, drop, swapped):
        test.require_all_met(label)
    if len(parts) > 1 and any("rater" not in getattr(part, "details", part) for part in parts):
        notes.append("each file without a rater column is one rater")
    if skipped:
        notes.append(f"not read, as they are not tables: {listing(skipped)}")
    if kind in (*RATED, *MATRICES):
        answers = join_ratings(parts, owners, kind, listed, first_id, label)
        left_out, used = left_out + Counter(answers.left_out), answers.n_questions
    else:
        left_out, used = (
            sum((part.left_out for part in parts), left_out),
            sum(part.used for part in parts),
        )
        if not used:
            problem = f"{label} has no usable comparisons: {describe_left_out(left_out) or 'its rows are empty'}."
            remedy: str = advice(" If the answers are in other columns, name them with {columns=}.")
            if "purpose" in plan.places:
                remedy = " questions.csv stays blank if raters use the page. Give the files that it saved or sent."
            raise ValueError(problem + remedy if "unanswered" in left_out else problem)
        answers = join_questions(parts, owners, labels, listed, first_id, label)
    cells.warn_about_names(label, answers.items)
    answers = (
        answers.annotated(progress=pd.concat(progress, ignore_index=True)) if progress else answers
    )
    return _accounted(answers, label, notes, used, dict(left_out))


def _from_labels(
    table: Table,
    columns: Any,
    keep: RowTest,
    drop: RowTest,
    listed: Names | None,
    first_id: int | None,
) -> Comparisons:
    left_out = Counter[str]()
    paths, n_unlabelled, reading = read_labels(filtered(table, keep, drop, left_out), columns)
    for test in (keep, drop):
        test.require_all_met(table.label)
    if listed:
        paths = paths.set_axis(names_by_id(paths.index.to_numpy(), listed, first_id))
    _, places = naming.encode(paths.index.to_numpy())
    paths = paths.iloc[np.argsort(places)]  # So the order of the rows does not matter.
    try:
        answers = Comparisons.from_taxonomy(paths, max_rows=_MOST_FROM_LABELS, random_state=0)
    except ValueError as error:
        raise ValueError(f"{table.label}: " + str(error)) from None
    if len(answers) == _MOST_FROM_LABELS:
        reading += f"; they imply more than {_MOST_FROM_LABELS:,} comparisons, so that many are drawn at random"
    cells.warn_about_names(table.label, answers.items)
    return _accounted(
        answers,
        table.label,
        [reading],
        len(paths),
        dict(left_out + Counter({UNLABELLED: n_unlabelled})),
    )


def _accounted(
    answers: Comparisons, label: str, notes: list[str], used: int, left_out: dict[str, int]
) -> Comparisons:
    """With the reading, and a warning if rows were left out that the user did not ask to have left out."""
    account = f"{used:,} of {counted(used + sum(left_out.values()), 'row')} used"
    account += f"; left out: {describe_left_out(left_out)}." if left_out else "."
    ties = describe_ties(answers) if "undecided" in left_out else ""
    if set(left_out) - _AS_INTENDED:
        warn(f"{label}: {account}{ties}")
    made = f"{counted(answers, 'comparison')} on {counted(answers.items, 'item')}"
    reading = f"{label}: read as {'; '.join(notes)}. {account} That gives {made}.{ties}{first_answers(answers[:_TOP])}"
    log.debug(reading)
    return answers.annotated(left_out=left_out, reading=reading)


def _with_row_names(file: Any) -> Any:
    has_names = isinstance(file, pd.DataFrame) and not isinstance(file.index, pd.RangeIndex)
    return file.reset_index(names="", allow_duplicates=True) if has_names else file


def _as_frame(source: Any) -> Any:
    if sparse.issparse(source):
        frame = as_frame(source)
        frame.attrs["is_sparse"] = True
        return frame
    return pd.DataFrame(source) if isinstance(source, np.ndarray) else source
