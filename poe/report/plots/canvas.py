"""The look that figures share."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from poe.report.plots.names import short_names

INK, FAINT, MUTED, ACCENT = "#2b6a99", "#8a949c", "#667079", "#c0392b"


class Page:
    """Where things fall on the paper, in typographic points. The plot runs from ``low`` to ``high``."""

    def __init__(self, ax: Axes) -> None:
        ax.figure.figure.draw_without_rendering()  # Settle the layout, so that positions on the page are final.
        self.pixels_per_point, self._transform = ax.figure.dpi / 72, ax.transData
        self.low, self.high = ax.bbox.get_points() / self.pixels_per_point

    def of(self, data: np.ndarray) -> np.ndarray:
        return (
            self._transform.transform(data.reshape(-1, 2)).reshape(data.shape)
            / self.pixels_per_point
        )

    def to_data(self, places: np.ndarray) -> Any:
        return (
            self._transform.inverted()
            .transform(places.reshape(-1, 2) * self.pixels_per_point)
            .reshape(places.shape)
        )


def prepared(ax: Axes | None, size: tuple[float, float] = (6, 4)) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def name_ticks(axis: Any, names: Iterable[Any], places: Any = None, **style: Any) -> None:
    """Users' names along an axis, as plain text: matplotlib would read $...$ as mathematics."""
    labels = short_names(names)
    axis.set_ticks(
        range(len(labels)) if places is None else places, labels, parse_math=False, **style
    )


def plain_legend(
    ax: Axes, handles: dict[str, Any], loc: Any, at: tuple[float, float], **style: Any
) -> None:
    """By users' names, as plain text."""
    labels = short_names(handles, 40)
    legend = ax.legend(
        list(handles.values()),
        labels,
        loc=loc,
        bbox_to_anchor=at,
        frameon=False,
        **{"fontsize": 8} | style,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def require_axes(axes: tuple[int, int], dimension: int) -> list[int]:
    if not all(0 <= axis < dimension for axis in axes):
        raise ValueError(f"The axes count from 0 to {dimension - 1}, but got {axes}.")
    return list(axes)


def two_largest(values: np.ndarray) -> tuple[int, int]:
    """The places of the two largest values, the earlier first."""
    first, second = sorted(np.argsort(-values, kind="stable")[:2].tolist())
    return first, second
