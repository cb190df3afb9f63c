"""The whole recipe of a direct fit: choose what was left open, then fit all the answers."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from poe.answers import splitting
from poe.answers.questions import Questions
from poe.model.noise import PowerLaw
from poe.model.objective import Observations, Setting
from poe.selection.calibration import Calibration
from poe.selection.dimension import at_dimension, over_dimensions
from poe.selection.held_out import FEWEST_ACTS, Summary
from poe.selection.search import Freedom, Search
from poe.solvers import geometry
from poe.solvers.direct import restarts, starts

log = logging.getLogger(__name__)
_MOST_ITEMS_TO_TALLY = 2000  # Among more, a question is seldom asked twice.
_USUAL_DISTANCE = 5.0  # The pivot of a noise law whose power was given, so that alpha alone sets the scale.
_SMALL_JOB = 1_000_000  # Pairs times dimensions, up to which restarts cost little.
_SHORT_SCALE = 30  # Items.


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


@dataclass(frozen=True, eq=False)
class Result:
    """``validation`` has a row for each dimension tried: the dimension, then a held-out Summary."""

    setting: Setting
    fit: restarts.Fit
    calibration: Calibration
    row_calibration: Calibration
    validation: np.ndarray
    has_structure: bool | None


def fit_ordinal(
    questions: Questions, n_items: int, order: np.ndarray | None, request: Request, rng: np.random.Generator
) -> Result:
    """``order`` is each item's place in a series that the design takes for granted, if it does."""
    questions = questions if questions.counts.all() else questions.where(questions.counts > 0)
    if n_items <= _MOST_ITEMS_TO_TALLY:
        questions = splitting.tallied(questions)
    setting = _first_guess(questions, n_items, request)

    def fit_all(setting: Setting, start: np.ndarray | None) -> restarts.Fit:
        log.info("Fitting %d dimensions to all the answers", setting.dimension)
        observations = Observations(questions, n_items, request.loss)
        n_starts = request.n_starts or _usual_starts(observations, setting)
        if setting.dimension == 1 and order is not None:  # Any other start could only find a folded scale.
            start, n_starts = starts.in_order(order), 1
        return restarts.best_of(observations, setting, start, n_starts, request.max_iter, rng, request.n_jobs)

    free = Freedom(request.dimension is None, request.alpha is None, request.noise_power is None)
    search = (
        Search(questions, n_items, request.loss, free, order, rng, request.n_jobs)
        if questions.n_acts >= FEWEST_ACTS
        else None
    )
    if search is None or search.held_out.n_acts < FEWEST_ACTS / 2:
        setting = replace(setting, dimension=request.dimension or (min(2, n_items - 1) if order is None else 1))
        fit = fit_all(setting, None)
        note = "There are too few answers to hold any out, so nothing was tuned or calibrated."
        power, pivot = setting.noise_law.power, setting.noise_law.pivot
        own = Calibration(pivot * (geometry.radius_of(fit.points) / pivot) ** power, setting.lapse, power)
        fit = fit._replace(report=replace(fit.report, notes=(note,)))
        return Result(setting, fit, own, own, np.empty((0, 1 + len(Summary._fields))), None)

    chosen, tried = (
        over_dimensions(search, setting) if free.dimension else (only := at_dimension(search, setting), [only])
    )
    held_out = search.held_out
    del search  # The training folds of a large study take as much memory as the study.
    has_structure = held_out.finds_structure(chosen.maps)
    chosen = chosen if has_structure else tried[0]
    verdict = held_out.judge(chosen.maps, chosen.verdict.calibration)
    validation = np.array([(each.dimension, *held_out.summarise(each.maps, each.verdict)) for each in tried])
    row_calibration = held_out.row_calibration(chosen.maps, verdict)
    return Result(
        chosen.setting,
        fit_all(chosen.setting, chosen.maps[0]),
        verdict.calibration,
        row_calibration,
        validation,
        has_structure,
    )


def _first_guess(questions: Questions, n_items: int, request: Request) -> Setting:
    """The penalty starts well below the one at which noise alone would draw the map into a point."""
    unit = 1.0 if questions.are_counts else float(questions.counts.mean())
    alpha = 0.03 * unit * float(np.sqrt(questions.n_asked / n_items)) if request.alpha is None else request.alpha
    return Setting(request.dimension or 1, alpha, PowerLaw(request.noise_power or 1.0, _USUAL_DISTANCE))


def _usual_starts(observations: Observations, setting: Setting) -> int:
    if observations.n_pairs * setting.dimension > _SMALL_JOB:
        return 1
    # A short scale is cheap, and can fold in many places. It takes many starts to be sure of meeting a second fold.
    return 24 if setting.dimension == 1 and observations.n_items <= _SHORT_SCALE else 4
