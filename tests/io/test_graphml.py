"""GraphML, as networkx reads it."""

import errno
import tracemalloc

import networkx
import numpy as np
import pytest

import poe
from poe.io import graphml
from tests.commands import contents, run


def read_back(graph, path):
    graphml.write_graphml(graph, path)
    written = networkx.read_graphml(path)
    pairs = {node: (own["first"], own["second"]) for node, own in written.nodes(data=True)}
    return networkx.relabel_nodes(written, pairs)


def random_graph(n_items, n_rows):
    rng = np.random.default_rng(0)
    triplets = rng.integers(n_items, size=(n_rows, 3))
    triplets = triplets[np.diff(np.sort(triplets)).all(axis=1)]
    weights, margins = rng.random((2, len(triplets))) + 1e-7
    return poe.Comparisons.from_triplets(
        triplets.astype(str), weights=weights, margins=margins
    ).graph()


def test_it_holds_the_same_graph_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(graphml, "_BATCH", 7)
    graph = random_graph(20, 200).break_cycles().reduce()
    found = read_back(graph, tmp_path / "graph.graphml")
    expected = graph.to_networkx()
    assert found.is_directed()
    assert set(found.nodes) == set(expected.nodes)
    assert dict(found.edges) == dict(expected.edges)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *[(name, name) for name in ["a\rb", "a\r\nb", "a\tb", "\"'", "</data>&amp;]]>", "a\x85😀"]],
        ("a\u202eb", "a\u202eb"),
        ("bell\x07\x00\uffff", r"bell\x07\x00\uffff"),
    ],
)
def test_names_are_kept_unless_xml_cannot_hold_them(tmp_path, name, expected):
    graph = poe.Comparisons.from_triplets([(name, "y", "z")]).graph()
    found = read_back(graph, tmp_path / "graph.graphml")
    assert {item for pair in found for item in pair} == {expected, "y", "z"}
    assert all(own["label"] == ", ".join(pair) for pair, own in found.nodes(data=True))


def test_it_takes_less_memory_than_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(graphml, "_BATCH", 100)
    graph = random_graph(500, 5000)
    tracemalloc.start()
    graphml.write_graphml(graph, tmp_path / "graph.graphml")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < (tmp_path / "graph.graphml").stat().st_size / 2


def test_a_write_that_fails_halfway_leaves_the_earlier_output(tmp_path, monkeypatch):
    def fill_the_disk(*_):
        raise OSError(errno.ENOSPC, "")

    (tmp_path / "answers.csv").write_text("anchor,closer,farther\na,b,c\na,c,d\n")
    run("graph", tmp_path / "answers.csv", "-o", tmp_path / "out")
    earlier = contents(tmp_path / "out")
    (tmp_path / "answers.csv").write_text("anchor,closer,farther\na,c,b\na,c,d\n")
    monkeypatch.setattr(graphml, "_edges", fill_the_disk)
    result = run("graph", tmp_path / "answers.csv", "-o", tmp_path / "out", status=2)
    assert "the disk is full" in result.stderr
    assert contents(tmp_path / "out") == earlier
    assert {path.name for path in (tmp_path / "out").iterdir()} == set(earlier)
