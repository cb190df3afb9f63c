"""The result of an audit, and how it prints."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any

import pandas as pd

from poe.answers.comparisons import describe_left_out
from poe.study.trust.accuracy import Accuracy
from poe.study.trust.ceiling import NoiseCeiling
from poe.study.trust.design import Design
from poe.study.trust.leanings import Leaning
from poe.study.trust.raters import FLAG_SEPARATOR, Flag, are_sides_recorded
from poe.support.checks import counted, listing

MOST_ROWS = 5_000_000  # For the graph's figures and the learning curve.
_NOT_EXAMINED = f"Not examined past {MOST_ROWS:,} rows."
_TOPIC_WIDTH = 16  # Characters.
MOST_NAMED = 3  # Items or raters, in a sentence.
_MOST_LEANINGS = 2
FEW = 0.1  # A doubt about no more than this share of the items or the answers is a small one.


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """The result of :func:`poe.audit`. Printing it gives a summary in words.

    Counts of answers are sums of weights.

    Attributes
    ----------
    n_items, n_rows, n_answers, n_raters
        ``n_raters`` is None if the answers name none.
    left_out : dict
        Rows of the input that were not used, by reason.
    dimension, dimension_range, has_structure
        As :class:`OrdinalEmbedding` finds them.
    learning_curve : DataFrame or None
        As :func:`poe.learning_curve` gives it. None with too few answers, or past five million
        rows.
    needed_answers : int
        The rule of thumb n d log2 n. Few answers support few dimensions, which lowers it, so go by
        the curve.
    thin_items : list
        Items in fewer than d log2 n answers, or whose place has over half the variance of the whole
        map.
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
        ``constraints``, ``contradictions``, ``cyclic_core``, ``dropped_answers``, ``reduced`` and
        ``diameter``. None past five million rows.
    cycles : list
        A few short ones, as in :meth:`ConstraintGraph.cycles`.
    noise_ceiling : NoiseCeiling or None
        For accuracy by row. None if the repeats are too few or not a fair sample, and
        ``ceiling_note`` says which.
    question_ceilings : dict
        By kind of question, such as "two-way" or "odd-one-out", the ceiling for accuracy on whole
        questions.
    raters : DataFrame or None
        By rater: ``answers`` (trials); ``agreement`` with a model fitted without them, and the
        ``expected_agreement`` on the same questions; where known, ``left_share``, ``median_time``,
        ``checks`` and ``failed_checks``; and ``flags``. One who disagrees with the others also has
        an ``own_agreement``, with a model of their own other answers. If that is high, they are not
        flagged for it, but ``sees_differently``.
    flagged_raters : list
    n_questions : int
        As :class:`Comparisons` counts them. An odd-one-out is one question, two rows and so two of
        ``n_answers``.
    held_out : Accuracy or None
        The ``share`` of new answers that the map predicts, its ``standard_error``, and the
        ``chance`` of a guess. It is on whole questions, unless ``is_by_row``, as for ratings and
        long rankings.
    is_complete : bool
        Whether nearly every pair, triad or larger set of the items has been asked about.
    leanings : list
        Each has the ``raters`` who rely on one direction of the map more than the median rater, or
        less if ``relies_more`` is false; the number of its ``axis``, or None if it lies between
        axes; and the items at its two ``ends``.
    advice : str
        Whether to collect more answers, and which.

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
    held_out: Accuracy | None = None
    is_complete: bool = False
    leanings: list[Leaning] = field(default_factory=list)
    advice: str = ""

    def to_dict(self) -> dict[str, Any]:
        """The findings as plain lists and dictionaries, with a key for each attribute."""
        plain = {attribute.name: getattr(self, attribute.name) for attribute in fields(self)}
        plain["question_ceilings"] = {
            kind: asdict(ceiling) for kind, ceiling in self.question_ceilings.items()
        }
        plain["leanings"] = [leaning._asdict() for leaning in self.leanings]
        if self.held_out is not None:
            plain["held_out"] = self.held_out._asdict()
        if self.design is not None:
            plain["design"] = self.design._asdict()
        if self.noise_ceiling is not None:
            plain["noise_ceiling"] = asdict(self.noise_ceiling)
        if self.learning_curve is not None:
            plain["learning_curve"] = self.learning_curve.to_dict("records")
        if self.raters is not None:
            without_nan = self.raters.astype(object).where(self.raters.notna(), None)
            plain["raters"] = without_nan.reset_index().to_dict("records")
        return plain

    def __repr__(self) -> str:
        lines = []
        topics = by_topic(self) | {"Advice": [self.advice]}
        for topic, (first, *others) in topics.items():
            lines.append(f"{topic}:".ljust(_TOPIC_WIDTH) + first)
            lines += [" " * _TOPIC_WIDTH + sentence for sentence in others]
        return "\n".join(lines)

    @property
    def has_unlinked_groups(self) -> bool:
        """Internal. Items that no answer names do not count."""
        return sum(len(group) > 1 for group in self.groups) > 1

    @property
    def busy_rater(self) -> Any:
        """Internal. The one of several raters who gave nearly all the answers, or None."""
        if self.raters is None or len(self.raters) == 1:
            return None
        shares = self.raters["answers"] / self.raters["answers"].sum()
        n_effective = 1 / (shares @ shares)
        return shares.idxmax() if round(n_effective) == 1 else None

    @property
    def ceiling(self) -> NoiseCeiling | None:
        """Internal. The ceiling in the measure of ``held_out``."""
        is_by_row = self.held_out is not None and self.held_out.is_by_row
        if is_by_row or not _has_several_rows_each(self):
            return self.noise_ceiling
        return self.whole_ceiling

    @property
    def whole_ceiling(self) -> NoiseCeiling | None:
        """Internal. The ceiling for whole questions, if only one kind has any."""
        ceilings = list(self.question_ceilings.values())
        return ceilings[0] if len(ceilings) == 1 else None


