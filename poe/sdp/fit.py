"""What POE and MKPOE found."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

from poe.answers.comparisons import Comparisons
from poe.direct.kernel_weights.trial import on_weights, weighted_sum
from poe.fitting.fit import Fit
from poe.fitting.notices import NoStructure, on_groups
from poe.fitting.placing.factors import weights_on_columns
from poe.fitting.placing.placer import Placer
from poe.fitting.recipes import Recipe, ScaledRecipe
from poe.sdp.notices import AllAtOnePoint, BetaUntuned, KernelsWithoutAxis, LossIgnored
from poe.support.advice import advice
from poe.support.notice import Notice
from poe_graphs import ConstraintGraph
from poe_kernels import FeatureMap, Kernel, column_moments

_REFIT_TOLERANCE = 1e-2  # A refit's map has settled by then, and nobody reads its bound.
_MOST_FEATURE_WEIGHTS = 50  # Of each view, in a summary.
_IF_SOFT_STOPS = advice("Raise {max_iter} or {tol}, or lower {beta}.")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class POEFit(Fit):
    """The hard problem has only a ``cap``, and the soft one only a ``beta``."""

    graph: ConstraintGraph
    margins_met: float
    cap: float | None = None

    @property
    def chosen(self) -> dict[str, object]:
        return {"beta": self.beta, "cap": self.cap, "margins_met": self.margins_met}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class HardFit(POEFit):
    def recipe(self) -> Recipe:
        estimator = clone(self.settings).set_params(n_components=self.dimension)
        is_closed_form = self.settings.solver == "auto" and not self.report.iterations
        if not is_closed_form:
            return Recipe(estimator)
        overhead = len(self.items) * self.dimension**2 / 1e9 + 0.05
        return Recipe(estimator, seconds_per_row=1e-5, overhead=overhead)

    @property
    def _remedy_if_stopped(self) -> str:
        return advice(
            "Use {cap=tight} or more with {solver=auto}, which is exact, or try {solver=clarabel}."
        )

    def _notices_on(self, answers: Comparisons) -> list[Notice]:
        notices = on_groups(answers)
        if self.settings.loss == "hinge":
            notices.append(LossIgnored())
        return notices


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SoftFit(POEFit):
    beta: float
    is_untuned: bool

    def recipe(self) -> Recipe:
        estimator = _for_refits(self, self.beta)
        if self.settings.solver != "auto":
            return ScaledRecipe(estimator)
        speed = 1e7 if self.settings.loss == "logistic" else 2e6
        return ScaledRecipe(estimator, seconds_per_row=(self.dimension + 10) / speed, overhead=0.05)

    @property
    def _remedy_if_stopped(self) -> str:
        return _IF_SOFT_STOPS

    def _notices_on(self, answers: Comparisons) -> list[Notice]:
        notices = on_groups(answers) + _on_beta(self, self.is_untuned)
        if self.has_structure is False:
            notices.append(NoStructure())
        return notices


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class KernelFit(Fit):
    """MK-POE's.

    Attributes
    ----------
    loss
        The one that was used.
    maps
        For each learnt matrix, the function from an item's features to what that adds to its point.
    diagonals : (items, matrices), optional
    """

    graph: ConstraintGraph
    kernel_weights: dict[str, float]
    beta: float
    is_untuned: bool
    combine: str
    loss: str
    maps: dict[str, FeatureMap]
    diagonals: np.ndarray | None = None

    @property
    def chosen(self) -> dict[str, object]:
        chosen: dict[str, object] = {"beta": self.beta, "kernel_weights": self.kernel_weights}
        largest = {
            name: weights.rename(str).nlargest(_MOST_FEATURE_WEIGHTS).to_dict()
            for name, weights in self.feature_weights.items()
        }
        if largest:
            chosen["feature_weights"] = largest
        return chosen

    @property
    def used_settings(self) -> dict[str, object]:
        return super().used_settings | {"combine": self.combine, "loss": self.loss}

    @property
    def diagonal_weights(self) -> pd.DataFrame | None:
        if self.diagonals is None:
            return None
        items = pd.Index(self.items, name="item")
        return pd.DataFrame(self.diagonals, items, pd.Index(self.maps, name="kernel"))

    @property
    def feature_weights(self) -> dict[str, pd.Series]:
        """For each linear kernel, each feature's share of what it adds to squared distances."""
        views = self.placer.views
        by_view = {}
        for name, kernel in views.leaves.items():
            if kernel.kind != "linear":
                continue
            _, variances = column_moments(views.sample(name, self.items))
            weights = weights_on_columns(self.maps, name, (len(variances), self.dimension))
            sizes = variances * np.sum(weights**2, axis=1)
            shares = sizes / (sizes.sum() or 1.0)
            by_feature = pd.Series(shares, views.tables[name].columns, name="weight")
            by_view[name] = by_feature.rename_axis("feature")
        return by_view

    def turned(self, rotation: np.ndarray) -> Self:
        maps = {name: self.maps[name].followed_by(rotation) for name in self.maps}
        return replace(super().turned(rotation), maps=maps)

    def recipe(self) -> Recipe:
        estimator = _for_refits(self, self.beta)
        if self.combine == "sum":  # A refit keeps the weights, as it keeps beta.
            kernel = weighted_sum(self.settings.kernels, self.kernel_weights)
            estimator.set_params(kernels={"sum": kernel}, combine="separate")
        if self.settings.solver != "auto" or self.settings.diagonal:
            return ScaledRecipe(estimator)
        cost = 1 if self.settings.objective == "margin" else 10
        overhead = cost * len(self.items) ** 2 / 1e6
        return ScaledRecipe(estimator, seconds_per_row=cost / 3e4, overhead=overhead)

    @property
    def _remedy_if_stopped(self) -> str:
        return _IF_SOFT_STOPS

    def _placer(self, kernels: Mapping[str, Kernel]) -> Placer:
        graph = self.graph
        counts = np.bincount(graph.quadruplets.ravel(), graph.weights.repeat(4), len(self.items))
        order = np.argsort(-counts, kind="stable")
        return Placer(
            kernels, self.items, self.points, order, feature_maps=self.maps, junk=self.junk
        )

    def _notices_on(self, answers: Comparisons) -> list[Notice]:
        """Features connect what answers do not, so groups need none."""
        notices = _on_beta(self, self.is_untuned) + on_weights(self.kernel_weights)
        unused = [name for name, weight in self.kernel_weights.items() if not weight]
        has_few_axes = self.report.status == "converged"  # Only a fixed rank ends without a proof.
        if unused and has_few_axes and self.combine == "separate":
            notices.append(KernelsWithoutAxis(unused))
        return notices


def _for_refits(fit: Fit, beta: float) -> BaseEstimator:
    tolerance = max(fit.settings.tol, _REFIT_TOLERANCE)
    return clone(fit.settings).set_params(beta=beta, tol=tolerance, device=fit.refit_device)


def _on_beta(fit: Fit, is_untuned: bool) -> list[Notice]:
    notices: list[Notice] = [BetaUntuned()] if is_untuned else []
    if not fit.points.any():
        notices.append(AllAtOnePoint(has_features=bool(fit.kernels)))
    return notices
