"""From features of named items to kernels, and from those to rows of a factor for new items.

To add a kind of kernel, see kinds.py.
"""

from poe_kernels.features import Features, as_array, as_features, require_finite
from poe_kernels.fitting import (
    LANDMARKS_FROM,
    FeatureMap,
    batches,
    fit_feature_map,
    is_used_as_vectors,
    sample_positions,
)
from poe_kernels.kernel import Kernel
from poe_kernels.kinds import KINDS, LINEAR_KINDS, NORMALISING_KINDS
from poe_kernels.matrices import BATCH, column_moments, dense, project
from poe_kernels.similarity import Similarity

__all__ = [
    "BATCH",
    "KINDS",
    "LANDMARKS_FROM",
    "LINEAR_KINDS",
    "NORMALISING_KINDS",
    "FeatureMap",
    "Features",
    "Kernel",
    "Similarity",
    "as_array",
    "as_features",
    "batches",
    "column_moments",
    "dense",
    "fit_feature_map",
    "is_used_as_vectors",
    "project",
    "require_finite",
    "sample_positions",
]
