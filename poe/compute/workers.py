"""Parallel work whose results do not depend on how many workers do it."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from typing import Any, TypeVar

import joblib
import numba
from threadpoolctl import ThreadpoolController

from poe.compute.cluster import run_on_cluster
from poe.support.checks import require_workers

Result = TypeVar("Result")
N_CHUNKS = 16  # Into which a large step is cut, however many threads there are.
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


@contextmanager
def using_threads(n_jobs: int | None) -> Iterator[None]:
    """Within it, :func:`run_chunks` takes so many threads. Elsewhere it takes one."""
    with _sharing_among(thread_count(n_jobs)):
        yield


@contextmanager
def _sharing_among(threads: int) -> Iterator[None]:
    before = getattr(_this_thread, "threads", 1)
    _this_thread.threads = threads
    try:
        yield
    finally:
        _this_thread.threads = before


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
            with using_threads(n_jobs):
                return [job(*each) for each in arguments]
        # As arguments, arrays would be parked on one Dask worker and lost with it. Bound to a job, they go with it.
        jobs = [partial(job, *each) for each in arguments]
        backend = joblib.parallel.get_active_backend()[0]
        if type(backend).__name__ == "DaskDistributedBackend":
            at_once = n_jobs if n_jobs and n_jobs > 0 else None
            return run_on_cluster(backend, [partial(_as_job, each) for each in jobs], at_once)
        if brief:
            return run_chunks(
                lambda number: _as_job(jobs[number], nullcontext), len(jobs), thread_count(n_jobs)
            )
        parallel = joblib.Parallel(thread_count(n_jobs), prefer="threads")
        return list(parallel(joblib.delayed(_as_job)(each) for each in jobs))


def run_chunks(
    work: Callable[[int], Result], n_chunks: int, threads: int | None = None
) -> list[Result]:
    """Share one step of the work among threads. The chunks are fixed by the size of the problem, not by the threads.

    A chunk may share out its own work in turn. That draws on the same threads, so none is oversubscribed.
    """
    threads = 1 if n_chunks <= 1 else threads or getattr(_this_thread, "threads", 1)
    if threads == 1:
        return [work(number) for number in range(n_chunks)]
    numbers, results = iter(range(n_chunks)), dict[int, Result]()

    def take_turns() -> None:
        with _sharing_among(threads):
            for number in numbers:
                results[number] = work(number)

    others = [
        _pool(os.getpid(), threads - 1).submit(take_turns)
        for _ in range(min(n_chunks, threads) - 1)
    ]
    try:
        take_turns()
    finally:
        deque(numbers, maxlen=0)  # After an error or Ctrl-C, no more chunks start.
        for other in others:
            if not other.cancel():
                other.result()
    return [results[number] for number in range(n_chunks)]


def sum_chunks(work: Callable[[int], Any], n_chunks: int, add: Callable[[Any, Any], Any]) -> Any:
    """The sum of the chunks' results, which are too large to keep them all. ``add`` may overwrite its arguments.

    They are added in a fixed binary tree, whose nodes are numbered as in a heap. Of two threads that meet at a node,
    the later one adds and goes on, so that neither waits.
    """
    waiting, lock = dict[int, Any](), threading.Lock()

    def climb(number: int) -> None:
        node, part = n_chunks + number, work(number)
        while True:
            with lock:
                if (sibling := node ^ 1) not in waiting:
                    waiting[node] = part
                    return
                other = waiting.pop(sibling)
            part = add(part, other) if node < sibling else add(other, part)
            node //= 2

    run_chunks(climb, n_chunks)
    return waiting[1]


@cache
def _pool(process: int, size: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(size)


def _as_job(job: Callable[[], Result], limits: Callable[[], Any] = one_blas_thread) -> Result:
    _this_thread.in_job = True
    try:
        with limits(), _sharing_among(1):
            return job()
    finally:
        _this_thread.in_job = False


_libraries, _cores = cache(ThreadpoolController), cache(joblib.cpu_count)