def are_many(items: list[Any], audit: Audit) -> bool:
    """Whether a doubt about these items is one about the whole map."""
    return len(items) > FEW * audit.n_items


def by_topic(audit: Audit) -> dict[str, list[str]]:
    """The sentences of the summary."""
    topics = {
        "Study": _study(audit),
        "Dimension": [_dimension(audit)],
        "Learning curve": _learning_curve(audit),
        "Coverage": _coverage(audit),
        "Design": [audit.design.in_words()] if audit.design else [],
        "Consistency": _consistency(audit),
        "Short cycles": [cycle_in_words(cycle) for cycle in audit.cycles],
        "Noise ceiling": _ceiling(audit),
        "Raters": _raters(audit),
    }
    return {topic: lines for topic, lines in topics.items() if lines}


def cycle_in_words(cycle: list[tuple[Any, Any]]) -> str:
    return " < ".join(f"({first}, {second})" for first, second in [*cycle, cycle[0]])


def _n_asked(audit: Audit) -> float:
    return audit.n_questions or audit.n_answers


def _has_several_rows_each(audit: Audit) -> bool:
    return _n_asked(audit) not in (audit.n_answers, audit.n_rows)


def size_in_words(audit: Audit) -> str:
    raters = "" if audit.n_raters is None else f" from {counted(audit.n_raters, 'rater')}"
    return f"{counted(_n_asked(audit), 'answer')} on {counted(audit.n_items, 'item')}{raters}."


def groups_in_words(audit: Audit) -> str:
    groups = counted(audit.groups, "group")
    return f"No answer connects {groups}; the smallest holds {listing(audit.groups[-1])}."


def _study(audit: Audit) -> list[str]:
    lines = [size_in_words(audit)]
    if _has_several_rows_each(audit):
        lines.append(f"They imply {counted(audit.n_answers, 'comparison')} of two pairs.")
    if audit.left_out:
        lines.append(f"Left out: {describe_left_out(audit.left_out)}.")
    if audit.copies:
        lines.append(
            "Some answers seem to be copies, which makes raters seem to agree more than they do."
        )
    return lines


