"""Pictures, matched to items by file name."""

import os
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from poe.answers.naming import key
from poe.support.checks import counted, listing, warn

_DATA = ("HDF5", "BUFR", "GRIB", "MPEG")  # Pillow recognises these, but cannot draw them.


def read_thumbnails(images: Any, items: np.ndarray) -> dict[int, Image.Image]:
    """By position in ``items``, from a folder of files named for them or a mapping from item to image or path."""
    size = 192 if len(items) <= 150 else 96  # Few pictures are drawn large.
    if isinstance(images, Mapping):
        named = {key(name): image for name, image in images.items()}
    else:
        named = {key(name): path for path in picture_files(images) for name in (path.stem, path.name)}
        named |= _in_subfolders(images, items)
    found = {place: named_for(item, named) for place, item in enumerate(items)}
    lacking = [items[place] for place, image in found.items() if image is None]
    if len(lacking) == len(items):
        example = key(items[0]) + ".png" * (
            PurePosixPath(key(items[0])).suffix.lower() not in Image.registered_extensions()
        )
        raise ValueError(f"No image is named for an item. Expected a file such as {example}.")
    if lacking:
        warn(f"No image for {counted(lacking, 'item')}: {listing(lacking)}.")
    return {place: _thumbnail(image, size) for place, image in found.items() if image is not None}


def _in_subfolders(folder: Any, items: np.ndarray) -> dict[str, Path]:
    """For the items whose names are paths of pictures within the folder."""
    paths = {name: PurePosixPath(name.replace("\\", "/")) for name in map(key, items) if {"/", "\\"} & set(name)}
    if not paths or not isinstance(folder, str | os.PathLike):
        return {}
    within = {PurePosixPath(file.relative_to(folder).as_posix()): file for file in Path(folder).rglob("*")}
    endings = Image.registered_extensions()
    return {name: within[path] for name, path in paths.items() if path in within and path.suffix.lower() in endings}


def picture_files(source: Any) -> list[Path]:
    """The visible pictures in a folder, or the files in a list."""
    if not isinstance(source, str | os.PathLike):
        return list(map(Path, source))
    if not Path(source).is_dir():
        raise ValueError(f"There is no folder of images called {source}.")
    readable = {
        ending for ending, form in Image.registered_extensions().items() if form in Image.OPEN and form not in _DATA
    }
    return [path for path in sorted(Path(source).iterdir()) if path.suffix.lower() in readable and path.name[0] != "."]


def named_for(item: Any, named: Mapping[str, Any]) -> Any:
    """What is held under an item's name, or under that name without its folder, or without its ending too."""
    path = PurePosixPath(key(item).replace("\\", "/"))
    is_file = path.suffix.lower() in (*Image.registered_extensions(), ".txt")
    return next(
        (named[name] for name in (key(item), path.name, key(path.stem) if is_file else "") if name in named), None
    )


def upright(picture: Any) -> Image.Image:
    """A file or PIL image as it is meant to be seen, in RGBA."""
    try:
        with nullcontext(picture) if isinstance(picture, Image.Image) else Image.open(picture) as opened:
            turned = ImageOps.exif_transpose(opened)
            if turned.mode.startswith(("I", "F")):  # Converting would clip these at 255.
                values = np.asarray(turned, dtype=float)
                white = (
                    65535 if turned.mode.startswith("I;16") or values.max() > 255 else 255 if values.max() > 1 else 1
                )
                turned = Image.fromarray((255 * values / white).round().clip(0, 255).astype(np.uint8))
            return turned.convert("RGBA")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ValueError(
            f"{picture} could not be read as a picture: {str(error).rstrip('.')}. Export it again."
        ) from error


def on_white(picture: Any) -> Image.Image:
    """In RGB, with white behind anything transparent, as on a page."""
    rgba = upright(picture)
    return Image.alpha_composite(Image.new("RGBA", rgba.size, "white"), rgba).convert("RGB")


def _thumbnail(image: Any, size: int) -> Image.Image:
    picture = upright(image)
    picture.thumbnail((size, size))
    return picture
