"""The items in space: a map, or a scale when there is one dimension."""

import math
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.transforms import offset_copy

from poe.answers import naming
from poe.fitting.accessors import coverage_of, groups_of, variance_shares_of
from poe.fitting.estimator import Estimator, coordinates_of
from poe.io.features.images import read_thumbnails
from poe.report.plots.canvas import (
    FAINT,
    INK,
    MUTED,
    name_ticks,
    plain_legend,
    prepared,
    require_axes,
)
from poe.report.plots.difference_scale import draw_difference_scale
from poe.report.plots.labels import Labeller
from poe.report.plots.names import naming_order, short_names
from poe.report.plots.pictures import Pictures, draw_pictures
from poe.study.methods import method_of
from poe.study.regions.bootstrap import Bootstrap
from poe.support.checks import require_positive, warn

_MOST_COLOURS = 19
_SMALL_PLOT = 4.0  # Inches of width, below which marks and names get smaller.
_SMALL_TYPE = 7.5
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_FEW_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")


def plot_map(
    model: Estimator | pd.DataFrame,
    ax: Axes | None = None,
    *,
    axes: tuple[int, int] = (0, 1),
    images: Any = None,
    labels: Any = None,
    bootstrap: Bootstrap | None = None,
    names: bool = True,
    image_scale: float = 1.0,
) -> Axes:
    """Two axes of a fitted model, or of coordinates by item. With one dimension this draws :func:`plot_scale`.

    A name or picture that cannot stand at its point has a line to it. Items with an uncertain place are hollow.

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
        Write as many names as fit, starting with the outliers and the items that were asked about most.
    image_scale : float
        Multiplies the size of the pictures.

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = plot_map(pd.DataFrame([[0, 0], [1, 0], [0, 2]], index=["cat", "dog", "car"]))
    >>> sorted(text.get_text() for text in ax.texts)
    ['car', 'cat', 'dog']
    """
    require_positive("image_scale", image_scale)
    frame = coordinates_of(model)
    is_scale, items = frame.shape[1] == 1, frame.index.to_numpy()
    labels = labels_or_groups(model, labels)
    if is_scale and (_is_difference_scale(model) or (images is None and labels is None)):
        return plot_scale(model, ax, bootstrap=bootstrap)
    ax = prepared(ax, (10, 8))
    if is_scale:
        points = np.column_stack([frame.iloc[:, 0], frame.iloc[:, 0].rank(method="first")])
        ax.set(xlabel="Position on the scale", ylabel="Rank")
    else:
        points = frame.to_numpy(float)[:, require_axes(axes, frame.shape[1])]
        ax.set_aspect("equal", adjustable="datalim")
        ax.set(xlabel=axis_titles(model)[axes[0]], ylabel=axis_titles(model)[axes[1]])
    if bootstrap is not None:
        _warn_unless_centred(bootstrap, frame)
        _draw_regions(
            ax, bootstrap, frame.index, axes, points[:, 1] if is_scale else None, images is not None
        )
    is_small = ax.bbox.width / ax.figure.dpi < _SMALL_PLOT
    if is_small:
        ax.tick_params(labelsize=_SMALL_TYPE)
        for title in (ax.xaxis.label, ax.yaxis.label):
            title.set_fontsize(_SMALL_TYPE)
    radius = (
        np.clip(32 / np.sqrt(len(items)), 0.8, 2.4)
        * (0.7 if is_small else 1)
        * (1 if images is None else 0.7)
    )
    is_thin, n_answers = _coverage(model, bootstrap, axes)
    colours, dots = _draw_dots(ax, points, colour_classes(labels, items), is_thin, radius)
    if labels is not None:
        keys = {
            name: ax.plot([], [], "o", color=colours[members[0]], ms=5)[0]
            for name, (members, _) in dots.items()
        }
        _draw_legend(ax, keys, 6 if is_small else 8)
    ax.margins(0.05)
    # The note is written last, but the layout must leave room for it now.
    note = ax.set_title(
        " \n " if is_small else " ", loc="right", size=6 if is_small else 8, color=MUTED, pad=3
    )
    about = [f"2 of {frame.shape[1]} axes"] if frame.shape[1] > 2 else []
    about += [f"{bootstrap.level:.0%} regions"] if bootstrap is not None else []
    about += [_about_hollow(is_thin)] if is_thin.any() else []
    notes = []
    pictures = None
    if images is not None:
        thumbnails = read_thumbnails(images, items)
        pictures = draw_pictures(
            ax, points, thumbnails, image_scale, None if labels is None else colours, is_thin
        )
        for (
            members,
            collection,
        ) in dots.values():  # A picture that stands on its point is its own mark.
            is_covered = np.isin(members, pictures.places[~pictures.have_moved])
            collection.set_sizes(np.where(is_covered, 0, (2 * radius) ** 2))
            collection.set_edgecolor(np.where(is_thin[members], colours[members], "white").tolist())
        if left_out := len(thumbnails) - len(pictures.places):
            notes.append(f"{left_out:,} of {len(thumbnails):,} pictures are left out")
    if names:
        size = (10 if len(items) <= 30 else 8 if len(items) <= 150 else 7) - (pictures is not None)
        size = max(size - 3, 5) if is_small else size
        labeller, order = _labeller(ax, points, radius, pictures), naming_order(points, n_answers)
        if (count := labeller.write(short_names(items), size, order=order, muted=is_thin)) < len(
            items
        ):
            notes.append(f"{count:,} of {len(items):,} names are shown")
    note.set_text(
        f"{'; '.join(about)}\n{'; '.join(notes)}"
        if is_small and notes
        else "; ".join(about + notes)
    )
    if is_small and not notes:
        note.set_text(f" \n{note.get_text()}")
    return ax


