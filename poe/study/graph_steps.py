"""What each step of cleaning leaves of a study's constraint graph."""

from typing import Literal, NamedTuple, TypedDict

import pandas as pd

from poe.answers.comparisons import Comparisons
from poe.fitting.fit import Fit
from poe.study.methods import method_of
from poe_graphs import ConstraintGraph


class StepCounts(TypedDict):
    """By the keys that the JSON has.

    The ``answers`` and those dropped are sums of the rows' weights. The three steps, from
    ``distinct`` to ``reduced``, count constraints.
    """

    n_questions: int
    n_rows: int
    answers: float
    distinct: int
    acyclic: int
    reduced: int
    diameter: float
    cycles_broken_by: str
    dropped_answers: float
    least_dropped: float | None
    proved_least: bool


class FitSteps(NamedTuple):
    """The counts for a fit's graph, and the step whose constraints it solved."""

    counts: StepCounts
    solved: Literal["distinct", "reduced"]


def count_steps(answers: Comparisons, reduced: ConstraintGraph) -> StepCounts:
    """``reduced`` is the graph of these answers, with its cycles broken and then reduced."""
    cycle_report = reduced.cycle_report
    assert cycle_report is not None
    n_distinct = len(answers.graph_of_rows())
    n_dropped = len(answers[reduced.dropped_rows].graph_of_rows())
    return StepCounts(
        n_questions=answers.n_questions,
        n_rows=len(answers),
        answers=float(answers.weights.sum()),
        distinct=n_distinct,
        acyclic=n_distinct - n_dropped,
        reduced=len(reduced),
        diameter=reduced.diameter(),
        cycles_broken_by=cycle_report.method,
        dropped_answers=cycle_report.dropped,
        least_dropped=cycle_report.bound,
        proved_least=cycle_report.proved,
    )


def steps_of_fit(fit: Fit, answers: Comparisons, seed: int) -> FitSteps | None:
    """If the fit cleaned its graph, the counts are of that very cleaning.

    None if it has no graph, or one that was made from other rows than these.
    """
    if fit.graph is None:
        return None
    answers = fit.usable(answers)
    if method_of(fit).is_from_features:
        answers = answers[answers.weights > 0]
    if fit.graph.n_rows != len(answers):
        return None
    if fit.graph.cycle_report is None:
        reduced = fit.graph.break_cycles(random_state=seed).reduce()
        return FitSteps(count_steps(answers, reduced), solved="distinct")
    return FitSteps(count_steps(answers, fit.graph), solved="reduced")


def dropped_answers(answers: Comparisons, cleaned: ConstraintGraph) -> pd.DataFrame:
    """The rows that breaking the cycles dropped, each with its place in its file if it has one."""
    dropped = answers[cleaned.dropped_rows]
    origins = {"file": dropped.files, "row": dropped.lines}
    known = {name: values for name, values in origins.items() if values is not None}
    return pd.concat([pd.DataFrame(known), dropped.to_frame()], axis=1)
