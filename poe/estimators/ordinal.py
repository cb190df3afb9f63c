"""Direct embedding: the coordinates themselves are fitted to the answers."""

import logging
import time
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from poe.answers import naming
from poe.answers.comparisons import Comparisons, as_comparisons
from poe.estimators.base import Estimator, coordinate_frame
from poe.estimators.large import LargeStudy
from poe.estimators.search import DIMENSIONS, HeldOut, Search, Trial, resized
from poe.model.losses import LAPSE, LOSSES
from poe.solvers import calibration, geometry
from poe.solvers.direct import lbfgs
from poe.solvers.report import SolveReport
from poe.support.checks import DataWarning, listing, require_choice, require_count, require_memory, require_positive
from poe.support.jobs import one_blas_thread, run_jobs, thread_count

log = logging.getLogger(__name__)
_LARGE_ITEMS, _LARGE_ROWS = 3000, 1_000_000
_FEWEST_TRIALS = 30  # With fewer, held-out answers cannot choose anything.


class OrdinalEmbedding(Estimator):
    """Coordinates that make the answers likely. This is the method for noisy human answers.

    Parameters
    ----------
    n_components : "auto" or int
        ``auto`` takes the smallest dimension, up to 32, that predicts held-out training answers as well as any.
    loss : {"logistic", "soe", "ste", "tste", "ckl", "gnmds"}
    alpha : "auto" or float
        The L2 penalty on the coordinates. ``auto`` chooses it on held-out training answers.
    n_init : "auto" or int
        How many starts to try. ``auto`` is four for a small study and one otherwise.
    random_state : int or None
        With a seed, the coordinates are the same for any ``n_jobs``.
    max_iter : int
        The most quasi-Newton steps in the final fit.
    n_jobs : int or None
        Workers for folds, restarts and long gradients. None uses every core.

    Attributes
    ----------
    n_components_, alpha_
        What was used.
    validation_ : DataFrame
        By dimension tried: held-out ``accuracy``, its ``standard_error`` and the ``log_loss``.
    has_structure_ : bool or None
        Whether held-out answers are predicted better than by chance. None if there are too few to tell.
    restart_distance_ : float or None
        The largest Procrustes distance from the map kept to another that fits as well. None with one start.

    Examples
    --------
    >>> from poe.datasets import simulate_answers
    >>> answers = simulate_answers(np.linspace(0, 1, 12), 600, noise=0.05, random_state=0)
    >>> model = OrdinalEmbedding(random_state=0).fit(answers)
    >>> model.n_components_, model.neighbors(0, 1)["item"].tolist()
    (1, [1])
    """

    has_structure_: bool | None
    saved_state = Estimator.saved_state | {
        "dimension": "n_components_",
        "alpha": "alpha_",
        "validation": "_validation",
        "has_structure": "has_structure_",
        "restart_distance": "restart_distance_",
        "calibration": "_calibration",
    }
    _when_stopped = "Raise max_iter or alpha."

    def __init__(
        self,
        n_components: int | str = "auto",
        loss: str = "logistic",
        alpha: float | str = "auto",
        n_init: int | str = "auto",
        random_state: Any = None,
        *,
        max_iter: int = 2000,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.loss = loss
        self.alpha = alpha
        self.n_init = n_init
        self.random_state = random_state
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    @property
    def validation_(self) -> pd.DataFrame:
        columns = ["dimension", "accuracy", "standard_error", "log_loss"]
        return pd.DataFrame(self._validation, columns=columns).astype({"dimension": int}).set_index("dimension")

    def predict_proba(self, X: Any) -> np.ndarray:
        """(m, 2) chances that each row is answered the other way and as written, calibrated on held-out answers."""
        lead = calibration.leads(
            *self._points_for(as_comparisons(X, row_for_row=True)), calibration.radius_of(self.embedding_)
        )
        holds = calibration.chances(lead, *self._calibration)
        return np.column_stack([1 - holds, holds])

    def place(self, X: Any) -> pd.DataFrame:
        """Coordinates, by item, for the new items that the answers name. The model and its own items do not change."""
        check_is_fitted(self)
        answers = as_comparisons(X)
        known = naming.find(answers.items, self.items_)
        answers = answers[(known < 0)[answers.quadruplets].any(axis=1) & (answers.weights > 0)]
        new = (known < 0) & (answers._appearances() > 0)
        if not new.any():
            raise ValueError("These answers name no new item. The model's own are in embedding_.")
        for group in answers._groups():
            if len(group) > 1 and (naming.find(group, self.items_) < 0).all():
                raise ValueError(f"No answer links {listing(group)} to an item of the model, so they cannot be placed.")
        objective = lbfgs.Objective(
            answers.quadruplets, answers.weights, self.loss, self.alpha_, thread_count(self.n_jobs)
        )
        # Two spare axes let a new item pass round the old ones, rather than stick on the wrong side of them.
        points = geometry.with_width(self.embedding_[known], self.n_components_ + 2)
        points[known < 0] = resized(None, points[known < 0].shape, np.random.default_rng(0)) * calibration.radius_of(
            self.embedding_
        )
        for width in (points.shape[1], self.n_components_):
            points = lbfgs.minimise(objective, points[:, :width], 1e-7, self.max_iter, new)[0]
        return coordinate_frame(answers.items[new], points[new].astype(float))

    def refit(self, answers: Comparisons, seed: int) -> np.ndarray:
        """Warm-started from the fitted coordinates."""
        place = naming.locate(answers.items, self.items_, "among this model's items").astype(np.int32)
        objective = lbfgs.Objective(place[answers.quadruplets], answers.weights, self.loss, self.alpha_)
        return lbfgs.minimise(objective, self.embedding_, 1e-5, 300)[0]

    def _fit(self, answers: Comparisons) -> None:
        require_count("n_components", self.n_components, "auto")
        require_choice("loss", self.loss, LOSSES)
        require_positive("alpha", self.alpha, "auto", zero=True)
        require_count("n_init", self.n_init, "auto")
        require_count("max_iter", self.max_iter)
        n_items, began = len(answers.items), time.perf_counter()
        width = 16 if self.n_components == "auto" else int(self.n_components)
        job = f"Embedding {n_items:,} items in {width:,} dimensions from {len(answers):,} answers"
        require_memory(130.0 * n_items * width + 40.0 * len(answers), job, "Lower n_components, or use fewer answers.")
        answers = answers if answers.weights.all() else answers[answers.weights > 0]
        rng = np.random.default_rng(self.random_state)
        self._validation, self.has_structure_ = np.empty((0, 4)), None
        with one_blas_thread():
            large = n_items > _LARGE_ITEMS or len(answers) > _LARGE_ROWS
            fits = self._fit_large(answers, rng) if large else self._fit_small(answers, rng)
            # A few units of log likelihood are within chance, and so is a thousandth of a large objective.
            least = min(report.objective for _, report in fits)
            rivals = [fit for fit in fits if fit[1].objective <= least + max(4 * answers.weights.mean(), 1e-3 * least)]
            points, report = rivals[0]  # The first start is the one that held-out answers have vouched for.
            self.restart_distance_ = (
                max(geometry.procrustes(other, points)[1] for other, _ in rivals) if len(fits) > 1 else None
            )
            self.embedding_ = geometry.principal_axes(points)
        self.items_, self.n_components_ = answers.items, points.shape[1]
        self.solve_report_ = replace(report, seconds=time.perf_counter() - began)

    def _fit_small(self, answers: Comparisons, rng: np.random.Generator) -> list[tuple[np.ndarray, SolveReport]]:
        n_items = len(answers.items)
        fixed = None if self.n_components == "auto" else int(self.n_components)
        alpha = (
            0.03 * float(answers.weights.mean()) * np.sqrt(len(answers) / n_items)
            if self.alpha == "auto"
            else float(self.alpha)
        )
        if answers._units("trial").max() + 1 < _FEWEST_TRIALS:
            dimension, start, self.alpha_ = fixed or min(2, n_items - 1), None, alpha
            notes = ["There are too few answers to hold any out, so nothing was tuned or calibrated."]
        else:
            chosen = self._search(
                Search(answers, self.loss, rng, self.n_jobs, quick=bool(fixed) and self.alpha != "auto"), fixed, alpha
            )
            dimension, start, notes = chosen.dimension, chosen.points[0], []
        n_init = (4 if len(answers) * dimension <= 500_000 else 1) if self.n_init == "auto" else int(self.n_init)
        log.info("Fitting %d dimensions to all the answers", dimension)
        objective = lbfgs.Objective(
            answers.quadruplets,
            answers.weights,
            self.loss,
            self.alpha_,
            thread_count(self.n_jobs) if n_init == 1 else 1,
        )
        starts = [resized(None, (n_items, dimension + 2), rng) for _ in range(n_init)]
        if start is not None:
            starts[0] = resized(start, (n_items, dimension), rng)
        fits = run_jobs(_descend, [(objective, each, dimension, self.max_iter) for each in starts], self.n_jobs)
        if start is None:
            self._calibration = calibration.radius_of(min(fits, key=lambda fit: fit[1].objective)[0]), LAPSE
        return [(points, replace(report, notes=tuple(notes))) for points, report in fits]

    def _search(self, search: Search, fixed: int | None, alpha: float) -> Trial:
        """Start in more dimensions than are wanted and project down, because few dimensions trap a random start."""
        tune = search.tune if self.alpha == "auto" else lambda trial: trial

        def or_in_order(trial: Trial) -> Trial:
            # Some designs, such as MLDS's, take the order of the stimuli for granted, and a folded scale fits them too.
            rivals = [search.in_order(trial.alpha)] if trial.dimension == 1 else []
            return min([trial, *rivals], key=lambda each: each.loss)

        if fixed:
            chosen = tune(or_in_order(search.fit(fixed, alpha, search.fit(fixed + 2, alpha))))
            return self._record(search.held_out, [chosen], chosen)
        allowed = [dimension for dimension in DIMENSIONS if dimension < search.n_items]
        trials = [tune(search.fit(max(dimension for dimension in allowed if dimension <= 16), alpha))]
        for dimension in [each for each in allowed if each < trials[0].dimension][::-1]:
            trials.append(or_in_order(search.fit(dimension, trials[0].alpha, trials[-1])))
        for dimension in [each for each in allowed if each > 16]:
            widest = max(trials, key=lambda trial: trial.dimension)
            if search.held_out.least_dimension(trials) is widest:
                trials.append(search.fit(dimension, widest.alpha, widest))
        # Fewer dimensions need less of a penalty, so each gets its own before it is ruled out.
        tuned = {trials[0].dimension}
        while True:
            chosen = search.held_out.least_dimension(trials)
            below = max(
                (trial.dimension for trial in trials if trial.dimension < chosen.dimension), default=chosen.dimension
            )
            pending = {chosen.dimension, below} - tuned
            if not pending:
                return self._record(search.held_out, trials, chosen)
            trials, tuned = [tune(trial) if trial.dimension in pending else trial for trial in trials], tuned | pending

    def _fit_large(self, answers: Comparisons, rng: np.random.Generator) -> list[tuple[np.ndarray, SolveReport]]:
        study = LargeStudy(
            answers, self.loss, None if self.alpha == "auto" else float(self.alpha), rng, thread_count(self.n_jobs)
        )
        trials = study.dimensions() if self.n_components == "auto" else [study.lay_out(int(self.n_components))]
        chosen = study.refine(study.held_out.least_dimension(trials))
        self._record(
            study.held_out, [chosen if trial.dimension == chosen.dimension else trial for trial in trials], chosen
        )
        others = [study.lay_out(chosen.dimension) for _ in range(0 if self.n_init == "auto" else int(self.n_init) - 1)]
        return [study.finish(trial.points[0], self.alpha_, self.max_iter) for trial in [chosen, *others]]

    def _record(self, held_out: HeldOut, trials: list[Trial], chosen: Trial) -> Trial:
        self._validation = np.array(
            sorted((trial.dimension, *held_out.mean(trial.credit), trial.loss) for trial in trials)
        )
        self.has_structure_ = held_out.finds_structure(chosen)
        if not self.has_structure_:
            chosen = min(trials, key=lambda trial: trial.dimension)
        self.alpha_, self._calibration = float(chosen.alpha), chosen.calibration
        return chosen

    def _warn_about(self, answers: Comparisons) -> None:
        super()._warn_about(answers)
        if self.has_structure_ is False:
            message = (
                "The answers show no structure: held-out ones are predicted no better than by chance, "
                "so the map means nothing."
            )
            warnings.warn(message, DataWarning, stacklevel=3)
        elif (self.restart_distance_ or 0) > 0.1:
            advice = (
                "Where the questions take the order of the items for granted, as in MLDS, a folded scale fits too. "
                "Check that the order is the one you expect."
                if self.n_components_ == 1
                else "Trust neighbours more than the layout, or collect more answers."
            )
            warnings.warn(
                "Restarts found different maps that fit equally well (Procrustes distance "
                f"{self.restart_distance_:.2f}). {advice}",
                DataWarning,
                stacklevel=3,
            )


def _descend(
    objective: lbfgs.Objective, start: np.ndarray, dimension: int, max_iter: int
) -> tuple[np.ndarray, SolveReport]:
    if start.shape[1] > dimension:
        start = geometry.principal_axes(lbfgs.minimise(objective, start, 1e-4, 300)[0])[:, :dimension]
    return lbfgs.minimise(objective, start, 2e-6, max_iter)
