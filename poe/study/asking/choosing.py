"""Choose the next questions of a study."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from poe.answers import naming
from poe.answers.comparisons import Comparisons, as_comparisons
from poe.answers.coverage import appearances
from poe.answers.series import find_series
from poe.compute.workers import one_blas_thread
from poe.direct.estimator import OrdinalEmbedding
from poe.fitting.accessors import fit_without_warnings, held_out_figures
from poe.fitting.estimator import Estimator
from poe.fitting.held_out import shows_structure
from poe.study.asking import designs
from poe.study.asking.gains import Gains, best_batch, gains_of
from poe.study.asking.tasks import Task, columns_of, task_for
from poe.study.asking.working_map import fit_working_map
from poe.support.advice import advice
from poe.support.checks import listing, require_count, require_memory, warn
from poe_kernels import Kernel

log = logging.getLogger(__name__)
_POOL_EACH, _LEAST_POOL, _MOST_POOL = (
    30,
    20_000,
    200_000,
)  # Random candidates: for each question wanted, and in all.
_JITTER = 0.15  # In the log of a gain. Real raters are not quite the model's, so a batch should not trust it fully.
_USUAL_EACH, _LEAST_USUAL = (
    20,
    5000,
)  # Random questions that stand for future ones: for each item, and in all.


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
    """The questions that would most reduce the uncertainty of future predictions, spread over the items.

    Ask in batches of about a third of the answers so far. Chosen questions are hard ones, so accuracy on them
    understates a map: ask some random ones too, as ``poe-embed ask`` does.

    Parameters
    ----------
    answers : Comparisons or None
        With None, the result is a first design: balanced over the items, and connected. So it is for as long as the
        answers show no structure.
    count : int
    items : list of names, optional
        Needed for a first design. Later, any that no answer names are brought in.
    kind : {"triplet", "quadruplet", "odd-one-out", "most-central", "k-of-n", "ranking"}, optional
        By default that of the candidates or of most of the answers, and otherwise triplets. Ratings lead to triplets.
    n_options, n_chosen : int, optional
        For k-of-n: how many options are shown, and how many a rater picks. By default as so far, or 8 and 2.
        For a ranking: how many are shown, and how many are ranked. By default as so far, or all of 4.
    candidates : DataFrame, optional
        The only questions that may be asked, in the columns that this function returns. Other columns are kept.
    kernels : mapping from name to Kernel, optional
        Features of the items. Little is asked that they can tell.
    model : a fitted estimator, optional
        Any that was fitted to these answers, with any kernels. Its map and its noise law are the starting point.
    ordered : bool
        Whether ``items`` are levels of one property, in order. The questions then have MLDS's design.
    n_jobs : int or None
        None uses every core. The result is the same for any number.
    random_state : int or None

    Returns
    -------
    DataFrame
        Item names, in the columns ``anchor``, ``left`` and ``right``; ``i``, ``j``, ``k`` and ``l``; ``first``,
        ``second`` and ``third``; ``central1`` to ``central3``; ``anchor``, ``option1``, ``option2``...; or ``anchor``,
        ``to_rank1``, ``to_rank2``... The sides are random, except in MLDS's design.
        With ``candidates``, rows of that frame, with their index.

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
    answers, rng = (
        None if answers is None else as_comparisons(answers),
        np.random.default_rng(random_state),
    )
    candidates = None if candidates is None else pd.DataFrame(candidates)
    task = task_for(kind, n_options, n_chosen, answers, candidates)
    require_memory(400.0 * count * task.width, f"Making {count:,} questions", "Ask for fewer.")
    offered = None if candidates is None else candidates[columns_of(candidates, task)].to_numpy()
    names = all_items(answers, items, offered)
    task.require_items(len(names))
    if answers is not None and len(strangers := names[len(all_items(answers, items)) :]):
        message = f"Only the candidates name {listing(strangers)}. They are taken for new items. Are they misspelt?"
        warn(message)
    order = series_order(names, answers, items, ordered) if candidates is None else None

    if candidates is not None:
        pool = _checked_pool(candidates, offered, names, count)
    elif order is not None:
        pool = order[
            designs.for_series(
                task, len(order), count if answers is None else max(count, _LEAST_POOL), rng
            )
        ]
    elif answers is None:
        pool = designs.balanced(task, len(names), count, rng)
    else:
        size = int(np.clip(_POOL_EACH * count, _LEAST_POOL, _MOST_POOL)) * 3 // task.width
        pool = designs.at_random(task, len(names), max(size, 2 * count), rng)

    if answers is None and candidates is None:
        picked = np.arange(count)
    else:
        answers = None if answers is None else answers.over(names)
        model = _fitted(answers, model, kernels, n_jobs, rng)
        gains = _gains(answers, task, pool, len(names), model, n_jobs, rng)
        # A second answer to a question says less than the first.
        picked = best_batch(
            pool,
            gains._replace(gain=gains.gain / (1 + designs.times_seen(task, pool)) ** 2),
            count,
            len(names),
        )
    if candidates is not None:
        return candidates.iloc[picked]
    return pd.DataFrame(
        names[pool[picked] if order is not None else task.shuffled(pool[picked], rng)],
        columns=task.columns,
    )


