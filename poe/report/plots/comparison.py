"""Several methods side by side: their accuracies, their maps, and how both grow with a study."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator, PercentFormatter

from poe.answers import naming
from poe.compute.geometry import spread_out, with_width
from poe.fitting.map import coordinate_frame
from poe.report.plots.canvas import FAINT, INK, name_ticks, plain_legend, prepared
from poe.report.plots.labels import Labeller
from poe.report.plots.maps import plot_map
from poe.report.plots.names import short_names
from poe.study.alignment import align
from poe.study.comparing.result import MethodComparison, as_seconds, ranked
from poe.support.checks import counted

SIZES_FIGURE = (11, 4.2)
_LANDMARKS, _MARKERS = 12, "os^vDPX*"


def plot_accuracies(comparison: MethodComparison, ax: Axes | None = None) -> Axes:
    """Each method's held-out accuracy with its 95% interval, the best first, and the time of one fit.

    Parameters
    ----------
    comparison : the result of :func:`poe.compare`
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import poe
    >>> answers = poe.datasets.simulate_answers(range(8), 400, noise=0.5, random_state=0)
    >>> ax = poe.plot_accuracies(poe.compare(answers, ["ordinal", "poe"], n_components=1, n_splits=2))
    >>> plt.close()
    """
    table = ranked(comparison)[::-1]
    if table.empty:
        raise ValueError("No method ran, so there is no accuracy to draw.")
    ax, places, chance = (
        prepared(ax, (8, 1.3 + 0.33 * len(table))),
        np.arange(len(table)),
        table["chance"].mean(),
    )
    accuracy, low, high = table[["question_accuracy", "question_low", "question_high"]].to_numpy().T
    ax.barh(places, accuracy - chance, 0.6, chance, color=INK, alpha=0.25)
    ax.errorbar(
        accuracy,
        places,
        xerr=[accuracy - low, high - accuracy],
        fmt="o",
        color=INK,
        capsize=3,
        ms=5,
    )
    for place, value, end, seconds in zip(places, accuracy, high, table["seconds"]):
        text = f"{value:.1%}" + ("" if np.isnan(seconds) else f" in {as_seconds(seconds)} s")
        ax.annotate(
            text, (max(end, chance), place), (7, 0), textcoords="offset points", va="center"
        )
    ax.set_title(textwrap.fill(comparison.protocol, 100), size=11, loc="left")
    ax.axvline(chance, color=FAINT, ls="--")
    name_ticks(ax.yaxis, table.index)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    left, span = min(low.min(), chance), max(high.max(), chance) - min(low.min(), chance) + 1e-3
    ax.set(
        xlim=(left - 0.02 * span, left + 1.25 * span),
        xlabel=f"Held-out questions predicted, with 95% intervals. Guessing gets {chance:.1%} (dashed).",
    )
    ax.set_xticks(
        [
            tick
            for tick in ax.get_xticks()
            if ax.get_xlim()[0] <= tick <= min(ax.get_xlim()[1], 1.0001)
        ]
    )
    return ax


def plot_sizes(sizes: pd.DataFrame, ax: Sequence[Axes] | None = None) -> list[Axes]:
    """Draw each method's held-out accuracy, with its 95% interval, and the time of one fit, against the study's size.

    Parameters
    ----------
    sizes : the result of :func:`poe.compare_sizes`
    ax : two Axes, optional

    Returns
    -------
    list of Axes
        That of the accuracy, and that of the time.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import poe
    >>> answers = poe.datasets.simulate_answers(np.arange(30.0), 1000, noise=0.5, random_state=0)
    >>> len(poe.plot_sizes(poe.compare_sizes(answers, ["ordinal"], n_components=1, n_splits=2)))
    2
    >>> plt.close()
    """
    scored = sizes.dropna(subset="accuracy")
    if scored.empty:
        raise ValueError("No method ran, so there is nothing to draw.")
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(1, 2, figsize=SIZES_FIGURE, layout="constrained")[1]
    (of_accuracy, of_time), lines = map(prepared, ax), {}
    methods = scored.groupby("method", sort=False)
    for number, (name, own) in enumerate(methods):
        style: Any = {"color": f"C{number}", "marker": _MARKERS[number % len(_MARKERS)], "ms": 5}
        aside = 1.025 ** (
            number - (len(methods) - 1) / 2
        )  # So that the intervals do not hide each other.
        errors = [own["accuracy"] - own["low"], own["high"] - own["accuracy"]]
        of_accuracy.errorbar(
            aside * own["n_questions"], own["accuracy"], errors, elinewidth=0.7, **style
        )
        [lines[name]] = of_time.plot(own["n_questions"], own["seconds"], **style)
    parts = sizes[["n_questions", "n_items"]].drop_duplicates().to_numpy()
    for each in ax:
        each.set(
            xscale="log", xlabel="Answers (items)", xlim=(parts[0, 0] / 1.25, parts[-1, 0] * 1.25)
        )
        each.set_xticks(parts[:, 0], [f"{answers:,}\n({items:,})" for answers, items in parts])
        each.xaxis.set_minor_locator(NullLocator())
    of_accuracy.set_ylabel(f"Held-out accuracy (guessing gets {scored['chance'].iloc[-1]:.0%})")
    of_accuracy.yaxis.set_major_formatter(PercentFormatter(1))
    of_time.set(
        ylabel="Seconds for one fit", yscale="log" if scored["seconds"].notna().any() else "linear"
    )
    of_time.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    of_time.yaxis.set(major_formatter="{x:g}", minor_locator=NullLocator())
    plain_legend(of_time, lines, "upper left", (1, 1), fontsize=9)
    return [of_accuracy, of_time]


def plot_comparison(
    comparison: MethodComparison, ax: Sequence[Axes] | None = None, *, labels: Any = None
) -> list[Axes]:
    """Draw the map of each method that was compared. All are aligned to the first, and name the same items.

    Parameters
    ----------
    comparison : the result of :func:`poe.compare`
    ax : sequence of Axes, optional
        One Axes for each method that ran. By default, a new figure shows the maps below :func:`plot_accuracies`.
    labels : optional
        Classes to colour the items by, as for :func:`plot_map`. By default, an item's colour follows its place in the
        first map, so that you can find it in the others.

    Returns
    -------
    list of Axes
        One for each map.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import poe
    >>> answers = poe.datasets.simulate_answers(range(8), 400, noise=0.5, random_state=0)
    >>> len(poe.plot_comparison(poe.compare(answers, ["poe"], n_splits=2)))
    1
    >>> plt.close()
    """
    if not comparison.models:
        raise ValueError("No method ran, so there is no map to draw.")
    if ax is None:
        import matplotlib.pyplot as plt

        ax = lay_out_comparison(comparison, plt.figure())
    frames = [
        coordinate_frame(model.items_, with_width(model.embedding_, 2))
        for model in comparison.models.values()
    ]
    first, everyone = frames[0], frames[0].index.to_numpy()
    x, y = first.rank(pct=True).to_numpy().T
    colours = np.column_stack([0.9 * x, 0.15 + 0.6 * y, 0.9 * (1 - x)])
    drawn = []
    for each, (name, model), frame in zip(ax, comparison.models.items(), frames, strict=True):
        moved = align(frame, first).coordinates
        plot_map(moved, each, labels=labels, names=False)
        if labels is None:
            each.collections[0].set_color(
                colours[naming.find(moved.index.to_numpy(), everyone)].tolist()
            )
        width = model.embedding_.shape[1]
        each.set_title("", loc="right")
        each.set(xlabel="", ylabel="", xticks=[], yticks=[])
        each.spines[:].set(visible=True, color="#d8dee3")
        each.set_title(
            f"{name}, {f'2 of {width:,} axes' if width > 2 else counted(width, 'dimension')}",
            size=11,
            parse_math=False,
        )
        drawn.append(moved)
    landmarks = everyone[spread_out(first.to_numpy(), _LANDMARKS)]
    for each, moved in zip(ax, drawn):  # Last, when every title has settled the layout.
        shown = moved.iloc[
            [place for place in naming.find(landmarks, moved.index.to_numpy()) if place >= 0]
        ]
        each.scatter(shown["x1"], shown["x2"], s=30, facecolor="none", edgecolor="black", lw=0.7)
        Labeller(each, shown.to_numpy(), halves=3.0).write(short_names(shown.index), 8)
    return list(ax)


def lay_out_comparison(
    comparison: MethodComparison, figure: Figure, *, with_accuracies: bool = True
) -> list[Axes]:
    """Fill an empty figure with the accuracies, above an empty Axes for each map."""
    count = len(comparison.models)
    columns = count if count <= 3 else 2 if count == 4 else 4 if count in (7, 8) else 3
    rows, top = -(-count // columns), (1.7 + 0.33 * len(ranked(comparison))) * with_accuracies
    figure.set(size_inches=(max(4.2 * columns, 8), top + 4 * rows), layout_engine="constrained")
    if with_accuracies:
        halves = figure.add_gridspec(2, 1, height_ratios=[top - 0.6, 4 * rows])
        plot_accuracies(comparison, figure.add_subplot(halves[0].subgridspec(1, 1)[0]))
    below = (
        halves[1].subgridspec(rows, columns)
        if with_accuracies
        else figure.add_gridspec(rows, columns)
    )
    if count > 1:
        figure.supxlabel(
            "The maps are aligned. An item has the same colour in each.", size=10, color=FAINT
        )
    places = comparison.table.loc[list(comparison.models), "question_accuracy"].rank(
        method="first", ascending=False
    )
    return [figure.add_subplot(below[int(place) - 1]) for place in places]
