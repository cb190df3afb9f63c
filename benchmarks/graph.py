"""The constraint graph, and POE's closed form."""

import networkx as nx
import numpy as np
from scipy.spatial import KDTree

import poe
from benchmarks import studies
from benchmarks.harness import Measurement, isolated, seconds_of, targets, timed
from poe.answers.coverage import compact


def pipeline(answers):
    return answers.graph().break_cycles(random_state=0).reduce().diameter()


def in_networkx(answers):
    """The paper's method: add the answers in random order, skipping each that closes a cycle."""
    rows = answers.quadruplets.repeat(answers.weights.astype(int), axis=0)
    graph = nx.DiGraph()
    refused = set()
    for i, j, k, l in np.random.default_rng(0).permutation(rows).tolist():
        edge = closer, farther = (min(i, j), max(i, j)), (min(k, l), max(k, l))
        if not graph.has_edge(*edge) and edge not in refused:
            if closer in graph and farther in graph and nx.has_path(graph, farther, closer):
                refused.add(edge)
            else:
                graph.add_edge(*edge)
    return nx.dag_longest_path_length(nx.transitive_reduction(graph))


def at_scale(n_items, local):
    """Thirty noisy answers for each item.

    Random ones share few pairs; those among near neighbours tangle.
    """
    rng = np.random.default_rng(0)
    points = rng.random((n_items, 2))
    pipeline(poe.datasets.simulate_answers(points[:20], 2000, noise=0.1, random_state=0))
    if local:
        distances, near = KDTree(points).query(points, 11)
        anchor = np.arange(n_items).repeat(30)
        first, second = np.argsort(rng.random((30 * n_items, 10)), axis=1)[:, :2].T + 1
        slips = rng.random(len(anchor)) < 0.1
        right = (distances[anchor, first] < distances[anchor, second]) ^ slips
        closer = near[anchor, np.where(right, first, second)]
        farther = near[anchor, np.where(right, second, first)]
        answers = poe.Comparisons.from_triplets(np.column_stack([anchor, closer, farther]))
    else:
        answers = poe.datasets.simulate_answers(points, 30 * n_items, noise=0.05, random_state=0)
    return seconds_of(pipeline, answers, repeats=5)


def answers_dropped():
    for file, method, most in [
        ("aset400/answers.csv", "auto", 1175),
        ("materials/train.csv", "auto", 15_900),
        ("exports/music_triplets.mat", "exact", 105),
    ]:
        whole = studies.read(file).graph()
        ours = whole.break_cycles(method, random_state=0).cycle_report
        papers = whole.break_cycles("random", random_state=0).cycle_report
        proof = ", proved least" if ours.proved else ""
        yield Measurement(
            f"Answers dropped by `{method}`, {file}",
            f"{ours.dropped:,.0f}{proof} (the paper's method: {papers.dropped:,.0f})",
            f"at most {most:,}",
            is_met=ours.dropped <= most,
        )


def against_networkx():
    materials = studies.read("materials/train.csv")
    ours = seconds_of(pipeline, materials, repeats=5)
    theirs = seconds_of(in_networkx, materials)
    return Measurement(
        "Cycles, reduction and diameter, materials",
        f"{ours:.2f} s; networkx {theirs:.0f} s: {theirs / ours:.0f}×",
        "20×",
        is_met=theirs > 20 * ours,
    )


def growth(local):
    tenth, _ = isolated(at_scale, 10_000, local)
    whole, memory = isolated(at_scale, 100_000, local)
    design = "near-neighbour" if local else "random"
    return Measurement(
        f"Cycles, reduction and diameter, 100,000 items and 3 million {design} triplets",
        f"{whole:.1f} s, which is {whole / tenth:.1f}× the time at a tenth of the size; "
        f"{memory:.2f} GB",
        "near 10× (under 13×); under 2 GB",
        is_met=memory < 2 and whole < 13 * tenth,
    )


def graph():
    return targets(
        [*answers_dropped(), against_networkx(), growth(local=False), growth(local=True)]
    )


def large_poe():
    train = studies.unit_square(10_000).train
    poe.POE(2).fit(compact(train[:2000]))
    return seconds_of(poe.POE(10).fit, train)


def closed_form():
    lean = poe.datasets.simulate_objects().answers.graph().break_cycles(random_state=0).reduce()
    answers = poe.Comparisons.from_quadruplets(lean.quadruplets)
    ours, our_time = timed(poe.POE().fit, answers, repeats=9)
    theirs, their_time = timed(poe.POE(solver="clarabel").fit, answers, repeats=3)
    difference = abs(np.sum(ours.embedding_**2) / theirs.solve_report_.objective - 1)
    seconds, memory = isolated(large_poe)
    speed = Measurement(
        f"55 items, {len(lean):,} reduced constraints",
        f"{1000 * our_time:.1f} ms; Clarabel {their_time:.1f} s: {their_time / our_time:,.0f}×",
        "100×",
        is_met=their_time > 100 * our_time,
    )
    exactness = Measurement(
        "Its objective against Clarabel's",
        f"differs by {difference:.0e}; {ours.margins_met_:.0%} of margins met",
        "1e-7; all",
        is_met=difference < 1e-7 and ours.margins_met_ == 1,
    )
    scale = Measurement(
        "10,000 items, 10 components",
        f"{seconds:.1f} s, {memory:.2f} GB",
        "under 1 GB",
        is_met=memory < 1,
    )
    return targets([speed, exactness, scale])
