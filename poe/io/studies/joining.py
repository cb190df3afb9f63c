"""Join what was read from each file into one study."""

import hashlib
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from poe.answers import naming
from poe.answers.comparisons import Comparisons
from poe.answers.inputs import Asked
from poe.answers.questions import Block, number_acts, number_labels
from poe.io.studies.layouts import MATRICES
from poe.io.studies.questions import TableQuestions
from poe.io.tables import cells
from poe.io.tables.table import word
from poe.support.advice import advice
from poe.support.checks import DataWarning, listing, warn

Names = Callable[[int], np.ndarray]  # It reads the list, given how many names there should be.
_FEWEST_TO_BE_A_COPY = 15  # Two people can well give the same few answers.
_FEWEST_TO_JUDGE, _ENOUGH_TO_JUDGE = 20, 100_000  # Rows.
_FILE, _TAG = re.compile(r"""([^/\\"'<>=]+)\.[A-Za-z]\w{1,3}(?=["'>]|$)"""), re.compile(r"<[^<>]*>")


def join_questions(
    parts: list[TableQuestions],
    files: list[PurePath],
    labels: list[str],
    names: Names | None,
    first_id: int | None,
    label: str,
) -> Comparisons:
    """``names`` are for ids that are whole numbers."""
    _warn_of_equal_files(parts, labels)
    for part, owner in zip(parts, _owners(files)) if len(parts) > 1 else ():
        if "rater" not in part.details:
            part.details["rater"], part.attention["rater"] = (
                np.full(part.size, owner, dtype=object),
                owner,
            )
    items, asked, levels = _join_items(parts, names, first_id)
    _number_trials(parts)
    answers = Comparisons.assemble(items, asked, _join_details(parts, labels))
    _warn_of_lone_anchors(answers, label)
    attention = pd.concat([part.attention for part in parts], ignore_index=True)
    return answers.annotated(attention=attention if len(attention) else None, levels=levels)


def join_ratings(
    parts: list[pd.DataFrame],
    files: list[PurePath],
    kind: str,
    names: Names | None,
    first_id: int | None,
    label: str,
) -> Comparisons:
    """The same for ratings of pairs."""
    if len(parts) > 1:
        parts = [
            part if "rater" in part else part.assign(rater=owner)
            for part, owner in zip(parts, _owners(files))
        ]
    table = pd.concat(parts)
    pairs = table[["first", "second"]].to_numpy(object)
    if (
        names is not None
        and kind in MATRICES
        and (size := len(pd.unique(pairs.ravel()))) != (count := len(names(size)))
    ):
        raise ValueError(
            f"{label} is a matrix of {size:,} items, but there are {count:,} names. Give one for each row."
        )
    if names is not None and len(pairs):
        ids = pd.Series(pairs.ravel()).str.removeprefix(
            "V" * (kind in MATRICES)
        )  # R's titles are V1, V2...
        pairs = names_by_id(ids.to_numpy(object), names, first_id).reshape(-1, 2)
    raters = table["rater"].to_numpy(object) if "rater" in table else None
    try:
        with warnings.catch_warnings(
            action="ignore", category=DataWarning
        ):  # The reading has the count.
            answers = Comparisons.from_ratings(
                pairs,
                table["rating"],
                higher_is_closer=kind.startswith("similarity"),
                raters=raters,
                random_state=0,
            )
    except ValueError as error:
        raise type(error)(f"{label}: " + str(error)) from None
    return answers.annotated(
        items=answers.items.astype(str).astype(object)
    )  # As from any other file.


def _owners(files: list[PurePath]) -> list[str]:
    """The rater of each file that names none."""
    stems = [file.stem for file in files]
    return stems if len(set(stems)) == len(stems) else [file.as_posix() for file in files]


