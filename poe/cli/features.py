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
            raise ValueError(
                f"--features takes NAME=FILE or NAME=FILE:KIND, with a new name each time, not {text!r}."
            )
        files[name] = (
            (Path(path) if path else None, kind)
            if colon and kind.isalnum()
            else (Path(place), "auto")
        )
    return files


def files_read(specifications: list[str] | None) -> list[Path]:
    """Every file that these features come from."""
    files = []
    for path in [path for path, _ in feature_files(specifications).values() if path]:
        files += inputs.stimuli(path) if _holds(path) else inputs.tables(path)
        if {".npy", ".npz", ".mat"} & {suffix.lower() for suffix in path.suffixes}:
            files.append(path.with_name("names.txt"))
    return files


def read_kernels(
    specifications: list[str] | None,
    encoders: list[str] | None,
    names: Path | None,
    items: Any,
    encoding: str | None = None,
) -> dict[str, Any]:
    """For a fit. ``items`` are the answers' names, to which those of pictures and sounds are matched."""
    files, kernels = feature_files(specifications), {}
    models = dict(text.partition("=")[::2] for text in encoders or [])
    if wrong := [name for name, model in models.items() if name not in files or not model]:
        raise ValueError(
            f"--encoder takes NAME=MODEL, with a NAME of --features, but got {wrong[0]!r}."
        )
    for name, (path, kind) in files.items():
        table = path and _read(
            path, name, {"model": models[name]} if name in models else {}, names, items, encoding
        )
        try:
            kernels[name] = poe.Kernel(table, kind)
        except ValueError as error:
            raise ValueError(f"{path or name}: " + str(error)) from None
        terminal.say(
            f"{path or name}: read as {repr(kernels[name]).strip('<>').replace('Kernel:', 'the kernel')}."
        )
    return kernels


def encoded_folders(specifications: list[str] | None, kernels: dict[str, Any]) -> dict[str, Path]:
    """By kind of input, the first folder that a kernel was made from."""
    files = reversed(feature_files(specifications).items())
    return {
        kernels[name].encoder["input"]: path
        for name, (path, _) in files
        if kernels[name].encoder and path and path.is_dir()
    }


def read_new(
    specifications: list[str] | None,
    fitted: Any,
    label: Path,
    names: Path | None,
    items: Any = None,
    encoding: str | None = None,
) -> dict[str, Any]:
    """Tables for a saved model, whose own encoders read any pictures, texts or sounds."""
    from poe.fitting.placing.views import Views
    from poe.study.methods import takes_features

    if not takes_features(fitted):
        raise ValueError(
            f"{label} was fitted without features, so it cannot place items by them. Fit with --features."
        )
    files = {name: path for name, (path, _) in feature_files(specifications).items() if path}
    views = Views(fitted.kernels)
    tables, known = {}, views.named_in(files)
    for name in [name for name in files if name in known]:
        encoder = views.leaves[name].encoder
        if not encoder and _holds(files[name]):
            what = "a folder" if files[name].is_dir() else "not one"
            raise ValueError(
                f"{label} was fitted on a table of {name!r}, and {files[name]} is {what}. Give a table."
            )
        if encoder and (holds := _holds(files[name], encoder["input"])) not in (
            None,
            encoder["input"],
        ):
            raise ValueError(
                f"{label} was fitted on {encoder['input']} as {name!r}, but {files[name]} holds {holds}."
            )
        tables[name] = _read(files[name], name, encoder or {}, names, items, encoding)
    return tables


def _holds(path: Path, expected: str | None = None) -> str | None:
    """Whether this holds "images", "text" or "audio", and not a table. In a mixed folder the ``expected`` wins."""
    from poe.io.features.folders import NOUNS, endings_of, files_of

    if not path.is_dir():
        is_file = path.is_file()
        return next(
            (
                kind
                for kind in ("images", "audio")
                if is_file and path.suffix.lower() in endings_of(kind)
            ),
            None,
        )
    results = {path / name for name in records.written_in(path)}
    has_table = any(file not in results for file in path.glob("*.csv"))
    counts = {kind: len(set(files_of(kind, path)) - results) for kind in NOUNS}
    # A stray picture or sound does not hide a table, and one text alone is a table.
    held = [kind for kind in NOUNS if counts[kind] > (1 if kind == "text" else 2 * has_table)]
    if expected in held:
        return expected
    return (
        "audio" if "audio" in held and counts["audio"] > counts[held[0]] else next(iter(held), None)
    )


def _read(
    path: Path,
    name: str,
    encoder: dict[str, str],
    names: Path | None,
    items: Any,
    encoding: str | None,
) -> Any:
    """``encoder`` is what is known of it: a saved model's whole record, only a model, or nothing."""
    from poe.io.features.descriptors import DESCRIPTORS
    from poe.io.features.folders import files_of

    chosen: dict[str, Any] = {"model": encoder["model"]} if "model" in encoder else {}
    view = encoder.get("model", name)  # A view of sounds that is called "pitch" needs no --encoder.
    holds = _holds(path, encoder.get("input", "audio" if view in DESCRIPTORS else None))
    if holds in ("images", "audio"):
        results = (
            records.written_in(path) if path.is_dir() else ()
        )  # An earlier map.png is not an item.
        files = (
            [file for file in files_of(holds, path) if file.name not in results]
            if results
            else path
        )
        if holds == "images":
            return poe.encode_images(files, items=items, **chosen)
        chosen |= {"model": view} if view in DESCRIPTORS else {}
        return poe.encode_audio(files, items=items, **chosen)
    if holds == "text" or (chosen and path.is_dir() and files_of("text", path)):
        return poe.encode_text(path, items=items, **chosen)
    if path.is_dir() and not any(
        each.is_file() for each in path.rglob("*.*") if each.name[0] != "."
    ):
        raise ValueError(f"{path} holds no pictures, texts, sounds or table of features.")
    table = poe.read_features(path, names=names, encoding=encoding)
    return poe.encode_text(table, **chosen) if chosen and table.ndim == 1 else table
