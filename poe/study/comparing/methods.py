"""Run several methods on the same folds."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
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
from poe.fitting.fit import Fit
from poe.fitting.folds import folds_of_answer_splits
from poe.fitting.held_out import Folds, Scores
from poe.fitting.map import Map
from poe.fitting.placing.views import Views, own_coordinates
from poe.fitting.recipes import Recipe
from poe.likelihood.observers import SHARED
from poe.study.comparing import entrants, tables
from poe.study.comparing.descriptions import RAW_FEATURES
from poe.study.comparing.repeated_folds import Repeats, further_deals
from poe.study.comparing.result import MethodComparison
from poe.study.comparing.splitters import splits_by
from poe.study.comparing.tables import MethodRun
from poe.study.methods import method_of, placeable
from poe.support.advice import advice
from poe.support.checks import TooLargeError, counted, require_choice, require_count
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
    n_repeats: int | None = None,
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
        ``oenn-features``. The default is all that can run, except ``sparse`` and ``mlds``.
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
    n_repeats : int, optional
        With ``by="item"``, how many times the items are dealt into folds. By default that is done
        from 3 to 10 times, until the luck of the deals is within a third of the standard error of
        every accuracy and every margin.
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
        n_repeats=n_repeats,
        n_jobs=n_jobs,
        random_state=random_state,
        settings=settings,
        device=device,
    )
    answers = contest.shared_answers(as_comparisons(answers))
    return contest.run(contest.split(answers))


class SplitStudy(NamedTuple):
    """Some answers, their first folds, and a few sentences on how those were made."""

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
    n_repeats: int | None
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
        n_repeats: int | None = None,
        n_jobs: int | None,
        random_state: Any,
        settings: Mapping[str, Mapping[str, Any]] | None,
        device: str,
    ) -> "Contest":
        """From the arguments of :func:`compare`."""
        require_choice("by", by, ("trial", "rater", "item", "row"))
        require_count("n_repeats", n_repeats, None)
        by_item = by == "item"
        if not by_item and n_repeats not in (None, 1):
            raise ValueError(
                advice("Only folds of items are repeated. Use {by=item}, or leave out {n_repeats}.")
            )
        estimators = entrants.estimators_of(
            methods, kernels=kernels, n_components=n_components, random_state=random_state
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
            n_repeats=n_repeats if by_item else 1,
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
            sentences.append("Each of those rows counts as a question.")
        sentences.append(describe_sample(answers))
        return SplitStudy(answers, folds, protocol=" ".join(filter(None, sentences)))

    def run(self, study: SplitStudy, left_out: Mapping[str, str] | None = None) -> MethodComparison:
        """Run every method but those in ``left_out``, which gives a reason for each."""
        runs = {name: self._run_method(name, study, left_out or {}) for name in self.estimators}
        if self.raw_kernels:
            scores = _test_raw_features(self.raw_kernels, study.folds)
            runs[RAW_FEATURES] = MethodRun("The features' own distances, with no learning.", scores)

        first = {name: run.scores for name, run in runs.items() if run.scores is not None}
        repeats = self._repeat(study, first)
        for name, scores in repeats.pooled.items():
            run = replace(runs[name], scores=scores)
            if run.fit is not None:
                has_stopped = any(repeat.setting for repeat in repeats.of(name))
                run = replace(run, note=self._note_on(run.fit, study.answers, has_stopped))
            runs[name] = run

        fits = {name: run.fit for name, run in runs.items() if run.fit is not None}
        differences = tables.table_of_differences(runs)
        return MethodComparison(
            table=tables.table_of_methods(runs, differences),
            distances=tables.table_of_distances(fits),
            models={name: model_of(fit) for name, fit in fits.items()},
            differences=differences,
            protocol=f"{study.protocol} {repeats.describe()}".rstrip(),
            n_tested=repeats.folds.sampling.n_units,
            by=self.by,
            n_repeats=len(repeats),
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
            scores = self._test(estimator, study.folds)
            # The fit that is timed comes after those and runs alone, so that it waits neither for
            # compiling nor for other fits.
            start = time.perf_counter()
            [fit] = run_jobs(clone(estimator).find_fit, [(study.answers,)], self.n_jobs)
            seconds = time.perf_counter() - start
        except (TooLargeError, ImportError, UnservedError) as error:
            return _not_run(str(error))
        return MethodRun("", scores, fit, seconds)

    def _test(self, estimator: Estimator, folds: Folds) -> Scores[bool]:
        """The scores remember whether any fold's fit stopped short."""
        jobs = [(estimator, train) for train in folds.training]
        fold_fits = run_jobs(_fit_fold, jobs, Recipe(estimator).workers(self.n_jobs))
        has_stopped = any(fold_fit.has_stopped for fold_fit in fold_fits)
        return Scores(folds, [fold_fit.map for fold_fit in fold_fits], has_stopped)

    def _repeat(self, study: SplitStudy, first: Mapping[str, Scores]) -> Repeats:
        """Test those that ran on new folds of items, as often as is needed."""
        answers = study.answers
        repeats = Repeats(study.folds, first, self.n_repeats)
        deals = further_deals(answers, self.n_splits, self.random_state)
        while not repeats.are_enough:
            deal = next(deals)
            folds = folds_of_answer_splits(
                answers, [rows.of(answers) for rows in deal.splits], "item"
            )
            if folds.tests:
                log.info("Comparing on new folds of items: repeat %d", len(repeats) + 1)
                repeats.add(folds, {name: self._retest(name, folds, deal.seed) for name in first})
        return repeats

    def _retest(self, name: str, folds: Folds, seed: int) -> Scores:
        """With a new seed, so that the luck of a method's start is averaged too."""
        if name == RAW_FEATURES and self.raw_kernels:
            return _test_raw_features(self.raw_kernels, folds)
        return self._test(clone(self.estimators[name]).set_params(random_state=seed), folds)

    def _note_on(self, fit: Fit, answers: Comparisons, has_stopped_in_a_fold: bool) -> str:
        notes = []
        if sample := fit.sample_of(answers):
            notes.append(
                f"It was fitted to a random {sample.n_drawn:,} of the {sample.n_implied:,} "
                "comparisons that the study implies."
            )
        if fit.refit_device != "cpu":
            notes.append(f"It ran on {fit.refit_device}.")
        if self.by == "row" and answers.questions.n_acts < answers.weights.sum():
            notes.append("Trials were split, so the accuracy is by row, and too high.")
        if fit.report.status == "stopped" or has_stopped_in_a_fold:
            notes.append("Some fits stopped short of their tolerance.")
        return " ".join(notes)


def _not_run(reason: str) -> MethodRun:
    return MethodRun(note="Not run. " + reason)  # An f-string would turn Advice into plain text.


def _fit_fold(estimator: Estimator, train: Comparisons) -> _FoldFit:
    """This is not a recipe's refit: the method chooses its settings again within each fold."""
    fit = clone(estimator).find_fit(train)
    fold_map = replace(fit.map.of_items(train.items), placer=None)  # A placer is large.
    return _FoldFit(fold_map, has_stopped=fit.report.status == "stopped")


def _test_raw_features(kernels: Mapping[str, Kernel], folds: Folds) -> Scores:
    return Scores(folds, [_raw_map(kernels, train) for train in folds.training])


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
