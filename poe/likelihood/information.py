"""What the answers say about the coordinates near a map: the information F = J' W J.

J holds the gradients of the pairs' squared distances, and W each question's curvature in them. For
a triplet that is p (1 - p) times the outer product of the slopes of its logit. Any likelihood will
do, as W comes from its own slopes.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from poe.answers.questions import Block
from poe.compute import packing
from poe.compute.choosing import pairs_among
from poe.compute.pairs import Pairs
from poe.likelihood.losses.base import Lapse, Likelihood
from poe.likelihood.noise import PairScores, PowerLaw
from poe.likelihood.objective import Objective
from poe.likelihood.observations import CountedBlock
from poe.likelihood.observers import Raters
from poe_graphs import compiled

_BATCH = 100_000  # Entries of W at a time.
_STEP = 1e-3  # In a score, for finite differences.
_ENOUGH_FOR_LAPSE = 50_000  # Questions.
_LEAST_KEPT = 0.05  # Of the information, whatever the lapse.


class Derivatives(NamedTuple):
    """Some questions of one block.

    Slopes and curvatures are in their squared distances, and include their counts.
    """

    block: Block
    raters: Raters
    span: slice  # Where they stand among all the questions.
    slopes: np.ndarray  # (pairs, questions)
    curvatures: np.ndarray  # (pairs, pairs, questions)


class Information:
    """F for the questions of an objective, at some points.

    It is never formed unless :meth:`matrix` is called.
    """

    def __init__(self, objective: Objective, points: np.ndarray) -> None:
        self.points = points.astype(np.float32)
        self.observer = objective.observer
        self.questions = objective.observations.questions
        self.packed = self.observer.pack(self.points)
        self.parts: list[Derivatives] = []
        parameters = objective.fitted_parameters(self.points)
        for whole, (_, span) in zip(objective.observations.blocks, self.questions.spans()):
            self.parts.extend(self._derivatives(objective, parameters, whole, span.start))

    def times(self, shift: np.ndarray) -> np.ndarray:
        """F times an (n, dimension) shift of the points."""
        # Squared distances are quadratic, so a central difference is exact. A long step keeps its
        # digits.
        step = float(np.linalg.norm(self.points) / (np.linalg.norm(shift) + 1e-30)) or 1.0
        ahead = self.observer.pack(self.points + np.float32(step) * shift)
        behind = self.observer.pack(self.points + np.float32(-step) * shift)
        pulls = []
        for part in self.parts:
            pairs = self._pairs_of(part.block)
            change = self.observer.squared_distances(ahead, pairs, part.raters)
            change -= self.observer.squared_distances(behind, pairs, part.raters)
            pulls.append(np.einsum("abq,bq->aq", part.curvatures, change))
        return self._gradient(pulls) / np.float32(2 * step)

    def noise(self, rng: np.random.Generator) -> np.ndarray:
        """Draw from N(0, F). That is the gradient which chance alone gives."""
        slopes = []
        for roots in self._roots:
            rank, _, n_questions = roots.shape
            draws = rng.standard_normal((rank, n_questions), np.float32)
            slopes.append(np.einsum("rpq,rq->pq", roots, draws))
        return self._gradient(slopes)

    def gradient(self, factors: np.ndarray) -> np.ndarray:
        """The sum of the questions' gradients, each times its factor."""
        return self._gradient(
            [part.slopes * factors[part.span].astype(np.float32) for part in self.parts]
        )

    @cached_property
    def blocks(self) -> np.ndarray:
        """(n, dimension, dimension) What the answers say of each item, given all the others."""
        return self._summed(1)[:, :, 0]

    def matrix(self) -> np.ndarray:
        """F itself, with the axes of an item side by side."""
        return self._summed(len(self.points)).reshape(self.points.size, -1)

    def _summed(self, n_columns: int) -> np.ndarray:
        n_items, dimension = self.points.shape
        total = np.zeros((n_items, n_columns, dimension, dimension))
        for part in self.parts:
            ends = np.ascontiguousarray(part.block.shown[:, part.block.pairs], dtype=np.int32)
            gradients = self.observer.gradients(self.points, ends, part.raters)
            _add_outer_products(ends, gradients, part.curvatures, total)
        return total.transpose(0, 2, 1, 3)

    def _gradient(self, slopes: list[np.ndarray]) -> np.ndarray:
        total = packing.zeros_like(self.packed)
        for part, of_part in zip(self.parts, slopes):
            pairs = self._pairs_of(part.block)
            of_part = np.ascontiguousarray(of_part)
            self.observer.add_gradient(self.packed, pairs, of_part, total, part.raters)
        return total[: len(self.points), : self.points.shape[1]]

    def _pairs_of(self, block: Block) -> Pairs:
        return pairs_among(self.points, block.shown, block.pairs)

    @cached_property
    def _roots(self) -> list[np.ndarray]:
        return [roots_of(part.curvatures) for part in self.parts]

    def _scores(self, law: PowerLaw, block: Block, raters: Raters) -> PairScores:
        squares = self.observer.squared_distances(self.packed, self._pairs_of(block), raters)
        return law.scores(squares.astype(float))

    def _derivatives(
        self, objective: Objective, all_parameters: np.ndarray, whole: CountedBlock, offset: int
    ) -> Iterator[Derivatives]:
        """Yield those of one block, in batches. ``offset`` questions stand before it."""
        likelihood, parameter_span = objective.likelihoods[whole.block.kind]
        parameters = all_parameters[parameter_span]
        kept = self._share_kept(objective, parameters, whole)
        size = max(_BATCH // len(whole.block.pairs) ** 2, 1)
        for start in range(0, len(whole.block), size):
            block, counts, raters = whole.picked(slice(start, start + size))
            weights = counts / np.float64(self.questions.unit)
            scores, by_squares = self._scores(objective.noise_law, block, raters)
            lapses = objective.lapses(raters)
            slopes = likelihood(block, scores, weights, lapses, parameters).slopes * by_squares
            curvatures = curvatures_of(likelihood, block, scores, 0.0, parameters)
            curvatures *= kept * (1 - lapses) ** 2 * weights * by_squares * by_squares[:, None]
            span = slice(offset + start, offset + start + len(block))
            yield Derivatives(
                block, raters, span, slopes.astype(np.float32), curvatures.astype(np.float32)
            )

    def _share_kept(
        self, objective: Objective, parameters: np.ndarray, whole: CountedBlock
    ) -> float:
        """Estimate how much of the information is left when some answers are guesses.

        It is shared among the raters as (1 - lapse)^2, so the result is for each unit of that.
        """
        likelihood = objective.likelihoods[whole.block.kind].likelihood
        stride = len(whole.block) * len(whole.block.pairs) // (2 * _ENOUGH_FOR_LAPSE) + 1
        block, counts, raters = whole.picked(slice(None, None, stride))
        scores = self._scores(objective.noise_law, block, raters).values

        def information(lapse: Lapse) -> float:
            curvatures = curvatures_of(likelihood, block, scores, lapse, parameters)
            return np.einsum("ppq,q->", curvatures, counts)

        lapses = objective.lapses(raters)
        share = float(np.clip(information(lapses) / (information(0) + 1e-30), _LEAST_KEPT, 1))
        return share / np.mean((1 - lapses) ** 2)


def curvatures_of(
    likelihood: Likelihood, block: Block, scores: np.ndarray, lapse: Lapse, parameters: np.ndarray
) -> np.ndarray:
    """Return (pairs, pairs, questions): each loss's second derivatives in its scores.

    With no lapse, none is negative.
    """
    ones = np.ones(len(block))

    def slopes_at(moved: np.ndarray) -> np.ndarray:
        # No answer is quite impossible, so one that the map flatly contradicts has a finite loss.
        return likelihood(block, moved, ones, lapse + 1e-9, parameters).slopes

    steps = _STEP * np.eye(len(scores))[:, :, None]
    stepped = np.array([slopes_at(moved) for moved in scores + steps])
    changes = (stepped - slopes_at(scores)) / _STEP
    both_ways = (changes + changes.transpose(1, 0, 2)) / 2
    if np.any(lapse):
        return both_ways
    return both_ways * (np.einsum("ppq->q", both_ways) > 0)


def roots_of(curvatures: np.ndarray) -> np.ndarray:
    """Return (rank, pairs, questions) vectors whose outer products add up to the curvatures.

    This is Cholesky's method, for all the questions at once.
    """
    left = curvatures.copy()
    roots: list[np.ndarray] = []
    negligible = 2e-3 * np.einsum("ppq->pq", curvatures) + 1e-20
    for pair in range(len(curvatures)):
        clear = left[pair, pair] > negligible[pair]
        if clear.any() or not roots:
            roots.append(left[pair] * clear / np.sqrt(np.where(clear, left[pair, pair], 1)))
            left -= roots[-1] * roots[-1][:, None]
    return np.array(roots)


@compiled()
def _add_outer_products(
    ends: np.ndarray, gradients: np.ndarray, curvatures: np.ndarray, total: np.ndarray
) -> None:
    """Add J' W J to ``total``.

    That is (n, n, dimension, dimension), or (n, 1, dimension, dimension) for the diagonal blocks
    alone.
    """
    n_pairs, dimension = gradients.shape[1:]
    is_whole = total.shape[1] > 1
    for question in range(len(ends)):
        for first in range(2 * n_pairs):
            for second in range(2 * n_pairs):
                i = ends[question, first // 2, first % 2]
                j = ends[question, second // 2, second % 2]
                if is_whole or i == j:
                    sign = 1 if first % 2 == second % 2 else -1
                    weight = curvatures[first // 2, second // 2, question] * sign
                    column = j if is_whole else 0
                    for a in range(dimension):
                        factor = weight * gradients[question, first // 2, a]
                        for b in range(dimension):
                            total[i, column, a, b] += factor * gradients[question, second // 2, b]
