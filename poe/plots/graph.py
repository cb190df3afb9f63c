"""A small constraint graph, drawn in layers."""

from typing import Any

import networkx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from poe.plots.canvas import ACCENT, FAINT, INK, prepared
from poe.plots.names import short_names, shortened
from poe.support.checks import TooLargeError
from poe_graphs import ConstraintGraph

_MOST_PAIRS, _MOST_IN_A_ROW = 60, 6
_ENDS_OF_A_CHAIN = 10  # The pairs that are drawn at each end of a chain that is too long.
_INCHES_FOR_A_ROW = 0.5
_STYLES = {"needed": (INK, "-"), "follows from others": (FAINT, "--"), "dropped to break a cycle": (ACCENT, "--")}


def plot_graph(graph: ConstraintGraph, ax: Axes | None = None) -> Axes:
    """Draw the pairs in layers, the closest at the top. An arrow runs from the closer pair to the farther.

    Constraints that reduction would remove are dashed and grey, and those that close a cycle are red. A graph and its
    reduction have the same layers, so the two can be drawn side by side. If every pair has one item in common, the
    title names that item and the boxes name the others.

    Parameters
    ----------
    graph : ConstraintGraph
        It may have up to 60 pairs, as :meth:`ConstraintGraph.around` gives. Of a longer chain, as from
        :meth:`ConstraintGraph.longest_path`, the two ends are drawn.
    ax : Axes, optional
        Where to draw. By default, a new figure is made.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import poe
    >>> graph = poe.Comparisons.from_triplets([("a", "b", "c"), ("a", "c", "d"), ("a", "b", "d")]).graph()
    >>> ax = poe.plot_graph(graph.around("a"))
    >>> plt.close()
    """
    n_pairs = len(np.unique(graph.edges))
    is_chain = all(len(np.unique(ends)) == len(graph) == n_pairs - 1 for ends in graph.edges.T) and graph.is_acyclic()
    if n_pairs > _MOST_PAIRS and not is_chain:
        raise TooLargeError(
            f"A drawing holds {_MOST_PAIRS} pairs, and this graph has {n_pairs:,}. Draw a part of it, as in "
            f"graph.around({most_compared_item(graph)!r}) or graph.break_cycles().longest_path()."
        )
    if n_pairs > _MOST_PAIRS:
        whole = kept = lean = _ends_of(graph)
    else:
        acyclic = graph.break_cycles(random_state=0)
        whole, kept, lean = graph.to_networkx(), acyclic.to_networkx(), acyclic.reduce().to_networkx()
    place = _layout(whole, lean)
    ax = prepared(ax, (8, _height(place)))
    _draw(ax, place, whole, kept, lean)
    return ax


def most_compared_item(graph: ConstraintGraph) -> Any:
    """The item that is in both pairs of the most constraints or, if none ever is, in either."""
    pairs = graph.quadruplets.reshape(-1, 2, 2)
    shared = pairs[:, 0][(pairs[:, 0, :, None] == pairs[:, 1, None, :]).any(axis=2)]
    return graph.items[[np.bincount(shared if len(shared) else pairs.ravel()).argmax()]].tolist()[0]


def cleaning_figure(part: ConstraintGraph, acyclic: ConstraintGraph, reduced: ConstraintGraph) -> Figure:
    """A part of a graph, before and after the whole graph was cleaned, beside the longest path that is left."""
    whole = part.to_networkx()
    kept, lean = (_among(part, graph) for graph in (acyclic, reduced))
    place, chain = _layout(whole, kept), _ends_of(reduced.longest_path())
    figure = Figure((18, max(_height(place), _height(_layout(chain, chain))) + 0.8), dpi=110, layout="constrained")
    before, after, path = figure.subplots(1, 3, width_ratios=[3, 3, 1.2])
    _draw(before, place, whole, kept, lean, f"As answered: {len(whole.edges):,} constraints")
    _draw(after, place, lean, lean, lean, f"Acyclic and reduced: {len(lean.edges):,} constraints")
    _draw(path, _layout(chain, chain), chain, chain, chain, f"A longest path: diameter {reduced.diameter():,.10g}")
    handles = [Line2D([], [], color=colour, ls=dashes, label=name) for name, (colour, dashes) in _STYLES.items()]
    title = "An arrow runs from the closer pair to the farther. It may follow from others that are not shown."
    figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False, title=title)
    return figure


