"""Soft POE: accuracy beside the default and GNMDS, speed against general solvers, and scale."""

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
from benchmarks.harness import Cblearn, isolated, table, targets, timed
from poe.compute import geometry
from poe.sdp import conic, low_rank
from poe.sdp.certificate import certify
from poe.sdp.poe import soft_problem
from poe.sdp.problem import Solution

CLOSE, SCS_SECONDS = (
    1e-3,
    180,
)  # How near the optimum an objective must be, and the most that SCS may take.


def gnmds(peer, train, test):
    """cblearn's, with its dimension and then its trace penalty chosen on a fifth of the training answers."""
    part, validation = next(poe.AnswerKFold(5, random_state=0).split_answers(train))
    usual = float(np.sqrt(part.weights.sum() / len(part.items)))

    def score(answers, tested, dimension, penalty):
        points = peer.fit(
            "GNMDS", answers, n_components=dimension, lambd=penalty, backend="scipy", max_iter=300
        )[0]
        return geometry.accuracy(points, tested.quadruplets, tested.weights)

    found = {(size, usual): score(part, validation, size, usual) for size in (2, 5, 10, 20)}
    size = max(found, key=found.get)[0]
    found |= {
        (size, usual * times): score(part, validation, size, usual * times) for times in (0, 0.3, 3)
    }
    return score(train, test, *max(found, key=found.get))


def accuracy():
    rows, scores = [], []
    with Cblearn() as peer:
        for study in studies.REAL:
            train, test = studies.held_out(study)
            models = (
                poe.POE(beta="auto"),
                poe.POE(beta="auto", loss="hinge"),
                poe.OrdinalEmbedding(),
                poe.POE(),
            )
            seconds = [timed(model.set_params(random_state=0).fit, train)[1] for model in models]
            scores.append([*(model.score(test) for model in models), gnmds(peer, train, test)])
            facts = (
                models[0].n_components_,
                f"{models[0].beta_:.3f}",
                f"{seconds[0]:.1f}; {seconds[2]:.1f}",
            )
            rows.append((study, *(f"{score:.3f}" for score in scores[-1]), *facts))
    rows.append(("mean", *(f"{score:.3f}" for score in np.mean(scores, axis=0)), "", "", ""))
    header = [
        "Study",
        "Soft POE",
        "With the hinge",
        "`OrdinalEmbedding`",
        "Hard POE",
        "cblearn's GNMDS",
    ]
    header += ["Soft POE's rank", "Its beta", "Seconds: soft POE; `OrdinalEmbedding`"]
    return f"{table(header, rows)}\n\n{few_answers()}"


def noisy_points(n_items, each=20, noise=0.5):
    """Answers about normal points in five dimensions, to train on and to test."""
    points = np.random.default_rng(0).normal(size=(n_items, 5))
    sizes = {1: each * n_items, 2: 100_000}
    return [
        poe.datasets.simulate_answers(points, size, noise=noise, random_state=seed)
        for seed, size in sizes.items()
    ]


def few_answers():
    rows = []
    for noise, each in [(0.5, 10), (0.5, 20), (0.5, 50), (0.5, 200), (0.0, 20), (0.0, 50)]:
        train, test = noisy_points(1000, each, noise)
        soft, direct = (
            each.fit(train)
            for each in (poe.POE(beta="auto", random_state=0), poe.OrdinalEmbedding(random_state=0))
        )
        figures = (
            f"{soft.score(test):.3f}",
            soft.n_components_,
            f"{direct.score(test):.3f}",
            direct.n_components_,
        )
        rows.append((f"{each}, {'noisy' if noise else 'without noise'}", *figures))
    return table(
        ["Answers an item", "Soft POE", "Its rank", "`OrdinalEmbedding`", "Its dimension"], rows
    )


def by_sdpa(problem, tolerance):
    """The hinge problem in standard form, with A and two slacks for each constraint. Its objective, and its seconds."""
    size, count = problem.n_items, len(problem.edges)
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
    # The authors' quick settings, with a start of the size of the solution.
    settings = [
        100,
        tolerance,
        1.0,
        2.0,
        -1e9,
        1e9,
        0.01,
        0.02,
        0.95,
        tolerance,
        "NOPRINT",
        "NOPRINT",
        "%+.8e",
        "%+.8e",
    ]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in").write_text("\n".join(map(str, lines)) + "\n")
        Path(folder, "settings").write_text("".join(f"{each} ;\n" for each in settings))
        command = ["sdpa", "-ds", "in", "-o", "out", "-p", "settings", "-numThreads", "2"]
        seconds = timed(
            lambda: subprocess.run(command, cwd=folder, capture_output=True, check=True)
        )[1]
        entries = re.findall(
            r"[+-]\d\.\d+e[+-]\d+", Path(folder, "out").read_text().partition("yMat")[2]
        )
    gram = np.array(entries[: size**2], dtype=float).reshape(size, size)
    return certify(
        problem, Solution([geometry.factor_gram(gram)], np.zeros(count))
    ).objective, seconds


