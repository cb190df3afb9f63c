"""OENN's network as a torch module. Importing this file loads torch."""

from typing import Any

import numpy as np
import torch
from torch import nn

from poe.oenn.network import Network


class EmbeddingNetwork(nn.Module):
    """Maps (items, inputs) to (items, dimension). The hidden layers compute in the precision of the inputs.

    Attributes
    ----------
    hidden : three Linear layers, each followed by a ReLU
    output : Linear
    linear : Linear or None
        A path from the inputs straight to the coordinates, which is added to the output.
    """

    def __init__(self, network: Network, device: torch.device) -> None:
        super().__init__()
        *hidden, output = (_layer(*each, device) for each in zip(network.matrices, network.biases))
        self.hidden: Any = nn.ModuleList(hidden)
        self.output = output
        self.linear = None if network.linear is None else _layer(network.linear, None, device)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        signal, precision = inputs, self.output.weight.dtype
        for layer in self.hidden:
            signal = nn.functional.linear(
                signal, layer.weight.to(signal.dtype), layer.bias.to(signal.dtype)
            ).relu_()
        points = self.output(signal.to(precision))
        return points if self.linear is None else points + self.linear(inputs.to(precision))


def for_users(network: Network) -> EmbeddingNetwork:
    """On the CPU, and able to pass gradients whatever mode it was asked for in."""
    with torch.inference_mode(False):
        return EmbeddingNetwork(network, torch.device("cpu"))


def weights_of(module: EmbeddingNetwork) -> Network:
    def array(tensor: torch.Tensor) -> np.ndarray:
        return tensor.detach().cpu().numpy().T.copy()

    weights, biases = zip(*(layer.parameters() for layer in [*module.hidden, module.output]))
    linear = None if module.linear is None else array(module.linear.weight)
    return Network([array(each) for each in weights], [array(each) for each in biases], linear)


def _layer(matrix: np.ndarray, bias: np.ndarray | None, device: torch.device) -> nn.Linear:
    layer = nn.Linear(
        len(matrix), matrix.shape[1], bias is not None, device="meta"
    )  # This draws no random numbers.
    layer.weight = nn.Parameter(
        torch.tensor(np.ascontiguousarray(matrix.T), dtype=torch.float32, device=device)
    )
    if bias is not None:
        layer.bias = nn.Parameter(torch.tensor(bias, dtype=torch.float32, device=device))
    return layer
