"""The figure for each topic beyond the map, for the report and the folder of results."""

from collections.abc import Iterator
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from poe.fitting.fit import Fit
from poe.report.plots.charts import diagonal_figure_size, plot_diagonal_weights
from poe.report.plots.maps import plot_scale
from poe.report.plots.meanings import axes_figure_size, plot_axes, plot_properties
from poe.report.plots.people import plot_groups, plot_raters
from poe.study.meanings import Meanings

_USUAL_SIZE = (7.5, 5.8)  # Inches.


def topic_figures(meanings: Meanings, images: Any) -> Iterator[tuple[str, Figure]]:
    fit = meanings.fit
    for topic in meanings.topics:
        if topic == "raters" and not (fit.raters and fit.raters.is_used):
            continue
        size = _figure_size(topic, fit, has_images=images is not None)
        figure = Figure(size, dpi=150, layout="constrained")
        _draw(topic, fit, meanings, figure.subplots(), images)
        yield topic, figure


def _figure_size(topic: str, fit: Fit, has_images: bool) -> tuple[float, float]:
    if topic == "axes":
        return axes_figure_size(fit, has_images)
    if topic == "diagonal" and fit.kernels:
        return diagonal_figure_size(len(fit.kernels))
    return _USUAL_SIZE


def _draw(topic: str, fit: Fit, meanings: Meanings, ax: Axes, images: Any) -> None:
    if topic == "scale":
        plot_scale(fit, ax)
    elif topic == "axes":
        plot_axes(fit, ax, images=images)
    elif topic == "diagonal":
        plot_diagonal_weights(fit, ax)
    elif topic == "raters":
        plot_raters(fit, ax)
    elif topic == "groups" and meanings.groups:
        plot_groups(meanings.groups, ax)
    else:
        plot_properties(fit, meanings.explained, ax)
