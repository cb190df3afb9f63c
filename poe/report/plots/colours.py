"""A colour for each class of items, and the legend that names them."""

import math
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.transforms import offset_copy

from poe.answers import naming
from poe.report.plots.canvas import FAINT, INK, plain_legend
from poe.report.plots.names import short_names
from poe.report.plots.subject import Plottable, fit_or_none

_MOST_COLOURS = 18  # Beside the grey that the rest share.
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_FEW_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")
_GREYS_OF_TAB20 = (14, 15)


class ColourClass(NamedTuple):
    members: np.ndarray  # The positions of its items.
    colour: str


def labels_or_groups(model: Plottable, labels: Any) -> Any:
    """Without labels, colours show any groups that no answer links, as their nearness misleads."""
    if labels is not None:
        return labels
    fit = fit_or_none(model)
    if fit is None or fit.groups is None:
        return None
    groups = pd.Series(fit.groups, fit.items)
    groups = groups[groups.duplicated(keep=False)]  # An item on its own is no group.
    if groups.nunique() <= 1:
        return None
    return groups.rank(method="dense").map("unlinked group {:.0f}".format)


def colour_classes(labels: Any, items: np.ndarray) -> dict[str, ColourClass]:
    """By the name of each class. The rarest classes share one grey with the unlabelled items."""
    if labels is None:
        return {"": ColourClass(np.arange(len(items)), INK)}
    labels = pd.Series(labels).dropna()
    positions = naming.find(naming.as_array(items), naming.distinct(labels.index))
    if (positions < 0).all():
        raise ValueError(
            f"The labels name none of the items, which have names such as {items[0]!r}."
        )
    item_classes = np.where(positions >= 0, labels.astype(str).to_numpy()[positions], "")

    # If there are enough colours, they follow all the labels and not only the items drawn, so that
    # they stay the same from one map to the next.
    has_enough = labels.nunique() <= _MOST_COLOURS
    candidates = labels.astype(str) if has_enough else pd.Series(item_classes)
    commonest = candidates[candidates != ""].value_counts().index[:_MOST_COLOURS]
    names = sorted(commonest, key=naming.in_counting_order)

    classes = {}
    for name, colour in zip(names, _palette(len(names))):
        members = np.flatnonzero(item_classes == name)
        if len(members):
            classes[name] = ColourClass(members, colour)
    rest = np.flatnonzero(~np.isin(item_classes, names))
    if len(rest):
        classes["(other)"] = ColourClass(rest, FAINT)
    return classes


def draw_legend(ax: Axes, classes: dict[str, ColourClass], type_size: float) -> None:
    """Beside the plot, or below it if the names are long."""
    handles = {}
    for name, colour_class in classes.items():
        [handles[name]] = ax.plot([], [], "o", color=colour_class.colour, ms=5)
    style: dict[str, Any] = {"fontsize": type_size, "handletextpad": 0, "columnspacing": 0.5}
    figure = ax.figure.figure
    width = ax.get_position().width * figure.get_figwidth() / 0.8
    n_columns = _columns_below(list(classes), width, type_size)
    if not n_columns:
        plain_legend(ax, handles, "upper left", (1, 1), **style)
        return
    below_axis_title = offset_copy(ax.transAxes, figure, y=-26, units="points")
    style |= {"ncols": n_columns, "bbox_transform": below_axis_title}
    plain_legend(ax, handles, "upper center", (0.5, 0), **style)


def legend_height(names: list[str], width: float, type_size: float) -> float:
    """The inches that the legend takes below a plot so many inches wide."""
    n_columns = _columns_below(names, width, type_size)
    if not n_columns:
        return 0.0
    return math.ceil(len(names) / n_columns) * 1.5 * type_size / 72


def _columns_below(names: list[str], width: float, type_size: float) -> int:
    """It is 0 if a legend beside the plot would leave the plot most of its width."""
    longest = max(map(len, short_names(names, 40)))
    column_width = (3.5 + 0.6 * longest) * type_size / 72
    if column_width <= width / 5:
        return 0
    return max(int(0.9 * width / column_width), 1)


def _palette(n_classes: int) -> list[str]:
    if n_classes <= len(_FEW_COLOURS):
        return list(_FEW_COLOURS)
    tab20 = matplotlib.colormaps["tab20"]
    dark_then_light = [*range(0, 20, 2), *range(1, 20, 2)]
    numbers = [number for number in dark_then_light if number not in _GREYS_OF_TAB20]
    return [matplotlib.colors.to_hex(tab20(number)) for number in numbers]
