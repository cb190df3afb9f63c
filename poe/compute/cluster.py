"""Run jobs on a Dask cluster.

joblib says which client to use, but does not submit the jobs: it waits for ever on one that Dask has given up on.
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
    """Through joblib's Dask backend, with no more than so many running at once. The first failure ends the run."""
    from distributed import KilledWorker, wait

    client, waiting = backend.client, list(enumerate(jobs))[::-1]
    backend.effective_n_jobs(
        -1
    )  # It waits a little for a first worker, and raises a TimeoutError if none comes.
    _require_this_release(client)
    running: dict[Any, int] = {}
    results: dict[int, Result] = {}
    try:
        while waiting or running:
            while waiting and len(running) < (at_once or len(jobs)):
                number, job = waiting.pop()
                running[client.submit(job, pure=False)] = number
            with suppress(TimeoutError):
                wait(list(running), _PATIENCE, "FIRST_COMPLETED")
            if not (finished := [future for future in running if future.done()]):
                backend.effective_n_jobs(-1)
            for future in finished:
                results[running.pop(future)] = future.result()
    except KilledWorker as error:
        raise ChildProcessError(
            f"A job killed each Dask worker that it ran on, last {error.last_worker.address}. The usual cause is too "
            "little memory. Give the workers more, or fewer threads each, and see their logs."
        ) from error
    finally:
        client.cancel(list(running))
    return [results[number] for number in range(len(jobs))]


def _require_this_release(client: Any) -> None:
    """The scheduler unpacks each job too, so it needs the package as much as the workers do."""

    def release() -> (
        str | None
    ):  # A nested function is sent whole, and so runs where this package is missing.
        try:
            return str(importlib.import_module("poe").__version__)
        except (ImportError, AttributeError):
            return None

    found = {"the scheduler": client.run_on_scheduler(release)} | client.run(release)
    if lacking := [place for place, own in found.items() if own != __version__]:
        raise ImportError(
            f"Dask needs poe-embed {__version__} on the scheduler and on every worker. It is missing, or another "
            f"release, on {listing(lacking)}. Install it there, and restart them."
        )
