"""The known layouts, as declarations of which column plays which role."""

from poe.io.studies.layouts import RATED, TASKS, TRIAD, Layout
from poe.io.studies.quirks import admit_stray_winners, with_whole_file_names

_ANCHOR = "anchor head center centre reference ref probe target query"
ANCHOR_WORDS = (*_ANCHOR.split(), "middle", "standard")
_NEGATIVE = "negative negatives negative0 negative1 neg neg0 neg1 hardnegative hardnegatives"
RESPONSE_HEADERS = "response resp answer choice chosen selected"


def _triad(*stems: str, ending: str = "") -> dict[str, str]:
    """Headers such as item1, item2 and item3, for the three roles of a triad."""
    return {
        role: " ".join(f"{stem}{number}{ending}" for stem in stems)
        for number, role in enumerate(TRIAD, 1)
    }


_ANY_TRIAD = _triad("tripletobject", "item", "image", "object", "stimulus")
_SIDES = {"left": "left", "right": "right"}
_MLDS = {"response": "resp response"}


def _mlds_coding(on_one: str, on_zero: str) -> dict[str, str]:
    """R may write the responses as logical values, and -1 marks where an observer quit."""
    return {"1": on_one, "0": on_zero, "TRUE": on_one, "FALSE": on_zero, "-1": "unanswered"}


_TOOL_LAYOUTS = [
    # Each answer is there twice: by ids in head, winner and loser, and by names as it was shown.
    Layout(
        "tripletTools",
        "triplet",
        {"anchor": _ANCHOR.replace("head", ""), **_SIDES, "response": RESPONSE_HEADERS},
        beside="head winner loser",
    ),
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
    # Before version 6.3, a button's answer is in button_pressed. Other screens use response.
    Layout(
        "jsPsych",
        "triplet",
        {"anchor": "stimulus", "choices": "choices", "response": "buttonpressed response keypress"},
        counts_choices=True,
    ),
    # In both MLDS designs, 1 says that the second pair differs more, so the first is the closer.
    Layout(
        "MLDS quadruples",
        "quadruplet",
        {"i": "s1", "j": "s2", "k": "s3", "l": "s4"} | _MLDS,
        coding=_mlds_coding(on_one="first", on_zero="second"),
        is_series=True,
    ),
    Layout(
        "MLDS triads",
        "triplet",
        {"anchor": "s2", "left": "s1", "right": "s3"} | _MLDS,
        coding=_mlds_coding(on_one="left", on_zero="right"),
        is_series=True,
    ),
    Layout(
        "Meadows",
        "odd-one-out",
        _triad("stim", ending="name") | {"response": "choice"},
        unless=f"stim4 {_ANCHOR}",
    ),
    Layout(
        "Meadows",
        "odd-one-out",
        _triad("stim", ending="id") | {"response": "label", "rater": "participation"},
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
        coding={"1": "first", "2": "second", "3": "third"},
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
        {
            "anchor": _ANCHOR,
            "left": "left",
            "right": "right",
            "response": f"{RESPONSE_HEADERS} winner",
        },
        guesses_response=True,
    ),
    Layout(
        "triplets",
        "triplet",
        {
            "anchor": _ANCHOR,
            "closer": "closer winner positive positives pos",
            "farther": f"farther further loser {_NEGATIVE}",
        },
    ),
    Layout("quadruplets", "quadruplet", {role: role for role in "ijkl"}),
]
PAIR = {
    "first": "first left i item1 itema stim1 stimulus1 word1",
    "second": "second right j item2 itemb stim2 stimulus2 word2",
}
PLAIN_HEADERS = {
    title
    for layout in _PLAIN_LAYOUTS
    for titles in layout.headers.values()
    for title in titles.split()
}

# By header, the value that marks a row as not to be used, and the reason that is counted.
SET_ASIDE = {"assignmentstatus": ("Rejected", "rejected on Mechanical Turk")}
# By the headers that mark a tool's file, what to say if it has no items.
LACKING = {
    ("trialtype", "timeelapsed"): (
        "This is jsPsych's. If the items that were offered are not in it, the experiment must save "
        "them: give the trial `save_trial_parameters: {choices: true}` (jsPsych 7 and 8), or "
        "`data: {choices: [...]}`."
    ),
    ("psychopyversion",): (
        "This is PsychoPy's. If the items that were shown are not in it, the experiment must save "
        "them: put them in the loop's conditions file, or call thisExp.addData for each."
    ),
    ("startdate", "responseid"): (
        "This is from Qualtrics, which has a row for each rater and does not save what each "
        "question offered. Reshape it to a row for each answer, with the columns rater, anchor, "
        "left, right and answer."
    ),
}


def layouts_to_try(kind: str | None) -> list[Layout]:
    """In order. The first whose headers are all there is taken."""
    return _LAYOUTS_BY_KIND.get(kind, []) + _TOOL_LAYOUTS + _OWN_LAYOUTS + _PLAIN_LAYOUTS


def _layouts_of_task(task: str) -> list[Layout]:
    return [
        Layout(task, "triplet", {"anchor": _ANCHOR, "choices": f"{stem}1"}, options=stem, task=task)
        for stem in ("option", "choice", "candidate", "stim", "rank")
    ]


def _layout_of_ratings(kind: str) -> Layout:
    return Layout(
        f"{kind} ratings", kind, PAIR | {"rating": f"rating {kind} score {RESPONSE_HEADERS}"}
    )


# These say nothing of their question, so each is tried only for its own kind.
_LAYOUTS_BY_KIND: dict[str | None, list[Layout]] = {
    **{task: _layouts_of_task(task) for task in TASKS},
    **{kind: [_layout_of_ratings(kind)] for kind in RATED},
}
