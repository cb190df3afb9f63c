"""The one held-out test: folds, a map for each, and how those maps predict the questions that they never saw."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from poe.answers import splitting
from poe.answers.comparisons import Comparisons
from poe.answers.coverage import appearances
from poe.answers.purposes import to_score
from poe.answers.questions import SINGLE_PAIR, Block, Questions, capped
from poe.answers.splitting import FEWEST_QUESTIONS
from poe.compute.arrays import namespace, to_host
from poe.compute.workers import run_jobs
from poe.fitting.calibration import Calibration, Calibrations, calibrate, calibrate_with_variances
from poe.fitting.map import Map
from poe.fitting.scoring import MOST_RATING_ROWS, Sampling, Scorer

N_FOLDS = 5
# One map predicts as well as another if its log loss is behind by less than this many standard errors.
NO_WORSE = 1.5
NEGLIGIBLE = 1e-4  # A difference in log loss that rough fits give by themselves.
STRUCTURE = 4 / 2**0.5  # Standard errors above chance.
_MOST_FOLDS, _SLICES = 100, 16


class Summary(NamedTuple):
    """Held-out figures: by row, then by whole question."""

    accuracy: float
    standard_error: float
    log_loss: float
    question_accuracy: float
    question_standard_error: float
    question_log_loss: float
    chance: float


@dataclass(frozen=True, eq=False)
class Folds:
    """What each fold trains on, and what it is tested on. Both are Comparisons, or both are Questions.

    Attributes
    ----------
    scorers : for each of the tests
    n_folds : int
        Into how many the study was dealt. A large study has only some of them tested.
    protocol : one of splitting.PROTOCOLS
    share : float
        Of the study, in one fold's training answers.
    """

    training: list[Any]
    tests: list[Any]
    scorers: list[Scorer]
    n_folds: int
    protocol: str
    share: float

    @classmethod
    def of(
        cls,
        study: Comparisons | Questions,
        rng: np.random.Generator,
        enough: int | None = None,
        *,
        cap: bool = True,
    ) -> "Folds | None":
        """As many folds as give about ``enough`` questions to test, or all five. None if too few can be scored.

        With ``cap``, a large study is dealt into more folds, so that one of them is no more than enough.
        """
        questions = _questions_of(study)
        if questions.n_acts < FEWEST_QUESTIONS:
            return None
        n_folds = n_tested = N_FOLDS
        if enough:
            size = splitting.effective_size(questions)
            n_folds = int(np.clip(size // enough, N_FOLDS, _MOST_FOLDS)) if cap else N_FOLDS
            n_tested = int(np.clip(round(enough * n_folds / size + 0.4), 1, n_folds))
        dealt = splitting.deal(questions, n_folds, rng)
        splits: list[Any] = [dealt.split(study, number) for number in range(n_tested)]
        return cls.from_splits(splits, n_folds, dealt.protocol).if_enough()

    @classmethod
    def from_splits(cls, splits: Iterable[tuple[Any, Any]], n_folds: int, protocol: str) -> "Folds":
        """Without any that has nothing to train on or to test."""
        training, tests, scorers, splits = [], [], [], list(splits)
        for train, test in splits:
            scorer = (
                Scorer(_evened(_questions_of(test)), MOST_RATING_ROWS // len(splits))
                if len(test)
                else None
            )
            can_train = train.has_rows if isinstance(train, Questions) else len(train) > 0
            if scorer and len(scorer.questions) and can_train:
                training.append(train)
                tests.append(test)
                scorers.append(scorer)
        return cls(training, tests, scorers, n_folds, protocol, 1 - 1 / n_folds)

    def if_enough(self) -> "Folds | None":
        """The one rule for too few answers. Ties, and ratings with no other of their rater's, cannot be scored."""
        return self if self.tests and self.sampling.n_units >= FEWEST_QUESTIONS else None

    def on_random_questions(self, study: Comparisons) -> "Folds":
        """Tested on the study's random questions alone, if it also has some that were chosen for being hard."""
        tests = [to_score(study, test) for test in self.tests]
        return self.from_splits(zip(self.training, tests), self.n_folds, self.protocol)

    def using(self, share: float, seed: int) -> "Folds":
        """With a share of each fold's training questions. For one seed, a larger share holds all of a smaller."""
        slices = np.arange(round(share * _SLICES))
        training = [
            train.with_counts(
                splitting.deal(train.questions, _SLICES, np.random.default_rng(seed)).counts_in(
                    slices
                )
            )
            for train in self.training
        ]
        return replace(self, training=training, share=share * self.share)

    def test(self, recipe: Any, seed: int, n_jobs: int | None) -> "Scores":
        """Fit each fold by an estimators.recipes.Recipe, and score it."""
        jobs = [(train, seed + number, self.share) for number, train in enumerate(self.training)]
        return Scores(self, run_jobs(recipe.fit, jobs, recipe.workers(n_jobs)))

    @cached_property
    def sampling(self) -> Sampling:
        unseen = (
            [appearances(train) == 0 for train in self.training] if self.protocol == "item" else []
        )
        return Sampling.of([scorer.questions for scorer in self.scorers], self.protocol, unseen)

    def mean(self, values: np.ndarray, *, by_row: bool = False) -> tuple[float, float]:
        """Of a value for each question, with a standard error that allows for the folds' shared training answers."""
        sizes = np.concatenate([scorer.n_rows_each for scorer in self.scorers]) if by_row else 1.0
        mean, error = self.sampling.mean(values, sizes)
        return mean, error * splitting.error_factor(len(self.tests), self.n_folds)

    @cached_property
    def chances(self) -> np.ndarray:
        """For each question, how often a guess gives the whole answer."""
        return np.concatenate([scorer.chances for scorer in self.scorers])

    @property
    def log_loss_of_guessing(self) -> float:
        return self.mean(-np.log(self.chances))[0]

    @cached_property
    def questions(self) -> "_Joined":
        return _Joined(self.scorers)

    @cached_property
    def rows(self) -> "_Joined":
        scorers = [scorer.as_rows for scorer in self.scorers]
        return self.questions if scorers == self.scorers else _Joined(scorers)


