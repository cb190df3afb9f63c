"""The methods and results of a fit, as a paragraph for a paper."""

from collections.abc import Iterator, Mapping
from typing import Any

from poe.answers.comparisons import describe_left_out
from poe.fitting.fit import Fit
from poe.report import cautions, kernel_text, meaning_text
from poe.report.contents import Report
from poe.report.method_text import describe_method
from poe.report.study_text import describe_study
from poe.study.findings import Findings, is_by_rater
from poe.study.methods import method_of
from poe.study.regions.bootstrap import Bootstrap
from poe.study.trust.accuracy import Accuracy
from poe.study.trust.audit_result import Audit, flagged
from poe.study.trust.raters import FLAG_SEPARATOR
from poe.support.checks import counted, describe_chance

_MOST_NAMED = 20  # Raters, or sizes of groups.
_DOUBTS = {
    "doubtful": "[The verdict at the top has cautions. Mend their causes, or report them.]",
    "unsound": (
        "[The verdict at the top says not to trust this fit, so do not publish it as a result.]"
    ),
}


def paper_text(report: Report, findings: Findings) -> str:
    assert report.verdict is not None
    sentences = [
        _DOUBTS.get(report.verdict.grade, ""),
        *describe_study(findings),
        describe_method(report.description, findings.audit.n_raters),
        *_left_out(report, findings),
        *_kept_raters(findings.audit),
        *kernel_text.for_paper(findings.meanings),
        *_accuracy(report, findings),
        *meaning_text.sentences(findings.meanings).values(),
        *_uncertainty(report, findings),
    ]
    return " ".join(sentence for sentence in sentences if sentence)


def _left_out(report: Report, findings: Findings) -> Iterator[str]:
    description = report.description
    left_out = dict(description.used.left_out)
    left_out.pop("not a trial", None)

    dropped = report.invocation.dropped_raters
    if dropped:
        n_raters = len(dropped) + (findings.audit.n_raters or 0)
        names = f" ({', '.join(dropped)})" if len(dropped) <= _MOST_NAMED else ""
        rows = counted(left_out.pop("from flagged raters"), "row")
        yield (
            f"Before that, we left out {len(dropped):,} of {n_raters:,} raters{names} "
            f"for {_reasons(dropped)}, with their {rows}."
        )
    if findings.fit.has_posterior and (n_ties := left_out.pop("undecided", 0)):
        yield (
            f"{counted(n_ties, 'undecided answer')} entered the fit as ties, if other answers "
            "named their items."
        )
    if left_out:
        subject = "We also" if dropped else "We"
        reasons = [describe_left_out({reason: count}) for reason, count in left_out.items()]
        yield f"{subject} left out {', and '.join(reasons)}."
        if description.has_several_rows_each:
            comparisons = counted(description.n_answers, "comparison")
            yield f"The remaining answers implied {comparisons} between two pairs."

    for reason, items in description.dropped_items.items():
        yield f"The map omits {counted(items, 'item')} {reason}."

    steps = findings.meanings.graph_steps
    if steps and steps.solved == "reduced" and steps.counts["dropped_answers"]:
        yield (
            f"To break cycles, we dropped {steps.counts['dropped_answers']:,.10g} of the "
            f"{steps.counts['answers']:,.10g} comparisons of two pairs."
        )


def _kept_raters(audit: Audit) -> Iterator[str]:
    n_others = 0 if audit.raters is None else int(audit.raters["sees_differently"].sum())
    if n_others:
        yield (
            f"Of the {audit.n_raters:,} raters, {n_others:,} answered consistently but unlike the "
            "others, and their answers were retained."
        )
    if audit.flagged_raters:
        yield (
            f"Screening flagged {len(audit.flagged_raters):,} of the {audit.n_raters:,} raters as "
            f"possibly careless ({_reasons(flagged(audit))}), and their answers were retained."
        )


def _reasons(flagged_raters: Mapping[str, Any]) -> str:
    """Each flag that any of them has, once."""
    flags = []
    for rater in flagged_raters.values():
        flags += rater["flags"].split(FLAG_SEPARATOR)
    return " or ".join(dict.fromkeys(flags))


