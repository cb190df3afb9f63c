"""The method and its settings, as a paper would give them."""

from poe import __version__
from poe.direct.fit import DirectFit
from poe.fitting.fit import Fit
from poe.oenn.fit import NetworkFit
from poe.report import references
from poe.report.description import Description
from poe.report.kernel_text import describe_kernel, has_prior_from_features
from poe.report.meaning_text import weigh_axes
from poe.sdp.fit import KernelFit, POEFit
from poe.study.methods import method_of
from poe.support.checks import counted

_ASKED_PAIRS = (
    "The penalty was on the squared distances of the pairs that were asked about. Each was "
    "weighted by how often it was shown, over the geometric mean of how often its two items were."
)


def describe_method(description: Description, n_raters: int | None) -> str:
    fit = description.fit
    raters = f" by {counted(n_raters, 'rater')}" if n_raters else ""
    source = references.of_method(fit)
    after = f", after {source}" if source else ""
    text = (
        f"We embedded {counted(fit.items, 'item')} in {counted(fit.dimension, 'dimension')} from "
        f"{counted(description.n_questions, 'answer')}{raters}, using {method_of(fit).title}"
        f"{_details(fit)} (poe-embed {__version__}{after})."
    )
    if fit.penalty == "pairs" and not has_prior_from_features(fit):
        text += f" {_ASKED_PAIRS}"
    return text


def _details(fit: Fit) -> str:
    """The words that follow the method's title."""
    match fit:
        case DirectFit():
            return _of_direct_fit(fit)
        case NetworkFit():
            return _of_network(fit)
        case KernelFit():
            return _of_soft_margins(fit, fit.beta)
        case POEFit() if fit.beta:
            return _of_soft_margins(fit, fit.beta)
        case POEFit() if fit.settings.solver != "constant_shift":
            return f" with a cap of {fit.cap:,.6g} on squared distances"
    return ""


def _of_direct_fit(fit: DirectFit) -> str:
    text = f" with the {fit.settings.loss} loss and a penalty of weight {fit.alpha:.3g}"
    if has_prior_from_features(fit):
        text = f" under a Gaussian prior from item features ({_kernels(fit)}),{text}"
    if fit.has_posterior:
        if fit.noise_power != 1:
            text += f", on distances raised to the power {fit.noise_power:g}"
        text += f", allowing for {_observer(fit)}"
    return text


def _observer(fit: DirectFit) -> str:
    if fit.raters is None or not fit.raters.is_used:
        return f"a lapse rate of {fit.lapse:.2f}"
    lapses = "a lapse rate for each rater"
    if weigh_axes(fit.raters):
        return f"weights on the axes ({references.OF_RATERS_WEIGHTS}) and {lapses}"
    return lapses


def _of_network(fit: NetworkFit) -> str:
    training = f"trained by {fit.settings.optimizer.title()} with a penalty of {fit.alpha:.3g}"
    if fit.kernels:
        return f" ({_kernels(fit)}), {training} on the weights"
    return f" ({fit.settings.codes} codes as inputs), {training}"


def _of_soft_margins(fit: Fit, beta: float) -> str:
    settings = fit.used_settings
    terms = []
    if "objective" in settings:
        terms.append(f"the {settings['objective']} objective")
    is_on_a_sum = fit.combine == "sum"
    if settings.get("diagonal"):
        terms.append("diagonal matrices")
    if is_on_a_sum:
        terms.append("one matrix on the weighted sum of the kernels")
    terms.append(f"the {settings['loss']} loss")

    text = f" with {', '.join(terms)} and beta = {beta:.3g}"
    if fit.report.status == "optimal":
        text += f", solved to a relative duality gap of {fit.report.gap:.1e}"
        if is_on_a_sum:
            text += " for that fixed sum"
    elif fit.report.status == "converged":
        text += (
            ", solved to a local optimum, as the limit on dimensions makes the problem non-convex"
        )
    return text


def _kernels(fit: Fit) -> str:
    kernels = fit.kernels or {}
    return "; ".join(f"{name}: {describe_kernel(kernel)}" for name, kernel in kernels.items())
