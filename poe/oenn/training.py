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
from functools import partial

import numpy as np
import torch

from poe.compute import torch_device
from poe.compute.devices import CPU, Device
from poe.compute.solve_report import SolveReport
from poe.likelihood.losses import row_losses
from poe.oenn.design import LEARNING_RATE, MAX_EPOCHS, SPARE_AXES, NetworkDesign
from poe.oenn.loss import Batch, batches_of, loss_of
from poe.oenn.network import BLOCK, Network
from poe.oenn.optimisers import Adam, Muon
from poe.oenn.torch_module import EmbeddingNetwork, weights_of
from poe.support.advice import advice

log = logging.getLogger(__name__)
_PAPERS_LOSS = partial(
    row_losses.oenn, smooth=1e-8, corner=1e-6
)  # Momentum needs no rounded corner.
_LAYER_PRICE = 4.0  # At the linear path's price, the layers memorise a few hundred items.
_MUON_ON_CODES, _MUON_ON_FEATURES = 0.15, 0.05  # Step sizes.
_IMITATING_STEPS, _GENTLE = 100, 0.3  # The second is a share of the usual step sizes.
_LINEAR_RATE = 16  # Times Adam's step size, since one matrix has to make the whole map.
# By optimiser: training has stalled when so many steps lower the objective by less than this share plus this amount.
_STALLS = {"muon": (20, 0.03, 0.035), "adam": (50, 0.01, 0.003)}
_MOVE, _LAST_MOVE = (
    1.5,
    5,
)  # Times those steps, to settle under a new penalty: on the way, and at its end.


