"""What every estimator shares: input, scoring, neighbours and saving."""

import copy
import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from poe.answers import naming
from poe.answers.comparisons import Comparisons, as_comparisons
from poe.answers.copies import describe_copies
from poe.answers.coverage import appearances, are_thin, number_groups
from poe.answers.series import find_series
from poe.compute import geometry
from poe.compute.solve_report import SolveReport
from poe.compute.workers import using_threads
from poe.fitting import evaluation, new_items
from poe.fitting.calibration import UNCALIBRATED, Calibrations
from poe.fitting.evaluation import Evaluation, require_answers
from poe.fitting.held_out import Scores
from poe.fitting.map import Map
from poe.fitting.map_warnings import NOT_CALIBRATED, group_warnings
from poe.fitting.placing.missing import usable
from poe.fitting.placing.views import require_kernels
from poe.fitting.recipes import Recipe, calibrated_map_of, map_of
from poe.fitting.saving import archive
from poe.likelihood.observers import SHARED, SharedObserver
from poe.support.advice import advice
from poe.support.checks import (
    counted,
    listing,
    require_count,
    require_memory,
    require_seed,
    require_workers,
    warn,
)
from poe.support.files import PathLike
from poe_graphs import ConstraintGraph

log = logging.getLogger(__name__)


class Estimator(BaseEstimator):
    """The interface of every estimator.

    Attributes
    ----------
    embedding_ : (n, dimension)
        One row for each of ``items_``, principal axes first, with signs fixed.
    items_ : (n,) names
    n_components_ : int
    solve_report_ : SolveReport
    """

    embedding_: np.ndarray
    items_: np.ndarray
    solve_report_: SolveReport
    _when_stopped = ""  # What to change when a solve stops short.
    _has_fixed_axes = _is_non_negative = False
    _fits_alone = (
        False  # Whether one fit takes every core or a whole GPU, so that two at once are slower.
    )
    _total_variance = 0.0  # Of the whole solution, if that has more axes than were kept.
    # For each item: the weight of the fitted rows that name it, whether those are too few, and its place's variance.
    _answer_counts: np.ndarray | None = None
    _is_thin: np.ndarray | None = None
    _variances: np.ndarray | None = None
    _groups: np.ndarray | None = None  # As in Map.
    _device: str | None = (
        None  # Of its fit and its refits. It is not saved, as the file may go to another machine.
    )
    _penalty = "trace"  # Or "pairs": the prior that its fit had, and that refits and new items get.
    # From a held-out test: the numbers of its Calibrations, and of its Summary.
    _calibrations: list[tuple[float, ...]] | None = None
    _figures: tuple[float, ...] | None = None
    _answers: Comparisons | None = (
        None  # Those of the fit, for as long as its calibration waits. They are not saved.
    )
    _had_signs = False  # Whether its fit was given responses of -1. It serves a warning only, and is not saved.
    _unsaved_state = ("_answers", "_device")
    _saved_state: ClassVar[dict[str, str]] = {
        "items": "items_",
        "embedding": "embedding_",
        "report": "solve_report_",
        "answer_counts": "_answer_counts",
        "is_thin": "_is_thin",
        "variances": "_variances",
        "groups": "_groups",
        "penalty": "_penalty",
        "calibrations": "_calibrations",
        "figures": "_figures",
    }

    @property
    def n_components_(self) -> int:
        return self.embedding_.shape[1]

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the map to some answers.

        Parameters
        ----------
        X : Comparisons, ConstraintGraph, or an (m, 3) or (m, 4) array of names
            A row of three names is (anchor, closer, farther). In a row of four, the first pair is the closer one.
            A graph has no trials or raters, so settings are chosen on held-out edges.
        y : (m,), optional
            The responses, for an array whose rows are not in order. True or 1 keeps a row as written, False or -1
            reverses it, and 0 is a tie.
        sample_weight : (m,), optional
            It multiplies each row's weight. Whole numbers are counts of answers, and any others are importances.

        Returns
        -------
        self

        Examples
        --------
        >>> import poe
        >>> model = poe.POE().fit([("cat", "dog", "car")])
        >>> model.items_.tolist(), model.embedding_.shape
        (['car', 'cat', 'dog'], (3, 2))
        """
        if y is not None and isinstance(X, Comparisons | ConstraintGraph):
            raise ValueError(
                f"There is no y for {type(X).__name__}, as the answers are in it. Give y with an array of names."
            )
        self._check_shared_settings()
        with self._on_its_threads():
            answers = as_comparisons(X, y, sample_weight)
        self.__dict__.pop("_had_signs", None)
        if y is not None and np.any(np.asarray(y) == -1):
            self._had_signs = True
        self._require_enough(answers)
        self._fit_and_count(answers)
        with self._on_its_threads():
            self._warn(answers)
        if self._observer.is_plain and log.isEnabledFor(logging.INFO) and find_series(answers):
            log.info("These questions follow MLDS's design, which difference scaling is made for")
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit the map, and return its coordinates.

        Parameters
        ----------
        X, y, sample_weight
            As for :meth:`fit`.

        Returns
        -------
        (items, dimension) array
            This is ``embedding_``. It has a row for each of ``items_``, not for each answer.

        Examples
        --------
        >>> import poe
        >>> poe.POE().fit_transform([("cat", "dog", "car")]).shape
        (3, 2)
        """
        return self.fit(X, y, sample_weight).embedding_

    def decision_function(self, X: Any) -> np.ndarray:
        """How strongly the map agrees with each row.

        Parameters
        ----------
        X : Comparisons, or an (m, 3) or (m, 4) array of names

        Returns
        -------
        (m,) array
            The squared distance of the second pair minus that of the first. It is positive where the row holds.
            A difference scale uses signed differences in place of squared distances.

        Examples
        --------
        >>> import poe
        >>> model = poe.POE().fit([("cat", "dog", "car")])
        >>> model.decision_function([("cat", "dog", "car"), ("cat", "car", "dog")]).round(3).tolist()
        [1.0, -1.0]
        """
        return _by_row(map_of(self), as_comparisons(X, row_for_row=True), Map.separations, 0.0)

    def predict(self, X: Any) -> np.ndarray:
        """Whether each row holds as written.

        Parameters
        ----------
        X : Comparisons, or an (m, 3) or (m, 4) array of names

        Returns
        -------
        (m,) array of bool
            True where the map puts the first pair closer than the second.

        Examples
        --------
        >>> import poe
        >>> model = poe.POE().fit([("cat", "dog", "car")])
        >>> model.predict([("cat", "dog", "car"), ("cat", "car", "dog")]).tolist()
        [True, False]
        """
        if self._had_signs:
            warn(
                "predict gives True and False, but the fit's y held -1, which scikit-learn's accuracy never matches. "
                "Use the model's own score (scoring=None), or give y as True and False."
            )
        return self.decision_function(X) > 0

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each answer to each row.

        The probabilities are calibrated on held-out answers. POE, MKPOE and OENN do that when it is first needed, which
        takes up to five more fits. OrdinalEmbedding also averages over the places where the items could be, so rows
        about new or seldom-asked items are nearer a half. DifferenceScale uses its own probit model.

        Parameters
        ----------
        X : Comparisons, or an (m, 3) or (m, 4) array of names

        Returns
        -------
        (m, 2) array
            Column 0 is the probability that the row is answered the other way, and column 1 that it holds as written.

        Examples
        --------
        >>> import poe
        >>> answers = poe.datasets.simulate_answers(range(8), 400, noise=0.5, random_state=0)
        >>> model = poe.OrdinalEmbedding(1, random_state=0).fit(answers)
        >>> (model.predict_proba([(0, 1, 7)]) > 0.9).tolist()
        [[False, True]]
        """
        fitted = calibrated_map_of(self)
        if fitted.calibration == UNCALIBRATED:
            warn(NOT_CALIBRATED)
        return _by_row(fitted, as_comparisons(X, row_for_row=True), Map.probabilities, 0.5)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy by row.

        An odd-one-out, a grid or a ranking gives several rows. :meth:`evaluate` scores those as whole questions.

        Parameters
        ----------
        X, y, sample_weight
            As for :meth:`fit`.

        Returns
        -------
        float
            The weighted share of rows that hold. A row whose two distances are equal counts as half right. So does
            one that names an unknown item, with a warning. If half the rows or more do, that is an error.

        Examples
        --------
        >>> import poe
        >>> model = poe.POE().fit([("cat", "dog", "car")])
        >>> model.score([("cat", "dog", "car"), ("cat", "car", "dog")])
        0.5
        """
        answers = usable(self, as_comparisons(X, y, sample_weight), with_warning=True)
        require_answers(answers)
        separations = _by_row(map_of(self), answers, Map.separations, 0.0)
        return float(np.average(geometry.correct(separations), weights=answers.weights))

    def evaluate(self, X: Any, y: Any = None) -> Evaluation:
        """Accuracy on whole questions beside its chance level, with the row accuracy and the log loss.

        The log loss needs a calibration: see :meth:`predict_proba`.

        Parameters
        ----------
        X, y
            As for :meth:`fit`. Use answers that the model was not fitted on.

        Returns
        -------
        Evaluation

        Examples
        --------
        >>> import poe
        >>> model = poe.POE().fit([("cat", "dog", "car"), ("dog", "cat", "car")])
        >>> result = model.evaluate(poe.Comparisons.from_odd_one_out([("cat", "dog", "car")] * 4))
        >>> result.accuracy, round(result.chance, 3), result.n_questions
        (1.0, 0.333, 4)
        """
        answers = usable(self, as_comparisons(X, y), with_warning=True)
        return evaluation.evaluate(calibrated_map_of(self), answers)

    def place(self, X: Any) -> pd.DataFrame:
        """Place new items on the map, from answers that compare them with known items.

        The model does not change, and the known items do not move.

        Parameters
        ----------
        X : Comparisons, or an (m, 3) or (m, 4) array of names
            Answers that name the new items.

        Returns
        -------
        DataFrame
            The coordinates of the new items, in the columns x1, x2 and so on.

        Examples
        --------
        >>> import poe
        >>> answers = poe.datasets.simulate_answers(range(8), 400, noise=0.5, random_state=0)
        >>> model = poe.OrdinalEmbedding(1, random_state=0).fit(answers)
        >>> model.place([(8, 7, 5), (6, 5, 8), (7, 8, 4)]).index.tolist()
        [8]
        """
        with self._on_its_threads():
            return coordinate_frame(
                *new_items.place(self, as_comparisons(X), non_negative=self._is_non_negative)
            )

    def to_frame(self) -> pd.DataFrame:
        """The coordinates as a table.

        Returns
        -------
        DataFrame
            One row for each item, with the columns x1, x2 and so on.

        Examples
        --------
        >>> import poe
        >>> model = poe.POE().fit([("cat", "dog", "car")])
        >>> model.to_frame().loc["cat"].index.tolist()
        ['x1', 'x2']
        """
        check_is_fitted(self)
        return coordinate_frame(self.items_, self.embedding_)

    def distances(self) -> pd.DataFrame:
        """The distance between every two items.

        Returns
        -------
        DataFrame
            Square, with the items as its index and its columns. It has NaN for two items that nothing links.

        Examples
        --------
        >>> import poe
        >>> table = poe.POE().fit([("cat", "dog", "car")]).distances()
        >>> bool(table.loc["cat", "dog"] < table.loc["cat", "car"])
        True
        """
        check_is_fitted(self)
        size, names = len(self.items_), pd.Index(self.items_, name="item")
        require_memory(
            16.0 * size**2,
            f"The distances among {size:,} items",
            "Use neighbors, or the coordinates.",
        )
        table = self._map.distances(slice(None))
        np.fill_diagonal(table, 0)
        return pd.DataFrame(table, names, names.rename(None), copy=False)

    def neighbors(self, item: Any, count: int = 10) -> pd.DataFrame:
        """The items that are nearest to a given item.

        To see how certain each neighbour is, use :meth:`Posterior.neighbors` or :meth:`Bootstrap.neighbors`.

        Parameters
        ----------
        item : name
            One of ``items_``.
        count : int
            The most neighbours to list.

        Returns
        -------
        DataFrame
            The columns are ``item`` and ``distance``, and the nearest item comes first. An item that no chain of
            answers links to this one is never listed.

        Examples
        --------
        >>> import poe
        >>> model = poe.POE().fit([("cat", "dog", "car")])
        >>> model.neighbors("cat")["item"].tolist()
        ['dog', 'car']
        """
        check_is_fitted(self)
        require_count("count", count)
        [place] = naming.locate(naming.as_array([item]), self.items_, "an item of this model")
        [distances] = self._map.distances([place])
        nearest = geometry.nearest(distances, place, count)
        return pd.DataFrame({"item": self.items_[nearest], "distance": distances[nearest]})

    def contradicted(self, X: Any, count: int = 10) -> pd.DataFrame:
        """The answers that the map contradicts most strongly.

        Parameters
        ----------
        X : Comparisons, or an (m, 3) or (m, 4) array of names
        count : int
            The most rows to list.

        Returns
        -------
        DataFrame
            The rows by name, with the worst first. In each, i and j were judged closer than k and l. The column
            ``excess`` is the map's distance from i to j minus its distance from k to l.

        Examples
        --------
        >>> import poe
        >>> model = poe.POE().fit([("cat", "dog", "car")])
        >>> worst = model.contradicted([("cat", "dog", "car"), ("cat", "car", "dog")])
        >>> worst[["i", "j", "k", "l"]].to_numpy().tolist()
        [['cat', 'car', 'cat', 'dog']]
        """
        require_count("count", count)
        return evaluation.contradicted(map_of(self), usable(self, as_comparisons(X)), count)

    def aligned_to(self, earlier: "Estimator | pd.DataFrame") -> Self:
        """A copy whose map is rotated and reflected to lie like an earlier one. Distances and predictions stay.

        Parameters
        ----------
        earlier : a fitted estimator, or coordinates by item
            It must share at least three items with this model. Its dimension may differ.

        Returns
        -------
        The same kind of estimator
            Its axes are the earlier map's, and so are no longer exactly principal axes.

        Examples
        --------
        >>> import poe
        >>> answers = poe.datasets.simulate_answers(np.arange(8.0), 400, noise=0.5, random_state=0)
        >>> model = poe.OrdinalEmbedding(1, random_state=0).fit(answers)
        >>> np.allclose(model.aligned_to(-model.to_frame()).embedding_, -model.embedding_)
        True
        """
        check_is_fitted(self)
        if self._has_fixed_axes:
            raise ValueError(
                "This model's axes have a meaning of their own, so they cannot be turned to another map's."
            )
        place, target = matched_coordinates(self.items_, earlier)
        turned = copy.copy(self)
        turned._turn(geometry.rotation_onto(self.embedding_[place], target))  # noqa: SLF001
        return turned

    def save(self, path: PathLike) -> None:
        """Write the fitted model to one file, which :func:`poe.load` opens.

        The answers are not saved. So if POE, MKPOE or OENN is to give probabilities after that, call
        :meth:`predict_proba` or :meth:`evaluate` first.

        Parameters
        ----------
        path : str or Path
            The file to write. If writing fails, an existing file stays as it was.

        Returns
        -------
        None

        Examples
        --------
        >>> from tempfile import TemporaryDirectory
        >>> import poe
        >>> model = poe.POE().fit([("cat", "dog", "car")])
        >>> with TemporaryDirectory() as folder:
        ...     model.save(f"{folder}/model.poe")
        ...     poe.load(f"{folder}/model.poe").items_.tolist()
        ['car', 'cat', 'dog']
        """
        check_is_fitted(self)
        archive.write(self, path)

    def _fit(self, answers: Comparisons) -> None:
        """Set ``embedding_``, ``items_`` and ``solve_report_``, and a calibration if the fit finds one."""
        raise NotImplementedError

    @property
    def _observer(self) -> SharedObserver:
        return SHARED

    @property
    def _calibration(self) -> Calibrations | None:
        return Calibrations.from_numbers(self._calibrations)

    @property
    def _map(self) -> Map:
        given = self.items_, self.embedding_, self._observer, self._calibration
        return Map(*given, variances=self._variances, groups=self._groups)

    def _recipe(self) -> Recipe:
        return Recipe(clone(self).set_params(n_components=self.n_components_))

    def _turn(self, rotation: np.ndarray) -> None:
        """It shares its arrays with another model, so they are replaced and not changed."""
        self.embedding_ = self.embedding_ @ rotation

    def _require_enough(self, answers: Comparisons) -> None:
        """Refuse answers whose fit would mislead a user, although a fold may make do with them."""

    def _warnings(self, answers: Comparisons) -> list[str]:
        return group_warnings(answers)

    def _fit_and_count(self, answers: Comparisons) -> None:
        self._check_shared_settings()
        require_answers(answers)
        self._calibrations = self._figures = self._variances = self._groups = self._device = None
        self._penalty = "trace"
        with self._on_its_threads():
            self._fit(answers)
            counts = appearances(answers)
        self._answers = answers if self._calibration is None else None
        place: Any = (
            slice(None) if answers.items is self.items_ else naming.find(self.items_, answers.items)
        )
        self._answer_counts = counts[place]
        if (
            not getattr(self, "kernels", None) and (groups := number_groups(answers)).any()
        ):  # Features link all items.
            self._groups = groups[place]
        # A method that cannot say how uncertain each place is keeps far more axes than the answers have to fix.
        dimension = min(self.n_components_, 2) if self._variances is None else self.n_components_
        self._is_thin = are_thin(self._answer_counts, dimension, self._variances)

    @property
    def _device_for_refits(self) -> str:
        return self._device or "cpu"

    def _on_its_threads(self) -> AbstractContextManager[None]:
        return using_threads(getattr(self, "n_jobs", None))

    def _keep_scores(self, scores: Scores | None) -> None:
        """Keep the figures of a held-out test, and its calibration if there is none yet. None means too few answers."""
        self._figures, self._answers = scores and tuple(scores.summary()), None  # type: ignore[assignment]
        if self._calibrations is None:
            self._calibrations = (scores.calibrations() if scores else UNCALIBRATED).numbers()

    def _warn(self, answers: Comparisons) -> None:
        for message in filter(None, [describe_copies(answers), *self._warnings(answers)]):
            warn(message)
        if self.solve_report_.status == "stopped":
            warn(f"{self.solve_report_} " + advice(self._when_stopped), ConvergenceWarning)

    def _check_shared_settings(self) -> None:
        """Those that mean the same in every estimator that has them. Each checks its others as it fits."""
        require_seed("random_state", getattr(self, "random_state", None))
        require_workers("n_jobs", getattr(self, "n_jobs", None))
        if (kernels := getattr(self, "kernels", None)) is not None and not (
            isinstance(kernels, dict) and not kernels
        ):
            require_kernels(kernels)


