"""What fitting found, as one value that never changes.

An estimator is its settings and one Fit. Saving writes the Fit, and the report, the regions, the
plots and the comparisons take it. Each method's room has a subclass in its own fit.py.
"""

import logging
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from poe.answers import naming
from poe.answers.comparisons import Comparisons
from poe.answers.copies import describe_copies
from poe.answers.coverage import appearances, are_thin, number_groups
from poe.answers.sampling import RowsSampled
from poe.compute.solve_report import SolveReport
from poe.fitting.calibration import UNCALIBRATED, Calibrations
from poe.fitting.direct_problem import DirectProblem
from poe.fitting.held_out import Scores, Summary
from poe.fitting.map import Map, coordinate_frame
from poe.fitting.notices import Copies, Stopped
from poe.fitting.parts import FeatureUse, RaterFit, Scale, SearchOutcome, SparseAxes
from poe.fitting.placing.placer import Placer
from poe.fitting.recipes import Recipe
from poe.fitting.saving.state import UNSAVED
from poe.likelihood.observers import SHARED, SharedObserver
from poe.support.notice import Notice
from poe_graphs import ConstraintGraph
from poe_kernels import Kernel

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit:
    """Every field is saved under its own name, unless it is marked UNSAVED.

    Attributes
    ----------
    settings
        An unfitted copy of the estimator, as it was when it was fitted.
    items, points
        The names, and a row of coordinates for each.
    alpha, beta
        The strength of the penalty, or the price of a violated constraint, if it has one.
    penalty : {"trace", "pairs"}
        The prior that the fit had, which refits and new items get too.
    total_variance
        Of the whole solution, if that has more axes than were kept.
    calibration, held_out, has_structure
        From a held-out test. Each is None until one has been made.
    answer_counts, is_uncertain, variances, groups
        For each item: the weight of the rows that name it, whether its place is too uncertain to
        rely on, and then as in Map.
    kernel_weights, junk
        With features: each kernel's weight, and the kernels that were no better than chance.
    combine : {"sum", "separate"}, optional
        Whether MK-POE learnt one matrix on a sum of the kernels, or a matrix for each.
    graph, search, features, raters, axes, scale
        The parts that only some methods have.
    notices
        What its user was warned of. A fit that nobody sees, such as a fold's, has none.
    device
        Where it ran, and its refits run. A file may go to another machine, so it holds none.
    waiting_answers
        The answers of the fit, for as long as its calibration is put off.
    had_signs
        Whether the fit was given responses of -1, which ``predict`` warns of.
    """

    settings: BaseEstimator
    items: np.ndarray
    points: np.ndarray
    report: SolveReport
    alpha: float | None = None
    beta: float | None = None
    penalty: str = "trace"
    total_variance: float = 0.0

    calibration: Calibrations | None = None
    held_out: Summary | None = None
    has_structure: bool | None = None

    answer_counts: np.ndarray | None = None
    is_uncertain: np.ndarray | None = None
    variances: np.ndarray | None = None
    groups: np.ndarray | None = None

    kernel_weights: dict[str, float] | None = None
    junk: Sequence[str] = ()
    combine: str | None = None

    graph: ConstraintGraph | None = None
    search: SearchOutcome | None = None
    features: FeatureUse | None = None
    raters: RaterFit | None = None
    axes: SparseAxes | None = None
    scale: Scale | None = None

    notices: tuple[Notice, ...] = field(default=(), metadata=UNSAVED)
    device: str | None = field(default=None, metadata=UNSAVED)
    waiting_answers: Comparisons | None = field(default=None, metadata=UNSAVED)
    had_signs: bool = field(default=False, metadata=UNSAVED)

    # What every method's subclass supplies.

    def recipe(self) -> Recipe:
        """For fitting other answers with the settings that this fit chose."""
        raise NotImplementedError

    def _notices_on(self, answers: Comparisons) -> list[Notice]:
        raise NotImplementedError

    # What a subclass may supply.

    def sample_of(self, answers: Comparisons) -> RowsSampled | None:
        """The sample that it was fitted to, if ratings or labels implied too many rows."""
        return answers.sample

    @property
    def chosen(self) -> dict[str, object]:
        """What it chose or measured, by the names that summary.json has."""
        return {}

    @property
    def used_settings(self) -> dict[str, object]:
        """The estimator's parameters, with what an "auto" among them stood for."""
        return self.settings.get_params()

    @property
    def problem(self) -> DirectProblem | None:
        """The objective, if the coordinates themselves were fitted to the questions."""
        return None

    @property
    def diagonal_weights(self) -> pd.DataFrame | None:
        """By item and kernel, if the learnt matrices are diagonal."""
        return None

    @property
    def has_fixed_axes(self) -> bool:
        """Whether its axes have a meaning of their own, and so may not be turned."""
        return False

    @property
    def _observer(self) -> SharedObserver:
        return SHARED

    @property
    def _remedy_if_stopped(self) -> str:
        return ""

    def _placer(self, kernels: Mapping[str, Kernel]) -> Placer:
        raise NotImplementedError

    def turned(self, rotation: np.ndarray) -> Self:
        return replace(self, points=self.points @ rotation)

    # What follows from those.

    @cached_property
    def map(self) -> Map:
        return Map(
            self.items,
            self.points,
            self._observer,
            calibration=self.calibration,
            rater_calibration=self.raters.calibrations if self.raters else None,
            variances=self.variances,
            placer=self._placer(self.kernels) if self.kernels else None,
            groups=self.groups,
        )

    @property
    def method_name(self) -> str:
        """Its row in the table of methods."""
        return self.settings.method_name

    @property
    def kernels(self) -> Mapping[str, Kernel] | None:
        return self.settings.kernels or None

    @property
    def placer(self) -> Placer:
        return self.map.required_placer

    @property
    def dimension(self) -> int:
        return self.points.shape[1]

    @property
    def has_posterior(self) -> bool:
        """Whether its map is the mode of a posterior."""
        return self.settings.has_posterior

    @property
    def refit_device(self) -> str:
        return self.device or "cpu"

    @property
    def uncertain_mask(self) -> np.ndarray:
        """``is_uncertain``, or no item for a model that was saved without it."""
        if self.is_uncertain is None:
            return np.zeros(len(self.items), dtype=bool)
        return self.is_uncertain

    @property
    def variance_shares(self) -> np.ndarray:
        """Each axis's share of the variance of the whole solution."""
        variances = self.points.var(axis=0)
        return variances / (max(self.total_variance, variances.sum()) or 1.0)

    def to_frame(self) -> pd.DataFrame:
        return coordinate_frame(self.items, self.points)

    def usable(self, answers: Comparisons) -> Comparisons:
        """The rows that it does not leave out."""
        return self.settings.usable(answers)

    def held_out_scores(self, answers: Comparisons) -> Scores | None:
        """From refits to folds of the rows that it uses. None if too few can be held out."""
        random_state = self.settings.random_state
        seed = int(random_state) if isinstance(random_state, numbers.Integral) else 0
        recipe = self.recipe()
        folds = recipe.folds(answers, seed)
        log.info("Measuring accuracy on held-out answers")
        return folds.test(recipe, seed, self.settings.n_jobs) if folds else None

    # Copies that know more.

    def with_scores(self, scores: Scores | None) -> Self:
        """With the figures and the calibration of a held-out test, unless it has its own."""
        if self.held_out is not None:
            return self
        held_out = scores.summary() if scores else None
        calibration = self.calibration
        if calibration is None:
            calibration = scores.calibrations() if scores else UNCALIBRATED
        return replace(self, held_out=held_out, calibration=calibration, waiting_answers=None)

    def tested(self, answers: Comparisons) -> Self:
        """With held-out figures on the answers of the fit, unless those are too few."""
        if self.held_out is not None:
            return self
        return self.with_scores(self.held_out_scores(self.usable(answers)))

    def calibrated(self) -> Self:
        """With the calibration that was put off. A model that was saved without one has none."""
        return self if self.waiting_answers is None else self.tested(self.waiting_answers)

    def with_coverage(self, answers: Comparisons) -> Self:
        """With how well the answers of the fit cover each item."""
        counts = appearances(answers)
        groups = None if self.kernels else number_groups(answers)  # Features link all the items.
        if groups is not None and not groups.any():
            groups = None
        if answers.items is not self.items:
            positions = naming.find(self.items, answers.items)
            counts = counts[positions]
            groups = None if groups is None else groups[positions]
        # A method that cannot say how uncertain each place is keeps far more axes than the answers
        # have to fix.
        dimension = min(self.dimension, 2) if self.variances is None else self.dimension
        is_thin = are_thin(counts, dimension, self.variances)
        return replace(self, answer_counts=counts, is_uncertain=is_thin, groups=groups)

    def with_uncertain(self, names: Sequence[object]) -> Self:
        """With a report's list of uncertain items, as that knows the dimension and the regions."""
        if not names:
            return replace(self, is_uncertain=None)
        return replace(self, is_uncertain=naming.find(self.items, naming.as_array(names)) >= 0)

    def with_notices(self, answers: Comparisons) -> Self:
        """With what a user should be told about its fit to these answers."""
        notices = self.settings.on_unusable_rows(answers)
        if description := describe_copies(answers):
            notices.append(Copies(description))
        if sample := self.sample_of(answers):
            notices.append(sample)
        notices += self._notices_on(answers)
        if self.report.status == "stopped":
            notices.append(Stopped(self.report, self._remedy_if_stopped))
        return replace(self, notices=tuple(notices))

    def __getstate__(self) -> dict[str, object]:
        """A pickle leaves out the map, whose placer is large and can be made again."""
        return {each.name: getattr(self, each.name) for each in fields(self)}
