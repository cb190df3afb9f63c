"""The command that scores a saved model on some answers."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from poe.cli import inputs, saved, terminal
from poe.cli.features import read_new
from poe.cli.options import FeatureFiles, Model, Result, Study

if TYPE_CHECKING:
    from poe.answers.comparisons import Comparisons
    from poe.fitting.evaluation import Evaluation
    from poe.fitting.map import Map

_KEY_TO_CONTRADICTED = (
    "i and j were judged closer than k and l, but in the map they are farther apart by the excess:"
)


def score(
    model: Model,
    study: Study,
    contradicted: Annotated[
        int,
        Option(metavar="N", min=0, help="Also list the N answers that the model contradicts most."),
    ] = 0,
    features: FeatureFiles = None,
    missing: Annotated[
        str, Option(help="error or drop: what to do with answers about items it cannot place.")
    ] = "error",
) -> Result:
    """Say what share of some answers a saved model predicts. With --features they may name new
    items.
    """
    from poe.answers.purposes import describe_sample, to_score
    from poe.fitting import evaluation
    from poe.support.checks import require_choice

    require_choice("--missing", missing, ("error", "drop"))
    fit = saved.load_fit(model)
    answers = inputs.read_study(study)
    fitted = fit.map
    if features:
        tables = read_new(features, fit, model, study.names, answers.items, study.encoding)
        placed = fit.placer.place_all(tables)
        fitted = fitted.with_items(placed.labels, placed.points)
    if "drop" in (missing, fit.settings.missing):
        answers = _without_unknown_items(fitted, answers)
    if note := describe_sample(answers):
        terminal.say(note)
    answers = to_score(answers, answers)
    _require_known_items(fitted, answers)

    result = evaluation.evaluate(fitted, answers)
    facts: dict[str, object] = {
        "question_accuracy": result.accuracy,
        "chance": result.chance,
        "standard_error": result.standard_error,
        "n_questions": result.n_questions,
        "log_loss": result.log_loss,
        "accuracy": result.row_accuracy,
        "n_rows": len(answers),
        "left_out": dict(answers.left_out),
        "dropped_items": dict(answers.dropped_items),
    }
    lines = [_in_words(result, answers)]
    if contradicted:
        worst = evaluation.contradicted(fitted, answers, contradicted)
        facts["contradicted"] = worst.to_dict("records")
        if len(worst):
            lines += [_KEY_TO_CONTRADICTED, worst.to_string(index=False)]
    return facts, "\n".join(lines)


def _in_words(result: "Evaluation", answers: "Comparisons") -> str:
    from poe.study.trust.accuracy import is_scored_by_row
    from poe.support.checks import counted, describe_chance

    if is_scored_by_row(answers, result.chance):
        return (
            f"The model predicts {result.row_accuracy:.1%} of {counted(answers, 'comparison')}, "
            "where guessing gets 50%."
        )
    return (
        f"The model predicts {result.accuracy:.1%} of {counted(result.n_questions, 'answer')} "
        f"(standard error {result.standard_error:.1%}), "
        f"where guessing gets {describe_chance(result.chance)}."
    )


def _without_unknown_items(fitted: "Map", answers: "Comparisons") -> "Comparisons":
    from poe.support.checks import counted, listing

    is_unknown = ~fitted.can_place(answers.items)
    if not is_unknown.any():
        return answers
    is_left_out = is_unknown[answers.quadruplets].any(axis=1)
    n_left_out = int(is_left_out.sum())
    unknown = answers.items[is_unknown]
    terminal.say(f"Left out {counted(n_left_out, 'row')} naming {listing(unknown)}.")
    left_out = {**answers.left_out, "naming an unknown item": n_left_out}
    dropped_items = {**answers.dropped_items, "that the model cannot place": unknown.tolist()}
    return answers[~is_left_out].annotated(left_out=left_out, dropped_items=dropped_items)


def _require_known_items(fitted: "Map", answers: "Comparisons") -> None:
    """Add a remedy that only the command has to the library's refusal."""
    if fitted.can_place(answers.items).all():
        return
    try:
        fitted.over(answers)
    except ValueError as error:
        raise ValueError(str(error) + " To leave those answers out, give --missing drop.") from None
