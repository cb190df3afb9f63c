"""The commands that apply a model to new items: here, or elsewhere as a matrix."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from poe.cli import inputs, outputs, saved
from poe.cli.features import files_read, read_new
from poe.cli.options import Encoding, FeatureFiles, Keep, Model, Names, Result

if TYPE_CHECKING:
    import pandas as pd

    from poe.cli.features import Tables
    from poe.fitting.fit import Fit


def transform(
    model: Model,
    features: FeatureFiles = None,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="FILE", help="Write the CSV here, rather than printing it."
        ),
    ] = None,
    names: Names = None,
    missing: Annotated[
        str, Option(help="error, drop or keep: what to do with items that some of the files lack.")
    ] = "error",
    intervals: Annotated[
        bool,
        Option(
            "--intervals",
            help="Add each coordinate's confidence interval, from the fit's bootstrap.poe.",
        ),
    ] = False,
    encoding: Encoding = None,
) -> Result:
    """Place new items from their features, with a model that was fitted with --features."""
    from poe.fitting.map import coordinate_frame
    from poe.io.tables.cells import write_csv
    from poe.support.checks import counted, require_choice
    from poe.support.files import replacing

    require_choice("--missing", missing, ("error", "drop", "keep"))
    if output:
        input_files = [saved.model_file(model), saved.regions_file(model)]
        input_files += inputs.tables(names) + files_read(features)
        outputs.require_safe(output.parent, [output.name], input_files)

    fit = saved.load_fit(model)
    tables = read_new(features, fit, model, names, encoding=encoding)
    if missing != "keep":
        tables = _complete_items(tables, may_drop=missing == "drop")
    placed = fit.placer.place_all(tables)
    frame = coordinate_frame(placed.labels, placed.points)
    facts = {"items": frame.index.tolist(), "coordinates": frame.to_numpy()}
    if intervals:
        ends = _intervals_of(frame.index, tables, fit, model)
        facts["intervals"] = ends.to_dict("list")
        frame = frame.join(ends)

    if output is None:
        return facts, _printable_csv(frame)
    with replacing(output) as temporary:
        write_csv(frame.reset_index(), temporary)
    return facts, f"Wrote {counted(frame, 'item')} to {output}."


def export(
    model: Model,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="The .npz file to write.")
    ] = Path("metric.npz"),
    keep: Keep = 0.5,
) -> Result:
    """Write the metric of a model with linear or cosine kernels as a matrix, which numpy alone can
    apply.
    """
    from poe.fitting.placing.linear_map import linear_map_of

    if output.suffix.lower() != ".npz":
        raise ValueError(f"-o takes the name of an .npz file, such as metric.npz, not {output}.")
    outputs.require_safe(output.parent, [output.name], [saved.model_file(model)])
    metric = linear_map_of(saved.load_fit(model).placer, keep)
    metric.save(output)

    views = dict(zip(metric.views, metric.widths))
    facts = {"output": str(output), "views": views, "dimension": len(metric.bias), "keep": keep}
    description = repr(metric).strip("<>").removeprefix("LinearMap: ")
    return facts, f"Wrote {output}: {description}."


def _complete_items(tables: "Tables", *, may_drop: bool) -> "Tables":
    """The tables with only the items that are in all of them."""
    from poe.support.checks import counted, listing, warn

    lacking = set()
    for table in tables.values():
        for other in tables.values():
            lacking.update(table.index.difference(other.index))
    if not lacking:
        return tables

    partial = sorted(lacking)
    problem = f"Some of the files lack {counted(partial, 'item')}: {listing(partial)}."
    if not may_drop:
        raise ValueError(
            f"{problem} Place them by the others with --missing keep, "
            "or leave them out with --missing drop."
        )
    warn(f"{problem} They are left out.")
    return {view: table.drop(index=partial, errors="ignore") for view, table in tables.items()}


def _intervals_of(items: "pd.Index", tables: "Tables", fit: "Fit", path: Path) -> "pd.DataFrame":
    from poe.answers import naming

    regions = saved.load_regions(path, fit)
    if regions is None:
        raise ValueError(
            f"--intervals needs the bootstrap.poe that fit writes beside {path}. "
            "Fit with the report."
        )
    regions = regions.with_features(tables)
    positions = naming.find(items.to_numpy(), regions.items)
    return regions.all_intervals().iloc[positions].set_axis(items)


def _printable_csv(frame: "pd.DataFrame") -> str:
    from poe.io.tables.cells import write_csv
    from poe.support.checks import warn
    from poe.support.text import harmless

    text = str(write_csv(frame.reset_index())).rstrip("\n")
    if harmless(text) != text:
        warn(
            "Some names hold control characters, which are spelt out when printed. "
            "-o keeps them whole."
        )
    return text
