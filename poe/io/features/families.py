"""How each family of pretrained models prepares its input and pools its output. This file loads torch."""

import json
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import huggingface_hub.errors
import numpy as np
import torch
import transformers
from PIL import Image

from poe.io.features.images import in_square, on_white
from poe.io.features.pretrained import Network, loading
from poe.io.features.sounds import read_sound
from poe.support.checks import listing
from poe.support.files import PathLike

# Picture models that are published without a pooling layer. Nothing in their output says if a class token leads it.
_BY_CLASS_TOKEN, _BY_MEAN = ("vit", "deit", "vit_mae", "vit_msn"), ("ijepa",)
_PADDED_TO_FULL_LENGTH = (
    "siglip",
    "siglip2",
)  # They read the last position, and were trained with that padding.
_WAVEFORM_MODELS = (
    "wav2vec2",
    "wav2vec2-conformer",
    "hubert",
    "wavlm",
    "data2vec-audio",
    "unispeech-sat",
)
# The seconds that a model hears at once.
_WINDOWS = {"whisper": 30, "clap": 10, "audio-spectrogram-transformer": 10} | dict.fromkeys(
    _WAVEFORM_MODELS, 20
)


def open_network(kind: str, model: PathLike, device: str, recipe: str) -> Network:
    if kind == "text" and recipe != "0.2" and _has_modules(model):
        return _Sentences(model, device, recipe)
    return {"images": _Pictures, "text": _Texts, "audio": _Sounds}[kind](model, device, recipe)


def _has_modules(model: PathLike) -> bool:
    """Whether it was made for sentence-transformers. With no connection, a file that is not here may still exist."""
    if Path(model).is_dir():
        return Path(model, "modules.json").is_file()
    with loading(str(model), "text"):
        try:
            return bool(huggingface_hub.hf_hub_download(str(model), "modules.json"))
        except huggingface_hub.errors.EntryNotFoundError as error:
            # The cache remembers that the hub has no such file. A mirror says so only by its status.
            status = getattr(getattr(error.__cause__, "response", None), "status_code", None)
            is_offline = (
                isinstance(error, huggingface_hub.errors.LocalEntryNotFoundError) and status != 404
            )
            if (
                is_offline
                and huggingface_hub.try_to_load_from_cache(str(model), "modules.json") is None
            ):
                raise
            return False


class _Pictures(Network):
    kind = "images"

    def _prepared(self, given: Any) -> Image.Image:
        picture = on_white(given, self.recipe)
        return (
            picture
            if self.recipe == "0.2" or self._kept is None
            else in_square(picture, self._kept)
        )

    def _probes(self) -> list[Any]:
        return [
            Image.linear_gradient("L").convert("RGB"),
            Image.radial_gradient("L").convert("RGB"),
        ]

    def _vectors(self, inputs: list[Any]) -> torch.Tensor:
        batch = self._reader(images=inputs, return_tensors="pt").to(self.device)
        if hasattr(self._model, "get_image_features"):
            return _of_tower(self._model.get_image_features(**batch))
        family = (
            self._config.model_type if self.recipe != "0.2" else "vit"
        )  # That recipe took every model for a ViT.
        if (
            family == "vit_mae"
        ):  # It hides the patches with the most noise, and shuffles the rest by theirs.
            self._model.config.mask_ratio = 0.0
            patches = torch.arange(
                self._model.embeddings.patch_embeddings.num_patches, device=self.device
            )
            batch["noise"] = patches.expand(len(inputs), -1)
        output = self._model(**batch)
        if (
            family not in _BY_MEAN
            and self._has_pooler
            and getattr(output, "pooler_output", None) is not None
        ):
            return output.pooler_output
        hidden = output.last_hidden_state
        if hidden.ndim == 4:
            return hidden.mean((2, 3))
        if family not in _BY_CLASS_TOKEN + _BY_MEAN:
            raise self._refusal(
                f"it has no trained pooling layer, and how to pool a {family!r} is not known"
            )
        return hidden.mean(1) if family in _BY_MEAN else hidden[:, 0]

    @cached_property
    def _reader(self) -> Any:
        return self._load_reader(transformers.AutoImageProcessor)

    @cached_property
    def _kept(self) -> float | None:
        """The share of a square's side that survives the model's crop, or None if it crops no picture.

        Each family has its own settings for the crop, so this looks at what they do.
        """

        def is_cropped(height: int, margin: int) -> bool:
            blank, marked = np.full((2, height, 256, 3), 255, np.uint8)
            marked[:margin] = marked[-margin:] = 0
            pixels = self._reader(
                images=[*map(Image.fromarray, (blank, marked))], return_tensors="pt"
            )["pixel_values"]
            return torch.equal(*pixels.chunk(2))

        if not is_cropped(768, 16):
            return None
        lost = next((margin for margin in range(1, 128) if not is_cropped(256, margin)), 1) - 1
        return 1 - (lost + 2) / 128 if lost else 1.0  # Resizing blurs the mark inwards.


