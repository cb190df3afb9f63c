"""The command that writes a batch of questions, and the page on which to answer them."""

import csv
import io
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from poe.cli import inputs, outputs, records
from poe.cli.features import files_read, read_kernels
from poe.cli.help_groups import DESIGN
from poe.cli.options import Encoders, FeatureFiles, Jobs, Output, Result, Seed, StudySoFar
from poe.cli.page_options import PageOptions
from poe.cli.records import ASK_FILES, ASK_PAGE, ASK_TABLE

if TYPE_CHECKING:
    import pandas as pd

    from poe.answers.comparisons import Comparisons
    from poe.report.task_page import PageSettings

_LONGEST_ANSWER = 60  # Seconds. A rater who takes longer has gone away.


def ask(
    study: StudySoFar,
    count: Annotated[
        int, Option(metavar="N", min=1, help="How many questions, of all purposes together.")
    ],
    output: Output = Path("ask"),
    items: Annotated[
        Path | None,
        Option(
            metavar="FILE|FOLDER",
            help="A name on each line, or a folder of pictures or sounds for raters to get.",
        ),
    ] = None,
    n_options: Annotated[
        int | None,
        Option(
            "--options",
            metavar="N",
            help="For k-of-n or ranking, how many options are shown. At first, it is 8 or 4.",
            rich_help_panel=DESIGN,
        ),
    ] = None,
    n_chosen: Annotated[
        int | None,
        Option(
            "--choose",
            metavar="K",
            help="How many of those options to pick. At first, it is 2 or all.",
            rich_help_panel=DESIGN,
        ),
    ] = None,
    ordered: Annotated[
        bool,
        Option(
            "--ordered",
            help="The items are levels, in order: use MLDS's design.",
            rich_help_panel=DESIGN,
        ),
    ] = False,
    features: FeatureFiles = None,
    encoders: Encoders = None,
    raters: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            help="Deal the questions among N raters. By default, each rater gets them all.",
        ),
    ] = None,
    *,
    page_options: PageOptions,
    random: Annotated[
        float,
        Option(
            metavar="SHARE",
            help="The share of random questions, to measure accuracy on.",
            rich_help_panel=DESIGN,
        ),
    ] = 0.1,
    repeats: Annotated[
        float,
        Option(
            metavar="SHARE",
            help="The share of questions asked twice, for the noise ceiling.",
            rich_help_panel=DESIGN,
        ),
    ] = 0.1,
    checks: Annotated[
        float,
        Option(
            metavar="SHARE",
            help="The share of attention checks, which have a right answer.",
            rich_help_panel=DESIGN,
        ),
    ] = 0.02,
    seed: Seed = 0,
    jobs: Jobs = None,
) -> Result:
    """Choose what to ask next, and write questions.csv and ask.html, a page on which raters
    answer.
    """
    import numpy as np

    from poe.io.features.stimuli import read_items
    from poe.io.studies.layouts import MATRICES, RATED
    from poe.report.task_page import render_task
    from poe.study.asking.batches import Shares, make_batch, practice_questions
    from poe.study.asking.choosing import all_items
    from poe.study.asking.tasks import task_for
    from poe.support.checks import counted, warn

    # Check the options, and that nothing will be lost.
    shares = Shares(random, repeats, checks)
    settings = page_options.settings()
    sources = study.answers or []
    _require_no_answers_in(output, [*sources, items])
    input_files = _answer_files(sources, items, output) + inputs.tables(study.names)
    input_files += inputs.stimuli(items) + files_read(features) + page_options.files
    outputs.require_safe(output, ASK_FILES, input_files)

    # Read the study so far.
    answers = _read_answers(study)
    is_kind_of_file = answers and study.kind in (*RATED, *MATRICES)  # It is no kind of question.
    kind = None if is_kind_of_file else study.kind
    task = task_for(kind, n_options, n_chosen, answers, candidates=None)
    settings = page_options.continued(settings, answers, sources, output)
    names = None
    stimuli: dict[str, Path] = {}
    if items:
        answered_items = np.empty(0) if answers is None else answers.items
        names, stimuli = read_items(items, answered_items)
    every_item = all_items(answers, names)
    kernels = {}
    if answers:
        kernels = read_kernels(features, encoders, study.names, every_item, study.encoding)

    # Choose the questions, and write them.
    batch = make_batch(
        answers,
        count,
        task,
        shares,
        n_raters=raters,
        items=names,
        ordered=ordered,
        seed=seed,
        kernels=kernels or None,
        n_jobs=jobs,
    )
    practice = practice_questions(task, every_item, settings.practice, seed)
    page = render_task(batch, practice, task, stimuli, settings, _seconds_each(answers))
    if ordered and names:
        _warn_if_unsorted(names)
    if answers is not None and not items:
        warn(
            "Raters will see the items' names, and only those answered about. "
            "For pictures or sounds, give --items."
        )
    _write(output, batch, page.encode())

    purposes = batch["purpose"].value_counts().to_dict()
    lists = batch["rater"].unique().tolist() if raters else None
    facts = {
        "kind": task.kind,
        "n_questions": len(batch),
        "n_items": len(every_item),
        "purposes": purposes,
        "raters": lists,
        "files": [str(output / name) for name in ASK_FILES],
    }
    questions = counted(batch, f"{task.kind} question")
    by_purpose = ", ".join(f"{number:,} {purpose}" for purpose, number in purposes.items())
    lines = [
        f"{questions} on {counted(every_item, 'item')}: {by_purpose}.",
        f"Wrote to {output}: {ASK_PAGE}, {ASK_TABLE}",
        *_next_steps(settings, lists, task.responses),
    ]
    return facts, "\n".join(lines)


