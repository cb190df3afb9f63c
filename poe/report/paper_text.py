"""The methods and results of a fit, as a paragraph for a paper."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from poe.answers.comparisons import describe_left_out
from poe.answers.purposes import CHOSEN, RANDOM, REPEAT, count_batches
from poe.answers.questions import (
    CHOICE,
    GRID,
    MOST_CENTRAL,
    ODD_ONE_OUT,
    RANKING,
    RATING,
    TWO_WAY,
    Block,
    Questions,
)
from poe.fitting.accessors import penalty_of
from poe.report import kernel_text, meaning_text, references
from poe.report.verdict import (
    halves_disagree,
    has_another_layout,
    is_behind_default,
    large_rater_gain,
    leads_by_row,
)
from poe.study.findings import Findings
from poe.study.methods import has_posterior, method_of, takes_features
from poe.study.trust.audit_result import flagged
from poe.support.checks import counted, describe_chance

_MOST_NAMED = 20
_ASKED_PAIRS = (
    "The penalty was on the squared distances of the pairs that were asked about. Each was weighted by how often it "
    "was shown, over the geometric mean of how often its two items were."
)
_DOUBTS = {
    "doubtful": "[The verdict at the top has cautions. Mend their causes, or report them.]",
    "unsound": "[The verdict at the top says not to trust this fit, so do not publish it as a result.]",
}
_KINDS = {
    ODD_ONE_OUT: "odd-one-out questions (which of three items is the least like the others)",
    MOST_CENTRAL: "most-central questions (which of three items lies between the others)",
    CHOICE: "choice questions (which of {n} items is the most like a reference)",
    GRID: "grid questions (which {k} of {n} items are the most like a reference)",
    RANKING: "ranking questions ({n} items, by their likeness to a reference)",
    RATING: "rating questions (how alike two items are)",
}


def paper_text(findings: Findings, summary: dict[str, Any]) -> str:
    sentences = [
        _DOUBTS.get(summary["verdict"]["grade"], ""),
        *_study(findings),
        _method(findings, summary),
        *_exclusions(findings, summary),
        kernel_text.for_paper(summary),
        *_accuracy(findings, summary),
        *meaning_text.sentences(findings.meanings).values(),
        *_uncertainty(findings, summary),
    ]
    return " ".join(filter(None, sentences))


def without_features(summary: dict[str, Any]) -> str:
    """What the default method scores, beside a map from features alone. Empty if that was not measured."""
    if (other := summary.get("accuracy_without_features")) is None:
        return ""
    unit = "comparisons" if has_several_rows_each(summary) else "answers"
    return (
        f"Without the features, --method ordinal predicts {other:.1%} of the same held-out {unit} in "
        f"{counted(summary['default_fit']['dimension'], 'dimension')}, where this map predicts "
        f"{summary['held_out_accuracy']:.1%} in {summary['dimension']}."
    )


def has_several_rows_each(summary: dict[str, Any]) -> bool:
    return summary["n_questions"] not in (summary["n_answers"], summary["n_rows"])


def _study(findings: Findings) -> list[str]:
    """Who was asked what, and how the questions were picked."""
    answers, audit = findings.used, findings.audit
    if answers.are_labels:
        rule = "an item was taken as closer to those that share a narrower label with it than to the others"
        return [f"The answers were triplets that we derived from the items' labels: {rule}."]
    questions, asked = answers.questions, _kinds_asked(answers.questions)
    batches = (
        f" in {n_batches:,} batch{'es' * (n_batches > 1)}"
        if (n_batches := count_batches(answers))
        else ""
    )
    sentences = [
        f"{'The answers that we used came from' if answers.left_out else 'The study asked'} {asked}{batches}."
    ]
    if audit.n_raters and (effective := questions.n_effective_raters) < audit.n_raters / 2:
        sentences.append(
            f"The {audit.n_raters:,} raters gave such uneven shares that they count as {effective:.1f} equal ones."
        )
    if not questions.are_counts:
        sentences.append("The answers were weighted by their importance.")
    if answers.purposes is None:
        return [
            *sentences,
            "[Say here how the questions were chosen: the file does not record it.]",
        ]
    shares = {
        name: np.average(answers.purposes == name, weights=answers.weights)
        for name in (CHOSEN, RANDOM, REPEAT)
    }
    how = {
        CHOSEN: "chosen by their expected information under the map so far",
        RANDOM: "drawn at random",
        REPEAT: "repeats",
    }
    parts = [f"{share:.0%} were {how[name]}" for name, share in shares.items() if share]
    return [*sentences, f"Of the questions, {', '.join(parts)}."] if parts else sentences


def _kinds_asked(questions: Questions) -> str:
    """Questions that differ only in their number of options are one kind. Several kinds are each given a count."""
    counts, blocks = Counter[str](), defaultdict(list)
    for block, span in questions.spans():
        own, kind = questions.counts[span], _kind_of(block)
        counts[kind] += int(own.sum() if questions.are_counts else np.count_nonzero(own))
        blocks[kind].append(block)
    parts = []
    for kind, count in counts.most_common():
        n_options = _range([block.shown.shape[1] - 1 for block in blocks[kind]])
        n_chosen = _range(
            [np.sum(block.ranks[0] == 0) for block in blocks[kind] if block.kind == GRID]
        )
        parts.append(f"{count:,} " * (len(blocks) > 1) + kind.format(n=n_options, k=n_chosen))
    return " and ".join(parts)


def _range(numbers: list[int]) -> str:
    return " to ".join(map(str, sorted({min(numbers, default=0), max(numbers, default=0)})))


def _kind_of(block: Block) -> str:
    if block.kind != TWO_WAY:
        return _KINDS[block.kind]
    i, j, k, l = block.shown.T
    if np.all((i == k) | (i == l) | (j == k) | (j == l)):
        return "triplet questions (which of two items is more like a third)"
    return "quadruplet questions (which of two pairs is more alike)"


def _exclusions(findings: Findings, summary: dict[str, Any]) -> list[str]:
    audit, sentences, left_out = findings.audit, [], dict(summary["left_out"])
    left_out.pop("not a trial", None)
    if dropped := summary.get("dropped_raters"):
        names = f" ({', '.join(dropped)})" if len(dropped) <= _MOST_NAMED else ""
        reasons = _reasons(dropped)
        sentences.append(
            f"Before that, we left out {len(dropped):,} of {len(dropped) + (audit.n_raters or 0):,} raters{names} "
            f"for {reasons}, with their {counted(left_out.pop('from flagged raters'), 'row')}."
        )
    if has_posterior(findings.model) and (ties := left_out.pop("undecided", 0)):
        sentences.append(
            f"{counted(ties, 'undecided answer')} entered the fit as ties, if other answers named their items."
        )
    if left_out:
        sentences.append(f"We {'also ' * bool(dropped)}left out {describe_left_out(left_out)}.")
        if has_several_rows_each(summary):
            sentences.append(f"The answers that we used make {counted(summary['n_rows'], 'row')}.")
    if (steps := summary.get("graph", {})).get("solved") == "reduced" and steps["dropped_answers"]:
        sentences.append(
            f"To break cycles, we dropped {steps['dropped_answers']:,.10g} of the {steps['answers']:,.10g} comparisons "
            "of two pairs."
        )
    if audit.raters is not None and (n_others := int(audit.raters["sees_differently"].sum())):
        sentences.append(
            f"We kept {counted(n_others, 'rater')} who answered consistently, but unlike the others."
        )
    if audit.flagged_raters:
        reasons = _reasons(flagged(audit))
        sentences.append(
            f"We kept {counted(audit.flagged_raters, 'rater')} flagged as possibly careless, for {reasons}."
        )
    return sentences


def _reasons(raters: dict[str, Any]) -> str:
    return " or ".join(
        dict.fromkeys(flag for own in raters.values() for flag in own["flags"].split(", "))
    )


def _method(findings: Findings, summary: dict[str, Any]) -> str:
    model: Any = findings.model
    n_raters, settings = findings.audit.n_raters, summary["settings"]
    raters = f" by {counted(n_raters, 'rater')}" if n_raters else ""
    text = (
        f"We embedded {counted(summary['n_items'], 'item')} in {counted(summary['dimension'], 'dimension')} from "
        f"{counted(summary['n_questions'], 'answer')}{raters}, "
        f"using {method_of(findings.model).title}"
    )
    if summary.get("with_prior"):
        text += f" under a Gaussian prior from item features ({_kernels(settings)}),"
    if "optimizer" in settings:
        inputs = (
            _kernels(settings) if settings["kernels"] else f"{settings['codes']} codes as inputs"
        )
        penalty = f"a penalty of {summary['alpha']:.3g}" + " on the weights" * bool(
            settings["kernels"]
        )
        text += f" ({inputs}), trained by {settings['optimizer'].title()} with {penalty}"
    if method_of(findings.model).is_direct:
        text += f" with the {settings['loss']} loss and a penalty of weight {summary['alpha']:.3g}"
    if method_of(findings.model).uses_graph:
        text += _convex_problem(summary)
    if has_posterior(findings.model):
        lapse = f"a lapse rate of {summary['lapse']:.2f}"
        observer = "a lapse rate for each rater" if _is_by_rater(summary) else lapse
        if _is_by_rater(summary) and model.rater_weights_.ne(1).any(axis=None):
            observer = f"weights on the axes ({references.OF_RATERS_WEIGHTS}) and {observer}"
        power = (
            ""
            if summary["noise_power"] == 1
            else f" raised to the power {summary['noise_power']:g}"
        )
        text += f", comparing distances{power} and with {observer}"
    text += f" (poe-embed {summary['version']}, after {references.of_method(model)})."
    if penalty_of(model) == "pairs" and not summary.get("with_prior"):
        text += f" {_ASKED_PAIRS}"
    return text


def _kernels(settings: dict[str, Any]) -> str:
    return "; ".join(
        f"{name}: {kernel.strip('<>').removeprefix('Kernel: ').replace(', ', ' kernel, ', 1)}"
        for name, kernel in settings["kernels"].items()
    )


def _convex_problem(summary: dict[str, Any]) -> str:
    settings, solve = summary["settings"], summary["solve_report"]
    terms = [f"the {settings['objective']} objective"] if "objective" in settings else []
    terms += ["diagonal matrices"] * bool(settings.get("diagonal"))
    terms += ["one matrix on the weighted sum of the kernels"] * (settings.get("combine") == "sum")
    if not summary["beta"]:
        return f" with a cap of {summary['cap']:,.6g} on squared distances" * (
            settings["solver"] != "constant_shift"
        )
    proof = ""
    if solve["status"] == "optimal":
        proof = f", solved to a relative duality gap of {solve['gap']:.1e}"
        proof += " for that fixed sum" * (settings.get("combine") == "sum")
    elif solve["status"] == "converged":
        proof = (
            ", solved to a local optimum, as the limit on dimensions makes the problem non-convex"
        )
    return f" with {', '.join([*terms, 'the ' + settings['loss']])} loss and beta = {summary['beta']:.3g}{proof}"


def _accuracy(findings: Findings, summary: dict[str, Any]) -> list[str]:
    held, audit, sentences = findings.held_out, findings.audit, []
    by_row, several = leads_by_row(findings, summary), has_several_rows_each(summary)
    if findings.answers.are_labels:  # The other triplets imply any that is held out.
        return _on_new_items(findings)
    if held:
        if by_row:
            text = (
                f"{held.accuracy:.1%} of the comparisons between two pairs that held-out answers imply (standard error "
                f"{held.standard_error:.1%}; chance 50%)"
            )
        else:
            text = (
                f"{held.question_accuracy:.1%} of held-out answers (standard error "
                f"{held.question_standard_error:.1%}; chance {describe_chance(held.chance)})"
            )
            text += (
                f" and {held.accuracy:.1%} of the comparisons between two pairs that they imply"
                if several
                else ""
            )
        tuning = "; the same answers served to choose the settings" if _was_tuned(summary) else ""
        sentences += [
            f"The map predicted {text}. In that cross-validation, {summary['held_out_protocol']}{tuning}.",
            summary["held_out_sample"],
        ]
    if (rival := findings.rival) and is_behind_default(findings):
        sentences.append(
            f"Ordinal embedding in {counted(rival.dimension, 'dimension')}, with default settings, predicted "
            f"{100 * rival.lead:.1f} points more of the same comparisons (standard error {100 * rival.lead_error:.1f})."
        )
    if rival and has_another_layout(findings):
        sentences.append(
            f"Its layout agreed with that of ordinal embedding on only {rival.agreement:.0%} of clear random triplets."
        )
    if audit.design and audit.design.leaves_the_map_open and not takes_features(findings.model):
        sentences.append(
            f"In a simulation, the study's questions recovered a known map to {audit.design.recovery:.0%}, and as many "
            f"random questions to {audit.design.recovery_at_random:.0%}."
        )
    elif audit.design and audit.design.is_local:
        sentences.append(
            "The questions were mostly about neighbours, so that accuracy does not test the wider layout."
        )
    if gain := large_rater_gain(findings):
        sentences.append(
            f"Raters differed: a view for each predicted {100 * gain:.1f} points more of the comparisons."
        )
    sentences += _on_new_items(findings)
    if ceiling := audit.noise_ceiling:
        whole = (
            f"{audit.whole_ceiling} of whole answers, and at "
            if several and not by_row and audit.whole_ceiling
            else ""
        )
        scope = (
            " of such comparisons" * several
            + ", for a model that does not know the rater" * _is_by_rater(summary)
        )
        sentences.append(f"Repeated questions put the noise ceiling at {whole}{ceiling}{scope}.")
    return sentences


def _on_new_items(findings: Findings) -> list[str]:
    if not findings.new_items:
        return []
    return [
        f"With items held out and placed by their features, the map predicted {findings.new_items.accuracy:.1%} "
        "of the comparisons in which the reference was such an item."
    ]


def _uncertainty(findings: Findings, summary: dict[str, Any]) -> list[str]:
    audit, regions, sentences = findings.audit, findings.regions, []
    if summary.get("aligned_to"):
        sentences.append("The map was rotated and reflected to match an earlier one.")
    if findings.held_out is None:
        sentences.append(
            "There were too few answers to hold any out, so no setting was tuned and the fit was not tested."
        )
    if audit.copies:
        sentences.append(
            "Some answers seemed to be copies of others, which makes the regions too small."
        )
    if audit.has_structure is False:
        whose = "Without the features, the" if method_of(findings.model).is_from_features else "The"
        sentences.append(f"{whose} answers showed no structure beyond chance.")
    if (span := dimension_span(findings, summary)) and span[0] < span[1]:
        method = "" if method_of(findings.model).is_direct else " under ordinal embedding"
        sentences.append(
            f"In one random split into folds, from {span[0]} to {span[1]} dimensions predicted held-out answers "
            f"about equally well{method}."
        )
    if audit.groups and not summary["settings"].get("kernels"):
        sizes = ", ".join(f"{len(group):,}" for group in audit.groups[:_MOST_NAMED]) + ", …" * (
            len(audit.groups) > _MOST_NAMED
        )
        sentences.append(
            f"The items fell into {len(audit.groups):,} groups (of {sizes}) that no answer linked, so the distances "
            "between groups are not determined."
        )
    if findings.uncertain:
        sentences.append(
            f"{counted(findings.uncertain, 'item')} could not be placed with confidence."
        )
    if regions:
        source = f"{len(regions.replicates)} bootstrap replicates over {regions.by}s"
        if regions.method == "posterior":
            source = "a Laplace approximation to the posterior"
        sentences.append(
            f"Confidence regions ({regions.level:.0%}) come from {source}, aligned by Procrustes analysis. "
            f"{regions.scope}"
        )
    if regions and not findings.halves and summary["settings"].get("kernels"):
        sentences.append("The regions could not be checked against halves of the study.")
    if regions and (halves := findings.halves):
        sentences.append(
            f"Maps from random halves of the {halves.by}s agreed within those regions on "
            f"{halves.agreement:.0%} of the items{', so the regions are too small' * halves_disagree(findings)}."
        )
    return sentences


def dimension_span(findings: Findings, summary: dict[str, Any]) -> tuple[int, int] | None:
    """The dimensions that the answers cannot tell apart, where that bears on this map."""
    applies = (
        findings.audit.has_structure
        and not method_of(findings.model).without_regions
        and not _is_by_rater(summary)
    )
    return findings.audit.dimension_range if applies and not findings.answers.are_labels else None


def _is_by_rater(summary: dict[str, Any]) -> bool:
    return bool(summary.get("raters", {}).get("used"))


def _was_tuned(summary: dict[str, Any]) -> bool:
    settings = summary["settings"]
    tunable = ["similarity", "n_components", "alpha", "beta"]
    if settings.get("loss") == "logistic":
        tunable.append("noise_power")
    return _is_by_rater(summary) or any(settings.get(name) == "auto" for name in tunable)
