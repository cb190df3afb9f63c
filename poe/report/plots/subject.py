"""What a figure of items shows: a table of coordinates, and whatever a fit knows about them."""

from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from poe.answers import naming
from poe.fitting.estimator import Estimator, coordinates_of, fit_of
from poe.fitting.fit import Fit
from poe.study.regions.regions import Regions

Plottable: TypeAlias = Estimator | Fit | pd.DataFrame


def fit_or_none(model: Plottable) -> Fit | None:
    """None for a plain table of coordinates."""
    return fit_of(model) if isinstance(model, Estimator | Fit) else None


class Subject(NamedTuple):
    coordinates: pd.DataFrame
    fit: Fit | None  # None if the user gave only the coordinates.

    @classmethod
    def of(cls, model: Plottable) -> "Subject":
        return cls(coordinates_of(model), fit_or_none(model))

    @property
    def items(self) -> np.ndarray:
        return self.coordinates.index.to_numpy()

    @property
    def dimension(self) -> int:
        return self.coordinates.shape[1]

    @property
    def answer_counts(self) -> np.ndarray | None:
        return self.fit.answer_counts if self.fit else None

    @property
    def variance_shares(self) -> np.ndarray:
        """With a fit they are of the whole solution, which may have more axes than were kept."""
        if self.fit:
            return self.fit.variance_shares
        variances = self.coordinates.to_numpy().var(axis=0)
        return variances / (variances.sum() or 1.0)

    def are_uncertain(self, regions: Regions | None, axes: tuple[int, int] = (0, 1)) -> np.ndarray:
        """Whether each item's place is in doubt, by the fit or by its region on these axes."""
        is_uncertain = self.fit.uncertain_mask if self.fit else np.zeros(len(self.items), bool)
        if regions is None:
            return is_uncertain
        return is_uncertain | regions.are_vague(axes)[self.positions_in(regions)]

    def positions_in(self, regions: Regions) -> np.ndarray:
        """Of its items among those that have regions.

        Coordinates that name none of those, as an array's do, are taken to be in the same order.
        """
        names = naming.as_array(self.items)
        if len(names) == len(regions.items):
            are_numbered = isinstance(self.coordinates.index, pd.RangeIndex)
            if are_numbered or (naming.find(names, regions.items) < 0).all():
                return np.arange(len(names))
        return naming.locate(names, regions.items, "among the items that have regions")


def note_on_hollow(is_uncertain: np.ndarray) -> str:
    count = is_uncertain.sum()
    verb = "is" if count == 1 else "are"
    return f"{count:,} with an uncertain place {verb} hollow"
