"""Match OrdinalEmbedding's kernels to the items of a study, and fit under their prior."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from poe.answers.comparisons import Comparisons
from poe.answers.coverage import appearances, number_groups
from poe.answers.questions import number_labels
from poe.answers.series import find_series
from poe.direct.kernel_weights.trial import KernelTrial
from poe.direct.whole_fit import Request, Result, fit_ordinal
from poe.fitting.held_out import N_FOLDS
from poe.fitting.parts import FeatureUse
from poe.fitting.placing.kernel_factors import completed_factors
from poe.fitting.placing.regression import PriorWeights, Regression
from poe.fitting.placing.views import Views, without
from poe.support.checks import listing
from poe_kernels import Kernel


class PriorFit(NamedTuple):
    """The direct solver's result, with a point and a variance for every item."""

    result: Result
    points: np.ndarray
    use: FeatureUse
    kernel_weights: dict[str, float]
    junk: list[str]


def require_features(answers: Comparisons, kernels: Mapping[str, Kernel]) -> None:
    views = Views(kernels)
    if not views.tables:
        raise ValueError(
            "The identity kernel adds nothing to ordinal embedding, whose map is free already. "
            "Leave it out."
        )
    if not views.has_any(answers.items[appearances(answers) > 0]).any():
        raise ValueError(
            f"None of the items has features. The answers name {listing(answers.items, 3)}. "
            "Do the names match?"
        )


def fit_with_features(
    answers: Comparisons, trial: KernelTrial, request: Request, rng: np.random.Generator
) -> PriorFit:
    """The kernels learn only from the items that answers name. Features place any others."""
    counts = appearances(answers)
    is_asked = counts > 0
    asked = np.flatnonzero(is_asked)
    by_use = np.argsort(-counts[asked], kind="stable")
    order = asked[by_use]

    junk = trial.junk_beside(trial.worth_trying)
    kernels = without(trial.kernels, junk)
    fitted = completed_factors(kernels, answers.items[order])
    if trial.worth_trying:
        factors = [factor[np.argsort(by_use)] for factor in fitted.by_kernel.values()]
        groups = number_labels(number_groups(answers)[asked])
        has_many_groups = groups.max() + 1 >= N_FOLDS
        request = replace(request, factors=factors, groups=groups if has_many_groups else None)

    questions = answers.questions.where(answers.questions.naming_only(is_asked))
    questions = questions.renumbered(np.cumsum(is_asked) - 1)
    series = find_series(answers) if is_asked.all() else None
    result = fit_ordinal(questions, len(asked), series, request, rng)

    weights = None
    if prior := result.setting.prior:
        by_kernel = dict(zip(fitted.by_kernel, prior.weights.shares.tolist()))
        weights = PriorWeights(by_kernel, prior.weights.free)

    points = np.empty((len(counts), result.setting.dimension))
    points[asked] = result.fit.points
    regression = Regression(kernels, answers.items[order], points[order], weights, fitted)
    points[~is_asked] = regression.place_stored(answers.items[~is_asked])
    variances = np.full(len(counts), regression.unexplained_share())
    variances[asked] = result.variances

    kernel_weights = dict.fromkeys(trial.kernels, 0.0)
    free_share = 1.0
    placing_prior = regression.prior()
    if placing_prior and (weights or trial.relevant):
        of_features = placing_prior.weights.shares
        shares = of_features.sum(axis=1) / of_features.sum()
        kernel_weights |= dict(zip(fitted.by_kernel, shares.tolist()))
        free_share = placing_prior.weights.free

    is_unproven = result.has_unproven_features or bool(weights and not trial.relevant)
    use = FeatureUse(order, weights, free_share, is_unproven)
    return PriorFit(replace(result, variances=variances), points, use, kernel_weights, junk)
