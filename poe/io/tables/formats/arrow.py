"""Parquet and Arrow, which need pyarrow."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

import pandas as pd

from poe.io.tables.sources import ARROW_FILES, MOST_UNPACKED, Source, opening, require_small
from poe.io.tables.table import require_narrow
from poe.support.checks import require_memory

# How Spark, Dask, pyarrow and Hugging Face number the parts of one table.
_PART_NUMBER = re.compile(r"^part[-.]\d+.*|^[0-9a-f]{32}-\d+$|-\d+-of-\d+.*")
_IN_PARTITION = re.compile(r"data_\d+|0+")  # As DuckDB and Polars name them.
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_BATCH_BYTES = 2**22


def read_arrow(source: Source) -> pd.DataFrame:
    return _to_pandas(_read(source), source.label)


def from_arrow_stream(stream: Any) -> pd.DataFrame:
    """A table in memory, from pyarrow or from another library that offers Arrow's interface."""
    label = "The table"
    pyarrow = _pyarrow(label)
    with opening(label):
        table = pyarrow.table(stream)
    return _to_pandas(table, label)


def with_parts_joined(files: Iterable[Source]) -> Iterator[Source]:
    """A table that was saved in parts becomes one file, lest each part be taken for a rater."""
    datasets: dict[PurePath, _Dataset] = {}
    for file in files:
        whole = _part_of(file)
        if whole is None:
            yield file
        else:
            datasets.setdefault(whole, _Dataset(whole)).add(file)
        del file  # Its bytes are freed before the next is read.
    for dataset in datasets.values():
        yield dataset.as_one_file()


@dataclass
class _Dataset:
    """The parts of one table."""

    path: PurePath
    parts: list[Any] = field(default_factory=list)
    n_packed: int = 0  # Bytes.
    n_unpacked: int = 0

    def add(self, file: Source) -> None:
        pyarrow = _pyarrow(file.label)
        part = _read(file)
        for title, value in _partitions(file).items():
            if title not in part.column_names:
                cell = pyarrow.scalar(value, pyarrow.string())
                part = part.append_column(title, pyarrow.repeat(cell, len(part)))
        self.n_packed += len(file.content)
        self.n_unpacked += part.nbytes
        _require_room(self.n_unpacked, self.n_packed, str(self.path))
        self.parts.append(part)

    def as_one_file(self) -> Source:
        label = str(self.path)
        pyarrow = _pyarrow(label)
        with opening(label):
            table = pyarrow.concat_tables(self.parts, promote_options="permissive")
            sink = pyarrow.BufferOutputStream()
            with pyarrow.ipc.new_stream(sink, table.schema) as writer:
                writer.write_table(table)
        return Source(label, PurePath(f"{self.path.stem}.arrows"), sink.getvalue().to_pybytes())


def _part_of(file: Source) -> PurePath | None:
    """The table of which this file is a part, if it is one."""
    if file.suffix not in ARROW_FILES:
        return None
    folder = PurePath(file.label).parent
    is_in_dataset = folder.suffix.lower() in ARROW_FILES
    while "=" in folder.name:
        folder = folder.parent
    if _PART_NUMBER.search(file.name.stem):
        return folder / _PART_NUMBER.sub("", file.name.stem)
    is_partitioned = _partitions(file) and _IN_PARTITION.fullmatch(file.name.stem)
    return folder if is_in_dataset or is_partitioned else None


def _partitions(file: Source) -> dict[str, str | None]:
    """A folder called rater=ann stands for a column, which the files in it lack."""
    values: dict[str, str | None] = {}
    for folder in PurePath(file.label).parents:
        title, equals, value = folder.name.partition("=")
        if not equals:
            break
        values[unquote(title)] = None if value == _NO_PARTITION else unquote(value)
    return values


def _pyarrow(label: str) -> Any:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise ImportError(
            f"{label} is Parquet or Arrow, which needs pyarrow. Run: pip install 'poe-embed[arrow]'"
        ) from error
    return pyarrow


def _read(source: Source) -> Any:
    """It stops as soon as the limit is passed."""
    pyarrow = _pyarrow(source.label)
    with opening(source.label):
        schema, batches = _open(source)
        require_narrow(len(schema), source.label)
        kept = []
        n_bytes = 0
        for batch in batches:
            n_bytes += batch.nbytes
            _require_room(n_bytes, len(source.content), source.label)
            kept.append(batch)
        table = pyarrow.Table.from_batches(kept, schema)
        table.validate(full=True)
    return table


def _require_room(n_unpacked: int, n_packed: int, label: str) -> None:
    """Like a CSV file, one that is hardly packed is limited only by the memory."""
    require_small(n_unpacked, label, max(MOST_UNPACKED, 2 * n_packed))
    require_memory(2.0 * n_unpacked, f"Reading {label}", "Use a part of it.")


def _open(source: Source) -> tuple[Any, Iterable[Any]]:
    """The schema, and the batches of rows."""
    pyarrow = _pyarrow(source.label)
    content = pyarrow.BufferReader(source.content)
    if source.suffix in (".parquet", ".pq"):
        file = pyarrow.parquet.ParquetFile(content)
        _require_room(_claimed_size(file.metadata), len(source.content), source.label)
        return file.schema_arrow, file.iter_batches(_rows_in_batch(file), use_threads=False)
    if source.content.startswith(b"ARROW1"):
        file = pyarrow.ipc.open_file(content)
        return file.schema, map(file.get_batch, range(file.num_record_batches))
    stream = pyarrow.ipc.open_stream(content)
    return stream.schema, stream


def _claimed_size(metadata: Any) -> int:
    """About how many bytes a Parquet file unpacks to, if its texts are short."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = (group.column(place) for group in groups for place in range(group.num_columns))
    return sum(max(4 * chunk.num_values, chunk.total_uncompressed_size) for chunk in chunks)


def _rows_in_batch(file: Any) -> int:
    """A text that repeats is stored once, so only real rows show how large a row is."""
    top = next(file.iter_batches(16, use_threads=False), None)
    return 1 if top is None else 1 + int(_BATCH_BYTES * len(top) / max(top.nbytes, 1))


def _to_pandas(table: Any, label: str) -> pd.DataFrame:
    require_narrow(table.num_columns, label)
    n_cells = table.num_rows * table.num_columns
    require_memory(3.0 * table.nbytes + 8.0 * n_cells, f"Reading {label}", "Use a part of it.")
    with opening(label):
        table = _with_bytes_as_text(table, label)
        # As floats, whole numbers above 2**53 would run together.
        frame: pd.DataFrame = table.to_pandas(integer_object_nulls=True, use_threads=False)
    frame.attrs = {}
    return frame


def _with_bytes_as_text(table: Any, label: str) -> Any:
    """Hive and Impala store text as bytes. A column that is not UTF-8, such as pictures, stays."""
    pyarrow = _pyarrow(label)
    for place, column in enumerate(table.schema):
        if column.type in (pyarrow.binary(), pyarrow.large_binary()):
            with suppress(pyarrow.ArrowInvalid):
                texts = table.column(place).cast(pyarrow.large_string())
                table = table.set_column(place, column.name, texts)
    return table
