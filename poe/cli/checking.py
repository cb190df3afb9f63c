"""The command that says how good a study's answers are."""

from typing import Annotated

from typer import Option

import poe
from poe.cli import inputs, options
from poe.cli.options import Dimension, Jobs, Result, Scheduler, Seed, Study


def check(
    study: Study,
    dim: Dimension = None,
    details: Annotated[
        bool, Option("--details", help="Print every figure, and the checks that passed.")
    ] = False,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> Result:
    """Say how good the answers are: dimension, coverage, noise, who is unfinished, and what more
    would buy.
    """
    from poe.answers.comparisons import dropped_in_words
    from poe.report import audit_text
    from poe.study.asking import progress

    answers = inputs.read_study(study)
    with options.cluster(scheduler):
        audit = poe.audit(answers, n_components=dim, n_jobs=jobs, random_state=seed)
    batches = progress.by_batch(answers.progress)

    facts = {"reading": answers.reading, **audit.to_dict(), "batches": batches}
    facts["dropped_items"] = dict(answers.dropped_items)
    lines = [progress.in_words(batch) for batch in batches]
    lines += [dropped_in_words(reason, items) for reason, items in answers.dropped_items.items()]
    lines.append(str(audit) if details else audit_text.in_words(audit))
    return facts, "\n".join(lines)
