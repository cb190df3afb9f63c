"""How far each hot path is from the least time that this machine's arithmetic or memory allows, on one core."""

from unittest import mock

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import poe
from benchmarks import studies
from benchmarks.harness import table, timed
from benchmarks.mkpoe import problem_of
from poe.direct import stochastic
from poe.likelihood.objective import Setting
from poe.likelihood.observations import Observations
from poe.sdp import low_rank
from poe_graphs import cycles


def floors():
    rng = np.random.default_rng(0)
    torch.set_num_threads(1)
    with threadpool_limits(1):
        matrix, cached = (
            rng.random((1000, 1000), dtype=np.float32),
            rng.random(10_000, dtype=np.float32),
        )
        per_flop = timed(np.matmul, matrix, matrix, repeats=5)[1] / 2e9
        places = rng.integers(len(cached), size=100_000)
        per_load = timed(cached.take, places, repeats=50)[1] / len(places)
        rows = []

        graph = studies.read("materials/train.csv").graph()
        seconds = timed(graph.break_cycles, repeats=5)[1]
        rows.append(
            (
                "Breaking the cycles of materials",
                seconds,
                2 * min(cycles._VISITS, 132 * len(graph)) * per_load,
                "two scattered loads for each visit to an edge",
            )
        )

        answers, kernels, folds = studies.artists()
        train = answers[next(folds.split(answers))[0]]
        problem = problem_of(
            poe.MKPOE(kernels, combine="separate", loss="hinge", random_state=0).fit(train), train
        )
        (solution, report), seconds = timed(low_rank.solve, problem, 1e-3, 20_000, repeats=3)
        flops = sum(
            (4 * factor.size + 12 * len(problem.pairs)) * block.shape[1]
            for factor, block in zip(problem.factors, solution.blocks)
        )
        rows.append(
            (
                "Low-rank SDP, one aset400 fold",
                seconds,
                report.iterations * flops * per_flop,
                "the arithmetic of its iterations, at the final rank",
            )
        )

        train = studies.unit_square(10_000)[0]
        arguments = (
            rng.normal(size=(10_000, 2)).astype(np.float32),
            train.quadruplets.copy(),
            np.ones(1, np.float32),
            np.float32(0.1),
        )
        rows.append(
            (
                "A stochastic pass, 10,000 items",
                timed(stochastic._pass, *arguments, repeats=9)[1],
                8 * len(train) * per_load,
                "four scattered loads and stores a row",
            )
        )
        objective = Setting(16, 1.0).objective(Observations(train.questions, 10_000, "logistic"))
        rows.append(
            (
                "A gradient in 16 dimensions, the same rows",
                timed(objective, rng.normal(size=160_000).astype(np.float32), repeats=9)[1],
                32 * len(train) * per_load,
                "sixteen scattered accesses a row, each of two vector registers",
            )
        )

        poe.OENN(2, max_iter=1).fit(train[:99])
        with mock.patch("poe.compute.torch_device.quickest_precision", return_value=torch.float32):
            seconds = (
                poe.OENN(2, device="cpu", alpha=0, width=200, max_iter=40)
                .fit(train)
                .solve_report_.seconds
            )
        floor = 40 * 10_000 * 16 * 200**2 * per_flop
        rows.append(
            (
                "Forty OENN steps in float32, 10,000 items",
                seconds,
                floor,
                "its layers' matrix products",
            )
        )
    cells = [
        (work, f"{1000 * seconds:,.1f}", f"{1000 * floor:,.1f}", f"{seconds / floor:.1f}×", why)
        for work, seconds, floor, why in rows
    ]
    rates = (
        f"One core does {1e-9 / per_flop:.0f} GFLOPS in single precision, "
        f"and a scattered load from cache in {1e9 * per_load:.1f} ns."
    )
    return f"{table(['Work', 'ms', 'Floor', 'Ratio', 'The floor counts'], cells)}\n\n{rates}"
