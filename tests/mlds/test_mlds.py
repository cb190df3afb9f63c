"""Difference scaling."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import poe
from benchmarks import studies
from benchmarks.meanings import scale_covered
from poe.datasets import simulate_scaling
from poe.io.features.properties import read_levels
from poe.report.meaning_text import of_scale

TRUTH = np.array([0, 0.2, 0.1, 1, 2, 2.5, 4, 4.2])


def quick(answers, **settings):
    return poe.DifferenceScale(**{"n_replicates": 0} | settings).fit(answers)


def test_it_gives_knoblauch_and_maloneys_published_scale(data, no_warnings):
    model = poe.DifferenceScale(random_state=0).fit(studies.read("exports/mlds_three_runs.csv"))
    published = [
        0,
        -0.0454,
        0.0439,
        -0.0863,
        0.5682,
        1.4234,
        2.0695,
        2.6661,
        3.5527,
        4.4297,
        5.5739,
    ]
    assert model.scale_.tolist() == pytest.approx(published, abs=1e-4)
    assert model.log_likelihood_ == pytest.approx(-306.396, abs=1e-3)
    assert model.sigma_ == pytest.approx(1 / 5.5739, 1e-4)
    assert model.levels_.tolist() == list(range(1, 12))
    assert model.standard_scale_.iloc[-1] == pytest.approx(1)


@given(st.integers(0, 1000), st.sampled_from(["triads", "quadruples"]))
def test_it_matches_a_plain_optimiser_however_the_rows_are_written(seed, kind):
    answers = simulate_scaling(TRUTH, kind=kind, n_repeats=8, random_state=seed)
    rows = np.asarray(answers)

    def loss(free):
        a, b, c, d = np.append(0, free)[rows.T - 1]
        return -stats.norm.logcdf((d - c) - (b - a)).sum()

    best = optimize.minimize(loss, np.zeros(7))
    shuffled = np.random.default_rng(seed).permutation(rows)
    model = quick(shuffled[:, [1, 0, 2, 3]])
    assert model.scale_[1:].tolist() == pytest.approx(best.x, abs=1e-3)
    assert model.log_likelihood_ == pytest.approx(-best.fun, abs=1e-5)
    assert model.evaluate(answers).log_loss * len(rows) == pytest.approx(best.fun)
    assert np.log(model.predict_proba(answers)[:, 1]).sum() == pytest.approx(-best.fun)
    assert model.score(answers) == model.evaluate(answers).accuracy == model.predict(answers).mean()


@pytest.mark.slow
def test_intervals_cover_and_the_test_of_fit_keeps_its_level():
    scale, standard, sigma, rejects = np.mean(
        [scale_covered("triads", 1, 6, seed) for seed in range(40)], axis=0
    )
    assert min(scale, standard) > 0.9
    assert sigma >= 0.85
    assert rejects <= 0.125


def test_the_test_of_fit_finds_differences_that_do_not_add_up():
    rng = np.random.default_rng(0)
    rows = np.tile(list(itertools.combinations(range(10), 4)), (4, 1))
    a, b, c, d = rows.T
    zigzag = 0.5 * np.arange(10) + 1.5j * (np.arange(10) % 2)  # A second dimension.
    holds = (
        np.abs(zigzag[d] - zigzag[c]) - np.abs(zigzag[b] - zigzag[a]) + rng.normal(size=len(rows))
        > 0
    )
    answers = poe.Comparisons.from_responses(rows, holds)
    assert quick(answers, n_replicates=200, random_state=0).fit_p_value_ < 0.01


def test_perfectly_consistent_answers_give_a_finite_scale_and_a_warning():
    truth = np.arange(9.0) ** 1.7
    with pytest.warns(poe.DataWarning, match="perfectly consistent"):
        model = poe.DifferenceScale(random_state=0).fit(
            simulate_scaling(1e6 * truth, random_state=0)
        )
    assert model.is_separated_
    assert np.isnan(model.fit_p_value_)
    assert model.intervals_["high"].max() < 100
    assert model.standard_scale_.tolist() == pytest.approx(truth / truth[-1], abs=0.05)


def test_levels_come_from_numbers_names_or_a_table(no_warnings):
    rows = np.asarray(simulate_scaling(np.arange(11) * 0.5, n_repeats=3, random_state=0)) - 1
    expected = quick(rows).scale_.tolist()
    levels = np.arange(11) ** 2 / 2
    for names in (levels.astype(str), np.char.add("s", np.arange(11).astype(str))):
        model = quick(names[rows])
        assert model.scale_.tolist() == pytest.approx(expected)
    assert (
        quick(levels[rows]).levels_.tolist()
        == quick(rows, levels=levels).levels_.tolist()
        == levels.tolist()
    )
    words = np.array(list("qwertyuiopa"))
    model = quick(words[rows], levels=pd.Series(levels, words))
    assert model.items_.tolist() == list(words)
    assert model.scale_.tolist() == pytest.approx(expected)
    with pytest.raises(ValueError, match="level with levels="):
        quick(words[rows])
    with pytest.raises(ValueError, match="among the levels: 'a'"):
        quick(words[rows], levels=dict(zip(words[:-1], levels)))


def test_each_observer_gets_a_scale_and_all_is_saved(tmp_path):
    parts = [
        np.asarray(simulate_scaling(TRUTH * factor, n_repeats=6, random_state=0))
        for factor in (1, 2)
    ]
    raters = ["ann"] * len(parts[0]) + ["bob"] * len(parts[1]) + ["cy"] * 2
    answers = poe.Comparisons.from_quadruplets(np.vstack([*parts, parts[0][:2]]), raters=raters)
    with pytest.warns(poe.DataWarning, match="no separate scale for 'cy'"):
        quick(
            answers, raters="separate", n_replicates=50, levels=pd.Series(range(8), range(1, 9))
        ).save(tmp_path / "m")
    model = poe.load(tmp_path / "m")
    assert list(model.by_rater_) == ["ann", "bob"]
    assert model.levels == dict(zip(range(1, 9), range(8)))
    assert model.by_rater_["bob"].scale_.tolist() == pytest.approx(quick(parts[1]).scale_.tolist())
    assert model.by_rater_["ann"].intervals_.notna().all(axis=None)


def test_what_it_cannot_scale_is_named(plane):
    answers = simulate_scaling(TRUTH, n_repeats=5, random_state=0)
    with pytest.warns(poe.DataWarning, match="other way round"):
        quick(np.asarray(answers)[:, [2, 3, 0, 1]])
    with pytest.warns(poe.DataWarning, match="overlap"):
        quick(plane[1].quadruplets)
    with pytest.raises(ValueError, match="cannot fix"):
        quick([(1, 2, 3, 4), (1, 2, 3, 5)])
    with pytest.raises(ValueError, match="odd-one-out"):
        quick(poe.Comparisons.from_odd_one_out([(1, 2, 3)]))
    with pytest.raises(poe.TooLargeError, match="200 levels"):
        quick(poe.datasets.simulate_answers(np.arange(300.0), 3000))


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [2, 3, 0, 1]])
def test_one_key_pressed_throughout_gives_no_sigma(order):
    rows = np.array(list(itertools.combinations(range(1, 9), 4)))[:, order]
    with pytest.warns(poe.DataWarning) as caught:
        model = poe.DifferenceScale(n_replicates=20).fit(rows)
    assert any("does not rise" in str(each.message) for each in caught)
    assert np.isnan([model.sigma_, *model.sigma_interval_]).all()
    assert "no sigma" in of_scale(model)
    assert (
        model.intervals_.filter(like="standard_")
        .drop(columns="standard_error")
        .isna()
        .all(axis=None)
    )


def test_the_text_gives_no_sigma_for_perfectly_consistent_answers():
    with pytest.warns(poe.DataWarning, match="perfectly consistent"):
        model = quick(simulate_scaling(1000 * np.arange(7.0) ** 1.37, random_state=0))
    assert "cannot be estimated" in of_scale(model)
    assert f"{model.sigma_:.3f}" not in of_scale(model)


def test_levels_with_decimal_commas_are_not_taken_for_items(tmp_path):
    (path := tmp_path / "levels.txt").write_text("0,5\n1,25\n4,5\n")
    with pytest.raises(ValueError, match="decimal comma"):
        read_levels(path)
    path.write_text("1,5\n2,25\n3,50\n")
    assert read_levels(path).tolist() == [5, 25, 50]
