"""A direct fit from end to end: choose what was left open, then fit all the answers."""

import copy
import logging
from dataclasses import dataclass, field, replace

import numpy as np

from poe.answers import splitting
from poe.answers.questions import Questions
from poe.answers.series import Series
from poe.compute import geometry
from poe.compute.devices import CPU, Device
from poe.compute.workers import one_blas_thread
from poe.direct import restarts
from poe.direct.dimension import DIMENSIONS, over_dimensions, range_of_equals, widen
from poe.direct.features import first_prior, smoothed, with_features
from poe.direct.layout import is_local, unfolded
from poe.direct.search import FIXED, Search, first_alpha
from poe.fitting.calibration import Calibration, Calibrations, blur_of
from poe.fitting.held_out import Scores, Summary, shows_structure
from poe.likelihood import starts
from poe.likelihood.noise import USUAL_DISTANCE, PowerLaw
from poe.likelihood.objective import Setting
from poe.likelihood.observations import Observations
from poe.likelihood.priors import KernelFactor
from poe.likelihood.spread import spread_of

log = logging.getLogger(__name__)
_MOST_ITEMS_TO_TALLY = 2000  # Among more, a question is seldom asked twice.
# A spare axis lets a map mimic a lower power than its law's, but not a higher. So the search starts below 1.
_FIRST_POWER = 0.75
_SMALL_JOB = 1_000_000  # Pairs times dimensions, up to which restarts cost little.
_MEAN_IMPORTANCE = 0.7  # Under 1, so that they cannot all be whole and pass for counts.
_FRESH_DEALS = 2  # For a choice whose lead over chance could be luck.
_MANY_QUESTIONS = (
    75_000  # From here on, tuning takes long enough for a quick layout to be tried first.
)


@dataclass(frozen=True)
class Request:
    """The user's settings. None leaves one to be chosen."""

    loss: str
    dimension: int | None
    alpha: float | None
    noise_power: float | None
    n_starts: int | None
    max_iter: int
    n_jobs: int | None
    views: list[KernelFactor] = field(default_factory=list)  # Empty without features.
    groups: np.ndarray | None = (
        None  # Each item's, if there are many groups that only features link.
    )
    device: Device = CPU

    @property
    def free(self) -> frozenset[str]:
        return frozenset(
            name for name in ("dimension", "alpha", "noise_power") if getattr(self, name) is None
        )


@dataclass(frozen=True, eq=False)
class Result:
    """``validation`` has a row for each dimension tried: the dimension, then a held-out Summary."""

    setting: Setting
    fit: restarts.BestStart
    variances: np.ndarray
    calibrations: Calibrations
    validation: np.ndarray
    has_structure: bool | None
    dimension_range: tuple[int, int] | None = None
    has_unproven_features: bool = False  # Whether it uses features whose help could be luck.


def fit_ordinal(
    questions: Questions,
    n_items: int,
    series: Series | None,
    request: Request,
    rng: np.random.Generator,
) -> Result:
    """``series`` is the order of the items that the design takes for granted, if it does.

    Rounding can tip a close choice of the search. So importances are fitted at one scale, whatever their own.
    """
    if questions.are_counts:
        return _search_and_fit(questions, n_items, series, request, rng)
    scale = float(questions.counts[questions.counts > 0].mean()) / _MEAN_IMPORTANCE
    questions = replace(
        questions, counts=(questions.counts / scale).astype(np.float32).astype(float)
    )
    scaled = replace(request, alpha=request.alpha and request.alpha / scale)
    result = _search_and_fit(questions, n_items, series, scaled, rng)
    setting = replace(result.setting, alpha=request.alpha or result.setting.alpha * scale)
    report = replace(result.fit.report, objective=result.fit.report.objective * scale)
    return replace(result, setting=setting, fit=result.fit._replace(report=report))


def _search_and_fit(
    questions: Questions,
    n_items: int,
    series: Series | None,
    request: Request,
    rng: np.random.Generator,
) -> Result:
    questions = _to_fit(questions, n_items)
    if (
        series and request.dimension is None
    ):  # Such a design cannot tell a second dimension from a fold.
        request = replace(request, dimension=1)
    series = series if request.dimension == 1 else None
    setting = _first_guess(questions, n_items, request)

    def fit_all(
        setting: Setting, start: np.ndarray | None
    ) -> tuple[restarts.BestStart, np.ndarray]:
        log.info("Fitting %d dimensions to all the answers", setting.dimension)
        observations = Observations(questions, n_items, request.loss, request.device)
        n_starts = request.n_starts or (
            4 if observations.n_pairs * setting.dimension <= _SMALL_JOB else 1
        )
        if series:  # A start in any other order could only find a fold.
            begin = [starts.in_order(series.place, rng) for _ in range(n_starts)]
        else:
            begin = [] if start is None else [start]
            if n_more := n_starts - len(begin):
                begin += restarts.usual_starts(observations, setting, n_more, rng)[:n_more]
        fit = restarts.best_of(observations, setting, begin, request.max_iter, request.n_jobs)
        return fit, spread_of(setting.objective(observations), fit.points).item_variances

    # Features draw on a copy of the generator, so that a fit which they do not help is exactly the one without them.
    searched, is_unproven = None, False
    if request.views and not series:
        searched, is_unproven = _search_with_features(
            questions, n_items, setting, request, copy.deepcopy(rng)
        )
    searched = searched or _search(questions, n_items, series, setting, request, rng)
    if searched is None:
        if request.views:
            setting = replace(setting, prior=first_prior(request.views))
        return _untuned(setting, *fit_all(setting, None))
    search, chosen, tried = searched
    summary, has_structure = _confirmed(search, chosen)
    if not has_structure and chosen is not tried[0]:
        summary = _confirmed(search, chosen := tried[0])[0]
    with one_blas_thread():
        summaries = request.device.for_each(
            lambda each: summary if each is chosen else each.summary(), tried
        )
    validation = np.array(
        [(each.setting.dimension, *figures) for each, figures in zip(tried, summaries)]
    )
    dimensions = range_of_equals(chosen, tried) if request.dimension is None else None
    setting, start, calibrations = (
        chosen.setting,
        chosen.points[0],
        chosen.calibrations(search.variances(chosen)),
    )
    search.folds.training.clear()  # They take as much memory as the study.
    del search, searched
    return Result(
        setting,
        *fit_all(setting, start),
        calibrations,
        validation,
        has_structure,
        dimensions,
        is_unproven,
    )


