"""How each family of pretrained models prepares its input and pools its output.

This file loads torch.
"""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from poe.io.features.images import Picture, in_square, on_white
from poe.io.features.model_files import ModelFiles, module_folders
from poe.io.features.pretrained import PretrainedEncoder, loading
from poe.io.features.sounds import read_sound
from poe.support.checks import listing

# These picture models are published without a pooling layer, and nothing in their output says
# whether a class token leads it.
_BY_CLASS_TOKEN = ("vit", "deit", "vit_mae", "vit_msn")
_BY_MEAN = ("ijepa",)
# These text models read the last position, and were trained with that padding.
_PADDED_TO_FULL_LENGTH = ("siglip", "siglip2")
# By family, the seconds that a model of sounds hears at once.
_WINDOWS = {
    "whisper": 30,
    "clap": 10,
    "audio-spectrogram-transformer": 10,
    "wav2vec2": 20,
    "wav2vec2-conformer": 20,
    "hubert": 20,
    "wavlm": 20,
    "data2vec-audio": 20,
    "unispeech-sat": 20,
}
# The width in pixels of the pictures that show how a model crops.
_PROBE_SIDE = 256


def open_pretrained(kind: str, files: ModelFiles, device: str) -> PretrainedEncoder:
    if kind == "images":
        return _PictureEncoder(files, device)
    if kind == "audio":
        return _SoundEncoder(files, device)
    if module_folders(files):
        return _SentenceEncoder(files, device)
    return _TextEncoder(files, device)


class _PictureEncoder(PretrainedEncoder):
    kind = "images"

    def _prepared(self, content: Picture) -> Image.Image:
        picture = on_white(content.source, content.ranges)
        if self._share_kept is None:
            return picture
        return in_square(picture, self._share_kept)

    def _probes(self) -> list[Any]:
        return [
            Image.linear_gradient("L").convert("RGB"),
            Image.radial_gradient("L").convert("RGB"),
        ]

    def _vectors(self, inputs: list[Any]) -> torch.Tensor:
        batch = self._reader(images=inputs, return_tensors="pt").to(self.device)
        if hasattr(self._model, "get_image_features"):
            return _of_tower(self._model.get_image_features(**batch))
        if self._config.model_type == "vit_mae":
            # It hides the patches with the most noise, and shuffles the rest by theirs.
            self._model.config.mask_ratio = 0.0
            n_patches = self._model.embeddings.patch_embeddings.num_patches
            batch["noise"] = torch.arange(n_patches, device=self.device).expand(len(inputs), -1)
        return self._pooled(self._model(**batch))

    def _pooled(self, output: Any) -> torch.Tensor:
        family = self._config.model_type
        summary = getattr(output, "pooler_output", None)
        if summary is not None and self._has_pooler and family not in _BY_MEAN:
            return summary
        hidden = output.last_hidden_state
        if hidden.ndim == 4:  # (pictures, channels, height, width)
            return hidden.mean((2, 3))
        if family in _BY_MEAN:
            return hidden.mean(1)
        if family in _BY_CLASS_TOKEN:
            return hidden[:, 0]
        raise self._refusal(
            f"it has no trained pooling layer, and how to pool a {family!r} is not known"
        )

    @cached_property
    def _reader(self) -> Any:
        return self._load(transformers.AutoImageProcessor)

    @cached_property
    def _share_kept(self) -> float | None:
        """The share of a square's side that survives the model's crop, or None if it never crops.

        Each family has its own settings for the crop, so this looks at what they do.
        """
        if not self._is_cropped(height=3 * _PROBE_SIDE, margin=16):
            return None
        half = _PROBE_SIDE // 2
        seen = (margin for margin in range(1, half) if not self._is_cropped(_PROBE_SIDE, margin))
        n_lost = next(seen, 1) - 1
        if not n_lost:
            return 1.0
        # Resizing blurs the mark inwards, so two more pixels may be lost.
        return 1 - (n_lost + 2) / half

    def _is_cropped(self, height: int, margin: int) -> bool:
        """Whether the model is blind to a mark on this many rows at the top and the bottom."""
        blank = np.full((height, _PROBE_SIDE, 3), 255, np.uint8)
        marked = blank.copy()
        marked[:margin] = 0
        marked[-margin:] = 0
        pictures = [Image.fromarray(blank), Image.fromarray(marked)]
        pixels = self._reader(images=pictures, return_tensors="pt")["pixel_values"]
        of_blank, of_marked = pixels.chunk(2)
        return torch.equal(of_blank, of_marked)


