"""Which of the options a response chose."""

import shlex
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from poe.answers.naming import key
from poe.io.tables.cells import refuse
from poe.io.tables.table import Table, word
from poe.support.advice import advice, worded
from poe.support.checks import listing, require_choice

UNDECIDED, UNANSWERED, _UNKNOWN = -1, -2, -3
CODES = {"-1", "0", "1", "2", "3", "True", "False", "TRUE", "FALSE", "true", "false"}
_NO_ANSWER = "na nan null none timeout timedout noresponse noanswer skip skipped"
_NO_DECISION = """undecided cannottell canttell cannotdecide cantdecide dontknow idontknow notsure unsure tie equal
same neither both"""
NO_CHOICE = dict.fromkeys(["", *_NO_ANSWER.split()], UNANSWERED) | dict.fromkeys(
    _NO_DECISION.split(), UNDECIDED
)
SIDES = {
    "left": "left",
    "l": "left",
    "arrowleft": "left",
    "right": "right",
    "r": "right",
    "arrowright": "right",
}


def readings(values: Collection[str], meanings: Sequence[str]) -> str:
    """The usual meanings of a set of codes, one on each line, with the option that selects it."""
    codes = sorted(values)
    orders = [list(meanings), list(meanings)[::-1]][: 1 + (len(meanings) == 2)]
    if len(codes) == len(meanings) + 1:
        orders = [
            [*order[:spare], "undecided", *order[spare:]]
            for spare in range(len(codes))
            for order in orders
        ]
    lines = []
    for order in orders:
        coding = dict(zip(codes, order + ["undecided"] * len(codes)))
        lines.append(
            f"\n    --coding={shlex.quote(','.join(f'{code}={meaning}' for code, meaning in coding.items()))}"
        )
    return "".join(lines)


def choose(
    table: Table,
    place: int,
    rows: np.ndarray,
    response: np.ndarray,
    options: Sequence[np.ndarray],
    names: np.ndarray,
    meanings: Sequence[str],
    coding: Mapping[str, str] | str,
) -> tuple[np.ndarray, str]:
    """For each of the rows, the position of the option chosen, UNDECIDED or UNANSWERED; and how that was read.

    ``response`` is numbered by ``names``. So is each (rows, options) array of ``options``: one for every way in which
    a response may name an item, such as by id or by file name.
    """
    used = np.unique(response)
    meaning = np.full(len(names), _UNKNOWN, dtype=np.int16)
    meaning[used] = [NO_CHOICE.get(word(name), _UNKNOWN) for name in names[used]]
    if coding and coding != "item":
        if not isinstance(coding, Mapping):
            raise ValueError(
                advice("{coding} must be 'item' or a mapping from each response to its meaning, ")
                + f"not {coding!r}."
            )
        known = {
            name: number
            for number, each in enumerate(meanings)
            for name in (each, each.replace(" ", ""))
        } | {
            "undecided": UNDECIDED,
            "unanswered": UNANSWERED,
        }
        for stated in coding.values():
            require_choice("The meaning of a response", stated, known)
        stated_for = {key(code).casefold(): known[stated] for code, stated in coding.items()}
        meaning[used] = [
            stated_for.get(name.casefold(), default)
            for name, default in zip(names[used], meaning[used])
        ]
        choice = meaning[response]
        choice[(choice >= 0) & _absent(options, choice)] = _UNKNOWN
        problem = f"is not among the codes {listing(coding, 4)}. " + advice(
            "Say what it means with {coding=}"
        )
        refuse(table, place, rows, choice == _UNKNOWN, problem)
        met = {name.casefold() for name in names[used]}
        return choice, ", ".join(
            f"{code} = {stated}" for code, stated in coding.items() if key(code).casefold() in met
        )

    by_name = _match(response, options)
    if ((by_name == _UNKNOWN) & (meaning[response] == _UNKNOWN)).any():
        folded = np.unique([name.casefold() for name in names], return_inverse=True)[1]
        by_name = np.where(
            by_name == _UNKNOWN,
            _match(folded[response], [folded[shown] for shown in options]),
            by_name,
        )
    choice = np.where(by_name == _UNKNOWN, meaning[response], by_name)
    given = set(names[used[meaning[used] == _UNKNOWN]])
    # With three items called 1, 2 and 3, a position cannot be told from a name.
    named = not (choice == _UNKNOWN).any() and not (
        options and options[0].shape[1] == 3 and len(np.unique(options[0])) <= 3 and given <= CODES
    )
    if given and given <= CODES and not named and coding != "item":
        raise ValueError(
            f"{table.label}: the responses {listing(sorted(given))} in column "
            f"{repr(table.header[place]) if table.header else place + 1} "
            "are ambiguous. Give the one that applies"
            + worded(" (coding= in Python)", "")
            + f":{readings(given, meanings)}\n"
            "If they are the names of the items chosen, the coding is 'item'."
        )
    if named:
        return choice, "naming the item chosen"
    if coding != "item":
        sides = [SIDES.get(word(name), word(name)) for name in names[used]]
        meaning[used] = [
            meanings.index(side) if side in meanings else default
            for side, default in zip(sides, meaning[used])
        ]
        by_side = meaning[response]
        choice = np.where(by_side >= 0, by_side, choice)
    problem = advice(
        "is neither one of the items offered nor a side. Correct it, or say what it means with {coding=}"
    )
    refuse(table, place, rows, choice == _UNKNOWN, problem)
    return choice, "naming the side chosen"


def name_the_items(response: np.ndarray, options: Sequence[np.ndarray], names: np.ndarray) -> bool:
    """Whether the responses are names of items offered, and could not be codes."""
    is_answer = np.array([word(name) not in NO_CHOICE for name in names])
    could_be_codes = all(
        name in CODES or (name.isdecimal() and len(name) == 1)
        for name in names[np.unique(response)]
        if name
    )
    return not could_be_codes and bool(
        np.all((_match(response, options) >= 0) | ~is_answer[response])
    )


def _match(response: np.ndarray, options: Sequence[np.ndarray]) -> np.ndarray:
    choice = np.full(len(response), _UNKNOWN, dtype=np.int16)
    for shown in options[::-1]:
        for position in range(shown.shape[1]):
            choice[(shown[:, position] == response) & (response > 0)] = position
    return choice


def _absent(options: Sequence[np.ndarray], choice: np.ndarray) -> np.ndarray:
    """Rows that chose a position beyond their own list of options."""
    return (
        options[0][np.arange(len(choice)), choice.clip(0)] == 0
        if options
        else np.zeros(len(choice), dtype=bool)
    )
