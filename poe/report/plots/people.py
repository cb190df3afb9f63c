"""How raters, and groups of them, differ."""

import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.ticker import LogLocator, NullLocator, PercentFormatter

from poe.fitting.estimator import Estimator
from poe.fitting.fit import Fit
from poe.report.plots.canvas import (
    ACCENT,
    FAINT,
    INK,
    name_ticks,
    plain_legend,
    prepared,
    require_axes,
    two_largest,
)
from poe.report.plots.labels import Labeller
from poe.report.plots.names import short_names
from poe.report.plots.subject import fit_or_none
from poe.study.groups.comparison import GroupComparison

_MOST_NAMED = 60
_MOST_LAPSES_LISTED = 30
_MOST_ITEMS_LISTED = 35
_MARKERS = "os^Dv<>Ph"
_MARGIN = 1.6  # A logarithmic axis runs this many times beyond the extreme weights.


def plot_raters(
    model: Estimator | Fit, ax: Axes | None = None, *, axes: tuple[int, int] = (0, 1)
) -> Axes:
    """Each rater by their weights on two axes, coloured by their lapse rate.

    A rater above the diagonal attends more to the second axis. One near the origin is less
    consistent on both. With one dimension, the weight is drawn against the lapse rate. If only
    lapses differ, they are drawn in order.

    Parameters
    ----------
    model : an OrdinalEmbedding that was fitted with ``raters="weights"``
    ax : Axes, optional
    axes : pair of int
        Which axes of the map, counting from 0.

    Returns
    -------
    Axes
    """
    fit = fit_or_none(model)
    if fit is None or fit.raters is None:
        raise ValueError("This needs an OrdinalEmbedding that was fitted with raters='weights'.")
    raters = fit.raters
    weights = raters.weights
    dimension = weights.shape[1]
    ax = prepared(ax, (7, 5.5))
    if raters.is_used and np.all(weights == 1):
        return _lapses_in_order(raters.lapse_table.sort_values(ascending=False), ax)

    if dimension == 1:
        points = np.column_stack([weights, raters.lapses])
        _draw_weight_and_lapse(ax, points)
    else:
        points = weights[:, require_axes(axes, dimension)]
        _draw_two_weights(ax, points, raters.lapses, axes)
    _note_axes(ax, dimension)
    if raters.is_used:
        extremes = np.abs(np.log(weights)).max(axis=1)
        outermost = np.argsort(-extremes, kind="stable")[:_MOST_NAMED]
        Labeller(ax, points, halves=3.4).write(short_names(raters.names), 8, order=outermost)
    else:
        ax.set_title("Raters' own weights did not help, so all have the group's", size=10)
    return ax


def _draw_weight_and_lapse(ax: Axes, points: np.ndarray) -> None:
    weights, lapses = points.T
    _scatter_raters(ax, points, lapses)
    low, high = _limits(weights)
    ax.set(xscale="log", xlim=(low, high), xlabel="Weight on axis 1")
    ax.set(ylabel="Lapse rate", ylim=(0, 1.15 * _top_lapse(lapses)))
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    _tick_weights(ax.xaxis, low, high)


def _draw_two_weights(
    ax: Axes, points: np.ndarray, lapses: np.ndarray, axes: tuple[int, int]
) -> None:
    across, up = axes
    dots = _scatter_raters(ax, points, lapses)
    low, high = _limits(points)
    ax.set(xscale="log", xlim=(low, high), xlabel=f"Weight on axis {across + 1}")
    ax.set(yscale="log", ylim=(low, high), ylabel=f"Weight on axis {up + 1}")
    ax.plot([low, high], [low, high], color=FAINT, lw=0.8, ls="--")
    percent = PercentFormatter(1, decimals=0)
    ax.figure.colorbar(dots, ax=ax, label="Lapse rate", format=percent, shrink=0.8)
    _tick_weights(ax.xaxis, low, high)
    _tick_weights(ax.yaxis, low, high)


def _scatter_raters(ax: Axes, points: np.ndarray, lapses: np.ndarray) -> PathCollection:
    return ax.scatter(
        points[:, 0],
        points[:, 1],
        c=lapses,
        s=np.clip(3000 / len(points), 8, 45),
        zorder=3,
        cmap="viridis_r",
        vmin=0,
        vmax=_top_lapse(lapses),
        edgecolor="#333",
        lw=0.4,
    )


def _top_lapse(lapses: np.ndarray) -> float:
    """The top of the scale, which keeps small lapses from looking large."""
    return max(lapses.max(), 0.2)


def _limits(weights: np.ndarray) -> tuple[float, float]:
    return weights.min() / _MARGIN, weights.max() * _MARGIN


def _tick_weights(axis: Axis, low: float, high: float) -> None:
    in_a_decade = (1, 2, 5) if high < 1000 * low else (1,)
    axis.set_major_locator(LogLocator(subs=in_a_decade))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter("{x:g}")


def _lapses_in_order(lapses: pd.Series, ax: Axes) -> Axes:
    shown = lapses[:_MOST_LAPSES_LISTED][::-1]
    ax.barh(range(len(shown)), shown, color=INK)
    name_ticks(ax.yaxis, shown.index, size=8)
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    on_raters = f"The {len(shown)} highest of {len(lapses):,}" if len(shown) < len(lapses) else ""
    ax.set(xlabel="Lapse rate", ylabel=on_raters)
    ax.margins(y=0.01)
    return ax


