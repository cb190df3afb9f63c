"""What a fit says beyond its map: about kernels, raters, groups, axes, properties, a scale or its constraint graph."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from poe.answers.comparisons import Comparisons
from poe.fitting.placing.views import Views
from poe.study.comparing.importance import importance_of
from poe.study.graph_steps import steps_of_fit
from poe.study.groups.comparison import GroupComparison, compare_groups
from poe.study.methods import has_posterior, method_of, placeable, takes_features
from poe.study.properties import explain_axes
from poe.study.trust.audit_result import MOST_ROWS

_TOP_ITEMS = 20


@dataclass(frozen=True, eq=False)
class Meanings:
    """Each method gives an entry for each topic that applies: scale, axes, diagonal, raters, groups or properties."""

    model: Any
    groups: GroupComparison | None
    explained: pd.DataFrame | None
    graph_steps: dict[str, Any] | None
    importance: pd.DataFrame | None  # Of the kernels, if there are several.

    @classmethod
    def find(
        cls,
        model: Any,
        answers: Comparisons,
        groups: Any,
        properties: Any,
        n_jobs: int | None,
        seed: int,
    ) -> "Meanings":
        """``groups`` may be a comparison that was made already."""
        if groups is not None and not isinstance(groups, GroupComparison):
            template = model if has_posterior(model) else None
            groups = compare_groups(
                answers, groups, model=template, n_jobs=n_jobs, random_state=seed
            )
        explained = (
            None if properties is None else explain_axes(model, properties, random_state=seed)
        )
        has_steps = method_of(model).uses_graph and len(answers) <= MOST_ROWS
        steps = steps_of_fit(model, answers, seed) if has_steps else None
        has_rivals = (
            takes_features(model) and len(model.kernels) > 1 and Views(model.kernels).tables
        )
        importance = (
            importance_of(model.kernels, placeable(model, answers), 0, n_jobs)
            if has_rivals
            else None
        )
        return cls(model, groups, explained, steps, importance)

    @property
    def topics(self) -> list[str]:
        applies = {
            "diagonal": hasattr(self.model, "diagonal_weights_"),
            "raters": getattr(self.model, "raters", None) == "weights",
            "groups": self.groups is not None,
            "properties": self.explained is not None,
        }
        own = method_of(self.model).topic
        return [own] * bool(own) + [topic for topic, is_there in applies.items() if is_there]

    def tables(self) -> dict[str, pd.DataFrame]:
        """By the name of its file."""
        model, tables = self.model, {}
        if "scale" in self.topics:
            tables["scale"] = model.intervals_.reset_index()
            if own := {rater: each.intervals_ for rater, each in model.by_rater_.items()}:
                tables["scale_by_rater"] = pd.concat(own, names=["rater"]).reset_index()
        if "axes" in self.topics:
            tables["top_items"] = _top_items(model)
        if "diagonal" in self.topics:
            tables["diagonal_weights"] = model.diagonal_weights_.reset_index(allow_duplicates=True)
        if "raters" in self.topics:
            tables["rater_weights"] = model.rater_weights_.assign(
                lapse=model.rater_lapse_
            ).reset_index()
        if self.groups:
            tables["group_shifts"] = self.groups.items.reset_index()
            tables["group_maps"] = pd.concat(self.groups.maps, names=["group"]).reset_index()
        if self.explained is not None:
            tables["explained"] = self.explained.reset_index()
        return tables

    def summary(self) -> dict[str, Any]:
        """As summary.json holds it."""
        model, facts = (
            self.model,
            {"graph": self.graph_steps} if self.graph_steps else dict[str, Any](),
        )
        if "scale" in self.topics:
            names = ("sigma", "sigma_interval", "log_likelihood", "fit_p_value", "is_separated")
            facts["scale"] = {name: getattr(model, f"{name}_") for name in names} | {
                "levels": model.intervals_.reset_index().to_dict("records"),
                "by_rater": scales_by_rater(model).to_dict("records"),
            }
        if "axes" in self.topics:
            facts["axes"] = {
                "similarity": model.similarity_,
                "reproducibility": model.reproducibility_.to_dict(),
                "top_items": {
                    axis: names.dropna().tolist() for axis, names in model.top_items().items()
                },
            }
        if "raters" in self.topics:
            facts["raters"] = {
                "used": model.with_raters_,
                "held_out": model.rater_validation_.to_dict("index"),
            }
        if self.importance is not None:
            by_kernel = self.importance.to_dict("index")
            facts["kernel_importance"] = {
                "kernels": by_kernel,
                "conclusion": self.importance.attrs["conclusion"],
            }
        if self.groups:
            facts["groups"] = self.groups.to_dict()
        if self.explained is not None:
            facts["properties"] = self.explained.reset_index().to_dict("records")
        return facts


def scales_by_rater(model: Any) -> pd.DataFrame:
    """For a DifferenceScale, a row for each observer who has a scale of their own."""
    rows = [
        (
            rater,
            own.sigma_,
            *own.sigma_interval_,
            own.log_likelihood_,
            own.fit_p_value_,
            own.is_separated_,
        )
        for rater, own in model.by_rater_.items()
    ]
    columns = [
        "rater",
        "sigma",
        "sigma_low",
        "sigma_high",
        "log_likelihood",
        "fit_p_value",
        "is_separated",
    ]
    return pd.DataFrame(rows, columns=columns)


def _top_items(model: Any) -> pd.DataFrame:
    """A row for each of an axis's top items, with its value there."""
    values = model.to_frame()
    rows = [
        (axis, model.reproducibility_[axis], rank, item, values.loc[item, axis])
        for axis, names in model.top_items(_TOP_ITEMS).items()
        for rank, item in names.dropna().items()
    ]
    return pd.DataFrame(rows, columns=["axis", "reproducibility", "rank", "item", "value"])
