"""Turn answers like "A is more like B than C" into a map of the items."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Each name is imported on first use, which keeps `import poe` and `poe-embed --help` quick.
_HOMES = {
    "poe._checks": ["DataWarning", "TooLargeError"],
    "poe.analysis.alignment": ["Alignment", "align"],
    "poe.analysis.auditing": ["Audit", "audit"],
    "poe.analysis.ceiling": ["NoiseCeiling"],
    "poe.analysis.comparison": ["MethodComparison", "compare", "compare_kernels"],
    "poe.analysis.resampling": ["Bootstrap", "bootstrap"],
    "poe.plots.charts": ["plot_dimensions", "plot_distances", "plot_kernel_weights", "plot_spectrum"],
    "poe.analysis.splitters": ["AnswerKFold", "ItemKFold"],
    "poe.comparisons": ["Comparisons"],
    "poe.estimators.mkpoe": ["MKPOE"],
    "poe.estimators.oenn": ["OENN"],
    "poe.estimators.ordinal": ["OrdinalEmbedding"],
    "poe.io.features": ["read_features"],
    "poe_kernels": ["Kernel"],
    "poe.estimators.poe": ["POE"],
    "poe.io.answers": ["read_comparisons"],
    "poe.io.models": ["load"],
    "poe.plots.graph": ["plot_graph"],
    "poe.plots.maps": ["plot_comparison", "plot_map", "plot_scale"],
    "poe.report.page": ["write_report"],
    "poe.solvers.report": ["SolveReport"],
    "poe_graphs": ["ConstraintGraph", "CycleReport"],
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
