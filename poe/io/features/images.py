"""Pictures, read as they are meant to be seen."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from poe.io.features.folders import by_position
from poe.support.advice import worded
from poe.support.checks import refuse, warn

# The value of white in fractions, and in 8, 10, 12 and 16 bits.
_WHITES = (1, 255, 1023, 4095, 65535)
# Filtering leaves fractions a little beyond black and white.
_OVERSHOOT = 0.1
# In pixels. The square around a panorama would otherwise take gigabytes.
_LARGEST_SQUARE = 2048
_HOW_TO_CHOOSE = (
    "To choose the range, "
    + worded("give encode_images a value_range, or ", "")
    + "export the pictures with 8 bits."
)

# The values of black and white in deep pictures, which are grey ones of more than 8 bits. There is
# one range for those that hold each kind of number.
ValueRanges = Mapping[str, tuple[float, float]]
_NUMBERS = {"I": "integer", "F": "float"}  # By the first letter of Pillow's mode.


class Picture(NamedTuple):
    """A file or PIL image, with the ranges of the pictures that it is among."""

    source: Any
    ranges: ValueRanges


class _Extremes(NamedTuple):
    """The least and the greatest value in a deep picture."""

    picture: Any
    low: float
    high: float


def read_thumbnails(images: Any, items: np.ndarray) -> dict[int, Image.Image]:
    """Small pictures, by position in ``items``.

    ``images`` is a folder of files named for the items, or a mapping from item to image or path.
    """
    size = 192 if len(items) <= 150 else 96  # Few pictures are drawn large.
    pictures = by_position("images", images, items)
    ranges = value_ranges(pictures.values())
    return {position: _thumbnail(picture, ranges, size) for position, picture in pictures.items()}


def value_ranges(pictures: Iterable[Any], stated: Any = None) -> ValueRanges:
    """Those that are ``stated``, or else those of the least depth that holds all these pictures.

    A deep picture does not say what its white is. If each had its own, a dark one would be lit up.
    """
    given = _stated_ranges(stated)
    by_numbers: dict[str, list[_Extremes]] = {}
    for picture in pictures:
        with _opened(picture) as opened:
            if numbers := _numbers_in(opened):
                values = _values_of(opened)
                extremes = _Extremes(picture, float(values.min()), float(values.max()))
                by_numbers.setdefault(numbers, []).append(extremes)

    ranges = {}
    for numbers, group in sorted(by_numbers.items()):
        if numbers in given:
            _require_within(group, *given[numbers])
            ranges[numbers] = given[numbers]
        else:
            ranges[numbers] = _black_and_white(group, numbers)
    return ranges


def range_of(picture: Picture) -> tuple[float, float] | None:
    """That by which it is read, if it is deep."""
    if not picture.ranges:
        return None
    with _opened(picture.source) as opened:
        return picture.ranges.get(_numbers_in(opened))


def upright(picture: Any, ranges: ValueRanges) -> Image.Image:
    """A file or PIL image as it is meant to be seen, in RGBA."""
    with _opened(picture) as opened:
        turned = ImageOps.exif_transpose(opened)
        numbers = _numbers_in(turned)
        if numbers:  # Converting would clip these at 255.
            black, white = ranges[numbers]
            shades = 255 * (_values_of(turned) - black) / (white - black)
            turned = Image.fromarray(shades.round().clip(0, 255).astype(np.uint8))
        return turned.convert("RGBA")


def on_white(picture: Any, ranges: ValueRanges) -> Image.Image:
    """In RGB, with white behind anything transparent, as on a page."""
    rgba = upright(picture, ranges)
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


@contextmanager
def _opened(picture: Any) -> Iterator[Image.Image]:
    try:
        if isinstance(picture, Image.Image):
            yield picture
        else:
            with Image.open(picture) as opened:
                yield opened
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        cause = str(error).rstrip(".")
        raise ValueError(
            f"{picture} could not be read as a picture: {cause}. Export it again."
        ) from error


def _numbers_in(picture: Image.Image) -> str:
    """The kind of numbers in a deep picture, or "" for any other."""
    return _NUMBERS.get(picture.mode[0], "")


def _values_of(picture: Image.Image) -> np.ndarray:
    values = np.asarray(picture, dtype=float)
    if not np.isfinite(values).all():
        raise ValueError("some of its values are not finite numbers")
    return values


def _stated_ranges(stated: Any) -> ValueRanges:
    """From None, one pair for all deep pictures, or a mapping by their kind of numbers."""
    if stated is None:
        return {}
    kinds = _NUMBERS.values()
    pairs = stated if isinstance(stated, Mapping) else dict.fromkeys(kinds, stated)
    try:
        ranges = {kind: (float(black), float(white)) for kind, (black, white) in pairs.items()}
        is_valid = all(-np.inf < black < white < np.inf for black, white in ranges.values())
    except (TypeError, ValueError):
        is_valid = False
    if not is_valid or not set(pairs) <= set(kinds):
        refuse("value_range", stated, "the values of black and white, such as (0, 4095)")
    return ranges


def _require_within(group: list[_Extremes], black: float, white: float) -> None:
    margin = _OVERSHOOT * (white - black)
    for picture, low, high in group:
        if low < black - margin or high > white + margin:
            raise ValueError(
                f"{picture} has values from {low:,.8g} to {high:,.8g}, but "
                + worded("value_range runs", "the pictures of the fit ran")
                + f" from {black:,.8g} to {white:,.8g}. Export all the pictures with one range."
            )


def _require_visible(group: list[_Extremes], black: float, white: float) -> None:
    """A picture that would be all black was probably saved with another range than the rest."""
    darkest_shade = black + 1.5 * (white - black) / 255
    for picture, low, high in group:
        if low < high < darkest_shade:
            raise ValueError(
                f"{picture} has values up to {high:,.8g}, so it would be black among pictures "
                f"whose white is {white:,.8g}. " + _HOW_TO_CHOOSE
            )


def _black_and_white(group: list[_Extremes], numbers: str) -> tuple[float, float]:
    low = min(extremes.low for extremes in group)
    high = max(extremes.high for extremes in group)
    reach = 1 + _OVERSHOOT if numbers == "float" else 1.0
    depth = next((white for white in _WHITES if high <= reach * white), np.inf)
    is_negative = low < -_OVERSHOOT * max(high, 1)
    would_be_dark = reach < high < depth / 16
    if is_negative or would_be_dark:
        black = min(low, 0.0)
        white = max(high, 0.0)
    else:
        black = 0.0
        white = float(depth)
    _require_visible(group, black, white)

    usual_whites = (1, 255, 65535) if numbers == "float" else (65535,)
    if low < high and (black < 0 or white not in usual_whites):
        warn(
            f"In all the grey pictures of over 8 bits, {black:,.8g} was taken for black and "
            f"{white:,.8g} for white. " + _HOW_TO_CHOOSE
        )
    return black, white


def _thumbnail(image: Any, ranges: ValueRanges, size: int) -> Image.Image:
    picture = upright(image, ranges)
    picture.thumbnail((size, size))
    return picture
