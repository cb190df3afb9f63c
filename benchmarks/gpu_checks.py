"""Checks of OENN's solver on one device, for both `python -m benchmarks.gpu` and pytest.

Each takes a torch device, and returns what it found and whether that passes.
"""

from functools import partial
from unittest import mock

import numpy as np
import torch

from poe.compute import torch_device
from poe.compute.devices import CPU
from poe.oenn import training as network
from poe.oenn.design import NetworkDesign, draw_codes
from poe.oenn.network import Network


def simulate(points, n_answers, seed):
    """Random triplets of distinct points, answered without noise, as (n_answers, 4) rows."""
    rng = np.random.default_rng(seed)
    n_items = len(points)
    anchor, first, second = (rng.integers(n_items - taken, size=n_answers) for taken in range(3))
    second += second >= first
    rows = np.column_stack([anchor, anchor + 1 + first, anchor, anchor + 1 + second]) % n_items
    return np.where(holds(points, rows)[:, None], rows, rows[:, [2, 3, 0, 1]]).astype(np.int32)


def holds(points, rows):
    near, far = (
        np.square(points[rows[:, first]] - points[rows[:, first + 1]]).sum(axis=1)
        for first in (0, 2)
    )
    return near < far


def error(points, rows):
    return 1 - float(holds(points, rows).mean())


def unit_square(n_items):
    """The OENN paper's task: uniform points, and 2 n log2 n answers. Also answers to test on."""
    points = np.random.default_rng(0).random((n_items, 2))
    train = simulate(points, int(2 * n_items * np.log2(n_items)), seed=1)
    return train, simulate(points, 100_000, seed=2)


def rows_on(device):
    """As in the estimator: the compiled loops on the CPU, and torch's pair operator elsewhere."""
    return CPU if device.type == "cpu" else torch_device.TorchDevice(device)


def fit(rows, n_items, device, *, codes="random", callback=None, **settings):
    """The points and the report of ``poe.OENN(2, alpha=0, random_state=0)``."""
    design = NetworkDesign.choose(
        n_items, inputs=codes, optimizer=settings.get("optimizer", "muon")
    )
    rng = np.random.default_rng(0)
    inputs = draw_codes(codes, n_items, design.n_inputs, int(rng.integers(2**63)))
    training = network.TrainingSettings(**settings, rows_on=rows_on(device))
    weights = np.ones(len(rows))
    _, points, report = network.train(
        design, inputs, rows, weights, training, device, rng, callback
    )
    return points, report


def small_training(device, inputs="random", batch_size=200, **settings):
    """It is the same on every device. Its batches of 200 lack some of the items."""
    rng = np.random.default_rng(0)
    design = NetworkDesign.choose(200, 2, inputs, 4, 8, batch_size)
    codes = rng.standard_normal((200, 4))
    start = Network.at_random(design.layer_sizes(), rng, with_linear_path=design.has_features)
    rows = simulate(codes, 2000, seed=1)
    training = network.TrainingSettings(
        stiffness=np.full((2000, 2), 0.025), rows_on=rows_on(device), **settings
    )
    return network.Training(start, design, codes, rows, np.ones(2000), training, device, rng)


def learns_two_moons(device, **settings):
    angles = np.linspace(0, np.pi, 50)
    moon = np.column_stack([np.cos(angles), np.sin(angles)])
    truth = np.vstack([moon, [1, 0.5] - moon]) + np.random.default_rng(0).normal(0, 0.05, (100, 2))
    train = simulate(truth, 5000, seed=1)
    test = simulate(truth, 100_000, seed=2)
    points, report = fit(train, 100, device, **settings)
    fitted = error(points, train)
    fresh = error(points, test)
    passed = (
        fitted < 0.03
        and fresh < 0.04
        and report.status == "converged"
        and device.type in report.solver
    )
    return f"training error {fitted:.3f}, test error {fresh:.3f}", passed


def one_seed_gives_one_result(device):
    """Few items have many answers each, so that the order of summing gradients would show."""
    rows = simulate(np.random.default_rng(0).random((50, 2)), 20_000, seed=1)
    fits = [fit(rows, 50, device, max_epochs=10) for _ in range(3)]
    maps = np.array([points for points, _ in fits])
    difference = np.abs(maps[1:] - maps[0]).max()
    return f"largest difference in 3 fits {difference:.2g}", bool(difference == 0)


