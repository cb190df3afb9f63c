"""From draws of a map to each item's confidence region, and to the support for a neighbour."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from poe.answers import naming
from poe.answers.comparisons import as_comparisons
from poe.compute import geometry
from poe.fitting.estimator import Estimator, coordinates_of, fit_of, model_of
from poe.fitting.fit import Fit
from poe.fitting.map import coordinate_frame
from poe.fitting.saving import archive
from poe.study.regions import newcomers
from poe.study.regions.nearest import in_whole_registers, neighbor_supports
from poe.support.checks import require_count
from poe.support.files import PathLike

# A region within this share of the map's radius is precise, even if it holds a tight cluster of
# most items.
_NARROW = 0.3
_ENOUGH_TO_COUNT = 1000  # Items. The share that a region holds is judged on an even sample.
_REGIONS_AT_ONCE = 1000


class _AddedItems(NamedTuple):
    names: np.ndarray
    points: np.ndarray
    covariances: np.ndarray

    def joined(self, others: "_AddedItems") -> "_AddedItems":
        return _AddedItems(
            np.concatenate([self.names, others.names]),
            np.concatenate([self.points, others.points]),
            np.concatenate([self.covariances, others.covariances]),
        )


@dataclass(frozen=True, eq=False, repr=False)
class Regions:
    """What Bootstrap and Posterior share."""

    model: Estimator
    replicates: np.ndarray
    by: str
    n_units: int
    level: float
    n_raters: int | None = field(default=None, kw_only=True)
    n_effective_raters: float | None = field(default=None, kw_only=True)
    # Items that the model lacks, whose draws follow those of its own. Files hold this plain tuple,
    # and code reads it through ``_added``.
    new_items: tuple[np.ndarray, ...] | None = field(default=None, kw_only=True)

    method: ClassVar[str]

    @property
    def items(self) -> np.ndarray:
        """The model's items, and then any new ones."""
        if self._added is None:
            return self._fit.items
        return np.concatenate([self._fit.items.astype(object), self._added.names.astype(object)])

    @property
    def covariances(self) -> np.ndarray:
        """(items, dimension, dimension)"""
        return self.covariances_on(self._all_axes)

    @property
    def scope(self) -> str:
        """In a sentence, whom the regions hold for."""
        if self.by == "rater":
            return (
                f"They allow for differences among the {self.n_units:,} raters, "
                "and so hold for others like them."
            )
        if self.n_raters == 1:
            return "They hold for this rater only."
        if self.n_raters:
            return (
                f"They hold for these {self.n_raters:,} raters only, "
                "and most for whoever gave the most answers."
            )
        return "They take all the answers to come from raters who are alike, as no rater is named."

    def to_frame(self) -> pd.DataFrame:
        """The regions' centres, with a row for each of ``items`` and the columns x1, x2..."""
        return coordinate_frame(self.items, self._centres)

    def intervals(self, axis: int = 0) -> pd.DataFrame:
        """Each item's confidence interval on one axis.

        Parameters
        ----------
        axis : int
            Which axis, counting from 0.

        Returns
        -------
        DataFrame
            One row for each item, with the columns ``low`` and ``high``.
        """
        half_widths = np.sqrt(self.shapes([axis])[:, 0, 0])
        centres = self._centres[:, axis]
        ends = {"low": centres - half_widths, "high": centres + half_widths}
        return pd.DataFrame(ends, self._index)

    def ellipses(self, axes: tuple[int, int] = (0, 1)) -> pd.DataFrame:
        """Each item's confidence region on two axes.

        Parameters
        ----------
        axes : pair of int
            Which axes, counting from 0.

        Returns
        -------
        DataFrame
            One row for each item. ``x`` and ``y`` are the centre, ``width`` and ``height`` are the
            long and short diameters, and ``angle`` is the direction of the long one in degrees.
        """
        radii, directions = self._principal_axes(axes)
        height, width = 2 * radii.T
        x, y = self._centres[:, list(axes)].T
        longest = directions[:, :, 1]
        angle = np.degrees(np.arctan2(longest[:, 1], longest[:, 0])) % 180
        columns = {"x": x, "y": y, "width": width, "height": height, "angle": angle}
        return pd.DataFrame(columns, self._index)

    def contains(self, coordinates: pd.DataFrame) -> pd.Series:
        """Whether each item of another map lies inside its region, in all dimensions.

        The other map is first aligned to this one. Items whose places are well known count most in
        that alignment.

        Parameters
        ----------
        coordinates : DataFrame by item
            It must have a row for each of ``items``.

        Returns
        -------
        Series of bool, by item

        Examples
        --------
        >>> import poe
        >>> answers = poe.datasets.simulate_answers(range(8), 400, noise=0.5, random_state=0)
        >>> model = poe.OrdinalEmbedding(1, random_state=0).fit(answers)
        >>> bool(poe.posterior(model, answers).contains(-2 * model.to_frame()).all())
        True
        """
        coordinates = coordinates_of(coordinates)
        names = naming.distinct(coordinates.index)
        positions = naming.locate(self.items, names, "among the coordinates")
        centres = self._centres
        shapes = self.shapes(self._all_axes)
        weights = alignment_weights(np.trace(shapes, axis1=1, axis2=2))
        weights[len(self._fit.items) :] = 0  # New items have no say in the alignment.
        aligned = geometry.aligned(coordinates.to_numpy(float)[positions], centres, weights)
        offsets = aligned - centres
        is_inside = np.einsum("ni,nij,nj->n", offsets, np.linalg.pinv(shapes), offsets) <= 1
        return pd.Series(is_inside, self._index)

    def neighbors(self, item: Any, count: int = 10) -> pd.DataFrame:
        """The model's items that are nearest to a given item, and how certain each is.

        Parameters
        ----------
        item : name
            One of ``items``. It may have been added by :meth:`with_features` or
            :meth:`with_placed`.
        count : int
            The most neighbours to list.

        Returns
        -------
        DataFrame
            The columns are ``item``, ``distance`` and ``support``, and the nearest item comes
            first. The support is the share of draws in which that item is among the ``count``
            nearest.

        Examples
        --------
        >>> import poe
        >>> answers = poe.datasets.simulate_answers(range(8), 400, noise=0.5, random_state=0)
        >>> model = poe.OrdinalEmbedding(1, random_state=0).fit(answers)
        >>> nearest = poe.posterior(model, answers).neighbors(0, 2)
        >>> nearest.query("support > 0.5")["item"].tolist()
        [1, 2]
        """
        require_count("count", count)
        fit = self._fit
        [position] = naming.locate(naming.as_array([item]), self.items, "an item of this model")
        distances = np.linalg.norm(fit.points - self._centres[position], axis=1)
        if position < len(fit.items):
            [is_unlinked] = fit.map.are_unlinked([position])
            distances[is_unlinked] = np.nan
        rivals = geometry.nearest(distances, position, geometry.rivals_for(count))
        nearest = rivals[:count]

        draws = self._draws_of(np.append(position, rivals))
        drawn_distances = np.linalg.norm(draws[:, 1:] - draws[:, :1], axis=2)
        support = geometry.share_among_nearest(drawn_distances, len(nearest))
        columns = {"item": fit.items[nearest], "distance": distances[nearest], "support": support}
        return pd.DataFrame(columns)

    def with_features(self, features: Mapping[str, Any]) -> Self:
        """Add regions for new items that are placed by their features.

        Parameters
        ----------
        features : mapping
            As for the model's ``transform``. Items without names are called "new 0", "new 1"...

        Returns
        -------
        Posterior or Bootstrap
            A copy, with the new items at the end of ``items``.

        Examples
        --------
        >>> import poe
        >>> sizes = np.random.default_rng(0).normal(size=(30, 1))
        >>> answers = poe.datasets.simulate_answers(sizes, 900, noise=0.3, random_state=0)
        >>> kernels = {"size": poe.Kernel(sizes, "linear")}
        >>> model = poe.OrdinalEmbedding(1, kernels=kernels, random_state=0).fit(answers)
        >>> regions = poe.posterior(model, answers).with_features({"size": [[0.5]]})
        >>> regions.intervals().index[-1]
        'new 0'
        """
        return self._with(newcomers.by_features(self._fit.placer, features, self._own_draws))

    def with_placed(self, answers: Any) -> Self:
        """Add regions for new items that are placed by answers, as by the model's ``place``.

        Parameters
        ----------
        answers : Comparisons, or an (m, 3) or (m, 4) array of names
            Answers that name the new items.

        Returns
        -------
        Posterior or Bootstrap
            A copy, with the new items at the end of ``items``.

        Examples
        --------
        >>> import poe
        >>> answers = poe.datasets.simulate_answers(np.arange(8.0), 400, noise=0.5, random_state=0)
        >>> model = poe.OrdinalEmbedding(1, random_state=0).fit(answers)
        >>> regions = poe.posterior(model, answers).with_placed([(8, 7, 5), (6, 5, 8), (7, 8, 4)])
        >>> regions.neighbors(8, 1)["item"].tolist()
        [7]
        """
        answers = as_comparisons(answers)
        return self._with(newcomers.by_answers(self._fit, answers, self._own_draws))

    def save(self, path: PathLike) -> None:
        """Write the draws and their model to one file, which :func:`poe.load` opens.

        Parameters
        ----------
        path : str or Path
        """
        archive.write(self, path)

    # From here on, what the rest of the package may ask. None of it is public.

    def all_intervals(self) -> pd.DataFrame:
        """By item, in columns x1_low, x1_high, x2_low..."""
        ends = [self.intervals(axis).add_prefix(f"x{axis + 1}_") for axis in self._all_axes]
        return pd.concat(ends, axis=1)

    def supports(self, nearest: np.ndarray) -> np.ndarray:
        """What :meth:`neighbors` gives for the (items, count) positions of each item's nearest."""
        draws = in_whole_registers(self._draws_of(np.arange(len(nearest))))
        return neighbor_supports(self._fit.map, draws, nearest)

    def are_vague(self, axes: tuple[int, int] = (0, 1)) -> np.ndarray:
        """Whether each region on these axes is wide, and holds over half of the model's items."""
        shown = list(axes) if len(self._all_axes) > 1 else [0]
        shapes = self.shapes(shown)
        centres = self._centres[:, shown]
        stride = len(self._fit.items) // _ENOUGH_TO_COUNT + 1
        sample = self._fit.points[::stride, shown]
        is_wide = np.einsum("naa->n", shapes) > _NARROW**2 * sample.var(axis=0).sum()

        is_vague = np.zeros(len(shapes), dtype=bool)
        for batch in np.array_split(np.flatnonzero(is_wide), is_wide.sum() // _REGIONS_AT_ONCE + 1):
            offsets = sample - centres[batch, None]
            is_inside = np.sum(offsets @ np.linalg.pinv(shapes[batch]) * offsets, axis=2) <= 1
            is_vague[batch] = is_inside.mean(axis=1) > 0.5
        return is_vague

    def covariances_on(self, axes: list[int]) -> np.ndarray:
        """(items, axes, axes)"""
        covariances = self._own_covariances_on(axes)
        if self._added is None:
            return covariances
        return np.concatenate([covariances, self._added.covariances[:, axes][:, :, axes]])

    def quantile(self, together: int) -> float:
        """The squared Mahalanobis distance at the edge of a region on so many axes."""
        raise NotImplementedError

    def shapes(self, axes: list[int], together: int | None = None) -> np.ndarray:
        """The S of each item's region x' inv(S) x <= 1.

        It holds on all these axes at once, or on any ``together`` of them.
        """
        dimension = self.replicates.shape[2]
        if not all(0 <= axis < dimension for axis in axes):
            raise ValueError(f"The axes count from 0 to {dimension - 1}, but got {axes}.")
        return self.covariances_on(axes) * self.quantile(together or len(axes))

    def outlines(self, axes: tuple[int, int], corners: int = 32) -> np.ndarray:
        """(items, corners, 2) points around each ellipse."""
        radii, directions = self._principal_axes(axes)
        angles = np.linspace(0, 2 * np.pi, corners)
        circle = np.column_stack([np.cos(angles), np.sin(angles)])
        offsets = np.einsum("nij,nj,cj->nci", directions, radii, circle)
        return self._centres[:, None, list(axes)] + offsets

    @property
    def _fit(self) -> Fit:
        return fit_of(self.model)

    @property
    def _added(self) -> _AddedItems | None:
        return None if self.new_items is None else _AddedItems(*self.new_items)

    @property
    def _index(self) -> pd.Index:
        return pd.Index(self.items, name="item")

    @property
    def _all_axes(self) -> list[int]:
        return list(range(self.replicates.shape[2]))

    @property
    def _centres(self) -> np.ndarray:
        if self._added is None:
            return self._fit.points
        return np.vstack([self._fit.points, self._added.points])

    @property
    def _own_draws(self) -> np.ndarray:
        """Those of the model's own items."""
        return self.replicates[:, : len(self._fit.items)]

    def _own_covariances_on(self, axes: list[int]) -> np.ndarray:
        raise NotImplementedError

    def _draws_of(self, positions: np.ndarray) -> np.ndarray:
        return self.replicates[:, positions]

    def _principal_axes(self, axes: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """Each ellipse's short and long radius, and their directions as columns."""
        squared_radii, directions = np.linalg.eigh(self.shapes(list(axes)))
        return np.sqrt(squared_radii.clip(0)), directions

    def _with(self, placed: newcomers.Newcomers) -> Self:
        is_new = naming.find(placed.names, self.items) < 0
        added = _AddedItems(
            placed.names[is_new].astype(object), placed.points[is_new], placed.covariances[is_new]
        )
        draws = added.points + placed.offsets[: len(self.replicates), is_new]
        replicates = np.concatenate([self.replicates, draws], axis=1, dtype=np.float32)
        if self._added is not None:
            added = self._added.joined(added)
        return replace(self, replicates=replicates, new_items=tuple(added))


def model_to_show(model: Estimator | Fit) -> Estimator:
    """The user's own estimator or, for a Fit, a new one."""
    return model_of(model) if isinstance(model, Fit) else model


def alignment_weights(variances: np.ndarray) -> np.ndarray:
    """Each item's weight in an alignment, so that the poorly placed do not move the rest."""
    return 1 / (variances + np.median(variances) + 1e-30)


def aligned_draws(draws: np.ndarray, centres: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Only distances have meaning, so each draw is shifted, turned and scaled onto the map."""
    weights = alignment_weights(variances)
    return np.array([geometry.aligned(draw, centres, weights).astype(np.float32) for draw in draws])


def require_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, as in 0.9, not {level!r}.")
