"""Which items to name first, and names that are short enough to draw."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from poe.support.text import harmless

_ENDING = re.compile(r"\.[A-Za-z]\w{1,3}$")
_WORD = re.compile(r"[^\s_./\\-]+")
_LAST_WORD = re.compile(r"[^\s_./\\-]*$")
# One or more ellipses, with the separators around them.
_GAP = re.compile(r"[\s_./\\-]*…[\s_./\\…-]*")


def naming_order(points: np.ndarray, n_answers: np.ndarray | None = None) -> np.ndarray:
    """The positions of the items, in the order in which to name them.

    Outliers, which give the axes their meaning, take turns with the most asked about.
    """
    from_centre = np.linalg.norm(points - points.mean(axis=0), axis=1)
    ranks = _ranks_from_largest(from_centre)
    if n_answers is not None:
        is_well_known = n_answers > 2 * np.median(n_answers)
        better_ranks = np.minimum(ranks, _ranks_from_largest(n_answers))
        ranks = np.where(is_well_known, better_ranks, ranks)
    return np.argsort(ranks, kind="stable")


def short_names(names: Iterable[Any], most: int = 28) -> list[str]:
    """Names of at most ``most`` characters.

    What names share is cut first, and different names always stay different.
    """
    full_names = [str(name) for name in names]
    distinct = list(dict.fromkeys(full_names))
    texts = [_on_one_line(name) for name in distinct]
    if len(set(texts)) > 1:
        texts = _without_folder_and_ending(texts)
        if max(map(len, texts)) > most:
            texts = _without_shared_words(texts)
    texts = _cut_apart(texts, most)
    texts = _numbered_apart(texts, most)
    short = dict(zip(distinct, texts))
    return [short[name] for name in full_names]


def shortened(name: Any, most: int = 28) -> str:
    """One name, with its end cut off if it is long."""
    text = _on_one_line(str(name))
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _ranks_from_largest(values: np.ndarray) -> np.ndarray:
    return np.argsort(np.argsort(-values, kind="stable"))


def _on_one_line(name: str) -> str:
    return harmless(" ".join(name.split()))


def _without_folder_and_ending(texts: list[str]) -> list[str]:
    shared = _shared_start(texts)
    folder_length = max(shared.rfind("/"), shared.rfind("\\")) + 1
    match = _ENDING.search(_shared_end(texts))
    ending = match.group() if match else ""
    # Fractions such as 1/2 and 1/4 share a short "folder" too.
    are_files = bool(ending) or folder_length > 3
    stems = [text[folder_length : len(text) - len(ending)] for text in texts]
    return stems if are_files and all(stems) else texts


def _without_shared_words(texts: list[str]) -> list[str]:
    """Each run of words that all the names have, wherever it stands, becomes an ellipsis."""
    words = [set(_WORD.findall(text)) for text in texts]
    shared = set.intersection(*words)

    def unless_shared(word: re.Match[str]) -> str:
        return "…" if word.group() in shared else word.group()

    cut = [_WORD.sub(unless_shared, text) for text in texts]
    cut = [_GAP.sub("…", text) for text in cut]
    stay_different = len(set(cut)) == len(set(texts))
    return cut if stay_different and "…" not in cut else texts


def _numbered_apart(texts: list[str], most: int) -> list[str]:
    """The last resort, for names that differ only in spaces, or in too many places to show."""
    reserved = set(texts)
    used: set[str] = set()
    labels = []
    for text in texts:
        label = text
        number = 1
        while label in used or (number > 1 and label in reserved):
            number += 1
            ending = f" ({number})"
            label = shortened(text, most - len(ending)) + ending
        used.add(label)
        labels.append(label)
    return labels


def _cut_apart(texts: list[str], most: int) -> list[str]:
    """Cut off the ends. Where that would make names the same, cut out what those share instead."""
    cut = [shortened(text, most) for text in texts]
    positions_by_cut = defaultdict(list)
    for position, text in enumerate(cut):
        positions_by_cut[text].append(position)

    for positions in positions_by_cut.values():
        alike = [texts[position] for position in positions]
        if len(set(alike)) > 1:
            for position, text in zip(positions, _without_middle(alike, most)):
                cut[position] = text
    return cut


def _without_middle(texts: list[str], most: int) -> list[str]:
    """For names that start alike: a short head, an ellipsis, and the part where they differ."""
    head = texts[0][: most // 3]
    shared = _shared_start(texts)
    # A tail starts with the whole of the word that differs, unless that is long.
    word_start = len(_LAST_WORD.sub("", shared))
    is_short_word = len(shared) - word_start < most // 3
    tail_start = word_start if is_short_word else len(shared)

    room = most - len(head) - 1
    tails = [text[tail_start:] for text in texts]
    tails = _cut_apart(tails, room) if room > 4 else [tail[-room:] for tail in tails]
    return [f"{head}…{tail}" for tail in tails]


def _shared_end(texts: list[str]) -> str:
    return _shared_start([text[::-1] for text in texts])[::-1]


def _shared_start(texts: list[str]) -> str:
    # These are names and not paths, so they are compared letter by letter.
    return os.path.commonprefix(texts)  # noqa: RUF071
