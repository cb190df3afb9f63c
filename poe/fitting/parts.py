"""The parts of a Fit that only some methods have. A report shows those that it finds."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from poe.fitting.calibration import Calibrations
from poe.fitting.held_out import Summary
from poe.fitting.map import coordinate_frame
from poe.fitting.placing.regression import PriorWeights
from poe.likelihood.rater_weights import RaterObserver

_NO_RISE = 1e-3  # Of a scale, in standard deviations of the noise.


@dataclass(frozen=True, eq=False)
class SearchOutcome:
    """What the direct solver's search found on the way to its settings.

    Attributes
    ----------
    figures
        A row for each dimension that was tried: the dimension, and then a held-out Summary.
    dimension_range
        The fewest and the most dimensions that predict as well as the best, if one was chosen.
    restart_distance
        The largest Procrustes distance to another map that fits as well, if there were restarts.
    """

    figures: np.ndarray
    dimension_range: tuple[int, int] | None
    restart_distance: float | None

    @property
    def validation(self) -> pd.DataFrame:
        frame = pd.DataFrame(self.figures, columns=["dimension", *Summary._fields])
        return frame.astype({"dimension": int}).set_index("dimension")

    def summary_at(self, dimension: int) -> Summary | None:
        for tried, *figures in self.figures.tolist():
            if tried == dimension:
                return Summary(*figures)
        return None


@dataclass(frozen=True, eq=False)
class FeatureUse:
    """How a direct fit used its features.

    Attributes
    ----------
    order
        The positions of the items that answers name, the most named first.
    prior
        Its weights, if the map was fitted under one.
    is_unproven
        Whether the features' help could be luck.
    """

    order: np.ndarray
    prior: PriorWeights | None
    free_share: float
    is_unproven: bool


@dataclass(frozen=True, eq=False)
class RaterFit:
    """Each rater's weights and lapse, and the held-out figures that decided whether they are used.

    Attributes
    ----------
    figures : (2, Summary) or (0, Summary)
        Of the shared map, and of raters' own. Empty if there were too few answers to hold any out.
    calibrations
        None if every rater gets the shared map.
    spreads
        The prior standard deviations of a rater's weights and of the logit of their lapse. A model
        that was saved without its own gets usual ones.
    """

    names: np.ndarray
    weights: np.ndarray
    lapses: np.ndarray
    figures: np.ndarray
    gain_error: float
    calibrations: Calibrations | None
    spreads: tuple[float, float] = (0.4, 2.0)

    @property
    def is_used(self) -> bool:
        return self.calibrations is not None

    @property
    def weight_table(self) -> pd.DataFrame:
        return coordinate_frame(self.names, self.weights).rename_axis("rater")

    @property
    def lapse_table(self) -> pd.Series:
        return pd.Series(self.lapses, pd.Index(self.names, name="rater"), name="lapse")

    @property
    def validation(self) -> pd.DataFrame:
        """The held-out figures with and without the weights, and the gain from them."""
        n_tested = len(self.figures)
        index = pd.Index(["shared", "weights"][:n_tested], name="raters")
        table = pd.DataFrame(self.figures, index, Summary._fields)
        accuracies = table["question_accuracy"]
        table["gain"] = accuracies - accuracies.get("shared", np.nan)
        table["gain_standard_error"] = [0.0, self.gain_error][:n_tested]
        return table

    def observer(self, lapse: float) -> RaterObserver:
        """``lapse`` is for any other rater."""
        names = pd.Index(self.names)
        return RaterObserver(lapse, names=names, weights=self.weights, lapses=self.lapses)


@dataclass(frozen=True, eq=False)
class SparseAxes:
    """Non-negative axes: how they make similarity, and how well each repeats between two halves."""

    similarity: str
    correlations: np.ndarray

    @property
    def reproducibility(self) -> pd.Series:
        names = [f"x{axis + 1}" for axis in range(len(self.correlations))]
        return pd.Series(self.correlations, pd.Index(names, name="axis"), name="reproducibility")


def top_items(coordinates: pd.DataFrame, count: int) -> pd.DataFrame:
    """By rank, the names that are highest on each axis. None stands for one that is not above 0."""
    points = coordinates.to_numpy()
    top = np.argsort(-points, axis=0, kind="stable")[:count]
    names = coordinates.index.to_numpy(object)[top]
    names[np.take_along_axis(points, top, axis=0) <= 0] = None
    return pd.DataFrame(names, pd.RangeIndex(1, len(top) + 1, name="rank"), coordinates.columns)


@dataclass(frozen=True, eq=False)
class Scale:
    """A difference scale, from its lowest level to its highest. DifferenceScale explains each part.

    Attributes
    ----------
    replicates : (replicates, levels)
        From a parametric bootstrap.
    by_rater
        A fitted DifferenceScale for each observer who has a scale of their own.
    """

    items: np.ndarray
    heights: np.ndarray
    physical_levels: np.ndarray
    replicates: np.ndarray
    confidence: float
    log_likelihood: float
    fit_p_value: float
    is_separated: bool
    by_rater: dict[object, BaseEstimator]

    @property
    def values(self) -> pd.Series:
        return self._by_item(self.heights, "scale")

    @property
    def standard_values(self) -> pd.Series:
        return self._by_item(self.heights * self.sigma, "standard_scale")

    @property
    def levels(self) -> pd.Series:
        return self._by_item(self.physical_levels, "level")

    @property
    def sigma(self) -> float:
        last = float(self.heights[-1])
        return 1 / last if last > _NO_RISE else np.nan

    @property
    def sigma_interval(self) -> tuple[float, float]:
        shortest, longest = self._percentiles(self.replicates[:, -1:])[:, 0].tolist()
        if np.isnan(self.sigma) or not longest > 0:
            return np.nan, np.nan
        most = 1 / shortest if shortest > 0 else np.inf
        return 1 / longest, most

    @property
    def intervals(self) -> pd.DataFrame:
        low, high = self._percentiles(self.replicates)
        lengths = self.replicates[:, -1:]
        standard = self._percentiles(self.replicates / (lengths + 1e-300))
        if np.isnan(self.sigma):
            standard[:] = np.nan
        columns = {
            "level": self.levels,
            "scale": self.values,
            "standard_error": pd.DataFrame(self.replicates).std().to_numpy(),
            "low": low,
            "high": high,
            "standard_scale": self.standard_values,
            "standard_low": standard[0],
            "standard_high": standard[1],
        }
        return pd.DataFrame(columns)

    @property
    def of_raters(self) -> dict[object, "Scale"]:
        return {name: model.fit_.scale for name, model in self.by_rater.items()}

    def _by_item(self, values: np.ndarray, name: str) -> pd.Series:
        return pd.Series(values, pd.Index(self.items, name="item"), name=name)

    def _percentiles(self, replicates: np.ndarray) -> np.ndarray:
        """(2, levels): the ends of each level's interval."""
        if not len(replicates):
            return np.full((2, replicates.shape[1]), np.nan)
        tails = [(1 - self.confidence) / 2, (1 + self.confidence) / 2]
        return np.quantile(replicates, tails, axis=0)
