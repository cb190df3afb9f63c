"""How ``fit`` draws its map: in the folder of results, and as a figure for a paper."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import poe
from poe.cli import inputs, outputs, records

_MOST_WITH_REGIONS = 150  # Items. More regions than that hide each other.
_DPI = 600


@dataclass(frozen=True)
class Look:
    """What every drawing of the map shares."""

    images: Any
    labels: Any
    image_scale: float
    clips: Any = None  # The sounds that the report plays.

    def drawn(
        self,
        model: Any,
        regions: Any,
        width: float,
        axes: tuple[int, int] = (0, 1),
        names: bool = True,
    ) -> Any:
        """A figure of so many inches across."""
        from matplotlib.figure import Figure

        from poe.report.plots.maps import map_height

        figure = Figure(
            (width, map_height(model, width, axes, self.labels)), dpi=150, layout="constrained"
        )
        are_few = len(model.items_) <= _MOST_WITH_REGIONS or model.embedding_.shape[1] == 1
        options = {
            "images": self.images,
            "labels": self.labels,
            "image_scale": self.image_scale,
            "names": names,
        }
        poe.plot_map(
            model, figure.subplots(), axes=axes, bootstrap=regions if are_few else None, **options
        )
        if model.embedding_.shape[1] > 1:
            figure.set_layout_engine(
                None
            )  # Names were placed for this layout, and working it out again takes time.
        return figure


@dataclass(frozen=True)
class PaperFigure:
    """The options for a figure to print."""

    figure: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="Also write the map for a paper, as .pdf, .svg or .png. It can be repeated.",
        ),
    ] = None
    figure_width: Annotated[
        str,
        Option(
            metavar="WIDTH",
            help="Of --figure: column (89 mm), page (183 mm), or so many millimetres.",
        ),
    ] = "column"
    figure_axes: Annotated[
        tuple[int, int],
        Option(metavar="ACROSS UP", min=1, help="Which axes --figure shows, counting from 1."),
    ] = (1, 2)
    figure_names: Annotated[bool, Option(help="Whether --figure shows the names of the items.")] = (
        True
    )
    figure_regions: Annotated[
        bool, Option(help="Whether --figure shows the confidence regions.")
    ] = True

    def prepare(self, output: Path, read: list[Path]) -> None:
        """Before the fit, refuse a figure that could not be written after it."""
        from poe.report.plots.files import format_of, inches_of

        inches_of(self.figure_width)
        results = {
            (output / name).resolve() for names in records.FIT_FILES.values() for name in names
        }
        for path in self.figure or []:
            format_of(path)
            if path.resolve() in results:
                raise ValueError(
                    f"{path} is the name of one of the fit's own results. Give --figure another."
                )
            outputs.require_safe(path.parent, [path.name], read)

    def contents(self, look: Look, model: Any, regions: Any) -> dict[Path, bytes]:
        """What each of the files is to hold."""
        from poe.report.plots.files import as_bytes, format_of, in_print, inches_of

        if not self.figure:
            return {}
        across, up = self.figure_axes
        if (last := max(across, up)) > max(dimension := model.embedding_.shape[1], 2):
            raise ValueError(
                f"--figure-axes names axis {last}, but the map has {dimension}. Ask for more with --dim."
            )
        regions = regions if self.figure_regions else None
        with in_print():
            figure = look.drawn(
                model,
                regions,
                inches_of(self.figure_width),
                (across - 1, up - 1),
                self.figure_names,
            )
            return {path: as_bytes(figure, format_of(path), _DPI) for path in self.figure}


def earlier_files(path: Path | None) -> list[Path]:
    """The file that --align-to reads."""
    return inputs.tables(path / "model.poe" if path and path.is_dir() else path)


def read_earlier(path: Path, encoding: str | None) -> Any:
    """Coordinates by item, from a model, its folder or a table."""
    [file] = earlier_files(path)
    saved = (
        poe.load(file)
        if file.suffix.lower() == ".poe"
        else poe.read_features(file, encoding=encoding)
    )
    if getattr(saved, "ndim", 2) != 2 or isinstance(saved, poe.GroupComparison):
        raise ValueError(f"{file} holds no map. Give --align-to a model.poe, or an embedding.csv.")
    return saved if hasattr(saved, "columns") else saved.to_frame()
