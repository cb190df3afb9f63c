"""A simulated study of gloss, modelled on the rabbit study of McFee and Lanckriet (2009, experiment 1)."""

from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from poe.datasets.simulation import Sample, simulate_answers


def simulate_objects(random_state: Any = 0) -> Sample:
    """Simulate a study of 55 glossy objects, with 13,049 noisy answers.

    Parameters
    ----------
    random_state : int or None

    Returns
    -------
    Sample
        The objects have 11 levels of highlight sharpness and 5 levels of lightness. Each has a picture.

    Examples
    --------
    >>> simulate_objects().answers
    <Comparisons: 13,049 rows on 55 items>
    """
    sharpness, lightness = (
        grid.ravel() for grid in np.meshgrid(np.arange(11), np.arange(5), indexing="ij")
    )
    items = pd.Index(
        [f"gloss{sharp + 1:02}-{'abcde'[light]}" for sharp, light in zip(sharpness, lightness)],
        name="item",
    )
    # As in people, equal physical steps are not seen as equal.
    truth = pd.DataFrame(
        {"sharpness": (sharpness / 10) ** 0.85, "lightness": 0.55 * (lightness / 4) ** 0.9}, items
    )
    answers = simulate_answers(truth, 13_049, noise=0.09, n_raters=75, random_state=random_state)
    images = {
        item: _render(sharp / 10, light / 4)
        for item, sharp, light in zip(items, sharpness, lightness)
    }
    return Sample(answers, truth, images=images)


def _render(sharpness: float, lightness: float, size: int = 64) -> Image.Image:
    """A lumpy ball under three lamps, with Blinn-Phong shading."""
    y, x = np.mgrid[1 : -1 : 2j * size, -1 : 1 : 2j * size]
    inside = 1 - (x**2 + y**2) / (0.88 + 0.06 * np.cos(5 * np.arctan2(y, x) + 1)) ** 2
    height = np.sqrt((1 - (x**2 + y**2) / 0.92).clip(0)) + 0.035 * np.sin(6 * x + 1) * np.sin(5 * y)
    down, across = np.gradient(height, 1 / size)
    normal = np.stack([-across, down, np.ones_like(x)], axis=-1)
    normal /= np.linalg.norm(normal, axis=-1, keepdims=True)
    colour = np.zeros((*x.shape, 3))
    for *direction, power in [
        (-0.5, 0.6, 0.62, 1.0),
        (0.75, 0.2, 0.63, 0.45),
        (0.1, -0.8, 0.59, 0.2),
    ]:
        halfway = np.add(direction, [0, 0, 1])
        highlight = (normal @ halfway / np.linalg.norm(halfway)).clip(0) ** (5 * 60**sharpness) * (
            0.08 + 1.2 * sharpness**2
        )
        body = (
            (normal @ direction).clip(0)[..., None]
            * (0.03 + 0.6 * lightness**1.6)
            * np.array([0.45, 0.75, 1.0])
        )
        colour += power * (body + highlight[..., None])
    pixels = np.dstack([colour.clip(0, 1) ** (1 / 2.2), inside > 0]) * (inside > 0)[..., None]
    return Image.fromarray((255 * pixels).astype(np.uint8)).resize(
        (size, size), Image.Resampling.LANCZOS
    )
