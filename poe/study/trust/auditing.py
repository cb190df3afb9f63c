"""How good a study's answers are."""

import logging
import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from poe.answers.comparisons import Comparisons, as_comparisons
from poe.answers.copies import describe_copies
from poe.answers.coverage import appearances, are_thin, connected_groups
from poe.answers.purposes import describe_sample, has_random_share
from poe.direct.estimator import OrdinalEmbedding
from poe.fitting.fit import Fit
from poe.fitting.held_out import Summary
from poe.fitting.notices import Copies
from poe.study.methods import method_of
from poe.study.trust.accuracy import Accuracy
from poe.study.trust.audit_result import MOST_ROWS, Audit
from poe.study.trust.completeness import is_complete
from poe.study.trust.design import check_design
from poe.study.trust.forecast import measure_curve
from poe.study.trust.leanings import find_leanings
from poe.study.trust.more_answers import advise_on_audit
from poe.study.trust.raters import review_raters
from poe.study.trust.repeats import Ceilings, find_ceilings
from poe.support.checks import counted, listing, require_count

log = logging.getLogger(__name__)

_CYCLES_SHOWN = 3


def audit(
    answers: Any,
    *,
    n_components: int | None = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> Audit:
    """Check a study's dimension, design, consistency, noise and raters.

    It also tells whether more answers would help.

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
    if copies := describe_copies(answers):
        Copies(copies).warn()

    estimator = OrdinalEmbedding(
        n_components or "auto", n_init=1, random_state=random_state, n_jobs=n_jobs
    )
    fit = estimator.find_fit(answers)
    return audit_with(answers, fit, ShownFit(fit, _held_out(fit, answers)), n_jobs, random_state)


class ShownFit(NamedTuple):
    """The fit that a reader is shown, and its held-out figures."""

    fit: Fit
    held_out: Summary | None


def _held_out(fit: Fit, answers: Comparisons) -> Summary | None:
    """On the random questions, if the study has others that were chosen for being hard."""
    if not has_random_share(answers):
        return fit.tested(answers).held_out
    scores = fit.held_out_scores(answers)
    if scores:
        scores = scores.tested_on(scores.folds.on_random_questions(answers))
    return scores.summary() if scores else None


def audit_with(
    answers: Comparisons, fit: Fit, shown: ShownFit, n_jobs: int | None, random_state: Any
) -> Audit:
    """Audit the answers by a direct fit to them, whose map all the raters share.

    The accuracy, and the axes on which raters differ, are those of the fit that is ``shown``. So
    is the learning curve, if that fit is a direct one.
    """
    for_curve = shown if method_of(shown.fit).is_direct else ShownFit(fit, held_out=None)
    rng = np.random.default_rng(random_state)
    n_items = len(answers.items)
    answers = answers[answers.weights > 0]
    is_too_large = len(answers) > MOST_ROWS

    conflicts = _Conflicts(None, []) if is_too_large else _find_conflicts(answers, rng)

    log.info("Reviewing the raters")
    raters = None
    flagged_raters = []
    leanings = []
    if answers.raters is not None:
        raters = review_raters(answers, fit, n_jobs, rng)
        flagged_raters = raters.index[raters["flags"] != ""].tolist()
        if fit.has_structure:
            leanings = find_leanings(answers, shown.fit.map, raters)

    copies = describe_copies(answers)
    if copies:
        ceilings = Ceilings.unknown("Some repeats seem to be copies.")
    else:
        ceilings = find_ceilings(answers, fit, n_jobs, seed=int(rng.integers(2**31)))

    groups = connected_groups(answers)
    is_one_map = sum(len(group) > 1 for group in groups) == 1
    design = None
    if fit.has_structure and is_one_map and not fit.kernels:
        [design_rng] = rng.spawn(1)
        design = check_design(answers, fit, n_jobs, seed=int(design_rng.integers(2**31)))

    curve = None
    if not is_too_large:
        curve = measure_curve(for_curve.fit, answers, n_jobs, rng, for_curve.held_out)

    needed_per_item = fit.dimension * math.log2(n_items)
    found = Audit(
        n_items=n_items,
        n_rows=len(answers),
        n_answers=float(answers.weights.sum()),
        n_raters=None if raters is None else len(raters),
        left_out=dict(answers.left_out),
        dimension=fit.dimension,
        needed_answers=math.ceil(n_items * needed_per_item),
        thin_items=_thin_items(answers, fit),
        groups=[group.tolist() for group in groups] if len(groups) > 1 else [],
        graph=conflicts.figures,
        cycles=conflicts.cycles,
        noise_ceiling=ceilings.by_row,
        raters=raters,
        flagged_raters=flagged_raters,
        n_questions=answers.n_questions,
        dimension_range=fit.search.dimension_range if fit.search else None,
        has_structure=fit.has_structure,
        learning_curve=curve,
        question_ceilings=ceilings.by_kind,
        ceiling_note=ceilings.note,
        copies=copies,
        sample_note=describe_sample(answers),
        design=design,
        held_out=Accuracy.of(shown.held_out, answers) if shown.held_out else None,
        is_complete=not is_too_large and is_complete(answers),
        leanings=leanings,
    )
    return replace(found, advice=advise_on_audit(found))


class _Conflicts(NamedTuple):
    """An Audit's ``graph`` and ``cycles``."""

    figures: dict[str, float] | None
    cycles: list[list[tuple[Any, Any]]]


def _find_conflicts(answers: Comparisons, rng: np.random.Generator) -> _Conflicts:
    log.info("Looking for contradictions")
    graph = answers.graph_of_rows()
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
    cycles = graph.cycles(_CYCLES_SHOWN, direct=False) or graph.cycles(_CYCLES_SHOWN)
    return _Conflicts(figures, cycles)


def _thin_items(answers: Comparisons, fit: Fit) -> list[Any]:
    """The items that too few answers name, with the least named first."""
    counts = appearances(answers)
    is_thin = are_thin(counts, fit.dimension, fit.map.variances_of(answers.items))
    order = np.argsort(counts, kind="stable")
    return answers.items[order[is_thin[order]]].tolist()


def without_raters(answers: Comparisons, flagged: list[Any]) -> tuple[Comparisons, str]:
    """The other raters' answers, which account for the rows left out, and a sentence on those."""
    assert answers.raters is not None
    is_dropped = np.isin(answers.raters, flagged)
    n_dropped = int(is_dropped.sum())
    note = (
        f"Left out {counted(n_dropped, 'row')} from {counted(flagged, 'flagged rater')}: "
        f"{listing(flagged, 20)}."
    )
    left_out = {**answers.left_out, "from flagged raters": n_dropped}
    kept = answers[~is_dropped]
    dropped_items = dict(answers.dropped_items)
    is_lost = (appearances(answers) > 0) & (appearances(kept) == 0)
    if is_lost.any():
        dropped_items["named only by flagged raters"] = answers.items[is_lost].tolist()
        kept = kept.on_named_items()
    reading = f"{answers.reading} {note}"
    return kept.annotated(left_out=left_out, dropped_items=dropped_items, reading=reading), note
