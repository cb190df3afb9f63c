"""Break cycles at the least cost, with a covering MILP that gains cycles as it needs them."""

import time

import numpy as np
from scipy import optimize, sparse

from poe_graphs.cycles import keep_by_votes, put_back, shortest_cycles
from poe_graphs.edges import Edges
from poe_graphs.paths import topological_order

_SEARCHES_AT_A_TIME = 200  # Searches for cycles, between two looks at the clock.


def keep_optimally(
    edges: Edges, weights: np.ndarray, time_limit: float, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """The best acyclic set of edges found in time, and a lower bound on the weight that any such
    set drops.

        minimise  sum_e w_e x_e   subject to   sum_{e in c} x_e >= 1 for each cycle c,   x binary

    With only some of the cycles the optimum is a lower bound. The search ends when a known answer
    meets it.
    """
    deadline = time.monotonic() + time_limit
    best = kept = keep_by_votes(edges, weights, rng)
    bound = 0.0
    unit = weights.min()  # The solver's tolerances are absolute.
    cycles: dict[frozenset[int], np.ndarray] = {}
    uncut = np.ones(len(weights), dtype=bool)
    while weights @ ~best > bound * (1 + 1e-9) and time.monotonic() < deadline:
        through = np.flatnonzero(uncut & ~kept)
        for batch in np.array_split(through, len(through) // _SEARCHES_AT_A_TIME + 1):
            if time.monotonic() < deadline:
                for cycle in shortest_cycles(edges, batch, uncut):
                    cycles[frozenset(cycle.tolist())] = cycle
        if not cycles:
            break
        cover = _cover_matrix(list(cycles.values()), len(weights))
        result = optimize.milp(
            weights / unit,
            integrality=np.ones(len(weights)),
            bounds=optimize.Bounds(0, 1),
            constraints=optimize.LinearConstraint(cover, lb=1),
            options={"time_limit": max(deadline - time.monotonic(), 0.01), "mip_rel_gap": 0.0},
        )
        if result.x is None:
            break
        uncut = result.x < 0.5
        is_solved = result.status == 0
        least_dropped = weights @ ~uncut if is_solved else unit * result.mip_dual_bound
        bound = max(bound, least_dropped)
        kept = _repair(edges, weights, uncut, rng)
        if weights @ kept > weights @ best:
            best = kept
    return best, float(min(bound, weights @ ~best))


def _cover_matrix(cycles: list[np.ndarray], n_edges: int) -> sparse.csr_array:
    """(cycles, edges), with a 1 for each edge of each cycle."""
    columns = np.concatenate(cycles)
    starts = np.cumsum([0, *map(len, cycles)])
    return sparse.csr_array((np.ones(len(columns)), columns, starts), shape=(len(cycles), n_edges))


def _repair(
    edges: Edges, weights: np.ndarray, uncut: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Turn the MILP's cut, which may leave cycles, into a maximal acyclic set."""
    kept = uncut.copy()
    cyclic = np.flatnonzero(uncut)[edges.where(uncut).on_cycles()]
    if len(cyclic):
        kept[cyclic] = keep_by_votes(edges.subset(cyclic), weights[cyclic], rng)
    position = np.argsort(topological_order(edges.where(kept))).astype(float)
    put_back(edges, kept, position, np.flatnonzero(~kept))
    return kept
