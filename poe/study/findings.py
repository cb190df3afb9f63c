"""Everything that a report says, worked out within a budget that depends on the size of the job alone."""

import logging
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from poe.answers import splitting
from poe.answers.comparisons import Comparisons
from poe.answers.coverage import appearances, share_no_items
from poe.answers.purposes import describe_sample, has_random_share
from poe.direct.estimator import OrdinalEmbedding
from poe.fitting.accessors import (
    fit_without_warnings,
    held_out_figures,
    held_out_scores,
    map_of,
    recipe_of,
    usable,
)
from poe.fitting.estimator import Estimator
from poe.fitting.held_out import N_FOLDS, Folds, Scores, Summary
from poe.fitting.recipes import QUICK, Recipe
from poe.study.meanings import Meanings
from poe.study.methods import has_posterior, method_of, placeable, takes_features
from poe.study.regions.bootstrap import Bootstrap, bootstrap
from poe.study.regions.posterior import posterior
from poe.study.trust.audit_result import Audit
from poe.study.trust.auditing import audit_with
from poe.study.trust.design import layout_agreement
from poe.study.trust.halves import Halves, compare_halves

log = logging.getLogger(__name__)
_BUDGET = 20  # Seconds of one core for the refits of a bootstrap.
# The factor by which raters' differences raise the regions' variance. Many raters with few answers each show little.
_RATERS_DIFFER = 1.05
MOST_FOR_RIVAL = 2_000_000  # Rows. Past this, the default's search would take far longer than a fit that was set up.


class Rival(NamedTuple):
    """The default fit, on the same folds as a model. Its ``lead`` is by row, and ``agreement`` is of the layouts."""

    dimension: int
    accuracy: float
    lead: float
    lead_error: float
    agreement: float


class NewItems(NamedTuple):
    """Accuracy by row for unseen items: on all their answers, and on the undisputed ones, as the papers have it."""

    accuracy: float
    undisputed: Any  # None if those are too few.


@dataclass(frozen=True, eq=False)
class Findings:
    """A fit, and all that was worked out about it."""

    meanings: Meanings
    answers: Comparisons
    used: Comparisons  # Without the rows that the model leaves out.
    reference: OrdinalEmbedding  # The yardstick for dimension and raters: the model itself, if it is a shared one.
    audit: Audit
    regions: Bootstrap | None
    held_out: Summary | None
    held_out_sample: str  # Which questions that is measured on, if not on all.
    new_items: NewItems | None
    rival: Rival | None  # None for the default itself, or if it was not fitted.
    halves: (
        Halves | None
    )  # None also if no answer links some groups of items, as their layout is then open anyway.
    rater_gain: (
        float | None
    )  # In accuracy by row, from a view for each rater. It is measured if raters may differ.
    uncertain: list[Any]  # The items that have too few answers, or too wide a region.
    reductions: list[str]  # What was scaled down to save time.

    @property
    def model(self) -> Estimator:
        return self.meanings.model


def investigate(
    meanings: Meanings,
    answers: Comparisons,
    n_replicates: int | None,
    n_jobs: int | None,
    seed: int,
) -> Findings:
    """Held-out accuracy, the audit, the regions and the checks of the verdict, scaled down where each fit is costly."""
    reductions: list[str] = []
    model: Any = meanings.model
    whole, answers, is_direct = answers, usable(model, answers), method_of(model).is_direct
    answers = (
        whole if answers is whole else answers.on_named_items()
    )  # Every figure is for the part that was fitted.

    default: Any = model if is_default(model) else None
    if default is None and (not is_direct or len(answers) <= MOST_FOR_RIVAL):
        log.info("Fitting the default, to compare with")
        device = "cpu" if model.get_params().get("device") == "cpu" else "auto"
        plain = OrdinalEmbedding(n_init=1, random_state=seed, n_jobs=n_jobs, device=device)
        default = fit_without_warnings(plain, answers)
    scores = (
        held_out_scores(model, answers)
        if default not in (model, None) or has_random_share(answers)
        else None
    )
    if scores and has_random_share(answers):
        scores = scores.tested_on(scores.folds.on_random_questions(answers))
    held_out: Any = (
        (scores and scores.summary())
        if has_random_share(answers)
        else held_out_figures(model, whole)
    )
    sample = describe_sample(answers)
    if scores and not is_direct and (n_tested := len(scores.folds.tests)) < N_FOLDS:
        sample += (
            f" Held-out accuracy is from {n_tested} of the {N_FOLDS} folds, as each fit is costly."
        )
    # Labels imply every held-out row and have no noise, so neither a rival nor resampling says anything of them.
    has_rival = default not in (model, None) and not answers.are_labels
    rival = _rival(default, model, answers, scores, seed, n_jobs) if scores and has_rival else None
    new_items = None
    if takes_features(model) and share_no_items(answers):
        sample += " The questions share no items, so that is the accuracy for unseen items."
    elif takes_features(model):
        new_items = _on_new_items(model, answers, seed, n_jobs)

    reference = model if is_direct else default
    if "raters" in meanings.topics and model.with_raters_:
        reference = fit_without_warnings(clone(model).set_params(raters="shared"), answers)
    audit = audit_with(
        answers, reference, (model, held_out) if is_direct else (reference, None), n_jobs, seed
    )

    regions = _regions(model, answers, held_out is not None, n_replicates, reductions, n_jobs, seed)
    # A map without regions is judged by those of the default fit, which say how well the answers fix any map.
    checked: Any = regions
    if (
        checked is None
        and held_out
        and default is not None
        and default.has_structure_
        and not answers.are_labels
    ):
        checked = posterior(default, answers, n_jobs=n_jobs, random_state=seed)
    is_checked = checked and held_out and (takes_features(model) or not has_unlinked_groups(audit))
    halves = compare_halves(checked, answers, seed, n_jobs) if is_checked else None
    rater_gain = (
        _rater_gain(default, checked, answers)
        if is_checked and "raters" not in meanings.topics
        else None
    )
    uncertain = _uncertain(model, audit, regions, checked)
    return Findings(
        meanings,
        whole,
        answers,
        reference,
        audit,
        regions,
        held_out,
        sample.strip(),
        new_items,
        rival,
        halves,
        rater_gain,
        uncertain,
        reductions,
    )


