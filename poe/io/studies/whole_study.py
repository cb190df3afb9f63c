"""Signs of a wrong reading that show only once all the files of a study are joined."""

import re
from collections import Counter
from typing import Any

import numpy as np

from poe.answers.comparisons import ITEM_TWICE, Comparisons
from poe.io.tables.table import word
from poe.support.advice import advice
from poe.support.checks import listing

_FEWEST_TO_JUDGE = 20  # Rows.
_ENOUGH_TO_JUDGE = 100_000  # Rows.
_FEWEST_ITEMS = 15  # Questions drawn at random from fewer items often name one twice.
_FILE = re.compile(r"""([^/\\"'<>=]+)\.[A-Za-z]\w{1,3}(?=["'>]|$)""")
_TAG = re.compile(r"<[^<>]*>")


def check_repeats(answers: Comparisons, label: str, n_used: int, left_out: Counter[str]) -> None:
    """Where most rows name an item twice, a column of items is more likely a response."""
    n_repeats = left_out[ITEM_TWICE]
    if n_repeats > max(n_used, _FEWEST_TO_JUDGE) and len(answers.items) >= _FEWEST_ITEMS:
        raise ValueError(
            f"{label}: {n_repeats:,} of {n_repeats + n_used:,} answers name an item twice, so a "
            "column may have the wrong role. " + advice("Give each its role with {columns=}.")
        )


def check_anchors(answers: Comparisons, label: str, *, are_columns_given: bool) -> list[str]:
    """Anchors that are never choices are normal, unless they are the choices spelt another way.

    It returns a note if they are like the choices, but are taken to be other things.
    """
    rows = answers.quadruplets[:: len(answers) // _ENOUGH_TO_JUDGE + 1]
    anchors = np.unique(rows[:, 0])
    choices = np.unique(rows[:, 1::2])
    are_triplets = np.all(rows[:, 0] == rows[:, 2])
    if len(rows) < _FEWEST_TO_JUDGE or not are_triplets or np.isin(anchors, choices).any():
        return []
    choice_called = {_bare_name(name): name for name in answers.items[choices]}
    twins = [
        (name, choice_called[_bare_name(name)])
        for name in answers.items[anchors]
        if _bare_name(name) in choice_called
    ]
    if len(twins) <= len(anchors) / 2:
        return []
    anchor, choice = twins[0]
    example = f"the anchor {listing([anchor])} and the choice {listing([choice])}"
    # cat.png may be cat, whereas cat.wav is not cat.png.
    shorter, longer = sorted([word(anchor), word(choice)], key=len)
    if are_columns_given or shorter not in longer:
        return [f"no anchor is ever a choice, so {example} are two items"]
    raise ValueError(
        f"{label}: no anchor is ever a choice, but they look alike, as do {example}. If they are "
        "the same things, give them the same names. "
        + advice("If they are different things, say so by naming the columns with {columns=}.")
    )


def _bare_name(name: Any) -> str:
    """Without any folder, ending, markup, punctuation or case."""
    if file := _FILE.search(str(name)):
        return word(file[1])
    return word(_TAG.sub("", str(name)).split("/")[-1])
