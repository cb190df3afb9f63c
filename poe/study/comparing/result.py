"""What a comparison of methods found, as tables and in words."""

from dataclasses import dataclass, field

import pandas as pd

from poe.answers.splitting import FEWEST_QUESTIONS
from poe.fitting.estimator import Estimator
from poe.study.comparing.standings import HeadToHead, Standings
from poe.study.comparing.wording import notes_on, printed_table, sentences_on


@dataclass(frozen=True, eq=False, repr=False)
class MethodComparison:
    """The result of :func:`poe.compare`.

    Attributes
    ----------
    table : DataFrame
        A row for each method. ``question_accuracy`` is held out and on whole questions, and
        ``chance`` is its chance level. ``train_error`` and ``test_error`` are by row. Each of those
        three has the ``_low`` and ``_high`` ends of a 95% interval. The distance ``behind_best``
        has the standard error ``behind_best_error``. The ``seconds``, the ``dimension`` and any
        duality ``gap`` are those of the fit to all the answers. The ``note`` says why, if the
        method could not run. With folds of items, the row ``raw-features`` is for the features' own
        distances. Each method has a ``plain_name``, a ``family`` (``sdp``, ``network`` or
        ``other``), a ``label`` that gives both, and its ``proof`` in words.
    distances : DataFrame
        Procrustes distances between the methods' maps, from 0 (the same) to 1.
    models : dict
        Each method that ran, fitted on all the answers.
    differences : DataFrame
        By ``method`` and the method that it is set ``against``: the ``difference`` in held-out
        accuracy on the same whole questions, its ``standard_error``, and the ``low`` and ``high``
        ends of a 95% interval.
    protocol : str
        The size of the study, and how it was split.
    n_tested : int
        How many different questions were scored. With folds of items, each is a single row.
    by : str
        What a fold kept together.
    n_repeats : int
        How many times the items were dealt into folds.
    """

    table: pd.DataFrame
    distances: pd.DataFrame
    models: dict[str, Estimator]
    differences: pd.DataFrame = field(default_factory=pd.DataFrame)
    protocol: str = ""
    n_tested: int = FEWEST_QUESTIONS
    by: str = "trial"
    n_repeats: int = 1

    @property
    def head_to_head(self) -> HeadToHead | None:
        """The best SDP against the best network, if both were tested on enough questions."""
        return standings_of(self).head_to_head

    def __repr__(self) -> str:
        standings = standings_of(self)
        paragraphs = [" ".join(conclusion(self))]
        if len(standings.ranked):
            paragraphs.append(printed_table(standings))
        notes = [f"{labels}: {note}" for labels, note in notes_on(self.table).items()]
        paragraphs.append("\n".join([self.protocol, *notes]))
        return "\n\n".join(paragraphs).rstrip()


def standings_of(comparison: MethodComparison) -> Standings:
    return Standings(comparison.table, comparison.differences, comparison.n_tested, comparison.by)


def conclusion(comparison: MethodComparison) -> list[str]:
    """In sentences, of which the first answers "SDP or network?"."""
    return sentences_on(standings_of(comparison))
