"""How much each kernel matters for items that were left out, with intervals."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from poe.answers.comparisons import Comparisons, as_comparisons
from poe.compute.workers import one_blas_thread
from poe.direct.kernel_weights.judgment import Weighing
from poe.direct.kernel_weights.trial import NO_KERNEL_HELPS, KernelTrial
from poe.fitting.placing.missing import UsableRows
from poe.fitting.placing.views import Views
from poe.study.comparing.margins import Margin
from poe.support.checks import counted, quoted, require_seed, require_workers
from poe_kernels import Kernel

_LEVEL = 0.95
_DRAWS = 2000
_IN_SUPPORT = 0.8  # The level at which a lead in gain bears out a clear lead in weight.
_FEW_ITEMS = 30  # Among fewer, a useful kernel may fail to beat its shuffles.
_COPIES = 0.9  # Two kernels whose alignment is above this are much alike.
_MOST_TO_ALIGN = 2000  # Items.
_WEIGHT_ENDS = ["low", "high"]
_GAINS = ["gain", "gain_low", "gain_high"]
_MEASURED = _WEIGHT_ENDS + _GAINS


def kernel_importance(
    kernels: Mapping[str, Kernel], answers: Any, random_state: Any = 0, *, n_jobs: int | None = None
) -> pd.DataFrame:
    """Each kernel's weight, and the accuracy on left-out items that is lost without it.

    The weights are those that :class:`MKPOE` and :class:`OENN` use. The 95% intervals say how far
    the figures might move in a study of other items like these.

    Parameters
    ----------
    kernels : mapping from name to Kernel
    answers : Comparisons, or an (m, 3) or (m, 4) array of names
        Rows that name an item with no features at all are left out, with a warning.
    random_state : int or None
        The seed of the folds and of the intervals. The estimators always judge their kernels with
        the seed 0.
    n_jobs : int or None
        The number of workers. None uses every core.

    Returns
    -------
    DataFrame by kernel
        ``weight`` has the interval from ``low`` to ``high``. The weights add up to 1, or are all 0
        if none is shown to help. ``gain`` is the accuracy by row that is lost when the kernel is
        dropped and the others are weighed again. Its interval is from ``gain_low`` to
        ``gain_high``. A kernel that is not shown to beat chance has 0 throughout. What the answers
        are too few to measure is NaN.

        ``attrs["conclusion"]`` says in words which kernel matters most, or that the answers cannot
        show it.

    Examples
    --------
    >>> import poe
    >>> points, noise = np.random.default_rng(0).normal(size=(2, 40, 2))
    >>> answers = poe.datasets.simulate_answers(points, 1500, noise=0.3, random_state=0)
    >>> table = kernel_importance({"truth": Kernel(points), "noise": Kernel(noise)}, answers)
    >>> table["weight"].to_dict()
    {'truth': 1.0, 'noise': 0.0}
    """
    require_seed("random_state", random_state)
    require_workers("n_jobs", n_jobs)
    answers = as_comparisons(answers)
    views = Views(kernels)
    views.named_in(views.tables)  # It refuses a set of kernels that has no features.
    usable = UsableRows.of(answers, views.has_any(answers.items))
    usable.warn()
    return importance_of(kernels, usable.kept(), random_state, n_jobs)


def importance_of(
    kernels: Mapping[str, Kernel], answers: Comparisons, random_state: Any, n_jobs: int | None
) -> pd.DataFrame:
    """As :func:`kernel_importance`, for answers whose items all have features."""
    trial = KernelTrial.of(kernels, answers, n_jobs, random_state)
    table = pd.DataFrame({"weight": trial.shares}).rename_axis("kernel")
    table[_MEASURED] = 0.0
    if not trial.relevant:
        sentences = [NO_KERNEL_HELPS]
    elif trial.judgment is None or not trial.judgment.measures_every_kernel:
        table.loc[trial.relevant, _MEASURED] = np.nan
        sentences = [
            "There are too few answers for each item to measure what each kernel adds, "
            "so the weights are a guess."
        ]
    else:
        with one_blas_thread():
            draws = trial.judgment.fitted.draws(_DRAWS, np.random.default_rng(trial.seed))
            ablation = _Ablation(trial.judgment.scored, trial.relevant, draws)
            table.loc[trial.relevant, _WEIGHT_ENDS] = ablation.weight_intervals()
            table.loc[trial.relevant, _GAINS] = ablation.gains()
            sentences = ablation.ranking() + _on_copies(trial)
    sentences += _on_junk(trial)
    sentences += _on_lacking_items(trial)
    table.attrs["conclusion"] = " ".join(sentences)
    return table


@dataclass(frozen=True, eq=False)
class _Ablation:
    """The best weighing of some kernels, beside the best without each and with each alone."""

    whole: Weighing
    names: list[str]
    draws: np.ndarray  # (draws, kernels), of the weights.

    @cached_property
    def correct_without(self) -> list[np.ndarray]:
        """For each kernel, whether each row is predicted without it."""
        by_kernel = []
        for number, weight in enumerate(self.whole.weights):
            is_other = np.arange(len(self.names)) != number
            # To drop a kernel that has no weight changes nothing.
            weighing = self.whole.best_with(is_other) if weight else self.whole
            by_kernel.append(weighing.correct)
        return by_kernel

    @cached_property
    def alone(self) -> list[Weighing]:
        return [self.whole.best_with(is_used) for is_used in np.eye(len(self.names), dtype=bool)]

    def weight_intervals(self) -> np.ndarray:
        """(kernels, 2): the ends of each weight's interval, which always holds the weight."""
        low, high = np.quantile(self.draws, [(1 - _LEVEL) / 2, (1 + _LEVEL) / 2], axis=0)
        weights = self.whole.weights
        return np.column_stack([np.minimum(low, weights), np.maximum(high, weights)])

    def gains(self) -> np.ndarray:
        """(kernels, 3): each gain, and the ends of its interval."""
        intervals = [
            self.whole.interval(self.whole.correct - correct, _LEVEL)
            for correct in self.correct_without
        ]
        return np.array(intervals)

    def ranking(self) -> list[str]:
        """Which kernels the most missed one clearly outdoes, and which it does not."""
        if len(self.names) == 1:
            return [f"Only the kernel {_joined(self.names)} is shown to help."]
        accuracies_without = [self.whole.mean(correct).mean for correct in self.correct_without]
        first = int(np.argmin(accuracies_without))
        others = [number for number in range(len(self.names)) if number != first]
        behind = [self.names[other] for other in others if self._outdoes(first, other)]

        sentences = []
        if behind:
            winner = quoted(self.names[first])
            sentences.append(f"The kernel {winner} matters more than {_joined(behind)}.")
        rivals = [other for other in others if self.names[other] not in behind]
        if rivals:
            undecided = [name for name in self.names if name not in behind]
            sentences.append(
                f"These answers cannot show which of the kernels {_joined(undecided)} matters most."
            )
            sentences.append(self._on_rival(first, min(rivals, key=accuracies_without.__getitem__)))
        return sentences

    def _on_rival(self, first: int, rival: int) -> str:
        """Why the most missed kernel is not said to matter more than this one."""
        name = quoted(self.names[first])
        rivals_name = quoted(self.names[rival])
        margin = self._lead(first, rival, level=1 - self._risk)
        if margin.low > 0:
            return f"More is lost without {name}, but {rivals_name} does better alone."
        return f"The loss without {name}, less that without {rivals_name}, is {margin}."

    @property
    def _risk(self) -> float:
        """These same answers pick the first kernel, so the risk is shared among all the pairs."""
        n_pairs = math.comb(np.count_nonzero(self.whole.weights), 2)
        return (1 - _LEVEL) / max(n_pairs, 1)

    def _lead(self, first: int, other: int, level: float) -> Margin:
        """By how much the first is the more missed."""
        leads = self.correct_without[other] - self.correct_without[first]
        return Margin(*self.whole.interval(leads, level), level)

    def _outdoes(self, first: int, other: int) -> bool:
        """It must be clearly more missed, or have clearly more weight and probably be more missed.

        It must also be no worse alone, since a kernel that has a copy is not missed.
        """
        has_more_weight = np.mean(self.draws[:, first] <= self.draws[:, other]) < self._risk / 2
        lead = self._lead(first, other, level=_IN_SUPPORT if has_more_weight else 1 - self._risk)
        return lead.low > 0 and self.alone[first].log_loss <= self.alone[other].log_loss


