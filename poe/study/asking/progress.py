"""Which raters have not finished, and which lists nobody has."""

from typing import Any

import pandas as pd

from poe.study.asking.batches import list_names
from poe.support.checks import counted


def by_batch(progress: pd.DataFrame | None) -> list[dict[str, Any]]:
    """From ``Comparisons.progress``. A rater who changed lists has finished if they have finished either."""
    found = []
    for batch, own in () if progress is None else progress.groupby("batch", sort=False):
        is_whole, lists = (
            own["answered"] >= own["size"],
            list_names(own["n_lists"].max()) or own["list"].unique(),
        )
        finished, begun = own["rater"][is_whole].unique(), set(own["list"][own["answered"] > 0])
        is_short = ~own["rater"].isin(finished) & (
            (own["answered"] > 0) | (own["n_lists"] > 0) | (own["list"] == "")
        )
        found.append(
            {
                "batch": batch,
                "finished": sorted(finished),
                "unfinished": own.loc[is_short, ["rater", "list", "answered", "size"]].to_dict(
                    "records"
                ),
                "missing_lists": [name for name in lists if name and name not in begun],
                "unfinished_lists": [
                    name for name in lists if name and name in begun - set(own["list"][is_whole])
                ],
                "n_undone": int(own["undone"].sum()),
            }
        )
    return found


def in_words(batch: dict[str, Any]) -> str:
    """Every rater and list is named, since each is something to act on."""
    short = [
        f"{each['rater']} ({each['answered']:,} of {each['size']:,})"
        for each in batch["unfinished"]
    ]
    sentences = [f"Batch {batch['batch']}: {counted(batch['finished'], 'rater')} finished."]
    for title, names in [
        ("Unfinished", short),
        ("Lists with no answers", batch["missing_lists"]),
        ("Lists that were begun, but that nobody finished", batch["unfinished_lists"]),
    ]:
        sentences += [f"{title}: {', '.join(names)}."] * bool(names)
    if batch["n_undone"]:
        sentences.append(
            f"{counted(batch['n_undone'], 'question')} got a second answer, after one was taken back."
        )
    return " ".join(sentences)
