"""What a report holds. The terminal, the page and summary.json each show this one record."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from poe.answers.splitting import PROTOCOLS, protocol_of
from poe.fitting.fit import Fit
from poe.report.description import Description
from poe.report.verdict import Verdict, verdict_on
from poe.study.findings import Findings
from poe.study.meanings import Meanings
from poe.support.notice import Notice


@dataclass(frozen=True)
class Invocation:
    """What only the command knows of a fit. In Python, every field keeps its default.

    Attributes
    ----------
    inputs
        The checksum of each file that was read.
    method_choice
        Why this method was taken, if two were tried.
    dropped_raters
        The flagged raters who were left out, each with the evidence.
    aligned_to
        The earlier map that this one was turned to match.
    reword
        Puts advice into the reader's own terms, which are flags or the names of settings.
    """

    command: str | None = None
    inputs: Mapping[str, str] = field(default_factory=dict)
    method_choice: str | None = None
    dropped_raters: Mapping[str, Any] = field(default_factory=dict)
    aligned_to: str | None = None
    reword: Callable[[str], str] = str


@dataclass(frozen=True, eq=False)
class Report:
    """``findings`` is None if the fit was not investigated. ``notices`` are what was warned of."""

    meanings: Meanings
    description: Description
    findings: Findings | None
    notices: Sequence[Notice]
    invocation: Invocation = Invocation()

    @classmethod
    def of(cls, findings: Findings, notices: Sequence[Notice]) -> "Report":
        """For a user of Python."""
        description = Description(findings.fit, findings.answers)
        return cls(findings.meanings, description, findings, notices)

    @property
    def fit(self) -> Fit:
        return self.meanings.fit

    @cached_property
    def verdict(self) -> Verdict | None:
        if self.findings is None:
            return None
        verdict = verdict_on(self.findings, self.description, self.notices)
        return verdict.reworded(self.invocation.reword)

    @cached_property
    def protocol(self) -> str | None:
        """What was held out, as a key of PROTOCOLS. None if nothing was."""
        if self.findings is None or self.findings.held_out is None:
            return None
        return protocol_of(self.findings.used.questions)

    @property
    def protocol_text(self) -> str | None:
        return PROTOCOLS[self.protocol] if self.protocol else None

    def texts_of(self, notices: Sequence[Notice]) -> list[str]:
        return [self.invocation.reword(notice.text) for notice in notices]
