"""The commands that fit a model and write a folder of results."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import poe
from poe.cli import figures, inputs, options, records, results, terminal
from poe.cli.features import feature_files, files_read, read_kernels
from poe.cli.options import Dimension, Encoders, FeatureFiles, Jobs, Output, Result, Scheduler, Seed, Study

Method = Annotated[
    str,
    Option(
        help="auto, ordinal, sparse, mlds, poe, mkpoe or oenn. auto is mkpoe if tables of features cover the items, "
        "else ordinal."
    ),
]
_RATERS = {"shared": None, "weights": "ordinal", "separate": "mlds"}  # The method that each needs.


def demo(output: Output = Path("out"), method: Method = "auto", dim: Dimension = None, seed: Seed = 0) -> Result:
    """Fit a simulated study of 55 glossy objects, whose files go to DIR/sample."""
    from poe.support.files import require_writable

    require_writable(output, records.FIT_FILES["map"])
    poe.datasets.simulate_objects().write(output / "sample")
    return fit(Study([output / "sample/answers.csv"]), output, method, dim, images=output / "sample/images", seed=seed)


def fit(
    study: Study,
    output: Output = Path("out"),
    method: Method = "auto",
    dim: Dimension = None,
    features: FeatureFiles = None,
    encoders: Encoders = None,
    missing: Annotated[
        str, Option(help="For mkpoe, error or drop: what to do with answers about items without features.")
    ] = "error",
    settings: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any parameter of the method, as in loss=soe.")
    ] = None,
    drop_flagged: Annotated[bool, Option("--drop-flagged", help="Leave out the raters that check flags.")] = False,
    images: Annotated[Path | None, Option(metavar="DIR", help="Thumbnails, in files named for the items.")] = None,
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="A table of item and label, to colour the map by.")
    ] = None,
    replicates: Annotated[
        int | None,
        Option(metavar="N", min=0, help="Bootstrap replicates, in place of the posterior; 0 for no regions."),
    ] = None,
    report: Annotated[
        bool, Option(help="Without the report, the audit, held-out accuracy and regions are skipped too.")
    ] = True,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    raters: Annotated[
        str,
        Option(help="shared; weights, for each rater's own on the axes; or with mlds, separate for a scale each."),
    ] = "shared",
    groups: Annotated[
        Path | None, Option(metavar="FILE", help="A table of rater and group. Test whether the groups differ.")
    ] = None,
    properties: Annotated[
        Path | None, Option(metavar="FILE", help="A table of items and what is known of them, to explain the axes by.")
    ] = None,
    levels: Annotated[
        Path | None, Option(metavar="FILE", help="For mlds, a table of item and physical level, or a list of levels.")
    ] = None,
    distances: Annotated[bool, Option("--distances", help="Also write distances.csv, for every two items.")] = False,
    figure: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Also write the map for a paper, as .pdf, .svg or .png. It can be repeated."),
    ] = None,
    figure_width: Annotated[
        str, Option(metavar="WIDTH", help="Of --figure: column (89 mm), page (183 mm), or so many millimetres.")
    ] = "column",
    figure_axes: Annotated[
        tuple[int, int], Option(metavar="ACROSS UP", min=1, help="Which axes --figure shows, counting from 1.")
    ] = (1, 2),
    image_scale: Annotated[
        float, Option(metavar="X", min=0.1, max=10, help="Multiplies the size of the pictures on the map.")
    ] = 1.0,
    align_to: Annotated[
        Path | None, Option(metavar="MAP", help="Turn the map to lie like an earlier model.poe or embedding.csv.")
    ] = None,
    figure_names: Annotated[bool, Option(help="Whether --figure shows the names of the items.")] = True,
    figure_regions: Annotated[bool, Option(help="Whether --figure shows the confidence regions.")] = True,
) -> Result:
    """Fit a map, and write embedding.csv, model.poe, map.png, summary.json and report.html."""
    from poe.analysis.findings import describe, investigate
    from poe.analysis.groups import match_groups
    from poe.analysis.meanings import Meanings
    from poe.analysis.properties import match_properties
    from poe.estimators.base import matched_coordinates
    from poe.estimators.methods import METHODS, make_estimator
    from poe.features.images import read_thumbnails
    from poe.features.properties import read_groups, read_labels, read_levels, read_properties
    from poe.plots.maps import colour_classes
    from poe.support.checks import require_choice

    require_choice("--method", method, ("auto", *METHODS))
    require_choice("--missing", missing, ("error", "drop"))
    if features and method != "auto" and not METHODS[method].accepts_features:
        raise ValueError(
            f"The method {method!r} cannot use features. "
            "Use --method ordinal, sparse or mkpoe, or leave out --features."
        )
    changes = dict(map(options.setting, settings or []))
    read = inputs.tables(*study.answers, study.names, labels, groups, properties, levels)
    read += inputs.stimuli(images) + files_read(features) + figures.earlier_files(align_to)
    parts = {
        "report": report,
        "regions": report and replicates != 0,
        "scale": method == "mlds",
        "scale by rater": changes.get("raters", raters) == "separate",
        "axes": method == "sparse",
        "raters": changes.get("raters", raters) == "weights",
        "groups": groups is not None,
        "properties": properties is not None,
        "distances": distances,
    }
    results.prepare(output, parts, read)
    figures.prepare(figure or [], figure_width, output, read)
    answers = inputs.read_study(study, output)
    kernels = read_kernels(features, encoders, study.names, answers.items, study.encoding)
    if method == "auto":
        method = "ordinal" if raters == "weights" else _usual_method(kernels, answers, changes.get("missing", missing))
    require_choice("--raters", raters, _RATERS)
    if raters != "shared" and method != _RATERS[raters]:
        raise ValueError(f"--raters {raters} needs --method {_RATERS[raters]}.")
    if levels and method != "mlds":
        raise ValueError("--levels needs --method mlds.")
    model = make_estimator(method, dim, kernels, seed)
    flags = {
        "n_jobs": jobs,
        "missing": missing,
        "raters": raters,
        "levels": levels and read_levels(levels, study.encoding),
    }
    model.set_params(**{name: value for name, value in flags.items() if name in model.get_params()} | changes)
    if replicates is not None and "n_replicates" in model.get_params():
        model, replicates = model.set_params(n_replicates=replicates), None
    if replicates and model.why_no_regions:
        raise ValueError(f"The method {method!r} takes no --replicates. {model.why_no_regions}")
    # Whatever can be wrong with the extras should show before the long work, not after it.
    classes = labels and read_labels(labels, study.encoding)
    colour_classes(classes, answers.items)
    group_of, known = (
        groups and read_groups(groups, study.encoding),
        properties and read_properties(properties, study.encoding),
    )
    if group_of is not None:
        match_groups(answers, group_of)
    if known is not None:
        match_properties(answers.items, known)
    if (earlier := align_to and figures.read_earlier(align_to, study.encoding)) is not None:
        if model.why_no_regions or parts["raters"]:
            raise ValueError("--align-to cannot turn sparse axes, a difference scale or axes that raters weigh.")
        matched_coordinates(answers.items, earlier)
    images = images or next(
        (path for name, (path, _) in feature_files(features).items() if _is_pictures(kernels[name], path)), None
    )
    thumbnails = images and {
        answers.items[place]: image for place, image in read_thumbnails(images, answers.items).items()
    }

    with options.cluster(scheduler):
        answers, dropped = _without_flagged(answers, jobs, seed) if drop_flagged else (answers, {})
        model.fit(answers)
        if earlier is not None:
            model = model.aligned_to(earlier)
        meanings = Meanings.find(model, answers, group_of, known, jobs, seed)
        findings = investigate(meanings, answers, replicates, jobs, seed) if report else None
    if findings:
        model.take_as_thin(findings.audit.thin_items)
    files = [
        *study.answers,
        study.names,
        groups,
        properties,
        levels,
        *figures.earlier_files(align_to),
        *(path for path, _ in feature_files(features).values()),
    ]
    summary = (findings.summary() if findings else describe(meanings, answers)) | {
        "command": shlex.join(["poe-embed", *sys.argv[1:]]),
        "inputs": {str(path): records.checksum(inputs.tables(path)) for path in files if path},
        "warnings": list(terminal.warned),
        "dropped_raters": dropped,
        "aligned_to": align_to and str(align_to),
    }
    table = model.distances() if distances else None
    look = figures.Look(thumbnails, classes, image_scale)
    regions = findings.regions if findings and figure_regions else None
    for_paper = look.for_print(model, regions, figure or [], figure_width, figure_axes, figure_names)
    written = results.write_results(output, read, meanings, findings, summary, look, table, for_paper)
    lines = [results.in_words(meanings, summary, findings), f"Wrote to {output}: {', '.join(written)}"]
    return summary, "\n".join([*lines, *(f"Wrote {path}" for path in for_paper)])


def _usual_method(kernels: dict[str, Any], answers: Any, missing: str) -> str:
    """MK-POE is for tables of features that cover the items."""
    from poe.answers.coverage import appearances
    from poe.estimators.views import Views

    if not kernels or any(kernel.encoder for kernel in kernels.values()):
        return "ordinal"
    covered = Views(kernels).has_all(answers.items[appearances(answers) > 0]).all()
    return "mkpoe" if covered or missing == "drop" else "ordinal"


def _is_pictures(kernel: Any, path: Path | None) -> bool:
    return bool(kernel.encoder and kernel.encoder["input"] == "images" and path and path.is_dir())


def _without_flagged(answers: Any, jobs: int | None, seed: int) -> tuple[Any, dict[str, Any]]:
    """The other raters' answers, and why each of the flagged was."""
    from poe.analysis import audit_text
    from poe.analysis.auditing import without_raters

    if answers.raters is None:
        raise ValueError("--drop-flagged needs raters, and these answers name none.")
    audit = poe.audit(answers, n_jobs=jobs, random_state=seed)
    flagged = audit.flagged_raters
    kept, note = without_raters(answers, flagged) if flagged else (answers, "No rater is flagged.")
    terminal.say(note)
    return kept, audit_text.flagged(audit)
