"""Which raters have not finished, and which lists nobody has."""

from typing import TypedDict

import pandas as pd

from poe.study.asking.batches import list_names
from poe.support.checks import counted


class UnfinishedRater(TypedDict):
    rater: str
    list: str
    answered: int
    size: int


class BatchProgress(TypedDict):
    """How far the raters of one batch have got. The command prints it as JSON."""

    batch: str
    finished: list[str]
    unfinished: list[UnfinishedRater]
    missing_lists: list[str]
    unfinished_lists: list[str]
    n_undone: int
    replaced: dict[str, int]  # By rater, the answers that they replaced by starting over.


def by_batch(progress: pd.DataFrame | None) -> list[BatchProgress]:
    """From ``Comparisons.progress``, which has a line for each rater's run through a list."""
    if progress is None:
        return []
    return [_progress_of(batch, runs) for batch, runs in progress.groupby("batch", sort=False)]


def in_words(batch: BatchProgress) -> str:
    """Every rater and list is named, since each is something to act on."""
    unfinished = [
        f"{run['rater']} ({run['answered']:,} of {run['size']:,})" for run in batch["unfinished"]
    ]
    replaced = [f"{rater} ({counted(n, 'answer')})" for rater, n in batch["replaced"].items()]
    names_by_title = {
        "Unfinished": unfinished,
        "Lists with no answers": batch["missing_lists"],
        "Lists that were begun, but that nobody finished": batch["unfinished_lists"],
        "Replaced by later answers, as the rater started over or two people shared an id": replaced,
    }
    sentences = [f"Batch {batch['batch']}: {counted(batch['finished'], 'rater')} finished."]
    for title, names in names_by_title.items():
        if names:
            sentences.append(f"{title}: {', '.join(names)}.")
    if batch["n_undone"]:
        questions = counted(batch["n_undone"], "question")
        sentences.append(f"{questions} got a second answer, after one was taken back.")
    return " ".join(sentences)


def _progress_of(batch: str, runs: pd.DataFrame) -> BatchProgress:
    is_begun = runs["answered"] > 0
    is_whole = runs["answered"] >= runs["size"]

    # A rater who changed lists has finished if they have finished either.
    finished = runs["rater"][is_whole].unique()
    is_expected = is_begun | (runs["n_lists"] > 0) | (runs["list"] == "")
    is_short = is_expected & ~runs["rater"].isin(finished)
    unfinished = runs.loc[is_short, ["rater", "list", "answered", "size"]]

    lists = list_names(runs["n_lists"].max())
    if not lists:
        lists = [name for name in runs["list"].unique() if name]
    begun = set(runs["list"][is_begun])
    abandoned = begun - set(runs["list"][is_whole])

    replaced = runs.groupby("rater")["replaced"].sum()

    return BatchProgress(
        batch=batch,
        finished=sorted(finished),
        unfinished=unfinished.to_dict("records"),
        missing_lists=[name for name in lists if name not in begun],
        unfinished_lists=[name for name in lists if name in abandoned],
        n_undone=int(runs["undone"].sum()),
        replaced=replaced[replaced > 0].to_dict(),
    )
