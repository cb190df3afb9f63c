"""Choose the next questions of a study."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from poe.answers import naming
from poe.answers.comparisons import Comparisons, as_comparisons
from poe.answers.coverage import appearances
from poe.answers.series import find_series
from poe.compute.workers import one_blas_thread
from poe.direct.estimator import OrdinalEmbedding
from poe.fitting.estimator import Estimator, fit_of
from poe.fitting.fit import Fit
from poe.fitting.held_out import shows_structure
from poe.study.asking import designs
from poe.study.asking.gains import Gains, best_batch, gains_of
from poe.study.asking.tasks import Task, columns_of, task_for
from poe.study.asking.working_map import fit_working_map
from poe.support.advice import advice
from poe.support.checks import listing, require_count, require_memory, warn
from poe_kernels import Kernel

log = logging.getLogger(__name__)

# How many random candidates are weighed. These sizes are for triplets, and wider questions get
# fewer.
_POOL_PER_QUESTION = 30
_LEAST_POOL = 20_000
_MOST_POOL = 200_000

# How many random questions stand for future ones, likewise.
_USUAL_PER_ITEM = 20
_LEAST_USUAL = 5000

# The noise in the log of a gain. Real raters are not quite the model's, so a batch should not trust
# it fully.
_JITTER = 0.15
_BYTES_PER_ITEM_SHOWN = 400.0


def next_questions(
    answers: Any,
    count: int,
    *,
    items: Any = None,
    kind: str | None = None,
    n_options: int | None = None,
    n_chosen: int | None = None,
    candidates: Any = None,
    kernels: Mapping[str, Kernel] | None = None,
    model: Estimator | None = None,
    ordered: bool = False,
    n_jobs: int | None = None,
    random_state: Any = None,
) -> pd.DataFrame:
    """The questions that would most reduce the uncertainty of future predictions.

    They are spread over the items. Ask in batches of about a third of the answers so far. Chosen
    questions are hard ones, so accuracy on them understates a map: ask some random ones too, as
    ``poe-embed ask`` does.

    Parameters
    ----------
    answers : Comparisons or None
        With None, the result is a first design: balanced over the items, and connected. So it is
        for as long as the answers show no structure.
    count : int
    items : list of names, optional
        Needed for a first design. Later, any that no answer names are brought in.
    kind : {"triplet", "quadruplet", "odd-one-out", "most-central", "k-of-n", "ranking"}, optional
        By default that of the candidates or of most of the answers, and otherwise triplets. Ratings
        lead to triplets.
    n_options, n_chosen : int, optional
        For k-of-n: how many options are shown, and how many a rater picks. By default as so far, or
        8 and 2. For a ranking: how many are shown, and how many are ranked. By default as so far,
        or all of 4.
    candidates : DataFrame, optional
        The only questions that may be asked, in the columns that this function returns. Other
        columns are kept.
    kernels : mapping from name to Kernel, optional
        Features of the items. Little is asked that they can tell.
    model : a fitted estimator, optional
        Any that was fitted to these answers, with any kernels. Its map and its noise law are the
        starting point.
    ordered : bool
        Whether ``items`` are levels of one property, in order. The questions then have MLDS's
        design.
    n_jobs : int or None
        None uses every core. The result is the same for any number.
    random_state : int or None

    Returns
    -------
    DataFrame
        Item names, in the columns ``anchor``, ``left`` and ``right``; ``i``, ``j``, ``k`` and
        ``l``; ``first``, ``second`` and ``third``; ``central1`` to ``central3``; ``anchor``,
        ``option1``, ``option2``...; or ``anchor``, ``to_rank1``, ``to_rank2``... The sides are
        random, except in MLDS's design. With ``candidates``, rows of that frame, with their index.

    Examples
    --------
    >>> import poe
    >>> first = next_questions(None, 4, items=["ant", "bee", "cat", "elk"], random_state=0)
    >>> first.columns.tolist(), first.stack().value_counts().tolist()
    (['anchor', 'left', 'right'], [3, 3, 3, 3])
    >>> answers = poe.datasets.simulate_answers(np.arange(20.0), 300, noise=1, random_state=0)
    >>> next_questions(answers, 50, random_state=0).shape
    (50, 3)
    """
    require_count("count", count)
    answers = None if answers is None else as_comparisons(answers)
    candidates = None if candidates is None else pd.DataFrame(candidates)
    rng = np.random.default_rng(random_state)
    task = task_for(kind, n_options, n_chosen, answers, candidates)
    n_bytes = _BYTES_PER_ITEM_SHOWN * count * task.width
    require_memory(n_bytes, f"Making {count:,} questions", "Ask for fewer.")

    offered = None if candidates is None else candidates[columns_of(candidates, task)].to_numpy()
    names = all_items(answers, items, offered)
    task.require_items(len(names))
    if answers is not None:
        _warn_of_strangers(names, all_items(answers, items))

    def best_of(pool: np.ndarray) -> np.ndarray:
        """The positions of the best questions in the pool."""
        study = None if answers is None else answers.over(names)
        fit = _tested_fit(study, model, kernels, n_jobs, rng)
        if study is not None and fit is not None and _has_structure(fit):
            gains = _gains_by_map(fit, study, task, pool, n_jobs, rng)
        else:
            counts = np.zeros(len(names)) if study is None else appearances(study)
            gains = _gains_by_need(counts, pool, rng)
        # A second answer to a question says less than the first.
        discounted = gains.gain / (1 + designs.times_seen(task, pool)) ** 2
        return best_batch(pool, gains._replace(gain=discounted), count, len(names))

    if candidates is not None and offered is not None:
        pool = _checked_pool(offered, candidates.index, names, count)
        return candidates.iloc[best_of(pool)]

    order = series_order(names, answers, items, ordered)
    if answers is None:
        questions = _first_design(task, len(names), order, count, rng)
    else:
        pool = _random_pool(task, len(names), order, count, rng)
        questions = pool[best_of(pool)]
    if order is None:
        questions = task.shuffled(questions, rng)
    return pd.DataFrame(names[questions], columns=task.columns)


# The items.


def all_items(
    answers: Comparisons | None, items: Any, offered: np.ndarray | None = None
) -> np.ndarray:
    """The items of the answers, and then any others that are listed or offered."""
    if isinstance(items, str):
        raise ValueError(f"items must be a list of names, not the one name {items!r}.")
    lists = []
    if answers is not None:
        lists.append(answers.items)
    if items is not None:
        lists.append(naming.distinct(items))
    if offered is not None:
        offered_names, _ = naming.encode(offered)
        lists.append(offered_names)
    if not lists:
        raise ValueError(advice("With no answers yet, give the names of the items with {items}."))

    names, *later_lists = lists
    for later in later_lists:
        is_new = naming.find(later, names) < 0
        if is_new.any():
            names = naming.as_array([*names.tolist(), *later[is_new].tolist()])
    return names


def _warn_of_strangers(names: np.ndarray, known_names: np.ndarray) -> None:
    strangers = names[len(known_names) :]
    if len(strangers):
        warn(
            f"Only the candidates name {listing(strangers)}. They are taken for new items. "
            "Are they misspelt?"
        )


def series_order(
    names: np.ndarray, answers: Comparisons | None, items: Any, ordered: bool
) -> np.ndarray | None:
    """The positions of the items from the first level to the last, if they are a series."""
    if ordered and items is not None:
        return naming.find(naming.distinct(items), names)
    if answers is not None and len(answers.items) == len(names):
        series = find_series(answers)
        if series and series.is_given:
            return np.argsort(series.place)
    if ordered:
        raise ValueError(
            advice("For an ordered series, give the levels in their order with {items}.")
        )
    return None


# The questions to choose from. Each is a row of positions among the items.


def _first_design(
    task: Task, n_items: int, order: np.ndarray | None, count: int, rng: np.random.Generator
) -> np.ndarray:
    if order is not None:
        return order[designs.for_series(task, len(order), count, rng)]
    return designs.balanced(task, n_items, count, rng)


def _random_pool(
    task: Task, n_items: int, order: np.ndarray | None, count: int, rng: np.random.Generator
) -> np.ndarray:
    if order is not None:
        return order[designs.for_series(task, len(order), max(count, _LEAST_POOL), rng)]
    n_triplets = int(np.clip(_POOL_PER_QUESTION * count, _LEAST_POOL, _MOST_POOL))
    size = max(_as_costly_as(n_triplets, task), 2 * count)
    return designs.at_random(task, n_items, size, rng)


def _as_costly_as(n_triplets: int, task: Task) -> int:
    """How many of the task's questions show as many items."""
    return n_triplets * 3 // task.width


