"""How far each item could be from where the map puts it."""

import logging
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.utils.validation import check_is_fitted

from poe.answers import naming, splitting
from poe.answers.comparisons import Comparisons, as_comparisons
from poe.estimators.base import Estimator
from poe.saving import archive
from poe.solvers import geometry
from poe.support.checks import require_count, require_memory
from poe.support.files import PathLike
from poe.support.jobs import run_jobs

log = logging.getLogger(__name__)
_FEWEST_UNITS = 10  # Resampling fewer raters than this says more about chance than about the raters.


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap:
    """Refits on resampled answers, each aligned to the model. Get one from :func:`poe.bootstrap`.

    Attributes
    ----------
    model : the fitted estimator
    replicates : (replicates, n, dimension)
        In the order of ``model.items_``.
    by : {"rater", "trial", "row"}
        What was resampled.
    n_units : int
        How many of those there are.
    level : float
        The confidence level of the regions.
    """

    model: Estimator
    replicates: np.ndarray
    by: str
    n_units: int
    level: float

    saved_state: ClassVar = {
        "model": "model",
        "replicates": "replicates",
        "by": "by",
        "n_units": "n_units",
        "level": "level",
    }

    def intervals(self, axis: int = 0) -> pd.DataFrame:
        """By item, the ``low`` and ``high`` ends of its confidence interval on one axis."""
        centre, half = self.model.embedding_[:, axis], np.sqrt(self.shapes([axis])[:, 0, 0])
        return pd.DataFrame({"low": centre - half, "high": centre + half}, pd.Index(self.model.items_, name="item"))

    def ellipses(self, axes: tuple[int, int] = (0, 1)) -> pd.DataFrame:
        """By item, its region on two axes: ``x``, ``y``, ``width``, ``height`` and ``angle`` in degrees."""
        values, vectors = np.linalg.eigh(self.shapes(list(axes)))
        (height, width), (x, y) = 2 * np.sqrt(values.clip(0)).T, self.model.embedding_[:, list(axes)].T
        angle = np.degrees(np.arctan2(vectors[:, 1, 1], vectors[:, 0, 1])) % 180
        columns = {"x": x, "y": y, "width": width, "height": height, "angle": angle}
        return pd.DataFrame(columns, pd.Index(self.model.items_, name="item"))

    def contains(self, coordinates: pd.DataFrame) -> pd.Series:
        """By item, whether these coordinates, once aligned to the model, lie in its region in all dimensions."""
        centres = self.model.embedding_
        rows = naming.locate(self.model.items_, naming.distinct(coordinates.index), "among the coordinates")
        offsets = _aligned(coordinates.to_numpy(float)[rows], centres) - centres
        inverses = np.linalg.pinv(self.shapes(list(range(centres.shape[1]))))
        return pd.Series(
            np.einsum("ni,nij,nj->n", offsets, inverses, offsets) <= 1, pd.Index(self.model.items_, name="item")
        )

    def neighbors(self, item: Any, count: int = 10) -> pd.DataFrame:
        """The model's neighbours of an item. ``support`` is the share of replicates in which each is among as many."""
        frame = self.model.neighbors(item, count)
        [place], others = (
            naming.find(naming.as_array([item]), self.model.items_),
            naming.find(naming.as_array(frame["item"]), self.model.items_),
        )
        distances = np.linalg.norm(self.replicates - self.replicates[:, [place]], axis=2)
        limit = np.partition(distances, len(frame), axis=1)[:, [len(frame)]]
        return frame.assign(support=np.mean(distances[:, others] <= limit, axis=0))

    def save(self, path: PathLike) -> None:
        """Write the replicates and their model to one file, which :func:`poe.load` opens."""
        archive.write(self, path)

    def __repr__(self) -> str:
        return (
            f"<Bootstrap: {len(self.replicates):,} replicates of {self.n_units:,} {self.by}s, {self.level:.0%} regions>"
        )

    def shapes(self, axes: list[int], together: int | None = None) -> np.ndarray:
        """Internal. The S of each item's region x' inv(S) x <= 1, on these axes, or on ``together`` of them at once.

        It is the replicates' covariance times Hotelling's T-squared quantile, which widens the region when that
        covariance rests on few raters or few replicates.
        """
        if not all(0 <= axis < self.replicates.shape[2] for axis in axes):
            raise ValueError(f"The axes count from 0 to {self.replicates.shape[2] - 1}, but got {axes}.")
        spread = self.replicates[:, :, axes].astype(float)
        spread -= spread.mean(axis=0)
        covariance = (
            np.einsum("rni,rnj->nij", spread, spread) / (len(spread) - 1) * self.n_units / max(self.n_units - 1, 1)
        )
        together = together or len(axes)
        freedom = max(1 / (1 / (len(spread) - 1) + 1 / max(self.n_units - 1, 1)), together)
        spare = freedom - together + 1
        return covariance * together * freedom / spare * stats.f.ppf(self.level, together, spare)

    def outlines(self, axes: tuple[int, int], corners: int = 32) -> np.ndarray:
        """Internal. (n, corners, 2) points around each ellipse."""
        values, vectors = np.linalg.eigh(self.shapes(list(axes)))
        turn = np.linspace(0, 2 * np.pi, corners)
        circle = np.column_stack([np.cos(turn), np.sin(turn)])
        return self.model.embedding_[:, None, list(axes)] + np.einsum(
            "nij,nj,cj->nci", vectors, np.sqrt(values.clip(0)), circle
        )


