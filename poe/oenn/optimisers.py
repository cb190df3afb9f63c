"""Adam (Kingma and Ba, 2015) and Muon (Jordan and others, 2024). Importing this file loads torch.

Muon is momentum, with each matrix's step made nearly orthogonal. A gradient is dominated by a few directions, and
giving all of them the same step lets a wide layer learn many items at once.

torch has both. But its optimisers import its compiler, which takes longer than a small fit does, and its Muon always
uses bfloat16, which is slow on most CPUs.
"""

from itertools import groupby

import torch

_MOMENTUM, _MEMORY_OF_SQUARES = 0.9, 0.99
_POLYNOMIAL, _ROUNDS = (
    (3.4445, -4.7750, 2.0315),
    5,
)  # They take singular values from 0.003 up to between 0.7 and 1.2.


class Adam:
    """Its averages are two long vectors, so that a step takes a few operations however many tensors there are."""

    def __init__(self, tensors: list[torch.Tensor], rates: list[float]) -> None:
        self.tensors, self.rates, self.n_steps = tensors, rates, 0
        self.sizes = [each.numel() for each in tensors]
        self.mean, self.square = tensors[0].new_zeros(2, sum(self.sizes))

    @torch.no_grad()
    def step(self, share_of_rates: float) -> None:
        self.n_steps += 1
        gradient = torch.cat([each.grad.ravel() for each in self.tensors])  # type: ignore[union-attr]
        self.mean.lerp_(gradient, 1 - _MOMENTUM)
        self.square.lerp_(gradient.square(), 1 - _MEMORY_OF_SQUARES)
        size = (self.square / (1 - _MEMORY_OF_SQUARES**self.n_steps)).sqrt_().add_(1e-8)
        share = share_of_rates / (1 - _MOMENTUM**self.n_steps)
        for tensor, rate, step in zip(
            self.tensors, self.rates, (self.mean / size).split(self.sizes)
        ):
            tensor.sub_(step.view_as(tensor), alpha=share * rate)


class Muon:
    """Matrices of one shape are stacked, and take their steps together."""

    def __init__(self, matrices: list[torch.Tensor], rate: float, precision: torch.dtype) -> None:
        self.rate, self.precision = rate, precision
        self.groups = [list(group) for _, group in groupby(matrices, lambda matrix: matrix.shape)]
        self.momenta = [group[0].new_zeros(len(group), *group[0].shape) for group in self.groups]

    @torch.no_grad()
    def step(self, share_of_rates: float) -> None:
        for group, momentum in zip(self.groups, self.momenta):
            gradients = torch.stack([matrix.grad for matrix in group])  # type: ignore[misc]
            momentum.lerp_(gradients, 1 - _MOMENTUM)
            for matrix, step in zip(
                group, orthogonalised(gradients.lerp_(momentum, _MOMENTUM), self.precision)
            ):
                matrix.sub_(step, alpha=share_of_rates * self.rate)


def orthogonalised(matrices: torch.Tensor, precision: torch.dtype) -> torch.Tensor:
    """Roughly U V' for each of a stack of matrices U S V', by Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT, precision).mT
    first, third, fifth = _POLYNOMIAL
    matrices = (matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-7)).to(precision)
    for _ in range(_ROUNDS):
        gram = torch.bmm(matrices, matrices.mT)
        polynomial = torch.baddbmm(gram, gram, gram, beta=third, alpha=fifth)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=first)
    return matrices
