"""Which method leads which, as far as the answers can tell."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd

from poe.answers.splitting import FEWEST_QUESTIONS
from poe.fitting.held_out import shows_structure
from poe.study.comparing.margins import Margin
from poe.study.comparing.tables import Z_95
from poe.study.methods import Family

Outcome = Literal["sdp", "network", "undecided", "guessing"]


@dataclass(frozen=True, kw_only=True)
class HeadToHead:
    """The best SDP against the best network, on the same held-out questions.

    Attributes
    ----------
    sdp, network : str
        The two methods' rows in the comparison's table.
    margin, low, high : float
        The SDP's accuracy less the network's, and the ends of its 95% interval.
    outcome : {"sdp", "network", "undecided", "guessing"}
        Which is clearly ahead. ``undecided`` means that the interval holds 0, which does not show
        that the two are equal. ``guessing`` means that neither is clearly better than a guess.
    sdp_seconds, network_seconds : float
        For one fit to all the answers.
    gap : float or None
        The SDP's relative duality gap.
    proof : str
        What the SDP proved, in words.
    """

    sdp: str
    network: str
    margin: float
    low: float
    high: float
    outcome: Outcome
    sdp_seconds: float
    network_seconds: float
    gap: float | None
    proof: str


@dataclass(frozen=True, eq=False)
class Standings:
    """The fields are those of a MethodComparison."""

    table: pd.DataFrame
    differences: pd.DataFrame
    n_tested: int
    by: str

    @property
    def ranked(self) -> pd.DataFrame:
        """The rows of the table that were scored, the best first."""
        scored = self.table.dropna(subset="question_accuracy")
        return scored.sort_values("question_accuracy", ascending=False, kind="stable")

    @property
    def can_be_ranked(self) -> bool:
        return len(self.differences) > 0 and self.n_tested >= FEWEST_QUESTIONS

    def best_of(self, family: Family) -> str | None:
        ranked = self.ranked
        return next(iter(ranked.index[ranked["family"] == family]), None)

    def margin(self, method: str, against: str) -> Margin:
        row = self.differences.loc[(method, against)]
        return Margin(float(row["difference"]), float(row["low"]), float(row["high"]))

    def beats_guessing(self, method: str) -> bool:
        row = self.table.loc[method]
        standard_error = (row.test_high - row.test_low) / (2 * Z_95)
        return shows_structure(1 - row.test_error, standard_error)

    @property
    def head_to_head(self) -> HeadToHead | None:
        """None unless an SDP and a network were both tested, on enough questions."""
        sdp = self.best_of("sdp")
        network = self.best_of("network")
        if sdp is None or network is None or not self.can_be_ranked:
            return None

        margin = self.margin(sdp, network)
        outcome: Outcome = "undecided"
        if not (self.beats_guessing(sdp) or self.beats_guessing(network)):
            outcome = "guessing"
        elif margin.is_clear:
            outcome = "sdp" if margin.lead > 0 else "network"

        of_sdp = self.table.loc[sdp]
        return HeadToHead(
            sdp=sdp,
            network=network,
            margin=margin.lead,
            low=margin.low,
            high=margin.high,
            outcome=outcome,
            sdp_seconds=float(of_sdp.seconds),
            network_seconds=float(self.table.loc[network, "seconds"]),
            gap=None if pd.isna(of_sdp.gap) else float(of_sdp.gap),
            proof=of_sdp.proof,
        )
