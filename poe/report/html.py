"""What the pages share: their templates, and figures that need no other file."""

import base64
from typing import Any

import jinja2
from matplotlib.figure import Figure

from poe.report.plots.files import as_bytes
from poe.support.checks import counted, describe_chance

DPI = 150  # Of the pictures and heat maps within a figure.
USUAL_SIZE = (6, 3.8)  # Inches.


def fill(template: str, figures: dict[str, Figure], **values: Any) -> str:
    """The template finds each figure's address in ``figures``."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("poe.report", ""), autoescape=True, trim_blocks=True
    )
    environment.filters |= {
        "percent": "{:.1%}".format,
        "chance": describe_chance,
        "counted": counted,
    }
    addresses = {
        name: data_address(as_bytes(figure, "svg", DPI), "svg+xml")
        for name, figure in figures.items()
    }
    return environment.get_template(template).render(figures=addresses, **values)


def empty_figure(size: tuple[float, float] = USUAL_SIZE) -> Figure:
    return Figure(size, dpi=DPI, layout="constrained")


def data_address(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