def _dimension(audit: Audit) -> str:
    if audit.has_structure is None:
        return "Unknown: there are too few answers to hold any out."
    if not audit.has_structure:
        return "Unknown: held-out answers are not predicted clearly better than by chance."
    if audit.dimension_range is None:
        return f"{audit.dimension}, which was not chosen from the answers."
    fewest, most = audit.dimension_range
    if fewest == most:
        return (
            f"{audit.dimension}. No other that was tried predicts held-out answers as well, "
            "by log loss."
        )
    return (
        f"{audit.dimension}. Of those tried, from {fewest} to {most} predict held-out answers "
        "about equally well."
    )


def _learning_curve(audit: Audit) -> list[str]:
    curve = audit.learning_curve
    if curve is None:
        if audit.n_rows > MOST_ROWS:
            return [_NOT_EXAMINED]
        return ["There are too few for a learning curve."]

    measured = curve[~curve["forecast"]]
    forecast = curve[curve["forecast"]].set_index("n_questions")
    quoted = measured.iloc[[1, 2, -1]].itertuples()
    steps = ", ".join(f"{point.accuracy:.1%} from {point.n_questions:,}" for point in quoted)
    whole = " on whole questions" if _has_several_rows_each(audit) else ""
    lines = [f"Held-out accuracy{whole} is {steps} answers."]
    if audit.sample_note:
        lines.append(audit.sample_note)
    if not forecast.empty:
        lines.append(_forecast_in_words(forecast))
    return lines


def _forecast_in_words(forecast: pd.DataFrame) -> str:
    size = forecast.index[0]

    def with_interval(n_questions: int) -> str:
        point = forecast.loc[n_questions]
        return f"{point.accuracy:.1%} ({point.low:.1%} to {point.high:.1%})"

    return (
        "Forecast, with 95% intervals: with none held out, these answers would give "
        f"{forecast['accuracy'][size]:.1%}, twice the answers would give "
        f"{with_interval(2 * size)}, and four times {with_interval(4 * size)}."
    )


def _coverage(audit: Audit) -> list[str]:
    lines = [groups_in_words(audit) if audit.groups else "Answers connect all the items."]
    if thin := audit.thin_items:
        lines.append(f"Too few answers name {counted(thin, 'item')}: {listing(thin)}.")
    return lines


def _consistency(audit: Audit) -> list[str]:
    graph = audit.graph
    if graph is None:
        return [_NOT_EXAMINED]
    unit = "comparison" if _has_several_rows_each(audit) else "answer"
    n_dropped = graph["dropped_answers"]
    conflicts = (
        f"{counted(graph['constraints'], 'distinct constraint')}, "
        f"of which {graph['cyclic_core']:,} lie on cycles; "
        f"{counted(graph['contradictions'], 'distinct comparison')} answered both ways."
    )
    repairs = (
        f"For hard POE, breaking the cycles drops {counted(n_dropped, unit)} "
        f"of {audit.n_answers:,.10g} ({n_dropped / audit.n_answers:.1%}). "
        f"Reduced, the graph has {counted(graph['reduced'], 'constraint')} "
        f"and diameter {graph['diameter']:g}."
    )
    return [conflicts, repairs, "The command poe-embed graph shows those steps."]


def _ceiling(audit: Audit) -> list[str]:
    by_row = audit.noise_ceiling
    if by_row is None:
        return [f"Unknown. {audit.ceiling_note}"]
    if _has_several_rows_each(audit):
        lines = [
            f"For whole {kind} questions it is {ceiling}, "
            f"on the {ceiling.n_questions:,} that were repeated."
            for kind, ceiling in audit.question_ceilings.items()
        ]
        lines.append(
            f"By row it is {by_row}, on the {by_row.n_questions:,} comparisons that were repeated."
        )
    else:
        lines = [f"It is {by_row}, on the {by_row.n_questions:,} questions that were repeated."]
    if audit.ceiling_note:
        lines.append(audit.ceiling_note)
    return lines


def _raters(audit: Audit) -> list[str]:
    table = audit.raters
    if table is None:
        return []
    lines = [f"{len(audit.flagged_raters):,} of {audit.n_raters:,} flagged."]
    for name, rater in flagged(audit).items():
        lines.append(f"{name}: {rater['evidence']} ({counted(rater['answers'], 'answer')})")
    lines += [leaning_in_words(leaning, audit.n_raters or 0) for leaning in audit.leanings]
    for name, rater in table[table["sees_differently"]].iterrows():
        lines.append(
            f"{name} sees the items differently: the others' map predicts {rater.agreement:.0%} of "
            f"their comparisons, and a map of their own {rater.own_agreement:.0%}."
        )
    if "left_share" in table and not are_sides_recorded(table["left_share"].median()):
        lines.append(
            "Nearly every answer is on one side, so the file may not record the sides as shown."
        )
    return lines


