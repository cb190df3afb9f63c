"""Rankings, and k of n candidates: the Plackett-Luce model, in which each rank is chosen from the candidates left.

With worths w = exp(s), and e_k(w) the sum of the products of every k of those left, the chance of choosing a set S is

    prod_S w / e_k(w)                                         if its size k was fixed; for k = 1, the softmax
    t^(k-1) prod_S w^(1/k) / sum_m t^(m-1) e_m(w^(1/m))       if a rank may hold a tie of any size m up to a limit

The second is Davidson's model of ties, as the R package PlackettLuce extends it, with one parameter for all sizes. The
geometric mean makes a tie likeliest among equals. Each choice has its own lapse.
"""

import math

import numpy as np

from poe.answers.questions import PASSED_OVER, Block
from poe.model.likelihoods.base import Likelihood, Terms
from poe_graphs import compiled


class Ranking(Likelihood):
    """If ``largest_tie`` is above 1, its parameter is log t. Otherwise a rank of several has a fixed size."""

    def __init__(self, largest_tie: int = 1, n_ties: float = 0.0) -> None:
        self.largest_tie = largest_tie
        self.curvature = np.array([n_ties] if largest_tie > 1 else [])

    @classmethod
    def with_ties_of(cls, blocks: list[Block]) -> "Ranking":
        """A likelihood that allows ties as large as any in these rankings."""
        largest, n_ties = 1, 0
        for ranks in (block.ranks for block in blocks):
            for size in range(2, ranks.shape[1] + 1):
                tied = (ranks[:, size - 1 :] == ranks[:, : 1 - size]) & (ranks[:, size - 1 :] != PASSED_OVER)
                if not tied.any():
                    break
                largest, n_ties = max(largest, size), n_ties + int(tied.sum())
        return cls(largest, n_ties)

    def start(self, scores: np.ndarray) -> np.ndarray:
        return np.full(len(self.curvature), -np.log(len(scores)))

    def __call__(
        self, block: Block, scores: np.ndarray, counts: np.ndarray, lapse: float, parameters: np.ndarray
    ) -> Terms:
        losses, slopes = np.zeros(len(counts)), np.zeros(scores.shape[::-1])
        log_tie = float(parameters[0]) if len(parameters) else 0.0
        arrays = np.array(scores.T, dtype=float, order="C"), np.array(block.ranks, order="C"), counts.astype(float)
        lapse_slope, tie_slope = _rank_by_rank(*arrays, float(lapse), self.largest_tie, log_tie, losses, slopes)
        return Terms(losses, np.ascontiguousarray(slopes.T, dtype=scores.dtype), lapse_slope, tie_slope)


@compiled()
def _rank_by_rank(
    scores: np.ndarray,
    ranks: np.ndarray,
    counts: np.ndarray,
    lapse: float,
    largest_tie: int,
    log_tie: float,
    losses: np.ndarray,
    slopes: np.ndarray,
) -> tuple[float, float]:
    """Fill in the losses and slopes. Return the slopes in the lapse and in log t."""
    n_pairs = scores.shape[1]
    work, members, expected = np.empty((n_pairs + 3, n_pairs + 1)), np.empty(n_pairs), np.empty(n_pairs)
    lapse_slope = tie_slope = 0.0
    for question in range(len(counts)):
        first = 0
        while first < n_pairs - 1 and ranks[question, first] != PASSED_OVER:
            size, left = 1, scores[question, first:]
            while size < len(left) and ranks[question, first + size] == ranks[question, first]:
                size += 1
            least, most = (1, min(largest_tie, len(left))) if largest_tie > 1 else (size, size)
            # Over the sets that could be chosen: the total worth, and the mean slopes of its log.
            best, total, mean_size = left.max(), 0.0, 0.0
            expected[:] = 0
            for other in range(least, most + 1):
                power = 1 / other if largest_tie > 1 else 1.0
                worth = math.exp((other - 1) * log_tie)
                sets = _sum_over_sets(left, best, power, other, work, members)
                total, mean_size = total + worth * sets, mean_size + worth * sets * other
                for pair in range(len(left)):
                    expected[pair] += worth * power * members[pair]
            power, total = 1 / size if largest_tie > 1 else 1.0, max(total, 1e-300)
            log_worth, guess = (size - 1) * log_tie, 1 / (most - least + 1)
            for pair in range(size):
                log_worth += power * (left[pair] - best)
                guess *= (pair + 1) / (len(left) - pair)
            chosen = math.exp(log_worth) / total
            chance = lapse * guess + (1 - lapse) * chosen
            rate = counts[question] * (1 - lapse) * chosen / chance
            losses[question] -= math.log(chance)
            lapse_slope += counts[question] * (chosen - guess) / chance
            tie_slope += rate * (mean_size / total - size)
            for pair in range(len(left)):
                slopes[question, first + pair] += rate * (expected[pair] / total - (power if pair < size else 0.0))
            first += size
    return lapse_slope, tie_slope


@compiled()
def _sum_over_sets(
    scores: np.ndarray, best: float, power: float, size: int, work: np.ndarray, members: np.ndarray
) -> float:
    """e_size of the worths exp(power (s - best)). ``members`` gets the part of it from the sets that hold each one."""
    before, after, worths = work[:-2], work[-2], work[-1]
    for degree in range(size + 1):
        before[0, degree] = after[degree] = 1.0 if degree == 0 else 0.0
    for pair in range(len(scores)):
        worths[pair], before[pair + 1, 0] = math.exp(power * (scores[pair] - best)), 1.0
        for degree in range(1, size + 1):
            before[pair + 1, degree] = before[pair, degree] + worths[pair] * before[pair, degree - 1]
    for pair in range(len(scores) - 1, -1, -1):
        members[pair] = 0.0
        for degree in range(size):
            members[pair] += worths[pair] * before[pair, degree] * after[size - 1 - degree]
        for degree in range(size, 0, -1):
            after[degree] += worths[pair] * after[degree - 1]
    return before[len(scores), size]
