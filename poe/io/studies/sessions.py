"""What the task page sends and saves, and who has finished.

There are many files, in which one answer may come several times.
"""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from poe.answers.purposes import PRACTICE
from poe.io.studies.layouts import Plan
from poe.io.studies.responses import SIDES
from poe.io.studies.rows import labels_in
from poe.io.tables.table import Table, is_blank, word
from poe.support.checks import counted

COPIED = "sent or saved more than once"
TAKEN_BACK = "taken back"
RESTARTED = "answered again after starting over"
_OF_PAGE = ("batch", "started", "question", "undone", "list", "listsize", "nlists")
_COUNTS = ["undone", "listsize", "nlists"]
_QUESTION = ["batch", "rater", "question"]


def is_from_page(table: Table, plan: Plan) -> bool:
    return plan.has("rater", "response", "purpose") and set(_OF_PAGE) <= set(table.header_words())


def page_columns(table: Table, plan: Plan) -> set[int]:
    """Those in which the page keeps its own records. A table from elsewhere has none."""
    if not is_from_page(table, plan):
        return set()
    own = {*_OF_PAGE, "trialtype"}
    return {place for place, title in enumerate(table.header_words()) if title in own}


def with_names_as_responses(table: Table, plan: Plan) -> Plan:
    """The page writes the name of the item chosen, even if that looks like a position.

    A row that was added by hand may name a side, and a choice between two pairs always does.
    """
    responses = set(labels_in(table, plan.places["response"]))
    names_sides = plan.kind == "quadruplet" or any(word(cell) in SIDES for cell in responses)
    return plan if plan.coding or names_sides else replace(plan, coding="item")


def last_answers(
    planned: list[tuple[Table, Plan]], left_out: Counter[str]
) -> tuple[list[Table], pd.DataFrame]:
    """The tables with only each rater's last word on each question, and the raters' progress.

    The page repeats answers and headers by design. No answer is lost with those rows, so they are
    counted in a note, and not among the rows that are left out.
    """
    records = [_records(table, plan) for table, plan in planned]
    rows = pd.concat(records, keys=range(len(planned)), names=["table", "row"])
    n_rows = int((rows["question"] != "").sum())
    rows = _without_repeats(rows)
    notes = _notes_on_repeats(n_rows - len(rows))
    rows = _last_words(rows, left_out)
    table_numbers = rows.index.get_level_values("table").to_numpy()
    positions = rows.index.get_level_values("row").to_numpy()
    tables = []
    for number, (table, _) in enumerate(planned):
        # A row that someone has added by hand has no number, and is read like any other.
        is_kept = _column(table, "question") == ""
        is_kept[positions[table_numbers == number]] = True
        tables.append(replace(table, cells=table.cells[is_kept], notes=table.notes + notes))
    return tables, _progress_on_page(rows)


def progress_in(table: Table, plan: Plan) -> pd.DataFrame:
    """For a questions.csv with lists: by batch, list and rater, how far each has come."""
    rows = pd.DataFrame({"rater": labels_in(table, plan.places["rater"])})
    rows["answered"] = ~is_blank(table.cells[plan.places["response"]])
    by_rater = rows[rows["rater"] != ""].groupby("rater")["answered"]
    progress = by_rater.agg(answered="sum", size="size").reset_index()
    if not progress["answered"].any():  # Its raters used the page instead.
        progress = progress[:0]
    unknown = {"undone": 0, "replaced": 0, "n_lists": 0}
    return progress.assign(batch=table.label, list=progress["rater"], **unknown)


def _without_repeats(rows: pd.DataFrame) -> pd.DataFrame:
    """Each answer and each taking back once, in the order in which they happened."""
    # JATOS's plain text has a header for each part that was sent.
    is_header = rows["question"].map(word) == "question"
    rows = rows[~is_header & (rows["question"] != "")].copy()
    rows[_COUNTS] = rows[_COUNTS].apply(pd.to_numeric, errors="coerce").fillna(0).astype(int)
    rows = rows.sort_values(["started", "undone", "answered"], kind="stable")
    return rows.drop_duplicates([*_QUESTION, "started", "undone", "answered"], keep="last")


def _notes_on_repeats(n_repeats: int) -> list[str]:
    if not n_repeats:
        return []
    return [f"each answer counted once, though the page repeated {counted(n_repeats, 'row')}"]


def _last_words(rows: pd.DataFrame, left_out: Counter[str]) -> pd.DataFrame:
    """The new column ``replaced`` counts the answers of earlier runs that each row replaces."""
    # A row without an answer only records that one was undone.
    is_taken_back = rows.duplicated([*_QUESTION, "started"], keep="last") | ~rows["answered"]
    rows = rows[~is_taken_back]
    rows = rows.assign(replaced=rows.groupby(_QUESTION).cumcount())
    is_replaced = rows.duplicated(_QUESTION, keep="last")
    left_out += Counter({TAKEN_BACK: int(is_taken_back.sum()), RESTARTED: int(is_replaced.sum())})
    return rows[~is_replaced]


def _progress_on_page(rows: pd.DataFrame) -> pd.DataFrame:
    """With the same columns as ``progress_in``."""
    rows = rows.assign(answered=rows["purpose"] != PRACTICE, undone=rows["undone"] > 0)
    progress = rows.groupby(["batch", "list", "rater"], sort=False).agg(
        answered=("answered", "sum"),
        size=("listsize", "max"),
        undone=("undone", "sum"),
        replaced=("replaced", "sum"),
        n_lists=("nlists", "max"),
    )
    return progress.reset_index()


def _records(table: Table, plan: Plan) -> pd.DataFrame:
    """What the page recorded of each row, beside the question itself."""
    columns = {title: _column(table, title) for title in _OF_PAGE}
    columns["rater"] = labels_in(table, plan.places["rater"])
    columns["purpose"] = labels_in(table, plan.places["purpose"])
    columns["answered"] = ~is_blank(table.cells[plan.places["response"]])
    return pd.DataFrame(columns)


def _column(table: Table, title: str) -> np.ndarray:
    return labels_in(table, table.header_words().index(title))
