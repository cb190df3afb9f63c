"""Which rows of a study came from one trial. A column that merely counts a rater's questions joins none."""

import numpy as np
import pandas as pd

from poe.answers.questions import number_acts

_ENOUGH_TO_JUDGE = 20_000  # Rows.


def is_counter(
    trials: np.ndarray, raters: np.ndarray | None, items: np.ndarray, are_whole: bool
) -> bool:
    """Whether most numbers that come again do so for other questions.

    The rows of one question have an item in common. If each row is a whole question, they also stand together.
    """
    acts = np.asarray(number_acts(raters, trials))
    sizes = np.bincount(acts)
    some = np.flatnonzero(sizes > 1)[: max(_ENOUGH_TO_JUDGE // sizes.max(initial=1), 5)]
    if not len(rows := np.flatnonzero(np.isin(acts, some))):
        return False
    cells = pd.DataFrame(
        {"row": rows.repeat(items.shape[1]), "item": items[rows].ravel()}
    ).drop_duplicates()
    cells = cells[cells["item"] > 0]
    most = cells.groupby([acts[cells["row"]], "item"]).size().groupby(level=0).max()
    spans = pd.Series(rows).groupby(acts[rows]).agg(["min", "max"])
    is_scattered = (spans["max"] - spans["min"] >= sizes[some]).to_numpy()
    return bool(np.mean((most.to_numpy() < sizes[some]) | (is_scattered & are_whole)) > 0.5)
