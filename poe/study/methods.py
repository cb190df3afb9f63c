"""The one table of methods: their names in the command and in ``compare``, and what the rest must know of each."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from poe.answers.comparisons import Comparisons
from poe.direct.estimator import OrdinalEmbedding
from poe.fitting.estimator import Estimator
from poe.fitting.fit import Fit
from poe.fitting.placing.missing import UsableRows
from poe.fitting.placing.views import Views
from poe.mlds.estimator import DifferenceScale
from poe.oenn.estimator import OENN
from poe.sdp.mkpoe import MKPOE
from poe.sdp.poe import POE
from poe.sparse.estimator import SparseEmbedding
from poe.support.advice import worded
from poe.support.checks import require_choice, require_count
from poe_kernels import Kernel


@dataclass(frozen=True)
class Method:
    """An estimator with some of its settings, under a name.

    Attributes
    ----------
    source : str
        The work that it follows, as report/references.py calls it.
    features : {"none", "optional", "needed"}
        Whether it takes kernels.
    is_direct : bool
        Whether it fits the questions by likelihood, and chooses its dimension and penalty on held-out ones.
    is_from_features : bool
        Whether its map is a function of the features alone, so that every item needs all of them.
    is_compared : bool
        Whether ``compare`` runs it unless told which to run. By item, it runs every method that takes features.
    uses_graph : bool
        Whether it solves a constraint graph, which it keeps as ``graph_``.
    topic : str
        A part of the report that is its own, and comes first.
    without_regions : str
        If aligned refits would not suit it, what to use instead.
    on_spectrum : str
        What the report adds to the caption of its axes' variances.
    """

    name: str
    title: str
    estimator: Any
    source: str
    settings: dict[str, Any] = field(default_factory=dict)
    features: str = "none"
    is_direct: bool = False
    is_from_features: bool = False
    is_compared: bool = True
    uses_graph: bool = False
    topic: str = ""
    without_regions: str = ""
    on_spectrum: str = ""

    def make(
        self, n_components: int | None, kernels: Mapping[str, Kernel] | None, random_state: Any
    ) -> Estimator:
        """With its own default dimension if ``n_components`` is None."""
        require_count("n_components", n_components, None)
        if self.features == "needed" and not kernels:
            raise ValueError(
                f"The method {self.name!r} "
                + worded(
                    "needs features: give kernels=.", "needs features: give --features NAME=FILE."
                )
            )
        given = {"kernels": kernels} if kernels and self.features != "none" else {}
        estimator = self.estimator(random_state=random_state, **self.settings, **given)
        if "n_components" in estimator.get_params():
            return (
                estimator
                if n_components is None
                else estimator.set_params(n_components=n_components)
            )
        if n_components not in (None, 1):
            raise ValueError(f"The method {self.name!r} gives one dimension, not {n_components}.")
        return estimator


_ORDINAL = Method(
    "ordinal",
    "ordinal embedding",
    OrdinalEmbedding,
    "van der Maaten and Weinberger, 2012",
    features="optional",
    is_direct=True,
)
_MKPOE = Method(
    "mkpoe",
    "multiple-kernel partial order embedding (MK-POE)",
    MKPOE,
    "McFee and Lanckriet, 2011",
    features="needed",
    is_from_features=True,
    uses_graph=True,
)
METHODS = {
    method.name: method
    for method in (
        _ORDINAL,
        Method(
            "poe",
            "partial order embedding (POE)",
            POE,
            "McFee and Lanckriet, 2009",
            uses_graph=True,
            on_spectrum="POE's axes are nearly equal by design: the structure is in their order.",
        ),
        Method(
            "soft-poe",
            "partial order embedding with soft margins (soft POE)",
            POE,
            "McFee and Lanckriet, 2009",
            {"beta": "auto"},
            uses_graph=True,
        ),
        replace(_ORDINAL, name="ordinal-features", features="needed"),
        _MKPOE,
        replace(_MKPOE, name="mkpoe-sum", settings={"combine": "sum", "loss": "hinge"}),
        replace(_MKPOE, name="mkpoe-diagonal", settings={"diagonal": True}),
        Method(
            "oenn",
            "an ordinal embedding neural network (OENN)",
            OENN,
            "Haghiri et al., 2019",
            features="optional",
        ),
        Method(
            "oenn-features",
            "an ordinal embedding neural network (OENN) on features",
            OENN,
            "Haghiri et al., 2019",
            features="needed",
            is_from_features=True,
        ),
        Method(
            "sparse",
            "sparse non-negative embedding",
            SparseEmbedding,
            "Hebart et al., 2020",
            features="optional",
            is_compared=False,
            topic="axes",
            without_regions="Sparse axes are not aligned as a map is. How far to trust each is in reproducibility_.",
        ),
        Method(
            "mlds",
            "maximum likelihood difference scaling (MLDS)",
            DifferenceScale,
            "Maloney and Yang, 2003",
            is_compared=False,
            topic="scale",
            without_regions="A difference scale has intervals of its own, in intervals_.",
        ),
    )
}


def method_called(name: str) -> Method:
    require_choice("method", name, METHODS)
    return METHODS[name]


def method_of(fit: Fit | Estimator) -> Method:
    return METHODS[fit.method_name]


def has_posterior(model: Any) -> bool:
    """Whether its map is the mode of a posterior."""
    return method_of(model).is_direct and model.loss == "logistic"


def takes_features(model: Estimator) -> bool:
    """Whether it has kernels, and so can place items that it was not fitted on."""
    return bool(getattr(model, "kernels", None))


def placeable(model: Any, answers: Comparisons, *, with_warning: bool = False) -> Comparisons:
    """The rows whose items the model could place by their features, if it takes any."""
    if not takes_features(model):
        return answers
    views = Views(model.kernels)
    has_enough = views.has_all if method_of(model).is_from_features else views.has_any
    rows = UsableRows.of(answers, has_enough(answers.items))
    if with_warning:
        rows.warn()
    return answers[rows.mask]
