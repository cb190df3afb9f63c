"""Run several methods on the same folds."""

import itertools
import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import clone

from poe.analysis.alignment import align
from poe.analysis.splitters import AnswerKFold, ItemKFold, splits_of
from poe.answers import splitting
from poe.answers.comparisons import Comparisons, as_comparisons
from poe.answers.purposes import describe_sample
from poe.estimators.base import Estimator
from poe.estimators.methods import METHODS, method_called, method_of, placeable, takes_features
from poe.estimators.recipes import fit_without_warnings, map_of
from poe.selection.fitted_map import FittedMap
from poe.selection.held_out import Folds, Scores
from poe.support.checks import TooLargeError, counted, require_choice
from poe.support.jobs import run_jobs
from poe_kernels import Kernel

log = logging.getLogger(__name__)
_COLUMNS = """train_error train_low train_high test_error test_low test_high seconds dimension note
question_accuracy question_low question_high chance"""


@dataclass(frozen=True, eq=False, repr=False)
class MethodComparison:
    """The result of :func:`poe.compare`.

    Attributes
    ----------
    table : DataFrame
        By method: the held-out ``question_accuracy``, on whole questions, and its ``chance`` level; ``train_error``
        and ``test_error``, by row; for each of those three, the ``_low`` and ``_high`` ends of a 95% interval; the
        gap ``behind_best`` and its standard error, ``behind_best_error``; the
        ``seconds`` of one fit; the ``dimension``; and a ``note``, which says why if the method could not run.
    distances : DataFrame
        Procrustes distances between the methods' maps, from 0 (the same) to 1.
    models : dict
        Each method that ran, fitted on all the answers.
    differences : DataFrame
        By ``method`` and the method that it is set ``against``: the ``difference`` in held-out accuracy on the same
        whole questions, its ``standard_error``, and the ``low`` and ``high`` ends of a 95% interval.
    protocol : str
        The size of the study, and how it was split.

    Examples
    --------
    >>> import poe
    >>> answers = poe.datasets.simulate_answers(range(8), 400, noise=0.5, random_state=0)
    >>> result = poe.compare(answers, ["ordinal", "poe"], n_components=1, n_splits=2)
    >>> list(result.models), result.distances.shape
    (['ordinal', 'poe'], (2, 2))
    """

    table: pd.DataFrame
    distances: pd.DataFrame
    models: dict[str, Estimator]
    differences: pd.DataFrame = field(default_factory=pd.DataFrame)
    protocol: str = ""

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
        parts = [f"{self.protocol}\n{pd.DataFrame(rows).T.to_string()}".lstrip("\n")] if rows else []
        parts += [f"{name}: {note}" for name, note in self.table["note"].items() if note]
        if len(rows) > 1 and len(self.differences):
            best = self.table["question_accuracy"].idxmax()
            lines = [
                f"{name}: {row.difference:+.3f} ({row.low:+.3f} to {row.high:+.3f})"
                + ", not a clear difference" * bool(row.high >= 0)
                for name, row in self.differences.xs(best, level="against").iterrows()
            ]
            parts.append("\n".join([f"Accuracy against {best}, on the same questions", *lines]))
        if len(rows) > 1:
            parts.append(f"Procrustes distances\n{self.distances.round(3).to_string()}")
        return "\n\n".join(parts)


class _Outcome(NamedTuple):
    model: Estimator
    fitted: FittedMap  # Over all the study's items.
    train_error: float
    seconds: float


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
    settings: Mapping[str, Mapping[str, Any]] | None = None,
) -> MethodComparison:
    """Cross-validate several methods on the same folds, and fit each on all the answers.

    Parameters
    ----------
    answers : Comparisons
    methods : list of names, or mapping from name to estimator
        Among ``ordinal``, ``soft-poe``, ``poe``, ``oenn``, ``sparse`` and ``mlds``, and with ``kernels`` also
        ``ordinal-features``, ``mkpoe``, ``mkpoe-sum`` and ``mkpoe-diagonal``. By default, all that can run but
        ``soft-poe``, ``sparse`` and ``mlds``.
    kernels : mapping, optional
        If MKPOE runs, answers that name an item without features are left out for every method, with a count.
    n_components : int, optional
        For the methods given by name. By default each has the dimension that suits it: ``ordinal`` and MKPOE choose
        their own, ``poe`` needs all n - 1 axes, and ``oenn``, which cannot choose, gets the one that ``ordinal`` does.
    by : {"trial", "rater", "item", "row"}
        What a fold keeps together. ``trial`` also keeps all the answers to one question together. Only a method with
        features can place held-out items.
    n_splits : int
        The number of folds.
    n_jobs : int or None
        The number of workers. None uses every core. The result is the same for any number.
    random_state : int or None
    settings : mapping, optional
        Parameters by method, as in ``{"oenn": {"max_iter": 200}}``.

    Returns
    -------
    MethodComparison

    Examples
    --------
    >>> import poe
    >>> answers = poe.datasets.simulate_answers(np.arange(12.0), 600, noise=0.5, random_state=0)
    >>> compare(answers, ["ordinal", "poe"], n_splits=2).table["dimension"].tolist()
    [1, 11]
    """
    require_choice("by", by, ("trial", "rater", "item", "row"))
    answers, settings, by_name = as_comparisons(answers), settings or {}, not isinstance(methods, Mapping)
    if not isinstance(methods, Mapping):
        names = _usual_methods(kernels) if methods is None else methods
        methods = {name: _entrant(name, n_components, kernels, random_state) for name in names}
    for name in settings:
        require_choice("A method in the settings", name, methods)
    methods = {name: clone(estimator).set_params(**settings.get(name, {})) for name, estimator in methods.items()}
    for estimator in methods.values():
        if method_of(estimator).is_from_features or by == "item":
            answers = placeable(estimator, answers, with_warning=True)
    if by_name and n_components is None and by != "item":
        open_ended = [name for name in methods if not METHODS[name].chooses_dimension]
        open_ended = [name for name in open_ended if "n_components" not in settings.get(name, {})]
        if open_ended:
            dimension = fit_without_warnings(_entrant("ordinal", None, None, random_state), answers).n_components_
            methods |= {name: methods[name].set_params(n_components=dimension) for name in open_ended}
    folds, protocol = _folds(answers, by, n_splits, random_state)

    rows: dict[str, dict[str, Any]] = {}
    models, scores = {}, {}
    for name, estimator in methods.items():
        log.info("Comparing: %s", name)
        if by == "item" and not takes_features(estimator):
            rows[name] = {"note": "Not run. It cannot place items that it has not seen, as it has no features."}
            continue
        try:
            whole, *parts = run_jobs(_attempt, [(estimator, train) for train in [answers, *folds.training]], n_jobs)
        except (TooLargeError, ImportError) as reason:
            rows[name] = {"note": f"Not run. {reason}"}
            continue
        models[name], scores[name] = whole.model, Scores(folds, [part.fitted for part in parts])
        rows[name] = _figures(whole, parts, scores[name])
        if by == "row" and answers.questions.n_acts < answers.weights.sum():
            rows[name]["note"] = (
                f"Trials were split, so the accuracy is by row, and too high. {rows[name]['note']}".strip()
            )
    apart = [[align(first, second).distance for second in models.values()] for first in models.values()]
    distances = pd.DataFrame(apart, list(models), list(models))
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="method"), _COLUMNS.split())
    differences = _differences(scores)
    table["behind_best"] = table["question_accuracy"].max() - table["question_accuracy"]
    table["behind_best_error"] = table["behind_best"] * 0
    if len(models) > 1:
        errors = differences.xs(table["question_accuracy"].idxmax(), level="against")["standard_error"]
        table.loc[errors.index, "behind_best_error"] = errors
    return MethodComparison(table, distances, models, differences, protocol)


