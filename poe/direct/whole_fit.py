"""A direct fit from end to end: choose what was left open, then fit all the answers."""

import copy
import logging
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from poe.answers import splitting
from poe.answers.questions import Questions
from poe.answers.series import Series
from poe.compute import geometry
from poe.compute.arrays import Array
from poe.compute.devices import CPU, Device
from poe.compute.workers import one_blas_thread
from poe.direct import restarts
from poe.direct.dimension import DIMENSIONS, ChosenDimension, over_dimensions, widen
from poe.direct.features import first_prior, smoothed, with_features
from poe.direct.layout import is_local, unfolded
from poe.direct.search import FIXED, Candidate, Search, first_alpha
from poe.fitting.calibration import Calibration, Calibrations, blur_of
from poe.fitting.held_out import Summary, shows_structure
from poe.likelihood import starts
from poe.likelihood.losses.row_losses import MARGIN_LOSSES
from poe.likelihood.noise import USUAL_DISTANCE, PowerLaw
from poe.likelihood.objective import Setting
from poe.likelihood.observations import Observations
from poe.likelihood.priors import KernelFactor
from poe.likelihood.spread import spread_of

log = logging.getLogger(__name__)

_MOST_ITEMS_TO_TALLY = 2000  # Among more, a question is seldom asked twice.
# A spare axis lets a map mimic a lower power than its law's, but not a higher one. So the search
# starts below 1.
_FIRST_POWER = 0.75
_WIDEST_WITH_FEATURES = 16  # The dimension in which the features are first weighed.
_SMALL_JOB = 1_000_000  # Pairs times dimensions, up to which restarts cost little.
_STARTS_OF_A_SMALL_JOB = 4
_MEAN_IMPORTANCE = 0.7  # It is under 1, so that they cannot all be whole and pass for counts.
_FRESH_DEALS = 2  # For a choice whose lead over chance could be luck.
# From so many questions, tuning takes long enough for a quick layout to be tried first.
_MANY_QUESTIONS = 75_000


@dataclass(frozen=True)
class Request:
    """The user's settings. None leaves one to be chosen.

    Attributes
    ----------
    factors : the factor of each kernel, and empty without features
    groups : (n,), optional
        Each item's group, if there are many groups that only features link.
    """

    loss: str
    dimension: int | None
    alpha: float | None
    noise_power: float | None
    n_starts: int | None
    max_iter: int
    n_jobs: int | None
    factors: list[KernelFactor] = field(default_factory=list)
    groups: np.ndarray | None = None
    device: Device = CPU

    @property
    def free(self) -> frozenset[str]:
        """The names of the settings that are left to the search."""
        names = ("dimension", "alpha", "noise_power")
        return frozenset(name for name in names if getattr(self, name) is None)


@dataclass(frozen=True, eq=False)
class Result:
    """What a direct fit found.

    Attributes
    ----------
    validation : a row for each dimension tried, with the dimension and then a held-out Summary
    has_structure : None if too few answers could be held out
    has_unproven_features : whether the fit uses features whose help could be luck
    """

    setting: Setting
    fit: restarts.BestStart
    variances: np.ndarray
    calibrations: Calibrations
    validation: np.ndarray
    has_structure: bool | None
    dimension_range: tuple[int, int] | None = None
    has_unproven_features: bool = False


class ChosenSetting(NamedTuple):
    setting: Setting
    has_structure: bool | None  # None if too few answers can be held out.


class _Searched(NamedTuple):
    search: Search
    choice: ChosenDimension
    has_unproven_features: bool = False


class _Tuned(NamedTuple):
    """What is kept of a search, so that its folds can be freed before the final fit."""

    setting: Setting
    start: Array
    calibrations: Calibrations
    validation: np.ndarray
    has_structure: bool
    dimension_range: tuple[int, int] | None
    has_unproven_features: bool


def fit_ordinal(
    questions: Questions,
    n_items: int,
    series: Series | None,
    request: Request,
    rng: np.random.Generator,
) -> Result:
    """``series`` is the order of the items that the design takes for granted, if it does.

    Rounding can tip a close choice of the search. So importances are fitted at one scale, whatever
    their own.
    """
    if questions.are_counts:
        return _DirectFit.of(questions, n_items, series, request).run(rng)
    scale = float(questions.counts[questions.counts > 0].mean()) / _MEAN_IMPORTANCE
    questions = replace(
        questions, counts=(questions.counts / scale).astype(np.float32).astype(float)
    )
    scaled = replace(request, alpha=request.alpha / scale) if request.alpha else request
    result = _DirectFit.of(questions, n_items, series, scaled).run(rng)
    setting = replace(result.setting, alpha=request.alpha or result.setting.alpha * scale)
    report = replace(result.fit.report, objective=result.fit.report.objective * scale)
    return replace(result, setting=setting, fit=result.fit._replace(report=report))


