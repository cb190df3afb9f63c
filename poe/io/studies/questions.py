"""One table of a study, read by its plan, with every row accounted for."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from poe.answers.comparisons import ITEM_TWICE
from poe.answers.flattening import names_an_item_twice
from poe.answers.inputs import MOST_WEIGHT, Asked, as_two_pairs
from poe.answers.purposes import CHECK, PRACTICE
from poe.answers.questions import CHOICE, TWO_WAY, Block
from poe.io.studies.attention import attention_checks
from poe.io.studies.grids import grid_blocks, put_chosen_first
from poe.io.studies.layouts import TRIAD, Plan
from poe.io.studies.lists import choice_rows
from poe.io.studies.misreadings import warn_of_choices, warn_of_details
from poe.io.studies.responses import NO_CHOICE, UNANSWERED, UNDECIDED, choose, name_the_items
from poe.io.studies.rows import ORDERS, RowsInPlay, labels_in
from poe.io.studies.trials import is_counter
from poe.io.studies.wording import describe_plan
from poe.io.tables import cells
from poe.io.tables.cells import Vocabulary
from poe.io.tables.table import Table, as_text, word
from poe.support.checks import counted, listing, warn

_ARROWS = (
    "arrowleft",
    "arrowright",
    "leftarrow",
    "rightarrow",
    "37",
    "39",
)  # As jsPsych's versions name those keys.
AS_CHECKS, AS_PRACTICE = "for checking attention", "for practice"


@dataclass
class TableQuestions:
    """The questions of one table."""

    names: np.ndarray
    asked: Asked  # The items shown are positions in ``names``.
    details: dict[str, np.ndarray]  # By role, one value for each question.
    attention: pd.DataFrame
    size: int  # Questions, ties included.
    used: int  # Rows of the table that give comparisons.
    is_series: bool
    left_out: Counter[str]
    reading: str


def read_questions(
    table: Table, plan: Plan, swapped: list[np.ndarray], differs_more: bool
) -> TableQuestions:
    """``swapped`` holds masks of the rows whose two sides were shown the other way round."""
    vocabulary = Vocabulary(table)
    if "choices" in plan.shape and not plan.options:
        rows = choice_rows(table, plan.places["anchor"], plan.places["choices"], vocabulary)
    else:
        rows = _item_rows(table, plan, vocabulary)
    renamed = _names_for_ids(table, plan, vocabulary, rows.places)
    if swapped or differs_more:
        _require_two_sides(table, plan, rows)
    if swapped:
        mask = np.all(swapped, axis=0)[rows.places]
        rows.items[mask] = rows.items[mask][
            :, [2, 3, 0, 1] if plan.kind == "quadruplet" else [0, 2, 1]
        ]
        table.notes.append(f"sides swapped in {counted(int(mask.sum()), 'row')}")
    how, n_chosen = "", None
    if plan.task:
        how = "listing the items chosen" * ("response" in plan.places)
        n_chosen = put_chosen_first(table, plan, vocabulary, rows)
    elif "response" in plan.places:
        rows.choice, how = _responses(table, plan, vocabulary, rows, renamed)
        if differs_more:
            rows.choice = np.where(rows.choice < 0, rows.choice, 1 - rows.choice)
    elif plan.kind == "odd-one-out":
        rows.choice[:] = 2
    rows.drop(rows.choice == UNANSWERED, "unanswered")
    if "purpose" in plan.places:
        rows.drop(_purposes(table, plan.places["purpose"], rows.places) == PRACTICE, AS_PRACTICE)
    warn_of_choices(table, plan, rows.choice)
    attention = attention_checks(table, plan, vocabulary, rows)
    if "purpose" in plan.places:
        rows.drop(_purposes(table, plan.places["purpose"], rows.places) == CHECK, AS_CHECKS)
    ties = rows.split_off(rows.choice == UNDECIDED, "undecided")
    names, present = vocabulary.names, _named(rows, vocabulary)
    missing = np.flatnonzero(present)[cells.non_names(names[present])]
    for place, column in zip(plan.item_columns, rows.items.T) if len(missing) else ():
        problem = "is not a name. Fill it in, or remove the row"
        cells.refuse(table, place, rows.places, np.isin(column, missing), problem)
    if (twice := _repeats(rows.items, plan.kind)).any():
        rows.drop(twice, ITEM_TWICE)
        present = _named(rows, vocabulary)

    used = len(rows.places)
    # A tie is kept if it is about items that the table's other answers name.
    ties.drop(~(present[ties.items] | (ties.items == 0)).all(axis=1), None)
    rows.restore(ties)
    details = _details(table, plan, rows, differs_more)
    warn_of_details(table, plan, details)
    details["line"] = np.asarray(table.cells.index[rows.places], dtype=np.int32)
    if "trial" in details and is_counter(
        details["trial"], details.get("rater"), rows.items, "response" in plan.places
    ):
        del details["trial"]
        table.notes.append(
            "the trial numbers come again for other questions, so each row is a trial of its own"
        )
    if plan.kind in ORDERS or (plan.kind == "triplet" and rows.items.shape[1] > 3):
        details["row"] = (
            rows.places + 1
        )  # These give several comparisons, which then share a trial.
    names[: len(renamed)] = names[renamed]
    names[~present] = ""
    return TableQuestions(
        names,
        _blocks(rows, plan.kind)
        if n_chosen is None
        else grid_blocks(rows, n_chosen[rows.places], plan.task == "ranking"),
        details,
        attention,
        len(rows.places),
        used,
        plan.is_series,
        rows.left_out,
        describe_plan(table, plan, how, differs_more),
    )


def _item_rows(table: Table, plan: Plan, vocabulary: Vocabulary) -> RowsInPlay:
    places = plan.item_columns
    rows = RowsInPlay(np.stack([vocabulary.column(place) for place in places]).T)
    if table.header:
        titles = [vocabulary.add(table.header[place]) for place in places]
        if np.isin(rows.items[:, 0], titles).any():  # Files that were joined keep their headers.
            rows.drop((rows.items == titles).all(axis=1), "not a trial")
            is_title = np.isin(rows.items, titles)
            if np.array_equal(is_title.any(axis=1), is_title.all(axis=1)) and is_title.mean() < 0.5:
                problem = "starts a second header, whose columns are in another order. Give the files one by one"
                cells.refuse(table, places[0], rows.places, is_title[:, 0], problem)
    if not rows.items.all():
        rows.drop_blank(table)
        blank = rows.items == 0
        unanswered = blank[:, 1:].all(axis=1) & ~blank[:, 0] & (plan.shape[1] == "closer")
        rows.drop(unanswered, "unanswered")
        rows.drop((rows.items > 0).sum(axis=1) <= 1, "not a trial")
        for place, column in zip(
            places[:3] if plan.options else places, rows.items.T
        ):  # Some may offer fewer choices.
            cells.refuse(
                table,
                place,
                rows.places,
                column == 0,
                "is where an item should be. Fill it in, or remove the row",
            )
    return rows


def _named(rows: RowsInPlay, vocabulary: Vocabulary) -> np.ndarray:
    """A mask of the vocabulary."""
    present = np.zeros(len(vocabulary.names), dtype=bool)
    for column in rows.items.T:
        present[column] = True
    present[0] = False
    return present


def _require_two_sides(table: Table, plan: Plan, rows: RowsInPlay) -> None:
    if not plan.has_two_sides or rows.items.shape[1] != 3 + (plan.kind == "quadruplet"):
        raise ValueError(
            f"{table.label} does not hold a choice between two sides, so they cannot be swapped or reversed."
        )


def _names_for_ids(
    table: Table, plan: Plan, vocabulary: Vocabulary, rows: np.ndarray
) -> np.ndarray:
    """For each entry of the vocabulary, the entry that names it: itself, unless it is an id with a name beside it."""
    couples = [
        np.column_stack([vocabulary.column(ids), vocabulary.column(names)])[rows]
        for ids, names in plan.names_of.items()
        if ids != plan.places.get("response")
    ]
    renamed = np.arange(len(vocabulary.names), dtype=np.int32)
    if couples:
        known = pd.DataFrame(np.vstack(couples)).drop_duplicates().to_numpy()
        known = known[known.all(axis=1)]
        for side, fault in enumerate(
            ["the id {} has several names", "the name {} has several ids"]
        ):
            twice = known[pd.Index(known[:, side]).duplicated(), side]
            if len(twice):
                raise ValueError(
                    f"{table.label}: {fault.format(listing(vocabulary.names[twice[:1]]))}. Correct it, "
                    "or remove the columns of ids or of names."
                )
        renamed[known[:, 0]] = known[:, 1]
    return renamed


def _responses(
    table: Table, plan: Plan, vocabulary: Vocabulary, rows: RowsInPlay, renamed: np.ndarray
) -> tuple[np.ndarray, str]:
    shown = rows.items if plan.shape == TRIAD else rows.items[:, 1:]
    meanings = (
        TRIAD[:2] if plan.kind == "quadruplet" else TRIAD if plan.shape == TRIAD else plan.shape[1:]
    )
    if "choices" in plan.shape:
        meanings = tuple(f"choice {number}" for number in range(1, shown.shape[1] + 1))
    place, coding = plan.places["response"], plan.coding
    response = vocabulary.column(place)[rows.places]
    options = (
        [] if plan.kind == "quadruplet" else [shown, renamed[shown]] if plan.names_of else [shown]
    )
    if layout := plan.layout:
        if layout.repair:
            layout.repair(table, vocabulary, rows, response)
        if layout.counts_choices:
            coding = {str(number): meaning for number, meaning in enumerate(meanings)}
            coding |= dict(zip(_ARROWS, meanings * 3)) if len(meanings) == 2 else {}
        if coding and not layout.is_series and name_the_items(response, options, vocabulary.names):
            coding = "item"
    return choose(table, place, rows.places, response, options, vocabulary.names, meanings, coding)


def _repeats(items: np.ndarray, kind: str) -> np.ndarray:
    if kind == "quadruplet":
        return names_an_item_twice(items)
    twice = np.zeros(len(items), dtype=bool)
    for second in range(items.shape[1]):
        for first in range(second):
            twice |= (items[:, first] == items[:, second]) & (items[:, second] > 0)
    return twice


def _blocks(rows: RowsInPlay, kind: str) -> Asked:
    """The questions, sorted by how many items they show and whether they are ties."""
    shown = _chosen_first(rows, kind)
    group = (
        2 * np.count_nonzero(shown, axis=1)
        if kind == "triplet" and shown.shape[1] > 3
        else 2 * shown.shape[1]
    )
    group = (rows.choice == UNDECIDED).astype(np.int16) + group
    asked = []
    for number in np.flatnonzero(np.bincount(group)):
        places, (width, undecided) = np.flatnonzero(group == number), divmod(int(number), 2)
        items = (shown if len(places) == len(shown) else shown[places])[:, :width]
        if kind in ORDERS:
            block = Block.of_choices(kind, items, bool(undecided))
        elif kind == "quadruplet" or width == 3:
            block = Block.of_choices(TWO_WAY, as_two_pairs(items), bool(undecided))
        else:
            block = Block.of_choices(CHOICE, items, bool(undecided))
        asked.append((block, places))
    return asked


def _chosen_first(rows: RowsInPlay, kind: str) -> np.ndarray:
    """Each row's items, in the order in which a block holds them."""
    items, choice = rows.items, rows.choice.clip(0)[:, None]
    if kind in ORDERS:
        return np.take_along_axis(items, np.array(ORDERS[kind])[choice[:, 0]], axis=1)
    if kind == "quadruplet":
        return np.where(choice == 0, items, items[:, [2, 3, 0, 1]])
    if items.shape[1] == 3:
        return np.where(choice == 0, items, items[:, [0, 2, 1]]) if choice.any() else items
    candidates = items[:, 1:]
    precedence = np.where(
        np.arange(candidates.shape[1]) == choice, 0, np.where(candidates > 0, 1, 2)
    )
    return np.column_stack(
        [items[:, 0], np.take_along_axis(candidates, precedence.argsort(1, kind="stable"), axis=1)]
    )


