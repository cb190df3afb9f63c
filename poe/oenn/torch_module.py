"""OENN's network as a torch module. Importing this file loads torch."""

from typing import Any

import numpy as np
import torch
from torch import nn

from poe.oenn.network import Network


class EmbeddingNetwork(nn.Module):
    """Maps (items, inputs) to (items, dimension). The hidden layers use the inputs' precision.

    Attributes
    ----------
    hidden : three Linear layers, each followed by a ReLU
    output : Linear
    linear : Linear or None
        A path from the inputs straight to the coordinates, which is added to the output.
    """

    def __init__(self, network: Network, device: torch.device) -> None:
        super().__init__()
        layers = [
            _layer(matrix, bias, device) for matrix, bias in zip(network.matrices, network.biases)
        ]
        self.hidden: Any = nn.ModuleList(layers[:-1])  # torch does not type a list's members.
        self.output = layers[-1]
        self.linear = None if network.linear is None else _layer(network.linear, None, device)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        signal = inputs
        for layer in self.hidden:
            weight = layer.weight.to(signal.dtype)
            bias = layer.bias.to(signal.dtype)
            signal = nn.functional.linear(signal, weight, bias).relu_()
        precision = self.output.weight.dtype
        points = self.output(signal.to(precision))
        return points if self.linear is None else points + self.linear(inputs.to(precision))


def for_users(network: Network) -> EmbeddingNetwork:
    """On the CPU, and able to pass gradients whatever mode it was asked for in."""
    with torch.inference_mode(False):
        return EmbeddingNetwork(network, torch.device("cpu"))


def weights_of(module: EmbeddingNetwork) -> Network:
    def array(tensor: torch.Tensor) -> np.ndarray:
        return tensor.detach().cpu().numpy().T.copy()

    layers = [*module.hidden, module.output]
    return Network(
        matrices=[array(layer.weight) for layer in layers],
        biases=[array(layer.bias) for layer in layers],
        linear=None if module.linear is None else array(module.linear.weight),
    )


def _layer(matrix: np.ndarray, bias: np.ndarray | None, device: torch.device) -> nn.Linear:
    def parameter(values: np.ndarray) -> nn.Parameter:
        return nn.Parameter(torch.tensor(values, dtype=torch.float32, device=device))

    n_inputs, n_outputs = matrix.shape
    # On the meta device, a new layer draws no random numbers.
    layer = nn.Linear(n_inputs, n_outputs, bias=bias is not None, device="meta")
    layer.weight = parameter(np.ascontiguousarray(matrix.T))
    if bias is not None:
        layer.bias = parameter(bias)
    return layer
