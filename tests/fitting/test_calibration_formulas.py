"""Calibrated probabilities, against their formulas."""

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import expit, softmax

from poe.answers.questions import ODD_ONE_OUT, Block
from poe.fitting.calibration import Calibration, blur_of, calibrate

pytestmark = pytest.mark.filterwarnings("ignore::poe.DataWarning")


CALIBRATION = Calibration(slope=3.0, lapse=0.1, power=0.6, blur=0.8)
SQUARES = np.random.default_rng(1).exponential(2, (3, 20))


def calibrated_scores(squares, slope=3.0, power=0.6):
    return -slope * np.sqrt(squares) ** power / power


def test_a_calibrated_chance_is_a_logistic_of_the_scores_mixed_with_guesses():
    expected = 0.1 / 2 + 0.9 * softmax(calibrated_scores(SQUARES[:2]), axis=0)[0]
    assert CALIBRATION.row_chances(
        np.zeros((SQUARES.shape[1], 4), dtype=int), SQUARES[:2]
    ) == pytest.approx(expected)


def test_a_rows_scores_shrink_with_the_variance_of_its_four_ends():
    rng = np.random.default_rng(2)
    rows, variances = rng.integers(6, size=(20, 4)), rng.random(6)
    scores = calibrated_scores(SQUARES[:2]) / np.sqrt(1 + 0.8 * variances[rows].sum(axis=1))
    expected = 0.1 / 2 + 0.9 * softmax(scores, axis=0)[0]
    assert CALIBRATION.row_chances(rows, SQUARES[:2], variances) == pytest.approx(
        expected, rel=1e-5
    )


def test_an_odd_one_outs_scores_shrink_with_the_variance_of_two_of_its_three_pairs():
    rng = np.random.default_rng(2)
    shown, variances = rng.integers(6, size=(20, 3)), rng.random(6)
    of_a_pair = 2 * variances[shown].mean(axis=1)
    chances = (
        0.1 / 3
        + 0.9 * softmax(calibrated_scores(SQUARES) / np.sqrt(1 + 0.8 * 2 * of_a_pair), axis=0)[0]
    )
    [found] = CALIBRATION.log_losses([Block.of_choices(ODD_ONE_OUT, shown)], [SQUARES], variances)
    assert found == pytest.approx(-np.log(chances), rel=1e-4)


@pytest.mark.parametrize(("slope", "dimension"), [(3.0, 1), (8.0, 4)])
def test_the_shrunk_chance_is_close_to_the_mean_over_uncertain_places(slope, dimension):
    """MacKay's approximation.

    Each of four ends has a tenth of the map's variance, shared among the axes.
    """
    logit = stats.norm(slope * (1.5 - 1.0), slope * np.sqrt(4 * 0.1 / dimension))
    calibration = Calibration(slope, 0.0, 1.0, blur_of(slope, dimension))
    [found] = calibration.row_chances(
        np.array([[0, 1, 2, 3]]), np.array([[1.0], [1.5]]) ** 2, np.full(4, 0.1)
    )
    assert found == pytest.approx(logit.expect(expit, lb=-50, ub=50), abs=0.01)


def test_calibration_finds_the_mode_under_a_normal_prior_on_the_power():
    rng = np.random.default_rng(3)
    squares = rng.exponential(2, (3, 300))
    felt = calibrated_scores(squares, 6.0, 0.4) * (rng.random(300) > 0.2) + rng.gumbel(
        size=squares.shape
    )
    squares = np.take_along_axis(squares, np.argsort(-felt, axis=0), axis=0)

    def loss(guess):
        slope, lapse, power = guess
        chances = (
            lapse / 3 + (1 - lapse) * softmax(calibrated_scores(squares, slope, power), axis=0)[0]
        )
        return -np.log(chances).sum() - stats.norm.logpdf(power, 1, 0.4)

    expected = optimize.minimize(
        loss, [3, 0.1, 1], bounds=[(1, 20), (0.01, 0.6), (0.25, 2)], tol=1e-12
    ).x
    found = calibrate(
        [Block.of_choices(ODD_ONE_OUT, np.tile([0, 1, 2], (300, 1)))], [squares], np.ones(300)
    )
    assert [found.slope, found.lapse, found.power] == pytest.approx(expected, rel=0.02)
