"""The ordinal embedding neural network."""

import importlib
import weakref
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np
from pandas.api.types import is_list_like
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from poe.answers import naming
from poe.answers.comparisons import Comparisons
from poe.answers.coverage import appearances, compact
from poe.compute import geometry
from poe.compute.arrays import to_host
from poe.compute.choosing import meaning_of
from poe.compute.devices import CPU, TORCH_CPU, Device
from poe.compute.solve_report import SolveReport
from poe.direct import graph_start
from poe.direct.kernel_weights.trial import KernelTrial, weight_warnings, weighted_sum
from poe.fitting.map_warnings import structure_warnings
from poe.fitting.placing.estimator import FeatureEstimator, placer_of
from poe.fitting.placing.missing import usable, with_all_features
from poe.fitting.placing.placer import Placer
from poe.fitting.placing.views import Views, leading_columns, mapped, terms_of
from poe.fitting.recipes import Recipe, ScaledRecipe
from poe.likelihood.asked_pairs import AskedPairs
from poe.oenn import search as selection
from poe.oenn.design import LEARNING_RATE, MAX_EPOCHS, NetworkDesign, draw_codes
from poe.oenn.network import Network
from poe.sdp.beta import folds_for
from poe.support.advice import advice
from poe.support.checks import (
    listing,
    refuse,
    require_choice,
    require_count,
    require_memory,
    require_positive,
)
from poe_kernels import FeatureMap, Kernel

_FEWEST_WEIGHTS = (
    1.5  # For each coordinate. In the benchmark oenn-scale, 2.4 are enough and 1 is not.
)
_ROWS_FOR_A_GPU = 200_000  # For the search, once torch is loaded anyway.
_LANDMARKS = 1000  # For the kernels of a large study. Only their leading eigenvectors are used.
_MOST_STARTS = 3  # Among a few items, early steps can switch off every unit of a layer, which then gets no gradient.
_COLLAPSED = 0.01  # A map's radius. Both losses set its scale near 1.
# Each network's torch module is made once, but neither saved nor pickled, so that a model opens without torch.
_modules: weakref.WeakKeyDictionary[Network, Any] = weakref.WeakKeyDictionary()


