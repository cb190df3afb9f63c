"""Load a pretrained network, and run it so that a vector depends on its input alone.

This file loads torch.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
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
from poe.io.features.model_files import ModelFiles, first_sentence
from poe.support.advice import advice

# Many models are published without these.
_UNUSED_WEIGHTS = ("pooler", "masked_spec_embed")
# As a share of a vector's length. TF32 keeps ten bits, and moves a vector by less than this.
_ROUNDING = 0.01
_NO_CONVERSION = "DISABLE_SAFETENSORS_CONVERSION"


class PretrainedEncoder:
    """An encoder of one ``kind`` of input. Its weights are loaded on first use."""

    kind: str
    _has_pooler: bool  # Whether its pooling layer was trained. Loading the weights shows this.

    def __init__(self, files: ModelFiles, device: str) -> None:
        self.device = working_device(meaning_of(device))
        self.name = files.name
        self._files = files
        self._options = files.options | {"trust_remote_code": False}  # For every load.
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
        return self._load(transformers.AutoConfig)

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
        model, report = self._load(
            loader,
            config=config,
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

    def _load(self, loader: Any, **settings: Any) -> Any:
        """Its settings, its weights, or what prepares its inputs."""
        with loading(self.name, self.kind):
            return loader.from_pretrained(self.name, **self._options, **settings)


@contextmanager
def loading(name: str, kind: str) -> Iterator[None]:
    """Keep transformers' reports off the terminal, and turn its many failures into one message."""
    logging = transformers.utils.logging
    verbosity = logging.get_verbosity()
    had_progress_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with _without_conversion():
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


@contextmanager
def _without_conversion() -> Iterator[None]:
    """For weights that are not safetensors, transformers would turn to a conversion service.

    Naming a commit stops that, but an adapter's base model is loaded without one.
    """
    before = os.environ.get(_NO_CONVERSION)
    os.environ[_NO_CONVERSION] = "1"
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(_NO_CONVERSION, None)
        else:
            os.environ[_NO_CONVERSION] = before


def _cause_and_remedy(error: Exception, kind: str) -> str:
    cause = first_sentence(error)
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
