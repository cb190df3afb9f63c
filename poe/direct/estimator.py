"""Direct embedding: the coordinates themselves are fitted to the answers."""

import time
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from poe.answers.comparisons import Comparisons
from poe.answers.coverage import require_raters
from poe.answers.series import find_series
from poe.compute import geometry
from poe.compute.choosing import choose_device
from poe.compute.devices import Device
from poe.compute.workers import one_blas_thread
from poe.direct.fit import DirectFit
from poe.direct.kernel_weights.trial import KernelTrial
from poe.direct.prior_fit import fit_with_features, require_features
from poe.direct.raters import fit_raters
from poe.direct.whole_fit import Request, Result, fit_ordinal
from poe.fitting.estimator import fit_of
from poe.fitting.feature_estimator import FeatureEstimator
from poe.fitting.held_out import Summary
from poe.fitting.parts import FeatureUse, RaterFit, SearchOutcome
from poe.fitting.placing.views import Views
from poe.likelihood.objective import LOSSES
from poe.likelihood.observations import bytes_on_a_gpu, only_for_the_host
from poe.support.advice import advice
from poe.support.checks import (
    refuse,
    require_choice,
    require_count,
    require_memory,
    require_positive,
)
from poe_kernels import Kernel

# A smaller fit takes the CPU about as long as torch and CUDA take to start.
_ROWS_FOR_A_GPU = 2_000_000
_USUAL_WIDTH = 16  # Dimensions, for judging the memory that a search takes.


