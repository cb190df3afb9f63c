"""Choose between a map from features alone and one that the answers may correct."""

import logging
from typing import Any, NamedTuple

import numpy as np

from poe.answers.comparisons import Comparisons
from poe.answers.coverage import appearances
from poe.fitting.accessors import fit_without_warnings, folds_for, recipe_of, usable
from poe.fitting.held_out import NO_WORSE
from poe.support.checks import TooLargeError

log = logging.getLogger(__name__)
_LEAST_LEAD = 0.01  # In accuracy by row. A smaller one is not worth the proof that MK-POE gives.
_FEWEST_ROWS_EACH = 1  # With fewer for each item, answers cannot correct what its features say.


class MethodChoice(NamedTuple):
    """The fitted model that was taken, and a sentence that says why."""

    model: Any
    reason: str


def choose_method(
    mkpoe: Any, direct: Any, answers: Comparisons, seed: int, n_jobs: int | None
) -> MethodChoice:
    """Fit both, and take MK-POE unless the direct solver with features predicts held-out answers clearly better."""
    fit_without_warnings(mkpoe, answers)
    if (
        answers.are_labels
    ):  # The other rows imply any that is held out, so a free map would always win.
        return MethodChoice(mkpoe, "Took MK-POE, as labels alone do not say how their classes lie.")
    shared = usable(mkpoe, answers)
    folds = folds_for(recipe_of(mkpoe), shared, seed)
    if folds is None or len(shared) < _FEWEST_ROWS_EACH * np.count_nonzero(appearances(shared)):
        return MethodChoice(
            mkpoe, "Took MK-POE, as the items have too few answers to correct their features."
        )
    log.info("Fitting the direct solver with the features, to choose a method")
    try:
        fit_without_warnings(direct, answers)
    except TooLargeError:
        return MethodChoice(
            mkpoe, "Took MK-POE, as the study is too large for the direct solver with features."
        )
    of_mkpoe, of_direct = (folds.test(recipe_of(model), seed, n_jobs) for model in (mkpoe, direct))
    lead, error = of_direct.lead_over(of_mkpoe, by_row=True)
    accuracies = [f"{scores.row_accuracy()[0]:.1%}" for scores in (of_mkpoe, of_direct)]
    figures = (
        "On held-out comparisons, MK-POE gets {} and the direct solver with features {}.".format(
            *accuracies
        )
    )
    if lead > max(_LEAST_LEAD, NO_WORSE * error):
        return MethodChoice(
            direct, f"Took the direct solver with features, which is clearly better. {figures}"
        )
    return MethodChoice(
        mkpoe, f"Took MK-POE, as the direct solver is not clearly better. {figures}"
    )
