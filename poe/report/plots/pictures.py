"""Draw every item's picture, moved as little as keeps them apart.

Dots and leaders lie under the pictures. Pictures do not make way for one another's dots, because
that would leave a hole where the items are densest.

Lengths here are in typographic points. report/layout.js does the same on the page.
"""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.offsetbox import AnnotationBbox, OffsetImage
from matplotlib.typing import ColorType
from PIL import Image
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from poe.compute.geometry import spread_out
from poe.report.plots.canvas import MUTED, Paper

MOST_PICTURES = 400
UNDER_PICTURES = 0.9  # The zorder of dots, just above that of leaders.
_COVERED = 0.3  # The share of the plot's area that all the pictures cover.
_LARGEST = 0.13  # The longest side of a picture, as a share of the plot's mean side.
_SMALLEST = 0.6  # Pictures shrink to this share of the usual side, if they can then stay in place.
_SPACING = 1.12  # Between the centres of two pictures, in their sides.
_DOT = 1.5  # The radius of a dot.
_IN_PLACE = 0.2  # A picture within this share of its side from its point needs no leader.
_LEADER_END = 0.75  # A leader ends a little inside its picture, to reach a round object too.
_ROUNDS_OF_SLIDING = 8
_ROUNDING = 1e-6
# The shares of the way to its point that a picture tries: straight, only across, and only up.
_WAYS = np.array([(1, 1), (1, 0), (0, 1)])
_STEPS = np.vstack([share * _WAYS for share in (1, 0.6, 0.3, 0.12)])


class Pictures(NamedTuple):
    places: np.ndarray  # The positions of the items whose pictures are drawn.
    centres: np.ndarray  # In the data's coordinates.
    halves: np.ndarray  # Of each one's width and height, in typographic points.
    have_moved: np.ndarray
    leaders: np.ndarray  # (moved, 2, 2), from each point to the edge of its picture.


def draw_pictures(
    ax: Axes,
    points: np.ndarray,
    images: dict[int, Image.Image],
    scale: float,
    frames: np.ndarray | None,
    is_faint: np.ndarray,
) -> Pictures:
    """If the pictures cannot all fit, those that cover the map are drawn.

    ``frames`` has a colour for each item.
    """
    paper = Paper(ax)
    all_dots = paper.from_data(points)
    items = np.array(sorted(images))
    side = _side(all_dots[items], paper, scale)
    bare_dots = np.delete(all_dots, items, axis=0)
    slots = _grid(paper, side * _SPACING)
    most = min(len(slots), MOST_PICTURES)
    if len(items) > most:
        items = items[spread_out(all_dots[items], most)]

    dots = all_dots[items]
    centres = _arranged(dots, slots, side, paper, bare_dots)
    for item, centre in zip(items, paper.to_data(centres)):
        colour = None if frames is None else frames[item]
        _draw_picture(ax, images[item], centre, side, colour, is_faint=bool(is_faint[item]))

    sizes = np.array([images[item].size for item in items])
    halves = side / 2 * (sizes / sizes.max(axis=1, keepdims=True))
    have_moved = np.abs(dots - centres).max(axis=1) > _IN_PLACE * side
    leaders = paper.to_data(_leaders(dots[have_moved], centres[have_moved], halves[have_moved]))
    lines = LineCollection(list(leaders), colors=MUTED, lw=0.35, zorder=UNDER_PICTURES - 0.1)
    ax.add_collection(lines, autolim=False)
    return Pictures(items, paper.to_data(centres), halves, have_moved, leaders)


def _draw_picture(
    ax: Axes,
    image: Image.Image,
    centre: tuple[float, float],
    side: float,
    colour: ColorType | None,
    *,
    is_faint: bool,
) -> None:
    frame: dict[str, Any] = {
        "facecolor": "none",
        "edgecolor": "#444" if colour is None else colour,
        "lw": max(0.04 * side, 0.9),
    }
    if is_faint:
        frame["ls"] = (0, (1.5, 1.5))
    has_frame = colour is not None or is_faint
    picture = OffsetImage(np.asarray(image), zoom=side / max(image.size))
    box = AnnotationBbox(picture, centre, frameon=has_frame, pad=0, bboxprops=frame, zorder=1)
    ax.add_artist(box)
    box.set_in_layout(False)


