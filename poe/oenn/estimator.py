"""The ordinal embedding neural network."""

import importlib
import weakref
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from types import ModuleType
from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from poe.answers.comparisons import Comparisons
from poe.fitting.estimator import fit_of
from poe.fitting.feature_estimator import FeatureEstimator
from poe.fitting.placing.factors import mapped, terms_of
from poe.oenn.design import LEARNING_RATE, MAX_EPOCHS, draw_codes
from poe.oenn.fit import NetworkFit
from poe.oenn.network import Network
from poe.support.checks import listing, refuse, require_choice, require_count, require_positive
from poe_kernels import Kernel

# Each network's torch module is made once. It is neither saved nor pickled, so that a model opens
# without torch.
_modules: weakref.WeakKeyDictionary[Network, object] = weakref.WeakKeyDictionary()


@dataclass(eq=False, repr=False)
class OENN(FeatureEstimator[NetworkFit]):
    """A network that maps each item's code or features to its coordinates.

    It follows Haghiri, Vankadara and von Luxburg (2019).

    ``OENN(2, alpha=0, codes="binary", optimizer="adam")`` is the paper's method. Fitting needs
    torch, from the extra ``neural``. A fitted model holds its weights as plain arrays, and only
    ``network_`` needs torch.

    Parameters
    ----------
    n_components : int or "auto"
        The number of dimensions of the map. ``auto`` chooses it on held-out answers.
    device : str
        Where to train: ``cpu``, ``cuda``, ``cuda:1`` or another torch device. ``auto`` uses a CUDA
        GPU if there is one, and otherwise the CPU. If the GPU does not work, ``auto`` warns and
        uses the CPU. ``torch-cpu`` runs the GPU's code on the CPU, to check it.
    random_state : int or None
        The seed for the folds, the codes, the first weights and the batches. One seed gives one
        result on the same CPU or CUDA GPU, with the same torch and number of threads. The global
        state of numpy and torch is not changed.
    codes : {"random", "binary"}
        Without kernels, the network's input for each item. ``random`` is a vector of random
        numbers. ``binary`` is the item's number in ceil(log2 n) bits, as in the paper, where n is
        the number of items.
    code_length : "auto" or int
        The length of a random code. ``auto`` makes it equal to the width, because long codes train
        much faster.
    width : "auto" or int
        The number of units in each of the three hidden layers. ``auto`` is 1.5 sqrt(n d) in d
        dimensions, so that the network has more weights than the map has coordinates. It is at
        least 64, or 120 + 2 d log2 n for binary codes. From 512 it is rounded to a multiple of 64.
        With kernels it is 64.
    batch_size : "auto" or int
        The most rows in one step. ``auto`` is 50 n and at least 30,000, which is often all; with
        Adam, 3 n and at least 5,000. Lower it to save memory.
    learning_rate : float
        Adam's step size. It is kept until the loss stops falling, and then lowered to 0.
    max_iter : int
        The largest number of epochs under one penalty. With kernels, training passes through a few
        weaker ones first.
    alpha : "auto" or float
        The penalty against noise, which is added to the mean loss. It is on the squared distances
        of the pairs that were asked about or, with kernels, on the weights. ``auto`` chooses it on
        held-out answers or, with kernels, on held-out items.
    optimizer : {"muon", "adam"}
        For the hidden layers' matrices. Muon takes several times fewer steps. Adam trains the rest
        either way.
    kernels : mapping from name to Kernel, optional
        The inputs are then the leading eigenvectors of their weighted sum, so that any item with
        features has a place. The network gains a linear path beside its layers, and the loss is
        logistic.
    missing : {"error", "drop"}
        With kernels, what to do with answers that name an item without features, in ``fit`` and
        ``score``.
    n_jobs : int or None
        The threads for choosing the settings and for the loss. None uses every core. torch keeps
        its own number.

    Attributes
    ----------
    alpha_ : float
    kernel_weights_ : dict
        With ``kernels``: each one's weight, judged on left-out items. They add up to 1, or are all
        0 if none helps.
    network_ : torch.nn.Module
        The trained network, on the CPU. It maps :meth:`network_inputs` to coordinates. Training it
        further changes neither ``embedding_`` nor what ``transform`` and ``save`` use.
    solve_report_ : SolveReport
        The optimiser, device and precision, the final objective, the epochs, and the sizes that
        were used. Its seconds are for training, without the choice of settings.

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

    fits_alone = True

    @property
    def method_name(self) -> str:
        return "oenn-features" if self.kernels else "oenn"

    @property
    def alpha_(self) -> float:
        return fit_of(self).alpha

    @property
    def kernel_weights_(self) -> dict[str, float]:
        weights = fit_of(self).kernel_weights
        if weights is None:
            raise AttributeError(
                "Only an OENN that was fitted with kernels, since release 0.4.0, has this."
            )
        return weights

    @property
    def network_(self) -> Any:
        network = self._kept_network()
        if network not in _modules:
            _modules[network] = _needing_torch("poe.oenn.torch_module").for_users(network)
        return _modules[network]

    def network_inputs(self, features: Mapping[str, Any] | None = None) -> np.ndarray:
        """What ``network_`` takes: items' codes, or their places on the kernels' eigenvectors.

        Parameters
        ----------
        features : mapping, optional
            As for :meth:`transform`, with every view that has a weight. By default, the rows are
            for ``items_``.

        Returns
        -------
        (items, inputs) array of float32

        Examples
        --------
        >>> points = model.network_(torch.from_numpy(model.network_inputs()))  # doctest: +SKIP
        """
        self._kept_network()
        fit = fit_of(self)
        if features is None and fit.codes:
            return draw_codes(*fit.codes)
        placer = fit.placer
        if features is None:
            values = placer.views.stored(fit.items)
            positions = np.arange(len(fit.items))
        else:
            absent = placer.needed_tables - placer.views.named_in(features)
            if absent:
                raise ValueError(
                    "The network needs every view with a weight, "
                    f"and lacks {listing(sorted(absent))}."
                )
            _, values, positions = placer.read(features, terms_of(placer.feature_maps))
        return np.hstack(mapped(placer.feature_maps, values, positions), dtype=np.float32)

    def _kept_network(self) -> Network:
        network = fit_of(self).network
        if network is None:
            raise AttributeError(
                "This model was saved before release 0.3.0, without its network. Fit it again."
            )
        return network

    def _fit(self, answers: Comparisons) -> NetworkFit:
        require_count("max_iter", self.max_iter)
        for name in ("n_components", "code_length", "width", "batch_size"):
            require_count(name, getattr(self, name), "auto")
        require_choice("codes", self.codes, ("random", "binary"))
        require_choice("optimizer", self.optimizer, ("muon", "adam"))
        require_choice("missing", self.missing, ("error", "drop"))
        require_positive("learning_rate", self.learning_rate)
        require_positive("alpha", self.alpha, "auto", zero=True)
        if is_list_like(self.device):
            wanted = "'auto', 'cpu', 'cuda', 'torch-cpu' or another torch device"
            refuse("device", self.device, wanted)
        return _needing_torch("poe.oenn.whole_fit").fit_network(self, answers)


def _needing_torch(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError("OENN needs torch. Run: pip install 'poe-embed[neural]'") from error
