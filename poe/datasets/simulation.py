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

_CHUNK = 1_000_000  # Answers that are drawn at a time, which limits the memory.
_REVERSED = [2, 3, 0, 1]  # The columns of a row that says the opposite.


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
        """Write ``answers.csv``, ``truth.csv``, a table for each view, and any ``images/``.

        Parameters
        ----------
        folder : str or Path

        Examples
        --------
        >>> from tempfile import TemporaryDirectory
        >>> import poe
        >>> with TemporaryDirectory() as folder:
        ...     poe.datasets.simulate_objects().write(folder)
        ...     poe.read_comparisons(f"{folder}/answers.csv")
        <Comparisons: 13,049 rows on 55 items>
        """
        # The readers' libraries are slow to import, and simulating needs none.
        from poe.io.tables.cells import write_csv

        rows = self.answers.to_frame().drop(columns=["k", "weight", "margin"])
        triplets = rows.rename(columns={"i": "anchor", "j": "closer", "l": "farther"})
        with staged(folder) as stage:
            write_csv(triplets, stage / "answers.csv")
            write_csv(self.truth.round(4).reset_index(), stage / "truth.csv")
            for name, view in self.features.items():
                write_csv(_as_long_table(view), stage / f"{name}.csv")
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
        Share the answers among this many raters. They are alike unless a stretch or a shift is
        given.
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
    raters_differ = bool(rater_stretch or rater_shift)
    if raters_differ and n_raters is None:
        raise ValueError("Raters can differ only if there are some. Give n_raters too.")
    if isinstance(points, pd.DataFrame):
        items = naming.distinct(points.index)
    else:
        items = np.arange(len(points))
    require_count("The number of points", len(items), least=3)
    points = np.asarray(points, dtype=float).reshape(len(items), -1)

    rng = np.random.default_rng(random_state)
    n_shares = n_raters or 1  # Each rater gives an equal share of the answers, in one run.
    if raters_differ:
        points = np.vstack(raters_views(points, n_shares, rater_stretch, rater_shift, rng))
    quadruplets = np.empty((n_answers, 4), dtype=np.int32)
    for start in range(0, n_answers, _CHUNK):
        rows = quadruplets[start : start + _CHUNK]
        _draw_triplets(rows, len(items), rng)
        seen = rows
        if raters_differ:  # Each rater's points follow those of the one before.
            rater = (start + np.arange(len(rows))) * n_shares // n_answers
            seen = rows + len(items) * rater[:, None]
        near = np.sqrt(squared_distances(points, seen[:, :2]))
        far = np.sqrt(squared_distances(points, seen[:, 2:]))
        is_denied = far - near + noise * rng.logistic(size=len(rows)) < 0
        rows[is_denied] = rows[is_denied][:, _REVERSED]

    ones = np.broadcast_to(1.0, n_answers)
    answers = Comparisons(items, quadruplets, ones, ones)
    if n_raters is None:
        return answers
    n_digits = len(str(n_raters))
    names = np.array([f"r{number + 1:0{n_digits}}" for number in range(n_raters)], dtype=object)
    return replace(answers, raters=names[np.arange(n_answers) * n_raters // n_answers])


def simulate_scaling(
    scale: Any, *, kind: str = "triads", n_repeats: int = 1, random_state: Any = None
) -> Comparisons:
    """Answer every question of MLDS's design, as :class:`poe.DifferenceScale` assumes people do.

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
    scale = np.asarray(scale, dtype=float)
    n_shown = 3 if kind == "triads" else 4
    require_count("The number of levels", len(scale), least=n_shown)

    questions = np.tile(list(itertools.combinations(range(len(scale)), n_shown)), (n_repeats, 1))
    # A triad's middle level is in both of its pairs.
    rows = questions[:, [0, 1, 1, 2]] if kind == "triads" else questions
    second_minus_first = scale[rows] @ [1, -1, -1, 1]
    noise = np.random.default_rng(random_state).standard_normal(len(rows))
    holds = second_minus_first + noise > 0
    answered = np.where(holds[:, None], rows, rows[:, _REVERSED])
    return Comparisons.from_quadruplets(answered + 1)


def raters_views(
    points: np.ndarray, n_raters: int, stretch: float, shift: float, rng: np.random.Generator
) -> list[np.ndarray]:
    """The points as each rater sees them."""
    seen = []
    for _ in range(n_raters):
        shifted = points + shift * rng.standard_normal(points.shape)
        stretches = np.exp(stretch * rng.standard_normal(points.shape[1]))
        seen.append(shifted * stretches)
    return seen


def _draw_triplets(rows: np.ndarray, n_items: int, rng: np.random.Generator) -> None:
    """Fill each row with (anchor, first, anchor, second), for three different items."""
    anchor = rng.integers(n_items, size=len(rows))
    # The other two are counted onwards from the anchor, and the second skips the first.
    first = rng.integers(n_items - 1, size=len(rows))
    second = rng.integers(n_items - 2, size=len(rows))
    second += second >= first
    rows[:, 0] = anchor
    rows[:, 1] = (anchor + 1 + first) % n_items
    rows[:, 2] = anchor
    rows[:, 3] = (anchor + 1 + second) % n_items


def _as_long_table(view: pd.DataFrame | pd.Series) -> pd.DataFrame:
    """Item and text, or else item, feature and count for the counts above 0."""
    if not isinstance(view, pd.DataFrame):
        return view.reset_index()
    counts = view.rename_axis(columns="feature").stack().rename("count")
    return counts[counts > 0].reset_index()
