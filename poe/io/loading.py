"""Open a saved model."""

from typing import Any

import numpy as np

from poe.compute.solve_report import SolveReport
from poe.direct.fit import DirectFit
from poe.fitting.calibration import Calibration, Calibrations, Probit
from poe.fitting.estimator import Estimator, fit_if_any
from poe.fitting.fit import Fit
from poe.fitting.held_out import Summary
from poe.fitting.parts import FeatureUse, RaterFit, Scale, SearchOutcome, SparseAxes
from poe.fitting.placing.regression import PriorWeights
from poe.fitting.saving import archive, state
from poe.fitting.saving.members import Damaged
from poe.io.migration import migrate
from poe.mlds.fit import ScaleFit
from poe.oenn.fit import Codes, NetworkFit
from poe.oenn.network import Network
from poe.sdp.fit import HardFit, KernelFit, SoftFit
from poe.sparse.fit import SparseFit
from poe.study.groups.comparison import GroupComparison
from poe.study.methods import METHODS
from poe.study.regions.bootstrap import Bootstrap
from poe.study.regions.posterior import Posterior
from poe.support.files import PathLike
from poe_graphs import ConstraintGraph, CycleReport
from poe_kernels import FeatureMap, Features, Kernel, Similarity

# A file can make objects of these classes, and of no others.
_ESTIMATORS = tuple({method.estimator for method in METHODS.values()})
_RESULTS = (Bootstrap, Posterior, GroupComparison)
_FITS = (DirectFit, HardFit, SoftFit, KernelFit, NetworkFit, SparseFit, ScaleFit)
_PARTS = (
    *(SolveReport, Summary, Calibration, Calibrations, Probit),
    *(SearchOutcome, RaterFit, SparseAxes, Scale, FeatureUse, PriorWeights, Codes, Network),
    *(ConstraintGraph, CycleReport, Kernel, Features, FeatureMap, Similarity),
)
_CLASSES = {kind.__name__: kind for kind in (*_ESTIMATORS, *_RESULTS, *_FITS, *_PARTS)}


def load(path: PathLike) -> Any:
    """Open a file that a ``save`` method wrote.

    The file holds only arrays and JSON, so opening it runs no code.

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
    saved = archive.read(path, _build)
    is_model = isinstance(saved, Estimator) and fit_if_any(saved) is not None
    if not is_model and not isinstance(saved, _RESULTS):
        raise ValueError(f"{path} does not hold a poe-embed model.")
    return saved


def _build(version: int, class_name: str, saved: dict[str, Any]) -> object:
    part = state.restore(_CLASSES[class_name], migrate(class_name, saved, version))
    if not _is_sound(part):
        raise Damaged(f"it is damaged, as the parts of its {class_name} do not fit together")
    return part


def _is_sound(part: object) -> bool:
    """Whether the main arrays agree in shape. Compiled loops index one by another unchecked."""
    if isinstance(part, Estimator):
        fit = fit_if_any(part)
        return fit is None or _is_sound_fit(fit)
    if isinstance(part, Bootstrap | Posterior):
        return part.replicates.shape[1:] == (len(part.items), part.model.n_components_)
    if isinstance(part, ConstraintGraph):
        has_one_each = part.weights.shape == part.margins.shape == part.edges.shape[:1]
        has_pairs = _are_pairs(part.pairs, len(part.items))
        return has_one_each and has_pairs and _are_pairs(part.edges, len(part.pairs))
    return True


def _is_sound_fit(fit: Fit) -> bool:
    is_map = fit.points.ndim == 2 and fit.points.dtype.kind == "f"
    by_item = [fit.items, fit.is_uncertain, fit.answer_counts, fit.groups]
    has_one_each = all(values is None or values.shape == fit.points.shape[:1] for values in by_item)
    return is_map and has_one_each and fit.items is not None and isinstance(fit.report, SolveReport)


def _are_pairs(positions: np.ndarray, size: int) -> bool:
    if positions.shape[1:] != (2,) or positions.dtype.kind not in "iu":
        return False
    return bool(np.all((positions >= 0) & (positions < size)))
