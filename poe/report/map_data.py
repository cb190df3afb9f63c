"""What the page's map is drawn from. The keys are the names that its scripts use."""

import hashlib
import io
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from poe.answers import naming
from poe.answers.coverage import appearances
from poe.fitting.map import Map
from poe.io.features.images import read_thumbnails
from poe.io.features.stimuli import Clips
from poe.report.html import data_address
from poe.report.plots import maps
from poe.report.plots.names import naming_order, short_names
from poe.study.findings import Findings
from poe.study.regions.regions import Regions
from poe.support.text import harmless

# These limits keep the page to some megabytes. The last two count numbers.
_MOST_ITEMS = 20_000
_MOST_IMAGES = 3000
_MOST_COORDINATES = 1_000_000
_MOST_IN_REGIONS = 300_000

_NEIGHBOURS = 10
_ITEMS_AT_ONCE = 200  # In the search for neighbours, to limit its memory.
_LONGEST_CLASS_NAME = 40


class Stimuli(NamedTuple):
    """What the page shows or plays for each item. The images and labels are as users give them."""

    images: Any
    labels: Any
    image_scale: float
    clips: Clips | None


class _Neighbours(NamedTuple):
    """For each item that is shown, its nearest among those, in order. NaN ends a short list."""

    positions: np.ndarray
    distances: np.ndarray


def map_data(findings: Findings, stimuli: Stimuli) -> dict[str, Any]:
    fit = findings.fit
    shown = np.unique(np.linspace(0, len(fit.items) - 1, _MOST_ITEMS).astype(int))
    items = fit.items[shown]
    points = fit.points[shown]
    counts = appearances(findings.used)[naming.find(items, findings.used.items)]
    digits = 4 - int(np.floor(np.log10(np.abs(points).max() or 1.0)))
    uncertain = set(findings.uncertain)
    has_pictures = stimuli.images is not None
    return {
        "id": hashlib.sha256(points.tobytes()).hexdigest()[:16],
        "names": [str(item) for item in items],
        "labels": short_names(items),
        "order": naming_order(points[:, :2], counts).tolist(),
        "counts": counts.round(1).tolist(),
        "thin": [position for position, item in enumerate(items.tolist()) if item in uncertain],
        "dropped": _dropped(findings),
        "total": len(fit.items),
        "axes": _axes(maps.axis_titles(findings.model), points, digits),
        "classes": _classes(maps.labels_or_groups(findings.model, stimuli.labels), items),
        "showsRegions": maps.has_room_for_regions(len(items), has_pictures),
        **_neighbour_lists(findings, shown, digits),
        **_shapes(findings.regions, shown, digits),
        **_pictures(stimuli, items),
        **_sounds(stimuli.clips, items),
    }


def _dropped(findings: Findings) -> list[dict[str, str]]:
    """The items that the input names and the map lacks, so that a search can say why."""
    entries = [
        {"name": str(item), "reason": reason}
        for reason, items in findings.used.dropped_items.items()
        for item in items
    ]
    return entries[:_MOST_ITEMS]


def _axes(titles: list[str], points: np.ndarray, digits: int) -> list[dict[str, Any]]:
    """As many of the leading axes as there is room for."""
    n_axes = _MOST_COORDINATES // len(points)
    return [
        {"title": title, "values": values.round(digits).tolist()}
        for title, values in zip(titles, points.T[:n_axes])
    ]


def _classes(labels: Any, items: np.ndarray) -> list[dict[str, Any]]:
    classes = maps.colour_classes(labels, items)
    entries = []
    for label, short_name in zip(classes, short_names(classes, _LONGEST_CLASS_NAME)):
        members, colour = classes[label]
        entries.append(
            {
                "name": short_name,
                "fullName": harmless(str(label)),
                "members": members.tolist(),
                "colour": colour,
            }
        )
    return entries


def _neighbour_lists(findings: Findings, shown: np.ndarray, digits: int) -> dict[str, Any]:
    # One more than is listed shows whether a list leaves any item out.
    nearest = _neighbours(findings.fit.map, shown, _NEIGHBOURS + 1)
    has_rivals = np.isfinite(nearest.distances[:, _NEIGHBOURS:]).any(axis=1)
    positions = nearest.positions[:, :_NEIGHBOURS]
    distances = nearest.distances[:, :_NEIGHBOURS].round(digits + 1)
    is_linked = np.isfinite(distances)

    support = None
    # Among a sample of the items, the nearest are not those that the support is about.
    if findings.regions and len(shown) == len(findings.fit.items) and has_rivals.any():
        percents = np.rint(100 * findings.regions.supports(positions)).astype(int).tolist()
        support = [row if is_open else None for row, is_open in zip(percents, has_rivals)]
    return {
        "neighbours": [row[mask].tolist() for row, mask in zip(positions, is_linked)],
        "distances": [row[mask].tolist() for row, mask in zip(distances, is_linked)],
        "support": support,
    }


def _neighbours(fitted: Map, shown: np.ndarray, most: int) -> _Neighbours:
    count = min(most, len(shown) - 1)
    positions = []
    nearest_distances = []
    for block in np.array_split(np.arange(len(shown)), len(shown) // _ITEMS_AT_ONCE + 1):
        distances = fitted.distances(shown[block], shown)
        distances[np.arange(len(block)), block] = np.nan  # An item itself then sorts last.
        nearest = distances.argpartition(count - 1, axis=1)[:, :count]
        order = np.take_along_axis(distances, nearest, axis=1).argsort(axis=1)
        nearest = np.take_along_axis(nearest, order, axis=1)
        positions.append(nearest)
        nearest_distances.append(np.take_along_axis(distances, nearest, axis=1))
    return _Neighbours(np.vstack(positions), np.vstack(nearest_distances).astype(float))


def _shapes(regions: Regions | None, shown: np.ndarray, digits: int) -> dict[str, Any]:
    """The lower triangle of each region's matrix, on as many leading axes as there is room for."""
    if regions is None:
        return {"shapes": None, "regionAxes": 0}
    width = min(regions.replicates.shape[2], int(np.sqrt(2 * _MOST_IN_REGIONS / len(shown))))
    rows, columns = np.tril_indices(width)
    shapes = regions.shapes(list(range(width)), min(width, 2))[shown][:, rows, columns]
    return {"shapes": shapes.astype(float).round(2 * digits - 2).tolist(), "regionAxes": width}


def _pictures(stimuli: Stimuli, items: np.ndarray) -> dict[str, Any]:
    has_images = stimuli.images is not None
    thumbnails = read_thumbnails(stimuli.images, items[:_MOST_IMAGES]) if has_images else {}
    return {
        "images": {position: _picture(image) for position, image in thumbnails.items()},
        "imageScale": stimuli.image_scale,
        "hasAllPictures": not has_images or len(items) <= _MOST_IMAGES,
    }


def _picture(image: Image.Image) -> dict[str, Any]:
    file = io.BytesIO()
    image.save(file, "webp")
    return {
        "source": data_address(file.getvalue(), "webp"),
        "shape": [side / max(image.size) for side in image.size],
    }


def _sounds(clips: Clips | None, items: np.ndarray) -> dict[str, Any]:
    if clips is None:
        return {"sounds": {}, "soundNote": ""}
    addresses, note = clips
    keys = map(naming.key, items)
    sounds = {position: addresses[key] for position, key in enumerate(keys) if key in addresses}
    return {"sounds": sounds, "soundNote": note}
