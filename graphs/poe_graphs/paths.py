"""Longest paths and transitive reduction in an acyclic graph."""

import heapq

import numpy as np

from poe_graphs.compiled import compiled
from poe_graphs.edges import Edges

_WORDS = 4  # 256 searches share one sweep, in one vector register.


def topological_order(edges: Edges) -> np.ndarray:
    start, _, other = edges.outgoing()
    order = _peel_sources(start, other)
    if len(order) < edges.n_nodes:
        raise ValueError(
            "The comparisons contradict each other in a cycle. Call break_cycles() first."
        )
    return order


def longest_paths(edges: Edges, margins: np.ndarray) -> np.ndarray:
    """The longest margin-weighted path from each node to a sink."""
    # An edge into a sink is a whole path. Random questions give few others, so only those need a
    # topological order.
    height = np.zeros(edges.n_nodes)
    np.maximum.at(height, edges.tail, margins)
    leads_on = np.zeros(edges.n_nodes, dtype=bool)
    leads_on[edges.tail] = True
    deep = np.flatnonzero(leads_on[edges.head])
    rest = edges.subset(deep)
    nodes = np.flatnonzero(edges.touched_by(deep))
    start, edge, other = rest.outgoing()
    height[nodes] = _heights(
        topological_order(rest), start, other, margins[deep][edge], height[nodes]
    )
    return height


def edges_of_longest_path(edges: Edges, margins: np.ndarray) -> list[int]:
    """In order, from the highest node down."""
    if not len(margins):
        return []
    height = longest_paths(edges, margins)
    start, edge, other = edges.outgoing()
    path = []
    node = int(height.argmax())
    while start[node] < start[node + 1]:
        slots = slice(start[node], start[node + 1])
        best = np.argmax(margins[edge[slots]] + height[other[slots]])
        path.append(int(edge[slots][best]))
        node = int(other[slots][best])
    return path


def redundant_edges(edges: Edges, margins: np.ndarray) -> np.ndarray:
    """Mark each edge for which another path has at least the same margin in total."""
    redundant = np.zeros(len(margins), dtype=bool)
    inner = edges.inner()
    if not len(inner):
        return redundant
    edges = edges.subset(inner)
    margins = margins[inner]
    # Number the nodes in topological order, one component after another, so that a search sweeps a
    # short range.
    order = topological_order(edges)
    order = order[np.argsort(edges.components("weak")[order], kind="stable")]
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order), dtype=np.int32)
    start, edge, other = Edges(edges.n_nodes, rank[edges.tail], rank[edges.head]).outgoing()
    margins = margins[edge]

    bypassed = _bypassed(start, other)
    # A bypass has two edges or more, so its length matters only beside a margin above twice the
    # least.
    doubtful = bypassed & (margins > 2 * margins.min())
    if doubtful.any():
        _measure_bypasses(start, other, margins, doubtful, bypassed)
    redundant[inner[edge]] = bypassed
    return redundant


@compiled()
def _peel_sources(start: np.ndarray, other: np.ndarray) -> np.ndarray:
    n_nodes = len(start) - 1
    waiting = np.zeros(n_nodes, np.int32)
    for v in other:
        waiting[v] += 1
    order = np.empty(n_nodes, np.int32)
    # A stack, not a queue: nodes that are close in the graph stay close in the order.
    ready = np.empty(n_nodes, np.int32)
    done = n_ready = 0
    for u in range(n_nodes):
        if waiting[u] == 0:
            ready[n_ready] = u
            n_ready += 1
    while n_ready:
        n_ready -= 1
        u = ready[n_ready]
        order[done] = u
        done += 1
        for slot in range(start[u], start[u + 1]):
            v = other[slot]
            waiting[v] -= 1
            if waiting[v] == 0:
                ready[n_ready] = v
                n_ready += 1
    return order[:done]


@compiled()
def _heights(
    order: np.ndarray, start: np.ndarray, other: np.ndarray, margins: np.ndarray, height: np.ndarray
) -> np.ndarray:
    for u in order[::-1]:
        for slot in range(start[u], start[u + 1]):
            height[u] = max(height[u], height[other[slot]] + margins[slot])
    return height


