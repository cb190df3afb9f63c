"""Everything that a report says, worked out within a budget that the size of the job sets."""

import logging
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from poe.answers.comparisons import Comparisons
from poe.answers.coverage import appearances, share_no_items
from poe.answers.purposes import describe_sample, has_random_share, to_score
from poe.answers.splitting import rows_alone
from poe.direct.estimator import OrdinalEmbedding
from poe.fitting.estimator import Estimator
from poe.fitting.fit import Fit
from poe.fitting.folds import AnswerSplit, ItemDeal, RowSplit
from poe.fitting.held_out import N_FOLDS, Folds, Scores, Summary
from poe.fitting.recipes import Recipe
from poe.fitting.scoring import MeanAndError
from poe.study.meanings import Meanings
from poe.study.methods import method_of, placeable
from poe.study.regions.bootstrap import Bootstrap, bootstrap
from poe.study.regions.posterior import posterior
from poe.study.trust.accuracy import Accuracy
from poe.study.trust.audit_result import Audit
from poe.study.trust.auditing import ShownFit, audit_with
from poe.study.trust.design import are_about_neighbours, layout_agreement
from poe.study.trust.halves import Halves, compare_halves
from poe.support.advice import advice
from poe.support.notice import Notice

log = logging.getLogger(__name__)
_BUDGET = 20  # Seconds of one core for the refits of a bootstrap.
_USUAL_REPLICATES = 200
_FEWEST_REPLICATES = 20
# The factor by which raters' differences raise the regions' variance. It is low, as many raters
# with few answers each show little.
_RATERS_DIFFER = 1.05
# Rows. Past this, the default's search would take far longer than a fit that was set up.
MOST_FOR_RIVAL = 2_000_000


class StudyShows(NamedTuple):
    """What a study can show. Triplets that were derived from labels show none of these.

    Attributes
    ----------
    accuracy
        Whether held-out rows test a map. Labels imply every row that is held out.
    noise
        Whether resampling, or more answers, could tell anything.
    design
        Whether somebody chose the questions and asked them.
    """

    accuracy: bool
    noise: bool
    design: bool

    @classmethod
    def of(cls, answers: Comparisons) -> "StudyShows":
        were_asked = not answers.are_labels
        return cls(accuracy=were_asked, noise=were_asked, design=were_asked)


class Rival(NamedTuple):
    """The default fit, on a model's folds.

    A figure is by row, unless its name says that it is on whole questions. The agreement is of
    layouts.
    """

    dimension: int
    accuracy: float
    lead: float
    lead_error: float
    agreement: float
    question_accuracy: float
    question_lead: float
    question_lead_error: float


class NewItems(NamedTuple):
    """Accuracy for unseen items.

    It is by row on all their answers, then on the undisputed ones, as the papers have it, and then
    on whole questions, with the chance of guessing one. The last three are None if there are too
    few to test.
    """

    accuracy: float
    undisputed: float | None
    question_accuracy: float | None
    question_chance: float | None


class RaterGain(NamedTuple):
    """What a view for each rater adds to the accuracy."""

    by_row: float
    by_question: float


@dataclass(frozen=True)
class RegionsSkipped(Notice):
    """If the fit was tested, the reason is the cost of refits. Otherwise it is too few answers."""

    is_tested: bool

    @property
    def text(self) -> str:
        reason = "each fit is costly" if self.is_tested else "there are too few answers"
        remedy = advice("Ask for them with {n_replicates}.")
        return f"There are no confidence regions, as {reason}. " + remedy


@dataclass(frozen=True)
class FewerReplicates(Notice):
    count: int

    @property
    def text(self) -> str:
        return (
            f"The bootstrap has {self.count} replicates rather than {_USUAL_REPLICATES}, "
            "to save time. "
        ) + advice("Ask for more with {n_replicates}.")


