"""The command that says which known properties a saved map follows."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import poe
from poe.cli import saved
from poe.cli.options import Encoding, Model, Result, Seed

# A map with many axes has a column for each, which would not fit across a terminal.
_COLUMNS_SHOWN = 11


def explain(
    model: Model,
    properties: Annotated[
        Path,
        Argument(
            metavar="PROPERTIES",
            help="A table of items and what is known of them.",
            show_default=False,
        ),
    ],
    seed: Seed = 0,
    encoding: Encoding = None,
) -> Result:
    """Say which known properties a saved map follows, and in which direction."""
    from poe.fitting.estimator import model_of
    from poe.io.features.properties import read_properties
    from poe.report.meaning_text import of_properties
    from poe.report.terminal_text import as_table

    fit = saved.load_fit(model)
    known = read_properties(properties, encoding)
    explained = poe.explain_axes(model_of(fit), known, random_state=seed)

    table = explained.reset_index()
    lines = [as_table(table.iloc[:, :_COLUMNS_SHOWN]), of_properties(explained)]
    return {"properties": table.to_dict("records")}, "\n".join(lines)
