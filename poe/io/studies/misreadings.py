"""Warnings for a table that can be read, but perhaps not as its author meant."""

import numpy as np
import pandas as pd

from poe.io.studies.columns import Columns
from poe.io.studies.layouts import RATED, TRIAD_KINDS, Plan
from poe.io.tables.table import Table, word
from poe.support.advice import advice, worded
from poe.support.checks import counted, listing, warn

_FEWEST_TO_JUDGE = 30  # Rows.
_WITH_COLUMNS = advice("with {columns=}.")


def warn_of_columns(table: Table, plan: Plan, *, are_given: bool) -> None:
    """``are_given`` says whether the user named them."""
    columns, items, places = Columns(table), plan.item_columns, plan.places
    titles = [
        title or place + 1
        for place, title in enumerate(table.header or [""] * table.cells.shape[1])
    ]
    if strangers := columns.strangers(items):
        if strangers == [places.get("anchor")] and not columns.is_counter(strangers[0]):
            return  # An anchor that is never a choice is noticed once all the files are read.
        warn(
            f"{table.label}: the column {listing([titles[place] for place in strangers])} is read as items, but shares "
            "next to no values with the other items. It may be a counter, a time or a response, or hold several items "
            'in a cell. Check the columns, and write a list as ["a", "b"].'
        )
    spare, is_guessed = (
        set(columns.places) - plan.used_columns,
        not are_given and plan.name == "left and right",
    )
    is_settled = plan.layout is not None and plan.layout.is_settled
    if spare and not is_settled and (is_guessed or not {"response", "rating"} & set(places)):
        unused = [each for each in sorted(spare) if columns.looks_like_response(each, items)]
        if unused and not is_guessed:
            warn(
                f"{table.label}: the column {listing([titles[place] for place in unused])} looks like a response, but "
                "is not used, so the order of the items is taken for the answer. If that is wrong, give it the role "
                "'response' "
                + _WITH_COLUMNS
                + " For counts of votes, see the recipe in docs/formats.md."
            )
        elif rivals := [
            titles[place]
            for place in unused
            if columns.is_coded(place) and "corr" not in word(titles[place])
        ]:
            warn(
                f"{table.label}: {titles[places['response']]!r} is read as the response, but {listing(rivals)} looks "
                "like one too. Name the right one " + _WITH_COLUMNS
            )
    for first, second in (("left", "right"), ("closer", "farther")):
        if {first, second} <= set(places) and columns.are_reversed(
            places[first], places[second], first
        ):
            warn(
                f"{table.label}: {titles[places[first]]!r} is read as {first}, and {titles[places[second]]!r} as "
                f"{second}, which their names contradict. That can reverse every answer."
            )
    if plan.kind in RATED and (title := word(titles[places["rating"]])):
        says = (
            "dissimilarity"
            if any(each in title for each in ("dissim", "distance"))
            else "similarity" * ("simil" in title)
        )
        if says and says != plan.kind:
            warn(
                f"{table.label}: the column {titles[places['rating']]!r} is read as a {plan.kind}. Check the kind."
            )
    if "weight" in places and columns.is_counter(places["weight"]):
        warn(_stray_weights(table, plan, "counts the rows"))


def warn_of_choices(table: Table, plan: Plan, choice: np.ndarray) -> None:
    """Of three items that were all on offer, each position is chosen now and then."""
    if plan.kind in TRIAD_KINDS and "response" in plan.places and len(choice) >= _FEWEST_TO_JUDGE:
        shares = np.bincount(choice[choice >= 0], minlength=3) / len(choice)
        if shares.min() == 0 and np.median(shares) > 0.15:
            place = plan.item_columns[shares.argmin()]
            warn(
                f"{table.label} is read as {plan.kind} questions, but the item in column "
                f"{listing([table.header[place] if table.header else place + 1])} is never chosen. If it is an anchor, "
                "give the roles anchor, left, right and response " + _WITH_COLUMNS
            )


def warn_of_details(table: Table, plan: Plan, details: dict[str, np.ndarray]) -> None:
    """``details`` holds, by role, a value for each question."""
    if (raters := details.get("rater")) is None:
        return
    if 0 < (n_blank := int(np.sum(raters == ""))) < len(raters):
        warn(
            f"{table.label}: no rater is named for {counted(n_blank, 'answer')}, which count as one rater's. If a "
            "name stands only on its first row, fill it down."
        )
    if (
        (weights := details.get("weight")) is not None
        and len(raters) >= _FEWEST_TO_JUDGE
        and weights.min() > 5
    ):
        by_rater = pd.Series(weights).groupby(raters).nunique()
        if len(by_rater) < len(raters) / 2 and by_rater.max() == 1 and np.ptp(weights):
            warn(_stray_weights(table, plan, "seems to describe the raters"))


def warn_of_diagonal(table: Table, values: np.ndarray, higher_is_closer: bool) -> None:
    """An item is most like itself. A diagonal of zeros beside one empty triangle is only padding."""
    own, others = np.diag(values), values[~np.eye(len(values), dtype=bool)]
    others = others[np.isfinite(others)]
    if np.isfinite(own).all() and len(others):
        if higher_is_closer and own.max() < others.min():
            warn(
                f"{table.label} is read as similarities, but its diagonal is lowest, as with dissimilarities."
            )
        elif (
            not higher_is_closer
            and np.median(own) > np.quantile(others, 0.9) - 1e-12 > others.min()
        ):
            warn(
                f"{table.label} is read as dissimilarities, but its diagonal is highest, as with similarities."
            )
        elif np.ptp(own) and np.quantile(others, 0.25) <= np.median(own) <= np.quantile(
            others, 0.75
        ):
            warn(
                f"{table.label} is read as a matrix, but its diagonal is like its other cells. Is it one? A triangle "
                "that has neither its diagonal nor names loses an item."
            )


def warn_of_codes(table: Table, ratings: np.ndarray) -> None:
    """A value such as -1 or 99, far from all the others, usually means that there is no rating."""
    values = np.unique(ratings[np.isfinite(ratings)])
    if len(values) > 2:
        is_low = values[0] in (-1, -9, -99, -999) and 0 <= values[1] > values[0] + 1
        if is_low or (values[-1] in (99, 999, 9999) and values[-2] < values[-1] / 3):
            code = f"{values[0 if is_low else -1]:g}"
            remedy = worded(f"coding={{{code}: 'unanswered'}}", f"--coding={code}=unanswered")
            warn(
                f"{table.label}: {code} is read as a rating. If it means that there is none, give "
                + remedy
                + "."
            )


def _stray_weights(table: Table, plan: Plan, sign: str) -> str:
    title = table.header[plan.places["weight"]] if table.header else plan.places["weight"] + 1
    return (
        f"{table.label}: the column {title!r} is read as how often each answer was given, but it {sign}. To ignore "
        "it, give the role 'weight' an empty title " + _WITH_COLUMNS
    )
