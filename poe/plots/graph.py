"""A small constraint graph, drawn in layers."""

from typing import Any

import networkx
import numpy as np
from matplotlib.axes import Axes

from poe.plots.canvas import FAINT, INK, prepared
from poe.plots.names import short_names
from poe.support.checks import TooLargeError
from poe_graphs import ConstraintGraph

_MOST_PAIRS = 60


def plot_graph(graph: ConstraintGraph, ax: Axes | None = None) -> Axes:
    """Draw the pairs in layers, the closest at the top. An arrow runs from the closer pair to the farther.

    Constraints that reduction would remove are dashed and grey, and those that close a cycle are red. A graph and its
    reduction have the same layers, so the two can be drawn side by side.

    Parameters
    ----------
    graph : ConstraintGraph
        It may have up to 60 pairs.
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
    >>> ax = poe.plot_graph(graph)
    >>> plt.close()
    """
    if len(graph.pairs) > _MOST_PAIRS:
        raise TooLargeError(
            f"A drawing holds {_MOST_PAIRS} pairs, and this graph has {len(graph.pairs):,}. Draw a few rows, "
            "as in answers[:20].graph()."
        )
    ax = prepared(ax, (7, 5))
    acyclic = graph.break_cycles(random_state=0)
    whole, kept, lean = graph.to_networkx(), acyclic.to_networkx(), acyclic.reduce().to_networkx()
    lean.add_nodes_from(whole)
    place: dict[tuple, tuple[float, float]] = {}
    for depth, layer in enumerate(networkx.topological_generations(lean)):
        # Under the middle of its parents, a node has fewer arrows to cross.
        layer.sort(key=lambda node: (np.mean([place[parent][0] for parent in lean.pred[node]] or [0]), str(node)))
        place |= {node: ((number + 1) / (len(layer) + 1), -depth) for number, node in enumerate(layer)}
    items = list({name for node in place for name in node})
    short = dict(zip(items, short_names(items, 12)))
    box = {"boxstyle": "round", "facecolor": "white", "edgecolor": INK}
    style: dict[str, Any] = {"ha": "center", "va": "center", "size": 8, "bbox": box, "parse_math": False}
    texts = {node: ax.text(*point, ", ".join(short[name] for name in node), **style) for node, point in place.items()}
    for tail, head in whole.edges:
        needed = lean.has_edge(tail, head)
        arrow = {
            "arrowstyle": "-|>",
            "color": INK if needed else FAINT if kept.has_edge(tail, head) else "#c0392b",
            "linestyle": "-" if needed else "--",
            "connectionstyle": f"arc3,rad={0 if place[tail][1] - place[head][1] == 1 else 0.3}",
            "patchA": texts[tail].get_bbox_patch(),
            "patchB": texts[head].get_bbox_patch(),
        }
        ax.annotate("", place[head], place[tail], arrowprops=arrow, zorder=4)
    ax.set(xlim=(0, 1), ylim=(min((y for _, y in place.values()), default=0) - 0.4, 0.4))
    ax.set_axis_off()
    return ax
