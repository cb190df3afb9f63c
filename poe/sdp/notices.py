"""What a user should be told about a fit of POE or MK-POE."""

from dataclasses import dataclass

from poe.support.advice import advice
from poe.support.checks import listing
from poe.support.notice import Notice

UNTUNED = "There are too few answers to hold any out, so beta was not tuned."


class BetaUntuned(Notice):
    text = UNTUNED + advice(" Set {beta} yourself, or collect more.")


class LossIgnored(Notice):
    text = advice("Without a {beta}, this is the hard problem, and {loss} has no effect.")


@dataclass(frozen=True)
class AllAtOnePoint(Notice):
    has_features: bool

    @property
    def text(self) -> str:
        cause = "{beta} is too small or {tol} too large, or the answers cancel out."
        if self.has_features:
            cause = (
                "{beta} is too small beside {gamma}, or the features say nothing about the answers."
            )
        return "Every item is at one point: " + advice(cause)


@dataclass(frozen=True)
class KernelsWithoutAxis(Notice):
    kernels: list[str]

    @property
    def text(self) -> str:
        remedy = advice("raise {n_components}, or use {combine=sum}.")
        return (
            f"Each axis comes from one kernel, and none is left for {listing(self.kernels)}. "
            "So a weight of 0 need not mean that a kernel is useless: "
        ) + remedy
