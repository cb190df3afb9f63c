"""The one table of methods: their names in ``fit`` and ``compare``, and the facts about each.

The command's help lists these names and must be quick. So importing this module loads no
estimator, and not even numpy.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import poe
from poe.support.advice import advice, worded

if TYPE_CHECKING:
    from poe.answers.comparisons import Comparisons
    from poe.fitting.estimator import Estimator
    from poe.fitting.fit import Fit
    from poe_kernels import Kernel

Family = Literal["sdp", "network", "other"]

_USE_THE_DEFAULT = advice("use {method=ordinal}")
_FEATURES_ARE_WEAK = _USE_THE_DEFAULT + ", as the features are too weak to give the map alone"


@dataclass(frozen=True, kw_only=True)
class Method:
    """An estimator with some of its settings, under a name.

    Attributes
    ----------
    plain_name
        What a comparison calls it in a sentence.
    family
        The side that it takes in a comparison of the SDPs with the networks.
    variant_of
        The method that its fits name as theirs, if that is another.
    class_name
        The estimator's public name in ``poe``.
    source
        The work that it follows, as report/references.py calls it.
    features
        Whether it takes kernels.
    is_direct
        Whether it fits the questions by likelihood, and chooses its dimension and penalty on
        held-out ones.
    is_from_features
        Whether its map is a function of the features alone, so that every item needs all of them.
    uses_graph
        Whether it solves a constraint graph, which its fit keeps.
    needs_all_axes
        Whether its proof is for a map with all n - 1 axes, and so not for fewer.
    is_compared
        Whether ``compare`` runs it unless told which to run.
    is_compared_without_features
        Whether ``compare`` withholds the kernels, because another row is this method with them.
    fewest_kernels_to_compare
        With fewer, it is the same as another method, so ``compare`` runs it only if told to.
    topic
        A part of the report that is its own, and comes first.
    remedy
        What to do if the default fit predicts clearly better. It is the end of a sentence.
    without_regions
        If aligned refits would not suit it, what to use instead.
    on_spectrum
        What the report adds to the caption of its axes' variances.
    """

    name: str
    title: str
    plain_name: str
    family: Family = "other"
    variant_of: str = ""
    class_name: str
    source: str
    settings: dict[str, object] = field(default_factory=dict)
    features: Literal["none", "optional", "needed"] = "none"
    is_direct: bool = False
    is_from_features: bool = False
    uses_graph: bool = False
    needs_all_axes: bool = False
    is_compared: bool = True
    is_compared_without_features: bool = False
    fewest_kernels_to_compare: int = 0
    topic: Literal["", "axes", "scale"] = ""
    remedy: str = _USE_THE_DEFAULT
    without_regions: str = ""
    on_spectrum: str = ""

    @property
    def estimator(self) -> "type[Estimator]":
        """The class, which is imported on first use."""
        return getattr(poe, self.class_name)

    def make(
        self, n_components: int | None, kernels: "Mapping[str, Kernel] | None", random_state: Any
    ) -> "Estimator":
        """An unfitted estimator. It has its own default dimension if ``n_components`` is None."""
        from poe.support.checks import require_count

        require_count("n_components", n_components, None)
        if self.features == "needed" and not kernels:
            what_to_give = advice("{kernels=}") + worded("", " NAME=FILE")
            raise ValueError(f"The method {self.name!r} needs features: give " + what_to_give + ".")

        settings = self.settings | {"random_state": random_state}
        if kernels and self.features != "none":
            settings["kernels"] = kernels
        estimator = self.estimator(**settings)

        if n_components is None:
            return estimator
        if "n_components" in estimator.get_params():
            return estimator.set_params(n_components=n_components)
        if n_components != 1:
            raise ValueError(f"The method {self.name!r} gives one dimension, not {n_components}.")
        return estimator


_ORDINAL = Method(
    name="ordinal",
    title="ordinal embedding",
    plain_name="the direct solver",
    class_name="OrdinalEmbedding",
    source="van der Maaten and Weinberger, 2012",
    features="optional",
    is_direct=True,
    is_compared_without_features=True,
    remedy="leave the loss, the penalty and the dimension at their defaults",
)
_POE = Method(
    name="poe",
    title="partial order embedding (POE)",
    plain_name="hard POE",
    family="sdp",
    class_name="POE",
    source="McFee and Lanckriet, 2009",
    uses_graph=True,
    needs_all_axes=True,
    remedy=_USE_THE_DEFAULT + advice(", or {method=soft-poe} for a convex problem"),
    on_spectrum="POE's axes are nearly equal by design: the structure is in their order.",
)
_SOFT_POE = Method(
    name="soft-poe",
    title="partial order embedding with soft margins (soft POE)",
    plain_name="soft POE",
    family="sdp",
    class_name="POE",
    source="McFee and Lanckriet, 2009",
    settings={"beta": "auto"},
    uses_graph=True,
)
_ORDINAL_FEATURES = replace(
    _ORDINAL,
    name="ordinal-features",
    plain_name="the direct solver with features",
    variant_of="ordinal",
    features="needed",
    is_compared_without_features=False,
)
_MKPOE = Method(
    name="mkpoe",
    title="multiple-kernel partial order embedding (MK-POE)",
    plain_name="MK-POE",
    family="sdp",
    class_name="MKPOE",
    source="McFee and Lanckriet, 2011",
    features="needed",
    is_from_features=True,
    uses_graph=True,
    remedy=_FEATURES_ARE_WEAK,
)
_MKPOE_SUM = replace(
    _MKPOE,
    name="mkpoe-sum",
    plain_name="MK-POE with hinge loss",
    variant_of="mkpoe",
    settings={"combine": "sum", "loss": "hinge"},
    fewest_kernels_to_compare=2,
)
_MKPOE_DIAGONAL = replace(
    _MKPOE,
    name="mkpoe-diagonal",
    plain_name="diagonal MK-POE",
    variant_of="mkpoe",
    settings={"diagonal": True},
)
_OENN = Method(
    name="oenn",
    title="an ordinal embedding neural network (OENN)",
    plain_name="OENN",
    family="network",
    class_name="OENN",
    source="Haghiri et al., 2019",
    features="optional",
    is_compared_without_features=True,
)
_OENN_FEATURES = Method(
    name="oenn-features",
    title="an ordinal embedding neural network (OENN) on features",
    plain_name="OENN with features",
    family="network",
    class_name="OENN",
    source="Haghiri et al., 2019",
    features="needed",
    is_from_features=True,
    remedy=_FEATURES_ARE_WEAK,
)
_SPARSE = Method(
    name="sparse",
    title="sparse non-negative embedding",
    plain_name="the sparse embedding",
    class_name="SparseEmbedding",
    source="Hebart et al., 2020",
    features="optional",
    is_compared=False,
    topic="axes",
    without_regions=(
        "Sparse axes are not aligned as a map is. How far to trust each is in reproducibility_."
    ),
)
_MLDS = Method(
    name="mlds",
    title="maximum likelihood difference scaling (MLDS)",
    plain_name="the difference scale",
    class_name="DifferenceScale",
    source="Maloney and Yang, 2003",
    is_compared=False,
    topic="scale",
    without_regions="A difference scale has intervals of its own, in intervals_.",
)

# A comparison lists them in this order.
METHODS = {
    method.name: method
    for method in (
        _ORDINAL,
        _POE,
        _SOFT_POE,
        _ORDINAL_FEATURES,
        _MKPOE,
        _MKPOE_SUM,
        _MKPOE_DIAGONAL,
        _OENN,
        _OENN_FEATURES,
        _SPARSE,
        _MLDS,
    )
}


def method_called(name: str) -> Method:
    from poe.support.checks import require_choice

    require_choice("method", name, METHODS)
    return METHODS[name]


def method_of(fit: "Fit | Estimator") -> Method:
    return METHODS[fit.method_name]


def placeable(
    fit: "Fit | Estimator", answers: "Comparisons", *, with_warning: bool = False
) -> "Comparisons":
    """The rows whose items could be placed by their features, if the method was given any."""
    from poe.fitting.placing.missing import UsableRows
    from poe.fitting.placing.views import Views

    if not fit.kernels:
        return answers
    views = Views(fit.kernels)
    has_enough = views.has_all if method_of(fit).is_from_features else views.has_any
    rows = UsableRows.of(answers, has_enough(answers.items))
    if with_warning:
        rows.warn()
    return answers[rows.mask]
