"""Run several methods on the same folds."""

import itertools
import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import clone

from poe.answers import splitting
from poe.answers.comparisons import Comparisons, as_comparisons
from poe.answers.coverage import appearances
from poe.answers.purposes import describe_sample
from poe.compute.choosing import UnservedError, choose_device, with_device
from poe.compute.workers import run_jobs
from poe.fitting.accessors import device_name_of, fit_without_warnings, map_of
from poe.fitting.estimator import Estimator
from poe.fitting.held_out import Folds, Scores
from poe.fitting.map import Map
from poe.fitting.placing.views import Views, own_coordinates
from poe.fitting.recipes import Recipe
from poe.likelihood.observers import SHARED
from poe.study.alignment import align
from poe.study.comparing.result import RAW_FEATURES, MethodComparison
from poe.study.comparing.splitters import AnswerKFold, ItemKFold, splits_of
from poe.study.methods import METHODS, method_called, method_of, placeable, takes_features
from poe.support.checks import TooLargeError, counted, require_choice
from poe_kernels import Kernel

log = logging.getLogger(__name__)
_COLUMNS = """train_error train_low train_high test_error test_low test_high seconds dimension note
question_accuracy question_low question_high chance gap"""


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
    device: str = "auto",
) -> MethodComparison:
    """Cross-validate several methods on the same folds, and fit each on all the answers.

    Parameters
    ----------
    answers : Comparisons
    methods : list of names, or mapping from name to estimator
        Among ``ordinal``, ``soft-poe``, ``poe``, ``oenn``, ``sparse`` and ``mlds``, and with ``kernels`` also
        ``ordinal-features``, ``mkpoe``, ``mkpoe-sum``, ``mkpoe-diagonal`` and ``oenn-features``. By default, all that
        can run but ``sparse`` and ``mlds``. With folds of items, ``sparse`` runs too.
    kernels : mapping, optional
        If MKPOE or ``oenn-features`` runs, answers that name an item without features are left out for every method,
        with a count.
    n_components : int, optional
        For the methods given by name. By default each chooses its own, but ``poe`` needs all n - 1 axes.
    by : {"trial", "rater", "item", "row"}
        What a fold keeps together. ``trial`` also keeps all the answers to one question together. Only a method with
        features can place held-out items, and the features' own distances are then scored beside the methods.
    n_splits : int
        The number of folds.
    n_jobs : int or None
        The number of workers. None uses every core. The result is the same for any number.
    random_state : int or None
    settings : mapping, optional
        Parameters by method, as in ``{"oenn": {"max_iter": 200}}``.
    device : str
        As for :class:`OrdinalEmbedding`, for every method that names none of its own. One that it does not serve is
        not run, and has a note.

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
    contest = Contest.of(
        methods, kernels, n_components, by, n_splits, n_jobs, random_state, settings, device
    )
    return contest.run(contest.shared_answers(as_comparisons(answers)))


@dataclass(frozen=True, eq=False)
class Contest:
    """The methods of a comparison, and its rules. ``raw`` holds the kernels whose own distances are scored too."""

    estimators: dict[str, Estimator]
    raw: Mapping[str, Kernel] | None
    by: str
    n_splits: int
    n_jobs: int | None
    random_state: Any
    unserved: dict[str, str]  # By method, why it cannot run on the device.

    @classmethod
    def of(
        cls,
        methods: Sequence[str] | Mapping[str, Estimator] | None,
        kernels: Mapping[str, Kernel] | None,
        n_components: int | None,
        by: str,
        n_splits: int,
        n_jobs: int | None,
        random_state: Any,
        settings: Mapping[str, Mapping[str, Any]] | None,
        device: str = "auto",
    ) -> "Contest":
        """From the arguments of :func:`compare`."""
        require_choice("by", by, ("trial", "rater", "item", "row"))
        if not isinstance(methods, Mapping):
            names = (
                _usual_methods(kernels, by)
                if methods is None
                else [methods]
                if isinstance(methods, str)
                else methods
            )
            methods = {name: _entrant(name, n_components, kernels, random_state) for name in names}
        estimators = {name: clone(estimator) for name, estimator in methods.items()}
        choose_device(device, is_large=False)
        unserved = {}
        for name, estimator in estimators.items():
            try:
                with_device(estimator, device, method_of(estimator).title)
            except UnservedError as error:
                unserved[name] = str(error)
            if n_jobs is not None and estimator.get_params().get("n_jobs", 0) is None:
                estimator.set_params(n_jobs=n_jobs)
        for name, own in (settings or {}).items():
            require_choice("A method in the settings", name, methods)
            estimators[name].set_params(**own)
        has_raw = by == "item" and kernels and Views(kernels).tables and RAW_FEATURES not in methods
        return cls(
            estimators, kernels if has_raw else None, by, n_splits, n_jobs, random_state, unserved
        )

    def shared_answers(self, answers: Comparisons) -> Comparisons:
        """Those that every method can use, on just the items that they name if any had to be left out."""
        shared = answers
        for estimator in self.estimators.values():
            if method_of(estimator).is_from_features or self.by == "item":
                shared = placeable(estimator, shared, with_warning=True)
        return answers if len(shared) == len(answers) else shared.on_named_items()

    def split(self, answers: Comparisons) -> tuple[Folds, str]:
        return _folds(answers, self.by, self.n_splits, self.random_state)

    def run(
        self, answers: Comparisons, left_out: Mapping[str, str] | None = None, split: Any = None
    ) -> MethodComparison:
        """Without the methods in ``left_out``, which gives a reason for each. The ``split`` may be at hand."""
        folds, protocol = split or self.split(answers)
        rows: dict[str, dict[str, Any]] = {}
        models, scores = {}, {}
        for name, estimator in self.estimators.items():
            reason = (left_out or {}).get(name, self.unserved.get(name))
            if self.by == "item" and not takes_features(estimator):
                reason = "It cannot place items that it has not seen, as it has no features."
            if reason is None:
                log.info("Comparing: %s", name)
                try:
                    models[name], scores[name], rows[name] = self._test(estimator, answers, folds)
                except (TooLargeError, ImportError, UnservedError) as error:
                    reason = str(error)
            rows.setdefault(name, {"note": f"Not run. {reason}"})
        if self.raw:
            scores[RAW_FEATURES] = Scores(
                folds, [_raw_map(self.raw, train) for train in folds.training]
            )
            rows[RAW_FEATURES] = _figures(scores[RAW_FEATURES]) | {
                "note": "The features' own distances, with no learning."
            }
        apart = [
            [align(first, second).distance for second in models.values()]
            for first in models.values()
        ]
        table = pd.DataFrame(
            list(rows.values()), pd.Index(list(rows), name="method"), _COLUMNS.split()
        )
        differences = _differences(scores)
        table["behind_best"] = table["question_accuracy"].max() - table["question_accuracy"]
        table["behind_best_error"] = table["behind_best"] * 0
        if len(scores) > 1:
            errors = differences.xs(table["question_accuracy"].idxmax(), level="against")[
                "standard_error"
            ]
            table.loc[errors.index, "behind_best_error"] = errors
        table["gap"] = table.pop("gap").astype(float)
        distances = pd.DataFrame(apart, list(models), list(models))
        return MethodComparison(
            table, distances, models, differences, protocol, folds.sampling.n_units
        )

    def _test(
        self, estimator: Estimator, answers: Comparisons, folds: Folds
    ) -> tuple[Estimator, Scores, dict[str, Any]]:
        """The fit to all the answers, the folds' scores, and the method's row of the table."""
        jobs = [(estimator, train) for train in folds.training]
        maps, statuses = zip(
            *run_jobs(_map_and_status, jobs, Recipe(estimator).workers(self.n_jobs))
        )
        # The fit that is timed comes last and runs alone, so that it waits neither for compiling nor for other fits.
        start = time.perf_counter()
        [model] = run_jobs(fit_without_warnings, [(clone(estimator), answers)], self.n_jobs)
        seconds, report, scores = (
            time.perf_counter() - start,
            model.solve_report_,
            Scores(folds, list(maps)),
        )
        notes = [] if (device := device_name_of(model)) == "cpu" else [f"It ran on {device}."]
        if self.by == "row" and answers.questions.n_acts < answers.weights.sum():
            notes.append("Trials were split, so the accuracy is by row, and too high.")
        if "stopped" in (report.status, *statuses):
            notes.append("Some fits stopped short of their tolerance.")
        of_fit = {
            "seconds": seconds,
            "dimension": model.n_components_,
            "gap": report.gap,
            "note": " ".join(notes),
        }
        return model, scores, _figures(scores) | of_fit


def _usual_methods(kernels: Mapping[str, Kernel] | None, by: str) -> list[str]:
    methods = [method for method in METHODS.values() if kernels or method.features != "needed"]
    names = [
        each.name
        for each in methods
        if each.is_compared or (by == "item" and kernels and each.features != "none")
    ]
    return [
        name for name in names if name != "mkpoe-sum" or len(kernels or ()) > 1
    ]  # A sum of one is that one.


def _entrant(
    name: str, n_components: int | None, kernels: Mapping[str, Kernel] | None, random_state: Any
) -> Estimator:
    """A method that has another name for its use of features runs without them. None has a dimension by default."""
    estimator = method_called(name).make(
        n_components, None if f"{name}-features" in METHODS else kernels, random_state
    )
    if n_components is None and isinstance(estimator.get_params().get("n_components"), int):
        estimator.set_params(n_components="auto")
    return estimator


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
        f"{counted(answers.n_questions, 'answer')} on {counted(answers.items[appearances(answers) > 0], 'item')}.",
        f"In {len(folds.tests)} folds, {splitting.PROTOCOLS[protocol]}.",
        splitting.describe_overlap(splits) if by in ("rater", "row") else "",
        f"Each of those {sum(map(len, folds.tests)):,} rows counts as a question."
        if by == "item"
        else "",
        describe_sample(answers),
    ]
    return folds, " ".join(filter(None, sentences))


def _map_and_status(estimator: Estimator, train: Comparisons) -> tuple[Map, str]:
    model = fit_without_warnings(clone(estimator), train)
    return map_of(model).of_items(train.items), model.solve_report_.status


def _raw_map(kernels: Mapping[str, Kernel], train: Comparisons) -> Map:
    """An item that lacks a view is at the centre of that view's space."""
    parts = []
    for name, kernel in kernels.items():
        has = Views({name: kernel}).has_all(train.items)
        own = own_coordinates(
            {name: kernel}, train.items[has & (appearances(train) > 0)], train.items[has]
        )
        parts.append(np.zeros((len(has), own.shape[1])))
        parts[-1][has] = own
    return Map(train.items, np.hstack(parts), SHARED)


