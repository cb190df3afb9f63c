"""The command that compares methods."""

import shlex
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import poe
from poe.cli import inputs, options, outputs, records, terminal
from poe.cli.advice import in_flags
from poe.cli.features import files_read, read_kernels, require_devices
from poe.cli.options import Dimension, FeatureFiles, Jobs, Result, Scheduler, Seed, Study
from poe.study.methods import METHODS

if TYPE_CHECKING:
    import pandas as pd

    from poe.study.comparing.result import MethodComparison


def _methods_help() -> str:
    plain = [name for name, method in METHODS.items() if method.features != "needed"]
    on_features = [name for name, method in METHODS.items() if method.features == "needed"]
    unusual = [name for name, method in METHODS.items() if not method.is_compared]
    return (
        f"{', '.join(plain)}; with features, {', '.join(on_features)}. Repeat it for each. "
        f"By default, all but {' and '.join(unusual)}."
    )


_Output = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        metavar="DIR",
        help="Also write comparison.html, its tables and its figures here.",
    ),
]
_Methods = Annotated[list[str] | None, Option("--method", help=_methods_help())]
_Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="METHOD.NAME=VALUE", help="A parameter, as in oenn.max_iter=200."),
]
_By = Annotated[str, Option(help="What a fold keeps together: trial, rater, item or row.")]
_Folds = Annotated[int, Option(metavar="N", help="How many folds.")]
_Repeats = Annotated[
    int | None,
    Option(
        metavar="N",
        help="With --by item, how many times to deal the items into folds. "
        "By default, from 3 to 10 times, until the margins are steady.",
    ),
]
_Sizes = Annotated[
    bool,
    Option(
        "--sizes",
        help="Repeat it on growing parts of the study, for accuracy and time against size.",
    ),
]
_MaxSeconds = Annotated[
    float,
    Option(metavar="S", help="With --sizes, leave out a method once one fit would take longer."),
]


def compare(
    study: Study,
    output: _Output = None,
    methods: _Methods = None,
    dim: Dimension = None,
    features: FeatureFiles = None,
    encoders: options.Encoders = None,
    settings: _Settings = None,
    by: _By = "trial",
    folds: _Folds = 5,
    repeats: _Repeats = None,
    sizes: _Sizes = False,
    max_seconds: _MaxSeconds = 120.0,
    seed: Seed = 0,
    jobs: Jobs = None,
    device: options.Device = "auto",
    scheduler: Scheduler = None,
) -> Result:
    """Test the SDPs, the network and the direct solver on the same held-out answers."""
    from poe.compute.choosing import in_place_of_auto
    from poe.study.comparing.methods import Contest
    from poe.study.comparing.sizes import run_on_parts
    from poe.study.comparing.wording import printed_sizes

    # Check what can be checked before the long work.
    settings_by_method = _settings_by_method(settings or [])
    if output:
        _require_safe(output, study, features, with_sizes=sizes)
    require_devices(device, *settings_by_method.values())

    # Read the study, and run the methods.
    answers = inputs.read_study(study, output)
    with in_place_of_auto(device):
        kernels = read_kernels(features, encoders, study.names, answers.items, study.encoding)
    contest = Contest.of(
        methods or None,
        kernels=kernels,
        n_components=dim,
        by=by,
        n_splits=folds,
        n_repeats=repeats,
        n_jobs=jobs,
        random_state=seed,
        settings=settings_by_method,
        device=device,
    )
    answers = contest.shared_answers(answers)
    by_size = None
    with options.cluster(scheduler), in_place_of_auto(device):
        if sizes:
            by_size, comparison = run_on_parts(contest, answers, max_seconds)
        else:
            comparison = contest.run(contest.split(answers))

    # Show the results.
    comparison = replace(comparison, table=_with_notes_in_flags(comparison.table))
    paragraphs = [str(comparison)]
    if by_size is not None:
        by_size = _with_notes_in_flags(by_size)
        paragraphs.append(printed_sizes(by_size))
    facts = _facts(comparison, by_size)
    if output:
        written = _write(output, comparison, by_size, facts)
        paragraphs.append(f"Wrote to {output}: {', '.join(written)}")
    return facts, "\n\n".join(paragraphs)


def _settings_by_method(settings: list[str]) -> dict[str, dict[str, Any]]:
    by_method: dict[str, dict[str, Any]] = {}
    for name, value in map(options.setting, settings):
        method, dot, parameter = name.partition(".")
        if not dot:
            raise ValueError(
                f"Here --set takes METHOD.NAME=VALUE, as in oenn.max_iter=200, but got {name!r}."
            )
        by_method.setdefault(method, {})[parameter] = value
    return by_method


def _require_safe(
    output: Path, study: Study, features: list[str] | None, *, with_sizes: bool
) -> None:
    """The results must be writable, and must replace no input."""
    names = list(records.COMPARE_FILES)
    if not with_sizes:
        names = [name for name in names if name not in records.SIZES_FILES]
    read = inputs.tables(*study.answers, study.names) + files_read(features)
    outputs.require_safe(output, names, read, removed=records.of_compare(output))


def _with_notes_in_flags(table: "pd.DataFrame") -> "pd.DataFrame":
    return table.assign(note=[in_flags(note, "compare") for note in table["note"]])


def _facts(comparison: "MethodComparison", by_size: "pd.DataFrame | None") -> dict[str, Any]:
    from poe.study.comparing.result import conclusion

    head_to_head = comparison.head_to_head
    return {
        "version": poe.__version__,
        "protocol": comparison.protocol,
        "n_repeats": comparison.n_repeats,
        "conclusion": " ".join(conclusion(comparison)),
        "head_to_head": asdict(head_to_head) if head_to_head else None,
        "methods": comparison.table.to_dict("index"),
        "distances": comparison.distances.to_dict(),
        "differences": comparison.differences.reset_index().to_dict("records"),
        "sizes": None if by_size is None else by_size.to_dict("records"),
    }


def _write(
    output: Path,
    comparison: "MethodComparison",
    by_size: "pd.DataFrame | None",
    facts: dict[str, Any],
) -> list[str]:
    """Write all the files or none, and return their names."""
    from poe.io.tables.cells import write_csv
    from poe.report.comparison_page import figure_files, render
    from poe.support.files import staged

    command = shlex.join(["poe-embed", *sys.argv[1:]])
    page = render(comparison, by_size, command=command, warnings=terminal.warned)
    figures = figure_files(comparison, by_size)
    earlier = records.of_compare(output)
    with staged(output, remove=earlier) as stage:
        (stage / "comparison.html").write_text(page, encoding="utf-8")
        write_csv(comparison.table.reset_index(), stage / "comparison.csv")
        if by_size is not None:
            write_csv(by_size, stage / "sizes.csv")
        for name, content in figures.items():
            (stage / name).write_bytes(content)
        records.write(stage / records.COMPARE_RECORD, facts)
        written = sorted(path.name for path in stage.iterdir())
        outputs.keep_others_files(stage, output, earlier)
    return written
