"""Charts about a fit: its spectrum, distances, dimension, learning curve and kernels."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter
from scipy.cluster import hierarchy
from scipy.spatial import distance

from poe.direct.estimator import OrdinalEmbedding
from poe.fitting.accessors import map_of, variance_shares_of
from poe.fitting.estimator import Estimator, coordinates_of
from poe.report.plots.canvas import ACCENT, FAINT, INK, name_ticks, prepared
from poe.sdp.mkpoe import MKPOE
from poe.study.methods import method_of
from poe.study.trust.ceiling import NoiseCeiling

_MOST_AXES, _MOST_ITEMS, _MOST_NAMED = 32, 400, 70


def plot_spectrum(model: Estimator | pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw a bar for each axis's share of the variance, for up to 32 axes.

    Parameters
    ----------
    model : a fitted estimator, or coordinates by item
        For an estimator, the shares are of the whole solution, which may have more axes than were kept.
    ax : Axes, optional
        Where to draw. By default, a new figure is made.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import poe
    >>> model = poe.POE().fit([("cat", "dog", "car")])
    >>> ax = poe.plot_spectrum(model)
    >>> plt.close()
    """
    variance = variance_shares_of(model)
    shares = variance[:_MOST_AXES]
    ax = prepared(ax)
    ax.bar(np.arange(len(shares)) + 1, shares, color=INK)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(
        xlabel="Axis"
        if len(variance) <= _MOST_AXES
        else f"The first {_MOST_AXES} of {len(variance):,} axes",
        ylabel="Share of the variance",
        xlim=(0.4, len(shares) + 0.6),
    )
    return ax


