"""A comparison of methods as one HTML file that needs no network."""

import pandas as pd

from poe import __version__
from poe.report.html import empty_figure, fill
from poe.report.plots.comparison import (
    SIZES_FIGURE,
    lay_out_comparison,
    plot_accuracies,
    plot_comparison,
    plot_sizes,
)
from poe.study.comparing.result import (
    MethodComparison,
    against_best,
    as_seconds,
    can_be_ranked,
    conclusion,
    ranked,
)
from poe.study.methods import method_of
from poe.support.files import PathLike, replacing


def write_comparison(
    comparison: MethodComparison, path: PathLike, *, sizes: pd.DataFrame | None = None
) -> None:
    """Write the page that ``poe-embed compare`` writes.

    Parameters
    ----------
    comparison : the result of :func:`poe.compare`
    path : path
    sizes : the result of :func:`poe.compare_sizes`, optional

    Returns
    -------
    None

    Examples
    --------
    >>> write_comparison(poe.compare(answers), "comparison.html")  # doctest: +SKIP
    """
    page = render(comparison, sizes)
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def render(comparison: MethodComparison, sizes: pd.DataFrame | None, **of_command: object) -> str:
    table, figures = ranked(comparison), {}
    if len(table):
        figures["accuracies"] = empty_figure((8, 1.3 + 0.33 * len(table)))
        plot_accuracies(comparison, figures["accuracies"].subplots()).set_title("", loc="left")
    if comparison.models:
        figures["maps"] = empty_figure()
        plot_comparison(
            comparison, lay_out_comparison(comparison, figures["maps"], with_accuracies=False)
        )
    if sizes is not None and sizes["accuracy"].notna().any():
        figures["sizes"] = empty_figure(SIZES_FIGURE)
        plot_sizes(sizes, figures["sizes"].subplots(1, 2))
    return fill(
        "comparison.html",
        figures,
        comparison=comparison,
        conclusion=conclusion(comparison),
        table=table,
        against=against_best(comparison).to_dict("index") if can_be_ranked(comparison) else {},
        titles={name: method_of(model).title for name, model in comparison.models.items()},
        sizes=[] if sizes is None else sizes.to_dict("records"),
        as_seconds=as_seconds,
        version=__version__,
        **of_command,
    )