def flagged(audit: Audit) -> dict[str, dict[str, Any]]:
    """By flagged rater, their number of ``answers``, their ``flags``, and the ``evidence``.

    The evidence gives each flag with its figure. It is all plain data, as it goes into JSON.
    """
    table = audit.raters
    if table is None:
        return {}
    by_name = {}
    for name, rater in table.loc[audit.flagged_raters].iterrows():
        flags = [Flag(flag) for flag in rater["flags"].split(FLAG_SEPARATOR)]
        evidence = [f"{flag}, {_figure_for(flag, rater, table)}" for flag in flags]
        by_name[str(name)] = {
            "answers": round(rater.answers),
            "flags": rater["flags"],
            "evidence": "; ".join(evidence),
        }
    return by_name


def _figure_for(flag: Flag, rater: pd.Series, table: pd.DataFrame) -> str:
    match flag:
        case Flag.LOW_AGREEMENT:
            return f"{rater.agreement:.0%} where {rater.expected_agreement:.0%} is usual"
        case Flag.SIDE_BIAS:
            side = "left" if rater.left_share > 0.5 else "right"
            return f"{max(rater.left_share, 1 - rater.left_share):.0%} on the {side}"
        case Flag.TOO_FAST:
            usual = table["median_time"].median()
            return f"a median time of {rater.median_time:,.4g} where {usual:,.4g} is usual"
        case Flag.FAILED_CHECKS:
            return f"{rater.failed_checks} of {rater.checks}"


def about_flagged_raters(audit: Audit) -> str:
    """Empty if there are none."""
    names = audit.flagged_raters
    if not names:
        return ""
    if len(names) == 1:
        return f"Rater {listing(names)} may be careless."
    some = listing(names, MOST_NAMED)
    return f"{len(names):,} of {audit.n_raters:,} raters may be careless: {some}."


def about_busy_rater(audit: Audit) -> str:
    """Empty if there is none."""
    if audit.raters is None or audit.busy_rater is None:
        return ""
    counts = audit.raters["answers"]
    return (
        f"Rater {listing([audit.busy_rater])} gave {counts.max() / counts.sum():.0%} of the "
        "answers, so the map is mostly that person's view."
    )


def about_other_views(audit: Audit) -> str:
    """Who sees the items differently, and on which axis. Empty if nobody does."""
    sentences = [leaning_in_words(leaning) for leaning in audit.leanings[:_MOST_LEANINGS]]
    others = [rater for leaning in audit.leanings[_MOST_LEANINGS:] for rater in leaning.raters]
    if others:
        sentences.append(f"{_subject(others, 'differ', 'differs')} in other ways.")
    if audit.raters is not None:
        on_an_axis = [rater for leaning in audit.leanings for rater in leaning.raters]
        seers = audit.raters.index[audit.raters["sees_differently"]]
        if off_the_map := [rater for rater in seers if rater not in on_an_axis]:
            subject = _subject(off_the_map, "judge", "judges")
            sentences.append(f"{subject} by an axis that the map lacks.")
    return " ".join(sentences)


def leaning_in_words(leaning: Leaning, most_named: int = MOST_NAMED) -> str:
    low, high = (listing([item]) for item in leaning.ends)
    direction = f"axis {leaning.axis}," if leaning.axis else "the direction"
    amount = "more" if leaning.relies_more else "less"
    subject = _subject(leaning.raters, "rely", "relies", most_named)
    return f"{subject} {amount} than others on {direction} from {low} to {high}."


def _subject(raters: list[Any], plural: str, singular: str, most_named: int = MOST_NAMED) -> str:
    """The raters by name, with the right form of a verb."""
    if len(raters) == 1:
        return f"Rater {listing(raters)} {singular}"
    return f"Raters {listing(raters, most_named)} {plural}"
