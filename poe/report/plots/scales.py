"""The first axis of a map, item by item."""

from typing import NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from poe.report.plots.canvas import INK, MUTED, name_ticks, prepared
from poe.report.plots.subject import Subject, note_on_hollow
from poe.study.regions.regions import Regions

_SMOOTH = 3  # A curve that travels more than so many times its range is noise.


class _Steps(NamedTuple):
    """The items in the order in which they are drawn."""

    names: pd.Index
    values: np.ndarray
    band: np.ndarray | None  # (2, items): the low and the high ends of the intervals.
    is_uncertain: np.ndarray


def draw_scale(subject: Subject, ax: Axes | None, regions: Regions | None) -> Axes:
    """Against the items' names if those are all numbers, and otherwise as a sorted list."""
    values = subject.coordinates.iloc[:, 0].to_numpy()
    levels = pd.to_numeric(subject.items, errors="coerce").astype(float)
    has_levels = bool(np.isfinite(levels).all())
    order = np.argsort(levels if has_levels else values, kind="stable")
    band = None
    if regions is not None:
        band = regions.intervals().to_numpy()[subject.positions_in(regions)[order]].T
    is_uncertain = subject.are_uncertain(regions)[order]
    steps = _Steps(subject.coordinates.index[order], values[order], band, is_uncertain)

    height = 5 if has_levels else float(np.clip(0.2 * len(values), 3, 10))
    ax = prepared(ax, (7, height))
    if is_uncertain.any():
        ax.set_title(note_on_hollow(is_uncertain), loc="right", size="small", color=MUTED)
    if has_levels:
        _draw_against_levels(ax, steps, levels[order])
    else:
        _draw_as_list(ax, steps)
    return ax


def _draw_against_levels(ax: Axes, steps: _Steps, levels: np.ndarray) -> None:
    values = steps.values
    # Numbers that are mere ids get no line.
    is_smooth = np.abs(np.diff(values)).sum() <= _SMOOTH * np.ptp(values)
    if steps.band is not None and is_smooth:
        ax.fill_between(levels, *steps.band, color=INK, alpha=0.18, lw=0)
    elif steps.band is not None:
        ax.vlines(levels, *steps.band, color=INK, alpha=0.3)
    ax.plot(levels, values, "o-" if is_smooth else "o", color=INK, ms=4)
    hollow = steps.is_uncertain
    ax.plot(levels[hollow], values[hollow], "o", color=INK, mfc="white", ms=4)
    ax.set(xlabel="Item", ylabel="Position on the scale")


def _draw_as_list(ax: Axes, steps: _Steps) -> None:
    values = steps.values
    ranks = np.arange(len(values))
    if steps.band is not None:
        ax.fill_betweenx(ranks, *steps.band, color=INK, alpha=0.18, lw=0)
    dot_size = 4 if len(values) <= 100 else 2
    hollow = steps.is_uncertain
    ax.plot(values, ranks, "o", color=INK, ms=dot_size)
    ax.plot(values[hollow], ranks[hollow], "o", color=INK, mfc="white", ms=dot_size)

    type_size = matplotlib.rcParams["font.size"] * 0.8
    height = ax.bbox.height / ax.figure.dpi
    most_names = max(int(height * 52 / type_size), 2)
    stride = len(values) // most_names + 1
    name_ticks(ax.yaxis, steps.names[::stride], ranks[::stride], size=type_size)

    # A line runs from each name to its point. Limits that are set do not grow to hold it.
    ax.margins(y=0.02)
    left, _ = ax.set_xlim(ax.get_xlim())
    ax.hlines(ranks[::stride], left, values[::stride], color="#c5ccd2", lw=0.5, zorder=0)
    on_names = f"One name in {stride} is shown" if stride > 1 else ""
    ax.set(xlabel="Position on the scale", ylabel=on_names)
