"""The penalty on the pairs that were asked about:   Tr(X' P X),   P = L + a small diagonal.

Each pair that a question shows is a spring, of stiffness count / sqrt(load_i load_j), where an item's load is the total
count of its pairs. L is the Laplacian of the springs, scaled so that its diagonal averages 1.

Random questions give a P near the identity, which draws every item towards the centre. Questions about neighbours give
one that holds only neighbours together. There the identity would fold the map, since no answer keeps distant items
apart, and held-out answers could not show it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from poe.answers.questions import Questions, pick
from poe.compute import packing
from poe.compute.arrays import Array, beside, cast, double, like, namespace, single, take, to_host
from poe.compute.choosing import device_of
from poe.compute.components import number_components
from poe.compute.devices import CPU, Device
from poe.compute.pairs import BOTH_ENDS, Pairs
from poe.compute.slices import column_products, cut, is_small, mapped, normal
from poe_graphs import compiled

# It makes P positive definite. More would rival L's lowest eigenvalues in a large local design, and fold its map.
LOOSE = 1e-4
LOCAL = 0.7  # The closeness under which questions are about neighbours.
_LEAST_RANDOM_ROUGHNESS = 0.45
_MOST_ITEMS_TO_MERGE = 2000  # Among more, a pair is seldom asked twice.
_ENOUGH_FOR_A_SUM = 2_000_000  # Springs.
_PROBING = 15  # Rounds of smoothing.
_ENOUGH_EACH = 10  # Springs for each item, in a sample that shows the shape of their graph.


class Asked(NamedTuple):
    """Some questions of one kind, without their answers. Only ``pairs`` is on the device."""

    shown: np.ndarray
    counts: np.ndarray
    pairs: Pairs

    @classmethod
    def in_parts(
        cls,
        shown: np.ndarray,
        columns: np.ndarray,
        counts: np.ndarray,
        n_items: int,
        device: Device,
    ) -> list["Asked"]:
        """As many as threads can share."""
        n_parts = (
            packing.count_chunks(len(shown) * len(columns), 8 * n_items) if device.is_host else 1
        )
        return [
            cls(shown[some], counts[some], device.pairs(shown[some], columns, n_items))
            for some in cut(len(shown), n_parts)
        ]

    def counts_beside_pairs(self) -> Array:
        """(pairs, questions)"""
        counts = beside(self.counts.astype(np.float32), self.pairs.shown)
        return namespace(counts).stack([counts] * len(self.pairs.columns))

    def times_ends(self, factors: Array) -> Array:
        """(pairs, questions): each pair's count times the factors of its two items."""
        products = self.pairs.end_products(factors)
        products *= like(self.counts.astype(np.float32), products)
        return products


class Springs(NamedTuple):
    pairs: Pairs
    stiffness: Array  # (pairs, questions)


