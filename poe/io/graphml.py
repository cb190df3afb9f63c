"""A constraint graph as GraphML. It is written in batches, as a whole XML tree takes gigabytes."""

import re
from collections.abc import Iterator
from xml.sax.saxutils import escape

import numpy as np

from poe.support.files import PathLike
from poe_graphs import ConstraintGraph

_BATCH = 10_000
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# A parser would turn a bare carriage return into a new line, and a terminal would obey the others.
_BY_NUMBER = re.compile(r"[\r\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_START = """\
<?xml version="1.0" encoding="utf-8"?>
<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
<key id="first" for="node" attr.name="first" attr.type="string"/>
<key id="second" for="node" attr.name="second" attr.type="string"/>
<key id="label" for="node" attr.name="label" attr.type="string"/>
<key id="weight" for="edge" attr.name="weight" attr.type="double"/>
<key id="margin" for="edge" attr.name="margin" attr.type="double"/>
<graph edgedefault="directed">
"""
_END = "</graph>\n</graphml>\n"


def write_graphml(graph: ConstraintGraph, path: PathLike) -> None:
    """The nodes are the pairs that have an edge. They are numbered, and hold their two names."""
    nodes, ends = np.unique(graph.edges, return_inverse=True)
    with open(path, "w", encoding="utf-8", newline="\n") as file:
        file.write(_START)
        file.writelines(_nodes(graph.items, graph.pairs[nodes]))
        file.writelines(_edges(ends.reshape(-1, 2), graph.weights, graph.margins))
        file.write(_END)


def _nodes(items: np.ndarray, pairs: np.ndarray) -> Iterator[str]:
    names = np.array([_as_xml(str(name)) for name in items.tolist()], dtype=object)
    for start in range(0, len(pairs), _BATCH):
        batch = names[pairs[start : start + _BATCH]].tolist()
        for number, (first, second) in enumerate(batch, start):
            yield (
                f'<node id="{number}"><data key="first">{first}</data>'
                f'<data key="second">{second}</data>'
                f'<data key="label">{first}, {second}</data></node>\n'
            )


def _edges(ends: np.ndarray, weights: np.ndarray, margins: np.ndarray) -> Iterator[str]:
    for start in range(0, len(ends), _BATCH):
        batch = [column[start : start + _BATCH].tolist() for column in (ends, weights, margins)]
        for (closer, farther), weight, margin in zip(*batch):
            yield (
                f'<edge source="{closer}" target="{farther}"><data key="weight">{weight}</data>'
                f'<data key="margin">{margin}</data></edge>\n'
            )


def _as_xml(name: str) -> str:
    """A character that XML cannot hold in any form is spelt out, as in ``\\x07``."""
    allowed = _NOT_IN_XML.sub(lambda match: ascii(match[0])[1:-1], name)
    return _BY_NUMBER.sub(lambda match: f"&#{ord(match[0])};", escape(allowed))
