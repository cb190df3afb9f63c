"""The ordinal embedding neural network."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from poe.answers.comparisons import Comparisons
from poe.estimators.base import Estimator
from poe.solvers import geometry
from poe.solvers.network_design import LEARNING_RATE, MAX_EPOCHS, NetworkDesign
from poe.support.advice import advice
from poe.support.checks import refuse, require_choice, require_count, require_memory, require_positive


@dataclass(eq=False, repr=False)
class OENN(Estimator):
    """A network that maps a code for each item to its coordinates (Haghiri, Vankadara and von Luxburg, 2019).

    Fitting needs torch, from the extra ``neural``. A fitted model holds only coordinates, and needs no torch.

    Parameters
    ----------
    n_components : int
        The number of dimensions of the map.
    device : str
        Where to train: ``cpu``, ``cuda``, ``cuda:1`` or another torch device. ``auto`` uses a CUDA GPU if there is one,
        and otherwise the CPU. If the GPU does not work, ``auto`` warns and uses the CPU.
    random_state : int or None
        The seed for the codes, the first weights and the batches. One seed gives one result on the same CPU or CUDA
        GPU, with the same torch and number of threads. The global state of numpy and torch is not changed.
    codes : {"random", "binary"}
        The network's input for each item. ``random`` is a vector of normal draws. ``binary`` is the item's number in
        ceil(log2 n) bits, as in the paper, where n is the number of items.
    code_length : "auto" or int
        The length of a random code. ``auto`` makes it equal to the width, because long codes train much faster.
    width : "auto" or int
        The number of units in each of the three hidden layers. ``auto`` is 120 + 2 d log2 n in d dimensions, or
        1.5 sqrt(n d) if that is more. The network then has more weights than the map has coordinates.
    batch_size : "auto" or int
        The number of comparisons in one step. ``auto`` is 3 n, and at least 5,000. Lower it to save memory.
    learning_rate : float
        Adam's step size at the start. It is lowered whenever the loss stops falling.
    max_iter : int
        The largest number of epochs. Training stops sooner when a lower step size no longer helps.

    Attributes
    ----------
    embedding_ : (n, n_components)
        The coordinates, with one row for each of ``items_``. The axis with the most variance comes first.
    items_ : (n,)
        The names of the items.
    solve_report_ : SolveReport
        The device, the final loss, the number of epochs, the time, and the sizes that were used.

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

    n_components: int = 2
    device: str = "auto"
    random_state: Any = None
    _: KW_ONLY
    codes: str = "random"
    code_length: int | str = "auto"
    width: int | str = "auto"
    batch_size: int | str = "auto"
    learning_rate: float = LEARNING_RATE
    max_iter: int = MAX_EPOCHS

    _when_stopped = "Raise {max_iter}."

    def _fit(self, answers: Comparisons) -> None:
        for name in ("n_components", "max_iter"):
            require_count(name, getattr(self, name))
        for name in ("code_length", "width", "batch_size"):
            require_count(name, getattr(self, name), "auto")
        require_choice("codes", self.codes, ("random", "binary"))
        require_positive("learning_rate", self.learning_rate)
        try:
            from poe.solvers import devices, network
        except ImportError as error:
            raise ImportError("OENN needs torch. Run: pip install 'poe-embed[neural]'") from error

        if is_list_like(self.device):
            refuse("device", self.device, "'auto', 'cpu', 'cuda' or another torch device")
        device = devices.choose_device(self.device)
        design = NetworkDesign.choose(
            len(answers.items), self.n_components, self.codes, self.code_length, self.width, self.batch_size
        )
        job = f"OENN of width {design.width:,} on {design.n_items:,} items"
        remedy = advice("Lower {batch_size} or {width}, or use {device=cpu}.")
        host_bytes = design.host_bytes(len(answers), on_gpu=device.type == "cuda")
        require_memory(host_bytes, job, advice("Lower {batch_size} or {width}, or use {method=ordinal}."))
        devices.require_gpu_memory(device, design.gpu_bytes(len(answers)), job, remedy)
        rng = np.random.default_rng(self.random_state)
        with devices.explain_out_of_memory(device, job, remedy):
            points, report = network.train(
                design.draw_codes(rng),
                answers.quadruplets,
                answers.weights,
                design.layer_sizes,
                batch_size=design.batch_size,
                learning_rate=self.learning_rate,
                max_epochs=self.max_iter,
                device=device,
                rng=rng,
            )
        note = f"Width {design.width}, codes of length {design.code_length}, batches of {design.batch_size:,}."
        self.items_, self.embedding_ = answers.items, geometry.principal_axes(points)
        self.solve_report_ = replace(report, notes=(note,))
