"""Files that hold the same answers: copies of one file, or raters who agree throughout."""

import hashlib
import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from poe.answers.naming import key
from poe.io.studies.layouts import Plan
from poe.io.studies.questions import TableQuestions
from poe.io.tables.sources import ARCHIVES, plain_name
from poe.io.tables.table import TOP, Table, as_text
from poe.support.checks import listing

_FEWEST_TO_BE_A_COPY = 15  # Two people can well give the same few answers.
_MOST_COINCIDENCES = 0.01  # The number of pairs of equal raters that a study may expect.
_MOST_COMPARED = 20  # Files with the same answers, with each of which a further one is compared.
_SAYS_COPY = re.compile(r"^copy of |( -)? copy( \d+| \(\d+\))?$")
_NUMBERED = re.compile(r" ?\(\d+\)$")  # A browser also numbers different files of one name so.
_COMPARED_ROLES = ("rater", "weight", "importance", "margin", "seconds")

Part: TypeAlias = TableQuestions | pd.DataFrame  # The questions or the ratings of one file.


class Copy(NamedTuple):
    """Files go by their positions in the study."""

    file: int
    original: int
    is_certain: bool


class EqualFiles(NamedTuple):
    copies: list[Copy]
    notes: list[str]


class _Content(NamedTuple):
    """What was read from a file, whatever its format."""

    questions: bytes  # A digest of them, in order.
    answers: np.ndarray  # A hash of each.
    details: bytes  # A digest of its raters, weights and times.
    has_raters: bool
    has_times: bool


def other_columns(table: Table, plan: Plan) -> frozenset[int]:
    """A hash of the top of each column that is not read, where a date or a code may stand."""
    used = plan.used_columns
    places = [place for place, title in enumerate(table.header or []) if title]
    places = [place for place in places if place not in used and place < table.width]
    tops = table.cells.iloc[:TOP].to_numpy(object)[:, places].T
    return frozenset(hash(tuple(key(as_text(cell)) for cell in top)) for top in tops)


def find_copies(
    parts: Sequence[Part], labels: Sequence[str], others: Sequence[frozenset[int]]
) -> EqualFiles:
    """Each file has a part, a label and its ``other_columns``."""
    if len(parts) < 2:
        return EqualFiles([], [])
    contents = [_content(part) for part in parts]
    by_questions = defaultdict(list)
    # A copy tends to have the longer name, so the original comes first.
    for file in sorted(range(len(parts)), key=lambda file: len(labels[file])):
        if len(contents[file].answers):
            by_questions[contents[file].questions].append(file)

    copies = []
    agreeing = []
    for files in by_questions.values():
        chance = _chance_of_agreeing([contents[file].answers for file in files])
        n_by_name = Counter(_shared_name(labels[file]) for file in files)
        n_by_details = Counter(contents[file].details for file in files)
        originals: dict[bytes, list[int]] = defaultdict(list)
        for file in files:
            content = contents[file]
            equals = originals[_digest(content.answers) + content.details]
            name = _shared_name(labels[file])
            is_telling = content.has_raters or len(content.answers) >= _FEWEST_TO_BE_A_COPY
            for original in equals[:_MOST_COMPARED]:
                pair = labels[file], labels[original]
                is_certain = content.has_times or _name_one_file(*pair)
                is_suspect = is_telling or _name_one_file(*pair, ignore_numbers=True)
                # The fewer files are alike in name or in rater, the less their agreeing is chance.
                n_alike = n_by_details[content.details]
                if name == _shared_name(labels[original]):
                    n_alike = min(n_alike, n_by_name[name])
                is_likely = is_suspect and math.comb(n_alike, 2) * chance < _MOST_COINCIDENCES
                # A copy may have gained or lost a column, but no column of it has changed.
                has_changed = others[file] - others[original] and others[original] - others[file]
                if is_certain or (is_likely and not has_changed):
                    copies.append(Copy(file, original, is_certain))
                    break
            else:
                equals.append(file)
        agreeing += [file for equals in originals.values() if len(equals) > 1 for file in equals]
    return EqualFiles(copies, _notes(copies, agreeing, labels))


