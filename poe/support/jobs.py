"""Parallel work whose results do not depend on how many workers do it."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import cache, partial
from typing import Any, TypeVar

import joblib
import numba
from threadpoolctl import ThreadpoolController

from poe.support.checks import require_workers
from poe.support.cluster import run_on_cluster

Result = TypeVar("Result")
_this_thread = threading.local()


def one_blas_thread() -> Any:
    """Small products are quicker on one thread, and their rounding is then the same on any number of cores."""
    return _libraries().limit(limits=1, user_api="blas")


def thread_count(n_jobs: int | None) -> int:
    """None means every core that this process may use. Work inside a job gets one, so none is oversubscribed."""
    require_workers("n_jobs", n_jobs)
    if getattr(_this_thread, "in_job", False):
        return 1
    cores = min(numba.config.NUMBA_NUM_THREADS, _cores())
    return cores if n_jobs is None else int(n_jobs if n_jobs > 0 else max(cores + 1 + n_jobs, 1))


def run_jobs(
    job: Callable[..., Result],
    arguments: Iterable[tuple[Any, ...]],
    n_jobs: int | None,
    *,
    serial: bool = False,
    brief: bool = False,
) -> list[Result]:
    """Run folds, restarts or replicates through joblib: on threads, unless a backend such as Dask is active.

    ``serial`` is for jobs too short to be worth handing out. ``brief`` ones take some milliseconds, which is as long as
    joblib needs to start and stop its threads, so they run on threads that are kept.
    """
    arguments = list(arguments)
    with one_blas_thread():
        if serial or len(arguments) == 1 or getattr(_this_thread, "in_job", False):
            return [job(*each) for each in arguments]
        # As arguments, arrays would be parked on one Dask worker and lost with it. Bound to a job, they go with it.
        jobs = [partial(job, *each) for each in arguments]
        backend = joblib.parallel.get_active_backend()[0]
        if type(backend).__name__ == "DaskDistributedBackend":
            at_once = n_jobs if n_jobs and n_jobs > 0 else None
            return run_on_cluster(backend, [partial(_as_job, each) for each in jobs], at_once)
        if brief:
            return run_chunks(lambda number: _as_job(jobs[number], nullcontext), len(jobs), thread_count(n_jobs))
        parallel = joblib.Parallel(thread_count(n_jobs), prefer="threads")
        return list(parallel(joblib.delayed(_as_job)(each) for each in jobs))


def run_chunks(work: Callable[[int], Result], n_chunks: int, threads: int) -> list[Result]:
    """Share one step of the work among threads. The chunks are fixed by the size of the problem, not by the threads."""
    if min(n_chunks, threads) == 1:
        return [work(number) for number in range(n_chunks)]
    numbers, results = iter(range(n_chunks)), dict[int, Result]()

    def take_turns() -> None:
        for number in numbers:
            results[number] = work(number)

    others = [_pool(os.getpid(), threads - 1).submit(take_turns) for _ in range(min(n_chunks, threads) - 1)]
    try:
        take_turns()
    finally:
        deque(numbers, maxlen=0)  # After an error or Ctrl-C, no more chunks start.
        for other in others:
            if not other.cancel():
                other.result()
    return [results[number] for number in range(n_chunks)]


@cache
def _pool(process: int, size: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(size)


def _as_job(job: Callable[[], Result], limits: Callable[[], Any] = one_blas_thread) -> Result:
    _this_thread.in_job = True
    try:
        with limits():
            return job()
    finally:
        _this_thread.in_job = False


_libraries, _cores = cache(ThreadpoolController), cache(joblib.cpu_count)
