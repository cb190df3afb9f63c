"""Kernels side by side, before and after learning."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.container import ErrorbarContainer
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from poe.report.plots.canvas import ACCENT, FAINT, INK, MUTED, name_ticks, plain_legend, prepared
from poe.study.comparing.kernels import STAGES

_COMBINED = {"sum": "(their even sum)", "all": "(all together)"}
_SHIFT = 0.17  # In rows. The two stages are drawn this far above and below a kernel's name.


def plot_kernel_comparison(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Each kernel's accuracy on whole questions, before and after learning.

    Chance and the noise ceiling are drawn beside it.

    Parameters
    ----------
    table : the result of :func:`poe.compare_kernels`
    ax : Axes, optional
    """
    table = table.dropna(subset="learned_accuracy").sort_values("learned_accuracy", kind="stable")
    if table.empty:
        raise ValueError("Too few questions were held out, so there is no accuracy to draw.")
    title = textwrap.wrap(table.attrs.get("conclusion", ""), 95)
    ax = prepared(ax, (8.5, 2.1 + 0.5 * len(table) + 0.17 * len(title)))

    rows = np.arange(len(table))
    native, _ = _draw_stage(ax, table, "native", rows + _SHIFT, colour=MUTED, face="white")
    learned, chance = _draw_stage(ax, table, "learned", rows - _SHIFT, colour=INK, face=INK)
    handles: dict[str, object] = {
        STAGES["native"]: native,
        STAGES["learned"]: learned,
        "Chance": chance,
    }
    ceiling, low, high = table.iloc[0][["ceiling", "ceiling_low", "ceiling_high"]]
    if not np.isnan(ceiling):
        band = ax.axvspan(low, high, color=FAINT, alpha=0.25, lw=0)
        line = ax.axvline(ceiling, color=FAINT)
        handles["Noise ceiling"] = (band, line)

    # A single kernel may itself be called "sum" or "all".
    if set(_COMBINED) <= set(table.index):
        table = table.rename(_COMBINED)
    name_ticks(ax.yaxis, table.index)
    ax.set_ylim(-0.6, len(table) - 0.4)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    protocol = textwrap.fill(table.attrs.get("protocol", ""), 75)
    ax.set_xlabel(f"Accuracy, with 95% intervals\n{protocol}")
    ax.set_title("\n".join(title), size=9.5, loc="left", parse_math=False)
    plain_legend(ax, handles, "upper left", (1, 1), fontsize=9)
    return ax


def _draw_stage(
    ax: Axes, table: pd.DataFrame, stage: str, heights: np.ndarray, *, colour: str, face: str
) -> tuple[ErrorbarContainer, Line2D]:
    """Draw the accuracies with their intervals, and a tick at each chance level."""
    accuracy = table[f"{stage}_accuracy"]
    errors = [accuracy - table[f"{stage}_low"], table[f"{stage}_high"] - accuracy]
    intervals = ax.errorbar(
        accuracy, heights, xerr=errors, fmt="o", color=colour, mfc=face, capsize=2, ms=5
    )
    [ticks] = ax.plot(table[f"{stage}_chance"], heights, "|", color=ACCENT, ms=9)
    return intervals, ticks
