"""The best SDP against the best network, through ``compare``."""

import sys

import matplotlib.pyplot as plt
import numpy as np

import poe
from benchmarks import studies
from benchmarks.harness import ROOT, table
from poe.study.comparing.methods import Contest
from poe.study.comparing.result import standings_of
from poe.study.comparing.sizes import run_on_parts
from poe.study.comparing.wording import as_seconds

WITHOUT_FEATURES = ["soft-poe", "poe", "oenn"]
WITH_FEATURES = ["mkpoe", "mkpoe-sum", "oenn-features"]
_NO_LIMIT = 1e6  # Seconds, so that no method is left out of the largest part.
OUTCOMES = {
    "sdp": "the SDP leads",
    "network": "the network leads",
    "undecided": "undecided",
    "guessing": "neither clearly beats guessing",
}


def head_to_head_row(study, comparison):
    result = comparison.head_to_head
    names = comparison.table["plain_name"]
    margin = standings_of(comparison).margin(result.sdp, result.network)
    difference, interval = margin.in_points("+")
    return (
        study,
        f"{names[result.sdp]}, {as_seconds(result.sdp_seconds)} s",
        f"{names[result.network]}, {as_seconds(result.network_seconds)} s",
        f"{difference} ({interval})",
        OUTCOMES[result.outcome],
        result.proof,
    )


def on_growing_parts(answers, figure_path):
    """Draw what ``compare_sizes`` finds, and return the comparison on the whole study."""
    contest = Contest.of(
        ["ordinal", "soft-poe", "oenn"],
        kernels=None,
        n_components=None,
        by="trial",
        n_splits=3,
        n_jobs=None,
        random_state=0,
        settings=None,
        device="auto",
    )
    sizes, whole = run_on_parts(contest, answers, _NO_LIMIT)
    print(sizes.to_string(), file=sys.stderr)
    poe.save_figure(poe.plot_sizes(sizes)[0], figure_path, dpi=140)
    plt.close()
    return whole


def side_by_side():
    artists, kernels, _ = studies.artists()
    points = np.random.default_rng(0).normal(size=(10_000, 5))
    simulated = poe.datasets.simulate_answers(points, 400_000, noise=0.5, random_state=0)
    comparisons = {
        "aset400": poe.compare(artists, WITHOUT_FEATURES),
        "materials": poe.compare(studies.read("materials/train.csv"), WITHOUT_FEATURES),
        "aset400, unseen artists": poe.compare(artists, WITH_FEATURES, kernels=kernels, by="item"),
        "simulated, 10,000 items": on_growing_parts(simulated, ROOT / "docs/images/sizes.png"),
    }
    for comparison in comparisons.values():
        print(comparison, file=sys.stderr)
    header = ["Study", "Best SDP", "Best network", "SDP's margin (95% interval)", "Result", "Proof"]
    return table(header, [head_to_head_row(*entry) for entry in comparisons.items()])
