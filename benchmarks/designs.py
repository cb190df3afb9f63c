"""Simulated studies of every kind of question, written without the package's own likelihoods."""

import itertools

import numpy as np

from poe import Comparisons

KINDS = ["triplet", "ties", "odd", "central", "choice", "grid", "ranking", "tied ranking", "rating"]


def draw(rng, n_items, size, width, frequencies=1.0):
    """Distinct items for each question, in a random order.

    Each item is drawn about as often as its frequency says.
    """
    shown = np.argsort(-np.log1p(-rng.random((size, n_items))) / frequencies, axis=1)[:, :width]
    return shown if np.isscalar(frequencies) else rng.permuted(shown, axis=1)


def anchor_distances(points, triplets):
    """From each triplet's anchor to its second item, and to its third."""
    left = np.linalg.norm(points[triplets[:, 0]] - points[triplets[:, 1]], axis=1)
    right = np.linalg.norm(points[triplets[:, 0]] - points[triplets[:, 2]], axis=1)
    return left, right


def closer_first(triplets, is_left_closer):
    """Rows of anchor, closer and farther, from rows of anchor, left and right."""
    return np.where(is_left_closer[:, None], triplets, triplets[:, [0, 2, 1]])


def simulate(
    kind, points, size, noise, seed, power=1.0, n_raters=3, frequencies=1.0, repeats=1, **details
):
    """Each pair's distance is raised to ``power``, and seen through Gumbel noise.

    Points that coincide give guesses.

    Each of ``size`` questions is answered ``repeats`` times.
    """
    rng = np.random.default_rng(seed)
    n_items = len(points)
    details = {"items": np.arange(n_items)} | details

    def distance(first, second):
        return np.linalg.norm(points[first] - points[second], axis=-1) ** power / power

    def seen(first, second, sign=-1):
        true = distance(first, second)
        return true + sign * noise * rng.gumbel(size=true.shape)

    if kind == "rating":
        every = np.array(list(itertools.combinations(range(n_items), 2)))
        pairs = np.tile(every[rng.permutation(len(every))], (n_raters, 1))[:size]
        raters = np.arange(len(pairs)) // len(every)
        latent = distance(*pairs.T) + noise * rng.logistic(size=len(pairs))
        ratings = np.digitize(latent, np.quantile(latent, [0.1, 0.3, 0.45, 0.7, 0.9])) + 10 * raters
        return Comparisons.from_ratings(pairs, ratings, higher_is_closer=False, raters=raters)
    width = 3 if kind in ("triplet", "ties", "odd", "central") else 6
    shown = draw(rng, n_items, size, width, frequencies)
    shown = shown.repeat(repeats, axis=0)
    if kind in ("odd", "central"):
        opposite = seen(shown[:, [1, 0, 0]], shown[:, [2, 2, 1]], -1 if kind == "odd" else 1)
        shown = np.take_along_axis(shown, np.argsort(-opposite, axis=1), axis=1)
        if kind == "odd":
            return Comparisons.from_odd_one_out(shown, **details)
        return Comparisons.from_most_central(shown, **details)
    anchors = shown[:, 0]
    felt = seen(shown[:, :1], shown[:, 1:])
    ordered = np.take_along_axis(shown[:, 1:], np.argsort(felt, axis=1), axis=1)
    gaps = np.diff(np.sort(felt, axis=1), axis=1)
    if kind == "triplet":
        return Comparisons.from_triplets(np.column_stack([anchors, ordered]), **details)
    if kind == "ties":
        responses = np.sign(felt[:, 1] - felt[:, 0]) * (gaps[:, 0] > 2 * noise)
        return Comparisons.from_responses(shown, responses.astype(int), **details)
    if kind in ("choice", "grid"):
        n_chosen = 1 if kind == "choice" else 2
        return Comparisons.from_choices(anchors, shown[:, 1:], ordered[:, :n_chosen], **details)
    if kind == "ranking":
        return Comparisons.from_rankings(anchors, ordered[:, :3], shown[:, 1:], **details)
    rankings = [
        np.split(row, np.flatnonzero(gap > noise / 2) + 1) for row, gap in zip(ordered, gaps)
    ]
    return Comparisons.from_rankings(anchors, rankings, **details)
