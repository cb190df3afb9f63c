"""A comparison of methods in words. The page, the terminal and Python all say these."""

from collections.abc import Sequence

import pandas as pd

from poe.answers.splitting import FEWEST_QUESTIONS
from poe.study.comparing.descriptions import FAMILY_NAMES, RAW_FEATURES
from poe.study.comparing.standings import HeadToHead, Standings
from poe.support.checks import counted

# By what a fold keeps together, what the accuracy is a share of.
TESTED = {
    "trial": "new answers",
    "rater": "new raters' answers",
    "item": "comparisons about unseen items",
    "row": "held-out rows",
}


def sentences_on(standings: Standings) -> list[str]:
    """The SDP against the network first, then the best of all, and then what did not run."""
    sentences = _on_those_run(standings)
    table = standings.table
    not_run = table.loc[table["question_accuracy"].isna(), "label"]
    if len(not_run):
        sentences.append(f"Not run: {', '.join(not_run)}.")
    return sentences


def notes_on(table: pd.DataFrame) -> dict[str, str]:
    """Each different note once, under the labels of the methods that have it."""
    noted = table[table["note"].astype(bool)]
    by_note = noted.groupby("note", sort=False)["label"]
    return {", ".join(labels): str(note) for note, labels in by_note}


def printed_table(standings: Standings) -> str:
    """The best first. Each method's name as a setting stands beside its label."""
    lines = [("Method", "Name", "Accuracy", "Seconds")]
    for name, row in standings.ranked.iterrows():
        lines.append((row.label, str(name), f"{row.question_accuracy:.1%}", _time_cell(row)))
    return _in_columns(lines, n_names=2)


def printed_sizes(by_size: pd.DataFrame) -> str:
    """The table of :func:`poe.compare_sizes`."""
    lines = [("On growing parts", "Items", "Answers", "Accuracy", "Seconds")]
    for _, row in by_size.dropna(subset="accuracy").iterrows():
        size = (f"{row.n_items:,}", f"{row.n_questions:,}")
        lines.append((row.label, *size, f"{row.accuracy:.1%}", _time_cell(row)))
    return _in_columns(lines, n_names=1)


def as_seconds(seconds: float) -> str:
    return f"{seconds:,.0f}" if seconds >= 10 else f"{seconds:.2g}"


def _time_cell(row: pd.Series) -> str:
    return "" if pd.isna(row.seconds) else as_seconds(row.seconds)


def _in_columns(lines: Sequence[Sequence[str]], n_names: int) -> str:
    """The first ``n_names`` columns are flush left, and the numbers after them flush right."""
    columns = []
    for number, cells in enumerate(zip(*lines)):
        pad = str.ljust if number < n_names else str.rjust
        width = max(map(len, cells))
        columns.append([pad(cell, width) for cell in cells])
    return "\n".join("  ".join(cells).rstrip() for cells in zip(*columns))


def _on_those_run(standings: Standings) -> list[str]:
    ranked = standings.ranked
    if ranked.empty:
        return ["No method could run."]
    if standings.n_tested < FEWEST_QUESTIONS:
        return [
            f"With {counted(standings.n_tested, 'question')}, the methods cannot be ranked, "
            "and the intervals do not hold."
        ]

    head_to_head = standings.head_to_head
    if head_to_head:
        sentences = [_on_head_to_head(standings, head_to_head)]
    else:
        sentences = [_on_missing_families(standings)]

    if not any(standings.beats_guessing(name) for name in ranked.index):
        return [*sentences, _on_guessing(standings)]

    learners = [name for name in ranked.index if name != RAW_FEATURES]
    if head_to_head:
        sentences += _on_both_and_the_best(standings, head_to_head, best=learners[0])
    elif learners:
        sentences += _on_the_best_two(standings, learners)
    if learners and RAW_FEATURES in ranked.index:
        sentences.append(_on_pair(standings, learners[0], RAW_FEATURES))
    return sentences


def _on_head_to_head(standings: Standings, result: HeadToHead) -> str:
    sdp = f"the best SDP ({_name(standings, result.sdp)}, {_cost(standings, result.sdp)})"
    network = (
        f"the best network ({_name(standings, result.network)}, {_cost(standings, result.network)})"
    )
    margin = standings.margin(result.sdp, result.network)
    if result.outcome == "sdp":
        return f"In this test, {sdp} leads {network} by {margin}."
    if result.outcome == "network":
        lead = standings.margin(result.network, result.sdp)
        return f"In this test, {network} leads {sdp} by {lead}."
    if result.outcome == "guessing":
        return f"These answers do not show that either {sdp} or {network} beats guessing."
    return (
        f"These answers cannot tell whether {sdp} or {network} predicts better: "
        f"the SDP's margin is {margin.in_words('+')}."
    )


def _on_missing_families(standings: Standings) -> str:
    missing = [name for family, name in FAMILY_NAMES.items() if standings.best_of(family) is None]
    return f"No {' and no '.join(missing)} ran, so this is not a test of SDP against network."


def _on_guessing(standings: Standings) -> str:
    highest = standings.ranked.iloc[0]
    return (
        "No method is clearly above guessing, so none can be called best. The highest accuracy is "
        f"{highest.question_accuracy:.1%} (95% interval {highest.question_low:.1%} to "
        f"{highest.question_high:.1%}), where guessing gets {highest.chance:.1%}."
    )


def _on_both_and_the_best(standings: Standings, result: HeadToHead, best: str) -> list[str]:
    accuracies = standings.table["question_accuracy"]
    sentences = [
        f"The SDP predicts {accuracies[result.sdp]:.1%} of {TESTED[standings.by]} "
        f"and the network {accuracies[result.network]:.1%}, where guessing gets "
        f"{standings.table.loc[result.sdp, 'chance']:.1%}."
    ]
    higher = result.sdp if result.margin >= 0 else result.network
    if accuracies[best] > accuracies[higher]:
        sentences.append(_on_pair(standings, best, higher))
    return sentences


def _on_the_best_two(standings: Standings, learners: list[str]) -> list[str]:
    best, *others = learners
    row = standings.table.loc[best]
    subject = "The highest accuracy is that of" if others else "The one method is"
    sentences = [
        f"{subject} {row.plain_name} ({_cost(standings, best)}). It predicts "
        f"{row.question_accuracy:.1%} of {TESTED[standings.by]}, "
        f"where guessing gets {row.chance:.1%}."
    ]
    if others:
        sentences.append(_on_pair(standings, best, others[0]))
    return sentences


def _on_pair(standings: Standings, first: str, second: str) -> str:
    """A lead if it is clear, and otherwise no finding at all."""
    if standings.margin(first, second).lead < 0:
        first, second = second, first
    margin = standings.margin(first, second)
    higher = _name(standings, first)
    lower = _name(standings, second)
    if margin.is_clear:
        return f"There is a clear lead for {higher} over {lower}: {margin}."
    return f"The margin of {higher} over {lower} is undecided: {margin.in_words('+')}."


def _name(standings: Standings, method: str) -> str:
    return str(standings.table.loc[method, "plain_name"])


def _cost(standings: Standings, method: str) -> str:
    """Its time, and what was proved in that time."""
    row = standings.table.loc[method]
    return f"{as_seconds(row.seconds)} s, {row.proof}"
