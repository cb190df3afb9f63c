"""The commands that answer a question about a study or a saved model."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import poe
from poe.cli import inputs, options, outputs, terminal
from poe.cli.features import files_read, read_new
from poe.cli.options import (
    Dimension,
    Encoding,
    FeatureFiles,
    Jobs,
    Model,
    Names,
    Result,
    Scheduler,
    Seed,
    Study,
)

Keep = Annotated[
    float,
    Option(
        metavar="SHARE",
        min=0,
        max=1,
        help="For a catalogue and linear or cosine kernels, how much of the vectors' own distances to mix in.",
    ),
]


def check(
    study: Study,
    dim: Dimension = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> Result:
    """Say how good the answers are: dimension, coverage, noise, who is unfinished, and what more would buy."""
    from poe.study.asking import progress

    answers = inputs.read_study(study)
    with options.cluster(scheduler):
        audit = poe.audit(answers, n_components=dim, n_jobs=jobs, random_state=seed)
    batches = progress.by_batch(answers.progress)
    facts = {"reading": answers.reading, **audit.to_dict(), "batches": batches}
    return facts, "\n".join([*map(progress.in_words, batches), str(audit)])


def score(
    model: Model,
    study: Study,
    contradicted: Annotated[
        int,
        Option(metavar="N", min=0, help="Also list the N answers that the model contradicts most."),
    ] = 0,
    features: FeatureFiles = None,
    missing: Annotated[
        str, Option(help="error or drop: what to do with answers about items it cannot place.")
    ] = "error",
) -> Result:
    """Say what share of some answers a saved model predicts. With --features they may name new items."""
    from poe.answers.purposes import describe_sample, to_score
    from poe.fitting import evaluation
    from poe.fitting.accessors import map_of, placed_frame
    from poe.support.checks import counted, listing, require_choice

    require_choice("--missing", missing, ("error", "drop"))
    saved, answers = _load(model), inputs.read_study(study)
    fitted = map_of(saved)
    if features:
        placed = placed_frame(
            saved, read_new(features, saved, model, study.names, answers.items, study.encoding)
        )
        fitted = fitted.with_items(placed.index.to_numpy(), placed.to_numpy())
    if (
        "drop" in (missing, getattr(saved, "missing", None))
        and (unknown := ~fitted.can_place(answers.items)).any()
    ):
        rows = unknown[answers.quadruplets].any(axis=1)
        terminal.say(
            f"Left out {counted(rows.sum(), 'row')} naming {listing(answers.items[unknown])}."
        )
        answers = answers[~rows].annotated(
            left_out={**answers.left_out, "naming an unknown item": int(rows.sum())}
        )
    if note := describe_sample(answers):
        terminal.say(note)
    answers = to_score(answers, answers)
    result = evaluation.evaluate(fitted, answers)
    facts = {
        "question_accuracy": result.accuracy,
        "chance": result.chance,
        "standard_error": result.standard_error,
        "n_questions": result.n_questions,
        "log_loss": result.log_loss,
        "accuracy": result.row_accuracy,
        "n_rows": len(answers),
        "left_out": dict(answers.left_out),
    }
    text = str(result)
    if contradicted:
        worst = evaluation.contradicted(fitted, answers, contradicted)
        facts["contradicted"] = worst.to_dict("records")
        if len(worst):
            key = "i and j were judged closer than k and l, but in the map they are farther apart by the excess:"
            text += f"\n{key}\n{worst.to_string(index=False)}"
    return facts, text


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
    from poe.answers import naming
    from poe.fitting.accessors import placed_frame
    from poe.io.tables.cells import write_csv
    from poe.support.checks import counted, listing, require_choice, warn
    from poe.support.files import replacing

    require_choice("--missing", missing, ("error", "drop", "keep"))
    if output:
        read = [
            _model_file(model),
            _regions_file(model),
            *inputs.tables(names),
            *files_read(features),
        ]
        outputs.require_safe(output.parent, [output.name], read)
    fitted = _load(model)
    tables = read_new(features, fitted, model, names, encoding=encoding)
    partial = sorted(
        {
            item
            for table in tables.values()
            for other in tables.values()
            for item in table.index.difference(other.index)
        }
    )
    if partial and missing != "keep":
        problem = f"Some of the files lack {counted(partial, 'item')}: {listing(partial)}."
        if missing == "error":
            raise ValueError(
                f"{problem} Place them by the others with --missing keep, or leave them out with --missing drop."
            )
        warn(f"{problem} They are left out.")
        tables = {
            name: table.drop(index=partial, errors="ignore") for name, table in tables.items()
        }
    frame = placed_frame(fitted, tables)
    facts = {"items": frame.index.tolist(), "coordinates": frame.to_numpy()}
    if intervals:
        if (regions := _regions_of(fitted, model)) is None:
            raise ValueError(
                f"--intervals needs the bootstrap.poe that fit writes beside {model}. Fit with the report."
            )
        regions = regions.with_features(tables)
        ends = (
            regions.all_intervals()
            .iloc[naming.find(frame.index.to_numpy(), regions.items)]
            .set_axis(frame.index)
        )
        frame, facts["intervals"] = frame.join(ends), ends.to_dict("list")
    if output is None:
        text = str(write_csv(frame.reset_index())).rstrip("\n")
        if terminal.harmless(text) != text:
            message = "Some names hold control characters, which are spelt out when printed. -o keeps them whole."
            warn(message)
        return facts, text
    with replacing(output) as temporary:
        write_csv(frame.reset_index(), temporary)
    return facts, f"Wrote {counted(frame, 'item')} to {output}."


def neighbors(
    model: Model,
    item: Annotated[
        str | None,
        Argument(
            metavar="[ITEM]",
            help="An item's name. With --features, all of theirs by default.",
            show_default=False,
        ),
    ] = None,
    count: Annotated[int, Option(metavar="N", help="How many to list.")] = 10,
    features: FeatureFiles = None,
    names: Names = None,
    encoding: Encoding = None,
    among: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=FILE",
            help="Search a catalogue with these features, instead of the known items.",
        ),
    ] = None,
    keep: Keep = 0.5,
) -> Result:
    """List the known items nearest to one, which may be new if --features describes it.

    The support comes from the regions in bootstrap.poe, if that is beside the model.
    """
    import pandas as pd

    from poe.fitting.accessors import coverage_of, groups_of
    from poe.fitting.placing.placer import alike_groups, only_item
    from poe.report.terminal_text import as_table
    from poe.study.methods import method_of

    fitted = _load(model)
    if item is None and not features:
        raise ValueError("Name an item, or give new ones with --features.")
    tables = read_new(features, fitted, model, names, encoding=encoding) if features else {}
    queries = tables if item is None or not tables else only_item(tables, item)
    if among:
        catalogue = read_new(among, fitted, model, names, encoding=encoding)
        table = _in_catalogue(fitted, item, queries, catalogue, count, keep)
        return {"item": item, "neighbors": table.to_dict("records")}, as_table(table)
    regions = _regions_of(fitted, model)
    if features:
        table = pd.concat(
            [fitted.neighbors_of(group, count) for group in alike_groups(queries)],
            ignore_index=True,
        )
        if regions and not method_of(fitted).is_from_features:
            table = _with_support_from(regions, tables, table, count)
    else:
        table = (regions or fitted).neighbors(item, count)
    thin = fitted.items_[coverage_of(fitted)[0]]
    is_thin = table["neighbor" if features else "item"].isin(thin)
    text = as_table(
        table.assign(note=is_thin.map({True: "uncertain", False: ""})) if is_thin.any() else table
    )
    if (
        not features
        and groups_of(fitted) is not None
        and 0 < len(table) < min(count, len(fitted.items_) - 1)
    ):
        terminal.say(f"No answer links {item!r} to any item but these.")
    if table.empty:
        text = f"No answer links {item!r} to another item, so it has no neighbours."
    elif item is not None and item in map(str, thin):
        terminal.say(
            f"Warning: the place of {item!r} is uncertain, so do not trust its neighbours."
        )
    return {
        "item": item,
        "neighbors": table.to_dict("records"),
        "few_answers": is_thin.tolist(),
    }, text


def export(
    model: Model,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="The .npz file to write.")
    ] = Path("metric.npz"),
    keep: Keep = 0.5,
) -> Result:
    """Write the metric of a model with linear or cosine kernels as a matrix, which numpy alone can apply."""
    from poe.fitting.accessors import placer_of
    from poe.fitting.placing.linear_map import linear_map_of

    if output.suffix.lower() != ".npz":
        raise ValueError(f"-o takes the name of an .npz file, such as metric.npz, not {output}.")
    outputs.require_safe(output.parent, [output.name], [_model_file(model)])
    metric = linear_map_of(placer_of(_load(model)), keep)
    metric.save(output)
    views = dict(zip(metric.views, metric.widths))
    facts = {"output": str(output), "views": views, "dimension": len(metric.bias), "keep": keep}
    return facts, f"Wrote {output}: {repr(metric).strip('<>').removeprefix('LinearMap: ')}."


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
    from poe.io.features.properties import read_properties
    from poe.report.meaning_text import of_properties
    from poe.report.terminal_text import as_table

    explained = poe.explain_axes(
        _load(model), read_properties(properties, encoding), random_state=seed
    )
    table = explained.reset_index()
    return {
        "properties": table.to_dict("records")
    }, f"{as_table(table.iloc[:, :11])}\n{of_properties(explained)}"


def _in_catalogue(
    model: Any,
    item: str | None,
    queries: dict[str, Any],
    catalogue: dict[str, Any],
    count: int,
    keep: float,
) -> Any:
    """Without features of its own, the item is one of the catalogue's, or else one that the model can place."""
    from poe.answers import naming
    from poe.fitting.accessors import map_of
    from poe.fitting.placing.catalogue import Entries, nearest_among

    if queries:
        return model.neighbors_of(queries, count, among=catalogue, keep=keep)
    fitted = map_of(model)
    entries = Entries.of(fitted.placer, catalogue)
    wanted, listed = naming.as_array([item]), entries.names.to_numpy()
    if naming.find(wanted, listed)[0] < 0 and fitted.can_place(wanted).all():
        return nearest_among(fitted, Entries.known(fitted, wanted), entries, count, keep)
    row = naming.locate(wanted, listed, "an item of the catalogue or of the model")
    return nearest_among(fitted, entries[row], entries, count, keep)


