"""Answers that name items without features."""

from typing import Any

import numpy as np

from poe.answers.comparisons import Comparisons
from poe.answers.coverage import compact
from poe.fitting.placing.views import Views
from poe.support.advice import advice
from poe.support.checks import require_choice


def usable(model: Any, answers: Comparisons, *, with_warning: bool = False) -> Comparisons:
    """The rows that a model does not leave out. Only ``missing="drop"`` leaves out any."""
    if getattr(model, "missing", None) != "drop" or not model.kernels:
        return answers
    views = Views(model.kernels)
    rows = views.usable_rows(answers, views.has_all(answers.items), with_warning=with_warning)
    left_out = {"naming an item without features": int(np.sum(~rows))}
    return (
        answers
        if rows.all()
        else answers[rows].annotated(left_out={**answers.left_out, **left_out})
    )


def with_all_features(model: Any, answers: Comparisons) -> tuple[Comparisons, Comparisons]:
    """For a map from features alone: the answers that it uses, and their rows over just the items that those name."""
    require_choice("missing", model.missing, ("error", "drop"))
    rows = compact(whole := usable(model, answers))
    remedy = advice(
        "Add their features, leave their answers out with {missing=drop}, or use {method=ordinal}."
    )
    Views(model.kernels).require_all(rows.items, remedy)
    return whole, rows
