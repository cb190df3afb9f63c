"""A fitted map as one value. Whatever measures a distance or gives a probability starts from it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from poe.answers import naming
from poe.answers.comparisons import Comparisons
from poe.answers.questions import TWO_WAY, pairs_of
from poe.compute import geometry
from poe.compute.arrays import Array
from poe.compute.choosing import pairs_among
from poe.compute.slices import mapped
from poe.fitting.calibration import Calibrations
from poe.fitting.placing.placer import NO_FEATURES, Placer
from poe.fitting.scoring import Scorer
from poe.likelihood.observers import SharedObserver, SignedObserver
from poe.likelihood.rater_weights import RaterObserver

NO_CALIBRATION = (
    "This model was saved without a calibration. To get one, fit it again and call predict_proba "
    "or evaluate before you save it, or let poe-embed fit write its report."
)

Positions = np.ndarray | list[int] | slice  # Of some of a map's items.
_EVERY_ITEM = slice(None)


@dataclass(frozen=True, eq=False)
class Map:
    """Items, their points, and how distances among them are measured and made probabilities.

    Attributes
    ----------
    calibration
        For any rater, or None if there is none yet.
    rater_calibration
        For the raters whom the observer knows, if they have weights and lapses of their own.
    variances : (n,), optional
        The variance of each item's place, as a share of the whole map's.
    placer : optional
        It gives other items a place by their features.
    unit : float, optional
        The distance that calibrations take for 1. By default it is the radius of the points.
    groups : (n,), optional
        A number for each item's group, if nothing links the groups. Their points then have no
        distance.
    """

    items: np.ndarray
    points: np.ndarray
    observer: SharedObserver
    calibration: Calibrations | None = None
    rater_calibration: Calibrations | None = None
    variances: np.ndarray | None = None
    placer: Placer | None = None
    unit: float | None = None
    groups: np.ndarray | None = None

    @classmethod
    def numbered(cls, points: Array, observer: SharedObserver) -> "Map":
        """Of items that are known by their positions. In a search, the points may be on a GPU."""
        return cls(np.arange(len(points)), points, observer)

    @cached_property
    def radius(self) -> float:
        return self.unit or geometry.radius_of(self.points)

    @property
    def required_placer(self) -> Placer:
        """For a job that a map without features must refuse."""
        if self.placer is None:
            raise ValueError(NO_FEATURES)
        return self.placer

    def are_unlinked(self, positions: Positions, among: Positions = _EVERY_ITEM) -> np.ndarray:
        """(positions, among): a mask of the pairs of items that have no distance."""
        groups = np.zeros(len(self.items), dtype=bool) if self.groups is None else self.groups
        return groups[positions][:, None] != groups[among]

    def distances(self, positions: Positions, among: Positions = _EVERY_ITEM) -> np.ndarray:
        """(positions, among), with NaN where there is none."""
        table = self.observer.distances_between(self.points[positions], self.points[among])
        if self.groups is not None:
            table[self.are_unlinked(positions, among)] = np.nan
        return table

    def can_place(self, names: np.ndarray) -> np.ndarray:
        """A mask of the items that :meth:`coordinates` takes."""
        is_known = naming.find(names, self.items) >= 0
        return is_known | self.placer.can_place(names) if self.placer else is_known

    def coordinates(self, names: np.ndarray) -> np.ndarray:
        """Of these items, in their order."""
        if self.placer is None:
            remedy = "Leave out the answers that name them, or fit again with them."
            return self.points[naming.locate(names, self.items, "among this model's items", remedy)]
        positions = naming.find(names, self.items)
        points = self.points[positions]
        is_new = positions < 0
        if is_new.any():
            points[is_new] = self.placer.place_stored(names[is_new])
        return points

    def variances_of(self, names: np.ndarray) -> np.ndarray | None:
        """An item that it lacks is as uncertain as its features leave it."""
        if self.variances is None:
            return None
        positions = naming.find(names, self.items)
        is_new = positions < 0
        of_new = 1.0
        if self.placer and is_new.any():
            of_new = self.placer.regression.unexplained_share()
        return np.where(is_new, of_new, self.variances[positions])

    def of_items(self, names: np.ndarray, needed: np.ndarray | None = None) -> "Map":
        """The same map over other items. Any that are not ``needed``, or have no place, are 0."""
        if names is self.items:
            return self
        if needed is None:
            needed = self.can_place(names)
        points = np.zeros((len(names), self.points.shape[1]))
        points[needed] = self.coordinates(names[needed])
        return replace(
            self,
            items=names,
            points=points,
            observer=self.observer.of_items(naming.find(names, self.items)),
            variances=self.variances_of(names),
            unit=self.radius,
            groups=None,
        )

    def over(self, answers: Comparisons) -> "Map":
        """The same map over ``answers.items``. It must have a place for each that is named."""
        if answers.items is self.items:
            return self
        is_named = np.zeros(len(answers.items), dtype=bool)
        for column in answers.quadruplets.T:
            is_named[column] = True
        if answers.has_ratings:  # Their rows are a sample, which may miss an item.
            for block in answers.questions.blocks:
                is_named[block.shown] = True
        return self.of_items(answers.items, is_named)

    def with_items(self, names: np.ndarray, points: np.ndarray) -> "Map":
        """With more items, at these points. Those that it has already stay where they are."""
        is_new = naming.find(names, self.items) < 0
        items = np.concatenate([self.items.astype(object), names[is_new].astype(object)])
        return replace(
            self,
            items=items,
            points=np.vstack([self.points, points[is_new]]),
            variances=self.variances_of(items),
            unit=self.radius,
            groups=None,
        )

    def squares(self, answers: Comparisons) -> np.ndarray:
        """(2, m): the squared distances of each row's two pairs, as its rater sees them."""
        aligned = self.over(answers)
        observer = aligned.observer.facing(answers.raters)
        packed = observer.pack(aligned.points.astype(float))
        pairs = pairs_among(packed, answers.quadruplets, pairs_of(TWO_WAY, 4))
        return observer.squared_distances(packed, pairs, answers.raters)

    def separations(self, answers: Comparisons) -> np.ndarray:
        """For each row, the second of those less the first. A signed scale takes their roots."""
        squares = self.squares(answers)
        closer, farther = np.sqrt(squares) if isinstance(self.observer, SignedObserver) else squares
        return geometry.clear_difference(closer, farther, self.points)

    def row_accuracy(self, answers: Comparisons) -> float:
        correct = geometry.correct(self.separations(answers))
        return float(np.average(correct, weights=answers.weights))

    def probabilities(self, answers: Comparisons) -> np.ndarray:
        """(m, 2): the chance that each row is answered the other way, and as it is written."""
        if self.calibration is None:
            raise ValueError(NO_CALIBRATION)
        aligned = self.over(answers)
        closer, farther = aligned.squares(answers)
        farther = closer + geometry.clear_difference(closer, farther, self.points)
        squares = np.array([closer, farther]) / aligned.radius**2

        rows = answers.quadruplets
        raters = answers.raters
        holds = self.calibration.rows.row_chances(rows, squares, aligned.variances)
        observer = self.observer
        if self.rater_calibration and isinstance(observer, RaterObserver) and raters is not None:
            lapses = observer.facing(raters).lapse_of(raters)
            law = self.rater_calibration.rows
            for_its_rater = law.row_chances(rows, squares, aligned.variances, lapses)
            holds = np.where(observer.knows(raters), for_its_rater, holds)
        return np.column_stack([1 - holds, holds])

    def unit_squares(self, scorer: Scorer) -> list[Array]:
        """The squared distances of questions about its own items, in the unit of a calibration."""
        radius = self.radius
        unit_points = mapped(lambda points: points / radius, self.points)
        return scorer.squared_distances(unit_points, self.observer.scaled(1 / radius))

    def log_losses(self, scorer: Scorer) -> np.ndarray | None:
        """For each question about its own items, or None without a calibration."""
        if self.calibration is None:
            return None
        squares = self.unit_squares(scorer)
        by_block = self.calibration.questions.log_losses(scorer.blocks, squares, self.variances)
        losses = scorer.by_question(by_block)

        raters = scorer.questions.raters
        observer = self.observer
        if self.rater_calibration and isinstance(observer, RaterObserver) and raters is not None:
            law = self.rater_calibration.questions
            lapses = scorer.lapses(observer)
            by_block = law.log_losses(scorer.blocks, squares, self.variances, lapses)
            return np.where(observer.knows(raters), scorer.by_question(by_block), losses)
        return losses


def coordinate_frame(items: np.ndarray, points: np.ndarray) -> pd.DataFrame:
    """By item, in columns x1, x2..."""
    columns = [f"x{axis + 1}" for axis in range(points.shape[1])]
    return pd.DataFrame(points, pd.Index(items, name="item"), columns)