def _usual_methods(kernels: Mapping[str, Kernel] | None) -> list[str]:
    names = [
        name for name, method in METHODS.items() if method.is_compared and (kernels or method.features != "needed")
    ]
    return [name for name in names if name != "mkpoe-sum" or len(kernels or ()) > 1]  # A sum of one is that one.


def _entrant(name: str, n_components: int | None, kernels: Mapping[str, Kernel] | None, random_state: Any) -> Estimator:
    """A method that has another name for its use of features runs without them."""
    return method_called(name).make(n_components, None if f"{name}-features" in METHODS else kernels, random_state)


def _folds(answers: Comparisons, by: str, n_splits: int, random_state: Any) -> tuple[Folds, str]:
    """The folds, and how they were made in words."""
    if by == "item":
        splits = list(ItemKFold(n_splits, random_state=random_state).split_answers(answers))
    else:
        splits = splits_of(AnswerKFold(n_splits, by=by, random_state=random_state), answers)
    protocol = splitting.protocol_of(answers.questions) if by == "trial" else by
    folds = Folds.from_splits(splits, n_splits, protocol).on_random_questions(answers)
    if len(folds.tests) < 2:
        raise ValueError(f"There are too few answers to fill {n_splits} folds. Use fewer folds.")
    sentences = [
        f"{counted(answers.n_questions, 'answer')} on {counted(answers.items, 'item')}.",
        f"In {len(folds.tests)} folds, {splitting.PROTOCOLS[protocol]}.",
        splitting.describe_overlap(splits) if by in ("rater", "row") else "",
        describe_sample(answers),
    ]
    return folds, " ".join(filter(None, sentences))


def _attempt(estimator: Estimator, train: Comparisons) -> _Outcome:
    start = time.perf_counter()
    model = fit_without_warnings(clone(estimator), train)
    seconds, fitted = time.perf_counter() - start, map_of(model).of_items(train.items)
    return _Outcome(model, fitted, 1 - fitted.row_accuracy(train), seconds)


def _figures(whole: _Outcome, folds: list[_Outcome], scores: Scores) -> dict[str, Any]:
    """One method's row of the table."""
    trains, held_out = [fold.train_error for fold in folds], scores.summary()
    stopped = any(each.model.solve_report_.status == "stopped" for each in [whole, *folds])
    figures = [
        *_interval(float(np.mean(trains)), stats.t.ppf(0.975, len(folds) - 1) * stats.sem(trains)),
        *_interval(1 - held_out.accuracy, 1.96 * held_out.standard_error),
        float(np.median([fold.seconds for fold in folds])),
        whole.model.n_components_,
        "Some fits stopped short of their tolerance." if stopped else "",
        *_interval(held_out.question_accuracy, 1.96 * held_out.question_standard_error),
        held_out.chance,
    ]
    return dict(zip(_COLUMNS.split(), figures))


def _differences(scores: dict[str, Scores]) -> pd.DataFrame:
    rows = []
    for first, second in itertools.permutations(scores, 2):
        mean, error = scores[first].lead_over(scores[second])
        rows.append((first, second, mean, error, mean - 1.96 * error, mean + 1.96 * error))
    columns = ["method", "against", "difference", "standard_error", "low", "high"]
    return pd.DataFrame(rows, columns=columns).set_index(columns[:2])


def _interval(centre: float, half: float) -> tuple[float, float, float]:
    return centre, max(centre - half, 0.0), min(centre + half, 1.0)
