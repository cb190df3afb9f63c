"""The constraint graph, against networkx and brute force."""

import itertools

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import poe
from benchmarks import studies
from tests.designs import random_answers

seeds = st.integers(0, 10**6)


def longest_path(graph, source, target):
    best = {source: 0}
    for node in nx.topological_sort(graph):
        for child in graph[node] if node in best else ():
            best[child] = max(best.get(child, 0), best[node] + graph[node][child]["margin"])
    return best.get(target, 0)


@given(seeds, st.sampled_from(["auto", "exact", "random"]))
def test_breaking_cycles_leaves_a_maximal_acyclic_graph_and_accounts_for_rows(seed, method):
    answers = random_answers(seed)
    whole, broken = (
        answers.graph().to_networkx(),
        answers.graph().break_cycles(method, random_state=seed),
    )
    kept = broken.to_networkx()
    assert nx.is_directed_acyclic_graph(kept)
    assert broken.is_acyclic()
    assert all(nx.has_path(kept, head, tail) for tail, head in whole.edges - kept.edges)
    assert (
        answers.weights[broken.dropped_rows].sum()
        == broken.cycle_report.dropped
        == whole.size("weight") - kept.size("weight")
    )


@given(seeds)
def test_exact_matches_the_best_of_all_orders(seed):
    graph = random_answers(seed, n_items=4, size=16).graph()
    orders = np.array(list(itertools.permutations(range(len(graph.pairs)))))
    least = ((orders[:, graph.edges[:, 0]] > orders[:, graph.edges[:, 1]]) @ graph.weights).min()
    report = graph.break_cycles("exact").cycle_report
    assert report.dropped == least
    assert report.proved


@given(seeds)
def test_reduction_removes_just_what_another_path_implies(seed):
    acyclic = random_answers(seed, n_items=7, size=80).graph().break_cycles(random_state=0)
    whole, needed = acyclic.to_networkx(), set()
    for tail, head, margin in whole.edges(data="margin"):
        if longest_path(nx.restricted_view(whole, [], [(tail, head)]), tail, head) < margin:
            needed.add((tail, head))
    assert set(acyclic.reduce().to_networkx().edges) == needed
    assert (
        acyclic.reduce().diameter()
        == acyclic.diameter()
        == nx.dag_longest_path_length(whole, weight="margin")
    )


def test_reduction_of_a_graph_that_needs_many_sweeps_matches_networkx():
    graph = poe.datasets.simulate_answers(
        np.random.default_rng(0).random((45, 2)), 5000, random_state=0
    ).graph()
    assert set(graph.reduce().to_networkx().edges) == set(
        nx.transitive_reduction(graph.to_networkx()).edges
    )
    assert len(graph.reduce().redundant_rows) >= len(graph) - len(graph.reduce())
    assert graph.paper_cap() == 181 * (graph.diameter() + 1)


@given(seeds)
def test_cycles_and_the_cyclic_core_are_real(seed):
    graph = random_answers(seed, size=25).graph()
    oracle = graph.to_networkx()
    assert set(graph.cyclic_core().to_networkx().edges) == {
        (tail, head) for tail, head in oracle.edges if nx.has_path(oracle, head, tail)
    }
    assert bool(graph.cycles()) != nx.is_directed_acyclic_graph(oracle)
    assert all(nx.is_path(oracle, [*cycle, cycle[0]]) for cycle in graph.cycles())


def test_the_majority_wins():
    answers = poe.Comparisons.from_triplets([("a", "b", "c"), ("a", "c", "b")], weights=[1, 5])
    assert answers.graph().break_cycles().dropped_rows.tolist() == [0]
    with pytest.raises(ValueError, match="break_cycles"):
        answers.graph().reduce()


def test_exact_says_when_time_ran_out():
    answers = poe.datasets.simulate_answers(
        np.random.default_rng(0).random((40, 2)), 8000, noise=0.3, random_state=0
    )
    broken = answers.graph().break_cycles("exact", time_limit=0.05)
    assert broken.is_acyclic()
    assert not broken.cycle_report.proved
    assert broken.cycle_report.bound < broken.cycle_report.dropped


@pytest.mark.parametrize(
    ("file", "method", "most"),
    [
        ("aset400/answers.csv", "auto", 1175),
        ("materials/train.csv", "auto", 15_900),
        ("exports/music_triplets.mat", "exact", 105),
    ],
)
def test_few_real_answers_are_dropped(data, file, method, most):
    assert (
        studies.read(file).graph().break_cycles(method, random_state=0).cycle_report.dropped <= most
    )
