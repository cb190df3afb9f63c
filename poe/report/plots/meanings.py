"""What the axes mean: the items that are highest on each, and the directions of properties."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.offsetbox import AnnotationBbox, OffsetImage
from PIL.Image import Image

from poe.answers import naming
from poe.fitting.estimator import Estimator, coordinates_of
from poe.fitting.fit import Fit
from poe.fitting.parts import top_items
from poe.io.features.images import read_thumbnails
from poe.report.plots.canvas import ACCENT, FAINT, INK, name_ticks, prepared, two_largest
from poe.report.plots.labels import Labeller
from poe.report.plots.maps import plot_map
from poe.report.plots.names import short_names
from poe.report.plots.subject import Plottable, fit_or_none
from poe.sparse.fit import REPRODUCED
from poe.support.checks import require_count

_MOST_ARROWS = 10
_MOST_BARS = 20
_LEAST_R2 = 0.1  # Below this, a property has no direction worth showing.
_SHORTEST_ARROW = 0.15  # Of the circle's radius.
_LETTER_WIDTH = 4.6  # In typographic points, for the names in the table of axes.


def axes_figure_size(fit: Fit, has_images: bool) -> tuple[float, float]:
    """In inches, for :func:`plot_axes`."""
    row_height = 1.0 if has_images else 0.36
    return 11, 0.7 + row_height * fit.dimension


def plot_axes(
    model: Estimator | Fit, ax: Axes | None = None, *, count: int = 8, images: Any = None
) -> Axes:
    """Draw each sparse axis's top items. Axes that are poorly reproduced are grey.

    Parameters
    ----------
    model : a fitted SparseEmbedding
    ax : Axes, optional
    count : int
        How many items to show for each axis.
    images : folder or mapping, optional
        Thumbnails, in files named for the items.

    Returns
    -------
    Axes
    """
    fit = fit_or_none(model)
    if fit is None or fit.axes is None:
        raise ValueError("This needs a fitted SparseEmbedding.")
    require_count("count", count)
    top = top_items(fit.to_frame(), count)
    correlations = fit.axes.correlations
    ax = prepared(ax, axes_figure_size(fit, has_images=images is not None))
    thumbnails = {} if images is None else read_thumbnails(images, fit.items)

    cell_width, cell_height = _lay_out_table(ax, top, correlations)
    labels = short_names(fit.items, int(cell_width / _LETTER_WIDTH))
    picture_size = min(0.72 * cell_height, 0.9 * cell_width)
    style: dict[str, Any] = {"size": 8, "ha": "center", "parse_math": False, "in_layout": False}
    for axis, correlation in enumerate(correlations):
        stripe = "#f1f5f8" if axis % 2 else "white"
        ax.axhspan(axis - 0.5, axis + 0.5, color=stripe, lw=0, zorder=0)
        colour = "black" if correlation >= REPRODUCED else "#6b7680"
        names = top.iloc[:, axis].dropna().to_numpy()
        for rank, position in enumerate(naming.find(names, fit.items), start=1):
            baseline = float(axis)
            if position in thumbnails:
                _draw_thumbnail(ax, thumbnails[position], (rank, axis - 0.09), picture_size)
                baseline += 0.38
            ax.text(rank, baseline, labels[position], va="center", color=colour, **style)
    return ax


def _lay_out_table(ax: Axes, top: pd.DataFrame, correlations: np.ndarray) -> np.ndarray:
    """Make a line for each axis and a column for each rank. Return a cell's size in points."""
    n_ranks, n_axes = top.shape
    ax.set(xlim=(0.5, n_ranks + 0.5), ylim=(n_axes - 0.5, -0.5), xticks=top.index)
    ax.set(xlabel="Rank on the axis. r is its correlation between two halves of the answers.")
    titles = [f"Axis {number}, r = {r:.2f}" for number, r in enumerate(correlations, start=1)]
    name_ticks(ax.yaxis, titles)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    ax.figure.figure.draw_without_rendering()
    return np.multiply(ax.bbox.size, 72 / ax.figure.dpi) / top.shape


def _draw_thumbnail(ax: Axes, image: Image, centre: tuple[float, float], size: float) -> None:
    picture = OffsetImage(np.asarray(image), zoom=size / max(image.size))
    ax.add_artist(AnnotationBbox(picture, centre, frameon=False, pad=0))


