"""MK-POE: accuracy on unseen items, speed against generic solvers, and scale."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import optimize, sparse
from sklearn.model_selection import cross_val_score

import poe
from benchmarks import studies
from benchmarks.harness import Measurement, isolated, table, targets, timed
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
    scores = {False: [], True: []}
    for clean in scores:
        for views, study, splitter in tasks:
            model = poe.MKPOE(views, clean=clean, random_state=0)
            scores[clean].append(cross_val_score(model, study, cv=splitter, n_jobs=2).mean())
    default, _ = scores[poe.MKPOE(kernels).clean]
    work = "aset400, tags and listeners, ten fixed folds, default settings"
    first = targets([Measurement(work, f"{default:.3f}", "0.80, then 0.82", is_met=default >= 0.8)])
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


def against_scs(kernels, train, objective):
    model = poe.MKPOE(
        kernels, objective, clean=True, combine="separate", loss="hinge", random_state=0
    )
    problem = problem_of(model.fit(train), train)
    (_, ours), our_time = timed(low_rank.solve, problem, 1e-3, 20_000, repeats=3)
    # SCS is timed at the loosest tolerance that brings its objective within 1e-3 of the bound.
    options = {"time_limit_secs": SCS_SECONDS}
    for tolerance in (1e-3, 1e-4, 1e-5):
        (_, theirs), their_time = timed(conic.solve_soft, problem, "scs", tolerance, options)
        away = abs(theirs.objective / ours.bound - 1)
        if away <= 1e-3 or their_time > SCS_SECONDS:
            break
    ratio = int(their_time / our_time)
    if away <= 1e-3:
        peer = f"SCS {their_time:.0f} s: {ratio}×"
    else:
        peer = f"SCS stopped at {their_time:.0f} s, {away:.0e} away: over {ratio}×"
    work = f"One aset400 fold, `{objective}`, {len(problem.edges):,} constraints, to a gap of 1e-3"
    return Measurement(work, f"{our_time:.2f} s; {peer}", "20×, then 50×", is_met=ratio >= 20)


def on_aloi(n_rows=10_000):
    train, test, kernels = studies.aloi(n_rows)
    rng = np.random.default_rng(0)
    items = kernels["view1"].items
    for name in ("noise1", "noise2"):
        kernels[name] = poe.Kernel(pd.DataFrame(rng.normal(size=(len(items), 20)), items))
    model = poe.MKPOE(kernels, diagonal=True, random_state=0).fit(train)
    accuracy = model.score(test)
    noise = model.kernel_weights_["noise1"] + model.kernel_weights_["noise2"]
    yield Measurement(
        f"ALOI, a fifth held out, diagonal, two noise kernels, {n_rows:,} sampled triplets",
        f"accuracy {accuracy:.3f}; noise weight {noise:.3f}",
        "0.96; under 0.05",
        is_met=accuracy >= 0.96 and noise < 0.05,
    )

    problem = problem_of(model, train)
    (_, ours), our_time = timed(diagonal.solve, problem, 0.0, 1000, repeats=3)
    optimum, their_time = timed(whole_lp, problem)
    difference = abs(ours.objective / optimum - 1)
    agreement = f"objectives differ by {difference:.0e}" if difference else "equal objectives"
    yield Measurement(
        "ALOI's linear program, against HiGHS",
        f"{our_time:.2f} s against {their_time:.1f} s: {their_time / our_time:.0f}×; {agreement}",
        "5×; 1e-6",
        is_met=their_time > 5 * our_time and difference < 1e-6,
    )


def speed():
    # SCS gets nowhere on the ill-conditioned default kernel, tfidf, which would flatter us.
    answers, kernels, folds = studies.artists("cosine")
    train_rows, _ = next(folds.split(answers))
    train = answers[train_rows]
    races = [against_scs(kernels, train, objective) for objective in ("margin", "variance")]
    return targets([*races, *on_aloi()])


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
    model, seconds = timed(poe.MKPOE(kernels, random_state=0).fit, train)
    return seconds, model.solve_report_.gap, model.score(test)


def scale():
    (seconds, gap), memory = isolated(on_things)
    things = Measurement(
        "THINGS, 1,854 items, CLIP and word2vec, `beta=0.01`",
        f"{seconds:.0f} s, {memory:.2f} GB, gap {gap:.0e}",
        "about a minute; under 2 GB",
        is_met=seconds < 75 and memory < 2,
    )
    (seconds, gap, accuracy), memory = isolated(on_simulated)
    simulated = Measurement(
        "20,000 simulated items, two kernels, 200,000 noisy triplets, everything automatic",
        f"{seconds:.0f} s, {memory:.2f} GB, gap {gap:.0e}, accuracy {accuracy:.3f}",
        "under 4 GB",
        is_met=memory < 4,
    )
    return targets([things, simulated])
