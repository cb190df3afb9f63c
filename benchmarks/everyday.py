"""What a user waits for: reading, starting, and whole commands."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import poe
from benchmarks import studies
from benchmarks.harness import isolated, table, targets, timed


def command(*words, **environment):
    run = subprocess.run(
        [sys.executable, "-m", "poe", *map(str, words)],
        capture_output=True,
        text=True,
        env=os.environ | environment,
        check=True,
    )
    return run.stderr


def in_process(*words):
    from typer.testing import CliRunner

    from poe.cli import app

    result, seconds = timed(CliRunner().invoke, app, list(map(str, words)))
    assert result.exit_code == 0, result.output
    return seconds


def read_with(reader, path):
    return timed({"ours": poe.read_comparisons, "pandas": pd.read_csv}[reader], path, repeats=3)[1]


def everyday():
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        triplets = studies.unit_square(2000, 5_000_000)[0].quadruplets[:, [0, 1, 3]]
        for kind, names in {
            "names": np.array([f"item_{n}" for n in range(2000)], dtype=object),
            "integer ids": np.arange(2000),
        }.items():
            pd.DataFrame(names[triplets], columns=["anchor", "closer", "farther"]).to_csv(
                path := folder / "big.csv", index=False
            )
            (ours, memory), (theirs, their_memory) = (
                isolated(read_with, reader, path) for reader in ("ours", "pandas")
            )
            found = f"{ours:.1f} s, {ours / theirs:.1f}× `read_csv`; {memory:.2f} GB against {their_memory:.2f}"
            rows.append((f"Reading five million rows of {kind}", found, "2×", ours < 2 * theirs))
        (cold, cold_time), (warm, warm_time) = (
            timed(lambda: command("demo", "-o", folder, NUMBA_CACHE_DIR=name)) for _ in range(2)
        )
        rows.append(
            (
                "`demo`, first run",
                f"{cold_time:.0f} s",
                "a minute, and says that it compiles",
                cold_time < 60 and "Compiling" in cold,
            )
        )
        rows.append(
            (
                "`demo`, later runs",
                f"{warm_time:.0f} s",
                "compiles nothing",
                "Compiling" not in warm,
            )
        )
    return targets(rows)


def stress():
    """Every command on a simulated study of THINGS's size, and on one ten times that."""
    results = {}
    for n_items, n_answers in [(1854, 254_608), (18_540, 2_546_080)]:
        with tempfile.TemporaryDirectory() as name:
            answers, features, out = (
                Path(name, file) for file in ("answers.csv", "features.csv", "out")
            )
            points = pd.DataFrame(np.random.default_rng(0).normal(size=(n_items, 3))).rename_axis(
                "item"
            )
            points.to_csv(features)
            poe.datasets.simulate_answers(
                points, n_answers, noise=0.5, n_raters=n_items // 2, random_state=0
            ).to_frame().to_csv(answers, index=False)
            view = ["--features", f"place={features}"]
            for label, words in {
                "`fit`": ["fit", answers, "-o", out],
                "`score`": ["score", out, answers],
                "`neighbors`": ["neighbors", out, 5],
                "`check`": ["check", answers],
                "`compare`, ordinal and poe, `--dim 3 --folds 2`": [
                    "compare",
                    answers,
                    "--dim",
                    3,
                    "--folds",
                    2,
                    "--method",
                    "ordinal",
                    "--method",
                    "poe",
                ],
                "`fit --features --no-report`, one beta": [
                    "fit",
                    answers,
                    "-o",
                    out,
                    *view,
                    "--no-report",
                    "--set",
                    f"beta={100 / n_answers}",
                ],
                "`transform`": ["transform", out, *view],
            }.items():
                results.setdefault(label, []).append(
                    "{:.0f} s, {:.1f} GB".format(*isolated(in_process, *words))
                )
                print(label, results[label], file=sys.stderr)
    return table(
        ["Command", "1,854 items, 254,608 rows", "Ten times that"],
        [(label, *both) for label, both in results.items()],
    )
