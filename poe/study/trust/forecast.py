"""How accuracy grows with the number of answers, and what more of them would buy."""

import logging
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from poe.answers.comparisons import Comparisons, as_comparisons
from poe.answers.purposes import to_score
from poe.answers.splitting import FEWEST_QUESTIONS
from poe.fitting.estimator import Estimator, fit_if_any
from poe.fitting.evaluation import evaluate
from poe.fitting.fit import Fit
from poe.fitting.held_out import N_FOLDS, Folds, Scores, Summary

log = logging.getLogger(__name__)

_ENOUGH_TO_SCORE = 15_000  # Questions.
_SHARES = np.array([1 / 8, 1 / 4, 1 / 2, 3 / 4, 1])  # Of a fold's training answers.
_SHARE_TO_RESCORE = 0.25  # Of a fold's training answers, to measure how well they are fitted.

# These sizes are in whole studies.
_MEASURED_SIZES = _SHARES * (1 - 1 / N_FOLDS)
_FORECAST_SIZES = np.array([1, 1.5, 2, 3, 4])

# The curve is extended as a power law, through the largest of the measured sizes.
_LARGEST = slice(2, None)
_EXPONENT = 0.5

# The shares of a forecast gain by which the true one may be less, and more.
_MAY_FALL_SHORT = 0.6
_MAY_EXCEED = 0.9

# How far past a map's own best the curve may go, since more answers support more dimensions.
_WITH_MORE_AXES = 1.6
_Z = 1.96  # The standard errors on each side of a 95% interval.


def learning_curve(
    model: Estimator, answers: Any, *, n_jobs: int | None = None, random_state: Any = 0
) -> pd.DataFrame:
    """Held-out accuracy against the number of questions, forecast for up to four times as many.

    The model is fitted to growing parts of the answers, with the settings that it chose on all of
    them, and is scored by its own distances on questions that those parts never asked. The forecast
    is for more questions like those asked so far, about the same items. For files from
    ``poe-embed ask``, accuracy is that on their random questions.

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
        ``n_questions``, the ``accuracy`` on whole questions, the ``low`` and ``high`` ends of its
        95% interval, and whether it is a ``forecast``. There is no forecast while the answers show
        no structure.

    Examples
    --------
    >>> import poe
    >>> answers = poe.datasets.simulate_answers(np.arange(20.0), 1000, noise=2, random_state=0)
    >>> learning_curve(poe.OrdinalEmbedding(1), answers).query("forecast")["n_questions"].tolist()
    [1000, 1500, 2000, 3000, 4000]
    """
    answers = as_comparisons(answers)
    fit = fit_if_any(model) or clone(model).find_fit(answers)
    curve = measure_curve(fit, fit.usable(answers), n_jobs, np.random.default_rng(random_state))
    if curve is None:
        raise ValueError(
            f"A learning curve needs at least {FEWEST_QUESTIONS} trials on different questions. "
            "Collect more."
        )
    return curve


def measure_curve(
    fit: Fit,
    answers: Comparisons,
    n_jobs: int | None,
    rng: np.random.Generator,
    reached: Summary | None = None,
) -> pd.DataFrame | None:
    """The learning curve, or None if there are too few answers to hold any out.

    ``reached`` has a held-out accuracy that will be shown beside the curve. It stands for the last
    point measured, so that the forecast starts from it and not from another deal of the answers.
    """
    folds = _folds_to_score(answers, rng)
    if folds is None:
        return None
    log.info("Measuring the learning curve")
    recipe = fit.recipe()
    seed = int(rng.integers(2**31))
    by_share = [folds.using(share, seed).test(recipe, seed, n_jobs) for share in _SHARES]
    accuracies, errors = np.transpose([scores.accuracy() for scores in by_share])
    if reached:
        accuracies[-1] = reached.question_accuracy
        errors[-1] = reached.question_standard_error
    margins = _Z * errors
    curve = _table(_MEASURED_SIZES, accuracies, below=margins, above=margins, is_forecast=False)

    if by_share[-1].has_structure:
        on_training = _training_accuracies(answers, folds, by_share[-1], seed) or accuracies[-1:]
        gains = _gains(accuracies, float(np.mean(on_training)), fit.has_posterior)
        forecast = _table(
            _FORECAST_SIZES,
            accuracies[-1] + gains,
            below=np.hypot(margins[-1], _MAY_FALL_SHORT * gains),
            above=np.hypot(margins[-1], _MAY_EXCEED * gains),
            is_forecast=True,
        )
        curve = pd.concat([curve, forecast], ignore_index=True)

    n_questions = curve["n_questions"] * answers.n_questions
    return curve.assign(n_questions=n_questions.round().astype(int))


def _folds_to_score(answers: Comparisons, rng: np.random.Generator) -> Folds | None:
    """Folds that are tested only on random questions, as chosen ones are hard."""
    enough = _ENOUGH_TO_SCORE * answers.n_questions // to_score(answers, answers).n_questions
    folds = Folds.of(answers, rng, enough, cap=False)
    return folds.on_random_questions(answers).if_enough() if folds else None


def _training_accuracies(
    answers: Comparisons, folds: Folds, scores: Scores, seed: int
) -> list[float]:
    """How well each fold's map predicts a sample of the answers that it was fitted to."""
    accuracies = []
    for fold_map, training in zip(scores.maps, folds.using(_SHARE_TO_RESCORE, seed).training):
        sample = to_score(answers, training)
        if len(sample):
            accuracies.append(evaluate(fold_map, sample).accuracy)
    return accuracies


def _gains(accuracies: np.ndarray, training_accuracy: float, is_likelihood: bool) -> np.ndarray:
    """What a study of each of the forecast sizes would add to the last accuracy measured.

    With m answers, a fit by likelihood is short of its best by about b / m on new answers, and past
    it by as much on its own. So the best lies half way between the two, which gives one forecast.
    The other extends the curve as a - b m^-0.5, which alone overshoots while the curve is steep,
    and so is not let far past that point. Other fits have only that forecast, up to half way to 1.
    """
    top = training_accuracy if is_likelihood else 1
    room = max(top - accuracies[-1], 0) / 2
    last_size = _MEASURED_SIZES[-1]

    slope, _ = np.polyfit(_MEASURED_SIZES[_LARGEST] ** -_EXPONENT, accuracies[_LARGEST], 1)
    by_power_law = np.clip(slope * (_FORECAST_SIZES**-_EXPONENT - last_size**-_EXPONENT), 0, None)
    if not is_likelihood:
        return np.minimum(by_power_law, room)
    by_closing_the_gap = room * (1 - last_size / _FORECAST_SIZES)
    return (np.minimum(by_power_law, _WITH_MORE_AXES * room) + by_closing_the_gap) / 2


def _table(
    sizes: np.ndarray,
    accuracies: np.ndarray,
    *,
    below: np.ndarray,
    above: np.ndarray,
    is_forecast: bool,
) -> pd.DataFrame:
    columns = {
        "n_questions": sizes,
        "accuracy": accuracies,
        "low": (accuracies - below).clip(0),
        "high": (accuracies + above).clip(max=1),
        "forecast": is_forecast,
    }
    return pd.DataFrame(columns)
