"""A comparison of methods as one HTML file that needs no network."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

from poe import __version__
from poe.fitting.estimator import fit_of
from poe.report.html import empty_figure, fill
from poe.report.plots.comparison import (
    NARROW_SIZES_FIGURE,
    SIZES_FIGURE,
    accuracies_figure_size,
    lay_out_comparison,
    plot_accuracies,
    plot_comparison,
    plot_sizes,
)
from poe.report.plots.files import as_bytes, in_print
from poe.study.comparing.result import MethodComparison, conclusion, standings_of
from poe.study.comparing.standings import Standings
from poe.study.comparing.wording import TESTED, as_seconds, notes_on
from poe.study.methods import method_of
from poe.support.files import PathLike, replacing

_FILE_DPI = 300


def write_comparison(
    comparison: MethodComparison, path: PathLike, *, sizes: pd.DataFrame | None = None
) -> None:
    """Write the page that ``poe-embed compare`` writes.

    Parameters
    ----------
    comparison : the result of :func:`poe.compare`
    path : path
    sizes : the result of :func:`poe.compare_sizes`, optional
    """
    page = render(comparison, sizes)
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def render(
    comparison: MethodComparison,
    sizes: pd.DataFrame | None,
    *,
    command: str = "",
    warnings: Sequence[str] = (),
) -> str:
    """The page. If a ``command`` ran the comparison, the page shows it, and its ``warnings``."""
    fits = {name: fit_of(model) for name, model in comparison.models.items()}
    standings = standings_of(comparison)
    with in_print():
        return fill(
            "comparison.html",
            _figures(comparison, sizes) | _figures(comparison, sizes, is_narrow=True),
            comparison=comparison,
            conclusion=conclusion(comparison),
            table=standings.ranked,
            tested=TESTED[comparison.by],
            notes=notes_on(comparison.table),
            behind=_points_behind(standings),
            fits=fits,
            titles={name: method_of(fit).title for name, fit in fits.items()},
            sizes=[] if sizes is None else sizes.to_dict("records"),
            as_seconds=as_seconds,
            is_known=pd.notna,
            version=__version__,
            command=command,
            warnings=warnings,
        )


def figure_files(comparison: MethodComparison, sizes: pd.DataFrame | None) -> dict[str, bytes]:
    """By file name, each figure as a PNG and as an SVG, as wide as a journal's page."""
    with in_print():
        figures = {
            "comparison": _maps_figure(comparison, with_accuracies=True),
            "sizes": _sizes_figure(sizes),
        }
        return {
            f"{name}.{form}": as_bytes(figure, form, _FILE_DPI)
            for name, figure in figures.items()
            if figure is not None
            for form in ("png", "svg")
        }


def _points_behind(standings: Standings) -> dict[str, str]:
    """For each method but the first."""
    if not standings.can_be_ranked:
        return {}
    best, *others = standings.ranked.index
    cells = {}
    for name in others:
        margin = standings.margin(best, name)
        difference, interval = margin.in_points()
        cells[name] = f"{difference} ({interval})" + ("" if margin.is_clear else ", undecided")
    return cells


def _maps_figure(
    comparison: MethodComparison, *, with_accuracies: bool, is_narrow: bool = False
) -> Figure | None:
    """None if no method ran."""
    if not comparison.models:
        return None
    figure = empty_figure()
    panels = lay_out_comparison(
        comparison, figure, with_accuracies=with_accuracies, is_narrow=is_narrow
    )
    plot_comparison(comparison, panels)
    return figure


def _sizes_figure(sizes: pd.DataFrame | None, *, is_narrow: bool = False) -> Figure | None:
    """None if no method ran on any part."""
    if sizes is None or sizes["accuracy"].isna().all():
        return None
    figure = empty_figure(NARROW_SIZES_FIGURE if is_narrow else SIZES_FIGURE)
    panels = figure.subplots(2, 1) if is_narrow else figure.subplots(1, 2)
    plot_sizes(sizes, panels)
    return figure


def _accuracies_figure(comparison: MethodComparison, *, is_narrow: bool) -> Figure | None:
    n_scored = len(standings_of(comparison).ranked)
    if not n_scored:
        return None
    figure = empty_figure(accuracies_figure_size(n_scored, is_narrow=is_narrow))
    plot_accuracies(comparison, figure.subplots())
    return figure


def _figures(
    comparison: MethodComparison, sizes: pd.DataFrame | None, *, is_narrow: bool = False
) -> dict[str, Figure]:
    """The page holds each figure twice, and a phone shows the narrow one."""
    figures = {
        "accuracies": _accuracies_figure(comparison, is_narrow=is_narrow),
        "maps": _maps_figure(comparison, with_accuracies=False, is_narrow=is_narrow),
        "sizes": _sizes_figure(sizes, is_narrow=is_narrow),
    }
    prefix = "narrow " if is_narrow else ""
    return {prefix + name: figure for name, figure in figures.items() if figure is not None}
