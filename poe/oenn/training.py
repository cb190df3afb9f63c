"""Train OENN's network, in torch (Haghiri, Vankadara and von Luxburg, 2019).

With d(i, j) = |f(x_i) - f(x_j)| for a network f, and means that are weighted over the rows,

    on codes:     minimise  mean max(0, d(i, j) - d(k, l) + 1)       + alpha sum stiffness d^2 / n
    on features:  minimise  mean ln(1 + exp(d(i, j)^2 - d(k, l)^2))  + alpha (|L|^2 + 4 sum |M|^2)

The stiffness is that of the springs on the asked pairs, among n items. L is the linear path, and M
is a layer's matrix. At alpha = 0 the first is the paper's loss, whose equations 2 and 4 have the
sign reversed.
"""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from poe.compute import torch_device
from poe.compute.devices import CPU, Device
from poe.compute.solve_report import SolveReport
from poe.likelihood.losses import row_losses
from poe.oenn.design import LEARNING_RATE, MAX_EPOCHS, SPARE_AXES, NetworkDesign
from poe.oenn.loss import RowBatch, batches_of, loss_of
from poe.oenn.network import BLOCK, Network
from poe.oenn.optimisers import Adam, Muon
from poe.oenn.torch_module import EmbeddingNetwork, weights_of
from poe.support.advice import advice

log = logging.getLogger(__name__)


class _StallRule(NamedTuple):
    """Training has stalled when so many steps gain less than this share plus this amount."""

    n_steps: int
    share: float
    amount: float


_STALL_RULES = {
    "muon": _StallRule(n_steps=20, share=0.03, amount=0.035),
    "adam": _StallRule(n_steps=50, share=0.01, amount=0.003),
}
# Momentum needs no rounded corner.
_PAPERS_LOSS = partial(row_losses.oenn, smooth=1e-8, corner=1e-6)
# At the linear path's price, the layers would memorise a few hundred items.
_LAYER_PRICE = 4.0
_MUON_RATE_ON_CODES = 0.15
_MUON_RATE_ON_FEATURES = 0.05
# The linear path's step size, in Adam's usual ones. That one matrix has to make the whole map.
_LINEAR_RATE = 16
_IMITATING_STEPS = 100
# The share of the usual step sizes that is taken after imitating a map.
_GENTLE_PACE = 0.3
# The steps to settle under a new penalty, as multiples of the stall rule's: on the way along a
# path, and at its end.
_MOVE = 1.5
_LAST_MOVE = 5


@dataclass(frozen=True)
class TrainingSettings:
    """How a network is trained.

    Attributes
    ----------
    stiffness : (rows, 2), each row's part of the springs on its pairs, for alpha on codes
    first_map : points for the network to imitate before it sees the answers
    path : weaker penalties through which training goes first, the weakest first
    is_a_trial : whether the network only serves a search
    rows_on : where the loss is worked out: on the network's own device, or in the compiled loops
    """

    alpha: float = 0.0
    optimizer: str = "muon"
    learning_rate: float = LEARNING_RATE
    max_epochs: int = MAX_EPOCHS
    stiffness: np.ndarray | None = None
    first_map: np.ndarray | None = None
    path: tuple[float, ...] = ()
    is_a_trial: bool = False
    rows_on: Device = CPU


class TrainedNetwork(NamedTuple):
    network: Network
    points: np.ndarray
    report: SolveReport


