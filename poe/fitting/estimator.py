"""What every estimator shares. An estimator is its settings and, once it is fitted, one Fit."""

import copy
import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Generic, Self, TypeVar, overload

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from poe.answers import naming
from poe.answers.comparisons import Comparisons, as_comparisons
from poe.answers.series import find_series
from poe.compute import geometry
from poe.compute.solve_report import SolveReport
from poe.compute.workers import using_threads
from poe.fitting import evaluation, new_items
from poe.fitting.calibration import UNCALIBRATED
from poe.fitting.evaluation import Evaluation, require_answers
from poe.fitting.fit import Fit
from poe.fitting.map import Map
from poe.fitting.notices import NotCalibrated
from poe.fitting.placing.missing import UsableRows
from poe.fitting.placing.views import Views, require_kernels
from poe.fitting.saving import archive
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
from poe.support.notice import Notice
from poe_graphs import ConstraintGraph
from poe_kernels import Kernel

log = logging.getLogger(__name__)

FitT = TypeVar("FitT", bound=Fit)

_NOT_FOR_USERS = {
    *("fit_", "find_fit", "with_fit", "usable", "on_unusable_rows"),
    *("method_name", "has_posterior", "fits_alone", "kernels", "missing", "n_jobs", "device"),
}


class Estimator(BaseEstimator, Generic[FitT]):
    """The interface of every estimator.

    Attributes
    ----------
    embedding_ : (n, dimension)
        One row for each of ``items_``, principal axes first, with signs fixed.
    items_ : (n,) names
    n_components_ : int
    solve_report_ : SolveReport
    """

    fit_: FitT

    # Settings that mean the same in every estimator. One that lacks a setting has this value.
    kernels: Mapping[str, Kernel] | None = None
    missing: str = "error"
    random_state: Any = None
    n_jobs: int | None = None
    device: str = "cpu"

    # Whether one fit takes every core or a whole GPU, so that two at once are slower.
    fits_alone: ClassVar[bool] = False

    # What a method supplies.

    @property
    def method_name(self) -> str:
        """Its row in the table of methods."""
        raise NotImplementedError

    @property
    def has_posterior(self) -> bool:
        """Whether the map that it fits is the mode of a posterior."""
        return False

    def _fit(self, answers: Comparisons) -> FitT:
        """It is called on the unfitted copy that becomes the Fit's ``settings``."""
        raise NotImplementedError

    def _require_enough(self, answers: Comparisons) -> None:
        """Refuse answers whose fit would mislead a user, although a fold may make do with them."""

    # What users call.

    @property
    def embedding_(self) -> np.ndarray:
        return fit_of(self).points

    @property
    def items_(self) -> np.ndarray:
        return fit_of(self).items

    @property
    def n_components_(self) -> int:
        return fit_of(self).dimension

    @property
    def solve_report_(self) -> SolveReport:
        return fit_of(self).report

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the map to some answers, and return the estimator.

        Parameters
        ----------
        X : Comparisons, ConstraintGraph, or an (m, 3) or (m, 4) array of names
            A row of three names is (anchor, closer, farther). In a row of four, the first pair is
            the closer one. A graph has no trials or raters, so settings are chosen on held-out
            edges.
        y : (m,), optional
            The responses, for an array whose rows are not in order. True or 1 keeps a row as
            written, False or -1 reverses it, and 0 is a tie.
        sample_weight : (m,), optional
            It multiplies each row's weight. Whole numbers are counts of answers, and any others are
            importances.

        Examples
        --------
        >>> import poe
        >>> model = poe.POE().fit([("cat", "dog", "car")])
        >>> model.items_.tolist(), model.embedding_.shape
        (['car', 'cat', 'dog'], (3, 2))
        """
        if y is not None and isinstance(X, Comparisons | ConstraintGraph):
            raise ValueError(
                f"There is no y for {type(X).__name__}, as the answers are in it. "
                "Give y with an array of names."
            )
        self._check_shared_settings()
        with using_threads(self.n_jobs):
            answers = as_comparisons(X, y, sample_weight)
        self._require_enough(answers)
        fit = self.find_fit(answers)
        with using_threads(self.n_jobs):
            fit = fit.with_notices(answers)
        had_signs = y is not None and bool(np.any(np.asarray(y) == -1))
        self.fit_ = replace(fit, had_signs=had_signs)

        for notice in fit.notices:
            notice.warn()
        if log.isEnabledFor(logging.INFO) and fit.map.observer.is_plain and find_series(answers):
            log.info("These questions follow MLDS's design, which difference scaling is made for")
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit the map, and return ``embedding_``. It has a row for each item, not for each answer.

        Parameters
        ----------
        X, y, sample_weight
            As for :meth:`fit`.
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
            The squared distance of the second pair minus that of the first. It is positive where
            the row holds. A difference scale uses signed differences in place of squared distances.

        Examples
        --------
        >>> import poe
        >>> model = poe.POE().fit([("cat", "dog", "car")])
        >>> model.decision_function([("cat", "dog", "car"), ("cat", "car", "dog")]).round(3)
        array([ 1., -1.])
        """
        fitted = fit_of(self).map
        rows = as_comparisons(X, row_for_row=True)
        return _by_row(fitted, rows, Map.separations, guess=0.0)

    def predict(self, X: Any) -> np.ndarray:
        """For each row, whether the map puts its first pair closer than its second.

        Parameters
        ----------
        X : Comparisons, or an (m, 3) or (m, 4) array of names
        """
        if fit_of(self).had_signs:
            warn(
                "predict gives True and False, but the fit's y held -1, which scikit-learn's "
                "accuracy never matches. Use the model's own score (scoring=None), or give y as "
                "True and False."
            )
        return self.decision_function(X) > 0

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each answer to each row.

        The probabilities are calibrated on held-out answers. POE, MKPOE and OENN do that when it is
        first needed, which takes up to five more fits. OrdinalEmbedding also averages over the
        places where the items could be, so rows about new or seldom-asked items are nearer a half.
        DifferenceScale uses its own probit model.

        Parameters
        ----------
        X : Comparisons, or an (m, 3) or (m, 4) array of names

        Returns
        -------
        (m, 2) array
            Column 0 is the probability that the row is answered the other way, and column 1 that it
            holds as written.

        Examples
        --------
        >>> import poe
        >>> answers = poe.datasets.simulate_answers(range(8), 400, noise=0.5, random_state=0)
        >>> model = poe.OrdinalEmbedding(1, random_state=0).fit(answers)
        >>> (model.predict_proba([(0, 1, 7)]) > 0.9).tolist()
        [[False, True]]
        """
        fit = calibrated_fit_of(self)
        if fit.calibration == UNCALIBRATED:
            NotCalibrated().warn()
        rows = as_comparisons(X, row_for_row=True)
        return _by_row(fit.map, rows, Map.probabilities, guess=0.5)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy by row.

        An odd-one-out, a grid or a ranking gives several rows. :meth:`evaluate` scores those as
        whole questions.

        Parameters
        ----------
        X, y, sample_weight
            As for :meth:`fit`.

        Returns
        -------
        float
            The weighted share of rows that hold. A row whose two distances are equal counts as half
            right. So does one that names an unknown item, with a warning. If half the rows or more
            do, that is an error.
        """
        answers = self._usable_with_warning(as_comparisons(X, y, sample_weight))
        require_answers(answers)
        separations = _by_row(fit_of(self).map, answers, Map.separations, guess=0.0)
        return float(np.average(geometry.correct(separations), weights=answers.weights))

    def evaluate(self, X: Any, y: Any = None) -> Evaluation:
        """Accuracy on whole questions beside its chance level, the row accuracy and the log loss.

        The log loss needs a calibration: see :meth:`predict_proba`.

        Parameters
        ----------
        X, y
            As for :meth:`fit`. Use answers that the model was not fitted on.

        Examples
        --------
        >>> import poe
        >>> model = poe.POE().fit([("cat", "dog", "car"), ("dog", "cat", "car")])
        >>> result = model.evaluate(poe.Comparisons.from_odd_one_out([("cat", "dog", "car")] * 4))
        >>> result.accuracy, round(result.chance, 3), result.n_questions
        (1.0, 0.333, 4)
        """
        answers = self._usable_with_warning(as_comparisons(X, y))
        return evaluation.evaluate(calibrated_fit_of(self).map, answers)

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
        with using_threads(self.n_jobs):
            answers = as_comparisons(X)
            return new_items.place(calibrated_fit_of(self), answers)

    def to_frame(self) -> pd.DataFrame:
        """The coordinates, with a row for each item and the columns x1, x2 and so on."""
        return fit_of(self).to_frame()

    def distances(self) -> pd.DataFrame:
        """The distance between every two items, or NaN for two that nothing links."""
        fit = fit_of(self)
        n_items = len(fit.items)
        job = f"The distances among {n_items:,} items"
        require_memory(16.0 * n_items**2, job, "Use neighbors, or the coordinates.")
        table = fit.map.distances(slice(None))
        np.fill_diagonal(table, 0)
        names = pd.Index(fit.items, name="item")
        return pd.DataFrame(table, index=names, columns=names.rename(None), copy=False)

    def neighbors(self, item: Any, count: int = 10) -> pd.DataFrame:
        """The items that are nearest to a given item.

        To see how certain each neighbour is, use :meth:`Posterior.neighbors` or
        :meth:`Bootstrap.neighbors`.

        Parameters
        ----------
        item : name
            One of ``items_``.
        count : int
            The most neighbours to list.

        Returns
        -------
        DataFrame
            The columns are ``item`` and ``distance``, and the nearest item comes first. An item
            that no chain of answers links to this one is never listed.
        """
        fit = fit_of(self)
        require_count("count", count)
        [position] = naming.locate(naming.as_array([item]), fit.items, "an item of this model")
        [distances] = fit.map.distances([position])
        nearest = geometry.nearest(distances, position, count)
        return pd.DataFrame({"item": fit.items[nearest], "distance": distances[nearest]})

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
            The rows by name, with the worst first. In each, i and j were judged closer than k and
            l. The column ``excess`` is the map's distance from i to j minus that from k to l.

        Examples
        --------
        >>> import poe
        >>> model = poe.POE().fit([("cat", "dog", "car")])
        >>> worst = model.contradicted([("cat", "dog", "car"), ("cat", "car", "dog")])
        >>> worst[["i", "j", "k", "l"]].to_numpy().tolist()
        [['cat', 'car', 'cat', 'dog']]
        """
        require_count("count", count)
        return evaluation.contradicted(fit_of(self).map, self.usable(as_comparisons(X)), count)

    def aligned_to(self, earlier: "Estimator | pd.DataFrame") -> Self:
        """A copy whose map is rotated and reflected to lie like an earlier one.

        Distances and predictions stay as they are. The axes are the earlier map's, and so are no
        longer exactly principal axes.

        Parameters
        ----------
        earlier : a fitted estimator, or coordinates by item
            It must share at least three items with this model. Its dimension may differ.

        Examples
        --------
        >>> import poe
        >>> answers = poe.datasets.simulate_answers(np.arange(8.0), 400, noise=0.5, random_state=0)
        >>> model = poe.OrdinalEmbedding(1, random_state=0).fit(answers)
        >>> np.allclose(model.aligned_to(-model.to_frame()).embedding_, -model.embedding_)
        True
        """
        fit = fit_of(self)
        if fit.has_fixed_axes:
            raise ValueError(
                "This model's axes have a meaning of their own, so they cannot be turned to "
                "another map's."
            )
        positions, target = matched_coordinates(fit.items, earlier)
        rotation = geometry.rotation_onto(fit.points[positions], target)
        return self.with_fit(fit.turned(rotation))

    def save(self, path: PathLike) -> None:
        """Write the fitted model to one file, which :func:`poe.load` opens.

        The answers are not saved. So if POE, MKPOE or OENN is to give probabilities after that,
        call :meth:`predict_proba` or :meth:`evaluate` first.

        Parameters
        ----------
        path : str or Path
            The file to write. If writing fails, an existing file stays as it was.
        """
        check_is_fitted(self)
        archive.write(self, path)

    # What the rest of the package calls. None of these changes the estimator.

    def find_fit(self, answers: Comparisons) -> FitT:
        """A fit without notices or warnings, as for a fold."""
        self._check_shared_settings()
        require_answers(answers)
        settings = copy.copy(self)
        if "fit_" in vars(settings):
            del settings.fit_
        with using_threads(self.n_jobs):
            fit = settings._fit(answers).with_coverage(answers)  # noqa: SLF001
        return replace(fit, waiting_answers=answers) if fit.calibration is None else fit

    def with_fit(self, fit: FitT) -> Self:
        """A fitted copy."""
        model = copy.copy(self)
        model.fit_ = fit
        return model

    def usable(self, answers: Comparisons) -> Comparisons:
        """The rows that it does not leave out. Only ``missing="drop"`` leaves out any."""
        rows = self._usable_rows(answers)
        return rows.kept() if rows else answers

    def on_unusable_rows(self, answers: Comparisons) -> list[Notice]:
        rows = self._usable_rows(answers)
        return rows.notices if rows else []

    def __dir__(self) -> list[str]:
        """Completion offers users their own names, and not those for the rest of the package."""
        hidden = _NOT_FOR_USERS - set(self._get_param_names())
        return [name for name in super().__dir__() if name not in hidden]

    def _usable_with_warning(self, answers: Comparisons) -> Comparisons:
        rows = self._usable_rows(answers)
        if rows is None:
            return answers
        rows.warn()
        return rows.kept()

    def _usable_rows(self, answers: Comparisons) -> UsableRows | None:
        if self.missing != "drop" or not self.kernels:
            return None
        return UsableRows.of(answers, Views(self.kernels).has_all(answers.items))

    def _check_shared_settings(self) -> None:
        """Each estimator checks its other settings as it fits."""
        require_seed("random_state", self.random_state)
        require_workers("n_jobs", self.n_jobs)
        is_empty = isinstance(self.kernels, dict) and not self.kernels
        if self.kernels is not None and not is_empty:
            require_kernels(self.kernels)


@overload
def fit_of(model: Estimator[FitT]) -> FitT: ...
@overload
def fit_of(model: FitT) -> FitT: ...
def fit_of(model: Estimator | Fit) -> Fit:
    """A model's fit, or scikit-learn's NotFittedError. Inside the package, a Fit may stand in."""
    if isinstance(model, Fit):
        return model
    if "fit_" not in vars(model):
        check_is_fitted(model)
    return model.fit_


@overload
def calibrated_fit_of(model: Estimator[FitT]) -> FitT: ...
@overload
def calibrated_fit_of(model: FitT) -> FitT: ...
def calibrated_fit_of(model: Estimator | Fit) -> Fit:
    """The model keeps a calibration that was put off. Nothing else changes it after ``fit``."""
    if isinstance(model, Fit):
        return model.calibrated()
    model.fit_ = fit_of(model).calibrated()
    return model.fit_


def fit_if_any(model: Estimator | Fit) -> Fit | None:
    """For a function that takes a fitted model or an unfitted one."""
    return model if isinstance(model, Fit) else vars(model).get("fit_")


def model_of(fit: Fit) -> Estimator:
    """The fitted estimator that users get."""
    return fit.settings.with_fit(fit)


def coordinates_of(model: Estimator | Fit | pd.DataFrame | np.ndarray) -> pd.DataFrame:
    """A model's coordinates, or those given. An array's items are 0, 1, 2..."""
    return model.to_frame() if isinstance(model, Estimator | Fit) else pd.DataFrame(model)


def matched_coordinates(
    items: np.ndarray, earlier: Estimator | pd.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the items that an earlier map has too, and their coordinates there."""
    frame = coordinates_of(earlier).dropna()
    in_earlier = naming.find(items, naming.distinct(frame.index))
    shared = np.flatnonzero(in_earlier >= 0)
    if len(shared) < 3:
        raise ValueError(
            "Alignment needs at least 3 items in common with the earlier map, "
            f"but there are {len(shared)}."
        )
    return shared, frame.to_numpy(float)[in_earlier[shared]]


def _by_row(
    fitted: Map,
    answers: Comparisons,
    measure: Callable[[Map, Comparisons], np.ndarray],
    guess: float,
) -> np.ndarray:
    """Rows that name an unknown item get the ``guess``.

    A fold of any real study has a few of those. Many are a mistake, which ``measure`` refuses.
    """
    if answers.items is fitted.items:
        return measure(fitted, answers)
    is_unknown = ~fitted.can_place(answers.items)
    if not is_unknown.any():
        return measure(fitted, answers)
    is_guessed = is_unknown[answers.quadruplets].any(axis=1)
    if not 0 < is_guessed.mean() < 0.5:
        return measure(fitted, answers)

    unknown = np.intersect1d(np.flatnonzero(is_unknown), answers.quadruplets[is_guessed])
    warn(
        f"The model can only guess at {counted(is_guessed.sum(), 'row')}, as it has no place for "
        f"{listing(answers.items[unknown])}."
    )
    measured = measure(fitted, answers[~is_guessed])
    values = np.full((len(answers), *measured.shape[1:]), guess)
    values[~is_guessed] = measured
    return values
