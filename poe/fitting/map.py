"""A fitted map as one value. Whatever measures a distance or gives a probability starts from one."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from poe.answers import naming
from poe.answers.comparisons import Comparisons
from poe.answers.questions import TWO_WAY, pairs_of
from poe.compute import geometry
from poe.compute.arrays import Array
from poe.compute.choosing import pairs_among
from poe.compute.slices import mapped
from poe.fitting.calibration import Calibrations
from poe.fitting.scoring import Scorer
from poe.likelihood.observers import SharedObserver, SignedObserver
from poe.likelihood.rater_weights import RaterObserver

NO_CALIBRATION = (
    "This model was saved without a calibration. To get one, fit it again and call predict_proba or evaluate before "
    "you save it, or let poe-embed fit write its report."
)


@dataclass(frozen=True, eq=False)
class Map:
    """Items, their points, and how distances among them are measured and turned into probabilities.

    Attributes
    ----------
    calibration : for any rater, or None if there is none yet
    rater_calibration : for the raters whom the observer knows, if they have weights and lapses of their own
    variances : (n,), optional
        The variance of each item's place, as a share of the whole map's.
    placer : estimators.placing.Placer, optional
        It gives other items a place by their features.
    unit : float, optional
        The distance that calibrations take for 1. By default it is the radius of the points.
    groups : (n,), optional
        A number for each item's group, if nothing links the groups. Their points then have no distance.
    """

    items: np.ndarray
    points: np.ndarray
    observer: SharedObserver
    calibration: Calibrations | None = None
    rater_calibration: Calibrations | None = None
    variances: np.ndarray | None = None
    placer: Any = None
    unit: float | None = None
    groups: np.ndarray | None = None

    @classmethod
    def numbered(cls, points: Array, observer: SharedObserver) -> "Map":
        """Of items that are known by their positions alone. In a search, the points may be on a GPU."""
        return cls(np.arange(len(points)), points, observer)

    @cached_property
    def radius(self) -> float:
        return self.unit or geometry.radius_of(self.points)

    def are_unlinked(self, places: Any, among: Any = slice(None)) -> np.ndarray:
        """(places, among): a mask of the pairs of items that have no distance."""
        groups = np.zeros(len(self.items), dtype=bool) if self.groups is None else self.groups
        return groups[places, None] != groups[among]

    def distances(self, places: Any, among: Any = slice(None)) -> np.ndarray:
        """(places, among), with NaN where there is none."""
        table = self.observer.distances_between(self.points[places], self.points[among])
        if self.groups is not None:
            table[self.are_unlinked(places, among)] = np.nan
        return table

    def can_place(self, names: np.ndarray) -> np.ndarray:
        """A mask of the items that :meth:`coordinates` takes."""
        return (naming.find(names, self.items) >= 0) | (
            self.placer.can_place(names) if self.placer else False
        )

    def coordinates(self, names: np.ndarray) -> np.ndarray:
        """Of these items, in their order."""
        if self.placer is None:
            remedy = "Leave out the answers that name them, or fit again with them."
            return self.points[naming.locate(names, self.items, "among this model's items", remedy)]
        place = naming.find(names, self.items)
        points = self.points[place]
        if (place < 0).any():
            points[place < 0] = self.placer.place_stored(names[place < 0])
        return points

    def variances_of(self, names: np.ndarray) -> np.ndarray | None:
        """An item that it lacks is as uncertain as its features leave it."""
        if self.variances is None:
            return None
        place = naming.find(names, self.items)
        of_new = (
            self.placer.regression.unexplained_share() if self.placer and (place < 0).any() else 1.0
        )
        return np.where(place >= 0, self.variances[place], of_new)

    def of_items(self, names: np.ndarray, needed: np.ndarray | None = None) -> "Map":
        """The same map over another list of items. Any that are not ``needed``, or cannot be placed, are at 0."""
        if names is self.items:
            return self
        needed = self.can_place(names) if needed is None else needed
        points = np.zeros((len(names), self.points.shape[1]))
        points[needed] = self.coordinates(names[needed])
        observer, variances = (
            self.observer.of_items(naming.find(names, self.items)),
            self.variances_of(names),
        )
        changes: Any = {
            "observer": observer,
            "variances": variances,
            "unit": self.radius,
            "groups": None,
        }
        return replace(self, items=names, points=points, **changes)

    def over(self, answers: Comparisons) -> "Map":
        """The same map over ``answers.items``. It must be able to place every item that a question names."""
        if answers.items is self.items:
            return self
        named = np.zeros(len(answers.items), dtype=bool)
        for column in answers.quadruplets.T:
            named[column] = True
        for block in answers.questions.blocks if answers.has_ratings else ():
            named[block.shown] = True
        return self.of_items(answers.items, named)

    def with_items(self, names: np.ndarray, points: np.ndarray) -> "Map":
        """With more items, at these points. Those that it has already stay where they are."""
        new = naming.find(names, self.items) < 0
        items = np.concatenate([self.items.astype(object), names[new].astype(object)])
        points, variances = np.vstack([self.points, points[new]]), self.variances_of(items)
        return replace(
            self, items=items, points=points, variances=variances, unit=self.radius, groups=None
        )

    def squares(self, answers: Comparisons) -> np.ndarray:
        """(2, m): the squared distances of each row's first and second pair, as its rater sees them."""
        own = self.over(answers)
        observer = own.observer.facing(answers.raters)
        packed = observer.pack(own.points.astype(float))
        pairs = pairs_among(packed, answers.quadruplets, pairs_of(TWO_WAY, 4))
        return observer.squared_distances(packed, pairs, answers.raters)

    def separations(self, answers: Comparisons) -> np.ndarray:
        """For each row, the second of those less the first. On a signed scale it is the difference of their roots."""
        squares = self.squares(answers)
        closer, farther = np.sqrt(squares) if isinstance(self.observer, SignedObserver) else squares
        return geometry.clear_difference(closer, farther, self.points)

    def row_accuracy(self, answers: Comparisons) -> float:
        return float(
            np.average(geometry.correct(self.separations(answers)), weights=answers.weights)
        )

    def probabilities(self, answers: Comparisons) -> np.ndarray:
        """(m, 2): the chance that each row is answered the other way, and as it is written."""
        if self.calibration is None:
            raise ValueError(NO_CALIBRATION)
        own, rows, raters = self.over(answers), answers.quadruplets, answers.raters
        closer, farther = own.squares(answers)
        squares = (
            np.array([closer, closer + geometry.clear_difference(closer, farther, self.points)])
            / own.radius**2
        )
        holds = self.calibration.rows.row_chances(rows, squares, own.variances)
        if (
            self.rater_calibration
            and isinstance(self.observer, RaterObserver)
            and raters is not None
        ):
            lapses = self.observer.facing(raters).lapse_of(raters)
            by_rater = self.rater_calibration.rows.row_chances(rows, squares, own.variances, lapses)
            holds = np.where(self.observer.knows(raters), by_rater, holds)
        return np.column_stack([1 - holds, holds])

    def unit_squares(self, scorer: Scorer) -> list[Array]:
        """The squared distances of questions about its own items, in the unit of a calibration."""
        radius = self.radius
        return scorer.squared_distances(
            mapped(lambda some: some / radius, self.points), self.observer.scaled(1 / radius)
        )

    def log_losses(self, scorer: Scorer) -> np.ndarray | None:
        """For each question about its own items, or None without a calibration."""
        if self.calibration is None:
            return None
        given, raters = (
            (scorer.blocks, self.unit_squares(scorer), self.variances),
            scorer.questions.raters,
        )
        losses = scorer.by_question(self.calibration.questions.log_losses(*given))
        if (
            self.rater_calibration
            and isinstance(self.observer, RaterObserver)
            and raters is not None
        ):
            by_rater = self.rater_calibration.questions.log_losses(
                *given, scorer.lapses(self.observer)
            )
            return np.where(self.observer.knows(raters), scorer.by_question(by_rater), losses)
        return losses
