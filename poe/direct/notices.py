"""What a user should be told about a direct fit."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from poe.answers.comparisons import Comparisons
from poe.answers.coverage import appearances
from poe.answers.series import find_series
from poe.direct.kernel_weights.trial import NO_KERNEL_HELPS
from poe.fitting.placing.views import Views
from poe.support.advice import advice
from poe.support.checks import counted, listing
from poe.support.notice import Notice
from poe_kernels import Kernel


@dataclass(frozen=True)
class RestartsDiffer(Notice):
    distance: float
    dimension: int

    @property
    def text(self) -> str:
        remedy = "Trust neighbours more than the layout, or collect more answers."
        if self.dimension == 1:
            remedy = (
                "The answers leave the order of the items open. "
                "Check that it is the one you expect."
            )
        return (
            "Restarts found different maps that fit equally well "
            f"(Procrustes distance {self.distance:.2f}). {remedy}"
        )


class SeriesMayBeFolded(Notice):
    text = advice(
        "The design takes an order of the items for granted, as MLDS does, and cannot tell a "
        "second dimension from a fold in the first. Use one dimension, or {method=mlds}."
    )


class OrderIsOpen(Notice):
    text = (
        "The order of the items is open. The design takes one for granted, as MLDS does, but the "
        "ids do not follow it, and a folded scale may fit as well. This scale starts from an order "
        "guessed from which pairs were shown. Number the stimuli in their physical order."
    )


@dataclass(frozen=True, eq=False)
class PlacedByAnswersAlone(Notice):
    items: np.ndarray

    @property
    def text(self) -> str:
        return (
            f"There are no features for {counted(self.items, 'item')}, which answers alone place: "
            f"{listing(self.items)}."
        )


@dataclass(frozen=True, eq=False)
class PlacedByNothing(Notice):
    items: np.ndarray

    @property
    def text(self) -> str:
        return (
            f"No answer or feature names {counted(self.items, 'item')}, whose place means nothing: "
            f"{listing(self.items)}."
        )


class FeaturesUnused(Notice):
    text = (
        f"{NO_KERNEL_HELPS} As far as this study shows, the features say next to nothing. So the "
        "map does not use them, and they cannot place new items."
    )


class FeaturesUnproven(Notice):
    text = (
        "The features help so little on held-out answers that they may say next to nothing. The "
        "map gives them less weight for that. Do not trust their weights or the places of new "
        "items until there are more answers."
    )


def on_series(answers: Comparisons, dimension: int) -> list[Notice]:
    """Empty unless the design takes an order of the items for granted."""
    series = find_series(answers)
    if series is None:
        return []
    if dimension > 1:
        return [SeriesMayBeFolded()]
    return [] if series.is_given else [OrderIsOpen()]


def on_items_without_features(answers: Comparisons, kernels: Mapping[str, Kernel]) -> list[Notice]:
    lacks_features = ~Views(kernels).has_any(answers.items)
    is_asked = appearances(answers) > 0
    notices: list[Notice] = []
    if np.any(lacks_features & is_asked):
        notices.append(PlacedByAnswersAlone(answers.items[lacks_features & is_asked]))
    if np.any(lacks_features & ~is_asked):
        notices.append(PlacedByNothing(answers.items[lacks_features & ~is_asked]))
    return notices
