"""From draws of a map to each item's confidence region, and to the support for a neighbour."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from poe.answers import naming
from poe.answers.comparisons import as_comparisons
from poe.compute import geometry
from poe.compute.primitives import squared_gap
from poe.fitting.accessors import map_of
from poe.fitting.estimator import Estimator, coordinates_of
from poe.fitting.map import coordinate_frame
from poe.fitting.saving import archive
from poe.study.regions import newcomers
from poe.support.checks import require_count
from poe.support.files import PathLike
from poe_graphs import compiled

_MOST_WORK = (
    2_000_000_000  # Draws times coordinates times rivals. Past this an item has fewer rivals.
)
_NARROW = 0.3  # Of the map's radius. Such a region is precise even if it holds a tight cluster of most items.
_ENOUGH_TO_COUNT = 1000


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
    # The names, coordinates and covariances of items that the model lacks. Their draws follow those of its own.
    new_items: tuple[np.ndarray, ...] | None = field(default=None, kw_only=True)

    method: ClassVar[str]

    @property
    def items(self) -> np.ndarray:
        """The model's items, and then any new ones."""
        own = self.model.items_
        return (
            own
            if self.new_items is None
            else np.concatenate([own.astype(object), self.new_items[0].astype(object)])
        )

    @property
    def covariances(self) -> np.ndarray:
        """(items, dimension, dimension)"""
        return self.covariances_on(list(range(self.replicates.shape[2])))

    @property
    def scope(self) -> str:
        """In a sentence, whom the regions hold for."""
        if self.by == "rater":
            return f"They allow for differences among the {self.n_units:,} raters, and so hold for others like them."
        if self.n_raters == 1:
            return "They hold for this rater only."
        if self.n_raters:
            return f"They hold for these {self.n_raters:,} raters only, and most for whoever gave the most answers."
        return "They take all the answers to come from raters who are alike, as no rater is named."

    def to_frame(self) -> pd.DataFrame:
        """The centres of the regions.

        Returns
        -------
        DataFrame
            One row for each of ``items``, with the columns x1, x2 and so on.

        Examples
        --------
        >>> import poe
        >>> answers = poe.datasets.simulate_answers(range(8), 400, noise=0.5, random_state=0)
        >>> model = poe.OrdinalEmbedding(1, random_state=0).fit(answers)
        >>> poe.posterior(model, answers).to_frame().equals(model.to_frame())
        True
        """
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

        Examples
        --------
        >>> import poe
        >>> answers = poe.datasets.simulate_answers(range(8), 400, noise=0.5, random_state=0)
        >>> model = poe.OrdinalEmbedding(1, random_state=0).fit(answers)
        >>> poe.posterior(model, answers).intervals().shape
        (8, 2)
        """
        half, centre = np.sqrt(self.shapes([axis])[:, 0, 0]), self._centres[:, axis]
        return pd.DataFrame(
            {"low": centre - half, "high": centre + half}, pd.Index(self.items, name="item")
        )

    def ellipses(self, axes: tuple[int, int] = (0, 1)) -> pd.DataFrame:
        """Each item's confidence region on two axes.

        Parameters
        ----------
        axes : pair of int
            Which axes, counting from 0.

        Returns
        -------
        DataFrame
            One row for each item. ``x`` and ``y`` are the centre, ``width`` and ``height`` are the long and short
            diameters, and ``angle`` is the direction of the long one in degrees.

        Examples
        --------
        >>> import poe
        >>> points = [(x, y) for x in range(3) for y in range(3)]
        >>> answers = poe.datasets.simulate_answers(points, 400, noise=0.3, random_state=0)
        >>> model = poe.OrdinalEmbedding(2, random_state=0).fit(answers)
        >>> poe.posterior(model, answers).ellipses().columns.tolist()
        ['x', 'y', 'width', 'height', 'angle']
        """
        values, vectors = np.linalg.eigh(self.shapes(list(axes)))
        (height, width), (x, y) = 2 * np.sqrt(values.clip(0)).T, self._centres[:, list(axes)].T
        angle = np.degrees(np.arctan2(vectors[:, 1, 1], vectors[:, 0, 1])) % 180
        columns = {"x": x, "y": y, "width": width, "height": height, "angle": angle}
        return pd.DataFrame(columns, pd.Index(self.items, name="item"))

    def contains(self, coordinates: pd.DataFrame) -> pd.Series:
        """Whether each item of another map lies inside its region, in all dimensions.

        The other map is first aligned to this one. Items whose places are well known count most in that alignment.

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
        rows = naming.locate(
            self.items, naming.distinct(coordinates.index), "among the coordinates"
        )
        centres, shapes = self._centres, self.shapes(list(range(self.replicates.shape[2])))
        weights = trust(np.trace(shapes, axis1=1, axis2=2)) * (
            np.arange(len(centres)) < len(self.model.items_)
        )
        offsets = geometry.aligned(coordinates.to_numpy(float)[rows], centres, weights) - centres
        inside = np.einsum("ni,nij,nj->n", offsets, np.linalg.pinv(shapes), offsets) <= 1
        return pd.Series(inside, pd.Index(self.items, name="item"))

    def neighbors(self, item: Any, count: int = 10) -> pd.DataFrame:
        """The model's items that are nearest to a given item, and how certain each is.

        Parameters
        ----------
        item : name
            One of ``items``. It may have been added by :meth:`with_features` or :meth:`with_placed`.
        count : int
            The most neighbours to list.

        Returns
        -------
        DataFrame
            The columns are ``item``, ``distance`` and ``support``, and the nearest item comes first. The support is the
            share of draws in which that item is among the ``count`` nearest.

        Examples
        --------
        >>> import poe
        >>> answers = poe.datasets.simulate_answers(range(8), 400, noise=0.5, random_state=0)
        >>> model = poe.OrdinalEmbedding(1, random_state=0).fit(answers)
        >>> poe.posterior(model, answers).neighbors(0, 2).query("support > 0.5")["item"].tolist()
        [1, 2]
        """
        require_count("count", count)
        items, centres = self.items, self._centres
        [place] = naming.locate(naming.as_array([item]), items, "an item of this model")
        distances = np.linalg.norm(self.model.embedding_ - centres[place], axis=1)
        if place < len(distances):
            distances[map_of(self.model).are_unlinked([place])[0]] = np.nan
        rivals = geometry.nearest(distances, place, geometry.rivals_for(count))
        draws, nearest = self._draws_of(np.append(place, rivals)), rivals[:count]
        support = geometry.share_among_nearest(
            np.linalg.norm(draws[:, 1:] - draws[:, :1], axis=2), len(nearest)
        )
        return pd.DataFrame(
            {"item": self.model.items_[nearest], "distance": distances[nearest], "support": support}
        )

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
        >>> model = poe.OrdinalEmbedding(1, kernels={"size": poe.Kernel(sizes, "linear")}, random_state=0).fit(answers)
        >>> poe.posterior(model, answers).with_features({"size": [[0.5]]}).intervals().index[-1]
        'new 0'
        """
        return self._with(newcomers.by_features(self.model, features, self._own_draws))

    def with_placed(self, answers: Any) -> Self:
        """Add regions for new items that are placed by their answers, as the model's ``place`` does.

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
        >>> regions = poe.posterior(poe.OrdinalEmbedding(1, random_state=0).fit(answers), answers)
        >>> regions.with_placed([(8, 7, 5), (6, 5, 8), (7, 8, 4)]).neighbors(8, 1)["item"].tolist()
        [7]
        """
        return self._with(
            newcomers.by_answers(self.model, as_comparisons(answers), self._own_draws)
        )

    def save(self, path: PathLike) -> None:
        """Write the draws and their model to one file, which :func:`poe.load` opens.

        Parameters
        ----------
        path : str or Path

        Returns
        -------
        None

        Examples
        --------
        >>> from tempfile import TemporaryDirectory
        >>> import poe
        >>> answers = poe.datasets.simulate_answers(range(8), 400, noise=0.5, random_state=0)
        >>> model = poe.OrdinalEmbedding(1, random_state=0).fit(answers)
        >>> with TemporaryDirectory() as folder:
        ...     poe.posterior(model, answers).save(f"{folder}/regions.poe")
        ...     poe.load(f"{folder}/regions.poe")
        <Posterior: 200 draws of 8 items, 90% regions>
        """
        archive.write(self, path)

    # From here on, what the rest of the package may ask. None of it is public.

    def all_intervals(self) -> pd.DataFrame:
        """By item, in columns x1_low, x1_high, x2_low..."""
        ends = [
            self.intervals(axis).add_prefix(f"x{axis + 1}_")
            for axis in range(self.replicates.shape[2])
        ]
        return pd.concat(ends, axis=1)

    def supports(self, nearest: np.ndarray) -> np.ndarray:
        """For the (items, count) places of every item's nearest, the support that :meth:`neighbors` gives each."""
        (n_items, count), points = nearest.shape, self.model.embedding_
        draws = self._draws_of(np.arange(n_items)).astype(np.float32)
        draws = np.ascontiguousarray(
            np.pad(draws, [(0, 0), (0, 0), (0, -draws.shape[2] % 4)])
        )  # Whole registers.
        n_rivals = min(
            geometry.rivals_for(count), n_items - 1, max(_MOST_WORK // draws.size, 4 * count)
        )
        shares = np.empty(nearest.shape)
        for some in np.array_split(np.arange(n_items), n_items // 500 + 1):
            distances = cdist(points[some], points)
            is_linked = ~map_of(self.model).are_unlinked(some)
            distances[~is_linked] = distances[np.arange(len(some)), some] = np.inf
            np.put_along_axis(distances, nearest[some], np.inf, axis=1)
            others = distances.argpartition(n_rivals - count, axis=1)[:, : n_rivals - count]
            is_rival = np.hstack(
                [
                    np.take_along_axis(is_linked, nearest[some], 1),
                    np.isfinite(np.take_along_axis(distances, others, 1)),
                ]
            )
            rivals = np.where(is_rival, np.hstack([nearest[some], others]), -1)
            shares[some] = _shares_among_nearest(draws, some, rivals, count)
        return shares

    def are_vague(self, axes: tuple[int, int] = (0, 1)) -> np.ndarray:
        """A mask of the items whose region on these axes is wide, and holds over half of the model's items."""
        shown = list(axes) if self.replicates.shape[2] > 1 else [0]
        shapes, centres = self.shapes(shown), self._centres[:, shown]
        points = self.model.embedding_[:: len(self.model.items_) // _ENOUGH_TO_COUNT + 1, shown]
        is_vague = np.einsum("naa->n", shapes) > _NARROW**2 * points.var(axis=0).sum()
        for some in np.array_split(np.flatnonzero(is_vague), is_vague.sum() // 1000 + 1):
            offsets = points - centres[some, None]
            is_vague[some] = (
                np.mean(
                    np.sum(offsets @ np.linalg.pinv(shapes[some]) * offsets, axis=2) <= 1, axis=1
                )
                > 0.5
            )
        return is_vague

    def covariances_on(self, axes: list[int]) -> np.ndarray:
        """(items, axes, axes)"""
        own = self._own_covariances_on(axes)
        return (
            own
            if self.new_items is None
            else np.concatenate([own, self.new_items[2][:, axes][:, :, axes]])
        )

    def quantile(self, together: int) -> float:
        """The squared Mahalanobis distance at the edge of a region on so many axes."""
        raise NotImplementedError

    def shapes(self, axes: list[int], together: int | None = None) -> np.ndarray:
        """The S of each item's region x' inv(S) x <= 1, on these axes, or on ``together`` of them at once."""
        if not all(0 <= axis < self.replicates.shape[2] for axis in axes):
            raise ValueError(
                f"The axes count from 0 to {self.replicates.shape[2] - 1}, but got {axes}."
            )
        return self.covariances_on(axes) * self.quantile(together or len(axes))

    def outlines(self, axes: tuple[int, int], corners: int = 32) -> np.ndarray:
        """(items, corners, 2) points around each ellipse."""
        values, vectors = np.linalg.eigh(self.shapes(list(axes)))
        turn = np.linspace(0, 2 * np.pi, corners)
        circle = np.column_stack([np.cos(turn), np.sin(turn)])
        return self._centres[:, None, list(axes)] + np.einsum(
            "nij,nj,cj->nci", vectors, np.sqrt(values.clip(0)), circle
        )

    @property
    def _centres(self) -> np.ndarray:
        return (
            self.model.embedding_
            if self.new_items is None
            else np.vstack([self.model.embedding_, self.new_items[1]])
        )

    @property
    def _own_draws(self) -> np.ndarray:
        return self.replicates[:, : len(self.model.items_)]

    def _own_covariances_on(self, axes: list[int]) -> np.ndarray:
        raise NotImplementedError

    def _draws_of(self, places: np.ndarray) -> np.ndarray:
        return self.replicates[:, places]

    def _with(self, found: newcomers.Newcomers) -> Self:
        new = naming.find(found.names, self.items) < 0
        added = found.names[new].astype(object), found.points[new], found.covariances[new]
        draws = found.points[new] + found.offsets[: len(self.replicates), new]
        return replace(
            self,
            replicates=np.concatenate([self.replicates, draws], axis=1, dtype=np.float32),
            new_items=tuple(map(np.concatenate, zip(self.new_items, added)))
            if self.new_items
            else added,
        )


def trust(variances: np.ndarray) -> np.ndarray:
    """How much each item counts when maps are aligned, so that the poorly placed do not move the rest."""
    return 1 / (variances + np.median(variances) + 1e-30)


def aligned_draws(draws: np.ndarray, centres: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Only distances have meaning, so each draw is shifted, turned and scaled onto the map."""
    weights = trust(variances)
    return np.array([geometry.aligned(draw, centres, weights).astype(np.float32) for draw in draws])


def require_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, as in 0.9, not {level!r}.")


@compiled(vectorised=True)
def _shares_among_nearest(
    draws: np.ndarray, items: np.ndarray, rivals: np.ndarray, count: int
) -> np.ndarray:
    """For each item's first ``count`` rivals, the share of the draws in which it is among the ``count`` nearest.

    A rival of -1 is none.
    """
    shares, squares = np.zeros((len(items), count)), np.empty(rivals.shape[1], dtype=np.float32)
    for points in draws:
        for row, item in enumerate(items):
            for column in range(len(squares)):
                total = np.float32(0)
                for axis in range(0, points.shape[1], 4):
                    total += squared_gap(points, item, rivals[row, column], axis, 4)
                squares[column] = total if rivals[row, column] >= 0 else np.float32(1e38)
            for column in range(count):
                own, n_nearer = squares[column], np.int32(0)
                for other in range(len(squares)):
                    n_nearer += np.int32(squares[other] < own)
                shares[row, column] += n_nearer < count
    return shares / len(draws)
