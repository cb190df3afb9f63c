"""A directed graph as bare arrays, with the views of it that the algorithms share."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from poe_graphs.compiled import compiled


class Adjacency(NamedTuple):
    """Node u's edges are ``edge[start[u]:start[u + 1]]``, and ``other`` holds their far ends."""

    start: np.ndarray
    edge: np.ndarray
    other: np.ndarray


class Edges(NamedTuple):
    """Edge e runs from node ``tail[e]`` to node ``head[e]``. Both are int32."""

    n_nodes: int
    tail: np.ndarray
    head: np.ndarray

    def outgoing(self) -> Adjacency:
        start, edge = _group(self.tail, self.n_nodes)
        return Adjacency(start, edge, self.head[edge])

    def incoming(self) -> Adjacency:
        return self.reversed().outgoing()

    def reversed(self) -> "Edges":
        return Edges(self.n_nodes, self.head, self.tail)

    def subset(self, chosen: np.ndarray) -> "Edges":
        """The chosen edges, with the nodes that they touch numbered afresh."""
        nodes = np.flatnonzero(self.touched_by(chosen))
        number = np.empty(self.n_nodes, dtype=np.int32)
        number[nodes] = np.arange(len(nodes), dtype=np.int32)
        return Edges(len(nodes), number[self.tail[chosen]], number[self.head[chosen]])

    def where(self, kept: np.ndarray) -> "Edges":
        """The edges under a mask, on the same nodes."""
        return Edges(self.n_nodes, self.tail[kept], self.head[kept])

    def touched_by(self, chosen: np.ndarray) -> np.ndarray:
        """A mask of the nodes at either end of the chosen edges."""
        used = np.zeros(self.n_nodes, dtype=bool)
        used[self.tail[chosen]] = used[self.head[chosen]] = True
        return used

    def components(self, connection: str) -> np.ndarray:
        """For each node, the number of its "weak" or "strong" component."""
        start, _, other = self.outgoing()
        shape = (self.n_nodes, self.n_nodes)
        matrix = sparse.csr_array((np.ones(len(other)), other, start), shape=shape)
        _, component = csgraph.connected_components(matrix, connection=connection)
        return component

    def inner(self) -> np.ndarray:
        """The edges that share both ends with others.

        Only they can be on a loop, and random questions leave few.
        """
        shared = _are_shared(self.tail, self.head, self.n_nodes)
        return np.flatnonzero(shared[self.tail] & shared[self.head])

    def on_cycles(self) -> np.ndarray:
        """The edges that lie on a cycle: those inside a strong component."""
        inner = self.inner()
        core = self.subset(inner)
        component = core.components("strong")
        return inner[component[core.tail] == component[core.head]]

    def opposites(self) -> np.ndarray:
        """For each edge, the edge that runs the other way, or -1."""
        low = np.minimum(self.tail, self.head)
        high = np.maximum(self.tail, self.head)
        key = low.astype(np.int64) * self.n_nodes + high
        order = np.argsort(key)
        first = np.flatnonzero(np.diff(key[order]) == 0)
        opposite = np.full(len(key), -1)
        opposite[order[first]] = order[first + 1]
        opposite[order[first + 1]] = order[first]
        return opposite


def among_most_compared(ends: np.ndarray, weights: np.ndarray, n_nodes: int) -> np.ndarray:
    """A mask of the edges among at most so many nodes.

    They are taken edge by edge, from the busiest nodes down.
    """
    _, renumbered = np.unique(ends, return_inverse=True)
    ends = renumbered.reshape(-1, 2)
    load = np.bincount(ends.ravel(), weights.repeat(2))
    busiest_first = np.argsort(-load[ends].min(axis=1), kind="stable")
    taken: set[int] = set()
    for edge in ends[busiest_first].tolist():
        if len(taken.union(edge)) <= n_nodes:
            taken.update(edge)
    return np.asarray(np.isin(ends, list(taken)).all(axis=1))


@compiled()
def _group(node: np.ndarray, n_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Counting sort of the edges by one of their ends."""
    start = np.zeros(n_nodes + 2, np.int32)
    for u in node:
        start[u + 2] += 1
    for u in range(n_nodes):
        start[u + 2] += start[u + 1]
    edge = np.empty(len(node), np.int32)
    for e in range(len(node)):
        edge[start[node[e] + 1]] = e
        start[node[e] + 1] += 1
    return start[:-1], edge


@compiled()
def _are_shared(tail: np.ndarray, head: np.ndarray, n_nodes: int) -> np.ndarray:
    """Whether each node is in two edges or more.

    A byte for each keeps a large graph in the cache.
    """
    degree = np.zeros(n_nodes, np.uint8)
    for e in range(len(tail)):
        degree[tail[e]] = min(degree[tail[e]] + 1, 2)
        degree[head[e]] = min(degree[head[e]] + 1, 2)
    return degree > 1
