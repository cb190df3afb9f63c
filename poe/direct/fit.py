"""What OrdinalEmbedding found."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from sklearn.base import clone

from poe.answers.comparisons import Comparisons
from poe.answers.coverage import compact, connected_groups
from poe.answers.flattening import sample_of
from poe.answers.sampling import RowsSampled
from poe.direct.notices import (
    FeaturesUnproven,
    FeaturesUnused,
    RestartsDiffer,
    on_items_without_features,
    on_series,
)
from poe.direct.recipe import DirectRecipe
from poe.fitting.direct_problem import DirectProblem
from poe.fitting.fit import Fit
from poe.fitting.notices import on_groups, on_structure
from poe.fitting.parts import FeatureUse, SearchOutcome
from poe.fitting.placing.placer import Placer
from poe.likelihood.losses.row_losses import ROW_LOSSES
from poe.likelihood.noise import PowerLaw
from poe.likelihood.objective import Setting
from poe.likelihood.observers import SharedObserver
from poe.support.advice import advice
from poe.support.notice import Notice
from poe_kernels import Kernel

_ANOTHER_MAP = 0.1  # The Procrustes distance past which two maps tell different stories.


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DirectFit(Fit):
    """The noise law is the power law of ``noise_power`` round ``noise_pivot``."""

    search: SearchOutcome
    alpha: float
    noise_power: float
    noise_pivot: float
    lapse: float

    @property
    def chosen(self) -> dict[str, object]:
        chosen: dict[str, object] = {
            "dimension_range": self.search.dimension_range,
            "alpha": self.alpha,
            "noise_power": self.noise_power,
            "lapse": self.lapse,
            "has_structure": self.has_structure,
            "restart_distance": self.search.restart_distance,
        }
        if self.features:
            chosen["kernel_weights"] = self.kernel_weights
            chosen["free_share"] = self.features.free_share
            chosen["with_prior"] = self.features.prior is not None
        return chosen

    @property
    def problem(self) -> DirectProblem:
        noise_law = PowerLaw(self.noise_power, self.noise_pivot)
        setting = Setting(self.dimension, self.alpha, noise_law, self.lapse, penalty=self.penalty)
        moved = self.features.order if self.features else np.arange(len(self.items))
        return DirectProblem(self.map, setting, self.settings.loss, moved)

    @property
    def has_fixed_axes(self) -> bool:
        return self.raters is not None and bool(np.any(self.raters.weights != 1))

    def sample_of(self, answers: Comparisons) -> RowsSampled | None:
        """It fits the ratings themselves, unless its loss needs rows, which it then draws anew."""
        if not answers.has_ratings:
            return answers.sample
        return sample_of(answers.questions) if self.settings.loss in ROW_LOSSES else None

    def recipe(self) -> DirectRecipe:
        estimator = clone(self.settings).set_params(
            n_components=self.dimension,
            alpha=self.alpha,
            noise_power=self.noise_power,
            n_init=1,
            device=self.refit_device,
        )
        seconds_per_row = (self.dimension + 10) / 1e7
        overhead = seconds_per_row * 40 * len(self.items) if self.kernels else 0.0
        spreads = self.raters.spreads if self.raters and self.raters.is_used else None
        return DirectRecipe(
            estimator, seconds_per_row, overhead, problem=self.problem, spreads=spreads
        )

    @property
    def _observer(self) -> SharedObserver:
        if self.raters and self.raters.is_used:
            return self.raters.observer(self.lapse)
        return SharedObserver(self.lapse)

    @property
    def _remedy_if_stopped(self) -> str:
        return advice("Raise {max_iter} or {alpha}.")

    def _placer(self, kernels: Mapping[str, Kernel]) -> Placer:
        assert self.features is not None
        use = self.features
        return Placer(kernels, self.items, self.points, use.order, use.prior, junk=self.junk)

    def _notices_on(self, answers: Comparisons) -> list[Notice]:
        if self.kernels and self.features:
            notices = self._on_features(answers, self.kernels, self.features)
        else:
            notices = on_groups(answers)
        notices += on_structure(self.has_structure)
        notices += self._on_restarts(answers)
        return notices + on_series(answers, self.dimension)

    def _on_features(
        self, answers: Comparisons, kernels: Mapping[str, Kernel], use: FeatureUse
    ) -> list[Notice]:
        # A prior from features connects what answers do not.
        notices = [] if use.prior else on_groups(compact(answers))
        notices += on_items_without_features(answers, kernels)
        if self.has_structure and use.free_share == 1:
            notices.append(FeaturesUnused())
        if self.has_structure and use.is_unproven:
            notices.append(FeaturesUnproven())
        return notices

    def _on_restarts(self, answers: Comparisons) -> list[Notice]:
        """Restarts must differ if there is no structure, or if no answer links some groups."""
        distance = self.search.restart_distance or 0.0
        if distance <= _ANOTHER_MAP or self.has_structure is False:
            return []
        n_groups = sum(len(group) > 1 for group in connected_groups(answers))
        return [RestartsDiffer(distance, self.dimension)] if n_groups <= 1 else []
