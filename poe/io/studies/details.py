"""What a table says of each question beside its items: a rater, a weight, a time and the like."""

from dataclasses import replace

import numpy as np
import pandas as pd

from poe.answers.inputs import MOST_WEIGHT
from poe.io.studies.layouts import Plan
from poe.io.studies.responses import NO_CHOICE, UNDECIDED
from poe.io.studies.rows import ORDERS, RowsInPlay, labels_in
from poe.io.studies.trials import is_counter
from poe.io.tables import cells
from poe.io.tables.table import Table, as_text, is_blank, word
from poe.support.checks import counted, listing


def read_details(
    table: Table, plan: Plan, rows: RowsInPlay, differs_more: bool
) -> dict[str, np.ndarray]:
    """By role, a value for each question. Three entries are not roles.

    "side" is the side that was chosen, and "line" the row's number in its file. "row" tells the
    rows apart where each gives several comparisons, which then share a trial.
    """
    details = _optional_columns(table, plan, rows)
    if plan.has("response") and plan.shape[1] in ("left", "choices", "j") and not plan.task:
        details["side"] = _sides(plan, rows, differs_more)
    _note_weights(table, details)
    _note_blank_raters(table, details)
    details["line"] = np.asarray(table.cells.index[rows.positions], dtype=np.int32)
    if "trial" in details and is_counter(
        details["trial"], details.get("rater"), rows.items, are_whole=plan.has("response")
    ):
        del details["trial"]
        table.notes.append(
            "the trial numbers come again for other questions, so each row is a trial of its own"
        )
    if plan.kind in ORDERS or (plan.kind == "triplet" and rows.items.shape[1] > 3):
        details["row"] = rows.positions + 1
    return details


def with_raters_filled_down(table: Table, place: int) -> Table:
    """People often type each rater's name once, on the first of that rater's rows."""
    column = table.cells[place]
    if not is_blank(column.head(2))[1:].any():
        return table
    is_named = ~is_blank(column)
    if not is_named[0] or is_named.mean() > 0.5 or column[is_named].duplicated().any():
        return table
    filled = table.cells.copy(deep=False)
    is_empty_row = table.blank(np.arange(len(column)))
    filled[place] = column.astype(object).where(is_named).ffill().mask(is_empty_row)
    notes = [*table.notes, "each rater's name applies to the rows below it"]
    return replace(table, cells=filled, notes=notes)


def purposes_in(table: Table, place: int, rows: np.ndarray | slice) -> np.ndarray:
    positions, spellings = pd.factorize(labels_in(table, place, rows))
    return np.array([word(spelling) for spelling in spellings], dtype=object)[positions]


def _optional_columns(table: Table, plan: Plan, rows: RowsInPlay) -> dict[str, np.ndarray]:
    details = {}
    in_play = _as_index(table, rows.positions)
    for role, place in plan.places.items():
        if role in ("weight", "importance"):
            details[role] = _amounts(table, place, "weight", rows)
        elif role == "margin":
            details[role] = _amounts(table, place, "margin", rows)
        elif role == "purpose":
            details[role] = purposes_in(table, place, in_play)
        elif role in ("rater", "trial"):
            details[role] = labels_in(table, place, in_play, whole=role == "trial")
        elif role == "seconds":
            details[role] = _times(table, place, rows.positions)
    return details


def _as_index(table: Table, positions: np.ndarray) -> np.ndarray | slice:
    """A slice for all the rows, as that saves a copy of each column."""
    return positions if len(positions) < len(table.cells) else slice(None)


def _sides(plan: Plan, rows: RowsInPlay, differs_more: bool) -> np.ndarray:
    """0 or 1 for the side that the rater pressed, and -1 if it was not one of two."""
    is_a_side = rows.choice >= 0
    if "choices" in plan.shape:
        is_a_side &= ~rows.items[:, 3:].any(axis=1)
    pressed = 1 - rows.choice if differs_more else rows.choice
    return np.where(is_a_side, pressed, -1).astype(np.int8)


def _note_weights(table: Table, details: dict[str, np.ndarray]) -> None:
    weights = details.get("weight", np.ones(0))
    if "importance" in details and "weight" in details:
        raise ValueError(
            f"{table.label} can have a column of counts ('weight') or of 'importance', but not "
            "both."
        )
    if "importance" in details or np.any(weights % 1 > 0):
        table.notes.append(
            "the weights are importances, so a row is one answer whatever their scale"
        )
    elif np.any(weights != 1):
        table.notes.append(
            "the weights are counts, so a 3 stands for three answers (if they say how much an "
            "answer matters, give the column the role importance)"
        )


def _note_blank_raters(table: Table, details: dict[str, np.ndarray]) -> None:
    is_unnamed = details.get("rater", np.zeros(0, dtype=object)) == ""
    if is_unnamed.any() and not is_unnamed.all():
        n_answers = counted(int(is_unnamed.sum()), "answer")
        table.notes.append(f"no rater is named for {n_answers}, which count as one rater's")


def _times(table: Table, place: int, rows: np.ndarray) -> np.ndarray:
    times = cells.numbers(table, place, rows, strict=False)
    times = np.where(np.isfinite(times), times, np.nan)
    texts = map(as_text, table.cells[place].iloc[rows[np.isnan(times)]])
    unread = [text for text in texts if word(text) not in NO_CHOICE]
    if unread:
        table.notes.append(
            f"{counted(unread, 'time')} such as {listing(unread[:1])} could not be read, but the "
            "answers are kept"
        )
    return times


def _amounts(table: Table, place: int, noun: str, rows: RowsInPlay) -> np.ndarray:
    """Weights or margins. A tie gives no comparison, so a bad one there is let through."""
    is_tie = rows.choice == UNDECIDED
    decided = _as_index(table, rows.positions[~is_tie])
    stated = cells.numbers(table, place, decided)
    remedy = f"which a {noun} cannot be. Correct it, or remove the row"
    if noun == "margin":
        cells.refuse(table, place, decided, stated <= 0, f"is not positive, {remedy}")
    else:
        cells.refuse(table, place, decided, stated < 0, f"is negative, {remedy}")
    too_large = (
        f"is over {MOST_WEIGHT:g}, the most that a {noun} can be. Divide them all by one number"
    )
    cells.refuse(table, place, decided, stated > MOST_WEIGHT, too_large)

    amounts = np.empty(len(is_tie))
    amounts[~is_tie] = stated
    if is_tie.any():
        amounts[is_tie] = cells.numbers(table, place, rows.positions[is_tie], strict=False)
    return amounts
