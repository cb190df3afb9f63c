"""How good a study's answers are."""

import logging
import math
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from poe.analysis.ceiling import NoiseCeiling, noise_ceiling
from poe.analysis.raters import review_raters
from poe.answers.comparisons import Comparisons, as_comparisons, describe_left_out
from poe.answers.coverage import appearances, connected_groups
from poe.estimators.ordinal import OrdinalEmbedding
from poe.support.checks import counted, listing, require_count

log = logging.getLogger(__name__)
_MOST_GRAPH_ROWS = 5_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """The result of :func:`poe.audit`. Printing it gives a summary in words. Counts of answers are sums of weights.

    Attributes
    ----------
    n_items, n_rows, n_answers, n_raters
        ``n_raters`` is None if the answers name none.
    left_out : dict
        Rows of the input that were not used, by reason.
    dimension, needed_answers
        The dimension d that the answers support, and n d log2 n.
    thin_items : list
        Items in fewer than d log2 n answers, a third of an item's share of those needed.
    groups : list of lists
        The groups that no answer connects. Empty if all the items are connected.
    graph : dict or None
        ``constraints``, ``contradictions``, ``cyclic_core``, ``dropped_answers``, ``reduced`` and ``diameter``. None
        past five million rows.
    cycles : list
        A few short ones, as in :meth:`ConstraintGraph.cycles`.
    noise_ceiling : NoiseCeiling or None
    raters : DataFrame or None
        By rater: ``answers`` (trials); ``agreement`` with a model fitted without them, and the ``expected_agreement``
        on the same questions; where known, ``left_share``, ``median_time``, ``checks`` and ``failed_checks``;
        and ``flags``.
    flagged_raters : list
    n_questions : int
        As :class:`Comparisons` counts them. An odd-one-out is one question, two rows and so two of ``n_answers``.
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

    def to_dict(self) -> dict[str, Any]:
        """Everything, as plain lists and dictionaries."""
        raters = (
            None
            if self.raters is None
            else self.raters.astype(object).where(self.raters.notna(), None).reset_index().to_dict("records")
        )
        plain = {each.name: getattr(self, each.name) for each in fields(self)}
        return plain | {"noise_ceiling": self.noise_ceiling and asdict(self.noise_ceiling), "raters": raters}

    def __repr__(self) -> str:
        return "\n".join(
            f"{topic + ':':<16}{lines[0]}" + "".join(f"\n{'':<16}{line}" for line in lines[1:])
            for topic, lines in self.findings().items()
        )

    def _in_triplets(self, n_questions: float) -> float:
        """Roughly, as the r rows of one question say less than r triplets and more than one."""
        return math.sqrt(n_questions * self.n_answers) if self.n_answers > n_questions else self.n_answers

    def findings(self) -> dict[str, list[str]]:
        """Internal. By topic, the sentences of the summary."""
        raters = "" if self.n_raters is None else f" from {counted(self.n_raters, 'rater')}"
        n_questions = self.n_questions or self.n_answers
        findings = {"Study": [f"{counted(n_questions, 'answer')} on {counted(self.n_items, 'item')}{raters}."]}
        by_row = n_questions not in (self.n_answers, self.n_rows)
        if by_row:
            findings["Study"].append(f"They imply {counted(self.n_answers, 'comparison')} of two pairs.")
        if self.left_out:
            findings["Study"].append(f"Left out: {describe_left_out(self.left_out)}.")
        findings["Coverage"] = [
            f"To pin down a map in {counted(self.dimension, 'dimension')} takes about "
            f"{self.needed_answers:,} triplets (n d log2 n); "
            f"the study has {self._in_triplets(n_questions) / self.needed_answers:.2g} times that.",
            f"Too few answers name {counted(self.thin_items, 'item')}: {listing(self.thin_items)}."
            if self.thin_items
            else "Every item has enough answers.",
            f"No answer connects {counted(self.groups, 'group')}; the smallest holds {listing(self.groups[-1])}."
            if self.groups
            else "Answers connect all the items.",
        ]
        if (graph := self.graph) is None:
            findings["Consistency"] = [f"Not examined past {_MOST_GRAPH_ROWS:,} rows."]
        else:
            findings["Consistency"] = [
                f"{counted(graph['constraints'], 'distinct constraint')}, "
                f"of which {graph['cyclic_core']:,} lie on cycles; "
                f"{counted(graph['contradictions'], 'comparison')} answered both ways.",
                f"Breaking the cycles drops {counted(graph['dropped_answers'], 'comparison')} "
                f"({graph['dropped_answers'] / self.n_answers:.1%}). "
                f"Reduced, the graph has {counted(graph['reduced'], 'constraint')} and diameter {graph['diameter']:g}.",
            ]
        if self.cycles:
            findings["Short cycles"] = [
                " < ".join(f"({first}, {second})" for first, second in [*cycle, cycle[0]]) for cycle in self.cycles
            ]
        if (ceiling := self.noise_ceiling) is None:
            findings["Noise ceiling"] = ["Unknown: it needs 20 questions that were asked more than once."]
        else:
            findings["Noise ceiling"] = [
                f"About {ceiling.estimate:.1%} (from {ceiling.low:.1%} to {ceiling.high:.1%}), "
                f"on the {ceiling.n_questions:,} {'comparisons' if by_row else 'questions'} that were repeated."
                + (" It bounds accuracy by row, not by question." if by_row else "")
            ]
        if self.raters is not None:
            flagged = self.raters.loc[self.flagged_raters[:10]]
            findings["Raters"] = [f"{len(self.flagged_raters):,} of {self.n_raters:,} flagged."] + [
                f"{name}: {row['flags']} ({counted(round(row.answers), 'answer')}, "
                f"agreement {row.agreement:.0%} where {row.expected_agreement:.0%} is usual)"
                for name, row in flagged.iterrows()
            ]
            if "left_share" in self.raters and not 0.1 < self.raters["left_share"].median() < 0.9:
                findings["Raters"].append(
                    "Nearly every answer is on one side, so the file may not record the sides as shown."
                )
        return findings


def audit(answers: Any, *, n_components: int | None = None, n_jobs: int | None = None, random_state: Any = 0) -> Audit:
    """Check a study's coverage, consistency, noise and raters.

    Parameters
    ----------
    n_components : int, optional
        The dimension to judge by. By default it is chosen as :class:`OrdinalEmbedding` chooses it.

    Examples
    --------
    >>> audit([("a", "b", "c"), ("a", "c", "b"), ("b", "a", "d")]).graph["contradictions"]
    1
    """
    require_count("n_components", n_components, None)
    answers = as_comparisons(answers)
    model = OrdinalEmbedding(n_components or "auto", n_init=1, random_state=random_state, n_jobs=n_jobs)
    return audit_with(answers, model.fit_quietly(answers), n_jobs, random_state)


def audit_with(answers: Comparisons, model: OrdinalEmbedding, n_jobs: int | None, random_state: Any) -> Audit:
    """The audit, given a model that has been fitted on the answers."""
    rng, n_items = np.random.default_rng(random_state), len(answers.items)
    share = model.n_components_ * math.log2(n_items)
    answers, figures, cycles = answers[answers.weights > 0], None, []
    if len(answers) <= _MOST_GRAPH_ROWS:
        log.info("Looking for contradictions")
        graph = answers.graph()
        acyclic = graph.break_cycles(random_state=rng)
        assert acyclic.cycle_report is not None
        figures = {
            "constraints": len(graph),
            "contradictions": len(graph.contradictions()),
            "cyclic_core": len(graph.cyclic_core()),
            "dropped_answers": acyclic.cycle_report.dropped,
            "reduced": len(acyclic.reduce()),
            "diameter": acyclic.diameter(),
        }
        cycles = graph.cycles(3, direct=False) or graph.cycles(3)
    log.info("Reviewing the raters")
    raters = None if answers.raters is None else review_raters(answers, model, n_jobs, rng)
    groups, named = connected_groups(answers), appearances(answers)
    order = np.argsort(named, kind="stable")
    return Audit(
        n_items,
        len(answers),
        float(answers.weights.sum()),
        None if raters is None else len(raters),
        dict(answers.left_out),
        model.n_components_,
        math.ceil(n_items * share),
        answers.items[order[named[order] < share]].tolist(),
        [group.tolist() for group in groups] if len(groups) > 1 else [],
        figures,
        cycles,
        noise_ceiling(answers),
        raters,
        [] if raters is None else raters.index[raters["flags"] != ""].tolist(),
        answers.n_questions,
    )


def without_raters(answers: Comparisons, flagged: list[Any]) -> tuple[Comparisons, str]:
    """The answers of all the other raters, with the rows left out accounted for, and a sentence that says so."""
    assert answers.raters is not None
    theirs = np.isin(answers.raters, flagged)
    note = f"Left out {counted(theirs.sum(), 'row')} from {counted(flagged, 'flagged rater')}: {listing(flagged, 20)}."
    left_out = {**answers.left_out, "from flagged raters": int(theirs.sum())}
    return answers[~theirs].annotated(left_out=left_out, reading=f"{answers.reading} {note}"), note