def _checked_pool(
    offered: np.ndarray, row_labels: pd.Index, names: np.ndarray, count: int
) -> np.ndarray:
    if count > len(offered):
        raise ValueError(
            f"There are only {len(offered):,} candidates, so {count:,} cannot be chosen."
        )
    offered_names, codes = naming.encode(offered)
    pool = naming.find(offered_names, names)[codes]
    # The two pairs of a quadruplet may share an item.
    if pool.shape[1] != 4:
        has_repeat = (np.diff(np.sort(pool, axis=1)) == 0).any(axis=1)
        if has_repeat.any():
            label = row_labels[has_repeat.argmax()]
            raise ValueError(f"The candidate {label!r} names an item twice. Remove any such.")
    return pool


# What each would gain.


def _tested_fit(
    answers: Comparisons | None,
    model: Estimator | None,
    kernels: Mapping[str, Kernel] | None,
    n_jobs: int | None,
    rng: np.random.Generator,
) -> Fit | None:
    """The user's fit or a new one, with its held-out figures. None if there are no answers."""
    # This is drawn in any case, so that giving a model changes no later draw.
    seed = int(rng.integers(2**31))
    fit = None if model is None else fit_of(model)
    if fit is not None and kernels:
        raise ValueError(
            "A model has its own kernels, if any. Give model or kernels, and not both."
        )
    if answers is None:
        return None
    if fit is None:
        estimator = OrdinalEmbedding(n_init=1, kernels=kernels, random_state=seed, n_jobs=n_jobs)
        fit = estimator.find_fit(answers)
    return fit.tested(answers)


