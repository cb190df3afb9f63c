"""Fit and judge settings by cross-validation, and tune the penalty and the noise at one dimension."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from poe.answers.flattening import weighted_rows
from poe.answers.questions import Questions
from poe.compute import geometry
from poe.compute.arrays import Array, to_host
from poe.compute.devices import CPU, Device
from poe.compute.workers import run_jobs, thread_count
from poe.direct import restarts, stochastic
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
_POWERS = (0.25, 0.5, 0.75, 1.0, 1.5, 2.0)
_ENOUGH_TO_CHOOSE, _ENOUGH_TO_CALIBRATE = 25_000, 5000  # Held-out questions.
_OTHER_LAPSE = 0.03  # A smaller change in the lapse leaves a map as it is.
_CONSISTENT, _PLENTIFUL = 0.999, 0.95  # Accuracy in training, and held out.
_LEAST_HOLD, _NOISY = 1.0, 0.9  # The variance of a map over that of its prior; accuracy by row.
_SHRUNKEN = 2.0  # The radius under which a map is small because its penalty is strong.
_VERY_MANY = 1_000_000  # Questions, from which each fit of the search takes a noticeable time.
FIXED = frozenset[str]()


@dataclass(frozen=True, eq=False)
class Search:
    """Each fit starts from a neighbouring one, so that a whole search costs a few. A candidate is a Setting's Scores.

    Attributes
    ----------
    free : which of "dimension", "alpha" and "noise_power" are left to the search
    training : for each of the folds, its training questions made ready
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
        """None if too few answers can be held out."""
        folds = Folds.of(
            questions, rng, _ENOUGH_TO_CALIBRATE if free == FIXED else _ENOUGH_TO_CHOOSE
        )
        if folds is None:
            return None
        training = [Observations(train, n_items, loss, device) for train in folds.training]
        return cls(questions, folds, training, free, order, rng, n_jobs)

    @property
    def n_items(self) -> int:
        return self.training[0].n_items

    @property
    def is_very_large(self) -> bool:
        return len(self.questions) > _VERY_MANY

    def dealt_again(self) -> "Search | None":
        """On other folds of the same questions, with nothing left to choose."""
        loss, device = self.training[0].loss, self.training[0].device
        return self.open(
            self.questions, self.n_items, loss, FIXED, self.order, self.rng, self.n_jobs, device
        )

    def variances(self, candidate: Scores) -> list[np.ndarray]:
        """For each fold, those of its items' places."""
        return [
            spread_of(candidate.setting.objective(each), to_host(points)).item_variances
            for each, points in zip(self.training, candidate.points)
        ]

    def afresh(self, setting: Setting) -> Scores:
        """From new starts with spare axes, since few dimensions trap one."""
        wider = self.first(replace(setting, dimension=setting.dimension + restarts.SPARE_AXES))
        return self.moved(wider, dimension=setting.dimension)

    def first(self, setting: Setting) -> Scores:
        """From the graph of the asked pairs if the design is local, and otherwise from random starts.

        With few answers a weak penalty predicts nothing, and small steps from there only wander. Then leaps are tried.
        """
        shape = self.n_items, setting.dimension
        begin = [
            restarts.graph_starts(each, setting)[:1]
            or [starts.at_random(shape, self.rng, setting.prior)]
            for each in self.training
        ]
        best = self.judged(setting, begin, None)
        if "alpha" in self.free and not best.has_structure:
            last = best
            for _ in range(3):
                best = best.or_better(last := self.moved(last, alpha=4 * last.setting.alpha))
        return best

    def laid_out(self, setting: Setting) -> Scores | None:
        """By quick stochastic passes on the soft ordinal loss, with no penalty.

        None unless the answers prove consistent and plentiful, as only then has a penalty nothing to add. Nor may
        they be about neighbours, which a folded map could meet too.
        """
        maps = []
        for training in self.training:
            rows, weights = weighted_rows(training.questions)
            start = starts.at_random((self.n_items, setting.dimension + 1), self.rng)
            maps.append(
                stochastic.lay_out(rows, weights, start, self.rng, thread_count(self.n_jobs))
            )
            sample = slice(None, None, len(rows) // _ENOUGH_TO_CHOOSE + 1)
            if geometry.accuracy(maps[-1], rows[sample], weights[sample]) < _CONSISTENT:
                return None
            asked = geometry.squared_distances(maps[-1], rows[sample].reshape(-1, 2))
            if asked.mean() < LOCAL * 2 * geometry.radius_of(maps[-1]) ** 2:
                return None
        layout = self._scores(replace(setting, alpha=0.0), maps, None)
        return layout if layout.row_accuracy()[0] >= _PLENTIFUL else None

    def moved(self, near: Scores, **changes: object) -> Scores:
        """From the maps of a candidate, with some of its setting changed."""
        setting = replace(near.setting, **changes)
        if setting.dimension == 1 and self.order is not None:
            return self.judged(
                setting, [[starts.in_order(self.order, self.rng)] for _ in self.training], near
            )
        begin = [
            starts.resized(points, setting.dimension, self.rng, setting.prior)
            for points in near.points
        ]
        return self.judged(setting, [[start] for start in begin], near)

    def tuned(self, candidate: Scores) -> Scores:
        """With the best penalty and noise for its dimension."""
        candidate = self.with_best_alpha(candidate)
        other = self.with_best_noise(candidate)
        return candidate if other is candidate else self.with_best_alpha(other)

    def with_best_alpha(self, candidate: Scores) -> Scores:
        """Halve or double alpha for as long as that helps, and then try the lowest point between the last steps.

        A shrunken map feels squared distances whatever its noise law, and can predict a little better than the next
        larger one. So a step without a gain ends the halving only once the map has grown.
        """
        if "alpha" not in self.free:
            return candidate
        tuning = tune(
            candidate.setting.alpha,
            candidate,
            lambda near, alpha: self.moved(near, alpha=alpha),
            loosening=0.5,
            is_past_best=lambda best, last, _: geometry.radius_of(last.points[0]) > _SHRUNKEN,
            may_loosen=lambda last: not self._is_barely_held(last),
            hurries=True,
        )
        between = tuning.between_steps()
        if between == tuning.value:
            return tuning.best
        return tuning.best.or_better(self.moved(tuning.best, alpha=between))

    def with_best_noise(self, candidate: Scores) -> Scores:
        """Learn the power, and then the lapse. A map bends to suit its law, so each power needs a fit of its own."""
        if "noise_power" not in self.free:
            return candidate

        def with_power(near: Scores, power: float) -> Scores:
            return self.moved(near, noise_law=PowerLaw.around(near.points[0], power))

        own = candidate.setting.noise_law.power
        best = best_of(
            walk(candidate, with_power, [power for power in _POWERS[::-1] if power < own])
        )
        if best is candidate:
            best = best_of(walk(candidate, with_power, [power for power in _POWERS if power > own]))
        lapse = max(best.calibrated[0].lapse, USUAL_LAPSE)
        return (
            best.or_better(self.moved(best, lapse=lapse))
            if abs(lapse - best.setting.lapse) >= _OTHER_LAPSE
            else best
        )

    def _is_barely_held(self, candidate: Scores) -> bool:
        """Whether the answers are noisy, and the penalty's prior is already wider than the map.

        Less can then only seem to help. It does where later questions were chosen by a map that earlier answers
        shaped, since they carry word of those answers into every fold. A prior from features is wide in a few
        directions only, so the size of a map says nothing about how firmly that one holds.
        """
        if candidate.setting.prior:
            return False
        training = self.training[0]
        if training.loss != "logistic" or candidate.row_accuracy()[0] >= _NOISY:
            return False
        stretch = training.asked.stretch(candidate.points[0])
        width = 2 * candidate.setting.alpha * stretch.mean() / training.questions.usual_weight
        return bool(width < _LEAST_HOLD and np.sqrt(stretch.sum()) >= _SHRUNKEN)

    def _limits(
        self, setting: Setting, training: Observations, near: Scores | None
    ) -> tuple[float, int, int]:
        """The tolerance, most steps and patience of a fold's fit. Only on precise answers do late steps still gain."""
        is_plain = not setting.prior and training.loss == "logistic"
        are_small = all(len(block.pairs) in (2, 3) for block in self.questions.blocks)
        if (
            self.is_very_large
            and is_plain
            and are_small
            and near is not None
            and near.row_accuracy()[0] < _NOISY
        ):
            return lbfgs.BRIEF_LIMITS
        is_warm = near is not None and setting.dimension <= near.setting.dimension
        return *lbfgs.rough_limits(training), lbfgs.WARM_PATIENCE if is_warm else lbfgs.PATIENCE

    def judged(self, setting: Setting, begin: list[list[Array]], near: Scores | None) -> Scores:
        """Each fold keeps the lowest of the fits from its starts."""
        log.info(
            "Judging dimension %d with alpha %.3g on held-out answers",
            setting.dimension,
            setting.alpha,
        )
        jobs = [
            (each, setting, own, self._limits(setting, each, near))
            for each, own in zip(self.training, begin)
        ]
        fits = run_jobs(
            restarts.lowest,
            jobs,
            self.n_jobs,
            serial=not self.training[0].gains_from_threads,
            brief=True,
        )
        scores = self._scores(setting, [points for points, _ in fits], near)
        log.debug(
            "%s: log loss %.5f after %d steps", setting, scores.log_loss, fits[0][1].iterations
        )
        return scores

    def _scores(self, setting: Setting, points: list[Array], near: Scores | None) -> Scores:
        maps = [Map.numbered(each, setting.observer) for each in points]
        return Scores(
            self.folds, maps, setting, setting.noise_law.power, near.calibrated[0] if near else None
        )


def first_alpha(questions: Questions, n_items: int) -> float:
    """Well below the penalty at which noise alone would draw the map into a point."""
    return 0.03 * questions.usual_weight * float(np.sqrt(questions.n_asked / n_items))
