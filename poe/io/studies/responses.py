"""Which of the options a response chose."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from poe.answers.naming import key
from poe.io.tables.cells import could_be_number, refuse
from poe.io.tables.table import Table, word
from poe.support.advice import Advice, advice
from poe.support.checks import listing, require_choice

# A choice is the position of an option, or one of these.
UNDECIDED = -1
UNANSWERED = -2
_UNKNOWN = -3

CODES = {"-1", "0", "1", "2", "3", "True", "False", "TRUE", "FALSE", "true", "false"}
BY_SIGN = ("positive", "negative")  # In a coding, these stand for any number of that sign.
_NO_ANSWER = "na nan null none timeout timedout noresponse noanswer skip skipped"
_NO_DECISION = (
    "undecided cannottell canttell cannotdecide cantdecide dontknow idontknow notsure unsure tie "
    "equal same neither both"
)
NO_CHOICE = {
    **dict.fromkeys(["", *_NO_ANSWER.split()], UNANSWERED),
    **dict.fromkeys(_NO_DECISION.split(), UNDECIDED),
}
SIDES = {
    "left": "left",
    "l": "left",
    "arrowleft": "left",
    "right": "right",
    "r": "right",
    "arrowright": "right",
}


class Choices(NamedTuple):
    choice: np.ndarray  # By row: the position of the option chosen, UNDECIDED or UNANSWERED.
    how: str  # How the responses were understood, in words that follow "responses".


@dataclass(frozen=True)
class Responses:
    """Some rows of a table's column of responses, and what those rows offered.

    ``codes`` are positions in ``names``. So is each (rows, options) array of ``options``. There is
    one for every way in which a response may name an item, such as by id or by file name.
    ``meanings`` is what a coding calls each option.
    """

    table: Table
    place: int
    rows: np.ndarray
    codes: np.ndarray
    names: np.ndarray
    options: Sequence[np.ndarray]
    meanings: Sequence[str]

    def read(self, coding: Mapping[str, str] | str) -> Choices:
        """Without a coding, a response may name an item or a side."""
        if not coding or coding == "item":
            return self._by_name_or_side(must_name_items=bool(coding))
        if not isinstance(coding, Mapping):
            raise ValueError(
                advice("{coding} must be 'item' or a mapping from each response to its meaning, ")
                + f"not {coding!r}."
            )
        return self._by_coding(coding)

    def name_the_items(self) -> bool:
        """Whether they are names of items offered, and could not be codes."""
        values = filter(None, self.names[np.unique(self.codes)])
        if all(value in CODES or (value.isdecimal() and len(value) == 1) for value in values):
            return False
        is_answer = np.array([word(name) not in NO_CHOICE for name in self.names])
        return bool(np.all((_match(self.codes, self.options) >= 0) | ~is_answer[self.codes]))

    def _by_coding(self, coding: Mapping[str, str]) -> Choices:
        choice_of_meaning = {}
        for position, meaning in enumerate(self.meanings):
            choice_of_meaning[meaning] = position
            choice_of_meaning[meaning.replace(" ", "")] = position
        choice_of_meaning |= {"undecided": UNDECIDED, "unanswered": UNANSWERED}
        for meaning in coding.values():
            require_choice("The meaning of a response", meaning, choice_of_meaning)
        stated = {_folded(value): choice_of_meaning[meaning] for value, meaning in coding.items()}

        used = np.unique(self.codes)
        choice_of_code = self._non_answers(used)
        is_by_sign = set(BY_SIGN) <= set(stated)
        for code in used:
            response = self.names[code].casefold()
            if response in stated:
                choice_of_code[code] = stated[response]
            elif is_by_sign and (sign := _sign(response)):
                choice_of_code[code] = stated.get(sign, UNDECIDED)
        choice = choice_of_code[self.codes]
        if self.options:  # A row may have chosen a position beyond its own list of options.
            chosen = self.options[0][np.arange(len(choice)), choice.clip(0)]
            choice[(choice >= 0) & (chosen == 0)] = _UNKNOWN
        remedy = advice("Say what it means with {coding=}")
        self._refuse_unknown(choice, f"is not among the codes {listing(coding, 4)}. " + remedy)

        met = {name.casefold() for name in self.names[used]}
        met.update(BY_SIGN if is_by_sign else ())
        applied = [
            f"{value} = {meaning}" for value, meaning in coding.items() if _folded(value) in met
        ]
        return Choices(choice, f"coded {', '.join(applied)}" if applied else "")

    def _by_name_or_side(self, *, must_name_items: bool) -> Choices:
        used = np.unique(self.codes)
        choice_of_code = self._non_answers(used)
        choice = self._by_name(otherwise=choice_of_code[self.codes])
        answers = set(self.names[used[choice_of_code[used] == _UNKNOWN]])
        # With three items called 1, 2 and 3, a position cannot be told from a name.
        may_be_positions = not must_name_items and answers <= CODES and self._has_three_items()
        if not (choice == _UNKNOWN).any() and not may_be_positions:
            return Choices(choice, "naming the item chosen")

        if not must_name_items:
            if answers and (answers <= CODES or (len(self.meanings) == 2 and are_signed(answers))):
                raise ValueError(self._describe_ambiguity(answers))
            for code in used:
                letters = word(self.names[code])
                side = SIDES.get(letters, letters)
                if side in self.meanings:
                    choice_of_code[code] = self.meanings.index(side)
            by_side = choice_of_code[self.codes]
            choice = np.where(by_side >= 0, by_side, choice)
        remedy = advice("Correct it, or say what it means with {coding=}")
        self._refuse_unknown(choice, "is neither one of the items offered nor a side. " + remedy)
        return Choices(choice, "naming the side chosen")

    def _by_name(self, otherwise: np.ndarray) -> np.ndarray:
        """The option that each response names. Case is ignored only where that is needed."""
        choice = _match(self.codes, self.options)
        if ((choice == _UNKNOWN) & (otherwise == _UNKNOWN)).any():
            _, folded = np.unique([name.casefold() for name in self.names], return_inverse=True)
            in_any_case = _match(folded[self.codes], [folded[shown] for shown in self.options])
            choice = np.where(choice == _UNKNOWN, in_any_case, choice)
        return np.where(choice == _UNKNOWN, otherwise, choice)

    def _non_answers(self, used: np.ndarray) -> np.ndarray:
        """By code, UNDECIDED or UNANSWERED for the usual words, and unknown for all others."""
        choice_of_code = np.full(len(self.names), _UNKNOWN, dtype=np.int16)
        choice_of_code[used] = [NO_CHOICE.get(word(name), _UNKNOWN) for name in self.names[used]]
        return choice_of_code

    def _has_three_items(self) -> bool:
        """Whether every row offers the same three."""
        if not self.options:
            return False
        shown = self.options[0]
        return shown.shape[1] == 3 and len(np.unique(shown)) <= 3

    def _refuse_unknown(self, choice: np.ndarray, problem: str) -> None:
        refuse(self.table, self.place, self.rows, choice == _UNKNOWN, problem)

    def _describe_ambiguity(self, answers: set[str]) -> str:
        codings = _usual_codings(answers, self.meanings)
        return Advice(
            f"{self.table.label}: the responses {listing(sorted(answers))} in column "
            f"{self.table.title_or_number(self.place)!r} are ambiguous. Give the one that applies:",
            *(advice("\n    {coding}", coding=coding) for coding in codings),
            "\nIf they are the names of the items chosen, the coding is 'item'.",
        )


def are_signed(values: Collection[str]) -> bool:
    """Whether most are numbers, some above zero and some below."""
    signs = [sign for sign in map(_sign, values) if sign]
    return len(signs) > len(values) / 2 and set(BY_SIGN) <= set(signs)


def _sign(text: str) -> str | None:
    """It is None for what is no number."""
    number = text.replace("−", "-")
    if not could_be_number(number):
        return None
    value = float(number.replace(",", "."))
    return "positive" if value > 0 else "negative" if value < 0 else "zero"


def _usual_codings(answers: Collection[str], meanings: Sequence[str]) -> list[dict[str, str]]:
    """What a set of codes may mean. Any that are left over say that the rater was undecided."""
    values = sorted(answers) if set(answers) <= CODES else BY_SIGN
    orders = [list(meanings)]
    if len(meanings) == 2:
        orders.append(list(reversed(meanings)))
    if len(values) == len(meanings) + 1:
        orders = [
            [*order[:spare], "undecided", *order[spare:]]
            for spare in range(len(values))
            for order in orders
        ]
    return [dict.fromkeys(values, "undecided") | dict(zip(values, order)) for order in orders]


def _folded(value: object) -> str:
    return key(value).casefold()


def _match(codes: np.ndarray, options: Sequence[np.ndarray]) -> np.ndarray:
    """The position of each response among its row's options. The first way of naming them wins."""
    choice = np.full(len(codes), _UNKNOWN, dtype=np.int16)
    for shown in options[::-1]:
        for position in range(shown.shape[1]):
            choice[(shown[:, position] == codes) & (codes > 0)] = position
    return choice
