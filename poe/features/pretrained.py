"""Run a pretrained network with transformers. Importing this file loads torch."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from poe.solvers.devices import choose_device, explain_out_of_memory, require_gpu_memory
from poe.support.advice import advice
from poe.support.files import PathLike


class Network:
    """An encoder of ``kind`` "images" or "text". Its weights are loaded only when something has to be encoded.

    Attributes
    ----------
    name : str
    version : str
        A fingerprint of its weights, which changes if the model does.
    """

    def __init__(self, kind: str, model: PathLike, device: str) -> None:
        self.kind, self.device, folder = kind, choose_device(device), Path(model)
        self.name = str(folder.resolve()) if folder.is_dir() else str(model)
        with self._loading():
            config = Path(transformers.utils.cached_file(self.name, "config.json") or "")
            self.config = transformers.AutoConfig.from_pretrained(self.name, trust_remote_code=False)
        # A download is kept in a folder named for its commit.
        self.version = _fingerprint(folder) if folder.is_dir() else f"{self.name} {config.parent.name}"

    def __call__(self, inputs: list[Any]) -> np.ndarray:
        """(inputs, features) in single precision."""
        model, has_pooler = self._model
        if self.kind == "text":
            batch = self._reader(
                inputs, padding=True, truncation=True, max_length=self._most_tokens, return_tensors="pt"
            )
        else:
            batch = self._reader(images=inputs, return_tensors="pt")
        job, remedy = f"The model {self.name!r}", advice("Lower {batch_size}, or use {device=cpu}.")
        with explain_out_of_memory(self.device, job, remedy), _deterministic_convolutions(), torch.inference_mode():
            batch = batch.to(self.device)
            # A model of both pictures and text, such as CLIP, has a method for each.
            if tower := getattr(model, "get_text_features" if self.kind == "text" else "get_image_features", None):
                vectors = getattr(output := tower(**batch), "pooler_output", output)
            elif self.kind == "text":
                mask = batch["attention_mask"][:, :, None]
                vectors = (model(**batch).last_hidden_state * mask).sum(1) / mask.sum(1)
            else:
                vectors = _pooled(model(**batch), has_pooler)
            return vectors.flatten(1).float().cpu().numpy()

    def are_too_long(self, texts: list[str]) -> np.ndarray:
        """A mask of the texts that the model reads only the start of."""
        tokens = self._reader(texts, truncation=True, max_length=self._most_tokens + 1)["input_ids"]
        return np.array([len(each) > self._most_tokens for each in tokens])

    @cached_property
    def _model(self) -> tuple[Any, bool]:
        """The network, and whether its pooling layer was trained."""
        with self._loading():
            model, report = transformers.AutoModel.from_pretrained(
                self.name, trust_remote_code=False, use_safetensors=True, dtype=torch.float32, output_loading_info=True
            )
        untrained = [name for name in report["missing_keys"] if "pooler" not in name]
        if untrained:
            raise ValueError(f"The model {self.name!r} lacks some of its weights, such as {min(untrained)}.")
        model = model.get_encoder() if getattr(self.config, "is_encoder_decoder", False) else model
        job, remedy = f"The model {self.name!r}", advice("Use a smaller model, or {device=cpu}.")
        require_gpu_memory(self.device, sum(weights.nbytes for weights in model.parameters()), job, remedy)
        with explain_out_of_memory(self.device, job, remedy):
            return model.to(self.device).eval(), not report["missing_keys"]

    @cached_property
    def _reader(self) -> Any:
        """What turns pictures or texts into the network's input."""
        loader = transformers.AutoTokenizer if self.kind == "text" else transformers.AutoImageProcessor
        with self._loading():
            reader = loader.from_pretrained(self.name, trust_remote_code=False)
        if self.kind == "text" and reader.pad_token is None:
            reader.pad_token = reader.eos_token
        return reader

    @property
    def _most_tokens(self) -> int:
        return min(
            self._reader.model_max_length, getattr(self.config.get_text_config(), "max_position_embeddings", 512)
        )

    @contextmanager
    def _loading(self) -> Iterator[None]:
        """Keep transformers' own reports off the terminal, and turn its many kinds of failure into one message."""
        logging = transformers.utils.logging
        verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            yield
        except Exception as error:
            reason = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
            raise ValueError(
                f"The model {self.name!r} could not be loaded as an encoder of {self.kind}: {reason}. Check its name "
                "and the connection to huggingface.co, or give a folder that holds it. It needs safetensors weights "
                "and no code of its own."
            ) from error
        finally:
            logging.set_verbosity(verbosity)
            if bars:
                logging.enable_progress_bar()


@contextmanager
def _deterministic_convolutions() -> Iterator[None]:
    """Make cuDNN give the same vector for a picture in every run, and then put its settings back."""
    cudnn = torch.backends.cudnn
    before = cudnn.deterministic, cudnn.benchmark
    cudnn.deterministic, cudnn.benchmark = True, False
    try:
        yield
    finally:
        cudnn.deterministic, cudnn.benchmark = before


def _pooled(output: Any, has_pooler: bool) -> torch.Tensor:
    """One vector for each picture: the model's own summary, or else its class token or its mean over places."""
    if has_pooler and getattr(output, "pooler_output", None) is not None:
        return output.pooler_output
    hidden = output.last_hidden_state
    return hidden[:, 0] if hidden.ndim == 3 else hidden.mean((2, 3))


def _fingerprint(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for path in folder.iterdir() if path.suffix in (".json", ".safetensors")):
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()
