"""The convex methods, the network and the direct solver, side by side, through ``compare``."""

import sys

import matplotlib.pyplot as plt
import numpy as np

import poe
from benchmarks import studies
from benchmarks.harness import ROOT, table
from poe.study.comparing.result import against_best, as_seconds, ranked

WITHOUT_FEATURES = ["ordinal", "soft-poe", "poe", "oenn"]
WITH_FEATURES = ["ordinal-features", "mkpoe", "mkpoe-sum", "oenn-features"]


def rows_of(study, comparison):
    print(comparison, file=sys.stderr, flush=True)
    others = against_best(comparison)
    for rank, (name, row) in enumerate(ranked(comparison).iterrows()):
        behind = ""
        if rank > 0:
            gap, low, high = -100 * others.loc[name, ["difference", "high", "low"]]
            behind = f"{gap:.1f} ({low:.1f} to {high:.1f})"
        of_fit = ["", ""]
        if name in comparison.models:
            of_fit = [as_seconds(row.seconds), f"{row.dimension:.0f}"]
        label = study if rank == 0 else ""
        yield (label, f"`{name}`", f"{row.question_accuracy:.1%}", behind, *of_fit)


def side_by_side():
    artists, kernels, _ = studies.artists()
    results = {
        "aset400": poe.compare(artists, WITHOUT_FEATURES),
        "materials": poe.compare(studies.read("materials/train.csv"), WITHOUT_FEATURES),
        "aset400, unseen artists": poe.compare(artists, WITH_FEATURES, kernels=kernels, by="item"),
    }
    rows = [row for study, result in results.items() for row in rows_of(study, result)]
    header = ["Study", "Method", "Accuracy", "Points behind (95%)", "Seconds", "Dimension"]

    points = np.random.default_rng(0).normal(size=(10_000, 5))
    answers = poe.datasets.simulate_answers(points, 400_000, noise=0.5, random_state=0)
    sizes = poe.compare_sizes(answers, ["ordinal", "soft-poe", "oenn"], n_splits=3)
    print(sizes.to_string(), file=sys.stderr)
    poe.save_figure(poe.plot_sizes(sizes)[0], ROOT / "docs/images/sizes.png", dpi=90)
    plt.close()
    at_full_size = sizes.tail(3).sort_values("accuracy", ascending=False)
    for rank, row in enumerate(at_full_size.itertuples()):
        label = "simulated, 10,000 items" if rank == 0 else ""
        of_fit = [as_seconds(row.seconds), f"{row.dimension:.0f}"]
        rows.append((label, f"`{row.method}`", f"{row.accuracy:.1%}", "", *of_fit))
    return table(header, rows)
