"""How much of the answers each kind of feature explains."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.spatial.distance import pdist
from sklearn.base import clone

from poe.answers.comparisons import Comparisons, as_comparisons
from poe.answers.coverage import appearances, compact
from poe.compute.workers import run_jobs
from poe.direct.estimator import OrdinalEmbedding
from poe.fitting.estimator import model_of
from poe.fitting.feature_estimator import FeatureEstimator
from poe.fitting.fit import Fit
from poe.fitting.folds import RowSplit, folds_of_row_splits
from poe.fitting.held_out import Folds, Scores
from poe.fitting.map import Map
from poe.fitting.placing.missing import UsableRows
from poe.fitting.placing.views import Views, own_coordinates
from poe.fitting.recipes import Recipe
from poe.likelihood.observers import SHARED
from poe.sdp.mkpoe import MKPOE
from poe.study.comparing.kernel_standings import describe_standings, standings_of
from poe.study.comparing.repeated_folds import Repeats, further_deals
from poe.study.comparing.splitters import ItemKFold
from poe.study.trust.repeats import find_ceilings
from poe.support.checks import counted, require_count
from poe_kernels import Kernel

STAGES = {"native": "Before learning", "learned": "After learning"}
_FIGURES = ("accuracy", "low", "high", "chance", "behind_best", "p_value")
_CEILING_COLUMNS = ["ceiling", "ceiling_low", "ceiling_high"]
_MOST_ITEMS = 2000  # A rank correlation is taken over this many of the most named items.

_Kernels = Mapping[str, Kernel]


class _SplitResult(NamedTuple):
    """The accuracies by row before and after learning, and the learnt map of all the items."""

    native: float
    learned: float
    map: Map


def compare_kernels(
    model: FeatureEstimator | Mapping[str, Kernel],
    answers: Any,
    cv: Any = None,
    *,
    n_repeats: int | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """How well each kernel predicts the answers, as it is and after learning.

    Several kernels also get rows for their ``sum``, and for ``all`` of them together. With a linear
    or cosine kernel on a network's features, ``learned`` is a linear probe of that network.

    Parameters
    ----------
    model : MKPOE or OrdinalEmbedding with kernels, or the kernels alone for a default MKPOE
    answers : Comparisons
    cv : splitter or list of splits
        ``ItemKFold(5)`` by default, which tests on unseen items.
    n_repeats : int, optional
        If ``cv`` is an ItemKFold with random folds, how many times the items are dealt. By default
        that is done from 3 to 10 times, until the figures are steady, as in :func:`compare`.
    n_jobs : int or None
        The number of workers. None uses every core.

    Returns
    -------
    DataFrame by kernel
        ``native`` is the held-out accuracy by row of distances in the kernel's own space, and
        ``learned`` that of the fitted model. ``rsa`` is the Spearman correlation between the
        kernel's own distances and those of a map that was fitted to all the answers without any
        features.

        The other columns are for whole questions. With folds of items, those are all that name an
        unseen item and gave training no row. Each column comes twice, beginning with ``native_``
        and with ``learned_``. The ``accuracy`` has a 95% interval from ``low`` to ``high``.
        ``chance`` is the accuracy once the unseen items have swapped places. ``behind_best`` is the
        distance from the best single kernel, and its ``p_value`` is from Tukey's test on the same
        questions. Last come the noise ``ceiling``, ``ceiling_low`` and ``ceiling_high``, which need
        repeated questions.

        ``attrs["conclusion"]`` names the winners in words, ``attrs["protocol"]`` says what was
        tested, and ``attrs["n_repeats"]`` is the number of repeats.

    Examples
    --------
    >>> import poe
    >>> points = np.random.default_rng(0).normal(size=(30, 2))
    >>> answers = poe.datasets.simulate_answers(points, 2000, noise=0.1, random_state=0)
    >>> kernels = {"truth": Kernel(points, "linear", standardize=False)}
    >>> table = compare_kernels(kernels, answers, n_repeats=1)
    >>> (table.loc["truth", ["native", "learned", "rsa", "learned_accuracy"]] > 0.9).to_dict()
    {'native': True, 'learned': True, 'rsa': True, 'learned_accuracy': True}
    """
    estimator = MKPOE(model, random_state=0) if isinstance(model, Mapping) else model
    answers = as_comparisons(answers)
    if cv is None:
        cv = ItemKFold(5)
    views = Views(estimator.kernels)  # It refuses an estimator that has no kernels.
    assert estimator.kernels is not None
    candidates = _candidates(estimator.kernels)
    usable = UsableRows.of(answers, views.has_all(answers.items))
    usable.warn()
    item_counts = appearances(answers) * usable.has_features
    by_item = isinstance(cv, ItemKFold)
    has_random_folds = by_item and cv.folds is None
    require_count("n_repeats", n_repeats, None)
    if not has_random_folds and n_repeats not in (None, 1):
        raise ValueError(
            "Only random folds of items are repeated. Give cv an ItemKFold without fixed folds, "
            "or leave out n_repeats."
        )

    # Fit and test.
    native_maps = {
        name: _native_map(kernels, answers.items, is_named=item_counts > 0)
        for name, kernels in candidates.items()
    }
    probe = _Probe(candidates, native_maps, usable, by_item, n_jobs)
    first = probe.run(estimator, cv.split(usable.answers) if hasattr(cv, "split") else cv)
    if not first.folds.training:
        raise ValueError("No fold has rows both to train on and to test. Use other folds.")
    rounds = [first]
    has_enough_questions = first.folds.if_enough() is not None
    can_repeat = has_random_folds and has_enough_questions
    repeats = Repeats(first.folds, first.scores, n_repeats if can_repeat else 1)
    deals = further_deals(answers, cv.n_splits, cv.random_state) if can_repeat else iter(())
    while not repeats.are_enough:
        deal = next(deals)
        again = probe.run(clone(estimator).set_params(random_state=deal.seed), deal.splits)
        if again.folds.tests:
            rounds.append(again)
            repeats.add(again.folds, again.scores)

    # The figures by row.
    table = pd.DataFrame(index=pd.Index(list(candidates), name="kernel"))
    for name in candidates:
        results = [result for each in rounds for result in each.results[name]]
        table.loc[name, "native"] = np.mean([result.native for result in results])
        table.loc[name, "learned"] = np.mean([result.learned for result in results])
    plain_fit = OrdinalEmbedding(n_init=1, random_state=0, n_jobs=n_jobs).find_fit(answers)
    table["rsa"] = _rank_correlations(candidates, plain_fit, _most_named(answers, item_counts))

    # The figures by whole question.
    if not has_enough_questions:
        return _with_too_few_questions(table)
    singles = list(estimator.kernels)
    sentences = []
    for stage, title in STAGES.items():
        scores = {name: repeats.pooled[stage, name] for name in candidates}
        standings = standings_of(scores, singles)
        table[_columns_of(stage)] = pd.DataFrame(standings.values(), table.index)[list(_FIGURES)]
        sentences.append(f"{title}, {describe_standings(standings, singles)}")
    table[_CEILING_COLUMNS] = _ceiling_cells(answers, plain_fit, n_jobs)

    which = "that name an unseen item" if by_item else "that were held out"
    tested = f"{repeats.folds.sampling.n_units:,} different questions {which}"
    protocol = f"{tested}, in {counted(first.folds.numbers, 'fold')}."
    table.attrs = {
        "protocol": f"{protocol} {repeats.describe()}".rstrip(),
        "conclusion": " ".join(sentences),
        "n_repeats": len(repeats),
    }
    return table


class _Round(NamedTuple):
    """Every candidate on one set of splits.

    The ``results`` are by candidate and then by split. The ``scores`` are on the whole questions of
    the ``folds``, by stage and candidate.
    """

    results: dict[str, list[_SplitResult]]
    folds: Folds
    scores: dict[tuple[str, str], Scores]


@dataclass(frozen=True, eq=False)
class _Probe:
    """What stays the same from one set of splits to the next."""

    candidates: Mapping[str, _Kernels]
    native_maps: Mapping[str, Map]
    usable: UsableRows
    by_item: bool
    n_jobs: int | None

    def run(self, estimator: FeatureEstimator, all_splits: Iterable[Any]) -> _Round:
        answers = self.usable.answers
        splits = _usable_splits(all_splits, self.usable)
        results = _test_candidates(estimator, self.candidates, answers, splits, self.n_jobs)
        folds = folds_of_row_splits(answers, splits, by_item=self.by_item)
        scores = {}
        for name, native_map in self.native_maps.items():
            learned_maps = [results[name][number].map for number in folds.numbers]
            scores["native", name] = Scores(folds, [native_map] * len(folds.numbers))
            scores["learned", name] = Scores(folds, learned_maps)
        return _Round(results, folds, scores)


def _candidates(kernels: _Kernels) -> dict[str, _Kernels]:
    """For each row of the table, the kernels that it is fitted with."""
    candidates: dict[str, _Kernels] = {name: {name: kernel} for name, kernel in kernels.items()}
    if len(kernels) <= 1:
        return candidates
    if "sum" in kernels or "all" in kernels:
        raise ValueError(
            "The table has its own rows called 'sum' and 'all'. Give the kernels other names."
        )
    candidates["sum"] = {"sum": Kernel.sum(kernels)}
    candidates["all"] = dict(kernels)
    return candidates


def _usable_splits(all_splits: Iterable[Any], usable: UsableRows) -> list[RowSplit]:
    """Without the rows that name an item with no features, or a split that then has none."""
    splits = []
    for train, test in all_splits:
        train = np.asarray(train)
        test = np.asarray(test)
        splits.append(RowSplit(train[usable.mask[train]], test[usable.mask[test]]))
    return [split for split in splits if len(split.train) and len(split.test)]


def _test_candidates(
    estimator: FeatureEstimator,
    candidates: Mapping[str, _Kernels],
    answers: Comparisons,
    splits: list[RowSplit],
    n_jobs: int | None,
) -> dict[str, list[_SplitResult]]:
    """For each candidate, a result for each split. They all run as one batch of jobs."""
    answer_splits = [(answers[split.train], answers[split.test]) for split in splits]
    jobs = []
    for kernels in candidates.values():
        for train, test in answer_splits:
            jobs.append((clone(estimator).set_params(kernels=kernels), kernels, train, test))
    results = run_jobs(_test_split, jobs, Recipe(estimator).workers(n_jobs))
    in_order = iter(results)
    return {name: list(itertools.islice(in_order, len(splits))) for name in candidates}


def _test_split(
    estimator: FeatureEstimator, kernels: _Kernels, train: Comparisons, test: Comparisons
) -> _SplitResult:
    test = compact(test)
    native_points = own_coordinates(kernels, compact(train).items, test.items)
    learned_map = estimator.find_fit(train).map
    return _SplitResult(
        native=Map(test.items, native_points, SHARED).row_accuracy(test),
        learned=learned_map.row_accuracy(test),
        map=replace(learned_map.of_items(train.items), placer=None),  # A placer is large.
    )


def _native_map(kernels: _Kernels, items: np.ndarray, is_named: np.ndarray) -> Map:
    """It owes nothing to answers, so it may know every item.

    If it were projected on the training items, the others would lose some of their distances.
    """
    coordinates = own_coordinates(kernels, items[is_named], items[is_named])
    points = np.zeros((len(items), coordinates.shape[1]))
    points[is_named] = coordinates
    return Map(items, points, SHARED)


def _most_named(answers: Comparisons, item_counts: np.ndarray) -> np.ndarray:
    n_kept = min(np.count_nonzero(item_counts), _MOST_ITEMS)
    positions = np.argsort(-item_counts, kind="stable")[:n_kept]
    return answers.items[np.sort(positions)]


def _rank_correlations(
    candidates: Mapping[str, _Kernels], plain_fit: Fit, items: np.ndarray
) -> list[float]:
    """Of each candidate's own distances with those on a map that had no features."""
    judged = pdist(plain_fit.map.coordinates(items))
    return [
        _rank_correlation(pdist(own_coordinates(kernels, items, items)), judged)
        for kernels in candidates.values()
    ]


