"""The penalty on the pairs that were asked about:   Tr(X' P X),   P = L + a small diagonal.

Each pair that a question shows is a spring, of stiffness count / sqrt(load_i load_j), where an
item's load is the total count of its pairs. L is the Laplacian of the springs, scaled so that its
diagonal averages 1.

Random questions give a P near the identity, which draws every item towards the centre. Questions
about neighbours give one that holds only neighbours together. There the identity would fold the
map, since no answer keeps distant items apart, and held-out answers could not show it.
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
from poe.compute.pairs import BOTH_ENDS, Pairs, into_chunks
from poe.compute.slices import column_products, cut, is_small, mapped, normal
from poe_graphs import compiled

# It makes P positive definite. More would rival L's lowest eigenvalues in a large local design, and
# fold its map.
LOOSE = 1e-4
LOCAL = 0.7  # The closeness under which questions are about neighbours.
_LEAST_RANDOM_ROUGHNESS = 0.45  # Random questions leave a half or more.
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
        """Cut the questions into as many parts as threads can share."""
        n_parts = 1
        if device.is_host:
            n_parts = packing.count_chunks(len(shown) * len(columns), 8 * n_items)
        return [
            cls(shown[span], counts[span], device.pairs(shown[span], columns, n_items))
            for span in cut(len(shown), n_parts)
        ]

    def counts_beside_pairs(self) -> Array:
        """Return (pairs, questions): each pair's count, on the device of the pairs."""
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
    """P, which is never formed.

    The springs are on a device, and what it knows of each item is on the host.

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
        """Make the springs.

        With a mask of the ``moving`` items, the others are known already, and count as asked about
        as often as a usual moving one.
        """
        is_free = load > 0 if moving is None else moving
        if not is_free.any():
            return cls(parts, _springs_of(parts, np.zeros(len(load))), load, load)
        load = np.where(is_free, load, np.median(load[is_free]))
        roots = beside(load**-0.5, parts[0].pairs.shown)
        pairs = [part.pairs for part in parts]
        held = _by_item(pairs, lambda number: parts[number].times_ends(roots), len(load))
        usual = float(held[is_free].mean())
        scales = ((usual * load) ** -0.5).astype(np.float32)
        return cls(parts, _springs_of(parts, scales), held / usual, scales)

    @cached_property
    def loose(self) -> np.ndarray:
        """(n,) The rest of P's diagonal.

        A seldom-asked item has weak springs. Under random questions it is also drawn to the centre,
        or it would stray off the map. Groups that no spring links, and items in no pair, are each
        held as one item would be.
        """
        least = 0.0 if self.is_local else self.roughness
        is_asked = self.held > 0
        has_several_groups = len(np.unique(self.groups[is_asked])) > 1
        of_groups = 1 / np.bincount(self.groups)[self.groups] if has_several_groups else 0.0
        return np.where(is_asked, np.maximum(least - self.held, LOOSE + of_groups), 1.0)

    @cached_property
    def roughness(self) -> float:
        """About the least x' L x / x' diag(L) x within linked groups."""
        degrees = _held_by(self._sample, len(self.held))
        probes = self._smooth_probes(degrees)
        usual = np.median(np.abs(probes[degrees > 0]), axis=0) if degrees.any() else 0
        # A few seldom-asked items that were asked together are smooth too, but say nothing of the
        # design.
        probes = centred_by_group(probes.clip(-usual, usual), self.groups, degrees)
        size = float((degrees @ np.square(probes)).sum())
        rounding = (10 * np.finfo(probes.dtype).eps) ** 2 * degrees.sum()
        if size <= rounding:
            return 1.0
        probes = self._device.put(probes)
        energy = float(column_products(probes, _laplacian_times(self._sample, probes)).sum())
        return min(energy / size, 1.0)

    def _smooth_probes(self, degrees: np.ndarray) -> np.ndarray:
        """Return two random values for each item, smoothed along the sample of springs."""
        probes = normal(np.random.default_rng(0), (len(degrees), 2))
        if is_small(probes, cost=16):
            probes = double(probes)  # Dense links soon damp them to rounding.
        probes = self._device.put(centred_by_group(probes, self.groups, degrees))
        rates = like(0.5 / (degrees[:, None] + 1e-30), probes)

        def smoothed(values: Array, rate: Array, pull: Array) -> Array:
            """Every item's values move half way to the mean of those that it is linked to."""
            return values - rate * pull

        for _ in range(_PROBING):
            probes = mapped(smoothed, probes, rates, _laplacian_times(self._sample, probes), cost=4)
        return to_host(probes)

    @property
    def is_local(self) -> bool:
        """Whether some layout keeps asked pairs much closer than others, whatever the answers."""
        return self.roughness < _LEAST_RANDOM_ROUGHNESS

    @cached_property
    def groups(self) -> np.ndarray:
        """(n,) The same number for items that springs link."""
        parts = ((part.shown, part.pairs.columns, part.counts) for part in self.parts)
        return number_components(parts, len(self.held), int(np.count_nonzero(self.held)))

    def laplacian_times(self, points: Array) -> Array:
        """L X, on its device."""
        return _laplacian_times(self._merged, self._device.put(points))

    def times(self, points: Array) -> Array:
        """P X, on its device."""
        points = self._device.put(points)
        loose = like(self.loose, points)[:, None]
        pulls = self.laplacian_times(points)
        return mapped(lambda X, pull, diagonal: pull + diagonal * X, points, pulls, loose, cost=4)

    def stretch(self, points: Array) -> np.ndarray:
        """x' P x / n for each axis. For random questions it is about the axis's variance."""
        points = self._device.put(points)
        loose = like(self.loose, points)[:, None]
        of_loose = column_products(points, mapped(lambda X, diagonal: diagonal * X, points, loose))
        of_springs = column_products(points, _laplacian_times(self._thinned, points))
        return to_host(of_loose + of_springs) / np.count_nonzero(self.held)

    def closeness(self, points: Array) -> float:
        """The mean squared distance of asked pairs, as a share of that of any two linked items."""
        centred = centred_by_group(to_host(points), self.groups, self.held)
        squared_lengths = np.einsum("na,na->n", centred, centred)
        spread = float(self.held @ squared_lengths) / np.count_nonzero(self.held)
        return float(self.stretch(points).sum()) / spread if spread else 1.0

    def noise(self, dimension: int, rng: np.random.Generator) -> np.ndarray:
        """(n, dimension), each axis drawn from N(0, P). Its springs must be on the host."""
        total = np.sqrt(self.loose)[:, None] * rng.standard_normal((len(self.held), dimension))
        for pairs, stiffness in self._merged:
            draws = rng.standard_normal((*stiffness.shape, dimension), dtype=np.float32)
            _add_kicks(pairs.shown, pairs.columns, stiffness, draws, total)
        return total

    def stiffness_of(self, pairs: Array) -> Array:
        """Return the total stiffness on each of some pairs. Any other spring is left out.

        ``pairs`` is (pairs, 2) distinct pairs of items, in order and on the springs' device.
        """
        xp = namespace(pairs)
        n_items = len(self.held)
        wanted = _keys(pairs[:, 0], pairs[:, 1], n_items)

        def owners_of(keys: Array) -> Array:
            """A pair that is not wanted gets a spare owner, after the last."""
            rows = xp.searchsorted(wanted, keys).clip(None, len(wanted) - 1)
            return cast(xp.where(take(wanted, rows) == keys, rows, len(wanted)), xp.int32)

        owners = []
        for part in self.parts:
            shown = part.pairs.shown
            for first, second in part.pairs.columns.tolist():
                owners.append(
                    mapped(owners_of, _keys(shown[:, first], shown[:, second], n_items), cost=50)
                )
        counts = xp.concatenate(
            [double(part.counts_beside_pairs()).reshape(-1) for part in self.parts]
        )
        totals = self._device.tally(xp.concatenate(owners), len(wanted) + 1)(counts)[:-1]
        ends = self._device.pairs(pairs, BOTH_ENDS, n_items)
        return totals * ends.end_products(like(self.scales, totals)).reshape(-1)

    def sample(self) -> sparse.csr_array:
        """Return the stiffness between items, for just enough springs to show their links."""
        return _as_matrix(self._sample, len(self.held))

    @cached_property
    def _device(self) -> Device:
        return device_of(self.parts[0].pairs.shown) if self.parts else CPU

    @cached_property
    def _sample(self) -> list[Springs]:
        """A seldom-asked item is likelier to keep its springs, so that it stays linked."""
        n_items = len(self.held)
        n_wanted = _ENOUGH_EACH * max(n_items, _MOST_ITEMS_TO_MERGE)
        share = n_wanted / max(_count_springs(self._merged), 1)
        if share >= 1:
            return self._merged
        rarity = self.scales**2 * np.mean(self.scales**-2.0)
        chances = (share * rarity).astype(np.float32)

        def of_part(number: int) -> Springs:
            pairs, stiffness = self._merged[number]
            is_merged = self._merged is not self.springs
            shown = to_host(pairs.shown) if is_merged else self.parts[number].shown
            kept = np.flatnonzero(mapped(lambda rows: _drawn(rows, chances), shown))
            kept_pairs = self._device.pairs(pick(shown, kept), pairs.columns, n_items)
            kept_rows = [take(row, beside(kept, row)) for row in stiffness]
            return Springs(kept_pairs, namespace(stiffness).stack(kept_rows))

        return self._device.for_each(of_part, range(len(self._merged)))

    @cached_property
    def _thinned(self) -> list[Springs]:
        """Evenly spaced springs that stand for all of them in a sum.

        A GPU has no need to save the time.
        """
        step = _count_springs(self._merged) // _ENOUGH_FOR_A_SUM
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
        # Springs in a row that share an item wait on each other. So mix them.
        order = np.random.default_rng(0).permutation(upper.nnz)
        ends = np.column_stack([upper.row[order], upper.col[order]])
        pairs = self._device.pairs(ends, BOTH_ENDS, n_items)
        return [Springs(pairs, self._device.put(upper.data[order][None]))]