def _require_no_answers_in(output: Path, named: list[Path | None]) -> None:
    """An earlier batch may be replaced only while nobody has answered it, or named it as input."""
    from poe.io.tables.sources import only_source

    earlier = output / ASK_TABLE
    if not earlier.is_file():
        return
    rows = csv.reader(io.StringIO(only_source(earlier).text(), newline=""))
    header = next(rows, [])
    is_batch = header[-2:] == ["purpose", "response"]
    has_responses = any(row and row[-1].strip() for row in rows)
    is_named = any(path and path.is_file() and path.samefile(earlier) for path in named)
    if not is_batch or has_responses or is_named:
        raise ValueError(
            f"{earlier} may hold answers, and would be replaced. "
            "Give each batch a folder of its own with -o."
        )


def _answer_files(sources: list[Path], items: Path | None, output: Path) -> list[Path]:
    """An unanswered batch may lie in a folder of answers, and still be replaced."""
    batch_files = {output.resolve() / name for name in ASK_FILES}
    files = []
    for file in inputs.tables(*sources):
        entry = file.parent.resolve() / file.name  # Where it is listed, even if it is a link.
        if entry not in batch_files or file in (*sources, items):
            files.append(file)
    return files


def _read_answers(study: StudySoFar) -> "Comparisons | None":
    if not study.answers:
        return None
    if study.kind == "k-of-n":
        # A file of such questions says what it is, and the reader has no such kind.
        study = replace(study, kind=None)
    return inputs.read_study(study)


def _warn_if_unsorted(levels: list[object]) -> None:
    from poe.answers import naming
    from poe.support.checks import warn

    in_sorted_order, _ = naming.encode(naming.as_array(levels))
    if in_sorted_order.tolist() != levels:
        warn(
            "The names of the levels do not sort in their order, so files of answers will not "
            "carry it. Give --ordered with every batch, or start each name with its rank, as in "
            "01-none."
        )


def _write(output: Path, batch: "pd.DataFrame", page: bytes) -> None:
    from poe.io.tables.cells import write_csv
    from poe.support.checks import warn
    from poe.support.files import staged

    ours = records.of_ask(output)
    if ASK_PAGE in ours and not (output / ASK_PAGE).read_bytes().startswith(page):
        warn(
            f"This replaces another batch in {output}. "
            "Raters who have not finished it need a copy of its page."
        )
    with staged(output) as stage:
        write_csv(batch.assign(response=""), stage / ASK_TABLE)
        (stage / ASK_PAGE).write_bytes(records.signed_page(page, stage / ASK_TABLE))
        outputs.keep_others_files(stage, output, ours)


def _seconds_each(answers: "Comparisons | None") -> float | None:
    """The mean time of an answer on the page so far."""
    import numpy as np

    if answers is None or answers.progress is None:
        return None
    if answers.seconds is None or np.isnan(answers.seconds).all():
        return None
    return float(np.nanmean(answers.seconds.clip(0, _LONGEST_ANSWER)))


def _next_steps(settings: "PageSettings", lists: list[str] | None, responses: str) -> list[str]:
    if settings.service is None:
        lines = [
            f"Raters open {ASK_PAGE}, which saves their answers as a file that they send you.",
            f"Or fill in the response column of {ASK_TABLE} {responses}.",
        ]
    elif settings.service == "jatos":
        lines = [f'Make {ASK_PAGE} the one component of a JATOS study, and tick "Allow reload".']
    else:
        lines = [
            f"Put {ASK_PAGE} on any web host, and give everyone its address. "
            f"It sends to {settings.submit}."
        ]
    if settings.service == "datapipe":
        conditions = f", and condition assignment with {len(lists)} conditions" if lists else ""
        lines.append(
            f"In DataPipe, enable data collection{conditions}. "
            "Set no session limit: a rater sends several files."
        )
        lines.append(
            "Download any queued files from its dashboard too. It deletes them after seven days."
        )
    if lists:
        is_dealt = settings.service in ("jatos", "datapipe")
        how = "in turn" if is_dealt else "by their id, so that some lists get none"
        lines.append(
            f"The lists are {lists[0]} to {lists[-1]}. {ASK_PAGE}?list={lists[0]} opens the first."
        )
        lines.append(f"Raters who are given no list get one {how}.")
    return lines
