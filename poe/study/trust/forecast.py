"""How accuracy grows with the number of answers, and what more of them would buy."""

import logging
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from poe.answers.comparisons import Comparisons, as_comparisons
from poe.answers.purposes import to_score
from poe.answers.splitting import FEWEST_QUESTIONS
from poe.fitting.accessors import fit_without_warnings, recipe_of, usable
from poe.fitting.estimator import Estimator
from poe.fitting.evaluation import evaluate
from poe.fitting.held_out import N_FOLDS, Folds, Summary
from poe.study.methods import has_posterior

log = logging.getLogger(__name__)
_ENOUGH_TO_SCORE = 15_000
_SHARES = np.array([1 / 8, 1 / 4, 1 / 2, 3 / 4, 1])  # Of a fold's training answers.
_SIZES, _TIMES = (
    _SHARES * (1 - 1 / N_FOLDS),
    np.array([1, 1.5, 2, 3, 4]),
)  # Measured and forecast, in whole studies.
_UPPER, _EXPONENT = slice(2, None), 0.5  # The sizes through which the curve is extended, and how.
_MISSED_BY = (
    0.6,
    0.9,
)  # The shares of a forecast gain by which the true one may be less, and more.
_WITH_MORE_AXES = 1.6  # How far past a map's own best the curve may go, since more answers support more dimensions.
_Z = 1.96


def learning_curve(
    model: Estimator, answers: Any, *, n_jobs: int | None = None, random_state: Any = 0
) -> pd.DataFrame:
    """Held-out accuracy against the number of questions, with a forecast for up to four times as many.

    The model is fitted to growing parts of the answers, with the settings that it chose on all of them, and is scored
    by its own distances on questions that those parts never asked. The forecast is for more questions like those asked
    so far, about the same items. For files from ``poe-embed ask``, accuracy is that on their random questions.

    Parameters
    ----------
    model : an estimator
        One that is not fitted yet is copied, and fitted first.
    answers : Comparisons
    n_jobs : int or None
        None uses every core. The result is the same for any number.
    random_state : int or None

    Returns
    -------
    DataFrame
        ``n_questions``, the ``accuracy`` on whole questions, the ``low`` and ``high`` ends of its 95% interval, and
        whether it is a ``forecast``. There is no forecast while the answers show no structure.

    Examples
    --------
    >>> import poe
    >>> answers = poe.datasets.simulate_answers(np.arange(20.0), 1000, noise=2, random_state=0)
    >>> learning_curve(poe.OrdinalEmbedding(1), answers).query("forecast")["n_questions"].tolist()
    [1000, 1500, 2000, 3000, 4000]
    """
    answers = as_comparisons(answers)
    if not hasattr(model, "embedding_"):
        model = fit_without_warnings(clone(model), answers)
    curve = measure_curve(
        model, usable(model, answers), n_jobs, np.random.default_rng(random_state)
    )
    if curve is None:
        raise ValueError(
            f"A learning curve needs at least {FEWEST_QUESTIONS} trials on different questions. Collect more."
        )
    return curve


def measure_curve(
    model: Estimator,
    answers: Comparisons,
    n_jobs: int | None,
    rng: np.random.Generator,
    reached: Summary | None = None,
) -> pd.DataFrame | None:
    """None if there are too few answers to hold any out.

    ``reached`` is a held-out accuracy that will be shown beside the curve. It stands for the
    last point measured, so that the forecast starts from it and not from another deal of the same answers.
    """
    enough = _ENOUGH_TO_SCORE * answers.n_questions // to_score(answers, answers).n_questions
    folds = Folds.of(answers, rng, enough, cap=False)
    if (folds := folds and folds.on_random_questions(answers).if_enough()) is None:
        return None
    log.info("Measuring the learning curve")
    recipe, seed = recipe_of(model), int(rng.integers(2**31))
    by_share = [folds.using(share, seed).test(recipe, seed, n_jobs) for share in _SHARES]
    accuracies, errors = np.transpose([scores.accuracy() for scores in by_share])
    if reached:
        accuracies[-1], errors[-1] = reached.question_accuracy, reached.question_standard_error
    curve = _table(_SIZES, accuracies, _Z * errors, _Z * errors, False)
    if by_share[-1].has_structure:
        some = [to_score(answers, train) for train in folds.using(0.25, seed).training]
        fitted = [
            evaluate(own, train).accuracy
            for own, train in zip(by_share[-1].maps, some)
            if len(train)
        ]
        gains = _gains(accuracies, float(np.mean(fitted or accuracies[-1:])), has_posterior(model))
        below, above = (np.hypot(_Z * errors[-1], share * gains) for share in _MISSED_BY)
        curve = pd.concat(
            [curve, _table(_TIMES, accuracies[-1] + gains, below, above, True)], ignore_index=True
        )
    return curve.assign(
        n_questions=(curve["n_questions"] * answers.n_questions).round().astype(int)
    )


def _gains(accuracies: np.ndarray, fitted: float, is_likelihood: bool) -> np.ndarray:
    """What each of _TIMES the study would add to the last accuracy measured.

    With m answers, a fit by likelihood is short of its best by about b / m on new answers, and past it by as much on
    its own. So the best lies half way between the two, which gives one forecast. The other extends the curve as
    a - b m^-0.5, which alone overshoots while the curve is steep, and so is not let far past that point. Other fits
    have only that forecast, up to half way to 1.
    """
    room = max((fitted if is_likelihood else 1) - accuracies[-1], 0) / 2
    slope = np.polyfit(_SIZES[_UPPER] ** -_EXPONENT, accuracies[_UPPER], 1)[0]
    extended = np.clip(slope * (_TIMES**-_EXPONENT - _SIZES[-1] ** -_EXPONENT), 0, None)
    if not is_likelihood:
        return np.minimum(extended, room)
    return (np.minimum(extended, _WITH_MORE_AXES * room) + room * (1 - _SIZES[-1] / _TIMES)) / 2


def _table(
    sizes: np.ndarray, accuracies: np.ndarray, below: np.ndarray, above: np.ndarray, ahead: bool
) -> pd.DataFrame:
    low, high = (accuracies - below).clip(0), (accuracies + above).clip(max=1)
    return pd.DataFrame(
        {"n_questions": sizes, "accuracy": accuracies, "low": low, "high": high, "forecast": ahead}
    )
