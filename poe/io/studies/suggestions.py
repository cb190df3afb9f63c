"""What to say of a table whose layout is unknown.

That is a reading or two that were tried and hold up, or else just what the table holds. A wrong
suggestion does more harm than none, since people follow it.
"""

import logging
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from poe.answers.comparisons import Comparisons
from poe.direct.search import FIXED, Search, first_alpha
from poe.fitting.held_out import NO_WORSE, shows_structure
from poe.io.studies.catalogue import LACKING
from poe.io.studies.columns import Columns
from poe.io.studies.guesses import possible_readings
from poe.io.studies.planning import LayoutOptions
from poe.io.studies.wording import first_answers, joined
from poe.io.tables.table import Table
from poe.likelihood.objective import Setting
from poe.support.advice import advice, worded
from poe.support.checks import DataWarning, counted, listing

log = logging.getLogger(__name__)
Reader = Callable[[pd.DataFrame, LayoutOptions], Comparisons]
_MOST_OFFERED = 2  # Readings.
_MOST_SHOWN = 20  # Columns.
_MOST_ROWS = 20_000
# For a lack of structure to mean something, it takes so many questions in all and for each item.
_ENOUGH_QUESTIONS = 100
_ENOUGH_EACH = 5
_DIMENSION = 4


class _TriedReading(NamedTuple):
    options: LayoutOptions
    answers: Comparisons
    accuracy: float  # On held-out rows.
    error: float  # The standard error of that.

    @property
    def has_structure(self) -> bool:
        return shows_structure(self.accuracy, self.error)

    @property
    def has_enough_answers(self) -> bool:
        enough = max(_ENOUGH_QUESTIONS, _ENOUGH_EACH * len(self.answers.items))
        return self.answers.n_questions >= enough

    def is_as_good_as(self, best: "_TriedReading") -> bool:
        return bool(best.accuracy - self.accuracy <= NO_WORSE * np.hypot(best.error, self.error))


def unknown_layout(table: Table, read: Reader) -> str:
    """The message. ``read`` must warn only of what casts doubt on a reading."""
    log.info("Trying some readings of %s", table.label)
    tried = _try_readings(table, read)
    offered = _those_that_hold(tried)
    start = f"{table.label} is not a known layout. "
    if not 1 <= len(offered) <= _MOST_OFFERED:
        return start + _describe_columns(table)

    lines = ["This reading fits it:" if len(offered) == 1 else "These readings fit it:"]
    were_tested = any(reading.has_structure for reading in tried)
    for reading in offered:
        if were_tested:
            evidence = f"A map predicts {reading.accuracy:.0%} of held-out comparisons."
        else:
            evidence = "There are too few to test."
        lines.append("  " + _as_advice(reading.options))
        lines.append(f"      {first_answers(reading.answers).lstrip()} {evidence}")
    lines.append("Check that against what you asked.")
    return start + joined("\n", lines)


def _try_readings(table: Table, read: Reader) -> list[_TriedReading]:
    """Those that give neither an error nor a warning."""
    titles = table.header or range(table.width)
    frame = table.cells[:_MOST_ROWS].set_axis(titles, axis=1).reset_index(drop=True)
    tried = []
    for options in possible_readings(Columns(table)):
        with warnings.catch_warnings(record=True, action="always", category=DataWarning) as caught:
            try:
                answers = read(frame, replace(options, is_guess=True))
            except ValueError:
                continue
        if not any(warning.category is DataWarning for warning in caught):
            accuracy, error = _held_out_accuracy(answers)
            tried.append(_TriedReading(options, answers, accuracy, error))
    return tried


def _those_that_hold(tried: list[_TriedReading]) -> list[_TriedReading]:
    """The readings that predict their own held-out answers best, or all if that cannot be told."""
    with_structure = [reading for reading in tried if reading.has_structure]
    if with_structure:
        best = max(with_structure, key=lambda reading: reading.accuracy)
        rivals = [reading for reading in tried if reading.is_as_good_as(best)]
        return sorted(rivals, key=lambda reading: -reading.accuracy)
    if any(reading.has_enough_answers for reading in tried):
        return []
    return tried


def _held_out_accuracy(answers: Comparisons) -> tuple[float, float]:
    """By row, from one quick fit to each fold, with its standard error.

    It is chance if too few can be held out.
    """
    questions = answers.questions
    n_items = len(answers.items)
    search = Search.open(questions, n_items, "logistic", FIXED, None, np.random.default_rng(0), 1)
    setting = Setting(min(_DIMENSION, n_items - 1), 4 * first_alpha(questions, n_items))
    return search.first(setting).row_accuracy() if search else (0.5, 0.0)


def _as_advice(options: LayoutOptions) -> str:
    """Ready to paste, into a call or onto the command line."""
    mentions = [advice("{kind}", kind=options.kind)]
    if options.columns:
        mentions.append(advice("{columns}", columns=options.columns))
    if options.coding:
        mentions.append(advice("{coding}", coding=options.coding))
    if options.header is not None:
        mentions.append(advice("{header}", header=options.header))
    if options.differs_more:
        mentions.append(advice("{differs_more=True}"))
    return joined(worded(", ", " "), mentions)


def _describe_columns(table: Table) -> str:
    """What the table holds, and how the user can say what that means."""
    words = set(table.header_words())
    about_tool = [remedy for marks, remedy in LACKING.items() if set(marks) <= words]
    lines = [" ".join(["I cannot tell how to read it.", *about_tool, "Its columns hold:"])]
    columns = Columns(table)
    for place in columns.places[:_MOST_SHOWN]:
        title = columns.title(place) or place + 1
        lines.append(f"  {title}: {listing(columns.first_values(place), 3)}")
    if table.width > _MOST_SHOWN:
        lines.append(f"  and {counted(table.width - _MOST_SHOWN, 'more column')}")

    remedy = advice(
        "Say what was asked with {kind=}, and give the columns their roles with {columns=}. The "
        "roles are anchor with closer and farther, left and right, or choices; i, j, k, l; first, "
        "second and third or rating; and response, rater, trial and weight. For a table of each "
        "item's class, give {kind=labels}. "
    )
    if table.header and table.width <= 5:
        remedy += advice("If the first row is an answer, give {header=False}. ")
    remedy += (
        'See "Other layouts" in docs/formats.md, which also has recipes to reshape a table, such '
        "as one with a column for each rater or with counts of votes."
    )
    return joined("\n", [*lines, remedy])
