"""Which known properties of the items a map follows, and in which direction."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, cross_val_predict

from poe.answers import naming
from poe.compute.workers import one_blas_thread
from poe.fitting.estimator import Estimator, coordinates_of
from poe.support.checks import counted, listing, warn

_FEWEST_ITEMS, _FOLDS, _MOST_CLASSES = 6, 10, 30
_PENALTIES = np.logspace(-4, 2, 13)  # As shares of the mean sum of squares of an axis.


def explain_axes(
    model: Estimator | pd.DataFrame, properties: Any, *, random_state: Any = 0
) -> pd.DataFrame:
    """Regress each known property of the items on the map.

    A property that was also a feature of the fit, or follows from one, fits well for that reason alone.

    Parameters
    ----------
    model : a fitted estimator, or a DataFrame of coordinates by item
    properties : DataFrame or Series by item
        Missing values are left out, property by property. A column of text gives a property of 0 or 1 for each of its
        classes, as in "finish=matte".
    random_state : int or None
        For the folds.

    Returns
    -------
    DataFrame
        By property, the best explained first. ``r2`` is the share of its variance that ridge regression predicts for
        items that it was not fitted on, in ten folds. It is about 0, or below, if the map says nothing about it.
        ``n_items`` have a value. ``x1``, ``x2``... are the unit vector along which it rises fastest.

    Examples
    --------
    >>> points = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)))
    >>> explain_axes(points, pd.DataFrame({"size": 3 * points[0] - 4 * points[1]})).round(2).loc["size"].tolist()
    [1.0, 30.0, 0.6, -0.8]
    """
    frame = coordinates_of(model)
    place, table = match_properties(naming.distinct(frame.index), properties)
    points = frame.to_numpy(float)[place]
    patterns, pattern = np.unique(table.notna().to_numpy().T, axis=0, return_inverse=True)
    with one_blas_thread():
        found = [
            _regress(points[known], table.loc[known, pattern == number], random_state)
            for number, known in enumerate(patterns)
        ]
    return (
        pd.concat(found).rename_axis("property").sort_values("r2", ascending=False, kind="stable")
    )


def match_properties(items: np.ndarray, properties: Any) -> tuple[np.ndarray, pd.DataFrame]:
    """The places of the items that have properties, and those that can be used, as numbers."""
    table = pd.DataFrame(properties)
    place = naming.find(naming.distinct(table.index), items)
    if (place < 0).all():
        raise ValueError(
            f"The properties name none of the items, such as {listing(items, 3)}. "
            f"They are for {listing(table.index, 3)}."
        )
    if len(lacking := np.delete(items, place[place >= 0])):
        warn(f"There are no properties for {counted(lacking, 'item')}: {listing(lacking)}.")
    table = _as_numbers(table[place >= 0])
    is_usable = (table.count() >= _FEWEST_ITEMS) & (table.nunique() > 1)
    reason = f"A property has to vary, over at least {_FEWEST_ITEMS} items of the map."
    if not is_usable.any():
        raise ValueError(f"None of the properties can be used. {reason}")
    if not is_usable.all():
        warn(f"Left out: {listing(table.columns[~is_usable])}. {reason}")
    return place[place >= 0], table.loc[:, is_usable]


def _as_numbers(table: pd.DataFrame) -> pd.DataFrame:
    if table.columns.has_duplicates:
        raise ValueError(
            f"Two properties have the same name: {listing(table.columns[table.columns.duplicated()])}."
        )
    columns = {}
    for name, values in table.items():
        numbers, given = pd.to_numeric(values, errors="coerce").astype(float), values.notna()
        if numbers[given].notna().all():
            columns[name] = numbers.where(np.isfinite(numbers))
        elif numbers.count() > given.sum() / 2:
            raise ValueError(
                f"The property {name!r} is mostly numbers, but holds "
                f"{listing(values[given & numbers.isna()].unique())}. "
                "Leave a cell empty where the value is unknown."
            )
        elif values.nunique() > min(_MOST_CLASSES, given.sum() / 2):
            warn(f"Left out: {name!r}, which is text with too many different values to be classes.")
        else:
            columns |= {
                f"{name}={kind}": (values == kind).astype(float).where(given)
                for kind in values[given].unique()
            }
    return pd.DataFrame(columns, table.index)


def _regress(points: np.ndarray, table: pd.DataFrame, random_state: Any) -> pd.DataFrame:
    """Each fold chooses its own penalty, so that a map with as many axes as items is not flattered."""
    values = table.to_numpy()
    ridge = RidgeCV(
        _PENALTIES * (len(points) * points.var(axis=0).mean() or 1.0), alpha_per_target=True
    )
    folds = KFold(min(_FOLDS, len(points)), shuffle=True, random_state=random_state)
    errors = cross_val_predict(ridge, points, values, cv=folds).reshape(values.shape) - values
    slopes = ridge.fit(points, values).coef_.reshape(-1, points.shape[1])
    directions = slopes / (np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-300)
    axes = {f"x{axis + 1}": column for axis, column in enumerate(directions.T)}
    r2 = 1 - np.mean(errors**2, axis=0) / values.var(axis=0)
    return pd.DataFrame({"r2": r2, "n_items": len(points)} | axes, table.columns)
