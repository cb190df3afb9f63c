"""The learnt metric as one matrix, for serving it without this package."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from poe.fitting.placing.encoder_checks import compare_encoders
from poe.fitting.placing.factors import weights_on_columns
from poe.fitting.placing.own_distances import OwnVectors, columns_read, own_vectors, require_keep
from poe.fitting.placing.placer import Placer
from poe.support.advice import Advice, Phrase, advice
from poe.support.checks import listing, require_memory
from poe.support.files import PathLike, replacing
from poe_kernels import (
    BATCH,
    LINEAR_KINDS,
    NORMALISING_KINDS,
    Features,
    as_array,
    as_features,
    project,
    require_finite,
)


@dataclass(frozen=True, eq=False, repr=False)
class LinearMap:
    """x -> x @ weights + bias, from :meth:`MKPOE.to_linear`.

    Euclidean distances between its results are the metric.

    Call it on an array, a DataFrame or a torch tensor, whose last axis holds the features. A tensor
    gives a tensor on the same device, and passes gradients. With several views, give a mapping by
    view, whose rows are in the same order. ``LinearMap(**np.load(path))`` opens a saved one.
    NaN or infinity among the features raises a ValueError.

    Attributes
    ----------
    weights : (features, dimension) array
        With several views, their rows follow each other.
    bias : (dimension,) array
    normalize : bool
        Whether a vector is first scaled to unit length. With several views, it is a list with a
        value for each.
    views, widths : lists
        The name of each view, and its number of features.
    columns : list of str
        The feature that each row of ``weights`` is for. Features without names are numbered.
    encoders : str
        As JSON, the ``attrs["encoder"]`` of each view that an encoder made.

    Examples
    --------
    >>> metric = LinearMap(np.array([[2.0], [0.0]]), np.array([1.0]), normalize=True)
    >>> metric([[3.0, 4.0]])
    array([[2.2]])
    """

    weights: np.ndarray
    bias: np.ndarray
    normalize: bool | list[bool] = False
    views: list[str] = field(default_factory=lambda: ["features"])
    widths: list[int] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    encoders: str = "{}"

    def __post_init__(self) -> None:
        for name in ("normalize", "views", "widths", "columns", "encoders"):  # A file gives arrays.
            object.__setattr__(self, name, np.asarray(getattr(self, name)).tolist())
        if not self.widths:
            object.__setattr__(self, "widths", [len(self.weights)])

    def __call__(self, vectors: Any) -> Any:
        if not isinstance(vectors, Mapping) and len(self.views) == 1:
            vectors = {self.views[0]: vectors}
        if not isinstance(vectors, Mapping) or not set(self.views) <= set(vectors):
            raise ValueError(
                "This metric needs a mapping with the vectors of each view: "
                f"{listing(self.views, 20)}."
            )
        inputs = [vectors[name] for name in self.views]
        parts = [self._of_view(number, view) for number, view in enumerate(inputs)]
        _require_same_items(inputs, parts)
        first = parts[0]
        bias = first.new_tensor(self.bias) if _is_tensor(first) else self.bias.astype(first.dtype)
        return sum(parts, bias)

    def save(self, path: PathLike) -> None:
        """Write every attribute to an .npz file, which ``np.load`` opens without pickle.

        Parameters
        ----------
        path : str or Path
            If writing fails, an existing file stays as it was.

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
        views = []
        for name, width, normalize in zip(self.views, self.widths, np.atleast_1d(self.normalize)):
            scaling = " at unit length" if normalize else ""
            views.append(f"{width:,} features of {name!r}{scaling}")
        return f"<LinearMap: from {' and '.join(views)} to {len(self.bias):,} dimensions>"

    def _of_view(self, number: int, vectors: Any) -> Any:
        """What one view adds, in the precision of its vectors."""
        if isinstance(vectors, pd.Series):  # One row of a table.
            table = vectors.to_frame().T
            table.attrs = vectors.attrs
            return self._of_view(number, table)[0]

        name = self.views[number]
        compare_encoders(name, json.loads(self.encoders).get(name), vectors)
        start = sum(self.widths[:number])
        rows = slice(start, start + self.widths[number])
        weights = self.weights[rows]
        if isinstance(vectors, pd.DataFrame):
            columns = np.array(self.columns[rows], dtype=object) if self.columns else None
            vectors = _in_columns(vectors, like=Features(weights.T, None, columns))
        elif not _is_tensor(vectors) and not sparse.issparse(vectors):
            vectors = as_array(vectors)
        shape = tuple(vectors.shape)
        if shape[-1:] != (len(weights),):
            raise ValueError(
                f"Expected {len(weights):,} features of {name!r}, but got shape {shape}."
            )

        normalize = np.atleast_1d(self.normalize)[number]
        project_all = _project_tensor if _is_tensor(vectors) else _project_array
        try:
            return project_all(vectors, weights, normalize)
        except ValueError as error:
            raise ValueError(f"In the features {name!r}: {error}") from None


def linear_map_of(placer: Placer, keep: float) -> LinearMap:
    """As ``to_linear``."""
    require_keep(keep)
    _require_linear(placer)
    learnt = _learnt_map(placer)
    mixed_views = own_vectors(placer, learnt.views, keep) if keep else {}
    return _mixed(learnt, mixed_views, keep) if mixed_views else learnt


