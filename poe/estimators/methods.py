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

METHODS: dict[str, Any] = {kind.method: kind for kind in (OrdinalEmbedding, POE, MKPOE, OENN)}


def make_estimator(
    method: str, n_components: int | None, kernels: Mapping[str, Kernel] | None, random_state: Any
) -> Estimator:
    """With its own default dimension if ``n_components`` is None."""
    require_choice("method", method, METHODS)
    require_count("n_components", n_components, None)
    kind = METHODS[method]
    if kind.takes_features and not kernels:
        raise ValueError(f"The method {method!r} needs features: give kernels= (--features NAME=FILE).")
    estimator = kind(kernels, random_state=random_state) if kind.takes_features else kind(random_state=random_state)
    return estimator if n_components is None else estimator.set_params(n_components=n_components)
