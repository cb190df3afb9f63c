"""Do groups of raters see the items differently?"""

import itertools
import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import clone

from poe.answers import naming
from poe.answers.comparisons import Comparisons, as_comparisons
from poe.answers.coverage import appearances, require_raters
from poe.answers.questions import Questions
from poe.compute import geometry
from poe.compute.workers import one_blas_thread, run_jobs
from poe.direct.estimator import OrdinalEmbedding
from poe.fitting.accessors import fit_without_warnings, recipe_of
from poe.fitting.estimator import Estimator
from poe.fitting.map import coordinate_frame
from poe.fitting.notices import on_structure
from poe.fitting.saving import archive
from poe.study.groups.permutation import Outcome, Pulls, least_p_value
from poe.study.methods import has_posterior
from poe.support.advice import advice
from poe.support.checks import counted, listing, require_count, require_memory, warn
from poe.support.files import PathLike

log = logging.getLogger(__name__)
_RANDOM_SPLITS, _LARGE_STUDY = 6, 100_000  # Past so many rows there are two.
_FAR_NOISIER = 2.0  # A ratio of the information in two groups' answers.


@dataclass(frozen=True, eq=False, repr=False)
class GroupComparison:
    """The result of :func:`poe.compare_groups`. Printing it gives the findings in words.

    Attributes
    ----------
    p_value : float
        The chance of so large a difference if the raters had been put in the groups at random.
    distance : float
        How large it is: the Procrustes distance between the groups' maps, or its mean over the pairs of groups.
    chance_distance : float
        The same for random groups of these sizes, which differ by noise and because raters do. Report both.
    items : DataFrame
        By item, the surest first: ``shift``, its largest distance between two groups' maps, in units of the map's
        radius; a ``p_value`` that allows for testing every item; and whether it ``moves``, at ``level``.
    models : dict
        By group, an OrdinalEmbedding that was fitted to its answers alone.
    maps : dict
        By group, that model's coordinates, aligned to the map of all the raters. Items that it never met are NaN.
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
    models: dict[Any, OrdinalEmbedding]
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
        gaps = [
            np.linalg.norm(one - other, axis=1)
            for one, other in itertools.combinations(self._points, 2)
        ]
        radius = np.sqrt(np.nanvar(self._points, axis=1).sum(axis=1).mean()) or 1.0
        table = pd.DataFrame(
            {"shift": np.fmax.reduce(gaps) / radius, "p_value": self._item_p_values},
            pd.Index(self._names, name="item"),
        )
        table["moves"] = table["p_value"] <= self.level
        return table.sort_values(["p_value", "shift"], ascending=[True, False], kind="stable")

    def to_dict(self) -> dict[str, Any]:
        """The figures as plain lists and dictionaries, ready for JSON.

        Returns
        -------
        dict
            It has ``p_value``, ``distance``, ``chance_distance``, ``level``, ``n_permutations``, ``sizes`` and
            ``items``.

        Examples
        --------
        >>> import poe
        >>> answers = poe.datasets.simulate_answers(range(6), 400, noise=1, n_raters=8, random_state=0)
        >>> groups = {f"r{number}": "young" if number <= 4 else "old" for number in range(1, 9)}
        >>> model = poe.OrdinalEmbedding(1, alpha=0.1, n_init=1)
        >>> result = poe.compare_groups(answers, groups, model=model, n_permutations=99, random_state=0)
        >>> result.to_dict()["sizes"]
        {'young': 4, 'old': 4}
        """
        names = ("p_value", "distance", "chance_distance", "level", "n_permutations")
        return {name: getattr(self, name) for name in names} | {
            "sizes": {str(group): size for group, size in self.sizes.items()},
            "items": self.items.reset_index().to_dict("records"),
        }

    def save(self, path: PathLike) -> None:
        """Write the comparison and its models to one file, which :func:`poe.load` opens.

        Parameters
        ----------
        path : str or Path

        Returns
        -------
        None

        Examples
        --------
        >>> from tempfile import TemporaryDirectory
        >>> import poe
        >>> answers = poe.datasets.simulate_answers(range(6), 400, noise=1, n_raters=8, random_state=0)
        >>> groups = {f"r{number}": "young" if number <= 4 else "old" for number in range(1, 9)}
        >>> model = poe.OrdinalEmbedding(1, alpha=0.1, n_init=1)
        >>> result = poe.compare_groups(answers, groups, model=model, n_permutations=99, random_state=0)
        >>> with TemporaryDirectory() as folder:
        ...     result.save(f"{folder}/groups.poe")
        ...     poe.load(f"{folder}/groups.poe").p_value == result.p_value
        True
        """
        archive.write(self, path)

    def __repr__(self) -> str:
        groups = ", ".join(
            f"{group!r} ({counted(size, 'rater')})" for group, size in self.sizes.items()
        )
        verdict = (
            "see the items differently"
            if self.p_value <= self.level
            else "show no clear difference"
        )
        least = least_p_value(np.arange(len(self.sizes)).repeat(list(self.sizes.values())))
        if least > self.level:
            verdict = f"have too few raters to show a difference, as p cannot be below {least:.2g}"
        moved = self.items.query("moves").index
        which = (
            f"{counted(moved, 'item')} clearly move{'s' * (len(moved) == 1)}: {listing(moved, 10)}"
        )
        return (
            f"The groups {groups} {verdict} (p = {self.p_value:.2g}, from {self.n_permutations:,} permutations of the "
            f"raters). The Procrustes distance between their maps is {self.distance:.3f}, where random groups give "
            f"{self.chance_distance:.3f}. Allowing for testing every item at {100 * self.level:g}%, "
            f"{which if len(moved) else 'no single item clearly moves'}."
        )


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

    Whole raters are permuted, so raters who merely differ from each other do not make their groups differ. Maps are
    compared by shape alone: not by size, which reflects how consistent a group is.

    Parameters
    ----------
    answers : Comparisons, with raters
    groups : mapping or Series
        Each rater's label. There may be more than two groups. Raters without one are left out, with a warning.
    model : OrdinalEmbedding, optional
        Its settings, such as the dimension or the kernels, are used for every fit. If it is fitted, the maps are
        drawn on its axes.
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
    >>> answers = poe.datasets.simulate_answers(np.arange(9.0), 900, noise=1, n_raters=9, random_state=0)
    >>> groups = {f"r{number}": "young" if number < 5 else "old" for number in range(1, 10)}
    >>> result = compare_groups(answers, groups, random_state=0)
    >>> result.sizes, result.p_value > 0.05
    ({'young': 4, 'old': 5}, True)
    """
    require_count("n_permutations", n_permutations)
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, as in 0.05, not {level!r}.")
    if model is not None and not has_posterior(model):
        raise ValueError(
            advice(
                "Groups are compared by {method=ordinal} with its default loss, and by no other model."
            )
        )
    answers, raters, group, labels = match_groups(as_comparisons(answers), groups)
    if (least := least_p_value(group)) > level:
        warn(
            f"With so few raters the p-value cannot be below {least:.2g}, however much the groups differ."
        )
    rng = np.random.default_rng(random_state)
    shared = clone(model or OrdinalEmbedding())
    fit_without_warnings(
        shared.set_params(raters="shared", random_state=int(rng.integers(2**31)), n_jobs=n_jobs),
        answers,
    )
    for message in [notice.text for notice in on_structure(shared.has_structure_)]:
        warn(message)
    size = 40.0 * len(raters) * shared.embedding_.size + 30.0 * n_permutations * (
        len(shared.items_) + len(raters)
    )
    require_memory(
        size,
        f"Permuting {len(raters):,} raters",
        "Give a model with fewer dimensions, or permute less.",
    )

    outcome = permute_raters(shared, answers, raters, group, n_permutations, level, n_jobs, rng)
    for message in _cautions(outcome, group, labels, shared.items_):
        warn(message)

    log.info("Fitting each group")
    questions, rater = answers.questions, _numbered(answers.questions.raters, raters)
    parts = [questions.counts * (group[rater] == number) for number in range(len(labels))]
    totals = np.sort([counts.sum() for counts in parts])
    for _ in range(_RANDOM_SPLITS if len(answers) < _LARGE_STUDY else 2):
        parts += _random_groups(questions, rng.permutation(group)[rater], totals, rng)
    target = _on_axes_of(model, shared)
    jobs = [(shared, target, answers, counts, int(rng.integers(2**31))) for counts in parts]
    models, maps = zip(*run_jobs(_fit_group, jobs, n_jobs))
    points = np.reshape(maps, (-1, len(labels), *shared.embedding_.shape))
    distance, *by_chance = map(_mean_distance, points)
    return GroupComparison(
        outcome.p_value,
        distance,
        float(np.mean(by_chance)),
        dict(zip(labels, models)),
        dict(zip(labels, np.bincount(group).tolist())),
        level,
        n_permutations,
        shared.items_,
        points[0],
        outcome.item_p_values,
    )


