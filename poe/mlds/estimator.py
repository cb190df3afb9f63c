"""Maximum likelihood difference scaling (MLDS): how a series of physical levels is perceived."""

import time
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from poe.answers import naming
from poe.answers.comparisons import Comparisons
from poe.answers.coverage import appearances, require_raters
from poe.answers.levels import physical_levels
from poe.answers.questions import TWO_WAY
from poe.compute.solve_report import SolveReport
from poe.compute.workers import one_blas_thread
from poe.fitting.estimator import Estimator, fit_of, model_of
from poe.fitting.parts import Scale
from poe.mlds import bootstrap
from poe.mlds.fit import ScaleFit, probit_calibration
from poe.mlds.probit import ProbitDesign
from poe.support.checks import TooLargeError, listing, refuse, require_choice, require_count

_MOST_LEVELS = 200


class _Tally(NamedTuple):
    levels: pd.Series  # By item from the lowest, those that the answers name.
    design: ProbitDesign
    votes: np.ndarray


@dataclass(eq=False, repr=False)
class DifferenceScale(Estimator[ScaleFit]):
    """The perceptual scale of a series of stimuli, by Maloney and Yang's difference scaling.

    It fits the probit model of R's MLDS package to triads or quadruples. Predictions use the signed
    differences of the scale, as the model does. ``embedding_`` is the scale as one column, and
    starts from 0.

    Parameters
    ----------
    levels : mapping or Series by item, or a list, optional
        Each stimulus's physical level. A list follows the order of the ids. By default, numeric ids
        are the levels.
    raters : {"shared", "separate"}
        With ``separate``, each observer also gets a scale of their own, in ``by_rater_``.
    n_replicates : int
        Of the parametric bootstrap that gives the intervals and the test of fit. With 0 those are
        NaN.
    confidence : float
        The level of the intervals.
    random_state : int or None
        For the bootstrap. The scale does not depend on it.

    Attributes
    ----------
    scale_ : Series
        By item, from the lowest level, whose value is 0. The unit is the standard deviation of the
        observer's noise.
    standard_scale_ : Series
        The same, divided by its last value so that it runs from 0 to 1.
    sigma_, sigma_interval_
        The noise on the standard scale, which is 1 / ``scale_.iloc[-1]``, and its interval. They
        and the standard scale are NaN if the scale does not rise.
    levels_ : Series
        By item, the physical level.
    log_likelihood_ : float
    intervals_ : DataFrame
        By item: ``level``; ``scale`` with its ``standard_error``, ``low`` and ``high``; and
        ``standard_scale`` with ``standard_low`` and ``standard_high``. They hold for these
        observers, and not for others like them.
    fit_p_value_ : float
        A small one says that no single scale explains the answers: the differences that they imply
        do not add up.
    is_separated_ : bool
        Whether the answers are so consistent that the likelihood has no maximum. A prior then keeps
        the scale finite.
    by_rater_ : dict
        With ``raters="separate"``, a fitted DifferenceScale for each observer.

    Examples
    --------
    >>> from poe.datasets import simulate_scaling
    >>> answers = simulate_scaling([0, 3, 5, 6, 6.5], n_repeats=200, random_state=0)
    >>> DifferenceScale(random_state=0).fit(answers).standard_scale_.round(1).tolist()
    [0.0, 0.5, 0.8, 0.9, 1.0]
    """

    levels: Any = None
    _: KW_ONLY
    raters: str = "shared"
    n_replicates: int = 1000
    confidence: float = 0.95
    random_state: Any = None

    @property
    def method_name(self) -> str:
        return "mlds"

    @property
    def scale_(self) -> pd.Series:
        return fit_of(self).scale.values

    @property
    def standard_scale_(self) -> pd.Series:
        return fit_of(self).scale.standard_values

    @property
    def levels_(self) -> pd.Series:
        return fit_of(self).scale.levels

    @property
    def sigma_(self) -> float:
        return fit_of(self).scale.sigma

    @property
    def sigma_interval_(self) -> tuple[float, float]:
        return fit_of(self).scale.sigma_interval

    @property
    def intervals_(self) -> pd.DataFrame:
        return fit_of(self).scale.intervals

    @property
    def log_likelihood_(self) -> float:
        return fit_of(self).scale.log_likelihood

    @property
    def fit_p_value_(self) -> float:
        return fit_of(self).scale.fit_p_value

    @property
    def is_separated_(self) -> bool:
        return fit_of(self).scale.is_separated

    @property
    def by_rater_(self) -> dict[object, "DifferenceScale"]:
        return fit_of(self).scale.by_rater

    def _require_enough(self, answers: Comparisons) -> None:
        if answers.weights.any() and self._tally(answers).design.n_unknowns_left:
            raise ValueError(
                "These questions cannot fix the whole scale, whatever the answers. "
                "Ask more kinds: MLDS's design has every triad or quadruple, in order."
            )

    def _tally(self, answers: Comparisons) -> _Tally:
        self._check_settings(answers)
        levels = pd.Series(physical_levels(answers, self.levels), answers.items)
        levels = levels[appearances(answers) > 0].sort_values()
        if len(levels) > _MOST_LEVELS:
            raise TooLargeError(
                f"Difference scaling takes up to {_MOST_LEVELS} levels, and these answers name "
                f"{len(levels):,} items. Use ordinal embedding in one dimension."
            )
        used = answers[answers.weights > 0]
        ranks = naming.find(answers.items, levels.index.to_numpy())
        design, votes = bootstrap.tally(ranks[used.quadruplets], used.weights, len(levels))
        return _Tally(levels, design, votes)

    def _fit(self, answers: Comparisons) -> ScaleFit:
        began = time.perf_counter()
        rng = np.random.default_rng(self.random_state)
        tally = self._tally(answers)
        with one_blas_thread():
            estimate = bootstrap.estimate(tally.design, tally.votes, self.n_replicates, rng)
        items = tally.levels.index.to_numpy(answers.items.dtype)
        points = estimate.solution.scales.T
        scale = Scale(
            items=items,
            heights=points[:, 0],
            physical_levels=tally.levels.to_numpy(),
            replicates=estimate.replicates,
            confidence=float(self.confidence),
            log_likelihood=estimate.log_likelihood,
            fit_p_value=estimate.p_value,
            is_separated=estimate.is_separated,
            by_rater=self._fit_raters(answers[answers.weights > 0], tally.levels, rng),
        )
        report = SolveReport(
            solver="newton",
            status="optimal" if estimate.solution.has_converged else "stopped",
            objective=-estimate.log_likelihood,
            bound=None,
            gap=None,
            iterations=estimate.solution.iterations,
            seconds=time.perf_counter() - began,
        )
        return ScaleFit(
            settings=self,
            items=items,
            points=points,
            report=report,
            scale=scale,
            calibration=probit_calibration(points),
        )

    def _fit_raters(
        self, answers: Comparisons, levels: pd.Series, rng: np.random.Generator
    ) -> dict[object, Estimator]:
        """A scale for each rater, but for any whose own questions cannot fix all the levels."""
        if self.raters == "shared" or answers.raters is None:
            return {}
        names, numbers = naming.encode_raters(answers.raters)
        models: dict[object, Estimator] = {}
        for number, name in enumerate(names.tolist()):
            theirs = answers[numbers == number]
            ranks = naming.find(theirs.items, levels.index.to_numpy())
            design, _ = bootstrap.tally(ranks[theirs.quadruplets], theirs.weights, len(levels))
            if design.n_unknowns_left:
                continue
            estimator = clone(self).set_params(
                levels=levels.to_dict(), raters="shared", random_state=int(rng.integers(2**31))
            )
            models[name] = model_of(estimator.find_fit(theirs))
        return models

    def _check_settings(self, answers: Comparisons) -> None:
        require_choice("raters", self.raters, ("shared", "separate"))
        require_count("n_replicates", self.n_replicates, least=0)
        if not isinstance(self.confidence, float) or not 0 < self.confidence < 1:
            refuse("confidence", self.confidence, "between 0 and 1, as in 0.95")
        is_list = pd.api.types.is_list_like(self.levels, allow_sets=False)
        is_flat_list = is_list and getattr(self.levels, "ndim", 1) == 1
        if self.levels is not None and not is_flat_list:
            wanted = "a list of numbers, a mapping or Series of them by item, or None"
            refuse("levels", self.levels, wanted)
        if self.raters == "separate":
            require_raters(answers, "Separate scales")
        other_kinds = {block.kind for block in answers.questions.blocks} - {TWO_WAY}
        if other_kinds:
            raise ValueError(
                "Difference scaling takes triads and quadruples, and these answers hold "
                f"{listing(sorted(other_kinds))} questions. Use ordinal embedding in one dimension."
            )
        if not answers.questions.are_counts:
            raise ValueError(
                "Difference scaling counts answers, so the weights must be whole numbers."
            )