class _TextEncoder(PretrainedEncoder):
    """A model of pictures and text has a method for each. Others give the mean over the tokens."""

    kind = "text"

    def are_too_long(self, inputs: list[Any]) -> np.ndarray:
        batch = self._reader(inputs, truncation=True, max_length=self._most_tokens + 1)
        return np.array([len(tokens) > self._most_tokens for tokens in batch["input_ids"]])

    def _prepared(self, content: str) -> str:
        return content.strip()

    def _probes(self) -> list[Any]:
        return ["a cat", "a cat that sat on a mat, and then on a hat"]

    def _vectors(self, inputs: list[Any]) -> torch.Tensor:
        batch = self._reader(
            inputs,
            return_tensors="pt",
            padding="max_length" if self._is_padded_to_full_length else "longest",
            truncation=True,
            max_length=self._most_tokens,
        ).to(self.device)
        if hasattr(self._model, "get_text_features"):
            return _of_tower(self._model.get_text_features(**batch))
        mask = batch["attention_mask"][:, :, None]
        hidden = self._model(**batch).last_hidden_state
        return (hidden * mask).sum(1) / mask.sum(1)

    @cached_property
    def _reader(self) -> Any:
        reader = self._load(transformers.AutoTokenizer)
        self._require_vocabulary(reader)
        if reader.pad_token is None:
            reader.pad_token = reader.eos_token
        if not self._is_padded_to_full_length:
            # On the left, padding would move each token to another position.
            reader.padding_side = "right"
        return reader

    def _require_vocabulary(self, reader: Any) -> None:
        """Without its files, transformers makes up a tokenizer that knows no words."""
        words = set(reader.get_vocab()) - set(reader.all_special_tokens)
        if not any(map(str.isalpha, "".join(words))):
            raise self._refusal(
                "the files of its tokenizer are missing",
                "Add them to its folder, or check the connection to huggingface.co.",
            )

    @property
    def _is_padded_to_full_length(self) -> bool:
        return self._config.model_type in _PADDED_TO_FULL_LENGTH

    @property
    def _most_tokens(self) -> int:
        positions = getattr(self._config.get_text_config(), "max_position_embeddings", 512)
        return min(self._reader.model_max_length, positions)


class _SentenceEncoder(_TextEncoder):
    """A model for sentence-transformers. It knows its pooling, dense layers, length and prompt."""

    def are_too_long(self, inputs: list[Any]) -> np.ndarray:
        if not isinstance(self._reader, transformers.PreTrainedTokenizerBase):
            return np.zeros(len(inputs), dtype=bool)  # Static vectors have no limit.
        prompt = self._model.prompts.get(self._model.default_prompt_name) or ""
        return super().are_too_long([prompt + text for text in inputs])

    def _vectors(self, inputs: list[Any]) -> torch.Tensor:
        return self._model.encode(
            inputs,
            device=self.device,
            batch_size=len(inputs),
            convert_to_tensor=True,
            show_progress_bar=False,
        )

    @cached_property
    def _model(self) -> Any:
        try:
            from sentence_transformers import SentenceTransformer
        except ImportError as error:
            raise ImportError(
                f"The model {self.name!r} needs sentence-transformers. "
                "Run: pip install 'poe-embed[pretrained]'"
            ) from error
        options = {"use_safetensors": True, "dtype": torch.float32}
        with loading(self.name, self.kind):
            model = SentenceTransformer(
                self.name, device="cpu", model_kwargs=options, **self._options
            )
        transformer = model.transformers_model
        if transformer is not None and module_folders(self._files)[0] == "":
            # That library does not say which weights it made up, so load them again to check.
            self._load_trained(type(transformer), transformer.config)
        return self._on_device(model)

    @cached_property
    def _reader(self) -> Any:
        reader = getattr(self._model, "tokenizer", None)
        if isinstance(reader, transformers.PreTrainedTokenizerBase):
            self._require_vocabulary(reader)
        return reader

    @property
    def _most_tokens(self) -> int:
        return self._model.max_seq_length


class _SoundEncoder(PretrainedEncoder):
    """The mean over a sound's windows.

    Each window is heard alone, since padding a batch changes what most models hear.
    """

    kind = "audio"

    def __init__(self, files: ModelFiles, device: str) -> None:
        super().__init__(files, device)
        family = self._config.model_type
        if family not in _WINDOWS:
            raise self._refusal(
                f"how to pool a {family!r} is not known",
                "Use 'timbre', 'pitch' or 'rhythm', "
                f"or a model of the family {listing(_WINDOWS, 20)}.",
            )

    def _prepared(self, content: Any) -> Iterable[np.ndarray]:
        return read_sound(content, self._reader.sampling_rate, _WINDOWS[self._config.model_type])

    def _probes(self) -> list[Any]:
        return [[np.sin(np.arange(length) / 10)] for length in (8000, 12_000)]

    def _vectors(self, inputs: list[Any]) -> torch.Tensor:
        return torch.stack([self._of_sound(windows) for windows in inputs])

    def _of_sound(self, windows: Iterable[np.ndarray]) -> torch.Tensor:
        lengths = []
        vectors = []
        for window in windows:
            lengths.append(len(window))
            vectors.append(self._of_window(window))
        shares = torch.tensor(lengths, device=self.device) / sum(lengths)
        return shares @ torch.stack(vectors)

    def _of_window(self, window: np.ndarray) -> torch.Tensor:
        family = self._config.model_type
        rate = self._reader.sampling_rate
        # A model needs at least a few frames, which a tenth of a second gives.
        padding = max(rate // 10 - len(window), 0)
        samples = np.pad(window, (0, padding)).astype(np.float32)
        batch = self._reader(samples, sampling_rate=rate, return_tensors="pt").to(self.device)
        if family == "clap":
            return _of_tower(self._model.get_audio_features(**batch))[0]
        output = self._model(**batch)
        if family == "audio-spectrogram-transformer":
            return output.pooler_output[0]
        frames = output.last_hidden_state[0]
        if family == "whisper":
            # It fills its window with silence, whose frames would swamp a short sound's.
            n_heard = math.ceil(len(frames) * len(samples) / self._reader.n_samples)
            frames = frames[:n_heard]
        return frames.mean(0)

    @cached_property
    def _reader(self) -> Any:
        return self._load(transformers.AutoFeatureExtractor)


def _of_tower(output: Any) -> torch.Tensor:
    """The vectors from one tower of a model that has two. They come bare, or in a record."""
    return getattr(output, "pooler_output", output)
