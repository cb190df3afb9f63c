"""One table of a study, read by its plan, with every row accounted for."""

from collections import Counter
from dataclasses import dataclass
from itertools import cycle

import numpy as np
import pandas as pd

from poe.answers.comparisons import ITEM_TWICE
from poe.answers.flattening import names_an_item_twice
from poe.answers.inputs import Asked, as_two_pairs
from poe.answers.purposes import CHECK, PRACTICE
from poe.answers.questions import CHOICE, TWO_WAY, Block
from poe.io.studies.attention import attention_checks
from poe.io.studies.details import purposes_in, read_details
from poe.io.studies.grids import grid_blocks, put_chosen_first
from poe.io.studies.layouts import TRIAD, Plan
from poe.io.studies.lists import choice_rows
from poe.io.studies.misreadings import check_choices
from poe.io.studies.responses import UNANSWERED, UNDECIDED, Choices, Responses
from poe.io.studies.rows import NOT_A_TRIAL, ORDERS, RowsInPlay
from poe.io.studies.sessions import is_from_page
from poe.io.studies.wording import describe_plan
from poe.io.tables import cells
from poe.io.tables.cells import Vocabulary
from poe.io.tables.missing import refuse_missing_items
from poe.io.tables.table import Table
from poe.support.checks import counted, listing

AS_CHECKS = "for checking attention"
AS_PRACTICE = "for practice"
# Left and right in turn, as jsPsych's versions name those keys.
_ARROWS = ("arrowleft", "arrowright", "leftarrow", "rightarrow", "37", "39")
# The order of a row's items once its two sides have changed places.
_SWAPPED_TRIPLET = [0, 2, 1]
_SWAPPED_QUADRUPLET = [2, 3, 0, 1]


@dataclass
class TableQuestions:
    """The questions of one table."""

    names: np.ndarray  # By code. It is empty for a name that is no item.
    asked: Asked  # The items shown are positions in ``names``.
    details: dict[str, np.ndarray]  # By role, one value for each question.
    attention: pd.DataFrame
    size: int  # Questions, ties included.
    n_used: int  # Rows of the table that give comparisons.
    is_series: bool
    left_out: Counter[str]
    reading: str
    unused_names: np.ndarray  # Those that only rows without a usable answer show.


def read_questions(
    table: Table, plan: Plan, swapped: list[np.ndarray], differs_more: bool
) -> TableQuestions:
    """The rows that are in every mask of ``swapped`` showed their sides the other way round."""
    vocabulary = Vocabulary(table)
    if plan.has_choices_in_one_cell:
        rows = choice_rows(table, plan, vocabulary)
    else:
        rows = _item_rows(table, plan, vocabulary)
    renamed = _names_for_ids(table, plan, vocabulary, rows.positions)
    if swapped or differs_more:
        _require_two_sides(table, plan, rows)
    if swapped:
        _swap_sides(table, plan, rows, np.all(swapped, axis=0))

    how = ""
    n_chosen = None
    if plan.task:
        how = "listing the items chosen" if plan.has("response") else ""
        n_chosen = put_chosen_first(table, plan, vocabulary, rows)
    elif plan.has("response"):
        rows.choice, how = _read_responses(table, plan, vocabulary, rows, renamed)
        if differs_more:
            rows.choice = np.where(rows.choice < 0, rows.choice, 1 - rows.choice)
    elif plan.kind == "odd-one-out":
        rows.choice[:] = 2  # Without a response, the odd one stands last.

    unanswered = rows.split_off(rows.choice == UNANSWERED, "unanswered")
    _drop_purpose(table, plan, rows, PRACTICE, reason=AS_PRACTICE)
    check_choices(table, plan, rows)
    attention = attention_checks(table, plan, vocabulary, rows)
    _drop_purpose(table, plan, rows, CHECK, reason=AS_CHECKS)

    ties = rows.split_off(rows.choice == UNDECIDED, "undecided")
    names = vocabulary.names
    is_item = _are_items(rows, len(names))
    _refuse_non_names(table, plan, rows, names, is_item)
    is_shown = is_item | _are_items(ties, len(names))
    if not plan.has("purpose"):  # A batch that is still open has lost nothing.
        unanswered.drop(~np.all(unanswered.items, axis=1), reason=None)
        is_shown |= _are_items(unanswered, len(names))
    repeats = _repeat_an_item(rows.items, plan.kind)
    if repeats.any():
        rows.drop(repeats, ITEM_TWICE)
        is_item = _are_items(rows, len(names))
    if not (plan.has_choices_in_one_cell or is_from_page(table, plan)):
        refuse_missing_items(table, plan.item_columns, rows.positions, rows.items, names)
    n_used = len(rows.positions)
    # A tie is kept if it is about items that the table's other answers name.
    ties.drop(~(is_item[ties.items] | (ties.items == 0)).all(axis=1), reason=None)
    rows.restore(ties)

    details = read_details(table, plan, rows, differs_more)
    names[: len(renamed)] = names[renamed]
    unused_names = names[is_shown & ~is_item]
    names[~is_item] = ""
    if n_chosen is None:
        asked = _blocks(rows, plan.kind)
    else:
        asked = grid_blocks(rows, n_chosen[rows.positions], is_ranked=plan.task == "ranking")
    return TableQuestions(
        names=names,
        asked=asked,
        details=details,
        attention=attention,
        size=len(rows.positions),
        n_used=n_used,
        is_series=plan.is_series,
        left_out=rows.left_out,
        unused_names=unused_names,
        reading=describe_plan(table, plan, how, differs_more),
    )


