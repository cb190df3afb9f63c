"""Repeat a comparison of methods on growing parts of a study."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from poe.answers.comparisons import Comparisons, as_comparisons
from poe.answers.coverage import appearances
from poe.fitting.estimator import Estimator
from poe.study.comparing.methods import Contest
from poe.study.comparing.result import MethodComparison
from poe.study.comparing.wording import as_seconds
from poe.support.checks import require_positive, warn
from poe_kernels import Kernel

log = logging.getLogger(__name__)

MAX_SECONDS = 120.0
_SHARES = (1 / 8, 1 / 4, 1 / 2)  # Of the answers.
_FEWEST_IN_A_FOLD = 20  # Answers. A smaller part says nothing about any method.
# Time grows as a power of the answers. Two short timings are noisy, so that power is bounded.
_LEAST_POWER = 0.5
_MOST_POWER = 3
_RENAMED = {"question_accuracy": "accuracy", "question_low": "low", "question_high": "high"}
_COLUMNS = [
    *("method", "n_items", "n_questions", "accuracy", "seconds"),
    *("low", "high", "chance", "dimension", "note", "label"),
]


def compare_sizes(
    answers: Any,
    methods: Sequence[str] | Mapping[str, Estimator] | None = None,
    *,
    kernels: Mapping[str, Kernel] | None = None,
    n_components: int | None = None,
    by: str = "trial",
    n_splits: int = 5,
    n_repeats: int | None = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
    settings: Mapping[str, Mapping[str, Any]] | None = None,
    max_seconds: float = MAX_SECONDS,
    device: str = "auto",
) -> pd.DataFrame:
    """Run :func:`compare` on an eighth, a quarter and a half of a study's answers, and then on all.

    A part is a random set of items, with all the answers among them, and it holds the part before
    it. So both the items and the answers grow. Each part is tested on its own questions. To add
    answers about the same items, see :func:`learning_curve`.

    Parameters
    ----------
    answers, methods, kernels, n_components, by, n_splits, n_repeats
        As for :func:`compare`.
    n_jobs, random_state, settings, device
        As for :func:`compare`.
    max_seconds : float
        A method is left out from the size at which one fit would take longer, judged by its times
        so far.

    Returns
    -------
    DataFrame
        A row for each ``method`` and part, with the part's ``n_items`` and ``n_questions``. The
        held-out ``accuracy`` is on whole questions, and comes with the ``low`` and ``high`` ends of
        its 95% interval and its ``chance`` level. The ``seconds`` and the ``dimension`` are those
        of one fit. The ``note`` says why, if the method was left out. The ``label`` is the
        method's plain name, and says if it is an SDP or a network.

    Examples
    --------
    >>> import poe
    >>> answers = poe.datasets.simulate_answers(np.arange(30.0), 1000, noise=0.5, random_state=0)
    >>> table = compare_sizes(answers, ["ordinal"], n_components=1, n_splits=2)
    >>> table[["n_items", "n_questions"]].iloc[-1].tolist()
    [30, 1000]
    """
    contest = Contest.of(
        methods,
        kernels=kernels,
        n_components=n_components,
        by=by,
        n_splits=n_splits,
        n_repeats=n_repeats,
        n_jobs=n_jobs,
        random_state=random_state,
        settings=settings,
        device=device,
    )
    answers = contest.shared_answers(as_comparisons(answers))
    return run_on_parts(contest, answers, max_seconds).by_size


class ComparisonBySize(NamedTuple):
    """The table of :func:`compare_sizes`, and the comparison on the whole study."""

    by_size: pd.DataFrame
    whole: MethodComparison


def run_on_parts(contest: Contest, answers: Comparisons, max_seconds: float) -> ComparisonBySize:
    require_positive("max_seconds", max_seconds)
    rng = np.random.default_rng(contest.random_state)
    parts = [*_parts(answers, rng, contest.n_splits), answers]

    tables: list[pd.DataFrame] = []
    left_out: dict[str, str] = {}
    for part in parts:
        n_items = int(np.count_nonzero(appearances(part)))
        log.info("Comparing on %s items", f"{n_items:,}")
        if tables:
            too_slow = _too_slow(pd.concat(tables), n_items, part.n_questions, max_seconds)
            left_out = too_slow | left_out  # A method keeps the first reason that it was given.
        try:
            study = contest.split(part)
        except ValueError as error:  # Folds may need more raters or items than a part has.
            if part is answers:
                raise
            warn(f"The part with {n_items:,} items is left out. " + str(error))
            continue
        comparison = contest.run(study, left_out)
        table = comparison.table.reset_index().rename(columns=_RENAMED)
        tables.append(table.assign(n_items=n_items, n_questions=part.n_questions)[_COLUMNS])

    if len(tables) == 1:
        warn("This study is too small to compare the methods on parts of it.")
    return ComparisonBySize(by_size=pd.concat(tables, ignore_index=True), whole=comparison)


def _parts(answers: Comparisons, rng: np.random.Generator, n_splits: int) -> Iterator[Comparisons]:
    """Items join in a random order, and a question joins with the last of its items."""
    questions = answers.questions
    item_turns = rng.permutation(len(answers.items))
    by_block = [item_turns[block.shown].max(axis=1) for block in questions.blocks]
    question_turns = np.concatenate(by_block)
    shares = np.cumsum(np.bincount(question_turns, questions.counts)) / questions.counts.sum()
    for last_turn in np.unique(np.searchsorted(shares, _SHARES)):
        part = answers.with_counts(questions.counts * (question_turns <= last_turn))
        if len(part) and _FEWEST_IN_A_FOLD * n_splits <= part.n_questions < answers.n_questions:
            yield part.on_named_items()


def _too_slow(
    so_far: pd.DataFrame, n_items: int, n_questions: int, max_seconds: float
) -> dict[str, str]:
    """A reason for each method that would take too long on a part of this size."""
    reasons = {}
    for name, of_method in so_far.groupby("method"):
        seconds = _expected_seconds(of_method, n_questions)
        if seconds > max_seconds:
            reasons[str(name)] = (
                f"A fit of the part with {n_items:,} items would take about "
                f"{as_seconds(seconds)} s, and the limit is {max_seconds:g} s."
            )
    return reasons


def _expected_seconds(so_far: pd.DataFrame, n_questions: int) -> float:
    """Time is taken to grow as it did in the last step, or at first in step with the answers."""
    timed = so_far.dropna(subset="seconds")
    if timed.empty:
        return 0.0
    sizes = timed["n_questions"].to_numpy(float)
    seconds = timed["seconds"].to_numpy(float)
    power = 1.0
    if len(timed) > 1:
        last_power = np.log(seconds[-1] / seconds[-2]) / np.log(sizes[-1] / sizes[-2])
        power = np.clip(last_power, _LEAST_POWER, _MOST_POWER)
    return float(seconds[-1] * (n_questions / sizes[-1]) ** power)
