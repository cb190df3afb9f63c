"""Run several methods on the same folds."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import clone

from poe.analysis.alignment import align
from poe.analysis.cross_validation import FoldScores, pool, score_fold
from poe.analysis.splitters import AnswerKFold, ItemKFold
from poe.answers import naming
from poe.answers.comparisons import Comparisons, as_comparisons
from poe.answers.coverage import compact
from poe.estimators.base import Estimator
from poe.estimators.methods import METHODS, make_estimator
from poe.estimators.mkpoe import MKPOE
from poe.estimators.views import Views, mapped
from poe.solvers import geometry
from poe.support.checks import TooLargeError, require_choice
from poe.support.jobs import run_jobs
from poe_kernels import Kernel

log = logging.getLogger(__name__)
_COLUMNS = [
    "train_error",
    "train_low",
    "train_high",
    "test_error",
    "test_low",
    "test_high",
    "seconds",
    "dimension",
    "note",
    "question_accuracy",
    "question_low",
    "question_high",
    "chance",
]


@dataclass(frozen=True, eq=False, repr=False)
class MethodComparison:
    """The result of :func:`poe.compare`.

    Attributes
    ----------
    table : DataFrame
        By method: the held-out ``question_accuracy``, on whole questions, and its ``chance`` level; ``train_error``
        and ``test_error``, by row; for each of those three, the ``_low`` and ``_high`` ends of a 95% interval; the
        ``seconds`` of one fit; the ``dimension``; and a ``note``, which says why if the method could not run.
    distances : DataFrame
        Procrustes distances between the methods' maps, from 0 (the same) to 1.
    models : dict
        Each method that ran, fitted on all the answers.
    """

    table: pd.DataFrame
    distances: pd.DataFrame
    models: dict[str, Estimator]

    def __repr__(self) -> str:
        def cell(row: Any, name: str) -> str:
            low, high = (row[f"{name.partition('_')[0]}_{end}"] for end in ("low", "high"))
            return f"{row[name]:.3f} ({low:.3f} to {high:.3f})"

        rows = {
            name: {
                "held-out accuracy": cell(row, "question_accuracy"),
                "chance": f"{row.chance:.3f}",
                "row error, held out": cell(row, "test_error"),
                "in training": f"{row.train_error:.3f}",
                "seconds": f"{row.seconds:.2f}",
                "dimension": int(row.dimension),
            }
            for name, row in self.table.loc[list(self.models)].iterrows()
        }
        parts = [pd.DataFrame(rows).T.to_string()] if rows else []
        parts += [f"{name}: {note}" for name, note in self.table["note"].items() if note]
        if len(rows) > 1:
            parts.append(f"Procrustes distances\n{self.distances.round(3).to_string()}")
        return "\n\n".join(parts)


class _Outcome(NamedTuple):
    model: Estimator | None  # Kept only for the fit on all the answers.
    train_error: float
    scores: FoldScores | None
    seconds: float
    stopped: bool


def compare(
    answers: Any,
    methods: Sequence[str] | Mapping[str, Estimator] | None = None,
    *,
    kernels: Mapping[str, Kernel] | None = None,
    n_components: int | None = None,
    by: str = "trial",
    n_splits: int = 5,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> MethodComparison:
    """Cross-validate several methods on the same folds, and fit each on all the answers.

    Parameters
    ----------
    methods : list of names, or mapping from name to estimator
        Among ``poe``, ``ordinal``, ``oenn`` and ``mkpoe``. All by default, the last only with ``kernels``.
    kernels : mapping, optional
        For ``mkpoe``. Answers that name an item without features are then left out for every method, with a count.
    n_components : int, optional
        For the methods given by name. Otherwise each has its own default.
    by : {"trial", "rater", "item", "row"}
        What a fold keeps together. Only MKPOE can place held-out items.
    """
    require_choice("by", by, ("trial", "rater", "item", "row"))
    answers = as_comparisons(answers)
    if not isinstance(methods, Mapping):
        names = (
            [name for name in METHODS if kernels or not METHODS[name].takes_features] if methods is None else methods
        )
        methods = {name: make_estimator(name, n_components, kernels, random_state) for name in names}
    for estimator in methods.values():
        answers = estimator.placeable(answers)
    splitter = (
        ItemKFold(n_splits, random_state=random_state)
        if by == "item"
        else AnswerKFold(n_splits, by=by, random_state=random_state)
    )
    splits = [(train, test) for train, test in splitter.split_answers(answers) if len(train) and len(test)]
    if len(splits) < 2:
        raise ValueError(f"There are too few answers to fill {n_splits} folds. Use fewer folds.")

    rows: dict[str, dict[str, Any]] = {}
    models = {}
    for name, estimator in methods.items():
        log.info("Comparing: %s", name)
        if by == "item" and not estimator.takes_features:
            rows[name] = {"note": "Not run. It cannot place items that it has not seen."}
            continue
        try:
            whole, *folds = run_jobs(_attempt, [(estimator, *split) for split in [(answers, None), *splits]], n_jobs)
        except (TooLargeError, ImportError) as reason:
            rows[name] = {"note": f"Not run. {reason}"}
            continue
        assert whole.model is not None
        models[name] = whole.model
        rows[name] = _figures(whole, folds, by)
    distances = pd.DataFrame(
        [[align(first, second).distance for second in models.values()] for first in models.values()],
        list(models),
        list(models),
    )
    return MethodComparison(
        pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="method"), _COLUMNS), distances, models
    )


def compare_kernels(model: MKPOE, answers: Any, cv: Any = None, *, n_jobs: int | None = None) -> pd.DataFrame:
    """Held-out accuracy of each of a model's kernels, of their ``sum``, and of ``all`` together.

    The column ``native`` uses distances in the kernel's own space, and ``learned`` those of the fitted model.
    ``cv`` is a splitter or a list of splits, and ``ItemKFold(5)`` by default.
    """
    answers, cv = as_comparisons(answers), ItemKFold(5) if cv is None else cv
    views, choices = Views(model.kernels), {name: {name: kernel} for name, kernel in model.kernels.items()}
    if len(choices) > 1:
        if {"sum", "all"} & set(choices):
            raise ValueError("The table has its own rows called 'sum' and 'all'. Give the kernels other names.")
        choices |= {"sum": {"sum": Kernel.sum(model.kernels)}, "all": dict(model.kernels)}
    splits = cv.split(answers) if hasattr(cv, "split") else cv
    usable = views.usable_rows(answers, warn=True)
    folds = [
        (answers[train[usable[train]]], answers[test[usable[test]]])
        for train, test in (map(np.asarray, split) for split in splits)
    ]
    jobs = [(clone(model).set_params(kernels=kernels), *fold) for kernels in choices.values() for fold in folds]
    scores = np.reshape(run_jobs(_native_and_learned, jobs, n_jobs), (len(choices), len(folds), 2))
    return pd.DataFrame(scores.mean(axis=1), pd.Index(list(choices), name="kernel"), ["native", "learned"])


def _native_and_learned(model: MKPOE, train: Comparisons, test: Comparisons) -> tuple[float, float]:
    model.fit_quietly(train)
    views, test = Views(model.kernels), compact(test)
    points = np.hstack(
        mapped(views.fit(model.items_)[0], views.stored(test.items), naming.find(test.items, model.items_))
    )
    return geometry.accuracy(points, test.quadruplets, test.weights), model.score(test)


def _attempt(estimator: Estimator, train: Comparisons, test: Comparisons | None) -> _Outcome:
    start = time.perf_counter()
    model = clone(estimator).fit_quietly(train)
    seconds, stopped = time.perf_counter() - start, model.solve_report_.status == "stopped"
    if test is None:
        return _Outcome(model, np.nan, None, seconds, stopped)
    return _Outcome(None, 1 - model.score(train), score_fold(model, test), seconds, stopped)


def _figures(whole: _Outcome, folds: list[_Outcome], by: str) -> dict[str, Any]:
    """One method's row of the table."""
    assert whole.model is not None
    trains, held_out = [fold.train_error for fold in folds], pool([fold.scores for fold in folds if fold.scores], by)
    figures = [
        *_interval(float(np.mean(trains)), stats.t.ppf(0.975, len(folds) - 1) * stats.sem(trains)),
        *_interval(1 - held_out.row, 1.96 * held_out.row_error),
        float(np.median([fold.seconds for fold in folds])),
        whole.model.embedding_.shape[1],
        "Some fits stopped short of their tolerance." if any(each.stopped for each in [whole, *folds]) else "",
        *_interval(held_out.question, 1.96 * held_out.question_error),
        held_out.chance,
    ]
    return dict(zip(_COLUMNS, figures))


def _interval(centre: float, half: float) -> tuple[float, float, float]:
    return centre, max(centre - half, 0.0), min(centre + half, 1.0)
