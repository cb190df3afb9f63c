"""Yardsticks that owe nothing to held-out answers: planted points, and the artists' tags.

Each beside cblearn.
"""

import sys
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, stats
from scipy.spatial.distance import pdist, squareform
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfTransformer

import poe
from benchmarks import planted, studies
from benchmarks.calibration import FIRST_SEED
from benchmarks.harness import Cblearn, table
from poe.compute import geometry

N_SEEDS = 2
PEER_LOSSES = {"SOE": {"n_init": 1}, "CKL": {}}


class OnArtists(NamedTuple):
    accuracy: float
    # The mean cosine between the tags of an artist and of each of their ten nearest.
    shared_tags: float
    correlation: float  # Spearman's, between the distances on the map and those of the tags.


def tag_cosines(artists):
    """Of sublinear TF-IDF, among those of these artists that have tags."""
    tags = pd.read_csv(studies.DATA / "aset400/tags.csv", dtype={"item": str})
    counts = tags[tags["item"].isin(artists)].pivot_table(
        "count", "item", "feature", "sum", fill_value=0
    )
    vectors = TfidfTransformer(sublinear_tf=True).fit_transform(
        sparse.csr_matrix(counts.to_numpy(float))
    )
    return pd.DataFrame((vectors @ vectors.T).toarray(), counts.index)


def over_folds(points_from):
    """Means over five folds by trial.

    ``points_from`` maps training answers to coordinates for all their items.
    """
    answers = studies.read("aset400/answers.csv")
    cosines = tag_cosines(answers.items)
    results = []
    for fold in range(5):
        train = answers[answers.trials % 5 != fold]
        test = answers[answers.trials % 5 == fold]
        points = points_from(train)
        distances = pdist(pd.DataFrame(points, answers.items).loc[cosines.index])
        to_others = squareform(distances) + np.diag(np.full(len(cosines), np.inf))
        nearest = np.argsort(to_others, axis=1)[:, :10]
        shared = np.take_along_axis(cosines.to_numpy(), nearest, axis=1).mean()
        correlation = stats.spearmanr(distances, 1 - squareform(cosines, checks=False)).statistic
        accuracy = geometry.accuracy(points, test.quadruplets, test.weights)
        results.append(OnArtists(accuracy, shared, correlation))
    return OnArtists(*np.mean(results, axis=0))


def on_artists(model):
    return over_folds(lambda train: clone(model).fit(train).embedding_)


def tags():
    """cblearn gets the loss and dimension that its search chooses in the benchmark ``studies``."""
    models = {
        "The default": poe.OrdinalEmbedding(random_state=0),
        "Soft POE": poe.POE(beta="auto", random_state=0),
        'Soft POE with `penalty="trace"`': poe.POE(beta="auto", penalty="trace", random_state=0),
        "OENN": poe.OENN(random_state=0),
    }
    results = {name: on_artists(model) for name, model in models.items()}
    with Cblearn() as peer:
        settings = {"n_components": 16, "backend": "scipy", "max_iter": 300}
        results["cblearn's CKL, 16 dimensions"] = over_folds(
            lambda train: peer.fit("CKL", train, **settings).points
        )
    rows = [
        (name, f"{result.shared_tags:.3f}", f"{result.correlation:.2f}")
        for name, result in results.items()
    ]
    header = ["Method", "Tags shared with the ten nearest", "Correlation with the tags"]
    return table(header, rows)


def planted_points():
    """cblearn is told the true dimension, and gets whichever loss recovers the points best."""
    rows = []
    with Cblearn(threads=1) as peer:
        for name, design in planted.DESIGNS.items():
            is_small = design.n_items < 1000
            ours = []
            theirs = []
            for seed in range(FIRST_SEED, FIRST_SEED + (N_SEEDS if is_small else 1)):
                truth, answers = design.study(seed)
                models = (
                    poe.OrdinalEmbedding(random_state=seed),
                    poe.POE(beta="auto", random_state=seed),
                )
                ours.append([planted.recovery(model.fit(answers), truth) for model in models])
                if is_small:
                    theirs.append(by_cblearn(peer, truth, answers))
            of_peer = f"{np.mean(theirs, axis=0).max():.2f}" if theirs else "not run"
            rows.append((name, *(f"{each:.2f}" for each in np.mean(ours, axis=0)), of_peer))
            print(rows[-1], file=sys.stderr, flush=True)
    return table(["Questions", "The default", "Soft POE", "cblearn"], rows)


def by_cblearn(peer, truth, answers):
    """The recovery with each of PEER_LOSSES."""
    tests = poe.datasets.simulate_answers(truth, 20_000, random_state=0)
    settings = {"n_components": truth.shape[1], "backend": "scipy", "max_iter": 300}
    maps = [
        peer.fit(loss, answers, **settings, **limits).points for loss, limits in PEER_LOSSES.items()
    ]
    return [geometry.accuracy(points, tests.quadruplets, tests.weights) for points in maps]
