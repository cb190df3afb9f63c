"""Soft POE: accuracy from few answers, speed against general solvers, and scale."""

import re
import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

import poe
from benchmarks import studies
from benchmarks.harness import Measurement, isolated, seconds_of, table, targets, timed
from poe.compute import geometry
from poe.sdp import conic, low_rank
from poe.sdp.certificate import certify
from poe.sdp.poe import soft_problem
from poe.sdp.problem import KernelSolution

CLOSE = 1e-3  # How near the optimum an objective must be.
SCS_SECONDS = 180  # The most that SCS may take.


def noisy_points(n_items, answers_each=20, noise=0.5):
    """Answers about normal points in five dimensions, to train on and to test."""
    points = np.random.default_rng(0).normal(size=(n_items, 5))
    train = poe.datasets.simulate_answers(
        points, answers_each * n_items, noise=noise, random_state=1
    )
    test = poe.datasets.simulate_answers(points, 100_000, noise=noise, random_state=2)
    return studies.TrainAndTest(train, test)


def few_answers():
    rows = []
    for noise, answers_each in [(0.5, 10), (0.5, 20), (0.5, 50), (0.5, 200), (0.0, 20), (0.0, 50)]:
        train, test = noisy_points(1000, answers_each, noise)
        soft = poe.POE(beta="auto", random_state=0).fit(train)
        direct = poe.OrdinalEmbedding(random_state=0).fit(train)
        figures = (
            f"{soft.score(test):.3f}",
            soft.n_components_,
            f"{direct.score(test):.3f}",
            direct.n_components_,
        )
        rows.append((f"{answers_each}, {'noisy' if noise else 'without noise'}", *figures))
    return table(["Answers an item", "Soft POE", "Its rank", "The default", "Its dimension"], rows)


def sdpa_input(problem):
    """The hinge problem in SDPA's standard form, with A and two slacks for each constraint."""
    size = problem.n_items
    count = len(problem.edges)
    lines = [count, 2, f"{size} {-2 * count}", " ".join(map(str, problem.margins))]
    penalty = sparse.triu(problem.penalty, format="coo")
    lines += [
        f"0 1 {i + 1} {j + 1} {-value}"
        for i, j, value in zip(penalty.row, penalty.col, penalty.data)
    ]
    lines += [
        f"0 2 {row} {row} {-price}" for row, price in enumerate(problem.beta * problem.weights, 1)
    ]
    for row, pairs in enumerate((problem.pairs[problem.edges] + 1).tolist(), 1):
        entries = {}
        for sign, (i, j) in zip((-1, 1), pairs):
            for place, value in (((i, i), sign), ((j, j), sign), ((i, j), -sign)):
                entries[place] = entries.get(place, 0) + value
        lines += [f"{row} 1 {i} {j} {value}" for (i, j), value in entries.items() if value]
        lines += [f"{row} 2 {row} {row} 1", f"{row} 2 {count + row} {count + row} -1"]
    return "\n".join(map(str, lines)) + "\n"


