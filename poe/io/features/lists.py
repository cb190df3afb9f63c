"""Columns of features that hold a list in each cell: a vector, or tags."""

import re
from typing import Any

import numpy as np

from poe.io.tables import cells
from poe.io.tables.table import TOP, Table, as_text

# How pandas and NumPy write a list of numbers into a text file.
_WRITTEN_VECTOR = re.compile(r"\[\s*[+-]?\.?\d[\d\s,.eE+-]*\]")


def is_list(cell: Any) -> bool:
    return isinstance(cell, list | tuple | np.ndarray)


def holds_vectors(table: Table, column: int, rows: np.ndarray) -> bool:
    """Whether the first cells that hold anything are lists of numbers."""
    if table.cells[column].dtype.kind in "biuf":
        return False
    top = table.cells[column].iloc[rows[:TOP]]
    filled = [cell for cell in top if (len(cell) if is_list(cell) else as_text(cell))]
    return 2 * sum(_as_vector(cell) is not None or _is_written(cell) for cell in filled) > len(
        filled
    )


def holds_tags(table: Table, column: int, rows: np.ndarray) -> bool:
    if table.cells[column].dtype != object:
        return False
    lists = filter(is_list, table.cells[column].iloc[rows])
    return any(isinstance(entry, str) for cell in lists for entry in cell[:1])


def vectors(table: Table, column: int, rows: np.ndarray) -> np.ndarray:
    """A row of finite numbers for each of these rows of the table."""
    found = [_as_vector(cell) for cell in table.cells[column].iloc[rows]]
    lengths = np.array([0 if vector is None else len(vector) for vector in found])
    if not lengths.all():
        raise ValueError(
            f"{table.where(rows[lengths.argmin()], column)} is not a whole list of numbers. "
            "Fill it in, or remove the row."
        )
    usual_length = np.bincount(lengths).argmax()
    if (lengths != usual_length).any():
        odd = np.argmax(lengths != usual_length)
        raise ValueError(
            f"{table.where(rows[odd], column)} has a vector of length {lengths[odd]:,}, and most "
            f"have {usual_length:,}. Take them all from one model."
        )
    matrix = np.array(found)
    is_finite = np.isfinite(matrix).all(axis=1)
    if not is_finite.all():
        raise ValueError(
            f"{table.where(rows[is_finite.argmin()], column)} has NaN or infinity. "
            "Fill the value in, or remove the row."
        )
    return matrix


def tags(table: Table, column: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every tag, and the position in ``rows`` of the item that has it."""
    lists = table.cells[column].iloc[rows].tolist()
    is_other = np.array([not is_list(cell) for cell in lists])
    problem = "is where a list of tags should be. Give an empty list if there are none"
    cells.refuse(table, column, rows, is_other, problem)
    vocabulary = cells.Vocabulary(table)
    codes = np.array([vocabulary.add_entry(tag) for cell in lists for tag in cell])
    owners = np.repeat(np.arange(len(lists)), [len(cell) for cell in lists])
    return vocabulary.names[codes[codes > 0]], owners[codes > 0]


def _is_written(cell: Any) -> bool:
    return isinstance(cell, str) and _WRITTEN_VECTOR.fullmatch(cell.strip()) is not None


def _as_vector(cell: Any) -> np.ndarray | None:
    """None unless it is a flat list of numbers. Single precision is kept, to save memory."""
    if isinstance(cell, str) and cell.strip().startswith("["):
        cell = cell.strip().strip("[]").replace(",", " ").split()
    elif not is_list(cell) or any(isinstance(entry, str) for entry in cell[:1]):
        return None
    is_single = getattr(cell, "dtype", None) in (np.float16, np.float32)
    try:
        vector = np.asarray(cell, dtype=np.float32 if is_single else float)
    except (TypeError, ValueError):
        return None
    return vector if vector.ndim == 1 else None