@dataclass(frozen=True, eq=False)
class AskedPairs:
    """P, which is never formed. The springs are on a device, and what it knows of each item is on the host.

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
    def of_questions(
        cls,
        questions: Questions,
        n_items: int,
        moving: np.ndarray | None = None,
        device: Device = CPU,
    ) -> "AskedPairs":
        parts = []
        for block, span in questions.spans():
            parts += Asked.in_parts(
                block.shown, block.pairs, questions.counts[span], n_items, device
            )
        return cls.of(parts, load_of(parts, n_items), moving)

    @classmethod
    def of(
        cls, parts: Sequence[Asked], load: np.ndarray, moving: np.ndarray | None = None
    ) -> "AskedPairs":
        """With a mask of the ``moving`` items, the others are known already, and count as asked about as often."""
        is_free = load > 0 if moving is None else moving
        if not is_free.any():
            return cls(parts, _springs_of(parts, np.zeros(len(load))), load, load)
        load = np.where(is_free, load, np.median(load[is_free]))
        roots = beside(load**-0.5, parts[0].pairs.shown)
        held = _by_item(
            [each.pairs for each in parts],
            lambda number: parts[number].times_ends(roots),
            len(load),
        )
        usual = float(held[is_free].mean())
        scales = ((usual * load) ** -0.5).astype(np.float32)
        return cls(parts, _springs_of(parts, scales), held / usual, scales)

    @cached_property
    def loose(self) -> np.ndarray:
        """(n,) The rest of P's diagonal.

        A seldom-asked item has weak springs. Under random questions it is also drawn to the centre, or it would stray
        off the map. Groups that no spring links, and items in no pair, are each held as one item would be.
        """
        least, group = 0.0 if self.is_local else self.roughness, self.groups
        of_groups = 1 / np.bincount(group)[group] * (len(np.unique(group[self.held > 0])) > 1)
        return np.where(self.held > 0, np.maximum(least - self.held, LOOSE + of_groups), 1.0)

    @cached_property
    def roughness(self) -> float:
        """About the least x' L x / x' diag(L) x within linked groups. Random questions leave a half or more."""
        sample, degrees = self._sample, _held_by(self._sample, len(self.held))
        probes = normal(np.random.default_rng(0), (len(degrees), 2))
        probes = (
            double(probes) if is_small(probes, cost=16) else probes
        )  # Dense links soon damp them to rounding.
        probes = self._device.put(centred_by_group(probes, self.groups, degrees))
        rates = like(0.5 / (degrees[:, None] + 1e-30), probes)
        for _ in range(
            _PROBING
        ):  # Every item's values move half way to the mean of those that it is linked to.
            probes = mapped(
                lambda own, rate, pull: own - rate * pull,
                probes,
                rates,
                _laplacian_times(sample, probes),
                cost=4,
            )
        probes = to_host(probes)
        usual = np.median(np.abs(probes[degrees > 0]), axis=0) if degrees.any() else 0
        # A few seldom-asked items that were asked together are smooth too, but say nothing of the design.
        probes = centred_by_group(probes.clip(-usual, usual), self.groups, degrees)
        size = float((degrees @ np.square(probes)).sum())
        if (
            size <= (10 * np.finfo(probes.dtype).eps) ** 2 * degrees.sum()
        ):  # Nothing is left but rounding.
            return 1.0
        probes = self._device.put(probes)
        return min(
            float(column_products(probes, _laplacian_times(sample, probes)).sum()) / size, 1.0
        )

    @property
    def is_local(self) -> bool:
        """Whether some layout keeps the asked pairs much closer than other pairs, whatever the answers."""
        return self.roughness < _LEAST_RANDOM_ROUGHNESS

    @cached_property
    def groups(self) -> np.ndarray:
        """(n,) The same number for items that springs link."""
        parts = ((each.shown, each.pairs.columns, each.counts) for each in self.parts)
        return number_components(parts, len(self.held), int(np.count_nonzero(self.held)))

    def laplacian_times(self, points: Array) -> Array:
        """L X, on its device."""
        return _laplacian_times(self._merged, self._device.put(points))

    def times(self, points: Array) -> Array:
        """P X, on its device."""
        points = self._device.put(points)
        loose = like(self.loose, points)[:, None]
        return mapped(
            lambda X, pulled, own: pulled + own * X,
            points,
            self.laplacian_times(points),
            loose,
            cost=4,
        )

    def stretch(self, points: Array) -> np.ndarray:
        """x' P x / n for each axis. For random questions it is about the axis's variance."""
        points = self._device.put(points)
        held = mapped(lambda X, loose: loose * X, points, like(self.loose, points)[:, None])
        total = column_products(points, held) + column_products(
            points, _laplacian_times(self._thinned, points)
        )
        return to_host(total) / np.count_nonzero(self.held)

    def closeness(self, points: Array) -> float:
        """The mean squared distance of the asked pairs, as a share of that between any two linked items."""
        centred = centred_by_group(to_host(points), self.groups, self.held)
        spread = float(self.held @ np.einsum("na,na->n", centred, centred)) / np.count_nonzero(
            self.held
        )
        return float(self.stretch(points).sum()) / spread if spread else 1.0

    def noise(self, dimension: int, rng: np.random.Generator) -> np.ndarray:
        """(n, dimension), each axis drawn from N(0, P). Its springs must be on the host."""
        total = np.sqrt(self.loose)[:, None] * rng.standard_normal((len(self.held), dimension))
        for pairs, stiffness in self._merged:
            normal = rng.standard_normal((*stiffness.shape, dimension), dtype=np.float32)
            _add_kicks(pairs.shown, pairs.columns, stiffness, normal, total)
        return total

    def stiffness_of(self, pairs: Array) -> Array:
        """For (pairs, 2) distinct pairs of items, in order and on its device. Any other spring is left out."""
        xp, n_items = namespace(pairs), len(self.held)
        wanted = _keys(pairs[:, 0], pairs[:, 1], n_items)

        def places_of(keys: Array) -> Array:
            places = xp.searchsorted(wanted, keys).clip(None, len(wanted) - 1)
            return cast(xp.where(take(wanted, places) == keys, places, len(wanted)), xp.int32)

        places = [
            mapped(
                places_of,
                _keys(part.pairs.shown[:, first], part.pairs.shown[:, second], n_items),
                cost=50,
            )
            for part in self.parts
            for first, second in part.pairs.columns.tolist()
        ]
        counts = xp.concatenate(
            [double(part.counts_beside_pairs()).reshape(-1) for part in self.parts]
        )
        totals = self._device.tally(xp.concatenate(places), len(wanted) + 1)(counts)[:-1]
        return (
            totals
            * self._device.pairs(pairs, BOTH_ENDS, n_items).end_products(like(self.scales, totals))[
                0
            ]
        )

    def sample(self) -> sparse.csr_array:
        """The stiffness between items, for no more springs than it takes to show how they are linked."""
        return _as_matrix(self._sample, len(self.held))

    @cached_property
    def _device(self) -> Device:
        return device_of(self.parts[0].pairs.shown) if self.parts else CPU

    @cached_property
    def _sample(self) -> list[Springs]:
        """The springs of a seldom-asked item are the likelier to be kept, so that it stays linked."""
        n_items = len(self.held)
        n_wanted = _ENOUGH_EACH * max(n_items, _MOST_ITEMS_TO_MERGE)
        share = n_wanted / max(sum(len(each.stiffness.reshape(-1)) for each in self._merged), 1)
        if share >= 1:
            return self._merged
        rarity = self.scales**2 * np.mean(self.scales**-2.0)
        chances = (share * rarity).astype(np.float32)

        def of_part(number: int) -> Springs:
            pairs, stiffness = self._merged[number]
            shown = (
                self.parts[number].shown if self._merged is self.springs else to_host(pairs.shown)
            )
            kept = np.flatnonzero(mapped(lambda some: _drawn(some, chances), shown))
            own = self._device.pairs(pick(shown, kept), pairs.columns, n_items)
            return Springs(
                own, namespace(stiffness).stack([take(row, beside(kept, row)) for row in stiffness])
            )

        return self._device.for_each(of_part, range(len(self._merged)))

    @cached_property
    def _thinned(self) -> list[Springs]:
        """Evenly spaced springs that stand for all of them in a sum. A GPU has no need to save the time."""
        step = sum(len(each.stiffness.reshape(-1)) for each in self._merged) // _ENOUGH_FOR_A_SUM
        if step <= 1 or not self._device.is_host:
            return self._merged

        def of_part(springs: Springs) -> Springs:
            pairs = CPU.pairs(springs.pairs.shown[::step], springs.pairs.columns, len(self.held))
            return Springs(pairs, step * springs.stiffness[:, ::step])

        return CPU.for_each(of_part, self._merged)

    @cached_property
    def _merged(self) -> list[Springs]:
        """One spring for each pair, where that makes them fewer."""
        n_items = len(self.held)
        if n_items > _MOST_ITEMS_TO_MERGE:
            return self.springs
        upper = sparse.triu(_as_matrix(self.springs, n_items), format="coo")
        order = np.random.default_rng(0).permutation(
            upper.nnz
        )  # Springs in a row that share an item wait in turn.
        pairs = self._device.pairs(
            np.column_stack([upper.row[order], upper.col[order]]), BOTH_ENDS, n_items
        )
        return [Springs(pairs, self._device.put(upper.data[order][None]))]


def load_of(parts: Sequence[Asked], n_items: int) -> np.ndarray:
    """For each item, the total count of its pairs."""
    return _by_item(
        [each.pairs for each in parts], lambda number: parts[number].counts_beside_pairs(), n_items
    )


def centred_by_group(values: np.ndarray, group: np.ndarray, weights: np.ndarray) -> np.ndarray:
    totals = np.column_stack([np.bincount(group, weights * column) for column in values.T])
    means = totals / (np.bincount(group, weights)[:, None] + 1e-30)
    return values - means[group].astype(values.dtype)


def _springs_of(parts: Sequence[Asked], scales: np.ndarray) -> list[Springs]:
    """Each pair's stiffness is its count times the scales of its two items."""
    if not parts:
        return []
    device = device_of(parts[0].pairs.shown)
    factors = single(device.put(scales))
    return device.for_each(lambda part: Springs(part.pairs, part.times_ends(factors)), parts)


