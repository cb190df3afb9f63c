"""The checks behind the verdict. Each finding is worded here, for the verdict and for a paper.

A check that passed says nothing. None says whether to collect answers: only the advice does.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from poe.answers.comparisons import dropped_in_words
from poe.answers.sampling import RowsSampled
from poe.direct.notices import PlacedByAnswersAlone
from poe.fitting.held_out import NO_WORSE
from poe.fitting.notices import Copies, Stopped
from poe.fitting.placing.missing import RowsWithoutFeatures
from poe.fitting.scoring import MeanAndError
from poe.report import accuracy_text
from poe.report.description import Description
from poe.report.meaning_text import POOR_FIT, with_high_lapses
from poe.study.findings import (
    MOST_FOR_RIVAL,
    Findings,
    Rival,
    is_by_rater,
    is_default,
)
from poe.study.methods import method_of
from poe.study.trust import audit_result
from poe.study.trust.audit_result import FEW, MOST_NAMED, are_many
from poe.study.trust.design import ABOUT_NEIGHBOURS
from poe.study.trust.more_answers import Need
from poe.support.advice import Advice, Phrase, advice
from poe.support.checks import counted, listing
from poe.support.notice import Notice

# benchmarks/verdict.py has the evidence for these thresholds.
# The share of the default's lead over guessing that a map may lose.
_NEAR = 0.05
# Of two halves, where right regions give 0.9.
_LEAST_AGREEMENT = 0.7
# The share of clear random triplets on which a map must agree with the default fit.
_SAME_LAYOUT = 0.9
# The share of a map's lead over guessing that raters' own views may add to it.
_OWN_VIEWS = 0.25
# The widening past which raters' differences are most of the regions' variance.
_MOSTLY_RATERS = 2.0

# Python has no setting for this, so its words are not a setting's name.
_DROP_FLAGGED = Advice(Phrase("a fit to the other raters' answers", None, "drop_flagged"))


class Finding(NamedTuple):
    """A fault makes the verdict doubtful. It names its cause, and any setting that mends it."""

    text: str
    is_fault: bool
    need: Need = Need.NOTHING


def _fault(text: str, need: Need = Need.NOTHING) -> Finding:
    return Finding(text, is_fault=True, need=need)


def _note(text: str) -> Finding:
    return Finding(text, is_fault=False)


# The design.


def of_design(findings: Findings) -> Iterator[Finding]:
    """Features link items that the questions do not, but nothing then tests those links."""
    if not findings.shows.design:
        return
    design = findings.audit.design
    if design and design.leaves_the_map_open:
        if findings.fit.kernels:
            yield _note("The questions alone cannot fix a map, so long distances are untested.")
        else:
            yield _fault(design.in_brief())
    elif findings.is_local:
        yield _note(ABOUT_NEIGHBOURS)


def design_for_paper(findings: Findings) -> Iterator[str]:
    design = findings.audit.design
    if design and design.leaves_the_map_open:
        bare = " without features" if findings.fit.kernels else ""
        yield (
            f"In a simulation{bare}, the study's questions recovered a known map to "
            f"{design.recovery:.0%}, and as many random questions to "
            f"{design.recovery_at_random:.0%}."
        )
    elif findings.is_local:
        yield (
            "The questions were mostly about neighbours, so that accuracy does not test the wider "
            "layout."
        )


def of_labels(findings: Findings) -> Iterator[Finding]:
    """The other comparisons imply any that is held out, so only unseen items test such a map."""
    if accuracy_text.tests_labels(findings):
        return
    yield _fault(
        advice(
            "Labels say which items belong together, but not how the classes of one level lie "
            "among each other. So those distances mean nothing here. Give features with "
            "{method=mkpoe}, and go by the accuracy for unseen items."
        )
    )


# The default fit.


def against_default(findings: Findings) -> Iterator[Finding]:
    if is_default(findings.fit):
        return
    rival = findings.rival
    if rival is None:
        is_large = len(findings.answers) > MOST_FOR_RIVAL
        reason = f"past {MOST_FOR_RIVAL:,} rows" if is_large else "with so few answers"
        yield _fault(
            f"It is not set against the default fit {reason}. To check that, run poe-embed compare."
        )
    elif lead := _clear_lead(findings):
        cause = (
            f"The default fit, in {counted(rival.dimension, 'dimension')}, predicts "
            f"{100 * lead.mean:.1f} points more: "
        )
        yield _fault(cause + way_to_default(findings) + ".")
    elif _has_another_layout(findings, rival):
        cause = "Its layout is not the default fit's. Trust only near neighbours, or "
        yield _fault(cause + way_to_default(findings) + ".")


def default_for_paper(findings: Findings) -> Iterator[str]:
    rival = findings.rival
    if rival is None:
        return
    if lead := _clear_lead(findings):
        yield (
            f"Ordinal embedding in {counted(rival.dimension, 'dimension')}, with default settings, "
            f"predicted {100 * lead.mean:.1f} points more of the same {_unit(findings)} "
            f"(standard error {100 * lead.error:.1f})."
        )
    if _has_another_layout(findings, rival):
        yield (
            f"Its layout agreed with that of ordinal embedding on only {rival.agreement:.0%} of "
            "clear random triplets."
        )


def layout_in_words(findings: Findings) -> str:
    """For the Details. It says so where the agreement is not held against the map."""
    rival = findings.rival
    if rival is None:
        return ""
    other = "that of a map without features" if findings.fit.kernels else "the default fit's"
    text = (
        f"The layout agrees with {other} on {rival.agreement:.0%} of clear triplets, drawn at "
        "random from all the items."
    )
    if rival.agreement >= _SAME_LAYOUT or _has_another_layout(findings, rival):
        return text
    return f"{text} That is no fault here, as the other map may be the wrong one."


def way_to_default(findings: Findings) -> str:
    """The change of settings that would do as well as the default fit."""
    fit = findings.fit
    method = method_of(fit)
    rival = findings.rival
    is_dimension_set = not method.topic and fit.settings.n_components not in ("auto", None)
    if rival and is_dimension_set and fit.dimension < rival.dimension:
        return advice("use {n_components}, and draw two of its axes", n_components=rival.dimension)
    return method.remedy


def _clear_lead(findings: Findings) -> MeanAndError | None:
    """The default fit's lead, if it is well ahead. Rows judge that, as they are the finer test."""
    rival = findings.rival
    lead = findings.default_lead
    if rival is None or lead is None or lead.mean <= 0:
        return None
    least = max(_NEAR * (rival.accuracy - 0.5), NO_WORSE * rival.lead_error)
    return lead if rival.lead > least else None


