"""What DifferenceScale found."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import clone

from poe.answers import naming
from poe.answers.comparisons import Comparisons
from poe.answers.levels import overlapping_share
from poe.compute import geometry
from poe.fitting.calibration import Calibrations, Probit
from poe.fitting.fit import Fit
from poe.fitting.parts import Scale
from poe.fitting.recipes import Recipe
from poe.likelihood.observers import SignedObserver
from poe.mlds.notices import (
    PairsOverlap,
    RatersWithoutScale,
    ScaleDoesNotRise,
    Separated,
    TiesLeftOut,
)
from poe.support.notice import Notice


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ScaleFit(Fit):
    """Its items are in the order of their levels, and its one axis is the scale."""

    scale: Scale

    @property
    def has_fixed_axes(self) -> bool:
        return True

    def recipe(self) -> Recipe:
        estimator = clone(self.settings)
        estimator.set_params(levels=self.scale.levels.to_dict(), raters="shared", n_replicates=0)
        return Recipe(estimator, seconds_per_row=1e-6)

    @property
    def _observer(self) -> SignedObserver:
        return SignedObserver(place=np.arange(len(self.items)), offset=float(np.ptp(self.points)))

    @property
    def _remedy_if_stopped(self) -> str:
        return "The answers may be too few for so many levels."

    def _notices_on(self, answers: Comparisons) -> list[Notice]:
        scale = self.scale
        notices: list[Notice] = []
        separated = [name for name, own in scale.of_raters.items() if own.is_separated]
        if scale.is_separated:
            notices.append(Separated(raters=[]))
        elif separated:
            notices.append(Separated(separated))

        if np.isnan(scale.sigma):
            notices.append(ScaleDoesNotRise())
        if self.settings.levels is None:
            share = overlapping_share(answers, naming.find(answers.items, self.items))
            if share:
                notices.append(PairsOverlap(share))

        n_ties = sum(len(block) for block in answers.questions.blocks if block.undecided)
        if n_ties:
            notices.append(TiesLeftOut(n_ties))
        if self.settings.raters == "separate" and answers.raters is not None:
            names, _ = naming.encode_raters(answers.raters)
            lacking = [name for name in names.tolist() if name not in scale.by_rater]
            if lacking:
                notices.append(RatersWithoutScale(lacking))
        return notices


def probit_calibration(points: np.ndarray) -> Calibrations:
    """A scale is in units of its noise, so its own model gives the probabilities."""
    probit = Probit.of(geometry.radius_of(points))
    return Calibrations(probit, probit)
