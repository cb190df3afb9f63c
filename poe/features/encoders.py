"""Pictures and texts as features, from a pretrained network."""

import hashlib
import io
import logging
import os
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import platformdirs
from PIL import Image

from poe.answers import naming
from poe.features.images import named_for, on_white, picture_files
from poe.support.checks import counted, listing, require_count, warn
from poe.support.files import PathLike
from poe.tables.sources import only_source

log = logging.getLogger(__name__)
IMAGE_MODEL, TEXT_MODEL = "facebook/dinov2-small", "sentence-transformers/all-MiniLM-L6-v2"
_RECIPE = 1  # Raise this when the preparation or the pooling changes, so that cached vectors are not reused.


def encode_images(
    pictures: Any,
    *,
    model: PathLike = IMAGE_MODEL,
    items: Any = None,
    batch_size: int = 32,
    device: str = "auto",
    cache: bool = True,
) -> pd.DataFrame:
    """Features of pictures, for :class:`poe.Kernel`. This needs the extra ``pretrained``.

    Parameters
    ----------
    pictures : folder, file, list of files, or mapping from item to file or PIL image
        A file's name without its ending is its item's name.
    model : name on huggingface.co, or folder
        Any picture model that transformers loads from safetensors weights. No code of the model's own is run.
    items : names, optional
        Rename the pictures to match these, which may be spelt as "cat.png" or "stimuli/cat.png".
    batch_size : int
    device : str
        ``auto`` is a GPU where there is one.
    cache : bool
        Keep each vector on disk, in the folder ``POE_CACHE`` or the user's cache, so that no picture is encoded twice.

    Returns
    -------
    DataFrame by item

    Examples
    --------
    >>> looks = encode_images("data/objects/images")  # doctest: +SKIP
    >>> looks.shape  # doctest: +SKIP
    (55, 384)
    """
    if isinstance(pictures, str | os.PathLike) and Path(pictures).is_file():
        pictures = [pictures]
    named = pictures if isinstance(pictures, Mapping) else _by_name(picture_files(pictures), "pictures", pictures)
    if isinstance(pictures, str | os.PathLike):
        used = set(named.values())
        if others := [
            path.name for path in sorted(Path(pictures).iterdir()) if path not in used and path.name[0] != "."
        ]:
            warn(f"Not read from {pictures}, as they are not pictures that Pillow opens: {listing(others)}.")

    return _encode("images", _renamed(named, items), _picture_bytes, on_white, model, batch_size, device, cache)


