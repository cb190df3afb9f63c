"""Warnings for a table that can be read, but perhaps not as its author meant."""

import numpy as np
import pandas as pd

from poe.io.studies.columns import Columns
from poe.io.studies.layouts import RATED, TRIAD_KINDS, Plan
from poe.io.tables.table import Table, word
from poe.support.advice import advice
from poe.support.checks import counted, listing, warn

_FEWEST_TO_JUDGE = 30  # Rows.
_WITH_COLUMNS = advice("with {columns=}.")


def warn_of_columns(table: Table, plan: Plan, *, are_given: bool) -> None:
    """``are_given`` says whether the user named them."""
    columns = Columns(table)
    if strangers := columns.strangers(plan.item_columns):
        if strangers == [plan.places.get("anchor")] and not columns.is_counter(strangers[0]):
            return  # An anchor that is never a choice is noticed once all the files are read.
        warn(
            f"{table.label}: the column {_titles(table, strangers)} is read as items, but shares "
            "next to no values with the other items. It may be a counter, a time or a response, or "
            'hold several items in a cell. Check the columns, and write a list as ["a", "b"].'
        )
    if plan.layout and plan.layout.guesses_response and not are_given:
        _warn_of_rival_responses(table, plan, columns)
    elif not (
        plan.has("response") or plan.has("rating") or (plan.layout and plan.layout.is_settled)
    ):
        _warn_of_unused_responses(table, plan, columns)
    _warn_of_reversed_titles(table, plan, columns)
    if plan.kind in RATED:
        _warn_of_other_kind(table, plan)
    if plan.has("weight") and columns.is_counter(plan.places["weight"]):
        warn(_stray_weights(table, plan, "counts the rows"))


def _spare_responses(plan: Plan, columns: Columns) -> list[int]:
    """The columns that look like responses, but are not used."""
    used = plan.used_columns
    spare = [place for place in columns.places if place not in used]
    return [place for place in spare if columns.looks_like_response(place, plan.item_columns)]


def _warn_of_unused_responses(table: Table, plan: Plan, columns: Columns) -> None:
    if unused := _spare_responses(plan, columns):
        warn(
            f"{table.label}: the column {_titles(table, unused)} looks like a response, but is not "
            "used, so the order of the items is taken for the answer. If that is wrong, give it "
            "the role 'response' "
            + _WITH_COLUMNS
            + " For counts of votes, see the recipe in docs/formats.md."
        )


def _warn_of_rival_responses(table: Table, plan: Plan, columns: Columns) -> None:
    # A column that says whether the answer was correct is no rival.
    rivals = [
        place
        for place in _spare_responses(plan, columns)
        if columns.is_coded(place) and "corr" not in word(columns.title(place))
    ]
    if rivals:
        warn(
            f"{table.label}: {_title(table, plan.places['response'])!r} is read as the response, "
            f"but {_titles(table, rivals)} looks like one too. Name the right one " + _WITH_COLUMNS
        )


def _warn_of_reversed_titles(table: Table, plan: Plan, columns: Columns) -> None:
    for role, opposite in (("left", "right"), ("closer", "farther")):
        if not plan.has(role, opposite):
            continue
        first = plan.places[role]
        second = plan.places[opposite]
        if columns.are_reversed(first, second, role):
            warn(
                f"{table.label}: {_title(table, first)!r} is read as {role}, and "
                f"{_title(table, second)!r} as {opposite}, which their names contradict. That can "
                "reverse every answer."
            )


def _warn_of_other_kind(table: Table, plan: Plan) -> None:
    title = _title(table, plan.places["rating"])
    if "dissim" in word(title) or "distance" in word(title):
        titled_kind = "dissimilarity"
    elif "simil" in word(title):
        titled_kind = "similarity"
    else:
        return
    if titled_kind != plan.kind:
        warn(f"{table.label}: the column {title!r} is read as a {plan.kind}. Check the kind.")


def warn_of_choices(table: Table, plan: Plan, choice: np.ndarray) -> None:
    """Of three items that were all on offer, each position is chosen now and then."""
    if plan.kind not in TRIAD_KINDS or not plan.has("response") or len(choice) < _FEWEST_TO_JUDGE:
        return
    shares = np.bincount(choice[choice >= 0], minlength=3) / len(choice)
    if shares.min() == 0 and np.median(shares) > 0.15:
        never_chosen = table.title_or_number(plan.item_columns[shares.argmin()])
        warn(
            f"{table.label} is read as {plan.kind} questions, but the item in column "
            f"{listing([never_chosen])} is never chosen. If it is an anchor, give the roles "
            "anchor, left, right and response " + _WITH_COLUMNS
        )


def warn_of_details(table: Table, plan: Plan, details: dict[str, np.ndarray]) -> None:
    """``details`` holds, by role, a value for each question."""
    raters = details.get("rater")
    if raters is None:
        return
    n_blank = int(np.sum(raters == ""))
    if 0 < n_blank < len(raters):
        warn(
            f"{table.label}: no rater is named for {counted(n_blank, 'answer')}, which count as "
            "one rater's. If a name stands only on its first row, fill it down."
        )
    # A column called weight may hold each rater's own, in kilograms.
    weights = details.get("weight")
    if weights is not None and len(raters) >= _FEWEST_TO_JUDGE and weights.min() > 5:
        n_weights = pd.Series(weights).groupby(raters).nunique()
        if len(n_weights) < len(raters) / 2 and n_weights.max() == 1 and np.ptp(weights):
            warn(_stray_weights(table, plan, "seems to describe the raters"))


def _stray_weights(table: Table, plan: Plan, sign: str) -> str:
    title = table.title_or_number(plan.places["weight"])
    return (
        f"{table.label}: the column {title!r} is read as how often each answer was given, but it "
        f"{sign}. To ignore it, give the role 'weight' an empty title " + _WITH_COLUMNS
    )


def _title(table: Table, place: int) -> str | int:
    """A column with an empty title goes by its number too."""
    return table.title_or_number(place) or place + 1


def _titles(table: Table, places: list[int]) -> str:
    return listing([_title(table, place) for place in places])
