"""Load a pretrained network, and run it so that a vector depends on its input alone.

This file loads torch.
"""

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

# Many models are published without these.
_UNUSED_WEIGHTS = ("pooler", "masked_spec_embed")
# As a share of a vector's length. TF32 keeps ten bits, and moves a vector by less than this.
_ROUNDING = 0.01


class PretrainedEncoder:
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
    _has_pooler: bool  # Whether its pooling layer was trained. Loading the weights shows this.

    def __init__(self, model: PathLike, device: str) -> None:
        self.device = working_device(meaning_of(device))
        self.arithmetic = f"{self.device.type} {_precisions()}"
        folder = Path(model)
        self.name = str(folder.resolve()) if folder.is_dir() else str(model)
        with loading(self.name, self.kind):
            settings = transformers.utils.cached_file(self.name, self._settings_file)
        self._settings_path = Path(settings or "")
        if folder.is_dir():
            self.version = _fingerprint(self._files(folder))
        else:
            commit = self._settings_path.parent.name  # A download's folder is named for it.
            self.version = f"{self.name} {commit}"
        self._is_checked = False

    def __call__(self, inputs: list[Any]) -> np.ndarray:
        """(inputs, features) in single precision."""
        # Load the weights first. Those that are made in inference mode cannot be moved or tied.
        self._model  # noqa: B018
        remedy = advice("Lower {batch_size}, or use {device=cpu}.")
        with (
            explain_out_of_memory(self.device, f"The model {self.name!r}", remedy),
            _deterministic_convolutions(),
            own_modes(self.device),
            torch.inference_mode(),
        ):
            if not self._is_checked:
                self._require_steady()
                self._is_checked = True
            vectors = self._vectors([self._prepared(content) for content in inputs])
            return vectors.flatten(1).float().cpu().numpy()

    def are_too_long(self, inputs: list[Any]) -> np.ndarray:
        """A mask of the inputs that the model reads only the start of. Only texts are ever cut."""
        return np.zeros(len(inputs), dtype=bool)

    def _prepared(self, content: Any) -> Any:
        raise NotImplementedError

    def _vectors(self, inputs: list[Any]) -> torch.Tensor:
        raise NotImplementedError

    def _probes(self) -> list[Any]:
        """Two prepared inputs that differ, in length too if they have one."""
        raise NotImplementedError

    def _files(self, folder: Path) -> list[Path]:
        """Those that decide the vectors."""
        return sorted(path for path in folder.iterdir() if path.suffix in (".json", ".safetensors"))

    def _require_steady(self) -> None:
        """Whatever the family, an input must get one vector, and the same alone as in a batch."""
        probes = self._probes()
        try:
            alone = self._vectors(probes[:1])
            together = self._vectors(probes)
            is_vector = len(together) == 2 and together.shape[1] == together[0].numel()
        except (TypeError, AttributeError, KeyError, IndexError) as error:
            # It takes other inputs, or has other parts.
            raise self._refusal(f"it does not turn {self.kind} alone into a vector") from error
        if not is_vector:
            raise self._refusal("it gives several vectors for each input")
        is_steady = (alone[0] - together[0]).norm() <= _ROUNDING * alone.norm()
        if not is_steady:
            raise self._refusal("its vectors change from one batch or run to the next")

    def _refusal(
        self, cause: str, remedy: str = "Use another model, or give its vectors as a table."
    ) -> ValueError:
        return ValueError(
            f"The model {self.name!r} cannot be used as an encoder of {self.kind}: "
            f"{cause}. {remedy}"
        )

    @cached_property
    def _config(self) -> Any:
        with loading(self.name, self.kind):
            return transformers.AutoConfig.from_pretrained(self.name, trust_remote_code=False)

    @cached_property
    def _model(self) -> Any:
        model, self._has_pooler = self._load_trained(transformers.AutoModel, self._config)
        if getattr(self._config, "is_encoder_decoder", False):
            model = model.get_encoder()
        return self._on_device(model)

    def _load_trained(self, loader: Any, config: Any) -> tuple[Any, bool]:
        """The network, and whether its pooling layer was trained.

        It is refused if it lacks other weights, since they would be random.
        """
        with loading(self.name, self.kind):
            model, report = loader.from_pretrained(
                self.name,
                config=config,
                trust_remote_code=False,
                use_safetensors=True,
                dtype=torch.float32,
                output_loading_info=True,
            )
        missing = report["missing_keys"]
        needed = [key for key in missing if not _is_unused(key)]
        if needed:
            raise ValueError(
                f"The model {self.name!r} lacks some of its weights, such as {min(needed)}."
            )
        return model, not missing

    def _on_device(self, model: Any) -> Any:
        job = f"The model {self.name!r}"
        remedy = advice("Use a smaller model, or {device=cpu}.")
        n_bytes = sum(weights.nbytes for weights in model.parameters())
        require_gpu_memory(self.device, n_bytes, job, remedy)
        with explain_out_of_memory(self.device, job, remedy):
            return model.to(self.device).eval()

    def _load_reader(self, loader: Any) -> Any:
        """What turns pictures, texts or sounds into the network's input."""
        with loading(self.name, self.kind):
            return loader.from_pretrained(self.name, trust_remote_code=False)


@contextmanager
def loading(name: str, kind: str) -> Iterator[None]:
    """Keep transformers' reports off the terminal, and turn its many failures into one message."""
    logging = transformers.utils.logging
    verbosity = logging.get_verbosity()
    had_progress_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except Exception as error:
        raise ValueError(
            f"The model {name!r} could not be loaded as an encoder of {kind}: "
            + _cause_and_remedy(error, kind)
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bars:
            logging.enable_progress_bar()


def _cause_and_remedy(error: Exception, kind: str) -> str:
    first_line = str(error).strip().split("\n")[0]
    cause = first_line.split(". ")[0].rstrip(".")
    if not isinstance(error, ImportError):
        return (
            f"{cause}. Check its name, that it is for {kind}, and the connection to "
            "huggingface.co, or give a folder. It needs safetensors weights and no code of its own."
        )
    if "timm" in str(error):  # transformers names the library only in its message.
        return "it is built on timm, and timm is not installed. Run: pip install timm"
    return f"{cause}. Install that library, or use another model."


def _is_unused(weights_name: str) -> bool:
    return any(part in weights_name for part in _UNUSED_WEIGHTS)


def _precisions() -> str:
    """Whether products and convolutions may be rounded to TF32. torch 2.9 renamed the settings."""
    products = torch.backends.cuda.matmul
    convolutions = getattr(torch.backends.cudnn, "conv", torch.backends.cudnn)
    return f"{_precision_of(products)} {_precision_of(convolutions)}"


def _precision_of(backend: Any) -> str | bool:
    return getattr(backend, "fp32_precision", None) or backend.allow_tf32


@contextmanager
def _deterministic_convolutions() -> Iterator[None]:
    """Make cuDNN give a picture the same vector in every run, and then put its settings back."""
    cudnn = torch.backends.cudnn
    was_deterministic = cudnn.deterministic
    was_benchmarking = cudnn.benchmark
    cudnn.deterministic = True
    cudnn.benchmark = False
    try:
        yield
    finally:
        cudnn.deterministic = was_deterministic
        cudnn.benchmark = was_benchmarking


def _fingerprint(files: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()
