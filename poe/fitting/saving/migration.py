"""Bring an object's state from an older format up to the current one."""

from typing import Any

import numpy as np
import pandas as pd

from poe_kernels import Kernel

# Version 1 held each object's attributes under their own names. By class, these are the ones that version 2 renames.
_FITTED = {"items_": "items", "embedding_": "embedding", "solve_report_": "report"}
_ORDINAL = ("alpha_", "_validation", "has_structure_", "restart_distance_", "_calibration")
_ESTIMATORS = {
    "POE": _FITTED | {"graph_": "graph", "cap_": "cap", "margins_met_": "margins_met"},
    "MKPOE": _FITTED
    | {"_maps": "maps", "kernel_weights_": "kernel_weights", "graph_": "graph", "beta_": "beta"},
    "OENN": _FITTED,
    "OrdinalEmbedding": _FITTED
    | {name: name.strip("_") for name in _ORDINAL}
    | {"n_components_": "dimension"},
}
_PARTS = {
    "ConstraintGraph": {"_edge_of_row": "edge_of_row"},
    "Kernel": {"_features": "features", "_terms": "terms"},
}
# It also held whatever else a program had set on an estimator, so the settings are picked out by name.
_SETTINGS = {
    "POE": "n_components cap solver random_state cycles",
    "MKPOE": "kernels objective diagonal beta gamma clean solver tol random_state n_components cap missing max_iter",
    "OENN": "n_components device random_state codes code_length width batch_size learning_rate max_iter",
    "OrdinalEmbedding": "n_components loss alpha n_init random_state max_iter n_jobs",
}


def migrate(class_name: str, saved: dict[str, Any], version: int) -> dict[str, Any]:
    """The state in the current format. Objects inside it have been migrated already."""
    for step in (_from_version_1, _from_version_2, _from_version_3)[version - 1 :]:
        saved = step(class_name, saved)
    return saved


def _from_version_1(class_name: str, saved: dict[str, Any]) -> dict[str, Any]:
    if class_name not in _ESTIMATORS:
        return {_PARTS.get(class_name, {}).get(name, name): value for name, value in saved.items()}
    migrated = {new: saved[old] for old, new in _ESTIMATORS[class_name].items()}
    migrated["settings"] = {name: saved[name] for name in _SETTINGS[class_name].split()}
    if class_name == "OrdinalEmbedding":
        # It knew only rows, fitted plain distances, and held the chance of a wrong guess, which is half the lapse.
        slope, wrong_guesses = migrated["calibration"]
        migrated["calibration"] = migrated["row_calibration"] = (slope, 2 * wrong_guesses, 1.0)
        migrated["validation"] = np.pad(
            migrated["validation"], [(0, 0), (0, 4)], constant_values=np.nan
        )
        migrated |= {"noise_power": 1.0, "noise_pivot": 1.0, "lapse": 0.02}
    return migrated


def _from_version_2(class_name: str, saved: dict[str, Any]) -> dict[str, Any]:
    """Every estimator now keeps its calibrations and held-out figures as SparseEmbedding did."""
    if class_name == "OENN":  # A refit is to be like the fit, which had neither a penalty nor Muon.
        return saved | {"settings": saved["settings"] | {"alpha": 0.0, "optimizer": "adam"}}
    if class_name != "OrdinalEmbedding":
        return saved
    figures = [row[1:] for row in saved["validation"].tolist() if row[0] == saved["dimension"]]
    if (raters := saved.get("rater_fit")) and raters.is_used:
        figures = raters.figures[1:].tolist()
    return saved | {
        "calibrations": [saved["calibration"], saved["row_calibration"]],
        "variances": saved.get("doubts"),
        "figures": tuple(figures[0]) if figures and not np.isnan(figures[0]).any() else None,
    }


def _from_version_3(class_name: str, saved: dict[str, Any]) -> dict[str, Any]:
    """A refit is to be like the fit. Soft POE had the trace for its penalty, and MK-POE solved the papers' problem."""
    if class_name == "MKPOE":
        return saved | {"settings": {"combine": "separate", "loss": "hinge"} | saved["settings"]}
    if class_name in ("OrdinalEmbedding", "SparseEmbedding") and saved["settings"].get("kernels"):
        order = saved["order"] if class_name == "SparseEmbedding" else saved["feature_fit"]["order"]
        kernels = {
            name: _as_scaled(own, saved["items"][order])
            for name, own in saved["settings"]["kernels"].items()
        }
        return saved | {"settings": saved["settings"] | {"kernels": kernels}}
    if class_name == "POE" and saved["settings"].get("beta") is not None:
        return saved | {"settings": saved["settings"] | {"penalty": "trace"}}
    return saved


def _as_scaled(kernel: Kernel, fitted: np.ndarray) -> Kernel:
    """A precomputed term of a sum counted in its own units. Its weight now says so, so that new items stay in place."""
    if kernel.kind != "sum":
        return kernel
    terms = kernel.named_terms("")
    names = {
        name: pd.Index(term.items).astype(str) for name, (_, term) in terms.items() if term.table
    }
    items = pd.Index(fitted).astype(str)
    for own in names.values():
        items = items[items.isin(own)]
    weights = {}
    for name, (weight, term) in terms.items():
        if term.kind == "precomputed" and term.table and len(items) > 1:
            rows = names[name].get_indexer(items)
            matrix = term.table.values[np.ix_(rows, rows)]
            weight *= max(np.trace(matrix) - matrix.sum() / len(rows), 0.0) / (len(rows) - 1)
        weights[name] = weight
    return Kernel.sum({name: term for name, (_, term) in terms.items()}, weights)
