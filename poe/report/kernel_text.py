"""What the terminal, the page and the paragraph for a paper say about the kernels."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from poe.fitting.fit import Fit
from poe.fitting.parts import FeatureUse
from poe.study.meanings import Meanings
from poe.support.checks import quoted
from poe_kernels import Kernel

_HOW_WEIGHED = (
    "Kernels that did not beat 999 shuffles of the items got no weight. The others were weighed to "
    "predict the answers about left-out items, with 95% intervals over items"
)
_IGNORED = "These answers cannot show that the features help, so the map does not use them."
_UNUSED = "not used"  # Such a kernel's gain is 0 by construction, and is no measurement.


class ImportanceRow(NamedTuple):
    """A row of the table, as text. The gain is empty if it was not measured."""

    kernel: str
    weight: str
    gain: str


COLUMNS = ImportanceRow("Kernel", "Weight (95% interval)", "Points of accuracy lost without it")


def describe_kernel(kernel: Kernel) -> str:
    """From its repr, as in "rbf kernel, 40 items"."""
    summary = repr(kernel).strip("<>").removeprefix("Kernel: ")
    return summary.replace(", ", " kernel, ", 1)


def importance_rows(meanings: Meanings) -> list[ImportanceRow]:
    """There are none if the kernels were not judged, or none was shown to help."""
    table = meanings.importance
    if table is None or not table["weight"].any():
        return []
    return [
        ImportanceRow(str(kernel), _weight(figures), _gain(figures))
        for kernel, figures in table.iterrows()
    ]


def for_terminal(meanings: Meanings) -> list[str]:
    rows = importance_rows(meanings)
    if not rows:
        return conclusions(meanings)
    table = [COLUMNS, *rows]
    kernel_width = max(len(row.kernel) for row in table)
    weight_width = max(len(row.weight) for row in table)
    lines = [
        f"  {row.kernel:<{kernel_width}}  {row.weight:<{weight_width}}  {row.gain}" for row in table
    ]
    return ["Kernel weights, judged on left-out items:", *lines, *conclusions(meanings)]


def for_paper(meanings: Meanings) -> list[str]:
    rows = importance_rows(meanings)
    if meanings.importance is None or not rows:
        return conclusions(meanings)
    weights = ", ".join(f"{row.weight} for {quoted(row.kernel)}" for row in rows)
    if not all(row.gain for row in rows):  # Nothing was measured, as the conclusion will say.
        return [f"The kernel weights were: {weights}.", *conclusions(meanings)]

    sentences = []
    if _has_separate_matrices(meanings.fit) or meanings.fit.features:
        sentences.append("We judged the kernels in an analysis apart from the map.")
    sentences.append(f"{_HOW_WEIGHED}: {weights}.")
    losses = [
        f"{row.gain} without {quoted(row.kernel)}"
        for row, weight in zip(rows, meanings.importance["weight"])
        if weight
    ]
    sentences.append(
        "Accuracy on the comparisons about left-out items fell, in percentage points, by "
        f"{', and by '.join(losses)}."
    )
    return sentences + _on_unclear_gains(meanings.importance) + conclusions(meanings)


def _on_unclear_gains(importance: pd.DataFrame) -> list[str]:
    holds_zero = (importance["gain_low"] <= 0) & (importance["gain_high"] >= 0)
    is_unclear = holds_zero & (importance["weight"] > 0)
    if not is_unclear.any():
        return []
    kernels = " or ".join(map(quoted, importance.index[is_unclear]))
    return [f"So these answers cannot tell whether {kernels} raises the accuracy."]


def conclusions(meanings: Meanings) -> list[str]:
    """What the trial of the kernels showed, and how the map itself uses them."""
    sentences = [_use_in_map(meanings.fit, meanings.importance)]
    if meanings.importance is not None:
        sentences.insert(0, str(meanings.importance.attrs["conclusion"]))
    return [sentence for sentence in sentences if sentence]


def free_part(fit: Fit) -> str:
    """For the Details. Empty unless the map was fitted under a prior from features."""
    if fit.features is None or fit.features.prior is None:
        return ""
    return (
        "The features suggest each item's place, and the answers correct it. The model expects "
        f"those corrections to make up {fit.features.free_share:.0%} of the map's variance."
    )


def has_prior_from_features(fit: Fit) -> bool:
    return fit.features is not None and fit.features.prior is not None


def _has_separate_matrices(fit: Fit) -> bool:
    return fit.combine == "separate"


def _use_in_map(fit: Fit, importance: pd.DataFrame | None) -> str:
    """The fit's own kernel weights, by their right name, where the table does not give them."""
    shares = fit.kernel_weights
    if shares is None or fit.axes:  # Sparse axes use features only to place new items.
        return ""
    if fit.features:
        return _use_as_prior(fit.features, shares, is_judged=importance is not None)
    if _has_separate_matrices(fit):
        text = (
            "Each kernel's share of the map's variance, which does not show whether it helps: "
            f"{_listed(shares)}."
        )
        is_rank_limited = fit.report.status == "converged"
        if is_rank_limited and len(shares) > 1:
            text += " Each axis comes from one kernel, so these depend on the number of axes."
        return text
    if importance is not None and np.allclose(importance["weight"], list(shares.values())):
        return ""
    if any(shares.values()):
        return f"Kernel weights in the sum: {_listed(shares)}."
    return "No kernel was shown to help, so none has any weight."


def _use_as_prior(use: FeatureUse, shares: Mapping[str, float], *, is_judged: bool) -> str:
    if use.prior is None:
        return f"{_IGNORED} They still place new items." if any(shares.values()) else _IGNORED
    return "" if is_judged else f"Kernel weights: {_listed(shares)}."


def _listed(shares: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {share:.0%}" for name, share in shares.items())


def _weight(figures: pd.Series) -> str:
    weight, low, high = figures[["weight", "low", "high"]]
    if np.isnan(low) or low == high:
        return f"{weight:.0%}"
    return f"{weight:.0%} ({low:.0%} to {high:.0%})"


def _gain(figures: pd.Series) -> str:
    if np.isnan(figures["gain"]):
        return ""
    if not figures["weight"]:
        return _UNUSED
    gain, low, high = (f"{100 * figures[name]:z.1f}" for name in ("gain", "gain_low", "gain_high"))
    return gain if low == high else f"{gain} ({low} to {high})"