def _on_copies(trial: KernelTrial) -> list[str]:
    """A sentence for each set of kernels that are much alike."""
    factors = [trial.factors[name].factor[:_MOST_TO_ALIGN] for name in trial.relevant]
    n_sets, set_numbers = connected_components(_alignments(factors) > _COPIES)
    sentences = []
    for number in range(n_sets):
        alike = [trial.relevant[kernel] for kernel in np.flatnonzero(set_numbers == number)]
        if len(alike) > 1:
            sentences.append(
                f"The kernels {_joined(alike)} are much alike, "
                "so each may gain little beside the rest."
            )
    return sentences


def _alignments(factors: list[np.ndarray]) -> np.ndarray:
    """The cosine between each two kernel matrices. With K = F F' and L = G G', K.L = |F'G|^2."""
    products = np.zeros((len(factors), len(factors)))
    for row, column in np.ndindex(products.shape):
        products[row, column] = np.sum((factors[column].T @ factors[row]) ** 2)
    squared_norms = products.diagonal()
    return products / np.sqrt(np.outer(squared_norms, squared_norms) + 1e-300)


def _on_junk(trial: KernelTrial) -> list[str]:
    sentences = []
    if trial.junk and trial.relevant:  # Otherwise that was said of them all.
        junk = " or ".join(map(quoted, trial.junk))
        sentences.append(f"These answers cannot show that the kernel {junk} beats chance.")
    n_items = len(trial.places)
    some_failed = trial.is_possible and len(trial.relevant) < len(trial.factors)
    if some_failed and n_items < _FEW_ITEMS:
        sentences.append(f"With only {n_items} items, a useful kernel can fail that test.")
    return sentences


def _on_lacking_items(trial: KernelTrial) -> list[str]:
    sentences = []
    for name, factor in trial.factors.items():
        n_lacking = int(np.count_nonzero(factor.unknown))
        if n_lacking:
            items = counted(n_lacking, "item")
            sentences.append(f"The kernel {quoted(name)} lacks {items}, which counts against it.")
    return sentences


def _joined(names: list[str]) -> str:
    *most, last = map(quoted, names)
    return f"{', '.join(most)} and {last}" if most else last
