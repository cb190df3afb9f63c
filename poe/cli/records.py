"""Which files an earlier run is known to have written. Only those may be removed, or passed over as not answers."""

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
COMPARE_RECORD, SIZES_FILES = "comparison.json", ("sizes.csv", "sizes.png")
COMPARE_FILES = (
    "comparison.csv",
    "comparison.png",
    "comparison.html",
    *SIZES_FILES,
    COMPARE_RECORD,
)
ASK_TABLE, ASK_PAGE = "questions.csv", "ask.html"
GRAPH_RECORD = "graph.json"
GRAPH_FILES = ("graph.csv", "graph.graphml", "dropped.csv", "graph.png", GRAPH_RECORD)
_IN_EVERY_SUMMARY = {"version", "method", "dimension", "command", "inputs"}


def checksum(files: Iterable[Path]) -> str:
    """The SHA-256 of the files, one after another."""
    digest = hashlib.sha256()
    for file in files:
        with file.open("rb") as stream:
            hashlib.file_digest(stream, lambda: digest)
    return digest.hexdigest()


def listed(folder: Path) -> dict[str, str | None]:
    """The files that the folder's summary claims and that are still there, each with its checksum if it has one."""
    if not (summary := _record(folder / SUMMARY, _IN_EVERY_SUMMARY)):
        return {}
    if isinstance(summary.get("outputs"), dict):
        files = summary["outputs"] | {SUMMARY: None}
    else:  # Release 0.1.0 kept no list, but its keys tell what it wrote.
        parts = {"map": True, "report": "audit" in summary, "regions": summary.get("bootstrap")}
        files = {
            name: None for part, written in parts.items() if written for name in FIT_FILES[part]
        }
    # A summary may come from anyone, so it has no say over other names, such as "../thesis.tex".
    ours = [name for names in FIT_FILES.values() for name in names]
    return {name: files[name] for name in ours if name in files and (folder / name).is_file()}


def of_fit(folder: Path) -> list[str]:
    """The names of the files that are as ``fit`` left them."""
    return [
        name
        for name, digest in listed(folder).items()
        if digest in (None, checksum([folder / name]))
    ]


def of_compare(folder: Path) -> list[str]:
    """The names of the files that are as ``compare`` left them. Before 0.3.0 its only record was its table's header."""
    if recorded := _as_recorded(
        folder, COMPARE_RECORD, {"version", "methods", "differences"}, COMPARE_FILES
    ):
        return recorded
    try:
        with (folder / COMPARE_FILES[0]).open("rb") as table:
            header = table.readline().strip().split(b",")
    except OSError:
        return []
    is_ours = header[0] == b"method" and b"test_error" in header
    return [name for name in COMPARE_FILES[:2] if is_ours and (folder / name).is_file()]


def of_graph(folder: Path) -> list[str]:
    """The names of the files that are as ``graph`` left them."""
    return _as_recorded(folder, GRAPH_RECORD, {"version", "reduced", "diameter"}, GRAPH_FILES)


def written_in(folder: Path) -> list[str]:
    """The names of the files that any of those commands wrote."""
    return of_fit(folder) + of_compare(folder) + of_graph(folder)


def kept_in(folder: Path) -> list[str]:
    """The names under which those commands kept the files that they would have replaced."""
    ours = {*itertools.chain(*FIT_FILES.values()), *COMPARE_FILES, *GRAPH_FILES}
    return [
        path.name for path in folder.glob("*.kept*") if re.sub(r"\.kept\d*", "", path.name) in ours
    ]


def write(path: Path, facts: dict[str, Any]) -> None:
    """A run's record, with the checksums of the files beside it and then its own. Both are added to ``facts``."""
    facts["outputs"] = {file.name: checksum([file]) for file in sorted(path.parent.iterdir())}
    facts["checksum"] = _digest(json.loads(as_json_text(facts)))
    path.write_text(as_json_text(facts) + "\n", encoding="utf-8")


def is_edited(path: Path) -> bool:
    """Whether it is a record whose content has changed since it was written."""
    record = _record(path, {"checksum", "outputs"}) if path.suffix == ".json" else {}
    return bool(record) and record.pop("checksum") != _digest(record)


def figures_of_fit(folder: Path) -> dict[Path, str]:
    """Those from --figure that the folder's summary lists and that are still there, with the checksums they had."""
    digests = _record(folder / SUMMARY, _IN_EVERY_SUMMARY).get("figures")
    listed = digests.items() if isinstance(digests, dict) else ()
    return {
        (folder / name).resolve(): digest
        for name, digest in listed
        if os.path.isfile(folder / name)
    }


def signed_page(page: bytes, table: Path) -> bytes:
    """``ask`` has no other record, so its page ends with its own checksum and its table's."""
    return page + f"\n<!-- {hashlib.sha256(page).hexdigest()} {checksum([table])} -->\n".encode()


def of_ask(folder: Path) -> list[str]:
    """The names of the files that are as ``ask`` left them."""
    if not (folder / ASK_PAGE).is_file():
        return []
    page, _, digests = (folder / ASK_PAGE).read_bytes().rpartition(b"\n<!-- ")
    own = (
        {ASK_PAGE: hashlib.sha256(page).hexdigest()}
        if re.fullmatch(rb"\w+ \w+ -->\n", digests)
        else {}
    )
    own |= {ASK_TABLE: checksum([folder / ASK_TABLE])} if (folder / ASK_TABLE).is_file() else {}
    return [name for name, digest in own.items() if digest.encode() in digests]


def _digest(record: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()


def _as_recorded(folder: Path, record: str, keys: set[str], names: Iterable[str]) -> list[str]:
    """Those of the files that have the checksums in the record, and the record itself."""
    digests = _record(folder / record, keys).get("outputs")
    if not isinstance(digests, dict):
        return []
    present = [name for name in names if (folder / name).is_file()]
    return [
        name for name in present if name == record or digests.get(name) == checksum([folder / name])
    ]


def _record(path: Path, keys: set[str]) -> dict[str, Any]:
    """What a JSON file holds if it has these keys, and otherwise nothing."""
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) and keys.issubset(record) else {}