def map_height(model: Estimator, width: float, axes: tuple[int, int], labels: Any = None) -> float:
    """In inches, of a figure so wide that the map fills it, with room for any legend below."""
    classes, size = (
        list(colour_classes(labels_or_groups(model, labels), model.items_)),
        6 if width < _SMALL_PLOT else 8,
    )
    columns = _columns_below(classes, width, size)
    legend = math.ceil(len(classes) / columns) * 1.5 * size / 72 if columns else 0.0
    if model.embedding_.shape[1] == 1:
        return 0.85 * width + legend
    across, up = np.ptp(model.embedding_[:, list(axes)], axis=0)
    return 0.25 + width * float(np.clip(0.9 * up / (across + 1e-30), 0.55, 1.0)) + legend


def _columns_below(classes: list[str], width: float, size: float) -> int:
    """Of a legend below a plot so many inches wide. It is 0 if one beside the plot would leave it most of the width."""
    column = (3.5 + 0.6 * max(map(len, short_names(classes, 40)))) * size / 72
    return 0 if column <= width / 5 else max(int(0.9 * width / column), 1)


def _draw_legend(ax: Axes, keys: dict[str, Any], size: float) -> None:
    style = {"fontsize": size, "handletextpad": 0, "columnspacing": 0.5}
    if columns := _columns_below(
        list(keys), ax.get_position().width * ax.figure.figure.get_figwidth() / 0.8, size
    ):
        plain_legend(ax, keys, "upper center", (0.5, 0), ncols=columns, **style)
        ax.get_legend().set_bbox_to_anchor(
            (0.5, 0), offset_copy(ax.transAxes, ax.figure.figure, y=-26, units="points")
        )  # type: ignore[union-attr]
    else:
        plain_legend(ax, keys, "upper left", (1, 1), **style)


def labels_or_groups(model: Estimator | pd.DataFrame, labels: Any) -> Any:
    """Without labels, the colours show any groups that no answer links, so that their nearness misleads nobody."""
    if (
        labels is not None
        or not isinstance(model, Estimator)
        or (groups := groups_of(model)) is None
    ):
        return labels
    groups = pd.Series(groups, model.items_).loc[lambda own: own.duplicated(keep=False)]
    return (
        groups.rank(method="dense").map("unlinked group {:.0f}".format)
        if groups.nunique() > 1
        else None
    )


def _about_hollow(is_thin: np.ndarray) -> str:
    return (
        f"{is_thin.sum():,} with an uncertain place {'is' if is_thin.sum() == 1 else 'are'} hollow"
    )


def _is_difference_scale(model: Estimator | pd.DataFrame) -> bool:
    return isinstance(model, Estimator) and method_of(model).topic == "scale"


def _coverage(
    model: Estimator | pd.DataFrame, regions: Bootstrap | None, axes: tuple[int, int] = (0, 1)
) -> tuple[np.ndarray, np.ndarray | None]:
    """A mask of the items whose places are uncertain, and how many answers each has, as far as that is known."""
    is_thin, counts = (
        coverage_of(model)
        if isinstance(model, Estimator)
        else (np.zeros(len(model), dtype=bool), None)
    )
    if regions is not None:
        is_thin = (
            is_thin | regions.are_vague(axes)[_places_in(regions, coordinates_of(model).index)]
        )
    return is_thin, counts


