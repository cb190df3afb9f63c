"""Answers that are copies of others.

They make a map look more certain, and raters more alike, than they are.
"""

import numpy as np

from poe.answers.comparisons import Comparisons
from poe.answers.splitting import as_separate, tallied
from poe.compute.slices import by_slices, mapped

_ENOUGH = 5000  # Questions in which to look for a common count.
_FEWEST_DISTINCT = 30  # Fewer answers could share a factor by chance.
_PROBES = 40  # Rows that are tried as the seed of a copied run.
_MOST_MATCHES = 20  # Equal rows that are tried for each probe.
_REACH = 1000  # Rows that are compared on either side of a match.
_FEWEST_IN_A_RUN = 30
_ODDS = 12.0  # The log of the odds against people agreeing on a whole run, past which it is a copy.
_HARM = "the confidence regions are too small and the noise ceiling is too high"


def describe_copies(answers: Comparisons) -> str | None:
    """A warning, if the study repeats itself in whole or in part."""
    # Rows from ratings are not in the order of the input, and share ratings by design.
    if answers.has_ratings:
        return None
    times = _common_count(answers)
    if times > 1:
        return (
            f"Every answer comes {times} times, or a multiple of that. "
            f"Unless people really agreed so exactly, {_HARM}. "
            f"Remove any copied file or rows, or divide the weights by {times}."
        )
    length = _copied_run(answers.quadruplets)
    if length:
        return (
            f"A run of at least {length:,} comparisons comes twice, in the same order and with the "
            f"same answers. Unless people really agreed so exactly, {_HARM}. "
            "Remove any copied file or rows."
        )
    return None


def _common_count(answers: Comparisons) -> int:
    """The greatest number that divides the count of every distinct answer, or 1 if there are too
    few to tell.
    """
    # The answers about a few items are enough, and hold every copy of each.
    questions = answers.questions
    if len(questions) > _ENOUGH:
        first_items = np.concatenate(
            [mapped(lambda shown: shown[:, 0], block.shown) for block in questions.blocks]
        )
        last = np.searchsorted(np.bincount(first_items).cumsum(), _ENOUGH)
        questions = questions.where(first_items <= last)
    if not questions.are_counts:
        return 1
    counts = tallied(as_separate(questions)).counts
    if np.count_nonzero(counts) < _FEWEST_DISTINCT:
        return 1
    return int(np.gcd.reduce(counts.astype(np.int64)))


def _copied_run(rows: np.ndarray) -> int:
    """The length of a run of rows that comes twice and is too long for chance, or 0.

    A few rows are tried as its seed.

    Raters who get the same questions in the same order also give such runs. Theirs end where they
    disagree, with the same pairs the other way round, and how often that happens says how long a
    run chance can give.
    """
    if len(rows) < 2 * _FEWEST_IN_A_RUN:
        return 0
    probes = np.linspace(0, len(rows) - 1, _PROBES).astype(int)
    candidates = _starting_like(rows, probes)
    candidate_rows = rows[candidates]
    runs = []
    for probe in probes:
        is_match = (candidate_rows == rows[probe]).all(axis=1) & (candidates != probe)
        for match in candidates[is_match][:_MOST_MATCHES]:
            runs.append(_run_through(rows, probe, match))
    lengths, disagreements = np.reshape(runs, (-1, 2)).T
    longest = int(lengths.max(initial=0))

    # The rate of disagreement comes from the shorter runs, if they show any, and from a prior of 4
    # in 10.
    is_shorter = lengths < longest
    n_disagreements = disagreements[is_shorter].sum()
    n_rows = lengths[is_shorter].sum() if n_disagreements else 0
    rate = (n_disagreements + 4) / (n_rows + 10)
    return longest if longest >= _FEWEST_IN_A_RUN and longest * rate >= _ODDS else 0


def _starting_like(rows: np.ndarray, probes: np.ndarray) -> np.ndarray:
    """The rows that could equal a probe, as far as their first two items tell."""
    n_items = max(by_slices(np.max, rows)) + 1
    is_first = np.zeros(n_items, dtype=bool)
    is_first[rows[probes, 0]] = True
    is_second = np.zeros(n_items, dtype=bool)
    is_second[rows[probes, 1]] = True

    def could_match(part: np.ndarray) -> np.ndarray:
        return is_first.take(part[:, 0]) & is_second.take(part[:, 1])

    return np.flatnonzero(mapped(could_match, rows))


def _run_through(rows: np.ndarray, first: int, second: int) -> tuple[int, int]:
    """How many distinct rows around two equal ones are equal too, and how many of the run's ends
    are disagreements.
    """
    steps = np.arange(-min(first, second, _REACH), min(len(rows) - max(first, second), _REACH))
    one = rows[first + steps]
    other = rows[second + steps]
    differ = np.flatnonzero((one != other).any(axis=1))
    # The nearest difference on each side, if there is one.
    before = differ[steps[differ] < 0][-1:]
    after = differ[steps[differ] > 0][:1]
    start = before[0] + 1 if len(before) else 0
    stop = after[0] if len(after) else len(one)

    n_distinct = len(np.unique(one[start:stop], axis=0)) if stop - start > 1 else 1
    n_disagreements = sum(set(one[end]) == set(other[end]) for end in np.append(before, after))
    return n_distinct, n_disagreements
