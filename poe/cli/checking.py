"""The command that says how good a study's answers are."""

import poe
from poe.cli import inputs, options
from poe.cli.options import Dimension, Jobs, Result, Scheduler, Seed, Study


def check(
    study: Study,
    dim: Dimension = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> Result:
    """Say how good the answers are: dimension, coverage, noise, who is unfinished, and what more
    would buy.
    """
    from poe.study.asking import progress

    answers = inputs.read_study(study)
    with options.cluster(scheduler):
        audit = poe.audit(answers, n_components=dim, n_jobs=jobs, random_state=seed)
    batches = progress.by_batch(answers.progress)

    facts = {"reading": answers.reading, **audit.to_dict(), "batches": batches}
    lines = [progress.in_words(batch) for batch in batches]
    lines.append(str(audit))
    return facts, "\n".join(lines)