def _held_by(springs: list[Springs], n_items: int) -> np.ndarray:
    return _by_item(
        [each.pairs for each in springs], lambda number: springs[number].stiffness, n_items
    )


def _by_item(parts: list[Pairs], values_of: Callable[[int], Array], n_items: int) -> np.ndarray:
    """For each item, the sum of a value that each of its pairs has."""
    if not parts:
        return np.zeros(n_items)
    chunks = packing.into_chunks(parts, 8 * n_items)

    def add(chunk: int, total: Array) -> None:
        for number in range(len(parts))[chunks[chunk]]:
            parts[number].add_to_ends(values_of(number), total)

    return to_host(
        packing.accumulate(add, len(chunks), beside(np.zeros(n_items), parts[0].shown))[0]
    )


def _laplacian_times(springs: list[Springs], points: Array) -> Array:
    packed = packing.packed(points)
    chunks = packing.into_chunks([each.pairs for each in springs], packed.nbytes)

    def add(chunk: int, total: Array) -> None:
        for pairs, stiffness in springs[chunks[chunk]]:
            pairs.add_gradient(packed, cast(stiffness, packed.dtype), total)

    gradient = packing.accumulate(add, len(chunks), packed)[0]
    return mapped(lambda rows: rows[:, : points.shape[1]] / 2, gradient)


