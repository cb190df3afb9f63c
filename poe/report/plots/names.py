"""Which items to name first, and names that are short enough to draw."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from poe.support.text import harmless

_ENDING = re.compile(r"\.[A-Za-z]\w{1,3}$")
_WORD, _LAST_WORD = re.compile(r"[^\s_./\\-]+"), re.compile(r"[^\s_./\\-]*$")
_GAP = re.compile(r"[\s_./\\-]*…[\s_./\\…-]*")


def naming_order(points: np.ndarray, n_answers: np.ndarray | None = None) -> np.ndarray:
    """The places of the items. Outliers, which give the axes their meaning, take turns with the most asked about."""
    rank = np.argsort(
        np.argsort(-np.linalg.norm(points - points.mean(axis=0), axis=1), kind="stable")
    )
    if n_answers is not None:
        is_well_known = n_answers > 2 * np.median(n_answers)
        by_answers = np.argsort(np.argsort(-n_answers, kind="stable"))
        rank = np.where(is_well_known, np.minimum(rank, by_answers), rank)
    return np.argsort(rank, kind="stable")


def short_names(names: Iterable[Any], most: int = 28) -> list[str]:
    """At most ``most`` characters each. What names share goes first, and different names always stay different."""
    given = [str(name) for name in names]
    distinct = list(dict.fromkeys(given))
    texts = [harmless(" ".join(name.split())) for name in distinct]
    if len(set(texts)) > 1:
        texts = _without_folder_and_ending(texts)
        if max(map(len, texts)) > most:
            texts = _without_shared_words(texts)
    short = dict(zip(distinct, _numbered_apart(_cut_apart(texts, most), most)))
    return [short[name] for name in given]


def shortened(name: Any, most: int = 28) -> str:
    """One name, with its end cut off if it is long."""
    text = harmless(" ".join(str(name).split()))
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _without_folder_and_ending(texts: list[str]) -> list[str]:
    shared = _shared_start(texts)
    start = max(shared.rfind("/"), shared.rfind("\\")) + 1
    ending = _ENDING.search(_shared_end(texts))
    cut = [text[start : len(text) - len(ending[0]) if ending else None] for text in texts]
    # Fractions such as 1/2 and 1/4 share a "folder" too.
    return cut if all(cut) and (ending or start > 3) else texts


def _without_shared_words(texts: list[str]) -> list[str]:
    """Each run of words that all the names have, wherever it stands, becomes an ellipsis."""
    shared = set.intersection(*(set(_WORD.findall(text)) for text in texts))
    cut = [
        _GAP.sub("…", _WORD.sub(lambda word: "…" if word[0] in shared else word[0], text))
        for text in texts
    ]
    return cut if len(set(cut)) == len(set(texts)) and "…" not in cut else texts


def _numbered_apart(texts: list[str], most: int) -> list[str]:
    """The last resort, for names that differ only in their spaces, or in too many places to show."""
    taken, result = set(texts), dict[str, None]()
    for text in texts:
        number, label = 1, text
        while label in result or (number > 1 and label in taken):
            ending = f" ({(number := number + 1)})"
            label = shortened(text, most - len(ending)) + ending
        result[label] = None
    return list(result)


def _cut_apart(texts: list[str], most: int) -> list[str]:
    """Where cutting would make names the same, cut out what those share instead."""
    cut, alike = [shortened(text, most) for text in texts], defaultdict(list)
    for place, text in enumerate(cut):
        alike[text].append(place)
    for places in alike.values():
        kin = [texts[place] for place in places]
        if len(set(kin)) > 1:
            shared, head = _shared_start(kin), kin[0][: most // 3]
            word_start = len(_LAST_WORD.sub("", shared))
            start = word_start if len(shared) - word_start < most // 3 else len(shared)
            room = most - len(head) - 1
            tails = [text[start:] for text in kin]
            for place, tail in zip(
                places, _cut_apart(tails, room) if room > 4 else [tail[-room:] for tail in tails]
            ):
                cut[place] = f"{head}…{tail}"
    return cut


def _shared_end(texts: list[str]) -> str:
    return _shared_start([text[::-1] for text in texts])[::-1]


def _shared_start(texts: list[str]) -> str:
    return os.path.commonprefix(texts)  # noqa: RUF071 (these are names, to be compared letter by letter)
