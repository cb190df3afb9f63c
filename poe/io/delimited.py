"""The rows of delimited text as columns, parsed a block to a thread."""

import io
import warnings
from collections.abc import Collection
from itertools import pairwise

import pandas as pd
from pandas.api.types import union_categoricals

from poe.support.jobs import run_chunks, thread_count

_BLOCK = 16_000_000  # Characters. Each block pays again for its distinct names, and for each of its columns.


def parse_rows(text: str, start: int, separator: str, width: int, names: Collection[int]) -> pd.DataFrame:
    """The rows from character ``start`` on. The columns in ``names`` keep their spelling, as categories.

    A ParserError counts the first of these rows as line 2.
    """
    # pandas may turn a column of categories into numbers, and so 007 into 7, unless one of them is a word.
    guard = separator.join("word" if place in names else "0" for place in range(width))

    def parse(span: tuple[int, int]) -> pd.DataFrame:
        content = f"{guard}\n{text[slice(*span)]}".encode()
        return pd.read_csv(
            io.BytesIO(content),
            sep=r"\s+" if separator == " " else separator,
            header=None,
            dtype=dict.fromkeys(names, "category"),
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=b" " in content and b'"' in content,  # Only quotes need it, and it is slow.
        ).iloc[1:]

    size = _BLOCK * (1 + width // 100)
    cuts = {text.find("\n", place) + 1 or len(text) for place in range(start + size, len(text), size)}
    spans = list(pairwise([start, *sorted(cuts - {len(text)}), len(text)]))
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        try:
            blocks = run_chunks(lambda number: parse(spans[number]), len(spans), thread_count(None))
        except pd.errors.ParserError:  # A cut fell inside quotes, or there is a fault whose row must be counted.
            blocks = [parse((start, len(text)))]
    if len(blocks) == 1:
        return blocks[0]
    # Joined as a frame, categories that differ between blocks would be spelt out row by row.
    named = pd.DataFrame({place: union_categoricals([block[place] for block in blocks]) for place in names}, copy=False)
    others = pd.concat([block.drop(columns=named.columns) for block in blocks], ignore_index=True)
    return pd.concat([named, others], axis=1).sort_index(axis=1)