def _leaders(dots: np.ndarray, centres: np.ndarray, halves: np.ndarray) -> np.ndarray:
    """The (n, 2, 2) ends of a line from each dot to its picture."""
    shifts = dots - centres
    shares = np.minimum(_LEADER_END / np.abs(shifts / halves).max(axis=1), 1)
    return np.stack([dots, centres + shares[:, None] * shifts], axis=1)


def _side(dots: np.ndarray, paper: Paper, scale: float) -> float:
    """The longer side of every picture."""
    room = paper.high - paper.low
    share = min(np.sqrt(_COVERED / min(len(dots), MOST_PICTURES)), _LARGEST)
    usual = np.sqrt(room.prod()) * share
    return min(scale * _side_in_place(dots, usual), room.min() / _SPACING)


def _side_in_place(dots: np.ndarray, side: float) -> float:
    """A somewhat shorter side, if nearly every picture could then stay on its dot."""
    to_nearest, _ = KDTree(dots).query(dots, k=[2], p=np.inf)
    shorter = np.quantile(to_nearest, 0.1, method="lower") / _SPACING
    return float(shorter) if _SMALLEST * side <= shorter < side else side


def _arranged(
    dots: np.ndarray, slots: np.ndarray, side: float, paper: Paper, bare_dots: np.ndarray
) -> np.ndarray:
    """The centre of each dot's picture.

    An item that has no picture has only its bare dot. So where there is room, pictures keep off it.
    """
    to_bare_dots, _ = KDTree(bare_dots).query(slots, p=np.inf)
    free_slots = slots[to_bare_dots >= side / 2 + _DOT]
    if len(free_slots) >= len(dots):
        return _settled(dots, _assigned(dots, free_slots), side, paper, avoided=bare_dots)
    return _settled(dots, _assigned(dots, slots), side, paper, avoided=np.empty((0, 2)))


def _assigned(dots: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """A slot for each dot, with the least sum of squared moves."""
    _, chosen = linear_sum_assignment(cdist(dots, slots, "sqeuclidean"))
    return slots[chosen]


def _grid(paper: Paper, step: float) -> np.ndarray:
    """Slots that fill the plot, at least ``step`` apart."""
    n_across, n_up = np.maximum((paper.high - paper.low) // step, 1).astype(int)
    left, bottom = paper.low + step / 2
    right, top = paper.high - step / 2
    across = np.linspace(left, right, n_across)
    up = np.linspace(bottom, top, n_up)
    return np.stack(np.meshgrid(across, up), axis=2).reshape(-1, 2)


def _settled(
    dots: np.ndarray, centres: np.ndarray, side: float, paper: Paper, avoided: np.ndarray
) -> np.ndarray:
    """Each picture slides towards its dot, while it touches no other picture or avoided dot."""
    goals = dots.clip(paper.low + side / 2, paper.high - side / 2)
    least_to_pictures = side * _SPACING - _ROUNDING
    least_to_dots = side / 2 + _DOT - _ROUNDING
    for _ in range(_ROUNDS_OF_SLIDING):
        for picture in np.flatnonzero((centres != goals).any(axis=1)):
            goal = goals[picture]
            tries = centres[picture] + _STEPS * (goal - centres[picture])
            tries[0] = goal  # Exactly, so that a picture which arrives is left alone.

            to_pictures = cdist(tries, centres, "chebyshev")
            to_pictures[:, picture] = np.inf
            to_dots = cdist(tries, avoided, "chebyshev")
            is_off_pictures = to_pictures.min(axis=1) >= least_to_pictures
            is_off_dots = to_dots.min(axis=1, initial=np.inf) >= least_to_dots

            free = tries[is_off_pictures & is_off_dots]
            if len(free):
                centres[picture] = free[np.linalg.norm(free - goal, axis=1).argmin()]
    return centres