def _with_support_from(regions: Any, tables: dict[str, Any], table: Any, count: int) -> Any:
    """The neighbours in the table, with the support that draws of the whole map give them."""
    from poe.answers import naming

    items = table["item"].unique()
    new = items[naming.find(naming.as_array(items), regions.items) < 0]
    if len(new):
        given = {name: own[own.index.isin(new)] for name, own in tables.items()}
        regions = regions.with_features({name: own for name, own in given.items() if len(own)})
    for item in new:
        table.loc[table["item"] == item, "support"] = regions.neighbors(item, count)[
            "support"
        ].to_numpy()
    return table


def _regions_of(fitted: Any, path: Path) -> Any:
    """Those that were saved with the model, or None."""
    import numpy as np

    beside = _regions_file(path)
    regions = poe.load(beside) if beside.exists() else None
    return (
        regions if regions and np.array_equal(regions.model.embedding_, fitted.embedding_) else None
    )


def _model_file(path: Path) -> Path:
    return path / "model.poe" if path.is_dir() else path


def _regions_file(path: Path) -> Path:
    return _model_file(path).parent / "bootstrap.poe"


def _load(path: Path) -> Any:
    saved = poe.load(_model_file(path))
    if isinstance(saved, poe.GroupComparison):
        raise ValueError(f"{path} holds a comparison of groups. Give the model.poe beside it.")
    return saved.model if isinstance(saved, poe.Bootstrap) else saved
