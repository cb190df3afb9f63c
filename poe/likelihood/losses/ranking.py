"""Rankings, and k of n candidates, under the Plackett-Luce model.

Each rank is chosen from the candidates that are left. Let the worths be w = exp(s), and e_k(w) the
sum of the products of every k of those left. If the size k of a set S was fixed, the chance of
choosing it is as follows. For k = 1 this is the softmax.

    prod_S w / e_k(w)

If a rank may hold a tie of any size m up to a limit, the chance is

    t^(k-1) prod_S w^(1/k) / sum_m t^(m-1) e_m(w^(1/m))

The second is Davidson's model of ties, as the R package PlackettLuce extends it, with one parameter
for all sizes. The geometric mean makes a tie likeliest among equals. Each choice has its own lapse.
"""

import math

import numpy as np

from poe.answers.questions import PASSED_OVER, Block
from poe.likelihood.losses.base import Lapse, Likelihood, Terms
from poe.likelihood.losses.choice import Choice
from poe_graphs import compiled


class Ranking(Likelihood):
    """The likelihood of a ranking.

    If ``largest_tie`` is above 1, its parameter is log t. Otherwise a rank of several has a fixed
    size.
    """

    def __init__(self, largest_tie: int = 1, n_ties: float = 0.0) -> None:
        self.largest_tie = largest_tie
        self.curvature = np.array([n_ties] if largest_tie > 1 else [])

    @classmethod
    def with_ties_of(cls, blocks: list[Block]) -> "Ranking":
        """A likelihood that allows ties as large as any in these rankings."""
        largest = 1
        n_ties = 0
        for block in blocks:
            for size in range(2, block.ranks.shape[1] + 1):
                # Ranks are in order, so a run is a tie if its first and last ranks are equal.
                first = block.ranks[:, : 1 - size]
                last = block.ranks[:, size - 1 :]
                tied = (last == first) & (last != PASSED_OVER)
                if not tied.any():
                    break
                largest = max(largest, size)
                n_ties = n_ties + int(tied.sum())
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
        if self.largest_tie == 1 and not _has_shared_rank(block.ranks, chosen):
            return _one_at_a_time(block, chosen, scores, counts, lapse)
        losses = np.zeros(len(counts))
        slopes = np.zeros(scores.shape[::-1])
        log_tie = float(parameters[0]) if len(parameters) else 0.0
        lapse_slope, tie_slope = _set_by_set(
            scores=np.array(scores.T, dtype=float, order="C"),
            ranks=np.array(block.ranks, order="C"),
            counts=counts.astype(float),
            lapses=np.full(len(counts), lapse, float),
            largest_tie=self.largest_tie,
            log_tie=log_tie,
            losses=losses,
            slopes=slopes,
        )
        return Terms(
            losses, np.ascontiguousarray(slopes.T, dtype=scores.dtype), lapse_slope, tie_slope
        )


def _has_shared_rank(ranks: np.ndarray, chosen: np.ndarray) -> bool:
    return bool(np.any(chosen[:, 1:] & (ranks[:, 1:] == ranks[:, :-1])))


def _one_at_a_time(
    block: Block, chosen: np.ndarray, scores: np.ndarray, counts: np.ndarray, lapse: Lapse
) -> Terms:
    """Where every rank holds one candidate, a ranking is a run of much quicker plain choices."""
    losses = np.zeros_like(counts)
    slopes = np.zeros_like(scores)
    lapse_slope = 0.0
    choice = Choice()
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

    ``sums[r, c, k]`` is e_k of the (r + 1)th roots of the worths from candidate c on, and
    ``by_sums`` is the slope of the loss in it. Without ties only the first root is needed.
    """
    n_pairs = scores.shape[1]
    ties = largest_tie > 1
    n_roots = min(largest_tie, n_pairs)
    worths = np.empty((n_roots, n_pairs))
    tie_worths = np.exp(log_tie * np.arange(n_pairs))
    sums = np.zeros((n_roots, n_pairs + 1, n_pairs + 1))
    by_sums = np.zeros((n_roots, n_pairs + 1, n_pairs + 1))
    sums[:, :, 0] = 1
    lapse_slope = tie_slope = 0.0
    for question in range(len(counts)):
        # Build the sums, from the last candidate to the first.
        best = -np.inf
        n_chosen = 0
        for pair in range(n_pairs):
            best = max(best, scores[question, pair])
            n_chosen += ranks[question, pair] != PASSED_OVER
        for root in range(n_roots):
            for pair in range(n_pairs - 1, -1, -1):
                worth = math.exp((scores[question, pair] - best) / (root + 1))
                worths[root, pair] = worth
                for size in range(1, (root + 1 if ties else n_chosen) + 1):
                    sums[root, pair, size] = (
                        sums[root, pair + 1, size] + worth * sums[root, pair + 1, size - 1]
                    )
                    by_sums[root, pair, size] = 0

        # Choose each rank in turn. It holds ``size`` candidates, from ``first`` on.
        first = 0
        likelihood = 1.0
        lapse = lapses[question]
        while first < min(n_chosen, n_pairs - 1):
            n_left = n_pairs - first
            size = 1
            while size < n_left and ranks[question, first + size] == ranks[question, first]:
                size += 1
            least, most = (1, min(n_roots, n_left)) if ties else (size, size)
            total = 1e-300
            worth = tie_worths[size - 1]
            guess = 1 / (most - least + 1)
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
                losses[question] = losses[question] - math.log(likelihood)
                likelihood = 1.0
        losses[question] -= math.log(likelihood)

        # Carry the slopes back through the sums, to the scores.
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
