"""Fit and judge settings on held-out answers, and tune the penalty and noise at one dimension."""

import logging
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from poe.answers.flattening import weighted_rows
from poe.answers.questions import Questions
from poe.compute import geometry
from poe.compute.arrays import Array, to_host
from poe.compute.devices import CPU, Device
from poe.compute.workers import run_jobs, thread_count
from poe.direct import restarts, stochastic
from poe.direct.restarts import FitLimits
from poe.fitting.held_out import Folds, Scores
from poe.fitting.map import Map
from poe.fitting.tuning import best_of, tune, walk
from poe.likelihood import lbfgs, starts
from poe.likelihood.asked_pairs import LOCAL
from poe.likelihood.noise import PowerLaw
from poe.likelihood.objective import Setting
from poe.likelihood.observations import Observations
from poe.likelihood.observers import USUAL_LAPSE
from poe.likelihood.spread import spread_of

log = logging.getLogger(__name__)

# A setting, with the map that it gives on each fold and the scores of those maps.
Candidate: TypeAlias = Scores[Setting]

FIXED = frozenset[str]()  # Nothing is left to the search.

_POWERS = (0.25, 0.5, 0.75, 1.0, 1.5, 2.0)
_ENOUGH_TO_CHOOSE = 25_000  # Held-out questions.
_ENOUGH_TO_CALIBRATE = 5000  # Held-out questions.
_VERY_MANY = 1_000_000  # Questions, from which each fit of the search takes a noticeable time.
_N_LEAPS = 3
_LEAP = 4  # A factor of alpha.
_OTHER_LAPSE = 0.03  # A smaller change in the lapse leaves a map as it is.
_CONSISTENT = 0.999  # Accuracy in training.
_PLENTIFUL = 0.95  # Held-out accuracy by row.
_NOISY = 0.9  # Held-out accuracy by row.
_LEAST_HOLD = 1.0  # The variance of a map over that of its prior.
_SHRUNKEN = 2.0  # The radius under which a map is small because its penalty is strong.