@dataclass(frozen=True)
class Settings:
    alpha: float = 0.0
    optimizer: str = "muon"
    learning_rate: float = LEARNING_RATE
    max_epochs: int = MAX_EPOCHS
    stiffness: np.ndarray | None = (
        None  # (rows, 2): each row's part of the springs on its pairs, for alpha on codes.
    )
    first_map: np.ndarray | None = None  # For the network to imitate before it sees the answers.
    path: tuple[
        float, ...
    ] = ()  # Weaker penalties through which training goes first, the weakest first.
    is_a_trial: bool = False  # Whether it only serves a search.
    rows_on: Device = (
        CPU  # Where the loss is worked out: on the network's own device, or in the compiled loops.
    )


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
    A network that imitates a first map has none, as it would curl up in them. After that, it settles under each
    later penalty of its path in turn.

    The host waits for the device only to read the objective, after 20 steps or more. ``callback`` then gets the points.
    """
    began, (n_steps, least_share, least_gain) = time.perf_counter(), _STALLS[settings.optimizer]
    n_spare = SPARE_AXES if settings.alpha and settings.first_map is None else 0
    start = Network.at_random(
        design.layer_sizes(n_spare), rng, with_linear_path=design.has_features
    )
    with torch_device.own_modes(device):
        training = Training(start, design, inputs, quadruplets, weights, settings, device, rng)
        training.alpha, *later = *settings.path, settings.alpha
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
        is_on_the_way = bool(later) or settings.is_a_trial
        lowered = min(math.ceil(held / 2) if is_on_the_way else held, settings.max_epochs - held)
        if lowered:
            objective = training.settle(lowered)
        for alpha in later:
            objective = training.move_to(alpha, _LAST_MOVE if alpha == settings.alpha else _MOVE)
        network, points = weights_of(training.module), training.points()
    place = device.type if settings.rows_on.is_host else settings.rows_on.name
    solver = f"{settings.optimizer} on {place}" + " in bfloat16" * (
        training.inputs.dtype == torch.bfloat16
    )
    status, seconds = "converged" if has_stalled else "stopped", time.perf_counter() - began
    return (
        network,
        points,
        SolveReport(
            solver, status, objective, None, None, training.n_epochs, seconds, (str(design),)
        ),
    )


def retrain(
    start: Network,
    design: NetworkDesign,
    inputs: np.ndarray,
    quadruplets: np.ndarray,
    weights: np.ndarray,
    settings: Settings,
    device: torch.device,
    rng: np.random.Generator,
) -> Network:
    """From a network that was trained under a neighbouring penalty. It has only to settle again."""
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
        settings: Settings,
        device: torch.device,
        rng: np.random.Generator,
    ) -> None:
        self.settings, self.device, self.rng = settings, device, rng
        self.exact_inputs = torch.from_numpy(inputs.astype(np.float32, copy=False))  # On the host.
        self.inputs = self.exact_inputs.to(device, precision_of_layers(design, device))
        self.batches = batches_of(
            quadruplets, weights, settings.stiffness, design, settings.rows_on, device, rng
        )
        self.alpha, self.n_epochs = settings.alpha, 0
        self.pace = 1.0  # A share of the usual step sizes.
        self._start_from(start)

    def _start_from(self, network: Network) -> None:
        self.module = EmbeddingNetwork(network, self.device)
        self.optimisers = _optimisers(self.module, self.settings, self.device)

    def keep_leading_axes(self, count: int) -> None:
        axes = np.linalg.eigh(np.cov(self.points().T))[1][:, ::-1]
        self._start_from(weights_of(self.module).moved(axes[:, :count]))

    def imitate(self, points: np.ndarray) -> None:
        """Learn these coordinates by least squares, and go on from there in steps too short to shake them up."""
        target = torch.as_tensor(points, dtype=torch.float32, device=self.device)
        for step in range(_IMITATING_STEPS):
            items = self.batches[step % len(self.batches)].items
            wanted = target if items is None else target.index_select(0, items)
            self._step(
                (self._points_of(items) - wanted).square().mean(), 1 - step / _IMITATING_STEPS
            )
        self._start_from(weights_of(self.module))
        self.pace = _GENTLE

    def move_to(self, alpha: float, length: float) -> float:
        """Settle under another penalty, with no momentum left from the last. Return the objective."""
        self.alpha, n_steps = alpha, length * _STALLS[self.settings.optimizer][0]
        self.optimisers = _optimisers(self.module, self.settings, self.device)
        return self.settle(min(math.ceil(n_steps / len(self.batches)), self.settings.max_epochs))

    def settle(self, n_epochs: int) -> float:
        """Lower the step sizes to 0. Return the last epoch's objective."""
        objectives = [self.run_epoch(1 - epoch / n_epochs) for epoch in range(n_epochs)]
        return float(objectives[-1])

    def run_epoch(self, share_of_rates: float = 1.0) -> torch.Tensor:
        """One pass over the batches, in which nothing waits for the device. Return the mean objective, still on it."""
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

    def objective(self, batch: Batch) -> torch.Tensor:
        module, alpha = self.module, self.alpha
        points = self._points_of(batch.items)
        if module.linear is None:
            return loss_of(points, batch, _PAPERS_LOSS, alpha)
        layers = torch.cat(
            [each.ravel() for each in [*_hidden_matrices(module), module.output.weight]]
        )
        penalty = module.linear.weight.square().sum() + _LAYER_PRICE * (layers @ layers)
        return loss_of(points, batch, row_losses.ste, 0.0) + alpha * penalty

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
    module: EmbeddingNetwork, settings: Settings, device: torch.device
) -> list[Adam | Muon]:
    for_muon = _hidden_matrices(module) if settings.optimizer == "muon" else []
    in_layers = [*module.hidden.parameters(), *module.output.parameters()]
    for_adam = [each for each in in_layers if not any(each is other for other in for_muon)]
    rates = [settings.learning_rate] * len(for_adam)
    if module.linear is not None:
        for_adam.append(module.linear.weight)
        rates.append(_LINEAR_RATE * settings.learning_rate)
    rate = _MUON_ON_CODES if module.linear is None else _MUON_ON_FEATURES
    return [Adam(for_adam, rates), Muon(for_muon, rate, torch_device.quickest_precision(device))]


def _hidden_matrices(module: EmbeddingNetwork) -> list[torch.Tensor]:
    return [layer.weight for layer in module.hidden]
