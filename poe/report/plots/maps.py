"""The items in space: a map, or a scale when there is one dimension."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection, PolyCollection

from poe.fitting.estimator import Estimator, fit_of
from poe.fitting.fit import Fit
from poe.io.features.images import read_thumbnails
from poe.report.plots.canvas import INK, MUTED, prepared, require_axes
from poe.report.plots.colours import (
    ColourClass,
    colour_classes,
    draw_legend,
    labels_or_groups,
    legend_height,
)
from poe.report.plots.difference_scale import draw_difference_scale
from poe.report.plots.labels import Labeller
from poe.report.plots.names import naming_order, short_names
from poe.report.plots.pictures import UNDER_PICTURES, Pictures, draw_pictures
from poe.report.plots.scales import draw_scale
from poe.report.plots.subject import Plottable, Subject, note_on_hollow
from poe.study.regions.bootstrap import Bootstrap
from poe.support.checks import require_positive, warn

_SMALL_PLOT = 4.0  # Inches of width, below which marks and names get smaller.
_SMALL_TYPE = 7.5
_MOST_WITH_REGIONS = 150  # Items. More regions than that hide each other.
_OFF_CENTRE = 0.01  # Of the largest coordinate. Regions that lie further off are another map's.
_ON_MOVED_PICTURES = "Pictures were moved apart; dots beneath are the true places"


def plot_map(
    model: Plottable,
    ax: Axes | None = None,
    *,
    axes: tuple[int, int] = (0, 1),
    images: Any = None,
    labels: Any = None,
    bootstrap: Bootstrap | None = None,
    names: bool = True,
    image_scale: float = 1.0,
) -> Axes:
    """Draw two axes of a fitted model, or of coordinates by item.

    With one dimension this draws :func:`plot_scale`. A name or picture that cannot stand at its
    point has a line to it. Items with an uncertain place are hollow.

    Parameters
    ----------
    model : a fitted estimator, or coordinates by item
    ax : Axes, optional
    axes : pair of int
        Which columns to draw, counting from 0.
    images : folder or mapping, optional
        Pictures, in files named for the items. Up to 400 are drawn.
    labels : mapping or Series by item, optional
        A class for each item, shown as colour.
    bootstrap : Bootstrap or Posterior, optional
        Draw its confidence regions. To show new items too, give its ``to_frame()`` as the model.
    names : bool
        Write as many names as fit, starting with the outliers and the items that were asked about
        most. A name that could be taken for that of another picture is left out.
    image_scale : float
        Multiplies the size of the pictures.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import pandas as pd
    >>> ax = plot_map(pd.DataFrame([[0, 0], [1, 0], [0, 2]], index=["cat", "dog", "car"]))
    >>> sorted(text.get_text() for text in ax.texts)
    ['car', 'cat', 'dog']
    """
    require_positive("image_scale", image_scale)
    subject = Subject.of(model)
    labels = labels_or_groups(model, labels)
    has_images = images is not None
    is_bare = not has_images and labels is None
    is_difference_scale = subject.fit is not None and subject.fit.scale is not None
    if subject.dimension == 1 and (is_bare or is_difference_scale):
        return plot_scale(model, ax, bootstrap=bootstrap)

    ax = prepared(ax, (10, 8))
    points = _lay_out(ax, subject, axes)
    if bootstrap is not None:
        _warn_unless_centred(bootstrap, subject)
        if subject.dimension == 1:
            _draw_intervals(ax, bootstrap, subject, ranks=points[:, 1])
        else:
            _draw_ellipses(ax, bootstrap, subject, axes, with_outlines=has_images)
    is_small = ax.bbox.width / ax.figure.dpi < _SMALL_PLOT
    if is_small:
        _shrink_type(ax)

    classes = colour_classes(labels, subject.items)
    is_uncertain = subject.are_uncertain(bootstrap, axes)
    radius = _dot_radius(len(points), is_small, has_images)
    dots = _draw_dots(ax, points, classes, is_uncertain, radius)
    if labels is not None:
        draw_legend(ax, classes, _note_size(is_small))
    ax.margins(0.05)
    # The note is written last, but the layout must leave room for it first.
    n_note_lines = (2 if is_small else 1) + has_images
    blank = _in_lines([], n_note_lines)
    note = ax.set_title(blank, loc="right", size=_note_size(is_small), color=MUTED, pad=3)

    omissions = []
    pictures = None
    if has_images:
        thumbnails = read_thumbnails(images, subject.items)
        frames = None if labels is None else dots.colours
        pictures = draw_pictures(ax, points, thumbnails, image_scale, frames, is_uncertain)
        _give_way(dots, pictures)
        if n_left_out := len(thumbnails) - len(pictures.places):
            omissions.append(f"{n_left_out:,} of {len(thumbnails):,} pictures are left out")
    if names:
        n_named = _write_names(ax, subject, dots, pictures, is_small)
        if n_named < len(points):
            omissions.append(f"{n_named:,} of {len(points):,} names are shown")
    lines = _note(_facts(subject, bootstrap, is_uncertain), omissions, is_small)
    if pictures is not None and pictures.have_moved.any():
        lines.append(_ON_MOVED_PICTURES)
    note.set_text(_in_lines(lines, n_note_lines))
    return ax


def plot_scale(
    model: Plottable, ax: Axes | None = None, *, bootstrap: Bootstrap | None = None
) -> Axes:
    """The first axis, item by item, with a confidence band if ``bootstrap`` is given.

    Items that are all numbers, such as stimulus levels, run along the bottom. Others are listed in
    the scale's order. A :class:`DifferenceScale` is drawn against its physical levels, with its own
    intervals and each observer's scale.

    Parameters
    ----------
    model : a fitted estimator, or coordinates by item
    ax : Axes, optional
    bootstrap : Bootstrap or Posterior, optional

    Returns
    -------
    Axes
    """
    subject = Subject.of(model)
    if subject.fit and subject.fit.scale:
        return draw_difference_scale(subject.fit.scale, ax)
    return draw_scale(subject, ax, bootstrap)


def map_height(
    model: Estimator | Fit, width: float, axes: tuple[int, int], labels: Any = None
) -> float:
    """In inches, of a figure so wide that the map fills it, with room for any legend below."""
    fit = fit_of(model)
    classes = colour_classes(labels_or_groups(fit, labels), fit.items)
    legend = legend_height(list(classes), width, _note_size(is_small=width < _SMALL_PLOT))
    if fit.dimension == 1:
        return 0.85 * width + legend
    across, up = np.ptp(fit.points[:, list(axes)], axis=0)
    aspect = float(np.clip(0.9 * up / (across + 1e-30), 0.55, 1.0))
    return 0.25 + width * aspect + legend


def has_room_for_regions(n_items: int, has_pictures: bool) -> bool:
    """Whether a map shows its regions unasked."""
    return n_items <= _MOST_WITH_REGIONS and not has_pictures


def axis_titles(model: Plottable) -> list[str]:
    """With each axis's share of the whole solution's variance."""
    return _titles(Subject.of(model).variance_shares)


# The axes.


def _titles(variance_shares: np.ndarray) -> list[str]:
    return [
        f"Axis {number} ({_in_two_digits(percent)}% of the variance)"
        for number, percent in enumerate(100 * variance_shares, start=1)
    ]


def _in_two_digits(percent: float) -> str:
    if percent >= 10:
        return f"{percent:.0f}"
    if percent >= 1:
        return f"{percent:.1f}"
    return f"{percent:.2f}"


def _lay_out(ax: Axes, subject: Subject, axes: tuple[int, int]) -> np.ndarray:
    """Title the axes, and return where each item goes. A scale is drawn against its ranks."""
    if subject.dimension == 1:
        scale = subject.coordinates.iloc[:, 0]
        ax.set(xlabel="Position on the scale", ylabel="Rank")
        return np.column_stack([scale, scale.rank(method="first")])
    across, up = require_axes(axes, subject.dimension)
    titles = _titles(subject.variance_shares)
    ax.set_aspect("equal", adjustable="datalim")
    ax.set(xlabel=titles[across], ylabel=titles[up])
    return subject.coordinates.to_numpy(float)[:, [across, up]]


def _shrink_type(ax: Axes) -> None:
    ax.tick_params(labelsize=_SMALL_TYPE)
    ax.xaxis.label.set_fontsize(_SMALL_TYPE)
    ax.yaxis.label.set_fontsize(_SMALL_TYPE)


# The regions.


def _warn_unless_centred(regions: Bootstrap, subject: Subject) -> None:
    centres = regions.to_frame().to_numpy()[subject.positions_in(regions), :2]
    points = subject.coordinates.to_numpy()[:, :2]
    tolerance = _OFF_CENTRE * np.abs(points).max()
    if centres.shape != points.shape or np.abs(centres - points).max() > tolerance:
        warn(
            "The regions belong to another map, so they are not drawn around these points. "
            "If the map was aligned or fitted again, compute them again from it."
        )


def _draw_intervals(ax: Axes, regions: Bootstrap, subject: Subject, ranks: np.ndarray) -> None:
    lows, highs = regions.intervals().to_numpy()[subject.positions_in(regions)].T
    ax.hlines(ranks, lows, highs, color=INK, alpha=0.4, zorder=2)


def _draw_ellipses(
    ax: Axes, regions: Bootstrap, subject: Subject, axes: tuple[int, int], with_outlines: bool
) -> None:
    outlines = list(regions.outlines(axes)[subject.positions_in(regions)])
    # Many regions on top of each other must not add up to a blot that hides the dots.
    summed_area = np.ptp(outlines, axis=1).prod(axis=1).sum()
    whole_area = np.ptp(outlines, axis=(0, 1)).prod()
    n_layers = float(summed_area / (whole_area + 1e-30))
    opacity = max(0.12 / max(n_layers / 2, 1), 0.02)

    # The fill lies below any pictures, whose colours may be the point of the study.
    fill = PolyCollection(outlines, facecolor=(INK, opacity), edgecolor="none", zorder=0.5)
    ax.add_collection(fill)
    if with_outlines:
        # Only an outline lies above them. Its white halo shows on dark ones.
        halo = PolyCollection(outlines, facecolor="none", edgecolor=("white", 0.6), lw=1.1)
        line = PolyCollection(outlines, facecolor="none", edgecolor=(INK, 0.8), lw=0.45)
        for stroke in (halo, line):
            stroke.set_zorder(2)
            ax.add_collection(stroke)


# The dots.


class _Layer(NamedTuple):
    """The dots of one class."""

    members: np.ndarray  # The positions of its items, in the order in which they are drawn.
    collection: PathCollection


class _Dots(NamedTuple):
    points: np.ndarray
    colours: np.ndarray
    is_hollow: np.ndarray
    radius: float  # In typographic points.
    layers: list[_Layer]


def _dot_radius(n_items: int, is_small: bool, has_images: bool) -> float:
    radius = np.clip(32 / np.sqrt(n_items), 0.8, 2.4)
    if is_small:
        radius *= 0.7
    if has_images:
        radius *= 0.7
    return radius


def _draw_dots(
    ax: Axes,
    points: np.ndarray,
    classes: dict[str, ColourClass],
    is_hollow: np.ndarray,
    radius: float,
) -> _Dots:
    colours = np.empty(len(points), dtype=object)
    layers = []
    for members, colour in classes.values():
        colours[members] = colour
        hollow_first = members[np.argsort(~is_hollow[members], kind="stable")]
        across, up = points[hollow_first].T
        collection = ax.scatter(
            across,
            up,
            s=(2 * radius) ** 2,
            lw=0.25 * radius,
            zorder=3,
            facecolor=np.where(is_hollow[hollow_first], "white", colour),
            edgecolor=colour,
        )
        layers.append(_Layer(hollow_first, collection))
    return _Dots(points, colours, is_hollow, radius, layers)


def _give_way(dots: _Dots, pictures: Pictures) -> None:
    """A picture that stands on its point is its own mark. No dot lies over a picture."""
    covered = pictures.places[~pictures.have_moved]
    for members, collection in dots.layers:
        collection.set_sizes(np.where(np.isin(members, covered), 0, (2 * dots.radius) ** 2))
        collection.set_zorder(UNDER_PICTURES)


# The words.


def _write_names(
    ax: Axes, subject: Subject, dots: _Dots, pictures: Pictures | None, is_small: bool
) -> int:
    """Write as many as fit, and return how many that is."""
    size = _name_size(len(dots.points), is_small, has_pictures=pictures is not None)
    labeller = _labeller(ax, dots, pictures)
    order = naming_order(dots.points, subject.answer_counts)
    return labeller.write(short_names(subject.items), size, order=order, muted=dots.is_hollow)


def _name_size(n_items: int, is_small: bool, has_pictures: bool) -> int:
    if n_items <= 30:
        size = 10
    elif n_items <= 150:
        size = 8
    else:
        size = 7
    if has_pictures:
        size -= 1
    return max(size - 3, 5) if is_small else size


def _labeller(ax: Axes, dots: _Dots, pictures: Pictures | None) -> Labeller:
    """An item that has a picture is named beside that."""
    if pictures is None:
        return Labeller(ax, dots.points, halves=dots.radius)
    marks = dots.points.copy()
    marks[pictures.places] = pictures.centres
    halves = np.full(marks.shape, dots.radius)
    halves[pictures.places] = pictures.halves
    return Labeller(
        ax,
        marks,
        halves=halves,
        pictures=pictures.places,
        avoid=pictures.leaders[:, 0],
        lines=pictures.leaders,
    )


def _note_size(is_small: bool) -> int:
    """Of the type in the note and in the legend."""
    return 6 if is_small else 8


def _facts(subject: Subject, regions: Bootstrap | None, is_uncertain: np.ndarray) -> list[str]:
    facts = []
    if subject.dimension > 2:
        facts.append(f"2 of {subject.dimension} axes")
    if regions is not None:
        facts.append(f"{regions.level:.0%} regions")
    if is_uncertain.any():
        facts.append(note_on_hollow(is_uncertain))
    return facts


def _note(facts: list[str], omissions: list[str], is_small: bool) -> list[str]:
    """Its lines. A small plot needs two."""
    groups = [facts, omissions] if is_small else [facts + omissions]
    return ["; ".join(group) for group in groups if group]


def _in_lines(lines: list[str], n_lines: int) -> str:
    """With blank lines above, to make as many as the layout was settled for."""
    blanks = [" "] * (n_lines - len(lines))
    return "\n".join(blanks + lines)
