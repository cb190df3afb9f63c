"""Which raters answered with care.

Every test counts a trial once, so that few answers give weak evidence. Each test gives some columns
of figures, and the raters whom it flags.
"""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from poe.answers import splitting
from poe.answers.comparisons import Comparisons
from poe.answers.questions import TWO_WAY, Block
from poe.compute import geometry
from poe.direct.estimator import OrdinalEmbedding
from poe.fitting.calibration import calibrate
from poe.fitting.fit import Fit
from poe.fitting.held_out import Summary, held_out_squares, shows_structure

# The chance, for each kind of flag, that it falls on any of a study's careful raters.
_FALSE_ALARM = 0.05
# A flag needs evidence that a rater has less than this share of the usual lead over guessing.
_POOR_SKILL = 0.6
# Fewer answers than this for each item cannot show a view of the rater's own.
_FEWEST_PER_ITEM = 2
_HARMLESS_PREFERENCE = 0.1  # For one side, as a share of the answers.
_TIMES_TOO_FAST = 5
_SLIP_RATE = 0.05  # Anyone slips on one check in twenty.
_LEAST_ALARM_FOR_CHECKS = 0.005
_LARGE_STUDY = 1_000_000  # Past so many rows, the raters are dealt into two folds and not five.

FLAG_SEPARATOR = ", "


class Flag(StrEnum):
    """What the column ``flags`` may list."""

    LOW_AGREEMENT = "low agreement"
    SIDE_BIAS = "side bias"
    TOO_FAST = "too fast"
    FAILED_CHECKS = "failed checks"


@dataclass(frozen=True, eq=False)
class _Panel:
    """A study's raters. For each row it has its rater's number, and its share of a trial."""

    names: np.ndarray
    rater: np.ndarray
    shares: np.ndarray

    def __len__(self) -> int:
        return len(self.names)

    @property
    def alarm(self) -> float:
        """The chance that one test may flag one careful rater."""
        return _FALSE_ALARM / len(self)

    @cached_property
    def n_trials(self) -> np.ndarray:
        return np.bincount(self.rater, self.shares)

    def total(self, by_row: np.ndarray) -> np.ndarray:
        """For each rater, the sum over their trials."""
        return np.bincount(self.rater, self.shares * by_row, len(self))

    def unknown(self) -> np.ndarray:
        return np.full(len(self), np.nan)


class _RaterTest(NamedTuple):
    columns: dict[str, np.ndarray]
    is_flagged: np.ndarray


class _Agreement(NamedTuple):
    """For each rater, how their answers agree with the others' map."""

    observed: np.ndarray
    expected: np.ndarray
    is_low: np.ndarray


def review_raters(
    answers: Comparisons, fit: Fit, n_jobs: int | None, rng: np.random.Generator
) -> pd.DataFrame:
    """The ``raters`` table of an Audit. The fit is a direct one, with a shared map."""
    assert answers.raters is not None
    rater, names = pd.factorize(answers.raters, use_na_sentinel=False)
    panel = _Panel(names, rater, share_of_acts(answers))

    agreement = _agreement_with_others(answers, panel, fit, n_jobs, rng)
    own_agreement = panel.unknown()
    sees_differently = np.zeros(len(panel), dtype=bool)
    for number in np.flatnonzero(agreement.is_low):
        if held_out := _fitted_alone(answers[rater == number], n_jobs, rng):
            own_agreement[number] = held_out.accuracy
            sees_differently[number] = _is_a_view(held_out, agreement.expected[number])

    columns = {"agreement": agreement.observed, "expected_agreement": agreement.expected}
    tests = {Flag.LOW_AGREEMENT: _RaterTest(columns, agreement.is_low & ~sees_differently)}
    if answers.sides is not None:
        tests[Flag.SIDE_BIAS] = _test_sides(answers.sides, panel)
    if answers.seconds is not None and np.isfinite(answers.seconds).any():
        tests[Flag.TOO_FAST] = _test_speed(answers.seconds, panel)
    if answers.attention is not None:
        tests[Flag.FAILED_CHECKS] = _test_checks(answers.attention, panel)

    table = pd.DataFrame({"answers": panel.n_trials}, pd.Index(names, name="rater"))
    for test in tests.values():
        table = table.assign(**test.columns)
    return table.assign(
        flags=[_flags_of(number, tests) for number in range(len(panel))],
        own_agreement=own_agreement,
        sees_differently=sees_differently,
    )


def _flags_of(number: int, tests: dict[Flag, _RaterTest]) -> str:
    raised = [flag.value for flag, test in tests.items() if test.is_flagged[number]]
    return FLAG_SEPARATOR.join(raised)


def share_of_acts(answers: Comparisons) -> np.ndarray:
    """Each row's weight, divided among the rows of its act of judging.

    A row from two ratings has a share of both.
    """
    sources = np.array(answers.question_of_rows())
    if answers.questions.acts is not None:
        sources = answers.questions.acts[sources]
    return answers.weights * np.sum(1 / np.bincount(sources.ravel())[sources], axis=0)


