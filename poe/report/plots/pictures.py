"""Draw every item's picture, moved as little as keeps them apart. report/layout.js does the same on the page."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.offsetbox import AnnotationBbox, OffsetImage
from PIL import Image
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from poe.compute.geometry import spread_out
from poe.report.plots.canvas import Page

MOST_PICTURES = 400
_COVERED, _LARGEST = 0.3, 0.13  # Of the plot's area, by all the pictures; of its mean side, by one.
_SMALLEST = 0.6  # Of the usual side, for pictures that can then stay in place.
_SPACING = 1.12  # Between the centres of two pictures, in their sides.
_DOT = 1.5  # The radius of a dot, in typographic points.
_IN_PLACE = 0.2  # A picture within this share of its side from its point needs no leader.
_STEPS = np.array(
    [(share * x, share * y) for share in (1, 0.6, 0.3, 0.12) for x, y in ((1, 1), (1, 0), (0, 1))]
)


class Pictures(NamedTuple):
    places: np.ndarray  # Of the items whose pictures are drawn.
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
    """``frames`` has a colour for each item. If the pictures cannot all fit, those that cover the map are drawn."""
    page, places = Page(ax), np.array(sorted(images))
    room = page.high - page.low
    side = np.sqrt(room.prod()) * min(np.sqrt(_COVERED / min(len(places), MOST_PICTURES)), _LARGEST)
    side = scale * _side_in_place(page.of(points[places]), side)
    side = min(side, room.min() / _SPACING)
    slots = _grid(page, side * _SPACING)
    if len(places) > (count := min(len(slots), MOST_PICTURES)):
        places = places[spread_out(page.of(points[places]), count)]
    own = page.of(points[places])
    centres = _arranged(own, slots, side, page, page.of(points))
    halves = np.array(
        [side / 2 * np.divide(images[place].size, max(images[place].size)) for place in places]
    )
    for place, centre in zip(places, page.to_data(centres)):
        picture = OffsetImage(np.asarray(images[place]), zoom=side / max(images[place].size))
        look = {
            "facecolor": "none",
            "edgecolor": "#444" if frames is None else frames[place],
            "lw": max(0.04 * side, 0.9),
        }
        look |= {"ls": (0, (1.5, 1.5))} if is_faint[place] else {}
        has_frame = frames is not None or bool(is_faint[place])
        box = AnnotationBbox(picture, centre, frameon=has_frame, pad=0, bboxprops=look, zorder=1)
        ax.add_artist(box).set_in_layout(False)
    moved = np.abs(own - centres).max(axis=1) > _IN_PLACE * side
    shift = (own - centres)[moved]
    # A leader ends a little inside its picture, so that it reaches a round object too.
    reach = np.minimum(0.75 / np.abs(shift / halves[moved]).max(axis=1), 1)
    leaders = page.to_data(np.stack([own[moved], centres[moved] + reach[:, None] * shift], axis=1))
    for colour, width in (("#ffffff99", 1.1), ("#333", 0.45)):
        ax.add_collection(
            LineCollection(list(leaders), colors=colour, lw=width, zorder=2.5), autolim=False
        )
    return Pictures(places, page.to_data(centres), halves, moved, leaders)


def _side_in_place(own: np.ndarray, side: float) -> float:
    """A somewhat shorter side, if nearly every picture could then stay on its point."""
    gap = np.quantile(KDTree(own).query(own, [2], p=np.inf)[0], 0.1, method="lower") / _SPACING
    return float(gap) if _SMALLEST * side <= gap < side else side


def _arranged(
    own: np.ndarray, slots: np.ndarray, side: float, page: Page, dots: np.ndarray
) -> np.ndarray:
    """A dot on another item's picture would seem to be that item's. So where there is room, pictures keep off them."""

    def from_slots(slots: np.ndarray, avoided: np.ndarray) -> np.ndarray:
        return _settled(
            own,
            slots[linear_sum_assignment(cdist(own, slots, "sqeuclidean"))[1]],
            side,
            page,
            avoided,
        )

    tree, reach = KDTree(dots), side / 2 + _DOT
    centres, free = from_slots(slots, dots[:0]), slots[tree.query(slots, p=np.inf)[0] >= reach]
    n_covered = tree.query_ball_point(centres, reach, p=np.inf, return_length=True)
    covers_others = np.any(n_covered > (np.abs(centres - own).max(axis=1) <= reach))
    return from_slots(free, dots) if covers_others and len(free) >= len(own) else centres


def _grid(page: Page, step: float) -> np.ndarray:
    counts = np.maximum((page.high - page.low) // step, 1).astype(int)
    across, up = (
        np.linspace(low + step / 2, high - step / 2, n)
        for low, high, n in zip(page.low, page.high, counts)
    )
    return np.stack(np.meshgrid(across, up), axis=2).reshape(-1, 2)


def _settled(
    own: np.ndarray, centres: np.ndarray, side: float, page: Page, dots: np.ndarray
) -> np.ndarray:
    """From places on a grid, each picture slides towards its point while it touches no other picture or dot."""
    goals = own.clip(page.low + side / 2, page.high - side / 2)
    for _ in range(8):
        for number in np.flatnonzero((centres != goals).any(axis=1)):
            tries = centres[number] + _STEPS * (goals[number] - centres[number])
            tries[0] = goals[number]
            gaps = cdist(tries, centres, "chebyshev")
            gaps[:, number] = np.inf
            to_dots = cdist(tries, dots[(dots != own[number]).any(axis=1)], "chebyshev").min(
                axis=1, initial=np.inf
            )
            free = tries[
                (gaps.min(axis=1) >= side * _SPACING - 1e-6) & (to_dots >= side / 2 + _DOT - 1e-6)
            ]
            if len(free):
                centres[number] = free[np.linalg.norm(free - goals[number], axis=1).argmin()]
    return centres
