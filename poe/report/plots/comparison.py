"""Several methods side by side: their accuracies, their maps, and how both grow with a study."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import LogLocator, NullLocator, PercentFormatter

from poe.answers import naming
from poe.compute.geometry import spread_out
from poe.fitting.estimator import fit_of
from poe.fitting.fit import Fit
from poe.report.plots.canvas import ACCENT, FAINT, INK, MUTED, plain_legend, prepared
from poe.report.plots.files import in_print, inches_of
from poe.report.plots.labels import Labeller
from poe.report.plots.maps import plot_map
from poe.report.plots.names import short_names
from poe.study.alignment import Plane, align, shared_planes
from poe.study.comparing.result import MethodComparison, standings_of
from poe.study.comparing.wording import TESTED, as_seconds
from poe.support.checks import counted

# Sizes are in inches, and suit a journal's page and its small type.
_WIDTH = inches_of("page")
SIZES_FIGURE = (_WIDTH, 3.0)
_NARROW_WIDTH = 3.2  # On a phone, such a figure's type is about as large as the page's.
NARROW_SIZES_FIGURE = (_NARROW_WIDTH, 4.6)
_INCHES_FOR_A_BAR = 0.24
_INCHES_FOR_A_LINE = 0.125
_LETTERS_AN_INCH = 16
_WIDEST_PANEL = 3.0
_LONGEST_LABEL = 40
_N_LANDMARKS = 8  # The items that are named in every map.
_FAMILY_COLOURS = {"sdp": INK, "network": ACCENT, "other": MUTED}
_MARKERS = "os^vDPX*"
_SIDESTEP = 1.025  # Each method's points move right by this factor, so no interval hides another.
_USUAL_COLUMNS = 3
_COLUMNS_FOR_MAPS = {1: 1, 2: 2, 4: 2}  # These counts fill another grid better.


def plot_accuracies(comparison: MethodComparison, ax: Axes | None = None) -> Axes:
    """Each method's held-out accuracy with its 95% interval, the best first, and its time.

    Parameters
    ----------
    comparison : the result of :func:`poe.compare`
    ax : Axes, optional
    """
    table = standings_of(comparison).ranked[::-1]
    if table.empty:
        raise ValueError("No method ran, so there is no accuracy to draw.")
    ax = prepared(ax, accuracies_figure_size(len(table)))
    chance = table["chance"].mean()
    is_narrow = _is_narrow(ax)
    for place, row in enumerate(table.itertuples()):
        _draw_accuracy(ax, place, row, chance, thickness=0.3 if is_narrow else 0.6)
    ax.axvline(chance, color=FAINT, ls="--", lw=0.8)

    if is_narrow:
        _write_above_bars(ax, table)
    else:
        _write_beside_bars(ax, table, chance)
    space = "\n" if is_narrow else " "
    ax.set_xlabel(
        f"Accuracy on {TESTED[comparison.by]}\n"
        f"Whiskers are 95% intervals.{space}Guessing gets {chance:.1%} (dashed)."
    )
    lowest = min(table["question_low"].min(), chance)
    highest = max(table["question_high"].max(), chance)
    _set_accuracy_axis(ax, lowest, highest, room=0.05 if is_narrow else 0.3)
    return ax


def accuracies_figure_size(n_methods: int, *, is_narrow: bool = False) -> tuple[float, float]:
    if is_narrow:
        return _NARROW_WIDTH, 0.9 + 1.6 * _INCHES_FOR_A_BAR * n_methods
    return _WIDTH, 0.8 + _INCHES_FOR_A_BAR * n_methods


def _is_narrow(ax: Axes) -> bool:
    """Whether its figure has no room for words beside a plot."""
    return bool(ax.figure.bbox.width / ax.figure.dpi < _WIDTH / 2)


def _draw_accuracy(ax: Axes, place: int, row: Any, chance: float, thickness: float) -> None:
    """One row of a comparison's table, as a bar that starts at guessing."""
    accuracy = row.question_accuracy
    colour = _FAMILY_COLOURS[row.family]
    ax.barh(place, accuracy - chance, thickness, left=chance, color=colour, alpha=0.25, lw=0)
    errors = [[accuracy - row.question_low], [row.question_high - accuracy]]
    ax.errorbar(accuracy, place, xerr=errors, fmt="o", color=colour, capsize=2, ms=3.5, lw=1)


def _write_beside_bars(ax: Axes, table: pd.DataFrame, chance: float) -> None:
    ax.set_yticks(range(len(table)), _short_labels(table["label"]), parse_math=False)
    for place, row in enumerate(table.itertuples()):
        end_of_bar = (max(row.question_high, chance), place)
        ax.annotate(_score(row), end_of_bar, (5, 0), textcoords="offset points", va="center")


