"""Answers that a simulated observer gives about known points."""

import itertools
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from poe.answers import naming
from poe.answers.comparisons import Comparisons
from poe.compute.geometry import squared_distances
from poe.support.checks import require_choice, require_count, require_positive
from poe.support.files import PathLike, staged


@dataclass(frozen=True, eq=False)
class Sample:
    """A simulated study.

    Attributes
    ----------
    answers : Comparisons
    truth : DataFrame
        The planted coordinates, by item.
    features : dict
        By name, features that :class:`poe.Kernel` accepts.
    images : dict
        By item, a thumbnail.

    Examples
    --------
    >>> import poe
    >>> sample = poe.datasets.simulate_objects()
    >>> sample.truth.columns.tolist(), len(sample.images)
    (['sharpness', 'lightness'], 55)
    """

    answers: Comparisons
    truth: pd.DataFrame
    features: dict[str, Any] = field(default_factory=dict)
    images: dict[str, Image.Image] = field(default_factory=dict)

    def write(self, folder: PathLike) -> None:
        """Write ``answers.csv``, ``truth.csv``, a table for each kind of feature, and any pictures in ``images/``.

        Parameters
        ----------
        folder : str or Path

        Returns
        -------
        None

        Examples
        --------
        >>> from tempfile import TemporaryDirectory
        >>> import poe
        >>> with TemporaryDirectory() as folder:
        ...     poe.datasets.simulate_objects().write(folder)
        ...     poe.read_comparisons(f"{folder}/answers.csv")
        <Comparisons: 13,049 rows on 55 items>
        """
        from poe.io.tables.cells import (
            write_csv,  # The readers' libraries are slow to import, and simulating needs none.
        )

        rows = self.answers.to_frame().rename(
            columns={"i": "anchor", "j": "closer", "l": "farther"}
        )
        with staged(folder) as stage:
            write_csv(rows.drop(columns=["k", "weight", "margin"]), stage / "answers.csv")
            write_csv(self.truth.round(4).reset_index(), stage / "truth.csv")
            for name, values in self.features.items():
                if isinstance(values, pd.DataFrame):
                    values = (
                        values.rename_axis(columns="feature")
                        .stack()
                        .rename("count")
                        .loc[lambda count: count > 0]
                    )
                write_csv(values.reset_index(), stage / f"{name}.csv")
            for item, image in self.images.items():
                (stage / "images").mkdir(exist_ok=True)
                image.save(stage / "images" / f"{item}.png")


def simulate_answers(
    points: Any,
    n_answers: int,
    *,
    noise: float = 0.0,
    n_raters: int | None = None,
    random_state: Any = None,
    rater_stretch: float = 0.0,
    rater_shift: float = 0.0,
) -> Comparisons:
    """Simulate answers to random triplets about some points.

    Parameters
    ----------
    points : (n, d) array, or DataFrame by item
    n_answers : int
        How many triplets to draw.
    noise : float
        The odds of the right answer are exp(difference between the two distances / noise).
    n_raters : int, optional
        Share the answers among this many raters. They are alike unless one of the next two is given.
    random_state : int or None
    rater_stretch : float
        Each rater stretches each axis by a factor whose log has this standard deviation.
    rater_shift : float
        Each rater sees each item moved by this standard deviation on every axis.

    Returns
    -------
    Comparisons

    Examples
    --------
    >>> simulate_answers(np.arange(10.0)[:, None], 500, random_state=0)
    <Comparisons: 500 rows on 10 items>
    """
    require_count("n_answers", n_answers)
    require_count("n_raters", n_raters, None)
    require_positive("noise", noise, zero=True)
    require_positive("rater_stretch", rater_stretch, zero=True)
    require_positive("rater_shift", rater_shift, zero=True)
    if (raters_differ := bool(rater_stretch or rater_shift)) and n_raters is None:
        raise ValueError("Raters can differ only if there are some. Give n_raters too.")
    items = (
        naming.distinct(points.index)
        if isinstance(points, pd.DataFrame)
        else np.arange(len(points))
    )
    require_count("The number of points", len(items), least=3)
    points = np.asarray(points, dtype=float).reshape(len(items), -1)
    rng = np.random.default_rng(random_state)
    if raters_differ:
        points = np.vstack(raters_views(points, n_raters or 1, rater_stretch, rater_shift, rng))
    quadruplets = np.empty((n_answers, 4), dtype=np.int32)
    for start in range(0, n_answers, 1_000_000):
        rows = quadruplets[start : start + 1_000_000]
        anchor, first, second = (
            rng.integers(len(items) - taken, size=len(rows)) for taken in range(3)
        )
        second += second >= first
        rows[:, 0] = rows[:, 2] = anchor
        rows[:, 1], rows[:, 3] = (
            (anchor + 1 + first) % len(items),
            (anchor + 1 + second) % len(items),
        )
        rater = (start + np.arange(len(rows))) * (n_raters or 1) // n_answers
        own_rows = rows + len(items) * rater[:, None] if raters_differ else rows
        near, far = (
            np.sqrt(squared_distances(points, pairs))
            for pairs in (own_rows[:, :2], own_rows[:, 2:])
        )
        reverse = far - near + noise * rng.logistic(size=len(rows)) < 0
        rows[reverse] = rows[reverse][:, [2, 3, 0, 1]]
    ones = np.broadcast_to(1.0, n_answers)
    answers = Comparisons(items, quadruplets, ones, ones)
    if n_raters is None:
        return answers
    raters = np.array(
        [f"r{number + 1:0{len(str(n_raters))}}" for number in range(n_raters)], dtype=object
    )
    return replace(answers, raters=raters[np.arange(n_answers) * n_raters // n_answers])


def simulate_scaling(
    scale: Any, *, kind: str = "triads", n_repeats: int = 1, random_state: Any = None
) -> Comparisons:
    """Answer every question of MLDS's design, as the observer of :class:`poe.DifferenceScale` would.

    Parameters
    ----------
    scale : (n,)
        The perceived value of levels 1 to n, in units of the noise.
    kind : {"triads", "quadruples"}
    n_repeats : int
        How many times each question is asked.
    random_state : int or None

    Returns
    -------
    Comparisons
        Its items are the levels 1 to n.

    Examples
    --------
    >>> simulate_scaling([0, 1, 3, 4, 4.5], n_repeats=3)
    <Comparisons: 30 rows on 5 items>
    """
    require_choice("kind", kind, ("triads", "quadruples"))
    require_count("n_repeats", n_repeats)
    scale, columns = (
        np.asarray(scale, dtype=float),
        [0, 1, 1, 2] if kind == "triads" else [0, 1, 2, 3],
    )
    require_count("The number of levels", len(scale), least=columns[-1] + 1)
    rows = np.tile(
        list(itertools.combinations(range(len(scale)), columns[-1] + 1)), (n_repeats, 1)
    )[:, columns]
    holds = (
        scale[rows] @ [1, -1, -1, 1]
        + np.random.default_rng(random_state).standard_normal(len(rows))
        > 0
    )
    return Comparisons.from_quadruplets(np.where(holds[:, None], rows, rows[:, [2, 3, 0, 1]]) + 1)


def raters_views(
    points: np.ndarray, n_raters: int, stretch: float, shift: float, rng: np.random.Generator
) -> list[np.ndarray]:
    """The points as each rater sees them."""
    return [
        (points + shift * rng.standard_normal(points.shape))
        * np.exp(stretch * rng.standard_normal(points.shape[1]))
        for _ in range(n_raters)
    ]
