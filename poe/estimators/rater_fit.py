"""What OrdinalEmbedding keeps about its raters."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from poe.model.rater_weights import RaterObserver
from poe.selection.held_out import Summary
from poe.selection.raters import RaterResult


@dataclass(frozen=True, eq=False)
class RaterFit:
    """Each rater's weights and lapse, and the held-out figures that decided whether they are used.

    Attributes
    ----------
    figures : (2, Summary) or (0, Summary)
        Of the shared view, and of raters' own. Empty if there were too few answers to hold any out.
    calibrations : for whole questions and for rows, or None if every rater gets the shared view
    spreads : the prior standard deviations of a rater's weights and of the logit of their lapse
    """

    names: np.ndarray
    weights: np.ndarray
    lapses: np.ndarray
    figures: np.ndarray
    gain_error: float
    calibrations: list[tuple[float, ...]] | None
    spreads: tuple[float, float] = (0.4, 2.0)  # Usual ones, for a model that was saved without its own.

    _saved_state: ClassVar = {
        name: name for name in ("names", "weights", "lapses", "figures", "gain_error", "calibrations", "spreads")
    }

    @classmethod
    def of(cls, names: np.ndarray, result: RaterResult | None, dimension: int, lapse: float) -> "RaterFit":
        """``dimension`` and ``lapse`` are those of the shared fit."""
        figures = np.array([result.shared, result.own]) if result else np.empty((0, len(Summary._fields)))
        error = result.gain_error if result else np.nan
        if not (result and result.setting and result.views and result.calibrations):
            return cls(names, np.ones((len(names), dimension)), np.full(len(names), lapse), figures, error, None)
        views, calibrations = result.views, result.calibrations.numbers()
        return cls(names, views.weights, views.lapses, figures, error, calibrations, result.setting[1:])

    @property
    def is_used(self) -> bool:
        return self.calibrations is not None

    def validation(self) -> pd.DataFrame:
        """By view, the held-out figures and the gain over the shared one."""
        views = pd.Index(["shared", "weights"][: len(self.figures)], name="raters")
        table = pd.DataFrame(self.figures, views, Summary._fields)
        gains = table["question_accuracy"] - table["question_accuracy"].get("shared", np.nan)
        return table.assign(gain=gains, gain_standard_error=[0.0, self.gain_error][: len(table)])

    def observer(self, lapse: float) -> RaterObserver:
        """``lapse`` is for any other rater."""
        return RaterObserver(lapse, names=pd.Index(self.names), weights=self.weights, lapses=self.lapses)
