"""How far each hot path is from the least time that one core's arithmetic or memory allows."""

from typing import NamedTuple
from unittest import mock

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import poe
from benchmarks import studies
from benchmarks.harness import seconds_of, table, timed
from benchmarks.mkpoe import problem_of
from poe.direct import stochastic
from poe.likelihood.objective import Setting
from poe.likelihood.observations import Observations
from poe.sdp import low_rank
from poe_graphs import cycles


class Rates(NamedTuple):
    """Seconds for one operation in single precision, and for one scattered load from cache."""

    per_flop: float
    per_load: float


class HotPath(NamedTuple):
    work: str
    seconds: float
    floor: float
    counted: str


def measure_rates(rng):
    matrix = rng.random((1000, 1000), dtype=np.float32)
    cached = rng.random(10_000, dtype=np.float32)
    positions = rng.integers(len(cached), size=100_000)
    return Rates(
        per_flop=seconds_of(np.matmul, matrix, matrix, repeats=5) / 2e9,
        per_load=seconds_of(cached.take, positions, repeats=50) / len(positions),
    )


def breaking_cycles(rates):
    graph = studies.read("materials/train.csv").graph()
    return HotPath(
        "Breaking the cycles of materials",
        seconds=seconds_of(graph.break_cycles, repeats=5),
        floor=2 * min(cycles._VISITS, 132 * len(graph)) * rates.per_load,
        counted="two scattered loads for each visit to an edge",
    )


def low_rank_solve(rates):
    answers, kernels, folds = studies.artists()
    train_rows, _ = next(folds.split(answers))
    train = answers[train_rows]
    model = poe.MKPOE(kernels, combine="separate", loss="hinge", random_state=0).fit(train)
    problem = problem_of(model, train)
    (solution, report), seconds = timed(low_rank.solve, problem, 1e-3, 20_000, repeats=3)
    flops = sum(
        (4 * factor.size + 12 * len(problem.pairs)) * block.shape[1]
        for factor, block in zip(problem.factors, solution.blocks)
    )
    return HotPath(
        "Low-rank SDP, one aset400 fold",
        seconds=seconds,
        floor=report.iterations * flops * rates.per_flop,
        counted="the arithmetic of its iterations, at the final rank",
    )


def stochastic_pass(rates, train, rng):
    points = rng.normal(size=(10_000, 2)).astype(np.float32)
    rows = train.quadruplets.copy()
    shares = np.ones(1, np.float32)
    return HotPath(
        "A stochastic pass, 10,000 items",
        seconds=seconds_of(stochastic._pass, points, rows, shares, np.float32(0.1), repeats=9),
        floor=8 * len(train) * rates.per_load,
        counted="four scattered loads and stores a row",
    )


def gradient(rates, train, rng):
    objective = Setting(16, 1.0).objective(Observations(train.questions, 10_000, "logistic"))
    return HotPath(
        "A gradient in 16 dimensions, the same rows",
        seconds=seconds_of(objective, rng.normal(size=160_000).astype(np.float32), repeats=9),
        floor=32 * len(train) * rates.per_load,
        counted="sixteen scattered accesses a row, each of two vector registers",
    )


def network_steps(rates, train):
    poe.OENN(2, max_iter=1).fit(train[:99])
    with mock.patch("poe.compute.torch_device.quickest_precision", return_value=torch.float32):
        model = poe.OENN(2, device="cpu", alpha=0, width=200, max_iter=40).fit(train)
    return HotPath(
        "Forty OENN steps in float32, 10,000 items",
        seconds=model.solve_report_.seconds,
        floor=40 * 10_000 * 16 * 200**2 * rates.per_flop,
        counted="its layers' matrix products",
    )


def floors():
    rng = np.random.default_rng(0)
    torch.set_num_threads(1)
    with threadpool_limits(1):
        rates = measure_rates(rng)
        train, _ = studies.unit_square(10_000)
        paths = [
            breaking_cycles(rates),
            low_rank_solve(rates),
            stochastic_pass(rates, train, rng),
            gradient(rates, train, rng),
            network_steps(rates, train),
        ]
    rows = [
        (work, f"{1000 * seconds:,.1f}", f"{1000 * floor:,.1f}", f"{seconds / floor:.1f}×", counted)
        for work, seconds, floor, counted in paths
    ]
    remark = (
        f"One core does {1e-9 / rates.per_flop:.0f} GFLOPS in single precision, "
        f"and a scattered load from cache in {1e9 * rates.per_load:.1f} ns."
    )
    return f"{table(['Work', 'ms', 'Floor', 'Ratio', 'The floor counts'], rows)}\n\n{remark}"
