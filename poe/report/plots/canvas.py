"""The look that figures share."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from numpy.typing import ArrayLike

from poe.report.plots.names import short_names

INK = "#2b6a99"
FAINT = "#8a949c"
MUTED = "#667079"
ACCENT = "#c0392b"
_POINTS_AN_INCH = 72
_LONGEST_IN_LEGEND = 40


class Paper:
    """Where things fall on the paper, in typographic points.

    The plot runs from the corner ``low`` to the corner ``high``.
    """

    def __init__(self, ax: Axes) -> None:
        # Settle the layout, so that positions on the paper are final.
        ax.figure.figure.draw_without_rendering()
        self.pixels_per_point = ax.figure.dpi / _POINTS_AN_INCH
        self.low, self.high = ax.bbox.get_points() / self.pixels_per_point
        self._to_pixels = ax.transData

    def from_data(self, points: np.ndarray) -> np.ndarray:
        pixels = self._to_pixels.transform(points.reshape(-1, 2))
        return pixels.reshape(points.shape) / self.pixels_per_point

    def to_data(self, positions: np.ndarray) -> np.ndarray:
        pixels = positions.reshape(-1, 2) * self.pixels_per_point
        return self._to_pixels.inverted().transform(pixels).reshape(positions.shape)


def prepared(ax: Axes | None, size: tuple[float, float] = (6, 4)) -> Axes:
    """These axes or new ones, with no line at the top or the right."""
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=size, layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def name_ticks(
    axis: Axis, names: Iterable[Any], positions: ArrayLike | None = None, **style: Any
) -> None:
    """Users' names along an axis, as plain text: matplotlib would read $...$ as mathematics."""
    labels = short_names(names)
    if positions is None:
        positions = range(len(labels))
    axis.set_ticks(positions, labels, parse_math=False, **style)


def plain_legend(
    ax: Axes, handles: dict[str, Any], loc: Any, at: tuple[float, float], **style: Any
) -> None:
    """A legend of users' names, as plain text."""
    labels = short_names(handles, _LONGEST_IN_LEGEND)
    style.setdefault("fontsize", 8)
    legend = ax.legend(
        list(handles.values()), labels, loc=loc, bbox_to_anchor=at, frameon=False, **style
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def require_axes(axes: tuple[int, int], dimension: int) -> list[int]:
    if not all(0 <= axis < dimension for axis in axes):
        raise ValueError(f"The axes count from 0 to {dimension - 1}, but got {axes}.")
    return list(axes)


def two_largest(values: np.ndarray) -> tuple[int, int]:
    """The positions of the two largest values, the earlier first."""
    first, second = sorted(np.argsort(-values, kind="stable")[:2].tolist())
    return first, second
