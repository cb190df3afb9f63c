"""MK-POE: accuracy on unseen items, speed against generic solvers, and scale."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import optimize, sparse
from sklearn.model_selection import cross_val_score

import poe
from benchmarks import studies
from benchmarks.harness import isolated, table, targets, timed
from poe.answers.coverage import compact
from poe.compute.devices import CPU
from poe.fitting.placing.views import Views
from poe.sdp import conic, diagonal, low_rank

SCS_SECONDS = 180


def artists():
    answers, kernels, folds = studies.artists()
    materials = {
        name: poe.Kernel(poe.read_features(studies.DATA / f"materials/{name}.csv"))
        for name in ("red", "green", "blue", "grey", "pixels")
    }
    tasks = [
        (kernels, answers, folds),
        (materials, studies.read("materials/train.csv"), poe.ItemKFold(5)),
    ]
    scores = {
        clean: [
            cross_val_score(
                poe.MKPOE(each, clean=clean, random_state=0), rows, cv=cv, n_jobs=2
            ).mean()
            for each, rows, cv in tasks
        ]
        for clean in (False, True)
    }
    default = scores[poe.MKPOE(kernels).clean][0]
    first = targets(
        [
            (
                "aset400, tags and listeners, ten fixed folds, default settings",
                f"{default:.3f}",
                "0.80, then 0.82",
                default >= 0.8,
            )
        ]
    )
    rows = [
        (f"`clean={clean}`", *(f"{score:.3f}" for score in both)) for clean, both in scores.items()
    ]
    return f"{first}\n\n{table(['Accuracy for unseen items', 'aset400', 'materials'], rows)}"


def problem_of(model, answers):
    """The arrays that a fitted model solved, so that each solver is timed on the solve alone."""
    posed = model._pose(Views(model.kernels), compact(answers), np.random.default_rng(0), CPU)
    return replace(posed.problem, beta=model.beta_)


def whole_lp(problem):
    columns, diagonal_entries = problem.columns()
    spread = columns.std(axis=0)
    i, j, k, l = (columns / spread)[problem.pairs[problem.edges].reshape(-1, 4).T]
    rows = sparse.hstack([sparse.csr_array((i - j) ** 2 - (k - l) ** 2), -sparse.eye_array(len(i))])
    costs = np.append(problem.gamma * diagonal_entries / spread**2, problem.beta * problem.weights)
    return optimize.linprog(costs, rows, -problem.margins, method="highs").fun


def speed():
    # The default tfidf kernel is so ill conditioned that SCS gets nowhere on it, which would flatter us.
    answers, kernels, folds = studies.artists("cosine")
    train, rows = answers[next(folds.split(answers))[0]], []
    for objective in ("margin", "variance"):
        problem = problem_of(
            poe.MKPOE(
                kernels, objective, clean=True, combine="separate", loss="hinge", random_state=0
            ).fit(train),
            train,
        )
        (_, ours), our_time = timed(low_rank.solve, problem, 1e-3, 20_000, repeats=3)
        # SCS gets the loosest tolerance at which its objective is within 1e-3 of the bound, and is timed on that run.
        for tolerance in (1e-3, 1e-4, 1e-5):
            (_, theirs), their_time = timed(
                conic.solve_soft, problem, "scs", tolerance, {"time_limit_secs": SCS_SECONDS}
            )
            if (
                close := abs(theirs.objective / ours.bound - 1) <= 1e-3
            ) or their_time > SCS_SECONDS:
                break
        peer = (
            f"SCS {their_time:.0f} s: "
            if close
            else f"SCS stopped at {their_time:.0f} s, {abs(theirs.objective / ours.bound - 1):.0e} away: over "
        )
        work = (
            f"One aset400 fold, `{objective}`, {len(problem.edges):,} constraints, to a gap of 1e-3"
        )
        ratio = int(their_time / our_time)
        rows.append((work, f"{our_time:.2f} s; {peer}{ratio}×", "20×, then 50×", ratio >= 20))

    train, test, kernels = studies.aloi(10_000)
    rng, names = np.random.default_rng(0), kernels["view1"].items
    kernels |= {
        f"noise{n}": poe.Kernel(pd.DataFrame(rng.normal(size=(len(names), 20)), names))
        for n in (1, 2)
    }
    model = poe.MKPOE(kernels, diagonal=True, random_state=0).fit(train)
    accuracy, noise = (
        model.score(test),
        model.kernel_weights_["noise1"] + model.kernel_weights_["noise2"],
    )
    problem = problem_of(model, train)
    ((_, ours), our_time), (optimum, their_time) = (
        timed(diagonal.solve, problem, 0.0, 1000, repeats=3),
        timed(whole_lp, problem),
    )
    difference = abs(ours.objective / optimum - 1)
    rows += [
        (
            "ALOI, a fifth held out, diagonal, two noise kernels, 10,000 sampled triplets",
            f"accuracy {accuracy:.3f}; noise weight {noise:.3f}",
            "0.96; under 0.05",
            accuracy >= 0.96 and noise < 0.05,
        ),
        (
            "ALOI's linear program, against HiGHS",
            f"{our_time:.2f} s against {their_time:.1f} s: {their_time / our_time:.0f}×; "
            + (f"objectives differ by {difference:.0e}" if difference else "equal objectives"),
            "5×; 1e-6",
            their_time > 5 * our_time and difference < 1e-6,
        ),
    ]
    return targets(rows)


def on_things():
    answers = studies.things()
    kernels = {
        name: poe.Kernel(poe.read_features(studies.DATA / f"things/{name}.npy"), "cosine")
        for name in ("clip", "word2vec")
    }
    model, seconds = timed(poe.MKPOE(kernels, beta=0.01).fit, answers)
    return seconds, model.solve_report_.gap


def on_simulated():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(20_000, 3))
    kernels = {
        "telling": poe.Kernel(np.tanh(points @ rng.normal(size=(3, 10)) / 2)),
        "noise": poe.Kernel(rng.normal(size=(20_000, 10))),
    }
    train, test = (
        poe.datasets.simulate_answers(points, 200_000, noise=0.2, random_state=seed)
        for seed in (0, 1)
    )
    model, seconds = timed(poe.MKPOE(kernels, beta=0.001).fit, train)
    return seconds, model.solve_report_.gap, model.score(test)


def scale():
    ((seconds, gap), memory), ((longer, its_gap, accuracy), more) = (
        isolated(on_things),
        isolated(on_simulated),
    )
    return targets(
        [
            (
                "THINGS, 1,854 items, CLIP and word2vec, `beta=0.01`",
                f"{seconds:.0f} s, {memory:.2f} GB, gap {gap:.0e}",
                "about a minute; under 2 GB",
                seconds < 75 and memory < 2,
            ),
            (
                "20,000 simulated items, two kernels, 200,000 noisy triplets, one beta",
                f"{longer:.0f} s, {more:.2f} GB, gap {its_gap:.0e}, accuracy {accuracy:.3f}",
                "under 4 GB",
                more < 4,
            ),
        ]
    )