def _keys(first: Array, second: Array, n_items: int) -> Array:
    """One number for each pair, whichever end comes first."""
    xp = namespace(first)
    return cast(xp.minimum(first, second), xp.int64) * n_items + xp.maximum(first, second)


def _as_matrix(springs: list[Springs], n_items: int) -> sparse.csr_array:
    ends, stiffness = [np.empty((2, 0), dtype=np.int32)], [np.empty(0, dtype=np.float32)]
    for pairs, own in springs:
        ends.append(to_host(pairs.shown).T[pairs.columns.T].reshape(2, -1))
        stiffness.append(to_host(own).ravel())
    one_way = sparse.csr_array(
        (np.concatenate(stiffness), tuple(np.hstack(ends))), shape=(n_items, n_items)
    )
    return one_way + one_way.T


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
    shown: np.ndarray,
    pairs: np.ndarray,
    stiffness: np.ndarray,
    normal: np.ndarray,
    total: np.ndarray,
) -> None:
    for pair in range(len(pairs)):
        for question in range(len(shown)):
            i, j = shown[question, pairs[pair, 0]], shown[question, pairs[pair, 1]]
            size = np.sqrt(stiffness[pair, question])
            for axis in range(total.shape[1]):
                total[i, axis] += size * normal[pair, question, axis]
                total[j, axis] -= size * normal[pair, question, axis]