class _GroupPlaces(NamedTuple):
    """Where each group puts the items that at least one group met."""

    items: pd.Index
    points: np.ndarray  # (groups, items, dimension), with NaN where a group did not meet an item.
    clearly_moves: np.ndarray

    @classmethod
    def of(cls, comparison: GroupComparison) -> "_GroupPlaces":
        maps = list(comparison.maps.values())
        items = maps[0].index
        points = np.array([coordinates.to_numpy() for coordinates in maps])
        clearly_moves = comparison.items["moves"][items].to_numpy()
        is_met = np.isfinite(points).all(axis=2).any(axis=0)
        return cls(items[is_met], points[:, is_met], clearly_moves[is_met])


def plot_groups(
    comparison: GroupComparison, ax: Axes | None = None, *, axes: tuple[int, int] | None = None
) -> Axes:
    """Draw the groups' maps, aligned, with a line between each item's places.

    Items that clearly move have red lines.

    Parameters
    ----------
    comparison : the result of :func:`poe.compare_groups`
    ax : Axes, optional
    axes : pair of int, optional
        Which axes, counting from 0. By default the first two or, if the groups differ, the two on
        which they differ most. With one dimension, the items are listed down the side.

    Returns
    -------
    Axes
    """
    ax = prepared(ax, (9, 7))
    places = _GroupPlaces.of(comparison)
    if places.points.shape[2] == 1:
        _draw_group_scales(ax, comparison, places)
    else:
        _draw_group_maps(ax, comparison, places, axes or _most_telling_axes(comparison, places))
    return ax


def _most_telling_axes(comparison: GroupComparison, places: _GroupPlaces) -> tuple[int, int]:
    if comparison.p_value <= comparison.level:
        return two_largest(np.nanvar(places.points, axis=0).sum(axis=0))
    return 0, 1


def _draw_group_scales(ax: Axes, comparison: GroupComparison, places: _GroupPlaces) -> None:
    scales = places.points[:, :, 0]
    ranks = np.nanmean(scales, axis=0).argsort().argsort()
    points = np.stack([scales, np.broadcast_to(ranks, scales.shape)], axis=2)
    _draw_places(ax, comparison, points, places.clearly_moves)
    listed = np.argsort(ranks)[:: len(ranks) // _MOST_ITEMS_LISTED + 1]
    name_ticks(ax.yaxis, places.items[listed], ranks[listed], size=8)
    ax.set(xlabel="Position on the scale")


def _draw_group_maps(
    ax: Axes, comparison: GroupComparison, places: _GroupPlaces, axes: tuple[int, int]
) -> None:
    _, n_items, dimension = places.points.shape
    across, up = require_axes(axes, dimension)
    points = places.points[:, :, [across, up]]
    _draw_places(ax, comparison, points, places.clearly_moves)
    ax.margins(0.09)
    ax.set_aspect("equal", adjustable="datalim")
    ax.set(xlabel=f"Axis {across + 1}", ylabel=f"Axis {up + 1}")
    _note_axes(ax, dimension)

    is_named = np.ones(n_items, dtype=bool)
    if n_items > _MOST_NAMED and places.clearly_moves.any():
        is_named = places.clearly_moves
    # A name stands by the first group's point, or by the centre if that group has none.
    anchors = np.where(np.isfinite(points[0]), points[0], np.nanmean(points, axis=0))
    labeller = Labeller(ax, anchors[is_named], avoid=points.reshape(-1, 2))
    labeller.write(short_names(places.items[is_named]), 8)


def _draw_places(
    ax: Axes, comparison: GroupComparison, points: np.ndarray, clearly_moves: np.ndarray
) -> None:
    """Draw the (groups, items, 2) points, the lines that join each item's, and the legend."""
    _draw_spokes(ax, points[:, ~clearly_moves], colour="#c5ccd2", width=0.7)
    red_spokes = _draw_spokes(ax, points[:, clearly_moves], colour=ACCENT, width=1.3)
    area = np.clip(3000 / len(clearly_moves), 3, 26)
    handles: dict[str, Artist] = {}
    for group, group_points, marker in zip(comparison.maps, points, itertools.cycle(_MARKERS)):
        across, up = group_points.T
        label = f"{group} ({comparison.sizes[group]} raters)"
        handles[label] = ax.scatter(across, up, s=area, marker=marker, lw=0, zorder=3)
    if clearly_moves.any():
        handles["Clearly moves"] = red_spokes
    plain_legend(ax, handles, loc="lower left", at=(0, 1), ncols=4)


def _draw_spokes(ax: Axes, points: np.ndarray, colour: str, width: float) -> Artist:
    """A line from each group's point for an item to the centre of them all."""
    centres = np.nanmean(points, axis=0)
    spokes = [np.stack([group_points, centres], axis=1) for group_points in points]
    lines = LineCollection(np.concatenate(spokes).tolist(), colors=colour, lw=width)
    return ax.add_collection(lines)


def _note_axes(ax: Axes, dimension: int) -> None:
    if dimension > 2:
        ax.set_title(f"2 of {dimension} axes", size=8, color=FAINT, loc="right")
