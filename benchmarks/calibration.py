"""Do the intervals cover at their stated level, and do the flags stay down when nothing is wrong?

All the studies are simulated.
"""

import warnings
from dataclasses import dataclass, replace

import joblib
import numpy as np
import pandas as pd
from scipy.special import expit, softmax

import poe
from benchmarks.designs import KINDS, anchor_distances, closer_first, draw, simulate
from benchmarks.harness import table
from poe.compute.geometry import aligned
from poe.datasets import simulate_answers
from poe.study.regions.regions import alignment_weights
from poe.study.trust.repeats import find_ceilings

_RATER_FLAGS = ("low agreement", "side bias", "too fast", "failed checks")
FIRST_SEED = 1000  # Smaller seeds were used while the methods were designed.


@dataclass(frozen=True)
class Design:
    """Normal points. A fifth of them are asked about ``rare`` times as often as the rest."""

    dimension: int = 2
    n_items: int = 30
    size: int = 2000
    kind: str = "triplet"
    rare: float = 1.0
    n_raters: int | None = None
    stretch: float = 0.0
    shift: float = 0.0
    feature_noise: float | None = None
    noise: float = 0.4

    def study(self, seed):
        """The truth, the answers, and the kernels if there are features."""
        rng = np.random.default_rng(seed)
        points = rng.normal(size=(self.n_items, self.dimension))
        kernels = None
        if self.feature_noise is not None:
            blurred = points + self.feature_noise * rng.normal(size=points.shape)
            junk = rng.normal(size=(len(points), 4))
            kernels = {"hints": poe.Kernel(np.hstack([blurred, junk]), "linear")}
        if self.n_raters:
            answers = simulate_answers(
                points,
                self.size,
                noise=self.noise,
                n_raters=self.n_raters,
                rater_stretch=self.stretch,
                rater_shift=self.shift,
                random_state=rng,
            )
        else:
            frequencies = np.where(self.is_rare, self.rare, 1.0)
            answers = simulate(
                self.kind, points, self.size, self.noise, rng, n_raters=5, frequencies=frequencies
            )
        return pd.DataFrame(points), answers, kernels

    @property
    def is_rare(self):
        return np.arange(self.n_items) < self.n_items // 5


def _by_dimension():
    designs = {}
    for dimension in range(1, 6):
        noun = "dimension" if dimension == 1 else "dimensions"
        for size in (200 + 200 * dimension, 4000):
            designs[f"{dimension} {noun}, {size:,} answers"] = Design(dimension, size=size)
    return designs


def _by_raters(how, **difference):
    return {
        f"{count} raters who {how}": Design(size=4000, n_raters=count, **difference)
        for count in (2, 3, 5, 9, 20)
    }


UNEVEN = Design(n_items=60, size=4000, rare=0.02)
DESIGNS = {
    **_by_dimension(),
    "nearly no noise": Design(noise=0.05),
    "12 of 60 items asked a fiftieth as often": UNEVEN,
    "12 of 60 items on a line asked a fiftieth as often": replace(UNEVEN, dimension=1),
    "5 raters who are alike": Design(size=4000, n_raters=5),
    **_by_raters("stretch the axes", stretch=0.35),
    **_by_raters("shift the items", shift=0.35),
    "5 raters who do both, 5 dimensions": Design(5, size=6000, n_raters=5, stretch=0.3, shift=0.3),
    **{kind: Design(n_items=25, size=1200, kind=kind) for kind in KINDS[1:]},
    "features, 600 answers": Design(n_items=60, size=600, feature_noise=0.3),
    "features, 4,000 answers": Design(n_items=60, size=4000, feature_noise=0.3),
    "features, and 12 items seldom asked": replace(UNEVEN, feature_noise=0.3),
    "3,000 items, 90,000 answers": Design(n_items=3000, size=90_000),
}


def over_seeds(job, count, *arguments):
    """A row for each seed."""

    def quietly(seed):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return job(*arguments, FIRST_SEED + seed)

    return np.array(
        joblib.Parallel(-1)(joblib.delayed(quietly)(seed) for seed in range(count)), dtype=float
    )


