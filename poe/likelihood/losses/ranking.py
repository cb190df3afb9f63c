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
from poe.likelihood.losses.base import Lapse, Likelihood, Terms
from poe.likelihood.losses.choice import Choice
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
                tied = (ranks[:, size - 1 :] == ranks[:, : 1 - size]) & (
                    ranks[:, size - 1 :] != PASSED_OVER
                )
                if not tied.any():
                    break
                largest, n_ties = max(largest, size), n_ties + int(tied.sum())
        return cls(largest, n_ties)

    def start(self, scores: np.ndarray) -> np.ndarray:
        return np.full(len(self.curvature), -np.log(len(scores)))

    def __call__(
        self,
        block: Block,
        scores: np.ndarray,
        counts: np.ndarray,
        lapse: Lapse,
        parameters: np.ndarray,
    ) -> Terms:
        chosen = block.ranks != PASSED_OVER
        if self.largest_tie == 1 and not np.any(
            chosen[:, 1:] & (block.ranks[:, 1:] == block.ranks[:, :-1])
        ):
            return _one_at_a_time(block, chosen, scores, counts, lapse)
        losses, slopes = np.zeros(len(counts)), np.zeros(scores.shape[::-1])
        log_tie = float(parameters[0]) if len(parameters) else 0.0
        arrays = (
            np.array(scores.T, dtype=float, order="C"),
            np.array(block.ranks, order="C"),
            counts.astype(float),
        )
        lapses = np.full(len(counts), lapse, float)
        lapse_slope, tie_slope = _set_by_set(
            *arrays, lapses, self.largest_tie, log_tie, losses, slopes
        )
        return Terms(
            losses, np.ascontiguousarray(slopes.T, dtype=scores.dtype), lapse_slope, tie_slope
        )


def _one_at_a_time(
    block: Block, chosen: np.ndarray, scores: np.ndarray, counts: np.ndarray, lapse: Lapse
) -> Terms:
    """Where every rank holds one candidate, a ranking is a run of plain choices, which are much quicker."""
    losses, slopes, lapse_slope, choice = (
        np.zeros_like(counts),
        np.zeros_like(scores),
        0.0,
        Choice(),
    )
    for rank in np.flatnonzero(chosen[:, :-1].any(axis=0)):
        terms = choice(block, scores[rank:], counts * chosen[:, rank], lapse, np.empty(0))
        losses += terms.losses * chosen[:, rank]
        slopes[rank:] += terms.slopes
        lapse_slope += terms.lapse_slope
    return Terms(losses, slopes, lapse_slope)


@compiled()
def _set_by_set(
    scores: np.ndarray,
    ranks: np.ndarray,
    counts: np.ndarray,
    lapses: np.ndarray,
    largest_tie: int,
    log_tie: float,
    losses: np.ndarray,
    slopes: np.ndarray,
) -> tuple[float, float]:
    """Fill in the losses and slopes. Return the slopes in the lapse and in log t.

    ``sums[r, c, k]`` is e_k of the (r + 1)th roots of the worths from candidate c on, and ``by_sums`` is the slope of
    the loss in it. Without ties only the first root is needed.
    """
    n_pairs, ties = scores.shape[1], largest_tie > 1
    n_roots = min(largest_tie, n_pairs)
    worths, tie_worths = np.empty((n_roots, n_pairs)), np.exp(log_tie * np.arange(n_pairs))
    sums, by_sums = (
        np.zeros((n_roots, n_pairs + 1, n_pairs + 1)),
        np.zeros((n_roots, n_pairs + 1, n_pairs + 1)),
    )
    sums[:, :, 0] = 1
    lapse_slope = tie_slope = 0.0
    for question in range(len(counts)):
        best, n_chosen = -np.inf, 0
        for pair in range(n_pairs):
            best, n_chosen = (
                max(best, scores[question, pair]),
                n_chosen + (ranks[question, pair] != PASSED_OVER),
            )
        for root in range(n_roots):
            for pair in range(n_pairs - 1, -1, -1):
                worths[root, pair] = worth = math.exp((scores[question, pair] - best) / (root + 1))
                for size in range(1, (root + 1 if ties else n_chosen) + 1):
                    sums[root, pair, size] = (
                        sums[root, pair + 1, size] + worth * sums[root, pair + 1, size - 1]
                    )
                    by_sums[root, pair, size] = 0

        first, likelihood, lapse = 0, 1.0, lapses[question]
        while first < min(n_chosen, n_pairs - 1):
            n_left, size = n_pairs - first, 1
            while size < n_left and ranks[question, first + size] == ranks[question, first]:
                size += 1
            least, most = (1, min(n_roots, n_left)) if ties else (size, size)
            total, worth, guess = 1e-300, tie_worths[size - 1], 1 / (most - least + 1)
            for other in range(least, most + 1):
                total += tie_worths[other - 1] * sums[other - 1 if ties else 0, first, other]
            for member in range(size):
                worth *= worths[size - 1 if ties else 0, first + member]
                guess *= (member + 1) / (n_left - member)
            chance = lapse * guess + (1 - lapse) * worth / total
            rate = counts[question] * (1 - lapse) * worth / total / chance
            likelihood *= chance
            lapse_slope += counts[question] * (worth / total - guess) / chance
            for other in range(least, most + 1):
                root = other - 1 if ties else 0
                by_sums[root, first, other] = rate * tie_worths[other - 1] / total
                tie_slope += (other - size) * by_sums[root, first, other] * sums[root, first, other]
            for member in range(size):
                slopes[question, first + member] -= rate / size if ties else rate
            first += size
            if likelihood < 1e-100:  # A long ranking would underflow.
                losses[question], likelihood = losses[question] - math.log(likelihood), 1.0
        losses[question] -= math.log(likelihood)

        for root in range(n_roots):
            for pair in range(n_pairs):
                by_worth = 0.0
                for size in range(1, (root + 1 if ties else n_chosen) + 1):
                    by_worth += by_sums[root, pair, size] * sums[root, pair + 1, size - 1]
                    by_sums[root, pair + 1, size] += by_sums[root, pair, size]
                    by_sums[root, pair + 1, size - 1] += (
                        by_sums[root, pair, size] * worths[root, pair]
                    )
                slopes[question, pair] += by_worth * worths[root, pair] / (root + 1)
    return lapse_slope, tie_slope
