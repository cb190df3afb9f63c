"""Several methods side by side: their accuracies, their maps, and how both grow with a study."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import GridSpecBase
from matplotlib.ticker import LogLocator, NullLocator, PercentFormatter

from poe.answers import naming
from poe.compute.geometry import spread_out, with_width
from poe.fitting.estimator import fit_of
from poe.fitting.map import coordinate_frame
from poe.report.plots.canvas import FAINT, INK, name_ticks, plain_legend, prepared
from poe.report.plots.labels import Labeller
from poe.report.plots.maps import plot_map
from poe.report.plots.names import short_names
from poe.study.alignment import align
from poe.study.comparing.result import MethodComparison, as_seconds, ranked
from poe.support.checks import counted

SIZES_FIGURE = (11, 4.2)
_INCHES_FOR_A_BAR = 0.33
_N_LANDMARKS = 12  # The items that are named in every map.
_MARKERS = "os^vDPX*"
_SIDESTEP = 1.025  # Each method's points move right by this factor, so no interval hides another.
_USUAL_COLUMNS = 3
_COLUMNS_FOR_MAPS = {1: 1, 2: 2, 4: 2, 7: 4, 8: 4}  # These counts fill another grid better.


def plot_accuracies(comparison: MethodComparison, ax: Axes | None = None) -> Axes:
    """Each method's held-out accuracy with its 95% interval, the best first, and its time.

    Parameters
    ----------
    comparison : the result of :func:`poe.compare`
    ax : Axes, optional
    """
    table = ranked(comparison)[::-1]
    if table.empty:
        raise ValueError("No method ran, so there is no accuracy to draw.")
    ax = prepared(ax, accuracies_figure_size(len(table)))
    rows = np.arange(len(table))
    chance = table["chance"].mean()
    accuracy, low, high = table[["question_accuracy", "question_low", "question_high"]].to_numpy().T

    ax.barh(rows, accuracy - chance, height=0.6, left=chance, color=INK, alpha=0.25)
    errors = [accuracy - low, high - accuracy]
    ax.errorbar(accuracy, rows, xerr=errors, fmt="o", color=INK, capsize=3, ms=5)
    for row, seconds in enumerate(table["seconds"]):
        text = f"{accuracy[row]:.1%}"
        if not np.isnan(seconds):
            text += f" in {as_seconds(seconds)} s"
        end_of_bar = (max(high[row], chance), row)
        ax.annotate(text, end_of_bar, (7, 0), textcoords="offset points", va="center")
    ax.axvline(chance, color=FAINT, ls="--")

    ax.set_title(textwrap.fill(comparison.protocol, 100), size=11, loc="left")
    name_ticks(ax.yaxis, table.index)
    ax.set_xlabel(
        f"Held-out questions predicted, with 95% intervals. Guessing gets {chance:.1%} (dashed)."
    )
    _set_accuracy_axis(ax, lowest=min(low.min(), chance), highest=max(high.max(), chance))
    return ax


def accuracies_figure_size(n_methods: int) -> tuple[float, float]:
    return 8, 1.3 + _INCHES_FOR_A_BAR * n_methods


def _set_accuracy_axis(ax: Axes, lowest: float, highest: float) -> None:
    """Leave room on the right for the bars' labels, but put no tick past 100%."""
    span = highest - lowest + 1e-3
    left = lowest - 0.02 * span
    right = lowest + 1.25 * span
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xlim(left, right)
    ax.set_xticks([tick for tick in ax.get_xticks() if left <= tick <= min(right, 1.0001)])


def plot_sizes(sizes: pd.DataFrame, ax: Sequence[Axes] | None = None) -> list[Axes]:
    """Draw each method's held-out accuracy and the time of one fit against the study's size.

    The bars are 95% intervals.

    Parameters
    ----------
    sizes : the result of :func:`poe.compare_sizes`
    ax : two Axes, optional

    Returns
    -------
    list of Axes
        That of the accuracy, and that of the time.
    """
    scored = sizes.dropna(subset="accuracy")
    if scored.empty:
        raise ValueError("No method ran, so there is nothing to draw.")
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(1, 2, figsize=SIZES_FIGURE, layout="constrained")
    accuracy_ax, time_ax = map(prepared, ax)

    lines = {}
    by_method = scored.groupby("method", sort=False)
    for number, (name, rows) in enumerate(by_method):
        marker = _MARKERS[number % len(_MARKERS)]
        style: dict[str, Any] = {"color": f"C{number}", "marker": marker, "ms": 5}
        sidestep = _SIDESTEP ** (number - (len(by_method) - 1) / 2)
        errors = [rows["accuracy"] - rows["low"], rows["high"] - rows["accuracy"]]
        accuracy_ax.errorbar(
            sidestep * rows["n_questions"], rows["accuracy"], errors, elinewidth=0.7, **style
        )
        [line] = time_ax.plot(rows["n_questions"], rows["seconds"], **style)
        lines[name] = line

    _set_size_axis(accuracy_ax, sizes)
    accuracy_ax.set_ylabel(f"Held-out accuracy (guessing gets {scored['chance'].iloc[-1]:.0%})")
    accuracy_ax.yaxis.set_major_formatter(PercentFormatter(1))

    _set_size_axis(time_ax, sizes)
    has_times = scored["seconds"].notna().any()
    time_ax.set(ylabel="Seconds for one fit", yscale="log" if has_times else "linear")
    time_ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    time_ax.yaxis.set(major_formatter="{x:g}", minor_locator=NullLocator())
    plain_legend(time_ax, lines, "upper left", (1, 1), fontsize=9)
    return [accuracy_ax, time_ax]


