"""Axes with a meaning: each is non-negative, and near zero for most items."""

import time
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd

from poe.answers import splitting
from poe.answers.comparisons import Comparisons
from poe.answers.coverage import appearances
from poe.compute.solve_report import SolveReport
from poe.compute.workers import one_blas_thread, run_jobs
from poe.direct.estimator import OrdinalEmbedding
from poe.fitting.estimator import fit_of
from poe.fitting.feature_estimator import FeatureEstimator
from poe.fitting.fit import Fit
from poe.fitting.held_out import Folds, Scores
from poe.fitting.parts import SparseAxes, top_items
from poe.likelihood.observations import Observations
from poe.sparse.factorisation import tidied
from poe.sparse.fit import SparseFit
from poe.sparse.search import COUNTS, AxesFitter, AxesSearch, AxesSetting, reproducibility
from poe.support.advice import advice
from poe.support.checks import require_choice, require_count, require_memory
from poe_kernels import Kernel

_ENOUGH_TO_CHOOSE = 6000  # Held-out questions.
_ROUGH_STEPS = 100  # For a fold.
_FINE_STEPS = 400
_FEW_ITEMS = 300  # Up to this many, several starts cost little.


@dataclass(eq=False, repr=False)
class SparseEmbedding(FeatureEstimator[SparseFit]):
    """Sparse non-negative axes, which can often be named from the items that are highest on them.

    It fits an :class:`OrdinalEmbedding`, and then finds axes that say the same. So it takes any
    kind of question. ``embedding_`` is not centred or turned, and its largest axis comes first.

    Parameters
    ----------
    n_components : "auto" or int
        The number of axes. ``auto`` takes the number, up to 48, that predicts held-out answers
        best.
    similarity : {"auto", "dot", "distance"}
        With ``dot``, two items are alike by the dot product of their rows, as in SPoSE and VICE.
        Their squared distance is then twice the amount by which it falls short of the largest
        squared length of a row. With ``distance`` it is Euclidean. ``auto`` takes ``dot``, unless
        ``distance`` predicts held-out answers clearly better.
    kernels : mapping from name to Kernel, optional
        As for :class:`OrdinalEmbedding`. :meth:`transform` then places new items on the axes.
    random_state : int or None
    n_jobs : int or None
        None uses every core. The result is the same for any number.

    Attributes
    ----------
    n_components_, similarity_
        What was used.
    reproducibility_ : Series
        By axis, its correlation between two fits to separate halves of the answers. Each has half
        the data, so this understates how well a whole study would repeat. Both halves use the same
        features.
    has_structure_ : bool or None
        As for :class:`OrdinalEmbedding`.

    Examples
    --------
    >>> from poe.datasets import simulate_answers
    >>> names = ["cat", "dog", "fox", "bus", "car", "van"]
    >>> traits = pd.DataFrame(np.repeat(np.eye(2), 3, axis=0), names)
    >>> answers = simulate_answers(traits, 500, noise=0.3, random_state=0)
    >>> model = SparseEmbedding(2, random_state=0).fit(answers)
    >>> sorted(sorted(names) for _, names in model.top_items(3).items())
    [['bus', 'car', 'van'], ['cat', 'dog', 'fox']]
    """

    n_components: int | str = "auto"
    _: KW_ONLY
    similarity: str = "auto"
    kernels: Mapping[str, Kernel] | None = None
    random_state: Any = None
    n_jobs: int | None = None

    @property
    def method_name(self) -> str:
        return "sparse"

    @property
    def similarity_(self) -> str:
        return fit_of(self).axes.similarity

    @property
    def reproducibility_(self) -> pd.Series:
        return fit_of(self).axes.reproducibility

    @property
    def has_structure_(self) -> bool | None:
        return fit_of(self).has_structure

    def top_items(self, count: int = 10) -> pd.DataFrame:
        """The items that are highest on each axis.

        Parameters
        ----------
        count : int
            How many items to list for each axis.

        Returns
        -------
        DataFrame
            A column of names for each axis, x1, x2..., and a row for each rank from 1. Where an
            axis has no more items above 0, the names are missing.
        """
        coordinates = self.to_frame()
        require_count("count", count)
        return top_items(coordinates, count)

    def _fit(self, answers: Comparisons) -> SparseFit:
        self._check_settings(answers)
        began = time.perf_counter()
        rng = np.random.default_rng(self.random_state)
        seed = int(rng.integers(2**31))
        direct = OrdinalEmbedding(kernels=self.kernels, random_state=seed, n_jobs=self.n_jobs)
        dense = direct.find_fit(answers)

        with one_blas_thread():
            scores = self._search(answers, dense, rng)
            setting = scores.setting if scores else self._untuned_setting(answers)
            deal = splitting.deal(answers.questions, 2, rng)
            halves = [answers.with_counts(deal.counts_in([number])) for number in (1, 0)]
            fitters = [_fitter(dense, answers, 1.0, _FINE_STEPS, rng)]
            for half in halves:
                if half.weights.any():
                    fitters.append(_fitter(dense, half, 0.5, _FINE_STEPS, rng))
            jobs = [(fitter, setting) for fitter in fitters]
            axes, *axes_of_halves = run_jobs(AxesFitter.axes, jobs, self.n_jobs)

        if self._n_axes:
            points = axes[:, np.argsort(-axes.sum(axis=0), kind="stable")]
        else:
            points = tidied(axes)
        counts = appearances(answers)
        fit = SparseFit(
            settings=self,
            items=answers.items,
            points=points,
            axes=SparseAxes(setting.similarity, _correlations(points, halves, axes_of_halves)),
            report=_report_from(dense, seconds=time.perf_counter() - began),
            has_structure=dense.has_structure,
            junk=dense.junk,
            order=np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)],
        )
        with one_blas_thread():
            return fit.with_scores(scores)

    @property
    def _n_axes(self) -> int | None:
        return None if self.n_components == "auto" else int(self.n_components)

    def _check_settings(self, answers: Comparisons) -> None:
        require_count("n_components", self.n_components, "auto")
        require_choice("similarity", self.similarity, ("auto", "dot", "distance"))
        size = 400.0 * len(answers.items) * (self._n_axes or COUNTS[-1])
        job = f"Finding sparse axes for {len(answers.items):,} items"
        require_memory(size, job, advice("Give a lower {n_components}."))

    def _search(
        self, answers: Comparisons, dense: Fit, rng: np.random.Generator
    ) -> Scores[AxesSetting] | None:
        """None if too few answers can be held out."""
        folds = Folds.of(answers, rng, _ENOUGH_TO_CHOOSE, cap=False)
        if folds is None:
            return None
        fitters = [
            _fitter(dense, train, folds.share, _ROUGH_STEPS, rng) for train in folds.training
        ]
        return AxesSearch(folds, fitters).choose(self.similarity, self._n_axes, dense.dimension)

    def _untuned_setting(self, answers: Comparisons) -> AxesSetting:
        n_axes = self._n_axes or min(4, len(answers.items))
        if self.similarity == "dot":
            return AxesSetting("dot", n_axes, np.inf)
        return AxesSetting("distance", n_axes, 1e-3)


