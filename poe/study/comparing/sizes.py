"""Repeat a comparison of methods on growing parts of a study."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from poe.answers.comparisons import Comparisons, as_comparisons
from poe.answers.coverage import appearances
from poe.fitting.estimator import Estimator
from poe.study.comparing.methods import Contest
from poe.study.comparing.result import MethodComparison, as_seconds
from poe.support.checks import require_positive, warn
from poe_kernels import Kernel

log = logging.getLogger(__name__)
MAX_SECONDS = 120.0
_SHARES = (1 / 8, 1 / 4, 1 / 2)  # Of the answers.
_FEWEST_IN_A_FOLD = 20  # Answers. A smaller part says nothing about any method.
_FROM_TABLE = {"question_accuracy": "accuracy", "question_low": "low", "question_high": "high"}
_COLUMNS = [
    "method",
    "n_items",
    "n_questions",
    "accuracy",
    "seconds",
    "low",
    "high",
    "chance",
    "dimension",
    "note",
]


def compare_sizes(
    answers: Any,
    methods: Sequence[str] | Mapping[str, Estimator] | None = None,
    *,
    kernels: Mapping[str, Kernel] | None = None,
    n_components: int | None = None,
    by: str = "trial",
    n_splits: int = 5,
    n_jobs: int | None = None,
    random_state: Any = 0,
    settings: Mapping[str, Mapping[str, Any]] | None = None,
    max_seconds: float = MAX_SECONDS,
    device: str = "auto",
) -> pd.DataFrame:
    """Run :func:`compare` on growing parts of a study: an eighth, a quarter and a half of its answers, and then all.

    A part is a random set of items, with all the answers among them, and it holds the part before it. So both the
    items and the answers grow. Each part is tested on its own questions. To add answers about the same items, see
    :func:`learning_curve`.

    Parameters
    ----------
    answers, methods, kernels, n_components, by, n_splits, n_jobs, random_state, settings, device
        As for :func:`compare`.
    max_seconds : float
        A method is left out from the size at which one fit would take longer, judged by its times so far.

    Returns
    -------
    DataFrame
        A row for each ``method`` and part, with the part's ``n_items`` and ``n_questions``; the held-out ``accuracy``
        on whole questions, the ``low`` and ``high`` ends of its 95% interval, and its ``chance`` level; the
        ``seconds`` and the ``dimension`` of one fit; and a ``note``, which says why if the method was left out.

    Examples
    --------
    >>> import poe
    >>> answers = poe.datasets.simulate_answers(np.arange(30.0), 1000, noise=0.5, random_state=0)
    >>> table = compare_sizes(answers, ["ordinal"], n_components=1, n_splits=2)
    >>> table[["n_items", "n_questions"]].iloc[-1].tolist()
    [30, 1000]
    """
    contest = Contest.of(
        methods, kernels, n_components, by, n_splits, n_jobs, random_state, settings, device
    )
    return run_on_parts(contest, contest.shared_answers(as_comparisons(answers)), max_seconds)[0]


def run_on_parts(
    contest: Contest, answers: Comparisons, max_seconds: float
) -> tuple[pd.DataFrame, MethodComparison]:
    """The table of :func:`compare_sizes`, and the comparison on the whole study."""
    require_positive("max_seconds", max_seconds)
    tables: list[pd.DataFrame] = []
    left_out: dict[str, str] = {}
    for part in [
        *_parts(answers, np.random.default_rng(contest.random_state), contest.n_splits),
        answers,
    ]:
        n_items = np.count_nonzero(appearances(part))
        log.info("Comparing on %s items", f"{n_items:,}")
        for name, so_far in pd.concat(tables).groupby("method") if tables else ():
            if (
                name in contest.estimators
                and (seconds := _expected_seconds(so_far, part.n_questions)) > max_seconds
            ):
                reason = f"A fit of the part with {n_items:,} items would take about {as_seconds(seconds)} s,"
                left_out.setdefault(str(name), f"{reason} and the limit is {max_seconds:g} s.")
        try:
            split = contest.split(part)
        except ValueError as error:  # Folds may need more raters or items than a part has.
            if part is answers:
                raise
            warn(f"The part with {n_items:,} items is left out. {error}")
            continue
        result = contest.run(part, left_out, split)
        table = result.table.reset_index().rename(columns=_FROM_TABLE)
        tables.append(table.assign(n_items=n_items, n_questions=part.n_questions)[_COLUMNS])
    if len(tables) == 1:
        warn("This study is too small to compare the methods on parts of it.")
    return pd.concat(tables, ignore_index=True), result


def _parts(answers: Comparisons, rng: np.random.Generator, n_splits: int) -> Iterator[Comparisons]:
    """Items join in a random order, and a question joins with the last of its items."""
    place, questions = rng.permutation(len(answers.items)), answers.questions
    joins = np.concatenate([place[block.shown].max(axis=1) for block in questions.blocks])
    shares = np.cumsum(np.bincount(joins, questions.counts)) / questions.counts.sum()
    for last in np.unique(np.searchsorted(shares, _SHARES)):
        part = answers.with_counts(questions.counts * (joins <= last))
        if len(part) and _FEWEST_IN_A_FOLD * n_splits <= part.n_questions < answers.n_questions:
            yield part.on_named_items()


def _expected_seconds(so_far: pd.DataFrame, n_questions: int) -> float:
    """Time is taken to grow as it did in the last step, or at first in proportion to the answers."""
    timed = so_far.dropna(subset="seconds")[["n_questions", "seconds"]].to_numpy(float)
    if not len(timed):
        return 0.0
    more_answers, more_time = np.log(timed[-1] / timed[-2]) if len(timed) > 1 else (1.0, 1.0)
    return float(
        timed[-1, 1] * (n_questions / timed[-1, 0]) ** np.clip(more_time / more_answers, 0.5, 3)
    )
