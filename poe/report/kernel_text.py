"""What the terminal, the page and the paragraph for a paper say about the kernels."""

from typing import Any

import numpy as np

_METHOD = (
    "Kernels that did not beat 999 shuffles of the items got no weight. The others were weighed to predict the answers "
    "about left-out items, with 95% intervals over items"
)
_IGNORED = "The features did not improve held-out predictions, so the map does not use them."
COLUMNS = ("Kernel", "Weight (95% interval)", "Points of accuracy lost without it")


def importance_rows(summary: dict[str, Any]) -> list[tuple[str, str, str]]:
    """Under COLUMNS. There are none if the kernels were not judged, or none helps."""
    figures = summary.get("kernel_importance", {}).get("kernels", {})
    if not any(own["weight"] for own in figures.values()):
        return []
    return [(name, _weight(own), _gain(own)) for name, own in figures.items()]


def for_terminal(summary: dict[str, Any]) -> list[str]:
    if not (rows := importance_rows(summary)):
        return list(filter(None, [conclusion(summary), own_shares(summary)]))
    table = [COLUMNS, *rows]
    widths = [max(len(str(row[column])) for row in table) for column in range(2)]
    lines = [
        f"  {name!s:<{widths[0]}}  {weight:<{widths[1]}}  {gain}" for name, weight, gain in table
    ]
    return list(
        filter(
            None,
            [
                "Kernel weights, judged on left-out items:",
                *lines,
                conclusion(summary),
                own_shares(summary),
            ],
        )
    )


def for_paper(summary: dict[str, Any]) -> str:
    sentences = []
    rows = importance_rows(summary)
    if rows and not all(
        gain for _, _, gain in rows
    ):  # Nothing was measured, as the conclusion will say.
        sentences.append(
            f"The kernel weights were: {', '.join(f'{name} {weight}' for name, weight, _ in rows)}."
        )
    elif rows:
        if summary["settings"].get("combine") == "separate" or "free_share" in summary:
            sentences.append("We judged the kernels in an analysis apart from the map.")
        sentences.append(f"{_METHOD}: {', '.join(f'{name} {weight}' for name, weight, _ in rows)}.")
        figures = summary["kernel_importance"]["kernels"]
        losses = [f"{gain} without {name}" for name, _, gain in rows if figures[name]["weight"]]
        sentences.append(f"In points, accuracy on left-out items fell by {', by '.join(losses)}.")
    return " ".join(filter(None, [*sentences, conclusion(summary), own_shares(summary)]))


def conclusion(summary: dict[str, Any]) -> str:
    return str(summary.get("kernel_importance", {}).get("conclusion", ""))


def own_shares(summary: dict[str, Any]) -> str:
    """The model's own ``kernel_weights_``, by their right name, where the table does not give them."""
    shares = summary.get("kernel_weights")
    if shares is None:
        return ""
    if summary.get("with_prior") is False:
        return _IGNORED + " They still place new items." * any(shares.values())
    listed = ", ".join(f"{name} {share:.0%}" for name, share in shares.items())
    if "free_share" in summary:
        free = f"Beside the features, the free part had {summary['free_share']:.0%} of the prior's variance."
        return free if "kernel_importance" in summary else f"Kernel weights: {listed}. {free}"
    if summary["settings"].get("combine") == "separate":
        is_held = summary["solve_report"]["status"] == "converged" and len(shares) > 1
        limit = (
            " Each axis comes from one kernel, so these depend on the number of axes."
            if is_held
            else ""
        )
        return f"Each kernel's share of the map's variance, which does not show whether it helps: {listed}.{limit}"
    figures = summary.get("kernel_importance", {}).get("kernels", {})
    is_in_table = figures and np.allclose(
        [own["weight"] for own in figures.values()], list(shares.values())
    )
    if is_in_table:
        return ""
    return (
        f"Kernel weights in the sum: {listed}."
        if any(shares.values())
        else "No kernel helps, so none has any weight."
    )


def _weight(own: dict[str, float]) -> str:
    if np.isnan(own["low"]) or own["low"] == own["high"]:
        return f"{own['weight']:.0%}"
    return f"{own['weight']:.0%} ({own['low']:.0%} to {own['high']:.0%})"


def _gain(own: dict[str, float]) -> str:
    if np.isnan(own["gain"]):
        return ""
    gain, low, high = (f"{100 * own[name]:z.1f}" for name in ("gain", "gain_low", "gain_high"))
    return gain if low == high else f"{gain} ({low} to {high})"
