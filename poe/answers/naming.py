"""An id is a name, never a position. This is the one rule for when two names are the same."""

import difflib
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from poe.compute.slices import by_slices, mapped
from poe.support.checks import listing

_WHOLE = re.compile(r"(-?\d+)\.0+")
_NUMBER = re.compile(r"(\d+(?:\.\d+)?)")
# It is searched for in names that each stand between two NULs.
_UNTIDY = re.compile(r"\0(?:[\s\0]|(?<=\s\0)|-?\d+\.0+\0)")
_CHUNK = 2_000_000  # Cells looked up at a time, so that a huge array is never copied whole.


def in_counting_order(name: str) -> tuple[list[Any], str]:
    """A key for sorting that puts s2 before s10."""
    # Splitting gives text and numbers in turn.
    parts: list[Any] = _NUMBER.split(name)
    parts[1::2] = map(float, parts[1::2])
    return parts, name


def orders_of(names: np.ndarray) -> list[np.ndarray]:
    """The orders that names suggest, as each one's place: counting order, and the one they have."""
    keys = [in_counting_order(str(name)) for name in names]
    order = sorted(range(len(keys)), key=keys.__getitem__)
    return [np.argsort(order), np.arange(len(names))]


def key(name: Any) -> str:
    """The text that a name is matched by: 12, 12.0, "12.0" and " 12" are one name, as are both
    spellings of é.
    """
    text = _tidy(name)
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else text


def is_missing(name: Any) -> bool:
    return not name.strip() if isinstance(name, str) else bool(pd.isna(name))


def as_array(names: Any) -> np.ndarray:
    """Names as an array of integers where they all are, and otherwise of the objects themselves."""
    if isinstance(names, np.ndarray) and names.dtype.kind in "iu":
        return names
    if not hasattr(names, "__array__"):
        names = list(names)
    values = np.asarray(names, dtype=object)
    kind = pd.api.types.infer_dtype(values.ravel(), skipna=False)
    if kind in ("integer", "floating", "mixed-integer-float"):
        numbers = values.astype(float)
        if np.all(np.abs(numbers) < 2**63) and np.all(numbers == np.floor(numbers)):
            return values.astype(np.int64)
    return values


