"""Find cycles, and break them by ordering the nodes or by adding edges one at a time."""

import heapq

import numpy as np

from poe_graphs.compiled import compiled
from poe_graphs.edges import Edges

_VISITS = (
    8e6  # Edge visits that annealing may spend; past that size it gives way to a few greedy sweeps.
)


def shortest_cycles(edges: Edges, through: np.ndarray, usable: np.ndarray) -> list[np.ndarray]:
    """For each edge in ``through``, the edges of a shortest cycle that it closes with usable edges, if any."""
    flat, ends = _close_cycles(
        edges.tail, edges.head, *edges.outgoing(), through.astype(np.int64), usable
    )
    return [cycle for cycle in np.split(flat, ends) if len(cycle)]


def keep_in_random_order(edges: Edges, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The paper's method: add the answers in random order, and skip each that would close a cycle."""
    kept = np.zeros(len(weights), dtype=bool)
    first_answer = rng.exponential(
        1 / weights
    )  # As if each edge came when the first of its answers did.
    put_back(edges, kept, rng.permutation(edges.n_nodes).astype(float), np.argsort(first_answer))
    return kept


def keep_by_votes(edges: Edges, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Order the nodes so that few votes point backwards, and keep a maximal acyclic set of edges."""
    # Of two opposite edges exactly one points backwards in any order, so only their difference counts.
    opposite = edges.opposites()
    net = weights - np.where(opposite >= 0, weights[opposite], 0)
    tail, head, net = edges.tail[net > 0], edges.head[net > 0], net[net > 0]
    both_ways = Edges(edges.n_nodes, np.concatenate([tail, head]), np.concatenate([head, tail]))
    start, edge, other = both_ways.outgoing()
    votes = np.concatenate([net, -net])[edge]

    balance = np.bincount(both_ways.tail[edge], votes, edges.n_nodes)
    total = np.bincount(both_ways.tail[edge], np.abs(votes), edges.n_nodes)
    position = _ranks(-balance / (total + weights.mean()) + 1e-6 * rng.random(edges.n_nodes))
    if len(net):
        sweeps = int(min(_VISITS / len(votes), 60))
        unit = np.median(net)
        for temperature in [*np.linspace(0.45, 0.12, sweeps) * unit, *[0.0] * 6]:
            _sift(start, other, votes, position, temperature, rng.random((edges.n_nodes, 2)))
            position = _ranks(position)
    kept = position[edges.tail] < position[edges.head]
    backward = np.flatnonzero(~kept)
    put_back(edges, kept, position, backward[np.argsort(-weights[backward], kind="stable")])
    return kept


def put_back(edges: Edges, kept: np.ndarray, position: np.ndarray, candidates: np.ndarray) -> None:
    """Keep each candidate, in turn, that closes no cycle. ``position`` must rise along every kept edge."""
    outgoing, incoming = edges.outgoing(), edges.incoming()
    # Both directions in one array, so that one compiled search serves them.
    start, edge, other = (np.stack(pair) for pair in zip(outgoing, incoming))
    done = 0
    while done < len(candidates):
        done += _insert(
            edges.tail, edges.head, start, edge, other, kept, position, candidates[done:]
        )
        position = _ranks(position)


def _ranks(values: np.ndarray) -> np.ndarray:
    rank = np.empty(len(values))
    rank[np.argsort(values)] = np.arange(len(values))
    return rank


@compiled()
def _sift(
    start: np.ndarray,
    other: np.ndarray,
    votes: np.ndarray,
    position: np.ndarray,
    temperature: float,
    luck: np.ndarray,
) -> None:
    """Move each node to a gap between its neighbours, drawn with odds exp(-backward votes / temperature)."""
    n_nodes = len(position)
    place, odds = np.empty(n_nodes + 2), np.empty(n_nodes + 1)
    for u in range(n_nodes):
        first, degree = start[u], start[u + 1] - start[u]
        # Insertion sort, in place: the neighbours are nearly in order from the sweep before.
        for a in range(degree):
            v, vote, b = other[first + a], votes[first + a], a
            while b > 0 and place[b] > position[v]:
                place[b + 1], other[first + b], votes[first + b] = (
                    place[b],
                    other[first + b - 1],
                    votes[first + b - 1],
                )
                b -= 1
            place[b + 1], other[first + b], votes[first + b] = position[v], v, vote
        place[0], place[degree + 1] = -1.0, n_nodes
        odds[0] = least = 0.0
        for gap in range(degree):
            odds[gap + 1] = odds[gap] + votes[first + gap]
            least = min(least, odds[gap + 1])
        total = 0.0
        for gap in range(degree + 1):
            excess = odds[gap] - least
            if excess == 0:
                total += place[gap + 1] - place[gap]
            elif excess < 8 * temperature:
                total += (place[gap + 1] - place[gap]) * np.exp(-excess / temperature)
            odds[gap] = total
        gap = 0
        while gap < degree and odds[gap] <= luck[u, 0] * total:
            gap += 1
        position[u] = place[gap] + (0.001 + 0.998 * luck[u, 1]) * (place[gap + 1] - place[gap])


@compiled()
def _insert(
    tail: np.ndarray,
    head: np.ndarray,
    start: np.ndarray,
    edge: np.ndarray,
    other: np.ndarray,
    kept: np.ndarray,
    position: np.ndarray,
    candidates: np.ndarray,
) -> int:
    """Add candidates while keeping ``position`` in order. Return how many were settled before it ran out of digits.

    For a backward edge, search forwards from its head and backwards from its tail, between the two positions. If the
    searches meet, it closes a cycle. If one runs dry, its nodes move as a block to just beyond the other end.
    """
    n_nodes = len(position)
    visited = np.full(n_nodes, -1, np.int64)
    queue = np.empty((2, n_nodes), np.int32)
    done, found, barrier = np.zeros(2, np.int64), np.zeros(2, np.int64), np.zeros(2)
    for turn in range(len(candidates)):
        e = candidates[turn]
        if position[tail[e]] < position[head[e]]:
            kept[e] = True
            continue
        for side in range(2):
            queue[side, 0] = tail[e] if side else head[e]
            visited[queue[side, 0]] = 2 * turn + side
            done[side], found[side], barrier[side] = 0, 1, 1.0 * n_nodes
        met, side, sign, end = False, 0, 1.0, 0.0
        while not met:
            side = 0 if found[0] - done[0] <= found[1] - done[1] else 1
            sign, end = 1.0 - 2 * side, position[queue[1 - side, 0]]
            if done[side] == found[side]:
                break
            u = queue[side, done[side]]
            done[side] += 1
            for slot in range(start[side, u], start[side, u + 1]):
                v = other[side, slot]
                if not kept[edge[side, slot]] or visited[v] == 2 * turn + side:
                    continue
                if visited[v] == 2 * turn + 1 - side:
                    met = True
                    break
                beyond = sign * (position[v] - end)
                if beyond > 0:
                    barrier[side] = min(barrier[side], beyond)
                else:
                    visited[v] = 2 * turn + side
                    queue[side, found[side]] = v
                    found[side] += 1
        if met:
            continue
        step = min(barrier[side], found[side] + 1.0) / (found[side] + 1)
        if step < 1e-13 * n_nodes and turn > 0:
            return turn
        block = [(sign * position[v], v) for v in queue[side, : found[side]]]
        heapq.heapify(block)  # A sort would take seconds longer to compile.
        for place in range(found[side]):
            position[heapq.heappop(block)[1]] = end + sign * step * (place + 1)
        kept[e] = True
    return len(candidates)


@compiled()
def _close_cycles(
    tail: np.ndarray,
    head: np.ndarray,
    start: np.ndarray,
    edge: np.ndarray,
    other: np.ndarray,
    through: np.ndarray,
    usable: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    n_nodes = len(start) - 1
    visited, arrival, queue = (
        np.full(n_nodes, -1, np.int32),
        np.empty(n_nodes, np.int64),
        np.empty(n_nodes, np.int32),
    )
    flat, ends = [np.int64(0)][:0], np.empty(len(through), np.int64)
    for turn in range(len(through)):
        source, target = head[through[turn]], tail[through[turn]]
        queue[0], visited[source], done, found = source, turn, 0, 1
        while done < found and visited[target] != turn:
            for slot in range(start[queue[done]], start[queue[done] + 1]):
                v = other[slot]
                if usable[edge[slot]] and visited[v] != turn:
                    visited[v], arrival[v], queue[found] = turn, edge[slot], v
                    found += 1
            done += 1
        if visited[target] == turn:
            flat.append(through[turn])
            while target != source:
                flat.append(arrival[target])
                target = tail[arrival[target]]
        ends[turn] = len(flat)
    return np.array(flat), ends
