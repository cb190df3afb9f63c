"""Open a saved model."""

from poe import _archive
from poe._files import PathLike
from poe.estimators.base import Estimator
from poe.estimators.poe import POE
from poe.solvers.report import SolveReport
from poe_graphs import ConstraintGraph, CycleReport

_CLASSES = (POE, SolveReport, ConstraintGraph, CycleReport)


def load(path: PathLike) -> Estimator:
    """Open a model written by ``model.save``. The file holds only arrays and JSON, so no code in it can run."""
    model = _archive.read(path, _CLASSES)
    if not isinstance(model, Estimator):
        raise ValueError(f"{path} does not hold a poe-embed model.")
    return model
