"""The defaults, beside those of the last release. The two take turns, each in a fresh process."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks import studies
from benchmarks.harness import release_python, table, targets, timed

LARGE, SMALL = (
    0.95,
    1 / 1.2,
)  # No slower, within what two timings differ by; and no more than a fifth slower.
MOST_ACCURACY_LOST, MOST_GB_FOR_A_MILLION = 0.002, 3


def run(python, *words):
    """Outside the checkout, with Python's bytecode cached, as pip leaves it."""
    environment = {
        name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"
    }
    with tempfile.TemporaryDirectory() as folder:
        options = {
            "cwd": folder,
            "env": environment,
            "capture_output": True,
            "text": True,
            "check": True,
        }
        return subprocess.run([python, *map(str, words)], **options).stdout


def job(python, name, number):
    """Seconds, accuracy and memory. A whole command has only seconds: each version holds out other answers."""
    if name in COMMANDS:
        return COMMANDS[name](python, number), np.nan, np.nan
    return json.loads(run(python, Path(__file__).with_name("release_jobs.py"), name, number))


def fit_command(python, seed):
    return timed(
        run,
        python,
        "-m",
        "poe",
        "fit",
        studies.DATA / "aset400/answers.csv",
        "--seed",
        seed,
        "--json",
    )[1]


def first_demo(python, _):
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, NUMBA_CACHE_DIR=folder),
    ):
        return timed(run, python, "-m", "poe", "demo")[1]


COMMANDS = {"command": fit_command, "demo": first_demo}


def against_release():
    pythons, rows = (sys.executable, release_python()), []
    for python in pythons:  # Compile what the command needs.
        job(python, "command", 0)
    for work, name, numbers, least_ratio in [
        ("Default fits of the five real studies, in total", "five_studies", range(3), SMALL),
        ("Of those, aset400", "one_study", range(5), SMALL),
        ("The default fit of 10,000 points in a square, without noise", "square", range(3), SMALL),
        ("`fit` on aset400 with its report, as a whole process", "command", range(3), SMALL),
        ("Default `MKPOE`, 2,000 items", "mkpoe", [2000], SMALL),
        ("Default `MKPOE`, one aset400 fold", "artists", [0] * 3, SMALL),
        ('That fold with `objective="variance"`', "artists", [1] * 2, SMALL),
        ("`OENN` with features, an aset400 fold", "network_on_artists", range(2), 3),
        ("The default fit of 200,000 items with 30 noisy answers each", "noisy", [200_000], LARGE),
        ("Soft POE on 50,000 items with 20 noisy answers each", "soft", [50_000], LARGE),
        ('A million items and 40 million triplets, `loss="soe"`', "million", [1_000_000], LARGE),
        ("The first `demo`, which compiles", "demo", [0], SMALL),
    ]:
        ours, theirs = np.mean(
            [[job(python, name, number) for python in pythons] for number in numbers], axis=0
        )
        ratio, found = (
            theirs[0] / ours[0],
            f"{ours[0]:.3g} s against {theirs[0]:.3g} s: {theirs[0] / ours[0]:.2f}×",
        )
        is_met = ratio >= least_ratio
        if name not in COMMANDS:
            found += f"; accuracy {ours[1]:.4f} against {theirs[1]:.4f}"
            is_met &= ours[1] >= theirs[1] - MOST_ACCURACY_LOST
        if name == "million":
            found += f"; {ours[2]:.2f} GB against {theirs[2]:.2f}"
            is_met &= ours[2] < MOST_GB_FOR_A_MILLION
        print(f"{work}: {found}", file=sys.stderr)
        rows.append((work, found, f"{least_ratio:.2f}×, at no loss of accuracy", is_met))
    sizes = (1000, 1500, 2000, 3000, 6000)
    seconds, accuracies, _ = np.transpose([job(sys.executable, "mkpoe", size) for size in sizes])
    growth = [
        ("Seconds", *(f"{each:.1f}" for each in seconds)),
        ("Accuracy", *(f"{each:.3f}" for each in accuracies)),
    ]
    return f"{targets(rows)}\n\n{table(['Default `MKPOE`, by items', *(f'{size:,}' for size in sizes)], growth)}"


def million():
    rows = []
    for work, name in [
        ("Five dimensions, 30 million noisy triplets, everything automatic", "noisy"),
        (
            'A square, 40 million triplets without noise, `loss="soe"`, the dimension given and one start',
            "million",
        ),
    ]:
        seconds, accuracy, peak = job(sys.executable, name, 1_000_000)
        rows.append((work, f"{seconds:.0f}", f"{peak:.1f}", f"{accuracy:.3f}"))
    return table(["A million simulated items", "Seconds", "GB", "Test accuracy"], rows)
