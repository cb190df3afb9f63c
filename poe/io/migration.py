"""Bring a saved object's state from an older format up to the current one, a version at a time."""

from typing import Any

import numpy as np
import pandas as pd

from poe.io.migration_to_fit import from_version_4
from poe_kernels import Kernel

Saved = dict[str, Any]

# Version 1 held each object's attributes under their own names. These are the later names.
_OF_EVERY_ESTIMATOR = {"items_": "items", "embedding_": "embedding", "solve_report_": "report"}
_OF_ESTIMATORS = {
    "POE": {"graph_": "graph", "cap_": "cap", "margins_met_": "margins_met"},
    "MKPOE": {
        "_maps": "maps",
        "kernel_weights_": "kernel_weights",
        "graph_": "graph",
        "beta_": "beta",
    },
    "OENN": {},
    "OrdinalEmbedding": {
        "alpha_": "alpha",
        "_validation": "validation",
        "has_structure_": "has_structure",
        "restart_distance_": "restart_distance",
        "_calibration": "calibration",
        "n_components_": "dimension",
    },
}
_OF_PARTS = {
    "ConstraintGraph": {"_edge_of_row": "edge_of_row"},
    "Kernel": {"_features": "features", "_terms": "terms"},
}
# It also held whatever else a program had set on an estimator, so settings are picked out by name.
_SETTINGS = {
    "POE": "n_components cap solver random_state cycles",
    "MKPOE": "kernels objective diagonal beta gamma clean solver tol random_state n_components "
    "cap missing max_iter",
    "OENN": "n_components device random_state codes code_length width batch_size learning_rate "
    "max_iter",
    "OrdinalEmbedding": "n_components loss alpha n_init random_state max_iter n_jobs",
}


def migrate(class_name: str, saved: Saved, version: int) -> Saved:
    """The state in the current format. Objects inside it have been migrated already."""
    steps = (_from_version_1, _from_version_2, _from_version_3, from_version_4)
    for step in steps[version - 1 :]:
        saved = step(class_name, saved)
    return saved


def _from_version_1(class_name: str, saved: Saved) -> Saved:
    if class_name not in _OF_ESTIMATORS:
        new_names = _OF_PARTS.get(class_name, {})
        return {new_names.get(name, name): value for name, value in saved.items()}
    new_names = _OF_EVERY_ESTIMATOR | _OF_ESTIMATORS[class_name]
    migrated = {new: saved[old] for old, new in new_names.items()}
    migrated["settings"] = {name: saved[name] for name in _SETTINGS[class_name].split()}
    if class_name == "OrdinalEmbedding":
        # It knew only rows, and fitted plain distances. It held the chance of a wrong guess, which
        # is half the lapse.
        slope, wrong_guesses = migrated["calibration"]
        migrated["calibration"] = migrated["row_calibration"] = (slope, 2 * wrong_guesses, 1.0)
        by_question = [(0, 0), (0, 4)]
        migrated["validation"] = np.pad(migrated["validation"], by_question, constant_values=np.nan)
        migrated |= {"noise_power": 1.0, "noise_pivot": 1.0, "lapse": 0.02}
    return migrated


def _from_version_2(class_name: str, saved: Saved) -> Saved:
    """Version 3 keeps calibrations and held-out figures alike for every estimator."""
    if class_name == "OENN":  # A refit is to be like the fit, which had neither a penalty nor Muon.
        return _with_settings(saved, alpha=0.0, optimizer="adam")
    if class_name != "OrdinalEmbedding":
        return saved
    figures = [row[1:] for row in saved["validation"].tolist() if row[0] == saved["dimension"]]
    raters = saved.get("rater_fit")
    if raters and raters.is_used:
        figures = raters.figures[1:].tolist()
    are_whole = bool(figures) and not np.isnan(figures[0]).any()
    return saved | {
        "calibrations": [saved["calibration"], saved["row_calibration"]],
        "variances": saved.get("doubts"),
        "figures": tuple(figures[0]) if are_whole else None,
    }


def _from_version_3(class_name: str, saved: Saved) -> Saved:
    """A refit is to be like the fit: soft POE penalised the trace, and MK-POE was the papers'."""
    if class_name == "MKPOE":
        return saved | {"settings": {"combine": "separate", "loss": "hinge"} | saved["settings"]}
    if class_name == "POE" and saved["settings"].get("beta") is not None:
        return _with_settings(saved, penalty="trace")
    if class_name in ("OrdinalEmbedding", "SparseEmbedding") and saved["settings"].get("kernels"):
        order = saved["order"] if class_name == "SparseEmbedding" else saved["feature_fit"]["order"]
        asked = saved["items"][order]
        kernels = saved["settings"]["kernels"]
        scaled = {name: _as_scaled(kernel, asked) for name, kernel in kernels.items()}
        return _with_settings(saved, kernels=scaled)
    return saved


def _with_settings(saved: Saved, **settings: object) -> Saved:
    return saved | {"settings": saved["settings"] | settings}


def _as_scaled(kernel: Kernel, asked: np.ndarray) -> Kernel:
    """A precomputed term of a sum counted in its own units, up to version 3.

    Its weight takes those on, so that new items stay in place.
    """
    if kernel.kind != "sum":
        return kernel
    terms = kernel.named_terms("")
    items_of_terms = {
        name: pd.Index(term.items).astype(str) for name, (_, term) in terms.items() if term.table
    }
    shared = pd.Index(asked).astype(str)
    for items in items_of_terms.values():
        shared = shared[shared.isin(items)]

    weights = {}
    for name, (weight, term) in terms.items():
        weights[name] = weight
        if term.kind == "precomputed" and term.table and len(shared) > 1:
            rows = items_of_terms[name].get_indexer(shared)
            matrix = term.table.values[np.ix_(rows, rows)]
            centred_trace = max(np.trace(matrix) - matrix.sum() / len(rows), 0.0)
            weights[name] *= centred_trace / (len(rows) - 1)
    return Kernel.sum({name: term for name, (_, term) in terms.items()}, weights)