@dataclass(frozen=True, eq=False)
class Findings:
    """A fit, and all that was worked out about it.

    Attributes
    ----------
    meanings
        Their fit has the calibration of the held-out test, and the ``uncertain`` items.
    answers, used
        All the rows, and those that the fit does not leave out.
    reference
        The yardstick for dimension and raters: the fit itself, if it is a direct, shared one.
    is_local
        Whether the questions are mostly about neighbours, so that they test no long distance.
    held_out_sample
        Which questions ``held_out`` is measured on, if not on all.
    rival
        None for the default itself, or if it was not fitted.
    halves
        None also if no answer links some groups of items, as their layout is then open anyway.
    rater_gain
        It is measured only if raters may differ.
    uncertain
        The items that have too few answers, or too wide a region.
    reductions
        What was scaled down to save time.
    """

    meanings: Meanings
    answers: Comparisons
    used: Comparisons
    reference: Fit
    audit: Audit
    is_local: bool
    regions: Bootstrap | None
    held_out: Summary | None
    held_out_sample: str
    new_items: NewItems | None
    rival: Rival | None
    halves: Halves | None
    rater_gain: RaterGain | None
    uncertain: list[object]
    reductions: list[Notice]

    @property
    def fit(self) -> Fit:
        return self.meanings.fit

    @property
    def model(self) -> Estimator:
        return self.meanings.model

    @property
    def shows(self) -> StudyShows:
        return StudyShows.of(self.answers)

    @property
    def accuracy(self) -> Accuracy | None:
        """The one that a reader is given. None if held-out answers cannot test this map."""
        return self.audit.held_out if self.shows.accuracy else None

    @property
    def is_by_row(self) -> bool:
        """Whether that accuracy is by row, and so every figure that is set beside it."""
        return self.audit.held_out is not None and self.audit.held_out.is_by_row

    @property
    def default_lead(self) -> MeanAndError | None:
        """How much more the default fit predicts, in the measure of ``accuracy``."""
        if self.rival is None:
            return None
        if self.is_by_row:
            return MeanAndError(self.rival.lead, self.rival.lead_error)
        return MeanAndError(self.rival.question_lead, self.rival.question_lead_error)

    @property
    def unseen_accuracy(self) -> float | None:
        """For items that are placed by their features, in the measure of ``accuracy``."""
        if self.new_items is None:
            return None
        return self.new_items.accuracy if self.is_by_row else self.new_items.question_accuracy

    @property
    def unseen_chance(self) -> float | None:
        """What guessing gets on those same answers."""
        if self.new_items is None:
            return None
        return 0.5 if self.is_by_row else self.new_items.question_chance

    @property
    def by_dimension(self) -> pd.DataFrame:
        """The reference's held-out figures for each dimension that it tried."""
        assert self.reference.search is not None
        return self.reference.search.validation

    @property
    def dimension_span(self) -> tuple[int, int] | None:
        """The dimensions that the answers cannot tell apart, where that bears on this map."""
        if not self.audit.has_structure or not self.shows.accuracy:
            return None
        if method_of(self.fit).without_regions or is_by_rater(self.fit):
            return None
        return self.audit.dimension_range


def investigate(
    meanings: Meanings,
    answers: Comparisons,
    n_replicates: int | None,
    n_jobs: int | None,
    seed: int,
) -> Findings:
    """Held-out accuracy, the audit, the regions and the checks of the verdict.

    They are scaled down where each fit is costly.
    """
    fit = meanings.fit
    used = fit.usable(answers)
    if used is not answers:
        used = used.on_named_items()  # Every figure is for the part that was fitted.
    inquiry = _Inquiry(used, n_jobs, seed)
    shows = StudyShows.of(used)

    other_default = inquiry.default_beside(fit)
    fit, scores, held_out = inquiry.test(fit, answers, with_scores=other_default is not None)
    default = fit if is_default(fit) else other_default
    rival = None
    if scores and other_default and shows.accuracy:
        rival = inquiry.rival(other_default, fit, scores)
    new_items = None
    if fit.kernels and not share_no_items(used):
        new_items = inquiry.on_new_items(fit)

    reference = inquiry.reference(fit, default)
    audit = audit_with(used, reference, ShownFit(fit, held_out), n_jobs, seed)

    is_tested = held_out is not None
    regions, reductions = inquiry.regions(fit, n_replicates, is_tested=is_tested)
    # A map without regions is judged by those of the default fit, which say how well the answers
    # fix any map.
    yardstick = regions
    if regions is None and is_tested and default and default.has_structure and shows.noise:
        yardstick = inquiry.posterior(default)

    halves = None
    rater_gain = None
    if yardstick and is_tested and (fit.kernels or not audit.has_unlinked_groups):
        halves = compare_halves(yardstick, used, seed, n_jobs)
        if default and fit.raters is None:
            rater_gain = inquiry.rater_gain(default, yardstick)

    uncertain = _uncertain_items(fit, audit, regions, yardstick)
    meanings = replace(meanings, fit=fit.with_uncertain(uncertain))
    if regions:
        regions = replace(regions, model=meanings.model)
    return Findings(
        meanings=meanings,
        answers=answers,
        used=used,
        reference=reference,
        audit=audit,
        is_local=_is_local(used, reference, audit),
        regions=regions,
        held_out=held_out,
        held_out_sample=_describe_held_out_sample(fit, used, scores),
        new_items=new_items,
        rival=rival,
        halves=halves,
        rater_gain=rater_gain,
        uncertain=uncertain,
        reductions=reductions,
    )


