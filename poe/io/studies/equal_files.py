"""Files whose answers are all in others: copies, autosaves, merged files, or raters who agree."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import pandas as pd

from poe.io.studies.contents import Content, Overlap, Probes, has_changed, overlap_of
from poe.io.studies.merged_files import (
    Merging,
    are_other_sittings,
    is_plainly_part,
    merging_of,
)
from poe.io.tables.sources import ARCHIVES, plain_name
from poe.support.checks import listing

_FEWEST_TO_BE_A_COPY = 15  # Two people can well give the same few answers.
_MOST_COINCIDENCES = 0.01  # The number of pairs of equal raters that a study may expect.
_EASY_AGREEMENT = 0.9  # How often two people agree on easy questions.
_MOST_COMPARED = 20  # Files with which one is compared.
_MOST_MERGED = 5  # A merged file is looked for among so many of the largest.
_SAYS_COPY = re.compile(r"^copy of |( -)? copy( \d+| \(\d+\))?$")
# These only hint at a copy. A browser also numbers different files of one name.
_SAYS_VERSION = re.compile(r"[ _.-]+(autosave|backup|bak|copy|partial|sorted)[\d_-]*$")
_HINTS_AT_COPY = re.compile(rf" ?\(\d+\)$|{_SAYS_VERSION.pattern}")


class Copy(NamedTuple):
    """Files go by their positions in the study."""

    file: int
    original: int
    is_certain: bool


class EqualFiles(NamedTuple):
    copies: list[Copy]
    notes: list[str]


def find_copies(contents: Sequence[Content], labels: Sequence[str]) -> EqualFiles:
    """The files that add no answer to the others, unless people may well have agreed so."""
    study = _Study(contents, labels)
    copies: dict[int, Copy] = {}
    agreeing = []
    for outer, held in study.held_files().items():
        held = {inner: overlap for inner, overlap in held.items() if inner not in copies}
        parts = study.parts_of(outer, held)
        if parts and (not contents[outer].raters or all(contents[part].raters for part in parts)):
            copies[outer] = Copy(outer, parts[0], is_certain=True)
        elif parts:  # Only the merged file names the raters.
            copies |= {part: Copy(part, outer, is_certain=True) for part in parts}
        else:
            for inner, overlap in held.items():
                is_certain = study.is_certain_copy(inner, outer, overlap)
                if is_certain or study.is_likely_copy(inner, outer, overlap):
                    copies[inner] = Copy(inner, outer, is_certain)
                else:
                    agreeing.append([outer, inner])
    study.refuse_inexact_merging(copies)
    counted = {file for pair in agreeing if not copies.keys() & pair for file in pair}
    found = list(copies.values())
    return EqualFiles(found, _notes(found, sorted(counted), labels))


class _Study:
    """Its files, to be compared. An inner file is one whose answers are all in an outer one."""

    def __init__(self, contents: Sequence[Content], labels: Sequence[str]) -> None:
        self.contents = contents
        self.labels = labels
        self.names = np.array([_shared_name(label) for label in labels])
        self.sizes = np.array([len(content) for content in contents])
        # Sums do not depend on the order of the rows.
        self.sums = np.array([content.answers.sum() for content in contents])
        self.asked = Probes([content.questions for content in contents])
        self._agreements: dict[bytes, float | None] = {}

    def held_files(self) -> dict[int, dict[int, Overlap]]:
        """By outer file, from the smallest, its inner files."""
        contents = self.contents
        answered = Probes([content.answers for content in contents])
        # Of equal files, the last is kept. A copy tends to have the longer name.
        name_lengths = np.array([len(label) for label in self.labels])
        have_raters = np.array([bool(content.raters) for content in contents])
        order = np.lexsort([-np.arange(len(contents)), -name_lengths, have_raters, self.sizes])
        held: dict[int, dict[int, Overlap]] = defaultdict(dict)
        for rank, inner in enumerate(order.tolist()):
            if not self.sizes[inner]:
                continue
            later = order[:rank:-1]
            is_equal = self.sums[later] == self.sums[inner]
            may_hold = (self.sizes[later] > self.sizes[inner]) & (
                answered.shares(inner)[later] == 1
            )
            outers = later[is_equal | may_hold]
            outers = outers[np.argsort(self.names[outers] != self.names[inner], kind="stable")]
            raters = contents[inner].raters
            possible = [
                outer
                for outer in outers.tolist()
                if not have_raters[outer] or raters <= contents[outer].raters
            ]
            stem = plain_name(self.labels[inner]).stem
            for outer in possible[:_MOST_COMPARED]:
                if overlap := overlap_of(contents[inner], contents[outer], stem):
                    held[outer][inner] = overlap
        return {outer: held[outer] for outer in order.tolist() if outer in held}

    def parts_of(self, outer: int, held: dict[int, Overlap]) -> list[int]:
        """The files from which it was merged, if together they have just its answers."""
        smaller = [inner for inner in held if self.sizes[inner] < self.sizes[outer]]
        in_order = [inner for inner in smaller if held[inner].is_in_order]
        for parts in (smaller, in_order):
            if self.sums[parts].sum() == self.sums[outer]:
                whole = self.contents[outer]
                if not any(has_changed(self.contents[part], whole) for part in parts):
                    return sorted(parts)
        return []

    def is_certain_copy(self, inner: int, outer: int, overlap: Overlap) -> bool:
        is_same = overlap.is_in_order and self.sizes[inner] == self.sizes[outer]
        has_same_name = _name_one_file(self.labels[inner], self.labels[outer])
        return overlap.has_times or bool(is_same and has_same_name)

    def is_likely_copy(self, inner: int, outer: int, overlap: Overlap) -> bool:
        size = int(self.sizes[inner])
        is_named = _name_one_file(self.labels[inner], self.labels[outer], ignore_hints=True)
        is_whole_rater = overlap.is_by_rater and overlap.n_rows == size
        if not (is_named or is_whole_rater or size >= _FEWEST_TO_BE_A_COPY):
            return False
        if has_changed(self.contents[inner], self.contents[outer]):
            return False

        says_version = _SAYS_VERSION.search(_bare_path(self.labels[inner], ignore_hints=False)[-1])
        if is_named and says_version and overlap.is_in_order:
            return True

        got_list = self.asked.shares(inner) >= 0.5
        agreement = self._agreement(np.flatnonzero(got_list))
        if agreement is None:
            # Only a second order of the questions then suggests that several raters got them.
            is_one_list = got_list[self.sizes > 0].all()
            is_shuffled = is_one_list and not (overlap.is_in_order or is_named or is_whole_rater)
            agreement = _EASY_AGREEMENT if is_shuffled else 0.0
        if not overlap.is_in_order:  # A longer file may have had several tries at each question.
            agreement = 1 - (1 - agreement) ** (overlap.n_rows // size)
        # The fewer files are alike in name or in rater, the less their agreeing is chance.
        if self.names[inner] == self.names[outer]:
            got_list &= self.names == self.names[inner]
        n_alike = 2 if overlap.is_by_rater else int(got_list.sum())
        return math.comb(n_alike, 2) * agreement**size < _MOST_COINCIDENCES

    def refuse_inexact_merging(self, copies: dict[int, Copy]) -> None:
        """To count a changed merging doubles answers, and to prefer it to its parts loses some."""
        kept = [file for file in np.argsort(-self.sizes).tolist() if file not in copies]
        for whole in kept[:_MOST_MERGED]:
            files = self._possible_parts(whole, copies)
            if len(files) < 2:
                continue
            parts = {file: self.contents[file] for file in files}
            content = self.contents[whole]
            held = {
                file
                for file, part in parts.items()
                if is_plainly_part(part, content, plain_name(self.labels[file]).stem)
            }
            merging = merging_of(content, parts, held | copies.keys())
            if self._is_inexact(whole, merging, copies):
                named = listing([self.labels[part] for part in sorted(merging.n_taken)], 3)
                raise ValueError(
                    f"{self.labels[whole]} seems to be merged from {named}, but it does not have "
                    "just their answers. Give either it or them, and not both. If it holds other "
                    "raters or sessions, give every file a column that says so."
                )

    def _possible_parts(self, whole: int, copies: dict[int, Copy]) -> list[int]:
        """The smaller files that have some of its answers, from the likeliest."""
        content = self.contents[whole]
        distinct = pd.Index(np.unique(content.answers))
        shares = {}
        for file in np.flatnonzero((self.sizes > 0) & (self.sizes < self.sizes[whole])).tolist():
            part = self.contents[file]
            if file in copies and copies[file].original != whole:
                continue
            if _name_one_file(self.labels[file], self.labels[whole]):
                continue
            share = np.mean(distinct.get_indexer(pd.Index(part.answers)) >= 0)
            if share and not are_other_sittings(part, content) and not has_changed(part, content):
                shares[file] = share
        return sorted(shares, key=lambda file: (file not in copies, -shares[file]))

    def _is_inexact(self, whole: int, merging: Merging, copies: dict[int, Copy]) -> bool:
        """Whether the file was merged from others, and some answer would count twice or never."""
        parts = list(merging.n_taken)
        dropped = [part for part in parts if part in copies]
        lost = [part for part in dropped if merging.n_taken[part] < self.sizes[part]]
        if len(parts) < 2 or 2 * sum(merging.n_taken.values()) < self.sizes[whole]:
            return False
        if len(dropped) == len(parts):
            return not all(self._is_version(copies[part]) for part in lost)

        content = self.contents[whole]
        stems = {plain_name(self.labels[part]).stem for part in parts}
        if stems <= content.raters and not merging.n_unexplained:
            return True
        agreement = self._agreement(np.array(parts)) or _EASY_AGREEMENT
        disagreement = min(1 - agreement, 1 - _EASY_AGREEMENT)
        # Several answers to one question match those of other people more easily.
        n_tries = len(content) / len(np.unique(content.questions))
        return merging.chance(disagreement / min(n_tries, 2)) < _MOST_COINCIDENCES

    def _is_version(self, copy: Copy) -> bool:
        return copy.is_certain or self.names[copy.file] == self.names[copy.original]

    def _agreement(self, files: np.ndarray) -> float | None:
        """How often two of these files answer a question alike, judged by those that differ."""
        if files.tobytes() not in self._agreements:
            distinct = list({self.sums[file]: self.contents[file] for file in files}.values())
            shares = []
            for pair in pairwise(distinct[:_MOST_COMPARED]):
                shorter, longer = sorted(pair, key=len)
                is_shared = np.isin(shorter.questions, longer.questions)
                agrees = np.isin(shorter.answers[is_shared], longer.answers)
                if not agrees.all():
                    shares.append(agrees.mean())
            self._agreements[files.tobytes()] = float(np.mean(shares)) if shares else None
        return self._agreements[files.tobytes()]


def _notes(copies: list[Copy], agreeing: list[int], labels: Sequence[str]) -> list[str]:
    notes = []
    if copies:
        copied = listing([labels[copy.file] for copy in copies], 3)
        original = listing([labels[copies[0].original]])
        notes.append(f"not counted, as they repeat other files such as {original}: {copied}")
    if not all(copy.is_certain for copy in copies):
        notes.append("if those are different raters or sessions, add a column that says so")
    if agreeing:
        names = listing([labels[file] for file in agreeing])
        notes.append(f"all counted, although they hold the same answers, as people may: {names}")
    return notes


def _shared_name(label: str) -> str:
    return _bare_path(label, ignore_hints=True)[-1]


def _name_one_file(label: str, other: str, *, ignore_hints: bool = False) -> bool:
    """As do a.csv, old/a.csv.gz and all.zip/a copy.xlsx, but not p1/a.csv and p2/a.csv."""
    paths = [_bare_path(path, ignore_hints) for path in (label, other)]
    shorter, longer = sorted(paths, key=len)
    remaining = iter(longer)
    return shorter[-1] == longer[-1] and all(step in remaining for step in shorter)


def _bare_path(label: str, ignore_hints: bool) -> list[str]:
    """Its folders and its name, without endings and the marks that a copy gets."""
    *folders, name = map(plain_name, PurePath(label.casefold()).parts)
    steps = [folder.stem if folder.suffix in ARCHIVES else str(folder) for folder in folders]
    steps = [_SAYS_COPY.sub("", step) for step in [*steps, name.stem]]
    return [_HINTS_AT_COPY.sub("", step) for step in steps] if ignore_hints else steps
