"""JSON and JSON Lines: a record for each row, or any other shape that pandas writes."""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd

from poe.io.tables.formats.frames import with_types
from poe.io.tables.sources import Source, opening
from poe.io.tables.table import Recogniser, require_narrow
from poe.support.checks import TooLargeError, listing, require_memory

_MOST_LEVELS = 100
_ROW_NUMBER = re.compile(r"0|[1-9]\d{0,17}")


class _Rows(NamedTuple):
    records: list[Any]
    names: list[Any] | None = None


def read_records(source: Source, recognise: Recogniser) -> pd.DataFrame:
    text = source.text()
    require_memory(20.0 * len(text), f"Reading {source.label}", "Save it as CSV.")
    with opening(source.label):
        document = _document(text)
        rows = _rows(document, recognise)
    if rows is None:
        raise ValueError(
            f"{source.label} has the keys {listing(document)}, which may be its columns or its "
            "rows. Save a record for each row, with the names of items in columns. In pandas, that "
            'is reset_index().to_json(orient="records").'
        )
    records = rows.records
    if recognise and records and _holds_columns(records[0], recognise):
        raise ValueError(
            f"{source.label} has whole columns nested among other entries. Save a record for each "
            'row, as to_json(orient="records") of pandas does.'
        )
    with opening(source.label):
        _require_shallow(records, source.label)
        width = len({key for record in records if isinstance(record, dict) for key in record})
        require_narrow(width, source.label)
        require_memory(
            16.0 * width * len(records), f"Reading {source.label}", "Save its trials alone."
        )
        return pd.DataFrame(records, _index(rows.names), dtype=object).apply(with_types)


def _document(text: str) -> Any:
    text = text.strip()
    document, end = json.JSONDecoder().raw_decode(text)
    if end < len(text):
        return [json.loads(line) for line in text.split("\n") if line.strip()]
    return document


def _rows(document: Any, recognise: Recogniser) -> _Rows | None:
    """None if its rows cannot be told from its columns."""
    if not isinstance(document, dict):
        is_table = not document or any(isinstance(entry, dict | list) for entry in document)
        return _Rows(list(document) if is_table else [document])
    if records := _records_of_next(document) or _unwrapped(document):
        return _Rows(records)
    if document.keys() - {"index"} == {"columns", "data"}:  # pandas calls this shape "split".
        titles = document["columns"]
        if len(set(titles)) < len(titles):
            raise ValueError("two of its columns have one title")
        records = [dict(zip(titles, row, strict=True)) for row in document["data"]]
        return _Rows(records, document.get("index"))
    if {type(value) for value in document.values()} in ({dict}, {list}):
        return _rows_of_grid(document, recognise)
    return _Rows([document])


def _unwrapped(document: dict[str, Any]) -> list[Any]:
    """A download may wrap its rows, as in {"trials": [...]}. Empty if this one does not."""
    lists_of_records = [
        value
        for value in document.values()
        if isinstance(value, list) and value and isinstance(value[0], dict)
    ]
    return lists_of_records[0] if len(lists_of_records) == 1 else []


def _rows_of_grid(document: dict[str, Any], recognise: Recogniser) -> _Rows | None:
    """From cells by column and then by row, or the other way round. The titles tell which."""
    are_lists = isinstance(next(iter(document.values())), list)
    grid = {key: dict(enumerate(cells)) if are_lists else cells for key, cells in document.items()}
    outer = list(grid)
    inner: list[Any] = list(dict.fromkeys(key for cells in grid.values() for key in cells))
    if recognise is None or recognise(outer) is not None:
        is_by_column = True
    elif are_lists:
        return None
    elif recognise(inner) is not None:
        is_by_column = False
    else:
        # Keys that are numbers count the rows, unless the cells may be the entries of vectors.
        is_by_column = _are_numbers(inner)
        has_text = any(isinstance(cell, str) for cells in grid.values() for cell in cells.values())
        if not has_text or is_by_column == _are_numbers(outer):
            return None
    if not is_by_column:
        return _Rows(list(grid.values()), outer)
    if are_lists and len(set(map(len, grid.values()))) > 1:
        raise ValueError("its columns differ in length")
    require_memory(100.0 * len(outer) * len(inner), "Reading JSON by column", "Save it as CSV.")
    return _Rows([{title: cells.get(row) for title, cells in grid.items()} for row in inner], inner)


def _holds_columns(record: Any, recognise: Callable[[list[str]], Any]) -> bool:
    """Whether what should be one row is a table, with many cells under each known title."""
    if not isinstance(record, dict):
        return False
    titles = [
        str(title)
        for title, cells in record.items()
        if isinstance(cells, list) or (isinstance(cells, dict) and _are_numbers(list(cells)))
    ]
    return len(titles) > 2 and recognise(titles) is not None


def _are_numbers(keys: list[Any]) -> bool:
    return all(_ROW_NUMBER.fullmatch(str(key)) for key in keys)


def _index(names: list[Any] | None) -> pd.Index | None:
    """As pandas had it, before JSON turned its numbers into text."""
    if names is None:
        return None
    if not _are_numbers(names):
        return pd.Index(list(map(str, names)))
    numbers = list(map(int, names))
    return None if numbers == list(range(len(names))) else pd.Index(numbers)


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
