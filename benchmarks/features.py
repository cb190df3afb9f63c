"""What features buy: unseen items, and the same accuracy from fewer answers. Every setting is a default."""

import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import poe
from benchmarks import studies
from benchmarks.harness import table
from poe.compute.geometry import accuracy
from poe.fitting.accessors import map_of

# Pass marks.
SUM, ORDINAL, NETWORK, LISTENERS_ALONE, TWO_AXES = 0.812, 0.808, 0.80, 0.765, 0.79
GAIN_AT_1000, LOSS_WITH_ALL = 0.025, 0.002
THINGS_AT_10_000, THINGS_WITH_ALL, THINGS_UNSEEN = 0.56, 0.60, 0.56


def check(work, value, mark):
    print(f"{'met' if value >= mark else 'MISSED'}: {work}, {value:.4f} against {mark}")


def in_parallel(job, arguments):
    return np.array(Parallel(2)(delayed(job)(*each) for each in arguments))


def sample(answers, size, seed):
    """So many of the questions, at random."""
    counts = answers.questions.counts.astype(np.int64)
    return answers.with_counts(
        np.random.default_rng(seed).multivariate_hypergeometric(counts, size).astype(float)
    )


def _unseen(model, train, test, listeners):
    """Accuracy by row from both views and from listeners alone."""
    model.fit(train)
    warnings.simplefilter("ignore")
    new = np.setdiff1d(
        test.items[test.quadruplets[:, 0]], train.items[np.unique(train.quadruplets)]
    )
    points = map_of(model).over(test).points.copy()
    points[pd.Index(test.items).get_indexer(new)] = model.transform(
        {"listeners": listeners.loc[new]}
    )
    return model.score(test), accuracy(points, test.quadruplets, test.weights)


def new_artists():
    answers, kernels, folds = studies.artists()
    listeners, splits = (
        poe.read_features(studies.DATA / "aset400/listeners.csv"),
        list(folds.split_answers(answers)),
    )
    models = {
        "`MKPOE`": poe.MKPOE(kernels, random_state=0),
        "the papers' problem": poe.MKPOE(kernels, combine="separate", loss="hinge", random_state=0),
        "`OrdinalEmbedding`": poe.OrdinalEmbedding(kernels=kernels, random_state=0, n_jobs=1),
        "`OENN`": poe.OENN(kernels=kernels, random_state=0),
    }
    rows, means = [], []
    for name, model in models.items():
        scores = in_parallel(_unseen, [(model, *split, listeners) for split in splits])
        means.append(scores.mean(axis=0))
        error = scores[:, 1].std(ddof=1) / np.sqrt(len(scores))
        rows.append((name, f"{means[-1][1]:.3f} ± {error:.3f}"))
    check("MKPOE", means[0][0], SUM)
    check("OrdinalEmbedding", means[2][0], ORDINAL)
    check("OENN", means[-1][0], NETWORK)
    check("listeners alone, the worst model", min(mean[1] for mean in means), LISTENERS_ALONE)
    flat = (
        poe.MKPOE(kernels, n_components=2, missing="drop", random_state=0)
        .fit(answers)
        .score(answers)
    )
    check("MK-POE in two dimensions", flat, TWO_AXES)
    return (
        table(["Model", "Placed by listeners alone"], rows)
        + f"\n\nFitted to all the artists in two dimensions, `MKPOE` meets {flat:.3f} of its training rows."
    )


def _with_and_without(kernels, train, test, seed):
    models = [
        poe.OrdinalEmbedding(kernels=each, random_state=seed, n_jobs=1) for each in (None, kernels)
    ]
    return [model.fit(train).evaluate(test).accuracy for model in models]


def _by_budget(kernels, train, test, sizes, n_seeds):
    """For each number of questions, the mean accuracy without and with the features."""
    return {
        size or train.n_questions: in_parallel(
            _with_and_without,
            [
                (kernels, sample(train, size, seed) if size else train, test, seed)
                for seed in range(n_seeds if size else 2)
            ],
        ).mean(axis=0)
        for size in sizes
    }


def _rows(study, results):
    return [
        (study, f"{size:,}", f"{without:.3f}", f"{with_them:.3f}")
        for size, (without, with_them) in results.items()
    ]


def pictures():
    found = {}
    for study, folder, sizes in [
        ("materials", "materials/images", (300, 1000, 3000, 10_000)),
        ("most_central", "cars", (300, 1000, 3000)),
    ]:
        kernels = {"looks": poe.Kernel(poe.encode_images(studies.DATA / folder))}
        found[study] = _by_budget(kernels, *studies.held_out(study), (*sizes, None), 10)
    check(
        "materials, the gain at 1,000 answers", np.diff(found["materials"][1000])[0], GAIN_AT_1000
    )
    check(
        "materials, the gain with all",
        np.diff(found["materials"][max(found["materials"])])[0],
        -LOSS_WITH_ALL,
    )
    rows = _rows("materials", found["materials"]) + _rows("cars", found["most_central"])
    return table(["Study", "Answers", "No features", "With its pictures"], rows)


def things():
    kernels = {
        name: poe.Kernel(poe.read_features(studies.DATA / f"things/{name}.npy"), "cosine")
        for name in ("clip", "word2vec")
    }
    train, test = studies.held_out("things")
    results = _by_budget(kernels, train, test, (10_000, 30_000, None), 2)
    check("THINGS from 10,000 answers", results[10_000][1], THINGS_AT_10_000)
    check("THINGS from all", results[max(results)][1], THINGS_WITH_ALL)
    answers = studies.things()
    quarter, unseen = np.random.default_rng(0).permutation(len(answers.items)) % 4, []
    for number in range(4):
        held = (quarter == number)[answers.quadruplets]
        model = poe.OrdinalEmbedding(kernels=kernels, random_state=0).fit(
            answers[~held.any(axis=1)]
        )
        result = model.evaluate(answers[held.all(axis=1)])
        unseen.append((result.accuracy, result.n_questions))
    accuracies, counts = np.transpose(unseen)
    mean = np.average(accuracies, weights=counts)
    check("three unseen objects", mean, THINGS_UNSEEN)
    return table(
        ["Study", "Answers", "No features", "With CLIP and word2vec"], _rows("THINGS", results)
    ) + (
        f"\n\nWith each quarter of the objects held out in turn, it predicts {mean:.3f} of the {counts.sum():,.0f} "
        f"questions about three unseen objects, from {accuracies.min():.3f} to {accuracies.max():.3f} by quarter."
    )
