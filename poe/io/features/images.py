"""Pictures, read as they are meant to be seen."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from poe.io.features.folders import by_position
from poe.support.checks import warn

# The value of white in fractions, and in 8, 10, 12 and 16 bits.
_WHITES = (1, 255, 1023, 4095, 65535)
# Filtering leaves fractions a little beyond black and white.
_OVERSHOOT = 0.1
# In pixels. The square around a panorama would otherwise take gigabytes.
_LARGEST_SQUARE = 2048


def read_thumbnails(images: Any, items: np.ndarray) -> dict[int, Image.Image]:
    """Small pictures, by position in ``items``.

    ``images`` is a folder of files named for the items, or a mapping from item to image or path.
    """
    size = 192 if len(items) <= 150 else 96  # Few pictures are drawn large.
    pictures = by_position("images", images, items)
    return {position: _thumbnail(picture, size) for position, picture in pictures.items()}


def upright(picture: Any) -> Image.Image:
    """A file or PIL image as it is meant to be seen, in RGBA."""
    try:
        if isinstance(picture, Image.Image):
            return _as_rgba(picture, folder=None)
        with Image.open(picture) as opened:
            return _as_rgba(opened, folder=_folder_of(picture))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        cause = str(error).rstrip(".")
        raise ValueError(
            f"{picture} could not be read as a picture: {cause}. Export it again."
        ) from error


def on_white(picture: Any) -> Image.Image:
    """In RGB, with white behind anything transparent, as on a page."""
    rgba = upright(picture)
    page = Image.new("RGBA", rgba.size, "white")
    return Image.alpha_composite(page, rgba).convert("RGB")


def in_square(picture: Image.Image, share_kept: float) -> Image.Image:
    """On a white square, of which a model keeps only the middle: this share of each side.

    A square picture is left for the model to crop as it was trained to. The margin grows with the
    picture's elongation until nothing is lost, so that a nearly square picture gets nearly the
    vector of a square one.
    """
    if picture.width == picture.height:
        return picture
    length = max(picture.size)
    elongation = length / min(picture.size)
    side = round(length * min(1 / share_kept, elongation))
    if side > _LARGEST_SQUARE:
        size = [max(round(_LARGEST_SQUARE * pixels / side), 1) for pixels in picture.size]
        picture = picture.resize(size)
        side = _LARGEST_SQUARE
    square = Image.new("RGB", (side, side), "white")
    square.paste(picture, ((side - picture.width) // 2, (side - picture.height) // 2))
    return square


def _folder_of(file: Any) -> Path | None:
    """An open file, which Pillow also reads, has none."""
    return Path(file).parent if isinstance(file, str | os.PathLike) else None


def _as_rgba(picture: Image.Image, folder: Path | None) -> Image.Image:
    """``folder`` is where it came from, for a warning."""
    turned = ImageOps.exif_transpose(picture)
    if turned.mode.startswith(("I", "F")):  # Converting would clip these at 255.
        values = np.asarray(turned, dtype=float)
        black, white = _black_and_white(values, turned.mode, folder)
        shades = 255 * (values - black) / (white - black)
        turned = Image.fromarray(shades.round().clip(0, 255).astype(np.uint8))
    return turned.convert("RGBA")


def _black_and_white(values: np.ndarray, mode: str, folder: Path | None) -> tuple[float, float]:
    """The values that stand for them.

    A deep picture does not say, so they are those of the least depth that fits.
    """
    if not np.isfinite(values).all():
        raise ValueError("some of its values are not finite numbers")
    low = float(values.min())
    high = float(values.max())
    reach = 1 + _OVERSHOOT if mode == "F" else 1.0
    white = next((white for white in _WHITES if high <= reach * white), np.inf)

    is_negative = low < -_OVERSHOOT * max(high, 1)
    would_be_dark = reach < high < white / 16
    if is_negative or would_be_dark:
        _warn_of_range(folder, "each was stretched over its own range")
        return min(low, 0), max(high, 0)
    usual_whites = (65535,) if mode.startswith("I;16") else (1, 255, 65535)
    if high > 0 and white not in usual_whites:
        _warn_of_range(folder, f"{white:,} was taken for white")
    return 0, white


def _warn_of_range(folder: Path | None, guess: str) -> None:
    where = "" if folder is None else f" in {folder}"
    warn(
        f"Some pictures{where} do not use the usual range of values, so {guess}. "
        "If their brightness matters, export them all with 8 bits."
    )


def _thumbnail(image: Any, size: int) -> Image.Image:
    picture = upright(image)
    picture.thumbnail((size, size))
    return picture
