"""Direct embedding: the coordinates themselves are fitted to the answers."""

import time
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from poe.answers.comparisons import Comparisons
from poe.answers.coverage import compact, require_raters
from poe.answers.series import find_series
from poe.compute import geometry
from poe.compute.choosing import choose_device
from poe.compute.devices import Device
from poe.compute.workers import one_blas_thread
from poe.direct.kernel_weights.trial import KernelTrial
from poe.direct.prior_fit import feature_warnings, fit_with_features, require_features
from poe.direct.raters import RaterFit, fit_raters
from poe.direct.recipe import DirectRecipe
from poe.direct.whole_fit import Request, fit_ordinal
from poe.fitting.calibration import Calibrations
from poe.fitting.estimator import coordinate_frame
from poe.fitting.held_out import Summary
from poe.fitting.map import Map
from poe.fitting.map_warnings import group_warnings, map_warnings
from poe.fitting.placing.estimator import FeatureEstimator
from poe.fitting.placing.placer import Placer
from poe.fitting.placing.views import Views
from poe.likelihood.noise import PowerLaw
from poe.likelihood.objective import LOSSES, Setting
from poe.likelihood.observations import bytes_on_a_gpu, only_for_the_host
from poe.likelihood.observers import SharedObserver
from poe.support.advice import advice
from poe.support.checks import (
    refuse,
    require_choice,
    require_count,
    require_memory,
    require_positive,
)
from poe_kernels import Kernel

_ROWS_FOR_A_GPU = (
    2_000_000  # A smaller fit takes the CPU about as long as torch and CUDA take to start.
)


