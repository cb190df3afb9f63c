"""A difference scale against the physical levels."""

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from poe.answers.naming import key
from poe.fitting.parts import Scale
from poe.report.plots.canvas import FAINT, INK, name_ticks, plain_legend, prepared

_MOST_IN_LEGEND = 8
_MOST_TICKS = 25


def draw_difference_scale(scale: Scale, ax: Axes | None) -> Axes:
    """With its intervals, and each observer's own scale if it has those."""
    table = scale.intervals
    levels = table["level"]
    ax = prepared(ax, (7, 5))
    handles = _draw_observers(ax, scale.of_raters)
    [line] = ax.plot(levels, table["scale"], "o-", color=INK, ms=5, zorder=4)
    handles["Pooled" if scale.by_rater else "Scale"] = line
    if table["low"].notna().all():
        band = ax.fill_between(levels, table["low"], table["high"], color=INK, alpha=0.18, lw=0)
        handles[f"{100 * scale.confidence:g}% interval"] = band
    plain_legend(ax, handles, loc="upper left", at=(0, 1))
    ax.set(xlabel="Physical level", ylabel="Perceived value (in SDs of the noise)")

    # Levels that were only counted are better shown by the names of their stimuli.
    if levels.tolist() == list(range(1, len(levels) + 1)):
        _name_stimuli(ax, levels)
    return ax


def _draw_observers(ax: Axes, by_rater: dict[object, Scale]) -> dict[str, Artist]:
    """Draw each observer's scale, and return the entries for the legend."""
    handles: dict[str, Artist] = {}
    are_few = len(by_rater) <= _MOST_IN_LEGEND
    for number, (rater, scale) in enumerate(by_rater.items(), start=1):
        colour = f"C{number}" if are_few else FAINT
        label = str(rater) if are_few else f"Each of {len(by_rater)} observers"
        [line] = ax.plot(scale.levels, scale.values, ".-", color=colour, lw=0.9, ms=4, alpha=0.8)
        handles[label] = line
    return handles


def _name_stimuli(ax: Axes, levels: pd.Series) -> None:
    step = len(levels) // _MOST_TICKS + 1
    shown = levels.iloc[::step]
    are_named = any(key(item) != key(level) for item, level in levels.items())
    slant = {"rotation": 45, "ha": "right"} if are_named else {}
    name_ticks(ax.xaxis, shown.index, shown, **slant)
    ax.set(xlabel="Stimulus, in physical order")