def _agreement_with_others(
    answers: Comparisons, panel: _Panel, fit: Fit, n_jobs: int | None, rng: np.random.Generator
) -> _Agreement:
    if len(panel) < 2:
        return _Agreement(panel.unknown(), panel.unknown(), np.zeros(len(panel), dtype=bool))

    assert fit.problem is not None
    squares = _squares_without_own_answers(answers, fit, n_jobs, rng)
    blocks = [Block.of_choices(TWO_WAY, answers.quadruplets)]
    power = fit.problem.setting.noise_law.power
    calibration = calibrate(blocks, [squares], answers.weights, power=power)
    chance_as_given = calibration.row_chances(answers.quadruplets, squares)
    chance_correct = np.maximum(chance_as_given, 1 - chance_as_given)
    correct = geometry.correct(squares[1] - squares[0])

    # Plain questions tell more about a rater than close ones. Skill is 1 for the usual rater and 0
    # for a guesser.
    edge = chance_correct - 0.5
    size = panel.total(edge**2) + 1e-12
    skill = panel.total(edge * (correct - 0.5)) / size
    error = np.sqrt(panel.total(edge**2 * chance_correct * (1 - chance_correct)) + 1e-12) / size
    # The rater's answers must be far likelier from a guesser than from the usual rater, which few
    # answers cannot be.
    evidence = panel.total(np.log(0.5 / chance_as_given))
    return _Agreement(
        observed=panel.total(correct) / panel.n_trials,
        expected=panel.total(chance_correct) / panel.n_trials,
        is_low=(evidence > -np.log(panel.alarm)) & (skill + 2 * error < _POOR_SKILL),
    )


def _squares_without_own_answers(
    answers: Comparisons, fit: Fit, n_jobs: int | None, rng: np.random.Generator
) -> np.ndarray:
    """(2, m): each row's squared distances, in radii, on a map that its rater had no part in."""
    questions = answers.questions
    most_folds = 5 if len(answers) < _LARGE_STUDY else 2
    n_folds = min(len(pd.unique(answers.raters)), most_folds)
    # A rater who gave only ties has no row to review, and always helps to train.
    is_reviewed = pd.Index(questions.raters).isin(answers.raters)
    fold = np.full(len(questions), -1)
    fold[is_reviewed] = splitting.deal_raters(questions.where(is_reviewed), n_folds, rng).fold
    return held_out_squares(fit.recipe(), answers, fold, int(rng.integers(2**31)), n_jobs)


def _fitted_alone(
    answers: Comparisons, n_jobs: int | None, rng: np.random.Generator
) -> Summary | None:
    """How well one rater's answers predict their own held-out ones. None if they are too few."""
    answers = answers.on_named_items()
    if answers.n_questions < _FEWEST_PER_ITEM * len(answers.items):
        return None
    seed = int(rng.integers(2**31))
    estimator = OrdinalEmbedding(2, n_init=1, noise_power=1, n_jobs=n_jobs, random_state=seed)
    return estimator.find_fit(answers).tested(answers).held_out


def _is_a_view(held_out: Summary, expected_agreement: float) -> bool:
    """Whether a map of a rater's own predicts them well enough to show that they took care."""
    is_skilled = held_out.accuracy - 0.5 >= _POOR_SKILL * (expected_agreement - 0.5)
    return is_skilled and shows_structure(held_out.accuracy, held_out.standard_error)


def _test_sides(sides: np.ndarray, panel: _Panel) -> _RaterTest:
    n_sided = panel.total(sides >= 0)
    has_sides = n_sided > 0
    left_share = np.divide(panel.total(sides == 0), n_sided, out=panel.unknown(), where=has_sides)
    usual_left = float(np.nanmedian(left_share)) if np.sum(has_sides) > 2 else 0.5

    def p_values(share: np.ndarray, usual_share: float) -> np.ndarray:
        harmless_share = min(max(usual_share, 0.5) + _HARMLESS_PREFERENCE, 1)
        return _chance_of_at_least(share * n_sided, n_sided, harmless_share)

    least = np.minimum(p_values(left_share, usual_left), p_values(1 - left_share, 1 - usual_left))
    is_biased = (least < panel.alarm / 2) & are_sides_recorded(usual_left)
    return _RaterTest({"left_share": left_share}, is_biased)


def are_sides_recorded(usual_left_share: float) -> bool:
    """An export that always lists the winner first has lost the sides."""
    return bool(0.1 < usual_left_share < 0.9)


def _test_speed(seconds: np.ndarray, panel: _Panel) -> _RaterTest:
    """Flag those who give most of their answers in a fraction of the usual time."""
    medians = pd.Series(seconds).groupby(panel.rater).median()
    n_hasty = panel.total(seconds < medians.median() / _TIMES_TOO_FAST)
    n_timed = panel.total(np.isfinite(seconds))
    is_too_fast = _chance_of_at_least(n_hasty, n_timed, 0.5) < panel.alarm
    return _RaterTest({"median_time": medians.to_numpy()}, is_too_fast)


def _test_checks(attention: pd.DataFrame, panel: _Panel) -> _RaterTest:
    tally = attention.groupby("rater")["passed"].agg(["size", "sum"])
    n_checks, n_passed = tally.reindex(panel.names, fill_value=0).to_numpy(int).T
    n_failed = n_checks - n_passed
    alarm = max(panel.alarm, _LEAST_ALARM_FOR_CHECKS)
    fails_too_many = _chance_of_at_least(n_failed, n_checks, _SLIP_RATE) < alarm
    return _RaterTest({"checks": n_checks, "failed_checks": n_failed}, fails_too_many)


def _chance_of_at_least(n_times: np.ndarray, n_trials: np.ndarray, chance: float) -> np.ndarray:
    """The binomial tail. The counts are sums of shares, so they are rounded."""
    return stats.binom.sf(np.round(n_times) - 1, np.round(n_trials), chance)