def choose_setting(
    questions: Questions, n_items: int, request: Request, rng: np.random.Generator
) -> ChosenSetting:
    """The search alone, without features and without a final fit."""
    direct_fit = _DirectFit.of(questions, n_items, series=None, request=request)
    searched = direct_fit.search_without_features(rng)
    if searched is None:
        return ChosenSetting(direct_fit.first_guess, has_structure=None)
    chosen, ladder = searched.choice
    if _has_structure(_confirmed_summary(searched.search, chosen)):
        return ChosenSetting(chosen.setting, has_structure=True)
    return ChosenSetting(ladder[0].setting, has_structure=False)


@dataclass(frozen=True, eq=False)
class _DirectFit:
    """The steps of one fit. It has a ``series`` only if it fits a line."""

    questions: Questions
    n_items: int
    series: Series | None
    request: Request
    first_guess: Setting

    @classmethod
    def of(
        cls, questions: Questions, n_items: int, series: Series | None, request: Request
    ) -> "_DirectFit":
        if not questions.counts.all():
            questions = questions.where(questions.counts > 0)
        if n_items <= _MOST_ITEMS_TO_TALLY:
            questions = splitting.tallied(questions)
        if series and request.dimension is None:
            # Such a design cannot tell a second dimension from a fold.
            request = replace(request, dimension=1)
        if request.dimension != 1:
            series = None
        dimension = request.dimension or min(2, n_items - 1)
        alpha = first_alpha(questions, n_items) if request.alpha is None else request.alpha
        noise_law = PowerLaw(request.noise_power or _FIRST_POWER, USUAL_DISTANCE)
        return cls(questions, n_items, series, request, Setting(dimension, alpha, noise_law))

    def run(self, rng: np.random.Generator) -> Result:
        tuned = self._tune(rng)
        if tuned is None:
            return self._untuned(rng)
        fit, variances = self._fit_all(tuned.setting, tuned.start, rng)
        return Result(
            setting=tuned.setting,
            fit=fit,
            variances=variances,
            calibrations=tuned.calibrations,
            validation=tuned.validation,
            has_structure=tuned.has_structure,
            dimension_range=tuned.dimension_range,
            has_unproven_features=tuned.has_unproven_features,
        )

    def search_without_features(self, rng: np.random.Generator) -> _Searched | None:
        """The result is None if there are too few answers."""
        laid_out = self._quick_layout(rng)
        if laid_out is not None:
            return laid_out
        search = self._open_search(self.request.free, rng, self.request.device)
        if search is None:
            return None
        if self.request.dimension is None:
            return _Searched(search, over_dimensions(search, widen(search, self.first_guess)))
        chosen = search.tuned(search.afresh(self.first_guess))
        if is_local(search, chosen):
            chosen = unfolded(search, chosen)
        return _Searched(search, ChosenDimension.only(chosen))

    def _quick_layout(self, rng: np.random.Generator) -> _Searched | None:
        """Stochastic passes in place of a search, where they suit the study and prove enough."""
        request = self.request
        is_worth_trying = (
            request.loss in MARGIN_LOSSES
            and request.alpha is None
            and request.dimension is not None
            and request.device.is_host
            and not self.series
            and len(self.questions) > _MANY_QUESTIONS
        )
        search = self._open_search(FIXED, rng) if is_worth_trying else None
        if search is None:
            return None
        layout = search.laid_out(self.first_guess)
        return None if layout is None else _Searched(search, ChosenDimension.only(layout))

    def _search_with_features(self, rng: np.random.Generator) -> _Searched | None:
        """The result is None if there are too few answers, or if the features do not help."""
        request = self.request
        search = self._open_search(request.free, rng)
        if search is None:
            return None
        if request.dimension is None:
            limit = min(_WIDEST_WITH_FEATURES, self.n_items - 1)
            widest = max(dimension for dimension in DIMENSIONS if dimension <= limit)
        else:
            widest = request.dimension + restarts.SPARE_AXES
        feature_help = with_features(
            search,
            request.factors,
            # The evidence needs a likelihood, whatever the loss.
            Observations(self.questions, self.n_items, "logistic"),
            replace(self.first_guess, dimension=widest),
            request.groups,
        )
        if feature_help is None:
            return None
        if request.dimension is None:
            choice = over_dimensions(search, [feature_help.best])
        else:
            narrowed = search.moved(feature_help.best, dimension=request.dimension)
            choice = ChosenDimension.only(search.tuned(narrowed))
        choice = choice.replaced_by(smoothed(search, choice.chosen, feature_help.gain))
        return _Searched(search, choice, has_unproven_features=not feature_help.is_clear)

    def _open_search(
        self, free: frozenset[str], rng: np.random.Generator, device: Device = CPU
    ) -> Search | None:
        return Search.open(
            self.questions,
            self.n_items,
            self.request.loss,
            free=free,
            order=self.series.place if self.series else None,
            rng=rng,
            n_jobs=self.request.n_jobs,
            device=device,
        )

    def _tune(self, rng: np.random.Generator) -> _Tuned | None:
        """The result is None if too few answers can be held out."""
        searched = None
        if self.request.factors and not self.series:
            # Features draw on a copy of the generator, so that a fit which they do not help is
            # exactly the one without them.
            searched = self._search_with_features(copy.deepcopy(rng))
        if searched is None:
            searched = self.search_without_features(rng)
        if searched is None:
            return None

        search, choice, has_unproven_features = searched
        summary = _confirmed_summary(search, choice.chosen)
        has_structure = _has_structure(summary)
        narrowest = choice.ladder[0]
        if not has_structure and choice.chosen is not narrowest:
            choice = choice._replace(chosen=narrowest)
            summary = _confirmed_summary(search, narrowest)

        chosen = choice.chosen
        tuned = _Tuned(
            setting=chosen.setting,
            start=chosen.points[0],
            validation=_validation(choice, summary, self.request.device),
            dimension_range=choice.range_of_equals() if self.request.dimension is None else None,
            calibrations=chosen.calibrations(search.variances(chosen.setting, chosen.points)),
            has_structure=has_structure,
            has_unproven_features=has_unproven_features,
        )
        search.folds.training.clear()  # They take as much memory as the study.
        return tuned

    def _fit_all(
        self, setting: Setting, start: Array | None, rng: np.random.Generator
    ) -> tuple[restarts.BestStart, np.ndarray]:
        """The fit to all the answers, and the variances of its items' places."""
        log.info("Fitting %d dimensions to all the answers", setting.dimension)
        request = self.request
        observations = Observations(self.questions, self.n_items, request.loss, request.device)
        is_small = observations.n_pairs * setting.dimension <= _SMALL_JOB
        n_starts = request.n_starts or (_STARTS_OF_A_SMALL_JOB if is_small else 1)
        if self.series:
            # A start in any other order could only find a fold.
            start_points = [starts.in_order(self.series.place, rng) for _ in range(n_starts)]
        else:
            start_points = [] if start is None else [start]
            n_more = n_starts - len(start_points)
            if n_more:
                start_points += restarts.usual_starts(observations, setting, n_more, rng)[:n_more]
        fit = restarts.best_start(
            observations, setting, start_points, request.max_iter, request.n_jobs
        )
        return fit, spread_of(setting.objective(observations), fit.points).item_variances

    def _untuned(self, rng: np.random.Generator) -> Result:
        """The fit at the first guess. Its probabilities are the noise law's own."""
        setting = self.first_guess
        if self.request.factors:
            setting = replace(setting, prior=first_prior(self.request.factors))
        fit, variances = self._fit_all(setting, start=None, rng=rng)
        law = setting.noise_law
        slope = law.pivot * (geometry.radius_of(fit.points) / law.pivot) ** law.power
        blur = blur_of(slope, setting.dimension)
        calibration = Calibration(slope, setting.lapse, law.power, blur)
        note = "There are too few answers to hold any out, so nothing was tuned or calibrated."
        return Result(
            setting=setting,
            fit=fit._replace(report=replace(fit.report, notes=(note,))),
            variances=variances,
            calibrations=Calibrations(questions=calibration, rows=calibration),
            validation=np.empty((0, 1 + len(Summary._fields))),
            has_structure=None,
        )


def _confirmed_summary(search: Search, chosen: Candidate) -> Summary:
    """The held-out figures of a choice.

    A search keeps its luckiest fit. Where the lead over chance is small enough for that to matter,
    the choice is fitted again on folds that are dealt afresh, and judged by those alone.
    """
    summary = chosen.summary()
    if shows_structure(summary.accuracy, 2 * summary.standard_error):
        return summary
    fresh_searches = [search.dealt_again() for _ in range(_FRESH_DEALS)]
    summaries = [fresh.afresh(chosen.setting).summary() for fresh in fresh_searches if fresh]
    return Summary(*np.mean(summaries or [summary], axis=0))


def _has_structure(summary: Summary) -> bool:
    return shows_structure(summary.accuracy, summary.standard_error)


def _validation(choice: ChosenDimension, of_chosen: Summary, device: Device) -> np.ndarray:
    """A row for each dimension, as in Result."""

    def row_of(candidate: Candidate) -> tuple[float, ...]:
        summary = of_chosen if candidate is choice.chosen else candidate.summary()
        return (candidate.setting.dimension, *summary)

    with one_blas_thread():
        return np.array(device.for_each(row_of, choice.ladder))
