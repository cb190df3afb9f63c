"""The commands that fit a model and write a folder of results."""

import shlex
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Option

import poe
from poe.cli import figures, inputs, options, outputs, records, results, terminal
from poe.cli.advice import in_flags
from poe.cli.features import (
    encoded_folders,
    feature_files,
    files_read,
    read_kernels,
    require_devices,
)
from poe.cli.figures import PaperFigure
from poe.cli.fit_options import Extras, Method, ModelOptions
from poe.cli.help_groups import ANALYSIS, ANSWERS
from poe.cli.options import Dimension, Jobs, Output, Result, Scheduler, Seed, Study

if TYPE_CHECKING:
    from poe.answers.comparisons import Comparisons
    from poe.fitting.estimator import Estimator


def demo(
    output: Output = Path("out"),
    method: Method = "auto",
    dim: Dimension = None,
    seed: Seed = 0,
    jobs: Jobs = None,
) -> Result:
    """Fit a simulated study of 55 glossy objects, whose files go to DIR/sample."""
    from poe.support.files import require_writable, staged

    require_writable(output, records.FIT_FILES["map"])
    with staged(output / "sample") as stage:
        poe.datasets.simulate_objects().write(stage)
        outputs.keep_others_files(stage, output / "sample", ())
    terminal.forget_warnings()  # Those say nothing about the map.
    return fit(
        Study([output / "sample/answers.csv"]),
        output,
        chosen=ModelOptions(method, dim),
        extras=Extras(images=output / "sample/images"),
        paper=PaperFigure(),
        seed=seed,
        jobs=jobs,
    )


