"""The options of ``fit``, in groups: which model to fit, and what else is known of the items and raters."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from poe.cli import figures, options
from poe.cli.options import Device, Dimension, Encoders, FeatureFiles

Method = Annotated[
    str,
    Option(
        help="auto, ordinal, soft-poe, poe, mkpoe, oenn, oenn-features, sparse or mlds. auto is mkpoe if tables of "
        "features cover the items and ordinal with those features is not clearly better, else ordinal."
    ),
]
_RATERS = {"shared": None, "weights": "ordinal", "separate": "mlds"}  # The method that each needs.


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
            help="For mkpoe and oenn-features, error or drop: what to do with items without features."
        ),
    ] = "error"
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Any parameter of the method, as in loss=soe."),
    ] = None
    raters: Annotated[
        str,
        Option(
            help="shared; weights, for each rater's own on the axes; or with mlds, separate for a scale each."
        ),
    ] = "shared"
    levels: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="For mlds, a table of item and physical level, or a list of levels.",
        ),
    ] = None
    replicates: Annotated[
        int | None,
        Option(
            metavar="N",
            min=0,
            help="Bootstrap replicates, in place of the posterior; 0 for no regions.",
        ),
    ] = None
    device: Device = "auto"

    def __post_init__(self) -> None:
        from poe.study.methods import METHODS
        from poe.support.checks import require_choice

        require_choice("--method", self.method, ("auto", *METHODS))
        require_choice("--missing", self.missing, ("error", "drop"))
        if self.features and self.method != "auto" and METHODS[self.method].features == "none":
            raise ValueError(
                f"The method {self.method!r} cannot use features. "
                "Use --method ordinal, sparse, mkpoe or oenn-features, or leave out --features."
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
        answers: Any,
        kernels: dict[str, Any],
        encoding: str | None,
        jobs: int | None,
        seed: int,
    ) -> tuple[Any, int | None]:
        """The model to fit, and the replicates to run after the fit, unless the model runs them itself."""
        from poe.compute.choosing import with_device
        from poe.io.features.properties import read_levels
        from poe.study.methods import METHODS, method_of
        from poe.support.checks import require_choice

        method = self._usual_method(answers, kernels) if self.method == "auto" else self.method
        model = with_device(
            METHODS[method].make(self.dim, kernels, seed), self.device, METHODS[method].title
        )
        require_choice("--raters", self.raters, _RATERS)
        if self.raters != "shared" and method_of(model).name != _RATERS[self.raters]:
            raise ValueError(f"--raters {self.raters} needs --method {_RATERS[self.raters]}.")
        if self.levels and "levels" not in model.get_params():
            raise ValueError("--levels needs --method mlds.")
        levels = self.levels and read_levels(self.levels, encoding)
        flags = {"n_jobs": jobs, "missing": self.missing, "raters": self.raters, "levels": levels}
        model.set_params(
            **{name: value for name, value in flags.items() if name in model.get_params()}
            | self.changes
        )
        if self.replicates is not None and "n_replicates" in model.get_params():
            return model.set_params(n_replicates=self.replicates), None
        if self.replicates and (instead := METHODS[method].without_regions):
            raise ValueError(f"The method {method!r} takes no --replicates. {instead}")
        return model, self.replicates

    def rival(self, model: Any, kernels: dict[str, Any], jobs: int | None, seed: int) -> Any:
        """The direct solver with features, if auto gave MK-POE and no --set shows that the user wants that. Or None."""
        from poe.fitting.placing.views import Views
        from poe.study.methods import METHODS, method_of

        if self.method != "auto" or method_of(model).is_direct or set(self.changes) - {"missing"}:
            return None
        if not Views(kernels).tables:
            return None
        return METHODS["ordinal"].make(self.dim, kernels, seed).set_params(n_jobs=jobs)

    def _usual_method(self, answers: Any, kernels: dict[str, Any]) -> str:
        """MK-POE is for tables of features that cover the items."""
        from poe.answers.coverage import appearances
        from poe.fitting.placing.views import Views

        if (
            self.raters == "weights"
            or not kernels
            or any(kernel.encoder for kernel in kernels.values())
        ):
            return "ordinal"
        covered = Views(kernels).has_all(answers.items[appearances(answers) > 0]).all()
        return (
            "mkpoe" if covered or self.changes.get("missing", self.missing) == "drop" else "ordinal"
        )


@dataclass(frozen=True)
class Extras:
    """Files that help to show and explain the map. Each is read and checked before the long work, not after it."""

    images: Annotated[
        Path | None, Option(metavar="DIR", help="Thumbnails, in files named for the items.")
    ] = None
    image_scale: Annotated[
        float,
        Option(
            metavar="X", min=0.1, max=10, help="Multiplies the size of the pictures on the map."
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
        Option(metavar="FILE", help="A table of rater and group. Test whether the groups differ."),
    ] = None
    properties: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="A table of items and what is known of them, to explain the axes by.",
        ),
    ] = None
    align_to: Annotated[
        Path | None,
        Option(
            metavar="MAP", help="Turn the map to lie like an earlier model.poe or embedding.csv."
        ),
    ] = None

    def look(
        self, items: Any, folders: dict[str, Path], report: bool, encoding: str | None
    ) -> figures.Look:
        """Without --images or --sounds, they come from the ``folders`` of features."""
        from poe.io.features.images import read_thumbnails
        from poe.io.features.properties import read_labels
        from poe.io.features.stimuli import read_clips
        from poe.report.plots.maps import colour_classes

        classes = self.labels and read_labels(self.labels, encoding)
        colour_classes(classes, items)
        folder, sounds = self.images or folders.get("images"), self.sounds or folders.get("audio")
        thumbnails = folder and {
            items[place]: image for place, image in read_thumbnails(folder, items).items()
        }
        clips = read_clips(sounds, items) if sounds and report else None
        return figures.Look(thumbnails, classes, self.image_scale, clips)

    def groups_and_properties(self, answers: Any, encoding: str | None) -> tuple[Any, Any]:
        from poe.io.features.properties import read_groups, read_properties
        from poe.study.groups.comparison import match_groups
        from poe.study.properties import match_properties

        groups = self.groups and read_groups(self.groups, encoding)
        properties = self.properties and read_properties(self.properties, encoding)
        if groups is not None:
            match_groups(answers, groups)
        if properties is not None:
            match_properties(answers.items, properties)
        return groups, properties

    def earlier_map(self, items: Any, can_turn: bool, encoding: str | None) -> Any:
        """The coordinates to align to, or None."""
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
