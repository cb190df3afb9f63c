"""Pictures, read as they are meant to be seen."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from poe.io.features.folders import by_place
from poe.support.checks import warn

_WHITES = (1, 255, 1023, 4095, 65535)  # In fractions, and in 8, 10, 12 and 16 bits.
_OVERSHOOT = 0.1  # Filtering leaves fractions a little beyond black and white.


def read_thumbnails(images: Any, items: np.ndarray) -> dict[int, Image.Image]:
    """By position in ``items``, from a folder of files named for them or a mapping from item to image or path."""
    size = 192 if len(items) <= 150 else 96  # Few pictures are drawn large.
    return {
        place: _thumbnail(image, size) for place, image in by_place("images", images, items).items()
    }


def upright(picture: Any, recipe: str | None = None) -> Image.Image:
    """A file or PIL image as it is meant to be seen, in RGBA, or as an older ``recipe`` saw it."""
    try:
        with (
            nullcontext(picture)
            if isinstance(picture, Image.Image)
            else Image.open(picture) as opened
        ):
            turned = ImageOps.exif_transpose(opened)
            if turned.mode.startswith(("I", "F")):  # Converting would clip these at 255.
                values = np.asarray(turned, dtype=float)
                if recipe == "0.2":
                    is_deep = turned.mode.startswith("I;16") or values.max() > 255
                    black, white = 0.0, 65535.0 if is_deep else 255.0 if values.max() > 1 else 1.0
                else:
                    black, white = _black_and_white(values, turned.mode, picture)
                shades = 255 * (values - black) / (white - black)
                turned = Image.fromarray(shades.round().clip(0, 255).astype(np.uint8))
            return turned.convert("RGBA")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ValueError(
            f"{picture} could not be read as a picture: {str(error).rstrip('.')}. Export it again."
        ) from error


def on_white(picture: Any, recipe: str | None = None) -> Image.Image:
    """In RGB, with white behind anything transparent, as on a page."""
    rgba = upright(picture, recipe)
    return Image.alpha_composite(Image.new("RGBA", rgba.size, "white"), rgba).convert("RGB")


def in_square(picture: Image.Image, kept: float) -> Image.Image:
    """On a white square, of which a model keeps only the middle: the share ``kept`` of each side.

    A square picture is left for the model to crop as it was trained to. The margin grows with the picture's
    elongation until nothing is lost, so that a nearly square picture gets nearly the vector of a square one.
    """
    if picture.width == picture.height:
        return picture
    long, short = max(picture.size), min(picture.size)
    side = round(long * min(1 / kept, long / short))
    if side > 2048:  # The square around a panorama would take gigabytes.
        picture, side = (
            picture.resize([max(round(2048 * each / side), 1) for each in picture.size]),
            2048,
        )
    square = Image.new("RGB", (side, side), "white")
    square.paste(picture, ((side - picture.width) // 2, (side - picture.height) // 2))
    return square


def _black_and_white(values: np.ndarray, mode: str, picture: Any) -> tuple[float, float]:
    """The values that stand for them. A deep picture does not say, so they are those of the least depth that fits."""
    if not np.isfinite(values).all():
        raise ValueError("some of its values are not finite numbers")
    low, high = float(values.min()), float(values.max())
    reach = 1 + _OVERSHOOT * (mode == "F")
    white = next((white for white in _WHITES if high <= reach * white), np.inf)
    if low < -_OVERSHOOT * max(high, 1) or (high > reach and high < white / 16):
        black, white, reading = min(low, 0), max(high, 0), "each was stretched over its own range"
    elif high <= 0 or white in ((65535,) if mode.startswith("I;16") else (1, 255, 65535)):
        return 0, white
    else:
        black, reading = 0, f"{white:,} was taken for white"
    where = "" if isinstance(picture, Image.Image) else f" in {Path(picture).parent}"
    warn(
        f"Some pictures{where} do not use the usual range of values, so {reading}. "
        "If their brightness matters, export them all with 8 bits."
    )
    return black, white


def _thumbnail(image: Any, size: int) -> Image.Image:
    picture = upright(image)
    picture.thumbnail((size, size))
    return picture
