"""The search for a penalty: where it ends, what it costs, and that heavy rows do not mislead it."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import poe
from benchmarks import planted
from benchmarks.designs import simulate
from poe.fitting.held_out import Scores
from poe.fitting.tuning import MOST_STEPS, tune
from poe.sdp import beta

pytestmark = pytest.mark.filterwarnings("ignore::poe.DataWarning")
TRUTH, ANSWERS = planted.DESIGNS["random questions"].study(0)
RNG, SIZE = np.random.default_rng(0), len(ANSWERS)
UNEVEN = {
    "three heavy counts": {"weights": np.where(np.arange(SIZE) < 3, 5000, 1)},
    "three heavy importances": {"weights": np.where(np.arange(SIZE) < 3, 1e5, 0.5)},
    "heavy-tailed importances": {"weights": RNG.lognormal(0, 2, SIZE)},
    "uneven margins": {"margins": RNG.lognormal(0, 2, SIZE)},
}


@dataclass
class Scored:
    log_loss: float
    or_better = Scores.or_better


def tuned(curve, patience=1, **options):
    def judge(_, value):
        return Scored(curve(np.log2(value)))

    return tune(
        1.0,
        judge(None, 1.0),
        judge,
        0.5,
        is_past_best=lambda best, last, n_failures: n_failures >= patience,
        **options,
    )


@given(st.floats(-9, 9), st.booleans())
def test_it_finds_the_foot_of_a_parabola_in_either_direction(foot, hurries):
    found = tuned(lambda x: 1 + (x - foot) ** 2, hurries=hurries).between_steps()
    assert np.log2(found) == pytest.approx(foot, abs=0.02)


@pytest.mark.parametrize("slope", [-0.01, 0.01])
def test_scores_that_never_stop_improving_cost_a_bounded_number_of_steps(slope):
    assert len(tuned(lambda x: 1 + slope * x).tried) <= MOST_STEPS + 2


def test_patience_crosses_a_plateau():
    def curve(x):
        return 1.0 if x > -3 else 0.5 + 0.1 * abs(x + 4)

    assert tuned(curve).value == 1
    assert tuned(curve, patience=4).value == 2**-4


def test_it_loosens_no_further_than_is_allowed():
    assert tuned(lambda x: 10 + x, may_loosen=lambda last: last.log_loss > 7).value == 2**-3


@pytest.mark.parametrize("name", UNEVEN)
@pytest.mark.parametrize(
    "model", [poe.OrdinalEmbedding(), poe.POE(beta="auto")], ids=["alpha", "beta"]
)
def test_uneven_rows_do_not_send_a_search_to_chance(model, name):
    answers = poe.Comparisons.from_quadruplets(ANSWERS, **UNEVEN[name])
    assert planted.recovery(model.set_params(random_state=0).fit(answers), TRUTH) > 0.8


def test_a_few_heavy_rows_do_not_decide_the_held_out_accuracy():
    wrong_first = np.vstack([np.asarray(ANSWERS)[:3, [2, 3, 0, 1]], np.asarray(ANSWERS)[3:]])
    heavy, even = (
        poe.OrdinalEmbedding(2, random_state=0).fit(
            poe.Comparisons.from_quadruplets(wrong_first, weights=weights)
        )
        for weights in (UNEVEN["three heavy counts"]["weights"], None)
    )
    assert heavy.validation_["accuracy"][2] == pytest.approx(
        even.validation_["accuracy"][2], abs=0.03
    )


def test_held_out_rows_that_are_partly_known_cannot_raise_the_rank_without_limit(monkeypatch):
    """Each row claims a trial of its own, so its sibling trains."""
    rows = np.asarray(simulate("odd", np.zeros((300, 1)), 1500, 1, 0))
    answers = poe.Comparisons.from_quadruplets(rows, trials=np.arange(len(rows)))
    unlimited = poe.POE(beta="auto", random_state=0).fit(answers)
    monkeypatch.setattr(beta, "_AFFORDABLE_RANK", 15)
    limited = poe.POE(beta="auto", random_state=0).fit(answers)
    assert limited.beta_ < unlimited.beta_
    assert limited.n_components_ < unlimited.n_components_
