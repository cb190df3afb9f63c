"""What the page's map is drawn from."""

import hashlib
import io
from typing import Any

import numpy as np
from PIL import Image

from poe.answers import naming
from poe.answers.coverage import appearances
from poe.fitting.accessors import map_of
from poe.fitting.map import Map
from poe.io.features.images import read_thumbnails
from poe.io.features.stimuli import Clips
from poe.report.html import data_address
from poe.report.plots import maps
from poe.report.plots.names import naming_order, short_names
from poe.study.findings import Findings
from poe.study.regions.regions import Regions
from poe.support.text import harmless

_MOST_ITEMS, _MOST_IMAGES, _NEIGHBOURS = 20_000, 3000, 10
_MOST_COORDINATES, _MOST_IN_REGIONS = (
    1_000_000,
    300_000,
)  # Numbers, which keep the page to some megabytes.


def map_data(
    findings: Findings, images: Any, labels: Any, image_scale: float, clips: Clips | None
) -> dict[str, Any]:
    model, regions = findings.model, findings.regions
    shown = np.unique(np.linspace(0, len(model.items_) - 1, _MOST_ITEMS).astype(int))
    items, points = model.items_[shown], model.embedding_[shown]
    counts = appearances(findings.used)[naming.find(items, findings.used.items)]
    digits = 4 - int(np.floor(np.log10(np.abs(points).max() or 1.0)))
    thumbnails = {} if images is None else read_thumbnails(images, items[:_MOST_IMAGES])
    neighbours, distances = _neighbours(map_of(model), shown)
    is_whole, thin = len(shown) == len(model.items_), set(findings.uncertain)
    classes = maps.colour_classes(maps.labels_or_groups(model, labels), items)
    sounds, sound_note = clips or ({}, "")
    return {
        "id": hashlib.sha256(points.tobytes()).hexdigest()[:16],
        "names": [str(item) for item in items],
        "labels": short_names(items),
        "order": naming_order(points[:, :2], counts).tolist(),
        "counts": counts.round(1).tolist(),
        "thin": [place for place, item in enumerate(items.tolist()) if item in thin],
        "total": len(model.items_),
        "hasAllPictures": images is None or len(items) <= _MOST_IMAGES,
        "axes": [
            {"title": title, "values": values.round(digits).tolist()}
            for title, values in zip(
                maps.axis_titles(model), points.T[: _MOST_COORDINATES // len(items)]
            )
        ],
        "classes": [
            {
                "name": name,
                "fullName": harmless(str(full)),
                "members": members.tolist(),
                "colour": colour,
            }
            for name, (full, (members, colour)) in zip(short_names(classes, 40), classes.items())
        ],
        "neighbours": [own[has].tolist() for own, has in zip(neighbours, np.isfinite(distances))],
        "distances": [own[np.isfinite(own)].tolist() for own in distances.round(digits + 1)],
        # Among a sample of the items, the nearest are not those that the support is about.
        "support": np.rint(100 * regions.supports(neighbours)).astype(int).tolist()
        if regions and is_whole
        else None,
        **_shapes(regions, shown, digits),
        "images": {place: _picture(image) for place, image in thumbnails.items()},
        "imageScale": image_scale,
        "sounds": {
            place: sounds[name]
            for place, name in enumerate(map(naming.key, items))
            if name in sounds
        },
        "soundNote": sound_note,
    }


def _picture(image: Image.Image) -> dict[str, Any]:
    image.save(file := io.BytesIO(), "webp")
    return {
        "source": data_address(file.getvalue(), "webp"),
        "shape": [side / max(image.size) for side in image.size],
    }


def _shapes(regions: Regions | None, shown: np.ndarray, digits: int) -> dict[str, Any]:
    """The lower triangle of each region's matrix, on as many of the leading axes as there is room for."""
    if regions is None:
        return {"shapes": None, "regionAxes": 0}
    width = min(regions.replicates.shape[2], int(np.sqrt(2 * _MOST_IN_REGIONS / len(shown))))
    rows, columns = np.tril_indices(width)
    shapes = regions.shapes(list(range(width)), min(width, 2))[shown][:, rows, columns]
    return {"shapes": shapes.astype(float).round(2 * digits - 2).tolist(), "regionAxes": width}


def _neighbours(fitted: Map, shown: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places among those shown of each one's nearest, in order, and their distances. NaN fills a short list."""
    count, places, gaps = min(_NEIGHBOURS, len(shown) - 1), [], []
    for some in np.array_split(np.arange(len(shown)), len(shown) // 200 + 1):
        distances = fitted.distances(shown[some], shown)
        distances[np.arange(len(some)), some] = np.nan  # It sorts last.
        nearest = distances.argpartition(count - 1, axis=1)[:, :count]
        places.append(
            np.take_along_axis(
                nearest, np.take_along_axis(distances, nearest, 1).argsort(axis=1), 1
            )
        )
        gaps.append(np.take_along_axis(distances, places[-1], 1))
    return np.vstack(places), np.vstack(gaps).astype(float)
