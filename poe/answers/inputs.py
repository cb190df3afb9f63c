"""Check the rows, responses, weights and labels that users pass to Comparisons."""

from typing import Any

import numpy as np
import pandas as pd

from poe.answers import naming
from poe.answers.questions import Block
from poe.compute.slices import by_slices
from poe.support.checks import listing

Asked = list[tuple[Block, np.ndarray]]  # Blocks, each with its questions' places in the input.
EMPTY = "There are no comparisons: the input is empty."
# The largest weight or margin. Fits square and add them in single precision, which ends at 3e38.
MOST_WEIGHT = 1e12
_NOT_IDS = {"-1", "True", "False"}
_RESPONSE_CODES = {"0", "1", "2", "3", *_NOT_IDS}


def table(rows: Any, *widths: int) -> np.ndarray:
    """Rows of names, of one of these widths."""
    if isinstance(rows, str) or hasattr(rows, "__fspath__"):
        raise ValueError(
            f"Expected rows of names, but got the path {str(rows)!r}. "
            "Open it with poe.read_comparisons."
        )
    names = naming.as_array(rows)
    if names.size == 0:
        raise ValueError(EMPTY)
    if names.ndim != 2 or names.shape[1] not in widths:
        expected = " or ".join(map(str, widths))
        raise ValueError(f"Expected rows of {expected} names each, but got shape {names.shape}.")
    if isinstance(rows, pd.DataFrame):
        for columns in (["anchor", "closer", "farther"], ["i", "j", "k", "l"]):
            if set(columns) == set(rows.columns):
                return names[:, rows.columns.get_indexer(columns)]
            if set(columns) < set(rows.columns):
                raise ValueError(
                    "This DataFrame has columns besides the items. "
                    "Open it with poe.read_comparisons."
                )
    return names


def refuse_responses(names: np.ndarray) -> None:
    """Catch a column of responses, such as 1 and -1, that would be taken for items."""
    head = pd.DataFrame(names[:1000])
    if names.dtype == object:
        head = head.map(naming.key)
    values_by_column = [set(map(str, head[column].unique())) for column in head]
    for column, values in enumerate(values_by_column):
        if len(values) > 3 or not values <= _RESPONSE_CODES:
            continue
        if len(pd.unique(names[:, column])) > 3:
            continue
        elsewhere = set().union(*values_by_column[:column], *values_by_column[column + 1 :])
        # Small numbers may be items: a few anchors, or any in a study with few rows or items.
        is_anchor = column == 0 if head.shape[1] == 3 else column in (0, 2) and _is_anchored(head)
        stands_out = len(head) >= 20 and len(values) > 1 and len(elsewhere) > 5
        if (values & _NOT_IDS) - elsewhere or (stands_out and not is_anchor):
            raise ValueError(
                f"Column {column} (counting from 0) holds only {listing(sorted(values))}, which "
                "look like responses. Pass them apart from the items, as in fit(triplets, "
                "responses). If they are items, use Comparisons.from_triplets or from_quadruplets."
            )


def _is_anchored(quadruplets: pd.DataFrame) -> bool:
    return bool((quadruplets[0] == quadruplets[2]).all())


def responses(values: Any, size: int) -> np.ndarray:
    """cblearn's responses as 1 (as written), -1 (reversed) and 0 (undecided)."""
    signs = np.asarray(values)
    distinct = set(signs.ravel().tolist())
    if signs.shape != (size,) or not distinct <= {-1, 0, 1}:
        raise ValueError(
            "Give one response for each row, as True or False or as 1, -1 or 0; "
            f"got {listing(distinct)}."
        )
    if signs.dtype == bool:
        return np.where(signs, 1, -1)
    if 0 in distinct and -1 not in distinct:
        raise ValueError(
            "Responses of 0 and 1 are ambiguous. If 0 means reversed, pass responses.astype(bool). "
            "If it means undecided, reverse one decided row and give it the response -1."
        )
    return signs.astype(int)


def anchor_first(quadruplets: np.ndarray) -> np.ndarray:
    """Where the two pairs share an item, with that item first in both, as a triplet is held."""
    pairs = quadruplets.reshape(-1, 2, 2)
    is_second = (pairs[:, :, [1]] == pairs[:, ::-1]).any(axis=2, keepdims=True)
    return np.where(is_second, pairs[:, :, ::-1], pairs).reshape(-1, 4)


def as_answered(quadruplets: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """The rows with their two pairs swapped wherever the response is -1."""
    return np.where((signs < 0)[:, None], quadruplets[:, [2, 3, 0, 1]], quadruplets)


def ratings(values: Any, size: int) -> np.ndarray:
    """Ratings as numbers, with NaN for any that is missing."""
    cells = np.asarray(values, dtype=object)
    is_missing = np.vectorize(naming.is_missing, otypes=[bool])(cells)
    floats = np.where(is_missing, np.nan, cells).astype(float)
    return numbers("rating", floats, size, checked=~np.isnan(floats))


def as_two_pairs(rows: np.ndarray) -> np.ndarray:
    """Triplets as (anchor, closer, anchor, farther). Quadruplets stay as they are."""
    if rows.shape[1] != 3:
        return rows
    quadruplets = np.empty((len(rows), 4), dtype=rows.dtype)

    def fill(part: np.ndarray, triplets: np.ndarray) -> None:
        for column, source in enumerate((0, 1, 0, 2)):
            part[:, column] = triplets[:, source]

    by_slices(fill, quadruplets, rows)
    return quadruplets


def _one_each(name: str, values: np.ndarray, size: int) -> np.ndarray:
    """As many values as there are rows, from that many or from one."""
    if values.shape not in ((), (size,)):
        raise ValueError(f"Expected {size:,} {name}, or one for all, but got shape {values.shape}.")
    return values if values.ndim else np.broadcast_to(values, size)


def labels(name: str, values: Any, size: int) -> np.ndarray | None:
    """Raters or trials, with one name for each row."""
    if values is None:
        return None
    names = naming.as_array(values).copy() if np.ndim(values) else np.array(values, dtype=object)
    return _one_each(name, names, size)


def numbers(name: str, values: Any, size: int, checked: np.ndarray | bool = True) -> np.ndarray:
    """Weights, margins or ratings, which are 1 by default.

    Only those under the mask ``checked`` have to be valid.
    """
    if values is None:
        return np.broadcast_to(1.0, size)
    column = _one_each(f"{name}s", np.array(values, dtype=float), size)

    def refuse_any(is_bad: np.ndarray, need: str) -> None:
        is_bad = is_bad & checked
        if is_bad.any():
            row = is_bad.argmax()
            raise ValueError(
                f"Row {row} (counting from 0) has the {name} {column[row]}. "
                f"A {name} must be {need}."
            )

    if name == "rating":
        refuse_any(~np.isfinite(column), "finite")
        return column
    refuse_any(
        column > MOST_WEIGHT,
        f"at most {MOST_WEIGHT:g}, because fits use single precision. "
        f"Divide all the {name}s by one number",
    )
    # NaN fails every comparison, so it is refused here too.
    if name == "weight":
        refuse_any(~(column >= 0), "zero or more")
    else:
        refuse_any(~(column > 0), "positive")
    return column
