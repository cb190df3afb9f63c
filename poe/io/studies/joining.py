"""Join what was read from each file into one study."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import pandas as pd

from poe.answers import naming
from poe.answers.comparisons import Comparisons
from poe.answers.inputs import Asked
from poe.answers.questions import Block, number_acts, number_labels
from poe.io.studies.ids import NameList
from poe.io.studies.layouts import MATRICES
from poe.io.studies.questions import TableQuestions
from poe.io.tables import cells
from poe.support.checks import DataWarning, counted


class StudyFile(NamedTuple):
    label: str  # For messages.
    name: PurePath  # It stands for the rater, if no column does.


class _Piece(NamedTuple):
    """A block of one file, with its items and questions numbered as in the whole study."""

    block: Block
    shown: np.ndarray
    questions: np.ndarray


def label_of(files: list[StudyFile]) -> str:
    """What messages call the study."""
    return files[0].label if len(files) == 1 else counted(files, "file")


def join_questions(
    parts: list[TableQuestions], files: list[StudyFile], names: NameList | None
) -> Comparisons:
    """There is one part for each file."""
    if len(parts) > 1:
        for part, rater in zip(parts, _raters_of(files)):
            if "rater" not in part.details:
                part.details["rater"] = np.full(part.size, rater, dtype=object)
                part.attention["rater"] = rater

    spellings = np.concatenate([part.names for part in parts])
    is_used = spellings != ""
    used = spellings[is_used]
    item_of = np.zeros(len(spellings), dtype=np.int32)
    items, item_of[is_used] = naming.encode(used if names is None else names.look_up(used))
    asked = _join_blocks(parts, item_of)
    levels = None
    if all(part.is_series for part in parts) and all(map(cells.is_number, used)):
        ids = np.empty(len(items))
        ids[item_of[is_used]] = used.astype(float)
        levels = ids.argsort().argsort()

    _number_trials(parts)
    answers = Comparisons.assemble(items, asked, _join_details(parts, files))
    attention = pd.concat([part.attention for part in parts], ignore_index=True)
    return answers.annotated(
        attention=attention if len(attention) else None,
        levels=levels,
        dropped_items=_dropped_items(parts, used),
    )


def _dropped_items(parts: list[TableQuestions], used: np.ndarray) -> dict[str, list[str]]:
    """They are spelt as in the files."""
    unused = {name for part in parts for name in part.unused_names}
    dropped = sorted(unused.difference(used))
    return {"with no usable answer": dropped} if dropped else {}


def join_ratings(
    parts: list[pd.DataFrame], files: list[StudyFile], kind: str, names: NameList | None
) -> Comparisons:
    """The same for ratings of pairs."""
    label = label_of(files)
    if len(parts) > 1:
        parts = [
            part if "rater" in part else part.assign(rater=rater)
            for part, rater in zip(parts, _raters_of(files))
        ]
    ratings = pd.concat(parts)
    pairs = ratings[["first", "second"]].to_numpy(object)
    if names is not None:
        pairs = _named_pairs(pairs, names, label, is_matrix=kind in MATRICES)
    raters = ratings["rater"].to_numpy(object) if "rater" in ratings else None
    try:
        # The reading tells of the rows that are left out.
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            answers = Comparisons.from_ratings(
                pairs,
                ratings["rating"],
                higher_is_closer=kind.startswith("similarity"),
                raters=raters,
                random_state=0,
            )
    except ValueError as error:
        raise type(error)(f"{label}: " + str(error)) from None
    # The items are text, as from any other file.
    return answers.annotated(items=answers.items.astype(str).astype(object))


def _named_pairs(pairs: np.ndarray, names: NameList, label: str, *, is_matrix: bool) -> np.ndarray:
    if is_matrix:
        n_items = len(pd.unique(pairs.ravel()))
        n_names = len(names.read(n_items))
        if n_items != n_names:
            raise ValueError(
                f"{label} is a matrix of {n_items:,} items, but there are {n_names:,} names. "
                "Give one for each row."
            )
    if not len(pairs):
        return pairs
    ids = pd.Series(pairs.ravel())
    if is_matrix:
        ids = ids.str.removeprefix("V")  # R's titles are V1, V2...
    return names.look_up(ids.to_numpy(object)).reshape(-1, 2)


def _raters_of(files: list[StudyFile]) -> list[str]:
    """The rater of each file that names none."""
    stems = [file.name.stem for file in files]
    paths = [file.name.as_posix() for file in files]
    for raters in (stems, paths):
        if len(set(raters)) == len(raters):
            return raters
    return [file.label for file in files]


def _join_blocks(parts: list[TableQuestions], item_of: np.ndarray) -> Asked:
    """One block for each form of question. ``item_of`` has the item of each name of each part."""
    by_form = defaultdict(list)
    first_name = 0
    first_question = 0
    for part in parts:
        for block, questions in part.asked:
            shown = np.ascontiguousarray(item_of[first_name:][block.shown])
            form = block.kind, shown.shape[1], block.undecided, block.ranks[0].tobytes()
            by_form[form].append(_Piece(block, shown, first_question + questions))
        first_name += len(part.names)
        first_question += part.size

    asked = []
    for pieces in by_form.values():
        first = pieces[0].block
        shown = _concatenated([piece.shown for piece in pieces])
        ranks = np.broadcast_to(first.ranks[0], (len(shown), len(first.ranks[0])))
        questions = _concatenated([piece.questions for piece in pieces])
        asked.append((Block(first.kind, shown, ranks, first.undecided), questions))
    return asked


def _number_trials(parts: list[TableQuestions]) -> None:
    """If any file has trials, give them to all. Elsewhere each row is a new trial."""
    if not any("trial" in part.details or "row" in part.details for part in parts):
        return
    with_trials = [part for part in parts if "trial" in part.details]
    _keep_files_apart(with_trials)
    stated = [part.details["trial"] for part in with_trials]
    numbered = [trials for trials in stated if trials.dtype != object]
    last_taken = max((int(trials.max(initial=0)) for trials in numbered), default=0)
    for part in parts:
        trials = part.details.get("trial")
        if trials is not None and not (trials.dtype == object and "" in trials):
            continue
        rows = part.details["row"] if "row" in part.details else np.arange(part.size) + 1
        fresh = last_taken + rows
        last_taken = int(fresh.max(initial=last_taken))
        if trials is not None:
            fresh = np.where(trials == "", np.char.add("row ", fresh.astype(str)), trials)
        part.details["trial"] = fresh


def _keep_files_apart(parts: list[TableQuestions]) -> None:
    """One rater's sessions may be in several files, each of which counts from the start."""
    if len(parts) < 2:
        return
    raters = np.concatenate([part.details["rater"] for part in parts])
    trials = np.concatenate([part.details["trial"] for part in parts])
    acts = np.asarray(number_acts(raters, trials))
    files = np.arange(len(parts)).repeat([part.size for part in parts])
    acts_by_file = number_labels(acts * len(parts) + files)
    if acts_by_file.max(initial=0) > acts.max(initial=0):
        for number, part in enumerate(parts, 1):
            texts = part.details["trial"].astype(str)
            marked = np.char.add(f"file {number}, ", texts)
            part.details["trial"] = np.where(texts == "", "", marked).astype(object)


