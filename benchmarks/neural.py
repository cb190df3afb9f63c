"""OENN on the CPU and on a GPU."""

import math
import sys
from unittest import mock

import numpy as np
import torch

import poe
from benchmarks import gpu, gpu_targets, release, studies
from benchmarks.harness import (
    Measurement,
    isolated,
    release_python,
    seconds_of,
    table,
    targets,
    timed,
)

# Pass marks.
LEAST_RATIO = release.NO_SLOWER
MOST_ERROR_GAINED = 0.002
MOST_BEHIND = 0.007


def on_cpu():
    ours = release.job(sys.executable, "oenn", 10_000)
    theirs = release.job(release_python(), "oenn", 10_000)
    train, test = studies.unit_square(10_000)
    poe.OENN(2).fit(studies.unit_square(4000).train)
    with mock.patch("poe.compute.torch_device.quickest_precision", return_value=torch.float32):
        model, exact = timed(poe.OENN(2, device="cpu", random_state=0).fit, train)

    def against_release(work, seconds, accuracy):
        ratio = theirs.seconds / seconds
        return Measurement(
            work,
            f"{seconds:.1f} s against {theirs.seconds:.0f} s: {ratio:.1f}×; "
            f"test error {1 - accuracy:.4f} against {1 - theirs.accuracy:.4f}",
            f"{LEAST_RATIO}×, with at most {MOST_ERROR_GAINED} more error",
            is_met=ratio >= LEAST_RATIO and accuracy >= theirs.accuracy - MOST_ERROR_GAINED,
        )

    usual = against_release("10,000 items, against the last release", ours.seconds, ours.accuracy)
    in_float32 = against_release(
        "Held to float32, as on a CPU without bfloat16", exact, model.score(test)
    )
    return targets([usual, in_float32])


def _fit_square(model, n_items):
    poe.OENN(2).fit(studies.unit_square(50).train)
    poe.OrdinalEmbedding(2, "soe").fit(studies.unit_square(4000).train)
    train, test = studies.unit_square(n_items)
    return seconds_of(model.fit, train), 1 - model.score(train), 1 - model.score(test)


def scale():
    rows = []
    for n_items in (20_000, 50_000, 100_000):
        default = int(1.5 * math.sqrt(2 * n_items))
        widths = {f"{default}, the default": default}
        if n_items == 20_000:
            narrow = int(math.sqrt(2 * n_items))
            widths |= {f"{narrow}, √(n d)": narrow, "800, the paper's": 800}
        later = 120 + 4 * math.ceil(math.log2(n_items))
        widths[f"{later}, 120 + 2 d log2 n"] = later
        models = {
            f"OENN of width {name}": poe.OENN(2, device="cpu", width=width)
            for name, width in widths.items()
        }
        models['`OrdinalEmbedding(2, "soe")`'] = poe.OrdinalEmbedding(2, "soe")
        for name, model in models.items():
            model.set_params(random_state=0)
            (seconds, fitted, fresh), peak = isolated(_fit_square, model, n_items)
            cells = f"{seconds:.1f}", f"{peak:.1f}", f"{fitted:.3f}", f"{fresh:.3f}"
            rows.append((f"{n_items:,}", name, *cells))
            print(rows[-1], file=sys.stderr, flush=True)
    return table(["Items", "Method", "Seconds", "GB", "Training error", "Test error"], rows)


def _mean_score(model, train, test):
    return np.mean(
        [model.set_params(random_state=seed).fit(train).score(test) for seed in range(3)]
    )


def noisy():
    rows = []
    behind = []
    for study in studies.REAL[:4]:
        train, test = studies.held_out(study)
        network = _mean_score(poe.OENN(), train, test)
        direct = _mean_score(poe.OrdinalEmbedding(), train, test)
        flat = _mean_score(poe.OENN(2), train, test)
        rows.append((study, f"{network:.3f}", f"{direct:.3f}", f"{flat:.3f}"))
        behind.append(direct - network)
    if np.mean(behind) > MOST_BEHIND:
        print(f"Missed: the pass mark is {MOST_BEHIND} behind.", file=sys.stderr)
    header = ["Study", "`OENN()`", "`OrdinalEmbedding()`", "`OENN(2)`"]
    remark = f"On average, the first is {np.mean(behind):.3f} behind the second."
    return f"{table(header, rows)}\n\n{remark}"


def on_gpu():
    if not torch.cuda.is_available():
        return None
    device = torch.device("cuda")
    return gpu.format_rows(gpu.run(device, gpu_targets.FULL_SIZE), device)