def plot_distances(model: Estimator | pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw a heat map of the distances between items, with similar items side by side.

    Parameters
    ----------
    model : a fitted estimator, or coordinates by item
        If it has more than 400 items, an even sample of them is shown.
    ax : Axes, optional
        Where to draw. By default, a new figure is made.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import poe
    >>> model = poe.POE().fit([("cat", "dog", "car")])
    >>> ax = poe.plot_distances(model)
    >>> plt.close()
    """
    whole = coordinates_of(model)
    frame = whole.iloc[some := np.unique(np.linspace(0, len(whole) - 1, _MOST_ITEMS).astype(int))]
    square = (
        map_of(model).distances(some, some)
        if isinstance(model, Estimator)
        else distance.cdist(frame, frame)
    )
    distances = distance.squareform(np.nan_to_num(square, nan=2 * np.nanmax(square)), checks=False)
    order = hierarchy.leaves_list(hierarchy.linkage(distances, "average", optimal_ordering=True))
    square = (square * (1 - np.eye(len(square))))[np.ix_(order, order)]
    ax = prepared(ax, (7, 6))
    least = min(distances.min(), np.nanmax(square))
    # Held square, the image defeats the layout, which then cuts off long names.
    image = ax.imshow(square, cmap="viridis_r", interpolation="nearest", vmin=least, aspect="auto")
    ax.figure.colorbar(image, ax=ax, label="Distance", shrink=0.8)
    shown = np.arange(0, len(frame), len(frame) // 25 + 1)
    name_ticks(ax.yaxis, frame.index[order[shown]], shown, size=7)
    count = f"{len(frame):,}" if len(frame) == len(whole) else f"{len(frame):,} of {len(whole):,}"
    ax.set(xticks=[], xlabel=f"{count} items, in the same order on both sides")
    if np.isnan(square).any():
        ax.set_title("White: no answer links the two items", loc="right", size="small")
    return ax


def plot_dimensions(
    model: OrdinalEmbedding,
    ax: Axes | None = None,
    *,
    ceiling: NoiseCeiling | float | None = None,
    log_loss: bool = False,
) -> Axes:
    """Plot held-out accuracy by row against the dimension, with bars of one standard error.

    The dimensions that the answers cannot tell apart are shaded.

    Parameters
    ----------
    model : a fitted OrdinalEmbedding
        It must have had enough answers to hold some out. With a fixed dimension, the plot has one point.
    ax : Axes, optional
        Where to draw. By default, a new figure is made.
    ceiling : NoiseCeiling or float, optional
        The noise ceiling for accuracy by row, such as an audit's ``noise_ceiling``.
    log_loss : bool
        Plot the log loss instead, which is what the dimension is chosen by.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import poe
    >>> answers = poe.datasets.simulate_answers(range(8), 400, noise=0.5, random_state=0)
    >>> model = poe.OrdinalEmbedding(1, random_state=0).fit(answers)
    >>> ax = poe.plot_dimensions(model, ceiling=0.95)
    >>> plt.close()
    """
    if not method_of(model).is_direct or model.validation_.empty:
        raise ValueError(
            "This needs an OrdinalEmbedding that was fitted on enough answers to hold some out."
        )
    curve, ax = model.validation_, prepared(ax)
    places = np.arange(len(curve))
    values, chosen = (
        curve["question_log_loss" if log_loss else "accuracy"],
        curve.index == model.n_components_,
    )
    ax.errorbar(
        places,
        values,
        None if log_loss else curve["standard_error"],
        fmt="o-",
        color=INK,
        capsize=2,
    )
    ax.plot(places[chosen], values[chosen], "o", ms=13, mfc="none", mec=ACCENT, label="Chosen")
    if model.dimension_range_ and len(set(model.dimension_range_)) > 1:
        first, last = curve.index.get_indexer(list(model.dimension_range_))
        ax.axvspan(
            first - 0.4, last + 0.4, color="#d98c00", alpha=0.12, lw=0, label="Cannot be told apart"
        )
    if log_loss:
        ax.invert_yaxis()
    else:
        _draw_ceiling(ax, ceiling)
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xticks(places, map(str, curve.index))
    ax.set(
        xlabel="Dimension",
        ylabel="Held-out log loss (up is better)" if log_loss else "Held-out accuracy, by row",
    )
    _legend_above(ax)
    return ax


def plot_learning_curve(
    curve: pd.DataFrame, ax: Axes | None = None, *, ceiling: NoiseCeiling | float | None = None
) -> Axes:
    """Held-out accuracy against the number of answers, and its forecast, with 95% intervals.

    Parameters
    ----------
    curve : the result of :func:`poe.learning_curve`
    ax : Axes, optional
    ceiling : NoiseCeiling or float, optional
        For whole questions.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import poe
    >>> answers = poe.datasets.simulate_answers(range(8), 400, noise=0.5, random_state=0)
    >>> ax = poe.plot_learning_curve(poe.learning_curve(poe.OrdinalEmbedding(1), answers))
    >>> plt.close()
    """
    ax, measured, ahead = prepared(ax), curve[~curve["forecast"]], curve[curve["forecast"]]
    errors = [measured["accuracy"] - measured["low"], measured["high"] - measured["accuracy"]]
    ax.errorbar(
        measured["n_questions"],
        measured["accuracy"],
        errors,
        fmt="o-",
        color=INK,
        capsize=2,
        label="Measured",
    )
    if len(ahead):
        ax.plot(ahead["n_questions"], ahead["accuracy"], "--", color=INK, label="Forecast")
        ax.fill_between(
            ahead["n_questions"], ahead["low"], ahead["high"], color=INK, alpha=0.15, lw=0
        )
        ax.axvline(ahead["n_questions"].iloc[0], color=ACCENT, lw=1, label="This study")
    _draw_ceiling(ax, ceiling)
    ax.set(xscale="log", xlabel="Answers", ylabel="Held-out accuracy, by question")
    ticks = [
        *measured["n_questions"][:3],
        *(ahead["n_questions"].iloc[::2] if len(ahead) else measured["n_questions"][-1:]),
    ]
    ax.set_xticks(ticks, [f"{count:,}" for count in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    _legend_above(ax)
    return ax


def _legend_above(ax: Axes) -> None:
    ax.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=2, fontsize=9)


def _draw_ceiling(ax: Axes, ceiling: NoiseCeiling | float | None) -> None:
    if isinstance(ceiling, NoiseCeiling):
        ax.axhspan(ceiling.low, ceiling.high, color=FAINT, alpha=0.15, lw=0)
        ax.axhline(
            ceiling.estimate,
            color=FAINT,
            ls="--",
            label=f"Noise ceiling, with its {ceiling.level:.0%} interval",
        )
    elif ceiling is not None:
        ax.axhline(ceiling, color=FAINT, ls="--", label="Noise ceiling")


def plot_kernel_weights(model: Any, ax: Axes | None = None) -> Axes:
    """Draw a bar for each kernel's weight, with its interval if there is one.

    Parameters
    ----------
    model : the result of :func:`poe.kernel_importance`, or a model that was fitted with kernels
        A model has no intervals. Its axis says so where its weights are shares of variance.
    ax : Axes, optional
        Where to draw. By default, a new figure is made.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import poe
    >>> sizes = poe.Kernel([[1.0], [2.0], [4.0]], kind="linear", items=["ant", "bee", "cat"])
    >>> ax = poe.plot_kernel_weights(poe.MKPOE({"size": sizes}, beta=10.0).fit([("ant", "bee", "cat")]))
    >>> plt.close()
    """
    has_intervals = isinstance(model, pd.DataFrame)
    table = model if has_intervals else pd.DataFrame({"weight": model.kernel_weights_})
    table = table[::-1].sort_values("weight", kind="stable")
    weights, places = table["weight"], np.arange(len(table))
    ax = prepared(ax, (6, 1.2 + 0.4 * len(table)))
    ax.barh(places, weights, color=FAINT if has_intervals else INK)
    ends = table["high"].fillna(weights) if has_intervals else weights
    if has_intervals:
        is_open = table["low"] < table["high"]
        reach = np.array([weights - table["low"], table["high"] - weights])[:, is_open]
        ax.errorbar(weights[is_open], places[is_open], xerr=reach, fmt="none", color=INK, capsize=3)
    for place, weight, end in zip(places, weights, ends):
        ax.annotate(f"{weight:.0%}", (end, place), (4, 0), textcoords="offset points", va="center")
    name_ticks(ax.yaxis, table.index)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    title = (
        "Weight, with its 95% interval over items" if has_intervals else _title_of_weights(model)
    )
    ax.set(xlabel=title, xlim=(0, 1.12), xticks=np.linspace(0, 1, 5))
    return ax


def _title_of_weights(model: Any) -> str:
    if method_of(model).is_direct:
        return "Share of the variance that the prior puts down to features"
    is_separate = getattr(model, "combine_", "sum") == "separate"
    return "Share of the map's variance" if is_separate else "Weight, judged on left-out items"


def plot_diagonal_weights(model: MKPOE, ax: Axes | None = None) -> Axes:
    """Draw which items carry which kernel: a row for each kernel, and a column for each item that has any weight.

    Parameters
    ----------
    model : MKPOE
        Fitted with ``diagonal=True``. Of more than 70 such items, those with the largest weights are drawn.
    ax : Axes, optional
        Where to draw. By default, a new figure is made.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import poe
    >>> sizes = poe.Kernel([[1.0], [2.0], [4.0], [9.0]], items=["ant", "bee", "cat", "elk"])
    >>> model = poe.MKPOE({"size": sizes}, diagonal=True, beta=10.0).fit([("ant", "bee", "cat"), ("bee", "ant", "elk")])
    >>> ax = poe.plot_diagonal_weights(model)
    >>> plt.close()
    """
    if not hasattr(model, "diagonal_weights_"):
        raise ValueError(
            "This needs an MKPOE that was fitted with diagonal=True. If it was, fit it again."
        )
    weights = model.diagonal_weights_
    largest = weights.max(axis=1).to_numpy()
    n_used = np.count_nonzero(largest)
    shown = weights.iloc[
        np.sort(np.argsort(-largest, kind="stable")[: np.clip(n_used, 1, _MOST_NAMED)])
    ]
    ax = prepared(ax, (10, 2.4 + 0.35 * weights.shape[1]))
    colours = colormaps["viridis_r"].with_extremes(bad="#f1f3f5")
    mesh = ax.pcolormesh(
        shown.where(shown > 0).T, cmap=colours, vmin=0, vmax=largest.max() or 1, ec="white", lw=0.5
    )
    ax.figure.colorbar(mesh, ax=ax, label="Weight", aspect=8, pad=0.01)
    name_ticks(ax.xaxis, shown.index, np.arange(len(shown)) + 0.5, size=7, rotation=90)
    name_ticks(ax.yaxis, weights.columns, np.arange(weights.shape[1]) + 0.5)
    which = f" The {len(shown)} with the largest are shown." if len(shown) < n_used else ""
    ax.set_title(
        f"{n_used:,} of {len(weights):,} items have a weight.{which} Grey is zero.",
        size=10,
        loc="left",
    )
    ax.invert_yaxis()
    return ax
