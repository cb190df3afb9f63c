"""JSON and JSON Lines, with a record for each row."""

import json
from typing import Any

import pandas as pd

from poe.io.tables.sources import Source, opening
from poe.io.tables.table import Table, from_frame, require_narrow
from poe.support.checks import TooLargeError, require_memory

_MOST_LEVELS = 100


def read_records(source: Source) -> Table:
    text, notes = source.decoded()
    require_memory(20.0 * len(text), f"Reading {source.label}", "Save it as CSV.")
    with opening(source.label):
        records = _records(text)
        _require_shallow(records, source.label)
        width = len({key for record in records if isinstance(record, dict) for key in record})
        require_narrow(width, source.label)
        require_memory(
            16.0 * width * len(records), f"Reading {source.label}", "Save its trials alone."
        )
        table = from_frame(source.label, pd.DataFrame(records, dtype=object), first_row=1)
    table.notes += notes
    return table


def _records(text: str) -> list[Any]:
    text = text.strip()
    document, end = json.JSONDecoder().raw_decode(text)
    if end < len(text):
        return [json.loads(line) for line in text.split("\n") if line.strip()]
    if isinstance(document, dict):
        return _records_of_next(document) or _unwrapped(document)
    if any(isinstance(entry, dict | list) for entry in document):
        return list(document)
    return [document] if document else []


def _unwrapped(document: dict[str, Any]) -> list[Any]:
    """A download may wrap its rows, as in {"trials": [...]}. Otherwise it is one row."""
    lists_of_records = [
        value
        for value in document.values()
        if isinstance(value, list) and value and isinstance(value[0], dict)
    ]
    return lists_of_records[0] if len(lists_of_records) == 1 else [document]


def _require_shallow(records: list[Any], label: str) -> None:
    level = [record for record in records if isinstance(record, dict | list)]
    for _ in range(_MOST_LEVELS):
        contents = (value.values() if isinstance(value, dict) else value for value in level)
        level = [value for values in contents for value in values if isinstance(value, dict | list)]
        if not level:
            return
    raise TooLargeError(
        f"{label} nests its values over {_MOST_LEVELS} levels deep. Save it as a flat table."
    )


def _records_of_next(download: dict[str, Any]) -> list[dict[str, Any]]:
    """NEXT's nested JSON as the rows of its own CSV. Empty if this is not one."""
    by_rater = download.get("participant_responses", {})
    return [
        _record_of_next(response, rater)
        for rater, responses in by_rater.items()
        for response in responses
    ]


def _record_of_next(response: dict[str, Any], rater: str) -> dict[str, Any]:
    # Early versions number the targets by "index", and later ones by "target_id".
    winner = response.get("index_winner", response.get("target_winner"))
    record = {"participant_uid": response.get("participant_uid", rater), "target_winner": winner}
    for target in response["target_indices"]:
        number = target.get("index", target.get("target_id"))
        name = target.get("target", target).get("primary_description", number)
        record[f"target_{target['label']}"] = name
        if number == winner:
            record["target_winner"] = name
    for key in ("response_time", "alg_label"):
        if key in response:
            record[key] = response[key]
    return record
