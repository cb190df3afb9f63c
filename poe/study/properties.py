"""Which known properties of the items a map follows, and in which direction."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, cross_val_predict

from poe.answers import naming
from poe.compute.workers import one_blas_thread
from poe.fitting.estimator import Estimator, coordinates_of
from poe.fitting.fit import Fit
from poe.support.checks import counted, listing, warn

_FEWEST_ITEMS = 6
_N_FOLDS = 10
_MOST_CLASSES = 30  # Text with more different values is taken for names or remarks.
_PENALTIES = np.logspace(-4, 2, 13)  # As shares of the mean sum of squares of an axis.


class MatchedProperties(NamedTuple):
    """The positions of the items that have properties, and a row of numbers for each."""

    positions: np.ndarray
    table: pd.DataFrame


def explain_axes(
    model: Estimator | Fit | pd.DataFrame, properties: Any, *, random_state: Any = 0
) -> pd.DataFrame:
    """Regress each known property of the items on the map.

    A property that was also a feature of the fit, or follows from one, fits well for that reason
    alone.

    Parameters
    ----------
    model : a fitted estimator, or a DataFrame of coordinates by item
    properties : DataFrame or Series by item
        Missing values are left out, property by property. A column of text gives a property of 0 or
        1 for each of its classes, as in "finish=matte".
    random_state : int or None
        For the folds.

    Returns
    -------
    DataFrame
        By property, the best explained first. ``r2`` is the share of its variance that ridge
        regression predicts for items that it was not fitted on, in ten folds. It is about 0, or
        below, if the map says nothing about it. ``n_items`` have a value. ``x1``, ``x2``... are the
        unit vector along which it rises fastest.

    Examples
    --------
    >>> points = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)))
    >>> properties = pd.DataFrame({"size": 3 * points[0] - 4 * points[1]})
    >>> explain_axes(points, properties).round(2).loc["size"].tolist()
    [1.0, 30.0, 0.6, -0.8]
    """
    coordinates = coordinates_of(model)
    positions, table = match_properties(naming.distinct(coordinates.index), properties)
    points = coordinates.to_numpy(float)[positions]

    # Properties that are known for the same items are regressed together.
    patterns, pattern_numbers = np.unique(table.notna().to_numpy().T, axis=0, return_inverse=True)
    regressions = []
    with one_blas_thread():
        for number, is_known in enumerate(patterns):
            values = table.loc[is_known, pattern_numbers == number]
            regressions.append(_regress(points[is_known], values, random_state))
    explained = pd.concat(regressions).rename_axis("property")
    return explained.sort_values("r2", ascending=False, kind="stable")


def match_properties(items: np.ndarray, properties: Any) -> MatchedProperties:
    """Keep the rows that are about these items, and the properties that can be used."""
    table = pd.DataFrame(properties)
    positions = naming.find(naming.distinct(table.index), items)
    is_matched = positions >= 0
    if not is_matched.any():
        raise ValueError(
            f"The properties name none of the items, such as {listing(items, 3)}. "
            f"They are for {listing(table.index, 3)}."
        )
    lacking = np.delete(items, positions[is_matched])
    if len(lacking):
        warn(f"There are no properties for {counted(lacking, 'item')}: {listing(lacking)}.")

    table = _as_numbers(table[is_matched])
    is_usable = (table.count() >= _FEWEST_ITEMS) & (table.nunique() > 1)
    reason = f"A property has to vary, over at least {_FEWEST_ITEMS} items of the map."
    if not is_usable.any():
        raise ValueError(f"None of the properties can be used. {reason}")
    if not is_usable.all():
        warn(f"Left out: {listing(table.columns[~is_usable])}. {reason}")
    return MatchedProperties(positions[is_matched], table.loc[:, is_usable])


def _as_numbers(table: pd.DataFrame) -> pd.DataFrame:
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()]
        raise ValueError(f"Two properties have the same name: {listing(repeated)}.")
    columns: dict[Hashable, pd.Series] = {}
    for name, values in table.items():
        columns |= _numeric_columns(name, values)
    return pd.DataFrame(columns, table.index)


def _numeric_columns(name: Hashable, values: pd.Series) -> dict[Hashable, pd.Series]:
    """One column for a property that is a number, or one of 0 and 1 for each class of a text."""
    is_filled = values.notna()
    numbers = pd.to_numeric(values, errors="coerce").astype(float)
    is_text = is_filled & numbers.isna()
    if not is_text.any():
        return {name: numbers.where(np.isfinite(numbers))}
    if numbers.count() > is_filled.sum() / 2:
        raise ValueError(
            f"The property {name!r} is mostly numbers, but holds "
            f"{listing(values[is_text].unique())}. Leave a cell empty where the value is unknown."
        )
    if values.nunique() > min(_MOST_CLASSES, is_filled.sum() / 2):
        warn(f"Left out: {name!r}, which is text with too many different values to be classes.")
        return {}
    return {
        f"{name}={label}": (values == label).astype(float).where(is_filled)
        for label in values[is_filled].unique()
    }


def _regress(points: np.ndarray, table: pd.DataFrame, random_state: Any) -> pd.DataFrame:
    """Each fold chooses its own penalty, so a map with as many axes as items is not flattered."""
    values = table.to_numpy()
    sum_of_squares = len(points) * points.var(axis=0).mean()
    ridge = RidgeCV(_PENALTIES * (sum_of_squares or 1.0), alpha_per_target=True)

    folds = KFold(min(_N_FOLDS, len(points)), shuffle=True, random_state=random_state)
    predicted = cross_val_predict(ridge, points, values, cv=folds).reshape(values.shape)
    r2 = 1 - np.mean((predicted - values) ** 2, axis=0) / values.var(axis=0)

    slopes = ridge.fit(points, values).coef_.reshape(-1, points.shape[1])
    directions = slopes / (np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-300)
    axes = {f"x{axis + 1}": column for axis, column in enumerate(directions.T)}
    return pd.DataFrame({"r2": r2, "n_items": len(points)} | axes, table.columns)
