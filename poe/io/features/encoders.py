"""Pictures, texts and sounds as features. Each vector is cached by its input's content."""

import hashlib
import io
import json
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd
from PIL import Image

from poe.answers import naming
from poe.io.features.arithmetic import arithmetic_of
from poe.io.features.cache import Encoded, VectorCache
from poe.io.features.descriptors import DESCRIPTORS, DescriptorEncoder
from poe.io.features.folders import files_of, is_hidden, named_for
from poe.io.features.images import Picture, on_white, range_of, value_ranges
from poe.io.tables.sources import only_source
from poe.support.checks import counted, listing, refuse, require_count, warn
from poe.support.files import PathLike

log = logging.getLogger(__name__)

IMAGE_MODEL = "facebook/dinov2-small"
TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
# An edition is a way to prepare the inputs and to pool the outputs. Any change to the vectors needs
# a new one, so that neither the cache nor a saved model mixes the vectors of two editions.
_EDITION = "0.3"


class _Encoder(Protocol):
    """A pretrained network, or a built-in view of sounds. See PretrainedEncoder for the methods."""

    def __call__(self, inputs: list[Any]) -> np.ndarray: ...

    def are_too_long(self, inputs: list[Any]) -> np.ndarray: ...


class _BuiltIn:
    """A view of sounds. It and _Pretrained tell the cache what it needs before any is opened."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.version = name

    def arithmetic(self) -> str:
        return "numpy"

    def open(self) -> _Encoder:
        return DescriptorEncoder(self.name)


class _Pretrained:
    """A network. Only opening it loads transformers."""

    def __init__(self, kind: str, model: PathLike, revision: str | None, device: str) -> None:
        self._kind = kind
        self._device = device
        self.name = str(model)
        with self._naming_the_extra():
            self.arithmetic()  # A device that does not work is refused before the hub is asked.
            from poe.io.features.model_files import locate
        self._files = locate(model, revision, kind)
        self.name = self._files.name
        self.version = self._files.version

    def arithmetic(self) -> str:
        return arithmetic_of(self._device)

    def open(self) -> _Encoder:
        with self._naming_the_extra():
            from poe.io.features.families import open_pretrained
        return open_pretrained(self._kind, self._files, self._device)

    @contextmanager
    def _naming_the_extra(self) -> Iterator[None]:
        try:
            yield
        except ImportError as error:
            if self._kind == "audio":
                subject = f"The model {self.name!r} is none of {listing(DESCRIPTORS)}, so it"
            else:
                subject = "Encoding pictures or text"
            raise ImportError(
                f"{subject} needs transformers and torch. Run: pip install 'poe-embed[pretrained]'"
            ) from error


def encode_images(
    pictures: Any,
    *,
    model: PathLike = IMAGE_MODEL,
    revision: str | None = None,
    value_range: Any = None,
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
    revision : str, optional
        A commit, tag or branch of a model on huggingface.co. By default it is the latest commit of
        ``main``. ``attrs["encoder"]["version"]`` holds the model's name and the commit that was
        used, and you can give it here as it is.
    value_range : (black, white), optional
        For grey pictures of more than 8 bits. By default it is that of the least depth that holds
        them all. A dict gives one pair for ``"integer"`` pictures and another for ``"float"``.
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
    ranges = value_ranges(map(_require_picture, files.values()), value_range)
    inputs = {item: Picture(file, ranges) for item, file in _renamed(files, items).items()}
    frame = _encode("images", inputs, model, revision, batch_size, device, cache=cache)
    if ranges:  # New items must be read by the same ones.
        frame.attrs["encoder"]["value_range"] = json.dumps(ranges)
    return frame


def encode_audio(
    sounds: Any,
    *,
    model: PathLike = "timbre",
    revision: str | None = None,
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
    revision, items, batch_size, device, cache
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
    return _encode("audio", inputs, model, revision, batch_size, device, cache=cache)


def encode_text(
    texts: Any,
    *,
    model: PathLike = TEXT_MODEL,
    revision: str | None = None,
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
    revision, items, batch_size, device, cache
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
    return _encode("text", inputs, model, revision, batch_size, device, cache=cache)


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
    revision: str | None,
    batch_size: int,
    device: str,
    *,
    cache: bool,
) -> pd.DataFrame:
    require_count("batch_size", batch_size)
    if not inputs:
        raise ValueError("There is nothing to encode: the input is empty.")
    items = naming.distinct(list(inputs))
    contents = list(inputs.values())
    chosen = _chosen_model(kind, model, revision, device)
    with closing(VectorCache(on_disk=cache)) as store:
        encoded = _encoded(kind, contents, chosen, store, batch_size)

    cut = items[[each.is_cut for each in encoded]].tolist()
    if cut:
        warn(
            f"Only the start of the text fits the model for {counted(cut, 'item')}: {listing(cut)}."
        )
    frame = pd.DataFrame([each.vector for each in encoded], pd.Index(items, name="item"))
    frame.attrs["encoder"] = {
        "input": kind,
        "model": chosen.name,
        "version": chosen.version,
        "recipe": _EDITION,  # Saved models hold the edition under this key.
    }
    return frame


def _chosen_model(
    kind: str, model: PathLike, revision: str | None, device: str
) -> _BuiltIn | _Pretrained:
    if not isinstance(revision, str | None):
        refuse("revision", revision, "the name of a commit, tag or branch")
    if not (kind == "audio" and isinstance(model, str) and model in DESCRIPTORS):
        return _Pretrained(kind, model, revision, device)
    if revision:
        raise ValueError(f"The model {model!r} is built in, so it has no revisions.")
    return _BuiltIn(model)


def _encoded(
    kind: str,
    contents: list[Any],
    model: _BuiltIn | _Pretrained,
    store: VectorCache,
    batch_size: int,
) -> list[Encoded]:
    """One for each input. Only those that the cache lacks are encoded, and copies only once."""
    digests = [_digest(kind, content) for content in contents]
    keys = _keys(kind, model, digests)
    found = store.read(keys)
    if found.keys() == set(keys):
        return [found[key] for key in keys]

    encoder = model.open()
    keys = _keys(kind, model, digests)  # Only now is it certain which device "auto" is.
    found = store.read(keys)
    content_of = dict(zip(keys, contents))
    pending = [key for key in content_of if key not in found]
    for start in range(0, len(pending), batch_size):
        log.info("Encoding %s: %d of %d", kind, start, len(pending))
        batch = pending[start : start + batch_size]
        inputs = [content_of[key] for key in batch]
        rows = zip(batch, encoder(inputs), encoder.are_too_long(inputs))
        # A row may be a view of the network's whole output, which a copy lets go.
        fresh = {key: Encoded(vector.copy(), bool(is_cut)) for key, vector, is_cut in rows}
        store.write(fresh)
        found |= fresh
    return [found[key] for key in keys]


def _keys(kind: str, model: _BuiltIn | _Pretrained, digests: list[bytes]) -> list[bytes]:
    prefix = f"{_EDITION} {kind} {model.version} {model.arithmetic()} ".encode()
    return [hashlib.sha256(prefix + digest).digest() for digest in digests]


def _digest(kind: str, content: Any) -> bytes:
    """The hash of a text, picture or sound."""
    if kind == "text":
        return hashlib.sha256(content.encode()).digest()
    if kind == "audio":
        return _file_digest(_require_file(content))
    if isinstance(content.source, Image.Image):
        bitmap = io.BytesIO()
        on_white(content.source, content.ranges).save(bitmap, "bmp")
        return hashlib.sha256(bitmap.getvalue()).digest()
    return _file_digest(content.source) + repr(range_of(content)).encode()


def _file_digest(path: PathLike) -> bytes:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _require_picture(content: Any) -> Any:
    return content if isinstance(content, Image.Image) else _require_file(content)


def _require_file(content: Any) -> PathLike:
    if not isinstance(content, str | os.PathLike):
        raise ValueError(
            f"Expected the path of a file, but got a {type(content).__name__}. "
            "Write it to a file first."
        )
    if not Path(content).is_file():
        raise ValueError(f"There is no file called {content}.")
    return content
