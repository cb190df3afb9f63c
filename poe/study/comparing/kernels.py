"""How much of the answers each kind of feature explains."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.spatial.distance import pdist
from sklearn.base import clone

from poe.answers import splitting
from poe.answers.comparisons import Comparisons, as_comparisons
from poe.answers.coverage import appearances, compact
from poe.answers.purposes import to_score
from poe.compute import geometry
from poe.compute.workers import run_jobs
from poe.direct.estimator import OrdinalEmbedding
from poe.fitting.accessors import fit_without_warnings, map_of
from poe.fitting.feature_estimator import FeatureEstimator
from poe.fitting.held_out import STRUCTURE, Folds, Scores
from poe.fitting.map import Map
from poe.fitting.placing.missing import UsableRows
from poe.fitting.placing.views import Views, own_coordinates
from poe.fitting.recipes import Recipe
from poe.likelihood.observers import SHARED
from poe.sdp.mkpoe import MKPOE
from poe.study.comparing.splitters import ItemKFold
from poe.study.trust.repeats import find_ceilings
from poe.support.checks import counted
from poe_kernels import Kernel

STAGES = {"native": "Before learning", "learned": "After learning"}
_FIGURES = ("accuracy", "low", "high", "chance", "behind_best", "p_value")
_MOST_ITEMS = 2000  # For a rank correlation, the most named.
_SHUFFLES = 20


def compare_kernels(
    model: FeatureEstimator | Mapping[str, Kernel],
    answers: Any,
    cv: Any = None,
    *,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """How well each kernel predicts the answers, as it is and after learning. Also their ``sum``, and ``all`` together.

    With a linear or cosine kernel on a network's features, ``learned`` is a linear probe of that network.

    Parameters
    ----------
    model : MKPOE or OrdinalEmbedding with kernels, or the kernels alone for a default MKPOE
    answers : Comparisons
    cv : splitter or list of splits
        ``ItemKFold(5)`` by default, which tests on unseen items.
    n_jobs : int or None
        The number of workers. None uses every core.

    Returns
    -------
    DataFrame by kernel
        ``native`` is the held-out accuracy by row of distances in the kernel's own space, and ``learned`` that of the
        fitted model. ``rsa`` is the Spearman correlation between the kernel's own distances and those of a map that
        was fitted to all the answers without any features.

        The other columns are for whole questions: with folds of items, all that name an unseen item and gave training
        no row. Each comes twice, beginning with ``native_`` and with ``learned_``: the ``accuracy``; the ``low`` and
        ``high`` ends of its 95% interval; ``chance``, which is the accuracy once the unseen items have swapped places;
        the distance ``behind_best`` single kernel; and the ``p_value`` of that, from Tukey's test on the same
        questions. Last come the noise ``ceiling``, ``ceiling_low`` and ``ceiling_high``, which need repeated questions.

        ``attrs["conclusion"]`` names the winners in words, and ``attrs["protocol"]`` says what was tested.

    Examples
    --------
    >>> import poe
    >>> points = np.random.default_rng(0).normal(size=(30, 2))
    >>> answers = poe.datasets.simulate_answers(points, 2000, noise=0.1, random_state=0)
    >>> table = compare_kernels({"truth": Kernel(points, "linear", standardize=False)}, answers)
    >>> (table.loc["truth", ["native", "learned", "rsa", "learned_accuracy"]] > 0.9).to_dict()
    {'native': True, 'learned': True, 'rsa': True, 'learned_accuracy': True}
    """
    if isinstance(model, Mapping):
        model = MKPOE(model, random_state=0)
    answers, cv = as_comparisons(answers), ItemKFold(5) if cv is None else cv
    views, choices = (
        Views(model.kernels),
        {name: {name: kernel} for name, kernel in model.kernels.items()},
    )
    if len(choices) > 1:
        if {"sum", "all"} & set(choices):
            raise ValueError(
                "The table has its own rows called 'sum' and 'all'. Give the kernels other names."
            )
        choices |= {"sum": {"sum": Kernel.sum(model.kernels)}, "all": dict(model.kernels)}
    rows = UsableRows.of(answers, views.has_all(answers.items))
    rows.warn()
    usable = rows.mask
    splits = [
        (train[usable[train]], test[usable[test]])
        for train, test in (
            map(np.asarray, split) for split in (cv.split(answers) if hasattr(cv, "split") else cv)
        )
    ]
    training = [answers[train] for train, _ in splits]
    jobs = [
        (clone(model).set_params(kernels=kernels), train, answers[test])
        for kernels in choices.values()
        for train, (_, test) in zip(training, splits)
    ]
    *by_row, maps = zip(*run_jobs(_fit_and_score, jobs, Recipe(model).workers(n_jobs)))
    by_row = np.reshape(by_row, (2, len(choices), len(splits))).mean(axis=2)
    table = pd.DataFrame(dict(zip(STAGES, by_row)), pd.Index(list(choices), name="kernel"))

    named = appearances(answers) * views.has_all(answers.items)
    items = answers.items[
        np.sort(np.argsort(-named, kind="stable")[: min(np.count_nonzero(named), _MOST_ITEMS)])
    ]
    plain = fit_without_warnings(OrdinalEmbedding(n_init=1, random_state=0, n_jobs=n_jobs), answers)
    judged = pdist(map_of(plain).coordinates(items))
    table["rsa"] = [
        _rank_correlation(pdist(own_coordinates(each, items, items)), judged)
        for each in choices.values()
    ]

    tests = _whole_questions(answers, splits, by_item=isinstance(cv, ItemKFold))
    has_unseen = any(
        np.any((appearances(train) == 0) & (appearances(test) > 0))
        for train, test in zip(training, tests)
    )
    folds = Folds.from_splits(
        zip(training, tests), max(len(splits), 2), "item" if has_unseen else "question"
    )
    if not folds.if_enough():
        table[[f"{stage}_{name}" for stage in STAGES for name in _FIGURES]] = np.nan
        table.attrs = {
            "protocol": "",
            "conclusion": "Too few questions were held out to compare the kernels.",
        }
        return table.assign(ceiling=np.nan, ceiling_low=np.nan, ceiling_high=np.nan)
    tested = [
        number
        for number, train in enumerate(training)
        if any(train is each for each in folds.training)
    ]
    scores: dict[str, dict[str, Scores]] = {stage: {} for stage in STAGES}
    for place, (name, kernels) in enumerate(choices.items()):
        scores["native"][name] = Scores(
            folds, [_native_map(kernels, answers.items, named > 0)] * len(tested)
        )
        scores["learned"][name] = Scores(
            folds, [maps[place * len(splits) + number] for number in tested]
        )
    sentences = []
    for stage, title in STAGES.items():
        figures = _figures(scores[stage], list(model.kernels))
        table[[f"{stage}_{name}" for name in _FIGURES]] = figures[list(_FIGURES)]
        sentences.append(f"{title}, {_conclusion(figures, list(model.kernels))}")
    table[["ceiling", "ceiling_low", "ceiling_high"]] = _ceiling(answers, plain, n_jobs)
    which = "that name an unseen item" if isinstance(cv, ItemKFold) else "that were held out"
    protocol = (
        f"{folds.sampling.n_units:,} different questions {which}, in {counted(tested, 'fold')}."
    )
    table.attrs = {"protocol": protocol, "conclusion": " ".join(sentences)}
    return table


def _fit_and_score(
    model: FeatureEstimator, train: Comparisons, test: Comparisons
) -> tuple[float, float, Map]:
    """The accuracies by row before and after learning, and the learnt map of all the items."""
    rows = compact(test)
    points = own_coordinates(model.kernels, compact(train).items, rows.items)
    fitted = map_of(fit_without_warnings(model, train))
    whole = replace(fitted.of_items(train.items), placer=None)
    return (
        geometry.accuracy(points, rows.quadruplets, rows.weights),
        fitted.row_accuracy(rows),
        whole,
    )


def _native_map(kernels: Mapping[str, Kernel], items: np.ndarray, named: np.ndarray) -> Map:
    """It owes nothing to answers, so it may know every item. Projected on some, the others would lose distances."""
    own = own_coordinates(kernels, items[named], items[named])
    points = np.zeros((len(items), own.shape[1]))
    points[named] = own
    return Map(items, points, SHARED)


def _whole_questions(
    answers: Comparisons, splits: list[tuple[np.ndarray, np.ndarray]], *, by_item: bool
) -> list[Comparisons]:
    """For each split of the rows, the questions to test. ItemKFold's own rows are only the easier parts of some."""
    of_rows, counts, tests = np.array(answers.question_of_rows()), answers.questions.counts, []
    in_use = np.zeros(len(answers.items), dtype=bool)
    for rows in (rows for split in splits for rows in split):
        in_use[answers.quadruplets[rows]] = True
    for train, test in splits:
        is_tested = np.zeros(len(counts), dtype=bool)
        is_tested[of_rows if by_item else of_rows[:, test]] = True
        is_tested[of_rows[:, train]] = False
        is_tested &= answers.questions.naming_only(in_use)
        whole = (
            answers.with_counts(counts * is_tested)
            if is_tested.any()
            else splitting.rows_alone(answers[test])
        )
        tests.append(to_score(answers, whole))
    return tests


