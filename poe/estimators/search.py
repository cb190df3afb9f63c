"""Choose OrdinalEmbedding's penalty and dimension on held-out training answers."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from poe.answers import splitting
from poe.answers.comparisons import Comparisons
from poe.solvers import calibration, geometry
from poe.solvers.direct import lbfgs
from poe.support.jobs import run_jobs, thread_count

log = logging.getLogger(__name__)
DIMENSIONS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32)
_ENOUGH_HELD_OUT = 25_000
_STANDARD_ERRORS = 1.5  # A dimension predicts as well as the best if it is behind by less than this.


@dataclass(frozen=True, eq=False)
class Trial:
    """One setting: its fit on each fold, and how those predict the held-out rows."""

    alpha: float
    points: list[np.ndarray]
    credit: np.ndarray
    surprise: np.ndarray  # Each row's log loss, after calibration.
    loss: float
    calibration: tuple[float, float]

    @property
    def dimension(self) -> int:
        return self.points[0].shape[1]


class HeldOut:
    """Rows set aside for judging, with the trial that each belongs to."""

    def __init__(self, answers: Comparisons, tests: list[np.ndarray], units: np.ndarray) -> None:
        self.rows = [answers.quadruplets[test] for test in tests]
        self.weights, self.units = answers.weights[np.concatenate(tests)], np.unique(units, return_inverse=True)[1]

    def judge(self, alpha: float, points: list[np.ndarray]) -> Trial:
        lead = np.concatenate([calibration.leads(each, rows) for each, rows in zip(points, self.rows)])
        fitted = calibration.calibrate(lead, self.weights)
        surprise = -np.log(calibration.chances(lead, *fitted))
        return Trial(alpha, points, geometry.credit(lead), surprise, self.mean(surprise)[0], fitted)

    def mean(self, values: np.ndarray) -> tuple[float, float]:
        return splitting.clustered_mean(values, self.weights, self.units)

    def least_dimension(self, trials: list[Trial]) -> Trial:
        """The smallest that predicts as well as any, comparing the two row by row."""
        best = min(trials, key=lambda trial: trial.loss)
        behind = {trial: self.mean(trial.surprise - best.surprise) for trial in trials}
        level = [trial for trial, (mean, error) in behind.items() if mean <= _STANDARD_ERRORS * error + 1e-4]
        return min(level, key=lambda trial: trial.dimension)

    def finds_structure(self, trial: Trial) -> bool:
        """Three standard errors above chance, which leaves room for the search having picked its luckiest fit."""
        accuracy, error = self.mean(trial.credit)
        return accuracy > 0.5 + 3 * error


class Search:
    """Cross-validation by L-BFGS. Each fit starts from a neighbouring one, so that the whole search costs a few."""

    def __init__(
        self, answers: Comparisons, loss: str, rng: np.random.Generator, n_jobs: int | None, quick: bool
    ) -> None:
        self.n_items, self.loss, self.rng, self.n_jobs = len(answers.items), loss, rng, n_jobs
        units = answers._units("trial")
        n_folds = int(min(5 if len(answers) < 5 * _ENOUGH_HELD_OUT else 10, units.max() + 1))
        fold = splitting.deal(units, n_folds, rng)
        used = int(np.clip(np.ceil((2000 if quick else _ENOUGH_HELD_OUT) * n_folds / len(answers)), 1, n_folds))
        tests = [np.flatnonzero(fold == number) for number in range(used)]
        self.training = [
            (answers.quadruplets[fold != number], answers.weights[fold != number]) for number in range(used)
        ]
        self.held_out = HeldOut(answers, tests, units[np.concatenate(tests)])

    def fit(self, dimension: int, alpha: float, near: Trial | None = None) -> Trial:
        log.info("Judging %d dimensions with alpha %.3g on held-out answers", dimension, alpha)
        starts = [
            resized(near.points[fold] if near else None, (self.n_items, dimension), self.rng)
            for fold in range(len(self.training))
        ]
        threads = thread_count(self.n_jobs) if len(starts) == 1 else 1
        jobs = [
            (lbfgs.Objective(*rows, self.loss, alpha, threads), start, 1e-4, 300)
            for rows, start in zip(self.training, starts)
        ]
        return self.held_out.judge(alpha, [points for points, _ in run_jobs(lbfgs.minimise, jobs, self.n_jobs)])

    def in_order(self, alpha: float) -> Trial:
        """One dimension, started from the order of the items."""
        jobs = [
            (lbfgs.Objective(*rows, self.loss, alpha), np.linspace(-4, 4, self.n_items)[:, None], 1e-4, 300)
            for rows in self.training
        ]
        return self.held_out.judge(alpha, [points for points, _ in run_jobs(lbfgs.minimise, jobs, self.n_jobs)])

    def tune(self, trial: Trial) -> Trial:
        """Walk alpha by factors of two, in whichever direction helps."""
        return walk(trial, lambda alpha, near: self.fit(trial.dimension, alpha, near))


def walk(trial: Trial, refit: Callable[[float, Trial], Trial], factor: float = 2.0) -> Trial:
    for step in (1 / factor, factor):
        best = last = trial
        for _ in range(12):
            last = refit(last.alpha * step, last)
            flat = min(last.loss, best.loss) > 0.69 and step < 1 and last.alpha > trial.alpha / 20  # All at one point.
            if last.loss < best.loss - 1e-4:
                best = last
            elif not flat:
                break
        if best is not trial:
            return best
    return trial


def resized(points: np.ndarray | None, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """A start: the leading axes of an earlier fit, shaken so that axes which had shrunk to nothing can grow again."""
    noise = rng.standard_normal(shape, dtype=np.float32) / np.sqrt(shape[1])
    if points is None:
        return 0.3 * noise
    return geometry.with_width(geometry.principal_axes(points), shape[1]) + 0.05 * noise
