"""How much of a fit's time is in work that sixteen threads could share. It needs only one core to tell."""

import sys
import time
from contextlib import ExitStack, contextmanager
from unittest import mock

from poe.compute import workers


class Shares:
    """A step counts if it has at least sixteen chunks, none of which takes over a quarter of it."""

    def __init__(self):
        self.split, self.total, self.steps = 0.0, 0.0, []

    def run_chunks(self, work, n_chunks, threads=None):
        before, seconds, results = self.split, [], []
        for number in range(n_chunks):
            start = time.perf_counter()
            results.append(work(number))
            seconds.append(time.perf_counter() - start)
        if n_chunks >= workers.N_CHUNKS and max(seconds) <= sum(seconds) / 4:
            self.split = before + sum(seconds)  # Any steps within it are counted once.
        return results

    @property
    def share(self):
        return self.split / self.total


@contextmanager
def watching_chunks():
    shares, real = Shares(), workers.run_chunks
    with ExitStack() as patches:
        for module in [each for name, each in sys.modules.items() if name.startswith("poe.")]:
            if getattr(module, "run_chunks", None) is real:
                patches.enter_context(mock.patch.object(module, "run_chunks", shares.run_chunks))
        start = time.perf_counter()
        yield shares
        shares.total = time.perf_counter() - start
