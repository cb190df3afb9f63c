"""Why questions were asked, and so which of them accuracy is measured on."""

import re

import numpy as np

from poe.answers.comparisons import Comparisons
from poe.answers.splitting import FEWEST_QUESTIONS
from poe.support.checks import counted

CHOSEN = "chosen"
RANDOM = "random"
REPEAT = "repeat"
CHECK = "check"
PRACTICE = "practice"
_BATCH_IN_NAME = re.compile(r"answers-([0-9a-f]+)-[^/\\]*$|questions\.csv$")


def has_chosen(answers: Comparisons) -> bool:
    """Whether some questions were chosen for being hard, so that accuracy on them understates a
    map.
    """
    return answers.purposes is not None and bool(np.any(answers.purposes == CHOSEN))


def has_random_share(answers: Comparisons) -> bool:
    """Whether some questions were chosen, and enough different others are left to score."""
    if not has_chosen(answers):
        return False
    codes = without(answers, CHOSEN, REPEAT).questions.codes()
    return len(set(codes)) >= FEWEST_QUESTIONS


def without(answers: Comparisons, *purposes: str) -> Comparisons:
    """The rows that were asked for any other purpose."""
    return answers if answers.purposes is None else answers[~np.isin(answers.purposes, purposes)]


def to_score(study: Comparisons, part: Comparisons) -> Comparisons:
    """What accuracy is measured on, in a part of a study.

    A repeat is left out, as its twin may have been fitted.
    """
    return without(part, CHOSEN, REPEAT) if has_random_share(study) else part


def describe_sample(answers: Comparisons) -> str:
    """What accuracy is measured on, as a sentence, or nothing if no question was chosen for being
    hard.
    """
    if has_random_share(answers):
        scored = counted(to_score(answers, answers).n_questions, "random question")
        return f"Accuracy is measured on the {scored}, since chosen ones are harder."
    if has_chosen(answers):
        return (
            "Too few questions were random, so accuracy is on chosen ones too, "
            "and understates the map."
        )
    return ""


def count_batches(answers: Comparisons) -> int | None:
    """How many batches of questions were answered, or None if that cannot be told.

    It comes from the page's own column, or else from the names that ``ask`` gives its files.
    """
    if answers.progress is not None and answers.progress["answered"].sum() >= answers.n_questions:
        return answers.progress["batch"].nunique()
    if answers.files is None or answers.purposes is None:
        return None
    batches = set()
    for name in set(answers.files.tolist()):
        match = _BATCH_IN_NAME.search(name)
        if match is None:
            return None
        # A file called questions.csv is a batch of its own.
        batches.add(match[1] or name)
    return len(batches)
