"""Pictures, texts and sounds as features. Each vector is cached by its input's content."""

import hashlib
import io
import logging
import os
import sqlite3
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import platformdirs
from PIL import Image

from poe.answers import naming
from poe.io.features.descriptors import DESCRIPTORS
from poe.io.features.folders import files_of, named_for
from poe.io.features.images import on_white
from poe.io.tables.sources import only_source
from poe.support.checks import counted, listing, require_choice, require_count, warn
from poe.support.files import PathLike

log = logging.getLogger(__name__)
IMAGE_MODEL, TEXT_MODEL = "facebook/dinov2-small", "sentence-transformers/all-MiniLM-L6-v2"
# A recipe is a way to prepare and pool. Any change to the vectors needs a new one, and saved models need the old ones.
RECIPE, FIRST_RECIPE = "0.3", "0.2"


def encode_images(
    pictures: Any,
    *,
    model: PathLike = IMAGE_MODEL,
    items: Any = None,
    batch_size: int = 32,
    device: str = "auto",
    cache: bool = True,
    recipe: str = RECIPE,
) -> pd.DataFrame:
    """Features of pictures, for :class:`poe.Kernel`. This needs the extra ``pretrained``.

    Parameters
    ----------
    pictures : folder, file, list of files, or mapping from item to file or PIL image
        A file's name without its ending is its item's name.
    model : name on huggingface.co, or folder
        A picture model that transformers loads from safetensors weights. No code of the model's own is run. One is
        refused if its pooling is unknown, or its vectors change with the batch or the run.
    items : names, optional
        Rename the pictures to match these, which may be spelt as "cat.png" or "stimuli/cat.png".
    batch_size : int
    device : str
        ``auto`` is a GPU where there is one.
    cache : bool
        Keep each vector on disk, in the folder ``POE_CACHE`` or the user's cache, so that no picture is encoded twice.
    recipe : str
        "0.2" gives the vectors of release 0.2, with their faults, for a model that was fitted to them.

    Returns
    -------
    DataFrame by item

    Examples
    --------
    >>> looks = encode_images("data/objects/images")  # doctest: +SKIP
    >>> looks.shape  # doctest: +SKIP
    (55, 384)
    """
    named = _named_files("images", pictures, "pictures", "pictures that Pillow opens")
    return _encode("images", _renamed(named, items), model, batch_size, device, cache, recipe)


def encode_audio(
    sounds: Any,
    *,
    model: PathLike = "timbre",
    items: Any = None,
    batch_size: int = 32,
    device: str = "auto",
    cache: bool = True,
    recipe: str = RECIPE,
) -> pd.DataFrame:
    """Features of sounds, for :class:`poe.Kernel`. This needs the extra ``audio``.

    Parameters
    ----------
    sounds : folder, file, list of files, or mapping from item to file
        WAV, AIFF, FLAC, OGG or MP3, at any rate, length and number of channels. A silent or damaged file is refused.
    model : "timbre", "pitch", "rhythm", name on huggingface.co, or folder
        The first three are built in, and need no torch or download. Their rows have unit length, so Euclidean and
        cosine distances rank alike. A pretrained model, such as Whisper or CLAP, also needs the extra ``pretrained``.
    items, batch_size, device, cache
        As for :func:`encode_images`.
    recipe : str
        Sounds have only one, "0.3".

    Returns
    -------
    DataFrame by item

    Examples
    --------
    >>> kernels = {  # doctest: +SKIP
    ...     view: poe.Kernel(encode_audio("sounds", model=view)) for view in ("timbre", "pitch", "rhythm")
    ... }
    >>> poe.MKPOE(kernels).fit(answers).kernel_weights_  # doctest: +SKIP
    """
    named = _named_files("audio", sounds, "sounds", "WAV, AIFF, FLAC, OGG or MP3 files")
    return _encode("audio", _renamed(named, items), model, batch_size, device, cache, recipe)


