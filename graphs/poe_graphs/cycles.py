"""Find cycles, and break them by ordering the nodes or by adding edges one at a time."""

import heapq

import numpy as np

from poe_graphs.compiled import compiled
from poe_graphs.edges import Edges

# Edge visits that annealing may spend. On a larger graph it gives way to the greedy sweeps.
_VISITS = 8e6
_MOST_ANNEALING_SWEEPS = 60
_GREEDY_SWEEPS = 6
# The first and the last temperature, in units of an edge's median votes.
_HOT = 0.45
_COLD = 0.12


def shortest_cycles(edges: Edges, through: np.ndarray, usable: np.ndarray) -> list[np.ndarray]:
    """For each edge in ``through``, the edges of a shortest cycle that it closes with usable edges,
    if any.
    """
    start, edge, other = edges.outgoing()
    flat, ends = _close_cycles(
        edges.tail, edges.head, start, edge, other, through.astype(np.int64), usable
    )
    return [cycle for cycle in np.split(flat, ends) if len(cycle)]


def keep_in_random_order(edges: Edges, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The paper's method: add the answers in random order, and skip each that closes a cycle."""
    kept = np.zeros(len(weights), dtype=bool)
    # Each edge comes when the first of its answers would.
    first_answer = rng.exponential(1 / weights)
    position = rng.permutation(edges.n_nodes).astype(float)
    put_back(edges, kept, position, np.argsort(first_answer))
    return kept


def keep_by_votes(edges: Edges, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Order the nodes so that few votes point back, and keep a maximal acyclic set of edges."""
    position = _order_by_votes(edges, weights, rng)
    kept = position[edges.tail] < position[edges.head]
    backward = np.flatnonzero(~kept)
    heaviest_first = backward[np.argsort(-weights[backward], kind="stable")]
    put_back(edges, kept, position, heaviest_first)
    return kept


def _order_by_votes(edges: Edges, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A position for each node, first from its balance of votes and then by annealing."""
    # Of two opposite edges exactly one points backwards in any order, so only their difference
    # counts.
    opposite = edges.opposites()
    net = weights - np.where(opposite >= 0, weights[opposite], 0)
    n_nodes, tail, head = edges.where(net > 0)
    net = net[net > 0]
    both_ways = Edges(n_nodes, np.concatenate([tail, head]), np.concatenate([head, tail]))
    start, edge, other = both_ways.outgoing()
    votes = np.concatenate([net, -net])[edge]

    balance = np.bincount(both_ways.tail[edge], votes, n_nodes)
    total = np.bincount(both_ways.tail[edge], np.abs(votes), n_nodes)
    tie_breaks = 1e-6 * rng.random(n_nodes)
    position = _ranks(-balance / (total + weights.mean()) + tie_breaks)
    if not len(net):
        return position

    n_sweeps = int(min(_VISITS / len(votes), _MOST_ANNEALING_SWEEPS))
    cooling = np.linspace(_HOT, _COLD, n_sweeps) * np.median(net)
    for temperature in np.append(cooling, np.zeros(_GREEDY_SWEEPS)):
        _sift(start, other, votes, position, temperature, rng.random((n_nodes, 2)))
        position = _ranks(position)
    return position


def put_back(edges: Edges, kept: np.ndarray, position: np.ndarray, candidates: np.ndarray) -> None:
    """Keep each candidate, in turn, that closes no cycle.

    ``position`` must rise along every kept edge.
    """
    # Both directions in one array, so that one compiled search serves them.
    start, edge, other = (np.stack(pair) for pair in zip(edges.outgoing(), edges.incoming()))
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
    """Move each node to a gap between its neighbours, drawn with odds exp(-backward votes /
    temperature).
    """
    n_nodes = len(position)
    fence = np.empty(n_nodes + 2)  # The neighbours' positions, which bound the gaps.
    odds = np.empty(n_nodes + 1)
    for u in range(n_nodes):
        first = start[u]
        degree = start[u + 1] - start[u]
        # Insertion sort, in place: the neighbours are nearly in order from the sweep before.
        for n_sorted in range(degree):
            v = other[first + n_sorted]
            vote = votes[first + n_sorted]
            hole = n_sorted
            while hole > 0 and fence[hole] > position[v]:
                fence[hole + 1] = fence[hole]
                other[first + hole] = other[first + hole - 1]
                votes[first + hole] = votes[first + hole - 1]
                hole -= 1
            fence[hole + 1] = position[v]
            other[first + hole] = v
            votes[first + hole] = vote
        fence[0] = -1.0
        fence[degree + 1] = n_nodes

        # At first ``odds`` holds each gap's backward votes, and then the running sum of the odds.
        odds[0] = least = 0.0
        for gap in range(degree):
            odds[gap + 1] = odds[gap] + votes[first + gap]
            least = min(least, odds[gap + 1])
        total = 0.0
        for gap in range(degree + 1):
            excess = odds[gap] - least
            if excess == 0:
                total += fence[gap + 1] - fence[gap]
            elif excess < 8 * temperature:
                total += (fence[gap + 1] - fence[gap]) * np.exp(-excess / temperature)
            odds[gap] = total

        gap = 0
        while gap < degree and odds[gap] <= luck[u, 0] * total:
            gap += 1
        position[u] = fence[gap] + (0.001 + 0.998 * luck[u, 1]) * (fence[gap + 1] - fence[gap])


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
    """Add candidates while keeping ``position`` in order.

    Return how many were settled before it ran out of digits.

    For a backward edge, search forwards from its head and backwards from its tail, between the two
    positions. If the searches meet, it closes a cycle. If one runs dry, its nodes move as a block
    to just beyond the other end.
    """
    n_nodes = len(position)
    visited = np.full(n_nodes, -1, np.int64)
    queue = np.empty((2, n_nodes), np.int32)
    # Side 0 searches forwards, and side 1 backwards.
    done = np.zeros(2, np.int64)
    queued = np.zeros(2, np.int64)
    barrier = np.zeros(2)  # How far beyond the other end the nearest node that must not move is.
    for turn in range(len(candidates)):
        e = candidates[turn]
        if position[tail[e]] < position[head[e]]:
            kept[e] = True
            continue
        for side in range(2):
            queue[side, 0] = tail[e] if side else head[e]
            visited[queue[side, 0]] = 2 * turn + side
            done[side] = 0
            queued[side] = 1
            barrier[side] = 1.0 * n_nodes
        met = False
        side = 0
        sign = 1.0
        end = 0.0
        while not met:
            side = 0 if queued[0] - done[0] <= queued[1] - done[1] else 1
            sign = 1.0 - 2 * side
            end = position[queue[1 - side, 0]]
            if done[side] == queued[side]:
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
                    queue[side, queued[side]] = v
                    queued[side] += 1
        if met:
            continue
        step = min(barrier[side], queued[side] + 1.0) / (queued[side] + 1)
        if step < 1e-13 * n_nodes and turn > 0:
            return turn
        block = [(sign * position[v], v) for v in queue[side, : queued[side]]]
        heapq.heapify(block)  # A sort would take seconds longer to compile.
        for rank in range(queued[side]):
            _, moved = heapq.heappop(block)
            position[moved] = end + sign * step * (rank + 1)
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
    """Search breadth first from each edge's head to its tail.

    Return all the cycles' edges, and where each ends.
    """
    n_nodes = len(start) - 1
    visited = np.full(n_nodes, -1, np.int32)
    arrival = np.empty(n_nodes, np.int64)  # The edge by which each node was reached.
    queue = np.empty(n_nodes, np.int32)
    flat = [np.int64(0)][:0]  # An empty list whose type numba can tell.
    ends = np.empty(len(through), np.int64)
    for turn in range(len(through)):
        source = head[through[turn]]
        target = tail[through[turn]]
        queue[0] = source
        visited[source] = turn
        done = 0
        queued = 1
        while done < queued and visited[target] != turn:
            for slot in range(start[queue[done]], start[queue[done] + 1]):
                v = other[slot]
                if usable[edge[slot]] and visited[v] != turn:
                    visited[v] = turn
                    arrival[v] = edge[slot]
                    queue[queued] = v
                    queued += 1
            done += 1
        if visited[target] == turn:
            flat.append(through[turn])
            while target != source:
                flat.append(arrival[target])
                target = tail[arrival[target]]
        ends[turn] = len(flat)
    return np.array(flat), ends
