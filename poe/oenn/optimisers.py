"""Adam (Kingma and Ba, 2015) and Muon (Jordan and others, 2024). Importing this file loads torch.

Muon is momentum, with each matrix's step made nearly orthogonal. A gradient is dominated by a few
directions, and giving all of them the same step lets a wide layer learn many items at once.

torch has both. But its optimisers import its compiler, which takes longer than a small fit does,
and its Muon always uses bfloat16, which is slow on most CPUs.
"""

from itertools import groupby

import torch

_MOMENTUM = 0.9
_MEMORY_OF_SQUARES = 0.99
# So many rounds of this odd polynomial take singular values from 0.003 up to between 0.7 and 1.2.
_POLYNOMIAL = (3.4445, -4.7750, 2.0315)
_ROUNDS = 5


class Adam:
    """Its averages are two long vectors, so a step takes few operations, whatever the tensors."""

    def __init__(self, tensors: list[torch.Tensor], rates: list[float]) -> None:
        self.tensors = tensors
        self.rates = rates
        self.n_steps = 0
        self.sizes = [tensor.numel() for tensor in tensors]
        self.mean, self.square = tensors[0].new_zeros(2, sum(self.sizes))

    @torch.no_grad()
    def step(self, share_of_rates: float) -> None:
        self.n_steps += 1
        gradient = torch.cat([_gradient_of(tensor).ravel() for tensor in self.tensors])
        self.mean.lerp_(gradient, 1 - _MOMENTUM)
        self.square.lerp_(gradient.square(), 1 - _MEMORY_OF_SQUARES)
        size = (self.square / (1 - _MEMORY_OF_SQUARES**self.n_steps)).sqrt_().add_(1e-8)
        share = share_of_rates / (1 - _MOMENTUM**self.n_steps)
        steps = (self.mean / size).split(self.sizes)
        for tensor, rate, step in zip(self.tensors, self.rates, steps):
            tensor.sub_(step.view_as(tensor), alpha=share * rate)


class Muon:
    """Matrices of one shape are stacked, and take their steps together."""

    def __init__(self, matrices: list[torch.Tensor], rate: float, precision: torch.dtype) -> None:
        self.rate = rate
        self.precision = precision
        self.groups = [list(group) for _, group in groupby(matrices, lambda matrix: matrix.shape)]
        self.momenta = [group[0].new_zeros(len(group), *group[0].shape) for group in self.groups]

    @torch.no_grad()
    def step(self, share_of_rates: float) -> None:
        for group, momentum in zip(self.groups, self.momenta):
            gradients = torch.stack([_gradient_of(matrix) for matrix in group])
            momentum.lerp_(gradients, 1 - _MOMENTUM)
            gradients.lerp_(momentum, _MOMENTUM)  # Nesterov's look ahead.
            for matrix, step in zip(group, orthogonalised(gradients, self.precision)):
                matrix.sub_(step, alpha=share_of_rates * self.rate)


def _gradient_of(tensor: torch.Tensor) -> torch.Tensor:
    assert tensor.grad is not None, "A step follows a backward pass."
    return tensor.grad


def orthogonalised(matrices: torch.Tensor, precision: torch.dtype) -> torch.Tensor:
    """Roughly U V' for each of a stack of matrices U S V', by Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT, precision).mT
    first, third, fifth = _POLYNOMIAL
    norms = torch.linalg.matrix_norm(matrices, keepdim=True)
    matrices = (matrices / (norms + 1e-7)).to(precision)
    for _ in range(_ROUNDS):
        gram = torch.bmm(matrices, matrices.mT)
        polynomial = torch.baddbmm(gram, gram, gram, beta=third, alpha=fifth)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=first)
    return matrices
