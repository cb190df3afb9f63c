"""The result of an audit, and how it prints."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any

import pandas as pd

from poe.answers.comparisons import describe_left_out
from poe.study.trust.ceiling import NoiseCeiling
from poe.study.trust.design import Design
from poe.support.checks import counted, listing

MOST_ROWS = 5_000_000  # For the graph's figures and the learning curve.


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """The result of :func:`poe.audit`. Printing it gives a summary in words. Counts of answers are sums of weights.

    Attributes
    ----------
    n_items, n_rows, n_answers, n_raters
        ``n_raters`` is None if the answers name none.
    left_out : dict
        Rows of the input that were not used, by reason.
    dimension, dimension_range, has_structure
        As :class:`OrdinalEmbedding` finds them.
    learning_curve : DataFrame or None
        As :func:`poe.learning_curve` gives it. None with too few answers, or past five million rows.
    needed_answers : int
        The rule of thumb n d log2 n. Few answers support few dimensions, which lowers it, so go by the curve.
    thin_items : list
        Items in fewer than d log2 n answers, or whose place has over half the variance of the whole map.
    sample_note : str
        Which questions the curve is measured on, if some were chosen for being hard.
    copies : str or None
        A warning, if the study repeats itself.
    groups : list of lists
        The groups that no answer connects. Empty if all the items are connected.
    design : Design or None
        Whether the questions can fix a map: the ``recovery`` of planted points from them, and the
        ``recovery_at_random`` from as many random ones. None where that was not simulated.
    graph : dict or None
        ``constraints``, ``contradictions``, ``cyclic_core``, ``dropped_answers``, ``reduced`` and ``diameter``. None
        past five million rows.
    cycles : list
        A few short ones, as in :meth:`ConstraintGraph.cycles`.
    noise_ceiling : NoiseCeiling or None
        For accuracy by row. None if the repeats are too few or not a fair sample, and ``ceiling_note`` says which.
    question_ceilings : dict
        By kind of question, such as "two-way" or "odd-one-out", the ceiling for accuracy on whole questions.
    raters : DataFrame or None
        By rater: ``answers`` (trials); ``agreement`` with a model fitted without them, and the ``expected_agreement``
        on the same questions; where known, ``left_share``, ``median_time``, ``checks`` and ``failed_checks``;
        and ``flags``. One who disagrees with the others also has an ``own_agreement``, with a model of their own other
        answers. If that is high, they are not flagged for it, but ``sees_differently``.
    flagged_raters : list
    n_questions : int
        As :class:`Comparisons` counts them. An odd-one-out is one question, two rows and so two of ``n_answers``.

    Examples
    --------
    >>> import poe
    >>> answers = poe.datasets.simulate_answers(range(8), 400, noise=0.5, random_state=0)
    >>> result = poe.audit(answers, n_components=1)
    >>> result.n_items, result.has_structure
    (8, True)
    """

    n_items: int
    n_rows: int
    n_answers: float
    n_raters: int | None
    left_out: dict[str, int]
    dimension: int
    needed_answers: int
    thin_items: list[Any]
    groups: list[list[Any]]
    graph: dict[str, float] | None
    cycles: list[list[tuple[Any, Any]]]
    noise_ceiling: NoiseCeiling | None
    raters: pd.DataFrame | None
    flagged_raters: list[Any]
    n_questions: int = 0
    dimension_range: tuple[int, int] | None = None
    has_structure: bool | None = None
    learning_curve: pd.DataFrame | None = None
    question_ceilings: dict[str, NoiseCeiling] = field(default_factory=dict)
    ceiling_note: str = ""
    copies: str | None = None
    sample_note: str = ""
    design: Design | None = None

    def to_dict(self) -> dict[str, Any]:
        """The findings as plain lists and dictionaries.

        Returns
        -------
        dict
            It has a key for each attribute.

        Examples
        --------
        >>> import poe
        >>> poe.audit([("a", "b", "c"), ("a", "c", "b"), ("b", "a", "d")]).to_dict()["n_items"]
        4
        """
        raters = (
            None
            if self.raters is None
            else self.raters.astype(object).where(self.raters.notna(), None)
        )
        plain = {each.name: getattr(self, each.name) for each in fields(self)}
        return plain | {
            "design": self.design and self.design._asdict(),
            "noise_ceiling": self.noise_ceiling and asdict(self.noise_ceiling),
            "question_ceilings": {
                kind: asdict(ceiling) for kind, ceiling in self.question_ceilings.items()
            },
            "learning_curve": None
            if self.learning_curve is None
            else self.learning_curve.to_dict("records"),
            "raters": None if raters is None else raters.reset_index().to_dict("records"),
        }

    def __repr__(self) -> str:
        return "\n".join(
            f"{topic + ':':<16}{lines[0]}" + "".join(f"\n{'':<16}{line}" for line in lines[1:])
            for topic, lines in by_topic(self).items()
        )

    @property
    def whole_ceiling(self) -> NoiseCeiling | None:
        """Internal. The ceiling for whole questions, if only one kind has any."""
        return (
            next(iter(self.question_ceilings.values()))
            if len(self.question_ceilings) == 1
            else None
        )


def by_topic(audit: Audit) -> dict[str, list[str]]:
    """The sentences of the summary."""
    topics = {
        "Study": _study(audit),
        "Dimension": _dimension(audit),
        "More answers": _more_answers(audit),
        "Coverage": _coverage(audit),
        "Design": [audit.design.in_words()] if audit.design else [],
        "Consistency": _consistency(audit),
        "Short cycles": list(map(cycle_in_words, audit.cycles)),
        "Noise ceiling": _ceiling(audit),
        "Raters": _raters(audit),
    }
    return {topic: lines for topic, lines in topics.items() if lines}


def cycle_in_words(cycle: list[tuple[Any, Any]]) -> str:
    return " < ".join(f"({first}, {second})" for first, second in [*cycle, cycle[0]])


def _has_several_rows_each(audit: Audit) -> bool:
    return (audit.n_questions or audit.n_answers) not in (audit.n_answers, audit.n_rows)


def _study(audit: Audit) -> list[str]:
    raters = "" if audit.n_raters is None else f" from {counted(audit.n_raters, 'rater')}"
    lines = [
        f"{counted(audit.n_questions or audit.n_answers, 'answer')} on {counted(audit.n_items, 'item')}{raters}."
    ]
    if _has_several_rows_each(audit):
        lines.append(f"They imply {counted(audit.n_answers, 'comparison')} of two pairs.")
    if audit.left_out:
        lines.append(f"Left out: {describe_left_out(audit.left_out)}.")
    if audit.copies:
        lines.append(
            "Some answers seem to be copies, which makes raters seem to agree more than they do."
        )
    return lines


def _dimension(audit: Audit) -> list[str]:
    if audit.has_structure is None:
        return ["Unknown: there are too few answers to hold any out."]
    if not audit.has_structure:
        return ["Unknown: held-out answers are not predicted clearly better than by chance."]
    if audit.dimension_range is None:
        return [f"{audit.dimension}, which was not chosen from the answers."]
    fewest, most = audit.dimension_range
    if fewest == most:
        return [
            f"{audit.dimension}. No other that was tried predicts held-out answers as well, by log loss."
        ]
    return [
        f"{audit.dimension}. Of those tried, from {fewest} to {most} predict held-out answers about equally well."
    ]


def _more_answers(audit: Audit) -> list[str]:
    if (curve := audit.learning_curve) is None:
        is_large = audit.n_rows > MOST_ROWS
        return [
            f"Not examined past {MOST_ROWS:,} rows."
            if is_large
            else "There are too few for a learning curve."
        ]
    measured, ahead = (
        curve[~curve["forecast"]].iloc[[1, 2, -1]],
        curve[curve["forecast"]].set_index("n_questions"),
    )
    steps = ", ".join(
        f"{row.accuracy:.1%} from {row.n_questions:,}" for row in measured.itertuples()
    )
    whole = " on whole questions" if _has_several_rows_each(audit) else ""
    lines = [_would_more_help(ahead), f"Held-out accuracy{whole} is {steps} answers."]
    if audit.sample_note:
        lines.append(audit.sample_note)
    if ahead.empty:
        return lines
    now = ahead.index[0]
    twice, four_times = (
        f"{row.accuracy:.1%} ({row.low:.1%} to {row.high:.1%})"
        for row in ahead.loc[[2 * now, 4 * now]].itertuples()
    )
    forecast = (
        f"Forecast, with 95% intervals: with none held out, these answers would give {ahead['accuracy'][now]:.1%}, "
        f"twice the answers would give {twice}, and four times {four_times}."
    )
    return [*lines, f"{forecast} That takes new questions, and not the same ones again."]


def _would_more_help(forecast: pd.DataFrame) -> str:
    if forecast.empty:
        return "Perhaps: accuracy is too near chance for a forecast. Collect several times as many, or check the task."
    gain = 100 * (forecast["accuracy"].iloc[-1] - forecast["accuracy"].iloc[0])
    figure = f"four times the answers would add about {gain:.1f} points of accuracy"
    if gain < 1:
        return f"Hardly: {figure}, although they would shrink the regions."
    return f"{'Yes' if gain >= 3 else 'A little'}: {figure}."


def _coverage(audit: Audit) -> list[str]:
    lines = ["Answers connect all the items."]
    if groups := audit.groups:
        lines = [
            f"No answer connects {counted(groups, 'group')}; the smallest holds {listing(groups[-1])}."
        ]
    if audit.thin_items:
        lines.append(
            f"Too few answers name {counted(audit.thin_items, 'item')}: {listing(audit.thin_items)}."
        )
    return lines


def _consistency(audit: Audit) -> list[str]:
    if (graph := audit.graph) is None:
        return [f"Not examined past {MOST_ROWS:,} rows."]
    unit = "comparison" if _has_several_rows_each(audit) else "answer"
    return [
        f"{counted(graph['constraints'], 'distinct constraint')}, of which {graph['cyclic_core']:,} lie on cycles; "
        f"{counted(graph['contradictions'], 'distinct comparison')} answered both ways.",
        f"For hard POE, breaking the cycles drops {counted(graph['dropped_answers'], unit)} of {audit.n_answers:,.10g} "
        f"({graph['dropped_answers'] / audit.n_answers:.1%}). "
        f"Reduced, the graph has {counted(graph['reduced'], 'constraint')} and diameter {graph['diameter']:g}.",
        "The command poe-embed graph shows those steps.",
    ]


def _ceiling(audit: Audit) -> list[str]:
    if (ceiling := audit.noise_ceiling) is None:
        return [f"Unknown. {audit.ceiling_note}"]
    if not _has_several_rows_each(audit):
        lines = [f"It is {ceiling}, on the {ceiling.n_questions:,} questions that were repeated."]
    else:
        lines = [
            f"For whole {kind} questions it is {own}, on the {own.n_questions:,} that were repeated."
            for kind, own in audit.question_ceilings.items()
        ]
        lines.append(
            f"By row it is {ceiling}, on the {ceiling.n_questions:,} comparisons that were repeated."
        )
    return [*lines, audit.ceiling_note] if audit.ceiling_note else lines


def flagged(audit: Audit) -> dict[str, dict[str, Any]]:
    """By flagged rater, their number of ``answers``, their ``flags``, and the ``evidence``: each with its figure."""
    if (table := audit.raters) is None:
        return {}

    def figure(flag: str, row: Any) -> str:
        if flag == "low agreement":
            return f"{row.agreement:.0%} where {row.expected_agreement:.0%} is usual"
        if flag == "side bias":
            return f"{max(row.left_share, 1 - row.left_share):.0%} on the {'left' if row.left_share > 0.5 else 'right'}"
        if flag == "too fast":
            return f"a median time of {row.median_time:,.4g} where {table['median_time'].median():,.4g} is usual"
        return f"{row.failed_checks} of {row.checks}"

    return {
        str(name): {
            "answers": round(row.answers),
            "flags": row["flags"],
            "evidence": "; ".join(
                f"{flag}, {figure(flag, row)}" for flag in row["flags"].split(", ")
            ),
        }
        for name, row in table.loc[audit.flagged_raters].iterrows()
    }


def about_other_views(audit: Audit) -> str:
    """Empty unless some careful raters see the items differently."""
    if audit.raters is None or (own := audit.raters[audit.raters["sees_differently"]]).empty:
        return ""
    return (
        f"{counted(own, 'careful rater')} see{'s' * (len(own) == 1)} the items differently: {listing(own.index, 5)}. "
        f"The others' map predicts {own['agreement'].mean():.0%} of their comparisons, and a map of their own "
        f"{own['own_agreement'].mean():.0%}."
    )


def _raters(audit: Audit) -> list[str]:
    if audit.raters is None:
        return []
    lines = [f"{len(audit.flagged_raters):,} of {audit.n_raters:,} flagged."] + [
        f"{name}: {own['evidence']} ({counted(own['answers'], 'answer')})"
        for name, own in flagged(audit).items()
    ]
    lines += filter(None, [about_other_views(audit)])
    if "left_share" in audit.raters and not 0.1 < audit.raters["left_share"].median() < 0.9:
        lines.append(
            "Nearly every answer is on one side, so the file may not record the sides as shown."
        )
    return lines
