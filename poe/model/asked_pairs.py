"""The penalty on the pairs that were asked about:   Tr(X' P X),   P = L + a small diagonal.

Each pair that a question shows is a spring, of stiffness count / sqrt(load_i load_j), where an item's load is the total
count of its pairs. L is the Laplacian of the springs, scaled so that its diagonal averages 1.

Random questions give a P near the identity, which draws every item towards the centre. Questions about neighbours give
one that holds only neighbours together. There the identity would fold the map, since no answer keeps distant items
apart, and held-out answers could not show it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from poe.answers.questions import Questions
from poe.model import loops
from poe.model.observers import SHARED, as_read_only
from poe_graphs import compiled

# It makes P positive definite. More would rival L's lowest eigenvalues in a large local design, and fold its map.
LOOSE = 1e-4
LOCAL = 0.7  # The closeness under which questions are about neighbours.
_LEAST_RANDOM_ROUGHNESS = 0.45
_BOTH_ENDS = np.array([[0, 1]], dtype=np.int32)
_MOST_ITEMS_TO_MERGE = 2000  # Among more, a pair is seldom asked twice.
_PROBING = 15  # Rounds of smoothing.
_ENOUGH_EACH = 10  # Springs for each item, in a sample that shows the shape of their graph.


class Springs(NamedTuple):
    """The pairs of some questions, laid out as the compiled loops take them."""

    shown: np.ndarray  # (questions, items shown)
    pairs: np.ndarray  # (pairs, 2) columns of ``shown``
    stiffness: np.ndarray  # (pairs, questions)

    def ends(self) -> np.ndarray:
        """(2, pairs * questions) items, in the order of ``stiffness.ravel()``."""
        return self.shown.T[self.pairs.T].reshape(2, -1)


class Asked(NamedTuple):
    """Some questions of one kind, without their answers."""

    shown: np.ndarray
    pairs: np.ndarray
    counts: np.ndarray


@dataclass(frozen=True, eq=False)
class AskedPairs:
    """P, which is never formed.

    Attributes
    ----------
    parts : the questions that it was made from
    springs : for each of those
    held : (n,)
        The diagonal of L.
    scales : (n,)
        A pair's stiffness is its count times the scales of its two items.
    """

    parts: Sequence[Asked]
    springs: list[Springs]
    held: np.ndarray
    scales: np.ndarray

    @classmethod
    def of_questions(cls, questions: Questions, n_items: int, moving: np.ndarray | None = None) -> "AskedPairs":
        parts = [Asked(block.shown, block.pairs, questions.counts[span]) for block, span in questions.spans()]
        return cls.of(parts, n_items, moving)

    @classmethod
    def of(cls, parts: Sequence[Asked], n_items: int, moving: np.ndarray | None = None) -> "AskedPairs":
        """With a mask of the ``moving`` items, the others are known already, and count as asked about as often."""
        springs = [_counted(part) for part in parts]
        load = _by_item(springs, np.ones(n_items))
        is_free = load > 0 if moving is None else moving
        if not is_free.any():
            return cls(parts, springs, load, load)
        load[~is_free] = np.median(load[is_free])
        held = _by_item(springs, load**-0.5)
        usual = held[is_free].mean()
        scales = ((usual * load) ** -0.5).astype(np.float32)
        for each in springs:
            _scale_by_ends(each.shown, each.pairs, scales, each.stiffness)
        return cls(parts, springs, held / usual, scales)

    @cached_property
    def loose(self) -> np.ndarray:
        """(n,) The rest of P's diagonal.

        A seldom-asked item has weak springs. Under random questions it is also drawn to the centre, or it would stray
        off the map. Groups that no spring links, and items in no pair, are each held as one item would be.
        """
        least, group = 0.0 if self.is_local else self.roughness, self.groups
        of_groups = 1 / np.bincount(group)[group] * (len(np.unique(group[self.held > 0])) > 1)
        return np.where(self.held > 0, np.maximum(least - self.held, LOOSE + of_groups), 1.0)

    @property
    def roughness(self) -> float:
        """About the least x' L x / x' diag(L) x within linked groups. Random questions leave a half or more."""
        return self._shape[0]

    @property
    def is_local(self) -> bool:
        """Whether some layout keeps the asked pairs much closer than other pairs, whatever the answers."""
        return self.roughness < _LEAST_RANDOM_ROUGHNESS

    @property
    def groups(self) -> np.ndarray:
        """(n,) The same number for items that springs link."""
        return self._shape[1]

    @cached_property
    def _shape(self) -> tuple[float, np.ndarray]:
        links = self.sample().astype(float)
        degrees, group = links.sum(axis=1), connected_components(links, directed=False)[1]
        probes = np.random.default_rng(0).standard_normal((len(degrees), 2))
        probes = smoothed(links, centred_by_group(probes, group, degrees), _PROBING)
        usual = np.median(np.abs(probes[degrees > 0]), axis=0) if links.nnz else 0
        # A few seldom-asked items that were asked together are smooth too, but say nothing of the design.
        probes = centred_by_group(probes.clip(-usual, usual), group, degrees)
        size = float(np.sum(degrees[:, None] * probes**2))
        if size <= 1e-24 * degrees.sum():  # Nothing is left but rounding.
            return 1.0, group
        return min(1 - float(np.sum(probes * (links @ probes))) / size, 1.0), group

    def add_pulls(self, packed: np.ndarray, price: float, total: np.ndarray) -> float:
        """Return the price times the springs' energy, and add its gradient to ``total``."""
        real = packed.dtype.type
        return sum(loops.stretched(packed, *each, real(price), total) for each in self._merged)

    def times(self, points: np.ndarray) -> np.ndarray:
        """P X."""
        packed = SHARED.pack(points)
        total = loops.aligned_zeros(packed, packed.shape[1])
        self.add_pulls(packed, 0.5, total)
        return total[:, : points.shape[1]] + self.loose[:, None].astype(points.dtype) * points

    def stretch(self, points: np.ndarray) -> np.ndarray:
        """x' P x / n for each axis. For random questions it is about the axis's variance."""
        return np.einsum("na,na->a", points, self.times(points), dtype=float) / np.count_nonzero(self.held)

    def closeness(self, points: np.ndarray) -> float:
        """The mean squared distance of the asked pairs, as a share of that between any two linked items."""
        centred = centred_by_group(points, self.groups, self.held)
        spread = float(self.held @ np.sum(centred**2, axis=1)) / np.count_nonzero(self.held)
        return float(self.stretch(points).sum()) / spread if spread else 1.0

    def noise(self, dimension: int, rng: np.random.Generator) -> np.ndarray:
        """(n, dimension), each axis drawn from N(0, P)."""
        total = np.sqrt(self.loose)[:, None] * rng.standard_normal((len(self.held), dimension))
        for each in self._merged:
            _add_kicks(*each, rng.standard_normal((*each.stiffness.shape, dimension), dtype=np.float32), total)
        return total

    def stiffness_of(self, pairs: np.ndarray) -> np.ndarray:
        """For (pairs, 2) distinct pairs of items."""
        counts = _as_matrix([_counted(part) for part in self.parts], len(self.held))[pairs[:, 0], pairs[:, 1]]
        return counts * self.scales[pairs].prod(axis=1, dtype=float)

    def sample(self) -> sparse.csr_array:
        """The stiffness between items, for no more springs than it takes to show how they are linked.

        The springs of a seldom-asked item are the likelier to be kept, so that it stays linked.
        """
        n_items = len(self.held)
        n_wanted = _ENOUGH_EACH * max(n_items, _MOST_ITEMS_TO_MERGE)
        share = n_wanted / max(sum(each.stiffness.size for each in self._merged), 1)
        if share >= 1:
            return _as_matrix(self._merged, n_items)
        rarity = self.scales**2 * np.mean(self.scales**-2.0)
        chances = (share * rarity).astype(np.float32)
        some = []
        for each in self._merged:
            kept = _drawn(each.shown, chances)
            some.append(Springs(each.shown[kept], each.pairs, each.stiffness[:, kept]))
        return _as_matrix(some, n_items)

    @cached_property
    def _merged(self) -> list[Springs]:
        """One spring for each pair, where that makes them fewer."""
        if len(self.held) > _MOST_ITEMS_TO_MERGE:
            return self.springs
        upper = sparse.triu(_as_matrix(self.springs, len(self.held)), format="coo")
        order = np.random.default_rng(0).permutation(upper.nnz)  # Springs in a row that share an item wait in turn.
        ends = as_read_only(np.column_stack([upper.row, upper.col])[order])
        return [Springs(ends, _BOTH_ENDS, upper.data[None, order].copy())]