def _encode_by_table(numbers: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Small whole numbers index a table, which is many times quicker than hashing them."""
    flat = numbers.reshape(-1)
    is_met = np.zeros(size, dtype=bool)
    by_slices(lambda part: is_met.put(part.astype(np.intp), True), flat)
    if is_met.all():
        codes = mapped(lambda part: part.astype(np.int32), flat)
    else:
        position = np.cumsum(is_met, dtype=np.int32) - np.int32(1)
        codes = mapped(lambda part: position[part], flat)
    return np.flatnonzero(is_met).astype(np.int64), codes.reshape(numbers.shape)


def encode(names: np.ndarray, items: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """The distinct names, in order, and each cell's position among them as int32.

    ``items`` fixes the list.
    """
    flat = names.reshape(-1)
    are_integers = flat.dtype.kind in "iu" and len(flat) > 0
    if items is None and are_integers and min(by_slices(np.min, flat)) >= 0:
        largest = int(max(by_slices(np.max, flat)))
        if largest < len(flat):
            return _encode_by_table(names, largest + 1)

    chunks = [slice(start, start + _CHUNK) for start in range(0, max(len(flat), 1), _CHUNK)]
    spellings = pd.unique(np.concatenate([pd.unique(flat[chunk]) for chunk in chunks]))
    if spellings.dtype == object and any(map(is_missing, spellings)):
        cell = next(cell for cell, name in enumerate(flat) if is_missing(name))
        row, *_ = np.unravel_index(cell, names.shape)
        raise ValueError(
            f"Row {row} (counting from 0) has {flat[cell]!r} where a name should be. "
            "Fill it in or remove it."
        )
    items = _in_order(spellings) if items is None else distinct(items)
    position = locate(spellings, items, "in `items`").astype(np.int32)
    index = pd.Index(spellings, dtype=spellings.dtype)
    codes = np.empty(len(flat), dtype=np.int32)
    for chunk in chunks:
        codes[chunk] = position[index.get_indexer(flat[chunk])]
    return items, codes.reshape(names.shape)


def encode_raters(raters: Any) -> tuple[np.ndarray, np.ndarray]:
    """As :func:`encode`. The answers that name no rater count as one rater's."""
    raters = as_array(raters)
    if raters.dtype == object:
        raters = np.where(raters == "", "(no name)", raters)
    return encode(raters)


def distinct(names: Any) -> np.ndarray:
    """A list of names, tidied, which may not hold one twice."""
    names = as_array(names)
    is_tidy = names.ndim == 1 and (names.dtype != object or _are_keys(names))
    if names.ndim != 1 or (not is_tidy and any(map(is_missing, names))):
        raise ValueError("The items must be a flat list of names, with none blank or missing.")
    twice = pd.Index(names if is_tidy else _keys(names), dtype=names.dtype).duplicated()
    if twice.any():
        repeated = listing(pd.unique(names[twice]))
        raise ValueError(
            f"Each item must be listed once, but these come again: {repeated}. "
            "Names are the same if they differ only as 1 and 1.0 do, or in the spaces around them."
        )
    return names.copy() if is_tidy else np.array([_tidy(name) for name in names], dtype=object)


def find(names: np.ndarray, among: np.ndarray) -> np.ndarray:
    """The position of each name in a list of distinct names, or -1."""
    if names is among:
        return np.arange(len(among))
    if object in (names.dtype, among.dtype):
        names = _keys(names.astype(object))
        among = _keys(among.astype(object))
    return pd.Index(among, dtype=among.dtype).get_indexer(names)


def locate(names: np.ndarray, among: np.ndarray, where: str, remedy: str = "") -> np.ndarray:
    """As :func:`find`, but an unknown name is an error, with a suggestion if it looks misspelt."""
    position = find(names, among)
    unknown = names[position < 0]
    if not len(unknown):
        return position
    message = f"Not {where}: {listing(unknown)}."
    similar = _spelt_like(unknown[0], among)
    if similar:
        message += f" For {listing(unknown[:1])}, did you mean {' or '.join(map(repr, similar))}?"
    if remedy:
        message += " " + remedy
    raise ValueError(message)


def _spelt_like(name: Any, among: np.ndarray) -> list[Any]:
    by_folded_key = {key(other).casefold(): other for other in among[:50_000].tolist()}
    close = difflib.get_close_matches(key(name).casefold(), by_folded_key, n=3, cutoff=0.7)
    return [by_folded_key[text] for text in close]


def _tidy(name: Any) -> str:
    if isinstance(name, float | np.floating) and float(name).is_integer():
        name = int(name)
    return unicodedata.normalize("NFC", str(name)).replace("\N{NO-BREAK SPACE}", " ").strip()


def _keys(names: np.ndarray) -> np.ndarray:
    if names.dtype != object or _are_keys(names):
        return names
    return np.array([key(name) for name in names], dtype=object)


def _are_keys(names: np.ndarray) -> bool:
    """Whether all are text that :func:`key` would leave as it is.

    This is far quicker than calling it.
    """
    if set(map(type, names)) != {str}:
        return False
    text = "\0".join(["", *names, ""])
    return (
        unicodedata.is_normalized("NFC", text)
        and "\N{NO-BREAK SPACE}" not in text
        and not _UNTIDY.search(text)
    )


def _in_order(spellings: Iterable[Any] | np.ndarray) -> np.ndarray:
    """One spelling of each name: numbers first, by value, then the rest as text."""
    if isinstance(spellings, np.ndarray) and spellings.dtype != object:
        return np.sort(spellings).astype(np.int64)
    chosen: dict[str, str] = {}
    for name in spellings:
        matched = key(name)
        tidy = _tidy(name)
        # A name that is spelt in two ways goes by its key.
        chosen[matched] = tidy if chosen.get(matched, tidy) == tidy else matched
    names = np.array(sorted(chosen.values()), dtype=object)
    return names[np.argsort(pd.to_numeric(names, errors="coerce").astype(float), kind="stable")]
