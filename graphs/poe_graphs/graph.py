"""The constraint graph that users see."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from poe_graphs.cycles import keep_by_votes, keep_in_random_order, shortest_cycles
from poe_graphs.edges import Edges, among_most_compared
from poe_graphs.exact import keep_optimally
from poe_graphs.numbering import NumberedRows, number_rows
from poe_graphs.paths import edges_of_longest_path, longest_paths, redundant_edges

if TYPE_CHECKING:
    import networkx

# The fates of rows that have no edge.
_NO_VOTE = -1
_DROPPED = -2
_REDUNDANT = -3


@dataclass(frozen=True)
class CycleReport:
    """What breaking the cycles cost.

    Attributes
    ----------
    method : str
    dropped : float
        The number of answers dropped, each counted by its weight.
    bound : float
        No way of breaking the cycles drops less than this.
    proved : bool
        Whether ``dropped`` is known to be the least possible.

    Examples
    --------
    >>> import poe
    >>> triplets = [("a", "b", "c"), ("a", "c", "b")]
    >>> graph = poe.Comparisons.from_triplets(triplets, weights=[3, 1]).graph()
    >>> graph.break_cycles().cycle_report
    CycleReport(method='auto', dropped=1.0, bound=1.0, proved=True)
    """

    method: str
    dropped: float
    bound: float
    proved: bool


@dataclass(frozen=True, eq=False, repr=False)
class ConstraintGraph:
    """Comparisons as a graph.

    An edge u -> v with margin e asks for d(u) + e <= d(v), in squared distances.

    Get one from ``Comparisons.graph()``. Repeats of an answer are one edge, with their weights
    added and the largest of their margins. Methods return new graphs, and ``len`` counts the edges.

    Attributes
    ----------
    items : (n,) names
    pairs : (p, 2) positions in ``items``
        The nodes.
    edges : (c, 2) positions in ``pairs``
        The closer pair, then the farther.
    weights, margins : (c,)
    cycle_report : CycleReport or None
        Set by :meth:`break_cycles`.

    Examples
    --------
    >>> import poe
    >>> triplets = [("a", "b", "c"), ("a", "c", "d"), ("a", "b", "d")]
    >>> graph = poe.Comparisons.from_triplets(triplets).graph()
    >>> len(graph), len(graph.reduce()), graph.diameter()
    (3, 2, 2.0)
    """

    items: np.ndarray
    pairs: np.ndarray
    edges: np.ndarray
    weights: np.ndarray
    margins: np.ndarray
    _edge_of_row: np.ndarray
    cycle_report: CycleReport | None = None

    @classmethod
    def from_rows(
        cls,
        items: np.ndarray,
        quadruplets: np.ndarray,
        weights: np.ndarray,
        margins: np.ndarray,
        numbering: Callable[[np.ndarray, int], NumberedRows] = number_rows,
    ) -> "ConstraintGraph":
        """Internal. Nearly all its time goes to sorting, which another ``numbering`` can do on a
        GPU.
        """
        voted: slice | np.ndarray = slice(None) if weights.all() else weights > 0
        pairs, edges, edge_of_vote = numbering(quadruplets[voted], len(items))
        least = margins.min(initial=np.inf)
        edge_margins = np.full(len(edges), least, dtype=float)
        if margins.max(initial=0) > least:
            np.maximum.at(edge_margins, edge_of_vote, margins[voted])
        edge_of_row = np.full(len(weights), _NO_VOTE, dtype=np.int32)
        edge_of_row[voted] = edge_of_vote
        edge_weights = np.bincount(edge_of_vote, weights[voted], len(edges))
        return cls(items, pairs, edges, edge_weights, edge_margins, edge_of_row)

    def __len__(self) -> int:
        return len(self.edges)

    def __repr__(self) -> str:
        return (
            f"<ConstraintGraph: {len(self):,} constraints on {len(self.pairs):,} pairs "
            f"of {len(self.items):,} items>"
        )

    @property
    def quadruplets(self) -> np.ndarray:
        """(c, 4) positions in ``items``: the first two are closer than the last two."""
        return self.pairs[self.edges].reshape(-1, 4)

    @property
    def n_rows(self) -> int:
        """Internal. How many rows the original comparisons had."""
        return len(self._edge_of_row)

    @property
    def dropped_rows(self) -> np.ndarray:
        """Positions, in the original comparisons, of the rows that :meth:`break_cycles` dropped."""
        return np.flatnonzero(self._edge_of_row == _DROPPED)

    @property
    def redundant_rows(self) -> np.ndarray:
        """Positions, in the original comparisons, of the rows that :meth:`reduce` found to follow
        from others.
        """
        return np.flatnonzero(self._edge_of_row == _REDUNDANT)

    def is_acyclic(self) -> bool:
        """Whether some embedding meets every constraint."""
        return not len(self._arrays().on_cycles())

    def cyclic_core(self) -> "ConstraintGraph":
        """The part of the graph that lies on cycles. It has no edges if the answers agree."""
        return self._keep(self._mask(self._arrays().on_cycles()), _NO_VOTE)

    def contradictions(self) -> np.ndarray:
        """The questions that were answered both ways.

        Returns
        -------
        (q, 2) array
            For each such question, the positions in ``edges`` of its two answers.

        Examples
        --------
        >>> import poe
        >>> triplets = [("a", "b", "c"), ("a", "c", "b")]
        >>> graph = poe.Comparisons.from_triplets(triplets, weights=[3, 1]).graph()
        >>> graph.contradictions().tolist()
        [[0, 1]]
        """
        opposite = self._arrays().opposites()
        first = np.flatnonzero(opposite > np.arange(len(self)))
        return np.column_stack([first, opposite[first]])

    def cycles(self, count: int = 5, *, direct: bool = True) -> list[list[tuple[Any, Any]]]:
        """Some short cycles, as examples of answers that no map can satisfy together.

        Parameters
        ----------
        count : int
            The most cycles to list.
        direct : bool
            If False, a question that was answered both ways counts only as its majority answered
            it.

        Returns
        -------
        list of cycles, shortest first
            A cycle is a list of pairs of names. Each pair was judged closer than the next, and the
            last pair was judged closer than the first.

        Examples
        --------
        >>> import poe
        >>> triplets = [("a", "b", "c"), ("a", "c", "b")]
        >>> graph = poe.Comparisons.from_triplets(triplets, weights=[3, 1]).graph()
        >>> [sorted(cycle) for cycle in graph.cycles()], graph.cycles(direct=False)
        ([[('a', 'b'), ('a', 'c')]], [])
        """
        usable = np.ones(len(self), dtype=bool)
        both_ways = self.contradictions()
        if not direct:
            usable[both_ways] = self.weights[both_ways] > self.weights[both_ways[:, ::-1]]
        cyclic = np.flatnonzero(usable)[self._arrays().subset(usable).on_cycles()]

        # Search through a few edges only: the contradictions first, and then the heaviest.
        is_contradicted = np.isin(cyclic, both_ways if direct else [])
        promising = np.lexsort([-self.weights[cyclic], ~is_contradicted])[: 100 + 20 * count]
        core = self._arrays().subset(cyclic)
        distinct = {}
        for cycle in shortest_cycles(core, promising, usable[cyclic]):
            distinct[frozenset(cycle.tolist())] = cyclic[cycle[::-1]]
        shortest = sorted(distinct.values(), key=len)[:count]
        return [self._names(self.edges[cycle, 0]) for cycle in shortest]

    def break_cycles(
        self,
        method: Literal["auto", "exact", "random"] = "auto",
        *,
        time_limit: float = 60.0,
        random_state: Any = None,
    ) -> "ConstraintGraph":
        """Drop constraints until no cycle is left.

        Putting any one of them back would close a cycle.

        Parameters
        ----------
        method : {"auto", "exact", "random"}
            ``auto`` is quick and drops few votes. ``exact`` searches for the fewest votes to drop.
            ``random`` adds the constraints in random order, as McFee and Lanckriet (2009) do, so a
            minority answer can win.
        time_limit : float
            The most seconds that ``exact`` may search. ``cycle_report.proved`` says whether it
            finished.
        random_state : int or None

        Returns
        -------
        ConstraintGraph
            An acyclic graph. Its ``cycle_report`` and ``dropped_rows`` say what was dropped.

        Examples
        --------
        >>> import poe
        >>> triplets = [("a", "b", "c"), ("a", "c", "b")]
        >>> graph = poe.Comparisons.from_triplets(triplets, weights=[3, 1]).graph()
        >>> graph.break_cycles().dropped_rows.tolist()
        [1]
        """
        if method not in ("auto", "exact", "random"):
            raise ValueError(f"Cycles are broken by 'auto', 'exact' or 'random', not {method!r}.")
        if not time_limit > 0:
            raise ValueError(
                f"time_limit must be a positive number of seconds, not {time_limit!r}."
            )
        rng = np.random.default_rng(random_state)
        cyclic = self._arrays().on_cycles()
        kept = np.ones(len(self), dtype=bool)
        bound = 0.0
        if len(cyclic):
            core = self._arrays().subset(cyclic)
            weights = self.weights[cyclic]
            if method == "exact":
                kept[cyclic], bound = keep_optimally(core, weights, time_limit, rng)
            elif method == "auto":
                kept[cyclic] = keep_by_votes(core, weights, rng)
            else:
                kept[cyclic] = keep_in_random_order(core, weights, rng)
            bound = max(bound, _minority_votes(core, weights))
        dropped = float(self.weights[~kept].sum())
        proved = bool(dropped <= bound * (1 + 1e-9))
        report = CycleReport(method, dropped, float(bound), proved)
        return replace(self._keep(kept, _DROPPED), cycle_report=report)

    def reduce(self) -> "ConstraintGraph":
        """Remove each constraint that other constraints imply, including its margin.

        The graph must be acyclic.

        Returns
        -------
        ConstraintGraph
            A graph that allows exactly the same maps.
        """
        return self._keep(~redundant_edges(self._arrays(), self.margins), _REDUNDANT)

    def around(self, item: Any, max_pairs: int | None = 60) -> "ConstraintGraph":
        """One item's part of the graph: the constraints that say which others are nearer to it.

        Parameters
        ----------
        item : name
            If no constraint has it in both pairs, as in a study of quadruplets, any that names it
            is taken.
        max_pairs : int or None
            If the part has more pairs than this, only the most compared are kept, so that it can be
            drawn.

        Examples
        --------
        >>> import poe
        >>> triplets = [("a", "b", "c"), ("a", "c", "d"), ("b", "a", "d")]
        >>> graph = poe.Comparisons.from_triplets(triplets).graph()
        >>> graph.around("a")
        <ConstraintGraph: 2 constraints on 3 pairs of 4 items>
        """
        position = self._position_of(item)
        is_count = isinstance(max_pairs, int | np.integer) and max_pairs >= 2
        if max_pairs is not None and not is_count:
            raise ValueError(
                f"max_pairs must be a whole number of at least 2 or None, not {max_pairs!r}."
            )
        has_item = (self.pairs == position).any(axis=1)[self.edges]
        chosen = has_item.all(axis=1)
        if not chosen.any():
            chosen = has_item.any(axis=1)
        if max_pairs is not None:
            chosen[chosen] = among_most_compared(
                self.edges[chosen], self.weights[chosen], max_pairs
            )
        return self._part(chosen)

    def longest_path(self) -> "ConstraintGraph":
        """A chain of constraints whose margins add up to the diameter. The graph must be acyclic.

        Each of its pairs is closer than the next. It is why POE's cap cannot be below the diameter.
        """
        return self._part(self._mask(edges_of_longest_path(self._arrays(), self.margins)))

    def heights(self) -> np.ndarray:
        """For each of ``pairs``, the longest margin-weighted path that starts there."""
        return longest_paths(self._arrays(), self.margins)

    def depths(self) -> np.ndarray:
        """For each of ``pairs``, the longest margin-weighted path that ends there."""
        return longest_paths(self._arrays().reversed(), self.margins)

    def diameter(self) -> float:
        """The largest sum of margins along a path. The graph must be acyclic."""
        return float(self.heights().max(initial=0.0))

    def paper_cap(self) -> float:
        """The bound on squared distances of McFee and Lanckriet (2009). The graph must be acyclic.

        It is (4n + 1)(diameter + 1), where n is the number of items.
        """
        return (4 * len(self.items) + 1) * (self.diameter() + 1)

    def to_networkx(self) -> "networkx.DiGraph":
        """The same graph in networkx.

        Returns
        -------
        networkx.DiGraph
            Its nodes are pairs of names. Each edge has a ``weight`` and a ``margin``.

        Examples
        --------
        >>> import poe
        >>> triplets = [("a", "b", "c"), ("a", "c", "d"), ("a", "b", "d")]
        >>> graph = poe.Comparisons.from_triplets(triplets).graph()
        >>> graph.to_networkx().edges[("a", "b"), ("a", "c")]
        {'weight': 1.0, 'margin': 1.0}
        """
        import networkx

        graph = networkx.DiGraph()
        closer = self._names(self.edges[:, 0])
        farther = self._names(self.edges[:, 1])
        for tail, head, weight, margin in zip(
            closer, farther, self.weights.tolist(), self.margins.tolist()
        ):
            graph.add_edge(tail, head, weight=weight, margin=margin)
        return graph

    def _position_of(self, item: Any) -> int:
        names = [str(name) for name in self.items.tolist()]
        if str(item) not in names:
            similar = get_close_matches(str(item), names, n=1)
            hint = f" Did you mean {similar[0]!r}?" if similar else ""
            raise ValueError(f"{item!r} is not an item of this graph.{hint}")
        return names.index(str(item))

    def _mask(self, edges: np.ndarray | list[int]) -> np.ndarray:
        return np.isin(np.arange(len(self)), edges)

    def _names(self, nodes: np.ndarray) -> list[tuple[Any, Any]]:
        return [(first, second) for first, second in self.items[self.pairs[nodes]].tolist()]

    def _arrays(self) -> Edges:
        return Edges(len(self.pairs), self.edges[:, 0].copy(), self.edges[:, 1].copy())

    def _part(self, chosen: np.ndarray) -> "ConstraintGraph":
        """The edges under a mask, and only their pairs."""
        nodes, edges = np.unique(self.edges[chosen], return_inverse=True)
        # A part does not tell which rows were dropped from the whole, or found redundant in it.
        edge_of_row = self._edge_of_row.clip(_NO_VOTE)
        whole = replace(self, _edge_of_row=edge_of_row, cycle_report=None)
        part = whole._keep(chosen, _NO_VOTE)  # noqa: SLF001
        return replace(part, pairs=self.pairs[nodes], edges=edges.reshape(-1, 2).astype(np.int32))

    def _keep(self, kept: np.ndarray, fate: int) -> "ConstraintGraph":
        """The edges under a mask. The rows of the others are marked with ``fate``."""
        if kept.all():
            return replace(self)
        # The three fates index the end of the table, so they map to themselves.
        number = np.empty(len(kept) + 3, dtype=np.int32)
        number[-3:] = (_REDUNDANT, _DROPPED, _NO_VOTE)
        number[:-3] = np.cumsum(kept, dtype=np.int32) - 1
        number[:-3][~kept] = fate
        return replace(
            self,
            edges=self.edges.compress(kept, axis=0),
            weights=self.weights[kept],
            margins=self.margins[kept],
            _edge_of_row=number[self._edge_of_row],
        )


def _minority_votes(edges: Edges, weights: np.ndarray) -> float:
    """The lighter of each two opposite edges, in total.

    Every way of breaking cycles drops as much.
    """
    opposite = edges.opposites()
    return np.minimum(weights, weights[opposite])[opposite >= 0].sum() / 2
