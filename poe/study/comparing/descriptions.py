"""What a comparison calls each method, and what each has proved."""

from decimal import ROUND_CEILING, Context
from typing import NamedTuple

from poe.fitting.fit import Fit
from poe.study.methods import METHODS, Family, method_of

# The row for the features' own distances, which no method has learnt.
RAW_FEATURES = "raw-features"
FAMILY_NAMES: dict[Family, str] = {"sdp": "SDP", "network": "network"}
NO_PROOF = "no proof"
_SMALLEST_GAP = 1e-6  # A smaller one is shown as this, which is then still true.


class MethodName(NamedTuple):
    """``plain_name`` is for sentences. ``label`` is for tables and figures, and has the family."""

    plain_name: str
    label: str
    family: Family


def name_of(key: str, fit: Fit | None) -> MethodName:
    """For the method that a comparison lists as ``key``. A user's own name for it is kept."""
    listed = METHODS.get(key)
    if listed and (fit is None or fit.method_name == (listed.variant_of or listed.name)):
        return _named(listed.plain_name, listed.plain_name.removeprefix("the "), listed.family)
    if fit is not None:
        return _named(key, key, method_of(fit).family)
    if key == RAW_FEATURES:
        return _named("the raw features", "raw features", "other")
    return _named(key, key, "other")


def proof_of(fit: Fit) -> str:
    """What the solver proved about the map that it returned, as a phrase."""
    method = method_of(fit)
    report = fit.report
    if method.family != "sdp":
        return NO_PROOF
    if report.status == "stopped":
        return "not proved optimal, as its solver stopped early"
    if report.status == "converged":
        return "not proved optimal, as its dimension was fixed"
    if report.status == "feasible" or report.gap is None:
        return NO_PROOF
    if method.needs_all_axes and fit.dimension < len(fit.items) - 1:
        return "not proved optimal, as axes were cut from its solution"

    proof = "proved optimal"
    if report.gap > 0:
        proof = f"proved within {_percent_rounded_up(report.gap)} of its optimum"
    if fit.combine == "sum" and len(fit.kernels or {}) > 1:
        proof += " for its kernel weights"
    return proof


def _named(plain_name: str, bare_name: str, family: Family) -> MethodName:
    label = f"{bare_name} ({FAMILY_NAMES[family]})" if family in FAMILY_NAMES else bare_name
    return MethodName(plain_name, label, family)


def _percent_rounded_up(gap: float) -> str:
    """To one digit, and upwards, so that it claims no more than was proved."""
    one_digit = Context(prec=1, rounding=ROUND_CEILING)
    return format(one_digit.create_decimal(str(max(gap, _SMALLEST_GAP))), "%")
