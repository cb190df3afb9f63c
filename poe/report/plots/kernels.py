"""Kernels side by side, before and after learning."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from poe.report.plots.canvas import ACCENT, FAINT, INK, MUTED, name_ticks, plain_legend, prepared
from poe.study.comparing.kernels import STAGES

_COMBINED = {"sum": "(their even sum)", "all": "(all together)"}


def plot_kernel_comparison(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Each kernel's accuracy on whole questions before and after learning, between chance and the noise ceiling.

    Parameters
    ----------
    table : the result of :func:`poe.compare_kernels`
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import poe
    >>> points = np.random.default_rng(0).normal(size=(30, 2))
    >>> answers = poe.datasets.simulate_answers(points, 500, noise=0.1, random_state=0)
    >>> ax = poe.plot_kernel_comparison(poe.compare_kernels({"truth": poe.Kernel(points, "linear")}, answers))
    >>> plt.close()
    """
    table = table.dropna(subset="learned_accuracy").sort_values("learned_accuracy", kind="stable")
    if table.empty:
        raise ValueError("Too few questions were held out, so there is no accuracy to draw.")
    ax, handles = prepared(ax, (8.5, 2.5 + 0.5 * len(table))), dict[str, Any]()
    for (stage, title), shift, colour in zip(STAGES.items(), (0.17, -0.17), (MUTED, INK)):
        accuracy, low, high, chance = (
            table[f"{stage}_{name}"] for name in ("accuracy", "low", "high", "chance")
        )
        places, face = np.arange(len(table)) + shift, "white" if stage == "native" else colour
        errors = [accuracy - low, high - accuracy]
        handles[title] = ax.errorbar(
            accuracy, places, xerr=errors, fmt="o", color=colour, mfc=face, capsize=2, ms=5
        )
        [ticks] = ax.plot(chance, places, "|", color=ACCENT, ms=9)
    handles["Chance"] = ticks
    ceiling, low, high = table.iloc[0][["ceiling", "ceiling_low", "ceiling_high"]]
    if not np.isnan(ceiling):
        handles["Noise ceiling"] = (
            ax.axvspan(low, high, color=FAINT, alpha=0.25, lw=0),
            ax.axvline(ceiling, color=FAINT),
        )
    name_ticks(
        ax.yaxis, table.rename(_COMBINED if set(_COMBINED) <= set(table.index) else {}).index
    )
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(
        ylim=(-0.6, len(table) - 0.4),
        xlabel=f"Accuracy, with 95% intervals\n{table.attrs.get('protocol', '')}",
    )
    ax.set_title(
        textwrap.fill(table.attrs.get("conclusion", ""), 95), size=9.5, loc="left", parse_math=False
    )
    plain_legend(ax, handles, "upper left", (1, 1), fontsize=9)
    return ax
