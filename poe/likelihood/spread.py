"""A quick look at the posterior: how widely the items spread, and how uncertain each one is."""

from typing import NamedTuple

import numpy as np

from poe.likelihood.losses.row_losses import ROW_LOSSES
from poe.likelihood.objective import USUAL_INFORMATION, Objective

_MOST_PAIRS = 2_000_000  # Past this, working out each one's information would slow a fit.
_ENOUGH_TO_RESAMPLE = 10
_LEAST_AXIS = 1e-3  # As a share of the variance of the longest.


class Spread(NamedTuple):
    """The variances of a fitted map.

    Attributes
    ----------
    axis_variances : (dimension,)
        Of the true places on each axis.
    prior_variances : (dimension,)
        The prior's on each axis: of an item's place or, under the penalty on the asked pairs, of
        its place among those that it was asked with. The penalty would give others, but it was
        tuned to predict, and with many answers nearly any penalty predicts as well.
    item_variances : (n,)
        Each item's posterior variance as a share of the map's, if it is the same in all directions.
    left : (n,)
        The share of each item's prior variance that its answers leave.
    """

    axis_variances: np.ndarray
    prior_variances: np.ndarray
    item_variances: np.ndarray
    left: np.ndarray


def spread_of(objective: Objective, points: np.ndarray) -> Spread:
    """Estimate the variances, from the points that minimise an objective.

    A penalty shrinks the variance v of an axis to v^2 I / (1 + v I), if answers give the
    information I about each coordinate. That is solved for v here, with the I of a usual item.
    Seldom-asked items count for less.
    """
    observations = objective.observations
    load = objective.observations.load
    space = objective.space
    if observations.loss in ROW_LOSSES or observations.n_pairs > _MOST_PAIRS:
        information = USUAL_INFORMATION * load / (objective.dimension * observations.unit)
    else:
        evidence = objective.evidence(points.astype(np.float32))
        information = evidence.information / objective.dimension
    weights = load / (load + np.median(load[load > 0]))
    usual_information = np.exp(np.average(np.log(information + 1e-9), weights=weights))

    of_map = np.average(points**2, axis=0, weights=weights)
    penalised = space.asked.stretch(points) if space.asked else of_map
    of_prior = (penalised + np.sqrt(penalised**2 + 4 * penalised / usual_information)) / 2
    if space.alpha:  # The penalty cannot have hidden more than it allows.
        allowed = np.maximum(penalised, 0.5 * observations.unit / space.alpha)
        of_prior = np.minimum(of_prior, allowed)
    of_prior = np.maximum(of_prior, _LEAST_AXIS * of_prior.max() + 1e-12)
    of_axes = of_prior + np.maximum(of_map - penalised, 0)
    of_items = 1 / (space.inverse_diagonal() + information * of_prior.mean())
    return Spread(
        axis_variances=of_axes,
        prior_variances=of_prior,
        item_variances=of_items * of_prior.mean() / of_axes.mean(),
        left=of_items * space.inverse_diagonal(),
    )


def beyond_curvature(left: np.ndarray, dimension: int) -> np.ndarray:
    """A factor for an item's variance, from the share of the prior's that its answers leave.

    Laplace's approximation is right for an item with no answers or with many. A few answers fence
    an item in on some sides only, which a curvature does not show, so there the variance is raised
    by up to a half. On a line every fence is a wall, and it is raised by three times as much.
    """
    return 1 + (6 if dimension == 1 else 2) * left * (1 - left)


def unseen_by_resampling(
    objective: Objective, points: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A draw of the part of each item's variance that refits on resampled answers do not show.

    That is all of it until the answers say about ten times as much as the prior, and then less and
    less. Centring the penalty on a draw from the prior would do the same for such an item. But
    where most items are like that, it scatters them so that the well-placed ones rearrange too.
    """
    spread = spread_of(objective, points)
    seen = (1 - spread.left) ** _ENOUGH_TO_RESAMPLE
    unseen = (1 - seen) * beyond_curvature(spread.left, points.shape[1])
    of_items = unseen * spread.left / objective.space.inverse_diagonal()
    return np.sqrt(np.outer(of_items, spread.prior_variances)) * rng.standard_normal(points.shape)