@dataclass(frozen=True, eq=False)
class Scores:
    """A map for each fold, over that fold's own list of items, and how those predict the held-out questions.

    Attributes
    ----------
    setting
        Whatever a search wants to remember of how the maps were fitted.
    power : float, optional
        Of the noise law, if the calibration is not to choose one.
    near : Calibration, optional
        Where the calibration starts.
    """

    folds: Folds = field(repr=False)
    maps: list[Map] = field(repr=False)
    setting: Any = None
    power: float | None = None
    near: Calibration | None = None

    @property
    def points(self) -> list[np.ndarray]:
        return [each.points for each in self.maps]

    @cached_property
    def correct(self) -> np.ndarray:
        """For each question, whether its fold's map gives the whole answer."""
        return np.concatenate(
            [scorer.correct(each.points, each.observer) for scorer, each in self._by_fold()]
        )

    def accuracy(self) -> tuple[float, float]:
        """On whole questions, with its standard error."""
        return self.folds.mean(self.correct)

    @cached_property
    def rows_correct(self) -> np.ndarray:
        """For each question, the share of its rows that hold."""
        shares = [
            own.mean_of_rows(own.as_rows.correct(each.points, each.observer))
            for own, each in self._by_fold()
        ]
        return np.concatenate(shares)

    def row_accuracy(self) -> tuple[float, float]:
        return self.folds.mean(self.rows_correct, by_row=True)

    def lead_over(self, other: "Scores", *, by_row: bool = False) -> tuple[float, float]:
        """In accuracy on the same questions, with its standard error."""
        leads = self.rows_correct - other.rows_correct if by_row else self.correct - other.correct
        return self.folds.mean(leads, by_row=by_row)

    def tested_on(self, folds: Folds) -> "Scores | None":
        """The same maps, on other tests beside the same training answers. None if those are too few."""
        maps = {id(train): fitted for train, fitted in zip(self.folds.training, self.maps)}
        return (
            Scores(folds, [maps[id(train)] for train in folds.training])
            if folds.if_enough()
            else None
        )

    @property
    def has_structure(self) -> bool:
        return shows_structure(*self.row_accuracy())

    @cached_property
    def calibrated(self) -> tuple[Calibration, np.ndarray]:
        """The calibration that suits the maps best, and each question's log loss under it."""
        calibration, losses = self.folds.questions.calibrated(self.maps, self.near, self.power)
        return calibration, np.concatenate(losses)

    @cached_property
    def log_loss(self) -> float:
        return float(np.average(self.calibrated[1], weights=self.folds.sampling.counts))

    def no_worse_than(self, other: "Scores") -> bool:
        """The one rule for "predicts as well". It compares the two log losses question by question."""
        behind, error = self.folds.sampling.mean(self.calibrated[1] - other.calibrated[1])
        return behind <= NO_WORSE * error + NEGLIGIBLE

    def or_better(self, other: "Scores") -> "Scores":
        """The other, if its log loss is lower."""
        return other if other.log_loss < self.log_loss - NEGLIGIBLE else self

    def summary(self) -> Summary:
        folds, row_log_loss = self.folds, self.log_loss
        if folds.rows is not folds.questions:
            losses = folds.rows.calibrated(self.maps, self.calibrated[0], None)[1]
            of_questions = [scorer.mean_of_rows(own) for scorer, own in zip(folds.scorers, losses)]
            row_log_loss = folds.mean(np.concatenate(of_questions), by_row=True)[0]
        chance = folds.mean(folds.chances)[0]
        return Summary(*self.row_accuracy(), row_log_loss, *self.accuracy(), self.log_loss, chance)

    def calibrations(self, variances: list[np.ndarray] | None = None) -> Calibrations:
        """For a map of all the answers. The variances of each fold's items give better ones, of any power."""

        def fitted(tests: _Joined) -> Calibration:
            if variances is None:
                return tests.calibrated(self.maps, self.calibrated[0], self.calibrated[0].power)[0]
            squares, lapses = tests.measured(self.maps)
            given = (
                self.calibrated[0],
                np.column_stack(variances).ravel(),
                self.maps[0].points.shape[1],
            )
            return calibrate_with_variances(tests.blocks, squares, tests.weights, *given, lapses)

        whole = fitted(self.folds.questions)
        return Calibrations(
            whole, whole if self.folds.rows is self.folds.questions else fitted(self.folds.rows)
        )

    def _by_fold(self) -> Iterable[tuple[Scorer, Map]]:
        return zip(self.folds.scorers, self.maps)


