"""Write names beside points, so that no name can be taken for another point's.

A name stands next to its point only if that point is clearly the nearest to it. Otherwise a leader line joins the two.
Lengths here are in typographic points. report/layout.js keeps the same rules on the page.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from poe.report.plots.canvas import MUTED, Page
from poe.report.plots.names import naming_order

# Where a name may go, best first: beside its point, and then ever farther along these directions.
_BESIDE = np.array(
    [(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, -1), (1, -1), (-1, 1)], dtype=float
)
_TURNS = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_DIRECTIONS = np.column_stack([np.cos(_TURNS), np.sin(_TURNS)]).round(6)
_LEADER_LENGTHS = (0.9, 1.7, 2.7, 4.0)  # In heights of the text.
_GAP, _CLEARLY, _CLEARANCE = (
    1.2,
    3.0,
    1.2,
)  # To a name's own mark; by which others are farther; around a leader.
_WORD_SPACE = 2.0  # So that two names on a line do not read as one.
_CROWD, _MOST_IN_CROWD, _MOST_TRIED = 600, 70, 700
_PATIENCE = 60  # After so many names in a row have found no room, the rest will not either.
DOT = 2.2  # The usual radius.


class Labeller:
    """For the marks at ``points``, which are dots unless ``halves`` gives half of each one's width and height.

    ``avoid`` holds other dots, which names must neither cover nor seem to belong to. ``lines`` holds the (n, 2, 2)
    ends of lines that they must not cover.
    """

    def __init__(
        self,
        ax: Axes,
        points: np.ndarray,
        *,
        halves: np.ndarray | float = DOT,
        avoid: np.ndarray | None = None,
        lines: np.ndarray | None = None,
    ) -> None:
        self.ax, self.points, self.page = ax, points, Page(ax)
        others = np.empty((0, 2)) if avoid is None else avoid[np.isfinite(avoid).all(axis=1)]
        own = self.page.of(points)
        # A dot that is both named and to be avoided must not be its own rival.
        others = self.page.of(others[~np.isin(others @ [1, 1j], points @ [1, 1j])])
        self.centres = np.vstack([own, others])
        self.halves = np.vstack([np.broadcast_to(halves, own.shape), np.full(others.shape, DOT)])
        self.is_crowd = len(self.centres) > _CROWD  # A name then has to cover some dots.
        self.boxes = np.empty((0, 2, 2))  # The centre and half size of each name written.
        self.ink = (
            np.empty((0, 2))
            if lines is None
            else _along(*self.page.of(lines).swapaxes(0, 1)).reshape(-1, 2)
        )

    def write(
        self,
        names: Sequence[str],
        size: float,
        *,
        order: np.ndarray | None = None,
        colour: str = "black",
        muted: np.ndarray | None = None,
    ) -> int:
        """Write as many as fit, in this order, and return how many that is. Those under ``muted`` are grey italics."""
        order = naming_order(self.points) if order is None else order
        style: dict[str, Any] = {
            "size": size,
            "ha": "center",
            "va": "center",
            "parse_math": False,
            "in_layout": False,
        }
        if self.is_crowd:
            style["bbox"] = {"facecolor": "white", "edgecolor": "none", "alpha": 0.75, "pad": 0.5}
        # One text measures them all: outside pyplot, each text that is measured keeps a whole bitmap of the figure.
        ruler, leaders, count = self.ax.text(0, 0, "", **style), [], 0
        n_failed = 0  # In a row.
        for place in order[:_MOST_TRIED]:
            if (n_failed := n_failed + 1) > _PATIENCE:
                break
            ruler.set_text(names[place])
            half = np.divide(
                ruler.get_window_extent().size, 2 * self.page.pixels_per_point
            ) + np.array([0.9, 0.3])
            if (spot := self._beside(place, half) or self._on_leader(place, half, size)) is None:
                continue
            (centre, leader), n_failed = spot, 0
            is_muted = muted is not None and muted[place]
            look: dict[str, Any] = (
                {"color": MUTED, "style": "italic"} if is_muted else {"color": colour}
            )
            self.ax.annotate(
                names[place],
                self.points[place],
                self.page.to_data(centre),
                zorder=6,
                **style,
                **look,
            )
            self.boxes, count = np.concatenate([self.boxes, [[centre, half]]]), count + 1
            if leader is not None:
                leaders.append(self.page.to_data(leader))
                self.ink = np.vstack([self.ink, _along(leader[:1], leader[1:])[0]])
            if self.is_crowd and count == _MOST_IN_CROWD:
                break
        ruler.remove()
        lines = LineCollection(
            leaders, colors="#444" if colour == "black" else colour, lw=0.45, zorder=5
        )
        self.ax.add_collection(lines, autolim=False).set_gid("name-leaders")
        return count

    def _beside(self, place: int, half: np.ndarray) -> tuple[np.ndarray, None] | None:
        offsets = _BESIDE * (
            half + self.halves[place] + _GAP * (np.abs(_BESIDE).sum(axis=1, keepdims=True) == 1)
        )
        spots, rivals = (
            self.centres[place] + offsets,
            self._near(place, 3 * half[0] + self.halves[place, 0] + 20),
        )
        gaps = np.linalg.norm(
            _outside(spots, half, self.centres[rivals], self.halves[rivals]).clip(0), axis=2
        )
        to_rivals = np.linalg.norm(spots[:, None] - self.centres[rivals], axis=2)
        is_plain = (gaps > _GAP + _CLEARLY).all(axis=1) & (
            np.linalg.norm(offsets, axis=1) + 1 < to_rivals.T
        ).all(0)
        good = np.flatnonzero(is_plain & self._are_free(spots, half, rivals))
        return (spots[good[0]], None) if len(good) else None

    def _on_leader(
        self, place: int, half: np.ndarray, size: float
    ) -> tuple[np.ndarray, np.ndarray] | None:
        own, own_half = self.centres[place], self.halves[place]
        is_dot = own_half.max() <= 2 * DOT
        edge = (
            np.full(len(_DIRECTIONS), own_half[0])
            if is_dot
            else 1 / np.abs(_DIRECTIONS / own_half).max(axis=1)
        )
        starts = own + edge[:, None] * _DIRECTIONS
        # A name is held by the middle of the side that faces its point.
        is_sideways = np.abs(_DIRECTIONS[:, :1]) > 0.3
        held = np.sign(_DIRECTIONS) * np.where(is_sideways, [1, 0], [0, 1]) * half
        rivals = self._near(
            place, 2 * half[0] + own_half.max() * 1.5 + size * _LEADER_LENGTHS[-1] + 5
        )
        # A dot that touches this one cannot be avoided, and is as good as the same place.
        in_the_way = (
            rivals[np.linalg.norm(self.centres[rivals] - own, axis=1) > 2 * DOT]
            if is_dot
            else rivals
        )
        for length in _LEADER_LENGTHS:
            ends = starts + length * size * _DIRECTIONS
            for way in np.flatnonzero(self._are_free(ends + held, half, rivals)):
                if self._is_clear(_along(starts[[way]], ends[[way]])[0, 1:], in_the_way):
                    return ends[way] + held[way], np.array(
                        [own if is_dot else starts[way], ends[way]]
                    )
        return None

    def _near(self, place: int, reach: float) -> np.ndarray:
        is_near = (np.abs(self.centres - self.centres[place]) - self.halves < reach).all(axis=1)
        is_near[place] = False
        return np.flatnonzero(is_near)

    def _obstacles(self, rivals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The centres and half sizes of the names, and of the marks that may not be covered."""
        marks = rivals[self.halves[rivals].max(axis=1) > 2 * DOT] if self.is_crowd else rivals
        return np.vstack([self.boxes[:, 0], self.centres[marks]]), np.vstack(
            [self.boxes[:, 1], self.halves[marks]]
        )

    def _are_free(self, spots: np.ndarray, half: np.ndarray, rivals: np.ndarray) -> np.ndarray:
        inside = ((spots - half >= self.page.low) & (spots + half <= self.page.high)).all(axis=1)
        ink = self.ink[
            ((self.ink > spots.min(axis=0) - half) & (self.ink < spots.max(axis=0) + half)).all(
                axis=1
            )
        ]
        apart = _outside(spots, half, *self._obstacles(rivals))
        apart = (apart[:, :, 0] > _WORD_SPACE) | (apart[:, :, 1] > 0)
        return (
            inside
            & apart.all(axis=1)
            & (np.abs(spots[:, None] - ink) > half + 0.5).any(axis=2).all(axis=1)
        )

    def _is_clear(self, path: np.ndarray, rivals: np.ndarray) -> bool:
        """Whether a leader along these points keeps off every mark, name and other line."""
        crosses = (_outside(path, np.zeros(2), *self._obstacles(rivals)) < 0.3).all(axis=2).any()
        ink = self.ink[
            ((self.ink > path.min(axis=0) - 2) & (self.ink < path.max(axis=0) + 2)).all(axis=1)
        ]
        return not crosses and not (np.abs(path[:, None] - ink) < _CLEARANCE).all(axis=2).any()


def _outside(
    spots: np.ndarray, half: np.ndarray, centres: np.ndarray, halves: np.ndarray
) -> np.ndarray:
    """(spots, others, 2): the gap between two boxes along each axis, which is negative where they overlap on it."""
    return np.abs(spots[:, None] - centres) - halves - half


def _along(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """(lines, steps, 2) points, about two units apart on the longest line."""
    steps = np.linspace(0, 1, int(np.linalg.norm(ends - starts, axis=1).max(initial=0) / 2) + 3)
    return starts[:, None] + steps[:, None] * (ends - starts)[:, None]
