"""OrdinalEmbedding for a study too large to cross-validate: one set of held-out rows, and stochastic passes."""

import logging
from dataclasses import replace

import numpy as np

from poe.answers.comparisons import Comparisons
from poe.estimators.search import DIMENSIONS, HeldOut, Trial, resized, walk
from poe.solvers.direct import lbfgs, stochastic
from poe.solvers.report import SolveReport

log = logging.getLogger(__name__)


class LargeStudy:
    """The soft ordinal loss lays the items out. Any other loss then takes over, by L-BFGS."""

    def __init__(
        self, answers: Comparisons, loss: str, alpha: float | None, rng: np.random.Generator, threads: int
    ) -> None:
        self.n_items, self.loss, self.alpha, self.rng, self.threads = len(answers.items), loss, alpha, rng, threads
        order = np.arange(len(answers), dtype=np.int32)
        rng.shuffle(order)
        self.n_held = int(np.clip(len(answers) // 50, 1, 30_000))
        units = order[: self.n_held]
        if answers.trials is not None:  # Bring the rest of each held-out trial to the front too.
            trial = answers._units("trial")
            held = np.isin(
                trial,
                np.unique(trial)[
                    rng.permutation(trial.max() + 1)[: max((trial.max() + 1) * self.n_held // len(answers), 1)]
                ],
            )[order]
            order, self.n_held = np.concatenate([order[held], order[~held]]), int(held.sum())
            units = trial[order[: self.n_held]]
        self.held_out = HeldOut(answers, [order[: self.n_held]], units)
        self.rows = np.empty_like(answers.quadruplets)
        for start in range(0, len(order), 1_000_000):
            self.rows[start : start + 1_000_000] = answers.quadruplets.take(order[start : start + 1_000_000], axis=0)
        self.weights = answers.weights[order] if answers.weights.strides[0] else answers.weights
        self.training = slice(self.n_held if self.n_held < len(order) else 0, None)
        self.passes = 0

    def lay_out(self, dimension: int) -> Trial:
        log.info("Laying out %d dimensions", dimension)
        alpha = (self.alpha or 0.0) if self.loss == "soe" else 0.0
        start = resized(None, (self.n_items, dimension + 1), self.rng).astype(np.float32)
        points, self.passes = stochastic.lay_out(
            self.rows[self.training], self.weights[self.training], start, alpha, self.threads
        )
        return self.held_out.judge(alpha, [points])

    def dimensions(self) -> list[Trial]:
        """Go up until another dimension no longer helps."""
        trials: list[Trial] = []
        for dimension in (each for each in DIMENSIONS if each < self.n_items):
            trials.append(self.lay_out(dimension))
            if self.held_out.least_dimension(trials).dimension < dimension:
                break
        return trials

    def refine(self, trial: Trial) -> Trial:
        """Choose alpha. The soft ordinal loss needs none, as its passes stop early."""
        if self.loss == "soe":
            return trial

        def refit(alpha: float, near: Trial) -> Trial:
            log.info("Judging alpha %.3g on held-out answers", alpha)
            objective = self._objective(self.training, alpha)
            return self.held_out.judge(
                alpha, [lbfgs.minimise(objective, _rescaled(objective, near.points[0]), 1e-3, 30)[0]]
            )

        return (
            walk(refit(0.02 * float(self.weights.mean()), trial), refit, 4.0)
            if self.alpha is None
            else refit(self.alpha, trial)
        )

    def finish(self, points: np.ndarray, alpha: float, max_iter: int) -> tuple[np.ndarray, SolveReport]:
        """Bring in the held-out rows."""
        objective = self._objective(slice(None), alpha)
        if self.loss != "soe":
            points, report = lbfgs.minimise(objective, _rescaled(objective, points), 1e-3, max_iter)
            return points, replace(report, solver="stochastic, then l-bfgs")
        passes = self.passes + stochastic.settle(self.rows, self.weights, points, alpha, self.threads)
        return points, SolveReport("stochastic", "converged", objective(points)[0], None, None, passes, 0.0)

    def _objective(self, rows: slice, alpha: float) -> lbfgs.Objective:
        return lbfgs.Objective(self.rows[rows], self.weights[rows], self.loss, alpha, self.threads)


def _rescaled(objective: lbfgs.Objective, points: np.ndarray) -> np.ndarray:
    """Each loss has its own idea of scale. Find it on a sample of the rows."""
    size = min(50_000, len(objective.weights))
    named, rows = np.unique(objective.quadruplets[:size], return_inverse=True)
    sample = replace(
        objective, quadruplets=rows.reshape(-1, 4).astype(np.int32), weights=objective.weights[:size], alpha=0.0
    )
    penalty = objective.alpha * float(np.sum(points**2)) * size / len(objective.weights)
    scale = min(
        2.0 ** np.arange(-8, 3, 0.5),
        key=lambda scale: sample(np.float32(scale) * points[named])[0] + scale**2 * penalty,
    )
    return np.float32(scale) * points
