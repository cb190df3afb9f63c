"""One study, written in other forms."""

import itertools

import numpy as np
import pandas as pd

import poe
from poe import Comparisons


def expanded(answers):
    """Each row written as many times as its count, in a shuffled order."""
    rows = np.random.default_rng(0).permutation(
        answers.quadruplets.repeat(answers.weights.astype(int), axis=0)
    )
    return Comparisons.from_quadruplets(answers.items[rows], items=answers.items)


def counted(answers):
    rows, counts = np.unique(answers.quadruplets, axis=0, return_counts=True)
    return Comparisons.from_quadruplets(answers.items[rows], weights=counts, items=answers.items)


def shown_items(answers):
    """For each question, the set of the pairs that it shows.

    It is the same whatever the side or the answer.
    """
    return [
        frozenset(frozenset(shown[pair].tolist()) for pair in block.pairs)
        for block in answers.questions.blocks
        if not block.undecided
        for shown in block.shown
    ]


def standard_error(values, questions):
    """Of a mean: if every answer is independent, or if those to one question are not, whichever is
    larger.
    """
    residuals = pd.Series(np.asarray(values, dtype=float) - np.mean(values))
    by_question = residuals.groupby(pd.factorize(pd.Series(questions))[0]).sum()
    return max(np.linalg.norm(residuals), np.linalg.norm(by_question)) / len(residuals)


def penalty_matrix(answers, on_pairs, on_items):
    """P as the manual states it, from dense counts of the pairs that each question shows."""
    counts = np.zeros((len(answers.items),) * 2)
    for block, span in answers.questions.spans():
        for first, second in block.pairs:
            np.add.at(
                counts,
                (block.shown[:, first], block.shown[:, second]),
                answers.questions.counts[span],
            )
    counts += counts.T
    load = counts.sum(axis=1)
    springs = counts / np.sqrt(np.outer(load, load))
    laplacian = np.diag(springs.sum(axis=1)) - springs
    return on_pairs * laplacian / laplacian.diagonal().mean() + on_items * np.eye(len(counts))


def random_answers(seed, n_items=6, size=40):
    rng = np.random.default_rng(seed)
    pairs = np.array(list(itertools.combinations(range(n_items), 2)))
    rows = np.array([pairs[rng.choice(len(pairs), 2, replace=False)].ravel() for _ in range(size)])
    return poe.Comparisons.from_quadruplets(
        rows, weights=rng.integers(1, 4, size), margins=rng.choice([0.5, 1, 2, 5], size)
    )
