"""Judge named kernels on left-out items, for every estimator and for kernel_importance."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from poe.answers.comparisons import Comparisons
from poe.answers.coverage import appearances
from poe.answers.questions import capped
from poe.answers.splitting import FEWEST_QUESTIONS
from poe.compute.workers import one_blas_thread
from poe.direct.kernel_weights.judgment import Judgment, Weighing, chances_by_own_distances, judge
from poe.direct.kernel_weights.left_out import (
    LeftOutRegression,
    OwnDistances,
    maps_without_features,
)
from poe.direct.kernel_weights.shuffles import Relevance, relevance_of
from poe.fitting.placing.kernel_factors import completed, partial_factors
from poe.fitting.placing.views import Views
from poe.likelihood.priors import KernelFactor
from poe.support.notice import Notice
from poe_kernels import LINEAR_KINDS, Kernel, sample_positions

log = logging.getLogger(__name__)

_FEWEST_ITEMS = 8  # Fewer have too few orders for a kernel to beat its shuffles.
# A study with more rows or items than these is judged on a sample of its rows.
_MOST_ROWS = 100_000
_MOST_ITEMS = 60_000
_LANDMARKS = 500
NO_KERNEL_HELPS = (
    "These answers cannot show that any kernel helps: none predicts them clearly better than it "
    "does with its items shuffled."
)


class NoKernelHelps(Notice):
    """For a map that is made from the features alone."""

    text = (
        f"{NO_KERNEL_HELPS} So every weight is 0. The map was made from all the kernels evenly, "
        "and cannot place new items."
    )


@dataclass(frozen=True, eq=False)
class KernelTrial:
    """Some kernels, made ready to be judged by a study. Each step is taken when it is first needed.

    Attributes
    ----------
    rows, weights
        The answers that judge them, as quadruplets of the factors' items.
    places
        The positions of those items, among all that the study's answers name.
    factors
        A factor for each kernel that has features and tells some items apart.
    """

    kernels: Mapping[str, Kernel]
    answers: Comparisons
    seed: int
    n_jobs: int | None
    rows: np.ndarray
    weights: np.ndarray
    places: np.ndarray
    factors: dict[str, KernelFactor]

    @classmethod
    def of(
        cls,
        kernels: Mapping[str, Kernel],
        answers: Comparisons,
        n_jobs: int | None,
        random_state: Any = 0,
    ) -> "KernelTrial":
        """Estimators leave the seed alone, so that a study has one set of weights for them all."""
        log.info("Judging the kernels")
        is_named = appearances(answers) > 0
        most_rows = _MOST_ROWS if is_named.sum() <= _MOST_ITEMS else _MOST_ITEMS // 3
        used = np.flatnonzero(answers.weights > 0)
        used = used[sample_positions(len(used), most_rows)]
        positions, rows = np.unique(answers.quadruplets[used], return_inverse=True)
        with one_blas_thread():
            factors = partial_factors(kernels, answers.items[positions], _LANDMARKS).by_kernel
        among_named = np.cumsum(is_named) - 1
        return cls(
            kernels=kernels,
            answers=answers,
            seed=int(np.random.default_rng(random_state).integers(2**31)),
            n_jobs=n_jobs,
            rows=rows.reshape(-1, 4),
            weights=capped(np.array(answers.weights[used], dtype=float)),
            places=among_named[positions],
            factors=factors,
        )

    @property
    def is_possible(self) -> bool:
        """Whether the study is large enough to judge any kernel."""
        return len(self.places) >= _FEWEST_ITEMS and len(self.rows) >= FEWEST_QUESTIONS

    @cached_property
    def relevance(self) -> dict[str, Relevance]:
        """Among few items, one strong kernel's pattern is noise enough to hide another.

        So a kernel that fails is tested again, on the rows that the own distances of the accepted
        ones leave in doubt.
        """
        relevance = {name: self._tested(name, self.weights) for name in self.factors}
        ready = [self.factors[name] for name in relevance if relevance[name].is_ready]
        failed = [name for name in relevance if not relevance[name].is_relevant]
        if ready and failed:
            doubts = self.weights * (1 - chances_by_own_distances(ready, self.rows, self.weights))
            relevance |= {name: self._tested(name, doubts) for name in failed}
        return relevance

    def _tested(self, name: str, weights: np.ndarray) -> Relevance:
        """On the items that have the view."""
        factor = self.factors[name].factor
        has_view = self.factors[name].unknown == 0
        if not has_view.all():
            factor = factor[has_view]
        is_used = has_view[self.rows].all(axis=1)
        new_positions = np.cumsum(has_view) - 1
        with one_blas_thread():
            return relevance_of(factor, new_positions[self.rows[is_used]], weights[is_used])

    @property
    def relevant(self) -> list[str]:
        """The kernels that beat their shuffles. In too small a study, none can be ruled out."""
        if not self.is_possible:
            return list(self.factors)
        return [name for name in self.factors if self.relevance[name].is_relevant]

    @cached_property
    def regression(self) -> LeftOutRegression | None:
        """None if the answers are too few for a map without features."""
        counts = appearances(self.answers)
        is_named = counts > 0
        n_named = int(is_named.sum())
        if len(self.answers) < n_named:
            return None
        questions = self.answers.questions
        questions = questions.where(questions.naming_only(is_named) & (questions.counts > 0))
        questions = questions.renumbered(np.cumsum(is_named) - 1)
        rng = np.random.default_rng(self.seed)
        maps = maps_without_features(questions, n_named, rng, self.n_jobs)
        if maps is None:
            return None
        counts = counts[is_named][self.places]
        predictor = LeftOutRegression.of(self._relevant_factors, self.places, maps, counts)
        return predictor if len(predictor.rows) else None

    @cached_property
    def own_distances(self) -> OwnDistances | None:
        """None if every kernel is of use only after learning."""
        is_ready = np.array([self.relevance[name].is_ready for name in self.relevant])
        if not is_ready.any():
            return None
        factors = self._relevant_factors
        return OwnDistances.of(factors, self.places, self.rows, self.weights, is_ready)

    @cached_property
    def judgment(self) -> Judgment | None:
        """Of the relevant kernels. None if the answers cannot weigh them."""
        if not self.is_possible or not self.relevant:
            return None
        with one_blas_thread():
            return judge(self.regression, self.own_distances, len(self.relevant))

    @cached_property
    def shares(self) -> dict[str, float]:
        """Each kernel's weight. They add up to 1, or are all 0 if no kernel helps.

        An identity kernel has none.
        """
        shares = dict.fromkeys(self.kernels, 0.0)
        if len(self.relevant) > 1 and self.judgment:
            return shares | dict(zip(self.relevant, self.judgment.fitted.weights.tolist()))
        return shares | {name: 1 / len(self.relevant) for name in self.relevant}

    @property
    def worth_trying(self) -> list[str]:
        """For a method that tests the features itself: the relevant kernels, or plausible ones."""
        return self.relevant or [name for name in self.factors if self.relevance[name].is_plausible]

    def junk_beside(self, used: list[str]) -> list[str]:
        """The other kernels with features. If none is used, nothing could take their place."""
        if not used:
            return []
        return [name for name in self.kernels if name not in used and self._has_features(name)]

    @property
    def junk(self) -> list[str]:
        return self.junk_beside(self.relevant)

    def for_a_network(self) -> "KernelTrial":
        """Layers can use features on which no linear map gets a grip.

        So a linear kernel that fails is tried again as rbf.
        """
        failed = {name: self.kernels[name] for name in self.factors if name not in self.relevant}
        curved = {
            name: kernel.as_rbf() for name, kernel in failed.items() if kernel.kind in LINEAR_KINDS
        }
        if not curved:
            return self
        again = KernelTrial.of({**self.kernels, **curved}, self.answers, self.n_jobs)
        return again if set(again.relevant) & set(curved) else self

    def shares_with_identity(self) -> dict[str, float]:
        """As ``shares``, but identity kernels share what the features leave unexplained."""
        identities = [name for name in self.kernels if not self._has_features(name)]
        if not identities:
            return self.shares
        free = len(identities) / (len(identities) + len(self.relevant))
        if self.judgment and self.regression:
            by_regression = Weighing.even(self.regression, len(self.relevant)).best()
            free = LeftOutRegression.free_share(by_regression.parameters[:-1])
        of_features = {name: (1 - free) * share for name, share in self.shares.items()}
        return of_features | dict.fromkeys(identities, free / len(identities))

    def _has_features(self, name: str) -> bool:
        return bool(Views({name: self.kernels[name]}).tables)

    @property
    def _relevant_factors(self) -> list[KernelFactor]:
        return list(completed({name: self.factors[name] for name in self.relevant}).values())


def weighted_sum(kernels: Mapping[str, Kernel], shares: Mapping[str, float]) -> Kernel:
    """In which each kernel has its share of the variance. If none has any, they count evenly."""
    if not any(shares.values()):
        shares = dict.fromkeys(shares, 1.0)
    weights = {}
    for name, share in shares.items():
        variance = sum(weight for weight, _ in kernels[name].named_terms(name).values())
        weights[name] = share / (variance or 1.0)
    return Kernel.sum(kernels, weights)


def on_weights(shares: Mapping[str, float]) -> list[Notice]:
    return [] if any(shares.values()) else [NoKernelHelps()]