def _figures(scores: dict[str, Scores], singles: list[str]) -> pd.DataFrame:
    """By kernel, for one stage."""
    best, rows = scores[max(singles, key=lambda name: scores[name].accuracy()[0])], {}
    for name, own in scores.items():
        (accuracy, error), (behind, behind_error) = own.accuracy(), best.lead_over(own)
        # The best was picked by these same answers. Tukey's test allows for that.
        spread = np.sqrt(2) * abs(behind) / max(behind_error, 1e-12)
        p_value = stats.studentized_range.sf(spread, max(len(singles), 2), np.inf)
        by_chance = _correct_by_chance(own)
        lead, lead_error = own.folds.mean(own.correct - by_chance)
        interval = np.clip([accuracy - 1.96 * error, accuracy + 1.96 * error], 0, 1)
        rows[name] = (
            accuracy,
            *interval,
            accuracy - lead,
            behind,
            p_value,
            lead > STRUCTURE * lead_error + 1e-9,
        )
    return pd.DataFrame.from_dict(rows, "index", columns=[*_FIGURES, "beats_chance"])


def _correct_by_chance(scores: Scores) -> np.ndarray:
    """For each question, how often it is right once the unseen items have swapped places.

    That is above guessing, since a map knows which of the other items are near to everything.
    """
    rng, found = np.random.default_rng(0), []
    for train, test, scorer, fitted in zip(
        scores.folds.training, scores.folds.tests, scores.folds.scorers, scores.maps
    ):
        unseen, shuffled = np.flatnonzero((appearances(train) == 0) & (appearances(test) > 0)), []
        names_unseen = ~scorer.questions.naming_only(appearances(train) > 0) & (len(unseen) > 1)
        for _ in range(_SHUFFLES):
            points, order = fitted.points.copy(), rng.permutation(unseen)
            points[order] = points[np.roll(order, 1)]
            shuffled.append(scorer.correct(points, fitted.observer))
        found.append(np.where(names_unseen, np.mean(shuffled, axis=0), scorer.chances))
    return np.concatenate(found)


