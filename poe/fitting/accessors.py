"""The ways into an estimator that its Fit replaces. Each goes once nothing calls it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from poe.answers.comparisons import Comparisons
from poe.fitting.estimator import Estimator, fit_of
from poe.fitting.map import Map, coordinate_frame


def map_of(model: Any) -> Map:
    return fit_of(model).map


def recipe_of(model: Any) -> Any:
    return fit_of(model).recipe()


def held_out_figures(model: Any, answers: Comparisons) -> Any:
    model.fit_ = fit_of(model).tested(answers)
    return model.fit_.held_out


def held_out_scores(model: Any, answers: Comparisons) -> Any:
    scores = fit_of(model).held_out_scores(answers)
    model.fit_ = model.fit_.with_scores(scores)
    return scores


def folds_for(recipe: Any, answers: Comparisons, seed: int) -> Any:
    return recipe.folds(answers, seed)


def fit_without_warnings(model: Any, answers: Comparisons) -> Any:
    model.fit_ = model.find_fit(answers)
    return model


def warn_about(model: Any, answers: Comparisons) -> None:
    for notice in fit_of(model).with_notices(answers).notices:
        notice.warn()


def coverage_of(model: Any) -> tuple[np.ndarray, np.ndarray | None]:
    return model.fit_.uncertain_mask, model.fit_.answer_counts


def device_name_of(model: Any) -> str:
    return model.fit_.refit_device


def penalty_of(model: Any) -> str:
    return model.fit_.penalty


def groups_of(model: Any) -> np.ndarray | None:
    return model.fit_.groups


def mark_thin_items(model: Any, names: list[Any]) -> None:
    model.fit_ = model.fit_.with_uncertain(names)


def variance_shares_of(model: Any) -> np.ndarray:
    if isinstance(model, Estimator):
        return fit_of(model).variance_shares
    variances = np.asarray(model).reshape(len(model), -1).var(axis=0)
    return variances / (variances.sum() or 1.0)


def usable(model: Any, answers: Comparisons) -> Comparisons:
    return model.usable(answers)


def placer_of(model: Any) -> Any:
    return fit_of(model).placer


def placed_frame(model: Any, features: Mapping[str, Any]) -> pd.DataFrame:
    placed = fit_of(model).placer.place_all(features)
    return coordinate_frame(placed.labels, placed.points)
