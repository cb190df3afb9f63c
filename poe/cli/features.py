"""Turn --features into tables and kernels."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import poe
from poe.cli import inputs, records, terminal

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from poe.fitting.fit import Fit
    from poe_kernels import Kernel

Table: TypeAlias = "pd.DataFrame | pd.Series"
Tables: TypeAlias = dict[str, Table]  # By view.

# These formats have no names for their rows, so a names.txt beside them is read too.
_ARRAY_ENDINGS = {".npy", ".npz", ".mat"}


class FeatureFile(NamedTuple):
    """What one --features names. The identity kernel needs no file."""

    path: Path | None
    kind: str


def feature_files(specifications: list[str] | None) -> dict[str, FeatureFile]:
    """By view, the file or folder and the kind of kernel."""
    files = {}
    for text in specifications or []:
        view, _, source = text.partition("=")
        if not view or not source or view in files:
            raise ValueError(
                "--features takes NAME=FILE or NAME=FILE:KIND, with a new name each time, "
                f"not {text!r}."
            )
        path, colon, kind = source.rpartition(":")
        if colon and kind.isalnum():
            files[view] = FeatureFile(Path(path) if path else None, kind)
        else:
            files[view] = FeatureFile(Path(source), "auto")
    return files


def files_read(specifications: list[str] | None) -> list[Path]:
    """Every file that these features come from."""
    files = []
    for path in _paths(specifications).values():
        files += inputs.stimuli(path) if _medium_of(path) else inputs.tables(path)
        if any(suffix.lower() in _ARRAY_ENDINGS for suffix in path.suffixes):
            files.append(path.with_name("names.txt"))
    return files


def require_devices(device: str, *settings: Mapping[str, Any]) -> None:
    """Encoding can take minutes, so first check --device, and any GPU that --set names."""
    from poe.compute.choosing import choose_device

    named = [str(changes.get("device")) for changes in settings]
    gpus = [name for name in named if name.startswith("cuda")]
    for name in [device, *gpus]:
        choose_device(name, is_large=False)


def read_kernels(
    specifications: list[str] | None,
    encoders: list[str] | None,
    names: Path | None,
    items: "np.ndarray",
    encoding: str | None = None,
) -> "dict[str, Kernel]":
    """For a fit. The names of pictures and sounds are matched to the answers' ``items``."""
    from poe.report.kernel_text import describe_kernel

    files = feature_files(specifications)
    chosen = _chosen_encoders(encoders or [], files)
    reader = _ViewReader(names, items, encoding)
    kernels = {}
    for view, (path, kind) in files.items():
        table = reader.read(path, view, chosen.get(view, {})) if path else None
        try:
            kernels[view] = poe.Kernel(table, kind)
        except ValueError as error:
            raise ValueError(f"{path or view}: " + str(error)) from None
        terminal.say(f"{path or view}: {describe_kernel(kernels[view])}.")
    return kernels


def encoded_folders(
    specifications: list[str] | None, kernels: "Mapping[str, Kernel]"
) -> dict[str, Path]:
    """By medium, the first folder that a kernel was made from."""
    folders: dict[str, Path] = {}
    for view, path in _paths(specifications).items():
        encoder = kernels[view].encoder
        if encoder and path.is_dir():
            folders.setdefault(encoder["input"], path)
    return folders


def read_new(
    specifications: list[str] | None,
    fit: "Fit",
    model_path: Path,
    names: Path | None,
    items: "np.ndarray | None" = None,
    encoding: str | None = None,
) -> Tables:
    """Tables for a saved model, whose own encoders read any pictures, texts or sounds."""
    from poe.fitting.placing.views import Views

    if not fit.kernels:
        raise ValueError(
            f"{model_path} was fitted without features, so it cannot place items by them. "
            "Fit with --features."
        )
    paths = _paths(specifications)
    views = Views(fit.kernels)
    known_views = views.named_in(paths)
    encoders = {view: views.leaves[view].encoder or {} for view in paths if view in known_views}

    # Encoding can take minutes, so every view is checked before any is read.
    for view, encoder in encoders.items():
        _require_same_medium(paths[view], view, encoder, model_path)
        if encoder and _medium_of(paths[view], encoder["input"]):
            _require_current(view, encoder)
    reader = _ViewReader(names, items, encoding)
    return {view: reader.read(paths[view], view, encoder) for view, encoder in encoders.items()}


def _paths(specifications: list[str] | None) -> dict[str, Path]:
    """By view, for those that have a file or folder."""
    return {view: file.path for view, file in feature_files(specifications).items() if file.path}


def _chosen_encoders(texts: list[str], files: dict[str, FeatureFile]) -> dict[str, dict[str, str]]:
    """By view, the model and any revision that --encoder gives."""
    encoders = {}
    for text in texts:
        view, _, model = text.partition("=")
        if view not in files or not model:
            raise ValueError(
                f"--encoder takes NAME=MODEL, with a NAME of --features, but got {view!r}."
            )
        name, _, revision = model.partition("@")
        if name and revision and not Path(model).is_dir():
            encoders[view] = {"model": name, "revision": revision}
        else:
            encoders[view] = {"model": model}
    return encoders


