"""How good a study's answers are."""

import logging
import math
from typing import Any

import numpy as np

from poe.answers.comparisons import Comparisons, as_comparisons
from poe.answers.copies import describe_copies
from poe.answers.coverage import appearances, are_thin, connected_groups
from poe.answers.purposes import describe_sample, has_random_share
from poe.direct.estimator import OrdinalEmbedding
from poe.fitting.accessors import fit_without_warnings, held_out_figures, map_of
from poe.fitting.held_out import Summary
from poe.study.trust.audit_result import MOST_ROWS, Audit
from poe.study.trust.design import check_design
from poe.study.trust.forecast import measure_curve
from poe.study.trust.raters import review_raters
from poe.study.trust.repeats import Ceilings, find_ceilings
from poe.support.checks import counted, listing, require_count, warn

log = logging.getLogger(__name__)


def audit(
    answers: Any,
    *,
    n_components: int | None = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> Audit:
    """Check a study's dimension, design, consistency, noise and raters, and whether more answers would help.

    Parameters
    ----------
    answers : Comparisons, or an (m, 3) or (m, 4) array of names
    n_components : int, optional
        The dimension to judge by. By default it is chosen as :class:`OrdinalEmbedding` chooses it.
    n_jobs : int or None
        The number of workers. None uses every core. The result is the same for any number.
    random_state : int or None

    Returns
    -------
    Audit
        Print it for a summary in words.

    Examples
    --------
    >>> audit([("a", "b", "c"), ("a", "c", "b"), ("b", "a", "d")]).graph["contradictions"]
    1
    """
    require_count("n_components", n_components, None)
    answers = as_comparisons(answers)
    model = OrdinalEmbedding(
        n_components or "auto", n_init=1, random_state=random_state, n_jobs=n_jobs
    )
    if copies := describe_copies(answers):
        warn(copies)
    fit_without_warnings(model, answers)
    held_out = None if has_random_share(answers) else held_out_figures(model, answers)
    return audit_with(answers, model, (model, held_out), n_jobs, random_state)


def audit_with(
    answers: Comparisons,
    model: OrdinalEmbedding,
    for_curve: tuple[Any, Summary | None],
    n_jobs: int | None,
    random_state: Any,
) -> Audit:
    """Given a shared model of the answers. ``for_curve`` is the learning curve's, and its held-out figures if known."""
    rng, n_items = np.random.default_rng(random_state), len(answers.items)
    share = model.n_components_ * math.log2(n_items)
    answers, figures, cycles = answers[answers.weights > 0], None, []
    if len(answers) <= MOST_ROWS:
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
    order, variances = np.argsort(named, kind="stable"), map_of(model).variances_of(answers.items)
    is_thin = are_thin(named, model.n_components_, variances)
    if copies := describe_copies(answers):
        ceilings = Ceilings(None, {}, "Some repeats seem to be copies.")
    else:
        ceilings = find_ceilings(answers, model, n_jobs, int(rng.integers(2**31)))
    is_one_map = (
        model.has_structure_ and sum(len(group) > 1 for group in groups) == 1 and not model.kernels
    )
    design = (
        check_design(answers, model, n_jobs, int(rng.spawn(1)[0].integers(2**31)))
        if is_one_map
        else None
    )
    return Audit(
        n_items,
        len(answers),
        float(answers.weights.sum()),
        None if raters is None else len(raters),
        dict(answers.left_out),
        model.n_components_,
        math.ceil(n_items * share),
        answers.items[order[is_thin[order]]].tolist(),
        [group.tolist() for group in groups] if len(groups) > 1 else [],
        figures,
        cycles,
        ceilings.by_row,
        raters,
        [] if raters is None else raters.index[raters["flags"] != ""].tolist(),
        answers.n_questions,
        model.dimension_range_,
        model.has_structure_,
        measure_curve(for_curve[0], answers, n_jobs, rng, for_curve[1])
        if len(answers) <= MOST_ROWS
        else None,
        ceilings.by_kind,
        ceilings.note,
        copies,
        describe_sample(answers),
        design,
    )


def without_raters(answers: Comparisons, flagged: list[Any]) -> tuple[Comparisons, str]:
    """The answers of all the other raters, with the rows left out accounted for, and a sentence that says so."""
    assert answers.raters is not None
    theirs = np.isin(answers.raters, flagged)
    note = f"Left out {counted(theirs.sum(), 'row')} from {counted(flagged, 'flagged rater')}: {listing(flagged, 20)}."
    left_out = {**answers.left_out, "from flagged raters": int(theirs.sum())}
    return answers[~theirs].annotated(left_out=left_out, reading=f"{answers.reading} {note}"), note
