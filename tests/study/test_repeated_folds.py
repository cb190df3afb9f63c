"""Repeated folds of items: how they are pooled, when they stop, and the words for no decision."""

import itertools
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import poe
from poe.fitting.folds import PooledFolds, folds_of_answer_splits, folds_of_row_splits
from poe.report import kernel_text
from poe.study.comparing import entrants
from poe.study.comparing.repeated_folds import Repeats, further_deals

pytestmark = pytest.mark.filterwarnings("ignore::poe.DataWarning")
RNG = np.random.default_rng(0)
POINTS = RNG.normal(size=(30, 2))
ANSWERS = poe.datasets.simulate_answers(POINTS, 900, noise=0.3, random_state=0)
VIEWS = {name: POINTS + 0.5 * RNG.normal(size=POINTS.shape) for name in ("one", "other")}
KERNELS = {name: poe.Kernel(view, "linear", standardize=False) for name, view in VIEWS.items()}
MODEL = poe.MKPOE(KERNELS, beta=0.1, combine="separate", random_state=0)


def compared(answers=ANSWERS, **settings):
    settings = {"by": "item", "n_splits": 3, "n_jobs": 1} | settings
    return poe.compare(answers, {"learnt": MODEL}, kernels=KERNELS, **settings)


def item_folds(splits):
    return folds_of_answer_splits(ANSWERS, list(splits), "item")


# Pooling.


@pytest.fixture(scope="module")
def thrice():
    return compared(n_repeats=3)


def test_the_pooled_accuracy_is_that_of_every_deals_test_rows():
    kernels = {"one": KERNELS["one"]}
    result = poe.compare(ANSWERS, [], kernels=kernels, by="item", n_splits=3, n_repeats=3)
    deals = [deal.splits for deal in itertools.islice(further_deals(ANSWERS, 3, 0), 2)]
    splits = itertools.chain(poe.ItemKFold(3).split(ANSWERS), *deals)
    i, j, k, l = ANSWERS.quadruplets[np.concatenate([test for _, test in splits])].T
    distances = cdist(VIEWS["one"], VIEWS["one"])
    right = distances[i, j] < distances[k, l]
    assert result.table["question_accuracy"].item() == pytest.approx(right.mean())


@pytest.mark.parametrize("whole_questions", [False, True])
def test_the_error_allows_for_luck_that_an_item_brings_to_every_question(whole_questions):
    """Each study gives its items new luck. Its mean is 0, which 95% of intervals should hold."""
    deals = [deal.splits for deal in itertools.islice(further_deals(ANSWERS, 3, 0), 4)]
    if whole_questions:
        repeats = [folds_of_row_splits(ANSWERS, splits, by_item=True) for splits in deals]
    else:
        repeats = [item_folds([rows.of(ANSWERS) for rows in splits]) for splits in deals]
    folds = PooledFolds.of_repeats(repeats)
    shown = np.concatenate([scorer.questions.blocks[0].shown for scorer in folds.scorers])
    is_shown = (shown[:, :, None] == np.arange(30)).any(axis=1)
    luck = np.random.default_rng(0).normal(size=(400, 30))
    means, errors = np.transpose([folds.mean(is_shown @ of_items) for of_items in luck])
    assert np.mean(np.abs(means) < 1.96 * errors) == pytest.approx(0.95, abs=0.03)
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(means.std(), rel=0.12)


def test_a_question_counts_once_however_often_it_was_tested(thrice):
    assert compared(n_repeats=1).n_tested < thrice.n_tested <= ANSWERS.n_questions


