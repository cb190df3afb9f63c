"""From features of named items to kernels: the functions, their training statistics, and rows for new items."""

from poe_kernels.features import Features, as_features, dense
from poe_kernels.fitting import (
    LANDMARKS_FROM,
    FeatureMap,
    batches,
    choose_landmarks,
    fit_feature_map,
    is_used_as_vectors,
)
from poe_kernels.functions import BATCH, LINEAR_KINDS, Similarity, column_moments, project
from poe_kernels.kernel import KINDS, Kernel

__all__ = [
    "BATCH",
    "KINDS",
    "LANDMARKS_FROM",
    "LINEAR_KINDS",
    "FeatureMap",
    "Features",
    "Kernel",
    "Similarity",
    "as_features",
    "batches",
    "choose_landmarks",
    "column_moments",
    "dense",
    "fit_feature_map",
    "is_used_as_vectors",
    "project",
]