def match_groups(
    answers: Comparisons, groups: Any
) -> tuple[Comparisons, np.ndarray, np.ndarray, list[Any]]:
    """The answers of the raters who have a group, those raters, the number of each one's group, and the labels."""
    require_raters(answers, "Groups")
    given, questions = pd.Series(groups).dropna(), answers.questions
    raters = naming.encode_raters(np.asarray(questions.raters)[questions.counts > 0])[0]
    place = naming.find(raters, naming.distinct(given.index))
    if (place < 0).all():
        raise ValueError(
            f"The groups name none of the raters, such as {listing(raters, 3)}. They name {listing(given.index, 3)}."
        )
    if (place < 0).any():
        warn(
            f"Left out of the groups: {counted(raters[place < 0], 'rater')} with none, {listing(raters[place < 0])}."
        )
        answers = answers.with_counts(
            questions.counts * (_numbered(questions.raters, raters[place >= 0]) >= 0)
        )
    group, labels = pd.factorize(given.iloc[place[place >= 0]])
    sizes = np.bincount(group)
    if len(labels) < 2 or sizes.min() < 2:
        found = ", ".join(
            f"{label!r} has {size}"
            for label, size in itertools.islice(zip(labels.tolist(), sizes), 8)
        )
        raise ValueError(
            f"A comparison takes at least two groups, each with at least two raters, but {found}."
        )
    return answers, raters[place >= 0], group, labels.tolist()


