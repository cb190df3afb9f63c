"""Turn answers like "A is more like B than C" into a map of the items."""

import ast
import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

# The public names. Each is imported on first use, which keeps `import poe` and --help quick.
if TYPE_CHECKING:
    from poe import datasets
    from poe.answers.comparisons import Comparisons
    from poe.compute.solve_report import SolveReport
    from poe.direct.estimator import OrdinalEmbedding
    from poe.fitting.evaluation import Evaluation
    from poe.fitting.placing.linear_map import LinearMap
    from poe.io.features.encoders import encode_audio, encode_images, encode_text
    from poe.io.features.reading import read_features
    from poe.io.loading import load
    from poe.io.studies.reading import read_comparisons
    from poe.mlds.estimator import DifferenceScale
    from poe.oenn.estimator import OENN
    from poe.report.comparison_page import write_comparison
    from poe.report.page import write_report
    from poe.report.plots.charts import (
        plot_diagonal_weights,
        plot_dimensions,
        plot_distances,
        plot_kernel_weights,
        plot_learning_curve,
        plot_spectrum,
    )
    from poe.report.plots.comparison import plot_accuracies, plot_comparison, plot_sizes
    from poe.report.plots.files import save_figure
    from poe.report.plots.graph import plot_graph
    from poe.report.plots.kernels import plot_kernel_comparison
    from poe.report.plots.maps import plot_map, plot_scale
    from poe.report.plots.meanings import plot_axes, plot_properties
    from poe.report.plots.people import plot_groups, plot_raters
    from poe.sdp.mkpoe import MKPOE
    from poe.sdp.poe import POE
    from poe.sparse.estimator import SparseEmbedding
    from poe.study.alignment import Alignment, align
    from poe.study.asking.choosing import next_questions
    from poe.study.comparing.importance import kernel_importance
    from poe.study.comparing.kernels import compare_kernels
    from poe.study.comparing.methods import compare
    from poe.study.comparing.result import MethodComparison
    from poe.study.comparing.sizes import compare_sizes
    from poe.study.comparing.splitters import AnswerKFold, ItemKFold
    from poe.study.groups.comparison import GroupComparison, compare_groups
    from poe.study.properties import explain_axes
    from poe.study.regions.bootstrap import Bootstrap, bootstrap
    from poe.study.regions.posterior import Posterior, posterior
    from poe.study.trust.audit_result import Audit
    from poe.study.trust.auditing import audit
    from poe.study.trust.ceiling import NoiseCeiling
    from poe.study.trust.forecast import learning_curve
    from poe.support.checks import DataWarning, TooLargeError
    from poe_graphs import ConstraintGraph, CycleReport
    from poe_kernels import Kernel

__version__ = "0.4.0"


def _public_names() -> dict[str, str]:
    """By name, the module that has it. They are read from the imports above, to be listed once."""
    homes = {}
    for node in ast.walk(ast.parse(Path(__file__).read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.module and node.module.startswith("poe"):
            for alias in node.names:
                homes[alias.name] = node.module
    return homes


_HOMES = _public_names()
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "datasets":
        return importlib.import_module("poe.datasets")
    if name not in _HOMES:
        raise AttributeError(f"module 'poe' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