def load_of(parts: Sequence[Asked], n_items: int) -> np.ndarray:
    """For each item, the total count of its pairs."""
    pairs = [part.pairs for part in parts]
    return _by_item(pairs, lambda number: parts[number].counts_beside_pairs(), n_items)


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


def _count_springs(springs: list[Springs]) -> int:
    return sum(len(part.stiffness.reshape(-1)) for part in springs)


def _held_by(springs: list[Springs], n_items: int) -> np.ndarray:
    """For each item, the total stiffness of its springs."""
    pairs = [part.pairs for part in springs]
    return _by_item(pairs, lambda number: springs[number].stiffness, n_items)


def _by_item(parts: list[Pairs], values_of: Callable[[int], Array], n_items: int) -> np.ndarray:
    """For each item, the sum of a value that each of its pairs has."""
    if not parts:
        return np.zeros(n_items)
    chunks = into_chunks(parts, 8 * n_items)

    def add(chunk: int, total: Array) -> None:
        for number in range(len(parts))[chunks[chunk]]:
            parts[number].add_to_ends(values_of(number), total)

    totals, _ = packing.accumulate(add, len(chunks), beside(np.zeros(n_items), parts[0].shown))
    return to_host(totals)


def _laplacian_times(springs: list[Springs], points: Array) -> Array:
    packed = packing.packed(points)
    chunks = into_chunks([part.pairs for part in springs], packed.nbytes)

    def add(chunk: int, total: Array) -> None:
        for pairs, stiffness in springs[chunks[chunk]]:
            pairs.add_gradient(packed, cast(stiffness, packed.dtype), total)

    gradient, _ = packing.accumulate(add, len(chunks), packed)
    return mapped(lambda rows: rows[:, : points.shape[1]] / 2, gradient)


