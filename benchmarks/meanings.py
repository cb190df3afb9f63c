"""Sparse axes, and difference scales."""

import numpy as np
from scipy import optimize

import poe
from benchmarks import studies
from benchmarks.calibration import over_seeds
from benchmarks.designs import draw
from benchmarks.harness import table, timed


def planted(similarity, seed, n_items=80, n_axes=5, size=10_000):
    """Sparse axes, and odd-one-out answers that follow their dot products or their distances."""
    rng = np.random.default_rng(seed)
    truth = rng.gamma(3, 0.5, (n_items, n_axes)) * (rng.random((n_items, n_axes)) < 0.25)
    truth[np.arange(n_items), rng.integers(n_axes, size=n_items)] += rng.gamma(3, 0.4, n_items)
    shown = draw(rng, n_items, size, 3)
    one = truth[shown[:, [1, 0, 0]]]
    other = truth[shown[:, [2, 2, 1]]]
    if similarity == "dot":
        scores = np.sum(one * other, axis=2)
    else:
        scores = -3 * np.linalg.norm(one - other, axis=2)
    odd = np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)
    odd_last = np.take_along_axis(shown, (odd[:, None] + [1, 2, 3]) % 3, axis=1)
    return truth, poe.Comparisons.from_odd_one_out(odd_last)


def matched_correlations(truth, axes):
    """For each true axis that has a counterpart."""
    correlations = np.corrcoef(truth.T, axes.T)[: truth.shape[1], truth.shape[1] :]
    return correlations[optimize.linear_sum_assignment(correlations, maximize=True)]


def recovered(similarity, seed):
    truth, answers = planted(similarity, seed)
    model = poe.SparseEmbedding(random_state=seed, n_jobs=1).fit(answers)
    return (
        model.similarity_ == similarity,
        model.n_components_,
        matched_correlations(truth, model.embedding_).min(),
    )


def sparse():
    train, test = studies.held_out("things")
    rows = []
    models = []
    for seed in range(3):
        model, seconds = timed(poe.SparseEmbedding(random_state=seed).fit, train)
        empty = np.mean(model.embedding_ < 0.1 * model.embedding_.max(axis=0))
        result = model.evaluate(test)
        rows.append(
            (seed, f"{result.accuracy:.4f}", model.n_components_, f"{empty:.0%}", f"{seconds:.0f}")
        )
        models.append(model)
    axes = [
        (axis, f"{models[0].reproducibility_[axis]:.2f}", ", ".join(names))
        for axis, names in models[0].top_items(6).items()
    ]
    simulated = []
    for similarity in ("dot", "distance"):
        is_right, counts, worst = over_seeds(recovered, 6, similarity).T
        n_axes = ", ".join(f"{count:.0f}" for count in counts)
        simulated.append((similarity, f"{is_right.sum():.0f} of 6", n_axes, f"{worst.min():.2f}"))
    header = [
        "True similarity, on five planted axes",
        "Right similarity chosen",
        "Axes found",
        "Worst correlation",
    ]
    tables = [
        table(["THINGS, seed", "Accuracy", "Axes", "Values near zero", "Seconds"], rows),
        table(["Axis of seed 0", "Reproducibility", "Top items"], axes),
        table(header, simulated),
    ]
    return "\n\n".join(tables)


def scale_covered(kind, n_repeats, length, seed):
    """How often the intervals hold the truth, and whether the test of fit rejects.

    The intervals are those of the scale, of the standard scale and of sigma.
    """
    truth = length * np.linspace(0, 1, 11) ** 2
    answers = poe.datasets.simulate_scaling(
        truth, kind=kind, n_repeats=n_repeats, random_state=seed
    )
    model = poe.DifferenceScale(n_replicates=400, random_state=0).fit(answers)
    intervals = model.intervals_
    holds_scale = intervals["low"].le(truth) & intervals["high"].ge(truth)
    standard = truth / length
    holds_standard = intervals["standard_low"].le(standard) & intervals["standard_high"].ge(
        standard
    )
    low, high = model.sigma_interval_
    return (
        holds_scale[1:].mean(),
        holds_standard[1:-1].mean(),
        low <= 1 / length <= high,
        model.fit_p_value_ <= 0.05,
    )


def scaling():
    rows = []
    for kind, n_repeats, length in [
        ("triads", 1, 6),
        ("triads", 1, 10),
        ("triads", 3, 6),
        ("quadruples", 1, 6),
    ]:
        found = over_seeds(scale_covered, 200, kind, n_repeats, length).mean(axis=0)
        rows.append(
            (f"{kind} × {n_repeats}, sigma {1 / length:.2f}", *(f"{share:.2f}" for share in found))
        )
    return table(
        ["Design", "95% intervals: scale", "standard scale", "sigma", "Test rejects at 5%"], rows
    )