@dataclass(frozen=True, eq=False)
class Search:
    """Folds on which candidates are fitted and judged.

    Each fit starts from a neighbouring one, so that a whole search costs about as much as a few.

    Attributes
    ----------
    training : for each of the folds, its training questions made ready
    free : which of "dimension", "alpha" and "noise_power" are left to the search
    order : (n,), optional
        Each item's place in a series, from which a line starts.
    """

    questions: Questions
    folds: Folds
    training: list[Observations]
    free: frozenset[str]
    order: np.ndarray | None
    rng: np.random.Generator
    n_jobs: int | None

    @classmethod
    def open(
        cls,
        questions: Questions,
        n_items: int,
        loss: str,
        free: frozenset[str],
        order: np.ndarray | None,
        rng: np.random.Generator,
        n_jobs: int | None,
        device: Device = CPU,
    ) -> "Search | None":
        """Deal the folds. The result is None if too few answers can be held out."""
        enough = _ENOUGH_TO_CALIBRATE if free == FIXED else _ENOUGH_TO_CHOOSE
        folds = Folds.of(questions, rng, enough)
        if folds is None:
            return None
        training = [Observations(train, n_items, loss, device) for train in folds.training]
        return cls(questions, folds, training, free, order, rng, n_jobs)

    @property
    def n_items(self) -> int:
        return self.training[0].n_items

    @property
    def loss(self) -> str:
        return self.training[0].loss

    @property
    def is_serial(self) -> bool:
        """Whether the folds are best fitted one after another."""
        return not self.training[0].gains_from_threads

    @property
    def is_very_large(self) -> bool:
        return len(self.questions) > _VERY_MANY

    def dealt_again(self) -> "Search | None":
        """On other folds of the same questions, with nothing left to choose."""
        return self.open(
            self.questions,
            self.n_items,
            self.loss,
            free=FIXED,
            order=self.order,
            rng=self.rng,
            n_jobs=self.n_jobs,
            device=self.training[0].device,
        )

    def variances(self, setting: Setting, points_by_fold: list[Array]) -> list[np.ndarray]:
        """For each fold, the variances of its items' places."""
        return [
            spread_of(setting.objective(training), to_host(points)).item_variances
            for training, points in zip(self.training, points_by_fold)
        ]

    def afresh(self, setting: Setting) -> Candidate:
        """From new starts with spare axes, since few dimensions trap a start."""
        wider = self.first(replace(setting, dimension=setting.dimension + restarts.SPARE_AXES))
        return self.moved(wider, dimension=setting.dimension)

    def first(self, setting: Setting) -> Candidate:
        """From the graph of the asked pairs if the design is local, and otherwise at random.

        With few answers a weak penalty predicts nothing, and small steps from there only wander.
        Then a few leaps to stronger penalties are tried.
        """
        start_points = [[self._first_start(training, setting)] for training in self.training]
        best = self.judged(setting, start_points, near=None)
        if "alpha" in self.free and not best.has_structure:
            last = best
            for _ in range(_N_LEAPS):
                last = self.moved(last, alpha=_LEAP * last.setting.alpha)
                best = best.or_better(last)
        return best

    def laid_out(self, setting: Setting) -> Candidate | None:
        """By quick stochastic passes on the soft ordinal loss, with no penalty.

        The result is None unless the answers prove consistent and plentiful, as only then has a
        penalty nothing to add. Nor may they be about neighbours, which a folded map could meet too.
        """
        points_by_fold = []
        for training in self.training:
            rows, weights = weighted_rows(training.questions)
            start = starts.at_random((self.n_items, setting.dimension + 1), self.rng)
            points = stochastic.lay_out(rows, weights, start, self.rng, thread_count(self.n_jobs))
            sample = slice(None, None, len(rows) // _ENOUGH_TO_CHOOSE + 1)
            if geometry.accuracy(points, rows[sample], weights[sample]) < _CONSISTENT:
                return None
            asked_squares = geometry.squared_distances(points, rows[sample].reshape(-1, 2))
            if asked_squares.mean() < LOCAL * 2 * geometry.radius_of(points) ** 2:
                return None
            points_by_fold.append(points)
        layout = self._candidate(replace(setting, alpha=0.0), points_by_fold, near=None)
        return layout if layout.row_accuracy().mean >= _PLENTIFUL else None

    def moved(self, near: Candidate, **changes: Any) -> Candidate:
        """From the maps of a candidate, with some fields of its setting changed."""
        setting = replace(near.setting, **changes)
        if setting.dimension == 1 and self.order is not None:
            start_points = [[starts.in_order(self.order, self.rng)] for _ in self.training]
        else:
            start_points = [
                [starts.resized(points, setting.dimension, self.rng, setting.prior)]
                for points in near.points
            ]
        return self.judged(setting, start_points, near)

    def judged(
        self, setting: Setting, start_points: list[list[Array]], near: Candidate | None
    ) -> Candidate:
        """Fit each fold from each of its own starts, and keep its lowest fit."""
        log.info(
            "Judging dimension %d with alpha %.3g on held-out answers",
            setting.dimension,
            setting.alpha,
        )
        jobs = [
            (training, setting, of_fold, self._limits(setting, training, near))
            for training, of_fold in zip(self.training, start_points)
        ]
        fits = run_jobs(restarts.lowest, jobs, self.n_jobs, serial=self.is_serial, brief=True)
        candidate = self._candidate(setting, [fit.points for fit in fits], near)
        n_steps = fits[0].report.iterations
        log.debug("%s: log loss %.5f after %d steps", setting, candidate.log_loss, n_steps)
        return candidate

    def tuned(self, candidate: Candidate) -> Candidate:
        """With the best penalty and noise for its dimension."""
        candidate = self.with_best_alpha(candidate)
        other = self.with_best_noise(candidate)
        return candidate if other is candidate else self.with_best_alpha(other)

    def with_best_alpha(self, candidate: Candidate) -> Candidate:
        """Halve or double alpha for as long as that helps, and then try between the last steps.

        A shrunken map feels squared distances whatever its noise law, and can predict a little
        better than the next larger one. So a step without a gain ends the halving only once the
        map has grown.
        """
        if "alpha" not in self.free:
            return candidate
        tuning = tune(
            candidate.setting.alpha,
            candidate,
            judge=lambda near, alpha: self.moved(near, alpha=alpha),
            loosening=0.5,
            is_past_best=lambda best, last, _: geometry.radius_of(last.points[0]) > _SHRUNKEN,
            may_loosen=lambda last: not self._is_barely_held(last),
            hurries=True,
        )
        between = tuning.between_steps()
        if between == tuning.value:
            return tuning.best
        return tuning.best.or_better(self.moved(tuning.best, alpha=between))

    def with_best_noise(self, candidate: Candidate) -> Candidate:
        """Learn the power, and then the lapse."""
        if "noise_power" not in self.free:
            return candidate
        best = self._with_best_power(candidate)
        lapse = max(best.calibrated.calibration.lapse, USUAL_LAPSE)
        if abs(lapse - best.setting.lapse) >= _OTHER_LAPSE:
            return best.or_better(self.moved(best, lapse=lapse))
        return best

    def _with_best_power(self, candidate: Candidate) -> Candidate:
        """A map bends to suit its law, so each power needs a fit of its own."""

        def with_power(near: Candidate, power: float) -> Candidate:
            return self.moved(near, noise_law=PowerLaw.around(near.points[0], power))

        present = candidate.setting.noise_law.power
        lower = [power for power in reversed(_POWERS) if power < present]
        higher = [power for power in _POWERS if power > present]
        best = best_of(walk(candidate, with_power, lower))
        if best is candidate:
            best = best_of(walk(candidate, with_power, higher))
        return best

    def _first_start(self, training: Observations, setting: Setting) -> np.ndarray:
        from_graph = restarts.graph_starts(training, setting)
        if from_graph:
            return from_graph[0]
        return starts.at_random((self.n_items, setting.dimension), self.rng, setting.prior)

    def _is_barely_held(self, candidate: Candidate) -> bool:
        """Whether the answers are noisy, and the penalty's prior is already wider than the map.

        A weaker penalty can then only seem to help. It does where later questions were chosen by a
        map that earlier answers shaped, since they carry word of those answers into every fold.

        A prior from features is wide in a few directions only, so the size of a map says nothing
        about how firmly that one holds.
        """
        if candidate.setting.prior or self.loss != "logistic" or not _is_noisy(candidate):
            return False
        training = self.training[0]
        stretch = training.asked.stretch(candidate.points[0])
        hold = 2 * candidate.setting.alpha * stretch.mean() / training.questions.usual_weight
        return bool(hold < _LEAST_HOLD and np.sqrt(stretch.sum()) >= _SHRUNKEN)

    def _limits(
        self, setting: Setting, training: Observations, near: Candidate | None
    ) -> FitLimits:
        """Of a fold's fit. Only on precise answers do late steps still gain."""
        rough = FitLimits.rough(training)
        if near is None:
            return rough
        is_plain = not setting.prior and self.loss == "logistic"
        has_small_questions = all(len(block.pairs) in (2, 3) for block in self.questions.blocks)
        if self.is_very_large and is_plain and has_small_questions and _is_noisy(near):
            return FitLimits(*lbfgs.BRIEF_LIMITS)
        is_warm = setting.dimension <= near.setting.dimension
        return rough._replace(patience=lbfgs.WARM_PATIENCE) if is_warm else rough

    def _candidate(
        self, setting: Setting, points_by_fold: list[Array], near: Candidate | None
    ) -> Candidate:
        return Scores(
            self.folds,
            [Map.numbered(points, setting.observer) for points in points_by_fold],
            setting,
            power=setting.noise_law.power,
            near=near.calibrated.calibration if near else None,
        )


def _is_noisy(candidate: Candidate) -> bool:
    return candidate.row_accuracy().mean < _NOISY


def first_alpha(questions: Questions, n_items: int) -> float:
    """Well below the penalty at which noise alone would draw the map into a point."""
    return 0.03 * questions.usual_weight * float(np.sqrt(questions.n_asked / n_items))