def all_items(
    answers: Comparisons | None, items: Any, offered: np.ndarray | None = None
) -> np.ndarray:
    """Those of the answers, and then any others."""
    if isinstance(items, str):
        raise ValueError(f"items must be a list of names, not the one name {items!r}.")
    lists = [
        None if answers is None else answers.items,
        None if items is None else naming.distinct(items),
    ]
    names = None
    for more in [*lists, None if offered is None else naming.encode(offered)[0]]:
        if names is None or more is None:
            names = more if names is None else names
        elif (new := naming.find(more, names) < 0).any():
            names = naming.as_array([*names.tolist(), *more[new].tolist()])
    if names is None:
        raise ValueError(advice("With no answers yet, give the names of the items with {items}."))
    return names


def series_order(
    names: np.ndarray, answers: Comparisons | None, items: Any, ordered: bool
) -> np.ndarray | None:
    """The places of the items from the first level to the last, if the design is that of a series."""
    if ordered and items is not None:
        return naming.find(naming.distinct(items), names)
    series = (
        find_series(answers) if answers is not None and len(answers.items) == len(names) else None
    )
    if ordered and not (series and series.is_given):
        raise ValueError(
            advice("For an ordered series, give the levels in their order with {items}.")
        )
    return np.argsort(series.place) if series and series.is_given else None


def _checked_pool(
    candidates: pd.DataFrame, offered: Any, names: np.ndarray, count: int
) -> np.ndarray:
    if count > len(candidates):
        raise ValueError(
            f"There are only {len(candidates):,} candidates, so {count:,} cannot be chosen."
        )
    own, codes = naming.encode(offered)
    pool = naming.find(own, names)[codes]
    if pool.shape[1] != 4 and (twice := ~np.diff(np.sort(pool, axis=1)).all(axis=1)).any():
        raise ValueError(
            f"The candidate {candidates.index[twice.argmax()]!r} names an item twice. Remove any such."
        )
    return pool


def _fitted(
    answers: Comparisons | None,
    model: Any,
    kernels: Any,
    n_jobs: int | None,
    rng: np.random.Generator,
) -> Any:
    seed = int(rng.integers(2**31))
    if model is not None:
        check_is_fitted(model)
        if kernels:
            raise ValueError(
                "A model has its own kernels, if any. Give model or kernels, and not both."
            )
    if model is not None or answers is None:
        return model
    return fit_without_warnings(
        OrdinalEmbedding(n_init=1, kernels=kernels, random_state=seed, n_jobs=n_jobs), answers
    )


def _gains(
    answers: Comparisons | None,
    task: Task,
    pool: np.ndarray,
    n_items: int,
    model: Any,
    n_jobs: int | None,
    rng: np.random.Generator,
) -> Gains:
    figures = None if answers is None else held_out_figures(model, answers)
    if (
        answers is None
        or figures is None
        or not shows_structure(figures.accuracy, figures.standard_error)
    ):
        # With no map to go by, the least asked items come first.
        needs = 1 / (1 + (np.zeros(n_items) if answers is None else appearances(answers)))[
            pool
        ].mean(axis=1)
        return Gains(needs * rng.uniform(1, 1.01, len(pool)), needs)
    log.info("Weighing %d candidate questions", len(pool))
    usual = designs.at_random(
        task, n_items, max(_USUAL_EACH * n_items, _LEAST_USUAL) * 3 // task.width, rng
    )
    with one_blas_thread():
        gains = gains_of(
            task.block(pool), task.block(usual), *fit_working_map(model, answers, rng), rng, n_jobs
        )
    return gains._replace(gain=gains.gain * np.exp(_JITTER * rng.gumbel(size=len(pool))))
