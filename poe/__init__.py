"""Turn answers like "A is more like B than C" into a map of the items."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # For editors and type checkers, which do not run __getattr__.
    from poe import datasets
    from poe.analysis.alignment import Alignment, align
    from poe.analysis.audit_result import Audit
    from poe.analysis.auditing import audit
    from poe.analysis.ceiling import NoiseCeiling
    from poe.analysis.comparison import MethodComparison, compare
    from poe.analysis.groups import GroupComparison, compare_groups
    from poe.analysis.probing import compare_kernels
    from poe.analysis.properties import explain_axes
    from poe.analysis.splitters import AnswerKFold, ItemKFold
    from poe.answers.comparisons import Comparisons
    from poe.asking.choosing import next_questions
    from poe.estimators.mkpoe import MKPOE
    from poe.estimators.mlds import DifferenceScale
    from poe.estimators.oenn import OENN
    from poe.estimators.ordinal import OrdinalEmbedding
    from poe.estimators.poe import POE
    from poe.estimators.sparse import SparseEmbedding
    from poe.features.encoders import encode_images, encode_text
    from poe.features.reading import read_features
    from poe.loading import load
    from poe.plots.charts import (
        plot_accuracies,
        plot_dimensions,
        plot_distances,
        plot_kernel_weights,
        plot_learning_curve,
        plot_spectrum,
    )
    from poe.plots.comparison import plot_comparison
    from poe.plots.files import save_figure
    from poe.plots.graph import plot_graph
    from poe.plots.maps import plot_map, plot_scale
    from poe.plots.meanings import plot_axes, plot_properties
    from poe.plots.people import plot_groups, plot_raters
    from poe.report.page import write_report
    from poe.selection.evaluation import Evaluation
    from poe.solvers.report import SolveReport
    from poe.studies.reading import read_comparisons
    from poe.support.checks import DataWarning, TooLargeError
    from poe.uncertainty.bootstrap import Bootstrap, bootstrap
    from poe.uncertainty.forecast import learning_curve
    from poe.uncertainty.posterior import Posterior, posterior
    from poe_graphs import ConstraintGraph, CycleReport
    from poe_kernels import Kernel

__version__ = "0.2.0"

# Each name is imported on first use, which keeps `import poe` and `poe-embed --help` quick.
_HOMES = {
    "poe.support.checks": ["DataWarning", "TooLargeError"],
    "poe.analysis.alignment": ["Alignment", "align"],
    "poe.analysis.audit_result": ["Audit"],
    "poe.analysis.auditing": ["audit"],
    "poe.analysis.ceiling": ["NoiseCeiling"],
    "poe.analysis.comparison": ["MethodComparison", "compare"],
    "poe.analysis.probing": ["compare_kernels"],
    "poe.uncertainty.bootstrap": ["Bootstrap", "bootstrap"],
    "poe.uncertainty.forecast": ["learning_curve"],
    "poe.uncertainty.posterior": ["Posterior", "posterior"],
    "poe.analysis.splitters": ["AnswerKFold", "ItemKFold"],
    "poe.answers.comparisons": ["Comparisons"],
    "poe.asking.choosing": ["next_questions"],
    "poe.estimators.mkpoe": ["MKPOE"],
    "poe.estimators.mlds": ["DifferenceScale"],
    "poe.estimators.sparse": ["SparseEmbedding"],
    "poe.analysis.groups": ["GroupComparison", "compare_groups"],
    "poe.analysis.properties": ["explain_axes"],
    "poe.plots.people": ["plot_groups", "plot_raters"],
    "poe.plots.meanings": ["plot_axes", "plot_properties"],
    "poe.estimators.oenn": ["OENN"],
    "poe.estimators.ordinal": ["OrdinalEmbedding"],
    "poe.estimators.poe": ["POE"],
    "poe.studies.reading": ["read_comparisons"],
    "poe.features.encoders": ["encode_images", "encode_text"],
    "poe.features.reading": ["read_features"],
    "poe.loading": ["load"],
    "poe.plots.charts": [
        "plot_accuracies",
        "plot_dimensions",
        "plot_distances",
        "plot_kernel_weights",
        "plot_learning_curve",
        "plot_spectrum",
    ],
    "poe.plots.graph": ["plot_graph"],
    "poe.plots.comparison": ["plot_comparison"],
    "poe.plots.files": ["save_figure"],
    "poe.plots.maps": ["plot_map", "plot_scale"],
    "poe.report.page": ["write_report"],
    "poe.selection.evaluation": ["Evaluation"],
    "poe.solvers.report": ["SolveReport"],
    "poe_graphs": ["ConstraintGraph", "CycleReport"],
    "poe_kernels": ["Kernel"],
}
__all__ = sorted(["datasets", *(name for names in _HOMES.values() for name in names)])


def __getattr__(name: str) -> Any:
    if name == "datasets":
        return importlib.import_module("poe.datasets")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(home), name)
    raise AttributeError(f"module 'poe' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
