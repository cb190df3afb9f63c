import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import poe
from poe.datasets import simulate_answers
from poe.study.trust.repeats import find_ceilings
from tests.tables import with_clickers


def test_planted_clickers_in_a_real_study_are_flagged(data):
    frame = with_clickers(pd.read_csv(data / "exports/next.csv"), np.random.default_rng(0))
    audit = poe.audit(poe.read_comparisons(frame))
    assert {"random", "left"} <= set(audit.flagged_raters)
    assert len(audit.flagged_raters) <= 4


@pytest.mark.filterwarnings("ignore:.*rows used; left out")
def test_each_kind_of_carelessness_is_flagged_and_nobody_else(survey):
    survey.loc[survey["Participant.ID"] == "r01", "rt"] = 50
    checks = survey.groupby("Participant.ID").head(4)
    checks = checks.assign(
        Left=checks.Center,
        Answer=checks.Center.where(checks["Participant.ID"] != "r02", checks.Right),
    )
    unlucky = survey.head(2).assign(**{"Participant.ID": "unlucky"})
    unlucky["Answer"] = unlucky.Left.where(unlucky.Answer != unlucky.Left, unlucky.Right)
    frame = pd.concat([with_clickers(survey, np.random.default_rng(1)), checks, unlucky])
    audit = poe.audit(poe.read_comparisons(frame))
    assert audit.raters["flags"][audit.flagged_raters].to_dict() == {
        "r01": "too fast",
        "r02": "failed checks",
        "random": "low agreement",
        "left": "low agreement, side bias",
    }
    assert json.loads(json.dumps(audit.to_dict()))["flagged_raters"] == audit.flagged_raters


@pytest.mark.parametrize(
    ("repeats", "noise", "lapse"),
    [(2, 0.1, 0), (3, 0.3, 0), (5, 0.05, 0), (5, 1e-9, 0.2), (3, 100, 0)],
)
def test_the_ceiling_matches_the_known_one(repeats, noise, lapse):
    rng = np.random.default_rng(0)
    points = rng.random((100, 2))
    rows = simulate_answers(points, 6000, random_state=0).quadruplets
    i, j, k, l = points[rows.T]
    chance = lapse + (1 - 2 * lapse) * expit(
        (np.linalg.norm(k - l, axis=1) - np.linalg.norm(i - j, axis=1)) / noise
    )
    right = rng.binomial(repeats, chance)
    ceiling = find_ceilings(
        poe.Comparisons.from_quadruplets(
            np.vstack([rows, rows[:, [2, 3, 0, 1]]]), weights=np.append(right, repeats - right)
        )
    ).by_row
    assert ceiling.estimate == pytest.approx(chance.mean(), abs=0.016 if noise < 1 else 0.04)
    assert ceiling.low <= chance.mean() <= ceiling.high


def test_coverage_and_consistency():
    rows = [list("abc"), list("acb"), list("xyz"), list("xzw"), list("xwy"), list("xyz")]
    audit = poe.audit(rows)
    assert audit.graph == {
        "constraints": 5,
        "contradictions": 1,
        "cyclic_core": 5,
        "dropped_answers": 2,
        "reduced": 3,
        "diameter": 2,
    }
    assert audit.groups == [list("wxyz"), list("abc")]
    assert "a" in audit.thin_items
    assert audit.noise_ceiling is None
    assert set(audit.cycles[0]) == {("x", "y"), ("x", "z"), ("w", "x")}
    assert "(x, y) < " in str(audit)
