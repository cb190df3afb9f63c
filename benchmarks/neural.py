"""OENN beside cblearn's, and on a GPU."""

import torch
from sklearn.datasets import make_moons

import poe
from benchmarks import studies
from benchmarks.direct import error
from benchmarks.harness import cblearn, targets, timed


def on_cpu():
    train, test = studies.simulated(make_moons(1000, noise=0.05, random_state=0)[0], 80_000)
    model, seconds = timed(poe.OENN(device="cpu", random_state=0).fit, train)
    fitted, fresh = 1 - model.score(train), 1 - model.score(test)
    rows = [
        (
            "Two moons, 1,000 items, 80,000 triplets",
            f"training error {fitted:.3f}, test error {fresh:.3f}, {seconds:.0f} s",
            "0.03; 0.04",
            fitted <= 0.03 and fresh <= 0.04,
        )
    ]
    train, test = studies.unit_square(10_000)
    model, seconds = timed(poe.OENN(device="cpu", random_state=0).fit, train)
    rows.append(
        ("10,000 items", f"test error {1 - model.score(test):.3f}, {seconds:.0f} s", "0.08", model.score(test) >= 0.92)
    )
    # cblearn's default is 1,000 epochs, which could take hours. It gets a few, and we run until we match its error.
    points, their_time = cblearn("OENN", train, n_components=2, max_iter=8, device="cpu")
    for epochs in (1, 2, 4, 8, 16, 32, 64):
        model, seconds = timed(poe.OENN(device="cpu", random_state=0, max_iter=epochs).fit, train)
        if matched := 1 - model.score(test) <= error(points, test):
            break
    work = f"To the test error of cblearn's OENN, allowed 8 epochs: {error(points, test):.3f}"
    found = f"{seconds:.1f} s against {their_time:.0f} s: {their_time / seconds:.0f}×"
    rows.append((work, found, "5×", matched and their_time > 5 * seconds))
    return targets(rows)


def on_gpu():
    if not torch.cuda.is_available():
        return None
    train, test = studies.unit_square(100_000)
    model, seconds = timed(poe.OENN(device="cuda", random_state=0).fit, train)
    fitted, fresh = 1 - model.score(train), 1 - model.score(test)
    found = f"training error {fitted:.3f}, test error {fresh:.3f}, {seconds:.0f} s"
    return targets(
        [
            (
                f"100,000 items, {torch.cuda.get_device_name()}, torch {torch.__version__}",
                found,
                "0.05 within a minute",
                fitted < 0.05 and seconds < 60,
            )
        ]
    )
