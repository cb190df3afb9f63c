"""Train OENN's network, in torch (Haghiri, Vankadara and von Luxburg, 2019).

With d(i, j) = |f(x_i) - f(x_j)| for a network f, and means that are weighted over the rows,

    on codes:     minimise  mean max(0, d(i, j) - d(k, l) + 1)          + alpha sum stiffness d^2 / n
    on features:  minimise  mean ln(1 + exp(d(i, j)^2 - d(k, l)^2))     + alpha (|L|^2 + 4 sum |M|^2)

The stiffness is that of the springs on the asked pairs, among n items. L is the linear path, and M is a layer's
matrix. At alpha = 0 the first is the paper's loss, whose equations 2 and 4 have the sign reversed.
"""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from poe.solvers import devices
from poe.solvers.muon import Muon
from poe.solvers.network_design import LEARNING_RATE, MAX_EPOCHS, SPARE_AXES, NetworkDesign
from poe.solvers.network_module import EmbeddingNetwork, weights_of
from poe.solvers.network_weights import BLOCK, Network
from poe.solvers.report import SolveReport
from poe.support.advice import advice

log = logging.getLogger(__name__)
_LAYER_PRICE = 4.0  # At the linear path's price, the layers memorise a few hundred items.
_MUON_ON_CODES, _MUON_ON_FEATURES = 0.15, 0.05  # Step sizes.
_IMITATING_STEPS, _GENTLE = 100, 0.3  # The second is a share of the usual step sizes.
_LINEAR_RATE = 16  # Times Adam's step size, since one matrix has to make the whole map.
# By optimiser: training has stalled when so many steps lower the objective by less than this share plus this amount.
_STALLS = {"muon": (20, 0.03, 0.035), "adam": (50, 0.01, 0.003)}


@dataclass(frozen=True)
class Settings:
    alpha: float = 0.0
    optimizer: str = "muon"
    learning_rate: float = LEARNING_RATE
    max_epochs: int = MAX_EPOCHS
    stiffness: np.ndarray | None = None  # (rows, 2): each row's part of the springs on its pairs, for alpha on codes.
    first_map: np.ndarray | None = None  # For the network to imitate before it sees the answers.


class _Batch(NamedTuple):
    """Fixed before training, so that no step has to ask the device how many distinct items it holds."""

    items: torch.Tensor | None  # None for every item, so that the inputs need no copy.
    rows: torch.Tensor  # (4, size) positions in ``items``.
    weights: torch.Tensor
    stiffness: torch.Tensor | None  # (2, size), scaled so that a batch stands for all the rows.


def train(
    design: NetworkDesign,
    inputs: np.ndarray,
    quadruplets: np.ndarray,
    weights: np.ndarray,
    settings: Settings,
    device: torch.device,
    rng: np.random.Generator,
    callback: Callable[[np.ndarray], None] | None = None,
) -> tuple[Network, np.ndarray, SolveReport]:
    """Keep the step sizes until progress stalls, and then lower them to 0 over as many epochs again.

    Noisy answers trap a map of few dimensions. So under a penalty, which keeps them small, it has spare axes at first.
    A network that imitates a first map has none, as it would curl up in them.

    The host waits for the device only to read the objective, after 20 steps or more. ``callback`` then gets the points.
    """
    began, (n_steps, least_share, least_gain) = time.perf_counter(), _STALLS[settings.optimizer]
    n_spare = SPARE_AXES if settings.alpha and settings.first_map is None else 0
    start = Network.at_random(design.layer_sizes(n_spare), rng, with_linear_path=design.has_features)
    with devices.own_modes(device):
        training = Training(start, design, inputs, quadruplets, weights, settings, device, rng)
        if settings.first_map is not None:
            training.imitate(settings.first_map)
        span, most = math.ceil(n_steps / len(training.batches)), math.ceil(settings.max_epochs / 2)
        best, held, has_stalled = math.inf, 0, False
        while held < most and not has_stalled:
            count = min(span, most - held)
            objective = float(sum(training.run_epoch() for _ in range(count))) / count
            has_stalled = count == span and not objective < best * (1 - least_share) - least_gain
            best, held = min(best, objective), held + count
            log.info("OENN epoch %d: objective %.4f", held, objective)
            if callback:
                callback(training.points())
        if n_spare:
            training.keep_leading_axes(design.n_components)
        lowered = min(held, settings.max_epochs - held)
        if lowered:
            objective = float([training.run_epoch(1 - epoch / lowered) for epoch in range(lowered)][-1])
        network, points = weights_of(training.module), training.points()
    solver = f"{settings.optimizer} on {device.type}" + " in bfloat16" * (training.inputs.dtype == torch.bfloat16)
    status, seconds = "converged" if has_stalled else "stopped", time.perf_counter() - began
    return network, points, SolveReport(solver, status, objective, None, None, held + lowered, seconds, (str(design),))


