"""Whether to trust a map, in plain words. It is sound only if every check was made, and none found a fault."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from poe.answers.comparisons import describe_left_out
from poe.fitting.held_out import NO_WORSE, shows_structure
from poe.report.meaning_text import with_high_lapses
from poe.study.findings import MOST_FOR_RIVAL, Findings, has_unlinked_groups, is_default
from poe.study.methods import method_of, takes_features
from poe.study.trust.audit_result import about_other_views
from poe.support.checks import counted, describe_chance, listing

# benchmarks/verdict.py has the evidence for these.
_NEAR = 0.05  # The share of the default's lead over guessing that a map may lose.
_LEAST_AGREEMENT = 0.7  # Of two halves, where right regions give 0.9.
_SAME_LAYOUT = (
    0.9  # The share of clear random triplets on which a map must agree with the default fit.
)
_OWN_VIEWS = 0.25  # The share of a map's lead over guessing that raters' own views may add to it.
_MOSTLY_RATERS = (
    2.0  # The widening past which raters' differences are most of the regions' variance.
)
_FEW = 0.1  # A doubt about no more than this share of the items or the answers is a note, and not a fault.


class Verdict(NamedTuple):
    grade: str  # "sound", "doubtful" or "unsound".
    headline: str
    reason: str
    cautions: list[str]  # Each names a cause and a remedy.
    notes: list[str]  # What a reader should know, but need not worry about.


class _Finding(NamedTuple):
    text: str
    is_fault: bool


def verdict_on(findings: Findings, summary: dict[str, Any]) -> Verdict:
    """``summary["warnings"]`` holds those of the fit."""
    shape = "scale" if summary["dimension"] == 1 else "map"
    found = [
        *_of_design(findings),
        *_of_items(findings),
        *_of_raters(findings, summary),
        *_of_fit(summary),
    ]
    if reason := _why_unsound(findings, summary):
        grade, headline = "unsound", f"Do not trust this {shape}."
    else:
        are_labels = findings.answers.are_labels
        checks = (
            [_of_labels(findings)]
            if are_labels
            else [_against_default(findings), *_between_halves(findings)]
        )
        found = [each for each in checks if each.is_fault] + found
        reason = " ".join(
            [_accuracy(findings, summary), *(each.text for each in checks if not each.is_fault)]
        )
        is_sound = not any(each.is_fault for each in found)
        grade, headline = (
            ("sound", f"This {shape} is sound.")
            if is_sound
            else ("doubtful", f"Use this {shape} with care.")
        )
    cautions, notes = (
        [each.text for each in found if each.is_fault == wanted] for wanted in (True, False)
    )
    return Verdict(grade, headline, reason, list(dict.fromkeys(cautions)), notes)


def leads_by_row(findings: Findings, summary: dict[str, Any]) -> bool:
    """A long ranking is almost never right as a whole, and a rating is only ever scored against another."""
    return bool(summary["chance"] < 0.001 or findings.answers.has_ratings)


def is_behind_default(findings: Findings) -> bool:
    rival = findings.rival
    return rival is not None and rival.lead > max(
        _NEAR * (rival.accuracy - 0.5), NO_WORSE * rival.lead_error
    )


def has_another_layout(findings: Findings) -> bool:
    """Features may know better than the answers alone, and then the default fit is no yardstick."""
    rival, audit = findings.rival, findings.audit
    if rival is None or not audit.has_structure or has_unlinked_groups(audit):
        return False
    is_open = audit.design is not None and (
        audit.design.leaves_the_map_open or audit.design.is_local
    )
    if takes_features(findings.model) and (is_open or -rival.lead > NO_WORSE * rival.lead_error):
        return False
    return rival.agreement < _SAME_LAYOUT


def large_rater_gain(findings: Findings) -> float | None:
    """What a view for each rater would add, if that is so much that one map misleads."""
    gain, held = findings.rater_gain, findings.held_out
    return gain if gain and held and gain > _OWN_VIEWS * (held.accuracy - 0.5) else None


def halves_disagree(findings: Findings) -> bool:
    return findings.halves is not None and findings.halves.agreement < _LEAST_AGREEMENT


def _why_unsound(findings: Findings, summary: dict[str, Any]) -> str:
    held, audit = findings.held_out, findings.audit
    if audit.copies:
        return "Some answers seem to be copies, which makes the regions too small and the noise ceiling too high."
    if held is None:
        return f"With {counted(summary['n_questions'], 'answer')}, there are too few to test it on any. Collect more."
    # Features may show structure where the answers alone do not.
    lacks_structure = (
        audit.has_structure is False and not method_of(findings.model).is_from_features
    )
    if lacks_structure or not shows_structure(held.accuracy, held.standard_error):
        remedy = "Collect several times as many, or check the task and how the file was read."
        if audit.has_structure and findings.rival and findings.rival.lead > 0:
            remedy = f"The default fit does: {_way_to_default(findings)}."
        if findings.used.questions.has_inferred_trials:
            remedy += " Rows that seem to come from one answer were held out together. If they did not, give each a trial."
        return f"It does not predict held-out answers clearly better than guessing. {remedy}"
    if summary.get("scale") and not summary["scale"]["sigma"] > 0:
        return (
            "It does not rise from the first level to the last. Check how the responses were read."
        )
    return ""


def _accuracy(findings: Findings, summary: dict[str, Any]) -> str:
    held = findings.held_out
    assert held is not None
    if leads_by_row(findings, summary):
        return f"It predicts {held.accuracy:.1%} of held-out comparisons, where guessing gets 50%."
    guessing = describe_chance(held.chance)
    return f"It predicts {held.question_accuracy:.1%} of held-out answers, where guessing gets {guessing}."


def _of_design(findings: Findings) -> Iterator[_Finding]:
    """Features link items that the questions do not."""
    design = None if findings.answers.are_labels else findings.audit.design
    if (
        design
        and (design.leaves_the_map_open or design.is_local)
        and not takes_features(findings.model)
    ):
        yield _Finding(design.in_words(), design.leaves_the_map_open)


def _of_labels(findings: Findings) -> _Finding:
    """The other comparisons imply any that is held out, so only unseen items can test such a map."""
    new_items = findings.new_items
    if method_of(findings.model).is_from_features and new_items:
        return _Finding(
            f"Labels imply those, so go by the {new_items.accuracy:.1%} for unseen items.", False
        )
    return _Finding(
        "Labels say which items belong together, but not how the classes of one level lie among each other. So those "
        "distances mean nothing here. Give features with --method mkpoe, and go by the accuracy for unseen items.",
        True,
    )


def _against_default(findings: Findings) -> _Finding:
    if is_default(findings.model):
        return _Finding("Its dimension and settings were chosen to predict them.", False)
    if (rival := findings.rival) is None:
        reason = (
            f"past {MOST_FOR_RIVAL:,} rows"
            if len(findings.answers) > MOST_FOR_RIVAL
            else "with so few answers"
        )
        return _Finding(
            f"It is not set against the default fit {reason}. To check that, run poe-embed compare.",
            True,
        )
    if has_another_layout(findings) and not is_behind_default(findings):
        return _Finding(
            f"Its layout is not the default fit's: the two agree on only {rival.agreement:.0%} of clear comparisons "
            "among items drawn at random, where guessing gets 50%. Held-out answers can miss that, if the questions "
            f"were about neighbours. Trust only its nearest neighbours, or {_way_to_default(findings)}.",
            True,
        )
    if not is_behind_default(findings):
        lead = f"{100 * abs(rival.lead):.1f} points {'more' if rival.lead > 0 else 'fewer'}"
        near_enough = ", which is near enough" if rival.lead > 0 else ""
        bare = ", without features," * takes_features(findings.model)
        return _Finding(
            f"The default fit{bare} predicts {lead} of the same comparisons{near_enough}.", False
        )
    return _Finding(
        f"The default fit, in {counted(rival.dimension, 'dimension')}, predicts {100 * rival.lead:.1f} points more of "
        f"the same held-out comparisons (standard error {100 * rival.lead_error:.1f}). So this map misses some of what "
        f"the answers say: {_way_to_default(findings)}.",
        True,
    )


def _way_to_default(findings: Findings) -> str:
    model: Any = findings.model
    method, rival = method_of(model), findings.rival
    if (
        rival
        and model.n_components_ < rival.dimension
        and not method.topic
        and model.n_components not in ("auto", None)
    ):
        return f"use --dim {rival.dimension}, and draw two of its axes"
    if method.is_from_features:
        return "use --method ordinal, as the features are too weak to give the map alone"
    if method.is_direct:
        return "leave the loss, the penalty and the dimension at their defaults"
    return "use --method ordinal" + ", or soft-poe for a convex problem" * (method.name == "poe")


def _between_halves(findings: Findings) -> Iterator[_Finding]:
    if (halves := findings.halves) is None:
        if findings.regions and takes_features(findings.model):
            text = "No item is in both halves of the study, so nothing checks the regions. Trust the held-out accuracy."
            yield _Finding(
                f"{text} To place single items well, ask about each in several questions.", True
            )
        elif takes_features(findings.model) or not has_unlinked_groups(
            findings.audit
        ):  # Those have a warning.
            yield _Finding(
                "Without regions, halves of the study cannot be compared. Ask for some with --replicates.",
                True,
            )
        return
    whose = "" if findings.regions else ", under the default fit,"
    text = (
        f"Maps from two halves of the {halves.by}s{whose} agree within the regions on {halves.agreement:.0%} of the "
        f"items, where {halves.level:.0%} is expected"
    )
    if not halves_disagree(findings):
        yield _Finding(f"{text} and {_LEAST_AGREEMENT:.0%} is enough.", False)
        return
    remedy = (
        "The answers leave the layout open, as they are few, or few of them span the parts of the map. Trust "
        "neighbours more than the layout, or let poe-embed ask choose more questions."
    )
    if (
        is_behind_default(findings)
        and findings.rival
        and findings.model.n_components_ < findings.rival.dimension
    ):
        remedy = "Too few dimensions leave the layout open, so use more."
    yield _Finding(f"{text}. So the regions are too small. {remedy}", True)


def _of_items(findings: Findings) -> Iterator[_Finding]:
    n_items = len(findings.model.items_)
    if uncertain := findings.uncertain:
        text = (
            f"{len(uncertain):,} of {n_items:,} items {'has' if len(uncertain) == 1 else 'have'} an uncertain place, "
            f"drawn hollow: {listing(uncertain, 3)}."
        )
        if is_fault := len(uncertain) > _FEW * n_items:
            or_features = "" if takes_features(findings.model) else ", or add features"
            why = f"Their answers are too few, too noisy or too easy. Let poe-embed ask choose more{or_features}."
            if _raters_widen_the_regions(findings):
                why = "The raters see them too differently for so few to agree. Ask more people, or try --raters weights."
            text += f" {why}"
        yield _Finding(text, is_fault)


def _raters_widen_the_regions(findings: Findings) -> bool:
    regions = findings.regions
    return regions is not None and regions.by == "rater" and regions.widening > _MOSTLY_RATERS


def _of_raters(findings: Findings, summary: dict[str, Any]) -> Iterator[_Finding]:
    audit, effective = findings.audit, findings.used.questions.n_effective_raters
    if (table := audit.raters) is None:
        return
    shares, by_rater = (
        table["answers"] / table["answers"].sum(),
        summary.get("raters", {}).get("used"),
    )
    if round(effective) == 1 < len(table):
        yield _Finding(
            f"One rater, {listing([shares.idxmax()])}, gave {shares.max():.0%} of the answers, so the {len(table):,} "
            f"raters count as {effective:.1f}. The map is mostly that one person's view. Collect more "
            "answers from the others.",
            True,
        )
    elif len(table) == 1:
        yield _Finding("With one rater, it need not hold for other people.", False)
    if gain := large_rater_gain(findings):
        yield _Finding(
            f"The raters see the items so differently that a view for each predicts {100 * gain:.1f} points more of "
            "the held-out comparisons. This map blends them, and may be nobody's view: use --raters weights.",
            True,
        )
    if flagged := audit.flagged_raters:
        remedy = (
            "Their guesses count for less."
            if by_rater
            else "Their answers are in the fit: --drop-flagged leaves them out."
        )
        who = f"{len(flagged):,} of {len(table):,} raters {'is' if len(flagged) == 1 else 'are'}"
        text = f"{who} flagged as possibly careless: {listing(flagged, 3)}. {remedy}"
        yield _Finding(text, shares[flagged].sum() > _FEW and not by_rater)
    if other_views := about_other_views(audit):
        is_shown = (
            by_rater
            and not with_high_lapses(findings.model)
            .isin(table.index[table["sees_differently"]])
            .any()
        )
        is_fault = not is_shown and shares[table["sees_differently"]].sum() >= _FEW
        remedy = "This map does not show their view: use --raters weights without --dim, or fit them alone."
        yield _Finding(
            f"{other_views} {'Their own weights show how.' if is_shown else remedy}", is_fault
        )


def _of_fit(summary: dict[str, Any]) -> Iterator[_Finding]:
    if summary.get("scale") and summary["scale"]["fit_p_value"] < 0.05:
        text = "The test of fit says that the differences do not quite add up along one scale."
        yield _Finding(
            f"{text} Take the intervals for too narrow, and look at the contradicted answers.", True
        )
    was_asked_to_drop = (
        summary["settings"].get("missing") == "drop"
    )  # The note below counts those rows.
    for text in filter(None, [summary["audit"]["copies"], *summary["warnings"]]):
        if not (was_asked_to_drop and text.startswith("Left out: ")):
            yield _Finding(text, True)
    if summary["solve_report"]["status"] == "stopped" and not any(
        "stopped" in text for text in summary["warnings"]
    ):
        yield _Finding(
            "The solver stopped short of its tolerance. Raise max_iter (--set max_iter=...).", True
        )
    if summary["left_out"]:
        yield _Finding(f"Left out: {describe_left_out(summary['left_out'])}.", False)
    if summary["advice"]:
        yield _Finding(summary["advice"], False)
