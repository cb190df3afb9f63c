"""The defaults, beside those of the last release.

The two take turns, each in a fresh process.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

from benchmarks import studies
from benchmarks.harness import Measurement, release_python, seconds_of, table, targets

# Pass marks. The ratios are the release's seconds over ours.
NO_SLOWER = 0.95  # Within what two timings of the same work differ by.
LITTLE_SLOWER = 1 / 1.2
MOST_ACCURACY_LOST = 0.002
MOST_GB_FOR_A_MILLION = 3


class JobResult(NamedTuple):
    seconds: float
    accuracy: float = np.nan
    gigabytes: float = np.nan


class Race(NamedTuple):
    """A job of release_jobs.py or of COMMANDS, which is run once with each of the numbers."""

    work: str
    job: str
    numbers: Sequence[int]
    least_ratio: float = LITTLE_SLOWER


RACES = [
    Race("Default fits of the five real studies, in total", "five_studies", range(3)),
    Race("Of those, aset400", "one_study", range(5)),
    Race("The default fit of 10,000 points in a square, without noise", "square", range(3)),
    Race("`fit` on aset400 with its report, as a whole process", "command", range(3)),
    Race("Default `MKPOE`, 2,000 items", "mkpoe", [2000]),
    Race("Default `MKPOE`, one aset400 fold", "artists", [0, 0, 0]),
    Race('That fold with `objective="variance"`', "artists", [1, 1]),
    Race("`OENN` with features, an aset400 fold", "network_on_artists", range(2), 3),
    Race(
        "The default fit of 200,000 items with 30 noisy answers each", "noisy", [200_000], NO_SLOWER
    ),
    Race("Soft POE on 50,000 items with 20 noisy answers each", "soft", [50_000], NO_SLOWER),
    Race(
        'A million items and 40 million triplets, `loss="soe"`', "million", [1_000_000], NO_SLOWER
    ),
    Race("The first `demo`, which compiles", "demo", [0]),
]


def run(python, *words):
    """Outside the checkout, with Python's bytecode cached, as pip leaves it."""
    environment = {
        name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"
    }
    with tempfile.TemporaryDirectory() as folder:
        command = [python, *map(str, words)]
        return subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True, check=True
        ).stdout


def job(python, name, number):
    """A whole command has only seconds, as each version holds out other answers."""
    if name in COMMANDS:
        return JobResult(seconds=COMMANDS[name](python, number))
    script = Path(__file__).with_name("release_jobs.py")
    return JobResult(*json.loads(run(python, script, name, number)))


def fit_command(python, seed):
    answers = studies.DATA / "aset400/answers.csv"
    return seconds_of(run, python, "-m", "poe", "fit", answers, "--seed", seed, "--json")


def first_demo(python, _):
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, NUMBA_CACHE_DIR=folder),
    ):
        return seconds_of(run, python, "-m", "poe", "demo")


COMMANDS = {"command": fit_command, "demo": first_demo}


def measure(race, pythons):
    results = [[job(python, race.job, number) for python in pythons] for number in race.numbers]
    ours, theirs = (JobResult(*means) for means in np.mean(results, axis=0))
    ratio = theirs.seconds / ours.seconds
    measured = f"{ours.seconds:.3g} s against {theirs.seconds:.3g} s: {ratio:.2f}×"
    is_met = ratio >= race.least_ratio
    if race.job not in COMMANDS:
        measured += f"; accuracy {ours.accuracy:.4f} against {theirs.accuracy:.4f}"
        is_met &= ours.accuracy >= theirs.accuracy - MOST_ACCURACY_LOST
    if race.job == "million":
        measured += f"; {ours.gigabytes:.2f} GB against {theirs.gigabytes:.2f}"
        is_met &= ours.gigabytes < MOST_GB_FOR_A_MILLION
    print(f"{race.work}: {measured}", file=sys.stderr)
    mark = f"{race.least_ratio:.2f}×, at no loss of accuracy"
    return Measurement(race.work, measured, mark, is_met)


def growth_of_mkpoe(sizes=(1000, 1500, 2000, 3000, 6000)):
    results = [job(sys.executable, "mkpoe", size) for size in sizes]
    rows = [
        ("Seconds", *(f"{result.seconds:.1f}" for result in results)),
        ("Accuracy", *(f"{result.accuracy:.3f}" for result in results)),
    ]
    return table(["Default `MKPOE`, by items", *(f"{size:,}" for size in sizes)], rows)


def against_release():
    pythons = (sys.executable, release_python())
    for python in pythons:  # Compile what the command needs.
        job(python, "command", 0)
    races = targets([measure(race, pythons) for race in RACES])
    return f"{races}\n\n{growth_of_mkpoe()}"


def million():
    rows = []
    for work, name in [
        ("Five dimensions, 30 million noisy triplets, everything automatic", "noisy"),
        (
            'A square, 40 million triplets without noise, `loss="soe"`, '
            "the dimension given and one start",
            "million",
        ),
    ]:
        seconds, accuracy, peak = job(sys.executable, name, 1_000_000)
        rows.append((work, f"{seconds:.0f}", f"{peak:.1f}", f"{accuracy:.3f}"))
    return table(["A million simulated items", "Seconds", "GB", "Test accuracy"], rows)