@compiled()
def _bypassed(start: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Mark each edge whose head is also reached by a longer path. Nodes are in topological order.

    Each source owns one bit. ``pending`` is a bitmap of the nodes reached, so the sweep skips 64
    others at a time.
    """
    n_nodes = len(start) - 1
    one = np.uint64(1)
    bypassed = np.zeros(len(other), np.bool_)
    direct = np.zeros((n_nodes, _WORDS), np.uint64)
    indirect = np.zeros((n_nodes, _WORDS), np.uint64)
    pending = np.zeros(n_nodes // 64 + 1, np.uint64)
    visited = np.empty(n_nodes, np.int32)
    sources = np.empty(64 * _WORDS, np.int32)
    u = n_nodes
    # From the sinks up, so that later sweeps skip the edges already found to be bypassed.
    while u > 0:
        # Give a bit to each of the next nodes with two edges or more, and mark what it points to.
        n_sources = last = n_visited = 0
        while u > 0 and n_sources < len(sources):
            u -= 1
            if start[u + 1] - start[u] > 1:
                for slot in range(start[u], start[u + 1]):
                    v = other[slot]
                    direct[v, n_sources >> 6] |= one << np.uint64(n_sources & 63)
                    pending[v >> 6] |= one << np.uint64(v & 63)
                    last = max(last, v)
                sources[n_sources] = u
                n_sources += 1
        # Pass the bits down the edges, in topological order.
        for block in range(u >> 6, (last >> 6) + 1):
            bit = 0
            while pending[block]:
                while not pending[block] & (one << np.uint64(bit)):
                    bit += 1
                pending[block] ^= one << np.uint64(bit)
                v = 64 * block + bit
                visited[n_visited] = v
                n_visited += 1
                for slot in range(start[v], start[v + 1]):
                    w = other[slot]
                    if w <= last and not bypassed[slot]:
                        for word in range(_WORDS):
                            indirect[w, word] |= direct[v, word] | indirect[v, word]
                        pending[w >> 6] |= one << np.uint64(w & 63)
        # An edge is bypassed if its source's bit came to its head by another way.
        for s in range(n_sources):
            for slot in range(start[sources[s]], start[sources[s] + 1]):
                bypassed[slot] = (indirect[other[slot], s >> 6] >> np.uint64(s & 63)) & one
        for v in visited[:n_visited]:
            for word in range(_WORDS):
                direct[v, word] = indirect[v, word] = 0
    return bypassed


@compiled()
def _measure_bypasses(
    start: np.ndarray,
    other: np.ndarray,
    margins: np.ndarray,
    doubtful: np.ndarray,
    redundant: np.ndarray,
) -> None:
    """Settle ``redundant`` for the doubtful edges, by the longest path of two edges or more."""
    n_nodes = len(start) - 1
    reached_from = np.full(n_nodes, -1, np.int32)
    direct = np.zeros(n_nodes)
    indirect = np.zeros(n_nodes)
    for u in range(n_nodes - 1, -1, -1):
        last = -1
        for slot in range(start[u], start[u + 1]):
            if doubtful[slot]:
                last = max(last, other[slot])
        if last < 0:
            continue
        queue = [other[slot] for slot in range(start[u], start[u + 1])]
        heapq.heapify(queue)
        for slot in range(start[u], start[u + 1]):
            v = other[slot]
            reached_from[v] = u
            direct[v] = margins[slot]
            indirect[v] = 0.0
        while queue and queue[0] < last:
            v = heapq.heappop(queue)
            for slot in range(start[v], start[v + 1]):
                w = other[slot]
                if w > last or redundant[slot]:
                    continue
                if reached_from[w] != u:
                    reached_from[w] = u
                    direct[w] = indirect[w] = 0.0
                    heapq.heappush(queue, w)
                indirect[w] = max(indirect[w], max(direct[v], indirect[v]) + margins[slot])
        for slot in range(start[u], start[u + 1]):
            if doubtful[slot]:
                redundant[slot] = indirect[other[slot]] >= margins[slot]
