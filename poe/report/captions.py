"""The words under the page's figures, and under its count of dimensions."""

from poe.fitting.fit import Fit
from poe.report.kernel_text import has_prior_from_features
from poe.report.meaning_text import weigh_axes
from poe.study.findings import Findings, is_by_rater
from poe.study.methods import method_of

_FIXED = {
    "kernels": "Each kernel's weight, judged on left-out items, with its 95% interval over items.",
    "distances": "Distances between items. Bright blocks are groups of like items.",
    "scale": (
        "The difference scale against the physical levels. Its intervals hold for these observers "
        "only."
    ),
    "axes": (
        "The items that are highest on each axis. Grey axes are poorly reproduced, so name them "
        "with care."
    ),
    "diagonal": (
        "Which items carry which kernel. Each weight says how much the similarity to that item, in "
        "that kernel, counts in the distances."
    ),
    "groups": "Each group's own map, aligned. A line joins an item's places.",
}


def of_figures(findings: Findings) -> dict[str, str]:
    """By the name of the figure."""
    fit = findings.fit
    band = ", with its confidence band" if findings.regions else ""
    on_spectrum = method_of(fit).on_spectrum
    return _FIXED | {
        "positions": f"Each item's position{band}.",
        "spectrum": f"Each axis's share of the whole solution's variance. {on_spectrum}",
        "dimensions": _of_dimensions(findings),
        "learning": _of_learning_curve(fit),
        "raters": _of_raters(fit),
        "properties": _of_properties(fit),
    }


def of_dimension(findings: Findings) -> str:
    """Why the map has as many dimensions as it has, and how many the answers support."""
    fit = findings.fit
    text = _why_this_dimension(findings)
    if findings.dimension_span is None:
        return text
    if not method_of(fit).is_direct:
        if fit.dimension > 1:
            text += ". "
        subject = "Without features, the answers" if fit.kernels else "The answers"
        text += f"{subject} support {findings.audit.dimension}"
    fewest, most = findings.dimension_span
    if fewest < most:
        text += f"; from {fewest} to {most} predict about equally well"
    return text


def _why_this_dimension(findings: Findings) -> str:
    fit = findings.fit
    if fit.scale:
        return "as the method presumes"
    was_left_open = fit.settings.n_components == "auto"
    if was_left_open and len(findings.by_dimension) > 1:
        if has_prior_from_features(fit) or fit.axes:
            return "the number that predicts best"
        return "the fewest that predict as well as any"
    if fit.dimension > 1:
        return "the leading axes matter most"
    return "as the design presumes" if was_left_open and findings.held_out else ""


def _default_method(fit: Fit) -> str:
    text = "ordinal embedding of the same answers"
    return f"{text}, without features" if fit.kernels else text


def _of_dimensions(findings: Findings) -> str:
    fit = findings.fit
    text = (
        "How well each dimension predicts held-out answers, by log loss, which is a finer measure "
        "than accuracy"
    )
    if findings.audit.sample_note:
        text += ", on chosen and random questions together"
    if is_by_rater(fit):
        text += ", for one view shared by all the raters"
    elif not method_of(fit).is_direct:
        text += f", for {_default_method(fit)}"
    if has_prior_from_features(fit):
        return f"{text}. The ring marks the best."
    return (
        f"{text}. The ring marks the fewest dimensions that come within chance of the best, so it "
        "need not be the highest point."
    )


def _of_learning_curve(fit: Fit) -> str:
    text = (
        "Held-out accuracy against the number of answers, with 95% intervals. The forecast is for "
        "more questions like these."
    )
    return text if method_of(fit).is_direct else f"{text} It is for {_default_method(fit)}."


def _of_raters(fit: Fit) -> str:
    if fit.raters is None or not weigh_axes(fit.raters):
        return "Each rater's lapse rate, which is the share of their answers that are guesses."
    if fit.dimension == 1:
        return "Each rater's weight, which is how finely they judge, and their lapse rate."
    return (
        "Each rater's weights. Above the diagonal, a rater attends more to the second axis; "
        "towards the lower left, they are less consistent on both."
    )


def _of_properties(fit: Fit) -> str:
    if fit.dimension == 1:
        return "How well the scale predicts each property."
    return (
        "The direction in which each property rises, with its cross-validated R². An arrow that "
        "reaches the circle is explained fully by these two axes."
    )
