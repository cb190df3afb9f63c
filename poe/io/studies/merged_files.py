"""A file that was merged from others, but no longer has just their answers."""

import math
from collections import Counter
from collections.abc import Container
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from poe.io.studies.contents import Content

_LEAST_FIT = 0.9  # The share of a part's answers that the merged file has, where both were asked.


class Merging(NamedTuple):
    """How far other files account for the rows of one. No row is accounted for twice."""

    n_taken: dict[int, int]  # By part, its answers that the file has.
    n_unexplained: int  # The file's other answers to the questions of its parts.
    n_tried: int  # Files.

    def chance(self, disagreement: float) -> float:
        """How often as many raters would agree so well, if they disagree on this share."""
        n_compared = sum(self.n_taken.values()) + self.n_unexplained
        n_choices = min(math.comb(self.n_tried, len(self.n_taken)), 10**100)
        return n_choices * float(stats.binom.cdf(self.n_unexplained, n_compared, disagreement))


def merging_of(whole: Content, files: dict[int, Content], held: Container[int]) -> Merging:
    """The files take their answers from the whole in turn, so the likeliest parts come first.

    Those that are ``held`` are known to be parts.
    """
    question_of = dict(zip(whole.answers.tolist(), whole.questions.tolist()))
    answers_left = Counter(whole.answers.tolist())
    questions_left = Counter(whole.questions.tolist())
    n_taken = {}
    asked: set[int] = set()
    for file, content in files.items():
        taken = Counter(content.answers.tolist()) & answers_left
        n_asked = (Counter(content.questions.tolist()) & questions_left).total()
        if file in held or (taken and taken.total() >= _LEAST_FIT * n_asked):
            n_taken[file] = taken.total()
            answers_left.subtract(taken)
            questions_left.subtract(question_of[answer] for answer in taken.elements())
            asked.update(content.questions.tolist())
    n_unexplained = sum(questions_left[question] for question in asked)
    return Merging(n_taken, n_unexplained, len(files))


def is_plainly_part(part: Content, whole: Content, stem: str) -> bool:
    """Even if the whole has lost repeats. ``stem`` is the name of the part's file."""
    has_no_repeats = pd.Index(whole.answers).is_unique
    if has_no_repeats and np.isin(part.answers, whole.answers).all():
        return True
    return _has_all_of_its_rater(part, whole, stem)


def _has_all_of_its_rater(part: Content, whole: Content, stem: str) -> bool:
    """Whether the whole names the part's rater, and adds no answer of theirs."""
    raters = (part.raters or {stem}) & whole.raters
    if not raters:
        return False
    theirs = whole.answers[pd.Index(whole.details["rater"]).isin(raters)]
    return bool(np.isin(theirs, part.answers).all())


def are_other_sittings(one: Content, other: Content) -> bool:
    """Whether they name different raters, or have different times."""
    if one.raters and other.raters and not one.raters & other.raters:
        return True
    if "seconds" not in one.details or "seconds" not in other.details:
        return False
    return bool(np.isin(one.rows(["seconds"]), other.rows(["seconds"])).mean() < 0.1)
