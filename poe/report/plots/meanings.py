"""What the axes mean: the items that are highest on each, and the directions of known properties."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.offsetbox import AnnotationBbox, OffsetImage

from poe.answers import naming
from poe.fitting.estimator import Estimator, coordinates_of
from poe.io.features.images import read_thumbnails
from poe.report.plots.canvas import ACCENT, FAINT, INK, name_ticks, prepared, two_largest
from poe.report.plots.labels import Labeller
from poe.report.plots.maps import plot_map
from poe.report.plots.names import short_names
from poe.sparse.estimator import SparseEmbedding
from poe.sparse.fit import REPRODUCED

_MOST_ARROWS, _LEAST_R2, _LEAST_LENGTH = 10, 0.1, 0.15


def axes_figure_size(model: SparseEmbedding, has_images: bool) -> tuple[float, float]:
    """In inches, for :func:`plot_axes`."""
    return 11, 0.7 + (1.0 if has_images else 0.36) * model.n_components_


def plot_axes(
    model: SparseEmbedding, ax: Axes | None = None, *, count: int = 8, images: Any = None
) -> Axes:
    """For each sparse axis, its top items and how well it is reproduced. Poorly reproduced axes are grey.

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

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import poe
    >>> answers = poe.datasets.simulate_answers([(1, 0)] * 3 + [(0, 1)] * 3, 300, noise=0.3, random_state=0)
    >>> model = poe.SparseEmbedding(2, random_state=0).fit(answers)
    >>> ax = poe.plot_axes(model, count=3)
    >>> plt.close()
    """
    if not hasattr(model, "reproducibility_"):
        raise ValueError("This needs a fitted SparseEmbedding.")
    top, ax = model.top_items(count), prepared(ax, axes_figure_size(model, images is not None))
    pictures = {} if images is None else read_thumbnails(images, model.items_)
    ax.set(xlim=(0.5, len(top) + 0.5), ylim=(top.shape[1] - 0.5, -0.5), xticks=top.index)
    ax.set(xlabel="Rank on the axis. r is its correlation between two halves of the answers.")
    name_ticks(
        ax.yaxis, [f"Axis {axis + 1}, r = {r:.2f}" for axis, r in enumerate(model.reproducibility_)]
    )
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    ax.figure.figure.draw_without_rendering()
    width, height = (
        np.multiply(ax.bbox.size, 72 / ax.figure.dpi) / top.shape
    )  # Of a cell, in points.
    short = short_names(model.items_, int(width / 4.6))
    for row, ((_, names), r) in enumerate(zip(top.items(), model.reproducibility_)):
        ax.axhspan(row - 0.5, row + 0.5, color="#f1f5f8" if row % 2 else "white", lw=0, zorder=0)
        style: dict[str, Any] = {"size": 8, "ha": "center", "parse_math": False, "in_layout": False}
        style["color"] = "black" if r >= REPRODUCED else "#6b7680"
        names = names.dropna()
        for rank, place in zip(top.index, naming.find(names.to_numpy(), model.items_)):
            if has_picture := place in pictures:
                zoom = min(0.72 * height, 0.9 * width) / max(pictures[place].size)
                picture = OffsetImage(np.asarray(pictures[place]), zoom=zoom)
                ax.add_artist(AnnotationBbox(picture, (rank, row - 0.09), frameon=False, pad=0))
            ax.text(rank, row + 0.38 * has_picture, short[place], va="center", **style)
    return ax


def plot_properties(
    model: Estimator | pd.DataFrame,
    explained: pd.DataFrame,
    ax: Axes | None = None,
    *,
    axes: tuple[int, int] | None = None,
) -> Axes:
    """The map, with an arrow along which each of up to ten properties rises. One dimension gives bars instead.

    An arrow is as long as the root of ``r2``, so one that reaches the circle is explained fully by these two axes. It
    is shorter if it points along others. Properties whose ``r2`` is under 0.1 get none.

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

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import pandas as pd
    >>> import poe
    >>> points = [(x, y) for x in range(3) for y in range(3)]
    >>> answers = poe.datasets.simulate_answers(points, 400, noise=0.3, random_state=0)
    >>> model = poe.OrdinalEmbedding(2, random_state=0).fit(answers)
    >>> ax = poe.plot_properties(model, poe.explain_axes(model, pd.DataFrame(points, columns=["size", "gloss"])))
    >>> plt.close()
    """
    frame = coordinates_of(model)
    if frame.shape[1] == 1:
        return _as_bars(explained[: 2 * _MOST_ARROWS][::-1], prepared(ax))
    clear = explained[explained["r2"] >= _LEAST_R2]
    arrows = clear.filter(regex=r"^x\d+$").mul(np.sqrt(clear["r2"]), axis=0)
    axes = axes or two_largest(
        (arrows[:_MOST_ARROWS] ** 2).sum().clip(lower=_LEAST_LENGTH**2).to_numpy()
    )
    ax = plot_map(model, prepared(ax, (9, 7.5)), axes=axes, names=False)
    ax.collections[0].set_alpha(0.45)
    points, arrows = frame.to_numpy()[:, list(axes)], arrows.iloc[:, list(axes)]
    arrows = arrows[np.linalg.norm(arrows, axis=1) >= _LEAST_LENGTH][:_MOST_ARROWS]
    centre = points.mean(axis=0)
    radius = np.quantile(np.linalg.norm(points - centre, axis=1), 0.95)
    turn, tips = np.linspace(0, 2 * np.pi, 100), centre + radius * arrows.to_numpy()
    ax.plot(
        centre[0] + radius * np.cos(turn),
        centre[1] + radius * np.sin(turn),
        color=FAINT,
        lw=0.6,
        ls=":",
    )
    for tip in tips:
        ax.annotate(
            "",
            tip,
            centre,
            arrowprops={"arrowstyle": "-|>", "color": ACCENT, "lw": 1.5, "shrinkB": 0},
        )
    if len(explained) > len(arrows):
        notes = [
            ax.get_title("right").strip(),
            f"{len(arrows):,} of {len(explained):,} properties have an arrow",
        ]
        ax.set_title("; ".join(filter(None, notes)), size=8, color=FAINT, loc="right")
    if len(arrows):
        shafts = np.stack(
            [np.broadcast_to(centre, tips.shape), centre + 0.9 * (tips - centre)], axis=1
        )
        names = [
            f"{name} ({r2:.2f})"
            for name, r2 in zip(short_names(arrows.index, 18), clear["r2"][arrows.index])
        ]
        Labeller(ax, tips, lines=shafts).write(names, 10, colour=ACCENT)
    return ax


def _as_bars(explained: pd.DataFrame, ax: Axes) -> Axes:
    bars = ax.barh(range(len(explained)), explained["r2"].clip(0), color=INK)
    directions = np.where(explained["x1"] > 0, "rises along it", "falls along it")
    ax.bar_label(bars, np.where(explained["r2"] >= _LEAST_R2, directions, ""), padding=3, size=8)
    name_ticks(ax.yaxis, explained.index)
    ax.set(xlabel="Cross-validated R² from the scale", xlim=(0, 1.25), xticks=np.linspace(0, 1, 6))
    return ax
