"""Axes with a meaning: each is non-negative, and near zero for most items."""

import time
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from poe.answers import splitting
from poe.answers.comparisons import Comparisons
from poe.answers.coverage import appearances
from poe.compute.solve_report import SolveReport
from poe.compute.workers import one_blas_thread, run_jobs
from poe.direct.estimator import OrdinalEmbedding
from poe.fitting.held_out import Folds
from poe.fitting.map_warnings import group_warnings, structure_warnings
from poe.fitting.placing.estimator import FeatureEstimator
from poe.fitting.placing.placer import Placer
from poe.fitting.recipes import Recipe, fit_without_warnings, map_of, recipe_of
from poe.likelihood.observations import Observations
from poe.likelihood.observers import SharedObserver
from poe.sparse.factorisation import tidied
from poe.sparse.search import AxesFitter, AxesSearch, AxesSetting, observer_of, reproducibility
from poe.support.advice import advice
from poe.support.checks import require_choice, require_count, require_memory
from poe_kernels import Kernel

_ENOUGH_TO_CHOOSE = 6000  # Held-out questions.
_ROUGH_STEPS, _FINE_STEPS = 100, 400
_FEW_ITEMS = 300  # Up to this many, several starts cost little.
REPRODUCED = 0.6  # The correlation between two halves from which an axis is worth a name.


