"""Everything that a report says, worked out within a budget that depends on the size of the job alone."""

import logging
from dataclasses import dataclass
from itertools import islice
from typing import Any

from sklearn.base import clone

from poe.analysis.audit_result import Audit
from poe.analysis.auditing import audit_with
from poe.analysis.meanings import Meanings
from poe.analysis.splitters import ItemKFold
from poe.answers.comparisons import Comparisons
from poe.answers.purposes import describe_sample, has_random_share
from poe.estimators.base import Estimator
from poe.estimators.methods import has_posterior, method_of, placeable, takes_features
from poe.estimators.ordinal import OrdinalEmbedding
from poe.estimators.recipes import QUICK, Recipe, fit_without_warnings, folds_for, held_out_figures, recipe_of
from poe.estimators.views import usable
from poe.selection.held_out import N_FOLDS, Folds, Summary
from poe.uncertainty.bootstrap import Bootstrap, bootstrap
from poe.uncertainty.posterior import posterior

log = logging.getLogger(__name__)
_BUDGET = 20  # Seconds of one core for the refits of a bootstrap.


@dataclass(frozen=True, eq=False)
class Findings:
    """A fit, and all that was worked out about it."""

    meanings: Meanings
    answers: Comparisons
    reference: OrdinalEmbedding  # The yardstick for dimension and raters: the model itself, if it is a shared one.
    audit: Audit
    regions: Bootstrap | None
    held_out: Summary | None
    held_out_sample: str  # Which questions that is measured on, if not on all.
    new_items: Summary | None
    without_features: Summary | None  # For a map from features alone, the reference on the same folds.
    reductions: list[str]  # What was scaled down to save time.

    @property
    def model(self) -> Estimator:
        return self.meanings.model


def investigate(
    meanings: Meanings, answers: Comparisons, n_replicates: int | None, n_jobs: int | None, seed: int
) -> Findings:
    """Held-out accuracy, the audit and the regions, scaled down where each fit is costly."""
    reductions: list[str] = []
    model, method = meanings.model, method_of(meanings.model)
    recipe, held_out = recipe_of(model), held_out_figures(model, answers)
    whole, answers = answers, usable(model, answers)
    answers = whole if answers is whole else answers.on_named_items()  # Every figure is for the part that was fitted.
    folds = None
    if held_out and (has_random_share(answers) or not (method.is_direct or method.without_regions)):
        folds = folds_for(recipe, answers, seed)
        folds = folds and folds.on_random_questions(answers)
        held_out = _figures(folds, recipe, seed, n_jobs) if has_random_share(answers) else held_out
    sample = describe_sample(answers)
    if folds and len(folds.tests) < folds.n_folds:
        sample += f" Held-out accuracy is from {len(folds.tests)} of the {folds.n_folds} folds, as each fit is costly."
    new_items = _on_new_items(model, answers, seed, n_jobs) if takes_features(model) else None

    reference: Any = model
    if not method.is_direct:
        reference = fit_without_warnings(OrdinalEmbedding(n_init=1, random_state=seed, n_jobs=n_jobs), answers)
    elif "raters" in meanings.topics and model.with_raters_:
        reference = fit_without_warnings(clone(model).set_params(raters="shared"), answers)
    without_features = _figures(folds, recipe_of(reference), seed, n_jobs) if method.is_from_features else None
    audit = audit_with(answers, reference, (model, held_out) if method.is_direct else (reference, None), n_jobs, seed)

    regions: Bootstrap | None
    if method.without_regions and not n_replicates:
        regions = None
    elif n_replicates is None and has_posterior(model) and held_out:
        regions = posterior(model, answers, n_jobs=n_jobs, random_state=seed)
    else:
        refits = int(min(_BUDGET / recipe.seconds(answers), 200) // 10 * 10)
        count = _affordable(refits if held_out else None, reductions) if n_replicates is None else n_replicates
        regions = bootstrap(model, answers, count, n_jobs=n_jobs, random_state=seed) if count else None
    return Findings(
        meanings, whole, reference, audit, regions, held_out, sample.strip(), new_items, without_features, reductions
    )


def _affordable(refits: int | None, reductions: list[str]) -> int:
    """How many replicates to make, with a note if that is fewer than usual. ``refits`` is None with too few answers."""
    if refits is None or refits < 20:
        reason = "there are too few answers" if refits is None else "each fit is costly"
        reductions.append(f"There are no confidence regions, as {reason}. Ask for them with --replicates.")
        return 0
    if refits < 200:
        reductions.append(
            f"The bootstrap has {refits} replicates rather than 200, to save time. Ask for more with --replicates."
        )
    return refits


def _on_new_items(model: Estimator, answers: Comparisons, seed: int, n_jobs: int | None) -> Summary | None:
    """Each fold learns its kernels again, from its own items."""
    recipe, answers = recipe_of(model), placeable(model, answers)
    splits = ItemKFold(N_FOLDS, random_state=seed).split_answers(answers)
    try:
        folds = Folds.from_splits(islice(splits, N_FOLDS if recipe.seconds(answers) <= QUICK else 1), N_FOLDS, "item")
    except ValueError:  # Too few items to hold any out.
        return None
    log.info("Measuring accuracy on unseen items")
    return _figures(folds, Recipe(recipe.estimator), seed, n_jobs)


def _figures(folds: Folds | None, recipe: Recipe, seed: int, n_jobs: int | None) -> Summary | None:
    return folds.test(recipe, seed, n_jobs).summary() if folds and folds.if_enough() else None
