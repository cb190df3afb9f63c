"""The one accuracy with what is set beside it, and the other figures for the Details."""

from collections.abc import Iterator
from typing import NamedTuple

from poe.report.description import Description
from poe.study.findings import Findings, is_by_rater
from poe.study.methods import method_of
from poe.support.checks import describe_chance


class Card(NamedTuple):
    """A headline figure, what it is, and a remark in small print."""

    figure: str
    meaning: str
    remark: str


class Row(NamedTuple):
    """A row of the table under Details. A figure that was not measured is None."""

    name: str
    by_question: float | None
    by_row: float | None


def in_words(findings: Findings) -> str:
    """Labels imply every answer that is held out, so only unseen items can test their map."""
    unseen = findings.unseen_accuracy
    if findings.accuracy:
        text = findings.accuracy.in_words()
        return text if unseen is None else f"{text} For unseen items it predicts {unseen:.1%}."
    held_out = findings.audit.held_out
    chance = findings.unseen_chance
    if held_out is None or chance is None or not tests_labels(findings):
        return ""
    return (
        f"It predicts {unseen:.1%} of the {held_out.unit} about unseen items, where guessing gets "
        f"{describe_chance(chance)}."
    )


def cards(findings: Findings) -> Iterator[Card]:
    """All are in one measure. What is not known has no card."""
    accuracy = findings.accuracy
    if accuracy is None:
        return
    interval = f"± {100 * accuracy.margin:.1f} points (95% interval)"
    yield Card(
        f"{accuracy.share:.1%}",
        f"of new {accuracy.unit} predicted",
        f"{interval}; guessing gets {describe_chance(accuracy.chance)}",
    )
    if findings.unseen_accuracy is not None and findings.unseen_chance is not None:
        yield Card(
            f"{findings.unseen_accuracy:.1%}",
            f"of {accuracy.unit} about unseen items",
            f"placed by features alone; guessing gets {describe_chance(findings.unseen_chance)}",
        )
    if ceiling := findings.audit.ceiling:
        whose = "one shared view" if is_by_rater(findings.fit) else "any map"
        yield Card(
            f"{ceiling.estimate:.1%}",
            f"is the best for {whose}",
            f"the noise ceiling, {ceiling.low:.1%} to {ceiling.high:.1%}",
        )


def table(findings: Findings, description: Description) -> Iterator[Row]:
    """Every accuracy, in both measures."""
    held_out = findings.held_out
    if held_out:
        yield Row("New answers", held_out.question_accuracy, held_out.accuracy)
    if rival := findings.rival:
        name = "The default fit, without features" if findings.fit.kernels else "The default fit"
        yield Row(f"{name}, on new answers", rival.question_accuracy, rival.accuracy)
    if new_items := findings.new_items:
        yield Row("Unseen items", new_items.question_accuracy, new_items.accuracy)
    training = description.training
    yield Row("The fitted answers", training.accuracy, training.row_accuracy)
    yield Row("Guessing", held_out.chance if held_out else training.chance, 0.5)


def on_unseen_items(findings: Findings) -> str:
    """What the table's row for them covers, and the figure that papers would give."""
    new_items = findings.new_items
    if new_items is None:
        return ""
    text = (
        "Unseen items are held out with all their answers, and placed by their features. They are "
        "tested on the answers in which the reference is such an item."
    )
    if new_items.undisputed is None:
        return text
    return (
        f"{text} McFee and Lanckriet count only the comparisons that nobody answered the other "
        f"way, and the map predicts {new_items.undisputed:.1%} of those."
    )


def tests_labels(findings: Findings) -> bool:
    """Whether a map of labels was tested, which takes unseen items."""
    return method_of(findings.fit).is_from_features and findings.unseen_accuracy is not None