@dataclass(eq=False, repr=False)
class OrdinalEmbedding(FeatureEstimator[DirectFit]):
    """Coordinates that make the answers likely. This is the method for noisy human answers.

    Parameters
    ----------
    n_components : "auto" or int
        ``auto`` takes the smallest dimension, up to 32, that predicts held-out training answers as
        well as any. If the questions are about neighbours, it takes fewer where further axes gain
        little, since those let a map curl. For a design that presumes an order of the items, as
        MLDS's does, it is 1.
    loss : {"logistic", "soe", "ste", "tste", "ckl", "gnmds"}
        What the fit minimises. Only ``logistic`` fits whole questions. The others fit rows and do
        not use ties. Below, a is the squared distance of the closer pair, and b that of the farther
        pair.

        - ``logistic`` is the negative log likelihood of each question as it was asked. It allows
          for guesses and learns from ties. Use it for human answers. :func:`poe.posterior` and
          ``raters="weights"`` need it.
        - ``soe`` is soft ordinal embedding (Terada and von Luxburg, 2014). A row costs nothing once
          its two distances differ by 1, and otherwise costs the square of the shortfall. It suits
          large studies without noise.
        - ``ste`` is stochastic triplet embedding (van der Maaten and Weinberger, 2012). The
          probability of a row is the logistic function of b - a, so a badly violated row costs a
          lot.
        - ``tste`` is the same with a Student-t kernel in place of the Gaussian. Its heavy tails
          make a badly violated row cost less.
        - ``ckl`` is the crowd kernel (Tamuz and others, 2011). The probability of a row is (b + 1)
          / (a + b + 2), so it depends mostly on the ratio of the distances.
        - ``gnmds`` is generalised non-metric multidimensional scaling (Agarwal and others, 2007).
          It is the hinge loss max(0, a + 1 - b), with its corner rounded.
    alpha : "auto" or float
        The strength of the penalty on the squared distances of the pairs that were asked about, or
        with ``kernels`` of their prior. ``auto`` chooses it on held-out training answers.
    n_init : "auto" or int
        How many starts to try. ``auto`` is four for a small study and one otherwise.
    random_state : int or None
        With a seed, the coordinates are the same for any ``n_jobs``.
    max_iter : int
        The most quasi-Newton steps in the final fit.
    n_jobs : int or None
        Workers for folds, restarts and long gradients. None uses every core.
    noise_power : "auto" or float
        For ``logistic``: answers follow the difference between distances raised to this power, up
        to 2. Below 1, long distances are judged less well than short ones. ``auto`` learns it, and
        the lapse, on held-out answers.
    kernels : mapping from name to Kernel, optional
        Features of the items. Coordinates are then a function of the features plus a free part, so
        that fewer answers are needed and :meth:`transform` places new items. Items may lack some or
        all of the features. Their weight shrinks as their help on held-out answers gets less
        certain. With no help, the map is the one without them.
    raters : {"shared", "weights"}
        With ``weights``, each rater has weights on the axes and a lapse rate, shrunk towards the
        group's by amounts that are chosen on held-out answers. Predictions use them wherever the
        rater is known, and careless raters count for less. If they do not clearly help on held-out
        answers, the fit is the shared one.
    device : str
        ``auto`` takes a CUDA GPU that works once a study has two million rows, and otherwise the
        CPU. The others are ``cpu``, ``cuda``, ``cuda:1`` and so on, and ``torch-cpu``, which runs
        the GPU's code on the CPU to check it. A GPU serves neither ``kernels`` nor raters' weights.
        Under ``logistic`` it serves the questions whose answer is one choice: triplets,
        quadruplets, odd-one-outs and picks, without ties.

    Attributes
    ----------
    n_components_, alpha_, noise_power_
        What was used.
    dimension_range_ : (int, int) or None
        The fewest and the most dimensions, of those tried, that predict held-out answers as well as
        the best. The answers cannot tell these apart. None if the dimension was not chosen on
        held-out answers.
    lapse_ : float
        The share of answers that the fit took for guesses: 0.02, unless held-out answers called for
        more.
    kernel_weights_ : dict
        With ``kernels``: each one's share of the variance that the prior puts down to features. A
        kernel that is no better than chance has 0. For weights to publish, use
        :func:`poe.kernel_importance`.
    free_share_ : float
        With ``kernels``: the free part's weight beside theirs. A low one does not prove that they
        predict well, since a rich kernel can fit any map: test that on unseen items, with
        :class:`ItemKFold`.
    with_prior_ : bool
        With ``kernels``: whether they helped, and so were used for the map. They place new items
        either way.
    rater_weights_ : DataFrame
        With ``raters="weights"``: by rater, what multiplies each axis's squared differences. Each
        axis averages 1.
    rater_lapse_ : Series
        With ``raters="weights"``: by rater, the share of their answers that are guesses.
    with_raters_ : bool
        With ``raters="weights"``: whether those two helped, and so are used. The weights then fix
        the axes, which are in order of variance but are not principal axes.
    rater_validation_ : DataFrame
        With ``raters="weights"``: the held-out figures of "shared" and "weights" on the same
        questions, in the columns of ``validation_``, and the ``gain`` in accuracy on whole
        questions with its ``gain_standard_error``.
    validation_ : DataFrame
        By dimension tried: held-out ``accuracy``, its ``standard_error`` and the ``log_loss``, by
        row. Then ``question_accuracy``, ``question_standard_error`` and ``question_log_loss``, by
        whole question, and the ``chance`` level of that accuracy. They are for the shared view.
    has_structure_ : bool or None
        Whether held-out answers are predicted better than by chance. None if there are too few to
        tell.
    restart_distance_ : float or None
        The largest Procrustes distance from the map kept to another that fits as well. None with
        one start.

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

    @property
    def method_name(self) -> str:
        return "ordinal"

    @property
    def has_posterior(self) -> bool:
        return self.loss == "logistic"

    @property
    def alpha_(self) -> float:
        return fit_of(self).alpha

    @property
    def noise_power_(self) -> float:
        return fit_of(self).noise_power

    @property
    def lapse_(self) -> float:
        return fit_of(self).lapse

    @property
    def has_structure_(self) -> bool | None:
        return fit_of(self).has_structure

    @property
    def dimension_range_(self) -> tuple[int, int] | None:
        return fit_of(self).search.dimension_range

    @property
    def restart_distance_(self) -> float | None:
        return fit_of(self).search.restart_distance

    @property
    def validation_(self) -> pd.DataFrame:
        return fit_of(self).search.validation

    @property
    def kernel_weights_(self) -> dict[str, float]:
        self._feature_use()
        return fit_of(self).kernel_weights or {}

    @property
    def free_share_(self) -> float:
        return self._feature_use().free_share

    @property
    def with_prior_(self) -> bool:
        return self._feature_use().prior is not None

    @property
    def rater_weights_(self) -> pd.DataFrame:
        return self._rater_fit().weight_table

    @property
    def rater_lapse_(self) -> pd.Series:
        return self._rater_fit().lapse_table

    @property
    def with_raters_(self) -> bool:
        return self._rater_fit().is_used

    @property
    def rater_validation_(self) -> pd.DataFrame:
        return self._rater_fit().validation

    def _feature_use(self) -> FeatureUse:
        use = fit_of(self).features
        if use is None:
            raise AttributeError("Only an OrdinalEmbedding that was fitted with kernels has this.")
        return use

    def _rater_fit(self) -> RaterFit:
        raters = fit_of(self).raters
        if raters is None:
            raise AttributeError(
                "Only an OrdinalEmbedding that was fitted with raters='weights' has this."
            )
        return raters

    def _fit(self, answers: Comparisons) -> DirectFit:
        self._check_settings(answers)
        self._require_memory(answers)
        began = time.perf_counter()
        rng = np.random.default_rng(self.random_state)
        device = self._choose_device(answers)
        with one_blas_thread(), self._running_on(device, answers):
            if self.kernels:
                fit = self._fit_under_prior(answers, self.kernels, rng)
            else:
                fit = self._fit_freely(answers, device, rng)
        if self.raters == "weights":
            with one_blas_thread():
                fit = self._with_raters(fit, answers, rng)
        report = replace(fit.report, seconds=time.perf_counter() - began)
        return replace(fit, report=report, device=device.name)

    def _fit_freely(
        self, answers: Comparisons, device: Device, rng: np.random.Generator
    ) -> DirectFit:
        request = replace(self._request(), device=device)
        series = find_series(answers)
        result = fit_ordinal(answers.questions, len(answers.items), series, request, rng)
        return self._fit_from(result, answers.items, result.fit.points)

    def _fit_under_prior(
        self, answers: Comparisons, kernels: Mapping[str, Kernel], rng: np.random.Generator
    ) -> DirectFit:
        require_features(answers, kernels)
        trial = KernelTrial.of(kernels, answers, self.n_jobs)
        found = fit_with_features(answers, trial, self._request(), rng)
        fit = self._fit_from(found.result, answers.items, found.points)
        return replace(
            fit, features=found.use, kernel_weights=found.kernel_weights, junk=found.junk
        )

    def _fit_from(self, result: Result, items: np.ndarray, points: np.ndarray) -> DirectFit:
        setting = result.setting
        search = SearchOutcome(
            result.validation, result.dimension_range, result.fit.restart_distance
        )
        return DirectFit(
            settings=self,
            items=items,
            points=geometry.principal_axes(points),
            report=result.fit.report,
            penalty=setting.penalty,
            alpha=float(setting.alpha),
            noise_power=setting.noise_law.power,
            noise_pivot=setting.noise_law.pivot,
            lapse=setting.lapse,
            search=search,
            calibration=result.calibrations,
            held_out=search.summary_at(setting.dimension),
            has_structure=result.has_structure,
            variances=result.variances,
        )

    def _with_raters(
        self, shared: DirectFit, answers: Comparisons, rng: np.random.Generator
    ) -> DirectFit:
        """Go on from the shared fit. Its map stays, unless raters' own weights predict better."""
        problem = shared.problem
        request = self._request()
        if find_series(answers):
            request = replace(request, dimension=1)
        observations = problem.observations(answers)
        raters, refit = fit_raters(observations, problem.setting_with_prior(), request, rng)
        if refit is None:
            return replace(shared, raters=raters)

        moved_points, report = refit
        dimension = moved_points.shape[1]
        points = np.zeros((len(shared.items), dimension))
        points[problem.moved] = moved_points
        if len(problem.unasked):
            regression = replace(shared, points=points).placer.regression
            points[problem.unasked] = regression.place_stored(shared.items[problem.unasked])

        search = shared.search
        if search.dimension_range:
            _, most = search.dimension_range
            search = replace(search, dimension_range=(dimension, max(dimension, most)))
        _, with_weights = raters.figures.tolist()
        return replace(
            shared,
            points=points,
            report=report,
            raters=raters,
            search=search,
            held_out=Summary(*with_weights),
        )

    def _request(self) -> Request:
        noise_power = None if self.noise_power == "auto" else float(self.noise_power)
        return Request(
            loss=self.loss,
            dimension=None if self.n_components == "auto" else int(self.n_components),
            alpha=None if self.alpha == "auto" else float(self.alpha),
            noise_power=noise_power if self.loss == "logistic" else 1.0,
            n_starts=None if self.n_init == "auto" else int(self.n_init),
            max_iter=self.max_iter,
            n_jobs=self.n_jobs,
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
        if self.raters == "weights":
            if self.loss != "logistic":
                raise ValueError(f"Raters' weights need the loss 'logistic', not {self.loss!r}.")
            require_raters(answers, "Raters' weights")

    def _require_memory(self, answers: Comparisons) -> None:
        n_items = len(answers.items)
        size = (130.0 * n_items + 24.0 * self._width) * self._width + 40.0 * len(answers)
        if self.kernels:
            n_columns = 4 * min(n_items, 3000) + 3000 * len(Views(self.kernels).terms)
            size += 8.0 * n_items * n_columns
        remedy = advice("Lower {n_components}, or use fewer answers.")
        require_memory(size, self._job(answers), remedy)

    @property
    def _width(self) -> int:
        return _USUAL_WIDTH if self.n_components == "auto" else int(self.n_components)

    def _job(self, answers: Comparisons) -> str:
        return (
            f"Embedding {len(answers.items):,} items in {self._width:,} dimensions "
            f"from {len(answers):,} answers"
        )

    def _choose_device(self, answers: Comparisons) -> Device:
        if self.kernels:
            unserved = "ordinal embedding with features"
        elif self.raters == "weights":
            unserved = "raters' weights"
        else:
            unserved = only_for_the_host(answers.questions, self.loss)
        is_large = len(answers) >= _ROWS_FOR_A_GPU
        return choose_device(self.device, is_large=is_large, unserved=unserved)

    def _running_on(self, device: Device, answers: Comparisons) -> AbstractContextManager[None]:
        job = self._job(answers)
        remedy = advice("Use {device=cpu}.")
        size = bytes_on_a_gpu(answers.questions, len(answers.items), self._width)
        device.require_memory(size, job, remedy)
        return device.running(job, remedy)
