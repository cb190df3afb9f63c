"""Raters, axes, properties and scales in words, as the command prints them and the report shows them."""

from typing import Any

import numpy as np
import pandas as pd

from poe.direct.raters import HIGH_LAPSE
from poe.sparse.fit import REPRODUCED
from poe.study.meanings import Meanings
from poe.support.checks import counted, listing

_FOLLOWED, _POOR_FIT = 0.1, 0.05


def sentences(meanings: Meanings) -> dict[str, str]:
    """By topic."""
    said: dict[str, Any] = {
        "scale": (of_scale, meanings.model),
        "axes": (of_axes, meanings.model),
        "diagonal": (of_diagonal, meanings.model),
        "raters": (of_raters, meanings.model),
        "groups": (str, meanings.groups),
        "properties": (of_properties, meanings.explained),
    }
    return {
        topic: say(subject) for topic, (say, subject) in said.items() if topic in meanings.topics
    }


def of_diagonal(model: Any) -> str:
    """For an MKPOE with diagonal weights."""
    weights = model.diagonal_weights_
    carriers = [
        f"{name} rests on {counted(used, 'item')}, most on {listing(used.nlargest(3).index, 3)}"
        for name, own in weights.items()
        if len(used := own[own > 0])
    ]
    return (
        "; ".join(
            [f"{(weights > 0).sum().sum():,} of {weights.size:,} weights are not zero", *carriers]
        )
        + "."
    )


def of_raters(model: Any) -> str:
    """For a model with raters' weights."""
    table = model.rater_validation_
    if table.empty:
        return (
            "There are too few answers to tell whether raters differ, so all have the group's view."
        )
    shared, own = table.loc["shared"], table.loc["weights"]
    figures = (
        f"{own.question_accuracy:.1%} of held-out answers, against {shared.question_accuracy:.1%} for one shared view "
        f"({100 * own.gain:+.1f} points, standard error {100 * own.gain_standard_error:.1f}; log loss "
        f"{own.question_log_loss:.3f} against {shared.question_log_loss:.3f})"
    )
    if not model.with_raters_:
        return (
            "The raters do not clearly differ, so all have the group's view. With weights on the axes and a rate of "
            f"guessing for each rater, the map predicted {figures}."
        )
    lapses, high = model.rater_lapse_, with_high_lapses(model)
    if model.rater_weights_.ne(1).any(axis=None):
        lead = "The raters differ in what they attend to. A rater's weights say how much each axis counts for them."
        own_view = "weights and lapses"
    else:
        lead, own_view = (
            "The raters see the items alike, but differ in how often they guess.",
            "lapses",
        )
    who = f" It is over {HIGH_LAPSE:.0%} for {counted(high, 'rater')}, who guessed or used something that the map lacks"
    return (
        f"{lead} A rater's lapse rate is the share of their answers that the map treats as guesses. With their own "
        f"{own_view}, the {len(lapses):,} raters' views predict {figures}. The median lapse rate is "
        f"{lapses.median():.0%}." + f"{who}: {listing(high, 10)}." * bool(len(high))
    )


def with_high_lapses(model: Any) -> pd.Index:
    """The raters, the highest first."""
    lapses = model.rater_lapse_.sort_values(ascending=False)
    return lapses.index[lapses > HIGH_LAPSE]


def of_axes(model: Any) -> str:
    """For a SparseEmbedding."""
    axes, how = (
        model.embedding_,
        "their dot product" if model.similarity_ == "dot" else "their distance",
    )
    return (
        f"Items are alike by {how} on the non-negative axes. "
        f"{np.mean(axes < 0.1 * axes.max(axis=0)):.0%} of the values are under a tenth of their axis's largest. "
        f"Between two halves of the answers, {np.sum(model.reproducibility_ >= REPRODUCED)} of the axes are reproduced "
        f"with a correlation of {REPRODUCED} or more."
    )


def top_items_in_lines(model: Any) -> list[str]:
    return [
        f"  {axis} (r = {model.reproducibility_[axis]:.2f}): {listing(names.dropna().tolist(), 6)}"
        for axis, names in model.top_items(6).items()
    ]


def of_properties(explained: pd.DataFrame) -> str:
    """For the result of explain_axes."""
    followed = explained["r2"][explained["r2"] >= _FOLLOWED]
    if followed.empty:
        return f"The map follows none of the properties: every cross-validated R² is under {_FOLLOWED}."
    best = ", ".join(f"{name!r} {r2:.2f}" for name, r2 in followed[:8].items())
    return f"Cross-validated R² is at least {_FOLLOWED} for {len(followed):,} of {len(explained):,} properties: {best}."


def of_scale(model: Any) -> str:
    """For a DifferenceScale."""
    if np.isnan(model.sigma_):
        return "The scale does not rise from the first level to the last, so it has no sigma. Check the responses."
    if model.is_separated_:
        return (
            "The answers are perfectly consistent over at least part of the scale, so maximum likelihood has no "
            "finite solution. A prior keeps the scale finite, and its length and sigma cannot be estimated."
        )
    low, high = model.sigma_interval_
    interval = (
        "" if np.isnan(low) else f" ({100 * model.confidence:g}% interval {low:.3f} to {high:.3f})"
    )
    text = (
        f"The scale runs from 0 to {model.scale_.iloc[-1]:.3f}. On a scale from 0 to 1, sigma is "
        f"{model.sigma_:.3f}{interval}. The log likelihood is {model.log_likelihood_:.3f}."
    )
    if np.isnan(model.fit_p_value_):
        return text
    verdict = "there is no evidence against one scale"
    if model.fit_p_value_ < _POOR_FIT:
        verdict = "the differences do not quite add up along one scale, so the intervals may be too narrow"
    return f"{text} In the test of fit, p = {model.fit_p_value_:.2g}: {verdict}."
