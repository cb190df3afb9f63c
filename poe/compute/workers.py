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
_libraries = cache(ThreadpoolController)
_cores = cache(joblib.cpu_count)


def one_blas_thread() -> Any:
    """Small products are quicker on one thread, and then round alike on any number of cores."""
    return _libraries().limit(limits=1, user_api="blas")


def thread_count(n_jobs: int | None) -> int:
    """Count the threads for ``n_jobs``, where None means every core that this process may use.

    Work inside a job gets one, so that no core is oversubscribed.
    """
    require_workers("n_jobs", n_jobs)
    if getattr(_this_thread, "in_job", False):
        return 1
    cores = min(numba.config.NUMBA_NUM_THREADS, _cores())
    if n_jobs is None:
        return cores
    if n_jobs > 0:
        return int(n_jobs)
    return int(max(cores + 1 + n_jobs, 1))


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
    """Run folds, restarts or replicates on threads, unless a joblib backend such as Dask is active.

    ``serial`` is for jobs too short to be worth handing out. ``brief`` ones take some milliseconds,
    which is as long as joblib needs to start and stop its threads, so they run on threads that are
    kept.
    """
    arguments = list(arguments)
    with one_blas_thread():
        if serial or len(arguments) == 1 or getattr(_this_thread, "in_job", False):
            with using_threads(n_jobs):
                return [job(*of_job) for of_job in arguments]
        # As arguments, arrays would be parked on one Dask worker and lost with it. Bound to a job,
        # they go with it.
        jobs = [partial(job, *of_job) for of_job in arguments]
        backend, _ = joblib.parallel.get_active_backend()
        if type(backend).__name__ == "DaskDistributedBackend":
            at_once = n_jobs if n_jobs and n_jobs > 0 else None
            return run_on_cluster(backend, [partial(_as_job, bound) for bound in jobs], at_once)
        threads = thread_count(n_jobs)
        if brief:
            return run_chunks(lambda number: _as_job(jobs[number], nullcontext), len(jobs), threads)
        parallel = joblib.Parallel(threads, prefer="threads")
        return list(parallel(joblib.delayed(_as_job)(bound) for bound in jobs))


def run_chunks(
    work: Callable[[int], Result], n_chunks: int, threads: int | None = None
) -> list[Result]:
    """Share one step of the work among threads.

    The chunks are fixed by the size of the problem, not by the threads. A chunk may share out its
    own work in turn. That draws on the same threads, so none is oversubscribed.
    """
    if not threads:
        threads = getattr(_this_thread, "threads", 1)
    if n_chunks <= 1 or threads == 1:
        return [work(number) for number in range(n_chunks)]
    numbers = iter(range(n_chunks))
    results: dict[int, Result] = {}

    def take_turns() -> None:
        with _sharing_among(threads):
            for number in numbers:
                results[number] = work(number)

    pool = _pool(os.getpid(), threads - 1)
    others = [pool.submit(take_turns) for _ in range(min(n_chunks, threads) - 1)]
    try:
        take_turns()
    finally:
        deque(numbers, maxlen=0)  # After an error or Ctrl-C, no more chunks start.
        for other in others:
            if not other.cancel():
                other.result()
    return [results[number] for number in range(n_chunks)]


def sum_chunks(work: Callable[[int], Any], n_chunks: int, add: Callable[[Any, Any], Any]) -> Any:
    """The sum of the chunks' results, which are too large to keep them all.

    ``add`` may overwrite its arguments.

    They are added in a fixed binary tree, whose nodes are numbered as in a heap. Of two threads
    that meet at a node, the later one adds and goes on, so that neither waits.
    """
    waiting: dict[int, Any] = {}
    lock = threading.Lock()

    def climb(number: int) -> None:
        node = n_chunks + number
        part = work(number)
        while True:
            sibling = node ^ 1
            with lock:
                if sibling not in waiting:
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
