"""The commands that answer a question about a study or a saved model."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import poe
from poe.cli import options
from poe.cli.options import Dimension, FeatureFiles, Jobs, Model, Names, Result, Scheduler, Seed, Study


def check(
    study: Study, dim: Dimension = None, seed: Seed = 0, jobs: Jobs = None, scheduler: Scheduler = None
) -> Result:
    """Say how good the answers are: coverage, contradictions, noise and raters."""
    answers = study.read()
    with options.cluster(scheduler):
        audit = poe.audit(answers, n_components=dim, n_jobs=jobs, random_state=seed)
    return {"reading": answers.reading, **audit.to_dict()}, str(audit)


def compare(
    study: Study,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="Also write comparison.csv and comparison.png here.")
    ] = None,
    methods: Annotated[
        list[str] | None, Option("--method", help="ordinal, poe, mkpoe or oenn. Repeat it for each. All by default.")
    ] = None,
    dim: Dimension = None,
    features: FeatureFiles = None,
    by: Annotated[str, Option(help="What a fold keeps together: trial, rater, item or row.")] = "trial",
    folds: Annotated[int, Option(metavar="N", help="How many folds.")] = 5,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> Result:
    """Run several methods on the same folds, and compare their errors and maps."""
    answers, kernels = study.read(), options.read_kernels(features, study.names)
    with options.cluster(scheduler):
        result = poe.compare(
            answers,
            methods or None,
            kernels=kernels,
            n_components=dim,
            by=by,
            n_splits=folds,
            n_jobs=jobs,
            random_state=seed,
        )
    if output:
        from matplotlib.figure import Figure

        from poe.io.cells import write_csv
        from poe.support.files import staged

        with staged(output) as stage:
            write_csv(result.table.reset_index(), stage / "comparison.csv")
            if count := len(result.models):
                figure = Figure((4.5 * count, 4.8), dpi=150, layout="constrained")
                poe.plot_comparison(result, figure.subplots(1, count, squeeze=False)[0])
                figure.savefig(stage / "comparison.png")
    return {"methods": result.table.to_dict("index"), "distances": result.distances.to_dict()}, str(result)


def score(
    model: Model,
    study: Study,
    contradicted: Annotated[
        int, Option(metavar="N", min=0, help="Also list the N answers that the model contradicts most.")
    ] = 0,
) -> Result:
    """Say what share of some answers a saved model predicts."""
    fitted, answers = _load(model), study.read()
    result = fitted.evaluate(answers)
    facts = {
        "question_accuracy": result.accuracy,
        "chance": result.chance,
        "standard_error": result.standard_error,
        "n_questions": result.n_questions,
        "log_loss": result.log_loss,
        "accuracy": result.row_accuracy,
        "n_rows": len(fitted.usable(answers)),
        "left_out": dict(answers.left_out),
    }
    text = str(result)
    if contradicted:
        worst = fitted.contradicted(answers, contradicted)
        facts["contradicted"] = worst.to_dict("records")
        text += f"\n{worst.to_string(index=False)}" if len(worst) else ""
    return facts, text


def transform(
    model: Model,
    features: FeatureFiles = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write the CSV here, rather than printing it.")
    ] = None,
    names: Names = None,
    missing: Annotated[str, Option(help="error or drop: what to do with items that some of the files lack.")] = "error",
) -> Result:
    """Place new items from their features, with a model that was fitted with --features."""
    import warnings

    from poe.estimators.base import coordinate_frame
    from poe.io.cells import write_csv
    from poe.support.checks import counted, listing, require_choice
    from poe.support.files import replacing

    require_choice("--missing", missing, ("error", "drop"))
    fitted = _load(model)
    if not fitted.takes_features:
        raise ValueError(f"{model} was fitted without features, so it cannot place items by them. Fit with --features.")
    tables = {
        name: poe.read_features(path, names=names)
        for name, (path, _) in options.feature_files(features).items()
        if path
    }
    partial = sorted(
        {item for table in tables.values() for other in tables.values() for item in table.index.difference(other.index)}
    )
    if partial:
        problem = f"Some of the files lack {counted(partial, 'item')}: {listing(partial)}."
        if missing == "error":
            raise ValueError(f"{problem} Add their features, or leave them out with --missing drop.")
        warnings.warn(f"{problem} They are left out.", poe.DataWarning, stacklevel=1)
    frame = coordinate_frame(
        *fitted.named_transform({name: table.drop(index=partial, errors="ignore") for name, table in tables.items()})
    )
    facts = {"items": frame.index.tolist(), "coordinates": frame.to_numpy()}
    if output is None:
        return facts, str(write_csv(frame.reset_index())).rstrip("\n")
    with replacing(output) as temporary:
        write_csv(frame.reset_index(), temporary)
    return facts, f"Wrote {counted(frame, 'item')} to {output}."


def neighbors(
    model: Model,
    item: Annotated[str, Argument(metavar="ITEM", help="An item's name.", show_default=False)],
    count: Annotated[int, Option(metavar="N", help="How many to list.")] = 10,
) -> Result:
    """List the items nearest to one, with their bootstrap support if bootstrap.poe is beside the model."""
    import numpy as np

    source = _load(model)
    if (beside := (model if model.is_dir() else model.parent) / "bootstrap.poe").exists():
        regions = poe.load(beside)
        source = regions if np.array_equal(regions.model.embedding_, source.embedding_) else source
    table = source.neighbors(item, count)
    return {"item": item, "neighbors": table.to_dict("records")}, table.to_string(
        index=False, float_format="{:.3f}".format
    )


def _load(path: Path) -> Any:
    saved = poe.load(path / "model.poe" if path.is_dir() else path)
    return saved.model if isinstance(saved, poe.Bootstrap) else saved
