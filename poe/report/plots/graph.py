"""A small constraint graph, drawn in layers."""

import math
from collections.abc import Hashable
from typing import Any, Literal, NamedTuple

import networkx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text

from poe.report.plots.canvas import ACCENT, FAINT, INK, prepared
from poe.report.plots.names import short_names, shortened
from poe.support.checks import TooLargeError
from poe_graphs import ConstraintGraph

_MOST_PAIRS = 60
_MOST_IN_A_ROW = 6
_ENDS_OF_A_CHAIN = 10  # The pairs that are drawn at each end of a chain that is too long.
_INCHES_FOR_A_ROW = 0.5
# The bends that an arrow tries: ever larger ones, to each side in turn.
_BENDS = np.outer(np.arange(0.06, 0.55, 0.04), [1, -1]).ravel()

# A node is a pair of names, or a text that stands for the middle of a chain.
_Positions = dict[Hashable, tuple[float, float]]


class _ArrowStyle(NamedTuple):
    label: str
    colour: str
    dashes: Literal["-", "--"]
    width: float
    zorder: int
    may_be_straight: bool


_NEEDED = _ArrowStyle("needed", INK, "-", width=1.0, zorder=4, may_be_straight=True)
_IMPLIED = _ArrowStyle(
    "follows from others", FAINT, "--", width=0.6, zorder=3, may_be_straight=True
)
# If it were straight, it could lie on an arrow that runs the other way.
_DROPPED = _ArrowStyle(
    "dropped to break a cycle", ACCENT, "--", width=0.6, zorder=3, may_be_straight=False
)


class _Cleaning(NamedTuple):
    """A graph as it was answered, without its cycles, and then reduced."""

    whole: networkx.DiGraph
    acyclic: networkx.DiGraph
    reduced: networkx.DiGraph

    @classmethod
    def of(cls, whole: ConstraintGraph, acyclic: ConstraintGraph) -> "_Cleaning":
        return cls(whole.to_networkx(), acyclic.to_networkx(), acyclic.reduce().to_networkx())

    @classmethod
    def of_clean(cls, graph: networkx.DiGraph) -> "_Cleaning":
        return cls(whole=graph, acyclic=graph, reduced=graph)

    def style_of(self, tail: Hashable, head: Hashable) -> _ArrowStyle:
        if self.reduced.has_edge(tail, head):
            return _NEEDED
        return _IMPLIED if self.acyclic.has_edge(tail, head) else _DROPPED


def plot_graph(graph: ConstraintGraph, ax: Axes | None = None) -> Axes:
    """Draw the pairs in layers, the closest at the top.

    An arrow runs from the closer pair to the farther. Constraints that reduction would remove are
    dashed and grey, and those that close a cycle are red. That is judged within this graph, so
    cleaning a larger one may drop others. A graph and its reduction have the same layers, so the
    two can be drawn side by side. If every pair has one item in common, the title names it and the
    boxes name the others.

    Parameters
    ----------
    graph : ConstraintGraph
        It may have up to 60 pairs, as :meth:`ConstraintGraph.around` gives. Of a longer chain, as
        from :meth:`ConstraintGraph.longest_path`, the two ends are drawn.
    ax : Axes, optional
        Where to draw. By default, a new figure is made.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import poe
    >>> triplets = [("a", "b", "c"), ("a", "c", "d"), ("a", "b", "d")]
    >>> graph = poe.Comparisons.from_triplets(triplets).graph()
    >>> ax = poe.plot_graph(graph.around("a"))
    >>> plt.close()
    """
    n_pairs = len(np.unique(graph.edges))
    if n_pairs <= _MOST_PAIRS:
        cleaning = _Cleaning.of(graph, graph.break_cycles(random_state=0))
    elif _is_chain(graph, n_pairs):
        cleaning = _Cleaning.of_clean(_ends_of(graph))
    else:
        raise TooLargeError(
            f"A drawing holds {_MOST_PAIRS} pairs, and this graph has {n_pairs:,}. "
            f"Draw a part of it, as in graph.around({most_compared_item(graph)!r}) "
            "or graph.break_cycles().longest_path()."
        )

    positions = _layout(cleaning.whole, cleaning.reduced)
    ax = prepared(ax, (8, _height(positions)))
    _draw(ax, positions, cleaning)
    if len(cleaning.reduced.edges) < len(cleaning.whole.edges):
        ax.legend(
            handles=_key(),
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            ncols=3,
            frameon=False,
            fontsize=8,
        )
    return ax