def _unit(findings: Findings) -> str:
    return "comparisons" if findings.is_by_row else "answers"


def _has_another_layout(findings: Findings, rival: Rival) -> bool:
    """Features may know better than the answers alone, and then the default is no yardstick."""
    audit = findings.audit
    if not audit.has_structure or audit.has_unlinked_groups:
        return False
    design = audit.design
    is_open = design is not None and (design.leaves_the_map_open or design.is_local)
    beats_default = -rival.lead > NO_WORSE * rival.lead_error
    if findings.fit.kernels and (is_open or beats_default):
        return False
    return rival.agreement < _SAME_LAYOUT


# Two halves of the study.


def between_halves(findings: Findings) -> Iterator[Finding]:
    halves = findings.halves
    if halves is None:
        yield from _without_halves(findings)
        return
    if not _halves_disagree(findings):
        return
    cause = f"Two halves of the {halves.by}s give different layouts"
    if findings.regions:
        cause += ", so the regions are too small"
    rival = findings.rival
    if rival and _clear_lead(findings) and findings.fit.dimension < rival.dimension:
        yield _fault(f"{cause}. Use more dimensions.")
    else:
        yield _fault(f"{cause}. Trust only near neighbours.", Need.PRECISION)


def halves_for_paper(findings: Findings) -> Iterator[str]:
    """For a fit that has regions."""
    halves = findings.halves
    if halves:
        consequence = ", so the regions are too small" if _halves_disagree(findings) else ""
        yield (
            f"Maps from random halves of the {halves.by}s agreed within those regions on "
            f"{halves.agreement:.0%} of the items{consequence}."
        )
    elif findings.fit.kernels:
        yield "The regions could not be checked against halves of the study."


def _without_halves(findings: Findings) -> Iterator[Finding]:
    """Unlinked groups have a warning of their own."""
    if findings.regions and findings.fit.kernels:
        cause = "No item is in both halves of the study, so nothing checks the regions."
        yield _fault(cause, Need.PRECISION)
    elif findings.fit.kernels or not findings.audit.has_unlinked_groups:
        cause = "Without regions, halves of the study cannot be compared. "
        yield _fault(cause + advice("Ask for some with {n_replicates}."))


def _halves_disagree(findings: Findings) -> bool:
    return findings.halves is not None and findings.halves.agreement < _LEAST_AGREEMENT


# The items.


