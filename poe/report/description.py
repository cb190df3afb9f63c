"""What can be said of a fit without fitting again."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from poe.answers.comparisons import Comparisons
from poe.answers.series import find_series
from poe.fitting.evaluation import Evaluation, evaluate
from poe.fitting.fit import Fit
from poe.report.kernel_text import has_prior_from_features
from poe.study.methods import method_of
from poe.support.advice import advice, worded
from poe.support.notice import Notice


class SuitsDifferenceScaling(Notice):
    text = advice(
        "These questions follow MLDS's design. For the probit scale, sigma and intervals that R's "
        "MLDS gives, use {method=mlds}"
    ) + worded(".", ", or DifferenceScale in Python.")


@dataclass(frozen=True, eq=False)
class Description:
    """A fit, and the answers that it was given."""

    fit: Fit
    answers: Comparisons

    @cached_property
    def used(self) -> Comparisons:
        """Without the rows that the fit leaves out."""
        return self.fit.usable(self.answers)

    @cached_property
    def training(self) -> Evaluation:
        """On the answers that it was fitted to."""
        return evaluate(self.fit.map, self.used)

    @cached_property
    def n_questions(self) -> int:
        return self.used.n_questions

    @cached_property
    def n_answers(self) -> float:
        """The sum of the rows' weights."""
        return float(self.used.weights.sum())

    @property
    def has_several_rows_each(self) -> bool:
        return self.n_questions not in (self.n_answers, len(self.used))

    @property
    def dropped_items(self) -> dict[str, list[object]]:
        """By the reason, the items that the input names and that no fitted answer does."""
        return dict(self.used.dropped_items)

    @property
    def shape(self) -> str:
        return "scale" if self.fit.dimension == 1 else "map"

    @property
    def method_title(self) -> str:
        title = method_of(self.fit).title
        return f"{title} with features" if has_prior_from_features(self.fit) else title

    @cached_property
    def suggestion(self) -> Notice | None:
        """Of another method that suits the design."""
        if self.fit.scale is None and find_series(self.answers):
            return SuitsDifferenceScaling()
        return None

    @cached_property
    def settings(self) -> dict[str, object]:
        """Those that bear on the result, as JSON can hold them."""
        settings = self.fit.used_settings
        return {name: _plain(value) for name, value in settings.items() if name != "n_jobs"}

    @cached_property
    def answers_sha256(self) -> str:
        answers = self.answers
        digest = hashlib.sha256("\n".join(map(str, answers.items)).encode())
        for values in (answers.quadruplets, answers.weights, answers.margins):
            digest.update(np.ascontiguousarray(values).data)
        return digest.hexdigest()


def _plain(value: object) -> object:
    if isinstance(value, dict | pd.Series):
        return {str(name): _plain(part) for name, part in value.items()}
    if isinstance(value, np.generic):
        return value.item()
    return value if isinstance(value, str | int | float | None) else repr(value)