def fit(answers, seed, dimension="auto", kernels=None):
    return poe.OrdinalEmbedding(
        dimension, n_init=1, n_jobs=1, random_state=seed, kernels=kernels
    ).fit(answers)


def covered(design, seed):
    """By method, whether each item's region holds the truth, and then its first axis's interval."""
    truth, answers, kernels = design.study(seed)
    model = fit(answers, seed, design.dimension, kernels)
    inside = []
    for regions in (
        poe.posterior(model, answers, n_jobs=1),
        poe.bootstrap(model, answers, 30, n_jobs=1, random_state=0),
    ):
        # As in `contains`, the truth is aligned on the items that are well placed.
        weights = alignment_weights(np.trace(regions.covariances, axis1=1, axis2=2))
        first_axis = pd.Series(aligned(truth.to_numpy(), model.embedding_, weights)[:, 0])
        inside.append(regions.contains(truth))
        inside.append(first_axis.between(*regions.intervals().to_numpy().T))
    return inside


def regions():
    rows = []
    for name, design in DESIGNS.items():
        inside = over_seeds(covered, 2 if design.n_items > 100 else 12, design)
        groups = {"": slice(None)}
        if design.rare != 1:
            groups = {": those 12": design.is_rare, ": the other 48": ~design.is_rare}
        for label, items in groups.items():
            shares = inside[:, :, items].mean(axis=(0, 2))
            rows.append([name + label, *(_share(share, 0.85) for share in shares)])
    return table(
        ["Design", "Posterior: regions", "intervals", "Bootstrap: regions", "intervals"], rows
    )


def newcomers_covered(n_answers, seed):
    """Coverage for 20 new items, placed by features or answers.

    Then their neighbours' support, and how many hold.
    """
    truth, everything, kernels = Design(n_items=80, size=6000, feature_noise=0.3).study(seed)
    rows = np.asarray(everything)[:, [0, 1, 3]]
    hints = pd.DataFrame(kernels["hints"].table.values)
    n_new = np.sum(rows >= 60, axis=1)
    old = poe.Comparisons.from_triplets(rows[n_new == 0])
    model = fit(old, seed, 2, None if n_answers else {"hints": poe.Kernel(hints[:60], "linear")})
    regions = poe.posterior(model, old, n_jobs=1)
    if n_answers:
        regions = regions.with_placed(rows[n_new == 1][: 20 * n_answers])
    else:
        regions = regions.with_features({"hints": hints[60:]})
    support = []
    holds = []
    for item in regions.items[60:]:
        neighbours = regions.neighbors(item, 5)
        squares = ((truth[:60] - truth.loc[item]) ** 2).sum(axis=1)
        support += neighbours["support"].tolist()
        holds += neighbours["item"].isin(squares.nsmallest(5).index).tolist()
    return regions.contains(truth)[60:].mean(), np.mean(support), np.mean(holds)


def newcomers():
    ways = {"their features": 0, "10 answers each": 10, "50 answers each": 50}
    rows = []
    for name, n_answers in ways.items():
        inside, support, holds = over_seeds(newcomers_covered, 20, n_answers).mean(axis=0)
        rows.append((name, _share(inside, 0.85), f"{support:.2f}", f"{holds:.2f}"))
    header = [
        "New items, placed by",
        "Regions",
        "Mean support of five neighbours",
        "Share that are true",
    ]
    return table(header, rows)


