"""Study formats, as declarations of which column plays which role."""

import fnmatch
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from poe.io.studies.quirks import admit_stray_winners, with_several_negatives, with_whole_file_names
from poe.io.tables.table import word
from poe.support.advice import advice
from poe.support.checks import listing, require_choice

_PLAIN_KINDS = ("triplet", "quadruplet", "odd-one-out", "most-central")
TRIAD_KINDS = ("odd-one-out", "most-central")
_TASKS = ("k-of-n", "ranking")  # Triplets with several choices, of which several are chosen.
RATED, MATRICES = ("similarity", "dissimilarity"), ("similarity-matrix", "dissimilarity-matrix")
LABELS = "labels"
KINDS = (*_PLAIN_KINDS, *_TASKS, *RATED, *MATRICES, LABELS)
TRIAD = ("first", "second", "third")
# The roles that hold items, for each way of writing a question down.
SHAPES: dict[str, list[tuple[str, ...]]] = {
    "triplet": [
        ("anchor", "closer", "farther"),
        ("anchor", "left", "right"),
        ("anchor", "choices"),
    ],
    "quadruplet": [("i", "j", "k", "l")],
    "odd-one-out": [TRIAD],
    "most-central": [TRIAD],
    **{task: [("anchor", "choices")] for task in _TASKS},
    **{kind: [("first", "second", "rating")] for kind in RATED},
}
NAME_SUFFIXES = ("name", "filename", "label")

_ANCHOR = "anchor head center centre reference ref probe target query"
ANCHOR_WORDS = (*_ANCHOR.split(), "middle", "standard")
_NEGATIVE = "negative negatives negative0 negative1 neg neg0 neg1 hardnegative hardnegatives"
_RESPONSE = "response resp answer choice chosen selected"
# Roles that any layout may have, with the headers that stand for them, best first.
_OPTIONAL = {
    "weight": "weight count weights counts votes",
    "importance": "",  # Only a user can say that a column is this.
    "margin": "margin margins",
    "rater": "rater raterid participant participantid participantuid subject subjectid puid worker workerid "
    "observer obs participation prolificid prolificpid subjectnr subj annotator annotatorid",
    "trial": "trial trialid trialindex",
    "seconds": "seconds responsetime responsetimes rt reactiontime",
    "expected": "expected gold",
    "purpose": "purpose",
}
RATER_HEADERS = tuple(_OPTIONAL["rater"].split())
ROLES = (
    *dict.fromkeys(role for shapes in SHAPES.values() for shape in shapes for role in shape),
    "response",
    *_OPTIONAL,
)


@dataclass(frozen=True)
class Layout:
    name: str
    kind: str
    headers: Mapping[str, str]  # For each role that it needs, the headers that may hold it.
    coding: Mapping[str, str] = field(default_factory=dict)
    is_series: bool = False  # The ids number the stimuli in their physical order.
    counts_choices: bool = False  # A response is a position in the list of choices, from 0.
    options: str = ""  # The stem of the numbered columns that hold the choices.
    task: str = ""
    unless: str = ""  # Headers that rule it out.
    prepare: Callable[..., Any] | None = (
        None  # From a table and its plan, it gives those that can be read.
    )
    is_settled: bool = False  # No response can reverse its order.
    repair: Callable[..., None] | None = None  # It mends the rows, given their responses.


def _triad(*stems: str) -> dict[str, str]:
    return {
        role: " ".join(f"{stem}{number}" for stem in stems) for number, role in enumerate(TRIAD, 1)
    }


_ANY_TRIAD = _triad("tripletobject", "item", "image", "object", "stimulus")
_SIDES = {"left": "left", "right": "right"}
_MLDS = {"response": "resp response"}


def _mlds_coding(on_one: str, on_zero: str) -> dict[str, str]:
    """R may write the responses as logical values, and -1 marks where an observer quit."""
    return {"1": on_one, "0": on_zero, "TRUE": on_one, "FALSE": on_zero, "-1": "unanswered"}