def _figures(scores: Scores) -> dict[str, float]:
    """The accuracies in one row of the table."""
    trains = [
        1 - fitted.row_accuracy(train) for fitted, train in zip(scores.maps, scores.folds.training)
    ]
    half_width = stats.t.ppf(0.975, len(trains) - 1) * stats.sem(trains)
    held_out = scores.summary()
    return {
        **_interval("train_error", float(np.mean(trains)), half_width),
        **_interval("test_error", 1 - held_out.accuracy, 1.96 * held_out.standard_error),
        **_interval(
            "question_accuracy", held_out.question_accuracy, 1.96 * held_out.question_standard_error
        ),
        "chance": held_out.chance,
    }


def _differences(scores: dict[str, Scores]) -> pd.DataFrame:
    rows = []
    for first, second in itertools.permutations(scores, 2):
        mean, error = scores[first].lead_over(scores[second])
        rows.append((first, second, mean, error, mean - 1.96 * error, mean + 1.96 * error))
    columns = ["method", "against", "difference", "standard_error", "low", "high"]
    return pd.DataFrame(rows, columns=columns).set_index(columns[:2])


def _interval(name: str, centre: float, half: float) -> dict[str, float]:
    stem = name.partition("_")[0]
    return {
        name: centre,
        f"{stem}_low": max(centre - half, 0.0),
        f"{stem}_high": min(centre + half, 1.0),
    }