def precision_of_layers(design: NetworkDesign, device: torch.device) -> torch.dtype:
    """The weights, the last layer and the loss are always in float32."""
    return devices.quickest_precision(device) if design.suits_half_precision else torch.float32


class Training:
    """A network, its optimisers and its batches, all on one device."""

    def __init__(
        self,
        start: Network,
        design: NetworkDesign,
        inputs: np.ndarray,
        quadruplets: np.ndarray,
        weights: np.ndarray,
        settings: Settings,
        device: torch.device,
        rng: np.random.Generator,
    ) -> None:
        self.settings, self.device, self.rng = settings, device, rng
        self.exact_inputs = torch.from_numpy(inputs.astype(np.float32, copy=False))  # On the host.
        self.inputs = self.exact_inputs.to(device, precision_of_layers(design, device))
        self.batches = _batches(quadruplets, weights, settings.stiffness, len(inputs), design.batch_size, device, rng)
        self._start_from(start)

    def _start_from(self, network: Network) -> None:
        self.module = EmbeddingNetwork(network, self.device)
        self.optimisers = _optimisers(self.module, self.settings, self.device)
        self.rates = [(group, group["lr"]) for each in self.optimisers for group in each.param_groups]

    def keep_leading_axes(self, count: int) -> None:
        axes = np.linalg.eigh(np.cov(self.points().T))[1][:, ::-1]
        self._start_from(weights_of(self.module).moved(axes[:, :count]))

    def imitate(self, points: np.ndarray) -> None:
        """Learn these coordinates by least squares, and go on from there in steps too short to shake them up."""
        target = torch.as_tensor(points, dtype=torch.float32, device=self.device)
        for step in range(_IMITATING_STEPS):
            items = self.batches[step % len(self.batches)].items
            wanted = target if items is None else target.index_select(0, items)
            self._step((self._points_of(items) - wanted).square().mean(), 1 - step / _IMITATING_STEPS)
        self._start_from(weights_of(self.module))
        self.rates = [(group, _GENTLE * rate) for group, rate in self.rates]

    def run_epoch(self, share_of_rates: float = 1.0) -> torch.Tensor:
        """One pass over the batches, in which nothing waits for the device. Return the mean objective, still on it."""
        objectives = []
        for number in self.rng.permutation(len(self.batches)):
            objective = self.objective(self.batches[number])
            self._step(objective, share_of_rates)
            objectives.append(objective.detach())
        return torch.stack(objectives).mean()

    def _step(self, objective: torch.Tensor, share_of_rates: float) -> None:
        for group, rate in self.rates:
            group["lr"] = share_of_rates * rate
        objective.backward()
        for optimiser in self.optimisers:
            optimiser.step()
        self.module.zero_grad()

    def _points_of(self, items: torch.Tensor | None) -> torch.Tensor:
        return self.module(self.inputs if items is None else self.inputs.index_select(0, items))

    def objective(self, batch: _Batch) -> torch.Tensor:
        module = self.module
        points = self._points_of(batch.items)
        axes = points.T.contiguous()  # With few axes, arithmetic along the rows is twice as quick.
        near, far = ((_gather(axes, one) - _gather(axes, other)).square().sum(0) for one, other in batch.rows.split(2))
        if module.linear is None:
            losses = ((near + 1e-8).sqrt() - (far + 1e-8).sqrt() + 1).relu()
            penalty = 0.0 if batch.stiffness is None else batch.stiffness[0] @ near + batch.stiffness[1] @ far
        else:
            losses = torch.nn.functional.softplus(near - far)
            of_layers = sum(each.square().sum() for each in [*_hidden_matrices(module), module.output.weight])
            penalty = module.linear.weight.square().sum() + _LAYER_PRICE * of_layers
        return batch.weights @ losses + self.settings.alpha * penalty

    def points(self) -> np.ndarray:
        """In float32, as a saved network gives them."""
        with torch.no_grad():
            blocks = [self.module(block.to(self.device)) for block in self.exact_inputs.split(BLOCK)]
        points = torch.cat(blocks).cpu().numpy()
        if not np.isfinite(points).all():
            raise ValueError(advice("The network diverged. Lower {learning_rate}."))
        return points


