"""Figures as files that a journal takes."""

import io
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from poe.support.advice import advice
from poe.support.files import PathLike, replacing

# These three are in millimetres.
_WIDTHS = {"column": 89.0, "page": 183.0}
_NARROWEST = 50
_WIDEST = 600
_MILLIMETRES_AN_INCH = 25.4
# Without a date, the same figure gives the same file.
_METADATA: dict[str, dict[str, Any]] = {
    "pdf": {"CreationDate": None},
    "svg": {"Date": None},
    "png": {},
}
_REAL_FONTS: Any = {"pdf.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": "poe"}
_IN_PRINT: Any = {
    "font.size": 7.5,
    "axes.linewidth": 0.6,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
}


def save_figure(figure: Figure | Axes, path: PathLike, *, dpi: int = 600) -> None:
    """Write a figure as PDF, SVG or PNG.

    Its text stays text: a PDF embeds TrueType fonts, and not Type 3.

    Parameters
    ----------
    figure : Figure or Axes
        As the ``plot_`` functions return. Give it its final size before you draw on it.
    path : path
        Its ending chooses the format.
    dpi : int
        Of a PNG, and of the pictures in the other two.

    Examples
    --------
    >>> import matplotlib.pyplot as plt, poe
    >>> _, ax = plt.subplots(figsize=(3.5, 3), layout="constrained")
    >>> save_figure(poe.plot_map(model, ax), "map.pdf")  # doctest: +SKIP
    """
    if not isinstance(figure, Figure):
        figure = figure.figure.figure
    content = as_bytes(figure, format_of(path), dpi)
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def as_bytes(figure: Figure, form: str, dpi: int) -> bytes:
    file = io.BytesIO()
    with matplotlib.rc_context(_REAL_FONTS):
        figure.savefig(file, format=form, dpi=dpi, metadata=_METADATA[form])
    return file.getvalue()


def format_of(path: PathLike) -> str:
    form = Path(path).suffix.lower().removeprefix(".")
    if form not in _METADATA:
        raise ValueError(f"A figure's name must end in .pdf, .svg or .png, and {path} does not.")
    return form


def inches_of(width: str) -> float:
    """For "column", "page", or a number of millimetres."""
    text = width.strip().lower().removesuffix("mm").strip()
    is_number = text.replace(".", "", 1).isdecimal()
    millimetres = float(text) if is_number else _WIDTHS.get(text)
    if millimetres is None or not _NARROWEST <= millimetres <= _WIDEST:
        raise ValueError(
            advice("{figure_width} takes column, page, ")
            + f"or {_NARROWEST} to {_WIDEST} millimetres, not {width!r}."
        )
    return millimetres / _MILLIMETRES_AN_INCH


def in_print() -> AbstractContextManager[Any]:
    """Within this, figures get the small type and thin lines of a journal."""
    return matplotlib.rc_context(_IN_PRINT)
