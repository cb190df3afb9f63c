"""The objective that a direct fit minimised. Refits, regions and new items all start from it."""

from dataclasses import dataclass, replace

import numpy as np

from poe.answers import naming
from poe.answers.comparisons import Comparisons
from poe.compute.devices import CPU, Device
from poe.fitting.map import Map
from poe.likelihood.objective import Objective, Setting
from poe.likelihood.observations import Observations

# Few answers cannot show that features explain more than nine tenths of a map, so regions never
# take that on trust.
LEAST_FREE_FOR_REGIONS = 0.1


@dataclass(frozen=True, eq=False)
class DirectProblem:
    """A map of the whole study, and what it is the minimum of.

    Attributes
    ----------
    setting
        Without any prior from features, which the map's placer has.
    moved
        The positions among the map's items of those that the fit moved. The others are placed by
        their features.
    """

    map: Map
    setting: Setting
    loss: str
    moved: np.ndarray

    @property
    def unasked(self) -> np.ndarray:
        """The positions of the items that the fit did not move."""
        return np.setdiff1d(np.arange(len(self.map.items)), self.moved)

    def setting_with_prior(self, least_free: float = 0.0) -> Setting:
        """With the prior from features, if the fit had one, and at least that free share."""
        prior = self.map.placer.prior_of_fit() if self.map.placer else None
        if prior is None:
            return self.setting
        return replace(self.setting, prior=prior.with_free_share_from(least_free))

    def observations(self, answers: Comparisons, device: Device = CPU) -> Observations:
        """The questions about the items that the fit moved, which are numbered in that order."""
        naming.locate(answers.items, self.map.items, "among this model's items")
        positions = naming.find(answers.items, self.map.items[self.moved])
        questions = answers.questions
        questions = questions.where(questions.naming_only(positions >= 0) & (questions.counts > 0))
        if not np.array_equal(positions, np.arange(len(self.moved))):
            questions = questions.renumbered(positions)
        return Observations(questions, len(self.moved), self.loss, device)

    def objective(self, answers: Comparisons) -> Objective:
        """The negative log posterior of the moved items, as each answer's rater sees them."""
        observations = self.observations(answers)
        setting = self.setting_with_prior(LEAST_FREE_FOR_REGIONS)
        observer = self.map.observer.facing(observations.questions.raters)
        return replace(setting.objective(observations), observer=observer)