def of_items(findings: Findings) -> Iterator[Finding]:
    uncertain = findings.uncertain
    if not uncertain:
        return
    verb = "has" if len(uncertain) == 1 else "have"
    text = f"{len(uncertain):,} of {len(findings.fit.items):,} items {verb} an uncertain place"
    regions = findings.regions
    if not are_many(uncertain, findings.audit):
        yield _note(f"{text}: {listing(uncertain, MOST_NAMED)}.")
    elif regions and regions.by == "rater" and regions.widening > _MOSTLY_RATERS:
        cause = f"{text}, as the raters see them too differently. "
        yield _fault(cause + advice("Try {raters=weights}."), Need.RATERS)
    else:
        yield _fault(f"{text}.", Need.PRECISION)


def items_for_paper(findings: Findings) -> Iterator[str]:
    if findings.uncertain:
        yield f"{counted(findings.uncertain, 'item')} could not be placed with confidence."


# The raters.


def of_raters(findings: Findings) -> Iterator[Finding]:
    table = findings.audit.raters
    if table is None:
        return
    shares = table["answers"] / table["answers"].sum()
    if len(table) == 1:
        yield _note("With one rater, it need not hold for other people.")
    elif text := audit_result.about_busy_rater(findings.audit):
        yield _fault(text)
    yield from _of_flagged_raters(findings, shares)
    yield from _of_other_views(findings, shares)


def raters_for_paper(findings: Findings) -> Iterator[str]:
    if gain := _large_rater_gain(findings):
        yield (
            f"Raters differed: a view for each predicted {100 * gain:.1f} points more of the "
            f"{_unit(findings)}."
        )


def _large_rater_gain(findings: Findings) -> float | None:
    """What a view for each rater would add, if that is so much that one map misleads."""
    gain = findings.rater_gain
    held_out = findings.held_out
    if gain and held_out and gain.by_row > _OWN_VIEWS * (held_out.accuracy - 0.5):
        return gain.by_row if findings.is_by_row else gain.by_question
    return None


def _of_flagged_raters(findings: Findings, shares: pd.Series) -> Iterator[Finding]:
    """``shares`` has each rater's share of the answers."""
    text = audit_result.about_flagged_raters(findings.audit)
    if not text:
        return
    if is_by_rater(findings.fit):
        yield _note(f"{text} Their guesses count for less.")
    elif shares[findings.audit.flagged_raters].sum() > FEW:
        yield _fault(f"{text} They are in the fit: " + _DROP_FLAGGED + " leaves them out.")
    else:
        yield _note(text)


def _of_other_views(findings: Findings, shares: pd.Series) -> Iterator[Finding]:
    """It is a fault if the map blends views that differ much, or lacks that of many raters."""
    audit = findings.audit
    assert audit.raters is not None
    who = audit_result.about_other_views(audit)
    if gain := _large_rater_gain(findings):
        cause = (
            f"{who or 'The raters see the items differently.'} This map may be nobody's view, and "
            f"one for each rater predicts {100 * gain:.1f} points more: "
        )
        yield _fault(cause + advice("use {raters=weights}."))
        return
    if not who:
        return

    unseen = shares[audit.raters["sees_differently"]]
    raters = findings.fit.raters
    if raters and raters.is_used and not with_high_lapses(raters).isin(unseen.index).any():
        yield _note(who)
    elif unseen.sum() >= FEW:
        remedy = advice(" To show their view, use {raters=weights} without {n_components}.")
        yield _fault(who + remedy)
    else:
        yield _note(who)


# The fit itself.


def of_fit(
    findings: Findings, description: Description, notices: Sequence[Notice]
) -> Iterator[Finding]:
    fit = findings.fit
    if fit.scale and fit.scale.fit_p_value < POOR_FIT:
        yield _fault(
            "The test of fit says that the differences do not quite add up along one scale. Take "
            "the intervals for too narrow, and look at the contradicted answers."
        )
    if findings.audit.copies:
        yield _fault(findings.audit.copies)
    was_asked_to_drop = fit.settings.missing == "drop"
    for notice in notices:
        if isinstance(notice, RowsSampled):
            yield _note(notice.text)
        elif isinstance(notice, RowsWithoutFeatures) and was_asked_to_drop:
            continue  # The note on dropped items has it.
        elif isinstance(notice, PlacedByAnswersAlone):
            names = listing(notice.items, MOST_NAMED)
            yield _fault(f"No features for {counted(notice.items, 'item')}: {names}.")
        elif not isinstance(notice, Copies):
            yield _fault(notice.text)
    was_told_of_stop = any(isinstance(notice, Stopped) for notice in notices)
    if fit.report.status == "stopped" and not was_told_of_stop:
        yield _fault(advice("The solver stopped short of its tolerance. Raise {max_iter}."))
    for reason, items in description.dropped_items.items():
        yield _note(dropped_in_words(reason, items))
    if description.suggestion:
        yield _note(description.suggestion.text)
