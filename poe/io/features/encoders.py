"""Pictures, texts and sounds as features. Each vector is cached by its input's content."""

import hashlib
import io
import logging
import os
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd
from PIL import Image

from poe.answers import naming
from poe.io.features.cache import VectorCache
from poe.io.features.descriptors import DESCRIPTORS, DescriptorEncoder
from poe.io.features.folders import files_of, is_hidden, named_for
from poe.io.features.images import on_white
from poe.io.tables.sources import only_source
from poe.support.checks import counted, listing, require_count, warn
from poe.support.files import PathLike

log = logging.getLogger(__name__)

IMAGE_MODEL = "facebook/dinov2-small"
TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
# An edition is a way to prepare the inputs and to pool the outputs. Any change to the vectors needs
# a new one, so that neither the cache nor a saved model mixes the vectors of two editions.
_EDITION = "0.3"


class _Encoder(Protocol):
    """A pretrained network, or a built-in view of sounds. See PretrainedEncoder for the members."""

    name: str
    version: str
    arithmetic: str

    def __call__(self, inputs: list[Any]) -> np.ndarray: ...

    def are_too_long(self, inputs: list[Any]) -> np.ndarray: ...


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
        A picture model that transformers loads from safetensors weights. No code of the model's own
        is run. One is refused if its pooling is unknown, or if its vectors change with the batch or
        the run.
    items : names, optional
        Rename the pictures to match these, which may be spelt as "cat.png" or "stimuli/cat.png".
    batch_size : int
    device : str
        ``auto`` is a GPU where there is one.
    cache : bool
        Keep each vector on disk, in the folder ``POE_CACHE`` or the user's cache, so that no
        picture is encoded twice.

    Returns
    -------
    DataFrame by item

    Examples
    --------
    >>> looks = encode_images("data/objects/images")  # doctest: +SKIP
    >>> looks.shape  # doctest: +SKIP
    (55, 384)
    """
    files = _files_by_item(
        "images", pictures, noun="pictures", readable="pictures that Pillow opens"
    )
    inputs = _renamed(files, items)
    return _encode("images", inputs, model, batch_size=batch_size, device=device, cache=cache)


def encode_audio(
    sounds: Any,
    *,
    model: PathLike = "timbre",
    items: Any = None,
    batch_size: int = 32,
    device: str = "auto",
    cache: bool = True,
) -> pd.DataFrame:
    """Features of sounds, for :class:`poe.Kernel`. This needs the extra ``audio``.

    Parameters
    ----------
    sounds : folder, file, list of files, or mapping from item to file
        WAV, AIFF, FLAC, OGG or MP3, at any rate, length and number of channels. A silent or damaged
        file is refused.
    model : "timbre", "pitch", "rhythm", name on huggingface.co, or folder
        The first three are built in, and need no torch or download. Their rows have unit length, so
        Euclidean and cosine distances rank alike. A pretrained model, such as Whisper or CLAP, also
        needs the extra ``pretrained``.
    items, batch_size, device, cache
        As for :func:`encode_images`.

    Returns
    -------
    DataFrame by item

    Examples
    --------
    >>> kernels = {  # doctest: +SKIP
    ...     view: poe.Kernel(encode_audio("sounds", model=view))
    ...     for view in ("timbre", "pitch", "rhythm")
    ... }
    >>> poe.MKPOE(kernels).fit(answers).kernel_weights_  # doctest: +SKIP
    """
    files = _files_by_item(
        "audio", sounds, noun="sounds", readable="WAV, AIFF, FLAC, OGG or MP3 files"
    )
    inputs = _renamed(files, items)
    return _encode("audio", inputs, model, batch_size=batch_size, device=device, cache=cache)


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
    model : name on huggingface.co, or folder
        A model made for sentence-transformers is run by that library, with its own pooling, length
        and default prompt. A text that is too long for the model is cut, with a warning.
    items, batch_size, device, cache
        As for :func:`encode_images`.

    Returns
    -------
    DataFrame by item

    Examples
    --------
    >>> texts = {"abba": "A Swedish pop group", "nas": "A New York rapper"}
    >>> encode_text(texts).shape  # doctest: +SKIP
    (2, 384)
    """
    by_item = _texts_by_item(texts)
    blank = [item for item, text in by_item.items() if not (isinstance(text, str) and text.strip())]
    if blank:
        raise ValueError(
            f"There is no text for {counted(blank, 'item')}: {listing(blank)}. "
            "Add one, or leave them out."
        )
    inputs = _renamed(by_item, items)
    return _encode("text", inputs, model, batch_size=batch_size, device=device, cache=cache)


def _texts_by_item(texts: Any) -> dict[Any, Any]:
    if isinstance(texts, str | os.PathLike):
        if not Path(texts).is_dir():
            raise ValueError(
                f"{texts} is not a folder. "
                "Open a table of item and text with poe.read_features first."
            )
        files = _by_stem(files_of("text", texts), ".txt files", texts)
        return {item: only_source(path).text() for item, path in files.items()}
    if isinstance(texts, pd.DataFrame):
        raise ValueError(
            "Give the column that holds the texts, as a Series by item, "
            "rather than a whole DataFrame."
        )
    if isinstance(texts, Mapping | pd.Series):
        naming.distinct(list(texts.keys()))  # A dict would hide a name that comes twice.
        return dict(texts.items())
    return {text: text for text in texts}


