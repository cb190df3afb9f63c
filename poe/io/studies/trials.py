"""Whether a column of trials joins rows, or merely counts a rater's questions."""

import numpy as np
import pandas as pd

from poe.answers.questions import number_acts

_ENOUGH_TO_JUDGE = 20_000  # Rows.


def is_counter(
    trials: np.ndarray, raters: np.ndarray | None, items: np.ndarray, *, are_whole: bool
) -> bool:
    """Whether most numbers that come again do so for other questions.

    The rows of one question have an item in common. If the rows ``are_whole`` questions, those of
    one trial also stand together.
    """
    acts = np.asarray(number_acts(raters, trials))
    sizes = np.bincount(acts)
    n_judged = max(_ENOUGH_TO_JUDGE // sizes.max(initial=1), 5)
    judged = np.flatnonzero(sizes > 1)[:n_judged]
    rows = np.flatnonzero(np.isin(acts, judged))
    if not len(rows):
        return False
    cells = pd.DataFrame({"row": rows.repeat(items.shape[1]), "item": items[rows].ravel()})
    cells = cells[cells["item"] > 0].drop_duplicates()
    rows_with_item = cells.groupby([acts[cells["row"]], "item"]).size()
    has_no_common_item = rows_with_item.groupby(level=0).max().to_numpy() < sizes[judged]
    spans = pd.Series(rows).groupby(acts[rows]).agg(["min", "max"])
    is_scattered = (spans["max"] - spans["min"] >= sizes[judged]).to_numpy()
    return bool(np.mean(has_no_common_item | (is_scattered & are_whole)) > 0.5)
