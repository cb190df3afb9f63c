"""The checks behind the verdict. Each finding is worded here, for the verdict and for a paper."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from poe.answers.comparisons import describe_left_out
from poe.answers.sampling import RowsSampled
from poe.fitting.held_out import NO_WORSE
from poe.fitting.notices import Stopped
from poe.fitting.placing.missing import RowsWithoutFeatures
from poe.report.description import Description
from poe.report.meaning_text import POOR_FIT, with_high_lapses
from poe.study.findings import (
    MOST_FOR_RIVAL,
    Findings,
    Rival,
    has_unlinked_groups,
    is_by_rater,
    is_default,
)
from poe.study.methods import method_of
from poe.study.trust.audit_result import about_other_views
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
# A doubt about no more than this share of the items or the answers is a note, and not a fault.
_FEW = 0.1

# Python has no setting for this, so its words are not a setting's name.
_DROP_FLAGGED = Advice(Phrase("a fit to the other raters' answers", None, "drop_flagged"))


class Finding(NamedTuple):
    """A fault makes the verdict doubtful. Its text names a cause and a remedy."""

    text: str
    is_fault: bool


def _fault(text: str) -> Finding:
    return Finding(text, is_fault=True)


def _note(text: str) -> Finding:
    return Finding(text, is_fault=False)


# The design.


def of_design(findings: Findings) -> Iterator[Finding]:
    """Features link items that the questions do not."""
    design = findings.audit.design
    if design is None or not findings.shows.design or findings.fit.kernels:
        return
    if design.leaves_the_map_open or design.is_local:
        yield Finding(design.in_words(), is_fault=design.leaves_the_map_open)


def design_for_paper(findings: Findings) -> Iterator[str]:
    design = findings.audit.design
    if design is None:
        return
    if design.leaves_the_map_open and not findings.fit.kernels:
        yield (
            "In a simulation, the study's questions recovered a known map to "
            f"{design.recovery:.0%}, and as many random questions to "
            f"{design.recovery_at_random:.0%}."
        )
    elif design.is_local:
        yield (
            "The questions were mostly about neighbours, so that accuracy does not test the wider "
            "layout."
        )


def of_labels(findings: Findings) -> Finding:
    """The other comparisons imply any that is held out, so only unseen items test such a map."""
    new_items = findings.new_items
    if method_of(findings.fit).is_from_features and new_items:
        return _note(f"Labels imply those, so go by the {new_items.accuracy:.1%} for unseen items.")
    return _fault(
        advice(
            "Labels say which items belong together, but not how the classes of one level lie "
            "among each other. So those distances mean nothing here. Give features with "
            "{method=mkpoe}, and go by the accuracy for unseen items."
        )
    )


# The default fit.


def against_default(findings: Findings) -> Finding:
    if is_default(findings.fit):
        return _note("Its dimension and settings were chosen to predict them.")
    rival = findings.rival
    if rival is None:
        is_large = len(findings.answers) > MOST_FOR_RIVAL
        reason = f"past {MOST_FOR_RIVAL:,} rows" if is_large else "with so few answers"
        return _fault(
            f"It is not set against the default fit {reason}. To check that, run poe-embed compare."
        )
    if _is_well_ahead(rival):
        cause = (
            f"The default fit, in {counted(rival.dimension, 'dimension')}, predicts "
            f"{100 * rival.lead:.1f} points more of the same held-out comparisons (standard error "
            f"{100 * rival.lead_error:.1f}). So this map misses some of what the answers say: "
        )
        return _fault(cause + way_to_default(findings) + ".")
    if _has_another_layout(findings, rival):
        cause = (
            f"Its layout is not the default fit's: the two agree on only {rival.agreement:.0%} of "
            "clear comparisons among items drawn at random, where guessing gets 50%. Held-out "
            "answers can miss that, if the questions were about neighbours. Trust only its "
            "nearest neighbours, or "
        )
        return _fault(cause + way_to_default(findings) + ".")

    subject = "The default fit, without features," if findings.fit.kernels else "The default fit"
    lead = f"{subject} predicts {100 * abs(rival.lead):.1f} points"
    if rival.lead > 0:
        return _note(f"{lead} more of the same comparisons, which is near enough.")
    return _note(f"{lead} fewer of the same comparisons.")


def default_for_paper(findings: Findings) -> Iterator[str]:
    rival = findings.rival
    if rival is None:
        return
    if _is_well_ahead(rival):
        yield (
            f"Ordinal embedding in {counted(rival.dimension, 'dimension')}, with default settings, "
            f"predicted {100 * rival.lead:.1f} points more of the same comparisons "
            f"(standard error {100 * rival.lead_error:.1f})."
        )
    if _has_another_layout(findings, rival):
        yield (
            f"Its layout agreed with that of ordinal embedding on only {rival.agreement:.0%} of "
            "clear random triplets."
        )


def without_features(findings: Findings | None, description: Description) -> str:
    """What the default scores, beside a map from features alone. Empty if it was not measured."""
    if findings is None or not method_of(findings.fit).is_from_features:
        return ""
    rival = findings.rival
    if rival is None or findings.held_out is None:
        return ""
    unit = "comparisons" if description.has_several_rows_each else "answers"
    return advice("Without the features, {method=ordinal}") + (
        f" predicts {rival.accuracy:.1%} of the same held-out {unit} in "
        f"{counted(rival.dimension, 'dimension')}, where this map predicts "
        f"{findings.held_out.accuracy:.1%} in {findings.fit.dimension}."
    )


def way_to_default(findings: Findings) -> str:
    """The change of settings that would do as well as the default fit."""
    fit = findings.fit
    method = method_of(fit)
    rival = findings.rival
    is_dimension_set = not method.topic and fit.settings.n_components not in ("auto", None)
    if rival and is_dimension_set and fit.dimension < rival.dimension:
        return advice("use {n_components}, and draw two of its axes", n_components=rival.dimension)
    return method.remedy


def _is_well_ahead(rival: Rival) -> bool:
    return rival.lead > max(_NEAR * (rival.accuracy - 0.5), NO_WORSE * rival.lead_error)


def _has_another_layout(findings: Findings, rival: Rival) -> bool:
    """Features may know better than the answers alone, and then the default is no yardstick."""
    audit = findings.audit
    if not audit.has_structure or has_unlinked_groups(audit):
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
    whose = "" if findings.regions else ", under the default fit,"
    text = (
        f"Maps from two halves of the {halves.by}s{whose} agree within the regions on "
        f"{halves.agreement:.0%} of the items, where {halves.level:.0%} is expected"
    )
    if not _halves_disagree(findings):
        yield _note(f"{text} and {_LEAST_AGREEMENT:.0%} is enough.")
        return
    remedy = (
        "The answers leave the layout open, as they are few, or few of them span the parts of the "
        "map. Trust neighbours more than the layout, or let poe-embed ask choose more questions."
    )
    rival = findings.rival
    if rival and _is_well_ahead(rival) and findings.fit.dimension < rival.dimension:
        remedy = "Too few dimensions leave the layout open, so use more."
    yield _fault(f"{text}. So the regions are too small. {remedy}")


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
        yield _fault(
            "No item is in both halves of the study, so nothing checks the regions. Trust the "
            "held-out accuracy. To place single items well, ask about each in several questions."
        )
    elif findings.fit.kernels or not has_unlinked_groups(findings.audit):
        cause = "Without regions, halves of the study cannot be compared. "
        yield _fault(cause + advice("Ask for some with {n_replicates}."))


def _halves_disagree(findings: Findings) -> bool:
    return findings.halves is not None and findings.halves.agreement < _LEAST_AGREEMENT


# The items.


def of_items(findings: Findings) -> Iterator[Finding]:
    uncertain = findings.uncertain
    if not uncertain:
        return
    n_items = len(findings.fit.items)
    verb = "has" if len(uncertain) == 1 else "have"
    text = (
        f"{len(uncertain):,} of {n_items:,} items {verb} an uncertain place, "
        f"drawn hollow: {listing(uncertain, 3)}."
    )
    if len(uncertain) > _FEW * n_items:
        yield _fault(text + " " + _why_items_are_uncertain(findings))
    else:
        yield _note(text)


def items_for_paper(findings: Findings) -> Iterator[str]:
    if findings.uncertain:
        yield f"{counted(findings.uncertain, 'item')} could not be placed with confidence."


def _why_items_are_uncertain(findings: Findings) -> str:
    regions = findings.regions
    if regions and regions.by == "rater" and regions.widening > _MOSTLY_RATERS:
        return advice(
            "The raters see them too differently for so few to agree. Ask more people, or try "
            "{raters=weights}."
        )
    or_features = "" if findings.fit.kernels else ", or add features"
    return (
        "Their answers are too few, too noisy or too easy. "
        f"Let poe-embed ask choose more{or_features}."
    )


# The raters.


def of_raters(findings: Findings) -> Iterator[Finding]:
    table = findings.audit.raters
    if table is None:
        return
    shares = table["answers"] / table["answers"].sum()
    yield from _of_one_rater(findings, shares)
    if gain := _large_rater_gain(findings):
        yield _fault(
            "The raters see the items so differently that a view for each predicts "
            f"{100 * gain:.1f} points more of the held-out comparisons. "
            + advice("This map blends them, and may be nobody's view: use {raters=weights}.")
        )
    yield from _of_flagged_raters(findings, shares)
    yield from _of_other_views(findings, shares[table["sees_differently"]])


def raters_for_paper(findings: Findings) -> Iterator[str]:
    if gain := _large_rater_gain(findings):
        yield (
            f"Raters differed: a view for each predicted {100 * gain:.1f} points more of the "
            "comparisons."
        )


def _large_rater_gain(findings: Findings) -> float | None:
    """What a view for each rater would add, if that is so much that one map misleads."""
    gain = findings.rater_gain
    held_out = findings.held_out
    if gain and held_out and gain > _OWN_VIEWS * (held_out.accuracy - 0.5):
        return gain
    return None


def _of_one_rater(findings: Findings, shares: pd.Series) -> Iterator[Finding]:
    """``shares`` has each rater's share of the answers."""
    n_effective = findings.used.questions.n_effective_raters
    if len(shares) == 1:
        yield _note("With one rater, it need not hold for other people.")
    elif round(n_effective) == 1:
        yield _fault(
            f"One rater, {listing([shares.idxmax()])}, gave {shares.max():.0%} of the answers, so "
            f"the {len(shares):,} raters count as {n_effective:.1f}. The map is mostly that one "
            "person's view. Collect more answers from the others."
        )


