"""The one held-out test: folds, a map for each, and how those predict questions they never saw."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, Self, TypeVar, cast

import numpy as np

from poe.answers import splitting
from poe.answers.comparisons import Comparisons
from poe.answers.coverage import appearances
from poe.answers.purposes import to_score
from poe.answers.questions import Questions, capped
from poe.answers.splitting import FEWEST_QUESTIONS
from poe.compute.workers import run_jobs
from poe.fitting.calibration import Calibration, Calibrations
from poe.fitting.joined_tests import Calibrated, JoinedTests
from poe.fitting.map import Map
from poe.fitting.scoring import MOST_RATING_ROWS, MeanAndError, Sampling, Scorer

if TYPE_CHECKING:  # A type variable of Python's own has no default before version 3.13.
    import typing_extensions

    SettingT = typing_extensions.TypeVar("SettingT", default=Any)
else:
    SettingT = TypeVar("SettingT")

N_FOLDS = 5
# One map predicts as well as another if its log loss is behind by fewer standard errors than this.
NO_WORSE = 1.5
NEGLIGIBLE = 1e-4  # A difference in log loss that rough fits give by themselves.
STRUCTURE = 4 / 2**0.5  # Standard errors above chance.
_MOST_FOLDS = 100
_SLICES = 16  # A share of the training questions is a whole number of so many slices.


class Summary(NamedTuple):
    """Held-out figures: by row, then by whole question."""

    accuracy: float
    standard_error: float
    log_loss: float
    question_accuracy: float
    question_standard_error: float
    question_log_loss: float
    chance: float


class FoldFitter(Protocol):
    """What folds need of a recipe."""

    def fit(self, answers: Comparisons, seed: int, share: float, /) -> Map: ...

    def workers(self, n_jobs: int | None, /) -> int | None: ...


@dataclass(frozen=True, eq=False)
class Folds:
    """What each fold trains on, and what it is tested on. Both are Comparisons, or both Questions.

    Attributes
    ----------
    scorers : one for each of the tests
    n_folds : int
        Into how many folds the study was dealt. A large study has only some of them tested.
    protocol : one of splitting.PROTOCOLS
    share : float
        The share of the study that is in one fold's training answers.
    numbers : list of int
        For each fold, the position of the split from which it was made.
    n_repeats : int
        How many deals of the same study these folds come from.
    """

    training: list[Any]
    tests: list[Any]
    scorers: list[Scorer]
    n_folds: int
    protocol: str
    share: float
    numbers: list[int]
    n_repeats: int = 1

    @classmethod
    def of(
        cls,
        study: Comparisons | Questions,
        rng: np.random.Generator,
        enough: int | None = None,
        *,
        cap: bool = True,
    ) -> "Folds | None":
        """As many folds as give about ``enough`` questions to test, or else all five.

        With ``cap``, a large study is dealt into more folds, so that one of them is no more than
        enough. The result is None if too few questions can be scored.
        """
        questions = _questions_of(study)
        if questions.n_acts < FEWEST_QUESTIONS:
            return None
        n_folds = n_tested = N_FOLDS
        if enough:
            size = splitting.effective_size(questions)
            if cap:
                n_folds = int(np.clip(size // enough, N_FOLDS, _MOST_FOLDS))
            n_tested = int(np.clip(round(enough * n_folds / size + 0.4), 1, n_folds))
        deal = splitting.deal(questions, n_folds, rng)
        return cls.from_deal(deal, study, n_folds, n_tested).if_enough()

    @classmethod
    def from_deal(
        cls,
        deal: splitting.Deal,
        study: Comparisons | Questions,
        n_folds: int,
        n_tested: int | None = None,
    ) -> "Folds":
        """The first ``n_tested`` folds of a deal of the study's questions, or all of them."""
        numbers = range(n_tested or n_folds)
        splits = [deal.split(cast(Any, study), number) for number in numbers]
        return cls.from_splits(splits, n_folds, deal.protocol)

    @classmethod
    def from_splits(cls, splits: Iterable[tuple[Any, Any]], n_folds: int, protocol: str) -> "Folds":
        """From (train, test) pairs. One that has nothing to train on or to test is left out."""
        splits = list(splits)
        training, tests, scorers, numbers = [], [], [], []
        for number, (train, test) in enumerate(splits):
            if not len(test):
                continue
            scorer = Scorer(_evened(_questions_of(test)), MOST_RATING_ROWS // len(splits))
            can_train = train.has_rows if isinstance(train, Questions) else len(train) > 0
            if can_train and len(scorer.questions):
                training.append(train)
                tests.append(test)
                scorers.append(scorer)
                numbers.append(number)
        share = 1 - 1 / n_folds
        return cls(training, tests, scorers, n_folds, protocol, share, numbers)

    def if_enough(self) -> "Folds | None":
        """The one rule for too few answers.

        Ties cannot be scored, and nor can a rating that has no other of its rater's beside it.
        """
        return self if self.tests and self.sampling.n_units >= FEWEST_QUESTIONS else None

    def on_random_questions(self, study: Comparisons) -> "Folds":
        """Tested on the random questions alone, if the study has others chosen for being hard."""
        tests = [to_score(study, test) for test in self.tests]
        folds = self.from_splits(zip(self.training, tests), self.n_folds, self.protocol)
        return replace(folds, numbers=[self.numbers[kept] for kept in folds.numbers])

    def using(self, share: float, seed: int) -> "Folds":
        """With a share of each fold's training questions.

        For one seed, a larger share holds all of a smaller one.
        """
        slices = np.arange(round(share * _SLICES))
        training = []
        for train in self.training:
            deal = splitting.deal(train.questions, _SLICES, np.random.default_rng(seed))
            training.append(train.with_counts(deal.counts_in(slices)))
        return replace(self, training=training, share=share * self.share)

    def test(self, recipe: FoldFitter, seed: int, n_jobs: int | None) -> "Scores":
        """Fit each fold by a recipe, and score it."""
        jobs = [(train, seed + number, self.share) for number, train in enumerate(self.training)]
        return Scores(self, run_jobs(recipe.fit, jobs, recipe.workers(n_jobs)))

    @cached_property
    def sampling(self) -> Sampling:
        unseen = []
        if self.protocol == "item":
            unseen = [appearances(train) == 0 for train in self.training]
        parts = [scorer.questions for scorer in self.scorers]
        return Sampling.of(parts, self.protocol, unseen, self.n_repeats)

    def mean(self, values: np.ndarray, *, by_row: bool = False) -> MeanAndError:
        """Of a value for each question. The error allows for the folds' shared training answers."""
        sizes = np.concatenate([scorer.n_rows_each for scorer in self.scorers]) if by_row else 1.0
        mean, error = self.sampling.mean(values, sizes)
        n_tested = min(len(self.tests), self.n_folds)  # Repeats test the same answers again.
        return MeanAndError(mean, error * splitting.error_factor(n_tested, self.n_folds))

    @cached_property
    def chances(self) -> np.ndarray:
        """For each question, how often a guess gives the whole answer."""
        return np.concatenate([scorer.chances for scorer in self.scorers])

    @property
    def log_loss_of_guessing(self) -> float:
        return self.mean(-np.log(self.chances)).mean

    @property
    def has_single_rows(self) -> bool:
        """Whether each tested question is one row, so that its figures are those of the rows."""
        return all(scorer.as_rows is scorer for scorer in self.scorers)

    @cached_property
    def joined_questions(self) -> JoinedTests:
        return JoinedTests(self.scorers)

    @cached_property
    def joined_rows(self) -> JoinedTests:
        return JoinedTests([scorer.as_rows for scorer in self.scorers])


@dataclass(frozen=True, eq=False)
class Scores(Generic[SettingT]):
    """A map for each fold, over that fold's own items, and how those predict the held-out answers.

    Attributes
    ----------
    setting
        Whatever a search wants to remember of how the maps were fitted. Otherwise it is None.
    power : float, optional
        The power of the noise law, if the calibration is not to choose one.
    near : Calibration, optional
        Where the calibration starts.
    """

    folds: Folds = field(repr=False)
    maps: list[Map] = field(repr=False)
    setting: SettingT = field(default=cast(Any, None))
    power: float | None = None
    near: Calibration | None = None

    @property
    def points(self) -> list[np.ndarray]:
        return [fold_map.points for fold_map in self.maps]

    @cached_property
    def correct(self) -> np.ndarray:
        """For each question, whether its fold's map gives the whole answer."""
        by_fold = [
            scorer.correct(fold_map.points, fold_map.observer)
            for scorer, fold_map in zip(self.folds.scorers, self.maps)
        ]
        return np.concatenate(by_fold)

    def accuracy(self) -> MeanAndError:
        """On whole questions."""
        return self.folds.mean(self.correct)

    @cached_property
    def rows_correct(self) -> np.ndarray:
        """For each question, the share of its rows that hold."""
        by_fold = [
            scorer.mean_of_rows(scorer.as_rows.correct(fold_map.points, fold_map.observer))
            for scorer, fold_map in zip(self.folds.scorers, self.maps)
        ]
        return np.concatenate(by_fold)

    def row_accuracy(self) -> MeanAndError:
        return self.folds.mean(self.rows_correct, by_row=True)

    def lead_over(self, other: "Scores", *, by_row: bool = False) -> MeanAndError:
        """In accuracy, on the same questions."""
        leads = self.rows_correct - other.rows_correct if by_row else self.correct - other.correct
        return self.folds.mean(leads, by_row=by_row)

    def tested_on(self, folds: Folds) -> "Scores | None":
        """The same maps, on other tests beside the same training answers, or None if too few."""
        if not folds.if_enough():
            return None
        map_of = {id(train): fold_map for train, fold_map in zip(self.folds.training, self.maps)}
        return Scores(folds, [map_of[id(train)] for train in folds.training])

    @property
    def has_structure(self) -> bool:
        accuracy, error = self.row_accuracy()
        return shows_structure(accuracy, error)

    @cached_property
    def calibrated(self) -> Calibrated:
        return self.folds.joined_questions.calibrated(self.maps, self.near, self.power)

    @cached_property
    def log_loss(self) -> float:
        return float(np.average(self.calibrated.log_losses, weights=self.folds.sampling.counts))

    def log_loss_above(self, other: "Scores") -> MeanAndError:
        """By how much its log loss is the higher, compared question by question."""
        return self.folds.sampling.mean(self.calibrated.log_losses - other.calibrated.log_losses)

    def no_worse_than(self, other: "Scores") -> bool:
        """The one rule for "predicts as well"."""
        behind, error = self.log_loss_above(other)
        return behind <= NO_WORSE * error + NEGLIGIBLE

    def or_better(self, other: Self) -> Self:
        """The other, if its log loss is lower."""
        return other if other.log_loss < self.log_loss - NEGLIGIBLE else self

    def summary(self) -> Summary:
        by_row = self.row_accuracy()
        by_question = self.accuracy()
        return Summary(
            accuracy=by_row.mean,
            standard_error=by_row.error,
            log_loss=self._row_log_loss(),
            question_accuracy=by_question.mean,
            question_standard_error=by_question.error,
            question_log_loss=self.log_loss,
            chance=self.folds.mean(self.folds.chances).mean,
        )

    def calibrations(self, variances: list[np.ndarray] | None = None) -> Calibrations:
        """For a map of all the answers.

        The variances of each fold's items give better ones, which may have any power.
        """
        start = self.calibrated.calibration

        def fitted_to(tests: JoinedTests) -> Calibration:
            if variances is None:
                return tests.calibrated(self.maps, start, start.power).calibration
            return tests.calibration_with_variances(self.maps, start, variances)

        of_questions = fitted_to(self.folds.joined_questions)
        if self.folds.has_single_rows:
            return Calibrations(questions=of_questions, rows=of_questions)
        return Calibrations(questions=of_questions, rows=fitted_to(self.folds.joined_rows))

    def _row_log_loss(self) -> float:
        folds = self.folds
        if folds.has_single_rows:
            return self.log_loss
        of_rows = folds.joined_rows.calibrated(self.maps, self.calibrated.calibration, power=None)
        ends = np.cumsum([len(scorer.as_rows.questions) for scorer in folds.scorers])
        by_fold = np.split(of_rows.log_losses, ends[:-1])
        by_question = [scorer.mean_of_rows(rows) for scorer, rows in zip(folds.scorers, by_fold)]
        return folds.mean(np.concatenate(by_question), by_row=True).mean


def held_out_squares(
    recipe: FoldFitter, answers: Comparisons, fold: np.ndarray, seed: int, n_jobs: int | None
) -> np.ndarray:
    """(2, m): each row's squared distances on a map that never saw it, in units of the radius.

    ``fold`` gives each question's fold.
    """
    deal = splitting.Deal(answers.questions, "question", fold)
    folds = Folds.from_deal(deal, answers, n_folds=int(fold.max()) + 1)
    question_of_rows, _ = answers.question_of_rows()
    fold_of_rows = fold[question_of_rows]
    squares = np.zeros((2, len(answers)))
    for number, fold_map in zip(np.unique(fold_of_rows), folds.test(recipe, seed, n_jobs).maps):
        is_held_out = fold_of_rows == number
        squares[:, is_held_out] = fold_map.squares(answers[is_held_out]) / fold_map.radius**2
    return squares


def shows_structure(row_accuracy: float, standard_error: float) -> bool:
    """Whether held-out rows are predicted clearly better than by chance."""
    return bool(row_accuracy > 0.5 + STRUCTURE * standard_error)


def _evened(questions: Questions) -> Questions:
    """Cap each question's total weight, or a few heavy ones would decide a test by their luck."""
    number = splitting.number_questions(questions)
    totals = np.bincount(number, questions.counts)
    if not totals.any():
        return questions
    most = capped(totals[totals > 0]).max()
    if totals.max() <= most:
        return questions
    kept_share = most / np.maximum(totals, most)
    return replace(questions, counts=questions.counts * kept_share[number])


def _questions_of(study: Comparisons | Questions) -> Questions:
    return study if isinstance(study, Questions) else study.questions
