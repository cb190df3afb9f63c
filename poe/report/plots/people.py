"""How raters, and groups of them, differ."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import LogLocator, NullLocator, PercentFormatter

from poe.direct.estimator import OrdinalEmbedding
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
from poe.study.groups.comparison import GroupComparison

_MOST_NAMED, _MOST_LISTED, _MARKERS = 60, 30, "os^Dv<>Ph"


def plot_raters(
    model: OrdinalEmbedding, ax: Axes | None = None, *, axes: tuple[int, int] = (0, 1)
) -> Axes:
    """Each rater by their weights on two axes, coloured by their lapse rate.

    A rater above the diagonal attends more to the second axis. One near the origin is less consistent on both.
    With one dimension, the weight is drawn against the lapse rate. If only lapses differ, they are drawn in order.

    Parameters
    ----------
    model : an OrdinalEmbedding that was fitted with ``raters="weights"``
    ax : Axes, optional
    axes : pair of int
        Which axes of the map, counting from 0.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import poe
    >>> points = [(x, y) for x in range(3) for y in range(3)]
    >>> answers = poe.datasets.simulate_answers(points, 900, noise=0.2, n_raters=4, rater_stretch=1, random_state=0)
    >>> model = poe.OrdinalEmbedding(2, alpha=0.1, n_init=1, raters="weights", random_state=0).fit(answers)
    >>> ax = poe.plot_raters(model)
    >>> plt.close()
    """
    if not hasattr(model, "rater_weights_"):
        raise ValueError("This needs an OrdinalEmbedding that was fitted with raters='weights'.")
    weights, lapses, ax = (
        model.rater_weights_.to_numpy(),
        model.rater_lapse_.to_numpy(),
        prepared(ax, (7, 5.5)),
    )
    if model.with_raters_ and np.all(weights == 1):
        return _lapses_in_order(model.rater_lapse_.sort_values(ascending=False), ax)
    is_scale = weights.shape[1] == 1
    points = (
        np.column_stack([weights, lapses])
        if is_scale
        else weights[:, require_axes(axes, weights.shape[1])]
    )
    most = max(lapses.max(), 0.2)
    style: dict[str, Any] = {
        "cmap": "viridis_r",
        "vmin": 0,
        "vmax": most,
        "edgecolor": "#333",
        "lw": 0.4,
    }
    dots = ax.scatter(
        points[:, 0],
        points[:, 1],
        c=lapses,
        s=np.clip(3000 / len(points), 8, 45),
        zorder=3,
        **style,
    )
    low, high = (
        (weights if is_scale else points).min() / 1.6,
        (weights if is_scale else points).max() * 1.6,
    )
    ax.set(
        xscale="log", xlim=(low, high), xlabel=f"Weight on axis {1 if is_scale else axes[0] + 1}"
    )
    if is_scale:
        ax.set(ylabel="Lapse rate", ylim=(0, 1.15 * most))
        ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    else:
        ax.set(yscale="log", ylim=(low, high), ylabel=f"Weight on axis {axes[1] + 1}")
        ax.plot([low, high], [low, high], color=FAINT, lw=0.8, ls="--")
        ax.figure.colorbar(
            dots, ax=ax, label="Lapse rate", format=PercentFormatter(1, decimals=0), shrink=0.8
        )
    for axis in [ax.xaxis] if is_scale else [ax.xaxis, ax.yaxis]:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,)))
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter("{x:g}")
    _note_axes(ax, weights.shape[1])
    if not model.with_raters_:
        ax.set_title("Raters' own weights did not help, so all have the group's", size=10)
    else:
        outermost = np.argsort(-np.abs(np.log(weights)).max(axis=1), kind="stable")[:_MOST_NAMED]
        Labeller(ax, points, halves=3.4).write(
            short_names(model.rater_weights_.index), 8, order=outermost
        )
    return ax


def plot_groups(
    comparison: GroupComparison, ax: Axes | None = None, *, axes: tuple[int, int] | None = None
) -> Axes:
    """The groups' maps, aligned, with a line between each item's places. Items that clearly move have red lines.

    Parameters
    ----------
    comparison : the result of :func:`poe.compare_groups`
    ax : Axes, optional
    axes : pair of int, optional
        Which axes, counting from 0. By default the first two or, if the groups differ, the two on which they differ
        most. With one dimension, the items are listed down the side.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import poe
    >>> answers = poe.datasets.simulate_answers(range(6), 400, noise=1, n_raters=8, random_state=0)
    >>> groups = {f"r{number}": "young" if number <= 4 else "old" for number in range(1, 9)}
    >>> model = poe.OrdinalEmbedding(1, alpha=0.1, n_init=1)
    >>> result = poe.compare_groups(answers, groups, model=model, n_permutations=99, random_state=0)
    >>> ax = poe.plot_groups(result)
    >>> plt.close()
    """
    maps, ax = comparison.maps, prepared(ax, (9, 7))
    items, points = (
        next(iter(maps.values())).index,
        np.array([frame.to_numpy() for frame in maps.values()]),
    )
    moves, is_met = (
        comparison.items["moves"][items].to_numpy(),
        np.isfinite(points).all(axis=2).any(axis=0),
    )
    items, points, moves = items[is_met], points[:, is_met], moves[is_met]
    if is_scale := points.shape[2] == 1:
        ranks = np.nanmean(points[:, :, 0], axis=0).argsort().argsort()
        points = np.stack([points[:, :, 0], np.broadcast_to(ranks, points.shape[:2])], axis=2)
    else:
        spread = np.nanvar(points, axis=0).sum(axis=0) * (comparison.p_value <= comparison.level)
        axes = axes or two_largest(spread)
        points = points[:, :, require_axes(axes, points.shape[2])]
    centres, handles = np.nanmean(points, axis=0), {}
    for chosen, colour, width in ((~moves, "#c5ccd2", 0.7), (moves, ACCENT, 1.3)):
        lines: Any = [np.stack([own[chosen], centres[chosen]], axis=1) for own in points]
        drawn = ax.add_collection(
            LineCollection(np.concatenate(lines).tolist(), colors=colour, lw=width)
        )
    for group, own, marker in zip(maps, points, itertools.cycle(_MARKERS)):
        label = f"{group} ({comparison.sizes[group]} raters)"
        handles[label] = ax.scatter(
            own[:, 0], own[:, 1], s=np.clip(3000 / len(items), 3, 26), marker=marker, lw=0, zorder=3
        )
    plain_legend(
        ax,
        handles | ({"Clearly moves": drawn} if moves.any() else {}),
        loc="lower left",
        at=(0, 1),
        ncols=4,
    )
    if is_scale or axes is None:
        every = np.argsort(ranks)[:: len(items) // 35 + 1]
        name_ticks(ax.yaxis, items[every], ranks[every], size=8)
        ax.set(xlabel="Position on the scale")
        return ax
    ax.margins(0.09)
    ax.set_aspect("equal", adjustable="datalim")
    ax.set(xlabel=f"Axis {axes[0] + 1}", ylabel=f"Axis {axes[1] + 1}")
    _note_axes(ax, next(iter(maps.values())).shape[1])
    named = moves if len(items) > _MOST_NAMED and moves.any() else np.ones(len(items), dtype=bool)
    first = np.where(np.isfinite(points[0]), points[0], centres)
    Labeller(ax, first[named], avoid=points.reshape(-1, 2)).write(short_names(items[named]), 8)
    return ax


def _lapses_in_order(lapses: pd.Series, ax: Axes) -> Axes:
    shown = lapses[:_MOST_LISTED][::-1]
    ax.barh(range(len(shown)), shown, color=INK)
    name_ticks(ax.yaxis, shown.index, size=8)
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.set(
        xlabel="Lapse rate",
        ylabel=f"The {len(shown)} highest of {len(lapses):,}" if len(shown) < len(lapses) else "",
    )
    ax.margins(y=0.01)
    return ax


def _note_axes(ax: Axes, dimension: int) -> None:
    if dimension > 2:
        ax.set_title(f"2 of {dimension} axes", size=8, color=FAINT, loc="right")
