"""What OENN found. It is all plain arrays, so it needs no torch."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from sklearn.base import clone

from poe.answers.comparisons import Comparisons
from poe.compute import geometry
from poe.direct.kernel_weights.trial import on_weights, weighted_sum
from poe.fitting.fit import Fit
from poe.fitting.notices import on_groups, on_structure
from poe.fitting.placing.placer import Placer
from poe.fitting.recipes import Recipe, ScaledRecipe
from poe.oenn.network import Network
from poe.support.advice import advice
from poe.support.notice import Notice
from poe_kernels import FeatureMap, Kernel

# For each coordinate. In the benchmark oenn-scale, 2.4 are enough and 1 is not.
_FEWEST_WEIGHTS = 1.5
_COLLAPSED = 0.01  # A map's radius. Both losses set its scale near 1.


class Codes(NamedTuple):
    """What ``draw_codes`` needs to give the items' inputs again."""

    kind: str
    n_items: int
    length: int
    seed: int


@dataclass(frozen=True)
class TooFewWeights(Notice):
    n_weights: float
    n_coordinates: int

    @property
    def text(self) -> str:
        return (
            f"The network has {self.n_weights:,} weights for {self.n_coordinates:,} coordinates, "
            "which is too few to place every item freely. "
        ) + advice("Raise {width}.")


class Collapsed(Notice):
    text = advice("Every item is at nearly one point. Lower {alpha}.")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NetworkFit(Fit):
    """A network takes either codes or features.

    Attributes
    ----------
    network
        None for a model that was saved without it.
    maps
        With features, the functions from those to the network's inputs.
    order
        With features, the positions of the items, the most named first.
    """

    alpha: float
    network: Network | None
    codes: Codes | None = None
    maps: dict[str, FeatureMap] | None = None
    order: np.ndarray | None = None

    @property
    def chosen(self) -> dict[str, object]:
        if self.kernel_weights is None:
            return {"alpha": self.alpha}
        return {"alpha": self.alpha, "kernel_weights": self.kernel_weights}

    @property
    def n_weights(self) -> float:
        return sum(matrix.size for matrix in self.network.matrices) if self.network else np.inf

    def turned(self, rotation: np.ndarray) -> Self:
        network = self.network.moved(rotation) if self.network else None
        return replace(super().turned(rotation), network=network)

    def recipe(self) -> Recipe:
        # The GPU that a saved model names may be on another machine.
        once_saved = "cpu" if self.settings.device == "cpu" else "auto"
        estimator = clone(self.settings).set_params(
            n_components=self.dimension, alpha=self.alpha, device=self.device or once_saved
        )
        if self.kernels and self.kernel_weights:  # A refit keeps the weights, as it keeps alpha.
            estimator.set_params(kernels={"sum": weighted_sum(self.kernels, self.kernel_weights)})
        overhead = (1.2 if self.kernels else 0.6) + len(self.items) * self.n_weights / 1e8
        seconds_per_row = (self.dimension + 4) / 5e5
        return ScaledRecipe(estimator, seconds_per_row, overhead, price="alpha")

    @property
    def _remedy_if_stopped(self) -> str:
        return advice("Raise {max_iter}.")

    def _placer(self, kernels: Mapping[str, Kernel]) -> Placer:
        assert self.order is not None
        assert self.maps is not None
        return Placer(
            kernels,
            self.items,
            self.points,
            self.order,
            feature_maps=self.maps,
            network=self.network,
            junk=self.junk,
        )

    def _notices_on(self, answers: Comparisons) -> list[Notice]:
        notices = [] if self.kernels else on_groups(answers)  # Features link what answers do not.
        if self.kernel_weights:
            notices += on_weights(self.kernel_weights)
        if self.codes and self.n_weights < _FEWEST_WEIGHTS * self.points.size:
            notices.append(TooFewWeights(self.n_weights, self.points.size))
        if geometry.radius_of(self.points) < _COLLAPSED and self.settings.alpha != "auto":
            notices.append(Collapsed())
        return notices + on_structure(self.has_structure)