def _warn_unless_centred(regions: Bootstrap, frame: pd.DataFrame) -> None:
    centres, points = (
        regions.to_frame().to_numpy()[_places_in(regions, frame.index), :2],
        frame.to_numpy()[:, :2],
    )
    if (
        centres.shape != points.shape
        or np.abs(centres - points).max() > 0.01 * np.abs(points).max()
    ):
        warn(
            "The regions belong to another map, so they are not drawn around these points. If the map was aligned or "
            "fitted again, compute them again from it."
        )


def _draw_regions(
    ax: Axes,
    regions: Bootstrap,
    items: pd.Index,
    axes: tuple[int, int],
    ranks: np.ndarray | None,
    outlined: bool,
) -> None:
    places = _places_in(regions, items)
    if ranks is not None:
        ax.hlines(ranks, *regions.intervals().to_numpy()[places].T, color=INK, alpha=0.4, zorder=2)
        return
    outlines = list(regions.outlines(axes)[places])
    # Many regions on top of each other must not add up to a blot that hides the dots.
    n_layers = np.ptp(outlines, axis=1).prod(axis=1).sum() / (
        np.ptp(outlines, axis=(0, 1)).prod() + 1e-30
    )
    opacity = max(0.12 / max(float(n_layers) / 2, 1), 0.02)
    # The fill lies below any pictures, whose colours may be the point of the study. Only an outline lies above them.
    ax.add_collection(
        PolyCollection(outlines, facecolor=(INK, opacity), edgecolor="none", zorder=0.5)
    )
    for colour, width in (
        ((("white", 0.6), 1.1), ((INK, 0.8), 0.45)) if outlined else ()
    ):  # It shows on dark ones too.
        ax.add_collection(
            PolyCollection(outlines, facecolor="none", edgecolor=colour, lw=width, zorder=2)
        )


def _draw_dots(
    ax: Axes,
    points: np.ndarray,
    classes: dict[str, tuple[np.ndarray, str]],
    is_thin: np.ndarray,
    radius: float,
) -> tuple[np.ndarray, dict[str, tuple[np.ndarray, Any]]]:
    """Each item's colour, and by class its items and their dots."""
    colours, dots = np.empty(len(points), dtype=object), {}
    for name, (members, colour) in classes.items():
        colours[members] = colour
        members = members[
            np.argsort(~is_thin[members], kind="stable")
        ]  # The hollow lie below the others.
        look: dict[str, Any] = {
            "facecolor": np.where(is_thin[members], "white", colour),
            "edgecolor": colour,
        }
        across, up = points[members].T
        dots[name] = (
            members,
            ax.scatter(across, up, s=(2 * radius) ** 2, lw=0.25 * radius, zorder=3, **look),
        )
    return colours, dots


def _labeller(ax: Axes, points: np.ndarray, radius: float, pictures: Pictures | None) -> Labeller:
    """An item that has a picture is named beside that."""
    if pictures is None:
        return Labeller(ax, points, halves=radius)
    marks, halves = points.copy(), np.full(points.shape, radius)
    marks[pictures.places], halves[pictures.places] = pictures.centres, pictures.halves
    return Labeller(ax, marks, halves=halves, avoid=pictures.leaders[:, 0], lines=pictures.leaders)


