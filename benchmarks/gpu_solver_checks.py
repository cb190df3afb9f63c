"""The pair operator, the direct solver and the margin problems on a device, against the CPU.

Each check takes a torch device, and returns what it found and whether that passes.
"""

import warnings
from functools import partial
from unittest import mock

import numpy as np
import torch

import poe
from poe.compute.arrays import to_host
from poe.compute.devices import CPU
from poe.compute.pairs import BOTH_ENDS
from poe.compute.torch_device import TorchDevice

# Just too many for the dual matrix to be formed, so that the bound comes from Lanczos's method.
N_ITEMS = 2100


def awkward_pairs(design, n_items=3000, n_pairs=60_000):
    """(pairs, 2) items, and points for them."""
    rng = np.random.default_rng(0)
    ends = rng.integers(n_items, size=(n_pairs, 2))
    points = rng.normal(size=(n_items, 12))
    if design == "hub":
        ends[: n_pairs // 2, 1] = 7
    if design == "repeats":  # More pairs than the square of the items.
        ends = ends % 20
        points = points[:20]
    if design == "wide":  # A long chain, of which only neighbours are asked about.
        ends[:, 1] = (ends[:, 0] + 1) % n_items
        points[:, 0] = 3 * np.arange(n_items)
    return ends.astype(np.int32), points.astype(np.float32)


def operator_matches_the_loops(device, design):
    ends, points = awkward_pairs(design)
    weights = np.random.default_rng(1).uniform(0, 1, (1, len(ends))).astype(np.float32)

    def products(device):
        pairs = device.pairs(ends, BOTH_ENDS, len(points))
        X = device.put(points)
        return to_host(pairs.squares(X)), to_host(pairs.laplacian(device.put(weights))(X))

    squares, pulls = products(TorchDevice(device))
    exact_squares, exact_pulls = products(CPU)
    of_squares = np.max(np.abs(squares - exact_squares) / (1 + exact_squares))
    of_pulls = np.linalg.norm(pulls - exact_pulls) / np.linalg.norm(exact_pulls)
    found = f"distances within {of_squares:.1e}, and the Laplacian within {of_pulls:.1e}"
    return found, max(of_squares, of_pulls) < 1e-4


def small_study(n_items=N_ITEMS, answers_each=10):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(n_items, 3))
    features = points @ rng.normal(size=(3, 40)) + rng.normal(size=(n_items, 40))
    answers = poe.datasets.simulate_answers(
        points, answers_each * n_items, noise=0.2, random_state=0
    )
    return answers, {"vectors": poe.Kernel(features.astype(np.float32), "linear")}


def estimator(method, kernels, device):
    if method == "direct":
        return poe.OrdinalEmbedding(
            3, alpha=0.3, n_init=1, noise_power=1, random_state=0, device=device
        )
    if method == "soft POE":
        return poe.POE(beta=0.1, tol=1e-2, device=device)
    return poe.MKPOE(kernels, beta=0.01, device=device)


def fit_matches_the_cpu(device, method):
    """A bound from either must also hold for the other's objective."""
    answers, kernels = small_study() if method == "soft POE" else small_study(300, 40)
    name = TorchDevice(device).name
    first = estimator(method, kernels, name).fit(answers)
    again = estimator(method, kernels, name).fit(answers)
    on_cpu = estimator(method, kernels, "cpu").fit(answers).solve_report_
    report = first.solve_report_
    apart = abs(report.objective / on_cpu.objective - 1)
    is_repeated = np.array_equal(first.embedding_, again.embedding_)
    is_sound = report.bound is None or (
        report.status == "optimal" and report.bound <= on_cpu.objective
    )
    second_map = "the same" if is_repeated else "another"
    found = f"objectives {apart:.1e} apart; {second_map} map on a second run"
    return found, apart < 1e-3 and is_repeated and is_sound and name in report.solver


def memory_is_within_the_estimate(device, method):
    answers, kernels = small_study(100_000, 20)
    estimates = []
    torch.cuda.reset_peak_memory_stats(device)
    held = torch.cuda.memory_allocated(device)
    with mock.patch.object(
        TorchDevice, "require_memory", lambda _, size, *words: estimates.append(size)
    ):
        estimator(method, kernels, str(device)).fit(answers)
    peak = torch.cuda.max_memory_allocated(device) - held
    return (
        f"{peak / 1e9:.2f} GB, which is {peak / max(estimates):.0%} of the estimate",
        peak <= max(estimates),
    )


def running_out_of_memory_is_one_error(device):
    answers, _ = small_study(100_000, 20)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-3, device.index)
    try:
        with warnings.catch_warnings(action="ignore"):
            estimator("soft POE", None, str(device)).fit(answers)
    except poe.TooLargeError as error:
        return str(error), "ran out of memory" in str(error)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0, device.index)
    return "no error", False


_METHODS = "direct", "soft POE", "MK-POE"
CHECKS = {
    "The pair operator, with a hub": partial(operator_matches_the_loops, design="hub"),
    "The pair operator, with repeated pairs": partial(operator_matches_the_loops, design="repeats"),
    "The pair operator, in a very wide map": partial(operator_matches_the_loops, design="wide"),
} | {
    f"A small fit beside the CPU's: {method}": partial(fit_matches_the_cpu, method=method)
    for method in _METHODS
}
CUDA_CHECKS = {
    f"Peak GPU memory, 100,000 items: {method}": partial(
        memory_is_within_the_estimate, method=method
    )
    for method in _METHODS
} | {"A solve that runs out of memory": running_out_of_memory_is_one_error}