def _fitter(
    dense: Fit, answers: Comparisons, share: float, max_iter: int, rng: np.random.Generator
) -> AxesFitter:
    """For a ``share`` of the study that ``dense`` was fitted to."""
    seed = int(rng.integers(2**31))
    n_items = len(answers.items)
    points = dense.points if share == 1 else dense.recipe().fit(answers, seed, share).points
    n_starts = 4 if n_items <= _FEW_ITEMS and max_iter == _FINE_STEPS else 1
    questions = answers.questions.where(answers.questions.counts > 0)
    observations = Observations(questions, n_items, "logistic")
    return AxesFitter(observations, points, max_iter, n_starts, seed)


def _correlations(
    points: np.ndarray, halves: list[Comparisons], axes_of_halves: list[np.ndarray]
) -> np.ndarray:
    """Of each axis between the halves, over the items that both name."""
    in_both = np.all([appearances(half) > 0 for half in halves], axis=0)
    if in_both.sum() <= 2:
        return np.full(points.shape[1], np.nan)
    first, second = (tidied(axes)[in_both] for axes in axes_of_halves)
    return reproducibility(points[in_both], first, second)


def _report_from(dense: Fit, seconds: float) -> SolveReport:
    note = (
        f"The objective is that of the map in {dense.dimension} dimensions from which the axes "
        "were found."
    )
    return SolveReport(
        solver="l-bfgs-b",
        status=dense.report.status,
        objective=dense.report.objective,
        bound=None,
        gap=None,
        iterations=dense.report.iterations,
        seconds=seconds,
        notes=(note,),
    )
