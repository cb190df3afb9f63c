"""Run several methods on the same folds."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from poe.answers import splitting
from poe.answers.comparisons import Comparisons, as_comparisons
from poe.answers.coverage import appearances
from poe.answers.purposes import describe_sample
from poe.compute.choosing import UnservedError
from poe.compute.workers import run_jobs
from poe.fitting.estimator import Estimator, model_of
from poe.fitting.folds import folds_of_answer_splits
from poe.fitting.held_out import Folds, Scores
from poe.fitting.map import Map
from poe.fitting.placing.views import Views, own_coordinates
from poe.fitting.recipes import Recipe
from poe.likelihood.observers import SHARED
from poe.study.comparing import entrants, tables
from poe.study.comparing.result import RAW_FEATURES, MethodComparison
from poe.study.comparing.splitters import splits_by
from poe.study.comparing.tables import MethodRun
from poe.study.methods import method_of, placeable
from poe.support.checks import TooLargeError, counted, require_choice
from poe_kernels import Kernel

log = logging.getLogger(__name__)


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
        The names are ``ordinal``, ``soft-poe``, ``poe``, ``oenn``, ``sparse`` and ``mlds``, and
        with ``kernels`` also ``ordinal-features``, ``mkpoe``, ``mkpoe-sum``, ``mkpoe-diagonal`` and
        ``oenn-features``. The default is all that can run, except ``sparse`` and ``mlds``. With
        folds of items, ``sparse`` runs too.
    kernels : mapping, optional
        If MKPOE or ``oenn-features`` runs, answers that name an item without features are left out
        for every method, and a warning counts them.
    n_components : int, optional
        For the methods given by name. By default each chooses its own, but ``poe`` needs all n - 1
        axes.
    by : {"trial", "rater", "item", "row"}
        What a fold keeps together. ``trial`` also keeps all the answers to one question together.
        Only a method with features can place held-out items, and the features' own distances are
        then scored beside the methods.
    n_splits : int
        The number of folds.
    n_jobs : int or None
        The number of workers. None uses every core. The result is the same for any number.
    random_state : int or None
    settings : mapping, optional
        Parameters by method, as in ``{"oenn": {"max_iter": 200}}``.
    device : str
        As for :class:`OrdinalEmbedding`, for every method that names none of its own. A method that
        the device does not serve is not run, and has a note.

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
        methods,
        kernels=kernels,
        n_components=n_components,
        by=by,
        n_splits=n_splits,
        n_jobs=n_jobs,
        random_state=random_state,
        settings=settings,
        device=device,
    )
    answers = contest.shared_answers(as_comparisons(answers))
    return contest.run(contest.split(answers))


class SplitStudy(NamedTuple):
    """Some answers, their folds, and a few sentences on how those were made."""

    answers: Comparisons
    folds: Folds
    protocol: str


class _FoldFit(NamedTuple):
    """All that is kept of a fit to one fold."""

    map: Map
    has_stopped: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class Contest:
    """The methods of a comparison, and its rules.

    Attributes
    ----------
    unserved
        For each method that cannot run on the device, the reason.
    raw_kernels
        The kernels whose own distances are scored beside the methods, if any.
    """

    estimators: dict[str, Estimator]
    unserved: dict[str, str]
    raw_kernels: Mapping[str, Kernel] | None
    by: str
    n_splits: int
    n_jobs: int | None
    random_state: Any

    @classmethod
    def of(
        cls,
        methods: entrants.Methods,
        *,
        kernels: Mapping[str, Kernel] | None,
        n_components: int | None,
        by: str,
        n_splits: int,
        n_jobs: int | None,
        random_state: Any,
        settings: Mapping[str, Mapping[str, Any]] | None,
        device: str,
    ) -> "Contest":
        """From the arguments of :func:`compare`."""
        require_choice("by", by, ("trial", "rater", "item", "row"))
        by_item = by == "item"
        estimators = entrants.estimators_of(
            methods,
            kernels=kernels,
            n_components=n_components,
            by_item=by_item,
            random_state=random_state,
        )
        unserved = entrants.set_device(estimators, device)
        entrants.set_workers(estimators, n_jobs)
        for name, parameters in (settings or {}).items():
            require_choice("A method in the settings", name, estimators)
            estimators[name].set_params(**parameters)

        raw_kernels = None
        if by_item and kernels and Views(kernels).tables and RAW_FEATURES not in estimators:
            raw_kernels = kernels
        return cls(
            estimators=estimators,
            unserved=unserved,
            raw_kernels=raw_kernels,
            by=by,
            n_splits=n_splits,
            n_jobs=n_jobs,
            random_state=random_state,
        )

    def shared_answers(self, answers: Comparisons) -> Comparisons:
        """Those that every method can use. If any are left out, so are the items that none name."""
        shared = answers
        for estimator in self.estimators.values():
            if method_of(estimator).is_from_features or self.by == "item":
                shared = placeable(estimator, shared, with_warning=True)
        return answers if len(shared) == len(answers) else shared.on_named_items()

    def split(self, answers: Comparisons) -> SplitStudy:
        splits = splits_by(answers, self.by, self.n_splits, self.random_state)
        folds = folds_of_answer_splits(answers, splits, self.by)
        if len(folds.tests) < 2:
            raise ValueError(
                f"There are too few answers to fill {self.n_splits} folds. Use fewer folds."
            )

        n_items = int(np.count_nonzero(appearances(answers)))
        sentences = [
            f"{counted(answers.n_questions, 'answer')} on {counted(n_items, 'item')}.",
            f"In {len(folds.tests)} folds, {splitting.PROTOCOLS[folds.protocol]}.",
        ]
        if self.by in ("rater", "row"):
            sentences.append(splitting.describe_overlap(splits))
        if self.by == "item":
            n_rows = sum(len(test) for test in folds.tests)
            sentences.append(f"Each of those {n_rows:,} rows counts as a question.")
        sentences.append(describe_sample(answers))
        return SplitStudy(answers, folds, protocol=" ".join(filter(None, sentences)))

    def run(self, study: SplitStudy, left_out: Mapping[str, str] | None = None) -> MethodComparison:
        """Run every method but those in ``left_out``, which gives a reason for each."""
        runs = {name: self._run_method(name, study, left_out or {}) for name in self.estimators}
        if self.raw_kernels:
            runs[RAW_FEATURES] = _run_raw_features(self.raw_kernels, study.folds)

        fits = {name: run.fit for name, run in runs.items() if run.fit is not None}
        differences = tables.table_of_differences(runs)
        return MethodComparison(
            table=tables.table_of_methods(runs, differences),
            distances=tables.table_of_distances(fits),
            models={name: model_of(fit) for name, fit in fits.items()},
            differences=differences,
            protocol=study.protocol,
            n_tested=study.folds.sampling.n_units,
        )

    def _run_method(self, name: str, study: SplitStudy, left_out: Mapping[str, str]) -> MethodRun:
        estimator = self.estimators[name]
        if self.by == "item" and not estimator.kernels:
            return _not_run("It cannot place items that it has not seen, as it has no features.")
        if name in left_out:
            return _not_run(left_out[name])
        if name in self.unserved:
            return _not_run(self.unserved[name])
        log.info("Comparing: %s", name)
        try:
            return self._fit_and_test(estimator, study)
        except (TooLargeError, ImportError, UnservedError) as error:
            return _not_run(str(error))

    def _fit_and_test(self, estimator: Estimator, study: SplitStudy) -> MethodRun:
        jobs = [(estimator, train) for train in study.folds.training]
        fold_fits = run_jobs(_fit_fold, jobs, Recipe(estimator).workers(self.n_jobs))
        scores = Scores(study.folds, [fold_fit.map for fold_fit in fold_fits])

        # The fit that is timed comes last and runs alone, so that it waits neither for compiling
        # nor for other fits.
        start = time.perf_counter()
        [fit] = run_jobs(clone(estimator).find_fit, [(study.answers,)], self.n_jobs)
        seconds = time.perf_counter() - start

        notes = []
        if sample := fit.sample_of(study.answers):
            notes.append(
                f"It was fitted to a random {sample.n_drawn:,} of the {sample.n_implied:,} "
                "comparisons that the study implies."
            )
        if fit.refit_device != "cpu":
            notes.append(f"It ran on {fit.refit_device}.")
        if self.by == "row" and study.answers.questions.n_acts < study.answers.weights.sum():
            notes.append("Trials were split, so the accuracy is by row, and too high.")
        if fit.report.status == "stopped" or any(fold_fit.has_stopped for fold_fit in fold_fits):
            notes.append("Some fits stopped short of their tolerance.")
        return MethodRun(" ".join(notes), scores, fit, seconds)


def _not_run(reason: str) -> MethodRun:
    return MethodRun(note="Not run. " + reason)  # An f-string would turn Advice into plain text.


def _fit_fold(estimator: Estimator, train: Comparisons) -> _FoldFit:
    """This is not a recipe's refit: the method chooses its settings again within each fold."""
    fit = clone(estimator).find_fit(train)
    return _FoldFit(fit.map.of_items(train.items), has_stopped=fit.report.status == "stopped")


def _run_raw_features(kernels: Mapping[str, Kernel], folds: Folds) -> MethodRun:
    scores = Scores(folds, [_raw_map(kernels, train) for train in folds.training])
    return MethodRun("The features' own distances, with no learning.", scores)


def _raw_map(kernels: Mapping[str, Kernel], train: Comparisons) -> Map:
    """An item that lacks a view is at the centre of that view's space."""
    is_trained_on = appearances(train) > 0
    points_by_view = []
    for name, kernel in kernels.items():
        view = {name: kernel}
        has_view = Views(view).has_all(train.items)
        training_items = train.items[has_view & is_trained_on]
        coordinates = own_coordinates(view, training_items, train.items[has_view])
        points = np.zeros((len(train.items), coordinates.shape[1]))
        points[has_view] = coordinates
        points_by_view.append(points)
    return Map(train.items, np.hstack(points_by_view), SHARED)