def _arguments_of(encoder: Mapping[str, str]) -> dict[str, Any]:
    from poe.fitting.placing.encoder_checks import arguments_of

    return arguments_of(encoder) if _is_from_a_fit(encoder) else dict(encoder)


def _is_from_a_fit(encoder: Mapping[str, str]) -> bool:
    return "version" in encoder  # --encoder gives only a model, and perhaps a revision.


def _require_same_medium(
    path: Path, view: str, encoder: Mapping[str, str], model_path: Path
) -> None:
    """A table will do for any view. Pictures, texts or sounds must be what the fit had."""
    expected = encoder.get("input")
    medium = _medium_of(path, expected)
    if medium in (None, expected):
        return
    if expected:
        raise ValueError(
            f"{model_path} was fitted on {expected} as {view!r}, but {path} holds {medium}."
        )
    what = "a folder" if path.is_dir() else "not one"
    raise ValueError(
        f"{model_path} was fitted on a table of {view!r}, and {path} is {what}. Give a table."
    )


def _require_current(view: str, encoder: Mapping[str, str]) -> None:
    """Refuse to encode for a model that was fitted to vectors which no encoder makes any more."""
    from poe.fitting.placing.encoder_checks import is_retired, must_fit_again

    if _is_from_a_fit(encoder) and is_retired(encoder):
        raise must_fit_again(view, encoder)


def _medium_of(path: Path, expected: str | None = None) -> str | None:
    """Whether this holds "images", "text" or "audio". For a table it is None."""
    from poe.io.features.folders import endings_of

    if path.is_dir():
        return _medium_of_folder(path, expected)
    for medium in ("images", "audio"):
        if path.is_file() and path.suffix.lower() in endings_of(medium):
            return medium
    return None


def _medium_of_folder(folder: Path, expected: str | None) -> str | None:
    """In a mixed folder, the ``expected`` medium wins."""
    from poe.io.features.folders import NOUNS, files_of

    results = {folder / name for name in records.written_in(folder)}
    has_table = any(file not in results for file in folder.glob("*.csv"))
    counts = {medium: len(set(files_of(medium, folder)) - results) for medium in NOUNS}

    # A stray picture or sound does not hide a table, and one text alone is a table.
    fewest = dict.fromkeys(NOUNS, 3 if has_table else 1)
    fewest["text"] = 2
    media = [medium for medium in NOUNS if counts[medium] >= fewest[medium]]
    if not media:
        return None
    if expected in media:
        return expected
    if "audio" in media and counts["audio"] > counts[media[0]]:
        return "audio"
    return media[0]


class _ViewReader(NamedTuple):
    """The options that hold for the files of every view."""

    names: Path | None
    items: "np.ndarray | None"
    encoding: str | None

    def read(self, path: Path, view: str, encoder: Mapping[str, str]) -> Table:
        """``encoder`` is a saved model's whole record of it, what --encoder gave, or empty."""
        from poe.io.features.descriptors import DESCRIPTORS
        from poe.io.features.folders import files_of

        chosen = _arguments_of(encoder)
        # A view of sounds that is called "pitch" needs no --encoder.
        sound_model = encoder.get("model", view)
        is_descriptor = sound_model in DESCRIPTORS
        expected = encoder.get("input", "audio" if is_descriptor else None)
        medium = _medium_of(path, expected)

        if medium == "images":
            return poe.encode_images(_without_results(path, medium), items=self.items, **chosen)
        if medium == "audio":
            if is_descriptor:
                chosen["model"] = sound_model
            return poe.encode_audio(_without_results(path, medium), items=self.items, **chosen)
        if medium == "text" or (chosen and path.is_dir() and files_of("text", path)):
            _require_current(view, encoder)
            return poe.encode_text(path, items=self.items, **chosen)

        if path.is_dir() and not _has_visible_file(path):
            raise ValueError(f"{path} holds no pictures, texts, sounds or table of features.")
        table = poe.read_features(path, names=self.names, encoding=self.encoding)
        is_texts = table.ndim == 1
        if chosen and is_texts:
            _require_current(view, encoder)
            return poe.encode_text(table, **chosen)
        return table


def _without_results(path: Path, medium: str) -> Path | list[Path]:
    """An earlier map.png in a folder of pictures is not an item."""
    from poe.io.features.folders import files_of

    results = records.written_in(path) if path.is_dir() else []
    if not results:
        return path
    return [file for file in files_of(medium, path) if file.name not in results]


def _has_visible_file(folder: Path) -> bool:
    return any(file.is_file() and not file.name.startswith(".") for file in folder.rglob("*.*"))