def by_sdpa(problem, tolerance):
    """Its objective, and its seconds."""
    # The authors' quick settings, with a start of the size of the solution.
    settings = [100, tolerance, 1.0, 2.0, -1e9, 1e9, 0.01, 0.02, 0.95, tolerance]
    formats = ["NOPRINT", "NOPRINT", "%+.8e", "%+.8e"]
    command = ["sdpa", "-ds", "in", "-o", "out", "-p", "settings", "-numThreads", "2"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in").write_text(sdpa_input(problem))
        Path(folder, "settings").write_text("".join(f"{value} ;\n" for value in settings + formats))
        seconds = seconds_of(
            lambda: subprocess.run(command, cwd=folder, capture_output=True, check=True)
        )
        _, _, matrices = Path(folder, "out").read_text().partition("yMat")
    entries = re.findall(r"[+-]\d\.\d+e[+-]\d+", matrices)
    size = problem.n_items
    gram = np.array(entries[: size**2], dtype=float).reshape(size, size)
    solution = KernelSolution([geometry.factor_gram(gram)], np.zeros(len(problem.edges)))
    return certify(problem, solution).objective, seconds


def by_scs(problem, tolerance):
    """Its seconds include those that cvxpy takes to hand it the model."""
    _, report = conic.solve_soft(problem, "scs", tolerance, {"time_limit_secs": SCS_SECONDS})
    return report.objective, report.seconds


def by_low_rank(problem, tolerance):
    (_, report), seconds = timed(low_rank.solve, problem, tolerance, 20_000, repeats=9)
    return report.objective, seconds


def loosest(solve, problem, optimum, tolerances):
    """Whether some tolerance comes close enough, and the seconds of the last run that was tried."""
    for tolerance in tolerances:
        objective, seconds = solve(problem, tolerance)
        away = objective / optimum - 1
        print(f"{solve.__name__}, {tolerance:g}: {away:.1e} away in {seconds:.3f} s", flush=True)
        is_close = objective <= optimum * (1 + CLOSE)
        if is_close or seconds > SCS_SECONDS:
            break
    return is_close, seconds


def speed():
    train = studies.held_out("aset400").train
    rows = []
    for loss in ("logistic", "hinge"):
        model = poe.POE(beta="auto", loss=loss, tol=1e-5, random_state=0).fit(train)
        problem = replace(soft_problem(train, model.graph_, loss, "pairs"), beta=model.beta_)
        bound = model.solve_report_.bound
        _, ours = loosest(by_low_rank, problem, bound, (1e-1, 3e-2, 1e-2, 3e-3, 1e-3))
        peers = {"SCS": loosest(by_scs, problem, bound, (1e-1, 3e-2, 1e-2, 5e-3, 3e-3, 1e-3, 1e-4))}
        if loss == "hinge" and shutil.which("sdpa"):
            peers["SDPA"] = loosest(by_sdpa, problem, bound, (3e-3, 1e-3))
        why_absent = "has no such loss" if loss == "logistic" else "not installed"
        cells = dict.fromkeys(["SCS", "SDPA"], why_absent)
        for name, (is_close, seconds) in peers.items():
            timing = f"{seconds:.1f} s: {seconds / ours:,.0f}×"
            cells[name] = timing if is_close else f"not there after {timing}"
        _, proved = by_low_rank(problem, CLOSE)
        rows.append(
            (f"{loss}, beta {model.beta_:.3f}", f"{ours:.3f} s", *cells.values(), f"{proved:.3f} s")
        )
    return table(["Loss", "Ours", "SCS", "SDPA", "Ours, until the gap proves it"], rows)


def at_scale(n_items, tol, repeats):
    """Seconds and scores, and soft POE's gap and rank. With repeats, the default fit runs too."""
    soft = poe.POE(beta=0.11, tol=tol)
    direct = poe.OrdinalEmbedding(random_state=0)
    for model in (soft, direct):
        model.fit(noisy_points(2500).train)
    train, test = noisy_points(n_items)
    models = [soft, direct] if repeats > 1 else [soft]
    runs = [[seconds_of(model.fit, train) for model in models] for _ in range(repeats)]
    scores = [model.score(test) for model in models]
    return np.median(runs, axis=0), scores, soft.solve_report_.gap, soft.n_components_


def scale():
    (seconds, scores, gap, rank), _ = isolated(at_scale, 10_000, 1e-3, 5)
    ours, direct = seconds
    score, direct_score = scores
    beside_default = Measurement(
        "10,000 items, `tol=1e-3`",
        f"gap {gap:.0e} at rank {rank} in {ours:.1f} s, which is {ours / direct:.1f}× a default "
        f"fit; accuracy {score:.3f} against {direct_score:.3f}",
        "2×",
        is_met=ours <= 2 * direct,
    )
    ([ours], [score], gap, rank), memory = isolated(at_scale, 100_000, 1e-2, 1)
    alone = Measurement(
        "100,000 items, `tol=1e-2`",
        f"gap {gap:.0e} at rank {rank} in {ours:.0f} s and {memory:.2f} GB; accuracy {score:.3f}",
        "120 s; 3 GB",
        is_met=ours <= 120 and memory <= 3,
    )
    return targets([beside_default, alone])
