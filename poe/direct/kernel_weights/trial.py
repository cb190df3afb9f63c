"""Judge named kernels on left-out items. Every estimator that weighs kernels, and kernel_importance, does it here."""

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
from poe.direct.kernel_weights.left_out import OwnDistances, Regression, maps_without_features
from poe.direct.kernel_weights.shuffles import Relevance, relevance_of
from poe.fitting.placing.regression import completed, own_views
from poe.fitting.placing.views import Views
from poe.likelihood.priors import KernelFactor
from poe_kernels import LINEAR_KINDS, Kernel, choose_landmarks

log = logging.getLogger(__name__)
_FEWEST_ITEMS = 8  # Fewer have too few orders for a kernel to beat its shuffles.
_MOST_ROWS, _MOST_ITEMS = 100_000, 60_000  # A larger study is judged on a sample of its rows.
_LANDMARKS = 500
NO_KERNEL_HELPS = "No kernel helps: none predicts the answers clearly better than it does with its items shuffled."


@dataclass(frozen=True, eq=False)
class KernelTrial:
    """Some kernels, made ready to be judged by a study. Each step is taken when it is first needed.

    Attributes
    ----------
    rows, weights : the answers that judge them, as quadruplets of the views' items
    places : of those items, among all that the study's answers name
    views : for each kernel that has features and tells some items apart
    """

    kernels: Mapping[str, Kernel]
    answers: Comparisons
    seed: int
    n_jobs: int | None
    rows: np.ndarray
    weights: np.ndarray
    places: np.ndarray
    views: dict[str, KernelFactor]

    @classmethod
    def of(
        cls,
        kernels: Mapping[str, Kernel],
        answers: Comparisons,
        n_jobs: int | None,
        random_state: Any = 0,
    ) -> "KernelTrial":
        """Estimators leave the seed alone, so that a study has one set of weights, whatever is then fitted."""
        log.info("Judging the kernels")
        used = np.flatnonzero(answers.weights > 0)
        is_named = appearances(answers) > 0
        most = _MOST_ROWS if is_named.sum() <= _MOST_ITEMS else _MOST_ITEMS // 3
        used = used[choose_landmarks(len(used), most)]
        places, rows = np.unique(answers.quadruplets[used], return_inverse=True)
        with one_blas_thread():
            views = own_views(kernels, answers.items[places], _LANDMARKS).views
        seed = int(np.random.default_rng(random_state).integers(2**31))
        weights = capped(np.array(answers.weights[used], dtype=float))
        places = (np.cumsum(is_named) - 1)[places]
        return cls(kernels, answers, seed, n_jobs, rows.reshape(-1, 4), weights, places, views)

    @property
    def is_possible(self) -> bool:
        """Whether the study is large enough to judge any kernel."""
        return len(self.places) >= _FEWEST_ITEMS and len(self.rows) >= FEWEST_QUESTIONS

    @cached_property
    def relevance(self) -> dict[str, Relevance]:
        """Among few items, one strong kernel's pattern is noise enough to hide another.

        So a kernel that fails is tested again, on the rows that the own distances of the accepted ones leave in doubt.
        """
        found = {name: self._tested(name, self.weights) for name in self.views}
        ready = [self.views[name] for name in found if found[name].is_ready]
        failed = [name for name in found if not found[name].is_relevant]
        if ready and failed:
            doubts = self.weights * (1 - chances_by_own_distances(ready, self.rows, self.weights))
            found |= {name: self._tested(name, doubts) for name in failed}
        return found

    def _tested(self, name: str, weights: np.ndarray) -> Relevance:
        """On the items that have the view."""
        view = self.views[name]
        has = view.unknown == 0
        used, place = has[self.rows].all(axis=1), np.cumsum(has) - 1
        with one_blas_thread():
            return relevance_of(
                view.factor if has.all() else view.factor[has],
                place[self.rows[used]],
                weights[used],
            )

    @property
    def relevant(self) -> list[str]:
        """The kernels that beat their shuffles. In too small a study, none can be ruled out."""
        return [
            name for name in self.views if not self.is_possible or self.relevance[name].is_relevant
        ]

    @cached_property
    def regression(self) -> Regression | None:
        """None if the answers are too few for a map without features."""
        counts, questions = appearances(self.answers), self.answers.questions
        is_named = counts > 0
        if len(self.answers) < is_named.sum():
            return None
        questions = questions.where(questions.naming_only(is_named) & (questions.counts > 0))
        questions = questions.renumbered(np.cumsum(is_named) - 1)
        maps = maps_without_features(
            questions, int(is_named.sum()), np.random.default_rng(self.seed), self.n_jobs
        )
        if maps is None:
            return None
        predictor = Regression.of(
            self._relevant_views, self.places, maps, counts[is_named][self.places]
        )
        return predictor if len(predictor.rows) else None

    @cached_property
    def own_distances(self) -> OwnDistances | None:
        """None if every kernel is of use only after learning."""
        is_ready = np.array([self.relevance[name].is_ready for name in self.relevant])
        if not is_ready.any():
            return None
        return OwnDistances.of(self._relevant_views, self.places, self.rows, self.weights, is_ready)

    @cached_property
    def judgment(self) -> Judgment | None:
        """Of the relevant kernels. None if the answers cannot weigh them."""
        if not self.is_possible or not self.relevant:
            return None
        with one_blas_thread():
            return judge(self.regression, self.own_distances, len(self.relevant))

    @cached_property
    def shares(self) -> dict[str, float]:
        """Each kernel's weight. They add up to 1, or are all 0 if no kernel helps. An identity kernel has none."""
        shares = dict.fromkeys(self.kernels, 0.0)
        if len(self.relevant) > 1 and self.judgment:
            return shares | dict(zip(self.relevant, self.judgment.fitted.weights.tolist()))
        return shares | {name: 1 / len(self.relevant) for name in self.relevant}

    @property
    def worth_trying(self) -> list[str]:
        """For a method that tests the features itself: the relevant kernels or, without any, the plausible ones."""
        return self.relevant or [name for name in self.views if self.relevance[name].is_plausible]

    def junk_beside(self, used: list[str]) -> list[str]:
        """The other kernels that have features. If none is used, nothing better could take their place."""
        has_features = [
            name for name, kernel in self.kernels.items() if Views({name: kernel}).tables
        ]
        return [name for name in has_features if name not in used] if used else []

    @property
    def junk(self) -> list[str]:
        return self.junk_beside(self.relevant)

    def for_a_network(self) -> "KernelTrial":
        """Layers can use features on which no linear map gets a grip. So a linear kernel that fails is tried as rbf."""
        failed = [name for name in self.views if name not in self.relevant]
        curved = {
            name: self.kernels[name].as_rbf()
            for name in failed
            if self.kernels[name].kind in LINEAR_KINDS
        }
        if not curved:
            return self
        again = KernelTrial.of({**self.kernels, **curved}, self.answers, self.n_jobs)
        return again if set(again.relevant) & set(curved) else self

    def shares_with_identity(self) -> dict[str, float]:
        """As ``shares``, but identity kernels share what the features leave unexplained."""
        identities = [
            name for name, kernel in self.kernels.items() if not Views({name: kernel}).tables
        ]
        if not identities:
            return self.shares
        free = len(identities) / (len(identities) + len(self.relevant))
        if self.judgment and self.regression:
            alone = Weighing.even(self.regression, len(self.relevant)).best()
            free = Regression.free_share(alone.parameters[:-1])
        of_features = {name: (1 - free) * share for name, share in self.shares.items()}
        return of_features | dict.fromkeys(identities, free / len(identities))

    @property
    def _relevant_views(self) -> list[KernelFactor]:
        return list(completed({name: self.views[name] for name in self.relevant}).values())


def weighted_sum(kernels: Mapping[str, Kernel], shares: Mapping[str, float]) -> Kernel:
    """In which each kernel has its share of the variance. If none has any, they count evenly."""
    if not any(shares.values()):
        shares = dict.fromkeys(shares, 1.0)
    sizes = {
        name: sum(weight for weight, _ in kernel.named_terms(name).values())
        for name, kernel in kernels.items()
    }
    return Kernel.sum(
        kernels, {name: share / (sizes[name] or 1.0) for name, share in shares.items()}
    )


def weight_warnings(shares: Mapping[str, float]) -> list[str]:
    """For a map that is made from the features alone."""
    consequence = " So every weight is 0. The map was made from all the kernels evenly, and cannot place new items."
    return [] if any(shares.values()) else [NO_KERNEL_HELPS + consequence]
