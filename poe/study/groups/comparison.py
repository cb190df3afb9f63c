"""Do groups of raters see the items differently?"""

import itertools
import logging
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from poe.answers import naming
from poe.answers.comparisons import Comparisons, as_comparisons
from poe.answers.coverage import require_raters
from poe.compute.workers import one_blas_thread
from poe.direct.estimator import OrdinalEmbedding
from poe.direct.fit import DirectFit
from poe.fitting.estimator import Estimator, fit_of, model_of
from poe.fitting.fit import Fit
from poe.fitting.map import coordinate_frame
from poe.fitting.notices import on_structure
from poe.fitting.saving import archive
from poe.study.groups.maps import map_groups, on_axes_of
from poe.study.groups.notices import TooFewRaters, Ungrouped, on_outcome
from poe.study.groups.permutation import PermutationOutcome, Pulls, least_p_value
from poe.support.advice import advice
from poe.support.checks import counted, listing, require_count, require_memory
from poe.support.files import PathLike

log = logging.getLogger(__name__)

_MOST_GROUPS_LISTED = 8


@dataclass(frozen=True, eq=False, repr=False)
class GroupComparison:
    """The result of :func:`poe.compare_groups`. Printing it gives the findings in words.

    Attributes
    ----------
    p_value : float
        The chance of so large a difference if the raters had been put in the groups at random.
    distance : float
        How large it is: the Procrustes distance between the groups' maps, or its mean over the
        pairs of groups.
    chance_distance : float
        The same for random groups of these sizes, which differ by noise and because raters do.
        Report both.
    items : DataFrame
        By item, the surest first: ``shift``, its largest distance between two groups' maps, in
        units of the map's radius; a ``p_value`` that allows for testing every item; and whether it
        ``moves``, at ``level``.
    models : dict
        By group, an OrdinalEmbedding that was fitted to its answers alone.
    maps : dict
        By group, that model's coordinates, aligned to the map of all the raters. Items that it
        never met are NaN.
    sizes : dict
        By group, the number of raters.
    level : float
    n_permutations : int

    Examples
    --------
    >>> import poe
    >>> answers = poe.datasets.simulate_answers(range(6), 400, noise=1, n_raters=8, random_state=0)
    >>> groups = {f"r{number}": "young" if number <= 4 else "old" for number in range(1, 9)}
    >>> model = poe.OrdinalEmbedding(1, alpha=0.1, n_init=1)
    >>> result = poe.compare_groups(answers, groups, model=model, n_permutations=99, random_state=0)
    >>> result.sizes, result.items.columns.tolist()
    ({'young': 4, 'old': 4}, ['shift', 'p_value', 'moves'])
    """

    p_value: float
    distance: float
    chance_distance: float
    models: dict[Any, Estimator]
    sizes: dict[Any, int]
    level: float
    n_permutations: int
    _names: np.ndarray
    _points: np.ndarray  # (groups, items, dimension)
    _item_p_values: np.ndarray

    @property
    def maps(self) -> dict[Any, pd.DataFrame]:
        return {
            group: coordinate_frame(self._names, points)
            for group, points in zip(self.models, self._points)
        }

    @property
    def items(self) -> pd.DataFrame:
        pairs_of_maps = itertools.combinations(self._points, 2)
        gaps = [np.linalg.norm(one - other, axis=1) for one, other in pairs_of_maps]
        radius = np.sqrt(np.nanvar(self._points, axis=1).sum(axis=1).mean()) or 1.0
        columns = {
            "shift": np.fmax.reduce(gaps) / radius,
            "p_value": self._item_p_values,
            "moves": self._item_p_values <= self.level,
        }
        table = pd.DataFrame(columns, pd.Index(self._names, name="item"))
        return table.sort_values(["p_value", "shift"], ascending=[True, False], kind="stable")

    def to_dict(self) -> dict[str, Any]:
        """The figures as plain lists and dictionaries, ready for JSON.

        Returns
        -------
        dict
            It has ``p_value``, ``distance``, ``chance_distance``, ``level``, ``n_permutations``,
            ``sizes`` and ``items``.
        """
        return {
            "p_value": self.p_value,
            "distance": self.distance,
            "chance_distance": self.chance_distance,
            "level": self.level,
            "n_permutations": self.n_permutations,
            "sizes": {str(group): size for group, size in self.sizes.items()},
            "items": self.items.reset_index().to_dict("records"),
        }

    def save(self, path: PathLike) -> None:
        """Write the comparison and its models to one file, which :func:`poe.load` opens.

        Parameters
        ----------
        path : str or Path
        """
        archive.write(self, path)

    def __repr__(self) -> str:
        groups = [f"{group!r} ({counted(size, 'rater')})" for group, size in self.sizes.items()]
        return (
            f"The groups {', '.join(groups)} {self._verdict()} (p = {self.p_value:.2g}, from "
            f"{self.n_permutations:,} permutations of the raters). The Procrustes distance between "
            f"their maps is {self.distance:.3f}, where random groups give "
            f"{self.chance_distance:.3f}. Allowing for testing every item at "
            f"{100 * self.level:g}%, {self._which_items_move()}."
        )

    def _verdict(self) -> str:
        group = np.arange(len(self.sizes)).repeat(list(self.sizes.values()))
        least = least_p_value(group)
        if least > self.level:
            return f"have too few raters to show a difference, as p cannot be below {least:.2g}"
        if self.p_value <= self.level:
            return "see the items differently"
        return "show no clear difference"

    def _which_items_move(self) -> str:
        moved = self.items.query("moves").index
        if moved.empty:
            return "no single item clearly moves"
        move = "moves" if len(moved) == 1 else "move"
        return f"{counted(moved, 'item')} clearly {move}: {listing(moved, 10)}"