def train(
    design: NetworkDesign,
    inputs: np.ndarray,
    quadruplets: np.ndarray,
    weights: np.ndarray,
    settings: TrainingSettings,
    device: torch.device,
    rng: np.random.Generator,
    callback: Callable[[np.ndarray], None] | None = None,
) -> TrainedNetwork:
    """Keep the step sizes until progress stalls, then lower them to 0 over as many epochs again.

    Noisy answers trap a map of few dimensions. So under a penalty, which keeps them small, it has
    spare axes at first. A network that imitates a first map has none, as it would curl up in them.
    After that, it settles under each later penalty of its path in turn.

    The host waits for the device only to read the objective, after 20 steps or more. ``callback``
    then gets the points.
    """
    began = time.perf_counter()
    n_spare = SPARE_AXES if settings.alpha and settings.first_map is None else 0
    sizes = design.layer_sizes(n_spare)
    start = Network.at_random(sizes, rng, with_linear_path=design.has_features)
    first_alpha, *later_alphas = [*settings.path, settings.alpha]

    with torch_device.own_modes(device):
        training = Training(start, design, inputs, quadruplets, weights, settings, device, rng)
        training.alpha = first_alpha
        if settings.first_map is not None:
            training.imitate(settings.first_map)
        objective, has_stalled = training.run_until_stalled(callback)
        if n_spare:
            training.keep_leading_axes(design.n_components)

        n_held = training.n_epochs
        is_on_the_way = bool(later_alphas) or settings.is_a_trial
        n_to_settle = math.ceil(n_held / 2) if is_on_the_way else n_held
        n_to_settle = min(n_to_settle, settings.max_epochs - n_held)
        if n_to_settle:
            objective = training.settle(n_to_settle)
        for alpha in later_alphas:
            objective = training.move_to(alpha, _LAST_MOVE if alpha == settings.alpha else _MOVE)
        network = weights_of(training.module)
        points = training.points()

    report = SolveReport(
        solver=training.describe_solver(),
        status="converged" if has_stalled else "stopped",
        objective=objective,
        bound=None,
        gap=None,
        iterations=training.n_epochs,
        seconds=time.perf_counter() - began,
        notes=(str(design),),
    )
    return TrainedNetwork(network, points, report)


def retrain(
    start: Network,
    design: NetworkDesign,
    inputs: np.ndarray,
    quadruplets: np.ndarray,
    weights: np.ndarray,
    settings: TrainingSettings,
    device: torch.device,
    rng: np.random.Generator,
) -> Network:
    """From a network that was trained under a neighbouring penalty, and has only to settle."""
    with torch_device.own_modes(device):
        training = Training(start, design, inputs, quadruplets, weights, settings, device, rng)
        training.move_to(settings.alpha, _MOVE)
        return weights_of(training.module)


def precision_of_layers(design: NetworkDesign, device: torch.device) -> torch.dtype:
    """The weights, the last layer and the loss are always in float32."""
    return torch_device.quickest_precision(device) if design.suits_half_precision else torch.float32


