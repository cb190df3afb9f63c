"""The learnt metric as one matrix, for serving it without this package."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from poe.fitting.placing.own_distances import OwnVectors, columns_read, own_vectors, require_keep
from poe.fitting.placing.placer import Placer
from poe.fitting.placing.views import warn_of_other_encoder, weights_on_columns
from poe.support.advice import advice, worded
from poe.support.checks import listing, require_memory
from poe.support.files import PathLike, replacing
from poe_kernels import LINEAR_KINDS, Features, as_features, batches, project


@dataclass(frozen=True, eq=False, repr=False)
class LinearMap:
    """x -> x @ weights + bias, from :meth:`MKPOE.to_linear`. Euclidean distances between its results are the metric.

    Call it on an array, a DataFrame or a torch tensor, whose last axis holds the features. A tensor gives a tensor
    on the same device, and passes gradients. With several views, give a mapping by view, whose rows are in the same
    order. ``LinearMap(**np.load(path))`` opens a saved one.

    Attributes
    ----------
    weights : (features, dimension) array
        With several views, their rows follow each other.
    bias : (dimension,) array
    normalize : bool
        Whether a vector is first scaled to unit length. With several views, it is a list with a value for each.
    views, widths : lists
        The name of each view, and its number of features.
    columns : list of str
        The feature that each row of ``weights`` is for. Features without names are numbered.
    encoders : str
        As JSON, the model, version and recipe behind each view that an encoder made.

    Examples
    --------
    >>> metric = LinearMap(np.array([[2.0], [0.0]]), np.array([1.0]), normalize=True)
    >>> metric([[3.0, 4.0]])
    array([[2.2]])
    """

    weights: np.ndarray
    bias: np.ndarray
    normalize: Any = False
    views: list[str] = field(default_factory=lambda: ["features"])
    widths: list[int] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    encoders: str = "{}"

    def __post_init__(self) -> None:
        for name in ("normalize", "views", "widths", "columns", "encoders"):  # A file gives arrays.
            vars(self)[name] = np.asarray(getattr(self, name)).tolist()
        vars(self)["widths"] = self.widths or [len(self.weights)]

    def __call__(self, vectors: Any) -> Any:
        if not isinstance(vectors, Mapping) and len(self.views) == 1:
            vectors = {self.views[0]: vectors}
        if not isinstance(vectors, Mapping) or not set(self.views) <= set(vectors):
            raise ValueError(
                f"This metric needs a mapping with the vectors of each view: {listing(self.views, 20)}."
            )
        tables = [vectors[name] for name in self.views if isinstance(vectors[name], pd.DataFrame)]
        parts = [self._of_view(number, vectors[name]) for number, name in enumerate(self.views)]
        if len({tuple(each.shape) for each in parts}) > 1 or not all(
            each.index.equals(tables[0].index) for each in tables
        ):
            raise ValueError("Every view must have a row for each item, in the same order.")
        bias = (
            parts[0].new_tensor(self.bias)
            if _is_tensor(parts[0])
            else self.bias.astype(parts[0].dtype)
        )
        return sum(parts, bias)

    def save(self, path: PathLike) -> None:
        """Write every attribute to an .npz file, which ``np.load`` opens without pickle.

        Parameters
        ----------
        path : str or Path
            If writing fails, an existing file stays as it was.

        Returns
        -------
        None

        Examples
        --------
        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as folder:
        ...     LinearMap(np.eye(2), np.zeros(2)).save(f"{folder}/metric.npz")
        ...     with np.load(f"{folder}/metric.npz") as file:
        ...         np.array([3.0, 4.0]) @ file["weights"] + file["bias"]
        array([3., 4.])
        """
        with replacing(path) as temporary, temporary.open("wb") as file:
            np.savez(file, **vars(self))

    def __repr__(self) -> str:
        views = [
            f"{width:,} features of {name!r}" + " at unit length" * bool(normalize)
            for name, width, normalize in zip(
                self.views, self.widths, np.atleast_1d(self.normalize)
            )
        ]
        return f"<LinearMap: from {' and '.join(views)} to {len(self.bias):,} dimensions>"

    def _of_view(self, number: int, vectors: Any) -> Any:
        """What one view adds, in the precision of its vectors."""
        name, normalize = self.views[number], np.atleast_1d(self.normalize)[number]
        rows = slice(sum(self.widths[:number]), sum(self.widths[: number + 1]))
        weights = self.weights[rows]
        warn_of_other_encoder(name, json.loads(self.encoders).get(name), vectors)
        if isinstance(vectors, pd.Series):  # One row of a table.
            return self._of_view(number, vectors.to_frame().T)[0]
        if isinstance(vectors, pd.DataFrame):
            own = Features(
                weights.T,
                None,
                np.array(self.columns[rows], dtype=object) if self.columns else None,
            )
            table = as_features(vectors, copy=False)
            vectors = (
                table.values if own.is_numbered() else table.like(own, np.arange(len(weights)))
            )
        elif not _is_tensor(vectors) and not sparse.issparse(vectors):
            vectors = np.asarray(vectors)
        if tuple(vectors.shape[-1:]) != (len(weights),):
            raise ValueError(
                f"Expected {len(weights):,} features of {name!r}, but got shape {tuple(vectors.shape)}."
            )
        if _is_tensor(vectors):
            vectors = vectors if vectors.is_floating_point() else vectors.float()
            lengths = vectors.norm(dim=-1, keepdim=True)
            return (
                vectors / (lengths + (lengths == 0)) if normalize else vectors
            ) @ vectors.new_tensor(weights)
        flat = (
            sparse.csr_array(vectors)
            if sparse.issparse(vectors)
            else vectors.reshape(-1, len(weights))
        )
        result = np.empty(
            (flat.shape[0], len(self.bias)), np.float32 if flat.dtype == np.float32 else float
        )
        for batch in batches({"vectors": flat, "result": result}):
            batch["result"][:] = project(
                batch["vectors"].astype(float, copy=False), weights, normalize
            )
        return result.reshape(*vectors.shape[:-1], len(self.bias))


def linear_map_of(placer: Placer, keep: float) -> LinearMap:
    """As ``to_linear``."""
    require_keep(keep)
    _require_linear(placer)
    views = placer.useful_views
    maps = placer.maps(frozenset(views.tables))
    bias = np.zeros(placer.points.shape[1]) if placer.feature_maps else placer.regression.centre
    weights, columns = [], []
    for name, table in views.tables.items():
        every, read = np.arange(table.values.shape[1]), columns_read(placer, name)
        weights.append(weights_on_columns(maps, name, (len(every), len(bias)))[read])
        columns += (every if table.columns is None else table.columns)[read].astype(str).tolist()
    normalize = [kernel.kind == "cosine" for kernel in views.leaves.values()]
    learnt = LinearMap(
        np.vstack(weights),
        bias + sum(each.linear_part[1] for each in maps.values()),
        normalize if len(normalize) > 1 else normalize[0],
        list(views.tables),
        [len(each) for each in weights],
        columns,
        json.dumps(
            {name: kernel.encoder for name, kernel in views.leaves.items() if kernel.encoder}
        ),
    )
    own = own_vectors(placer, views.tables, keep) if keep else {}
    return _mixed(learnt, own, keep) if own else learnt


def _mixed(learnt: LinearMap, own: dict[str, OwnVectors], keep: float) -> LinearMap:
    n_features = len(learnt.weights)
    require_memory(
        32.0 * n_features**2,
        f"A metric that keeps {n_features:,} features",
        advice("Use {keep=0}."),
    )
    means, scales = [], []
    for name, width in zip(learnt.views, learnt.widths):
        means.append(own[name].mean if name in own else np.zeros(width))
        scales.append(np.full(width, own[name].scale if name in own else 0.0))
    both = np.hstack([np.sqrt(1 - keep) * learnt.weights, np.diag(np.concatenate(scales))])
    # Distances depend only on both @ both.T, so its square factor does the same with no more axes than features.
    weights = linalg.qr(both.T, mode="r")[0][:n_features].T
    return replace(
        learnt, weights=np.ascontiguousarray(weights), bias=-np.concatenate(means) @ weights
    )


def _require_linear(placer: Placer) -> None:
    if placer.network is not None or placer.non_negative:
        what = "A network" if placer.network is not None else "A map with no negative coordinates"
        raise ValueError(
            f"{what} is not linear in its features. "
            + advice("Fit with {method=mkpoe} or {method=ordinal}.")
        )
    placer.views.named_in(placer.views.tables)
    for name, kernel in placer.useful_views.leaves.items():
        if kernel.kind not in LINEAR_KINDS:
            raise ValueError(
                f"The kernel {name!r} is {kernel.kind}, whose map is not a matrix. Fit again with the kind 'cosine' "
                "for an encoder's vectors, or 'linear' for other numbers, as in "
                + worded("poe.Kernel(features, 'cosine').", f"--features {name}=FILE:cosine.")
            )


def _is_tensor(vectors: Any) -> bool:
    return hasattr(vectors, "new_tensor")