_TOOL_LAYOUTS = [
    Layout(
        "Salmon",
        "triplet",
        {"anchor": "head", **_SIDES, "response": "winner", "rater": "puid"},
        prepare=with_whole_file_names,
        repair=admit_stray_winners,
    ),
    Layout(
        "winner and loser",
        "triplet",
        {"anchor": _ANCHOR, **_SIDES, "response": "winner", "farther": "loser"},
        repair=admit_stray_winners,
    ),
    Layout(
        "triplets",
        "triplet",
        {"anchor": _ANCHOR, "closer": "winner", "farther": "loser"},
        is_settled=True,
    ),
    Layout(
        "NEXT",
        "triplet",
        {
            "anchor": "targetcenter",
            "left": "targetleft",
            "right": "targetright",
            "response": "targetwinner",
        },
    ),
    Layout("NEXT", "triplet", {"anchor": "center", **_SIDES, "response": "answer"}),
    # Before version 6.3 a button's answer is in button_pressed, and response belongs to other screens.
    Layout(
        "jsPsych",
        "triplet",
        {"anchor": "stimulus", "choices": "choices", "response": "buttonpressed response keypress"},
        counts_choices=True,
    ),
    # In both MLDS designs, 1 says that the second pair differs more, so that the first is the closer.
    Layout(
        "MLDS quadruples",
        "quadruplet",
        {"i": "s1", "j": "s2", "k": "s3", "l": "s4"} | _MLDS,
        _mlds_coding("first", "second"),
        is_series=True,
    ),
    Layout(
        "MLDS triads",
        "triplet",
        {"anchor": "s2", "left": "s1", "right": "s3"} | _MLDS,
        _mlds_coding("left", "right"),
        is_series=True,
    ),
    Layout(
        "Meadows",
        "odd-one-out",
        {role: f"stim{n}name" for n, role in enumerate(TRIAD, 1)} | {"response": "choice"},
        unless=f"stim4 {_ANCHOR}",
    ),
    Layout(
        "Meadows",
        "odd-one-out",
        {role: f"stim{n}id" for n, role in enumerate(TRIAD, 1)}
        | {"response": "label", "rater": "participation"},
        unless=f"stim4 {_ANCHOR}",
    ),
    Layout(
        "most-central",
        "most-central",
        _ANY_TRIAD | {"response": "chosencenter mostcentral central"},
    ),
    Layout("odd-one-out", "odd-one-out", _ANY_TRIAD | {"response": "oddoneout odd"}),
    Layout(
        "THINGS",
        "odd-one-out",
        _triad("image") | {"response": "choice"},
        {"1": "first", "2": "second", "3": "third"},
    ),
]
# What `ask` writes, beside the plain layouts. The column `purpose` marks a file as its own.
_BATCH = {"purpose": "purpose", "response": "response"}
_OWN_LAYOUTS = [
    Layout("odd-one-out", "odd-one-out", {role: role for role in TRIAD} | _BATCH),
    Layout(
        "k-of-n",
        "triplet",
        {"anchor": "anchor", "choices": "option1"} | _BATCH,
        options="option",
        task="k-of-n",
    ),
    Layout("most-central", "most-central", _triad("central") | _BATCH),
    Layout(
        "ranking",
        "triplet",
        {"anchor": "anchor", "choices": "torank1"} | _BATCH,
        options="torank",
        task="ranking",
    ),
]
_PLAIN_LAYOUTS = [
    Layout(
        "left and right",
        "triplet",
        {"anchor": _ANCHOR, "left": "left", "right": "right", "response": f"{_RESPONSE} winner"},
    ),
    Layout(
        "triplets",
        "triplet",
        {
            "anchor": _ANCHOR,
            "closer": "closer winner positive positives pos",
            "farther": f"farther further loser {_NEGATIVE}",
        },
        prepare=with_several_negatives,
    ),
    Layout("quadruplets", "quadruplet", {role: role for role in "ijkl"}),
]
# These say nothing of their question, so each is tried only for its own kind.
_PAIR = {
    role: f"{role} {each} item{n} item{letter} stim{n} stimulus{n} word{n}"
    for role, each, n, letter in [("first", "left i", 1, "a"), ("second", "right j", 2, "b")]
}
_LAYOUTS_BY_KIND = {
    **{
        task: [
            Layout(
                task, "triplet", {"anchor": _ANCHOR, "choices": f"{stem}1"}, options=stem, task=task
            )
            for stem in ("option", "choice", "candidate", "stim", "rank")
        ]
        for task in _TASKS
    },
    **{
        kind: [
            Layout(f"{kind} ratings", kind, _PAIR | {"rating": f"rating {kind} score {_RESPONSE}"})
        ]
        for kind in RATED
    },
}
LAYOUTS = _TOOL_LAYOUTS + _OWN_LAYOUTS + _PLAIN_LAYOUTS
# By header, the value that marks a row as not to be used, and the reason that is counted.
SET_ASIDE = {"assignmentstatus": ("Rejected", "rejected on Mechanical Turk")}
# By the headers that mark a tool's file, what to say if it has no items.
LACKING = {
    ("trialtype", "timeelapsed"): (
        "This is jsPsych's. If the items that were offered are not in it, the experiment must save them: give the "
        "trial `save_trial_parameters: {choices: true}` (jsPsych 7 and 8), or `data: {choices: [...]}`."
    ),
    (
        "psychopyversion",
    ): "This is PsychoPy's. If the items that were shown are not in it, the experiment must "
    "save them: put them in the loop's conditions file, or call thisExp.addData for each.",
    (
        "startdate",
        "responseid",
    ): "This is from Qualtrics, which has a row for each rater and does not save what each "
    "question offered. Reshape it to a row for each answer, with the columns rater, anchor, left, right and answer.",
}
KNOWN_HEADERS = {
    title
    for layout in _PLAIN_LAYOUTS
    for titles in layout.headers.values()
    for title in titles.split()
}


