"""Load a pretrained network, and run it so that a vector depends on its input alone. This file loads torch."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from poe.compute.choosing import meaning_of
from poe.compute.torch_device import (
    explain_out_of_memory,
    own_modes,
    require_gpu_memory,
    working_device,
)
from poe.support.advice import advice
from poe.support.files import PathLike

_UNUSED_WEIGHTS = ("pooler", "masked_spec_embed")  # Many models are published without these.
_ROUNDING = 0.01  # Of a vector's length. TF32 keeps ten bits, and moves a vector by less.


class Network:
    """An encoder of one ``kind`` of input. Its weights are loaded on first use.

    Attributes
    ----------
    name : str
    version : str
        A fingerprint of its weights, which changes if the model does.
    arithmetic : str
        The device and its precision, which move the vectors slightly.
    """

    kind: str
    _settings_file = "config.json"

    def __init__(self, model: PathLike, device: str, recipe: str) -> None:
        self.device, self.recipe, folder = working_device(meaning_of(device)), recipe, Path(model)
        self.name = str(folder.resolve()) if folder.is_dir() else str(model)
        self.arithmetic = " ".join(map(str, [self.device.type, *_precisions()]))
        with loading(self.name, self.kind):
            self._settings = Path(
                transformers.utils.cached_file(self.name, self._settings_file) or ""
            )
        commit = self._settings.parent.name  # A download is kept in a folder named for it.
        self.version = (
            _fingerprint(self._files(folder)) if folder.is_dir() else f"{self.name} {commit}"
        )
        self._is_checked = recipe == "0.2"  # That recipe gives what it gave, right or wrong.

    def __call__(self, inputs: list[Any]) -> np.ndarray:
        """(inputs, features) in single precision."""
        self._model  # noqa: B018  # Weights that are made in inference mode cannot be moved or tied.
        job, remedy = f"The model {self.name!r}", advice("Lower {batch_size}, or use {device=cpu}.")
        with (
            explain_out_of_memory(self.device, job, remedy),
            _deterministic_convolutions(),
            own_modes(self.device),
            torch.inference_mode(),
        ):
            if not self._is_checked:
                self._require_steady()
            return (
                self._vectors([self._prepared(each) for each in inputs])
                .flatten(1)
                .float()
                .cpu()
                .numpy()
            )

    def _prepared(self, given: Any) -> Any:
        raise NotImplementedError

    def _vectors(self, inputs: list[Any]) -> torch.Tensor:
        raise NotImplementedError

    def _probes(self) -> list[Any]:
        """Two prepared inputs that differ, in length too if they have one."""
        raise NotImplementedError

    def _files(self, folder: Path) -> list[Path]:
        return sorted(path for path in folder.iterdir() if path.suffix in (".json", ".safetensors"))

    def _require_steady(self) -> None:
        """Whatever the family, an input must get one vector, and the same one alone as in a batch."""
        probes = self._probes()
        try:
            alone, together = self._vectors(probes[:1]), self._vectors(probes)
            is_vector = len(together) == 2 and together.shape[1] == together[0].numel()
        except (
            TypeError,
            AttributeError,
            KeyError,
            IndexError,
        ) as error:  # It takes other inputs, or has other parts.
            raise self._refusal(f"it does not turn {self.kind} alone into a vector") from error
        if not is_vector:
            raise self._refusal("it gives several vectors for each input")
        if not (alone[0] - together[0]).norm() <= _ROUNDING * alone.norm():
            raise self._refusal("its vectors change from one batch or run to the next")
        self._is_checked = True

    def _refusal(
        self, cause: str, remedy: str = "Use another model, or give its vectors as a table."
    ) -> ValueError:
        return ValueError(
            f"The model {self.name!r} cannot be used as an encoder of {self.kind}: {cause}. {remedy}"
        )

    @cached_property
    def _config(self) -> Any:
        with loading(self.name, self.kind):
            return transformers.AutoConfig.from_pretrained(self.name, trust_remote_code=False)

    @cached_property
    def _model(self) -> Any:
        model, self._has_pooler = self._trained(transformers.AutoModel, self.name, self._config)
        return self._on_device(
            model.get_encoder() if getattr(self._config, "is_encoder_decoder", False) else model
        )

    def _trained(self, loader: Any, name: str, config: Any) -> tuple[Any, bool]:
        """The network, and whether its pooling layer was trained. Any weights that it lacks would be random."""
        with loading(self.name, self.kind):
            model, report = loader.from_pretrained(
                name,
                config=config,
                trust_remote_code=False,
                use_safetensors=True,
                dtype=torch.float32,
                output_loading_info=True,
            )
        if untrained := [
            key
            for key in report["missing_keys"]
            if not any(part in key for part in _UNUSED_WEIGHTS)
        ]:
            raise ValueError(
                f"The model {self.name!r} lacks some of its weights, such as {min(untrained)}."
            )
        return model, not report["missing_keys"]

    def _on_device(self, model: Any) -> Any:
        job, remedy = f"The model {self.name!r}", advice("Use a smaller model, or {device=cpu}.")
        require_gpu_memory(
            self.device, sum(weights.nbytes for weights in model.parameters()), job, remedy
        )
        with explain_out_of_memory(self.device, job, remedy):
            return model.to(self.device).eval()

    def _load_reader(self, loader: Any) -> Any:
        """What turns pictures, texts or sounds into the network's input."""
        with loading(self.name, self.kind):
            return loader.from_pretrained(self.name, trust_remote_code=False)


@contextmanager
def loading(name: str, kind: str) -> Iterator[None]:
    """Keep transformers' own reports off the terminal, and turn its many kinds of failure into one message."""
    logging = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except Exception as error:
        reason = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        remedy = (
            f"Check its name, that it is for {kind}, and the connection to huggingface.co, or give a folder. "
            "It needs safetensors weights and no code of its own."
        )
        if isinstance(error, ImportError) and "timm" in str(error):
            reason, remedy = (
                "it is built on timm, and timm is not installed",
                "Run: pip install timm",
            )
        elif isinstance(error, ImportError):
            remedy = "Install that library, or use another model."
        raise ValueError(
            f"The model {name!r} could not be loaded as an encoder of {kind}: {reason}. {remedy}"
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _precisions() -> list[Any]:
    """Whether products and convolutions may be rounded to TF32. torch 2.9 renamed these settings."""
    backends = (
        torch.backends.cuda.matmul,
        getattr(torch.backends.cudnn, "conv", torch.backends.cudnn),
    )
    return [getattr(backend, "fp32_precision", None) or backend.allow_tf32 for backend in backends]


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


def _fingerprint(files: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()
