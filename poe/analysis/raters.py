"""Which raters answered with care."""

import numpy as np
import pandas as pd
from scipy import stats

from poe.answers import splitting
from poe.answers.comparisons import Comparisons
from poe.estimators.ordinal import OrdinalEmbedding
from poe.solvers import calibration, geometry
from poe.support.jobs import run_jobs

_FALSE_ALARM = 0.05  # The chance, for each kind of flag, that it falls on any of a study's careful raters.
_POOR = 0.6  # A flag needs evidence that a rater is nearer to guessing than this share of the usual lead over it.


def review_raters(
    answers: Comparisons, model: OrdinalEmbedding, n_jobs: int | None, rng: np.random.Generator
) -> pd.DataFrame:
    """One row for each rater. Every test counts a trial once, so that few answers give weak evidence."""
    assert answers.raters is not None
    rater, names = pd.factorize(answers.raters, use_na_sentinel=False)
    trial = answers._units("trial")
    share = answers.weights / np.bincount(trial)[trial]
    table = pd.DataFrame({"answers": np.bincount(rater, share)}, pd.Index(names, name="rater"))
    count, alarm = table["answers"].to_numpy(), _FALSE_ALARM / len(names)

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(rater, share * values, len(names))

    flags: dict[str, np.ndarray] = {}
    table["agreement"] = table["expected_agreement"] = np.nan
    if len(names) > 1:
        lead = _leads_without_own_answers(answers, rater, model, n_jobs, rng)
        chance = calibration.chances(np.abs(lead), *calibration.calibrate(lead, answers.weights))
        credit = geometry.credit(lead)
        table["agreement"], table["expected_agreement"] = total(credit) / count, total(chance) / count
        # Plain questions tell more about a rater than close ones. Skill is 1 for the usual rater and 0 for a guesser.
        edge = chance - 0.5
        size = total(edge**2) + 1e-12
        skill, error = (
            total(edge * (credit - 0.5)) / size,
            np.sqrt(total(edge**2 * chance * (1 - chance)) + 1e-12) / size,
        )
        # The rater's answers must be far likelier from a guesser than from the usual rater, which few answers cannot
        # be.
        evidence = total(np.log(0.5 / np.where(lead > 0, chance, 1 - chance)))
        flags["low agreement"] = (evidence > -np.log(alarm)) & (skill + 2 * error < _POOR)
    if answers._sides is not None:
        sided = total(answers._sides >= 0)
        table["left_share"] = left = np.divide(
            total(answers._sides == 0), sided, out=np.full(len(names), np.nan), where=sided > 0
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
    if answers._seconds is not None and np.isfinite(answers._seconds).any():
        timed = np.isfinite(answers._seconds)
        table["median_time"] = pd.Series(answers._seconds).groupby(rater).median().to_numpy()
        hasty = total(answers._seconds < table["median_time"].median() / 5)
        flags["too fast"] = stats.binom.sf(np.round(hasty) - 1, np.round(total(timed)), 0.5) < alarm
    if answers._attention is not None:
        checks = (
            answers._attention.groupby("rater")["passed"]
            .agg(["size", "sum"])
            .reindex(names, fill_value=0)
            .to_numpy(int)
        )
        table["checks"], table["failed_checks"] = checks[:, 0], checks[:, 0] - checks[:, 1]
        # Anyone slips on one check in twenty.
        flags["failed checks"] = stats.binom.sf(table["failed_checks"] - 1, table["checks"], 0.05) < max(alarm, 0.005)
    table["flags"] = [", ".join(flag for flag, raised in flags.items() if raised[place]) for place in range(len(names))]
    return table


def _leads_without_own_answers(
    answers: Comparisons, rater: np.ndarray, model: OrdinalEmbedding, n_jobs: int | None, rng: np.random.Generator
) -> np.ndarray:
    n_folds = min(int(rater.max()) + 1, 5 if len(answers) < 1_000_000 else 2)
    fold, lead = splitting.deal(rater, n_folds, rng), np.empty(len(answers))
    jobs = [
        (model.settled(int(rng.integers(2**31))).set_params(alpha=model.alpha_, n_init=1), answers[fold != number])
        for number in range(n_folds)
    ]
    for number, fitted in enumerate(run_jobs(OrdinalEmbedding.fit_quietly, jobs, n_jobs)):
        lead[fold == number] = calibration.leads(fitted.embedding_, answers.quadruplets[fold == number])
    return lead
