"""Cells that hold a list of items, or an item inside markup, as browser experiments write them."""

import ast
import json
import re
import shlex
import warnings
from typing import Any

from bs4 import BeautifulSoup, ParserRejectedMarkup

from poe.io.tables.table import as_text

MOST_CHOICES = 1000
_SCALAR = re.compile(r"""\b(?:np\.\w+|tensor)\(('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^()]*)\)""")
_ARRAY = re.compile(r"(?:array|tensor)\((\[.*\])[^\[\]]*\)", re.DOTALL)


def listed(text: str) -> list[Any] | None:
    """The entries of a list as JSON or Python writes it, or between semicolons or commas.

    It is None if the list is broken.
    """
    text = without_types(text)
    if not text.startswith(("[", "(")):
        return _separated(text)
    for parse in (json.loads, _as_numpy_prints, ast.literal_eval):
        try:
            with warnings.catch_warnings(action="ignore"):
                entries = list(parse(text))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        return entries if len(entries) <= MOST_CHOICES else None
    return None


def without_types(text: str) -> str:
    """NumPy and PyTorch print a list as ``[np.str_('a')]``, or as ``array(['a'], dtype='<U1')``."""
    if array := _ARRAY.fullmatch(text):
        return array[1]
    return _SCALAR.sub(r"\1", text) if text.startswith(("[", "(", "{")) else text


def _separated(text: str) -> list[str]:
    if text.startswith("<"):  # Markup may hold commas, so only one after a tag counts.
        pieces = [piece for piece in text.split(">,") if piece.strip()]
        return [piece.removesuffix(">") + ">" for piece in pieces]
    separator = ";" if ";" in text else ","
    return [piece for piece in text.split(separator) if piece.strip()]


def _as_numpy_prints(text: str) -> list[str]:
    """With no commas, so that Python would join its names into one."""
    if not re.fullmatch(r"""\[\s*(('[^']*'|"[^"]*"|\d+)(\s+|(?=\])))+\]""", text):
        raise ValueError(text)
    return shlex.split(text[1:-1])


def without_markup(cell: Any) -> str:
    """The files that some HTML shows, or else its words."""
    text = as_text(cell)
    if not (text.startswith("<") or "<img" in text) or ">" not in text:
        return text
    try:
        with warnings.catch_warnings(action="ignore"):
            page = BeautifulSoup(text, "html.parser")
    except ParserRejectedMarkup:
        return text
    files = [
        str(tag["src"]) for tag in page.find_all(("img", "audio", "video", "source"), src=True)
    ]
    return " ".join(dict.fromkeys(files)) or page.get_text(" ", strip=True) or text
