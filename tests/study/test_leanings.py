"""Raters who stretch a planted axis are named with it, and nobody else is."""

import numpy as np
import pandas as pd
import pytest

import poe
from benchmarks.people import answers_of
from poe.report import audit_text
from poe.study.trust.leanings import find_leanings


def study(seed, stretch, sizes=(400,) * 10, noises=0.4):
    """The points lie on a grid, so its axes are the map's. Raters 0 and 1 stretch them."""
    sides = [np.linspace(-length, length, 3) for length in (2, 1.5, 1)[: len(stretch)]]
    truth = np.stack(np.meshgrid(*sides), axis=-1).reshape(-1, len(stretch))
    rng = np.random.default_rng(seed)
    truth += 0.15 * rng.normal(size=truth.shape)
    views = [truth * stretch] * 2 + [truth] * (len(sizes) - 2)
    return truth, answers_of(views, sizes, np.broadcast_to(noises, len(sizes)), rng)


def leanings_in(answers, dimension):
    model = poe.OrdinalEmbedding(dimension, alpha=1, noise_power=1, n_init=1, random_state=0)
    counts = pd.Series(answers.raters).value_counts()
    raters = pd.DataFrame({"answers": counts, "flags": "", "own_agreement": np.nan})
    return find_leanings(answers, model.find_fit(answers).map, raters)


@pytest.mark.parametrize(
    ("stretch", "axis", "relies_more"),
    [((1, 3), 2, True), ((4, 1), 1, True), ((1, 1, 2.5), 3, True), ((1, 0, 1), 2, False)],
)
def test_raters_who_stretch_an_axis_are_named_with_it(stretch, axis, relies_more):
    truth, answers = study(0, stretch)
    [leaning] = leanings_in(answers, len(stretch))
    assert sorted(leaning.raters) == [0, 1]
    assert leaning.axis == axis
    assert leaning.relies_more == relies_more
    along = truth[:, axis - 1]
    assert np.ptp(along[leaning.ends]) > 0.7 * np.ptp(along)


@pytest.mark.parametrize("seed", range(3))
def test_like_raters_are_not_named_however_their_care_and_shares_differ(seed):
    sizes = [2000, 900, 300, 100, 50, 35, 10, 300, 300]
    noises = [0.01, 0.1, 2, 0.01, 0.4, 0.01, 1, 1e6, 0.4]
    _, answers = study(seed, (1, 1, 1), sizes, noises)
    assert leanings_in(answers, 3) == []


@pytest.mark.parametrize("seed", range(3))
def test_on_pure_noise_nobody_is_named(seed):
    _, answers = study(seed, (1, 1, 1), noises=1e6)
    assert leanings_in(answers, 3) == []


def test_a_check_names_the_raters_and_their_axis():
    _, answers = study(0, (1, 3))
    printed = audit_text.in_words(poe.audit(answers, n_components=2))
    assert any(
        f"Raters {names} rely more than others on axis 2" in printed for names in ("0, 1", "1, 0")
    )
