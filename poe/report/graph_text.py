"""The steps from answers to a reduced constraint graph, in words."""

from typing import Any


def steps_in_lines(steps: dict[str, Any]) -> list[str]:
    """A line for each step that :func:`poe.study.graph_steps.count_steps` counts."""
    has_several = steps["n_questions"] not in (steps["answers"], steps["n_rows"])
    lines = {
        "answers": "comparisons of two pairs"
        + (f", from {steps['n_questions']:,} questions" if has_several else ""),
        "distinct": "constraints, once repeats are merged",
        "acyclic": f"once the cycles are broken. That drops {_dropped(steps)}",
        "reduced": "without those that follow from others",
        "diameter": "the longest chain of margins",
    }
    return [
        f"{name.capitalize():<9}{steps[name]:>11,.10g}  {meaning}"
        for name, meaning in lines.items()
    ]


def steps_in_a_sentence(steps: dict[str, Any]) -> str:
    """With the step that the fit ``solved``."""
    counts = ", ".join(f"{steps[name]:,.10g} {name}" for name in ("distinct", "acyclic", "reduced"))
    cleaning = "This fit used all the distinct constraints, and dropped none"
    if steps["solved"] == "reduced":
        cleaning = (
            f"This fit used the reduced constraints. Breaking the cycles dropped {_dropped(steps)}"
        )
    return f"{steps['answers']:,.10g} comparisons, {counts}, diameter {steps['diameter']:,.10g}. {cleaning}."


def _dropped(steps: dict[str, Any]) -> str:
    dropped = f"{steps['dropped_answers']:,.10g} of the comparisons ({steps['dropped_answers'] / steps['answers']:.1%})"
    if not steps["dropped_answers"]:
        return "none of the comparisons"
    if steps["proved_least"]:
        return f"{dropped}, which is the least possible"
    return (
        f"{dropped}; no way could drop fewer than {steps['least_dropped']:,.10g}"
        if steps["least_dropped"]
        else dropped
    )