def compare_groups(
    answers: Any,
    groups: Any,
    *,
    model: Estimator | None = None,
    n_permutations: int = 4999,
    level: float = 0.05,
    n_jobs: int | None = None,
    random_state: Any = None,
) -> GroupComparison:
    """Test whether groups of raters see the items differently, and find the items that move.

    Whole raters are permuted, so raters who merely differ from each other do not make their groups
    differ. Maps are compared by shape alone: not by size, which reflects how consistent a group is.

    Parameters
    ----------
    answers : Comparisons, with raters
    groups : mapping or Series
        Each rater's label. There may be more than two groups. Raters without one are left out, with
        a warning.
    model : OrdinalEmbedding, optional
        Its settings, such as the dimension or the kernels, are used for every fit. If it is fitted,
        the maps are drawn on its axes.
    n_permutations : int
        The smallest p-value is 1 / (n_permutations + 1).
    level : float
        The chance of finding that any item moves, if none does.
    n_jobs : int or None
        None uses every core. The result is the same for any number.
    random_state : int or None

    Returns
    -------
    GroupComparison

    Examples
    --------
    >>> import poe
    >>> points = np.arange(9.0)
    >>> answers = poe.datasets.simulate_answers(points, 900, noise=1, n_raters=9, random_state=0)
    >>> groups = {f"r{number}": "young" if number < 5 else "old" for number in range(1, 10)}
    >>> result = compare_groups(answers, groups, random_state=0)
    >>> result.sizes, result.p_value > 0.05
    ({'young': 4, 'old': 5}, True)
    """
    require_count("n_permutations", n_permutations)
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, as in 0.05, not {level!r}.")
    if model is not None and not model.has_posterior:
        raise ValueError(
            advice(
                "Groups are compared by {method=ordinal} with its default loss, and by no other "
                "model."
            )
        )
    answers, raters, group, labels = match_groups(as_comparisons(answers), groups)
    least = least_p_value(group)
    if least > level:
        TooFewRaters(least).warn()

    rng = np.random.default_rng(random_state)
    shared = _fit_shared_map(answers, model, int(rng.integers(2**31)), n_jobs)
    for notice in on_structure(shared.has_structure):
        notice.warn()

    _require_memory_to_permute(shared, len(raters), n_permutations)
    outcome = permute_raters(shared, answers, raters, group, n_permutations, level, n_jobs, rng)
    for notice in on_outcome(outcome, group, labels, shared.items):
        notice.warn()

    target = shared.points if model is None else on_axes_of(model, shared)
    rater = _numbered(answers.questions.raters, raters)
    maps = map_groups(shared, target, answers, rater, group, n_jobs, rng)
    return GroupComparison(
        p_value=outcome.p_value,
        distance=maps.distance,
        chance_distance=maps.chance_distance,
        models={label: model_of(fit) for label, fit in zip(labels, maps.fits)},
        sizes=dict(zip(labels, np.bincount(group).tolist())),
        level=level,
        n_permutations=n_permutations,
        _names=shared.items,
        _points=maps.points,
        _item_p_values=outcome.item_p_values,
    )


