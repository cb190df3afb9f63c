"""Which raters answered with care."""

import numpy as np
import pandas as pd
from scipy import stats

from poe.answers import splitting
from poe.answers.comparisons import Comparisons
from poe.answers.questions import TWO_WAY, Block
from poe.compute import geometry
from poe.direct.estimator import OrdinalEmbedding
from poe.fitting.accessors import fit_without_warnings, held_out_figures, recipe_of
from poe.fitting.calibration import calibrate
from poe.fitting.held_out import held_out_squares, shows_structure

_FALSE_ALARM = (
    0.05  # The chance, for each kind of flag, that it falls on any of a study's careful raters.
)
_POOR = 0.6  # A flag needs evidence that a rater is nearer to guessing than this share of the usual lead over it.
_FEWEST_FOR_AN_ITEM = 2  # Answers. Fewer cannot show a view of the rater's own.


def review_raters(
    answers: Comparisons, model: OrdinalEmbedding, n_jobs: int | None, rng: np.random.Generator
) -> pd.DataFrame:
    """One row for each rater. Every test counts a trial once, so that few answers give weak evidence."""
    assert answers.raters is not None
    rater, names = pd.factorize(answers.raters, use_na_sentinel=False)
    share = _share_of_acts(answers)
    table = pd.DataFrame({"answers": np.bincount(rater, share)}, pd.Index(names, name="rater"))
    count, alarm = table["answers"].to_numpy(), _FALSE_ALARM / len(names)

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(rater, share * values, len(names))

    flags: dict[str, np.ndarray] = {}
    table["agreement"] = table["expected_agreement"] = np.nan
    own_agreement, has_own_view = np.full(len(names), np.nan), np.zeros(len(names), dtype=bool)
    if len(names) > 1:
        squares = _distances_without_own_answers(answers, model, n_jobs, rng)
        rows = [Block.of_choices(TWO_WAY, answers.quadruplets)]
        as_given = calibrate(
            rows, [squares], answers.weights, power=model.noise_power_
        ).row_chances(answers.quadruplets, squares)
        chance, correct = (
            np.maximum(as_given, 1 - as_given),
            geometry.correct(squares[1] - squares[0]),
        )
        table["agreement"], table["expected_agreement"] = (
            total(correct) / count,
            total(chance) / count,
        )
        # Plain questions tell more about a rater than close ones. Skill is 1 for the usual rater and 0 for a guesser.
        edge = chance - 0.5
        size = total(edge**2) + 1e-12
        skill = total(edge * (correct - 0.5)) / size
        error = np.sqrt(total(edge**2 * chance * (1 - chance)) + 1e-12) / size
        # The rater's answers must be far likelier from a guesser than from the usual rater, which few answers cannot
        # be.
        evidence = total(np.log(0.5 / as_given))
        disagrees = (evidence > -np.log(alarm)) & (skill + 2 * error < _POOR)
        for number in np.flatnonzero(disagrees):
            own_agreement[number], own_error = _alone(answers[rater == number], n_jobs, rng)
            is_skilled = own_agreement[number] - 0.5 >= _POOR * (
                table["expected_agreement"].iloc[number] - 0.5
            )
            has_own_view[number] = is_skilled and shows_structure(own_agreement[number], own_error)
        flags["low agreement"] = disagrees & ~has_own_view
    if answers.sides is not None:
        sided = total(answers.sides >= 0)
        table["left_share"] = left = np.divide(
            total(answers.sides == 0), sided, out=np.full(len(names), np.nan), where=sided > 0
        )
        # A slight preference is harmless, so the test is against a tenth more than is usual for that side. An export
        # that always lists the winner first has lost the sides, and then nobody is flagged.
        usual = float(np.nanmedian(left)) if np.sum(sided > 0) > 2 else 0.5
        sides = [(left, usual), (1 - left, 1 - usual)]
        tails = [
            stats.binom.sf(np.round(own * sided) - 1, np.round(sided), min(max(base, 0.5) + 0.1, 1))
            for own, base in sides
        ]
        flags["side bias"] = (np.minimum(*tails) < alarm / 2) & (0.1 < usual < 0.9)
    if answers.seconds is not None and np.isfinite(answers.seconds).any():
        timed = np.isfinite(answers.seconds)
        table["median_time"] = pd.Series(answers.seconds).groupby(rater).median().to_numpy()
        hasty = total(answers.seconds < table["median_time"].median() / 5)
        flags["too fast"] = stats.binom.sf(np.round(hasty) - 1, np.round(total(timed)), 0.5) < alarm
    if answers.attention is not None:
        checks = (
            answers.attention.groupby("rater")["passed"]
            .agg(["size", "sum"])
            .reindex(names, fill_value=0)
            .to_numpy(int)
        )
        table["checks"], table["failed_checks"] = checks[:, 0], checks[:, 0] - checks[:, 1]
        # Anyone slips on one check in twenty.
        flags["failed checks"] = stats.binom.sf(
            table["failed_checks"] - 1, table["checks"], 0.05
        ) < max(alarm, 0.005)
    table["flags"] = [
        ", ".join(flag for flag, raised in flags.items() if raised[place])
        for place in range(len(names))
    ]
    return table.assign(own_agreement=own_agreement, sees_differently=has_own_view)


def _alone(own: Comparisons, n_jobs: int | None, rng: np.random.Generator) -> tuple[float, float]:
    """How well a rater's answers predict their own held-out ones, by row, with the standard error. NaN if too few."""
    own = own.on_named_items()
    if own.n_questions < _FEWEST_FOR_AN_ITEM * len(own.items):
        return np.nan, np.nan
    model = OrdinalEmbedding(
        2, n_init=1, noise_power=1, n_jobs=n_jobs, random_state=int(rng.integers(2**31))
    )
    figures = held_out_figures(fit_without_warnings(model, own), own)
    return (figures.accuracy, figures.standard_error) if figures else (np.nan, np.nan)


def _share_of_acts(answers: Comparisons) -> np.ndarray:
    """Each row's weight, divided among the rows of its act of judging. A row from two ratings has a share of both."""
    acts, ends = answers.questions.acts, np.array(answers.question_of_rows())
    ends = ends if acts is None else acts[ends]
    return answers.weights * np.sum(1 / np.bincount(ends.ravel())[ends], axis=0)


def _distances_without_own_answers(
    answers: Comparisons, model: OrdinalEmbedding, n_jobs: int | None, rng: np.random.Generator
) -> np.ndarray:
    """(2, m): each row's squared distances, in units of the radius, on a map that its rater had no part in."""
    n_folds = min(len(pd.unique(answers.raters)), 5 if len(answers) < 1_000_000 else 2)
    fold = np.full(len(answers.questions), -1)
    # A rater who gave only ties has no row to review, and always helps to train.
    with_rows = pd.Index(answers.questions.raters).isin(answers.raters)
    fold[with_rows] = splitting.deal_raters(answers.questions.where(with_rows), n_folds, rng).fold
    return held_out_squares(recipe_of(model), answers, fold, int(rng.integers(2**31)), n_jobs)
