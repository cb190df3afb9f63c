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


def listed(text: str) -> list[Any] | None:
    """The entries of a list as JSON or Python writes it, or between semicolons or commas. None if it is broken."""
    if not text.startswith(("[", "(")):
        separator = ">," if text.startswith("<") else ";" if ";" in text else ","
        parts = text.split(separator)
        return [
            part + ">" * (separator == ">," and not part.endswith(">"))
            for part in parts
            if part.strip()
        ]
    for parse in (json.loads, _as_numpy_prints, ast.literal_eval):
        try:
            with warnings.catch_warnings(action="ignore"):
                entries = list(parse(text))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        return entries if len(entries) <= MOST_CHOICES else None
    return None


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
