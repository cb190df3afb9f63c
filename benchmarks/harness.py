"""Timing, memory, the peer's environment, and writing tables into the docs."""

import multiprocessing
import os
import platform
import re
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import numpy as np

ROOT = Path(__file__).parents[1]
PEER = Path(os.environ.get("POE_PEER", ROOT / ".venv-cblearn"))
RELEASE = Path(os.environ.get("POE_RELEASE", ROOT / ".venv-release"))
SALMON = Path(os.environ.get("POE_SALMON", ROOT / ".venv-salmon"))
RELEASED = "73da642"  # The commit of the last release.


class Measurement(NamedTuple):
    work: str
    measured: str
    pass_mark: str
    is_met: bool


class PeerFit(NamedTuple):
    points: np.ndarray
    seconds: float


def timed(function, *arguments, repeats=1):
    """The result, and the median seconds."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function(*arguments)
        seconds.append(time.perf_counter() - start)
    return result, float(np.median(seconds))


def seconds_of(function, *arguments, repeats=1):
    _, seconds = timed(function, *arguments, repeats=repeats)
    return seconds


def isolated(function, *arguments):
    """The result from a new process, and its peak memory in GB, libraries and data included."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, arguments).result()


def _with_peak(function, arguments):
    warnings.simplefilter("ignore")
    result = function(*arguments)
    status = Path("/proc/self/status")
    if status.exists():  # On Linux, getrusage would count the parent's peak too.
        return result, int(re.search(r"VmHWM:\s+(\d+)", status.read_text())[1]) * 1024 / 1e9
    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def peer_python(folder, *packages):
    """The interpreter of a peer's own environment, which is made on first use."""
    python = folder / "bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        install = ["install", "-q", *packages, "torch==2.13.0"]
        subprocess.run([python, "-m", "pip", *install], check=True)
    return python


class Cblearn:
    """cblearn 0.4.0, in one process of its own environment, as it needs numpy 1."""

    def __init__(self, threads=None):
        python = peer_python(PEER, "cblearn==0.4.0", "numpy<2")
        limits = {} if threads is None else {"OMP_NUM_THREADS": str(threads)}
        command = [python, "-W", "ignore", "-P", Path(__file__).with_name("peer.py")]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(command, **pipes, text=True, env=os.environ | limits)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.communicate()

    def fit(self, method, train, **settings):
        """Coordinates, and the seconds of the fit alone."""
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "job.npz")
            triplets = train.quadruplets[:, [0, 1, 3]].repeat(train.weights.astype(int), axis=0)
            np.savez(file, triplets=triplets)
            job = (str(file), method, len(train.items), settings)
            print(repr(job), file=self.process.stdin, flush=True)
            next(line for line in self.process.stdout if line == "fitted\n")
            with np.load(file) as result:
                return PeerFit(result["points"], float(result["seconds"]))


def release_python():
    """The interpreter of an environment that holds the last release and the same libraries."""
    python = RELEASE / "bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", RELEASE], check=True)
        source = f"git+{ROOT.as_uri()}@{RELEASED}"
        install = ["install", "-q", source, "-c", ROOT / "requirements-dev.txt", "torch"]
        subprocess.run([python, "-m", "pip", *install], check=True)
    return python


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)


def targets(measurements):
    """A table of the figures. Those that miss their pass marks are also printed."""
    rows = []
    for work, measured, mark, is_met in measurements:
        if not is_met:
            print(f"Missed: {work}: {measured}, where the pass mark is {mark}.", file=sys.stderr)
        rows.append((work, measured))
    return table(["Work", "Measured"], rows)


def machine():
    cpu = None
    if sys.platform == "linux":
        cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{cpu[1] if cpu else platform.processor()}, {os.cpu_count()} cores"


def versions():
    names = [
        "poe-embed",
        "numpy",
        "scipy",
        "numba",
        "pandas",
        "networkx",
        "cvxpy",
        "scs",
        "clarabel",
        "highspy",
        "torch",
    ]
    libraries = ", ".join(f"{name} {metadata.version(name)}" for name in names)
    return f"Python {platform.python_version()}, {libraries}."


def record(name, text):
    """Replace what stands between this table's markers, on whichever page of the manual has them.

    Return whether a page has them.
    """
    marked = re.compile(rf"(?s)(<!-- {name} -->\n).*?(<!-- end -->)")
    for page in (ROOT / "docs").glob("*.md"):
        before = page.read_text(encoding="utf-8")
        after, count = marked.subn(lambda match: f"{match[1]}{text}\n{match[2]}", before)
        if count:
            page.write_text(after, encoding="utf-8")
            return True
    return False