class _Texts(Network):
    """A model of both pictures and text has a method for each. Any other gives the mean over its tokens."""

    kind = "text"

    def are_too_long(self, texts: list[str]) -> np.ndarray:
        """A mask of the texts that the model reads only the start of."""
        tokens = self._reader(texts, truncation=True, max_length=self._most_tokens + 1)["input_ids"]
        return np.array([len(each) > self._most_tokens for each in tokens])

    def _prepared(self, given: str) -> str:
        return given.strip()

    def _probes(self) -> list[Any]:
        return ["a cat", "a cat that sat on a mat, and then on a hat"]

    def _vectors(self, inputs: list[Any]) -> torch.Tensor:
        is_full = self.recipe != "0.2" and self._config.model_type in _PADDED_TO_FULL_LENGTH
        options = {
            "padding": "max_length" if is_full else True,
            "truncation": True,
            "max_length": self._most_tokens,
        }
        batch = self._reader(inputs, return_tensors="pt", **options).to(self.device)
        if hasattr(self._model, "get_text_features"):
            return _of_tower(self._model.get_text_features(**batch))
        mask = batch["attention_mask"][:, :, None]
        return (self._model(**batch).last_hidden_state * mask).sum(1) / mask.sum(1)

    @cached_property
    def _reader(self) -> Any:
        reader = self._load_reader(transformers.AutoTokenizer)
        if reader.pad_token is None:
            reader.pad_token = reader.eos_token
        if self.recipe != "0.2" and self._config.model_type not in _PADDED_TO_FULL_LENGTH:
            reader.padding_side = (
                "right"  # On the left, it would move each token to another position.
            )
        return reader

    @property
    def _most_tokens(self) -> int:
        positions = getattr(self._config.get_text_config(), "max_position_embeddings", 512)
        return min(self._reader.model_max_length, positions)


class _Sentences(_Texts):
    """A model made for sentence-transformers, which knows its pooling, dense layers, length and prompt."""

    _settings_file = "modules.json"

    def are_too_long(self, texts: list[str]) -> np.ndarray:
        if not isinstance(
            self._reader, transformers.PreTrainedTokenizerBase
        ):  # Static vectors have no limit.
            return np.zeros(len(texts), dtype=bool)
        prompt = self._model.prompts.get(self._model.default_prompt_name) or ""
        return super().are_too_long([prompt + text for text in texts])

    def _vectors(self, inputs: list[Any]) -> torch.Tensor:
        options = {"batch_size": len(inputs), "convert_to_tensor": True, "show_progress_bar": False}
        return self._model.encode(inputs, device=self.device, **options)

    def _files(self, folder: Path) -> list[Path]:
        parts = [folder / part for part in self._parts]
        inner = [
            path
            for part in parts
            if part != folder
            for path in sorted(part.rglob("*"))
            if path.is_file()
        ]
        return super()._files(folder) + inner

    @cached_property
    def _parts(self) -> list[str]:
        """The subfolder of each of its modules, or "" for one that lies at the top."""
        with loading(self.name, self.kind):
            return [module["path"] for module in json.loads(self._settings.read_bytes())]

    @cached_property
    def _model(self) -> Any:
        try:
            from sentence_transformers import SentenceTransformer
        except ImportError as error:
            raise ImportError(
                f"The model {self.name!r} needs sentence-transformers. Run: pip install 'poe-embed[pretrained]'"
            ) from error
        options = {"use_safetensors": True, "dtype": torch.float32}
        with loading(self.name, self.kind):
            model = SentenceTransformer(
                self.name, device="cpu", trust_remote_code=False, model_kwargs=options
            )
        # That library does not say which weights it made up.
        if (inner := model.transformers_model) is not None and not self._parts[0]:
            self._trained(type(inner), self.name, inner.config)
        return self._on_device(model)

    @cached_property
    def _reader(self) -> Any:
        return getattr(self._model, "tokenizer", None)

    @property
    def _most_tokens(self) -> int:
        return self._model.max_seq_length


class _Sounds(Network):
    """The mean over a sound's windows. Each is heard alone, since padding a batch changes what most models hear."""

    kind = "audio"

    def __init__(self, model: PathLike, device: str, recipe: str) -> None:
        super().__init__(model, device, recipe)
        if (family := self._config.model_type) not in _WINDOWS:
            remedy = f"Use 'timbre', 'pitch' or 'rhythm', or a model of the family {listing(_WINDOWS, 20)}."
            raise self._refusal(f"how to pool a {family!r} is not known", remedy)

    def _prepared(self, given: Any) -> Iterable[np.ndarray]:
        return read_sound(given, self._reader.sampling_rate, _WINDOWS[self._config.model_type])

    def _probes(self) -> list[Any]:
        return [[np.sin(np.arange(length) / 10)] for length in (8000, 12_000)]

    def _vectors(self, inputs: list[Any]) -> torch.Tensor:
        means = []
        for windows in inputs:
            lengths, vectors = zip(*((len(window), self._of_window(window)) for window in windows))
            means.append(
                torch.tensor(lengths, device=self.device) / sum(lengths) @ torch.stack(vectors)
            )
        return torch.stack(means)

    def _of_window(self, window: np.ndarray) -> torch.Tensor:
        family, rate = self._config.model_type, self._reader.sampling_rate
        samples = np.pad(window, (0, max(rate // 10 - len(window), 0))).astype(
            np.float32
        )  # At least a few frames.
        batch = self._reader(samples, sampling_rate=rate, return_tensors="pt").to(self.device)
        if family == "clap":
            return _of_tower(self._model.get_audio_features(**batch))[0]
        output = self._model(**batch)
        if family == "audio-spectrogram-transformer":
            return output.pooler_output[0]
        frames = output.last_hidden_state[0]
        if (
            family == "whisper"
        ):  # It fills its window with silence, whose frames would swamp a short sound's.
            frames = frames[: -(-len(frames) * len(samples) // self._reader.n_samples)]
        return frames.mean(0)

    @cached_property
    def _reader(self) -> Any:
        return self._load_reader(transformers.AutoFeatureExtractor)


def _of_tower(output: Any) -> torch.Tensor:
    return getattr(output, "pooler_output", output)