@dataclass(eq=False, repr=False)
class OrdinalEmbedding(FeatureEstimator):
    """Coordinates that make the answers likely. This is the method for noisy human answers.

    Parameters
    ----------
    n_components : "auto" or int
        ``auto`` takes the smallest dimension, up to 32, that predicts held-out training answers as well as any.
        If the questions are about neighbours, it takes fewer where further axes gain little, since those let a map
        curl. For a design that presumes an order of the items, as MLDS's does, it is 1.
    loss : {"logistic", "soe", "ste", "tste", "ckl", "gnmds"}
        What the fit minimises. Only ``logistic`` fits whole questions. The others fit rows and do not use ties. Below,
        a is the squared distance of the closer pair, and b that of the farther pair.

        - ``logistic`` is the negative log likelihood of each question as it was asked. It allows for guesses and learns
          from ties. Use it for human answers. :func:`poe.posterior` and ``raters="weights"`` need it.
        - ``soe`` is soft ordinal embedding (Terada and von Luxburg, 2014). A row costs nothing once its two distances
          differ by 1, and otherwise costs the square of the shortfall. It suits large studies without noise.
        - ``ste`` is stochastic triplet embedding (van der Maaten and Weinberger, 2012). The probability of a row is the
          logistic function of b - a, so a badly violated row costs a lot.
        - ``tste`` is the same with a Student-t kernel in place of the Gaussian. Its heavy tails make a badly violated
          row cost less.
        - ``ckl`` is the crowd kernel (Tamuz and others, 2011). The probability of a row is (b + 1) / (a + b + 2), so it
          depends mostly on the ratio of the distances.
        - ``gnmds`` is generalised non-metric multidimensional scaling (Agarwal and others, 2007). It is the hinge loss
          max(0, a + 1 - b), with its corner rounded.
    alpha : "auto" or float
        The strength of the penalty on the squared distances of the pairs that were asked about, or with ``kernels`` of
        their prior. ``auto`` chooses it on held-out training answers.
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
    kernels : mapping from name to Kernel, optional
        Features of the items. Coordinates are then a function of the features plus a free part, so that fewer answers
        are needed and :meth:`transform` places new items. Items may lack some or all of the features. Their weight
        shrinks as their help on held-out answers gets less certain. With no help, the map is the one without them.
    raters : {"shared", "weights"}
        With ``weights``, each rater has weights on the axes and a lapse rate, shrunk towards the group's by amounts
        that are chosen on held-out answers. Predictions use them wherever the rater is known, and careless raters
        count for less. If they do not clearly help on held-out answers, the fit is the shared one.
    device : str
        ``auto`` takes a CUDA GPU that works once a study has two million rows, and otherwise the CPU. The others are
        ``cpu``, ``cuda``, ``cuda:1`` and so on, and ``torch-cpu``, which runs the GPU's code on the CPU to check it.
        A GPU serves neither ``kernels`` nor raters' weights. Under ``logistic`` it serves the questions whose answer
        is one choice: triplets, quadruplets, odd-one-outs and picks, without ties.

    Attributes
    ----------
    n_components_, alpha_, noise_power_
        What was used.
    dimension_range_ : (int, int) or None
        The fewest and the most dimensions, of those tried, that predict held-out answers as well as the best. The
        answers cannot tell these apart. None if the dimension was not chosen on held-out answers.
    lapse_ : float
        The share of answers that the fit took for guesses: 0.02, unless held-out answers called for more.
    kernel_weights_ : dict
        With ``kernels``: each one's share of the variance that the prior puts down to features. A kernel that is no
        better than chance has 0. For weights to publish, use :func:`poe.kernel_importance`.
    free_share_ : float
        With ``kernels``: the free part's weight beside theirs. A low one does not prove that they predict well, since a
        rich kernel can fit any map: test that on unseen items, with :class:`ItemKFold`.
    with_prior_ : bool
        With ``kernels``: whether they helped, and so were used for the map. They place new items either way.
    rater_weights_ : DataFrame
        With ``raters="weights"``: by rater, what multiplies each axis's squared differences. Each axis averages 1.
    rater_lapse_ : Series
        With ``raters="weights"``: by rater, the share of their answers that are guesses.
    with_raters_ : bool
        With ``raters="weights"``: whether those two helped, and so are used. The weights then fix the axes, which are
        in order of variance but are not principal axes.
    rater_validation_ : DataFrame
        With ``raters="weights"``: the held-out figures of "shared" and "weights" on the same questions, in the columns
        of ``validation_``, and the ``gain`` in accuracy on whole questions with its ``gain_standard_error``.
    validation_ : DataFrame
        By dimension tried: held-out ``accuracy``, its ``standard_error`` and the ``log_loss``, by row. Then
        ``question_accuracy``, ``question_standard_error`` and ``question_log_loss``, by whole question, and the
        ``chance`` level of that accuracy. They are for the shared view.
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

    n_components: int | str = "auto"
    loss: str = "logistic"
    alpha: float | str = "auto"
    n_init: int | str = "auto"
    random_state: Any = None
    _: KW_ONLY
    max_iter: int = 2000
    n_jobs: int | None = None
    noise_power: float | str = "auto"
    kernels: Mapping[str, Kernel] | None = None
    raters: str = "shared"
    device: str = "auto"

    # With kernels: the ``order`` of the items that answers name, the most named first; the ``prior``'s weights, if the
    # map was fitted under one; the ``shares`` and ``free`` share that users see; and whether they are ``unproven``.
    _feature_fit: dict[str, Any] | None = field(default=None, init=False)
    _rater_fit: RaterFit | None = field(default=None, init=False)
    dimension_range_: tuple[int, int] | None = field(default=None, init=False)
    _saved_state = FeatureEstimator._saved_state | {
        "alpha": "alpha_",
        "validation": "_validation",
        "has_structure": "has_structure_",
        "restart_distance": "restart_distance_",
        "noise_power": "noise_power_",
        "noise_pivot": "_noise_pivot",
        "lapse": "lapse_",
        "feature_fit": "_feature_fit",
        "dimension_range": "dimension_range_",
        "rater_fit": "_rater_fit",
    }
    _when_stopped = "Raise {max_iter} or {alpha}."

    @property
    def validation_(self) -> pd.DataFrame:
        frame = pd.DataFrame(self._validation, columns=["dimension", *Summary._fields])
        return frame.astype({"dimension": int}).set_index("dimension")

    @property
    def kernel_weights_(self) -> dict[str, float]:
        return self._of_features("shares")

    @property
    def free_share_(self) -> float:
        return self._of_features("free")

    @property
    def with_prior_(self) -> bool:
        return self._of_features("prior") is not None

    @property
    def rater_weights_(self) -> pd.DataFrame:
        return coordinate_frame(self._of_raters().names, self._of_raters().weights).rename_axis(
            "rater"
        )

    @property
    def rater_lapse_(self) -> pd.Series:
        return pd.Series(
            self._of_raters().lapses, pd.Index(self._of_raters().names, name="rater"), name="lapse"
        )

    @property
    def with_raters_(self) -> bool:
        return self._of_raters().is_used

    @property
    def rater_validation_(self) -> pd.DataFrame:
        return self._of_raters().validation()

    @property
    def _has_fixed_axes(self) -> bool:  # type: ignore[override]
        return bool(self._rater_fit and np.any(self._rater_fit.weights != 1))

    @property
    def _observer(self) -> SharedObserver:
        raters = self._rater_fit
        return (
            raters.observer(self.lapse_)
            if raters and raters.is_used
            else SharedObserver(self.lapse_)
        )

    @property
    def _map(self) -> Map:
        of_raters = self._rater_fit.calibrations if self._rater_fit else None
        return replace(super()._map, rater_calibration=Calibrations.from_numbers(of_raters))

    def _recipe(self) -> DirectRecipe:
        chosen = {
            "n_components": self.n_components_,
            "alpha": self.alpha_,
            "noise_power": self.noise_power_,
        }
        per_row, raters = (self.n_components_ + 10) / 1e7, self._rater_fit
        law = PowerLaw(self.noise_power_, self._noise_pivot)
        return DirectRecipe(
            clone(self).set_params(**chosen, n_init=1, device=self._device_for_refits),
            per_row,
            per_row * 40 * len(self.items_) * bool(self.kernels),
            fitted=self._map,
            setting=Setting(
                self.n_components_, self.alpha_, law, self.lapse_, penalty=self._penalty
            ),
            moved=self._of_features("order") if self.kernels else np.arange(len(self.items_)),
            spreads=raters.spreads if raters and raters.is_used else None,
        )

    def _of_features(self, name: str) -> Any:
        if self._feature_fit is None:
            raise AttributeError("Only an OrdinalEmbedding that was fitted with kernels has this.")
        return self._feature_fit[name]

    def _of_raters(self) -> RaterFit:
        if self._rater_fit is None:
            raise AttributeError(
                "Only an OrdinalEmbedding that was fitted with raters='weights' has this."
            )
        return self._rater_fit

    def _make_placer(self) -> Placer:
        order, prior = self._of_features("order"), self._of_features("prior")
        return Placer(self.kernels, self.items_, self.embedding_, order, prior)

    def _fit(self, answers: Comparisons) -> None:
        self._check_settings(answers)
        began, rng = time.perf_counter(), np.random.default_rng(self.random_state)
        device = self._choose_device(answers)
        with one_blas_thread(), self._running_on(device, answers):
            if self.kernels:
                require_features(answers, self.kernels)
                trial = KernelTrial.of(self.kernels, answers, self.n_jobs)
                result, points, self._feature_fit = fit_with_features(
                    answers, trial, self._request(), rng
                )
                self._junk = trial.junk_beside(trial.worth_trying)
            else:
                request = replace(self._request(), device=device)
                result = fit_ordinal(
                    answers.questions, len(answers.items), find_series(answers), request, rng
                )
                points, self._feature_fit, self._junk = result.fit.points, None, ()
            self.embedding_ = geometry.principal_axes(points)
        setting, law = result.setting, result.setting.noise_law
        self.items_, self.alpha_, self.lapse_ = answers.items, float(setting.alpha), setting.lapse
        self.noise_power_, self._noise_pivot = law.power, law.pivot
        self._penalty, self._device = setting.penalty, device.name
        self._calibrations, self._variances = result.calibrations.numbers(), result.variances
        self._validation, self.has_structure_ = result.validation, result.has_structure
        self._figures = next(
            (tuple(row[1:]) for row in result.validation.tolist() if row[0] == setting.dimension),
            None,
        )
        self.restart_distance_, self.solve_report_ = result.fit.restart_distance, result.fit.report
        self.dimension_range_, self._rater_fit = result.dimension_range, None
        if self.raters == "weights":
            with one_blas_thread():
                self._fit_raters(answers, rng)
        self.solve_report_ = replace(self.solve_report_, seconds=time.perf_counter() - began)

    def _fit_raters(self, answers: Comparisons, rng: np.random.Generator) -> None:
        """Go on from the shared fit."""
        shared = self._recipe()
        setting, observations = shared.problem(answers)
        request = replace(self._request(), dimension=1) if find_series(answers) else self._request()
        self._rater_fit, found = fit_raters(observations, setting, request, rng)
        if found:
            (points, self.solve_report_), self._figures = (
                found,
                tuple(self._rater_fit.figures[1].tolist()),
            )
            self.embedding_ = np.zeros((len(self.items_), points.shape[1]))
            self.embedding_[shared.moved] = points
            if len(shared.unasked):
                self.embedding_[shared.unasked] = self._map.placer.regression.place_stored(
                    self.items_[shared.unasked]
                )
            if self.dimension_range_:
                self.dimension_range_ = (
                    self.n_components_,
                    max(self.n_components_, self.dimension_range_[1]),
                )

    def _check_settings(self, answers: Comparisons) -> None:
        require_count("n_components", self.n_components, "auto")
        require_choice("loss", self.loss, LOSSES)
        require_positive("alpha", self.alpha, "auto", zero=True)
        require_count("n_init", self.n_init, "auto")
        require_count("max_iter", self.max_iter)
        require_positive("noise_power", self.noise_power, "auto")
        if self.noise_power != "auto" and float(self.noise_power) > 2:
            refuse("noise_power", self.noise_power, "'auto' or a positive number up to 2")
        if self.loss != "logistic" and self.noise_power not in ("auto", 1):
            raise ValueError(
                f"The loss {self.loss!r} has a noise law of its own. "
                + advice("Leave {noise_power} out, or use 'logistic'.")
            )
        require_choice("raters", self.raters, ("shared", "weights"))
        if self.raters == "weights" and self.loss != "logistic":
            raise ValueError(f"Raters' weights need the loss 'logistic', not {self.loss!r}.")
        if self.raters == "weights":
            require_raters(answers, "Raters' weights")
        n_items, width = len(answers.items), self._usual_width
        of_kernels = (
            8.0 * n_items * (4 * min(n_items, 3000) + 3000 * len(Views(self.kernels).terms))
            if self.kernels
            else 0
        )
        size = (130.0 * n_items + 24.0 * width) * width + 40.0 * len(answers) + of_kernels
        require_memory(
            size, self._job(answers), advice("Lower {n_components}, or use fewer answers.")
        )

    @property
    def _usual_width(self) -> int:
        return 16 if self.n_components == "auto" else int(self.n_components)

    def _job(self, answers: Comparisons) -> str:
        sizes = f"{len(answers.items):,} items in {self._usual_width:,} dimensions"
        return f"Embedding {sizes} from {len(answers):,} answers"

    def _choose_device(self, answers: Comparisons) -> Device:
        if self.kernels:
            unserved = "ordinal embedding with features"
        elif self.raters == "weights":
            unserved = "raters' weights"
        else:
            unserved = only_for_the_host(answers.questions, self.loss)
        return choose_device(
            self.device, is_large=len(answers) >= _ROWS_FOR_A_GPU, unserved=unserved
        )

    def _running_on(self, device: Device, answers: Comparisons) -> AbstractContextManager[None]:
        job, remedy = self._job(answers), advice("Use {device=cpu}.")
        device.require_memory(
            bytes_on_a_gpu(answers.questions, len(answers.items), self._usual_width), job, remedy
        )
        return device.running(job, remedy)

    def _request(self) -> Request:
        return Request(
            self.loss,
            None if self.n_components == "auto" else int(self.n_components),
            None if self.alpha == "auto" else float(self.alpha),
            1.0
            if self.loss != "logistic"
            else None
            if self.noise_power == "auto"
            else float(self.noise_power),
            None if self.n_init == "auto" else int(self.n_init),
            self.max_iter,
            self.n_jobs,
        )

    def _warnings(self, answers: Comparisons) -> list[str]:
        if not self.kernels:
            return group_warnings(answers) + map_warnings(self, answers)
        groups = (
            [] if self.with_prior_ else group_warnings(compact(answers))
        )  # Features connect what answers do not.
        are_useless = self.free_share_ == 1 and bool(self.has_structure_)
        are_unproven = (self._feature_fit or {}).get("unproven", False) and bool(
            self.has_structure_
        )
        return (
            groups
            + feature_warnings(answers, self.kernels, are_useless, are_unproven)
            + map_warnings(self, answers)
        )