def _item_rows(table: Table, plan: Plan, vocabulary: Vocabulary) -> RowsInPlay:
    """For a table in which each item of a question has a column."""
    places = plan.item_columns
    rows = RowsInPlay(np.stack([vocabulary.column(place) for place in places]).T)
    if table.header:
        titles = [vocabulary.add(table.header[place]) for place in places]
        _drop_repeated_headers(table, rows, titles, first_place=places[0])
    if rows.items.all():
        return rows

    rows.drop_blank(table)
    if plan.shape[1] == "closer":
        has_anchor_alone = (rows.items[:, 0] > 0) & ~rows.items[:, 1:].any(axis=1)
        rows.drop(has_anchor_alone, "unanswered")
    rows.drop((rows.items > 0).sum(axis=1) <= 1, NOT_A_TRIAL)
    needed = places[:3] if plan.options else places  # Some questions may offer fewer choices.
    for place, codes in zip(needed, rows.items.T):
        problem = "is where an item should be. Fill it in, or remove the row"
        cells.refuse(table, place, rows.positions, codes == 0, problem)
    return rows


def _drop_repeated_headers(
    table: Table, rows: RowsInPlay, titles: list[int], first_place: int
) -> None:
    """Files that were joined keep their headers. ``titles`` has the codes of the items' titles."""
    if not np.isin(rows.items[:, 0], titles).any():
        return
    rows.drop((rows.items == titles).all(axis=1), NOT_A_TRIAL)
    is_title = np.isin(rows.items, titles)
    if np.array_equal(is_title.any(axis=1), is_title.all(axis=1)) and is_title.mean() < 0.5:
        problem = (
            "starts a second header, whose columns are in another order. Give the files one by one"
        )
        cells.refuse(table, first_place, rows.positions, is_title[:, 0], problem)


def _drop_purpose(table: Table, plan: Plan, rows: RowsInPlay, purpose: str, reason: str) -> None:
    if plan.has("purpose"):
        rows.drop(purposes_in(table, plan.places["purpose"], rows.positions) == purpose, reason)


def _are_items(rows: RowsInPlay, n_names: int) -> np.ndarray:
    """A mask of the names in the vocabulary that these rows show."""
    is_item = np.zeros(n_names, dtype=bool)
    for codes in rows.items.T:
        is_item[codes] = True
    is_item[0] = False
    return is_item


def _refuse_non_names(
    table: Table, plan: Plan, rows: RowsInPlay, names: np.ndarray, is_item: np.ndarray
) -> None:
    non_names = np.flatnonzero(is_item)[cells.non_names(names[is_item])]
    if len(non_names):
        for place, codes in zip(plan.item_columns, rows.items.T):
            problem = "is not a name. Fill it in, or remove the row"
            cells.refuse(table, place, rows.positions, np.isin(codes, non_names), problem)


def _require_two_sides(table: Table, plan: Plan, rows: RowsInPlay) -> None:
    width = 4 if plan.kind == "quadruplet" else 3
    is_in_order = plan.shape[1] in ("closer", "j")
    if not (plan.has_two_sides or is_in_order) or rows.items.shape[1] != width:
        raise ValueError(
            f"{table.label} does not hold a choice between two sides, so they cannot be swapped "
            "or reversed."
        )


def _swap_sides(table: Table, plan: Plan, rows: RowsInPlay, is_swapped: np.ndarray) -> None:
    """``is_swapped`` is a mask of the whole table."""
    mask = is_swapped[rows.positions]
    order = _SWAPPED_QUADRUPLET if plan.kind == "quadruplet" else _SWAPPED_TRIPLET
    rows.items[mask] = rows.items[mask][:, order]
    table.notes.append(f"sides swapped in {counted(int(mask.sum()), 'row')}")


