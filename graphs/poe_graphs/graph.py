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

_NO_VOTE, _DROPPED, _REDUNDANT = -1, -2, -3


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
    >>> graph = poe.Comparisons.from_triplets([("a", "b", "c"), ("a", "c", "b")], weights=[3, 1]).graph()
    >>> graph.break_cycles().cycle_report
    CycleReport(method='auto', dropped=1.0, bound=1.0, proved=True)
    """

    method: str
    dropped: float
    bound: float
    proved: bool


@dataclass(frozen=True, eq=False, repr=False)
class ConstraintGraph:
    """Comparisons as a graph. An edge u -> v with margin e asks for d(u) + e <= d(v), in squared distances.

    Get one from ``Comparisons.graph()``. Repeats of an answer are one edge, with their weights added and the largest
    of their margins. Methods return new graphs, and ``len`` counts the edges.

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
    >>> graph = poe.Comparisons.from_triplets([("a", "b", "c"), ("a", "c", "d"), ("a", "b", "d")]).graph()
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
        """Internal. Nearly all its time goes to sorting, which another ``numbering`` can do on a GPU."""
        voted: Any = slice(None) if weights.all() else weights > 0
        pairs, edges, edge = numbering(quadruplets[voted], len(items))
        least = margins.min(initial=np.inf)
        largest = np.full(len(edges), least, dtype=float)
        if margins.max(initial=0) > least:
            np.maximum.at(largest, edge, margins[voted])
        edge_of_row = np.full(len(weights), _NO_VOTE, dtype=np.int32)
        edge_of_row[voted] = edge
        return cls(
            items, pairs, edges, np.bincount(edge, weights[voted], len(edges)), largest, edge_of_row
        )

    def __len__(self) -> int:
        return len(self.edges)

    def __repr__(self) -> str:
        return f"<ConstraintGraph: {len(self):,} constraints on {len(self.pairs):,} pairs of {len(self.items):,} items>"

    @property
    def quadruplets(self) -> np.ndarray:
        """(c, 4) positions in ``items``: the first two are closer than the last two."""
        return self.pairs[self.edges].reshape(-1, 4)

    @property
    def n_rows(self) -> int:
        """Internal. Of the original comparisons."""
        return len(self._edge_of_row)

    @property
    def dropped_rows(self) -> np.ndarray:
        """Positions, in the original comparisons, of the rows that :meth:`break_cycles` dropped."""
        return np.flatnonzero(self._edge_of_row == _DROPPED)

    @property
    def redundant_rows(self) -> np.ndarray:
        """Positions, in the original comparisons, of the rows that :meth:`reduce` found to follow from others."""
        return np.flatnonzero(self._edge_of_row == _REDUNDANT)

    def is_acyclic(self) -> bool:
        """Whether some embedding meets every constraint."""
        return not len(self._arrays().on_cycles())

    def cyclic_core(self) -> "ConstraintGraph":
        """The part of the graph that lies on cycles.

        Returns
        -------
        ConstraintGraph
            It has no edges if the answers are consistent.

        Examples
        --------
        >>> import poe
        >>> graph = poe.Comparisons.from_triplets([("a", "b", "c"), ("a", "c", "b"), ("a", "c", "d")]).graph()
        >>> len(graph), len(graph.cyclic_core())
        (3, 2)
        """
        return self._keep(np.isin(np.arange(len(self)), self._arrays().on_cycles()), _NO_VOTE)

    def contradictions(self) -> np.ndarray:
        """The questions that were answered both ways.

        Returns
        -------
        (q, 2) array
            For each such question, the positions in ``edges`` of its two answers.

        Examples
        --------
        >>> import poe
        >>> graph = poe.Comparisons.from_triplets([("a", "b", "c"), ("a", "c", "b")], weights=[3, 1]).graph()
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
            If False, a question that was answered both ways counts only as its majority answered it.

        Returns
        -------
        list of cycles, shortest first
            A cycle is a list of pairs of names. Each pair was judged closer than the next, and the last pair was judged
            closer than the first.

        Examples
        --------
        >>> import poe
        >>> graph = poe.Comparisons.from_triplets([("a", "b", "c"), ("a", "c", "b")], weights=[3, 1]).graph()
        >>> [sorted(cycle) for cycle in graph.cycles()], graph.cycles(direct=False)
        ([[('a', 'b'), ('a', 'c')]], [])
        """
        usable = np.ones(len(self), dtype=bool)
        both = self.contradictions()
        if not direct:
            usable[both] = self.weights[both] > self.weights[both[:, ::-1]]
        cyclic = np.flatnonzero(usable)[self._arrays().subset(usable).on_cycles()]
        promise = np.lexsort([-self.weights[cyclic], ~np.isin(cyclic, both if direct else [])])
        found = shortest_cycles(
            self._arrays().subset(cyclic), promise[: 100 + 20 * count], usable[cyclic]
        )
        distinct = {frozenset(cycle.tolist()): cyclic[cycle[::-1]] for cycle in found}
        return [
            self._names(self.edges[cycle, 0])
            for cycle in sorted(distinct.values(), key=len)[:count]
        ]

    def break_cycles(
        self,
        method: Literal["auto", "exact", "random"] = "auto",
        *,
        time_limit: float = 60.0,
        random_state: Any = None,
    ) -> "ConstraintGraph":
        """Drop constraints until no cycle is left. Putting any one of them back would close a cycle.

        Parameters
        ----------
        method : {"auto", "exact", "random"}
            ``auto`` is quick and drops few votes. ``exact`` searches for the fewest votes to drop. ``random`` adds the
            constraints in random order, as McFee and Lanckriet (2009) do, so a minority answer can win.
        time_limit : float
            The most seconds that ``exact`` may search. ``cycle_report.proved`` says whether it finished.
        random_state : int or None

        Returns
        -------
        ConstraintGraph
            An acyclic graph. Its ``cycle_report`` and ``dropped_rows`` say what was dropped.

        Examples
        --------
        >>> import poe
        >>> graph = poe.Comparisons.from_triplets([("a", "b", "c"), ("a", "c", "b")], weights=[3, 1]).graph()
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
        kept, bound = np.ones(len(self), dtype=bool), 0.0
        if len(cyclic):
            core, weights = self._arrays().subset(cyclic), self.weights[cyclic]
            if method == "exact":
                kept[cyclic], bound = keep_optimally(core, weights, time_limit, rng)
            else:
                kept[cyclic] = (keep_by_votes if method == "auto" else keep_in_random_order)(
                    core, weights, rng
                )
            opposite = core.opposites()
            bound = max(bound, np.minimum(weights, weights[opposite])[opposite >= 0].sum() / 2)
        dropped = float(self.weights[~kept].sum())
        report = CycleReport(
            method, dropped, float(bound), proved=bool(dropped <= bound * (1 + 1e-9))
        )
        return replace(self._keep(kept, _DROPPED), cycle_report=report)

    def reduce(self) -> "ConstraintGraph":
        """Remove each constraint that other constraints imply, including its margin. The graph must be acyclic.

        Returns
        -------
        ConstraintGraph
            A graph that allows exactly the same maps.

        Examples
        --------
        >>> import poe
        >>> graph = poe.Comparisons.from_triplets([("a", "b", "c"), ("a", "c", "d"), ("a", "b", "d")]).graph()
        >>> len(graph), len(graph.reduce())
        (3, 2)
        """
        return self._keep(~redundant_edges(self._arrays(), self.margins), _REDUNDANT)

    def around(self, item: Any, max_pairs: int | None = 60) -> "ConstraintGraph":
        """One item's part of the graph: the constraints that say which others are nearer to it.

        Parameters
        ----------
        item : name
            If no constraint has it in both pairs, as in a study of quadruplets, any that names it is taken.
        max_pairs : int or None
            If the part has more pairs than this, only the most compared are kept, so that it can be drawn.

        Returns
        -------
        ConstraintGraph

        Examples
        --------
        >>> import poe
        >>> graph = poe.Comparisons.from_triplets([("a", "b", "c"), ("a", "c", "d"), ("b", "a", "d")]).graph()
        >>> graph.around("a")
        <ConstraintGraph: 2 constraints on 3 pairs of 4 items>
        """
        names = [str(name) for name in self.items.tolist()]
        if str(item) not in names:
            similar = "".join(
                f" Did you mean {name!r}?" for name in get_close_matches(str(item), names, 1)
            )
            raise ValueError(f"{item!r} is not an item of this graph.{similar}")
        if max_pairs is not None and not (
            isinstance(max_pairs, int | np.integer) and max_pairs >= 2
        ):
            raise ValueError(
                f"max_pairs must be a whole number of at least 2 or None, not {max_pairs!r}."
            )
        has_item = (self.pairs == names.index(str(item))).any(axis=1)[self.edges]
        chosen = has_item.all(axis=1) if has_item.all(axis=1).any() else has_item.any(axis=1)
        if max_pairs is not None:
            chosen[chosen] = among_most_compared(
                self.edges[chosen], self.weights[chosen], max_pairs
            )
        return self._part(chosen)

    def longest_path(self) -> "ConstraintGraph":
        """A chain of constraints whose margins add up to the diameter. The graph must be acyclic.

        Returns
        -------
        ConstraintGraph
            Each of its pairs is closer than the next. It is why POE's cap cannot be below the diameter.

        Examples
        --------
        >>> import poe
        >>> graph = poe.Comparisons.from_triplets([("a", "b", "c"), ("a", "c", "d"), ("a", "b", "d")]).graph()
        >>> len(graph.longest_path()), graph.longest_path().diameter()
        (2, 2.0)
        """
        return self._part(
            np.isin(np.arange(len(self)), edges_of_longest_path(self._arrays(), self.margins))
        )

    def heights(self) -> np.ndarray:
        """For each of ``pairs``, the longest margin-weighted path that starts there."""
        return longest_paths(self._arrays(), self.margins)

    def depths(self) -> np.ndarray:
        """For each of ``pairs``, the longest margin-weighted path that ends there."""
        return longest_paths(self._arrays().reversed(), self.margins)

    def diameter(self) -> float:
        """The length of the longest path. The graph must be acyclic.

        Returns
        -------
        float
            The largest sum of margins along a path.

        Examples
        --------
        >>> import poe
        >>> graph = poe.Comparisons.from_triplets([("a", "b", "c"), ("a", "c", "d"), ("a", "b", "d")]).graph()
        >>> graph.diameter()
        2.0
        """
        return float(self.heights().max(initial=0.0))

    def paper_cap(self) -> float:
        """The bound on squared distances of McFee and Lanckriet (2009). The graph must be acyclic.

        Returns
        -------
        float
            (4n + 1)(diameter + 1), where n is the number of items.

        Examples
        --------
        >>> import poe
        >>> graph = poe.Comparisons.from_triplets([("a", "b", "c"), ("a", "c", "d"), ("a", "b", "d")]).graph()
        >>> graph.paper_cap()
        51.0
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
        >>> graph = poe.Comparisons.from_triplets([("a", "b", "c"), ("a", "c", "d"), ("a", "b", "d")]).graph()
        >>> graph.to_networkx().edges[("a", "b"), ("a", "c")]
        {'weight': 1.0, 'margin': 1.0}
        """
        import networkx

        graph = networkx.DiGraph()
        closer, farther = (self._names(nodes) for nodes in self.edges.T)
        for tail, head, weight, margin in zip(
            closer, farther, self.weights.tolist(), self.margins.tolist()
        ):
            graph.add_edge(tail, head, weight=weight, margin=margin)
        return graph

    def _names(self, nodes: np.ndarray) -> list[tuple[Any, Any]]:
        return [(first, second) for first, second in self.items[self.pairs[nodes]].tolist()]

    def _arrays(self) -> Edges:
        return Edges(len(self.pairs), self.edges[:, 0].copy(), self.edges[:, 1].copy())

    def _part(self, chosen: np.ndarray) -> "ConstraintGraph":
        """The edges under a mask, and only their pairs."""
        nodes, edges = np.unique(self.edges[chosen], return_inverse=True)
        part = replace(
            self, _edge_of_row=self._edge_of_row.clip(_NO_VOTE), cycle_report=None
        )._keep(chosen, _NO_VOTE)
        return replace(part, pairs=self.pairs[nodes], edges=edges.reshape(-1, 2).astype(np.int32))

    def _keep(self, kept: np.ndarray, fate: int) -> "ConstraintGraph":
        if kept.all():
            return replace(self)
        # The three fates index the end of the table, so they map to themselves.
        number = np.empty(len(kept) + 3, dtype=np.int32)
        number[:-3], number[-3:] = (
            np.cumsum(kept, dtype=np.int32) - 1,
            (_REDUNDANT, _DROPPED, _NO_VOTE),
        )
        number[:-3][~kept] = fate
        return replace(
            self,
            edges=self.edges.compress(kept, axis=0),
            weights=self.weights[kept],
            margins=self.margins[kept],
            _edge_of_row=number[self._edge_of_row],
        )