def encode_text(
    texts: Any,
    *,
    model: PathLike = TEXT_MODEL,
    items: Any = None,
    batch_size: int = 32,
    device: str = "auto",
    cache: bool = True,
    recipe: str = RECIPE,
) -> pd.DataFrame:
    """Features of texts, for :class:`poe.Kernel`. This needs the extra ``pretrained``.

    Parameters
    ----------
    texts : Series or mapping by item, folder of .txt files, or list
        In a list, each text is its own item's name, as when the items are words.
    model : name on huggingface.co, or folder
        A model made for sentence-transformers is run by that library, with its own pooling, length and default prompt.
        A text that is too long for the model is cut, with a warning.
    items, batch_size, device, cache, recipe
        As for :func:`encode_images`.

    Returns
    -------
    DataFrame by item

    Examples
    --------
    >>> encode_text({"abba": "A Swedish pop group", "nas": "A New York rapper"}).shape  # doctest: +SKIP
    (2, 384)
    """
    if isinstance(texts, str | os.PathLike):
        if not Path(texts).is_dir():
            raise ValueError(
                f"{texts} is not a folder. Open a table of item and text with poe.read_features first."
            )
        files = _by_name(files_of("text", texts), ".txt files", texts)
        named = {name: only_source(path).text() for name, path in files.items()}
    elif isinstance(texts, pd.DataFrame):
        raise ValueError(
            "Give the column that holds the texts, as a Series by item, rather than a whole DataFrame."
        )
    elif isinstance(texts, Mapping | pd.Series):
        naming.distinct(list(texts.keys()))
        named = dict(texts.items())
    else:
        named = {text: text for text in texts}
    if blank := [
        name for name, text in named.items() if not isinstance(text, str) or not text.strip()
    ]:
        raise ValueError(
            f"There is no text for {counted(blank, 'item')}: {listing(blank)}. Add one, or leave them out."
        )
    return _encode("text", _renamed(named, items), model, batch_size, device, cache, recipe)


@dataclass(frozen=True)
class _Descriptor:
    """A built-in view of sounds, with the members of a pretrained network."""

    name: str
    arithmetic = "numpy"

    @property
    def version(self) -> str:
        return self.name

    def __call__(self, sounds: list[Any]) -> np.ndarray:
        return np.array([DESCRIPTORS[self.name](sound) for sound in sounds], dtype=np.float32)


def _named_files(kind: str, source: Any, noun: str, readable: str) -> Mapping[Any, Any]:
    if isinstance(source, Mapping):
        return source
    if isinstance(source, str | os.PathLike) and Path(source).is_file():
        source = [source]
    named = _by_name(files_of(kind, source), noun, source)
    if isinstance(source, str | os.PathLike):
        used = set(named.values())
        if others := [
            path.name
            for path in sorted(Path(source).iterdir())
            if path not in used and path.name[0] != "."
        ]:
            warn(f"Not read from {source}, as they are not {readable}: {listing(others)}.")
    return named


def _by_name(files: list[Path], noun: str, source: Any) -> dict[Any, Path]:
    if not files:
        raise ValueError(f"There are no {noun} in {source}.")
    stems = pd.Index([naming.key(path.stem) for path in files])
    if stems.has_duplicates:
        twice = [path.name for path, again in zip(files, stems.duplicated(keep=False)) if again]
        raise ValueError(
            f"Some files differ only in their ending or folder, and so name one item: {listing(twice)}."
        )
    return {path.stem: path for path in files}


def _renamed(named: Mapping[Any, Any], items: Any) -> Mapping[Any, Any]:
    if items is None:
        return named
    own = {naming.key(name): name for name in named}
    spelt = {named_for(item, own): item for item in naming.distinct(items).tolist()}
    return {spelt.get(name, name): value for name, value in named.items()}