def permute_raters(
    shared: OrdinalEmbedding,
    answers: Comparisons,
    raters: np.ndarray,
    group: np.ndarray,
    n_permutations: int,
    level: float,
    n_jobs: int | None,
    rng: np.random.Generator,
) -> Outcome:
    """The test alone, with a p-value for each item of the shared model."""
    log.info("Permuting the raters")
    with one_blas_thread():
        recipe: Any = recipe_of(shared)
        moved, objective = recipe.problem.moved, recipe.problem.objective(answers)
        rater = _numbered(objective.observations.questions.raters, raters)
        outcome = Pulls(objective, shared.embedding_[moved], rater, n_jobs).test(
            group, n_permutations, level, rng
        )
    item_p_values = np.full(len(shared.items_), np.nan)
    item_p_values[moved] = outcome.item_p_values
    return outcome._replace(item_p_values=item_p_values)


def _cautions(
    outcome: Outcome, group: np.ndarray, labels: list[Any], items: np.ndarray
) -> list[str]:
    messages, by_group = [], [outcome.information[group == number] for number in range(len(labels))]
    usual = np.array([np.median(own) for own in by_group])
    if usual.max() > _FAR_NOISIER * usual.min() and stats.kruskal(*by_group).pvalue < 0.01:
        messages.append(
            f"The raters of {labels[usual.argmin()]!r} agree with the shared map much less than those of "
            f"{labels[usual.argmax()]!r}. The p-values allow for noisier raters, but the distance and the shifts "
            "include their noise, so they can exceed the distance by chance although the groups see alike."
        )
    if len(untested := items[np.isnan(outcome.item_p_values)]):
        messages.append(
            f"Fewer than two groups met {counted(untested, 'item')}, left untested: {listing(untested)}."
        )
    return messages


def _on_axes_of(model: Any, shared: OrdinalEmbedding) -> np.ndarray:
    """The shared map, turned to the axes of a model that the user has fitted, so that the two can be read together."""
    if (
        not hasattr(model, "embedding_")
        or (place := naming.find(shared.items_, model.items_)).min() < 0
    ):
        return shared.embedding_
    return geometry.aligned(
        shared.embedding_, geometry.with_width(model.embedding_[place], shared.n_components_)
    )


def _random_groups(
    questions: Questions, group: np.ndarray, totals: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    """Each group's counts. A map's noise depends on its number of answers, so none keeps more than a real group has."""
    parts = sorted(
        (questions.counts * (group == number) for number in range(len(totals))), key=np.sum
    )
    return [
        counts * (rng.random(len(counts)) < total / counts.sum())
        for counts, total in zip(parts, totals)
    ]


def _numbered(names: Any, raters: np.ndarray) -> np.ndarray:
    number, met = pd.factorize(names, use_na_sentinel=False)
    return naming.find(met, raters)[number]


def _fit_group(
    shared: OrdinalEmbedding,
    target: np.ndarray,
    answers: Comparisons,
    counts: np.ndarray,
    seed: int,
) -> tuple[OrdinalEmbedding, np.ndarray]:
    """The model of these counts of the questions, and its map, aligned to ``target``."""
    own, share = answers.with_counts(counts), float(counts.sum() / answers.questions.counts.sum())
    met, points = appearances(own) > 0, np.full(shared.embedding_.shape, np.nan)
    model = recipe_of(shared).estimator.set_params(
        alpha=shared.alpha_ * share**0.5, n_init="auto", random_state=seed
    )
    fit_without_warnings(model, own)
    points[met] = geometry.aligned(model.embedding_[met], target[met], appearances(own)[met])
    return model, points


def _mean_distance(maps: np.ndarray) -> float:
    """Over the pairs of maps, on the items that both have."""
    distances = []
    for one, other in itertools.combinations(maps, 2):
        both = np.isfinite(one + other).all(axis=1)
        distances.append(
            geometry.procrustes(one[both], other[both])[1] if both.sum() > 2 else np.nan
        )
    return float(np.mean(distances))
