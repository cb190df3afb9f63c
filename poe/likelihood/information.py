"""What the answers say about the coordinates near a map: the information F = J' W J.

J holds the gradients of the pairs' squared distances, and W each question's curvature in them. For a triplet that is
p (1 - p) times the outer product of the slopes of its logit. Any likelihood will do, as W comes from its own slopes.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from poe.answers.questions import Block, pick
from poe.compute import packing
from poe.compute.choosing import pairs_among
from poe.compute.pairs import Pairs
from poe.likelihood.losses.base import Lapse, Likelihood
from poe.likelihood.objective import Objective
from poe.likelihood.observers import Raters
from poe_graphs import compiled

_BATCH = 100_000  # Entries of W at a time.
_STEP = 1e-3  # In a score, for finite differences.
_ENOUGH_FOR_LAPSE = 50_000  # Questions.
_LEAST_KEPT = 0.05  # Of the information, whatever the lapse.


class Derivatives(NamedTuple):
    """Some questions of one block. Slopes and curvatures are in their squared distances, and include their counts."""

    block: Block
    raters: Raters
    span: slice  # Where they stand among all the questions.
    slopes: np.ndarray  # (pairs, questions)
    curvatures: np.ndarray  # (pairs, pairs, questions)


class Information:
    """F for the questions of an objective, at some points. It is never formed unless :meth:`matrix` is called."""

    def __init__(self, objective: Objective, points: np.ndarray) -> None:
        self.points, self.observer = points.astype(np.float32), objective.observer
        self.questions, self.packed = (
            objective.observations.questions,
            self.observer.pack(self.points),
        )
        self.parts = list(self._parts(objective))

    def times(self, shift: np.ndarray) -> np.ndarray:
        """F times an (n, dimension) shift of the points."""
        # Squared distances are quadratic, so a central difference is exact. A long step keeps its digits.
        step = float(np.linalg.norm(self.points) / (np.linalg.norm(shift) + 1e-30)) or 1.0
        ahead, behind = (
            self.observer.pack(self.points + np.float32(sign * step) * shift) for sign in (1, -1)
        )
        pulls = []
        for block, raters, _, _, curvatures in self.parts:
            pairs = self._pairs_of(block)
            change = self.observer.squared_distances(ahead, pairs, raters)
            change -= self.observer.squared_distances(behind, pairs, raters)
            pulls.append(np.einsum("abq,bq->aq", curvatures, change))
        return self._gradient(pulls) / np.float32(2 * step)

    def noise(self, rng: np.random.Generator) -> np.ndarray:
        """A draw from N(0, F): the gradient that chance alone gives."""
        return self._gradient(
            [
                np.einsum("rpq,rq->pq", root, rng.standard_normal(root.shape[::2], np.float32))
                for root in self._roots
            ]
        )

    def gradient(self, factors: np.ndarray) -> np.ndarray:
        """The sum of the questions' gradients, each times its factor."""
        return self._gradient(
            [part.slopes * factors[part.span].astype(np.float32) for part in self.parts]
        )

    @cached_property
    def blocks(self) -> np.ndarray:
        """(n, dimension, dimension): what the answers say about each item if all the others are known."""
        return self._summed(1)[:, :, 0]

    def matrix(self) -> np.ndarray:
        """F itself, with the axes of an item side by side."""
        return self._summed(len(self.points)).reshape(self.points.size, -1)

    def _summed(self, n_columns: int) -> np.ndarray:
        n_items, dimension = self.points.shape
        total = np.zeros((n_items, n_columns, dimension, dimension))
        for block, raters, _, _, curvatures in self.parts:
            ends = np.ascontiguousarray(block.shown[:, block.pairs], dtype=np.int32)
            _add_outer_products(
                ends, self.observer.gradients(self.points, ends, raters), curvatures, total
            )
        return total.transpose(0, 2, 1, 3)

    def _gradient(self, slopes: list[np.ndarray]) -> np.ndarray:
        total = packing.zeros_like(self.packed)
        for (block, raters, *_), own in zip(self.parts, slopes):
            self.observer.add_gradient(
                self.packed, self._pairs_of(block), np.ascontiguousarray(own), total, raters
            )
        return total[: len(self.points), : self.points.shape[1]]

    def _pairs_of(self, block: Block) -> Pairs:
        return pairs_among(self.points, block.shown, block.pairs)

    @cached_property
    def _roots(self) -> list[np.ndarray]:
        return [roots_of(part.curvatures) for part in self.parts]

    def _parts(self, objective: Objective) -> Iterator[Derivatives]:
        parameters = objective.fitted_parameters(self.points)

        def scored(block: Block, raters: Raters) -> tuple[np.ndarray, np.ndarray]:
            squares = self.observer.squared_distances(self.packed, self._pairs_of(block), raters)
            return objective.noise_law.scores(squares.astype(float))

        for (whole, counts, everyone), (_, span) in zip(
            objective.observations.blocks, self.questions.spans()
        ):
            likelihood, own = objective.likelihoods[whole.kind]
            sample = slice(None, None, len(whole) * len(whole.pairs) // (2 * _ENOUGH_FOR_LAPSE) + 1)
            some, raters = whole[sample], pick(everyone, sample)
            lapses = objective.lapses(raters)
            kept = _share_kept(
                likelihood, some, scored(some, raters)[0], counts[sample], lapses, parameters[own]
            )
            # What is kept is shared among the raters as the square of the chance that they do not guess.
            kept /= np.mean((1 - lapses) ** 2)
            size = max(_BATCH // len(whole.pairs) ** 2, 1)
            for start in range(0, len(whole), size):
                batch = slice(start, start + size)
                block, weights, raters = (
                    whole[batch],
                    counts[batch] / np.float64(self.questions.unit),
                    pick(everyone, batch),
                )
                (scores, by_squares), lapses = scored(block, raters), objective.lapses(raters)
                slopes = (
                    likelihood(block, scores, weights, lapses, parameters[own]).slopes * by_squares
                )
                curvatures = curvatures_of(likelihood, block, scores, 0.0, parameters[own])
                curvatures *= kept * (1 - lapses) ** 2 * weights * by_squares * by_squares[:, None]
                place = slice(span.start + start, span.start + start + len(block))
                yield Derivatives(
                    block, raters, place, slopes.astype(np.float32), curvatures.astype(np.float32)
                )


def curvatures_of(
    likelihood: Likelihood, block: Block, scores: np.ndarray, lapse: Lapse, parameters: np.ndarray
) -> np.ndarray:
    """(pairs, pairs, questions): each loss's second derivatives in its scores. With no lapse, none is negative."""
    ones, steps = np.ones(len(block)), _STEP * np.eye(len(scores))[:, :, None]
    # No answer is quite impossible, so that one which the map flatly contradicts has a finite loss.
    slopes = [
        likelihood(block, each, ones, lapse + 1e-9, parameters).slopes
        for each in (scores, *(scores + steps))
    ]
    changes = (np.array(slopes[1:]) - slopes[0]) / _STEP
    both_ways = (changes + changes.transpose(1, 0, 2)) / 2
    return both_ways if np.any(lapse) else both_ways * (np.einsum("ppq->q", both_ways) > 0)


def roots_of(curvatures: np.ndarray) -> np.ndarray:
    """(rank, pairs, questions) vectors whose outer products add up to the curvatures, by Cholesky's method."""
    left = curvatures.copy()
    roots: list[np.ndarray] = []
    negligible = 2e-3 * np.einsum("ppq->pq", curvatures) + 1e-20
    for pair in range(len(curvatures)):
        if (clear := left[pair, pair] > negligible[pair]).any() or not roots:
            roots.append(left[pair] * clear / np.sqrt(np.where(clear, left[pair, pair], 1)))
            left -= roots[-1] * roots[-1][:, None]
    return np.array(roots)


def _share_kept(
    likelihood: Likelihood,
    block: Block,
    scores: np.ndarray,
    counts: np.ndarray,
    lapse: Lapse,
    parameters: np.ndarray,
) -> float:
    """How much of the information is left when some answers are guesses."""
    with_lapse, without = (
        np.einsum("ppq,q->", curvatures_of(likelihood, block, scores, each, parameters), counts)
        for each in (lapse, 0)
    )
    return float(np.clip(with_lapse / (without + 1e-30), _LEAST_KEPT, 1))


@compiled()
def _add_outer_products(
    ends: np.ndarray, gradients: np.ndarray, curvatures: np.ndarray, total: np.ndarray
) -> None:
    """``total`` is (n, n, dimension, dimension), or (n, 1, dimension, dimension) for the diagonal blocks alone."""
    n_pairs, dimension = gradients.shape[1:]
    is_whole = total.shape[1] > 1
    for question in range(len(ends)):
        for first in range(2 * n_pairs):
            for second in range(2 * n_pairs):
                i, j = (
                    ends[question, first // 2, first % 2],
                    ends[question, second // 2, second % 2],
                )
                if is_whole or i == j:
                    weight = curvatures[first // 2, second // 2, question] * (
                        1 if first % 2 == second % 2 else -1
                    )
                    column = j if is_whole else 0
                    for a in range(dimension):
                        factor = weight * gradients[question, first // 2, a]
                        for b in range(dimension):
                            total[i, column, a, b] += factor * gradients[question, second // 2, b]