@dataclass(frozen=True)
class Plan:
    """How one table is to be read."""

    name: str
    kind: str
    places: dict[str, int]  # The column of each role.
    coding: Mapping[str, str] | str
    names_of: dict[int, int] = field(
        default_factory=dict
    )  # For a column of ids, the column of their names.
    is_series: bool = False
    options: tuple[int, ...] = ()  # The columns of the choices, if each has its own.
    task: str = ""  # "k-of-n" or "ranking", if several of the choices are chosen.
    layout: Layout | None = None  # If its way with responses applies.

    def as_kind(self, kind: str) -> "Plan":
        if kind in _TASKS:
            return replace(self, kind="triplet", task=kind)
        return replace(self, kind=kind, task="k-of-n" if self.options else "")

    @property
    def shape(self) -> tuple[str, ...]:
        return next(shape for shape in SHAPES[self.kind] if set(shape) <= set(self.places))

    @property
    def has_two_sides(self) -> bool:
        return (
            "response" in self.places and self.kind in ("triplet", "quadruplet") and not self.task
        )

    @property
    def item_columns(self) -> list[int]:
        if self.options:
            return [self.places["anchor"], *self.options]
        return [self.places[role] for role in self.shape if role != "rating"]

    @property
    def used_columns(self) -> set[int]:
        return {*self.places.values(), *self.options, *self.names_of.values()}

    @property
    def text_columns(self) -> set[int]:
        numeric = ("weight", "importance", "margin", "trial", "seconds")
        return {place for role, place in self.places.items() if role not in numeric} | {
            *self.names_of.values(),
            *self.options,
        }


def known_plan(header: Sequence[str], kind: str | None = None) -> Plan | None:
    words = [word(title) for title in header]
    for layout in _LAYOUTS_BY_KIND.get(kind or "", []) + LAYOUTS:
        places = {role: _find(words, titles) for role, titles in layout.headers.items()}
        found = {role: place for role, place in places.items() if place is not None}
        if len(set(found.values())) == len(places) and _find(words, layout.unless) is None:
            # Beside columns that are already in order, a response may still reverse them, so it is never ignored.
            optional = {
                "response": f"{_RESPONSE} {'clicks ranking order' * bool(layout.task)}"
            } | _OPTIONAL
            plan = _completed(
                layout.name,
                layout.kind,
                found,
                layout.coding,
                words,
                _OPTIONAL if layout.is_settled else optional,
            )
            numbered = [
                place
                for place, title in enumerate(words)
                if re.fullmatch(rf"{layout.options}\d+(name)?", title)
            ]
            options = tuple(numbered) if layout.options else ()
            return replace(
                plan, is_series=layout.is_series, options=options, task=layout.task, layout=layout
            )
    return None


def named_plan(header: Sequence[str], columns: Mapping[str, Any], kind: str | None) -> Plan | None:
    """The plan for a user's own columns, or None if the header lacks one.

    Other roles take their usual headers, unless they are given an empty one.
    """
    found = {
        role: places_of(header, role, title)
        for role, title in columns.items()
        if title not in ("", None)
    }
    if not all(found.values()):
        return None
    places, known = {role: own[0] for role, own in found.items()}, known_plan(header, kind)
    if known and not any(
        set(shape) <= set(places) for shapes in SHAPES.values() for shape in shapes
    ):
        plan = replace(known, places=known.places | places)
    else:
        given = _plan_of("the columns given", places, found.get("choices", []), kind)
        completed = _completed(
            given.name, given.kind, places, {}, [word(title) for title in header], _OPTIONAL
        )
        plan = replace(completed, options=given.options, task=given.task)
    ignored = set(columns) & set(_OPTIONAL) - set(found)
    ignored |= {"weight"} if "importance" in found and "weight" not in found else set()
    return replace(
        plan, places={role: place for role, place in plan.places.items() if role not in ignored}
    )


