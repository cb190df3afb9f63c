"""Turn --features into tables and kernels."""

from pathlib import Path
from typing import Any

import poe
from poe.cli import inputs, records, terminal


def feature_files(specifications: list[str] | None) -> dict[str, tuple[Path | None, str]]:
    """By name, the file or folder and the kind of kernel."""
    files: dict[str, tuple[Path | None, str]] = {}
    for text in specifications or []:
        name, equals, place = text.partition("=")
        path, colon, kind = place.rpartition(":")
        if not (name and equals and place) or name in files:
            raise ValueError(f"--features takes NAME=FILE or NAME=FILE:KIND, with a new name each time, not {text!r}.")
        files[name] = (Path(path) if path else None, kind) if colon and kind.isalnum() else (Path(place), "auto")
    return files


def files_read(specifications: list[str] | None) -> list[Path]:
    """Every file that these features come from."""
    files = []
    for path in [path for path, _ in feature_files(specifications).values() if path]:
        files += inputs.stimuli(path) if _holds(path) else inputs.tables(path)
        if {".npy", ".mat"} & {suffix.lower() for suffix in path.suffixes}:
            files.append(path.with_name("names.txt"))
    return files


def read_kernels(
    specifications: list[str] | None,
    encoders: list[str] | None,
    names: Path | None,
    items: Any,
    encoding: str | None = None,
) -> dict[str, Any]:
    """For a fit. ``items`` are the answers' names, to which those of pictures are matched."""
    files, kernels = feature_files(specifications), {}
    models = dict(text.partition("=")[::2] for text in encoders or [])
    if wrong := [name for name, model in models.items() if name not in files or not model]:
        raise ValueError(f"--encoder takes NAME=MODEL, with a NAME of --features, but got {wrong[0]!r}.")
    for name, (path, kind) in files.items():
        table = path and _read(path, models.get(name), names, items, encoding)
        try:
            kernels[name] = poe.Kernel(table, kind)
        except ValueError as error:
            raise ValueError(f"{path or name}: " + str(error)) from None
        terminal.say(f"{path or name}: read as {repr(kernels[name]).strip('<>').replace('Kernel:', 'the kernel')}.")
    return kernels


def picture_folder(specifications: list[str] | None, kernels: dict[str, Any]) -> Path | None:
    """The first folder of pictures that a kernel was made from."""
    for name, (path, _) in feature_files(specifications).items():
        if kernels[name].encoder and kernels[name].encoder["input"] == "images" and path and path.is_dir():
            return path
    return None


def read_new(
    specifications: list[str] | None,
    fitted: Any,
    label: Path,
    names: Path | None,
    items: Any = None,
    encoding: str | None = None,
) -> dict[str, Any]:
    """Tables for a saved model, whose own encoders read any pictures or texts."""
    from poe.estimators.methods import takes_features
    from poe.estimators.views import Views

    if not takes_features(fitted):
        raise ValueError(f"{label} was fitted without features, so it cannot place items by them. Fit with --features.")
    files = {name: path for name, (path, _) in feature_files(specifications).items() if path}
    views = Views(fitted.kernels)
    tables, known = {}, views.named_in(files)
    for name in [name for name in files if name in known]:
        encoder = views.leaves[name].encoder
        if not encoder and _holds(files[name]):
            raise ValueError(f"{label} was fitted on a table of {name!r}, and {files[name]} is a folder. Give a table.")
        if encoder and _holds(files[name]) not in (None, encoder["input"]):
            raise ValueError(
                f"{label} was fitted on {encoder['input']} as {name!r}, but {files[name]} holds {_holds(files[name])}."
            )
        tables[name] = _read(files[name], encoder["model"] if encoder else None, names, items, encoding)
    return tables


def _holds(path: Path) -> str | None:
    """Whether this is a folder of "images" or of "text"."""
    from poe.features.encoders import text_files
    from poe.features.images import picture_files

    if not path.is_dir():
        return None
    results = {path / name for name in records.written_in(path)}
    has_table = any(file not in results for file in path.glob("*.csv"))
    if len(set(picture_files(path)) - results) > 2 * has_table:  # A stray picture does not hide a table.
        return "images"
    return "text" if len(text_files(path)) > 1 else None  # One alone is a table.


def _read(path: Path, model: str | None, names: Path | None, items: Any, encoding: str | None) -> Any:
    from poe.features.encoders import text_files
    from poe.features.images import picture_files

    chosen: dict[str, Any] = {"model": model} if model else {}
    if _holds(path) == "images":
        results = records.written_in(path)  # An earlier map.png is not an item.
        pictures = [file for file in picture_files(path) if file.name not in results] if results else path
        return poe.encode_images(pictures, items=items, **chosen)
    if path.is_file() and path in picture_files(path.parent):
        return poe.encode_images([path], items=items, **chosen)
    if _holds(path) == "text" or (model and path.is_dir() and text_files(path)):
        return poe.encode_text(path, items=items, **chosen)
    if path.is_dir() and not any(each.is_file() for each in path.rglob("*.*") if each.name[0] != "."):
        raise ValueError(f"{path} holds no pictures, texts or table of features.")
    table = poe.read_features(path, names=names, encoding=encoding)
    return poe.encode_text(table, **chosen) if model and table.ndim == 1 else table
