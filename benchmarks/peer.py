"""Fit one of cblearn's estimators. This runs in cblearn's own environment."""

import ast
import sys
import time

import numpy as np
from cblearn import embedding

file, (method, n_items, settings) = sys.argv[1], ast.literal_eval(sys.argv[2])
triplets = np.load(file)["triplets"].astype(np.int64)
estimator = getattr(embedding, method)(random_state=0, **settings)
if method == "OENN":
    import torch  # noqa: F401  Loading it is no part of the fit.
start = time.perf_counter()
estimator.fit(triplets, n_objects=n_items)
np.savez(file, points=estimator.embedding_, seconds=time.perf_counter() - start)
