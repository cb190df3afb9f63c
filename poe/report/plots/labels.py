"""Write names beside points, so that no name can be taken for another point's.

A name stands next to its point only if that point is clearly the nearest to it. Otherwise a leader
line joins the two. A reader takes a name for that of the nearest picture, whatever a line says, so
no name stands near another item's picture.

Lengths here are in typographic points, and a box is given by its centre and by half its width and
height. report/layout.js keeps the same rules on the page.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.text import Text

from poe.report.plots.canvas import MUTED, Paper
from poe.report.plots.names import naming_order

DOT = 2.2  # The usual radius.

# Where a name may go, best first: beside its point, and then ever farther along these directions.
_BESIDE = np.array(
    [(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, -1), (1, -1), (-1, 1)], dtype=float
)
_IS_STRAIGHT = np.abs(_BESIDE).sum(axis=1, keepdims=True) == 1
_TURNS = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_DIRECTIONS = np.column_stack([np.cos(_TURNS), np.sin(_TURNS)]).round(6)
_LEADER_LENGTHS = (0.9, 1.7, 2.7, 4.0)  # In heights of the text.
# On a leader, a name is held by the middle of the side that faces its point.
_IS_SIDEWAYS = np.abs(_DIRECTIONS[:, :1]) > 0.3
_HELD_TOWARDS = np.sign(_DIRECTIONS) * np.where(_IS_SIDEWAYS, [1, 0], [0, 1])

_PADDING = np.array([0.9, 0.3])  # Around the text of a name.
_GAP = 1.2  # Between a name and its own mark.
_CLEARLY = 3.0  # Other marks must be this much farther.
_CLEARLY_FOR_PICTURES = 4.0  # And other pictures, even from a name that has a leader.
_CLEARANCE = 1.2  # Around a leader.
_WORD_SPACE = 2.0  # So that two names on a line do not read as one.

_CROWD = 600  # Among more marks than this, a name has to cover some dots.
_MOST_IN_CROWD = 70
_MOST_TRIED = 700
_PATIENCE = 60  # After so many names in a row have found no room, the rest will not either.


class _Spot(NamedTuple):
    """Where a name goes."""

    centre: np.ndarray
    leader: np.ndarray | None = None  # Its two ends.


class Labeller:
    """Names the marks at ``points``.

    ``halves`` gives half of each one's width and height. They are dots, except at the positions in
    ``pictures``. ``avoid`` holds other dots, which names must neither cover nor seem to belong to.
    ``lines`` holds the (n, 2, 2) ends of lines that they must not cover.
    """

    def __init__(
        self,
        ax: Axes,
        points: np.ndarray,
        *,
        halves: np.ndarray | float = DOT,
        pictures: np.ndarray | None = None,
        avoid: np.ndarray | None = None,
        lines: np.ndarray | None = None,
    ) -> None:
        self.ax = ax
        self.points = points
        self.paper = Paper(ax)

        named = self.paper.from_data(points)
        others = self.paper.from_data(_other_dots(avoid, points))
        self.centres = np.vstack([named, others])
        self.halves = np.vstack([np.broadcast_to(halves, named.shape), np.full(others.shape, DOT)])
        self.is_crowd = len(self.centres) > _CROWD
        self.is_picture = np.zeros(len(self.centres), dtype=bool)
        if pictures is not None:
            self.is_picture[pictures] = True

        # The boxes of the names written so far.
        self.name_centres = np.empty((0, 2))
        self.name_halves = np.empty((0, 2))
        # Points along every line drawn so far.
        self.ink = np.empty((0, 2))
        if lines is not None:
            ends = self.paper.from_data(lines)
            self.ink = _along(ends[:, 0], ends[:, 1]).reshape(-1, 2)

    def write(
        self,
        names: Sequence[str],
        size: float,
        *,
        order: np.ndarray | None = None,
        colour: str = "black",
        muted: np.ndarray | None = None,
    ) -> int:
        """Write as many names as fit, in this order, and return how many that is.

        Where ``muted`` is true, a name is in grey italics.
        """
        if order is None:
            order = naming_order(self.points)
        style = self._text_style(size)
        plain_style: dict[str, Any] = style | {"color": colour}
        muted_style: dict[str, Any] = style | {"color": MUTED, "style": "italic"}

        # One text measures them all. Outside pyplot, each text that is measured keeps a whole
        # bitmap of the figure.
        ruler = self.ax.text(0, 0, "", **style)
        leaders = []
        n_written = 0
        n_failed_in_a_row = 0
        for mark in order[:_MOST_TRIED]:
            half = self._half_size(names[mark], ruler)
            spot = self._beside(mark, half)
            if spot is None:
                spot = self._on_leader(mark, half, size)
            if spot is None:
                n_failed_in_a_row += 1
                if n_failed_in_a_row == _PATIENCE:
                    break
                continue

            n_failed_in_a_row = 0
            look = muted_style if muted is not None and muted[mark] else plain_style
            x, y = self.paper.to_data(spot.centre)
            self.ax.annotate(names[mark], self.points[mark], (x, y), zorder=6, **look)
            self._occupy(spot, half)
            if spot.leader is not None:
                leaders.append(self.paper.to_data(spot.leader))
            n_written += 1
            if self.is_crowd and n_written == _MOST_IN_CROWD:
                break
        ruler.remove()

        leader_colour = "#444" if colour == "black" else colour
        lines = LineCollection(leaders, colors=leader_colour, lw=0.45, zorder=5, gid="name-leaders")
        self.ax.add_collection(lines, autolim=False)
        return n_written

    def _text_style(self, size: float) -> dict[str, Any]:
        style: dict[str, Any] = {
            "size": size,
            "ha": "center",
            "va": "center",
            "parse_math": False,
            "in_layout": False,
        }
        if self.is_crowd:
            style["bbox"] = {"facecolor": "white", "edgecolor": "none", "alpha": 0.75, "pad": 0.5}
        return style

    def _half_size(self, name: str, ruler: Text) -> np.ndarray:
        ruler.set_text(name)
        pixels = ruler.get_window_extent().size
        return np.divide(pixels, 2 * self.paper.pixels_per_point) + _PADDING

    def _occupy(self, spot: _Spot, half: np.ndarray) -> None:
        """Keep later names off this one and its leader."""
        self.name_centres = np.vstack([self.name_centres, spot.centre])
        self.name_halves = np.vstack([self.name_halves, half])
        if spot.leader is not None:
            start, end = spot.leader
            self.ink = np.vstack([self.ink, _along_one(start, end)])

    def _beside(self, mark: int, half: np.ndarray) -> _Spot | None:
        """The best free spot next to the mark, among those that are plainly nearest to it."""
        offsets = _BESIDE * (half + self.halves[mark] + _GAP * _IS_STRAIGHT)
        if self.is_picture[mark]:
            offsets = offsets[_IS_STRAIGHT[:, 0]]  # A name at a picture's corner seems to float.
        spots = self.centres[mark] + offsets
        rivals = self._near(mark, reach=3 * half[0] + self.halves[mark, 0] + 20)

        gaps = _gaps(spots, half, self.centres[rivals], self.halves[rivals])
        edge_to_rivals = np.linalg.norm(gaps.clip(0), axis=2)
        centre_to_rivals = np.linalg.norm(spots[:, None] - self.centres[rivals], axis=2)
        centre_to_mark = np.linalg.norm(offsets, axis=1, keepdims=True)
        is_nearer = (edge_to_rivals > _GAP + _CLEARLY) & (centre_to_mark + 1 < centre_to_rivals)

        good = spots[is_nearer.all(axis=1) & self._are_free(mark, spots, half, rivals)]
        return _Spot(good[0]) if len(good) else None

    def _on_leader(self, mark: int, half: np.ndarray, size: float) -> _Spot | None:
        """A free spot at the end of the shortest leader that crosses nothing."""
        centre = self.centres[mark]
        mark_half = self.halves[mark]
        reach = 2 * half[0] + mark_half.max() * 1.5 + size * _LEADER_LENGTHS[-1] + 5
        rivals = self._near(mark, reach)

        is_dot = not self.is_picture[mark]
        if is_dot:
            to_edge = np.full(len(_DIRECTIONS), mark_half[0])
            # A dot that touches this one cannot be avoided, and is as good as the same place.
            distances = np.linalg.norm(self.centres[rivals] - centre, axis=1)
            in_the_way = rivals[distances > 2 * DOT]
        else:
            to_edge = 1 / np.abs(_DIRECTIONS / mark_half).max(axis=1)
            in_the_way = rivals

        starts = centre + to_edge[:, None] * _DIRECTIONS
        for length in _LEADER_LENGTHS:
            ends = starts + length * size * _DIRECTIONS
            spots = ends + _HELD_TOWARDS * half
            for way in np.flatnonzero(self._are_free(mark, spots, half, rivals)):
                path = _along_one(starts[way], ends[way])
                if self._is_clear(path[1:], in_the_way):
                    start = centre if is_dot else starts[way]
                    return _Spot(spots[way], leader=np.array([start, ends[way]]))
        return None

    def _near(self, mark: int, reach: float) -> np.ndarray:
        """The other marks that are within reach of this one."""
        gaps = np.abs(self.centres - self.centres[mark]) - self.halves
        is_near = (gaps < reach).all(axis=1)
        is_near[mark] = False
        return np.flatnonzero(is_near)

    def _gaps_to_obstacles(
        self, spots: np.ndarray, half: np.ndarray, rivals: np.ndarray
    ) -> np.ndarray:
        """The obstacles are the names, and the marks that may not be covered."""
        if self.is_crowd:
            rivals = rivals[self.is_picture[rivals]]
        centres = np.vstack([self.name_centres, self.centres[rivals]])
        halves = np.vstack([self.name_halves, self.halves[rivals]])
        return _gaps(spots, half, centres, halves)

    def _ink_around(self, points: np.ndarray, margin: np.ndarray | float) -> np.ndarray:
        low = points.min(axis=0) - margin
        high = points.max(axis=0) + margin
        return self.ink[((self.ink > low) & (self.ink < high)).all(axis=1)]

    def _are_free(
        self, mark: int, spots: np.ndarray, half: np.ndarray, rivals: np.ndarray
    ) -> np.ndarray:
        """Whether a name at each spot is within the plot, and off every obstacle and line."""
        is_inside = (spots - half >= self.paper.low) & (spots + half <= self.paper.high)
        gaps = self._gaps_to_obstacles(spots, half, rivals)
        is_apart = (gaps[:, :, 0] > _WORD_SPACE) | (gaps[:, :, 1] > 0)
        to_ink = np.abs(spots[:, None] - self._ink_around(spots, half))
        is_off_ink = (to_ink > half + 0.5).any(axis=2)
        is_free = is_inside.all(axis=1) & is_apart.all(axis=1) & is_off_ink.all(axis=1)
        return is_free & self._are_clear_of_pictures(mark, spots, half)

    def _are_clear_of_pictures(self, mark: int, spots: np.ndarray, half: np.ndarray) -> np.ndarray:
        """Whether a name at each spot is clearly nearer to its mark than to any other picture."""
        pictures = np.flatnonzero(self.is_picture)
        marks = np.append(mark, pictures[pictures != mark])
        gaps = _gaps(spots, half, self.centres[marks], self.halves[marks])
        distances = np.linalg.norm(gaps.clip(0), axis=2)
        return (distances[:, 1:] > distances[:, :1] + _CLEARLY_FOR_PICTURES).all(axis=1)

    def _is_clear(self, path: np.ndarray, rivals: np.ndarray) -> bool:
        """Whether a leader along these points keeps off every mark, name and other line."""
        gaps = self._gaps_to_obstacles(path, np.zeros(2), rivals)
        if (gaps < 0.3).all(axis=2).any():
            return False
        to_ink = np.abs(path[:, None] - self._ink_around(path, margin=2))
        return not (to_ink < _CLEARANCE).all(axis=2).any()


def _other_dots(avoid: np.ndarray | None, points: np.ndarray) -> np.ndarray:
    """A dot that is both named and to be avoided must not be its own rival."""
    if avoid is None:
        return np.empty((0, 2))
    dots = avoid[np.isfinite(avoid).all(axis=1)]
    # As complex numbers, whole points can be looked up.
    is_named = np.isin(dots @ [1, 1j], points @ [1, 1j])
    return dots[~is_named]


def _gaps(
    spots: np.ndarray, half: np.ndarray, centres: np.ndarray, halves: np.ndarray
) -> np.ndarray:
    """(spots, others, 2) gaps between boxes along each axis, negative where they overlap on it."""
    return np.abs(spots[:, None] - centres) - halves - half


def _along(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """(lines, steps, 2) points, about two units apart on the longest line."""
    longest = np.linalg.norm(ends - starts, axis=1).max(initial=0)
    steps = np.linspace(0, 1, int(longest / 2) + 3)
    return starts[:, None] + steps[:, None] * (ends - starts)[:, None]


def _along_one(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    return _along(start[None], end[None]).reshape(-1, 2)
