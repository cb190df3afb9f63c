"""The steps from answers to a reduced constraint graph, in words."""

from collections.abc import Mapping
from typing import Any

from poe.study.graph_steps import FitSteps


def steps_in_lines(counts: Mapping[str, Any]) -> list[str]:
    """A line for each step that :func:`poe.study.graph_steps.count_steps` counts."""
    comparisons = "comparisons of two pairs"
    if counts["n_questions"] not in (counts["answers"], counts["n_rows"]):
        comparisons += f", from {counts['n_questions']:,} questions"
    meanings = {
        "answers": comparisons,
        "distinct": "constraints, once repeats are merged",
        "acyclic": f"once the cycles are broken. That drops {_dropped(counts)}",
        "reduced": "without those that follow from others",
        "diameter": "the longest chain of margins",
    }
    return [
        f"{name.capitalize():<9}{counts[name]:>11,.10g}  {meaning}"
        for name, meaning in meanings.items()
    ]


def steps_in_a_sentence(steps: FitSteps) -> str:
    counts = steps.counts
    cleaning = "This fit used all the distinct constraints, and dropped none"
    if steps.solved == "reduced":
        cleaning = (
            f"This fit used the reduced constraints. Breaking the cycles dropped {_dropped(counts)}"
        )
    return (
        f"{counts['answers']:,.10g} comparisons, {counts['distinct']:,.10g} distinct, "
        f"{counts['acyclic']:,.10g} acyclic, {counts['reduced']:,.10g} reduced, "
        f"diameter {counts['diameter']:,.10g}. {cleaning}."
    )


def _dropped(counts: Mapping[str, Any]) -> str:
    n_dropped = counts["dropped_answers"]
    if not n_dropped:
        return "none of the comparisons"
    dropped = f"{n_dropped:,.10g} of the comparisons ({n_dropped / counts['answers']:.1%})"
    if counts["proved_least"]:
        return f"{dropped}, which is the least possible"
    if counts["least_dropped"]:
        return f"{dropped}; no way could drop fewer than {counts['least_dropped']:,.10g}"
    return dropped
