"""Open what ``fit`` saved: a model, and the regions beside it."""

from pathlib import Path
from typing import TYPE_CHECKING

import poe

if TYPE_CHECKING:
    from poe.fitting.fit import Fit


def model_file(path: Path) -> Path:
    """A folder of results stands for the model in it."""
    return path / "model.poe" if path.is_dir() else path


def regions_file(path: Path) -> Path:
    return model_file(path).parent / "bootstrap.poe"


def load_fit(path: Path) -> "Fit":
    from poe.fitting.estimator import fit_of

    content = poe.load(model_file(path))
    if isinstance(content, poe.GroupComparison):
        raise ValueError(f"{path} holds a comparison of groups. Give the model.poe beside it.")
    if isinstance(content, poe.Bootstrap):
        return fit_of(content.model)
    return fit_of(content)


def load_regions(path: Path, fit: "Fit") -> "poe.Bootstrap | None":
    """The regions beside the model at this path, unless they belong to another fit."""
    import numpy as np

    file = regions_file(path)
    if not file.exists():
        return None
    regions = poe.load(file)
    return regions if np.array_equal(regions.model.embedding_, fit.points) else None