def held_out_squares(
    recipe: Any, answers: Comparisons, fold: np.ndarray, seed: int, n_jobs: int | None
) -> np.ndarray:
    """(2, m): each row's squared distances, in units of the radius, on a map that never saw its question's ``fold``."""
    dealt, n_folds = splitting.Deal(answers.questions, "question", fold), int(fold.max()) + 1
    folds = Folds.from_splits(
        [dealt.split(answers, number) for number in range(n_folds)], n_folds, dealt.protocol
    )
    squares, of_rows = np.zeros((2, len(answers))), fold[answers.question_of_rows()[0]]
    for number, fitted in zip(np.unique(of_rows), folds.test(recipe, seed, n_jobs).maps):
        squares[:, of_rows == number] = (
            fitted.squares(answers[of_rows == number]) / fitted.radius**2
        )
    return squares


def shows_structure(row_accuracy: float, standard_error: float) -> bool:
    """Whether held-out rows are predicted clearly better than by chance."""
    return bool(row_accuracy > 0.5 + STRUCTURE * standard_error)


def best_of(tried: Sequence[Scores]) -> Scores:
    """The one with the lowest log loss, or the first of those that have it."""
    return reduce(Scores.or_better, tried)


def simplest(tried: Sequence[Scores]) -> Scores:
    """The first that predicts as well as the best."""
    best = best_of(tried)
    return next(each for each in tried if each.no_worse_than(best))