def is_default(model: Any) -> bool:
    """Whether it is a direct fit that chose all its settings, and so is as good as the default by design."""
    return has_posterior(model) and {model.n_components, model.alpha, model.noise_power} == {"auto"}


def has_unlinked_groups(audit: Audit) -> bool:
    """Items that no answer names do not count."""
    return sum(len(group) > 1 for group in audit.groups) > 1


def _rater_gain(default: Any, regions: Bootstrap, answers: Comparisons) -> float | None:
    """Two camps of equal size agree in every half of a study, and none stands out. Only their own views show them."""
    is_unmeasured = (
        regions.freedom is None
    )  # Resampled raters show their spread and the noise together.
    may_differ = regions.by == "rater" and (is_unmeasured or regions.widening >= _RATERS_DIFFER)
    if not may_differ or len(answers) > MOST_FOR_RIVAL:
        return None
    log.info("Fitting a view for each rater, to compare with")
    model = fit_without_warnings(
        clone(recipe_of(default).estimator).set_params(raters="weights"), answers
    )
    return float(model.rater_validation_["accuracy"].diff().iloc[-1]) if model.with_raters_ else 0.0


def _rival(
    default: Any, model: Any, answers: Comparisons, scores: Scores, seed: int, n_jobs: int | None
) -> Rival:
    theirs = scores.folds.test(recipe_of(default), seed, n_jobs)
    lead, lead_error = theirs.lead_over(scores, by_row=True)
    asked = answers.items[appearances(answers) > 0]
    agreement = layout_agreement(map_of(model), map_of(default), asked, seed)
    return Rival(default.n_components_, theirs.row_accuracy()[0], lead, lead_error, agreement)


def _regions(
    model: Estimator,
    answers: Comparisons,
    is_tested: bool,
    n_replicates: int | None,
    reductions: list[str],
    n_jobs: int | None,
    seed: int,
) -> Bootstrap | None:
    if (method_of(model).without_regions or answers.are_labels) and not n_replicates:
        return None
    if n_replicates is None and has_posterior(model) and is_tested:
        return posterior(model, answers, n_jobs=n_jobs, random_state=seed)
    refits = int(min(_BUDGET / recipe_of(model).seconds(answers), 200) // 10 * 10)
    count = (
        _affordable(refits if is_tested else None, reductions)
        if n_replicates is None
        else n_replicates
    )
    return bootstrap(model, answers, count, n_jobs=n_jobs, random_state=seed) if count else None


def _uncertain(
    model: Estimator, audit: Audit, regions: Bootstrap | None, checked: Bootstrap | None
) -> list[Any]:
    """Features can place an item that few answers name. So with features, only a model's own regions can tell."""
    if takes_features(model):
        thin = [] if regions or method_of(model).is_from_features else audit.thin_items
        checked = regions
    else:
        thin = audit.thin_items
    vague = checked.items[checked.are_vague()].tolist() if checked else []
    return list(dict.fromkeys([*thin, *vague]))


def _affordable(refits: int | None, reductions: list[str]) -> int:
    """How many replicates to make, with a note if that is fewer than usual. ``refits`` is None with too few answers."""
    if refits is None or refits < 20:
        reason = "there are too few answers" if refits is None else "each fit is costly"
        reductions.append(
            f"There are no confidence regions, as {reason}. Ask for them with --replicates."
        )
        return 0
    if refits < 200:
        reductions.append(
            f"The bootstrap has {refits} replicates rather than 200, to save time. Ask for more with --replicates."
        )
    return refits


def _on_new_items(
    model: Estimator, answers: Comparisons, seed: int, n_jobs: int | None
) -> NewItems | None:
    """Each fold learns its kernels again, from its own items."""
    recipe, answers = recipe_of(model), placeable(model, answers)
    fold, undisputed = (
        splitting.deal_items(answers, N_FOLDS, np.random.default_rng(seed)),
        splitting.undisputed(answers),
    )
    of_all, of_undisputed = [], []
    for number in range(N_FOLDS if recipe.seconds(answers) <= QUICK else 1):
        train, test = splitting.split_by_item(answers, fold == number)
        of_all.append((training := answers[train], splitting.rows_alone(answers[test])))
        of_undisputed.append((training, splitting.rows_alone(answers[test & undisputed])))
    if (folds := Folds.from_splits(of_all, N_FOLDS, "item").if_enough()) is None:
        return None
    log.info("Measuring accuracy on unseen items")
    scores = folds.test(Recipe(recipe.estimator), seed, n_jobs)
    narrower = scores.tested_on(Folds.from_splits(of_undisputed, N_FOLDS, "item"))
    return NewItems(scores.row_accuracy()[0], narrower and narrower.row_accuracy()[0])