@pytest.mark.parametrize("luck_of", ["question", "trial"])
def test_copies_of_one_deal_are_no_more_evidence_than_that_deal(luck_of):
    answers = poe.Comparisons.from_quadruplets(np.asarray(ANSWERS), trials=np.arange(900) // 60)
    folds = folds_of_row_splits(answers, list(poe.ItemKFold(3).split(answers)), by_item=True)
    trials = np.concatenate([scorer.questions.trials for scorer in folds.scorers])
    luck = np.random.default_rng(0).normal(size=len(trials))
    values = luck if luck_of == "question" else luck[trials.astype(int)]
    once = PooledFolds.of_repeats([folds]).mean(values)
    assert PooledFolds.of_repeats([folds] * 4).mean(np.tile(values, 4)) == pytest.approx(once)


def test_every_deal_is_new():
    deals = [deal.splits for deal in itertools.islice(further_deals(ANSWERS, 3, 0), 3)]
    deals.append(list(poe.ItemKFold(3).split(ANSWERS)))
    assert len({splits[0].test.tobytes() for splits in deals}) == 4


def test_the_workers_do_not_change_the_result(thrice):
    assert compared(n_repeats=3, n_jobs=2).differences.equals(thrice.differences)


def test_the_protocol_counts_the_repeats(thrice):
    assert "dealt 3 times" in thrice.protocol


# Stopping.


def repeats_needed(lead, spread):
    """Of two contestants. In turn, the first's lead is ``spread`` above and below ``lead``."""
    folds = item_folds(poe.ItemKFold(3).split_answers(ANSWERS))
    own, others = np.random.default_rng(0).normal(0.7, 0.2, size=(2, len(folds.chances)))

    def scores(number):
        shift = lead + spread * (-1) ** number
        return {
            "first": SimpleNamespace(correct=own + shift, maps=[]),
            "second": SimpleNamespace(correct=others, maps=[]),
        }

    repeats = Repeats(folds, scores(0), n_repeats=None)
    while not repeats.are_enough:
        repeats.add(folds, scores(len(repeats)))
    return len(repeats)


def test_repeats_that_agree_stop_at_three():
    assert repeats_needed(lead=0, spread=0) == 3


def test_repeats_that_never_agree_stop_at_ten():
    assert repeats_needed(lead=0, spread=0.2) == 10


def test_the_size_of_the_lead_has_no_say_in_when_the_repeats_stop():
    [needed] = {repeats_needed(lead, spread=0.009) for lead in (0, 0.02, 0.04, 0.3)}
    assert 3 < needed < 10


def test_a_study_so_sparse_that_later_folds_are_empty_is_still_compared():
    answers = poe.datasets.simulate_answers(POINTS[:9], 24, noise=0.3, random_state=1)
    deals = itertools.islice(further_deals(answers, 3, 0), 9)
    assert any(not len(split.train) or not len(split.test) for d in deals for split in d.splits)
    assert compared(answers, n_repeats=10).table["question_accuracy"].notna().all()


def test_only_random_folds_of_items_can_be_repeated():
    with pytest.raises(ValueError, match="Only folds of items"):
        compared(by="trial", n_repeats=3)
    fixed = poe.ItemKFold(folds=dict(enumerate(np.arange(30) % 3)))
    with pytest.raises(ValueError, match="Only random folds"):
        poe.compare_kernels(MODEL, ANSWERS, fixed, n_repeats=3)


def test_sparse_and_mlds_run_only_when_named():
    usual = entrants.estimators_of(None, kernels=KERNELS, n_components=None, random_state=0)
    assert {"sparse", "mlds"}.isdisjoint(usual)


# Kernels that are equally good.


def interval_after(words, text):
    found = re.search(words + r" \S+ points \([\d.]+% interval (\S+) to (\S+)\)", text)
    return float(found[1]), float(found[2])


@pytest.fixture(scope="module")
def probed():
    return poe.compare_kernels(MODEL, ANSWERS, poe.ItemKFold(3), n_jobs=1)


def test_kernels_are_tested_on_repeated_folds_by_default(probed):
    assert 3 <= probed.attrs["n_repeats"] <= 10


def test_two_equal_kernels_get_a_margin_whose_interval_holds_zero(probed):
    words = r"After learning.*cannot tell it apart from \w+: its margin over \w+ is"
    low, high = interval_after(words, probed.attrs["conclusion"])
    assert low < 0 < high
    behind = probed["learned_behind_best"][list(KERNELS)].max()
    assert (low + high) / 2 == pytest.approx(100 * behind, abs=0.1)


@pytest.fixture(scope="module")
def importance():
    noise = poe.Kernel(np.random.default_rng(1).normal(size=(30, 2)))
    return poe.kernel_importance(KERNELS | {"noise": noise}, ANSWERS, n_jobs=1)


def test_an_undecided_ranking_of_weights_gives_its_interval(importance):
    low, high = interval_after(r"cannot show which.*, is", importance.attrs["conclusion"])
    assert low < 0 < high


def test_a_kernel_without_weight_is_not_said_to_gain_nothing(importance):
    rows = kernel_text.importance_rows(SimpleNamespace(importance=importance))
    assert rows[-1] == ("noise", "0%", "not used")


def test_the_paragraph_for_a_paper_says_which_gain_is_undecided(importance):
    table = importance.copy()
    table["gain_low"] = [0.01, -0.01, 0]
    fit = replace(MODEL.find_fit(ANSWERS), kernel_weights=None)
    sentences = kernel_text.for_paper(SimpleNamespace(importance=table, fit=fit))
    assert "So these answers cannot tell whether 'other' raises the accuracy." in sentences