def most_compared_item(graph: ConstraintGraph) -> Any:
    """The item that is in both pairs of the most constraints or, if none ever is, in either."""
    closer = graph.quadruplets[:, :2]
    farther = graph.quadruplets[:, 2:]
    is_in_both = (closer[:, :, None] == farther[:, None, :]).any(axis=2)
    mentions = closer[is_in_both] if is_in_both.any() else graph.quadruplets.ravel()
    commonest = np.bincount(mentions).argmax()
    [name] = graph.items[[commonest]].tolist()
    return name


def cleaning_figure(
    item: Any, part: ConstraintGraph, acyclic: ConstraintGraph, reduced: ConstraintGraph
) -> Figure:
    """An item's part of a graph, before and after the whole graph's cycles were broken.

    A longest path of the reduced graph stands beside them.
    """
    cleaning = _Cleaning.of(part, _among(part, acyclic))
    positions = _layout(cleaning.whole, cleaning.acyclic)
    chain = _ends_of(reduced.longest_path())
    chain_positions = _layout(chain, chain)

    height = max(_height(positions), _height(chain_positions)) + 0.8
    figure = Figure((18, height), dpi=110, layout="constrained")
    before, after, path = figure.subplots(1, 3, width_ratios=[3, 3, 1.2])

    n_before = len(cleaning.whole.edges)
    title = f"Around {shortened(item, 40)}, as answered: {n_before:,} constraints"
    _draw(before, positions, cleaning, title)

    n_after = len(cleaning.reduced.edges)
    title = f"Without cycles, and reduced within this part: {n_after:,} constraints"
    _draw(after, positions, _Cleaning.of_clean(cleaning.reduced), title)

    title = f"A longest path: diameter {reduced.diameter():,.10g}"
    _draw(path, chain_positions, _Cleaning.of_clean(chain), title)

    title = "An arrow runs from the closer pair to the farther."
    figure.legend(handles=_key(), loc="outside lower center", ncols=3, frameon=False, title=title)
    return figure


def _key() -> list[Line2D]:
    return [
        Line2D([], [], color=style.colour, ls=style.dashes, label=style.label)
        for style in (_NEEDED, _IMPLIED, _DROPPED)
    ]


def _is_chain(graph: ConstraintGraph, n_pairs: int) -> bool:
    tails, heads = graph.edges.T
    never_branches = len(np.unique(tails)) == len(np.unique(heads)) == len(graph)
    return never_branches and len(graph) == n_pairs - 1 and graph.is_acyclic()


def _among(part: ConstraintGraph, graph: ConstraintGraph) -> ConstraintGraph:
    """The part's edges that the graph has too."""
    is_nearby = np.isin(graph.quadruplets, part.pairs).all(axis=1)
    nearby = {tuple(row) for row in graph.quadruplets[is_nearby].tolist()}
    is_kept = np.array([tuple(row) in nearby for row in part.quadruplets.tolist()], dtype=bool)
    weights = part.weights * is_kept
    return ConstraintGraph.from_rows(part.items, part.quadruplets, weights, part.margins)


def _ends_of(chain: ConstraintGraph) -> networkx.DiGraph:
    """With one node in place of the middle, if it is long."""
    nodes = list(networkx.topological_sort(chain.to_networkx()))
    n_hidden = len(nodes) - 2 * _ENDS_OF_A_CHAIN
    if n_hidden > 1:
        nodes[_ENDS_OF_A_CHAIN:-_ENDS_OF_A_CHAIN] = [f"… {n_hidden:,} more pairs …"]
    return networkx.path_graph(nodes, networkx.DiGraph)


def _layout(whole: networkx.DiGraph, acyclic: networkx.DiGraph) -> _Positions:
    """Rows of a few nodes, in which a node is below all its parents in the acyclic graph."""
    acyclic = acyclic.copy()
    acyclic.add_nodes_from(whole)
    positions: _Positions = {}

    def under_parents(node: Hashable) -> tuple[float, str]:
        """Under the middle of its parents, a node has fewer arrows to cross."""
        across = [positions[parent][0] for parent in acyclic.pred[node]]
        middle = float(np.mean(across)) if across else 0.0
        return middle, str(node)

    depth = 0.0
    for layer in networkx.topological_generations(acyclic):
        # A wide layer is staggered over rows that are half as far apart as layers.
        n_rows = math.ceil(len(layer) / _MOST_IN_A_ROW)
        for number, node in enumerate(sorted(layer, key=under_parents)):
            x = (number + 0.5) / len(layer)
            y = -depth - number % n_rows * 0.5
            positions[node] = (x, y)
        depth += (n_rows + 1) / 2
    return positions