def _write_above_bars(ax: Axes, table: pd.DataFrame) -> None:
    ax.set(yticks=[], ylim=(-0.4, len(table) - 0.3))
    ax.spines["left"].set_visible(False)
    labels = short_names(table["label"])
    for place, row in enumerate(table.itertuples()):
        text = f"{labels[place]}: {_score(row)}"
        ax.text(0.04, place + 0.24, text, transform=ax.get_yaxis_transform(), parse_math=False)


def _score(row: Any) -> str:
    text = f"{row.question_accuracy:.1%}"
    if not np.isnan(row.seconds):
        text += f" in {as_seconds(row.seconds)} s"
    return text


def _short_labels(labels: pd.Series) -> list[str]:
    return short_names(labels, _LONGEST_LABEL)


def _set_accuracy_axis(ax: Axes, lowest: float, highest: float, room: float) -> None:
    """Leave this share of the span as room on the right, but put no tick past 100%."""
    span = highest - lowest + 1e-3
    left = lowest - 0.02 * span
    right = lowest + (1 + room) * span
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

        with in_print():
            _, panels = plt.subplots(1, 2, figsize=SIZES_FIGURE, layout="constrained")
            return plot_sizes(sizes, panels)
    accuracy_ax, time_ax = map(prepared, ax)

    lines = {}
    by_method = scored.groupby("method", sort=False)
    for number, (_, rows) in enumerate(by_method):
        marker = _MARKERS[number % len(_MARKERS)]
        style: dict[str, Any] = {"color": f"C{number}", "marker": marker, "ms": 3.5, "lw": 1}
        sidestep = _SIDESTEP ** (number - (len(by_method) - 1) / 2)
        errors = [rows["accuracy"] - rows["low"], rows["high"] - rows["accuracy"]]
        accuracy_ax.errorbar(
            sidestep * rows["n_questions"], rows["accuracy"], errors, elinewidth=0.7, **style
        )
        [line] = time_ax.plot(rows["n_questions"], rows["seconds"], **style)
        lines[rows["label"].iloc[0]] = line

    _set_size_axis(accuracy_ax, sizes)
    accuracy_ax.set_ylabel(f"Accuracy (guessing gets {scored['chance'].iloc[-1]:.0%})")
    accuracy_ax.yaxis.set_major_formatter(PercentFormatter(1))

    _set_size_axis(time_ax, sizes)
    has_times = scored["seconds"].notna().any()
    time_ax.set(ylabel="Seconds for one fit", yscale="log" if has_times else "linear")
    time_ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    time_ax.yaxis.set(major_formatter="{x:g}", minor_locator=NullLocator())
    if _is_narrow(time_ax):
        plain_legend(time_ax, lines, "lower left", (0, 1), fontsize=7.5)
    else:
        plain_legend(time_ax, lines, "upper left", (1, 1), fontsize=7.5)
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
    """Draw each method's map, with the same items named in each.

    Each map is turned, on all its axes, to match that of the most accurate method. Only then is it
    cut to two axes. Hard POE's many equal axes would match any map, so only its leading ones are
    used. Under each map is its Procrustes distance from the best, on the two axes shown and on all.

    Parameters
    ----------
    comparison : the result of :func:`poe.compare`
    ax : sequence of Axes, optional
        One Axes for each method that ran. By default, a new figure shows the maps below
        :func:`plot_accuracies`.
    labels : optional
        Classes to colour the items by, as for :func:`plot_map`. By default, an item's colour
        follows its place in the best map, so that you can find it in the others.

    Returns
    -------
    list of Axes
        One for each map.
    """
    if not comparison.models:
        raise ValueError("No method ran, so there is no map to draw.")
    if ax is None:
        import matplotlib.pyplot as plt

        with in_print():
            panels = lay_out_comparison(comparison, plt.figure(), has_classes=labels is not None)
            return plot_comparison(comparison, panels, labels=labels)
    fits = {name: fit_of(model) for name, model in comparison.models.items()}
    best = _in_order_of_accuracy(comparison)[0]
    planes = shared_planes({name: fit.to_frame() for name, fit in fits.items()}, reference=best)
    reference = planes[best].coordinates
    items = reference.index.to_numpy()
    colours = _colours_by_place(reference)
    titles = _short_labels(comparison.table.loc[list(fits), "label"])

    for panel, name, title in zip(ax, fits, titles, strict=True):
        plane = planes[name]
        plot_map(plane.coordinates, panel, labels=labels, names=False)
        if labels is None:
            in_reference = naming.find(plane.coordinates.index.to_numpy(), items)
            panel.collections[0].set_color(colours[in_reference].tolist())
        caption = _what_is_shown(fits[name], plane)
        if name != best:
            shown = align(plane.coordinates, reference).distance
            whole = align(fits[name], fits[best]).distance
            caption += f"\nDistance: {shown:.2f} as drawn, {whole:.2f} on all axes"
        _frame_panel(panel, title, caption)

    # The names come last, when every title has settled the layout.
    landmarks = items[spread_out(reference.to_numpy(), _N_LANDMARKS)]
    for panel, plane in zip(ax, planes.values()):
        _name_landmarks(panel, plane.coordinates, landmarks)
    return list(ax)


