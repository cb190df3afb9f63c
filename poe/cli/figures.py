"""How ``fit`` draws its map: in the folder of results, and as a figure for a paper."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import poe
from poe.cli import outputs, records, saved
from poe.cli.help_groups import PAPER

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure
    from PIL.Image import Image

    from poe.fitting.estimator import Estimator
    from poe.fitting.fit import Fit
    from poe.io.features.stimuli import Clips

_SCREEN_DPI = 150
_PRINT_DPI = 600


@dataclass(frozen=True)
class Look:
    """What every drawing of the map shares."""

    images: "dict[object, Image] | None"  # By item.
    labels: "pd.Series | None"
    image_scale: float
    clips: "Clips | None" = None  # The sounds that the report plays.

    def drawn(
        self,
        model: "Estimator | Fit",
        regions: "poe.Bootstrap | None",
        width: float,
        axes: tuple[int, int] = (0, 1),
        names: bool = True,
        shows_regions: bool | None = None,
    ) -> "Figure":
        """A figure of so many inches across. By default, it has regions if they can be read."""
        from matplotlib.figure import Figure

        from poe.fitting.estimator import fit_of, model_of
        from poe.report.plots.maps import has_room_for_regions, map_height

        fit = fit_of(model)
        height = map_height(model_of(fit), width, axes, self.labels)
        figure = Figure((width, height), dpi=_SCREEN_DPI, layout="constrained")
        if shows_regions is None:
            has_pictures = bool(self.images)
            has_one_band = fit.dimension == 1 and not has_pictures
            shows_regions = has_one_band or has_room_for_regions(len(fit.items), has_pictures)
        poe.plot_map(
            model_of(fit),
            figure.subplots(),
            axes=axes,
            images=self.images,
            labels=self.labels,
            bootstrap=regions if shows_regions else None,
            names=names,
            image_scale=self.image_scale,
        )
        if fit.dimension > 1:
            # Names were placed for this layout, and working it out again takes time.
            figure.set_layout_engine(None)
        return figure


@dataclass(frozen=True)
class PaperFigure:
    """The options for a figure to print."""

    figure: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="Also write the map for a paper, as .pdf, .svg or .png. You can repeat this.",
            rich_help_panel=PAPER,
        ),
    ] = None
    figure_width: Annotated[
        str,
        Option(
            metavar="WIDTH",
            help="The figure's width: column (89 mm), page (183 mm), or a number of millimetres.",
            rich_help_panel=PAPER,
        ),
    ] = "column"
    figure_axes: Annotated[
        tuple[int, int],
        Option(
            metavar="ACROSS UP",
            min=1,
            help="The two axes to show, counting from 1.",
            rich_help_panel=PAPER,
        ),
    ] = (1, 2)
    figure_names: Annotated[
        bool,
        Option(
            help="Show the items' names or leave them out. By default, they are shown.",
            show_default=False,
            rich_help_panel=PAPER,
        ),
    ] = True
    figure_regions: Annotated[
        bool | None,
        Option(
            help="Show the confidence regions or leave them out. By default, they are shown for "
            "up to 150 items, unless the map has pictures.",
            show_default=False,
            rich_help_panel=PAPER,
        ),
    ] = None

    def prepare(self, output: Path, read: list[Path]) -> None:
        """Before the fit, refuse a figure that could not be written after it."""
        from poe.report.plots.files import format_of, inches_of

        inches_of(self.figure_width)
        results = {(output / name).resolve() for name in records.ALL_FIT_FILES}
        for path in self.figure or []:
            format_of(path)
            if path.resolve() in results:
                raise ValueError(
                    f"{path} is the name of one of the fit's own results. Give --figure another."
                )
            outputs.require_safe(path.parent, [path.name], read)

    def contents(
        self, look: Look, model: "Estimator | Fit", regions: "poe.Bootstrap | None"
    ) -> dict[Path, bytes]:
        """What each of the files is to hold."""
        from poe.fitting.estimator import fit_of
        from poe.report.plots.files import as_bytes, format_of, in_print, inches_of

        if not self.figure:
            return {}
        fit = fit_of(model)
        across, up = self.figure_axes
        last_axis = max(across, up)
        if last_axis > max(fit.dimension, 2):
            raise ValueError(
                f"--figure-axes names axis {last_axis}, but the map has {fit.dimension}. "
                "Ask for more with --dim."
            )
        with in_print():
            figure = look.drawn(
                fit,
                regions,
                width=inches_of(self.figure_width),
                axes=(across - 1, up - 1),
                names=self.figure_names,
                shows_regions=self.figure_regions,
            )
            return {path: as_bytes(figure, format_of(path), _PRINT_DPI) for path in self.figure}


def earlier_files(path: Path | None) -> list[Path]:
    """The file that --align-to reads, if it is given."""
    return [saved.model_file(path)] if path else []


def read_earlier(path: Path, encoding: str | None) -> "pd.DataFrame":
    """Coordinates by item, from a model, its folder or a table."""
    file = saved.model_file(path)
    if file.suffix.lower() == ".poe":
        content = poe.load(file)
        if not isinstance(content, poe.GroupComparison):
            return content.to_frame()
    else:
        table = poe.read_features(file, encoding=encoding)
        if table.ndim == 2:
            return table
    raise ValueError(f"{file} holds no map. Give --align-to a model.poe, or an embedding.csv.")