def _lowest(positions: _Positions) -> float:
    return min((y for _, y in positions.values()), default=0)


def _height(positions: _Positions) -> float:
    """In inches."""
    return max(1 - _INCHES_FOR_A_ROW * _lowest(positions), 4)


def _draw(ax: Axes, positions: _Positions, cleaning: _Cleaning, title: str = "") -> None:
    pairs = [node for node in positions if isinstance(node, tuple)]
    shared = set.intersection(*map(set, pairs)) if len(pairs) > 1 else set()
    labels = _pair_labels(pairs, shared)
    texts = {}
    for node, (x, y) in positions.items():
        texts[node] = ax.text(
            x,
            y,
            labels.get(node, str(node)),
            ha="center",
            va="center",
            size=8,
            bbox={"boxstyle": "round", "facecolor": "white", "edgecolor": INK},
            parse_math=False,
            zorder=5,
        )

    lines = [title] if title else []
    lines += [f"Each box is a pair with {shortened(name, 40)}" for name in shared]
    ax.set_title("\n".join(lines), size=10, parse_math=False)
    ax.set(xlim=(0, 1), ylim=(_lowest(positions) - 0.4, 0.4))
    ax.set_axis_off()
    _draw_arrows(ax, positions, texts, cleaning)


def _pair_labels(pairs: list[tuple[Any, ...]], shared: set[Any]) -> dict[Hashable, str]:
    """The short names of each pair's items, without those that all the pairs share."""
    items = list({name for pair in pairs for name in pair})
    short = dict(zip(items, short_names(items, 20 if shared else 14)))
    labels: dict[Hashable, str] = {}
    for pair in pairs:
        labels[pair] = ", ".join(short[name] for name in pair if name not in shared)
    return labels


def _draw_arrows(
    ax: Axes, positions: _Positions, texts: dict[Hashable, Text], cleaning: _Cleaning
) -> None:
    # Settle the layout, so that arrows can be led round the boxes.
    ax.figure.figure.draw_without_rendering()
    padding = ax.figure.dpi / 15
    boxes = {
        node: text.get_window_extent().padded(padding).get_points() for node, text in texts.items()
    }
    for tail, head in cleaning.whole.edges:
        style = cleaning.style_of(tail, head)
        bend = _clear_bend(boxes, tail, head, may_be_straight=style.may_be_straight)
        arrow = {
            "arrowstyle": "-|>",
            "color": style.colour,
            "linestyle": style.dashes,
            "linewidth": style.width,
            "connectionstyle": f"arc3,rad={bend}",
            "patchA": texts[tail].get_bbox_patch(),
            "patchB": texts[head].get_bbox_patch(),
        }
        ax.annotate("", positions[head], positions[tail], arrowprops=arrow, zorder=style.zorder)


def _clear_bend(
    boxes: dict[Hashable, np.ndarray], tail: Hashable, head: Hashable, *, may_be_straight: bool
) -> float:
    """The least bend at which an arrow passes behind the fewest boxes.

    Behind a box, it would seem to end and start again.
    """
    bends = np.concatenate([[0], _BENDS]) if may_be_straight else _BENDS
    start = boxes[tail].mean(axis=0)
    end = boxes[head].mean(axis=0)
    along = np.linspace(0, 1, 80)[:, None]
    straight = start + along * (end - start)
    aside = 2 * along * (1 - along) * (end - start)[::-1] * [1, -1]
    curves = straight + bends[:, None, None] * aside

    others = [box for node, box in boxes.items() if node not in (tail, head)]
    lows, highs = np.array(others).reshape(-1, 2, 2).swapaxes(0, 1)
    points = curves[:, :, None]
    is_behind = ((points >= lows) & (points <= highs)).all(axis=3)  # (bends, points, boxes)
    n_crossed = is_behind.any(axis=1).sum(axis=1)
    return float(bends[n_crossed.argmin()])