@dataclass(eq=False, repr=False)
class SparseEmbedding(FeatureEstimator):
    """Sparse non-negative axes, which can often be named from the items that are highest on them.

    It fits an :class:`OrdinalEmbedding`, and then finds axes that say the same. So it takes any kind of question.
    ``embedding_`` is not centred or turned, and its largest axis comes first.

    Parameters
    ----------
    n_components : "auto" or int
        The number of axes. ``auto`` takes the number, up to 48, that predicts held-out answers best.
    similarity : {"auto", "dot", "distance"}
        With ``dot``, two items are alike by the dot product of their rows, as in SPoSE and VICE. Their squared distance
        is then twice the amount by which it falls short of the largest squared length of a row. With ``distance``
        it is Euclidean. ``auto`` takes ``dot``, unless ``distance`` predicts held-out answers clearly better.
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
        By axis, its correlation between two fits to separate halves of the answers. Each has half the data, so this
        understates how well a whole study would repeat. Both halves use the same features.
    has_structure_ : bool or None
        As for :class:`OrdinalEmbedding`.

    Examples
    --------
    >>> from poe.datasets import simulate_answers
    >>> traits = pd.DataFrame(np.repeat(np.eye(2), 3, axis=0), ["cat", "dog", "fox", "bus", "car", "van"])
    >>> model = SparseEmbedding(2, random_state=0).fit(simulate_answers(traits, 500, noise=0.3, random_state=0))
    >>> sorted(sorted(names) for _, names in model.top_items(3).items())
    [['bus', 'car', 'van'], ['cat', 'dog', 'fox']]
    """

    n_components: int | str = "auto"
    _: KW_ONLY
    similarity: str = "auto"
    kernels: Mapping[str, Kernel] | None = None
    random_state: Any = None
    n_jobs: int | None = None

    _has_fixed_axes = _is_non_negative = True
    _saved_state = FeatureEstimator._saved_state | {
        "similarity": "similarity_",
        "reproducibility": "_reproducibility",
        "has_structure": "has_structure_",
        "order": "_order",
    }

    @property
    def reproducibility_(self) -> pd.Series:
        return pd.Series(
            self._reproducibility, self.to_frame().columns.rename("axis"), name="reproducibility"
        )

    def top_items(self, count: int = 10) -> pd.DataFrame:
        """The items that are highest on each axis.

        Parameters
        ----------
        count : int
            How many items to list for each axis.

        Returns
        -------
        DataFrame
            A column of names for each axis, x1, x2..., and a row for each rank from 1. Where an axis has no more
            items above 0, the names are missing.

        Examples
        --------
        >>> import poe
        >>> answers = poe.datasets.simulate_answers([(1, 0)] * 3 + [(0, 1)] * 3, 300, noise=0.3, random_state=0)
        >>> model = poe.SparseEmbedding(2, random_state=0).fit(answers)
        >>> sorted(sorted(names) for _, names in model.top_items(3).items())
        [[0, 1, 2], [3, 4, 5]]
        """
        check_is_fitted(self)
        require_count("count", count)
        top = np.argsort(-self.embedding_, axis=0, kind="stable")[:count]
        names = self.items_[top].astype(object)
        names[np.take_along_axis(self.embedding_, top, axis=0) <= 0] = None
        return pd.DataFrame(
            names, pd.RangeIndex(1, len(top) + 1, name="rank"), self.to_frame().columns
        )

    @property
    def _observer(self) -> SharedObserver:
        return observer_of(self.similarity_, self.embedding_)

    def _recipe(self) -> Recipe:
        return Recipe(
            clone(self).set_params(n_components=self.n_components_, similarity=self.similarity_)
        )

    def _make_placer(self) -> Placer:
        return Placer(self.kernels, self.items_, self.embedding_, self._order, non_negative=True)

    def _fit(self, answers: Comparisons) -> None:
        require_count("n_components", self.n_components, "auto")
        require_choice("similarity", self.similarity, ("auto", "dot", "distance"))
        n_axes = None if self.n_components == "auto" else int(self.n_components)
        size = 400.0 * len(answers.items) * (n_axes or 48)
        require_memory(
            size,
            f"Finding sparse axes for {len(answers.items):,} items",
            advice("Give a lower {n_components}."),
        )
        began, rng = time.perf_counter(), np.random.default_rng(self.random_state)
        dense = OrdinalEmbedding(
            kernels=self.kernels, random_state=int(rng.integers(2**31)), n_jobs=self.n_jobs
        )
        fit_without_warnings(dense, answers)
        with one_blas_thread():
            setting = self._choose(answers, dense, n_axes, rng)
            dealt = splitting.deal(answers.questions, 2, rng)
            halves = [answers.with_counts(dealt.counts_in([number])) for number in (1, 0)]
            jobs = [(answers, 1.0), *((half, 0.5) for half in halves if half.weights.any())]
            fitters = [_fitter(dense, each, share, _FINE_STEPS, rng) for each, share in jobs]
            whole, *others = run_jobs(
                AxesFitter.axes, [(fitter, setting) for fitter in fitters], self.n_jobs
            )
        self.items_, self.similarity_, self.has_structure_ = (
            answers.items,
            setting.similarity,
            dense.has_structure_,
        )
        self.embedding_ = (
            whole[:, np.argsort(-whole.sum(axis=0), kind="stable")] if n_axes else tidied(whole)
        )
        both = np.all([appearances(half) > 0 for half in halves], axis=0)
        self._reproducibility = np.full(self.n_components_, np.nan)
        if both.sum() > 2:
            self._reproducibility = reproducibility(
                self.embedding_[both], *(tidied(axes)[both] for axes in others)
            )
        self._junk = map_of(dense).placer.junk if self.kernels else ()
        named = appearances(answers)
        self._order = np.argsort(-named, kind="stable")[: np.count_nonzero(named)]
        of_map, seconds = dense.solve_report_, time.perf_counter() - began
        note = f"The objective is that of the map in {dense.n_components_} dimensions from which the axes were found."
        self.solve_report_ = SolveReport(
            "l-bfgs-b",
            of_map.status,
            of_map.objective,
            None,
            None,
            of_map.iterations,
            seconds,
            (note,),
        )

    def _choose(
        self,
        answers: Comparisons,
        dense: OrdinalEmbedding,
        n_axes: int | None,
        rng: np.random.Generator,
    ) -> AxesSetting:
        """Also keep the held-out figures and calibrations of the choice."""
        folds = Folds.of(answers, rng, _ENOUGH_TO_CHOOSE, cap=False)
        if folds is None:
            self._keep_scores(None)
            similarity = "distance" if self.similarity == "auto" else self.similarity
            n_axes = n_axes or min(4, len(answers.items))
            return AxesSetting(similarity, n_axes, np.inf if similarity == "dot" else 1e-3)
        fitters = [
            _fitter(dense, train, folds.share, _ROUGH_STEPS, rng) for train in folds.training
        ]
        self._keep_scores(
            chosen := AxesSearch(folds, fitters).choose(
                self.similarity, n_axes, dense.n_components_
            )
        )
        return chosen.setting

    def _warnings(self, answers: Comparisons) -> list[str]:
        messages = structure_warnings(self.has_structure_)
        if not messages and not np.any(self._reproducibility >= REPRODUCED):
            messages.append(
                f"No axis is reproduced between two halves of the answers with a correlation of {REPRODUCED}, "
                "so do not name them. Collect more answers."
            )
        return messages if self.kernels else group_warnings(answers) + messages


def _fitter(
    dense: OrdinalEmbedding,
    answers: Comparisons,
    share: float,
    max_iter: int,
    rng: np.random.Generator,
) -> AxesFitter:
    """For a ``share`` of the study that ``dense`` was fitted to."""
    seed, n_items, questions = int(rng.integers(2**31)), len(answers.items), answers.questions
    points = dense.embedding_ if share == 1 else recipe_of(dense).fit(answers, seed, share).points
    n_starts = 4 if n_items <= _FEW_ITEMS and max_iter == _FINE_STEPS else 1
    return AxesFitter(
        Observations(questions.where(questions.counts > 0), n_items, "logistic"),
        points,
        max_iter,
        n_starts,
        seed,
    )
