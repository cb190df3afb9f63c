"""The physical level of each stimulus in a series."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from poe.answers import naming
from poe.answers.comparisons import Comparisons
from poe.answers.coverage import appearances
from poe.answers.series import are_apart
from poe.support.advice import worded
from poe.support.checks import counted, listing


def physical_levels(answers: Comparisons, given: Any) -> np.ndarray:
    """A number for each of ``answers.items``. It may be NaN for one that no answer names."""
    if given is None:
        return _from_ids(answers)
    named, levels = appearances(answers) > 0, np.full(len(answers.items), np.nan)
    by_item = isinstance(given, Mapping | pd.Series)
    given = pd.Series(given)
    values = pd.to_numeric(given, errors="coerce").to_numpy(float)
    if not np.isfinite(values).all():
        raise ValueError(
            f"The levels must be numbers, but they include {listing(given[~np.isfinite(values)].tolist())}."
        )
    if by_item:
        levels[named] = values[
            naming.locate(answers.items[named], naming.distinct(given.index), "among the levels")
        ]
    elif len(values) == len(levels):
        levels[np.argsort(_from_ids(answers))] = values
    else:
        raise ValueError(
            f"There are {counted(values, 'level')} for {counted(levels, 'item')}. "
            "Give one for each, or give them by item."
        )
    if (twice := pd.Series(levels[named]).duplicated(keep=False).to_numpy()).any():
        raise ValueError(
            f"Each stimulus needs a level of its own, but {listing(answers.items[named][twice])} share."
        )
    return levels


def overlapping_share(answers: Comparisons, place: np.ndarray) -> float:
    """The share of the rows whose two pairs overlap, if the items stand in these places."""
    return 1 - float(
        np.average(are_apart(place[answers.quadruplets].reshape(-1, 2, 2)), weights=answers.weights)
    )


def _from_ids(answers: Comparisons) -> np.ndarray:
    """Numeric ids are their own levels. Others count from 1, in the file's order or in one that the design fits."""
    numbers = pd.to_numeric(answers.items, errors="coerce").astype(float)
    are_numbers = np.isfinite(numbers).all() and len(np.unique(numbers)) == len(numbers)
    if answers.levels is not None:
        rises = are_numbers and np.all(np.diff(numbers[np.argsort(answers.levels)]) > 0)
        return numbers if rises else answers.levels.argsort().argsort() + 1.0
    if are_numbers:
        return numbers
    by_number = sorted(
        range(len(numbers)), key=lambda place: naming.in_counting_order(str(answers.items[place]))
    )
    for place in (np.argsort(by_number), np.arange(len(numbers))):
        if not overlapping_share(answers, place):
            return place + 1.0
    raise ValueError(
        f"The physical order of the stimuli cannot be told from names such as {listing(answers.items, 3)}. "
        "Give each one's level with " + worded("levels= (--levels FILE).", "--levels FILE.")
    )
