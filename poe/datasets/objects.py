"""A simulated study of gloss, modelled on the rabbit study of McFee and Lanckriet.

That is experiment 1 of their paper of 2009.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from poe.datasets.simulation import Sample, simulate_answers


class _Lamp(NamedTuple):
    direction: tuple[float, float, float]
    power: float


_LAMPS = (
    _Lamp((-0.5, 0.6, 0.62), power=1.0),
    _Lamp((0.75, 0.2, 0.63), power=0.45),
    _Lamp((0.1, -0.8, 0.59), power=0.2),
)
_TOWARDS_VIEWER = (0, 0, 1)
_BLUE = np.array([0.45, 0.75, 1.0])
_GAMMA = 2.2
_SIDE = 64  # Of a picture, in pixels. It is drawn twice as large, so that its edge is smooth.


def simulate_objects(random_state: Any = 0) -> Sample:
    """Simulate a study of 55 glossy objects, with 13,049 noisy answers.

    Parameters
    ----------
    random_state : int or None

    Returns
    -------
    Sample
        The objects have 11 levels of highlight sharpness and 5 levels of lightness. Each has a
        picture.

    Examples
    --------
    >>> simulate_objects().answers
    <Comparisons: 13,049 rows on 55 items>
    """
    names = [f"gloss{number:02}-{letter}" for number in range(1, 12) for letter in "abcde"]
    items = pd.Index(names, name="item")
    sharpness = np.repeat(np.arange(11) / 10, 5)
    lightness = np.tile(np.arange(5) / 4, 11)
    # As in people, equal physical steps are not seen as equal.
    truth = pd.DataFrame({"sharpness": sharpness**0.85, "lightness": 0.55 * lightness**0.9}, items)
    answers = simulate_answers(truth, 13_049, noise=0.09, n_raters=75, random_state=random_state)
    images = {item: _render(sharpness[row], lightness[row]) for row, item in enumerate(items)}
    return Sample(answers, truth, images=images)


def _render(sharpness: float, lightness: float) -> Image.Image:
    """A lumpy ball under three lamps, with Blinn-Phong shading."""
    y, x = np.mgrid[1 : -1 : 2j * _SIDE, -1 : 1 : 2j * _SIDE]
    outline = 0.88 + 0.06 * np.cos(5 * np.arctan2(y, x) + 1)
    is_inside = x**2 + y**2 < outline**2
    normals = _normals(x, y)

    shininess = 5 * 60**sharpness
    gloss = 0.08 + 1.2 * sharpness**2
    albedo = 0.03 + 0.6 * lightness**1.6
    colour = np.zeros((*x.shape, 3))
    for lamp in _LAMPS:
        halfway = np.add(lamp.direction, _TOWARDS_VIEWER)
        alignment = (normals @ halfway / np.linalg.norm(halfway)).clip(0)
        highlight = alignment**shininess * gloss
        lighting = (normals @ lamp.direction).clip(0)
        body = lighting[..., None] * albedo * _BLUE
        colour += lamp.power * (body + highlight[..., None])

    rgba = np.dstack([colour.clip(0, 1) ** (1 / _GAMMA), is_inside])
    rgba[~is_inside] = 0
    large = Image.fromarray((255 * rgba).astype(np.uint8))
    return large.resize((_SIDE, _SIDE), Image.Resampling.LANCZOS)


def _normals(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The unit vector that stands on the ball's surface, at each pixel."""
    dome = np.sqrt((1 - (x**2 + y**2) / 0.92).clip(0))
    lumps = 0.035 * np.sin(6 * x + 1) * np.sin(5 * y)
    down, across = np.gradient(dome + lumps, 1 / _SIDE)
    normals = np.stack([-across, down, np.ones_like(x)], axis=-1)
    return normals / np.linalg.norm(normals, axis=-1, keepdims=True)
