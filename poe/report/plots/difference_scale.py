"""A difference scale against the physical levels."""

from typing import Any

from matplotlib.axes import Axes

from poe.answers.naming import key
from poe.report.plots.canvas import FAINT, INK, name_ticks, plain_legend, prepared

_MOST_IN_LEGEND = 8


def draw_difference_scale(model: Any, ax: Axes | None) -> Axes:
    """With its intervals, and each observer's own scale if it has those."""
    table, ax = model.intervals_, prepared(ax, (7, 5))
    handles: dict[str, Any] = {}
    are_few = len(model.by_rater_) <= _MOST_IN_LEGEND
    for number, (rater, own) in enumerate(model.by_rater_.items()):
        colour = f"C{number + 1}" if are_few else FAINT
        [line] = ax.plot(own.levels_, own.scale_, ".-", color=colour, lw=0.9, ms=4, alpha=0.8)
        handles[str(rater) if are_few else f"Each of {len(model.by_rater_)} observers"] = line
    [line] = ax.plot(table["level"], table["scale"], "o-", color=INK, ms=5, zorder=4)
    handles["Pooled" if model.by_rater_ else "Scale"] = line
    if table["low"].notna().all():
        band = ax.fill_between(
            table["level"], table["low"], table["high"], color=INK, alpha=0.18, lw=0
        )
        handles[f"{100 * model.confidence:g}% interval"] = band
    plain_legend(ax, handles, loc="upper left", at=(0, 1))
    ax.set(xlabel="Physical level", ylabel="Perceived value (in SDs of the noise)")
    # Levels that were only counted are better shown by the names of their stimuli.
    if table["level"].tolist() == list(range(1, len(table) + 1)):
        shown = table[:: len(table) // 25 + 1]
        are_named = any(key(item) != key(level) for item, level in table["level"].items())
        name_ticks(
            ax.xaxis,
            shown.index,
            shown["level"],
            **{"rotation": 45, "ha": "right"} if are_named else {},
        )
        ax.set(xlabel="Stimulus, in physical order")
    return ax