def is_default(fit: Fit) -> bool:
    """Whether it is a direct fit that chose all its settings, and so is as good as the default."""
    if not fit.has_posterior:
        return False
    settings = fit.settings
    return {settings.n_components, settings.alpha, settings.noise_power} == {"auto"}


def is_by_rater(fit: Fit) -> bool:
    """Whether each rater has a view of their own."""
    return fit.raters is not None and fit.raters.is_used


class _Tested(NamedTuple):
    """A fit with its calibration. The scores and figures are on random questions, if it has any."""

    fit: Fit
    scores: Scores | None
    held_out: Summary | None


class _RegionOutcome(NamedTuple):
    regions: Bootstrap | None
    reductions: list[Notice]


@dataclass(frozen=True, eq=False)
class _Inquiry:
    """The steps of :func:`investigate`, on the rows that the fit used."""

    answers: Comparisons
    n_jobs: int | None
    seed: int

    def default_beside(self, fit: Fit) -> Fit | None:
        """None if the fit is the default itself, or is a direct one of a very large study."""
        is_too_large = method_of(fit).is_direct and len(self.answers) > MOST_FOR_RIVAL
        if is_default(fit) or is_too_large:
            return None
        log.info("Fitting the default, to compare with")
        device = "cpu" if fit.used_settings.get("device") == "cpu" else "auto"
        default = OrdinalEmbedding(
            n_init=1, random_state=self.seed, n_jobs=self.n_jobs, device=device
        )
        return default.find_fit(self.answers)

    def test(self, fit: Fit, all_answers: Comparisons, *, with_scores: bool) -> _Tested:
        """Without ``with_scores``, the figures that the fit has already may do."""
        on_random_questions = has_random_share(self.answers)
        scores = None
        if with_scores or on_random_questions:
            scores = fit.held_out_scores(self.answers)
            fit = fit.with_scores(scores)
        if not on_random_questions:
            fit = fit.tested(all_answers)
            return _Tested(fit, scores, fit.held_out)
        if scores:
            scores = scores.tested_on(scores.folds.on_random_questions(self.answers))
        return _Tested(fit, scores, scores.summary() if scores else None)

    def rival(self, default: Fit, fit: Fit, scores: Scores) -> Rival:
        default_scores = scores.folds.test(default.recipe(), self.seed, self.n_jobs)
        lead, lead_error = default_scores.lead_over(scores, by_row=True)
        accuracy, _ = default_scores.row_accuracy()
        asked = self.answers.items[appearances(self.answers) > 0]
        agreement = layout_agreement(fit.map, default.map, asked, self.seed)
        question_lead, question_lead_error = default_scores.lead_over(scores)
        return Rival(
            dimension=default.dimension,
            accuracy=accuracy,
            lead=lead,
            lead_error=lead_error,
            agreement=agreement,
            question_accuracy=default_scores.accuracy().mean,
            question_lead=question_lead,
            question_lead_error=question_lead_error,
        )

    def on_new_items(self, fit: Fit) -> NewItems | None:
        """Each fold learns its kernels again, from its own items."""
        recipe = fit.recipe()
        answers = placeable(fit, self.answers)
        deal = ItemDeal.at_random(answers, N_FOLDS, np.random.default_rng(self.seed))
        n_tested = N_FOLDS if recipe.is_quick(answers) else 1
        splits = [deal.split(number) for number in range(n_tested)]
        folds = Folds.from_splits(splits, N_FOLDS, "item").if_enough()
        if folds is None:
            return None
        log.info("Measuring accuracy on unseen items")
        scores = folds.test(Recipe(recipe.estimator), self.seed, self.n_jobs)
        accuracy, _ = scores.row_accuracy()

        undisputed_splits = []
        whole_splits = []
        for number, split in enumerate(splits):
            rows = deal.rows(number, undisputed_only=True)
            undisputed_splits.append(AnswerSplit(split.train, rows_alone(answers[rows.test])))
            whole_splits.append(AnswerSplit(split.train, _whole_tests(answers, deal.rows(number))))
        undisputed = scores.tested_on(Folds.from_splits(undisputed_splits, N_FOLDS, "item"))
        whole = scores.tested_on(Folds.from_splits(whole_splits, N_FOLDS, "item"))
        return NewItems(
            accuracy=accuracy,
            undisputed=undisputed.row_accuracy().mean if undisputed else None,
            question_accuracy=whole.accuracy().mean if whole else None,
            question_chance=whole.summary().chance if whole else None,
        )

    def reference(self, fit: Fit, default: Fit | None) -> Fit:
        """A direct fit with one view for all the raters."""
        if is_by_rater(fit):
            return clone(fit.settings).set_params(raters="shared").find_fit(self.answers)
        if method_of(fit).is_direct:
            return fit
        assert default is not None
        return default

    def regions(self, fit: Fit, n_replicates: int | None, *, is_tested: bool) -> _RegionOutcome:
        """Unless a number of replicates is asked for, the best that the budget allows."""
        if n_replicates is not None:
            return _RegionOutcome(self.bootstrap(fit, n_replicates) if n_replicates else None, [])
        if method_of(fit).without_regions or not StudyShows.of(self.answers).noise:
            return _RegionOutcome(None, [])
        if fit.has_posterior and is_tested:
            return _RegionOutcome(self.posterior(fit), [])

        affordable = min(_BUDGET / fit.recipe().seconds(self.answers), _USUAL_REPLICATES)
        count = int(affordable // 10 * 10)
        if not is_tested or count < _FEWEST_REPLICATES:
            return _RegionOutcome(None, [RegionsSkipped(is_tested)])
        reductions: list[Notice] = [FewerReplicates(count)] if count < _USUAL_REPLICATES else []
        return _RegionOutcome(self.bootstrap(fit, count), reductions)

    def posterior(self, fit: Fit) -> Bootstrap:
        return posterior(fit, self.answers, n_jobs=self.n_jobs, random_state=self.seed)

    def bootstrap(self, fit: Fit, count: int) -> Bootstrap:
        return bootstrap(fit, self.answers, count, n_jobs=self.n_jobs, random_state=self.seed)

    def rater_gain(self, default: Fit, regions: Bootstrap) -> RaterGain | None:
        """Two camps of equal size agree in every half of a study. Only their views show them."""
        # Resampled raters show their spread and the noise together.
        is_unmeasured = regions.freedom is None
        may_differ = regions.by == "rater" and (is_unmeasured or regions.widening >= _RATERS_DIFFER)
        if not may_differ or len(self.answers) > MOST_FOR_RIVAL:
            return None
        log.info("Fitting a view for each rater, to compare with")
        estimator = clone(default.recipe().estimator).set_params(raters="weights")
        raters = estimator.find_fit(self.answers).raters
        if not raters.is_used:
            return RaterGain(by_row=0.0, by_question=0.0)
        gains = raters.validation.loc["weights"] - raters.validation.loc["shared"]
        return RaterGain(float(gains["accuracy"]), float(gains["question_accuracy"]))


def _is_local(answers: Comparisons, reference: Fit, audit: Audit) -> bool:
    """The audit simulates no design for a reference that has features."""
    if audit.design:
        return audit.design.is_local
    if not reference.kernels or not reference.has_structure:
        return False
    return are_about_neighbours(answers, reference)


def _whole_tests(answers: Comparisons, rows: RowSplit) -> Comparisons:
    """The questions of the test rows, with all their choices and on the study's own terms.

    The test rows alone make questions with fewer choices, which are easier.
    """
    question_of_rows = np.array(answers.question_of_rows())
    is_tested = np.zeros(len(answers.questions), dtype=bool)
    is_tested[question_of_rows[:, rows.test]] = True
    is_tested[question_of_rows[:, rows.train]] = False
    return to_score(answers, answers.with_counts(answers.questions.counts * is_tested))


def _describe_held_out_sample(fit: Fit, answers: Comparisons, scores: Scores | None) -> str:
    sentences = [describe_sample(answers)]
    n_tested = len(scores.folds.tests) if scores else N_FOLDS
    if n_tested < N_FOLDS and not method_of(fit).is_direct:
        sentences.append(
            f"Held-out accuracy is from {n_tested} of the {N_FOLDS} folds, as each fit is costly."
        )
    if fit.kernels and share_no_items(answers):
        sentences.append("The questions share no items, so that is the accuracy for unseen items.")
    return " ".join(sentences).strip()


def _uncertain_items(
    fit: Fit, audit: Audit, regions: Bootstrap | None, yardstick: Bootstrap | None
) -> list[object]:
    """Features can place an item that few answers name, so then only its own regions can tell."""
    thin = audit.thin_items
    if fit.kernels:
        yardstick = regions
        if regions or method_of(fit).is_from_features:
            thin = []
    vague = yardstick.items[yardstick.are_vague()].tolist() if yardstick else []
    return list(dict.fromkeys([*thin, *vague]))