def _files_by_item(kind: str, source: Any, *, noun: str, readable: str) -> Mapping[Any, Any]:
    if isinstance(source, Mapping):
        return source
    if isinstance(source, str | os.PathLike) and Path(source).is_file():
        source = [source]
    files = _by_stem(files_of(kind, source), noun, source)
    if isinstance(source, str | os.PathLike):
        unread = set(Path(source).iterdir()) - set(files.values())
        names = [path.name for path in sorted(unread) if not is_hidden(path)]
        if names:
            warn(f"Not read from {source}, as they are not {readable}: {listing(names)}.")
    return files


def _by_stem(files: list[Path], noun: str, source: Any) -> dict[str, Path]:
    if not files:
        raise ValueError(f"There are no {noun} in {source}.")
    stems = pd.Index([naming.key(path.stem) for path in files])
    if stems.has_duplicates:
        clashing = [files[row].name for row in np.flatnonzero(stems.duplicated(keep=False))]
        raise ValueError(
            "Some files differ only in their ending or folder, "
            f"and so name one item: {listing(clashing)}."
        )
    return {path.stem: path for path in files}


def _renamed(inputs: Mapping[Any, Any], items: Any) -> Mapping[Any, Any]:
    """The same inputs, each under the spelling that ``items`` has for it, if any."""
    if items is None:
        return inputs
    names = {naming.key(name): name for name in inputs}
    spellings = {named_for(item, names): item for item in naming.distinct(items).tolist()}
    return {spellings.get(name, name): content for name, content in inputs.items()}


def _encode(
    kind: str,
    inputs: Mapping[Any, Any],
    model: PathLike,
    *,
    batch_size: int,
    device: str,
    cache: bool,
) -> pd.DataFrame:
    require_count("batch_size", batch_size)
    if not inputs:
        raise ValueError("There is nothing to encode: the input is empty.")
    items = naming.distinct(list(inputs))
    contents = list(inputs.values())
    encoder = _open_encoder(kind, model, device)
    vectors = _vectors(kind, contents, encoder, batch_size=batch_size, cache=cache)

    cut = items[encoder.are_too_long(contents)].tolist()
    if cut:
        warn(
            f"Only the start of the text fits the model for {counted(cut, 'item')}: {listing(cut)}."
        )
    frame = pd.DataFrame(vectors, pd.Index(items, name="item"))
    frame.attrs["encoder"] = {
        "input": kind,
        "model": encoder.name,
        "version": encoder.version,
        "recipe": _EDITION,  # Saved models hold the edition under this key.
    }
    return frame


def _open_encoder(kind: str, model: PathLike, device: str) -> _Encoder:
    if kind == "audio" and isinstance(model, str) and model in DESCRIPTORS:
        return DescriptorEncoder(model)
    try:
        from poe.io.features.families import open_pretrained
    except ImportError as error:
        if kind == "audio":
            subject = f"The model {str(model)!r} is none of {listing(DESCRIPTORS)}, so it"
        else:
            subject = "Encoding pictures or text"
        raise ImportError(
            f"{subject} needs transformers and torch. Run: pip install 'poe-embed[pretrained]'"
        ) from error
    return open_pretrained(kind, model, device)


def _vectors(
    kind: str, contents: list[Any], encoder: _Encoder, *, batch_size: int, cache: bool
) -> list[np.ndarray]:
    """One for each input. Only those that the cache lacks are encoded, and copies only once."""
    prefix = f"{_EDITION} {kind} {encoder.version} {encoder.arithmetic} ".encode()
    keys = [hashlib.sha256(prefix + _digest(kind, content)).digest() for content in contents]
    content_of = dict(zip(keys, contents))
    with closing(VectorCache(on_disk=cache)) as store:
        vectors = store.read(keys)
        pending = [key for key in content_of if key not in vectors]
        for start in range(0, len(pending), batch_size):
            log.info("Encoding %s: %d of %d", kind, start, len(pending))
            batch = pending[start : start + batch_size]
            encoded = encoder([content_of[key] for key in batch])
            # A row may be a view of the network's whole output, which a copy lets go.
            fresh = {key: vector.copy() for key, vector in zip(batch, encoded)}
            store.write(fresh)
            vectors |= fresh
    return [vectors[key] for key in keys]


def _digest(kind: str, content: Any) -> bytes:
    """The hash of a text, picture or file. A file is not held in memory."""
    if kind == "text":
        return hashlib.sha256(content.encode()).digest()
    if kind == "images" and isinstance(content, Image.Image):
        bitmap = io.BytesIO()
        on_white(content).save(bitmap, "bmp")
        return hashlib.sha256(bitmap.getvalue()).digest()
    if not isinstance(content, str | os.PathLike):
        raise ValueError(
            f"Expected the path of a file, but got a {type(content).__name__}. "
            "Write it to a file first."
        )
    if not Path(content).is_file():
        raise ValueError(f"There is no file called {content}.")
    with Path(content).open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