def ceiling_covered(kind, n_questions, repeats, lapse, seed):
    """Whether the interval holds the true ceiling, its width, and the estimate's error."""
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(60, 2))

    def chances(shown):
        pairs = [(0, 1), (0, 2)] if kind == "two-way" else [(1, 2), (0, 2), (0, 1)]
        distances = np.array(
            [np.linalg.norm(points[shown[:, a]] - points[shown[:, b]], axis=1) for a, b in pairs]
        ).T
        return lapse / len(pairs) + (1 - lapse) * softmax(-distances / 0.4, axis=1)

    shown = draw(rng, 60, n_questions, 3).repeat(repeats, axis=0)
    choice = (rng.random((len(shown), 1)) > chances(shown).cumsum(axis=1)).sum(axis=1)
    if kind == "two-way":
        answers = poe.Comparisons.from_triplets(closer_first(shown, choice == 0))
    else:
        answers = poe.Comparisons.from_odd_one_out(
            np.take_along_axis(shown, (choice[:, None] + [1, 2, 3]) % 3, axis=1)
        )
    truth = chances(draw(rng, 60, 20_000, 3)).max(axis=1).mean()
    ceiling = find_ceilings(answers).by_kind[kind]
    return (
        ceiling.low <= truth <= ceiling.high,
        ceiling.high - ceiling.low,
        ceiling.estimate - truth,
    )


def ceilings():
    rows = []
    for kind in ("two-way", "odd-one-out"):
        for n_questions, repeats, lapse in [
            (60, 2, 0),
            (1000, 2, 0),
            (1000, 2, 0.2),
            (40, 5, 0),
            (300, 5, 0.1),
            (30, 40, 0),
        ]:
            results = over_seeds(ceiling_covered, 40, kind, n_questions, repeats, lapse)
            inside, width, error = results.mean(axis=0)
            name = f"{n_questions:,} {kind} questions, {repeats} answers each"
            if lapse:
                name += f", {lapse:.0%} guesses"
            rows.append((name, _share(inside, 0.92), f"{width:.3f}", f"{error:+.3f}"))
    return table(["Noise ceiling", "95% interval covers", "Its width", "Mean error"], rows)


def accuracy_errors(design, seed):
    """What a default fit reports, against 10,000 fresh answers.

    The accuracy is tested on questions like the study's, and the confidence on even triplets.
    """
    truth, answers, kernels = design.study(seed)
    model = fit(answers, seed, kernels=kernels)
    frequencies = np.where(design.is_rare, design.rare, 1.0)
    like_these = simulate(
        design.kind, truth.to_numpy(), 10_000, design.noise, seed + 1, frequencies=frequencies
    )
    even = simulate("triplet", truth.to_numpy(), 10_000, design.noise, seed + 2)
    reported = model.validation_.loc[model.n_components_]
    fewest, most = model.dimension_range_
    error = reported.question_accuracy - model.evaluate(like_these).accuracy
    return (
        error,
        abs(error) < 1.96 * reported.question_standard_error,
        model.n_components_ == design.dimension,
        fewest <= design.dimension <= most,
        model.predict_proba(even).max(axis=1).mean(),
        model.score(even),
    )


def accuracies():
    designs = {
        "pure noise, 200 answers": Design(1, 15, 200, noise=1e6),
        "a line, 100 answers": Design(1, 15, 100),
        "a line, 2,000 answers": Design(1),
        "2 dimensions, 150 answers": Design(size=150),
        "2 dimensions, 500 answers": Design(size=500),
        "2 dimensions, 2,000 answers": Design(),
        "5 dimensions, 600 answers": Design(5, 60, 600),
        "5 dimensions, 3,000 answers": Design(5, 60, 3000),
        "odd one out, 500 answers": Design(size=500, kind="odd"),
        "12 of 60 items seldom asked, 1,000 answers": replace(UNEVEN, size=1000),
        "features, 300 answers": Design(n_items=60, size=300, feature_noise=0.3),
    }
    rows = []
    for name, design in designs.items():
        results = over_seeds(accuracy_errors, 60 if design.size <= 300 else 20, design)
        error, inside, chosen, within, confidence, right = results.mean(axis=0)
        spread = results[:, 0].std()
        dimension = ["", ""] if design.noise > 100 else [f"{chosen:.2f}", f"{within:.2f}"]
        optimism = f"{100 * error:+.1f} ± {100 * spread / len(results) ** 0.5:.1f}"
        rows.append(
            (name, optimism, _share(inside, 0.9), *dimension, f"{confidence:.2f} ({right:.2f})")
        )
    header = ["Optimism, in points", "95% interval covers", "True dimension chosen"]
    header += ["True dimension in the range", "Confidence (how often right)"]
    return table(["Default fit", *header], rows)


