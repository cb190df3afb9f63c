"""Raters, axes, properties and scales in words, for the terminal and the page."""

import numpy as np
import pandas as pd

from poe.direct.raters import HIGH_LAPSE
from poe.fitting.estimator import Estimator, fit_of
from poe.fitting.fit import Fit
from poe.fitting.parts import RaterFit, SparseAxes
from poe.sparse.fit import REPRODUCED
from poe.study.meanings import Meanings, names_by_axis
from poe.support.checks import counted, listing

_FOLLOWED = 0.1  # The cross-validated R² from which a map follows a property.
POOR_FIT = 0.05  # The p-value below which a difference scale fails its test of fit.
_TOP_ITEMS_IN_TERMINAL = 6


def sentences(meanings: Meanings) -> dict[str, str]:
    """By topic."""
    fit = meanings.fit
    by_topic = {}
    if fit.scale:
        by_topic["scale"] = of_scale(fit)
    if fit.axes:
        by_topic["axes"] = _of_axes(fit.points, fit.axes)
    if fit.diagonal_weights is not None:
        by_topic["diagonal"] = _of_diagonal(fit.diagonal_weights)
    if fit.raters:
        by_topic["raters"] = _of_raters(fit.raters)
    if meanings.groups:
        by_topic["groups"] = str(meanings.groups)
    if meanings.explained is not None:
        by_topic["properties"] = of_properties(meanings.explained)
    return by_topic


def in_brief(meanings: Meanings) -> dict[str, str]:
    """The same, with no accuracy beside the verdict's."""
    by_topic = sentences(meanings)
    if meanings.fit.raters:
        by_topic["raters"] = _of_raters_in_brief(meanings.fit.raters)
    return by_topic


def _of_diagonal(weights: pd.DataFrame) -> str:
    """``weights`` is by item and kernel."""
    clauses = [f"{(weights > 0).sum().sum():,} of {weights.size:,} weights are not zero"]
    for kernel, by_item in weights.items():
        carriers = by_item[by_item > 0]
        if len(carriers):
            heaviest = listing(carriers.nlargest(3).index, 3)
            clauses.append(f"{kernel} rests on {counted(carriers, 'item')}, most on {heaviest}")
    return "; ".join(clauses) + "."


def _how_raters_differ(raters: RaterFit) -> str:
    if raters.validation.empty:
        return (
            "There are too few answers to tell whether raters differ, so all have the group's view."
        )
    if not raters.is_used:
        return "The raters do not clearly differ, so all have the group's view."
    if weigh_axes(raters):
        return "The raters differ in what they attend to."
    return "The raters see the items alike, but differ in how often they guess."


def _of_raters_in_brief(raters: RaterFit) -> str:
    text = _how_raters_differ(raters)
    guessers = with_high_lapses(raters)
    if raters.is_used and len(guessers):
        text += (
            f" Over {HIGH_LAPSE:.0%} of the answers of {listing(guessers, 3)} look like guesses."
        )
    return text


def _of_raters(raters: RaterFit) -> str:
    lead = _how_raters_differ(raters)
    table = raters.validation
    if table.empty:
        return lead
    shared = table.loc["shared"]
    weighted = table.loc["weights"]
    figures = (
        f"{weighted.question_accuracy:.1%} of held-out answers, against "
        f"{shared.question_accuracy:.1%} for one shared view ({100 * weighted.gain:+.1f} points, "
        f"standard error {100 * weighted.gain_standard_error:.1f}; log loss "
        f"{weighted.question_log_loss:.3f} against {shared.question_log_loss:.3f})"
    )
    if not raters.is_used:
        return (
            f"{lead} With weights on the axes and a rate of guessing for each rater, the map "
            f"predicted {figures}."
        )
    parameters = "lapses"
    if weigh_axes(raters):
        lead += " A rater's weights say how much each axis counts for them."
        parameters = "weights and lapses"
    lapses = raters.lapse_table
    text = (
        f"{lead} A rater's lapse rate is the share of their answers that the map treats as "
        f"guesses. With their own {parameters}, the {len(lapses):,} raters' views predict "
        f"{figures}. The median lapse rate is {lapses.median():.0%}."
    )
    guessers = with_high_lapses(raters)
    if len(guessers):
        text += (
            f" It is over {HIGH_LAPSE:.0%} for {counted(guessers, 'rater')}, who guessed or used "
            f"something that the map lacks: {listing(guessers, 10)}."
        )
    return text


def weigh_axes(raters: RaterFit) -> bool:
    """Whether they have weights of their own, and not only lapses."""
    return bool(np.any(raters.weights != 1))


def with_high_lapses(raters: RaterFit) -> pd.Index:
    """The raters, the highest first."""
    lapses = raters.lapse_table.sort_values(ascending=False)
    return lapses.index[lapses > HIGH_LAPSE]


def _of_axes(points: np.ndarray, axes: SparseAxes) -> str:
    similarity = "their dot product" if axes.similarity == "dot" else "their distance"
    share_near_zero = np.mean(points < 0.1 * points.max(axis=0))
    n_reproduced = np.sum(axes.reproducibility >= REPRODUCED)
    return (
        f"Items are alike by {similarity} on the non-negative axes. {share_near_zero:.0%} of the "
        "values are under a tenth of their axis's largest. Between two halves of the answers, "
        f"{n_reproduced} of the axes are reproduced with a correlation of {REPRODUCED} or more."
    )


def top_items_in_lines(fit: Fit, axes: SparseAxes) -> list[str]:
    reproducibility = axes.reproducibility
    return [
        f"  {axis} (r = {reproducibility[axis]:.2f}): {listing(names, _TOP_ITEMS_IN_TERMINAL)}"
        for axis, names in names_by_axis(fit, _TOP_ITEMS_IN_TERMINAL).items()
    ]


def of_properties(explained: pd.DataFrame) -> str:
    """For the result of explain_axes."""
    followed = explained["r2"][explained["r2"] >= _FOLLOWED]
    if followed.empty:
        return (
            "The map follows none of the properties: "
            f"every cross-validated R² is under {_FOLLOWED}."
        )
    best = ", ".join(f"{name!r} {r2:.2f}" for name, r2 in followed[:8].items())
    return (
        f"Cross-validated R² is at least {_FOLLOWED} for {len(followed):,} of "
        f"{len(explained):,} properties: {best}."
    )


def of_scale(model: Estimator | Fit) -> str:
    """For a difference scale."""
    scale = fit_of(model).scale
    assert scale is not None
    if np.isnan(scale.sigma):
        return (
            "The scale does not rise from the first level to the last, so it has no sigma. "
            "Check the responses."
        )
    if scale.is_separated:
        return (
            "The answers are perfectly consistent over at least part of the scale, so maximum "
            "likelihood has no finite solution. A prior keeps the scale finite, and its length and "
            "sigma cannot be estimated."
        )
    low, high = scale.sigma_interval
    interval = ""
    if not np.isnan(low):
        interval = f" ({100 * scale.confidence:g}% interval {low:.3f} to {high:.3f})"
    text = (
        f"The scale runs from 0 to {scale.heights[-1]:.3f}. On a scale from 0 to 1, sigma is "
        f"{scale.sigma:.3f}{interval}. The log likelihood is {scale.log_likelihood:.3f}."
    )
    if np.isnan(scale.fit_p_value):
        return text
    outcome = "there is no evidence against one scale"
    if scale.fit_p_value < POOR_FIT:
        outcome = (
            "the differences do not quite add up along one scale, so the intervals may be too "
            "narrow"
        )
    return f"{text} In the test of fit, p = {scale.fit_p_value:.2g}: {outcome}."
