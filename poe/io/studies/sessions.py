"""What the task page sends and saves: many files, in which one answer may come several times. And who has finished."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from poe.answers.purposes import PRACTICE
from poe.io.studies.layouts import Plan
from poe.io.studies.rows import labels_in
from poe.io.tables.table import Table, is_blank, word

COPIED, TAKEN_BACK, RESTARTED = (
    "sent or saved more than once",
    "taken back",
    "answered again after starting over",
)
HEADERS = "repeating the header"
_OF_PAGE = ("batch", "started", "question", "undone", "list", "listsize", "nlists")
_COUNTS = ["undone", "listsize", "nlists"]


def is_from_page(table: Table, plan: Plan) -> bool:
    return {"rater", "response", "purpose"} <= set(plan.places) and set(_OF_PAGE) <= set(
        map(word, table.header or [])
    )


def last_answers(
    tables: list[tuple[Table, Plan]], left_out: Counter[str]
) -> tuple[list[Table], pd.DataFrame]:
    """The tables, with each rater's last word on each question alone. Also their progress, as in ``progress_in``."""
    rows = pd.concat(
        [_facts(*each) for each in tables], keys=range(len(tables)), names=["table", "row"]
    )
    is_header = (
        rows["question"].map(word) == "question"
    )  # JATOS's plain text has one for each participant.
    left_out += Counter({HEADERS: int(is_header.sum())})
    rows = rows[~is_header & (rows["question"] != "")]
    rows[_COUNTS] = rows[_COUNTS].apply(pd.to_numeric, errors="coerce").fillna(0).astype(int)
    rows = rows.sort_values(["started", "undone", "answered"], kind="stable")
    question = ["batch", "rater", "question"]
    for reason, same in [
        (COPIED, [*question, "started", "undone", "answered"]),
        (TAKEN_BACK, [*question, "started"]),
        (RESTARTED, question),
    ]:
        is_gone = rows.duplicated(same, keep="last") | (~rows["answered"] & (reason == TAKEN_BACK))
        left_out += Counter({reason: int(is_gone.sum())})
        rows = rows[~is_gone]
    progress = (
        rows.assign(answered=rows["purpose"] != PRACTICE, undone=rows["undone"] > 0)
        .groupby(["batch", "list", "rater"], sort=False)
        .agg(
            answered=("answered", "sum"),
            size=("listsize", "max"),
            undone=("undone", "sum"),
            n_lists=("nlists", "max"),
        )
    )
    number, row = (rows.index.get_level_values(name).to_numpy() for name in ("table", "row"))
    kept = []
    for place, (table, _) in enumerate(tables):
        # A row that someone has added by hand has no number, and is read like any other.
        is_kept = _column(table, "question") == ""
        is_kept[row[number == place]] = True
        kept.append(replace(table, cells=table.cells[is_kept]))
    return kept, progress.reset_index()


def progress_in(table: Table, plan: Plan) -> pd.DataFrame:
    """For a questions.csv with lists: by batch, list and rater, how many were answered, of what size, and undone."""
    rows = pd.DataFrame({"rater": labels_in(table, plan.places["rater"], slice(None))})
    rows["answered"] = ~is_blank(table.cells[plan.places["response"]])
    progress = (
        rows[rows["rater"] != ""]
        .groupby("rater")["answered"]
        .agg(answered="sum", size="size")
        .reset_index()
    )
    progress = (
        progress if progress["answered"].any() else progress[:0]
    )  # Its raters used the page instead.
    return progress.assign(batch=table.label, list=progress["rater"], undone=0, n_lists=0)


def _facts(table: Table, plan: Plan) -> pd.DataFrame:
    facts = {name: _column(table, name) for name in _OF_PAGE}
    facts |= {
        role: labels_in(table, plan.places[role], slice(None)) for role in ("rater", "purpose")
    }
    return pd.DataFrame(facts | {"answered": ~is_blank(table.cells[plan.places["response"]])})


def _column(table: Table, name: str) -> np.ndarray:
    return labels_in(table, [word(title) for title in table.header or []].index(name), slice(None))
