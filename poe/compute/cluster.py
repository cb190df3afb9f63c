"""Run jobs on a Dask cluster.

joblib says which client to use, but does not submit the jobs: it waits for ever on one that Dask
has given up on.
"""

import importlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from poe import __version__
from poe.support.checks import listing

Result = TypeVar("Result")
_PATIENCE = 5  # Seconds between looks at whether any worker is left.


def run_on_cluster(
    backend: Any, jobs: Sequence[Callable[[], Result]], at_once: int | None
) -> list[Result]:
    """Run at most so many at once, on joblib's Dask backend. The first failure ends the run."""
    from distributed import KilledWorker, wait

    client = backend.client
    _require_a_worker(backend)
    _require_this_release(client)
    waiting = list(enumerate(jobs))[::-1]
    running: dict[Any, int] = {}
    results: dict[int, Result] = {}
    try:
        while waiting or running:
            while waiting and len(running) < (at_once or len(jobs)):
                number, job = waiting.pop()
                running[client.submit(job, pure=False)] = number
            with suppress(TimeoutError):
                wait(list(running), _PATIENCE, "FIRST_COMPLETED")
            finished = [future for future in running if future.done()]
            if not finished:
                _require_a_worker(backend)
            for future in finished:
                results[running.pop(future)] = future.result()
    except KilledWorker as error:
        raise ChildProcessError(
            f"A job killed each Dask worker that it ran on, last {error.last_worker.address}. "
            "The usual cause is too little memory. Give the workers more, or fewer threads each, "
            "and see their logs."
        ) from error
    finally:
        client.cancel(list(running))
    return [results[number] for number in range(len(jobs))]


def _require_a_worker(backend: Any) -> None:
    """Wait a little for a first worker, and raise a TimeoutError if none comes."""
    backend.effective_n_jobs(-1)


def _require_this_release(client: Any) -> None:
    """The scheduler unpacks each job too, so it needs the package as much as the workers do."""

    # A nested function is sent whole, and so runs where this package is missing.
    def release() -> str | None:
        try:
            return str(importlib.import_module("poe").__version__)
        except (ImportError, AttributeError):
            return None

    releases = {"the scheduler": client.run_on_scheduler(release)} | client.run(release)
    lacking = [host for host, version in releases.items() if version != __version__]
    if lacking:
        raise ImportError(
            f"Dask needs poe-embed {__version__} on the scheduler and on every worker. "
            f"It is missing, or another release, on {listing(lacking)}. "
            "Install it there, and restart them."
        )