def walk(
    start: Scores, step: Callable[[Scores, Any], Scores], values: Iterable[Any], patience: int = 1
) -> list[Scores]:
    """Step from the best so far to each value in turn, until so many in a row are no better. Return all, in order."""
    tried, best, failures = [start], start, 0
    for value in values:
        tried.append(step(best, value))
        best = best.or_better(tried[-1])
        failures = 0 if best is tried[-1] else failures + 1
        if failures == patience:
            break
    return tried


class _Joined:
    """The folds' blocks, with those of one kind joined, so that one calibration is quickly fitted to all of them.

    Item i of fold f becomes i * (number of folds) + f.
    """

    def __init__(self, scorers: list[Scorer]) -> None:
        self.scorers, alike = scorers, dict[tuple[str, int], list[tuple[int, int]]]()
        for fold, scorer in enumerate(scorers):
            for number, block in enumerate(scorer.blocks):
                alike.setdefault((block.kind, block.shown.shape[1]), []).append((fold, number))
        self._sources = [alike[key] for key in sorted(alike)]
        shown = self._join(
            [
                [each.shown * len(scorers) + f for each in own.blocks]
                for f, own in enumerate(scorers)
            ]
        )
        ranks = self._join([[block.ranks for block in scorer.blocks] for scorer in scorers])
        self.blocks = [
            Block(kind, *arrays) for (kind, _), *arrays in zip(sorted(alike), shown, ranks)
        ]
        self.weights = np.concatenate(self._join([scorer.weights for scorer in scorers]))

    def measured(self, maps: list[Map]) -> tuple[list[np.ndarray], list[np.ndarray | None]]:
        """For each block, its squared distances and any lapses of its raters."""
        squares = self._join(
            [each.unit_squares(scorer) for scorer, each in zip(self.scorers, maps)], axis=1
        )
        if any(
            block.kind not in SINGLE_PAIR for block in self.blocks
        ):  # Only the host has their likelihoods.
            squares = [to_host(each) for each in squares]
        return squares, self._join(
            [scorer.lapses(each.observer) for scorer, each in zip(self.scorers, maps)]
        )

    def calibrated(
        self, maps: list[Map], start: Calibration | None, power: float | None
    ) -> tuple[Calibration, list[np.ndarray]]:
        """The best calibration, and for each fold the log losses of its questions."""
        squares, lapses = self.measured(maps)
        calibration = calibrate(
            self.blocks, squares, self.weights, start, power=power, lapses=lapses
        )
        by_fold: list[list[Any]] = [[None] * len(scorer.blocks) for scorer in self.scorers]
        for sources, losses in zip(
            self._sources, calibration.log_losses(self.blocks, squares, None, lapses)
        ):
            for fold, number in sources:
                by_fold[fold][number], losses = np.split(
                    losses, [len(self.scorers[fold].blocks[number])]
                )
        return calibration, [scorer.by_question(own) for scorer, own in zip(self.scorers, by_fold)]

    def _join(self, by_fold: list[list[Any]], axis: int = 0) -> list[Any]:
        parts = [[by_fold[fold][number] for fold, number in sources] for sources in self._sources]
        return [
            None if each[0] is None else namespace(each[0]).concatenate(each, axis)
            for each in parts
        ]


def _evened(questions: Questions) -> Questions:
    """A few heavy questions would decide a test by their luck alone. So each one's total weight is capped."""
    number = splitting.number_questions(questions)
    totals = np.bincount(number, questions.counts)
    if not totals.any():
        return questions
    most = capped(totals[totals > 0]).max()
    if totals.max() <= most:
        return questions
    return replace(questions, counts=questions.counts * (most / np.maximum(totals, most))[number])


def _questions_of(study: Comparisons | Questions) -> Questions:
    return study if isinstance(study, Questions) else study.questions