def _notes(copies: list[Copy], agreeing: list[int], labels: Sequence[str]) -> list[str]:
    notes = []
    if copies:
        copied = listing([labels[copy.file] for copy in copies], 3)
        original = listing([labels[copies[0].original]])
        notes.append(f"not counted, as they are copies (the first of {original}): {copied}")
    if not all(copy.is_certain for copy in copies):
        notes.append("if those are different raters or sessions, add a column that says so")
    if agreeing:
        names = listing([labels[file] for file in agreeing])
        notes.append(f"all counted, although they hold the same answers, as people may: {names}")
    return notes


def _chance_of_agreeing(answers: list[np.ndarray]) -> float:
    """That two raters agree on all of one list of questions, judged by the files that differ.

    If none does, nothing shows that several raters got this list.
    """
    distinct = np.array(list({_digest(hashes): hashes for hashes in answers}.values()))
    n_files, n_questions = distinct.shape
    if n_files < 2:
        return 0.0
    return float(np.mean(distinct[1:] == distinct[:-1]) ** n_questions)


def _shared_name(label: str) -> str:
    return _bare_path(label, ignore_numbers=True)[-1]


def _name_one_file(label: str, other: str, *, ignore_numbers: bool = False) -> bool:
    """As do a.csv, old/a.csv.gz and all.zip/a copy.xlsx, but not p1/a.csv and p2/a.csv."""
    paths = [_bare_path(path, ignore_numbers) for path in (label, other)]
    shorter, longer = sorted(paths, key=len)
    remaining = iter(longer)
    return shorter[-1] == longer[-1] and all(step in remaining for step in shorter)


def _bare_path(label: str, ignore_numbers: bool) -> list[str]:
    """Its folders and its name, without endings and the marks that a copy gets."""
    *folders, name = map(plain_name, PurePath(label.casefold()).parts)
    steps = [folder.stem if folder.suffix in ARCHIVES else str(folder) for folder in folders]
    steps = [_SAYS_COPY.sub("", step) for step in [*steps, name.stem]]
    return [_NUMBERED.sub("", step) for step in steps] if ignore_numbers else steps


def _content(part: Part) -> _Content:
    if isinstance(part, pd.DataFrame):
        questions = pd.util.hash_pandas_object(part[["first", "second"]], index=False).to_numpy()
        answers = _hashes(part["rating"].to_numpy(float))
        details = {"rater": part["rater"].to_numpy(object)} if "rater" in part else {}
    else:
        questions, answers = _questions_and_answers(part)
        details = {role: part.details[role] for role in _COMPARED_ROLES if role in part.details}
    times = details.get("seconds", np.zeros(0))
    return _Content(
        questions=_digest(questions),
        answers=answers,
        details=b"".join(_digest(_hashes(values)) for values in details.values()),
        has_raters="rater" in details and any(details["rater"]),
        has_times=len(np.unique(times[np.isfinite(times)])) > 1,
    )


def _questions_and_answers(part: TableQuestions) -> tuple[np.ndarray, np.ndarray]:
    """A hash of each. A question is the items shown, and its answer the order that they got."""
    names = _hashes(part.names)
    questions = np.zeros(part.size, dtype=np.uint64)
    answers = np.zeros(part.size, dtype=np.uint64)
    for block, positions in part.asked:
        ranks = _hashes(block.ranks[0]) * np.arange(1, block.ranks.shape[1] + 1, dtype=np.uint64)
        answers[positions] = ranks.sum()
        for items in block.shown.T:
            questions[positions] += names[items]
            answers[positions] = _hashes(answers[positions] ^ names[items])
    return questions, answers


def _hashes(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f":  # A spreadsheet does not save the last digits.
        values = np.nan_to_num(values, nan=-np.inf).clip(-1e38, 1e38).astype(np.float32)
    return pd.util.hash_array(values)


def _digest(hashes: np.ndarray) -> bytes:
    return hashlib.sha256(hashes.tobytes()).digest()
