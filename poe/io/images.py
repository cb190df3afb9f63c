"""Thumbnails, matched to items by file name."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from poe.answers.naming import key
from poe.io.sources import opening
from poe.support.checks import DataWarning, counted, listing


def read_thumbnails(images: Any, items: np.ndarray, size: int = 96) -> dict[int, Image.Image]:
    """By position in ``items``, from a folder of files named for them or a mapping from item to image or path."""
    if isinstance(images, Mapping):
        named = {key(name): image for name, image in images.items()}
    elif Path(images).is_dir():
        files = [
            path for path in sorted(Path(images).iterdir()) if path.suffix.lower() in Image.registered_extensions()
        ]
        named = {key(name): path for path in files for name in (path.stem, path.name)}
    else:
        raise ValueError(f"There is no folder of images called {images}.")
    found = {place: named.get(key(item), named.get(key(item).rpartition("/")[2])) for place, item in enumerate(items)}
    lacking = [items[place] for place, image in found.items() if image is None]
    if len(lacking) == len(items):
        raise ValueError(f"No image is named for an item. Expected a file such as {key(items[0])}.png.")
    if lacking:
        warnings.warn(f"No image for {counted(lacking, 'item')}: {listing(lacking)}.", DataWarning, stacklevel=2)
    return {place: _thumbnail(image, size) for place, image in found.items() if image is not None}


def _thumbnail(image: Any, size: int) -> Image.Image:
    with opening(str(image)):
        picture = ImageOps.exif_transpose(image if isinstance(image, Image.Image) else Image.open(image))
        picture.thumbnail((size, size))
        return picture.convert("RGBA")