def listed_plan(name: str, roles: Sequence[str | None], kind: str | None) -> Plan:
    """From each column's role, in order."""
    named = [role for role in roles if role and role != "choices"]
    if len(set(named)) < len(named):
        raise ValueError(f"Each role can have one column only, but got {listing(named, 20)}.")
    places = {role: roles.index(role) for role in roles if role}
    return _plan_of(
        name, places, [place for place, role in enumerate(roles) if role == "choices"], kind
    )


def roles_in_order(kind: str, width: int) -> tuple[str, ...]:
    """Of a table with no header, and nothing but the question."""
    return ("anchor", *["choices"] * max(width - 1, 2)) if kind in _TASKS else SHAPES[kind][0]


def places_of(header: Sequence[str], role: str, title: Any) -> list[int]:
    """The column with a title, or none. The choices may have several: a list, "a+b+c", or a pattern such as "stim*"."""
    words = [word(each) for each in header]
    if isinstance(title, str) and (
        title in header or role != "choices" or not {"*", "+"} & set(title)
    ):
        return (
            [header.index(title)]
            if title in header
            else [words.index(word(title))]
            if word(title) in words
            else []
        )
    if role != "choices":
        return places_of(header, role, str(title))
    if isinstance(title, str) and "+" not in title:
        return [
            place
            for place, each in enumerate(header)
            if fnmatch.fnmatchcase(each.casefold(), title.casefold())
        ]
    found = [
        places_of(header, "", each)
        for each in (title.split("+") if isinstance(title, str) else title)
    ]
    return [own[0] for own in found] if all(found) else []


def _plan_of(name: str, places: dict[str, int], choices: list[int], kind: str | None) -> Plan:
    roles, kinds = list(places), [kind] if kind else [*_PLAIN_KINDS, *RATED]
    fitting = [each for each in kinds if any(set(shape) <= set(roles) for shape in SHAPES[each])]
    if not fitting:
        wanted = dict.fromkeys(", ".join(shape) for each in kinds for shape in SHAPES[each])
        raise ValueError(
            f"The columns must include {'; or '.join(wanted)}. Got {listing(roles, 20)}."
        )
    if len(fitting) > 1 or (len(choices) > 1 and kind is None):
        possible = " or ".join(_TASKS if choices else fitting)
        raise ValueError(advice("Say which question was asked, with {kind=}: ") + f"{possible}.")
    if (
        {"left", "choices"} & set(roles)
        and not {"response", "closer"} & set(roles)
        and kind != "ranking"
    ):
        raise ValueError(
            "The columns show what was offered but not what was chosen. Name a 'response' column too."
        )
    return Plan(name, "", places, {}, options=tuple(choices) if len(choices) > 1 else ()).as_kind(
        fitting[0]
    )


def has_known_role(title: str) -> bool:
    """Whether it is a title for a rater, a time or the like."""
    return word(title) in (*" ".join(_OPTIONAL.values()).split(), *SET_ASIDE)


def require_roles(roles: Sequence[str]) -> None:
    for role in roles:
        require_choice("A column's role", role, ROLES)


def _find(
    words: list[str], titles: str, suffixes: Sequence[str] = ("", "id", *NAME_SUFFIXES)
) -> int | None:
    return next(
        (
            words.index(title + end)
            for title in titles.split()
            for end in suffixes
            if title + end in words
        ),
        None,
    )


def _completed(
    name: str,
    kind: str,
    places: dict[str, int],
    coding: Mapping[str, str],
    words: list[str],
    optional: Mapping[str, str],
) -> Plan:
    for role, titles in optional.items():
        place = _find(words, titles, [""])
        if role not in places and place is not None and place not in places.values():
            places[role] = place
    with_items = [place for role, place in places.items() if role not in (*_OPTIONAL, "rating")]
    names = {
        place: _find(words, words[place].removesuffix("id"), NAME_SUFFIXES) for place in with_items
    }
    return Plan(
        name,
        kind,
        places,
        coding,
        {ids: place for ids, place in names.items() if place is not None},
    )