def choose_setting(
    questions: Questions, n_items: int, request: Request, rng: np.random.Generator
) -> tuple[Setting, bool | None]:
    """The search alone, and whether the answers show structure. That is None if too few can be held out."""
    questions = _to_fit(questions, n_items)
    setting = _first_guess(questions, n_items, request)
    if (searched := _search(questions, n_items, None, setting, request, rng)) is None:
        return setting, None
    search, chosen, tried = searched
    has_structure = _confirmed(search, chosen)[1]
    return (chosen if has_structure else tried[0]).setting, has_structure


def _to_fit(questions: Questions, n_items: int) -> Questions:
    questions = questions if questions.counts.all() else questions.where(questions.counts > 0)
    return splitting.tallied(questions) if n_items <= _MOST_ITEMS_TO_TALLY else questions


def _confirmed(search: Search, chosen: Scores) -> tuple[Summary, bool]:
    """The held-out figures of a choice, and whether they show structure.

    A search keeps its luckiest fit. Where the lead over chance is small enough for that to matter, the choice is fitted
    again on folds that are dealt afresh, and judged by those alone.
    """
    summary = chosen.summary()
    if not shows_structure(summary.accuracy, 2 * summary.standard_error):
        others = [search.dealt_again() for _ in range(_FRESH_DEALS)]
        summaries = [each.afresh(chosen.setting).summary() for each in others if each]
        summary = Summary(*np.mean(summaries or [summary], axis=0))
    return summary, shows_structure(summary.accuracy, summary.standard_error)


def _search(
    questions: Questions,
    n_items: int,
    series: Series | None,
    setting: Setting,
    request: Request,
    rng: np.random.Generator,
) -> tuple[Search, Scores, list[Scores]] | None:
    """The search, the candidate chosen and those tried. None if there are too few answers."""
    is_large = len(questions) > _MANY_QUESTIONS
    is_margin_loss = request.loss in ("soe", "oenn")
    if (
        is_margin_loss
        and request.alpha is None
        and request.dimension
        and not series
        and is_large
        and request.device.is_host
    ):
        search = Search.open(questions, n_items, request.loss, FIXED, None, rng, request.n_jobs)
        if search and (layout := search.laid_out(setting)):
            return search, layout, [layout]
        del search  # Its training fold takes as much memory as the study.
    order = series.place if series else None
    search = Search.open(
        questions, n_items, request.loss, request.free, order, rng, request.n_jobs, request.device
    )
    if search is None:
        return None
    if request.dimension is None:
        return search, *over_dimensions(search, widen(search, setting))
    chosen = search.tuned(search.afresh(setting))
    if is_local(search, chosen):
        chosen = unfolded(search, chosen)
    return search, chosen, [chosen]


def _search_with_features(
    questions: Questions, n_items: int, setting: Setting, request: Request, rng: np.random.Generator
) -> tuple[tuple[Search, Scores, list[Scores]] | None, bool]:
    """As :func:`_search`, but None also if the features do not help. Then whether their help could be luck."""
    search = Search.open(questions, n_items, request.loss, request.free, None, rng, request.n_jobs)
    if search is None:
        return None, False
    most = max(each for each in DIMENSIONS if each <= min(16, n_items - 1))
    wide = replace(setting, dimension=request.dimension + 2 if request.dimension else most)
    # The evidence needs a likelihood, whatever the loss.
    found = with_features(
        search, request.views, Observations(questions, n_items, "logistic"), wide, request.groups
    )
    if found is None:
        return None, False
    widest, gain, is_clear = found
    if request.dimension is None:
        chosen, tried = over_dimensions(search, [widest])
    else:
        tried = [chosen := search.tuned(search.moved(widest, dimension=setting.dimension))]
    chosen = smoothed(search, chosen, gain)
    tried = [
        chosen if each.setting.dimension == chosen.setting.dimension else each for each in tried
    ]
    return (search, chosen, tried), not is_clear


def _untuned(setting: Setting, fit: restarts.BestStart, variances: np.ndarray) -> Result:
    """The probabilities are then the model's own."""
    law, note = (
        setting.noise_law,
        "There are too few answers to hold any out, so nothing was tuned or calibrated.",
    )
    slope = law.pivot * (geometry.radius_of(fit.points) / law.pivot) ** law.power
    own = Calibration(slope, setting.lapse, law.power, blur_of(slope, setting.dimension))
    fit = fit._replace(report=replace(fit.report, notes=(note,)))
    return Result(
        setting,
        fit,
        variances,
        Calibrations(own, own),
        np.empty((0, 1 + len(Summary._fields))),
        None,
    )


def _first_guess(questions: Questions, n_items: int, request: Request) -> Setting:
    alpha = first_alpha(questions, n_items) if request.alpha is None else request.alpha
    return Setting(
        request.dimension or min(2, n_items - 1),
        alpha,
        PowerLaw(request.noise_power or _FIRST_POWER, USUAL_DISTANCE),
    )