def _names_for_ids(
    table: Table, plan: Plan, vocabulary: Vocabulary, rows: np.ndarray
) -> np.ndarray:
    """For each code, the code that names it: itself, unless it is an id with a name beside it."""
    side_by_side = [
        np.column_stack([vocabulary.column(of_ids), vocabulary.column(of_names)])[rows]
        for of_ids, of_names in plan.names_of.items()
        if of_ids != plan.places.get("response")
    ]
    renamed = np.arange(len(vocabulary.names), dtype=np.int32)
    if not side_by_side:
        return renamed
    couples = pd.DataFrame(np.vstack(side_by_side)).drop_duplicates().to_numpy()
    ids, names = couples[couples.all(axis=1)].T
    for codes, noun, other_noun in ((ids, "id", "name"), (names, "name", "id")):
        repeated = codes[pd.Index(codes).duplicated()]
        if len(repeated):
            raise ValueError(
                f"{table.label}: the {noun} {listing(vocabulary.names[repeated[:1]])} has several "
                f"{other_noun}s. Correct it, or remove the columns of ids or of names."
            )
    renamed[ids] = names
    return renamed


def _read_responses(
    table: Table, plan: Plan, vocabulary: Vocabulary, rows: RowsInPlay, renamed: np.ndarray
) -> Choices:
    place = plan.places["response"]
    codes = vocabulary.column(place)[rows.positions]
    # This is a view, so it shows any repair of the rows below.
    shown = rows.items if plan.shape == TRIAD else rows.items[:, 1:]
    if plan.kind == "quadruplet":
        options = []
    elif plan.names_of:
        options = [shown, renamed[shown]]
    else:
        options = [shown]
    layout = plan.layout
    if layout and layout.repair:
        layout.repair(table, vocabulary, rows, codes)

    meanings = _meanings(plan, n_options=shown.shape[1])
    responses = Responses(table, place, rows.positions, codes, vocabulary.names, options, meanings)
    coding = _positions_and_arrows(meanings) if layout and layout.counts_choices else plan.coding
    # A tool's usual codes give way to responses that plainly name the items.
    if layout and coding and not layout.is_series and responses.name_the_items():
        coding = "item"
    return responses.read(coding)


def _meanings(plan: Plan, n_options: int) -> tuple[str, ...]:
    """What a coding calls each option."""
    if "choices" in plan.shape:
        return tuple(f"choice {number}" for number in range(1, n_options + 1))
    if plan.kind == "quadruplet":
        return ("first", "second")
    return TRIAD if plan.shape == TRIAD else plan.shape[1:]


def _positions_and_arrows(meanings: tuple[str, ...]) -> dict[str, str]:
    coding = {str(position): meaning for position, meaning in enumerate(meanings)}
    if len(meanings) == 2:
        coding |= dict(zip(_ARROWS, cycle(meanings)))
    return coding


def _repeat_an_item(items: np.ndarray, kind: str) -> np.ndarray:
    if kind == "quadruplet":
        return names_an_item_twice(items)
    repeats = np.zeros(len(items), dtype=bool)
    for second in range(items.shape[1]):
        for first in range(second):
            repeats |= (items[:, first] == items[:, second]) & (items[:, second] > 0)
    return repeats


def _blocks(rows: RowsInPlay, kind: str) -> Asked:
    """The questions, sorted by how many items they show and whether they are ties."""
    shown = _chosen_first(rows, kind)
    widths_vary = kind == "triplet" and shown.shape[1] > 3
    widths = np.count_nonzero(shown, axis=1) if widths_vary else shown.shape[1]
    # One small number holds both, so that the groups are found without sorting.
    groups = 2 * widths + (rows.choice == UNDECIDED).astype(np.int16)
    asked = []
    for group in np.flatnonzero(np.bincount(groups)):
        width, undecided = divmod(int(group), 2)
        questions = np.flatnonzero(groups == group)
        items = shown[:, :width] if len(questions) == len(shown) else shown[questions][:, :width]
        if kind in ORDERS:
            block = Block.of_choices(kind, items, bool(undecided))
        elif kind == "quadruplet" or width == 3:
            block = Block.of_choices(TWO_WAY, as_two_pairs(items), bool(undecided))
        else:
            block = Block.of_choices(CHOICE, items, bool(undecided))
        asked.append((block, questions))
    return asked


def _chosen_first(rows: RowsInPlay, kind: str) -> np.ndarray:
    """Each row's items, in the order in which a block holds them."""
    items = rows.items
    choice = rows.choice.clip(0)[:, None]
    if kind in ORDERS:
        return np.take_along_axis(items, np.array(ORDERS[kind])[choice[:, 0]], axis=1)
    if kind == "quadruplet":
        return np.where(choice == 0, items, items[:, _SWAPPED_QUADRUPLET])
    if items.shape[1] == 3:
        return np.where(choice == 0, items, items[:, _SWAPPED_TRIPLET]) if choice.any() else items
    # The chosen option comes first, then the others, and then the blanks.
    options = items[:, 1:]
    precedence = np.where(options > 0, 1, 2)
    precedence[np.arange(options.shape[1]) == choice] = 0
    in_order = np.take_along_axis(options, precedence.argsort(axis=1, kind="stable"), axis=1)
    return np.column_stack([items[:, 0], in_order])