def plot_scale(
    model: Estimator | pd.DataFrame, ax: Axes | None = None, *, bootstrap: Bootstrap | None = None
) -> Axes:
    """The first axis, item by item, with a confidence band if ``bootstrap`` is given.

    Items that are all numbers, such as stimulus levels, run along the bottom. Others are listed in the scale's order.
    A :class:`DifferenceScale` is drawn against its physical levels, with its own intervals and each observer's scale.

    Parameters
    ----------
    model : a fitted estimator, or coordinates by item
    ax : Axes, optional
    bootstrap : Bootstrap or Posterior, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> plot_scale(pd.DataFrame([0.0, 2.0, 3.0], index=["dim", "bright", "glaring"])).get_xlabel()
    'Position on the scale'
    """
    if _is_difference_scale(model):
        return draw_difference_scale(model, ax)
    scale = coordinates_of(model).iloc[:, 0]
    levels = pd.to_numeric(scale.index.to_numpy(), errors="coerce").astype(float)
    numeric = bool(np.isfinite(levels).all())
    order = np.argsort(levels if numeric else scale.to_numpy(), kind="stable")
    values, steps = scale.to_numpy()[order], np.arange(len(scale))
    band = (
        None
        if bootstrap is None
        else bootstrap.intervals().to_numpy()[_places_in(bootstrap, scale.index)[order]].T
    )
    ax = prepared(ax, (7, 5) if numeric else (7, float(np.clip(0.2 * len(scale), 3, 10))))
    if (is_thin := _coverage(model, bootstrap)[0][order]).any():
        ax.set_title(_about_hollow(is_thin), loc="right", size="small", color=MUTED)
    if numeric:
        smooth = np.abs(np.diff(values)).sum() <= 3 * np.ptp(
            values
        )  # Numbers that are mere ids get no line.
        if band is not None and smooth:
            ax.fill_between(levels[order], *band, color=INK, alpha=0.18, lw=0)
        elif band is not None:
            ax.vlines(levels[order], *band, color=INK, alpha=0.3)
        ax.plot(levels[order], values, "o-" if smooth else "o", color=INK, ms=4)
        ax.plot(levels[order][is_thin], values[is_thin], "o", color=INK, mfc="white", ms=4)
        ax.set(xlabel="Item", ylabel="Position on the scale")
        return ax
    if band is not None:
        ax.fill_betweenx(steps, *band, color=INK, alpha=0.18, lw=0)
    size, dot = matplotlib.rcParams["font.size"] * 0.8, 4 if len(scale) <= 100 else 2
    every = len(scale) // max(int(ax.bbox.height / ax.figure.dpi * 52 / size), 2) + 1
    ax.plot(values, steps, "o", color=INK, ms=dot)
    ax.plot(values[is_thin], steps[is_thin], "o", color=INK, mfc="white", ms=dot)
    name_ticks(ax.yaxis, scale.index[order[::every]], steps[::every], size=size)
    # A line from each name to its point.
    ax.margins(y=0.02)
    ax.set_xlim(ax.get_xlim())
    ax.hlines(steps[::every], ax.get_xlim()[0], values[::every], color="#c5ccd2", lw=0.5, zorder=0)
    ax.set(
        xlabel="Position on the scale", ylabel=f"One name in {every} is shown" if every > 1 else ""
    )
    return ax


def _places_in(regions: Bootstrap, items: pd.Index) -> np.ndarray:
    """Coordinates that name none of its items, as an array's do, are taken to be in its order."""
    names = naming.as_array(items.to_numpy())
    if len(names) == len(regions.items) and (
        isinstance(items, pd.RangeIndex) or (naming.find(names, regions.items) < 0).all()
    ):
        return np.arange(len(names))
    return naming.locate(names, regions.items, "among the items that have regions")


def axis_titles(model: Estimator | pd.DataFrame) -> list[str]:
    """With each axis's share of the whole solution's variance."""
    return [
        f"Axis {axis} ({share:.{0 if share >= 10 else 1 if share >= 1 else 2}f}% of the variance)"
        for axis, share in enumerate(100 * variance_shares_of(model), 1)
    ]


def colour_classes(labels: Any, items: np.ndarray) -> dict[str, tuple[np.ndarray, str]]:
    """For each class, its items' positions and its colour. The rarest classes share one grey, with the unlabelled."""
    if labels is None:
        return {"": (np.arange(len(items)), INK)}
    labels = pd.Series(labels).dropna()
    place = naming.find(naming.as_array(items), naming.distinct(labels.index))
    if (place < 0).all():
        raise ValueError(
            f"The labels name none of the items, which have names such as {items[0]!r}."
        )
    classes = np.where(place >= 0, labels.astype(str).to_numpy()[place], "")
    # Colours follow the labels given and not the items drawn, so that they stay the same from one map to the next.
    given = labels.astype(str) if labels.nunique() < _MOST_COLOURS else pd.Series(classes)
    common = sorted(
        given[given != ""].value_counts().index[: _MOST_COLOURS - 1], key=naming.in_counting_order
    )
    many = [
        matplotlib.colormaps["tab20"](number)
        for number in [*range(0, 20, 2), *range(1, 20, 2)]
        if number // 2 != 7
    ]
    palette = (
        _FEW_COLOURS if len(common) <= len(_FEW_COLOURS) else map(matplotlib.colors.to_hex, many)
    )
    found = {
        name: (np.flatnonzero(classes == name), colour)
        for name, colour in zip(common, palette)
        if name in classes
    }
    rest = np.flatnonzero(~np.isin(classes, common))
    return found | ({"(other)": (rest, FAINT)} if len(rest) else {})