def _learnt_map(placer: Placer) -> LinearMap:
    """The one that gives the places of unseen items."""
    views = placer.useful_views
    maps = placer.maps(frozenset(views.tables))
    centre = np.zeros(placer.points.shape[1]) if placer.feature_maps else placer.regression.centre
    linear_parts = [feature_map.linear_part for feature_map in maps.values()]

    blocks = []
    columns = []
    for name, table in views.tables.items():
        n_columns = table.values.shape[1]
        read = columns_read(placer, name)
        blocks.append(weights_on_columns(maps, name, shape=(n_columns, len(centre)))[read])
        titles = np.arange(n_columns) if table.columns is None else table.columns
        columns += titles[read].astype(str).tolist()
    normalize = [kernel.kind in NORMALISING_KINDS for kernel in views.leaves.values()]
    encoders = {name: kernel.encoder for name, kernel in views.leaves.items() if kernel.encoder}
    return LinearMap(
        weights=np.vstack(blocks),
        bias=centre + sum(offset for _, offset in linear_parts),
        normalize=normalize if len(normalize) > 1 else normalize[0],
        views=list(views.tables),
        widths=[len(block) for block in blocks],
        columns=columns,
        encoders=json.dumps(encoders),
    )


def _mixed(learnt: LinearMap, mixed_views: dict[str, OwnVectors], keep: float) -> LinearMap:
    """The map whose distances are the mixture of own_distances.py."""
    n_features = len(learnt.weights)
    job = f"A metric that keeps {n_features:,} features"
    require_memory(32.0 * n_features**2, job, advice("Use {keep=0}."))
    means = np.zeros(n_features)
    scales = np.zeros(n_features)
    for name, width, end in zip(learnt.views, learnt.widths, np.cumsum(learnt.widths)):
        if name in mixed_views:
            means[end - width : end] = mixed_views[name].mean
            scales[end - width : end] = mixed_views[name].scale
    both = np.hstack([np.sqrt(1 - keep) * learnt.weights, np.diag(scales)])
    # Distances depend only on both @ both.T, so its square factor does the same with no more axes
    # than features.
    [triangle] = linalg.qr(both.T, mode="r")
    weights = triangle[:n_features].T
    return replace(learnt, weights=np.ascontiguousarray(weights), bias=-means @ weights)


def _require_linear(placer: Placer) -> None:
    if placer.network is not None or placer.non_negative:
        what = "A network" if placer.network is not None else "A map with no negative coordinates"
        remedy = advice("Fit with {method=mkpoe} or {method=ordinal}.")
        raise ValueError(f"{what} is not linear in its features. " + remedy)
    placer.views.named_in(placer.views.tables)  # This refuses a model that has no table.
    for name, kernel in placer.useful_views.leaves.items():
        if kernel.kind not in LINEAR_KINDS:
            example = Phrase("poe.Kernel(features, 'cosine')", f"{name}=FILE:cosine", "kernels")
            fault = (
                f"The kernel {name!r} is {kernel.kind}, whose map is not a matrix. Fit again with "
                "the kind 'cosine' for an encoder's vectors, or 'linear' for other numbers, as in "
            )
            raise ValueError(Advice(fault, example, "."))


def _require_same_items(inputs: list[Any], parts: list[Any]) -> None:
    """``inputs`` has each view's vectors, and ``parts`` what each adds to the result."""
    shapes = {tuple(part.shape) for part in parts}
    indexes = [vectors.index for vectors in inputs if isinstance(vectors, pd.DataFrame)]
    if len(shapes) > 1 or not all(index.equals(indexes[0]) for index in indexes):
        raise ValueError("Every view must have a row for each item, in the same order.")


def _in_columns(frame: pd.DataFrame, like: Features) -> Any:
    """Its values, with the columns matched by name unless those of ``like`` are only numbered."""
    table = as_features(frame, copy=False)
    if like.is_numbered():
        return table.values
    return table.like(like, np.arange(like.values.shape[1]))


def _project_tensor(vectors: Any, weights: np.ndarray, normalize: bool) -> Any:
    if not vectors.is_floating_point():
        vectors = vectors.float()
    if _has_missing_value(vectors):
        rows = vectors.detach().cpu().double().reshape(-1, len(weights))
        require_finite(rows.numpy(), items=None, columns=None)
    if normalize:
        lengths = vectors.norm(dim=-1, keepdim=True)
        vectors = vectors / lengths.masked_fill(lengths == 0, 1)
    return vectors @ vectors.new_tensor(weights)


def _has_missing_value(tensor: Any) -> bool:
    """Where torch only traces the code, as in ``vmap``, there are no values to see."""
    try:
        return not tensor.isfinite().all().item()
    except RuntimeError:
        return False


def _project_array(vectors: Any, weights: np.ndarray, normalize: bool) -> np.ndarray:
    """It works in double precision, but a batch at a time, so that no large copy is made."""
    n_features, dimension = weights.shape
    rows = (
        sparse.csr_array(vectors) if sparse.issparse(vectors) else vectors.reshape(-1, n_features)
    )
    dtype = np.float32 if rows.dtype == np.float32 else float
    points = np.empty((rows.shape[0], dimension), dtype)
    for start in range(0, len(points), BATCH):
        batch = rows[start : start + BATCH].astype(float, copy=False)
        require_finite(batch, items=range(start, len(points)), columns=None)
        points[start : start + BATCH] = project(batch, weights, normalize)
    return points.reshape(*vectors.shape[:-1], dimension)


def _is_tensor(vectors: Any) -> bool:
    return hasattr(vectors, "new_tensor")