def encode_text(
    texts: Any,
    *,
    model: PathLike = TEXT_MODEL,
    items: Any = None,
    batch_size: int = 32,
    device: str = "auto",
    cache: bool = True,
) -> pd.DataFrame:
    """Features of texts, for :class:`poe.Kernel`. This needs the extra ``pretrained``.

    Parameters
    ----------
    texts : Series or mapping by item, folder of .txt files, or list
        In a list, each text is its own item's name, as when the items are words.
    model, items, batch_size, device, cache
        As for :func:`encode_images`. A text that is too long for the model is cut, with a warning.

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
            raise ValueError(f"{texts} is not a folder. Open a table of item and text with poe.read_features first.")
        named = {
            name: only_source(path).text() for name, path in _by_name(text_files(texts), ".txt files", texts).items()
        }
    elif isinstance(texts, pd.DataFrame):
        raise ValueError("Give the column that holds the texts, as a Series by item, rather than a whole DataFrame.")
    elif isinstance(texts, Mapping | pd.Series):
        naming.distinct(list(texts.keys()))
        named = dict(texts.items())
    else:
        named = {text: text for text in texts}
    if blank := [name for name, text in named.items() if not isinstance(text, str) or not text.strip()]:
        raise ValueError(
            f"There is no text for {counted(blank, 'item')}: {listing(blank)}. Add one, or leave them out."
        )
    return _encode("text", _renamed(named, items), str.encode, str.strip, model, batch_size, device, cache)


def text_files(folder: PathLike) -> list[Path]:
    """The visible .txt files in a folder."""
    return [path for path in sorted(Path(folder).iterdir()) if path.suffix.lower() == ".txt" and path.name[0] != "."]


def _by_name(files: list[Path], noun: str, source: Any) -> dict[Any, Path]:
    if not files:
        raise ValueError(f"There are no {noun} in {source}.")
    stems = pd.Index([naming.key(path.stem) for path in files])
    if stems.has_duplicates:
        twice = [path.name for path, again in zip(files, stems.duplicated(keep=False)) if again]
        raise ValueError(f"Some files differ only in their ending or folder, and so name one item: {listing(twice)}.")
    return {path.stem: path for path in files}


def _renamed(named: Mapping[Any, Any], items: Any) -> Mapping[Any, Any]:
    if items is None:
        return named
    own = {naming.key(name): name for name in named}
    spelt = {named_for(item, own): item for item in naming.distinct(items).tolist()}
    return {spelt.get(name, name): value for name, value in named.items()}


def _picture_bytes(picture: Any) -> bytes:
    if not isinstance(picture, Image.Image):
        return Path(picture).read_bytes()
    on_white(picture).save(file := io.BytesIO(), "bmp")
    return file.getvalue()


def _encode(
    kind: str,
    named: Mapping[Any, Any],
    as_bytes: Callable[[Any], bytes],
    prepare: Callable[[Any], Any],
    model: PathLike,
    batch_size: int,
    device: str,
    cache: bool,
) -> pd.DataFrame:
    require_count("batch_size", batch_size)
    if not named:
        raise ValueError("There is nothing to encode: the input is empty.")
    try:
        from poe.features.pretrained import Network
    except ImportError as error:
        raise ImportError(
            "Encoding pictures or text needs transformers and torch. Run: pip install 'poe-embed[pretrained]'"
        ) from error
    items, network = naming.distinct(list(named)), Network(kind, model, device)
    prefix = f"{_RECIPE} {kind} {network.version} ".encode()
    keys = [hashlib.sha256(prefix + as_bytes(value)).digest() for value in named.values()]
    with closing(_open_cache(cache)) as store:
        query = "select vector from vectors where key = ?"
        vectors = {key: found[0] for key in keys if (found := store.execute(query, [key]).fetchone())}
        pending = list({key: value for key, value in zip(keys, named.values()) if key not in vectors}.items())
        for start in range(0, len(pending), batch_size):
            log.info("Encoding %s: %d of %d", kind, start, len(pending))
            batch: Sequence[tuple[bytes, Any]] = pending[start : start + batch_size]
            encoded = network([prepare(value) for _, value in batch])
            fresh = {key: vector.tobytes() for (key, _), vector in zip(batch, encoded)}
            with store:
                store.executemany("insert or replace into vectors values (?, ?)", fresh.items())
            vectors |= fresh
    if kind == "text" and (cut := items[network.are_too_long(list(named.values()))].tolist()):
        message = f"Only the start of the text fits the model for {counted(cut, 'item')}: {listing(cut)}."
        warn(message)
    frame = pd.DataFrame([np.frombuffer(vectors[key], np.float32) for key in keys], pd.Index(items, name="item"))
    frame.attrs["encoder"] = {"input": kind, "model": network.name, "version": network.version}
    return frame


def _open_cache(on_disk: bool) -> sqlite3.Connection:
    path = Path(os.environ.get("POE_CACHE") or platformdirs.user_cache_dir("poe-embed"), "vectors.sqlite")
    try:
        if on_disk:
            path.parent.mkdir(parents=True, exist_ok=True)
        store = sqlite3.connect(path if on_disk else ":memory:", timeout=60)
        store.execute("create table if not exists vectors (key blob primary key, vector blob)")
    except (OSError, sqlite3.Error) as error:
        warn(f"The cache {path} cannot be used ({error}), so everything is encoded afresh.", UserWarning)
        return _open_cache(False)
    return store