def _details(
    table: Table, plan: Plan, rows: RowsInPlay, differs_more: bool
) -> dict[str, np.ndarray]:
    details = {}
    chosen = rows.places if len(rows.places) < len(table.cells) else slice(None)
    for role, place in plan.places.items():
        if role in ("weight", "importance", "margin"):
            details[role] = _amounts(table, place, role, rows)
        elif role == "purpose":
            details[role] = _purposes(table, place, chosen)
        elif role in ("rater", "trial"):
            details[role] = labels_in(table, place, chosen, whole=role == "trial")
        elif role == "seconds":
            details[role] = _times(table, place, rows.places)
    if "response" in plan.places and plan.shape[1] in ("left", "choices", "j") and not plan.task:
        two_sided = ~rows.items[:, 3:].any(axis=1) if "choices" in plan.shape else True
        details["side"] = np.where(
            two_sided & (rows.choice >= 0), rows.choice ^ differs_more, -1
        ).astype(np.int8)
    if "importance" in details and "weight" in details:
        raise ValueError(
            f"{table.label} can have a column of counts ('weight') or of 'importance', but not both."
        )
    if "importance" in details or np.any(details.get("weight", 1) != 1):
        table.notes.append(_about_weights(details.get("weight")))
    return details


def _about_weights(weights: np.ndarray | None) -> str:
    """None stands for a column that was given as the importance."""
    if weights is None or np.any(weights % 1 > 0):
        return "the weights are importances, so a row is one answer whatever their scale"
    return (
        "the weights are counts, so a 3 stands for three answers (if they say how much an answer matters, give the "
        "column the role importance)"
    )


