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
        width = len({key for each in records for key in (each if isinstance(each, dict) else ())})
        require_narrow(width, source.label)
        require_memory(
            16.0 * width * len(records), f"Reading {source.label}", "Save its trials alone."
        )
        table = from_frame(source.label, pd.DataFrame(records, dtype=object), 1)
    table.notes += notes
    return table


def _records(text: str) -> list[Any]:
    first, end = json.JSONDecoder().raw_decode(text := text.strip())
    if end < len(text):
        return [json.loads(line) for line in text.split("\n") if line.strip()]
    if not isinstance(first, dict):
        return (
            list(first)
            if any(isinstance(each, dict | list) for each in first)
            else [first] * bool(first)
        )
    # A download may wrap its rows, as in {"trials": [...]}.
    inner = [
        each
        for each in first.values()
        if isinstance(each, list) and each and isinstance(each[0], dict)
    ]
    return _records_of_next(first) or (inner[0] if len(inner) == 1 else [first])


def _require_shallow(values: list[Any], label: str) -> None:
    for _ in range(_MOST_LEVELS):
        parts = (
            each.values() if isinstance(each, dict) else each
            for each in values
            if isinstance(each, dict | list)
        )
        if not (
            values := [value for part in parts for value in part if isinstance(value, dict | list)]
        ):
            return
    raise TooLargeError(
        f"{label} nests its values over {_MOST_LEVELS} levels deep. Save it as a flat table."
    )


def _records_of_next(download: dict[str, Any]) -> list[dict[str, Any]]:
    """NEXT's nested JSON as the rows of its own CSV. Empty if this is not one."""
    records = []
    for rater, responses in download.get("participant_responses", {}).items():
        for response in responses:
            # Early versions number the targets by "index", and later ones by "target_id".
            winner = response.get("index_winner", response.get("target_winner"))
            record = {
                "participant_uid": response.get("participant_uid", rater),
                "target_winner": winner,
            }
            for target in response["target_indices"]:
                number, about = (
                    target.get("index", target.get("target_id")),
                    target.get("target", target),
                )
                record[f"target_{target['label']}"] = name = about.get(
                    "primary_description", number
                )
                if number == winner:
                    record["target_winner"] = name
            records.append(
                record
                | {key: response[key] for key in ("response_time", "alg_label") if key in response}
            )
    return records
