"""The times that an H100 should meet on simulated studies, from an array to a fitted model."""

import importlib.util
import time
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import torch

import poe
from benchmarks import gpu_checks

FULL_SIZE = 1_000_000
MARK_GPU = "H100"
DIMENSION = 5


class Study(NamedTuple):
    points: np.ndarray | None
    triplets: np.ndarray
    test: np.ndarray  # Quadruplets.


class Target(NamedTuple):
    work: str
    seconds: float
    study: Callable  # From a number of items.
    model: Callable  # From the study and the name of a device.
    least_accuracy: float  # At the full size.
    share: float = 1  # Of the full size.

    def is_in_time(self, hardware, n_items, seconds):
        """Other hardware and other sizes have no time limit."""
        return (
            seconds <= self.seconds or MARK_GPU not in hardware or n_items != self.share * FULL_SIZE
        )


@cache
def noisy(n_items):
    """Thirty triplets for each item in a cube. Each distance is judged with an error of a tenth."""
    rng = np.random.default_rng(0)
    points = rng.random((n_items, DIMENSION), dtype=np.float32)

    def answered(count, seed):
        rows = gpu_checks.simulate(points, count, seed)
        near, far = (
            np.linalg.norm(points[rows[:, 0]] - points[rows[:, end]], axis=1) for end in (1, 3)
        )
        is_kept = near * rng.lognormal(0, 0.1 * 2**0.5, count) < far
        return np.where(is_kept[:, None], rows, rows[:, [2, 3, 0, 1]])

    return Study(points, answered(30 * n_items, 1).take([0, 1, 3], axis=1), answered(100_000, 2))


def fewer_noisy(n_items):
    study = noisy(n_items)
    return study._replace(triplets=study.triplets[: 20 * n_items])


def unit_square(n_items):
    train, test = gpu_checks.unit_square(n_items)
    return Study(None, train.take([0, 1, 3], axis=1), test)


def direct_with_settings(_, device):
    return poe.OrdinalEmbedding(
        DIMENSION, alpha=0.04, n_init=1, noise_power=1, random_state=0, device=device
    )


def mkpoe(study, device):
    rng = np.random.default_rng(0)
    n_items = len(study.points)
    features = rng.standard_normal((n_items, 384), dtype=np.float32)
    features += (study.points - 0.5) @ rng.standard_normal((DIMENSION, 384), dtype=np.float32)
    kernels = {"vectors": poe.Kernel(features, "cosine")}
    return poe.MKPOE(kernels, beta=max(0.001, 100 / n_items), device=device)


def plain_network(_, device):
    return poe.OENN(2, device, random_state=0, alpha=0)


def default_fit(_, device):
    return poe.OrdinalEmbedding(random_state=0, device=device)


def soft_poe(_, device):
    return poe.POE(beta=0.11, device=device)


def default_network(_, device):
    return poe.OENN(device=device, random_state=0)


TARGETS = [
    Target("The default fit", 10, noisy, default_fit, 0.83),
    Target("The direct fit, settings given", 3, noisy, direct_with_settings, 0.83),
    Target("Soft POE, one beta, to a proved 1e-3", 10, fewer_noisy, soft_poe, 0.7),
    Target("MK-POE, 384 features, one beta", 5, fewer_noisy, mkpoe, 0.8),
    Target("OENN with its search, noisy", 6, noisy, default_network, 0.8, share=0.1),
    Target("OENN, `alpha=0`", 1.5, unit_square, plain_network, 0.95, share=0.1),
    Target("OENN, `alpha=0`", 60, unit_square, plain_network, 0.95),
]


def measure(target, device, hardware, full_size):
    """What was found, and whether that passes.

    A small fit comes first, so that no library's start is timed.
    """
    n_items = size_of(target, full_size)
    if n_items > 10_000:
        small = target.study(3000)
        target.model(small, device).fit(small.triplets)
    study = target.study(n_items)
    model = target.model(study, device)
    start = time.perf_counter()
    model.fit(study.triplets)
    seconds = time.perf_counter() - start
    accuracy = 1 - gpu_checks.error(model.embedding_, study.test)
    report = model.solve_report_
    proof = "" if report.gap is None else f", gap {report.gap:.1e}"
    mark = f" (target {target.seconds:g} s on an {MARK_GPU})" if full_size == FULL_SIZE else ""
    found = f"{seconds:.1f} s{mark}, test accuracy {accuracy:.3f}{proof}"
    is_accurate = accuracy >= (target.least_accuracy if full_size == FULL_SIZE else 0.6)
    is_in_time = target.is_in_time(hardware, n_items, seconds)
    return found, is_accurate and report.status != "stopped" and is_in_time


def size_of(target, full_size):
    return max(int(target.share * full_size), min(full_size, 100))


def has_pymde():
    return importlib.util.find_spec("pymde") is not None


def pymde(device, n_items):
    """The logistic loss of the same triplets, with the dimension given.

    It gets the best of several settings.
    """
    import pymde

    study = noisy(n_items)
    runs = []
    warm_up = (3, 5)
    for sharpness, n_steps in [warm_up, (2, 30), (2, 60), (3, 30), (3, 60), (5, 60), (3, 120)]:
        start = time.perf_counter()
        rows = torch.tensor(study.triplets, device=device).long()
        edges = torch.cat([rows[:, [0, 1]], rows[:, [0, 2]]])

        def losses(distances, sharpness=sharpness):
            return torch.nn.functional.softplus(sharpness * torch.sub(*distances.chunk(2)))

        problem = pymde.MDE(n_items, DIMENSION, edges, losses, pymde.Standardized(), device=device)
        points = problem.embed(max_iter=n_steps, eps=0).cpu().numpy()
        runs.append((time.perf_counter() - start, 1 - gpu_checks.error(points, study.test)))
    best = max(accuracy for _, accuracy in runs)
    seconds, accuracy = min((seconds, score) for seconds, score in runs if score >= best - 0.002)
    return f"{seconds:.1f} s, test accuracy {accuracy:.3f}", True
