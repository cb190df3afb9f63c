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
from poe.support.checks import counted, require_seed, require_workers
from poe_kernels import Kernel

_LEVEL = 0.95
_DRAWS = 2000
_IN_SUPPORT = 0.8  # The level at which a lead in gain bears out a clear lead in weight.
_FEW_ITEMS = 30
_COPIES = 0.9  # The alignment of two kernels.
_MOST_TO_ALIGN = 2000  # Items.
_INTERVALS = ["low", "high", "gain", "gain_low", "gain_high"]


def kernel_importance(
    kernels: Mapping[str, Kernel], answers: Any, random_state: Any = 0, *, n_jobs: int | None = None
) -> pd.DataFrame:
    """Each kernel's weight, and the accuracy on left-out items that is lost without it, with 95% intervals.

    The weights are those that :class:`MKPOE` and :class:`OENN` use. The intervals say how far the figures might move
    in a study of other items like these.

    Parameters
    ----------
    kernels : mapping from name to Kernel
    answers : Comparisons, or an (m, 3) or (m, 4) array of names
        Rows that name an item with no features at all are left out, with a warning.
    random_state : int or None
        The seed of the folds and of the intervals. The estimators always judge their kernels with 0.
    n_jobs : int or None
        The number of workers. None uses every core.

    Returns
    -------
    DataFrame by kernel
        ``weight`` has the interval from ``low`` to ``high``. The weights add up to 1, or are all 0 if no kernel helps.
        ``gain`` is the accuracy by row that is lost when the kernel is dropped and the others are weighed again. Its
        interval is from ``gain_low`` to ``gain_high``. A kernel that is no better than chance has 0 throughout. What
        the answers are too few to measure is NaN.

        ``attrs["conclusion"]`` says in words which kernel matters most, or that the answers cannot show it.

    Examples
    --------
    >>> import poe
    >>> points, noise = np.random.default_rng(0).normal(size=(2, 40, 2))
    >>> answers = poe.datasets.simulate_answers(points, 1500, noise=0.3, random_state=0)
    >>> kernel_importance({"truth": Kernel(points), "noise": Kernel(noise)}, answers)["weight"].to_dict()
    {'truth': 1.0, 'noise': 0.0}
    """
    require_seed("random_state", random_state)
    require_workers("n_jobs", n_jobs)
    answers, views = as_comparisons(answers), Views(kernels)
    views.named_in(views.tables)  # It refuses a set of kernels that has no features.
    rows = UsableRows.of(answers, views.has_any(answers.items))
    rows.warn()
    usable = rows.mask
    return importance_of(
        kernels, answers if usable.all() else answers[usable], random_state, n_jobs
    )


def importance_of(
    kernels: Mapping[str, Kernel], answers: Comparisons, random_state: Any, n_jobs: int | None
) -> pd.DataFrame:
    """As :func:`kernel_importance`, for answers whose items all have features."""
    trial = KernelTrial.of(kernels, answers, n_jobs, random_state)
    table = pd.DataFrame({"weight": trial.shares} | dict.fromkeys(_INTERVALS, 0.0)).rename_axis(
        "kernel"
    )
    if not trial.relevant:
        sentences = [NO_KERNEL_HELPS]
    elif trial.judgment is None or not trial.judgment.measures_every_kernel:
        table.loc[trial.relevant, _INTERVALS] = np.nan
        sentences = [
            "There are too few answers for each item to measure what each kernel adds, so the weights are a guess."
        ]
    else:
        with one_blas_thread():
            draws = trial.judgment.fitted.draws(_DRAWS, np.random.default_rng(trial.seed))
            contest = _Contest(trial.judgment.scored, trial.relevant, draws)
            table.loc[trial.relevant, ["low", "high"]] = contest.weight_intervals()
            table.loc[trial.relevant, ["gain", "gain_low", "gain_high"]] = contest.gains()
            sentences = [*contest.ranking(), *_on_copies(trial)]
    if trial.junk:
        noun = "kernel" if len(trial.junk) == 1 else "kernels"
        sentences.append(f"The {noun} {_joined(trial.junk)} did no better than chance.")
    if (
        trial.is_possible
        and len(trial.relevant) < len(trial.factors)
        and len(trial.places) < _FEW_ITEMS
    ):
        sentences.append(
            f"With only {len(trial.places)} items, a useful kernel can fail that test."
        )
    for name, view in trial.factors.items():
        if n_lacking := int(np.count_nonzero(view.unknown)):
            sentences.append(
                f"The kernel {name} lacks {counted(n_lacking, 'item')}, which counts against it."
            )
    table.attrs["conclusion"] = " ".join(sentences)
    return table