def noise_has_structure(with_features, seed):
    kind = KINDS[seed % len(KINDS)]
    n_items, size = [(8, 60), (10, 200), (15, 100), (20, 400)][seed % 4]
    kernels = None
    if with_features:
        kernels = {"hints": poe.Kernel(np.random.default_rng(seed).normal(size=(n_items, 6)))}
    guesses = simulate(kind, np.zeros((n_items, 1)), size, 1, seed)
    return bool(fit(guesses, seed, kernels=kernels).has_structure_)


def careful_study_flags(differ, seed):
    """Each flag and doubt, for twelve careful raters who all get the same 30 questions first."""
    rng = np.random.default_rng(seed)
    points = np.random.default_rng(seed + 1).normal(size=(25, 2))
    common = draw(rng, 25, 30, 3)
    frames = []
    for rater in range(12):
        seen = points * np.exp(0.35 * differ * rng.normal(size=2))
        shown = np.vstack([common, draw(rng, 25, 120, 3)])
        left, right = anchor_distances(seen, shown)
        frame = pd.DataFrame(shown, columns=["anchor", "left", "right"])
        frame["response"] = np.where(rng.random(150) < expit((right - left) / 0.4), "left", "right")
        responses = np.where(rng.random(4) < 0.98, "left", "right")
        attention_checks = frame[:4].assign(left=frame["anchor"], response=responses)
        frame = pd.concat([frame, attention_checks])
        seconds = rng.lognormal(rng.normal(1, 0.3), 0.5, len(frame))
        frames.append(frame.assign(rater=rater, seconds=seconds))
    audit = poe.audit(
        poe.read_comparisons(pd.concat(frames)), n_components=2, n_jobs=1, random_state=seed
    )
    raised = [audit.raters["flags"].str.contains(flag).any() for flag in _RATER_FLAGS]
    return *raised, audit.copies is not None, "fair sample" in audit.ceiling_note


def flagged_for_hard_questions(seed):
    """Five raters answer random triplets, and five more answer chosen ones that are not marked."""
    truth, first, _ = Design(size=750, n_raters=5).study(seed)
    rows = poe.next_questions(first, 750, n_jobs=1, random_state=seed).to_numpy()
    left, right = anchor_distances(truth.to_numpy(), rows)
    lead = right - left + np.random.default_rng(seed).logistic(0, 0.4, 750)
    rows = closer_first(rows, lead > 0)
    answers = poe.Comparisons.from_triplets(
        np.vstack([first.quadruplets[:, [0, 1, 3]], rows]), raters=np.arange(1500) // 150
    )
    return bool(poe.audit(answers, n_components=2, n_jobs=1, random_state=seed).flagged_raters)


def flags():
    rows = []
    for name, with_features, count in (("", False, 300), (", with features", True, 60)):
        raised = over_seeds(noise_has_structure, count, with_features).sum()
        rows.append(
            (f"structure in pure noise of every kind{name}", f"{raised:.0f} of {count}", "1 in 100")
        )
    alike, different = (
        over_seeds(careful_study_flags, 50, differ).sum(axis=0) for differ in (False, True)
    )
    levels = {f"any careful rater: {flag}": "5 in 100" for flag in _RATER_FLAGS}
    levels |= {
        "the study repeats itself": "1 in 100",
        "the repeats are not a fair sample": "2 in 100",
    }
    for (name, level), one, other in zip(levels.items(), alike, different):
        rows.append((name, f"{one:.0f} of 50; {other:.0f} of 50 if raters differ", level))
    raised = over_seeds(flagged_for_hard_questions, 30).sum()
    rows.append(
        ("a careful rater who gets only chosen questions", f"{raised:.0f} of 30", "5 in 100")
    )
    return table(["Flag", "Studies with a false alarm", "Stated level"], rows)


def calibration():
    return "\n\n".join(part() for part in (regions, newcomers, ceilings, accuracies, flags))


def _share(value, least):
    return f"{value:.2f}" if round(value, 2) >= least else f"**{value:.2f}**"
