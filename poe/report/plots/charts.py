"""Charts about a fit: its spectrum, distances, dimension, learning curve and kernels."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter
from scipy.cluster import hierarchy
from scipy.spatial import distance

from poe.fitting.estimator import Estimator, fit_of
from poe.fitting.fit import Fit
from poe.report.plots.canvas import ACCENT, FAINT, INK, name_ticks, prepared
from poe.report.plots.subject import Plottable, Subject, fit_or_none
from poe.study.methods import method_of
from poe.study.trust.ceiling import NoiseCeiling

_MOST_AXES = 32
_MOST_IN_HEAT_MAP = 400
_MOST_NAMED_IN_HEAT_MAP = 25
_MOST_WEIGHTED_ITEMS = 70


def plot_spectrum(model: Plottable, ax: Axes | None = None) -> Axes:
    """Draw a bar for each axis's share of the variance, for up to 32 axes.

    Parameters
    ----------
    model : a fitted estimator, or coordinates by item
        For an estimator, the shares are of the whole solution, which may have more axes than were
        kept.
    ax : Axes, optional
        Where to draw. By default, a new figure is made.

    Returns
    -------
    Axes
    """
    shares = Subject.of(model).variance_shares
    shown = shares[:_MOST_AXES]
    ax = prepared(ax)
    ax.bar(np.arange(len(shown)) + 1, shown, color=INK)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    is_whole = len(shown) == len(shares)
    title = "Axis" if is_whole else f"The first {len(shown)} of {len(shares):,} axes"
    ax.set(xlabel=title, ylabel="Share of the variance", xlim=(0.4, len(shown) + 0.6))
    return ax


def plot_distances(model: Plottable, ax: Axes | None = None) -> Axes:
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
    """
    subject = Subject.of(model)
    n_items = len(subject.coordinates)
    positions = np.unique(np.linspace(0, n_items - 1, _MOST_IN_HEAT_MAP).astype(int))
    sample = subject.coordinates.iloc[positions]
    if subject.fit:
        matrix = subject.fit.map.distances(positions, positions)
    else:
        matrix = distance.cdist(sample, sample)

    # For the order, items that nothing links count as far apart.
    filled = np.nan_to_num(matrix, nan=2 * np.nanmax(matrix))
    by_pair = distance.squareform(filled, checks=False)
    order = hierarchy.leaves_list(hierarchy.linkage(by_pair, "average", optimal_ordering=True))
    matrix = (matrix * (1 - np.eye(len(matrix))))[np.ix_(order, order)]

    ax = prepared(ax, (7, 6))
    least = min(by_pair.min(), np.nanmax(matrix))
    # Held square, the image defeats the layout, which then cuts off long names.
    image = ax.imshow(matrix, cmap="viridis_r", interpolation="nearest", vmin=least, aspect="auto")
    ax.figure.colorbar(image, ax=ax, label="Distance", shrink=0.8)
    named = np.arange(0, len(sample), len(sample) // _MOST_NAMED_IN_HEAT_MAP + 1)
    name_ticks(ax.yaxis, sample.index[order[named]], named, size=7)
    count = f"{n_items:,}" if len(sample) == n_items else f"{len(sample):,} of {n_items:,}"
    ax.set(xticks=[], xlabel=f"{count} items, in the same order on both sides")
    if np.isnan(matrix).any():
        ax.set_title("White: no answer links the two items", loc="right", size="small")
    return ax


def plot_dimensions(
    model: Estimator | Fit,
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
        It must have had enough answers to hold some out. With a fixed dimension, the plot has one
        point.
    ax : Axes, optional
        Where to draw. By default, a new figure is made.
    ceiling : NoiseCeiling or float, optional
        The noise ceiling for accuracy by row, such as an audit's ``noise_ceiling``.
    log_loss : bool
        Plot the log loss instead, which is what the dimension is chosen by.

    Returns
    -------
    Axes
    """
    fit = fit_of(model)
    if fit.search is None or fit.search.validation.empty:
        raise ValueError(
            "This needs an OrdinalEmbedding that was fitted on enough answers to hold some out."
        )
    curve = fit.search.validation
    if log_loss:
        values = curve["question_log_loss"]
        errors = None
        title = "Held-out log loss (up is better)"
    else:
        values = curve["accuracy"]
        errors = curve["standard_error"]
        title = "Held-out accuracy, by row"

    ax = prepared(ax)
    ticks = np.arange(len(curve))
    ax.errorbar(ticks, values, errors, fmt="o-", color=INK, capsize=2)
    is_chosen = curve.index == fit.dimension
    ax.plot(ticks[is_chosen], values[is_chosen], "o", ms=13, mfc="none", mec=ACCENT, label="Chosen")
    _shade_as_good(ax, curve.index, fit.search.dimension_range)
    if log_loss:
        ax.invert_yaxis()
    else:
        _draw_ceiling(ax, ceiling)
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xticks(ticks, map(str, curve.index))
    ax.set(xlabel="Dimension", ylabel=title)
    _legend_above(ax)
    return ax


def _shade_as_good(ax: Axes, tried: pd.Index, dimension_range: tuple[int, int] | None) -> None:
    if dimension_range and len(set(dimension_range)) > 1:
        first, last = tried.get_indexer(list(dimension_range))
        label = "Cannot be told apart"
        ax.axvspan(first - 0.4, last + 0.4, color="#d98c00", alpha=0.12, lw=0, label=label)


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
    measured = curve[~curve["forecast"]]
    forecast = curve[curve["forecast"]]
    ax = prepared(ax)
    sizes = measured["n_questions"]
    accuracies = measured["accuracy"]
    errors = [accuracies - measured["low"], measured["high"] - accuracies]
    ax.errorbar(sizes, accuracies, errors, fmt="o-", color=INK, capsize=2, label="Measured")
    if len(forecast):
        _draw_forecast(ax, forecast)
        last_ticks = forecast["n_questions"].iloc[::2]
    else:
        last_ticks = sizes[-1:]
    _draw_ceiling(ax, ceiling)

    ax.set(xscale="log", xlabel="Answers", ylabel="Held-out accuracy, by question")
    ticks = [*sizes[:3], *last_ticks]
    ax.set_xticks(ticks, [f"{size:,}" for size in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    _legend_above(ax)
    return ax


def _draw_forecast(ax: Axes, forecast: pd.DataFrame) -> None:
    sizes = forecast["n_questions"]
    ax.plot(sizes, forecast["accuracy"], "--", color=INK, label="Forecast")
    ax.fill_between(sizes, forecast["low"], forecast["high"], color=INK, alpha=0.15, lw=0)
    ax.axvline(sizes.iloc[0], color=ACCENT, lw=1, label="This study")


def _legend_above(ax: Axes) -> None:
    ax.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=2, fontsize=9)


def _draw_ceiling(ax: Axes, ceiling: NoiseCeiling | float | None) -> None:
    if isinstance(ceiling, NoiseCeiling):
        label = f"Noise ceiling, with its {ceiling.level:.0%} interval"
        ax.axhspan(ceiling.low, ceiling.high, color=FAINT, alpha=0.15, lw=0)
        ax.axhline(ceiling.estimate, color=FAINT, ls="--", label=label)
    elif ceiling is not None:
        ax.axhline(ceiling, color=FAINT, ls="--", label="Noise ceiling")


def plot_kernel_weights(model: Estimator | Fit | pd.DataFrame, ax: Axes | None = None) -> Axes:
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
    """
    if isinstance(model, pd.DataFrame):
        return _draw_weights(model, "Weight, with its 95% interval over items", ax)
    fit = fit_of(model)
    if fit.kernel_weights is None:
        raise ValueError(
            "This needs a model that was fitted with kernels. If it was, fit it again."
        )
    return _draw_weights(pd.DataFrame({"weight": fit.kernel_weights}), _title_of_weights(fit), ax)


def _draw_weights(table: pd.DataFrame, title: str, ax: Axes | None) -> Axes:
    """The table has a ``weight`` for each kernel, and may have a ``low`` and a ``high``."""
    # Bars are drawn from the bottom up, so this puts the first of equal weights on top.
    table = table[::-1].sort_values("weight", kind="stable")
    has_intervals = "high" in table
    weights = table["weight"]
    bars = np.arange(len(table))
    ax = prepared(ax, (6, 1.2 + 0.4 * len(table)))
    ax.barh(bars, weights, color=FAINT if has_intervals else INK)
    ends = weights
    if has_intervals:
        ends = table["high"].fillna(weights)
        is_wide = table["low"] < table["high"]
        reach = np.array([weights - table["low"], table["high"] - weights])[:, is_wide]
        ax.errorbar(weights[is_wide], bars[is_wide], xerr=reach, fmt="none", color=INK, capsize=3)
    for bar, weight, end in zip(bars, weights, ends):
        ax.annotate(f"{weight:.0%}", (end, bar), (4, 0), textcoords="offset points", va="center")
    name_ticks(ax.yaxis, table.index)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel=title, xlim=(0, 1.12), xticks=np.linspace(0, 1, 5))
    return ax


def _title_of_weights(fit: Fit) -> str:
    if method_of(fit).is_direct:
        return "Share of the variance that the prior puts down to features"
    if fit.combine == "separate":
        return "Share of the map's variance"
    return "Weight, judged on left-out items"


def diagonal_figure_size(n_kernels: int) -> tuple[float, float]:
    """In inches, for :func:`plot_diagonal_weights`."""
    return 10, 2.4 + 0.35 * n_kernels


def plot_diagonal_weights(model: Estimator | Fit, ax: Axes | None = None) -> Axes:
    """Draw which items carry which kernel.

    There is a row for each kernel, and a column for each item that has any weight.

    Parameters
    ----------
    model : MKPOE
        Fitted with ``diagonal=True``. Of more than 70 such items, those with the largest weights
        are drawn.
    ax : Axes, optional
        Where to draw. By default, a new figure is made.

    Returns
    -------
    Axes
    """
    fit = fit_or_none(model)
    weights = fit.diagonal_weights if fit else None
    if weights is None:
        raise ValueError(
            "This needs an MKPOE that was fitted with diagonal=True. If it was, fit it again."
        )
    n_items, n_kernels = weights.shape
    largest = weights.max(axis=1).to_numpy()
    n_used = np.count_nonzero(largest)
    n_shown = int(np.clip(n_used, 1, _MOST_WEIGHTED_ITEMS))
    heaviest = np.argsort(-largest, kind="stable")[:n_shown]
    shown = weights.iloc[np.sort(heaviest)]

    ax = prepared(ax, diagonal_figure_size(n_kernels))
    colours = colormaps["viridis_r"].with_extremes(bad="#f1f3f5")
    cells = shown.where(shown > 0).T
    mesh = ax.pcolormesh(cells, cmap=colours, vmin=0, vmax=largest.max() or 1, ec="white", lw=0.5)
    ax.figure.colorbar(mesh, ax=ax, label="Weight", aspect=8, pad=0.01)
    name_ticks(ax.xaxis, shown.index, np.arange(n_shown) + 0.5, size=7, rotation=90)
    name_ticks(ax.yaxis, weights.columns, np.arange(n_kernels) + 0.5)
    title = f"{n_used:,} of {n_items:,} items have a weight."
    if n_shown < n_used:
        title += f" The {n_shown} with the largest are shown."
    ax.set_title(f"{title} Grey is zero.", size=10, loc="left")
    ax.invert_yaxis()
    return ax
