"""Open a saved model."""

from typing import Any

import numpy as np

from poe.compute.solve_report import SolveReport
from poe.direct.raters import RaterFit
from poe.fitting.estimator import Estimator
from poe.fitting.recipes import coverage_of, groups_of
from poe.fitting.saving import archive
from poe.oenn.network import Network
from poe.study.groups.comparison import GroupComparison
from poe.study.methods import METHODS
from poe.study.regions.bootstrap import Bootstrap
from poe.study.regions.posterior import Posterior
from poe.support.files import PathLike
from poe_graphs import ConstraintGraph, CycleReport
from poe_kernels import FeatureMap, Features, Kernel, Similarity

_WHOLES = (
    *{method.estimator for method in METHODS.values()},
    Bootstrap,
    Posterior,
    GroupComparison,
)
_PARTS = (
    SolveReport,
    RaterFit,
    ConstraintGraph,
    CycleReport,
    Kernel,
    Features,
    FeatureMap,
    Similarity,
    Network,
)


def load(path: PathLike) -> Any:
    """Open a file that a ``save`` method wrote. The file holds only arrays and JSON, so opening it runs no code.

    Parameters
    ----------
    path : str or Path

    Returns
    -------
    estimator, Posterior, Bootstrap or GroupComparison
        Whatever was saved.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> import poe
    >>> with TemporaryDirectory() as folder:
    ...     poe.POE().fit([("cat", "dog", "car")]).save(f"{folder}/model.poe")
    ...     model = poe.load(f"{folder}/model.poe")
    >>> model.predict([("cat", "dog", "car")]).tolist()
    [True]
    """
    saved = archive.read(path, _WHOLES + _PARTS, _is_sound)
    if not isinstance(saved, _WHOLES):
        raise ValueError(f"{path} does not hold a poe-embed model.")
    return saved


def _is_sound(part: Any) -> bool:
    """Whether the main arrays agree in shape. Compiled loops index one by another, and do not check."""
    if isinstance(part, Estimator):
        by_item = *coverage_of(part), groups_of(part)
        is_map = part.embedding_.ndim == 2 and part.embedding_.dtype.kind == "f"
        is_map = is_map and all(each is None or each.shape == part.items_.shape for each in by_item)
        return (
            is_map
            and part.items_.shape == part.embedding_.shape[:1]
            and isinstance(part.solve_report_, SolveReport)
        )
    if isinstance(part, Bootstrap | Posterior):
        return part.replicates.shape[1:] == (len(part.items), part.model.embedding_.shape[1])
    if isinstance(part, ConstraintGraph):
        one_each = part.weights.shape == part.margins.shape == part.edges.shape[:1]
        return (
            one_each
            and _are_pairs(part.pairs, len(part.items))
            and _are_pairs(part.edges, len(part.pairs))
        )
    return True


def _are_pairs(places: np.ndarray, size: int) -> bool:
    return (
        places.shape[1:] == (2,)
        and places.dtype.kind in "iu"
        and bool(np.all((places >= 0) & (places < size)))
    )