def _times(table: Table, place: int, rows: np.ndarray) -> np.ndarray:
    times = cells.numbers(table, place, rows, strict=False)
    times = np.where(np.isfinite(times), times, np.nan)
    if unread := [
        text
        for text in map(as_text, table.cells[place].iloc[rows[np.isnan(times)]])
        if word(text) not in NO_CHOICE
    ]:
        note = f"{counted(unread, 'time')} such as {listing(unread[:1])} could not be read, but the answers are kept"
        table.notes.append(note)
        warn(f"{table.label}: {note}.")
    return times


def _purposes(table: Table, place: int, rows: np.ndarray | slice) -> np.ndarray:
    codes, spellings = pd.factorize(labels_in(table, place, rows))
    return np.array([word(spelling) for spelling in spellings], dtype=object)[codes]


def _amounts(table: Table, place: int, role: str, rows: RowsInPlay) -> np.ndarray:
    """Weights or margins. A tie gives no comparison, so a bad one there is no reason to refuse the file."""
    tied, role = rows.choice == UNDECIDED, role.replace("importance", "weight")
    decided = rows.places[~tied] if np.sum(~tied) < len(table.cells) else slice(None)
    values = np.empty(len(tied))
    values[~tied] = stated = cells.numbers(table, place, decided)
    bad, need = (stated < 0, "negative") if role != "margin" else (stated <= 0, "not positive")
    cells.refuse(
        table,
        place,
        decided,
        bad,
        f"is {need}, which a {role} cannot be. Correct it, or remove the row",
    )
    too_large = (
        f"is over {MOST_WEIGHT:g}, the most that a {role} can be. Divide them all by one number"
    )
    cells.refuse(table, place, decided, stated > MOST_WEIGHT, too_large)
    if tied.any():
        values[tied] = cells.numbers(table, place, rows.places[tied], strict=False)
    return values