def _set_size_axis(ax: Axes, sizes: pd.DataFrame) -> None:
    """A tick for each part, with its numbers of answers and of items."""
    parts = sizes[["n_questions", "n_items"]].drop_duplicates().to_numpy()
    ticks = parts[:, 0]
    ax.set(xscale="log", xlabel="Answers (items)", xlim=(ticks[0] / 1.25, ticks[-1] * 1.25))
    ax.set_xticks(ticks, [f"{n_answers:,}\n({n_items:,})" for n_answers, n_items in parts])
    ax.xaxis.set_minor_locator(NullLocator())


def plot_comparison(
    comparison: MethodComparison, ax: Sequence[Axes] | None = None, *, labels: Any = None
) -> list[Axes]:
    """Draw each method's map. All are aligned to the first, and name the same items.

    Parameters
    ----------
    comparison : the result of :func:`poe.compare`
    ax : sequence of Axes, optional
        One Axes for each method that ran. By default, a new figure shows the maps below
        :func:`plot_accuracies`.
    labels : optional
        Classes to colour the items by, as for :func:`plot_map`. By default, an item's colour
        follows its place in the first map, so that you can find it in the others.

    Returns
    -------
    list of Axes
        One for each map.
    """
    if not comparison.models:
        raise ValueError("No method ran, so there is no map to draw.")
    if ax is None:
        import matplotlib.pyplot as plt

        ax = lay_out_comparison(comparison, plt.figure())
    fits = {name: fit_of(model) for name, model in comparison.models.items()}
    planes = [coordinate_frame(fit.items, with_width(fit.points, 2)) for fit in fits.values()]
    first = planes[0]
    items = first.index.to_numpy()
    colours = _colours_by_place(first)
    aligned = [align(plane, first).coordinates for plane in planes]

    for panel, name, plane in zip(ax, fits, aligned, strict=True):
        plot_map(plane, panel, labels=labels, names=False)
        if labels is None:
            in_first = naming.find(plane.index.to_numpy(), items)
            panel.collections[0].set_color(colours[in_first].tolist())
        _frame_panel(panel, name, fits[name].dimension)

    # The names come last, when every title has settled the layout.
    landmarks = items[spread_out(first.to_numpy(), _N_LANDMARKS)]
    for panel, plane in zip(ax, aligned):
        _name_landmarks(panel, plane, landmarks)
    return list(ax)


def _colours_by_place(plane: pd.DataFrame) -> np.ndarray:
    """(items, 3): from blue on the left to red on the right, and greener towards the top."""
    across, up = plane.rank(pct=True).to_numpy().T
    return np.column_stack([0.9 * across, 0.15 + 0.6 * up, 0.9 * (1 - across)])


def _frame_panel(panel: Axes, name: str, dimension: int) -> None:
    panel.set_title("", loc="right")
    panel.set(xlabel="", ylabel="", xticks=[], yticks=[])
    panel.spines[:].set(visible=True, color="#d8dee3")
    shown = f"2 of {dimension:,} axes" if dimension > 2 else counted(dimension, "dimension")
    panel.set_title(f"{name}, {shown}", size=11, parse_math=False)


def _name_landmarks(panel: Axes, plane: pd.DataFrame, landmarks: np.ndarray) -> None:
    positions = naming.find(landmarks, plane.index.to_numpy())
    shown = plane.iloc[positions[positions >= 0]]
    panel.scatter(shown["x1"], shown["x2"], s=30, facecolor="none", edgecolor="black", lw=0.7)
    Labeller(panel, shown.to_numpy(), halves=3.0).write(short_names(shown.index), 8)


def lay_out_comparison(
    comparison: MethodComparison, figure: Figure, *, with_accuracies: bool = True
) -> list[Axes]:
    """Fill an empty figure with the accuracies, above an empty Axes for each map.

    The Axes are returned in the order of the models, but lie in the order of their accuracies.
    """
    n_maps = len(comparison.models)
    n_columns = _COLUMNS_FOR_MAPS.get(n_maps, _USUAL_COLUMNS)
    n_rows = math.ceil(n_maps / n_columns)
    width = max(4.2 * n_columns, 8)
    maps_height = 4 * n_rows

    grid: GridSpecBase
    if with_accuracies:
        top_height = 1.7 + _INCHES_FOR_A_BAR * len(ranked(comparison))
        figure.set(size_inches=(width, top_height + maps_height), layout_engine="constrained")
        halves = figure.add_gridspec(2, 1, height_ratios=[top_height - 0.6, maps_height])
        plot_accuracies(comparison, figure.add_subplot(halves[0].subgridspec(1, 1)[0]))
        grid = halves[1].subgridspec(n_rows, n_columns)
    else:
        figure.set(size_inches=(width, maps_height), layout_engine="constrained")
        grid = figure.add_gridspec(n_rows, n_columns)
    if n_maps > 1:
        caption = "The maps are aligned. An item has the same colour in each."
        figure.supxlabel(caption, size=10, color=FAINT)

    accuracies = comparison.table.loc[list(comparison.models), "question_accuracy"]
    ranks = accuracies.rank(method="first", ascending=False)
    return [figure.add_subplot(grid[int(rank) - 1]) for rank in ranks]
