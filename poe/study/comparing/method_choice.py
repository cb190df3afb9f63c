"""Choose between a map from features alone and one that the answers may correct."""

import logging
from typing import NamedTuple

import numpy as np

from poe.answers.comparisons import Comparisons
from poe.answers.coverage import appearances
from poe.fitting.estimator import Estimator, fit_of, model_of
from poe.fitting.fit import Fit
from poe.fitting.held_out import NO_WORSE
from poe.support.checks import TooLargeError

log = logging.getLogger(__name__)

_LEAST_LEAD = 0.01  # In accuracy by row. A smaller one is not worth the proof that MK-POE gives.
_FEWEST_ROWS_EACH = 1  # With fewer for each item, answers cannot correct what its features say.


class MethodChoice(NamedTuple):
    """The model that was taken, and a sentence that says why. Its fit has no notices yet."""

    model: Estimator
    reason: str

    @property
    def fit(self) -> Fit:
        return fit_of(self.model)


def choose_method(
    mkpoe: Estimator, direct: Estimator, answers: Comparisons, seed: int, n_jobs: int | None
) -> MethodChoice:
    """Take MK-POE, unless the direct solver with features predicts held-out answers clearly better.

    Neither estimator is changed.
    """
    mkpoe_fit = mkpoe.find_fit(answers)

    def mkpoe_as(reason: str) -> MethodChoice:
        return MethodChoice(model_of(mkpoe_fit), f"We took MK-POE, as {reason}")

    # Among labels, the other rows imply any that is held out, so a free map would always win.
    if answers.are_labels:
        return mkpoe_as("labels alone do not say how their classes lie.")

    shared = mkpoe_fit.usable(answers)
    folds = mkpoe_fit.recipe().folds(shared, seed)
    n_items = np.count_nonzero(appearances(shared))
    if folds is None or len(shared) < _FEWEST_ROWS_EACH * n_items:
        return mkpoe_as("the items have too few answers to correct their features.")

    log.info("Fitting the direct solver with the features, to choose a method")
    try:
        direct_fit = direct.find_fit(answers)
    except TooLargeError:
        return mkpoe_as("the study is too large for the direct solver with features.")

    mkpoe_scores = folds.test(mkpoe_fit.recipe(), seed, n_jobs)
    direct_scores = folds.test(direct_fit.recipe(), seed, n_jobs)
    figures = (
        f"On held-out comparisons, MK-POE gets {mkpoe_scores.row_accuracy().mean:.1%} "
        f"and the direct solver with features {direct_scores.row_accuracy().mean:.1%}."
    )
    lead, error = direct_scores.lead_over(mkpoe_scores, by_row=True)
    if lead > max(_LEAST_LEAD, NO_WORSE * error):
        reason = f"We took the direct solver with features, which is clearly better. {figures}"
        return MethodChoice(model_of(direct_fit), reason)
    return mkpoe_as(f"the direct solver is not clearly better. {figures}")