def _in_order_of_accuracy(comparison: MethodComparison) -> list[str]:
    """The methods that have a map."""
    return [name for name in standings_of(comparison).ranked.index if name in comparison.models]


def _colours_by_place(plane: pd.DataFrame) -> np.ndarray:
    """(items, 3): from blue on the left to red on the right, and greener towards the top."""
    across, up = plane.rank(pct=True).to_numpy().T
    return np.column_stack([0.9 * across, 0.15 + 0.6 * up, 0.9 * (1 - across)])


def _what_is_shown(fit: Fit, plane: Plane) -> str:
    if fit.dimension <= 2:
        return counted(fit.dimension, "dimension")
    percent = f"{plane.variance_share:.0%}" if plane.variance_share >= 0.01 else "under 1%"
    text = f"2 of {fit.dimension:,} axes, with {percent} of the variance"
    if plane.n_aligned < fit.dimension:
        text += f"\nOnly its {plane.n_aligned:,} longest axes were aligned"
    return text


def _frame_panel(panel: Axes, title: str, caption: str) -> None:
    panel.set_title("", loc="right")
    panel.set(ylabel="", xticks=[], yticks=[])
    panel.spines[:].set(visible=True, color="#d8dee3")
    panel.set_title(title, size="medium", weight="bold", parse_math=False)
    panel.set_xlabel(caption, size="medium" if _is_narrow(panel) else "small", color=MUTED)


def _name_landmarks(panel: Axes, plane: pd.DataFrame, landmarks: np.ndarray) -> None:
    positions = naming.find(landmarks, plane.index.to_numpy())
    shown = plane.iloc[positions[positions >= 0]]
    panel.scatter(shown["x1"], shown["x2"], s=16, facecolor="none", edgecolor="black", lw=0.6)
    Labeller(panel, shown.to_numpy(), halves=2.3).write(short_names(shown.index), 6.5)
    for name in panel.texts:  # A name may lie over the dots of other items.
        name.set_bbox({"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 0.3})


def _key_to_maps(has_classes: bool) -> str:
    sentences = [
        "Each map is turned to match the first, and then cut to two axes.",
        "Its distance from the first is a Procrustes distance, from 0 (the same) to 1 (unrelated).",
    ]
    if not has_classes:
        sentences.append("An item's colour shows its place in the first map.")
    return " ".join(sentences)


def lay_out_comparison(
    comparison: MethodComparison,
    figure: Figure,
    *,
    with_accuracies: bool = True,
    has_classes: bool = False,
    is_narrow: bool = False,
) -> list[Axes]:
    """Fill an empty figure with the accuracies, above an empty Axes for each map.

    The Axes are returned in the order of the models, but lie in the order of their accuracies.
    A narrow figure has one column.
    """
    n_maps = len(comparison.models)
    width = _NARROW_WIDTH if is_narrow else _WIDTH
    n_columns = 1 if is_narrow else _COLUMNS_FOR_MAPS.get(n_maps, _USUAL_COLUMNS)
    n_rows = math.ceil(n_maps / n_columns)
    key = textwrap.wrap(_key_to_maps(has_classes), int(_LETTERS_AN_INCH * width))
    maps_height = n_rows * (min(width / n_columns, _WIDEST_PANEL) + 0.3)
    maps_height += _INCHES_FOR_A_LINE * len(key)

    bottom: Figure | SubFigure
    if with_accuracies:
        _, top_height = accuracies_figure_size(len(standings_of(comparison).ranked))
        figure.set(size_inches=(width, top_height + maps_height), layout_engine="constrained")
        halves = figure.add_gridspec(2, 1, height_ratios=[top_height, maps_height])
        plot_accuracies(comparison, figure.add_subfigure(halves[0]).subplots())
        bottom = figure.add_subfigure(halves[1])
    else:
        figure.set(size_inches=(width, maps_height), layout_engine="constrained")
        bottom = figure
    grid = bottom.add_gridspec(n_rows, n_columns, hspace=0.06)
    if n_maps > 1:
        bottom.supxlabel("\n".join(key), size="medium", color=MUTED)
    elif not has_classes:
        bottom.supxlabel("An item's colour shows its place.", size="medium", color=MUTED)

    order = _in_order_of_accuracy(comparison)
    return [bottom.add_subplot(grid[order.index(name)]) for name in comparison.models]