class Training:
    """A network, its optimisers and its batches, all on one device."""

    def __init__(
        self,
        start: Network,
        design: NetworkDesign,
        inputs: np.ndarray,
        quadruplets: np.ndarray,
        weights: np.ndarray,
        settings: TrainingSettings,
        device: torch.device,
        rng: np.random.Generator,
    ) -> None:
        self.settings = settings
        self.device = device
        self.rng = rng
        self.exact_inputs = torch.from_numpy(inputs.astype(np.float32, copy=False))  # On the host.
        self.inputs = self.exact_inputs.to(device, precision_of_layers(design, device))
        self.batches = batches_of(
            quadruplets, weights, settings.stiffness, design, settings.rows_on, device, rng
        )
        self.alpha = settings.alpha
        self.stall_rule = _STALL_RULES[settings.optimizer]
        self.n_epochs = 0
        self.pace = 1.0  # A share of the usual step sizes.
        self._start_from(start)

    def _start_from(self, network: Network) -> None:
        self.module = EmbeddingNetwork(network, self.device)
        self.optimisers = _optimisers(self.module, self.settings, self.device)

    def describe_solver(self) -> str:
        rows_on = self.settings.rows_on
        device_name = self.device.type if rows_on.is_host else rows_on.name
        solver = f"{self.settings.optimizer} on {device_name}"
        if self.inputs.dtype == torch.bfloat16:
            solver += " in bfloat16"
        return solver

    def keep_leading_axes(self, count: int) -> None:
        _, shortest_first = np.linalg.eigh(np.cov(self.points().T))
        leading = shortest_first[:, ::-1][:, :count]
        self._start_from(weights_of(self.module).moved(leading))

    def imitate(self, points: np.ndarray) -> None:
        """Learn these points by least squares. Later steps are too short to shake them up."""
        target = torch.as_tensor(points, dtype=torch.float32, device=self.device)
        for step in range(_IMITATING_STEPS):
            items = self.batches[step % len(self.batches)].items
            wanted = target if items is None else target.index_select(0, items)
            error = (self._points_of(items) - wanted).square().mean()
            self._step(error, share_of_rates=1 - step / _IMITATING_STEPS)
        self._start_from(weights_of(self.module))
        self.pace = _GENTLE_PACE

    def run_until_stalled(
        self, callback: Callable[[np.ndarray], None] | None
    ) -> tuple[float, bool]:
        """Use up to half the epochs. Return the last objective, and whether progress stalled."""
        rule = self.stall_rule
        span = math.ceil(rule.n_steps / len(self.batches))
        most_epochs = math.ceil(self.settings.max_epochs / 2)
        best = math.inf
        has_stalled = False
        while self.n_epochs < most_epochs and not has_stalled:
            count = min(span, most_epochs - self.n_epochs)
            objective = float(sum(self.run_epoch() for _ in range(count))) / count
            has_gained = objective < best * (1 - rule.share) - rule.amount
            has_stalled = count == span and not has_gained
            best = min(best, objective)
            log.info("OENN epoch %d: objective %.4f", self.n_epochs, objective)
            if callback:
                callback(self.points())
        return objective, has_stalled

    def move_to(self, alpha: float, length: float) -> float:
        """Settle under another penalty, with no momentum left over. Return the objective."""
        self.alpha = alpha
        self.optimisers = _optimisers(self.module, self.settings, self.device)
        n_epochs = math.ceil(length * self.stall_rule.n_steps / len(self.batches))
        return self.settle(min(n_epochs, self.settings.max_epochs))

    def settle(self, n_epochs: int) -> float:
        """Lower the step sizes to 0. Return the last epoch's objective."""
        objectives = [self.run_epoch(1 - epoch / n_epochs) for epoch in range(n_epochs)]
        return float(objectives[-1])

    def run_epoch(self, share_of_rates: float = 1.0) -> torch.Tensor:
        """One pass over the batches. The mean objective stays on the device, so nothing waits."""
        objectives = []
        for number in self.rng.permutation(len(self.batches)):
            objective = self.objective(self.batches[number])
            self._step(objective, share_of_rates)
            objectives.append(objective.detach())
        self.n_epochs += 1
        return torch.stack(objectives).mean()

    def _step(self, objective: torch.Tensor, share_of_rates: float) -> None:
        objective.backward()
        for optimiser in self.optimisers:
            optimiser.step(self.pace * share_of_rates)
        self.module.zero_grad()

    def _points_of(self, items: torch.Tensor | None) -> torch.Tensor:
        return self.module(self.inputs if items is None else self.inputs.index_select(0, items))

    def objective(self, batch: RowBatch) -> torch.Tensor:
        module = self.module
        points = self._points_of(batch.items)
        if module.linear is None:
            return loss_of(points, batch, _PAPERS_LOSS, self.alpha)
        matrices = [*_hidden_matrices(module), module.output.weight]
        entries = torch.cat([matrix.ravel() for matrix in matrices])
        penalty = module.linear.weight.square().sum() + _LAYER_PRICE * (entries @ entries)
        return loss_of(points, batch, row_losses.ste, alpha=0.0) + self.alpha * penalty

    def points(self) -> np.ndarray:
        """In float32, as a saved network gives them."""
        with torch.no_grad():
            blocks = [
                self.module(block.to(self.device)) for block in self.exact_inputs.split(BLOCK)
            ]
        points = torch.cat(blocks).cpu().numpy()
        if not np.isfinite(points).all():
            raise ValueError(advice("The network diverged. Lower {learning_rate}."))
        return points


def _optimisers(
    module: EmbeddingNetwork, settings: TrainingSettings, device: torch.device
) -> list[Adam | Muon]:
    """Muon takes the hidden matrices if it was asked for, and Adam takes all the rest."""
    for_muon = _hidden_matrices(module) if settings.optimizer == "muon" else []
    in_layers = [*module.hidden.parameters(), *module.output.parameters()]
    taken = {id(matrix) for matrix in for_muon}
    for_adam = [tensor for tensor in in_layers if id(tensor) not in taken]
    rates = [settings.learning_rate] * len(for_adam)
    if module.linear is not None:
        for_adam.append(module.linear.weight)
        rates.append(_LINEAR_RATE * settings.learning_rate)
    muon_rate = _MUON_RATE_ON_CODES if module.linear is None else _MUON_RATE_ON_FEATURES
    muon = Muon(for_muon, muon_rate, torch_device.quickest_precision(device))
    return [Adam(for_adam, rates), muon]


def _hidden_matrices(module: EmbeddingNetwork) -> list[torch.Tensor]:
    return [layer.weight for layer in module.hidden]
