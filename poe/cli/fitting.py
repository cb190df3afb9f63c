"""The commands that fit a model and write a folder of results."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import poe
from poe.cli import figures, inputs, options, outputs, records, results, terminal
from poe.cli.features import encoded_folders, feature_files, files_read, read_kernels
from poe.cli.figures import PaperFigure
from poe.cli.fit_options import Extras, Method, ModelOptions
from poe.cli.options import Dimension, Jobs, Output, Result, Scheduler, Seed, Study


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
    terminal.warned.clear()  # Those say nothing about the map.
    study, extras = Study([output / "sample/answers.csv"]), Extras(images=output / "sample/images")
    return fit(
        study,
        output,
        chosen=ModelOptions(method, dim),
        extras=extras,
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
        bool, Option("--drop-flagged", help="Leave out the raters that check flags.")
    ] = False,
    report: Annotated[
        bool,
        Option(
            help="Without the report, the audit, held-out accuracy and regions are skipped too."
        ),
    ] = True,
    distances: Annotated[
        bool, Option("--distances", help="Also write distances.csv, for every two items.")
    ] = False,
    extras: Extras,
    paper: PaperFigure,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> Result:
    """Fit a map, and write embedding.csv, model.poe, map.png, summary.json and report.html."""
    from poe.compute.choosing import choose_device, in_place_of_auto
    from poe.fitting.accessors import mark_thin_items
    from poe.report.summary import describe, summarise
    from poe.report.terminal_text import in_words
    from poe.study.findings import investigate
    from poe.study.meanings import Meanings
    from poe.study.methods import method_of

    # Check that the results can be written, and will replace no input.
    tables = [*study.answers, study.names, extras.groups, extras.properties, chosen.levels]
    tables += figures.earlier_files(extras.align_to)
    read = inputs.tables(*tables, extras.labels) + files_read(chosen.features)
    read += inputs.stimuli(extras.images) + inputs.stimuli(extras.sounds)
    results.prepare(output, _optional_files(chosen, extras, report, distances), read)
    paper.prepare(output, read)
    choose_device(chosen.device, is_large=False)

    # Read the answers, and choose the model.
    answers = inputs.read_study(study, output)
    with in_place_of_auto(chosen.device):
        kernels = read_kernels(
            chosen.features, chosen.encoders, study.names, answers.items, study.encoding
        )
    model, replicates = chosen.estimator(answers, kernels, study.encoding, jobs, seed)

    # Read the extras.
    look = extras.look(
        answers.items, encoded_folders(chosen.features, kernels), report, study.encoding
    )
    groups, properties = extras.groups_and_properties(answers, study.encoding)
    can_turn = not method_of(model).without_regions and chosen.rater_model != "weights"
    earlier = extras.earlier_map(answers.items, can_turn, study.encoding)

    # Fit the map, and investigate it.
    with options.cluster(scheduler), in_place_of_auto(chosen.device):
        answers, dropped = _without_flagged(answers, jobs, seed) if drop_flagged else (answers, {})
        model, method_choice = _fitted(
            model, chosen.rival(model, kernels, jobs, seed), answers, jobs, seed
        )
        if earlier is not None:
            model = model.aligned_to(earlier)
        meanings = Meanings.find(model, answers, groups, properties, jobs, seed)
        findings = investigate(meanings, answers, replicates, jobs, seed) if report else None
    if findings:
        mark_thin_items(model, findings.uncertain)

    # Write the results.
    sources = [*tables, *(path for path, _ in feature_files(chosen.features).values())]
    warned = list(terminal.warned)
    summary = (
        summarise(findings, warned) if findings else describe(meanings, answers) | {"verdict": None}
    ) | {
        "command": shlex.join(["poe-embed", *sys.argv[1:]]),
        "inputs": {str(path): records.checksum(inputs.tables(path)) for path in sources if path},
        "warnings": warned,
        "method_choice": method_choice,
        "dropped_raters": dropped,
        "aligned_to": extras.align_to and str(extras.align_to),
    }
    table = model.distances() if distances else None
    for_paper = paper.contents(look, model, findings.regions if findings else None)
    written = results.write_results(
        output, read, meanings, findings, summary, look, table, for_paper
    )
    lines = [in_words(meanings, summary, findings), f"Wrote to {output}: {', '.join(written)}"]
    return summary, "\n".join([*lines, *(f"Wrote {path}" for path in for_paper)])


def _fitted(
    model: Any, rival: Any, answers: Any, jobs: int | None, seed: int
) -> tuple[Any, str | None]:
    """The model, or its rival if it has one that is clearly better. Then also why that one was taken."""
    from poe.fitting.accessors import warn_about
    from poe.study.comparing.method_choice import choose_method

    if rival is None:
        return model.fit(answers), None
    choice = choose_method(model, rival, answers, seed, jobs)
    warn_about(choice.model, answers)
    return choice


def _optional_files(
    chosen: ModelOptions, extras: Extras, report: bool, distances: bool
) -> dict[str, bool]:
    """Which parts of ``records.FIT_FILES`` will be written."""
    from poe.study.methods import METHODS

    topic = METHODS[chosen.method].topic if chosen.method in METHODS else ""
    of_method = METHODS[chosen.method].settings if chosen.method in METHODS else {}
    return {
        "diagonal": bool((of_method | chosen.changes).get("diagonal")),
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


def _without_flagged(answers: Any, jobs: int | None, seed: int) -> tuple[Any, dict[str, Any]]:
    """The other raters' answers, and why each of the flagged was."""
    from poe.study.trust import audit_result
    from poe.study.trust.auditing import without_raters

    if answers.raters is None:
        raise ValueError("--drop-flagged needs raters, and these answers name none.")
    audit = poe.audit(answers, n_jobs=jobs, random_state=seed)
    flagged = audit.flagged_raters
    kept, note = without_raters(answers, flagged) if flagged else (answers, "No rater is flagged.")
    terminal.say(note)
    return kept, audit_result.flagged(audit)