def plot_properties(
    model: Plottable,
    explained: pd.DataFrame,
    ax: Axes | None = None,
    *,
    axes: tuple[int, int] | None = None,
) -> Axes:
    """Draw the map, with an arrow along which each of up to ten properties rises.

    One dimension gives bars instead. An arrow is as long as the root of ``r2``, so one that reaches
    the circle is explained fully by these two axes. It is shorter if it points along others.
    Properties whose ``r2`` is under 0.1 get none.

    Parameters
    ----------
    model : a fitted estimator, or coordinates by item
    explained : the result of :func:`poe.explain_axes` for it
    ax : Axes, optional
    axes : pair of int, optional
        Which axes, counting from 0. By default, the two along which the arrows lie most.

    Returns
    -------
    Axes
    """
    coordinates = coordinates_of(model)
    if coordinates.shape[1] == 1:
        return _as_bars(explained[:_MOST_BARS][::-1], prepared(ax))
    followed = explained[explained["r2"] >= _LEAST_R2]
    directions = followed.filter(regex=r"^x\d+$")
    arrows = directions.mul(np.sqrt(followed["r2"]), axis=0)
    if not axes:
        squares_by_axis = (arrows[:_MOST_ARROWS] ** 2).sum()
        axes = two_largest(squares_by_axis.clip(lower=_SHORTEST_ARROW**2).to_numpy())

    ax = plot_map(model, prepared(ax, (9, 7.5)), axes=axes, names=False)
    dots = ax.collections[0]
    dots.set_alpha(0.45)
    arrows = arrows.iloc[:, list(axes)]
    arrows = arrows[np.linalg.norm(arrows, axis=1) >= _SHORTEST_ARROW][:_MOST_ARROWS]
    points = coordinates.to_numpy()[:, list(axes)]
    centre = points.mean(axis=0)
    radius = np.quantile(np.linalg.norm(points - centre, axis=1), 0.95)
    tips = centre + radius * arrows.to_numpy()
    _draw_compass(ax, centre, radius, tips)
    if len(arrows) < len(explained):
        _add_to_note(ax, f"{len(arrows):,} of {len(explained):,} properties have an arrow")
    if len(arrows):
        _name_arrows(ax, centre, tips, followed["r2"][arrows.index])
    return ax


def _draw_compass(ax: Axes, centre: np.ndarray, radius: float, tips: np.ndarray) -> None:
    """A dotted circle, and an arrow from its centre to each tip."""
    x, y = centre
    angles = np.linspace(0, 2 * np.pi, 100)
    ax.plot(x + radius * np.cos(angles), y + radius * np.sin(angles), color=FAINT, lw=0.6, ls=":")
    look = {"arrowstyle": "-|>", "color": ACCENT, "lw": 1.5, "shrinkB": 0}
    for tip in tips:
        ax.annotate("", tip, (x, y), arrowprops=look)


def _add_to_note(ax: Axes, remark: str) -> None:
    note = ax.get_title("right").strip()
    ax.set_title(f"{note}; {remark}" if note else remark, size=8, color=FAINT, loc="right")


def _name_arrows(ax: Axes, centre: np.ndarray, tips: np.ndarray, r2: pd.Series) -> None:
    necks = centre + 0.9 * (tips - centre)
    shafts = np.stack([np.broadcast_to(centre, tips.shape), necks], axis=1)
    names = [f"{name} ({value:.2f})" for name, value in zip(short_names(r2.index, 18), r2)]
    Labeller(ax, tips, lines=shafts).write(names, 10, colour=ACCENT)


def _as_bars(explained: pd.DataFrame, ax: Axes) -> Axes:
    bars = ax.barh(range(len(explained)), explained["r2"].clip(0), color=INK)
    directions = np.where(explained["x1"] > 0, "rises along it", "falls along it")
    ax.bar_label(bars, np.where(explained["r2"] >= _LEAST_R2, directions, ""), padding=3, size=8)
    name_ticks(ax.yaxis, explained.index)
    ax.set(xlabel="Cross-validated R² from the scale", xlim=(0, 1.25), xticks=np.linspace(0, 1, 6))
    return ax
