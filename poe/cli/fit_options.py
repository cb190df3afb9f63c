"""The options of ``fit``: which model to fit, and what else is known of the items and raters."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeAlias

from typer import Option

from poe.cli import figures, options
from poe.cli.help_groups import ANALYSIS, LOOK, METHOD
from poe.cli.options import Device, Dimension, Encoders, FeatureFiles
from poe.study.methods import METHODS, method_of

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from poe.answers.comparisons import Comparisons
    from poe.fitting.estimator import Estimator
    from poe_kernels import Kernel

Kernels: TypeAlias = "dict[str, Kernel]"

_WITH_FEATURES = [name for name, method in METHODS.items() if method.features != "none"]
_FROM_FEATURES = [name for name, method in METHODS.items() if method.is_from_features]
# For each value of --raters, the method that it needs.
_METHOD_FOR_RATERS = {"shared": None, "weights": "ordinal", "separate": "mlds"}


def _any_of(names: list[str]) -> str:
    return f"{', '.join(names[:-1])} or {names[-1]}"


Method = Annotated[
    str,
    Option(
        metavar="NAME",
        help=f"How to fit the map: {_any_of(['auto', *METHODS])}. auto takes ordinal. If "
        "tables of features cover the items, it takes mkpoe, unless ordinal is clearly "
        "better with them.",
    ),
]


class ModelToFit(NamedTuple):
    """``replicates`` are run after the fit. It is None if the estimator runs its own."""

    estimator: "Estimator"
    replicates: int | None


class GroupsAndProperties(NamedTuple):
    groups: "pd.Series | None"  # By rater.
    properties: "pd.DataFrame | None"  # By item.


@dataclass(frozen=True)
class ModelOptions:
    """The method and its settings."""

    method: Method = "auto"
    dim: Dimension = None
    features: FeatureFiles = None
    encoders: Encoders = None
    missing: Annotated[
        str,
        Option(
            metavar="error|drop",
            help="With drop, leave out the answers about items that lack features, so that the "
            "method auto can take mkpoe. Otherwise auto keeps those items and takes ordinal, and "
            f"--method {_any_of(_FROM_FEATURES)} stops with an error.",
            show_default=False,
            rich_help_panel=METHOD,
        ),
    ] = "error"
    settings: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="NAME=VALUE",
            help="Set any parameter of the method, as in loss=soe. You can repeat this.",
            rich_help_panel=METHOD,
        ),
    ] = None
    raters: Annotated[
        str,
        Option(
            metavar="MODEL",
            help="How raters may differ. With shared, they all see one map. With weights, each "
            "weighs the axes in their own way. With separate, mlds gives each their own "
            "scale.",
            rich_help_panel=METHOD,
        ),
    ] = "shared"
    levels: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="The physical levels for mlds, as a list or as a table of item and level.",
            rich_help_panel=METHOD,
        ),
    ] = None
    replicates: Annotated[
        int | None,
        Option(
            metavar="N",
            min=0,
            help="Get the confidence regions from N refits (a bootstrap), in place of the "
            "posterior. With 0, there are no regions.",
            rich_help_panel=ANALYSIS,
        ),
    ] = None
    device: Device = "auto"

    def __post_init__(self) -> None:
        from poe.support.checks import require_choice

        require_choice("--method", self.method, ("auto", *METHODS))
        require_choice("--missing", self.missing, ("error", "drop"))
        if self.features and self.method != "auto" and METHODS[self.method].features == "none":
            raise ValueError(
                f"The method {self.method!r} cannot use features. "
                f"Use --method {_any_of(_WITH_FEATURES)}, or leave out --features."
            )

    @property
    def changes(self) -> dict[str, Any]:
        """What --set gives. It overrides the flags."""
        return dict(map(options.setting, self.settings or []))

    @property
    def rater_model(self) -> str:
        return self.changes.get("raters", self.raters)

    def estimator(
        self,
        answers: "Comparisons",
        kernels: Kernels,
        encoding: str | None,
        jobs: int | None,
        seed: int,
    ) -> ModelToFit:
        from poe.compute.choosing import with_device

        name = self._usual_method(answers, kernels) if self.method == "auto" else self.method
        method = METHODS[name]
        estimator = with_device(method.make(self.dim, kernels, seed), self.device, method.title)
        estimator.set_params(**self._settings_for(estimator, encoding, jobs))

        if self.replicates is not None and "n_replicates" in estimator.get_params():
            estimator.set_params(n_replicates=self.replicates)
            return ModelToFit(estimator, replicates=None)
        if self.replicates and method.without_regions:
            raise ValueError(f"The method {name!r} takes no --replicates. {method.without_regions}")
        return ModelToFit(estimator, self.replicates)

    def rival(
        self, estimator: "Estimator", kernels: Kernels, jobs: int | None, seed: int
    ) -> "Estimator | None":
        """The direct solver with features, if auto gave MK-POE.

        There is none if a --set shows that the user wants MK-POE.
        """
        from poe.fitting.placing.views import Views

        if self.method != "auto" or method_of(estimator).is_direct:
            return None
        if set(self.changes) - {"missing"} or not Views(kernels).tables:
            return None
        return METHODS["ordinal"].make(self.dim, kernels, seed).set_params(n_jobs=jobs)

    def _usual_method(self, answers: "Comparisons", kernels: Kernels) -> str:
        """MK-POE is for tables of features that cover the items, and for class labels."""
        from poe.answers.coverage import appearances
        from poe.fitting.placing.views import Views

        is_encoded = any(kernel.encoder for kernel in kernels.values())
        if self.raters == "weights" or not kernels:
            return "ordinal"
        # The direct solver can meet every label without the features, and then places items badly.
        if is_encoded and not answers.are_labels:
            return "ordinal"
        asked_items = answers.items[appearances(answers) > 0]
        are_covered = Views(kernels).has_all(asked_items).all()
        may_drop = self.changes.get("missing", self.missing) == "drop"
        return "mkpoe" if are_covered or may_drop else "ordinal"

    def _settings_for(
        self, estimator: "Estimator", encoding: str | None, jobs: int | None
    ) -> dict[str, Any]:
        """The flags that this estimator has a parameter for, and everything that --set gives."""
        from poe.io.features.properties import read_levels
        from poe.support.checks import require_choice

        require_choice("--raters", self.raters, _METHOD_FOR_RATERS)
        needed_method = _METHOD_FOR_RATERS[self.raters]
        if needed_method and method_of(estimator).name != needed_method:
            raise ValueError(f"--raters {self.raters} needs --method {needed_method}.")
        parameters = estimator.get_params()
        if self.levels and "levels" not in parameters:
            raise ValueError("--levels needs --method mlds.")

        levels = read_levels(self.levels, encoding) if self.levels else None
        flags = {"n_jobs": jobs, "missing": self.missing, "raters": self.raters, "levels": levels}
        taken = {name: value for name, value in flags.items() if name in parameters}
        return taken | self.changes


@dataclass(frozen=True)
class Extras:
    """Files that help to show and explain the map.

    Each is read and checked before the long work, not after it.
    """

    images: Annotated[
        Path | None,
        Option(metavar="DIR", help="Pictures to draw on the map, in files named for the items."),
    ] = None
    image_scale: Annotated[
        float,
        Option(
            metavar="X",
            min=0.1,
            max=10,
            help="Multiply the size of the pictures by X.",
            rich_help_panel=LOOK,
        ),
    ] = 1.0
    sounds: Annotated[
        Path | None,
        Option(metavar="DIR", help="Sounds for the report to play, in files named for the items."),
    ] = None
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="A table of item and label, to colour the map by.")
    ] = None
    groups: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Test whether groups of raters differ. Give a table of rater and group.",
            rich_help_panel=ANALYSIS,
        ),
    ] = None
    properties: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Explain the axes by what you know of the items. Give a table with a row for "
            "each item.",
            rich_help_panel=ANALYSIS,
        ),
    ] = None
    align_to: Annotated[
        Path | None,
        Option(
            metavar="MAP",
            help="Turn the map to lie like an earlier model.poe or embedding.csv.",
            rich_help_panel=LOOK,
        ),
    ] = None

    def look(
        self, items: "np.ndarray", folders: dict[str, Path], report: bool, encoding: str | None
    ) -> figures.Look:
        """Without --images or --sounds, they come from the ``folders`` of features."""
        from poe.io.features.images import read_thumbnails
        from poe.io.features.properties import read_labels
        from poe.io.features.stimuli import read_clips
        from poe.report.plots.maps import colour_classes

        labels = read_labels(self.labels, encoding) if self.labels else None
        colour_classes(labels, items)  # It refuses labels that do not suit the items.

        thumbnails = None
        if images := self.images or folders.get("images"):
            by_position = read_thumbnails(images, items)
            thumbnails = {items[position]: image for position, image in by_position.items()}
        sounds = self.sounds or folders.get("audio")
        clips = read_clips(sounds, items) if sounds and report else None
        return figures.Look(thumbnails, labels, self.image_scale, clips)

    def groups_and_properties(
        self, answers: "Comparisons", encoding: str | None
    ) -> GroupsAndProperties:
        from poe.io.features.properties import read_groups, read_properties
        from poe.study.groups.comparison import match_groups
        from poe.study.properties import match_properties

        groups = read_groups(self.groups, encoding) if self.groups else None
        properties = read_properties(self.properties, encoding) if self.properties else None
        if groups is not None:
            match_groups(answers, groups)
        if properties is not None:
            match_properties(answers.items, properties)
        return GroupsAndProperties(groups, properties)

    def earlier_map(
        self, items: "np.ndarray", can_turn: bool, encoding: str | None
    ) -> "pd.DataFrame | None":
        """The coordinates to align to, if there are any."""
        from poe.fitting.estimator import matched_coordinates

        if not self.align_to:
            return None
        earlier = figures.read_earlier(self.align_to, encoding)
        if not can_turn:
            raise ValueError(
                "--align-to cannot turn sparse axes, a difference scale or axes that raters weigh."
            )
        matched_coordinates(items, earlier)
        return earlier