@dataclass(eq=False, repr=False)
class OENN(FeatureEstimator):
    """A network that maps each item's code or features to its coordinates (Haghiri, Vankadara and von Luxburg, 2019).

    ``OENN(2, alpha=0, codes="binary", optimizer="adam")`` is the paper's method. Fitting needs torch, from the extra
    ``neural``. A fitted model holds its weights as plain arrays, and only ``network_`` needs torch.

    Parameters
    ----------
    n_components : int or "auto"
        The number of dimensions of the map. ``auto`` chooses it on held-out answers.
    device : str
        Where to train: ``cpu``, ``cuda``, ``cuda:1`` or another torch device. ``auto`` uses a CUDA GPU if there is one,
        and otherwise the CPU. If the GPU does not work, ``auto`` warns and uses the CPU. ``torch-cpu`` runs the GPU's
        code on the CPU, to check it.
    random_state : int or None
        The seed for the folds, the codes, the first weights and the batches. One seed gives one result on the same CPU
        or CUDA GPU, with the same torch and number of threads. The global state of numpy and torch is not changed.
    codes : {"random", "binary"}
        Without kernels, the network's input for each item. ``random`` is a vector of random numbers. ``binary`` is the
        item's number in ceil(log2 n) bits, as in the paper, where n is the number of items.
    code_length : "auto" or int
        The length of a random code. ``auto`` makes it equal to the width, because long codes train much faster.
    width : "auto" or int
        The number of units in each of the three hidden layers. ``auto`` is 1.5 sqrt(n d) in d dimensions, so that the
        network has more weights than the map has coordinates. It is at least 64, or 120 + 2 d log2 n for binary codes.
        From 512 it is rounded to a multiple of 64. With kernels it is 64.
    batch_size : "auto" or int
        The most rows in one step. ``auto`` is 50 n and at least 30,000, which is often all; with Adam, 3 n and at
        least 5,000. Lower it to save memory.
    learning_rate : float
        Adam's step size. It is kept until the loss stops falling, and then lowered to 0.
    max_iter : int
        The largest number of epochs under one penalty. With kernels, training passes through a few weaker ones first.
    alpha : "auto" or float
        The penalty against noise, which is added to the mean loss. It is on the squared distances of the pairs that
        were asked about or, with kernels, on the weights. ``auto`` chooses it on held-out answers or, with kernels, on
        held-out items.
    optimizer : {"muon", "adam"}
        For the hidden layers' matrices. Muon takes several times fewer steps. Adam trains the rest either way.
    kernels : mapping from name to Kernel, optional
        The inputs are then the leading eigenvectors of their weighted sum, so that any item with features has a place.
        The network gains a linear path beside its layers, and the loss is logistic.
    missing : {"error", "drop"}
        With kernels, what to do with answers that name an item without features, in ``fit`` and ``score``.
    n_jobs : int or None
        The threads for choosing the settings and for the loss. None uses every core. torch keeps its own number.

    Attributes
    ----------
    alpha_ : float
    kernel_weights_ : dict
        With ``kernels``: each one's weight, judged on left-out items. They add up to 1, or are all 0 if none helps.
    network_ : torch.nn.Module
        The trained network, on the CPU. It maps :meth:`network_inputs` to coordinates. Training it further changes
        neither ``embedding_`` nor what ``transform`` and ``save`` use.
    solve_report_ : SolveReport
        The optimiser, device and precision, the final objective, the epochs, and the sizes that were used. Its seconds
        are for training, without the choice of settings.

    Examples
    --------
    >>> import poe
    >>> points = np.random.default_rng(0).random((20, 2))
    >>> answers = poe.datasets.simulate_answers(points, 1000, random_state=0)
    >>> model = poe.OENN(n_components=2, random_state=0).fit(answers)  # doctest: +SKIP
    >>> model.embedding_.shape  # doctest: +SKIP
    (20, 2)
    >>> model.score(answers) > 0.95  # doctest: +SKIP
    True
    """

    n_components: int | str = "auto"
    device: str = "auto"
    random_state: Any = None
    _: KW_ONLY
    codes: str = "random"
    code_length: int | str = "auto"
    width: int | str = "auto"
    batch_size: int | str = "auto"
    learning_rate: float = LEARNING_RATE
    max_iter: int = MAX_EPOCHS
    alpha: float | str = "auto"
    optimizer: str = "muon"
    kernels: Mapping[str, Kernel] | None = None
    missing: str = "error"
    n_jobs: int | None = None

    _choice: tuple[int, float, bool | None] = field(
        default=(0, 0.0, True), init=False
    )  # A selection.ChosenSettings.
    _network: Network | None = field(default=None, init=False)
    _codes: tuple[str, int, int, int] | None = field(
        default=None, init=False
    )  # The arguments of draw_codes.
    _maps: Any = field(default=None, init=False)  # The FeatureMaps that give its inputs, by name.
    _order: Any = field(default=None, init=False)  # As in Placer.
    _shares: dict[str, float] | None = field(default=None, init=False)
    _saved_state = FeatureEstimator._saved_state | {
        name: f"_{name}" for name in ("choice", "network", "codes", "maps", "order", "shares")
    }
    _when_stopped = "Raise {max_iter}."
    _fits_alone = True

    @property
    def alpha_(self) -> float:
        check_is_fitted(self)
        return self._choice[1]

    @property
    def kernel_weights_(self) -> dict[str, float]:
        check_is_fitted(self)
        if self._shares is None:
            raise AttributeError(
                "Only an OENN that was fitted with kernels, since release 0.4.0, has this."
            )
        return self._shares

    @property
    def network_(self) -> Any:
        network = self._kept_network()
        if network not in _modules:
            _modules[network] = _needing_torch("poe.oenn.torch_module").for_users(network)
        return _modules[network]

    def network_inputs(self, features: Mapping[str, Any] | None = None) -> np.ndarray:
        """What ``network_`` takes: each item's code, or its place on the kernels' leading eigenvectors.

        Parameters
        ----------
        features : mapping, optional
            As for :meth:`transform`, with every view that has a weight. By default, the rows are for ``items_``.

        Returns
        -------
        (items, inputs) array of float32

        Examples
        --------
        >>> points = model.network_(torch.from_numpy(model.network_inputs()))  # doctest: +SKIP
        """
        self._kept_network()
        if features is None and self._codes:
            return draw_codes(*self._codes)
        placer = placer_of(self)
        if features is None:
            values, places = placer.views.stored(self.items_), np.arange(len(self.items_))
        elif absent := placer.needed_tables - placer.views.named_in(features):
            raise ValueError(
                f"The network needs every view with a weight, and lacks {listing(sorted(absent))}."
            )
        else:
            _, values, places = placer.read(features, terms_of(self._maps))
        return np.hstack(mapped(self._maps, values, places), dtype=np.float32)

    def _kept_network(self) -> Network:
        check_is_fitted(self)
        if self._network is None:
            raise AttributeError(
                "This model was saved before release 0.3.0, without its network. Fit it again."
            )
        return self._network

    def _make_placer(self) -> Placer:
        given = self.kernels, self.items_, self.embedding_, self._order
        return Placer(*given, feature_maps=self._maps, network=self._network)

    def _turn(self, rotation: np.ndarray) -> None:
        self._network = self._network and self._network.moved(rotation)
        super()._turn(rotation)

    def _recipe(self) -> Recipe:
        once_saved = (
            "cpu" if self.device == "cpu" else "auto"
        )  # The GPU that it names may be on another machine.
        device = self._device or once_saved
        estimator = self._with_fixed_weights(
            n_components=self.n_components_, alpha=self.alpha_, device=device
        )
        overhead = (1.2 if self.kernels else 0.6) + len(self.items_) * self._n_weights / 1e8
        return ScaledRecipe(estimator, (self.n_components_ + 4) / 5e5, overhead, price="alpha")

    def _warnings(self, answers: Comparisons) -> list[str]:
        usable(self, answers, with_warning=True)
        messages = (
            [] if self.kernels else super()._warnings(answers)
        )  # Features connect what answers do not.
        messages += weight_warnings(self._shares) if self._shares else []
        if self._codes and self._n_weights < _FEWEST_WEIGHTS * self.embedding_.size:
            messages.append(
                f"The network has {self._n_weights:,} weights for {self.embedding_.size:,} coordinates, which is too "
                "few to place every item freely. " + advice("Raise {width}.")
            )
        if geometry.radius_of(self.embedding_) < _COLLAPSED and self.alpha != "auto":
            messages.append(advice("Every item is at nearly one point. Lower {alpha}."))
        return messages + structure_warnings(self._choice[2])

    @property
    def _n_weights(self) -> float:
        return sum(each.size for each in self._network.matrices) if self._network else np.inf

    def _fit(self, answers: Comparisons) -> None:
        self._check_settings()
        device = _needing_torch("poe.compute.torch_device").working_device(meaning_of(self.device))
        whole, answers = with_all_features(self, answers) if self.kernels else (answers, answers)
        if not self.kernels:  # Refuse what cannot fit before the search, and not after it.
            self._design(
                answers, 1 if self.n_components == "auto" else int(self.n_components), None, device
            )
        self._weigh_kernels(whole)
        # The search and the design are like a direct fit, and a small one is quicker on the host.
        is_on_device = len(answers) >= _ROWS_FOR_A_GPU or self.device == TORCH_CPU
        search_on = self._rows_on(device) if is_on_device else CPU
        job = f"Choosing OENN's settings for {len(answers.items):,} items"
        with search_on.running(job, advice("Use {device=cpu}.")):
            choice = self._choose(whole, device, search_on)
            is_on_pairs = bool(choice.alpha) and not self.kernels
            of_design = (
                _from_the_design(answers, choice.dimension, search_on) if is_on_pairs else {}
            )
        rng, self._penalty = (
            np.random.default_rng(self.random_state),
            "pairs" if is_on_pairs else "trace",
        )
        maps, inputs = self._fit_kernels(answers.items) if self.kernels else (None, None)
        design, codes = self._design(answers, choice.dimension, inputs, device), None
        if inputs is None:
            inputs = draw_codes(
                *(codes := (self.codes, design.n_items, design.n_inputs, int(rng.integers(2**63))))
            )
        settings = replace(self._settings(answers, choice.alpha, device), **of_design)
        trained, points, self.solve_report_ = _train(design, inputs, answers, settings, device, rng)
        points = trained(inputs) if self.kernels else points  # Exactly what transform gives.
        centre = points.mean(axis=0, dtype=float)
        rotation = geometry.principal_rotation(points - centre)
        self.items_, self.embedding_ = answers.items, (points - centre) @ rotation
        self._network, self._codes, self._maps = trained.moved(rotation, centre), codes, maps
        self._device = TORCH_CPU if self.device == TORCH_CPU else str(device)
        self._choice = (choice.dimension, choice.alpha, choice.has_structure)
        self._order = np.argsort(-appearances(answers), kind="stable") if self.kernels else None

    def _rows_on(self, device: Any) -> Device:
        """The pair operator's torch code is for CUDA. Beside any other device, the compiled loops work out the loss."""
        from poe.compute.torch_device import TorchDevice

        return TorchDevice(device) if device.type == "cuda" or self.device == TORCH_CPU else CPU

    def _check_settings(self) -> None:
        require_count("max_iter", self.max_iter)
        for name in ("n_components", "code_length", "width", "batch_size"):
            require_count(name, getattr(self, name), "auto")
        require_choice("codes", self.codes, ("random", "binary"))
        require_choice("optimizer", self.optimizer, ("muon", "adam"))
        require_choice("missing", self.missing, ("error", "drop"))
        require_positive("learning_rate", self.learning_rate)
        require_positive("alpha", self.alpha, "auto", zero=True)
        if is_list_like(self.device):
            refuse(
                "device", self.device, "'auto', 'cpu', 'cuda', 'torch-cpu' or another torch device"
            )

    def _weigh_kernels(self, answers: Comparisons) -> None:
        self._shares, self._junk = None, ()
        if self.kernels:
            trial = KernelTrial.of(self.kernels, answers, self.n_jobs).for_a_network()
            self._shares, self._junk = trial.shares_with_identity(), trial.junk

    def _with_fixed_weights(self, **settings: Any) -> "OENN":
        """An unfitted copy for a refit, which has the weighted sum for its one kernel."""
        if self.kernels and self._shares:
            settings["kernels"] = {"sum": weighted_sum(self.kernels, self._shares)}
        return clone(self).set_params(**settings)

    def _settings(self, answers: Comparisons, alpha: float, device: Any) -> Any:
        from poe.oenn.training import Settings

        path = selection.path_to(alpha, answers) if self.kernels else ()
        given = alpha, self.optimizer, self.learning_rate, self.max_iter
        return Settings(*given, path=path, rows_on=self._rows_on(device))

    def _choose(
        self, answers: Comparisons, device: Any, search_on: Device
    ) -> selection.ChosenSettings:
        from poe.oenn import training as network

        dimension = None if self.n_components == "auto" else int(self.n_components)
        alpha, rng = (
            None if self.alpha == "auto" else float(self.alpha),
            np.random.default_rng(self.random_state),
        )
        if dimension is not None and alpha is not None:
            return selection.ChosenSettings(dimension, alpha, True)
        if not self.kernels:
            return selection.for_codes(answers, dimension, alpha, self.n_jobs, search_on, rng)
        of_networks = np.random.default_rng(rng.integers(2**31))

        def train(
            fold: selection.FoldInputs, dimension: int, alpha: float, start: Network | None
        ) -> Network:
            design, settings = (
                self._design(fold.train, dimension, fold.inputs, device),
                self._settings(fold.train, alpha, device),
            )
            if start is None:
                return _train(
                    design,
                    fold.inputs,
                    fold.train,
                    replace(settings, is_a_trial=True),
                    device,
                    of_networks,
                )[0]
            rows = fold.train.quadruplets, fold.train.weights
            with _explaining_memory(design, device):
                return network.retrain(
                    start, design, fold.inputs, *rows, settings, device, of_networks
                )

        folds = folds_for(answers, bool(Views(self.kernels).tables), rng)
        return selection.for_features(answers, folds, dimension, alpha, self._fold_inputs, train)

    def _fold_inputs(self, train: Comparisons, test: Comparisons) -> selection.FoldInputs:
        train, places = compact(train), np.flatnonzero(appearances(test))
        maps, inputs = self._fit_kernels(train.items)
        stored = self._summed_views().stored(test.items[places])
        [tested] = mapped(maps, stored, naming.find(test.items[places], train.items))
        return selection.FoldInputs(train, inputs, tested, places)

    def _summed_views(self) -> Views:
        assert self.kernels
        assert self._shares
        return Views({"sum": weighted_sum(self.kernels, self._shares)})

    def _fit_kernels(self, items: np.ndarray) -> tuple[dict[str, FeatureMap], np.ndarray]:
        """The map from features to inputs, and the inputs of these items, whose total variance is 1."""
        maps, [factor], _ = self._summed_views().fit(items, _LANDMARKS)
        feature_map, inputs = leading_columns(maps["sum"], factor)
        if not inputs.size:
            names = listing(self.kernels or ())
            raise ValueError(
                f"The features {names} are the same for every item, so they cannot make a map."
            )
        return {"sum": feature_map}, inputs

    def _design(
        self, answers: Comparisons, dimension: int, inputs: np.ndarray | None, device: Any
    ) -> NetworkDesign:
        """Refused unless its training fits in memory."""
        from poe.compute import torch_device
        from poe.oenn import training as network

        kind, length = (
            (self.codes, self.code_length) if inputs is None else ("features", inputs.shape[1])
        )
        design = NetworkDesign.choose(
            len(answers.items), dimension, kind, length, self.width, self.batch_size, self.optimizer
        )
        job, remedy = _job_and_remedy(design)
        host_bytes = design.host_bytes(len(answers), on_gpu=device.type == "cuda")
        require_memory(
            host_bytes, job, advice("Lower {batch_size} or {width}, or use {method=ordinal}.")
        )
        gpu_bytes = design.gpu_bytes(
            len(answers), network.precision_of_layers(design, device).itemsize
        )
        torch_device.require_gpu_memory(device, gpu_bytes, job, remedy)
        return design