def _join_details(
    parts: list[TableQuestions], files: list[StudyFile]
) -> dict[str, np.ndarray | None]:
    sizes = [part.size for part in parts]
    ones = np.broadcast_to(1.0, sum(sizes))
    weights = _join_weights(parts)
    margins = _join_role(parts, "margin", default=1.0)
    labels = np.array([file.label for file in files], dtype=object)
    return {
        "weights": ones if weights is None else weights,
        "margins": ones if margins is None else margins,
        "raters": _join_role(parts, "rater", default=""),
        "trials": _join_role(parts, "trial", default=0),
        "sides": _join_role(parts, "side", default=-1),
        "seconds": _join_role(parts, "seconds", default=np.nan),
        "purposes": _join_role(parts, "purpose", default=""),
        "lines": _join_role(parts, "line", default=0),
        "files": labels.repeat(sizes) if len(parts) > 1 else None,
    }


def _join_weights(parts: list[TableQuestions]) -> np.ndarray | None:
    counts = _join_role(parts, "weight", default=1.0)
    importances = _join_role(parts, "importance", default=np.nan)
    if importances is None:
        return counts
    weights = np.where(np.isnan(importances), 1.0 if counts is None else counts, importances)
    # Around a mean of 1 they are not all whole, unless they are all the same. So nothing takes
    # them for counts.
    return weights / weights[weights > 0].mean() if np.any(weights > 0) else weights


def _join_role(parts: list[TableQuestions], role: str, default: float | str) -> np.ndarray | None:
    """None if no part has it."""
    if not any(role in part.details for part in parts):
        return None
    values = [
        part.details[role] if role in part.details else np.full(part.size, default)
        for part in parts
    ]
    return _concatenated(values)


def _concatenated(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """A single array is not copied."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