def _by_row(
    fitted: Map, answers: Comparisons, measure: Callable[..., np.ndarray], guess: float
) -> np.ndarray:
    """Rows that name an unknown item get the ``guess``. A fold of any real study has a few, but many are a mistake."""
    unknown = (
        np.zeros(0, dtype=bool)
        if answers.items is fitted.items
        else ~fitted.can_place(answers.items)
    )
    if (
        not unknown.any()
        or not 0 < (is_lost := unknown[answers.quadruplets].any(axis=1)).mean() < 0.5
    ):
        return measure(fitted, answers)
    names = answers.items[np.intersect1d(np.flatnonzero(unknown), answers.quadruplets[is_lost])]
    warn(
        f"The model can only guess at {counted(is_lost.sum(), 'row')}, as it has no place for {listing(names)}."
    )
    known = measure(fitted, answers[~is_lost])
    values = np.full((len(answers), *known.shape[1:]), guess)
    values[~is_lost] = known
    return values


def coordinate_frame(items: np.ndarray, points: np.ndarray) -> pd.DataFrame:
    """By item, in columns x1, x2..."""
    return pd.DataFrame(
        points, pd.Index(items, name="item"), [f"x{axis + 1}" for axis in range(points.shape[1])]
    )


def coordinates_of(model: Estimator | pd.DataFrame | np.ndarray) -> pd.DataFrame:
    """A model's coordinates, or those given. An array's items are 0, 1, 2..."""
    return model.to_frame() if isinstance(model, Estimator) else pd.DataFrame(model)


def matched_coordinates(
    items: np.ndarray, earlier: Estimator | pd.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """The places of the items that an earlier map has too, and their coordinates there."""
    frame = coordinates_of(earlier).dropna()
    place = naming.find(items, naming.distinct(frame.index))
    if (count := np.sum(place >= 0)) < 3:
        raise ValueError(
            f"Alignment needs at least 3 items in common with the earlier map, but there are {count}."
        )
    return np.flatnonzero(place >= 0), frame.to_numpy(float)[place[place >= 0]]
