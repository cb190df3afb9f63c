"""What was read from each file, as hashes, and which files hold the answers of which."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from poe.answers.naming import key
from poe.io.studies.layouts import Plan
from poe.io.studies.questions import TableQuestions
from poe.io.tables.cells import distinct_cells
from poe.io.tables.table import Table, as_text, word

_COMPARED_ROLES = ("rater", "weight", "importance", "margin", "seconds")
_N_PROBES = 16  # Rows of a file that are looked for in all the others.

Part: TypeAlias = TableQuestions | pd.DataFrame  # The questions or the ratings of one file.


@dataclass
class Content:
    """The rows of a file, whatever its format."""

    questions: np.ndarray  # A hash of each.
    answers: np.ndarray  # A hash of each, with its question.
    details: dict[str, np.ndarray]  # By role, a value for each.
    other_columns: dict[str, pd.Series]

    def __len__(self) -> int:
        return len(self.answers)

    @cached_property
    def raters(self) -> frozenset[str]:
        return frozenset(self.details.get("rater", ())) - {""}

    @cached_property
    def other_values(self) -> dict[str, set[str]]:
        return {
            title: {key(as_text(cell)) for cell in distinct_cells(column)[1]} - {""}
            for title, column in self.other_columns.items()
        }

    def rows(self, roles: Sequence[str]) -> np.ndarray:
        """A hash of each answer with these of its details."""
        rows = self.answers
        for role in roles:
            rows = _hashes(rows) ^ _hashes(self.details[role])
        return rows


class Overlap(NamedTuple):
    """How one file holds all the answers of another."""

    n_rows: int  # Those among which they were found: all, or those of their raters.
    is_in_order: bool
    is_by_rater: bool  # Both name the same raters for them.
    has_times: bool  # Both have the same times for them.


def other_columns(table: Table, plan: Plan) -> dict[str, pd.Series]:
    """The columns that are not read, where a date or a code may stand."""
    used = plan.used_columns
    titles = (table.header or [])[: table.width]
    return {
        word(title): table.cells[place]
        for place, title in enumerate(titles)
        if title and place not in used
    }


def content_of(part: Part, others: dict[str, pd.Series]) -> Content:
    if isinstance(part, pd.DataFrame):
        questions = pd.util.hash_pandas_object(part[["first", "second"]], index=False).to_numpy()
        answers = _hashes(questions ^ _hashes(part["rating"].to_numpy(float)))
        details = {"rater": part["rater"].to_numpy(object)} if "rater" in part else {}
    else:
        questions, answers = _questions_and_answers(part)
        details = {role: part.details[role] for role in _COMPARED_ROLES if role in part.details}
    return Content(questions, answers, details, others)


def overlap_of(inner: Content, outer: Content, stem: str) -> Overlap | None:
    """None unless the outer file has each row of the inner one, whose name is ``stem``."""
    roles = [role for role in inner.details if role in outer.details and role != "rater"]
    is_by_rater = bool(outer.raters and (inner.raters or stem in outer.raters))
    if inner.raters and outer.raters:
        roles.append("rater")
    wanted = inner.rows(roles)
    rows = outer.rows(roles)
    if is_by_rater:
        raters = pd.Index(outer.details["rater"])
        choices = [rows[raters.isin(inner.raters or {stem})]]
    elif outer.raters:  # The inner file is one rater's, so one rater must have all its rows.
        raters = outer.details["rater"]
        choices = [rows[raters == rater] for rater in pd.unique(raters[rows == wanted[0]])]
    else:
        choices = [rows]
    found = next((rows for rows in choices if _is_within(wanted, rows)), None)
    if found is None:
        return None
    times = inner.details["seconds"] if "seconds" in roles else np.zeros(0)
    return Overlap(
        n_rows=len(found),
        is_in_order=wanted.tobytes() in found.tobytes(),
        is_by_rater=is_by_rater,
        has_times=len(np.unique(times[np.isfinite(times)])) > 1,
    )


def has_changed(inner: Content, outer: Content) -> bool:
    """A copy may have gained or lost a column, but no column of it has new values."""
    shared = inner.other_columns.keys() & outer.other_columns.keys()
    return any(inner.other_values[title] - outer.other_values[title] for title in shared)


class Probes:
    """It finds the files that may have a file's rows, without comparing each two."""

    def __init__(self, files: Sequence[np.ndarray]) -> None:
        samples = [hashes[:: len(hashes) // _N_PROBES + 1] for hashes in files]
        probes = pd.Index(np.unique(np.concatenate(samples)))
        self._of_file = [np.unique(probes.get_indexer(sample)) for sample in samples]
        found = [pd.unique(probes.get_indexer(hashes)) for hashes in files]
        holders = np.arange(len(files)).repeat([len(places) for places in found])
        places = np.concatenate(found)
        entries = places[places >= 0], holders[places >= 0]
        shape = len(probes), len(files)
        self._holds = sparse.csr_array((np.ones(len(entries[0])), entries), shape=shape)

    def shares(self, file: int) -> np.ndarray:
        """For each file, the share of this one's probes that it has."""
        probes = self._of_file[file]
        return np.asarray(self._holds[probes].sum(axis=0) / len(probes))


def _is_within(wanted: np.ndarray, rows: np.ndarray) -> bool:
    """Whether each hash is among the rows at least as often."""
    hashes, counts = np.unique(wanted, return_counts=True)
    rows = np.sort(rows)
    n_found = rows.searchsorted(hashes, side="right") - rows.searchsorted(hashes)
    return bool(np.all(n_found >= counts))


def _questions_and_answers(part: TableQuestions) -> tuple[np.ndarray, np.ndarray]:
    """A hash of each. A question is the items shown, and its answer the order that they got."""
    names = _hashes(part.names)
    questions = np.zeros(part.size, dtype=np.uint64)
    answers = np.zeros(part.size, dtype=np.uint64)
    for block, positions in part.asked:
        ranks = _hashes(block.ranks[0]) * np.arange(1, block.ranks.shape[1] + 1, dtype=np.uint64)
        answers[positions] = ranks.sum()
        for items in block.shown.T:
            questions[positions] += names[items]
            answers[positions] = _hashes(answers[positions] ^ names[items])
    return questions, answers


def _hashes(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f":  # A spreadsheet does not save the last digits.
        values = np.nan_to_num(values, nan=-np.inf).clip(-1e38, 1e38).astype(np.float32)
    return pd.util.hash_array(values)