def _among(part: ConstraintGraph, graph: ConstraintGraph) -> networkx.DiGraph:
    """The part's edges that the graph has too."""
    is_near = np.isin(graph.quadruplets, part.pairs).all(axis=1)
    others = {((i, j), (k, l)) for i, j, k, l in graph.items[graph.quadruplets[is_near]].tolist()}
    return networkx.DiGraph([edge for edge in part.to_networkx().edges if edge in others])


def _ends_of(chain: ConstraintGraph) -> networkx.DiGraph:
    """With one node in place of the middle, if it is long."""
    nodes = list(networkx.topological_sort(chain.to_networkx()))
    if (n_hidden := len(nodes) - 2 * _ENDS_OF_A_CHAIN) > 1:
        nodes[_ENDS_OF_A_CHAIN:-_ENDS_OF_A_CHAIN] = [f"… {n_hidden:,} more pairs …"]
    return networkx.path_graph(nodes, networkx.DiGraph)


def _layout(whole: networkx.DiGraph, acyclic: networkx.DiGraph) -> dict[Any, tuple[float, float]]:
    """Each node's place, in rows of a few nodes. A node is below all its parents in the acyclic graph."""
    acyclic, row = acyclic.copy(), 0.0
    acyclic.add_nodes_from(whole)
    place: dict[Any, tuple[float, float]] = {}
    for layer in networkx.topological_generations(acyclic):
        # Under the middle of its parents, a node has fewer arrows to cross.
        layer.sort(key=lambda node: (np.mean([place[parent][0] for parent in acyclic.pred[node]] or [0]), str(node)))
        n_rows = -(-len(layer) // _MOST_IN_A_ROW)
        place |= {
            node: ((number + 0.5) / len(layer), -row - number % n_rows * 0.5) for number, node in enumerate(layer)
        }
        row += (n_rows + 1) / 2
    return place


def _height(place: dict[Any, tuple[float, float]]) -> float:
    return max(1 - _INCHES_FOR_A_ROW * min((y for _, y in place.values()), default=0), 4)


def _draw(ax: Axes, place: dict[Any, tuple[float, float]], whole: Any, kept: Any, lean: Any, title: str = "") -> None:
    pairs = [node for node in place if isinstance(node, tuple)]
    shared = set.intersection(*map(set, pairs)) if len(pairs) > 1 else set()
    items = list({name for pair in pairs for name in pair})
    short = dict(zip(items, short_names(items, 20 if shared else 14)))
    labels = {pair: ", ".join(short[name] for name in pair if name not in shared) for pair in pairs}
    box = {"boxstyle": "round", "facecolor": "white", "edgecolor": INK}
    style: dict[str, Any] = {"ha": "center", "va": "center", "size": 8, "bbox": box, "parse_math": False, "zorder": 5}
    texts = {node: ax.text(*point, labels.get(node, node), **style) for node, point in place.items()}
    needed, implied, dropped = _STYLES.values()
    for tail, head in whole.edges:
        colour, dashes = needed if lean.has_edge(tail, head) else implied if kept.has_edge(tail, head) else dropped
        is_straight = 0 < place[tail][1] - place[head][1] <= 1.5 and colour != ACCENT  # Others would pass behind boxes.
        arrow = {
            "arrowstyle": "-|>",
            "color": colour,
            "linestyle": dashes,
            "linewidth": 1.0 if colour == INK else 0.6,
            "connectionstyle": f"arc3,rad={0 if is_straight else 0.2}",
            "patchA": texts[tail].get_bbox_patch(),
            "patchB": texts[head].get_bbox_patch(),
        }
        ax.annotate("", place[head], place[tail], arrowprops=arrow, zorder=4 if colour == INK else 3)
    about = [f"Pairs with {shortened(name, 40)}, the closest at the top" for name in shared]
    ax.set_title("\n".join(filter(None, [title, *about])), size=10, parse_math=False)
    ax.set(xlim=(0, 1), ylim=(min((y for _, y in place.values()), default=0) - 0.4, 0.4))
    ax.set_axis_off()
