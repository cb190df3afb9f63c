"""The items in space: a map, or a scale when there is one dimension."""

from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from poe.analysis.alignment import align
from poe.analysis.comparison import MethodComparison
from poe.answers import naming
from poe.estimators.base import Estimator, coordinate_frame, coordinates_of
from poe.io.images import read_thumbnails
from poe.plots.canvas import FAINT, INK, Placer, name_ticks, prepared, shortened
from poe.solvers.geometry import with_width
from poe.uncertainty.bootstrap import Bootstrap

_MOST_COLOURS = 19


def plot_map(
    model: Estimator | pd.DataFrame,
    ax: Axes | None = None,
    *,
    axes: tuple[int, int] = (0, 1),
    images: Any = None,
    labels: Any = None,
    bootstrap: Bootstrap | None = None,
    names: bool = True,
) -> Axes:
    """Two axes of a fitted model, or of coordinates by item. With one dimension this draws :func:`plot_scale`.

    Parameters
    ----------
    axes : pair of int
        Which columns to draw, counting from 0.
    images : folder or mapping, optional
        Thumbnails, in files named for the items.
    labels : mapping or Series by item, optional
        A class for each item, shown as colour.
    bootstrap : Bootstrap, optional
        Draw its confidence regions.
    names : bool
        Write the items' names, as many as fit without covering each other.
    """
    frame = coordinates_of(model)
    if frame.shape[1] == 1:
        return plot_scale(frame, ax, bootstrap=bootstrap)
    if not all(0 <= axis < frame.shape[1] for axis in axes):
        raise ValueError(f"The axes count from 0 to {frame.shape[1] - 1}, but got {axes}.")
    ax = prepared(ax, (10, 8))
    items, points = frame.index.to_numpy(), frame.to_numpy()[:, list(axes)]
    if bootstrap is not None:
        ax.add_collection(PolyCollection(list(bootstrap.outlines(axes)), facecolor=INK, edgecolor="none", alpha=0.12))
    classes = colour_classes(labels, items)
    dots = [
        ax.scatter(points[members, 0], points[members, 1], s=np.clip(4000 / len(items), 2, 22), color=colour, lw=0)
        for members, colour in classes.values()
    ]
    if labels is not None:
        legend = ax.legend(
            dots,
            [shortened(name) for name in classes],
            loc="upper left",
            bbox_to_anchor=(1, 1),
            frameon=False,
            fontsize=8,
            markerscale=1.5,
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    ax.margins(0.09)
    ax.set_aspect("equal", adjustable="datalim")
    ax.set(xlabel=axis_title(frame, axes[0]), ylabel=axis_title(frame, axes[1]))
    if names or images is not None:
        placer = Placer(ax, points)
        if images is not None:
            placer.thumbnails(read_thumbnails(images, items))
        if names and (count := placer.labels(items)) < len(items):
            ax.text(
                1,
                1.005,
                f"{count:,} of {len(items):,} names fit",
                transform=ax.transAxes,
                ha="right",
                va="bottom",
                size=8,
                color=FAINT,
                in_layout=False,
            )
    return ax


def plot_scale(model: Estimator | pd.DataFrame, ax: Axes | None = None, *, bootstrap: Bootstrap | None = None) -> Axes:
    """The first axis, item by item, with a confidence band if ``bootstrap`` is given.

    Items that are all numbers, such as stimulus levels, run along the bottom. Others are listed in the scale's order.
    """
    scale = coordinates_of(model).iloc[:, 0]
    levels = pd.to_numeric(scale.index.to_numpy(), errors="coerce").astype(float)
    numeric = bool(np.isfinite(levels).all())
    order = np.argsort(levels if numeric else scale.to_numpy(), kind="stable")
    values, steps = scale.to_numpy()[order], np.arange(len(scale))
    band = None if bootstrap is None else bootstrap.intervals().to_numpy()[order].T
    ax = prepared(ax, (7, 5) if numeric else (7, float(np.clip(0.2 * len(scale), 3, 10))))
    if numeric:
        smooth = np.abs(np.diff(values)).sum() <= 3 * np.ptp(values)  # Numbers that are mere ids get no line.
        if band is not None and smooth:
            ax.fill_between(levels[order], *band, color=INK, alpha=0.18, lw=0)
        elif band is not None:
            ax.vlines(levels[order], *band, color=INK, alpha=0.3)
        ax.plot(levels[order], values, "o-" if smooth else "o", color=INK, ms=4)
        ax.set(xlabel="Item", ylabel="Position on the scale")
        return ax
    if band is not None:
        ax.fill_betweenx(steps, *band, color=INK, alpha=0.18, lw=0)
    ax.plot(values, steps, "o", color=INK, ms=4 if len(scale) <= 100 else 2)
    every = len(scale) // max(int(ax.bbox.height / ax.figure.dpi * 6.5), 2) + 1
    name_ticks(ax.yaxis, scale.index[order[::every]], steps[::every], size=8)
    ax.set(xlabel="Position on the scale", ylabel=f"One name in {every} is shown" if every > 1 else "")
    return ax


def plot_comparison(
    comparison: MethodComparison, ax: Sequence[Axes] | None = None, *, labels: Any = None
) -> list[Axes]:
    """The maps of :func:`poe.compare` side by side, each aligned to the first. ``ax`` has one Axes for each.

    Without ``labels``, colour follows an item's place in the first map, so that items can be traced across them.
    """
    if not comparison.models:
        raise ValueError("No method ran, so there is no map to draw.")
    count = len(comparison.models)
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(1, count, figsize=(4.5 * count, 4.8), layout="constrained", squeeze=False)[1][0]
    frames = [coordinate_frame(model.items_, with_width(model.embedding_, 2)) for model in comparison.models.values()]
    x, y = (frames[0].rank(pct=True).to_numpy()).T
    colours = np.column_stack([0.9 * x, 0.15 + 0.6 * y, 0.9 * (1 - x)])
    for each, name, frame in zip(ax, comparison.models, frames, strict=True):
        moved = align(frame, frames[0]).coordinates
        plot_map(moved, each, labels=labels, names=False)
        if labels is None:
            each.collections[0].set_color(
                colours[naming.find(moved.index.to_numpy(), frames[0].index.to_numpy())].tolist()
            )
        accuracy, chance = comparison.table.loc[name, ["question_accuracy", "chance"]]
        each.set(xlabel="", ylabel="", xticks=[], yticks=[])
        each.set_title(f"{name}: held-out accuracy {accuracy:.3f}, chance {chance:.2f}", parse_math=False)
    return list(ax)


def axis_title(frame: pd.DataFrame, axis: int) -> str:
    variance = frame.to_numpy().var(axis=0)
    return f"Axis {axis + 1} ({variance[axis] / max(variance.sum(), 1e-300):.0%} of the variance)"


def colour_classes(labels: Any, items: np.ndarray) -> dict[str, tuple[np.ndarray, str]]:
    """For each class, its items' positions and its colour. The rarest classes share one grey, with the unlabelled."""
    if labels is None:
        return {"": (np.arange(len(items)), INK)}
    labels = pd.Series(labels).dropna()
    place = naming.find(naming.as_array(items), naming.distinct(labels.index))
    if (place < 0).all():
        raise ValueError(f"The labels name none of the items, which have names such as {items[0]!r}.")
    classes = np.where(place >= 0, labels.astype(str).to_numpy()[place], "")
    common = sorted(pd.Series(classes[classes != ""]).value_counts().index[: _MOST_COLOURS - 1])
    palette = [
        matplotlib.colormaps["tab20"](number)
        for number in [*range(0, 20, 2), *range(1, 20, 2)]
        if number not in (14, 15)
    ]
    found = {
        name: (np.flatnonzero(classes == name), matplotlib.colors.to_hex(colour))
        for name, colour in zip(common, palette)
    }
    rest = np.flatnonzero(~np.isin(classes, common))
    return found | ({"(other)": (rest, FAINT)} if len(rest) else {})