def _train(
    design: NetworkDesign,
    inputs: np.ndarray,
    answers: Comparisons,
    settings: Any,
    device: Any,
    rng: np.random.Generator,
) -> tuple[Network, np.ndarray, SolveReport]:
    from poe.oenn import training as network

    with _explaining_memory(design, device):
        for _ in range(_MOST_STARTS):
            found = network.train(
                design, inputs, answers.quadruplets, answers.weights, settings, device, rng
            )
            if np.ptp(found[1], axis=0).any():
                break
    return found


def _explaining_memory(design: NetworkDesign, device: Any) -> AbstractContextManager[None]:
    from poe.compute.torch_device import explain_out_of_memory

    return explain_out_of_memory(device, *_job_and_remedy(design))


def _from_the_design(answers: Comparisons, dimension: int, device: Device) -> dict[str, Any]:
    """The springs on the asked pairs, shared among the rows that have each, and a first map if the design is local."""
    asked = AskedPairs.of_questions(answers.questions, len(answers.items), device=device)
    pairs, edges, edge_of_row = device.number_rows(answers.quadruplets, len(answers.items))
    of_rows = edges.take(edge_of_row, axis=0)
    stiffness = to_host(asked.stiffness_of(device.put(pairs))) / np.bincount(of_rows.ravel())
    first_map = graph_start.from_graph(asked, dimension) if asked.is_local else None
    return {"stiffness": stiffness[of_rows], "first_map": first_map}


def _job_and_remedy(design: NetworkDesign) -> tuple[str, str]:
    job = f"OENN of width {design.width:,} on {design.n_items:,} items"
    return job, advice("Lower {batch_size} or {width}, or use {device=cpu}.")


def _needing_torch(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError("OENN needs torch. Run: pip install 'poe-embed[neural]'") from error