def _digest(kind: str, value: Any, recipe: str) -> bytes:
    """Of an input's content. A file is not held in memory."""
    if kind == "text":
        return hashlib.sha256(value.encode()).digest()
    if kind == "images" and isinstance(value, Image.Image):
        on_white(value, recipe).save(copy := io.BytesIO(), "bmp")
        return hashlib.sha256(copy.getvalue()).digest()
    if not isinstance(value, str | os.PathLike):
        raise ValueError(
            f"Expected the path of a file, but got a {type(value).__name__}. Write it to a file first."
        )
    if not Path(value).is_file():
        raise ValueError(f"There is no file called {value}.")
    with Path(value).open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _encoder(kind: str, model: PathLike, device: str, recipe: str) -> Any:
    if kind == "audio" and isinstance(model, str) and model in DESCRIPTORS:
        return _Descriptor(model)
    try:
        from poe.io.features.families import open_network
    except ImportError as error:
        needs = "Encoding pictures or text needs transformers and torch"
        if kind == "audio":
            needs = f"The model {str(model)!r} is none of {listing(DESCRIPTORS)}, so it needs transformers and torch"
        raise ImportError(f"{needs}. Run: pip install 'poe-embed[pretrained]'") from error
    return open_network(kind, model, device, recipe)


def _encode(
    kind: str,
    named: Mapping[Any, Any],
    model: PathLike,
    batch_size: int,
    device: str,
    cache: bool,
    recipe: str,
) -> pd.DataFrame:
    require_count("batch_size", batch_size)
    require_choice("recipe", recipe, (RECIPE,) if kind == "audio" else (RECIPE, FIRST_RECIPE))
    if not named:
        raise ValueError("There is nothing to encode: the input is empty.")
    items, encoder = naming.distinct(list(named)), _encoder(kind, model, device, recipe)
    prefix = f"{recipe} {kind} {encoder.version} {encoder.arithmetic} ".encode()
    keys = [
        hashlib.sha256(prefix + _digest(kind, value, recipe)).digest() for value in named.values()
    ]
    with closing(_open_cache(cache)) as store:
        query = "select vector from vectors where key = ?"
        vectors = {
            key: found[0] for key in keys if (found := store.execute(query, [key]).fetchone())
        }
        pending = list(
            {key: value for key, value in zip(keys, named.values()) if key not in vectors}.items()
        )
        for start in range(0, len(pending), batch_size):
            log.info("Encoding %s: %d of %d", kind, start, len(pending))
            batch = dict(pending[start : start + batch_size])
            fresh = {
                key: vector.tobytes() for key, vector in zip(batch, encoder(list(batch.values())))
            }
            with store:
                store.executemany("insert or replace into vectors values (?, ?)", fresh.items())
            vectors |= fresh
    if kind == "text" and (cut := items[encoder.are_too_long(list(named.values()))].tolist()):
        message = (
            f"Only the start of the text fits the model for {counted(cut, 'item')}: {listing(cut)}."
        )
        warn(message)
    frame = pd.DataFrame(
        [np.frombuffer(vectors[key], np.float32) for key in keys], pd.Index(items, name="item")
    )
    frame.attrs["encoder"] = {
        "input": kind,
        "model": encoder.name,
        "version": encoder.version,
        "recipe": recipe,
    }
    return frame


def _open_cache(on_disk: bool) -> sqlite3.Connection:
    path = Path(
        os.environ.get("POE_CACHE") or platformdirs.user_cache_dir("poe-embed"), "vectors.sqlite"
    )
    try:
        if on_disk:
            path.parent.mkdir(parents=True, exist_ok=True)
        store = sqlite3.connect(path if on_disk else ":memory:", timeout=60)
        store.execute("create table if not exists vectors (key blob primary key, vector blob)")
    except (OSError, sqlite3.Error) as error:
        warn(
            f"The cache {path} cannot be used ({error}), so everything is encoded afresh.",
            UserWarning,
        )
        return _open_cache(False)
    return store
