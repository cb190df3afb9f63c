"""OENN on the CPU and on a GPU."""

import math
import sys
from unittest import mock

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
    return seconds_of(model.fit, train), 1 - model.score(test)


def scale():
    """The default width, beside that of the authors' later code and the direct solver."""
    rows = []
    for n_items in (5000, 100_000):
        later = 120 + 4 * math.ceil(math.log2(n_items))
        models = {
            "`OENN(2)`": poe.OENN(2, device="cpu"),
            f"`OENN(2, width={later})`": poe.OENN(2, device="cpu", width=later),
            '`OrdinalEmbedding(2, "soe")`': poe.OrdinalEmbedding(2, "soe"),
        }
        for name, model in models.items():
            model.set_params(random_state=0)
            (seconds, error), _ = isolated(_fit_square, model, n_items)
            rows.append((f"{n_items:,}", name, f"{seconds:.1f}", f"{error:.3f}"))
    return table(["Items", "Method", "Seconds", "Test error"], rows)


def on_gpu():
    if not torch.cuda.is_available():
        return None
    device = torch.device("cuda")
    return gpu.format_rows(gpu.run(device, gpu_targets.FULL_SIZE), device)