def _warn_of_lone_anchors(answers: Comparisons, label: str) -> None:
    """Queries that are never choices are normal. But the anchors may be the choices, written in another way."""
    rows = answers.quadruplets[:: len(answers) // _ENOUGH_TO_JUDGE + 1]
    anchors, choices = np.unique(rows[:, 0]), np.unique(rows[:, 1::2])
    if (
        len(rows) < _FEWEST_TO_JUDGE
        or np.any(rows[:, 0] != rows[:, 2])
        or np.isin(anchors, choices).any()
    ):
        return
    of_choices = set(map(_bare_name, answers.items[choices]))
    if np.mean([_bare_name(name) in of_choices for name in answers.items[anchors]]) > 0.5:
        message = (
            f"{label}: no anchor is ever a choice. The anchors are {listing(answers.items[anchors], 2)}, and the "
            f"choices {listing(answers.items[choices], 2)}. If they are the same things, they need the same names."
        )
        warn(message)


def _bare_name(name: Any) -> str:
    """Without any folder, ending, markup, punctuation or case."""
    file = _FILE.search(str(name))
    return word(file[1] if file else _TAG.sub("", str(name)).rpartition("/")[2])


def _warn_of_equal_files(parts: list[TableQuestions], labels: list[str]) -> None:
    alike = defaultdict(list)
    for part, label in zip(parts, labels) if len(parts) > 1 else ():
        if part.size >= _FEWEST_TO_BE_A_COPY:
            digests = [
                pd.util.hash_array(part.names)[block.shown].tobytes() for block, _ in part.asked
            ]
            alike[hashlib.sha256(b"".join(digests)).digest()].append(label)
    for group in (group for group in alike.values() if len(group) > 1):
        message = (
            f"These files hold exactly the same answers: {listing(group)}. If one is a copy of another, leave it out. "
            "Copies make noise look like structure."
        )
        warn(message)


def _join_items(
    parts: list[TableQuestions], names: Names | None, first_id: int | None
) -> tuple[np.ndarray, Asked, np.ndarray | None]:
    """The items of all the parts, the blocks over them, and their order in a series if the ids give one."""
    spellings = np.concatenate([part.names for part in parts])
    present = spellings != ""
    found = (
        spellings[present] if names is None else names_by_id(spellings[present], names, first_id)
    )
    position = np.zeros(len(spellings), dtype=np.int32)
    items, position[present] = naming.encode(found)
    alike = defaultdict(list)
    first_name = first_question = 0
    for part in parts:
        for block, places in part.asked:
            shown = np.ascontiguousarray(position[first_name:][block.shown])
            key = block.kind, shown.shape[1], block.undecided, block.ranks[0].tobytes()
            alike[key].append((block.ranks[0], shown, first_question + places))
        first_name, first_question = first_name + len(part.names), first_question + part.size
    asked = []
    for (kind, _, undecided, _), group in alike.items():
        ranks, of_parts, places_of_parts = zip(*group)
        shown = _joined(of_parts)
        block = Block(
            kind, shown, np.broadcast_to(ranks[0], (len(shown), len(ranks[0]))), undecided
        )
        asked.append((block, _joined(places_of_parts)))
    levels = None
    if all(part.is_series for part in parts) and all(map(cells.is_number, spellings[present])):
        ids = np.empty(len(items))
        ids[position[present]] = spellings[present].astype(float)
        levels = ids.argsort().argsort()
    return items, asked, levels


def names_by_id(texts: np.ndarray, read_names: Names, first_id: int | None) -> np.ndarray:
    words = [text for text in texts if not text.isdecimal() or len(text) > 18]
    if words:
        raise ValueError(
            f"A list of names needs ids that are whole numbers, but the answers have {listing(words)}. To name only "
            "the rows of a matrix of features, put names.txt beside it."
        )
    ids = texts.astype(np.int64)
    names = read_names(int(np.ptp(ids)) + 1)
    firsts = [0, 1] if first_id is None else [first_id]
    fitting = [first for first in firsts if first <= ids.min() and ids.max() < first + len(names)]
    span = f"The ids run from {ids.min()} to {ids.max()} and there are {len(names):,} names"
    if not fitting:
        raise ValueError(f"{span}, so some id has no name. Give one name for every id, in order.")
    if len(fitting) > 1:
        remedy = f"If {listing(names[:1])} is a title, remove it. " + advice(
            "Otherwise say which with {first_id=}."
        )
        raise ValueError(f"{span}, so the first name could be id 0 or 1. " + remedy)
    if ids.max() == fitting[0] + len(names) - 2:
        warn(
            f"{span}, so the last is not used. If {listing(names[:1])} is a title, remove it: it shifts every name."
        )
    return np.array([naming.key(name) for name in names], dtype=object)[ids - fitting[0]]


def _number_trials(parts: list[TableQuestions]) -> None:
    """If any file has trials, give them to all. Elsewhere each row is a trial, with a number that none has."""
    if not any({"trial", "row"} & set(part.details) for part in parts):
        return
    _keep_files_apart([part for part in parts if "trial" in part.details])
    stated = [part.details["trial"] for part in parts if "trial" in part.details]
    taken = max(
        (int(trials.max(initial=0)) for trials in stated if trials.dtype != object), default=0
    )
    for part in parts:
        rows, own = part.details.get("row"), part.details.get("trial")
        if own is None or (own.dtype == object and "" in own):
            fresh = taken + (np.arange(part.size) + 1 if rows is None else rows)
            taken = int(fresh.max(initial=taken))
            part.details["trial"] = (
                fresh
                if own is None
                else np.where(own == "", np.char.add("row ", fresh.astype(str)), own)
            )


def _keep_files_apart(parts: list[TableQuestions]) -> None:
    """One rater's sessions may be in several files, each of which counts from the start."""
    if len(parts) < 2:
        return
    raters, trials = (
        np.concatenate([part.details[role] for part in parts]) for role in ("rater", "trial")
    )
    acts, files = (
        np.asarray(number_acts(raters, trials)),
        np.arange(len(parts)).repeat([part.size for part in parts]),
    )
    if number_labels(acts * len(parts) + files).max(initial=0) > acts.max(initial=0):
        for number, part in enumerate(parts, 1):
            own = part.details["trial"].astype(str)
            part.details["trial"] = np.where(
                own == "", "", np.char.add(f"file {number}, ", own)
            ).astype(object)


def _join_details(parts: list[TableQuestions], labels: list[str]) -> dict[str, np.ndarray | None]:
    ones = np.broadcast_to(1.0, sum(part.size for part in parts))
    weights, margins = _join(parts, "weight", 1.0), _join(parts, "margin", 1.0)
    if (importances := _join(parts, "importance", np.nan)) is not None:
        # Around a mean of 1 they are not all whole, unless they are all the same. So nothing takes them for counts.
        given = np.where(np.isnan(importances), 1.0 if weights is None else weights, importances)
        weights = given / given[given > 0].mean() if np.any(given > 0) else given
    return {
        "weights": ones if weights is None else weights,
        "margins": ones if margins is None else margins,
        "raters": _join(parts, "rater", ""),
        "trials": _join(parts, "trial", 0),
        "sides": _join(parts, "side", -1),
        "seconds": _join(parts, "seconds", np.nan),
        "purposes": _join(parts, "purpose", ""),
        "lines": _join(parts, "line", 0),
        "files": np.array(labels, dtype=object).repeat([part.size for part in parts])
        if len(parts) > 1
        else None,
    }


def _join(parts: list[TableQuestions], role: str, default: Any) -> np.ndarray | None:
    if not any(role in part.details for part in parts):
        return None
    blocks = [
        part.details[role] if role in part.details else np.full(part.size, default)
        for part in parts
    ]
    return _joined(blocks)


def _joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
