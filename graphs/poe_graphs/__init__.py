"""Constraint graphs: pairs of items are the nodes, comparisons are the edges."""

from poe_graphs.compiled import compiled
from poe_graphs.graph import ConstraintGraph, CycleReport
from poe_graphs.numbering import NumberedRows, number_pairs, number_rows
from poe_graphs.taxonomy import count_taxonomy_triplets, taxonomy_triplets

__all__ = [
    "ConstraintGraph",
    "CycleReport",
    "NumberedRows",
    "compiled",
    "count_taxonomy_triplets",
    "number_pairs",
    "number_rows",
    "taxonomy_triplets",
]