def _accuracy(report: Report, findings: Findings) -> Iterator[str]:
    if not findings.shows.accuracy:
        yield from _on_new_items(findings)
        return
    if findings.accuracy:
        predicted = _share_predicted(findings.accuracy)
        tuning = ""
        if _was_tuned(findings.fit):
            tuning = "; the same answers served to choose the settings"
        yield f"The map predicted {predicted}."
        yield f"In that cross-validation, {report.protocol_text}{tuning}."
        yield findings.held_out_sample
    yield from cautions.default_for_paper(findings)
    yield from cautions.design_for_paper(findings)
    yield from cautions.raters_for_paper(findings)
    yield from _on_new_items(findings)
    yield from _noise_ceiling(findings)


def _share_predicted(accuracy: Accuracy) -> str:
    what = "held-out answers"
    if accuracy.is_by_row:
        what = "the comparisons between two pairs that held-out answers imply"
    return (
        f"{accuracy.share:.1%} of {what} (95% interval ± {100 * accuracy.margin:.1f} points; "
        f"chance {describe_chance(accuracy.chance)})"
    )


def _was_tuned(fit: Fit) -> bool:
    settings = fit.used_settings
    tunable = ["similarity", "n_components", "alpha", "beta"]
    if settings.get("loss") == "logistic":
        tunable.append("noise_power")
    return is_by_rater(fit) or any(settings.get(name) == "auto" for name in tunable)


def _on_new_items(findings: Findings) -> Iterator[str]:
    if findings.unseen_accuracy is not None and findings.unseen_chance is not None:
        unit = "comparisons" if findings.is_by_row else "answers"
        yield (
            "With items held out and placed by their features, the map predicted "
            f"{findings.unseen_accuracy:.1%} of the {unit} in which the reference was such an item "
            f"(chance {describe_chance(findings.unseen_chance)})."
        )


def _noise_ceiling(findings: Findings) -> Iterator[str]:
    if ceiling := findings.audit.ceiling:
        whose = ", for a model that does not know the rater" if is_by_rater(findings.fit) else ""
        yield f"Repeated questions put the noise ceiling at {ceiling}{whose}."


def _uncertainty(report: Report, findings: Findings) -> Iterator[str]:
    audit = findings.audit
    if report.invocation.aligned_to:
        yield "The map was rotated and reflected to match an earlier one."
    if findings.held_out is None:
        yield (
            "There were too few answers to hold any out, so no setting was tuned and the fit was "
            "not tested."
        )
    if audit.copies:
        yield "Some answers seemed to be copies of others, which makes the regions too small."
    if audit.has_structure is False:
        is_from_features = method_of(findings.fit).is_from_features
        subject = "Without the features, the answers" if is_from_features else "The answers"
        yield f"{subject} showed no structure beyond chance."
    yield from _dimensions(findings)
    if audit.groups and not findings.fit.kernels:
        yield _unlinked_groups(audit)
    yield from cautions.items_for_paper(findings)
    if findings.regions:
        yield _regions(findings.regions)
        yield from cautions.halves_for_paper(findings)


def _dimensions(findings: Findings) -> Iterator[str]:
    if findings.dimension_span is None:
        return
    fewest, most = findings.dimension_span
    method = ""
    if not method_of(findings.fit).is_direct:
        bare = " without features" if findings.fit.kernels else ""
        method = f" under ordinal embedding{bare}"
    if fewest < most:
        yield (
            f"In one random split into folds, from {fewest} to {most} dimensions predicted "
            f"held-out answers about equally well{method}."
        )


def _unlinked_groups(audit: Audit) -> str:
    sizes = ", ".join(f"{len(group):,}" for group in audit.groups[:_MOST_NAMED])
    if len(audit.groups) > _MOST_NAMED:
        sizes += ", …"
    return (
        f"The items fell into {len(audit.groups):,} groups (of {sizes}) that no answer linked, so "
        "the distances between groups are not determined."
    )


def _regions(regions: Bootstrap) -> str:
    source = f"{len(regions.replicates)} bootstrap replicates over {regions.by}s"
    if regions.method == "posterior":
        source = "a Laplace approximation to the posterior"
    return (
        f"Confidence regions ({regions.level:.0%}) come from {source}, aligned by Procrustes "
        f"analysis. {regions.scope}"
    )