def leaves_global_state(device):
    def state():
        on_cuda = device.type == "cuda"
        return {
            "CPU generator": torch.get_rng_state().tolist(),
            "GPU generator": torch.cuda.get_rng_state(device).tolist() if on_cuda else None,
            "deterministic mode": torch.get_deterministic_debug_mode(),
            "matrix precision": torch.get_float32_matmul_precision(),
        }

    before = state()
    fit(unit_square(20)[0], 20, torch_device.working_device(device), max_epochs=2)
    changed = [name for name, value in state().items() if value != before[name]]
    return f"changed: {', '.join(changed)}" if changed else "unchanged", not changed


def epoch_does_not_wait(device):
    training = small_training(device)
    training.run_epoch()  # The first builds the pairs' indexes.
    if device.type == "cuda":
        before = torch.cuda.get_sync_debug_mode()
        torch.cuda.set_sync_debug_mode("error")
    try:
        loss = training.run_epoch()
    finally:
        if device.type == "cuda":
            torch.cuda.set_sync_debug_mode(before)
    return f"none in {len(training.batches)} steps", loss.device.type == device.type


def gradient_matches_the_cpu(device):
    def gradient(device):
        training = small_training(device, alpha=0.1)
        training.objective(training.batches[0]).backward()
        return torch.cat([tensor.grad.flatten() for tensor in training.module.parameters()]).cpu()

    expected = gradient(torch.device("cpu"))
    difference = float((gradient(device) - expected).norm() / expected.norm())
    return f"relative difference {difference:.2g}", difference < 1e-3


def precision_costs_no_accuracy(device, n_items=2000):
    """With three times the usual answers, so that the map has to be finer."""
    points = np.random.default_rng(0).random((n_items, 2))
    train = simulate(points, 66 * n_items, seed=1)
    test = simulate(points, 100_000, seed=2)
    quick, report = fit(train, n_items, device)
    with mock.patch.object(torch_device, "quickest_precision", return_value=torch.float32):
        exact, _ = fit(train, n_items, device)
    found = (
        f"test error {error(quick, test):.4f} by {report.solver}, "
        f"and {error(exact, test):.4f} all in float32"
    )
    return found, error(quick, test) <= error(exact, test) + 0.002


def memory_is_within_the_estimate(device, n_items=50_000):
    rows, _ = unit_square(n_items)
    torch.cuda.reset_peak_memory_stats(device)
    held = torch.cuda.memory_allocated(device)
    fit(rows, n_items, device, max_epochs=1)
    peak = torch.cuda.max_memory_allocated(device) - held
    design = NetworkDesign.choose(n_items)
    estimate = design.gpu_bytes(len(rows), network.precision_of_layers(design, device).itemsize)
    return f"{peak / 1e9:.2f} GB, which is {peak / estimate:.0%} of the estimate", peak <= estimate


def out_of_memory_is_recognised(device):
    free = torch_device.free_gpu_memory(device)
    total = torch.cuda.get_device_properties(device).total_memory
    try:
        torch.empty(100 * total, dtype=torch.uint8, device=device)
    except RuntimeError as failure:
        found = f"{type(failure).__name__}, with {free / 1e9:.1f} GB free"
        return found, torch_device.is_out_of_memory(failure) and 0 < free <= total
    return "no error", False


CHECKS = {
    "Two moons": learns_two_moons,
    "Two moons, the paper's method": partial(learns_two_moons, codes="binary", optimizer="adam"),
    "One seed, repeated": one_seed_gives_one_result,
    "The global state of torch": leaves_global_state,
    "Waits for the device in an epoch": epoch_does_not_wait,
    "The gradient beside the CPU's": gradient_matches_the_cpu,
}
CUDA_CHECKS = {
    "The lower precision, 2,000 items": precision_costs_no_accuracy,
    "Peak GPU memory, 50,000 items": memory_is_within_the_estimate,
    "Asking for more memory than the GPU has": out_of_memory_is_recognised,
}
