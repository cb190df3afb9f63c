"""OENN from end to end: choose what was left open, then train. Importing this file loads torch."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from sklearn.base import BaseEstimator

from poe.answers import naming
from poe.answers.comparisons import Comparisons
from poe.answers.coverage import appearances, compact
from poe.compute import geometry, torch_device
from poe.compute.arrays import to_host
from poe.compute.choosing import meaning_of
from poe.compute.devices import CPU, TORCH_CPU, Device
from poe.direct import graph_start
from poe.direct.kernel_weights.trial import KernelTrial, weighted_sum
from poe.fitting.folds import folds_to_tune_on
from poe.fitting.placing.factors import leading_columns, mapped
from poe.fitting.placing.missing import on_featured_items
from poe.fitting.placing.views import Views
from poe.likelihood.asked_pairs import AskedPairs
from poe.oenn import search, training
from poe.oenn.design import NetworkDesign, draw_codes
from poe.oenn.fit import Codes, NetworkFit
from poe.oenn.network import Network
from poe.oenn.search import ChosenSettings, FoldInputs
from poe.support.advice import advice
from poe.support.checks import listing, require_memory
from poe_kernels import FeatureMap, Kernel

_ROWS_FOR_A_GPU = 200_000  # For the search, once torch is loaded anyway.
_LANDMARKS = 1000  # For the kernels of a large study. Only their leading eigenvectors are used.
# Among a few items, early steps can switch off every unit of a layer, which then gets no gradient.
_MOST_STARTS = 3
_IF_THE_GPU_IS_FULL = advice("Lower {batch_size} or {width}, or use {device=cpu}.")


class _FeatureInputs(NamedTuple):
    """The maps from features to inputs, and the inputs of some items, of total variance 1."""

    maps: dict[str, FeatureMap]
    inputs: np.ndarray


def fit_network(settings: BaseEstimator, answers: Comparisons) -> NetworkFit:
    """``settings`` is an unfitted OENN."""
    job = _Job(settings, torch_device.working_device(meaning_of(settings.device)))
    if settings.kernels:
        return job.on_features(settings.usable(answers), settings.kernels)
    return job.on_codes(answers)


@dataclass(frozen=True)
class _Job:
    """An OENN's settings, and the device that its layers train on."""

    settings: BaseEstimator
    device: torch.device

    def on_codes(self, answers: Comparisons) -> NetworkFit:
        self._design(answers, self._dimension or 1)  # Refuse what cannot fit before the search.
        searching_on = self._device_for_search(answers)
        with self._searching(searching_on, answers):
            chosen = self._given or search.for_codes(
                answers,
                self._dimension,
                self._alpha,
                self.settings.n_jobs,
                searching_on,
                np.random.default_rng(self.settings.random_state),
            )
            plan = self._plan(chosen.alpha)
            if chosen.alpha:
                plan = _with_springs(plan, answers, chosen.dimension, searching_on)

        rng = np.random.default_rng(self.settings.random_state)
        design = self._design(answers, chosen.dimension)
        seed = int(rng.integers(2**63))
        codes = Codes(self.settings.codes, design.n_items, design.n_inputs, seed)
        trained = self._train(design, draw_codes(*codes), answers, plan, rng)
        fit = self._fit_from(trained, answers, chosen)
        return replace(fit, codes=codes, penalty="pairs" if chosen.alpha else "trace")

    def on_features(self, answers: Comparisons, kernels: Mapping[str, Kernel]) -> NetworkFit:
        rows = on_featured_items(answers, kernels)
        trial = KernelTrial.of(kernels, answers, self.settings.n_jobs).for_a_network()
        weights = trial.shares_with_identity()
        junk = trial.junk
        del trial  # Its factors are large.
        views = Views({"sum": weighted_sum(kernels, weights)})
        with self._searching(self._device_for_search(rows), rows):
            chosen = self._given or self._choose_for_features(answers, views)

        rng = np.random.default_rng(self.settings.random_state)
        maps, inputs = self._feature_inputs(views, rows.items)
        design = self._design(rows, chosen.dimension, inputs)
        plan = self._plan(chosen.alpha, search.path_to(chosen.alpha, rows))
        trained = self._train(design, inputs, rows, plan, rng)
        trained = trained._replace(points=trained.network(inputs))  # Exactly what transform gives.
        return replace(
            self._fit_from(trained, rows, chosen),
            maps=maps,
            order=np.argsort(-appearances(rows), kind="stable"),
            kernel_weights=weights,
            junk=junk,
        )

    @property
    def _dimension(self) -> int | None:
        return None if self.settings.n_components == "auto" else int(self.settings.n_components)

    @property
    def _alpha(self) -> float | None:
        return None if self.settings.alpha == "auto" else float(self.settings.alpha)

    @property
    def _given(self) -> ChosenSettings | None:
        """The settings, if they leave nothing to choose."""
        if self._dimension is None or self._alpha is None:
            return None
        return ChosenSettings(self._dimension, self._alpha, has_structure=True)

    @property
    def _device_for_rows(self) -> Device:
        """The pair operator's torch code is for CUDA. Beside any other device the loops serve."""
        if self.device.type == "cuda" or self.settings.device == TORCH_CPU:
            return torch_device.TorchDevice(self.device)
        return CPU

    def _device_for_search(self, answers: Comparisons) -> Device:
        """The search is like a direct fit, and a small one is quicker on the host."""
        if len(answers) >= _ROWS_FOR_A_GPU or self.settings.device == TORCH_CPU:
            return self._device_for_rows
        return CPU

    def _searching(self, device: Device, answers: Comparisons) -> AbstractContextManager[None]:
        job = f"Choosing OENN's settings for {len(answers.items):,} items"
        return device.running(job, advice("Use {device=cpu}."))

    def _plan(self, alpha: float, path: tuple[float, ...] = ()) -> training.TrainingSettings:
        return training.TrainingSettings(
            alpha,
            self.settings.optimizer,
            self.settings.learning_rate,
            self.settings.max_iter,
            path=path,
            rows_on=self._device_for_rows,
        )

    def _choose_for_features(self, answers: Comparisons, views: Views) -> ChosenSettings:
        rng = np.random.default_rng(self.settings.random_state)
        rng_of_networks = np.random.default_rng(rng.integers(2**31))

        def inputs_of(train: Comparisons, test: Comparisons) -> FoldInputs:
            train = compact(train)
            maps, inputs = self._feature_inputs(views, train.items)
            positions = np.flatnonzero(appearances(test))
            items = test.items[positions]
            [tested] = mapped(maps, views.stored(items), naming.find(items, train.items))
            return FoldInputs(train, inputs, tested, positions)

        def train(fold: FoldInputs, dimension: int, alpha: float, start: Network | None) -> Network:
            rows = fold.train
            design = self._design(rows, dimension, fold.inputs)
            plan = self._plan(alpha, search.path_to(alpha, rows))
            if start is None:
                plan = replace(plan, is_a_trial=True)
                return self._train(design, fold.inputs, rows, plan, rng_of_networks).network
            with self._explaining_memory(design):
                return training.retrain(
                    start,
                    design,
                    fold.inputs,
                    rows.quadruplets,
                    rows.weights,
                    plan,
                    self.device,
                    rng_of_networks,
                )

        has_tables = bool(Views(self.settings.kernels).tables)
        folds = folds_to_tune_on(answers, by_item=has_tables, rng=rng)
        return search.for_features(answers, folds, self._dimension, self._alpha, inputs_of, train)

    def _feature_inputs(self, views: Views, items: np.ndarray) -> _FeatureInputs:
        maps, [factor], _ = views.fit(items, _LANDMARKS)
        feature_map, inputs = leading_columns(maps["sum"], factor)
        if not inputs.size:
            raise ValueError(
                f"The features {listing(self.settings.kernels)} are the same for every item, "
                "so they cannot make a map."
            )
        return _FeatureInputs({"sum": feature_map}, inputs)

    def _design(
        self, answers: Comparisons, dimension: int, inputs: np.ndarray | None = None
    ) -> NetworkDesign:
        """For codes, unless there are ``inputs``. It is refused unless it fits in memory."""
        settings = self.settings
        design = NetworkDesign.choose(
            len(answers.items),
            dimension,
            settings.codes if inputs is None else "features",
            settings.code_length if inputs is None else inputs.shape[1],
            settings.width,
            settings.batch_size,
            settings.optimizer,
        )
        host_bytes = design.host_bytes(len(answers), on_gpu=self.device.type == "cuda")
        remedy = advice("Lower {batch_size} or {width}, or use {method=ordinal}.")
        require_memory(host_bytes, _name_of(design), remedy)
        precision = training.precision_of_layers(design, self.device)
        gpu_bytes = design.gpu_bytes(len(answers), precision.itemsize)
        torch_device.require_gpu_memory(
            self.device, gpu_bytes, _name_of(design), _IF_THE_GPU_IS_FULL
        )
        return design

    def _explaining_memory(self, design: NetworkDesign) -> AbstractContextManager[None]:
        return torch_device.explain_out_of_memory(
            self.device, _name_of(design), _IF_THE_GPU_IS_FULL
        )

    def _train(
        self,
        design: NetworkDesign,
        inputs: np.ndarray,
        answers: Comparisons,
        plan: training.TrainingSettings,
        rng: np.random.Generator,
    ) -> training.TrainedNetwork:
        with self._explaining_memory(design):
            for _ in range(_MOST_STARTS):
                trained = training.train(
                    design, inputs, answers.quadruplets, answers.weights, plan, self.device, rng
                )
                has_spread = np.ptp(trained.points, axis=0).any()
                if has_spread:
                    break
        return trained

    def _fit_from(
        self, trained: training.TrainedNetwork, answers: Comparisons, chosen: ChosenSettings
    ) -> NetworkFit:
        """Centred and on principal axes."""
        centre = trained.points.mean(axis=0, dtype=float)
        centred = trained.points - centre
        rotation = geometry.principal_rotation(centred)
        return NetworkFit(
            settings=self.settings,
            items=answers.items,
            points=centred @ rotation,
            report=trained.report,
            network=trained.network.moved(rotation, centre),
            alpha=chosen.alpha,
            has_structure=chosen.has_structure,
            device=TORCH_CPU if self.settings.device == TORCH_CPU else str(self.device),
        )


def _with_springs(
    plan: training.TrainingSettings, answers: Comparisons, dimension: int, device: Device
) -> training.TrainingSettings:
    """With the springs on the asked pairs, and a first map if the design is local.

    Each pair's spring is shared among the rows that have it.
    """
    n_items = len(answers.items)
    asked = AskedPairs.of_questions(answers.questions, n_items, device=device)
    pairs, edges, edge_of_row = device.number_rows(answers.quadruplets, n_items)
    pairs_of_rows = edges.take(edge_of_row, axis=0)
    rows_per_pair = np.bincount(pairs_of_rows.ravel())
    stiffness = to_host(asked.stiffness_of(device.put(pairs))) / rows_per_pair
    first_map = graph_start.from_graph(asked, dimension) if asked.is_local else None
    return replace(plan, stiffness=stiffness[pairs_of_rows], first_map=first_map)


def _name_of(design: NetworkDesign) -> str:
    return f"OENN of width {design.width:,} on {design.n_items:,} items"
