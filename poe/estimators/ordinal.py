"""Direct embedding: the coordinates themselves are fitted to the answers."""

import time
import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from poe.answers import naming
from poe.answers.comparisons import Comparisons, as_comparisons
from poe.answers.coverage import appearances, connected_groups
from poe.answers.series import find_series
from poe.estimators.base import Estimator, coordinate_frame
from poe.model.noise import PowerLaw
from poe.model.objective import LOSSES, Observations, Setting
from poe.selection.calibration import Calibration
from poe.selection.held_out import FEWEST_ACTS, Summary
from poe.selection.ordinal import Request, fit_ordinal
from poe.selection.scoring import Scorer
from poe.solvers import geometry
from poe.solvers.direct import lbfgs, starts
from poe.support.checks import DataWarning, listing, require_choice, require_count, require_memory, require_positive
from poe.support.jobs import one_blas_thread, thread_count

_ANOTHER_MAP = 0.1  # The Procrustes distance past which two maps tell different stories.


class OrdinalEmbedding(Estimator):
    """Coordinates that make the answers likely. This is the method for noisy human answers.

    Parameters
    ----------
    n_components : "auto" or int
        ``auto`` takes the smallest dimension, up to 32, that predicts held-out training answers as well as any.
        For a design that presumes an order of the items, as MLDS's does, it is 1.
    loss : {"logistic", "soe", "ste", "tste", "ckl", "gnmds"}
        ``logistic`` is the likelihood of each question as it was asked, and learns from ties. The others are published
        losses on rows: soft ordinal embedding, stochastic triplet embedding with a Gaussian or a Student-t kernel, the
        crowd kernel, and generalised non-metric MDS.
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
    noise_power : "auto" or float
        For ``logistic``: answers follow the difference between distances raised to this power, up to 2. Below 1, long
        distances are judged less well than short ones. ``auto`` learns it, and the lapse, on held-out answers.

    Attributes
    ----------
    n_components_, alpha_, noise_power_
        What was used.
    lapse_ : float
        The share of answers that the fit took for guesses: 0.02, unless held-out answers called for more.
    validation_ : DataFrame
        By dimension tried: held-out ``accuracy``, its ``standard_error`` and the ``log_loss``, by row. Then
        ``question_accuracy``, ``question_standard_error`` and ``question_log_loss``, by whole question, and the
        ``chance`` level of that accuracy.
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
    method, validates_itself = "ordinal", True
    saved_state = Estimator.saved_state | {
        "dimension": "n_components_",
        "alpha": "alpha_",
        "validation": "_validation",
        "has_structure": "has_structure_",
        "restart_distance": "restart_distance_",
        "calibration": "_calibration",
        "row_calibration": "_row_calibration",
        "noise_power": "noise_power_",
        "noise_pivot": "_noise_pivot",
        "lapse": "lapse_",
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
        noise_power: float | str = "auto",
    ) -> None:
        self.n_components = n_components
        self.loss = loss
        self.alpha = alpha
        self.n_init = n_init
        self.random_state = random_state
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.noise_power = noise_power

    @property
    def validation_(self) -> pd.DataFrame:
        frame = pd.DataFrame(self._validation, columns=["dimension", *Summary._fields])
        return frame.astype({"dimension": int}).set_index("dimension")

    def predict_proba(self, X: Any) -> np.ndarray:
        """(m, 2) chances that each row is answered the other way and as written, calibrated on held-out answers."""
        answers = as_comparisons(X, row_for_row=True)
        points, radius = self.points_of(answers), geometry.radius_of(self.embedding_)
        holds = Calibration(*self._row_calibration).row_chances(points, answers.quadruplets, radius)
        return np.column_stack([1 - holds, holds])

    def place(self, X: Any) -> pd.DataFrame:
        """Coordinates, by item, for the new items that the answers name. The model and its own items do not change."""
        check_is_fitted(self)
        answers = as_comparisons(X)
        known = naming.find(answers.items, self.items_)
        about_new = answers[(known < 0)[answers.quadruplets].any(axis=1) & (answers.weights > 0)]
        new = (known < 0) & (appearances(about_new) > 0)
        if not new.any():
            raise ValueError("These answers name no new item. The model's own are in embedding_.")
        for group in connected_groups(about_new):
            if len(group) > 1 and (naming.find(group, self.items_) < 0).all():
                raise ValueError(f"No answer links {listing(group)} to an item of the model, so they cannot be placed.")
        questions = answers.questions
        # Ratings of old pairs say where a rater's thresholds are.
        wanted = questions.naming_only(new | (known >= 0)) & (answers.has_ratings | ~questions.naming_only(~new))
        observations = Observations(questions.where(wanted & (questions.counts > 0)), len(known), self.loss)
        # Two spare axes let a new item pass round the old ones, rather than stick on the wrong side of them.
        points = geometry.with_width(self.embedding_[known], self.n_components_ + 2)
        cloud = starts.at_random(points[known < 0].shape, np.random.default_rng(0))
        points[known < 0] = cloud * geometry.radius_of(self.embedding_)
        tolerance = 0.1 * lbfgs.fine_tolerance(observations) * new.mean()
        for width in (points.shape[1], self.n_components_):
            objective = replace(self._setting(), dimension=width).objective(
                observations, thread_count(self.n_jobs), new
            )
            points = lbfgs.minimise(objective, points[:, :width], tolerance, self.max_iter)[0]
        return coordinate_frame(answers.items[new], points[new].astype(float))

    def refit(self, answers: Comparisons, seed: int) -> np.ndarray:
        """Warm-started from the fitted coordinates."""
        place = naming.locate(answers.items, self.items_, "among this model's items")
        observations = Observations(answers.questions.renumbered(place), len(self.items_), self.loss)
        return lbfgs.minimise(
            self._setting().objective(observations), self.embedding_, 10 * lbfgs.fine_tolerance(observations), 300
        )[0]

    def settled(self, seed: int) -> Self:
        return super().settled(seed).set_params(alpha=self.alpha_, noise_power=self.noise_power_, n_init=1)

    def refit_seconds(self, n_rows: int) -> float:
        return n_rows * (self.n_components_ + 10) / 1e7

    def _setting(self) -> Setting:
        return Setting(self.n_components_, self.alpha_, PowerLaw(self.noise_power_, self._noise_pivot), self.lapse_)

    def _log_losses(self, scorer: Scorer, points: np.ndarray) -> np.ndarray:
        squares = scorer.squared_distances(points / geometry.radius_of(self.embedding_))
        return scorer.by_question(Calibration(*self._calibration).log_losses(scorer.blocks, squares))

    def _fit(self, answers: Comparisons) -> None:
        request, began = self._checked_request(answers), time.perf_counter()
        with one_blas_thread():
            rng = np.random.default_rng(self.random_state)
            result = fit_ordinal(answers.questions, len(answers.items), find_series(answers), request, rng)
            self.embedding_ = geometry.principal_axes(result.fit.points)
        setting = result.setting
        self.items_, self.n_components_, self.alpha_ = answers.items, setting.dimension, float(setting.alpha)
        self.noise_power_, self._noise_pivot, self.lapse_ = (
            setting.noise_law.power,
            setting.noise_law.pivot,
            setting.lapse,
        )
        self._calibration, self._row_calibration = tuple(result.calibration), tuple(result.row_calibration)
        self._validation, self.has_structure_ = result.validation, result.has_structure
        self.restart_distance_ = result.fit.restart_distance
        self.solve_report_ = replace(result.fit.report, seconds=time.perf_counter() - began)

    def _checked_request(self, answers: Comparisons) -> Request:
        require_count("n_components", self.n_components, "auto")
        require_choice("loss", self.loss, LOSSES)
        require_positive("alpha", self.alpha, "auto", zero=True)
        require_count("n_init", self.n_init, "auto")
        require_count("max_iter", self.max_iter)
        require_positive("noise_power", self.noise_power, "auto")
        if self.noise_power != "auto" and float(self.noise_power) > 2:
            raise ValueError(f"noise_power must be 'auto' or a positive number up to 2, not {self.noise_power!r}.")
        if self.loss != "logistic" and self.noise_power not in ("auto", 1):
            raise ValueError(
                f"The loss {self.loss!r} has a noise law of its own. Leave noise_power out, or use 'logistic'."
            )
        n_items, width = len(answers.items), 16 if self.n_components == "auto" else int(self.n_components)
        job = f"Embedding {n_items:,} items in {width:,} dimensions from {len(answers):,} answers"
        require_memory(130.0 * n_items * width + 40.0 * len(answers), job, "Lower n_components, or use fewer answers.")
        return Request(
            self.loss,
            None if self.n_components == "auto" else width,
            None if self.alpha == "auto" else float(self.alpha),
            1.0 if self.loss != "logistic" else None if self.noise_power == "auto" else float(self.noise_power),
            None if self.n_init == "auto" else int(self.n_init),
            self.max_iter,
            self.n_jobs,
        )

    def _warn_about(self, answers: Comparisons) -> None:
        super()._warn_about(answers)
        messages = []
        if self.has_structure_ is None:
            messages.append(
                f"There are too few answers to hold any out: that takes {FEWEST_ACTS} trials. Nothing was tuned or "
                "calibrated, so do not trust the dimension or the probabilities."
            )
        if self.has_structure_ is False:
            messages.append(
                "The answers show no structure: held-out ones are predicted no better than by chance, "
                "so the map means nothing."
            )
        elif (self.restart_distance_ or 0) > _ANOTHER_MAP:
            advice = (
                "The answers leave the order of the items open. Check that it is the one you expect."
                if self.n_components_ == 1
                else "Trust neighbours more than the layout, or collect more answers."
            )
            messages.append(
                "Restarts found different maps that fit equally well (Procrustes distance "
                f"{self.restart_distance_:.2f}). {advice}"
            )
        if (series := find_series(answers)) and self.n_components_ > 1:
            messages.append(
                "The design takes an order of the items for granted, as MLDS does, and cannot tell a second dimension "
                "from a fold in the first. Use one dimension."
            )
        elif series and not series.is_given:
            messages.append(
                "The order of the items is open. The design takes one for granted, as MLDS does, but the ids do not "
                "follow it, and a folded scale may fit as well. This scale starts from an order guessed from which "
                "pairs were shown. Number the stimuli in their physical order."
            )
        for message in messages:
            warnings.warn(message, DataWarning, stacklevel=3)
