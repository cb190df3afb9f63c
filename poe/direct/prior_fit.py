"""Match OrdinalEmbedding's kernels to the items of a study, and fit under their prior."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from poe.answers.comparisons import Comparisons
from poe.answers.coverage import appearances, number_groups
from poe.answers.questions import number_labels
from poe.answers.series import find_series
from poe.direct.kernel_weights.trial import NO_KERNEL_HELPS, KernelTrial
from poe.direct.whole_fit import Request, Result, fit_ordinal
from poe.fitting.held_out import N_FOLDS
from poe.fitting.placing.regression import Regression, fit_views
from poe.fitting.placing.views import Views, without
from poe.support.checks import counted, listing
from poe_kernels import Kernel


def require_features(answers: Comparisons, kernels: Mapping[str, Kernel]) -> None:
    if not Views(kernels).tables:
        raise ValueError(
            "The identity kernel adds nothing to ordinal embedding, whose map is free already. Leave it out."
        )
    if not Views(kernels).has_any(answers.items[appearances(answers) > 0]).any():
        raise ValueError(
            f"None of the items has features. The answers name {listing(answers.items, 3)}. Do the names match?"
        )


def fit_with_features(
    answers: Comparisons, trial: KernelTrial, request: Request, rng: np.random.Generator
) -> tuple[Result, np.ndarray, dict[str, Any]]:
    """The fit, a place for every item, and what OrdinalEmbedding saves about the features.

    The kernels learn only from the items that answers name. Any other item is then placed by its features.
    """
    named = appearances(answers)
    asked, place = np.flatnonzero(named > 0), np.cumsum(named > 0) - 1
    kernels = without(trial.kernels, trial.junk_beside(trial.worth_trying))
    by_use = np.argsort(-named[asked], kind="stable")
    order, questions = (
        asked[by_use],
        answers.questions.where(answers.questions.naming_only(named > 0)),
    )
    fitted = fit_views(kernels, answers.items[order])
    if trial.worth_trying:
        views = [view[np.argsort(by_use)] for view in fitted.views.values()]
        groups = number_labels(number_groups(answers)[asked])
        request = replace(
            request, views=views, groups=groups if groups.max() + 1 >= N_FOLDS else None
        )
    series = find_series(answers) if len(asked) == len(named) else None
    result = fit_ordinal(questions.renumbered(place), len(asked), series, request, rng)

    prior, points = result.setting.prior, np.empty((len(named), result.setting.dimension))
    weights = (
        (dict(zip(fitted.views, prior.weights.views.tolist())), prior.weights.free)
        if prior
        else None
    )
    points[asked] = result.fit.points
    regression = Regression(kernels, answers.items[order], points[order], weights, fitted)
    points[named == 0] = regression.place_stored(answers.items[named == 0])
    prior = regression.prior()
    shares, free = dict.fromkeys(trial.kernels, 0.0), 1.0
    if prior and (weights or trial.relevant):
        of_views = prior.weights.views.sum(axis=1) / prior.weights.views.sum()
        shares |= dict(zip(fitted.views, of_views.tolist()))
        free = prior.weights.free
    variances = np.full(len(named), regression.unexplained_share())
    variances[asked] = result.variances
    is_unproven = result.has_unproven_features or bool(weights and not trial.relevant)
    saved = {
        "order": order,
        "prior": weights,
        "shares": shares,
        "free": free,
        "unproven": is_unproven,
    }
    return replace(result, variances=variances), points, saved


def feature_warnings(
    answers: Comparisons, kernels: Mapping[str, Kernel], useless: bool, unproven: bool
) -> list[str]:
    """What a user should be warned of."""
    messages, bare = [], ~Views(kernels).has_any(answers.items)
    asked = appearances(answers) > 0
    if (alone := answers.items[bare & asked]).size:
        messages.append(
            f"There are no features for {counted(alone, 'item')}, which answers alone place: {listing(alone)}."
        )
    if (lost := answers.items[bare & ~asked]).size:
        messages.append(
            f"No answer or feature names {counted(lost, 'item')}, whose place means nothing: {listing(lost)}."
        )
    if useless:
        messages.append(
            f"{NO_KERNEL_HELPS} The features say next to nothing about the answers, so the map does not use them, and "
            "they cannot place new items."
        )
    if unproven:
        messages.append(
            "The features help so little on held-out answers that they may say next to nothing. The map gives them "
            "less weight for that. Do not trust their weights or the places of new items until there are more answers."
        )
    return messages