def by_scs(problem, tolerance):
    """Its seconds include those that cvxpy takes to hand it the model."""
    report = conic.solve_soft(problem, "scs", tolerance, {"time_limit_secs": SCS_SECONDS})[1]
    return report.objective, report.seconds


def by_low_rank(problem, tolerance):
    (_, report), seconds = timed(low_rank.solve, problem, tolerance, 20_000, repeats=9)
    return report.objective, seconds


def loosest(solve, problem, optimum, tolerances):
    """The seconds of the first run that comes close enough, or None and the last run's seconds."""
    for tolerance in tolerances:
        objective, seconds = solve(problem, tolerance)
        print(
            f"{solve.__name__}, {tolerance:g}: {objective / optimum - 1:.1e} away in {seconds:.3f} s",
            flush=True,
        )
        if (is_close := objective <= optimum * (1 + CLOSE)) or seconds > SCS_SECONDS:
            break
    return is_close, seconds


def speed():
    train, rows = studies.held_out("aset400")[0], []
    for loss in ("logistic", "hinge"):
        model = poe.POE(beta="auto", loss=loss, tol=1e-5, random_state=0).fit(train)
        problem = replace(soft_problem(train, model.graph_, loss, "pairs"), beta=model.beta_)
        given = problem, model.solve_report_.bound
        ours = loosest(by_low_rank, *given, (1e-1, 3e-2, 1e-2, 3e-3, 1e-3))[1]
        peers = {"SCS": loosest(by_scs, *given, (1e-1, 3e-2, 1e-2, 5e-3, 3e-3, 1e-3, 1e-4))}
        if loss == "hinge" and shutil.which("sdpa"):
            peers["SDPA"] = loosest(by_sdpa, *given, (3e-3, 1e-3))
        cells = dict.fromkeys(
            ["SCS", "SDPA"], "has no such loss" if loss == "logistic" else "not installed"
        )
        for name, (is_close, seconds) in peers.items():
            cells[name] = (
                f"{'' if is_close else 'not there after '}{seconds:.1f} s: {seconds / ours:,.0f}×"
            )
        proved = by_low_rank(problem, CLOSE)[1]
        rows.append(
            (f"{loss}, beta {model.beta_:.3f}", f"{ours:.3f} s", *cells.values(), f"{proved:.3f} s")
        )
    return table(["Loss", "Ours", "SCS", "SDPA", "Ours, until the gap proves it"], rows)


def at_scale(n_items, tol, repeats):
    models = poe.POE(beta=0.11, tol=tol), poe.OrdinalEmbedding(random_state=0)
    for model in models:
        model.fit(noisy_points(2500)[0])
    (train, test), models = noisy_points(n_items), models[: 1 + (repeats > 1)]
    seconds = np.median(
        [[timed(model.fit, train)[1] for model in models] for _ in range(repeats)], axis=0
    )
    return (
        seconds,
        [model.score(test) for model in models],
        models[0].solve_report_.gap,
        models[0].n_components_,
    )


def scale():
    ((ours, direct), (score, its_score), gap, rank), _ = isolated(at_scale, 10_000, 1e-3, 5)
    found = (
        f"gap {gap:.0e} at rank {rank} in {ours:.1f} s, which is {ours / direct:.1f}× a default fit"
    )
    rows = [
        (
            "10,000 items, `tol=1e-3`",
            f"{found}; accuracy {score:.3f} against {its_score:.3f}",
            "2×",
            ours <= 2 * direct,
        )
    ]
    ([seconds], [score], gap, rank), memory = isolated(at_scale, 100_000, 1e-2, 1)
    found = (
        f"gap {gap:.0e} at rank {rank} in {seconds:.0f} s and {memory:.2f} GB; accuracy {score:.3f}"
    )
    return targets(
        [*rows, ("100,000 items, `tol=1e-2`", found, "120 s; 3 GB", seconds <= 120 and memory <= 3)]
    )
