"""OENN on the CPU and on a GPU."""

import math
import sys
from unittest import mock

import numpy as np
import torch

import poe
from benchmarks import gpu, gpu_targets, release, studies
from benchmarks.harness import isolated, release_python, table, targets, timed

LEAST_RATIO, MOST_ERROR_GAINED, MOST_BEHIND = release.LEAST_RATIO, 0.002, 0.007  # Pass marks.


def on_cpu():
    (ours, accuracy, _), (theirs, their_accuracy, _) = (
        release.job(python, "oenn", 10_000) for python in (sys.executable, release_python())
    )
    train, test = studies.unit_square(10_000)
    poe.OENN(2).fit(studies.unit_square(4000)[0])
    with mock.patch("poe.compute.torch_device.quickest_precision", return_value=torch.float32):
        model, exact = timed(poe.OENN(2, device="cpu", random_state=0).fit, train)
    return targets(
        (
            work,
            f"{seconds:.1f} s against {theirs:.0f} s: {theirs / seconds:.1f}×; "
            f"test error {1 - own:.4f} against {1 - their_accuracy:.4f}",
            f"{LEAST_RATIO}×, with at most {MOST_ERROR_GAINED} more error",
            theirs / seconds >= LEAST_RATIO and own >= their_accuracy - MOST_ERROR_GAINED,
        )
        for work, seconds, own in [
            ("10,000 items, against the last release", ours, accuracy),
            ("Held to float32, as on a CPU without bfloat16", exact, model.score(test)),
        ]
    )


def _fit_square(model, n_items):
    poe.OENN(2).fit(studies.unit_square(50)[0])
    poe.OrdinalEmbedding(2, "soe").fit(studies.unit_square(4000)[0])
    train, test = studies.unit_square(n_items)
    return timed(model.fit, train)[1], 1 - model.score(train), 1 - model.score(test)


def scale():
    rows = []
    for n_items in (20_000, 50_000, 100_000):
        ours, narrow = (int(multiple * math.sqrt(2 * n_items)) for multiple in (1.5, 1))
        widths = {
            f"{ours}, the default": ours,
            f"{narrow}, √(n d)": narrow,
            "800, the paper's": 800,
        }
        widths = widths if n_items == 20_000 else {f"{ours}, the default": ours}
        later = 120 + 4 * math.ceil(math.log2(n_items))
        widths[f"{later}, 120 + 2 d log2 n"] = later
        models = {
            f"OENN of width {name}": poe.OENN(2, device="cpu", width=width)
            for name, width in widths.items()
        }
        models['`OrdinalEmbedding(2, "soe")`'] = poe.OrdinalEmbedding(2, "soe")
        for name, model in models.items():
            (seconds, fitted, fresh), peak = isolated(
                _fit_square, model.set_params(random_state=0), n_items
            )
            rows.append(
                (
                    f"{n_items:,}",
                    name,
                    f"{seconds:.1f}",
                    f"{peak:.1f}",
                    f"{fitted:.3f}",
                    f"{fresh:.3f}",
                )
            )
            print(rows[-1], file=sys.stderr, flush=True)
    return table(["Items", "Method", "Seconds", "GB", "Training error", "Test error"], rows)


def noisy():
    rows, behind = [], []
    for study in studies.REAL[:4]:
        train, test = studies.held_out(study)
        models = [poe.OENN(), poe.OrdinalEmbedding(), poe.OENN(2)]
        scores = [
            np.mean(
                [each.set_params(random_state=seed).fit(train).score(test) for seed in range(3)]
            )
            for each in models
        ]
        rows.append((study, *(f"{score:.3f}" for score in scores)))
        behind.append(scores[1] - scores[0])
    if np.mean(behind) > MOST_BEHIND:
        print(f"Missed: the pass mark is {MOST_BEHIND} behind.", file=sys.stderr)
    header = ["Study", "`OENN()`", "`OrdinalEmbedding()`", "`OENN(2)`"]
    return f"{table(header, rows)}\n\nOn average, the first is {np.mean(behind):.3f} behind the second."


def on_gpu():
    if not torch.cuda.is_available():
        return None
    return gpu.format_rows(
        gpu.run(torch.device("cuda"), gpu_targets.FULL_SIZE), torch.device("cuda")
    )