def _conclusion(figures: pd.DataFrame, singles: list[str]) -> str:
    best, *others = (
        figures.loc[singles].sort_values("accuracy", ascending=False, kind="stable").index
    )
    figure = f"{figures.accuracy[best]:.1%}, where chance is {figures.chance[best]:.1%}"
    if not figures.beats_chance[best]:
        return f"no kernel clearly beats chance. The highest accuracy is {figure}."
    if not others:
        return f"{best} predicts {figure}."
    equals = [name for name in others if figures.p_value[name] >= 0.05]
    text = f"{best} {'has the highest accuracy' if equals else 'is best'}: {figure}."
    if equals:
        text += f" These answers cannot tell it apart from {', '.join(equals)}."
    if useless := [name for name in others if not figures.beats_chance[name]]:
        text += f" Not clearly above chance: {', '.join(useless)}."
    if figures.p_value["all"] < 0.05 and figures.behind_best["all"] < 0:
        return f"{text} All the kernels together do better, with {figures.accuracy['all']:.1%}."
    return f"{text} All the kernels together do not clearly do better."


def _ceiling(
    answers: Comparisons, plain: OrdinalEmbedding, n_jobs: int | None
) -> tuple[float, float, float]:
    """For whole questions, if they are of one kind and a fair sample of them was repeated."""
    found, kinds = (
        find_ceilings(answers, plain, n_jobs),
        {block.kind for block in answers.questions.blocks},
    )
    ceiling = found.by_row if answers.has_ratings else found.by_kind.get(min(kinds))
    return (
        (ceiling.estimate, ceiling.low, ceiling.high)
        if ceiling and len(kinds) == 1
        else (np.nan, np.nan, np.nan)
    )


def _rank_correlation(native: np.ndarray, judged: np.ndarray) -> float:
    """NaN if all the distances are equal, as the identity kernel's are."""
    return (
        float(stats.spearmanr(native, judged)[0])
        if np.ptp(native) > 1e-9 * native.max() and np.ptp(judged)
        else np.nan
    )