def fit(
    study: Study,
    output: Output = Path("out"),
    *,
    chosen: ModelOptions,
    drop_flagged: Annotated[
        bool,
        Option(
            "--drop-flagged",
            help="Leave out the raters whom the command check flags.",
            rich_help_panel=ANSWERS,
        ),
    ] = False,
    report: Annotated[
        bool,
        Option(
            help="--no-report is quicker. It skips the report, the checks of the answers, the "
            "accuracy on new answers and the regions.",
            show_default=False,
            rich_help_panel=ANALYSIS,
        ),
    ] = True,
    distances: Annotated[
        bool,
        Option(
            "--distances",
            help="Also write distances.csv, with the distance between every two items.",
            rich_help_panel=ANALYSIS,
        ),
    ] = False,
    extras: Extras,
    paper: PaperFigure,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> Result:
    """Fit a map, and write embedding.csv, model.poe, map.png, summary.json and report.html."""
    from poe.compute.choosing import in_place_of_auto
    from poe.report.contents import Invocation, Report
    from poe.report.description import Description
    from poe.report.summary import summary_of
    from poe.report.terminal_text import in_words
    from poe.study.findings import investigate
    from poe.study.meanings import Meanings
    from poe.study.methods import method_of

    # Check that the results can be written, and will replace no input.
    tables = [*study.answers, study.names, extras.groups, extras.properties, chosen.levels]
    tables += figures.earlier_files(extras.align_to)
    read = inputs.tables(*tables, extras.labels) + files_read(chosen.features)
    read += inputs.stimuli(extras.images) + inputs.stimuli(extras.sounds)
    is_wanted = _optional_files(chosen, extras, report=report, distances=distances)
    results.prepare(output, is_wanted, read)
    paper.prepare(output, read)
    require_devices(chosen.device, chosen.changes)

    # Read the answers, and choose the model.
    answers = inputs.read_study(study, output)
    with in_place_of_auto(chosen.device):
        kernels = read_kernels(
            chosen.features, chosen.encoders, study.names, answers.items, study.encoding
        )
    model, replicates = chosen.estimator(answers, kernels, study.encoding, jobs, seed)

    # Read the extras.
    folders = encoded_folders(chosen.features, kernels)
    look = extras.look(answers.items, folders, report, study.encoding)
    groups, properties = extras.groups_and_properties(answers, study.encoding)
    can_turn = not method_of(model).without_regions and chosen.rater_model != "weights"
    earlier = extras.earlier_map(answers.items, can_turn, study.encoding)

    # Fit the map, and investigate it.
    dropped_raters: dict[str, Any] = {}
    findings = None
    with options.cluster(scheduler), in_place_of_auto(chosen.device):
        if drop_flagged:
            answers, dropped_raters = _without_flagged(answers, jobs, seed)
        rival = chosen.rival(model, kernels, jobs, seed)
        model, method_choice = _fit_better(model, rival, answers, jobs, seed)
        if earlier is not None:
            model = model.aligned_to(earlier)
        meanings = Meanings.find(model, answers, groups, properties, jobs, seed)
        if report:
            findings = investigate(meanings, answers, replicates, jobs, seed)
            meanings = findings.meanings  # Their fit has its calibration and its uncertain items.

    # Gather what there is to say.
    sources = [*tables, *(path for path, _ in feature_files(chosen.features).values())]
    invocation = Invocation(
        command=shlex.join(["poe-embed", *sys.argv[1:]]),
        inputs={str(path): records.checksum(inputs.tables(path)) for path in sources if path},
        method_choice=method_choice,
        dropped_raters=dropped_raters,
        aligned_to=str(extras.align_to) if extras.align_to else None,
        reword=partial(in_flags, command="fit"),
    )
    notices = list(terminal.notices)
    contents = Report(meanings, Description(meanings.fit, answers), findings, notices, invocation)

    # Write the results.
    products = results.Results(
        report=contents,
        summary=summary_of(contents),
        look=look,
        distances=meanings.model.distances() if distances else None,
        elsewhere=paper.contents(look, meanings.model, findings.regions if findings else None),
    )
    written = results.write_results(output, read, products)
    lines = [in_words(contents), _where_to_look(output, written)]
    lines += [f"Wrote {path}" for path in products.elsewhere]
    return products.summary, "\n".join(lines)


def _where_to_look(output: Path, written: list[str]) -> str:
    [page] = records.FIT_FILES["report"]
    if page in written:
        return f"Open {output / page}"
    return f"Wrote to {output}: {', '.join(written)}"


class _Taken(NamedTuple):
    """A fitted model, and why its method was taken if two were tried."""

    model: "Estimator"
    reason: str | None


class _Screened(NamedTuple):
    """The answers of the raters who were kept, and the evidence against each of the others."""

    answers: "Comparisons"
    dropped_raters: dict[str, Any]


def _fit_better(
    model: "Estimator",
    rival: "Estimator | None",
    answers: "Comparisons",
    jobs: int | None,
    seed: int,
) -> _Taken:
    """The model, or its rival if it has one that is clearly better."""
    from poe.study.comparing.method_choice import choose_method

    if rival is None:
        return _Taken(model.fit(answers), reason=None)
    choice = choose_method(model, rival, answers, seed, jobs)
    for notice in choice.fit.with_notices(answers).notices:
        notice.warn()
    return _Taken(choice.model, choice.reason)


def _optional_files(
    chosen: ModelOptions, extras: Extras, *, report: bool, distances: bool
) -> dict[str, bool]:
    """Which parts of ``records.FIT_FILES`` will be written."""
    from poe.study.methods import METHODS

    method = METHODS.get(chosen.method)
    topic = method.topic if method else ""
    settings = (method.settings if method else {}) | chosen.changes
    return {
        "diagonal": bool(settings.get("diagonal")),
        "report": report,
        "regions": report and chosen.replicates != 0,
        "scale": topic == "scale",
        "scale by rater": chosen.rater_model == "separate",
        "axes": topic == "axes",
        "raters": chosen.rater_model == "weights",
        "groups": extras.groups is not None,
        "properties": extras.properties is not None,
        "distances": distances,
    }


def _without_flagged(answers: "Comparisons", jobs: int | None, seed: int) -> _Screened:
    from poe.study.trust import audit_result
    from poe.study.trust.auditing import without_raters

    if answers.raters is None:
        raise ValueError("--drop-flagged needs raters, and these answers name none.")
    audit = poe.audit(answers, n_jobs=jobs, random_state=seed)
    note = "No rater is flagged."
    if audit.flagged_raters:
        answers, note = without_raters(answers, audit.flagged_raters)
    terminal.say(note)
    return _Screened(answers, audit_result.flagged(audit))
