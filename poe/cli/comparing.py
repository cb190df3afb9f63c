"""The command that compares methods."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import poe
from poe.cli import inputs, options, outputs, records, terminal
from poe.cli.features import files_read, read_kernels
from poe.cli.options import Dimension, FeatureFiles, Jobs, Result, Scheduler, Seed, Study


def compare(
    study: Study,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="DIR", help="Also write comparison.html, .csv and .png here."
        ),
    ] = None,
    methods: Annotated[
        list[str] | None,
        Option(
            "--method",
            help="ordinal, soft-poe, poe, oenn, sparse or mlds; with features, ordinal-features, mkpoe, mkpoe-sum, "
            "mkpoe-diagonal or oenn-features. Repeat it for each. By default, all but sparse and mlds.",
        ),
    ] = None,
    dim: Dimension = None,
    features: FeatureFiles = None,
    encoders: options.Encoders = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="METHOD.NAME=VALUE", help="A parameter, as in oenn.max_iter=200."),
    ] = None,
    by: Annotated[
        str, Option(help="What a fold keeps together: trial, rater, item or row.")
    ] = "trial",
    folds: Annotated[int, Option(metavar="N", help="How many folds.")] = 5,
    sizes: Annotated[
        bool,
        Option(
            "--sizes",
            help="Repeat it on growing parts of the study, for accuracy and time against size.",
        ),
    ] = False,
    max_seconds: Annotated[
        float,
        Option(
            metavar="S", help="With --sizes, leave out a method once one fit would take longer."
        ),
    ] = 120.0,
    seed: Seed = 0,
    jobs: Jobs = None,
    device: options.Device = "auto",
    scheduler: Scheduler = None,
) -> Result:
    """Run several methods on the same folds, and compare their errors and maps."""
    from poe.compute.choosing import choose_device, in_place_of_auto
    from poe.study.comparing.methods import Contest
    from poe.study.comparing.result import conclusion
    from poe.study.comparing.sizes import run_on_parts

    by_method = _by_method(settings or [])
    if output:
        names = [name for name in records.COMPARE_FILES if sizes or name not in records.SIZES_FILES]
        read = inputs.tables(*study.answers, study.names) + files_read(features)
        outputs.require_safe(output, names, read, removed=records.of_compare(output))
    choose_device(device, is_large=False)
    answers = inputs.read_study(study, output)
    with in_place_of_auto(device):
        kernels = read_kernels(features, encoders, study.names, answers.items, study.encoding)
    contest = Contest.of(methods or None, kernels, dim, by, folds, jobs, seed, by_method, device)
    answers = contest.shared_answers(answers)
    with options.cluster(scheduler), in_place_of_auto(device):
        by_size, result = (
            run_on_parts(contest, answers, max_seconds) if sizes else (None, contest.run(answers))
        )
    facts = {
        "version": poe.__version__,
        "protocol": result.protocol,
        "conclusion": " ".join(conclusion(result)),
        "methods": result.table.to_dict("index"),
        "distances": result.distances.to_dict(),
        "differences": result.differences.reset_index().to_dict("records"),
        "sizes": None if by_size is None else by_size.to_dict("records"),
    }
    parts = [str(result)] if by_size is None else [_sizes_in_words(by_size), str(result)]
    if output:
        parts.append(f"Wrote to {output}: {', '.join(_write(output, result, by_size, facts))}")
    return facts, "\n\n".join(parts)


def _by_method(settings: list[str]) -> dict[str, dict[str, Any]]:
    by_method: dict[str, dict[str, Any]] = {}
    for name, value in map(options.setting, settings):
        method, dot, parameter = name.partition(".")
        if not dot:
            raise ValueError(
                f"Here --set takes METHOD.NAME=VALUE, as in oenn.max_iter=200, but got {name!r}."
            )
        by_method.setdefault(method, {})[parameter] = value
    return by_method


def _sizes_in_words(by_size: Any) -> str:
    from poe.report.terminal_text import as_table

    scored = by_size.dropna(subset="accuracy")[
        ["method", "n_items", "n_questions", "accuracy", "seconds"]
    ]
    return f"On growing parts of the study\n{as_table(scored).replace('NaN', '')}"


def _write(output: Path, result: Any, by_size: Any, facts: dict[str, Any]) -> list[str]:
    from poe.io.tables.cells import write_csv
    from poe.report.comparison_page import render
    from poe.report.html import empty_figure
    from poe.report.plots.comparison import SIZES_FIGURE, lay_out_comparison
    from poe.support.files import staged

    page = render(
        result, by_size, command=shlex.join(["poe-embed", *sys.argv[1:]]), warnings=terminal.warned
    )
    earlier = records.of_compare(output)
    with staged(output, remove=earlier) as stage:
        (stage / "comparison.html").write_text(page, encoding="utf-8")
        write_csv(result.table.reset_index(), stage / "comparison.csv")
        if result.models:
            poe.plot_comparison(result, lay_out_comparison(result, figure := empty_figure()))
            figure.savefig(stage / "comparison.png")
        if by_size is not None:
            write_csv(by_size, stage / "sizes.csv")
        if by_size is not None and by_size["accuracy"].notna().any():
            poe.plot_sizes(by_size, (figure := empty_figure(SIZES_FIGURE)).subplots(1, 2))
            figure.savefig(stage / "sizes.png")
        records.write(stage / records.COMPARE_RECORD, facts)
        written = sorted(path.name for path in stage.iterdir())
        outputs.keep_others_files(stage, output, earlier)
    return written
