"""Up to format version 4, an estimator saved loose attributes. This makes its Fit from those."""

from typing import Any

import numpy as np

from poe.direct.estimator import OrdinalEmbedding
from poe.direct.fit import DirectFit
from poe.fitting.calibration import Calibration, Calibrations
from poe.fitting.fit import Fit
from poe.fitting.held_out import Summary
from poe.fitting.parts import FeatureUse, Scale, SearchOutcome, SparseAxes
from poe.fitting.placing.regression import PriorWeights
from poe.mlds.estimator import DifferenceScale
from poe.mlds.fit import ScaleFit, probit_calibration
from poe.oenn.estimator import OENN
from poe.oenn.fit import Codes, NetworkFit
from poe.sdp.fit import HardFit, KernelFit, SoftFit
from poe.sdp.mkpoe import MKPOE
from poe.sdp.poe import POE
from poe.sparse.estimator import SparseEmbedding
from poe.sparse.fit import SparseFit

Saved = dict[str, Any]

# Those files have only this note to say so.
_UNTUNED = "There are too few answers to hold any out, so beta was not tuned."


def from_version_4(class_name: str, saved: Saved) -> Saved:
    if class_name == "RaterFit":
        return saved | {"calibrations": _calibrations(saved["calibrations"])}
    if class_name in _FITS:
        return {"fit": _FITS[class_name](saved)}
    return saved


def _shared_fields(saved: Saved) -> Saved:
    figures = saved.get("figures")
    return {
        "items": saved["items"],
        "points": saved["embedding"],
        "report": saved["report"],
        "penalty": saved.get("penalty", "trace"),
        "calibration": _calibrations(saved.get("calibrations")),
        "held_out": None if figures is None else Summary(*figures),
        "has_structure": saved.get("has_structure"),
        "answer_counts": saved.get("answer_counts"),
        "is_uncertain": saved.get("is_thin"),
        "variances": saved.get("variances"),
        "groups": saved.get("groups"),
        "junk": saved.get("junk", ()),
    }


def _calibrations(numbers: list[tuple[float, ...]] | None) -> Calibrations | None:
    if numbers is None:
        return None
    of_questions, of_rows = numbers
    return Calibrations(Calibration(*of_questions), Calibration(*of_rows))


def _of_ordinal_embedding(saved: Saved) -> Fit:
    features = kernel_weights = None
    if old := saved.get("feature_fit"):
        prior = PriorWeights(*old["prior"]) if old["prior"] else None
        features = FeatureUse(old["order"], prior, old["free"], old.get("unproven", False))
        kernel_weights = old["shares"]
    search = SearchOutcome(
        saved["validation"], saved.get("dimension_range"), saved["restart_distance"]
    )
    return DirectFit(
        settings=OrdinalEmbedding(**saved["settings"]),
        alpha=saved["alpha"],
        noise_power=saved["noise_power"],
        noise_pivot=saved["noise_pivot"],
        lapse=saved["lapse"],
        search=search,
        features=features,
        kernel_weights=kernel_weights,
        raters=saved.get("rater_fit"),
        **_shared_fields(saved),
    )


def _of_poe(saved: Saved) -> Fit:
    fields = _shared_fields(saved) | {
        "settings": POE(**saved["settings"]),
        "graph": saved["graph"],
        "margins_met": saved["margins_met"],
    }
    report = saved["report"]
    if saved.get("beta") is not None:
        return SoftFit(beta=saved["beta"], is_untuned=_UNTUNED in report.notes, **fields)
    total_variance = report.objective / len(saved["items"])
    return HardFit(cap=saved["cap"], total_variance=total_variance, **fields)


def _of_mkpoe(saved: Saved) -> Fit:
    settings = MKPOE(**saved["settings"])
    is_papers_problem = settings.diagonal or settings.objective == "variance"
    combine, loss = ("separate", "hinge") if is_papers_problem else ("sum", "logistic")
    return KernelFit(
        settings=settings,
        graph=saved["graph"],
        kernel_weights=saved["kernel_weights"],
        beta=saved["beta"],
        is_untuned=_UNTUNED in saved["report"].notes,
        combine=combine if settings.combine == "auto" else settings.combine,
        loss=loss if settings.loss == "auto" else settings.loss,
        maps=saved["maps"],
        diagonals=saved.get("diagonal"),
        total_variance=saved.get("total_variance", 0.0),
        **_shared_fields(saved),
    )


def _of_oenn(saved: Saved) -> Fit:
    _, alpha, has_structure = saved.get("choice", (0, 0.0, True))
    codes = saved.get("codes")
    return NetworkFit(
        settings=OENN(**saved["settings"]),
        alpha=alpha,
        network=saved.get("network"),
        codes=Codes(*codes) if codes else None,
        maps=saved.get("maps"),
        order=saved.get("order"),
        kernel_weights=saved.get("shares"),
        **_shared_fields(saved) | {"has_structure": has_structure},
    )


def _of_sparse_embedding(saved: Saved) -> Fit:
    return SparseFit(
        settings=SparseEmbedding(**saved["settings"]),
        axes=SparseAxes(saved["similarity"], saved["reproducibility"]),
        order=saved["order"],
        **_shared_fields(saved),
    )


def _of_difference_scale(saved: Saved) -> Fit:
    points: np.ndarray = saved["embedding"]
    scale = Scale(
        items=saved["items"],
        heights=points[:, 0],
        physical_levels=saved["levels"],
        replicates=saved["replicates"],
        confidence=saved["confidence"],
        log_likelihood=saved["log_likelihood"],
        fit_p_value=saved["fit_p_value"],
        is_separated=saved["is_separated"],
        by_rater=saved["by_rater"],
    )
    fields = _shared_fields(saved)
    fields["calibration"] = probit_calibration(points)
    return ScaleFit(settings=DifferenceScale(**saved["settings"]), scale=scale, **fields)


_FITS = {
    "OrdinalEmbedding": _of_ordinal_embedding,
    "POE": _of_poe,
    "MKPOE": _of_mkpoe,
    "OENN": _of_oenn,
    "SparseEmbedding": _of_sparse_embedding,
    "DifferenceScale": _of_difference_scale,
}