class GroupedRaters(NamedTuple):
    """The raters who have a group, with their answers.

    ``group`` gives each rater's position among the ``labels``.
    """

    answers: Comparisons
    raters: np.ndarray
    group: np.ndarray
    labels: list[Any]


def match_groups(answers: Comparisons, groups: Any) -> GroupedRaters:
    """Find each rater's group. Those who have none are left out, with a warning."""
    require_raters(answers, "Groups")
    label_by_rater = pd.Series(groups).dropna()
    questions = answers.questions
    raters, _ = naming.encode_raters(np.asarray(questions.raters)[questions.counts > 0])
    positions = naming.find(raters, naming.distinct(label_by_rater.index))
    has_group = positions >= 0
    if not has_group.any():
        raise ValueError(
            f"The groups name none of the raters, such as {listing(raters, 3)}. "
            f"They name {listing(label_by_rater.index, 3)}."
        )
    if not has_group.all():
        Ungrouped(raters[~has_group]).warn()
        is_kept = _numbered(questions.raters, raters[has_group]) >= 0
        answers = answers.with_counts(questions.counts * is_kept)

    group, labels = pd.factorize(label_by_rater.iloc[positions[has_group]])
    _require_two_of_two(labels.tolist(), np.bincount(group))
    return GroupedRaters(answers, raters[has_group], group, labels.tolist())


def _require_two_of_two(labels: list[Any], sizes: np.ndarray) -> None:
    if len(labels) < 2 or sizes.min() < 2:
        listed = [f"{label!r} has {size}" for label, size in zip(labels, sizes)]
        raise ValueError(
            "A comparison takes at least two groups, each with at least two raters, but "
            f"{', '.join(listed[:_MOST_GROUPS_LISTED])}."
        )


def _fit_shared_map(
    answers: Comparisons, model: Estimator | None, seed: int, n_jobs: int | None
) -> DirectFit:
    estimator = OrdinalEmbedding() if model is None else clone(model)
    estimator.set_params(raters="shared", random_state=seed, n_jobs=n_jobs)
    return estimator.find_fit(answers)


def _require_memory_to_permute(shared: Fit, n_raters: int, n_permutations: int) -> None:
    for_steps = 40.0 * n_raters * shared.points.size
    for_permutations = 30.0 * n_permutations * (len(shared.items) + n_raters)
    require_memory(
        for_steps + for_permutations,
        f"Permuting {n_raters:,} raters",
        "Give a model with fewer dimensions, or permute less.",
    )


def permute_raters(
    shared: OrdinalEmbedding | DirectFit,
    answers: Comparisons,
    raters: np.ndarray,
    group: np.ndarray,
    n_permutations: int,
    level: float,
    n_jobs: int | None,
    rng: np.random.Generator,
) -> PermutationOutcome:
    """The test alone, with a p-value for each item of the shared map."""
    log.info("Permuting the raters")
    fit = fit_of(shared)
    with one_blas_thread():
        problem = fit.problem
        objective = problem.objective(answers)
        rater = _numbered(objective.observations.questions.raters, raters)
        pulls = Pulls(objective, fit.points[problem.moved], rater, n_jobs)
        outcome = pulls.test(group, n_permutations, level, rng)
    item_p_values = np.full(len(fit.items), np.nan)
    item_p_values[problem.moved] = outcome.item_p_values
    return outcome._replace(item_p_values=item_p_values)


def _numbered(rater_names: np.ndarray | None, raters: np.ndarray) -> np.ndarray:
    """Each name's position among the ``raters``, or -1."""
    codes, distinct_names = pd.factorize(rater_names, use_na_sentinel=False)
    return naming.find(distinct_names, raters)[codes]
