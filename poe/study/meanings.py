"""What a fit says beyond its map: about kernels, raters, groups, axes, properties or a scale."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from poe.answers.comparisons import Comparisons
from poe.fitting.estimator import Estimator, fit_of, model_of
from poe.fitting.fit import Fit
from poe.fitting.parts import Scale, SparseAxes, top_items
from poe.fitting.placing.views import Views
from poe.study.comparing.importance import importance_of
from poe.study.graph_steps import FitSteps, steps_of_fit
from poe.study.groups.comparison import GroupComparison, compare_groups
from poe.study.methods import placeable
from poe.study.properties import explain_axes
from poe.study.trust.audit_result import MOST_ROWS

_TOP_ITEMS_IN_TABLE = 20
_TOP_ITEMS_IN_SUMMARY = 10
_RATER_SCALE_COLUMNS = [
    "rater",
    "sigma",
    "sigma_low",
    "sigma_high",
    "log_likelihood",
    "fit_p_value",
    "is_separated",
]


@dataclass(frozen=True, eq=False)
class Meanings:
    """A fit, and what was worked out about its meaning. A part is None if it does not apply.

    Attributes
    ----------
    explained
        How well the map predicts each known property of the items.
    importance
        Of the kernels, if there are several.
    """

    fit: Fit
    groups: GroupComparison | None
    explained: pd.DataFrame | None
    graph_steps: FitSteps | None
    importance: pd.DataFrame | None

    @classmethod
    def find(
        cls,
        model: Estimator | Fit,
        answers: Comparisons,
        groups: Any,
        properties: Any,
        n_jobs: int | None,
        seed: int,
    ) -> "Meanings":
        """``groups`` may be a comparison that was made already."""
        fit = fit_of(model)
        if groups is not None and not isinstance(groups, GroupComparison):
            template = model_of(fit) if fit.has_posterior else None
            groups = compare_groups(
                answers, groups, model=template, n_jobs=n_jobs, random_state=seed
            )
        explained = None
        if properties is not None:
            explained = explain_axes(fit, properties, random_state=seed)
        steps = steps_of_fit(fit, answers, seed) if len(answers) <= MOST_ROWS else None
        return cls(fit, groups, explained, steps, _kernel_importance(fit, answers, n_jobs))

    @cached_property
    def model(self) -> Estimator:
        return model_of(self.fit)

    @property
    def topics(self) -> list[str]:
        """Those that apply, in the order of the report."""
        parts = {
            "scale": self.fit.scale,
            "axes": self.fit.axes,
            "diagonal": self.fit.diagonal_weights,
            "raters": self.fit.raters,
            "groups": self.groups,
            "properties": self.explained,
        }
        return [topic for topic, part in parts.items() if part is not None]

    def tables(self) -> dict[str, pd.DataFrame]:
        """By the name of its file."""
        fit = self.fit
        tables = {}
        if fit.scale:
            tables["scale"] = fit.scale.intervals.reset_index()
        if fit.scale and fit.scale.by_rater:
            by_rater = {rater: scale.intervals for rater, scale in _own_scales(fit.scale).items()}
            tables["scale_by_rater"] = pd.concat(by_rater, names=["rater"]).reset_index()
        if fit.axes:
            tables["top_items"] = _top_item_table(fit.to_frame(), fit.axes)
        if fit.diagonal_weights is not None:
            tables["diagonal_weights"] = fit.diagonal_weights.reset_index(allow_duplicates=True)
        if fit.raters:
            weights = fit.raters.weight_table.assign(lapse=fit.raters.lapse_table)
            tables["rater_weights"] = weights.reset_index()
        if self.groups:
            tables["group_shifts"] = self.groups.items.reset_index()
            tables["group_maps"] = pd.concat(self.groups.maps, names=["group"]).reset_index()
        if self.explained is not None:
            tables["explained"] = self.explained.reset_index()
        return tables


def scales_by_rater(pooled: Scale) -> pd.DataFrame:
    """A row for each observer who has a scale of their own."""
    rows = [
        (
            rater,
            scale.sigma,
            *scale.sigma_interval,
            scale.log_likelihood,
            scale.fit_p_value,
            scale.is_separated,
        )
        for rater, scale in _own_scales(pooled).items()
    ]
    return pd.DataFrame(rows, columns=_RATER_SCALE_COLUMNS)


def names_by_axis(fit: Fit, count: int = _TOP_ITEMS_IN_SUMMARY) -> dict[str, list[object]]:
    """The items that are highest on each axis, from the top down."""
    ranked = top_items(fit.to_frame(), count)
    return {str(axis): names.dropna().tolist() for axis, names in ranked.items()}


def _own_scales(pooled: Scale) -> dict[object, Scale]:
    return {rater: fit_of(model).scale for rater, model in pooled.by_rater.items()}


def _top_item_table(coordinates: pd.DataFrame, axes: SparseAxes) -> pd.DataFrame:
    """A row for each of an axis's top items, with its value there."""
    reproducibility = axes.reproducibility
    rows = []
    for axis, names in top_items(coordinates, _TOP_ITEMS_IN_TABLE).items():
        for rank, item in names.dropna().items():
            rows.append((axis, reproducibility[axis], rank, item, coordinates.loc[item, axis]))
    return pd.DataFrame(rows, columns=["axis", "reproducibility", "rank", "item", "value"])


def _kernel_importance(fit: Fit, answers: Comparisons, n_jobs: int | None) -> pd.DataFrame | None:
    """None unless there are several kernels, and some of them are of features."""
    kernels = fit.kernels
    if kernels is None or len(kernels) < 2 or not Views(kernels).tables:
        return None
    return importance_of(kernels, placeable(fit, answers), 0, n_jobs)