def bootstrap(
    model: Estimator,
    answers: Any,
    n_replicates: int = 200,
    *,
    level: float = 0.9,
    n_jobs: int | None = None,
    random_state: Any = None,
) -> Bootstrap:
    """Refit a fitted model on resampled answers, to give each item a confidence region.

    Whole raters are resampled if there are at least ten, otherwise whole trials, otherwise single questions.
    A count of c is c questions. The dimension, ``alpha`` and ``beta`` stay as fitted.

    Parameters
    ----------
    model : a fitted estimator
    answers : the comparisons that it was fitted on
    n_jobs : int or None
        None uses every core. The result is the same for any number.

    Examples
    --------
    >>> import poe
    >>> answers = poe.datasets.simulate_answers(np.arange(8.0), 400, noise=0.5, n_raters=20, random_state=0)
    >>> bootstrap(poe.OrdinalEmbedding(1).fit(answers), answers, 30)
    <Bootstrap: 30 replicates of 20 raters, 90% regions>
    """
    check_is_fitted(model)
    require_count("n_replicates", n_replicates, least=2)
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, as in 0.9, not {level!r}.")
    require_memory(
        24.0 * n_replicates * model.embedding_.size, f"Keeping {n_replicates:,} replicates", "Ask for fewer."
    )
    answers = as_comparisons(answers)
    by, n_units = _what_to_resample(answers)
    seeds = np.random.default_rng(random_state).integers(2**31, size=n_replicates)
    jobs = [(model, answers, by, seeds[start : start + 5], start, n_replicates) for start in range(0, n_replicates, 5)]
    return Bootstrap(model, np.concatenate(run_jobs(_replicates, jobs, n_jobs)), by, n_units, level)


def _what_to_resample(answers: Comparisons) -> tuple[str, int]:
    questions = answers.questions
    if questions.raters is not None and (n_raters := len(pd.unique(questions.raters))) >= _FEWEST_UNITS:
        return "rater", n_raters
    if answers.trials is not None or answers.has_ratings:
        n_trials = questions.n_acts if questions.acts is None else int(questions.acts.max()) + 1
        if n_trials >= _FEWEST_UNITS:
            return "trial", n_trials
    return "row", questions.n_asked


def _replicates(
    model: Estimator, answers: Comparisons, by: str, seeds: np.ndarray, done: int, total: int
) -> np.ndarray:
    log.info("Bootstrap: replicate %d of %d", done + 1, total)
    found = []
    for seed in seeds.tolist():
        counts = splitting.resample(answers.questions, by, np.random.default_rng(seed))
        found.append(_aligned(model.refit(answers.with_counts(counts), seed), model.embedding_))
    return np.array(found, dtype=np.float32)


def _aligned(points: np.ndarray, target: np.ndarray) -> np.ndarray:
    return geometry.procrustes(points, target)[0][:, : target.shape[1]]
