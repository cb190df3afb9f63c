"""What features buy at the default settings: unseen items, and accuracy from fewer answers."""

import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import poe
from benchmarks import studies
from benchmarks.harness import table
from poe.compute.geometry import accuracy
from poe.fitting.estimator import fit_of

# Pass marks.
SUM = 0.812
ORDINAL = 0.808
NETWORK = 0.80
LISTENERS_ALONE = 0.765
TWO_AXES = 0.79
GAIN_AT_1000 = 0.025
LOSS_WITH_ALL = 0.002
THINGS_AT_10_000 = 0.56
THINGS_WITH_ALL = 0.60
THINGS_UNSEEN = 0.56


def check(work, value, mark):
    print(f"{'met' if value >= mark else 'MISSED'}: {work}, {value:.4f} against {mark}")


def in_parallel(job, arguments):
    return np.array(Parallel(2)(delayed(job)(*each) for each in arguments))


def sample(answers, size, seed):
    """So many of the questions, at random."""
    counts = answers.questions.counts.astype(np.int64)
    drawn = np.random.default_rng(seed).multivariate_hypergeometric(counts, size)
    return answers.with_counts(drawn.astype(float))


def _unseen(model, train, test, listeners):
    """Accuracy by row from both views and from listeners alone."""
    model.fit(train)
    warnings.simplefilter("ignore")
    anchors = test.items[test.quadruplets[:, 0]]
    new = np.setdiff1d(anchors, train.items[np.unique(train.quadruplets)])
    points = fit_of(model).map.over(test).points.copy()
    placed = model.transform({"listeners": listeners.loc[new]})
    points[pd.Index(test.items).get_indexer(new)] = placed
    return model.score(test), accuracy(points, test.quadruplets, test.weights)


def new_artists():
    answers, kernels, folds = studies.artists()
    listeners = poe.read_features(studies.DATA / "aset400/listeners.csv")
    splits = list(folds.split_answers(answers))
    models = {
        "`MKPOE`": poe.MKPOE(kernels, random_state=0),
        "the papers' problem": poe.MKPOE(kernels, combine="separate", loss="hinge", random_state=0),
        "`OrdinalEmbedding`": poe.OrdinalEmbedding(kernels=kernels, random_state=0, n_jobs=1),
        "`OENN`": poe.OENN(kernels=kernels, random_state=0),
    }
    rows = []
    by_both_views = {}
    by_listeners = {}
    for name, model in models.items():
        scores = in_parallel(_unseen, [(model, *split, listeners) for split in splits])
        by_both_views[name], by_listeners[name] = scores.mean(axis=0)
        error = scores[:, 1].std(ddof=1) / np.sqrt(len(scores))
        rows.append((name, f"{by_listeners[name]:.3f} ± {error:.3f}"))
    check("MKPOE", by_both_views["`MKPOE`"], SUM)
    check("OrdinalEmbedding", by_both_views["`OrdinalEmbedding`"], ORDINAL)
    check("OENN", by_both_views["`OENN`"], NETWORK)
    check("listeners alone, the worst model", min(by_listeners.values()), LISTENERS_ALONE)
    flat = poe.MKPOE(kernels, n_components=2, missing="drop", random_state=0).fit(answers)
    met = flat.score(answers)
    check("MK-POE in two dimensions", met, TWO_AXES)
    remark = (
        "Fitted to all the artists in two dimensions, "
        f"`MKPOE` meets {met:.3f} of its training rows."
    )
    return f"{table(['Model', 'Placed by listeners alone'], rows)}\n\n{remark}"


def _with_and_without(kernels, train, test, seed):
    models = [
        poe.OrdinalEmbedding(kernels=each, random_state=seed, n_jobs=1) for each in (None, kernels)
    ]
    return [model.fit(train).evaluate(test).accuracy for model in models]


def _by_budget(kernels, train, test, sizes, n_seeds):
    """For each of these sizes, and for all questions, the accuracy without and with features."""
    results = {}
    for size in sizes:
        jobs = [(kernels, sample(train, size, seed), test, seed) for seed in range(n_seeds)]
        results[size] = in_parallel(_with_and_without, jobs).mean(axis=0)
    jobs = [(kernels, train, test, seed) for seed in range(2)]
    results[train.n_questions] = in_parallel(_with_and_without, jobs).mean(axis=0)
    return results


def _rows(study, results):
    return [
        (study, f"{size:,}", f"{without:.3f}", f"{with_them:.3f}")
        for size, (without, with_them) in results.items()
    ]


def pictures():
    results = {}
    for study, folder, sizes in [
        ("materials", "materials/images", (300, 1000, 3000, 10_000)),
        ("most_central", "cars", (300, 1000, 3000)),
    ]:
        kernels = {"looks": poe.Kernel(poe.encode_images(studies.DATA / folder))}
        train, test = studies.held_out(study)
        results[study] = _by_budget(kernels, train, test, sizes, n_seeds=10)
    gains = {
        size: with_them - without for size, (without, with_them) in results["materials"].items()
    }
    check("materials, the gain at 1,000 answers", gains[1000], GAIN_AT_1000)
    check("materials, the gain with all", gains[max(gains)], -LOSS_WITH_ALL)
    rows = _rows("materials", results["materials"]) + _rows("cars", results["most_central"])
    return table(["Study", "Answers", "No features", "With its pictures"], rows)


def things():
    kernels = {
        name: poe.Kernel(poe.read_features(studies.DATA / f"things/{name}.npy"), "cosine")
        for name in ("clip", "word2vec")
    }
    train, test = studies.held_out("things")
    results = _by_budget(kernels, train, test, (10_000, 30_000), n_seeds=2)
    check("THINGS from 10,000 answers", results[10_000][1], THINGS_AT_10_000)
    check("THINGS from all", results[max(results)][1], THINGS_WITH_ALL)
    answers = studies.things()
    quarter = np.random.default_rng(0).permutation(len(answers.items)) % 4
    unseen = []
    for number in range(4):
        held = (quarter == number)[answers.quadruplets]
        model = poe.OrdinalEmbedding(kernels=kernels, random_state=0)
        model.fit(answers[~held.any(axis=1)])
        result = model.evaluate(answers[held.all(axis=1)])
        unseen.append((result.accuracy, result.n_questions))
    accuracies, counts = np.transpose(unseen)
    mean = np.average(accuracies, weights=counts)
    check("three unseen objects", mean, THINGS_UNSEEN)
    header = ["Study", "Answers", "No features", "With CLIP and word2vec"]
    remark = (
        f"With each quarter of the objects held out in turn, it predicts {mean:.3f} of the "
        f"{counts.sum():,.0f} questions about three unseen objects, "
        f"from {accuracies.min():.3f} to {accuracies.max():.3f} by quarter."
    )
    return f"{table(header, _rows('THINGS', results))}\n\n{remark}"