@dataclass(frozen=True, eq=False)
class _Contest:
    """The best weighing of some kernels, beside the best without each of them and with each alone."""

    whole: Weighing
    names: list[str]
    draws: np.ndarray  # (draws, kernels), of the weights.

    @cached_property
    def without(self) -> list[np.ndarray]:
        """For each kernel, whether each row is predicted without it. One that has no weight changes nothing."""
        others = ~np.eye(len(self.names), dtype=bool)
        pairs = zip(others, self.whole.weights)
        return [
            self.whole.best_with(used).correct if weight else self.whole.correct
            for used, weight in pairs
        ]

    @cached_property
    def alone(self) -> list[Weighing]:
        return [self.whole.best_with(used) for used in np.eye(len(self.names), dtype=bool)]

    def weight_intervals(self) -> np.ndarray:
        """(kernels, 2)"""
        low, high = np.quantile(self.draws, [(1 - _LEVEL) / 2, (1 + _LEVEL) / 2], axis=0)
        return np.column_stack(
            [np.minimum(low, self.whole.weights), np.maximum(high, self.whole.weights)]
        )

    def gains(self) -> np.ndarray:
        """(kernels, 3): each gain, and the ends of its interval."""
        return np.array(
            [self.whole.interval(self.whole.correct - each, _LEVEL) for each in self.without]
        )

    def ranking(self) -> list[str]:
        """Which kernels the most missed one clearly outdoes, and which it does not."""
        if len(self.names) == 1:
            return [f"Only the kernel {self.names[0]} is shown to help."]
        first = int(np.argmin([self.whole.mean(each)[0] for each in self.without]))
        others = [number for number in range(len(self.names)) if number != first]
        behind = [self.names[other] for other in others if self._outdoes(first, other)]
        sentences = []
        if behind:
            sentences.append(f"The kernel {self.names[first]} matters more than {_joined(behind)}.")
        if len(behind) < len(others):
            equals = [name for name in self.names if name not in behind]
            sentences.append(
                f"These answers cannot show which of the kernels {_joined(equals)} matters most."
            )
        return sentences

    def _outdoes(self, first: int, other: int) -> bool:
        """It must be clearly more missed, or have clearly more weight and probably be more missed.

        It must also be no worse alone, since a kernel that has a copy is not missed.
        """
        n_pairs = max(
            math.comb(np.count_nonzero(self.whole.weights), 2), 1
        )  # These same answers picked the first.
        risk = (1 - _LEVEL) / n_pairs
        has_more_weight = np.mean(self.draws[:, first] <= self.draws[:, other]) < risk / 2
        level = _IN_SUPPORT if has_more_weight else 1 - risk
        least_lead = self.whole.interval(self.without[other] - self.without[first], level)[1]
        return least_lead > 0 and self.alone[first].log_loss <= self.alone[other].log_loss


def _on_copies(trial: KernelTrial) -> list[str]:
    """A sentence for each set of kernels that are much alike."""
    factors = [trial.factors[name].factor[:_MOST_TO_ALIGN] for name in trial.relevant]
    products = np.array(
        [[np.sum((first.T @ second) ** 2) for first in factors] for second in factors]
    )
    alignments = products / np.sqrt(np.outer(products.diagonal(), products.diagonal()) + 1e-300)
    n_sets, sets = connected_components(alignments > _COPIES)
    names = [
        [name for name, own in zip(trial.relevant, sets) if own == number]
        for number in range(n_sets)
    ]
    return [
        f"The kernels {_joined(same)} are much alike, so each may gain little beside the rest."
        for same in names
        if len(same) > 1
    ]


def _joined(names: list[str]) -> str:
    *most, last = map(str, names)
    return f"{', '.join(most)} and {last}" if most else last
