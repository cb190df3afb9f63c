"""Who was asked what, and how the questions were picked, as a paper would say it."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from poe.answers.comparisons import Comparisons
from poe.answers.purposes import CHOSEN, RANDOM, REPEAT, count_batches
from poe.answers.questions import (
    CHOICE,
    GRID,
    MOST_CENTRAL,
    ODD_ONE_OUT,
    RANKING,
    RATING,
    TWO_WAY,
    Block,
    Questions,
)
from poe.study.findings import Findings

_KINDS = {
    ODD_ONE_OUT: "odd-one-out questions (which of three items is the least like the others)",
    MOST_CENTRAL: "most-central questions (which of three items lies between the others)",
    CHOICE: "choice questions (which of {n} items is the most like a reference)",
    GRID: "grid questions (which {k} of {n} items are the most like a reference)",
    RANKING: "ranking questions ({n} items, by their likeness to a reference)",
    RATING: "rating questions (how alike two items are)",
}
_PURPOSES = {
    CHOSEN: "chosen by their expected information under the map so far",
    RANDOM: "drawn at random",
    REPEAT: "repeats",
}


def describe_study(findings: Findings) -> Iterator[str]:
    if not findings.shows.design:
        yield (
            "The answers were triplets that we derived from the items' labels: an item was taken "
            "as closer to those that share a narrower label with it than to the others."
        )
        return
    answers = findings.used
    opening = "The answers that we used came from" if answers.left_out else "The study asked"
    yield f"{opening} {_kinds_asked(answers.questions)}{_in_batches(answers)}."

    n_raters = findings.audit.n_raters
    if n_raters and answers.questions.n_effective_raters < n_raters / 2:
        yield (
            f"The {n_raters:,} raters gave unequal numbers of answers, so the effective number of "
            f"raters (Kish's formula) was {answers.questions.n_effective_raters:,.0f}."
        )
    if not answers.questions.are_counts:
        yield "The answers were weighted by their importance."
    yield from _how_chosen(answers)


def _in_batches(answers: Comparisons) -> str:
    n_batches = count_batches(answers)
    if not n_batches:
        return ""
    return " in 1 batch" if n_batches == 1 else f" in {n_batches:,} batches"


def _how_chosen(answers: Comparisons) -> Iterator[str]:
    if answers.purposes is None:
        yield "[Say here how the questions were chosen: the file does not record it.]"
        return
    clauses = []
    for purpose, meaning in _PURPOSES.items():
        share = np.average(answers.purposes == purpose, weights=answers.weights)
        if share:
            clauses.append(f"{share:.0%} were {meaning}")
    if clauses:
        yield f"Of the questions, {', '.join(clauses)}."


def _kinds_asked(questions: Questions) -> str:
    """Questions that differ only in their number of options are one kind.

    Several kinds are each given a count.
    """
    totals = Counter[str]()
    blocks = defaultdict(list)
    for block, span in questions.spans():
        kind = _kind_of(block)
        counts = questions.counts[span]
        totals[kind] += int(counts.sum() if questions.are_counts else np.count_nonzero(counts))
        blocks[kind].append(block)

    phrases = []
    for kind, total in totals.most_common():
        n_options = [block.shown.shape[1] - 1 for block in blocks[kind]]
        n_chosen = [np.sum(block.ranks[0] == 0) for block in blocks[kind] if block.kind == GRID]
        phrase = kind.format(n=_range(n_options), k=_range(n_chosen))
        phrases.append(f"{total:,} {phrase}" if len(blocks) > 1 else phrase)
    return " and ".join(phrases)


def _range(numbers: list[int]) -> str:
    least = min(numbers, default=0)
    most = max(numbers, default=0)
    return str(least) if least == most else f"{least} to {most}"


def _kind_of(block: Block) -> str:
    if block.kind != TWO_WAY:
        return _KINDS[block.kind]
    i, j, k, l = block.shown.T
    if np.all((i == k) | (i == l) | (j == k) | (j == l)):
        return "triplet questions (which of two items is more like a third)"
    return "quadruplet questions (which of two pairs is more alike)"
