"""The figure for each topic beyond the map, for the report and the folder of results."""

from collections.abc import Iterator
from typing import Any

from matplotlib.figure import Figure

from poe.report.plots.charts import plot_diagonal_weights
from poe.report.plots.difference_scale import draw_difference_scale
from poe.report.plots.meanings import axes_figure_size, plot_axes, plot_properties
from poe.report.plots.people import plot_groups, plot_raters
from poe.study.meanings import Meanings


def topic_figures(meanings: Meanings, images: Any) -> Iterator[tuple[str, Figure]]:
    model = meanings.model
    for topic in meanings.topics:
        if topic == "raters" and not model.with_raters_:
            continue
        size = axes_figure_size(model, images is not None) if topic == "axes" else (7.5, 5.8)
        size = (10, 2.4 + 0.35 * len(model.kernels)) if topic == "diagonal" else size
        ax = (figure := Figure(size, dpi=150, layout="constrained")).subplots()
        if topic == "scale":
            draw_difference_scale(model, ax)
        elif topic == "axes":
            plot_axes(model, ax, images=images)
        elif topic == "diagonal":
            plot_diagonal_weights(model, ax)
        elif topic == "raters":
            plot_raters(model, ax)
        elif topic == "groups" and meanings.groups:
            plot_groups(meanings.groups, ax)
        else:
            plot_properties(model, meanings.explained, ax)
        yield topic, figure
