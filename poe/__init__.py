"""Turn answers like "A is more like B than C" into a map of the items."""

import ast
import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # The public names. Each is imported on first use, which keeps `import poe` and --help quick.
    from poe import datasets
    from poe.analysis.alignment import Alignment, align
    from poe.analysis.audit_result import Audit
    from poe.analysis.auditing import audit
    from poe.analysis.ceiling import NoiseCeiling
    from poe.analysis.comparison import compare
    from poe.analysis.comparison_result import MethodComparison
    from poe.analysis.groups import GroupComparison, compare_groups
    from poe.analysis.importance import kernel_importance
    from poe.analysis.probing import compare_kernels
    from poe.analysis.properties import explain_axes
    from poe.analysis.sizes import compare_sizes
    from poe.analysis.splitters import AnswerKFold, ItemKFold
    from poe.answers.comparisons import Comparisons
    from poe.asking.choosing import next_questions
    from poe.estimators.linear_map import LinearMap
    from poe.estimators.mkpoe import MKPOE
    from poe.estimators.mlds import DifferenceScale
    from poe.estimators.oenn import OENN
    from poe.estimators.ordinal import OrdinalEmbedding
    from poe.estimators.poe import POE
    from poe.estimators.sparse import SparseEmbedding
    from poe.features.encoders import encode_audio, encode_images, encode_text
    from poe.features.reading import read_features
    from poe.loading import load
    from poe.plots.charts import (
        plot_diagonal_weights,
        plot_dimensions,
        plot_distances,
        plot_kernel_weights,
        plot_learning_curve,
        plot_spectrum,
    )
    from poe.plots.comparison import plot_accuracies, plot_comparison, plot_sizes
    from poe.plots.files import save_figure
    from poe.plots.graph import plot_graph
    from poe.plots.kernels import plot_kernel_comparison
    from poe.plots.maps import plot_map, plot_scale
    from poe.plots.meanings import plot_axes, plot_properties
    from poe.plots.people import plot_groups, plot_raters
    from poe.report.comparison_page import write_comparison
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

__version__ = "0.4.0"

_HOMES = {
    alias.name: str(line.module)
    for line in ast.walk(ast.parse(Path(__file__).read_bytes()))
    if isinstance(line, ast.ImportFrom) and str(line.module).startswith("poe")
    for alias in line.names
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "datasets":
        return importlib.import_module("poe.datasets")
    if name not in _HOMES:
        raise AttributeError(f"module 'poe' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
