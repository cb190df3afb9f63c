"""The physical level of each stimulus in a series."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from poe.answers import naming
from poe.answers.comparisons import Comparisons
from poe.answers.coverage import appearances
from poe.answers.series import are_apart
from poe.support.advice import advice
from poe.support.checks import counted, listing


def physical_levels(answers: Comparisons, given: Any) -> np.ndarray:
    """A number for each of ``answers.items``. It may be NaN for one that no answer names."""
    if given is None:
        return _from_ids(answers)
    series = pd.Series(given)
    values = _as_numbers(series)
    named = appearances(answers) > 0
    levels = np.full(len(answers.items), np.nan)
    if isinstance(given, Mapping | pd.Series):
        names = naming.distinct(series.index)
        levels[named] = values[naming.locate(answers.items[named], names, "among the levels")]
    elif len(values) == len(levels):
        levels[np.argsort(_from_ids(answers))] = values
    else:
        raise ValueError(
            f"There are {counted(values, 'level')} for {counted(levels, 'item')}. "
            "Give one for each, or give them by item."
        )
    is_shared = pd.Series(levels[named]).duplicated(keep=False).to_numpy()
    if is_shared.any():
        sharing = listing(answers.items[named][is_shared])
        raise ValueError(f"Each stimulus needs a level of its own, but {sharing} share.")
    return levels


def overlapping_share(answers: Comparisons, place: np.ndarray) -> float:
    """The share of the rows whose two pairs overlap, if the items stand in these places."""
    pairs = place[answers.quadruplets].reshape(-1, 2, 2)
    return 1 - float(np.average(are_apart(pairs), weights=answers.weights))


def _as_numbers(levels: pd.Series) -> np.ndarray:
    values = pd.to_numeric(levels, errors="coerce").to_numpy(float)
    others = levels[~np.isfinite(values)].tolist()
    if others:
        raise ValueError(f"The levels must be numbers, but they include {listing(others)}.")
    return values


def _from_ids(answers: Comparisons) -> np.ndarray:
    """Numeric ids are their own levels.

    Others count from 1, in the file's order or in one that the design fits.
    """
    numbers = pd.to_numeric(answers.items, errors="coerce").astype(float)
    are_numbers = np.isfinite(numbers).all() and len(np.unique(numbers)) == len(numbers)
    if answers.levels is not None:
        rises = are_numbers and np.all(np.diff(numbers[np.argsort(answers.levels)]) > 0)
        return numbers if rises else answers.levels.argsort().argsort() + 1.0
    if are_numbers:
        return numbers
    for place in naming.orders_of(answers.items):
        if not overlapping_share(answers, place):
            return place + 1.0
    raise ValueError(
        "The physical order of the stimuli cannot be told from names such as "
        f"{listing(answers.items, 3)}. Give each one's level with " + advice("{levels=}.")
    )
