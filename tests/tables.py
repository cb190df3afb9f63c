"""Small studies as files, and the rows that are read from them."""

import io
import re
import shlex

import numpy as np
import openpyxl
import pandas as pd
import pytest

import poe
from poe.cli.options import _parsed


def rows_of(answers):
    names = (
        np.asarray(answers).astype(str).tolist()
        if isinstance(answers, poe.Comparisons)
        else answers
    )
    return sorted((*sorted(row[:2]), *sorted(row[2:])) for row in names)


def triplets(*words):
    return rows_of([[word[0], word[1], word[0], word[2]] for word in words])


def suggested(source):
    """The options of every reading that a refusal offers."""
    with pytest.raises(ValueError, match="not a known layout") as refusal:
        poe.read_comparisons(source)
    ways = []
    for line in re.findall(r"(?m)^  (--kind .*)$", str(refusal.value)):
        words = shlex.split(line.replace("--coding=", "--coding "))
        options = {
            name: _parsed(f"--{name}", words[words.index(f"--{name}") + 1])
            for name in ("columns", "coding")
            if f"--{name}" in words
        }
        options |= (
            {"header": "--header" in words} if {"--header", "--no-header"} & set(words) else {}
        )
        ways.append(options | {"kind": words[1], "differs_more": "--differs-more" in words})
    return ways


def study(size=60, n_items=9):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        [rng.choice(n_items, 3, replace=False) + 1 for _ in range(size)], columns=list("pqr")
    )


def workbook(rows, change=lambda sheet: None):
    book = openpyxl.Workbook()
    for row in [("rater", "anchor", "closer", "farther"), *rows]:
        book.active.append(row)
    change(book.active)
    book.save(file := io.BytesIO())
    return file.getvalue()


def with_clickers(frame, rng):
    """Add a rater who clicks at random, and one who always clicks left, to a table in NEXT's layout."""
    swap = rng.random(len(frame)) < 0.5
    shown = frame.assign(
        Left=frame.Left.where(swap, frame.Right), Right=frame.Right.where(swap, frame.Left)
    )
    random, left = (shown.sample(150, random_state=seed) for seed in (1, 2))
    random = random.assign(
        **{
            "Participant.ID": "random",
            "Answer": np.where(rng.random(150) < 0.5, random.Left, random.Right),
        }
    )
    return pd.concat(
        [frame, random, left.assign(**{"Participant.ID": "left", "Answer": left.Left})]
    )
