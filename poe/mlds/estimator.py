"""Maximum likelihood difference scaling (MLDS): how a series of physical levels is perceived."""

import time
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from poe.answers import naming
from poe.answers.comparisons import Comparisons
from poe.answers.coverage import appearances, require_raters
from poe.answers.levels import overlapping_share, physical_levels
from poe.answers.questions import TWO_WAY
from poe.compute import geometry
from poe.compute.solve_report import SolveReport
from poe.compute.workers import one_blas_thread
from poe.fitting.calibration import Calibrations, Probit
from poe.fitting.estimator import Estimator
from poe.fitting.recipes import Recipe, fit_without_warnings
from poe.likelihood.observers import SignedObserver
from poe.mlds import bootstrap as scaling
from poe.mlds.probit import Design
from poe.support.advice import advice
from poe.support.checks import (
    TooLargeError,
    counted,
    listing,
    refuse,
    require_choice,
    require_count,
)

_MOST_LEVELS = 200
_NO_RISE = 1e-3  # Of a scale, in standard deviations of the noise.


@dataclass(eq=False, repr=False)
class DifferenceScale(Estimator):
    """The perceptual scale of an ordered series of stimuli, by Maloney and Yang's difference scaling.

    It fits the probit model of R's MLDS package to triads or quadruples. Predictions use the signed differences of
    the scale, as the model does. ``embedding_`` is the scale as one column, and starts from 0.

    Parameters
    ----------
    levels : mapping or Series by item, or a list, optional
        Each stimulus's physical level. A list follows the order of the ids. By default, numeric ids are the levels.
    raters : {"shared", "separate"}
        With ``separate``, each observer also gets a scale of their own, in ``by_rater_``.
    n_replicates : int
        Of the parametric bootstrap that gives the intervals and the test of fit. With 0 those are NaN.
    confidence : float
        The level of the intervals.
    random_state : int or None
        For the bootstrap. The scale does not depend on it.

    Attributes
    ----------
    scale_ : Series
        By item, from the lowest level, whose value is 0. The unit is the standard deviation of the observer's noise.
    standard_scale_ : Series
        The same, divided by its last value so that it runs from 0 to 1.
    sigma_, sigma_interval_
        The noise on the standard scale, which is 1 / ``scale_.iloc[-1]``, and its interval. They and the
        standard scale are NaN if the scale does not rise.
    levels_ : Series
        By item, the physical level.
    log_likelihood_ : float
    intervals_ : DataFrame
        By item: ``level``; ``scale`` with its ``standard_error``, ``low`` and ``high``; and ``standard_scale`` with
        ``standard_low`` and ``standard_high``. They hold for these observers, and not for others like them.
    fit_p_value_ : float
        A small one says that no single scale explains the answers: the differences that they imply do not add up.
    is_separated_ : bool
        Whether the answers are so consistent that the likelihood has no maximum. A prior then keeps the scale finite.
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

    _has_fixed_axes = True
    _saved_state = Estimator._saved_state | {
        "levels": "_levels",
        "replicates": "_replicates",
        "confidence": "_confidence",
        "log_likelihood": "log_likelihood_",
        "fit_p_value": "fit_p_value_",
        "is_separated": "is_separated_",
        "by_rater": "by_rater_",
    }
    _when_stopped = "The answers may be too few for so many levels."

    @property
    def scale_(self) -> pd.Series:
        return pd.Series(self.embedding_[:, 0], pd.Index(self.items_, name="item"), name="scale")

    @property
    def standard_scale_(self) -> pd.Series:
        return (self.scale_ * self.sigma_).rename("standard_scale")

    @property
    def levels_(self) -> pd.Series:
        return pd.Series(self._levels, self.scale_.index, name="level")

    @property
    def sigma_(self) -> float:
        last = float(self.embedding_[-1, 0])
        return 1 / last if last > _NO_RISE else np.nan

    @property
    def sigma_interval_(self) -> tuple[float, float]:
        low, high = scaling.intervals(self._replicates[:, -1:], self._confidence)[:, 0].tolist()
        if np.isnan(self.sigma_) or not high > 0:
            return np.nan, np.nan
        return 1 / high, (1 / low if low > 0 else np.inf)

    @property
    def intervals_(self) -> pd.DataFrame:
        replicates, ends = self._replicates, self._replicates[:, -1:]
        low, high = scaling.intervals(replicates, self._confidence)
        standard = scaling.intervals(replicates / (ends + 1e-300), self._confidence)
        if np.isnan(self.sigma_):
            standard[:] = np.nan
        columns = {
            "level": self.levels_,
            "scale": self.scale_,
            "standard_error": pd.DataFrame(replicates).std().to_numpy(),
            "low": low,
            "high": high,
            "standard_scale": self.standard_scale_,
            "standard_low": standard[0],
            "standard_high": standard[1],
        }
        return pd.DataFrame(columns)

    @property
    def _observer(self) -> SignedObserver:
        return SignedObserver(
            place=np.arange(len(self.items_)), offset=float(np.ptp(self.embedding_))
        )

    @property
    def _calibration(self) -> Calibrations:
        probit = Probit.of(geometry.radius_of(self.embedding_))
        return Calibrations(probit, probit)

    def _recipe(self) -> Recipe:
        return Recipe(
            clone(self).set_params(levels=self.levels_.to_dict(), raters="shared", n_replicates=0),
            1e-6,
        )

    def _require_enough(self, answers: Comparisons) -> None:
        if answers.weights.any() and self._tallied(answers)[1].n_unknowns_left:
            raise ValueError(
                "These questions cannot fix the whole scale, whatever the answers. "
                "Ask more kinds: `poe-embed ask --ordered` gives MLDS's design."
            )

    def _tallied(self, answers: Comparisons) -> tuple[pd.Series, Design, np.ndarray]:
        """By item from the lowest, the levels that the answers name. Then the questions, and their votes."""
        self._check_settings(answers)
        levels = pd.Series(physical_levels(answers, self.levels), answers.items)[
            appearances(answers) > 0
        ].sort_values()
        if len(levels) > _MOST_LEVELS:
            raise TooLargeError(
                f"Difference scaling takes up to {_MOST_LEVELS} levels, and these answers name {len(levels):,} items. "
                "Use ordinal embedding in one dimension."
            )
        used, place = (
            answers[answers.weights > 0],
            naming.find(answers.items, levels.index.to_numpy()),
        )
        return levels, *scaling.tally(place[used.quadruplets], used.weights, len(levels))

    def _fit(self, answers: Comparisons) -> None:
        began, rng = time.perf_counter(), np.random.default_rng(self.random_state)
        levels, design, votes = self._tallied(answers)
        with one_blas_thread():
            found = scaling.estimate(design, votes, self.n_replicates, rng)
        self.items_, self._levels = levels.index.to_numpy(answers.items.dtype), levels.to_numpy()
        self.embedding_ = found.solution.scales.T
        self._replicates, self._confidence = found.replicates, float(self.confidence)
        self.log_likelihood_, self.fit_p_value_ = found.log_likelihood, found.p_value
        self.is_separated_, self.by_rater_ = (
            found.is_separated,
            self._fit_raters(answers[answers.weights > 0], rng),
        )
        status = "optimal" if found.solution.has_converged else "stopped"
        seconds = time.perf_counter() - began
        self.solve_report_ = SolveReport(
            "newton", status, -found.log_likelihood, None, None, found.solution.iterations, seconds
        )

    def _fit_raters(
        self, answers: Comparisons, rng: np.random.Generator
    ) -> dict[Any, "DifferenceScale"]:
        """Leave out any whose own questions cannot fix the whole scale."""
        if self.raters == "shared" or answers.raters is None:
            return {}
        (names, number), models = naming.encode_raters(answers.raters), {}
        for place, name in enumerate(names.tolist()):
            own = answers[number == place]
            rows = naming.find(own.items, self.items_)[own.quadruplets]
            if not scaling.tally(rows, own.weights, len(self.items_))[0].n_unknowns_left:
                model = self._recipe().estimator.set_params(
                    n_replicates=self.n_replicates, random_state=int(rng.integers(2**31))
                )
                models[name] = fit_without_warnings(model, own)
        return models

    def _check_settings(self, answers: Comparisons) -> None:
        require_choice("raters", self.raters, ("shared", "separate"))
        require_count("n_replicates", self.n_replicates, least=0)
        if not isinstance(self.confidence, float) or not 0 < self.confidence < 1:
            refuse("confidence", self.confidence, "between 0 and 1, as in 0.95")
        is_series = (
            pd.api.types.is_list_like(self.levels, allow_sets=False)
            and getattr(self.levels, "ndim", 1) == 1
        )
        if self.levels is not None and not is_series:
            refuse(
                "levels",
                self.levels,
                "a list of numbers, a mapping or Series of them by item, or None",
            )
        if self.raters == "separate":
            require_raters(answers, "Separate scales")
        if others := {block.kind for block in answers.questions.blocks} - {TWO_WAY}:
            raise ValueError(
                f"Difference scaling takes triads and quadruples, and these answers hold {listing(sorted(others))} "
                "questions. Use ordinal embedding in one dimension."
            )
        if not answers.questions.are_counts:
            raise ValueError(
                "Difference scaling counts answers, so the weights must be whole numbers."
            )

    def _warnings(self, answers: Comparisons) -> list[str]:
        messages = []
        separated = [name for name, own in self.by_rater_.items() if own.is_separated_]
        if self.is_separated_ or separated:
            messages.append(
                f"The answers{'' if self.is_separated_ else f' of {listing(separated)}'} are perfectly consistent, at "
                "least over part of the scale, so the likelihood has no maximum. A prior on each step (standard "
                f"deviation {scaling.STEP_SPREAD:g}) keeps the scale finite. Its length, sigma and the "
                "intervals depend on that prior, and so does its shape in part. Collect more answers, or use closer "
                "levels."
            )
        if np.isnan(self.sigma_):
            messages.append(
                "The scale does not rise from the first level to the last, so there is no sigma or standard scale. "
                "The responses may be coded the other way round, be all the same, or be guesses."
            )
        if self.levels is None and (
            share := overlapping_share(answers, naming.find(answers.items, self.items_))
        ):
            messages.append(
                f"The order of the ids was taken for the physical order, but in {share:.0%} of the questions the two "
                "pairs overlap in it, which MLDS's design avoids. "
                + advice("If it is the right order, give it with {levels}.")
            )
        if n_ties := sum(len(block) for block in answers.questions.blocks if block.undecided):
            messages.append(f"Difference scaling leaves out {counted(n_ties, 'undecided answer')}.")
        if self.raters == "separate" and answers.raters is not None:
            names = naming.encode_raters(answers.raters)[0].tolist()
            if lacking := [name for name in names if name not in self.by_rater_]:
                messages.append(
                    f"There is no separate scale for {listing(lacking)}, whose questions miss a level or are too few "
                    "to fix them all. Their answers count in the pooled scale."
                )
        return messages
