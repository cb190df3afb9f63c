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
from benchmarks.harness import Measurement, isolated, seconds_of, table, targets, timed

COLUMNS = ["anchor", "closer", "farther"]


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


def seconds_to_read(reader, path):
    read = {"ours": poe.read_comparisons, "pandas": pd.read_csv}[reader]
    return seconds_of(read, path, repeats=3)


def reading(folder, n_rows=5_000_000):
    train, _ = studies.unit_square(2000, n_rows)
    triplets = train.quadruplets[:, [0, 1, 3]]
    ids = {
        "names": np.array([f"item_{n}" for n in range(2000)], dtype=object),
        "integer ids": np.arange(2000),
    }
    path = folder / "big.csv"
    for kind, names in ids.items():
        pd.DataFrame(names[triplets], columns=COLUMNS).to_csv(path, index=False)
        ours, memory = isolated(seconds_to_read, "ours", path)
        theirs, their_memory = isolated(seconds_to_read, "pandas", path)
        measured = (
            f"{ours:.1f} s, {ours / theirs:.1f}× `read_csv`; "
            f"{memory:.2f} GB against {their_memory:.2f}"
        )
        work = f"Reading five million rows of {kind}"
        yield Measurement(work, measured, "2×", is_met=ours < 2 * theirs)


def starting(folder):
    def demo():
        return command("demo", "-o", folder, NUMBA_CACHE_DIR=str(folder))

    messages, seconds = timed(demo)
    is_met = seconds < 60 and "Compiling" in messages
    mark = "a minute, and says that it compiles"
    yield Measurement("`demo`, first run", f"{seconds:.0f} s", mark, is_met)

    messages, seconds = timed(demo)
    is_met = "Compiling" not in messages
    yield Measurement("`demo`, later runs", f"{seconds:.0f} s", "compiles nothing", is_met)


def everyday():
    with tempfile.TemporaryDirectory() as folder:
        return targets([*reading(Path(folder)), *starting(Path(folder))])


def commands_on_a_study(folder, n_items, n_answers):
    """Write a simulated study, and return the words of each command, by its label."""
    answers = folder / "answers.csv"
    features = folder / "features.csv"
    out = folder / "out"
    points = pd.DataFrame(np.random.default_rng(0).normal(size=(n_items, 3))).rename_axis("item")
    points.to_csv(features)
    simulated = poe.datasets.simulate_answers(
        points, n_answers, noise=0.5, n_raters=n_items // 2, random_state=0
    )
    simulated.to_frame().to_csv(answers, index=False)

    fit = ["fit", answers, "-o", out]
    compare = ["compare", answers, "--dim", 3, "--folds", 2]
    methods = ["--method", "ordinal", "--method", "poe"]
    view = ["--features", f"place={features}"]
    one_beta = ["--set", f"beta={100 / n_answers}"]
    return {
        "`fit`": fit,
        "`score`": ["score", out, answers],
        "`neighbors`": ["neighbors", out, 5],
        "`check`": ["check", answers],
        "`compare`, ordinal and poe, `--dim 3 --folds 2`": [*compare, *methods],
        "`fit --features --no-report`, one beta": [*fit, *view, "--no-report", *one_beta],
        "`transform`": ["transform", out, *view],
    }


def stress():
    """Every command on a simulated study of THINGS's size, and on one ten times that."""
    results = {}
    for n_items, n_answers in [(1854, 254_608), (18_540, 2_546_080)]:
        with tempfile.TemporaryDirectory() as folder:
            for label, words in commands_on_a_study(Path(folder), n_items, n_answers).items():
                seconds, memory = isolated(in_process, *words)
                results.setdefault(label, []).append(f"{seconds:.0f} s, {memory:.1f} GB")
                print(label, results[label], file=sys.stderr)
    rows = [(label, *cells) for label, cells in results.items()]
    return table(["Command", "1,854 items, 254,608 rows", "Ten times that"], rows)
