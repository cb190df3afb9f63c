"""Which files an earlier run is known to have written.

Only those may be removed, or passed over as not being answers.
"""

import hashlib
import itertools
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from poe.cli.options import as_json_text

SUMMARY = "summary.json"
FIT_FILES = {
    "map": ("embedding.csv", "model.poe", "map.png", SUMMARY),
    "report": ("report.html",),
    "regions": ("bootstrap.poe", "intervals.csv"),
    "scale": ("scale.csv",),
    "scale by rater": ("scale_by_rater.csv",),
    "axes": ("top_items.csv", "top_items.png"),
    "raters": ("rater_weights.csv", "rater_weights.png"),
    "groups": ("group_shifts.csv", "group_maps.csv", "group_maps.png", "group_comparison.poe"),
    "diagonal": ("diagonal_weights.csv", "diagonal_weights.png"),
    "properties": ("explained.csv", "explained.png"),
    "distances": ("distances.csv",),
}
ALL_FIT_FILES = tuple(itertools.chain(*FIT_FILES.values()))

COMPARE_RECORD = "comparison.json"
SIZES_FILES = ("sizes.csv", "sizes.png", "sizes.svg")
COMPARE_FILES = (
    "comparison.csv",
    "comparison.png",
    "comparison.svg",
    "comparison.html",
    *SIZES_FILES,
    COMPARE_RECORD,
)

GRAPH_RECORD = "graph.json"
GRAPH_FILES = ("graph.csv", "graph.graphml", "dropped.csv", "graph.png", GRAPH_RECORD)

ASK_TABLE = "questions.csv"
ASK_PAGE = "ask.html"
ASK_FILES = (ASK_TABLE, ASK_PAGE)

# By its name, the keys that tell each record from someone else's file of that name.
RECORD_KEYS = {
    SUMMARY: {"version", "method", "dimension", "command", "inputs", "checksum"},
    COMPARE_RECORD: {"version", "methods", "differences"},
    GRAPH_RECORD: {"version", "reduced", "diameter"},
}


def checksum(files: Iterable[Path]) -> str:
    """The SHA-256 of the files, one after another."""
    digest = hashlib.sha256()
    for file in files:
        with file.open("rb") as stream:
            hashlib.file_digest(stream, lambda: digest)
    return digest.hexdigest()


def write(path: Path, facts: dict[str, Any]) -> None:
    """Write a run's record.

    The checksums of the files beside it, and then its own, are added to ``facts``.
    """
    facts["outputs"] = {file.name: checksum([file]) for file in sorted(path.parent.iterdir())}
    facts["checksum"] = _checksum_of_record(json.loads(as_json_text(facts)))
    path.write_text(as_json_text(facts) + "\n", encoding="utf-8")


def is_edited(path: Path) -> bool:
    """Whether it is a record whose content has changed since it was written."""
    if path.suffix != ".json":
        return False
    record = _read_record(path, {"checksum", "outputs"})
    if not record:
        return False
    as_written = record.pop("checksum")
    return as_written != _checksum_of_record(record)


def listed(folder: Path) -> list[str]:
    """The names of the files that the folder's summary claims and that are still there."""
    return list(_claimed(folder, SUMMARY, ALL_FIT_FILES))


def of_fit(folder: Path) -> list[str]:
    """The names of the files that are as ``fit`` left them."""
    return _unchanged(folder, SUMMARY, ALL_FIT_FILES)


def of_compare(folder: Path) -> list[str]:
    """The names of the files that are as ``compare`` left them."""
    return _unchanged(folder, COMPARE_RECORD, COMPARE_FILES)


def of_graph(folder: Path) -> list[str]:
    """The names of the files that are as ``graph`` left them."""
    return _unchanged(folder, GRAPH_RECORD, GRAPH_FILES)


def written_in(folder: Path) -> list[str]:
    """The names of the files that any of those commands wrote."""
    return of_fit(folder) + of_compare(folder) + of_graph(folder)


def kept_in(folder: Path) -> list[str]:
    """The names under which those commands kept the files that they would have replaced."""
    ours = {*ALL_FIT_FILES, *COMPARE_FILES, *GRAPH_FILES}
    names = [path.name for path in folder.glob("*.kept*")]
    return [name for name in names if re.sub(r"\.kept\d*", "", name) in ours]


def figures_of_fit(folder: Path) -> dict[Path, str]:
    """The files from --figure that the folder's summary lists and that are still there.

    Each has the checksum that it had when it was drawn.
    """
    checksums = _read_record(folder / SUMMARY, RECORD_KEYS[SUMMARY]).get("figures")
    if not isinstance(checksums, dict):
        return {}
    present = [name for name in checksums if os.path.isfile(folder / name)]
    return {(folder / name).resolve(): checksums[name] for name in present}


def signed_page(page: bytes, table: Path) -> bytes:
    """``ask`` has no other record, so its page ends with its own checksum and its table's."""
    return page + f"\n<!-- {hashlib.sha256(page).hexdigest()} {checksum([table])} -->\n".encode()


def of_ask(folder: Path) -> list[str]:
    """The names of the files that are as ``ask`` left them."""
    if not (folder / ASK_PAGE).is_file():
        return []
    page, _, signature = (folder / ASK_PAGE).read_bytes().rpartition(b"\n<!-- ")
    checksums = {}
    if re.fullmatch(rb"\w+ \w+ -->\n", signature):
        checksums[ASK_PAGE] = hashlib.sha256(page).hexdigest()
    if (folder / ASK_TABLE).is_file():
        checksums[ASK_TABLE] = checksum([folder / ASK_TABLE])
    return [name for name in checksums if checksums[name].encode() in signature]


def _unchanged(folder: Path, record_name: str, names: Iterable[str]) -> list[str]:
    """Those of the files that have the checksums in the record, and the record itself."""
    return [
        name
        for name, as_written in _claimed(folder, record_name, names).items()
        if name == record_name or as_written == checksum([folder / name])
    ]


def _claimed(folder: Path, record_name: str, names: Iterable[str]) -> dict[str, str | None]:
    """Those of the files that the record lists and that are still there, with their checksums.

    A record may come from anyone, so it has no say over other names, such as "../thesis.tex".
    """
    checksums = _read_record(folder / record_name, RECORD_KEYS[record_name]).get("outputs")
    if not isinstance(checksums, dict):
        return {}
    checksums[record_name] = None
    present = [name for name in names if (folder / name).is_file()]
    return {name: checksums[name] for name in present if name in checksums}


def _read_record(path: Path, keys: set[str]) -> dict[str, Any]:
    """What a JSON file holds if it has these keys, and otherwise nothing."""
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) and keys.issubset(record) else {}


def _checksum_of_record(record: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()