def _optimisers(module: EmbeddingNetwork, settings: Settings, device: torch.device) -> list[torch.optim.Optimizer]:
    for_muon = _hidden_matrices(module) if settings.optimizer == "muon" else []
    in_layers = [*module.hidden.parameters(), *module.output.parameters()]
    groups: list[dict[str, Any]] = [
        {"params": [each for each in in_layers if not any(each is other for other in for_muon)]}
    ]
    if module.linear is not None:
        groups.append({"params": module.linear.parameters(), "lr": _LINEAR_RATE * settings.learning_rate})
    adam = torch.optim.Adam(groups, settings.learning_rate, betas=(0.9, 0.99), fused=device.type in ("cpu", "cuda"))
    rate = _MUON_ON_CODES if module.linear is None else _MUON_ON_FEATURES
    return [adam, Muon(for_muon, rate, devices.quickest_precision(device))] if for_muon else [adam]


def _hidden_matrices(module: EmbeddingNetwork) -> list[torch.Tensor]:
    return [each for each in module.hidden.parameters() if each.ndim == 2]


def _gather(axes: torch.Tensor, items: torch.Tensor) -> torch.Tensor:
    """``axes[:, items]``, by the operation whose gradient is summed in a fixed order on this device.

    torch lists the gradient of index_select as nondeterministic on CUDA, and that of indexing as nondeterministic on
    the CPU. Choosing between them avoids torch.use_deterministic_algorithms, which acts on the whole process.
    """
    return axes.index_select(1, items) if axes.device.type == "cpu" else axes[:, items]


def _batches(
    quadruplets: np.ndarray,
    weights: np.ndarray,
    stiffness: np.ndarray | None,
    n_items: int,
    size: int,
    device: torch.device,
    rng: np.random.Generator,
) -> list[_Batch]:
    """Each distinct item of a batch goes through the network once."""
    count = math.ceil(len(weights) / size)
    unit, batches = weights.sum() / count, []
    for part in np.array_split(rng.permutation(len(weights)), count) if count > 1 else [slice(None)]:
        rows, items = np.ascontiguousarray(quadruplets[part].T), None
        is_named = np.zeros(n_items, dtype=bool)  # A mask finds the distinct items without a sort.
        is_named[rows] = True
        if count > 1 and not is_named.all():
            rows, items = (np.cumsum(is_named) - 1)[rows], torch.as_tensor(np.flatnonzero(is_named), device=device)
        shares = torch.as_tensor(weights[part] / unit, dtype=torch.float32, device=device)
        springs = None
        if stiffness is not None:
            scaled = np.ascontiguousarray(stiffness[part].T * (count / n_items), dtype=np.float32)
            springs = torch.as_tensor(scaled, device=device)
        batches.append(_Batch(items, torch.tensor(rows, dtype=torch.int64, device=device), shares, springs))
    return batches
