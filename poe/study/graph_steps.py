"""What each step of cleaning leaves of a study's constraint graph."""

from typing import Any

import pandas as pd

from poe.answers.comparisons import Comparisons
from poe.fitting.accessors import usable
from poe.study.methods import method_of
from poe_graphs import ConstraintGraph


def count_steps(answers: Comparisons, reduced: ConstraintGraph) -> dict[str, Any]:
    """``reduced`` is the graph of these answers, after its cycles were broken and it was reduced.

    The ``answers`` and those dropped are sums of the rows' weights. The three steps count constraints.
    """
    assert reduced.cycle_report is not None
    whole, n_dropped = answers.graph(), len(answers[reduced.dropped_rows].graph())
    return {
        "n_questions": answers.n_questions,
        "n_rows": len(answers),
        "answers": float(answers.weights.sum()),
        "distinct": len(whole),
        "acyclic": len(whole) - n_dropped,
        "reduced": len(reduced),
        "diameter": reduced.diameter(),
        "cycles_broken_by": reduced.cycle_report.method,
        "dropped_answers": reduced.cycle_report.dropped,
        "least_dropped": reduced.cycle_report.bound,
        "proved_least": reduced.cycle_report.proved,
    }


def steps_of_fit(model: Any, answers: Comparisons, seed: int) -> dict[str, Any] | None:
    """With the step that it ``solved``. If it cleaned the graph, the counts are of that very cleaning.

    None if its graph was made from other rows than these.
    """
    answers = usable(model, answers)
    answers = answers[answers.weights > 0] if method_of(model).is_from_features else answers
    if model.graph_.n_rows != len(answers):
        return None
    if model.graph_.cycle_report is None:
        return count_steps(answers, model.graph_.break_cycles(random_state=seed).reduce()) | {
            "solved": "distinct"
        }
    return count_steps(answers, model.graph_) | {"solved": "reduced"}


def dropped_answers(answers: Comparisons, cleaned: ConstraintGraph) -> pd.DataFrame:
    """The rows that breaking the cycles dropped, each with its place in its file if it has one."""
    dropped = answers[cleaned.dropped_rows]
    places = {
        name: values
        for name, values in {"file": dropped.files, "row": dropped.lines}.items()
        if values is not None
    }
    return pd.concat([pd.DataFrame(places), dropped.to_frame()], axis=1)