def _keys(first: Array, second: Array, n_items: int) -> Array:
    """One number for each pair, whichever end comes first."""
    xp = namespace(first)
    return cast(xp.minimum(first, second), xp.int64) * n_items + xp.maximum(first, second)


def _as_matrix(springs: list[Springs], n_items: int) -> sparse.csr_array:
    ends = [np.empty((2, 0), dtype=np.int32)]
    stiffness = [np.empty(0, dtype=np.float32)]
    for part in springs:
        ends.append(to_host(part.pairs.shown).T[part.pairs.columns.T].reshape(2, -1))
        stiffness.append(to_host(part.stiffness).ravel())
    one_way = sparse.csr_array(
        (np.concatenate(stiffness), tuple(np.hstack(ends))), shape=(n_items, n_items)
    )
    return one_way + one_way.T


@compiled()
def _drawn(shown: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """A mask of evenly spaced questions, each with the largest chance of any of its items."""
    is_kept = np.zeros(len(shown), dtype=np.bool_)
    due = 0.0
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
    draws: np.ndarray,
    total: np.ndarray,
) -> None:
    """Push the ends of each spring opposite ways, by a draw whose variance is its stiffness."""
    for pair in range(len(pairs)):
        for question in range(len(shown)):
            i, j = shown[question, pairs[pair, 0]], shown[question, pairs[pair, 1]]
            size = np.sqrt(stiffness[pair, question])
            for axis in range(total.shape[1]):
                total[i, axis] += size * draws[pair, question, axis]
                total[j, axis] -= size * draws[pair, question, axis]
