"""Fit one of cblearn's estimators for each line of input.

This runs in cblearn's own environment.
"""

import ast
import sys
import time

import numpy as np
import torch  # noqa: F401  Loading it is no part of a fit.
from cblearn import embedding

for line in sys.stdin:
    file, method, n_items, settings = ast.literal_eval(line)
    triplets = np.load(file)["triplets"].astype(np.int64)
    estimator = getattr(embedding, method)(random_state=0, **settings)
    start = time.perf_counter()
    estimator.fit(triplets, n_objects=n_items)
    np.savez(file, points=estimator.embedding_, seconds=time.perf_counter() - start)
    print("\nfitted", flush=True)
