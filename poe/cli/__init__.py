"""The poe-embed command.

Heavy libraries are imported inside each command, so that --help is quick.
"""

import gc
from typing import Annotated

import typer

from poe import __version__
from poe.cli import (
    asking,
    checking,
    comparing,
    explaining,
    fitting,
    graphing,
    placing,
    scoring,
    searching,
)
from poe.cli.help_groups import GroupedCommand
from poe.cli.options import with_shared_options

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    fitting.demo,
    asking.ask,
    fitting.fit,
    checking.check,
    graphing.graph,
    comparing.compare,
    scoring.score,
    placing.transform,
    searching.neighbors,
    placing.export,
    explaining.explain,
):
    app.command(cls=GroupedCommand)(with_shared_options(command))


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"poe-embed {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Turn answers like "A is more like B than C" into a map of the items."""


def main() -> None:
    # The libraries make a million objects that live to the end, and looking through them for
    # garbage takes a second.
    gc.set_threshold(200_000)
    try:
        app(prog_name="poe-embed")
    finally:
        gc.freeze()
