"""The estimators by the names that the command and ``compare`` use."""

from collections.abc import Mapping
from typing import Any

from poe.estimators.base import Estimator
from poe.estimators.mkpoe import MKPOE
from poe.estimators.oenn import OENN
from poe.estimators.ordinal import OrdinalEmbedding
from poe.estimators.poe import POE
from poe.support.checks import require_choice, require_count
from poe_kernels import Kernel

METHODS: dict[str, Any] = {"ordinal": OrdinalEmbedding, "poe": POE, "mkpoe": MKPOE, "oenn": OENN}


def make_estimator(
    method: str, n_components: int | None, kernels: Mapping[str, Kernel] | None, random_state: Any
) -> Estimator:
    require_choice("method", method, METHODS)
    require_count("n_components", n_components, None)
    if method == "mkpoe" and not kernels:
        raise ValueError("The method 'mkpoe' needs features: give kernels= (--features NAME=FILE).")
    estimator = METHODS[method](*[kernels] * (method == "mkpoe"), random_state=random_state)
    return estimator if n_components is None else estimator.set_params(n_components=n_components)
