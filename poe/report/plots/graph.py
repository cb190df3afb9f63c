"""A small constraint graph, drawn in layers."""

from typing import Any

import networkx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from poe.report.plots.canvas import ACCENT, FAINT, INK, prepared
from poe.report.plots.names import short_names, shortened
from poe.support.checks import TooLargeError
from poe_graphs import ConstraintGraph

_MOST_PAIRS, _MOST_IN_A_ROW = 60, 6
_ENDS_OF_A_CHAIN = 10  # The pairs that are drawn at each end of a chain that is too long.
_INCHES_FOR_A_ROW = 0.5
_BENDS = np.array([0, *(sign * size for size in np.arange(0.06, 0.55, 0.04) for sign in (1, -1))])
_STYLES = {
    "needed": (INK, "-"),
    "follows from others": (FAINT, "--"),
    "dropped to break a cycle": (ACCENT, "--"),
}


def plot_graph(graph: ConstraintGraph, ax: Axes | None = None) -> Axes:
    """Draw the pairs in layers, the closest at the top. An arrow runs from the closer pair to the farther.

    Constraints that reduction would remove are dashed and grey, and those that close a cycle are red. That is judged
    within this graph, so cleaning a larger one may drop others. A graph and its reduction have the same layers, so the
    two can be drawn side by side. If every pair has one item in common, the title names it and the boxes the others.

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
    is_chain = (
        all(len(np.unique(ends)) == len(graph) == n_pairs - 1 for ends in graph.edges.T)
        and graph.is_acyclic()
    )
    if n_pairs > _MOST_PAIRS and not is_chain:
        raise TooLargeError(
            f"A drawing holds {_MOST_PAIRS} pairs, and this graph has {n_pairs:,}. Draw a part of it, as in "
            f"graph.around({most_compared_item(graph)!r}) or graph.break_cycles().longest_path()."
        )
    if n_pairs > _MOST_PAIRS:
        whole = kept = lean = _ends_of(graph)
    else:
        acyclic = graph.break_cycles(random_state=0)
        whole, kept, lean = (
            graph.to_networkx(),
            acyclic.to_networkx(),
            acyclic.reduce().to_networkx(),
        )
    place = _layout(whole, lean)
    ax = prepared(ax, (8, _height(place)))
    _draw(ax, place, whole, kept, lean)
    if len(lean.edges) < len(whole.edges):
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
    pairs = graph.quadruplets.reshape(-1, 2, 2)
    shared = pairs[:, 0][(pairs[:, 0, :, None] == pairs[:, 1, None, :]).any(axis=2)]
    return graph.items[[np.bincount(shared if len(shared) else pairs.ravel()).argmax()]].tolist()[0]


def cleaning_figure(
    item: Any, part: ConstraintGraph, acyclic: ConstraintGraph, reduced: ConstraintGraph
) -> Figure:
    """An item's part of a graph, before and after the whole graph's cycles were broken, beside a longest path."""
    left = _among(part, acyclic)
    whole, kept, lean = part.to_networkx(), left.to_networkx(), left.reduce().to_networkx()
    place, chain = _layout(whole, kept), _ends_of(reduced.longest_path())
    figure = Figure(
        (18, max(_height(place), _height(_layout(chain, chain))) + 0.8),
        dpi=110,
        layout="constrained",
    )
    before, after, path = figure.subplots(1, 3, width_ratios=[3, 3, 1.2])
    _draw(
        before,
        place,
        whole,
        kept,
        lean,
        f"Around {shortened(item, 40)}, as answered: {len(whole.edges):,} constraints",
    )
    _draw(
        after,
        place,
        lean,
        lean,
        lean,
        f"Without cycles, and reduced within this part: {len(lean.edges):,} constraints",
    )
    _draw(
        path,
        _layout(chain, chain),
        chain,
        chain,
        chain,
        f"A longest path: diameter {reduced.diameter():,.10g}",
    )
    title = "An arrow runs from the closer pair to the farther."
    figure.legend(handles=_key(), loc="outside lower center", ncols=3, frameon=False, title=title)
    return figure


def _key() -> list[Line2D]:
    return [
        Line2D([], [], color=colour, ls=dashes, label=name)
        for name, (colour, dashes) in _STYLES.items()
    ]


def _among(part: ConstraintGraph, graph: ConstraintGraph) -> ConstraintGraph:
    """The part's edges that the graph has too."""
    others = set(
        map(tuple, graph.quadruplets[np.isin(graph.quadruplets, part.pairs).all(axis=1)].tolist())
    )
    is_kept = np.array([tuple(row) in others for row in part.quadruplets.tolist()], dtype=bool)
    return ConstraintGraph.from_rows(
        part.items, part.quadruplets, part.weights * is_kept, part.margins
    )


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
        layer.sort(
            key=lambda node: (
                np.mean([place[parent][0] for parent in acyclic.pred[node]] or [0]),
                str(node),
            )
        )
        n_rows = -(-len(layer) // _MOST_IN_A_ROW)
        place |= {
            node: ((number + 0.5) / len(layer), -row - number % n_rows * 0.5)
            for number, node in enumerate(layer)
        }
        row += (n_rows + 1) / 2
    return place


def _height(place: dict[Any, tuple[float, float]]) -> float:
    return max(1 - _INCHES_FOR_A_ROW * min((y for _, y in place.values()), default=0), 4)


def _draw(
    ax: Axes,
    place: dict[Any, tuple[float, float]],
    whole: Any,
    kept: Any,
    lean: Any,
    title: str = "",
) -> None:
    pairs = [node for node in place if isinstance(node, tuple)]
    shared = set.intersection(*map(set, pairs)) if len(pairs) > 1 else set()
    items = list({name for pair in pairs for name in pair})
    short = dict(zip(items, short_names(items, 20 if shared else 14)))
    labels = {pair: ", ".join(short[name] for name in pair if name not in shared) for pair in pairs}
    box = {"boxstyle": "round", "facecolor": "white", "edgecolor": INK}
    style: dict[str, Any] = {
        "ha": "center",
        "va": "center",
        "size": 8,
        "bbox": box,
        "parse_math": False,
        "zorder": 5,
    }
    texts = {
        node: ax.text(*point, labels.get(node, node), **style) for node, point in place.items()
    }
    needed, implied, dropped = _STYLES.values()
    about = [f"Each box is a pair with {shortened(name, 40)}" for name in shared]
    ax.set_title("\n".join(filter(None, [title, *about])), size=10, parse_math=False)
    ax.set(xlim=(0, 1), ylim=(min((y for _, y in place.values()), default=0) - 0.4, 0.4))
    ax.set_axis_off()
    ax.figure.figure.draw_without_rendering()  # Settle the layout, so that arrows can be led round the boxes.
    boxes = {
        node: text.get_window_extent().padded(ax.figure.dpi / 15).get_points()
        for node, text in texts.items()
    }
    for tail, head in whole.edges:
        colour, dashes = (
            needed
            if lean.has_edge(tail, head)
            else implied
            if kept.has_edge(tail, head)
            else dropped
        )
        arrow = {
            "arrowstyle": "-|>",
            "color": colour,
            "linestyle": dashes,
            "linewidth": 1.0 if colour == INK else 0.6,
            "connectionstyle": f"arc3,rad={_clear_bend(boxes, tail, head, may_be_straight=colour != ACCENT)}",
            "patchA": texts[tail].get_bbox_patch(),
            "patchB": texts[head].get_bbox_patch(),
        }
        ax.annotate(
            "", place[head], place[tail], arrowprops=arrow, zorder=4 if colour == INK else 3
        )


def _clear_bend(boxes: dict[Any, np.ndarray], tail: Any, head: Any, may_be_straight: bool) -> float:
    """The least bend at which an arrow passes behind the fewest boxes, where it would seem to end and start again."""
    start, end = boxes[tail].mean(axis=0), boxes[head].mean(axis=0)
    others = np.array([box for node, box in boxes.items() if node not in (tail, head)]).reshape(
        -1, 2, 2
    )
    bends, along = _BENDS[not may_be_straight :], np.linspace(0, 1, 80)[:, None]
    aside = 2 * along * (1 - along) * (end - start)[::-1] * [1, -1]
    curves = (start + along * (end - start) + bends[:, None, None] * aside)[:, :, None]
    n_crossed = (
        ((curves >= others[:, 0]) & (curves <= others[:, 1])).all(axis=3).any(axis=1).sum(axis=1)
    )
    return float(bends[n_crossed.argmin()])
