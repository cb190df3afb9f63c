"""Answers that are copies of others. They make a map look more certain, and raters more alike, than they are."""

import numpy as np

from poe.answers.comparisons import Comparisons
from poe.answers.splitting import as_separate, tallied
from poe.compute.slices import by_slices, mapped

_ENOUGH, _FEWEST_DISTINCT = 5000, 30
_PROBES, _MOST_MATCHES, _REACH = 40, 20, 1000
_FEWEST_IN_A_RUN = 30
_ODDS = 12.0  # The log of the odds against people agreeing on a whole run, past which it is a copy.
_HARM = "the confidence regions are too small and the noise ceiling is too high"


def describe_copies(answers: Comparisons) -> str | None:
    """A warning, if the study repeats itself in whole or in part."""
    if (
        answers.has_ratings
    ):  # Their rows are not in the order of the input, and share ratings by design.
        return None
    if (times := _common_count(answers)) > 1:
        return (
            f"Every answer comes {times} times, or a multiple of that. Unless people really agreed so exactly, "
            f"{_HARM}. Remove any copied file or rows, or divide the weights by {times}."
        )
    if length := _copied_run(answers.quadruplets):
        return (
            f"A run of at least {length:,} comparisons comes twice, in the same order and with the same answers. "
            f"Unless people really agreed so exactly, {_HARM}. Remove any copied file or rows."
        )
    return None


def _common_count(answers: Comparisons) -> int:
    """The greatest number that divides the count of every distinct answer, or 1 if there are too few to tell."""
    # The answers about a few items are enough, and hold every copy of each.
    questions = answers.questions
    if len(questions) > _ENOUGH:
        first_items = np.concatenate(
            [mapped(lambda some: some[:, 0], block.shown) for block in questions.blocks]
        )
        last = np.searchsorted(np.bincount(first_items).cumsum(), _ENOUGH)
        questions = questions.where(first_items <= last)
    if not questions.are_counts:
        return 1
    counts = tallied(as_separate(questions)).counts
    return (
        int(np.gcd.reduce(counts.astype(np.int64)))
        if np.count_nonzero(counts) >= _FEWEST_DISTINCT
        else 1
    )


def _copied_run(rows: np.ndarray) -> int:
    """The length of a run of rows that comes twice and is too long for chance, or 0. A few rows are tried as its seed.

    Raters who get the same questions in the same order also give such runs. Theirs end where they disagree, with the
    same pairs the other way round, and how often that happens says how long a run chance can give.
    """
    if len(rows) < 2 * _FEWEST_IN_A_RUN:
        return 0
    probes = np.linspace(0, len(rows) - 1, _PROBES).astype(int)
    wanted = np.zeros((2, max(by_slices(np.max, rows)) + 1), dtype=bool)
    wanted[0, rows[probes, 0]] = wanted[1, rows[probes, 1]] = True
    hopeful = np.flatnonzero(
        mapped(lambda some: wanted[0].take(some[:, 0]) & wanted[1].take(some[:, 1]), rows)
    )
    others = rows[hopeful]
    runs = [
        _run_through(rows, probe, match)
        for probe in probes
        for match in hopeful[(others == rows[probe]).all(axis=1) & (hopeful != probe)][
            :_MOST_MATCHES
        ]
    ]
    lengths, disagreements = np.reshape(runs, (-1, 2)).T
    longest = int(lengths.max(initial=0))
    shorter = lengths < longest
    rate = (disagreements[shorter].sum() + 4) / (
        lengths[shorter].sum() * disagreements[shorter].any() + 10
    )
    return longest if longest >= _FEWEST_IN_A_RUN and longest * rate >= _ODDS else 0


def _run_through(rows: np.ndarray, first: int, second: int) -> tuple[int, int]:
    """How many distinct rows around two equal ones are equal too, and how many of the run's ends are disagreements."""
    steps = np.arange(-min(first, second, _REACH), min(len(rows) - max(first, second), _REACH))
    one, other = rows[first + steps], rows[second + steps]
    differ = np.flatnonzero((one != other).any(axis=1))
    before, after = differ[steps[differ] < 0][-1:], differ[steps[differ] > 0][:1]
    run = one[before[0] + 1 if len(before) else 0 : after[0] if len(after) else None]
    ends = np.append(before, after)
    same_items = [set(one[end]) == set(other[end]) for end in ends]
    return len(np.unique(run, axis=0)) if len(run) > 1 else 1, sum(same_items)
