"""For each line of answers that it reads, print the next questions of Salmon's sampler.

This runs in Salmon's own environment.
"""

import json
import logging
import sys

import numpy as np
import torch
from salmon.triplets.samplers import ARR

logging.disable(logging.WARNING)
n_items, dimension, seed = map(int, sys.argv[1:])
np.random.seed(seed)  # noqa: NPY002  It draws from the global generator.
torch.manual_seed(seed)
torch.set_num_threads(1)
sampler = ARR(n=n_items, d=dimension, random_state=seed)
for line in sys.stdin:
    answers = [
        {"head": anchor, "left": won, "right": lost, "winner": won}
        for anchor, won, lost in json.loads(line)
    ]
    sampler.process_answers(answers)
    for _ in range(2):  # Its server goes on fitting while it waits for answers.
        sampler.process_answers([])
    print("questions", json.dumps(sampler.get_queries(num=30_000)[0].tolist()), flush=True)