def _has_structure(fit: Fit) -> bool:
    held_out = fit.held_out
    return held_out is not None and shows_structure(held_out.accuracy, held_out.standard_error)


def _gains_by_need(answer_counts: np.ndarray, pool: np.ndarray, rng: np.random.Generator) -> Gains:
    """With no map to go by, the least asked items come first. Ties are broken at random."""
    needs = 1 / (1 + answer_counts)[pool].mean(axis=1)
    return Gains(needs * rng.uniform(1, 1.01, len(pool)), needs)


def _gains_by_map(
    fit: Fit,
    answers: Comparisons,
    task: Task,
    pool: np.ndarray,
    n_jobs: int | None,
    rng: np.random.Generator,
) -> Gains:
    log.info("Weighing %d candidate questions", len(pool))
    n_items = len(answers.items)
    n_usual = _as_costly_as(max(_USUAL_PER_ITEM * n_items, _LEAST_USUAL), task)
    usual = designs.at_random(task, n_items, n_usual, rng)
    with one_blas_thread():
        objective, points = fit_working_map(fit, answers, rng)
        gains = gains_of(task.block(pool), task.block(usual), objective, points, rng, n_jobs)
    jitter = np.exp(_JITTER * rng.gumbel(size=len(pool)))
    return gains._replace(gain=gains.gain * jitter)