def smoothed(links: sparse.csr_array, values: np.ndarray, n_rounds: int) -> np.ndarray:
    """In each round, every item's values move half way to the mean of those that it is linked to."""
    degrees = links.sum(axis=1)[:, None] + np.float32(1e-30)
    for _ in range(n_rounds):
        values = (values + links @ values / degrees) / 2
    return values


def centred_by_group(values: np.ndarray, group: np.ndarray, weights: np.ndarray) -> np.ndarray:
    totals = np.column_stack([np.bincount(group, weights * column) for column in values.T])
    means = totals / (np.bincount(group, weights)[:, None] + 1e-30)
    return values - means[group].astype(values.dtype)


def _counted(part: Asked) -> Springs:
    counts = np.empty((len(part.pairs), len(part.shown)), dtype=np.float32)
    counts[:] = part.counts
    return Springs(as_read_only(part.shown), part.pairs, counts)


def _by_item(springs: list[Springs], scales: np.ndarray) -> np.ndarray:
    """The sum over each item's springs, each times the scales of its two ends."""
    total = np.zeros(len(scales))
    for each in springs:
        _add_to_ends(*each, scales, total)
    return total


def _as_matrix(springs: list[Springs], n_items: int) -> sparse.csr_array:
    ends = np.hstack([np.empty((2, 0), dtype=np.int32), *(each.ends() for each in springs)])
    stiffness = np.concatenate([np.empty(0, dtype=np.float32), *(each.stiffness.ravel() for each in springs)])
    one_way = sparse.csr_array((stiffness, tuple(ends)), shape=(n_items, n_items))
    return one_way + one_way.T