def _rank_correlation(native: np.ndarray, judged: np.ndarray) -> float:
    """NaN if all the distances are equal, as the identity kernel's are."""
    if np.ptp(native) > 1e-9 * native.max() and np.ptp(judged):
        correlation, _ = stats.spearmanr(native, judged)
        return float(correlation)
    return np.nan


def _ceiling_cells(answers: Comparisons, plain_fit: Fit, n_jobs: int | None) -> list[float]:
    """For whole questions, if they are of one kind and a fair sample of them was repeated."""
    ceilings = find_ceilings(answers, model_of(plain_fit), n_jobs)
    kinds = {block.kind for block in answers.questions.blocks}
    ceiling = ceilings.by_row if answers.has_ratings else ceilings.by_kind.get(min(kinds))
    if ceiling is None or len(kinds) > 1:
        return [np.nan, np.nan, np.nan]
    return [ceiling.estimate, ceiling.low, ceiling.high]


def _columns_of(stage: str) -> list[str]:
    return [f"{stage}_{figure}" for figure in _FIGURES]


def _with_too_few_questions(table: pd.DataFrame) -> pd.DataFrame:
    for stage in STAGES:
        table[_columns_of(stage)] = np.nan
    table[_CEILING_COLUMNS] = np.nan
    table.attrs = {
        "protocol": "",
        "conclusion": "Too few questions were held out to compare the kernels.",
        "n_repeats": 1,
    }
    return table