def _of_flagged_raters(findings: Findings, shares: pd.Series) -> Iterator[Finding]:
    flagged = findings.audit.flagged_raters
    if not flagged:
        return
    verb = "is" if len(flagged) == 1 else "are"
    text = (
        f"{len(flagged):,} of {len(shares):,} raters {verb} flagged as possibly careless: "
        f"{listing(flagged, 3)}. "
    )
    if is_by_rater(findings.fit):
        yield _note(text + "Their guesses count for less.")
    else:
        remedy = "Their answers are in the fit: " + _DROP_FLAGGED + " leaves them out."
        yield Finding(text + remedy, is_fault=shares[flagged].sum() > _FEW)


def _of_other_views(findings: Findings, shares: pd.Series) -> Iterator[Finding]:
    """``shares`` is of just the careful raters who see the items differently."""
    text = about_other_views(findings.audit)
    if not text:
        return
    raters = findings.fit.raters
    if raters and raters.is_used and not with_high_lapses(raters).isin(shares.index).any():
        yield _note(f"{text} Their own weights show how.")
        return
    remedy = advice(
        " This map does not show their view: use {raters=weights} without {n_components}, or fit "
        "them alone."
    )
    yield Finding(text + remedy, is_fault=shares.sum() >= _FEW)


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
        # The note on what was left out counts those rows.
        elif not (was_asked_to_drop and isinstance(notice, RowsWithoutFeatures)):
            yield _fault(notice.text)
    was_told_of_stop = any(isinstance(notice, Stopped) for notice in notices)
    if fit.report.status == "stopped" and not was_told_of_stop:
        yield _fault(advice("The solver stopped short of its tolerance. Raise {max_iter}."))
    if description.used.left_out:
        yield _note(f"Left out: {describe_left_out(description.used.left_out)}.")
    if description.suggestion:
        yield _note(description.suggestion.text)