@compiled()
def _add_to_ends(
    shown: np.ndarray, pairs: np.ndarray, values: np.ndarray, scales: np.ndarray, total: np.ndarray
) -> None:
    for question in range(len(shown)):
        for pair in range(len(pairs)):
            i, j = shown[question, pairs[pair, 0]], shown[question, pairs[pair, 1]]
            value = values[pair, question] * scales[i] * scales[j]
            total[i] += value
            total[j] += value


@compiled()
def _scale_by_ends(shown: np.ndarray, pairs: np.ndarray, scales: np.ndarray, values: np.ndarray) -> None:
    for question in range(len(shown)):
        for pair in range(len(pairs)):
            values[pair, question] *= scales[shown[question, pairs[pair, 0]]] * scales[shown[question, pairs[pair, 1]]]


@compiled()
def _drawn(shown: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """A mask of evenly spaced questions, each with the largest chance of any of its items."""
    is_kept, due = np.zeros(len(shown), dtype=np.bool_), 0.0
    for question in range(len(shown)):
        chance = 0.0
        for column in range(shown.shape[1]):
            chance = max(chance, chances[shown[question, column]])
        due += min(chance, 1.0)
        is_kept[question] = due >= 1
        due -= is_kept[question]
    return is_kept


@compiled()
def _add_kicks(
    shown: np.ndarray, pairs: np.ndarray, stiffness: np.ndarray, normal: np.ndarray, total: np.ndarray
) -> None:
    for pair in range(len(pairs)):
        for question in range(len(shown)):
            i, j = shown[question, pairs[pair, 0]], shown[question, pairs[pair, 1]]
            size = np.sqrt(stiffness[pair, question])
            for axis in range(total.shape[1]):
                total[i, axis] += size * normal[pair, question, axis]
                total[j, axis] -= size * normal[pair, question, axis]
