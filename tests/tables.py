"""Small studies as files, and the rows that are read from them."""

import ast
import io
import re
import shlex

import numpy as np
import openpyxl
import pandas as pd
import pytest

import poe
from poe.cli.advice import in_flags
from poe.cli.options import _parsed


def rows_of(answers):
    if isinstance(answers, poe.Comparisons):
        answers = np.asarray(answers).astype(str).tolist()
    return sorted((*sorted(row[:2]), *sorted(row[2:])) for row in answers)


def triplets(*words):
    return rows_of([[word[0], word[1], word[0], word[2]] for word in words])


def suggested(source):
    """The options of every reading that a refusal offers, which both its wordings must agree on."""
    with pytest.raises(ValueError, match="not a known layout") as refusal:
        poe.read_comparisons(source)
    message = str(refusal.value)
    assert not re.search(r"--[a-z]", message)
    in_python = re.findall(r"(?m)^  (kind=.*)$", message)
    in_command = re.findall(r"(?m)^  (--kind .*)$", in_flags(message, "fit"))
    readings = [_from_keywords(line) for line in in_python]
    assert readings == [_from_flags(line) for line in in_command]
    return readings


def _from_keywords(line):
    call = ast.parse(f"read({line})", mode="eval").body
    return {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}


def _from_flags(line):
    words = shlex.split(line.replace("--coding=", "--coding "))
    options = {"kind": words[1]}
    for name in ("columns", "coding"):
        flag = f"--{name}"
        if flag in words:
            options[name] = _parsed(flag, words[words.index(flag) + 1])
    if "--header" in words or "--no-header" in words:
        options["header"] = "--header" in words
    if "--differs-more" in words:
        options["differs_more"] = True
    return options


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
    """Add a rater who clicks at random, and one who always clicks left, to a table from NEXT."""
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
