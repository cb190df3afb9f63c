"""Factor a centred kernel as K = F F', and give the matching rows of F for new items."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from poe_kernels.functions import BATCH, LINEAR_KINDS, Similarity, project
from poe_kernels.kernel import Kernel

LANDMARKS_FROM = 3000  # Past this many items, a kernel is approximated through landmarks (Nystrom).
_LANDMARKS = 1000
_WELL_COVERED = 0.75  # Of the variance of the other items, the share that landmarks must explain to be used early.
_MOST_COLUMNS = (
    4096  # Of linear features that are used as they are. Wider ones are compared through a kernel.
)
_MOST_SUMS = 16  # Partial sums of a matrix of products, each of which takes memory.
Runner = Callable[
    [Callable[[int], Any], int], list[Any]
]  # It gives work(0), work(1)... up to a count, perhaps on threads.


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """x -> ([k(x, basis), v_1(x), v_2(x)...] - offset) @ projection.

    Here k is the weighted sum of the terms that have a basis, and each v is the weighted vector of one that has none.
    """

    terms: dict[str, tuple[float, Similarity]]
    offset: np.ndarray
    projection: np.ndarray

    def __call__(self, values: Mapping[str, Any]) -> np.ndarray:
        return np.vstack(
            [
                self._of_batch(batch)
                for batch in batches({name: values[name] for name in self.terms})
            ]
        )

    def followed_by(self, matrix: np.ndarray) -> "FeatureMap":
        return replace(self, projection=self.projection @ matrix)

    @cached_property
    def linear_part(self) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Weights on the columns of each term that is linear in them, and a bias. They need no kernel values."""
        weights, bias, start = {}, -self.offset @ self.projection, self._basis_size
        for name, (weight, term) in self.terms.items():
            if term.kind not in LINEAR_KINDS:
                continue
            rows = slice(self._basis_size)
            if term.gives_vectors:
                rows = slice(start, start + len(term.columns))
                start = rows.stop
            weights[name], own_bias = term.times(weight * self.projection[rows])
            bias = bias + own_bias
        return weights, bias

    @property
    def _basis_size(self) -> int:
        return len(self.offset) - sum(
            len(term.columns) for _, term in self.terms.values() if term.gives_vectors
        )

    def _of_batch(self, values: Mapping[str, Any]) -> np.ndarray:
        (weights, total), rows = self.linear_part, []
        for name, (weight, term) in self.terms.items():
            if name in weights:
                total = total + project(
                    term.used(values[name]), weights[name], term.kind == "cosine"
                )
            else:
                rows.append(weight * term(values[name]))
        return total + sum(rows) @ self.projection[: self._basis_size] if rows else total


def batches(values: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Tables of the same items, a few rows at a time, so that memory does not grow with their number."""
    for start in range(0, next(iter(values.values())).shape[0], BATCH):
        yield {name: table[start : start + BATCH] for name, table in values.items()}


def _in_turn(work: Callable[[int], Any], count: int) -> list[Any]:
    return [work(number) for number in range(count)]


def fit_feature_map(
    terms: Mapping[str, tuple[float, Kernel]],
    rows: Mapping[str, np.ndarray],
    n_landmarks: int | None = None,
    run: Runner = _in_turn,
) -> tuple[FeatureMap, np.ndarray, np.ndarray]:
    """Learn from the training items, which are ``rows`` of each term's features.

    Every term is scaled so that its centred trace is n - 1, as the identity's is. One of weight 0 is left out.

    Linear terms are exact at any size, and the others up to LANDMARKS_FROM items. With ``n_landmarks``, those go
    through so many from that size on, if they explain the other items well. ``run`` shares out the batches of vectors.

    Returns
    -------
    feature_map : FeatureMap
    factor : (n, rank)
        F, with orthogonal centred columns. For many vectors in single precision, it has that precision too.
    basis : positions of the training items that new ones are compared with
    """
    terms = {name: term for name, term in terms.items() if term[0]} or terms
    vectors = {name: term for name, term in terms.items() if is_used_as_vectors(term[1])}
    kernels = {name: term for name, term in terms.items() if name not in vectors}
    n_items = len(next(iter(rows.values())))
    feature_map, factor, basis = (
        FeatureMap({}, np.zeros(0), np.zeros((0, 0))),
        np.zeros((n_items, 0)),
        None,
    )
    if kernels:
        feature_map, factor, basis = _of_kernels(kernels, rows, n_landmarks)
    if vectors:
        feature_map, factor = _with_vectors(feature_map, factor, vectors, rows, run)
    return feature_map, factor, np.arange(n_items) if basis is None else basis


def is_used_as_vectors(kernel: Kernel) -> bool:
    """Whether a term is solved in its features' own space, with no kernel values."""
    return (
        kernel.kind in LINEAR_KINDS
        and kernel.table is not None
        and kernel.table.values.shape[1] <= _MOST_COLUMNS
    )


def choose_landmarks(n_items: int, count: int) -> np.ndarray:
    """The positions of so many items at random, or of all. They are the same on every call."""
    if n_items <= count:
        return np.arange(n_items)
    return np.sort(np.random.default_rng(0).choice(n_items, count, replace=False))


def _with_vectors(
    start: FeatureMap,
    factor: np.ndarray,
    terms: Mapping[str, tuple[float, Kernel]],
    rows: Mapping[str, np.ndarray],
    run: Runner,
) -> tuple[FeatureMap, np.ndarray]:
    """A sum of kernels is the dot product of their factors side by side. So join them, and turn to principal axes."""
    n_items, width = factor.shape
    tables: dict[str, Any] = {
        name: kernel.table.values for name, (_, kernel) in terms.items() if kernel.table
    }
    functions = {
        name: Similarity.fit(terms[name][1], _rows_of(tables[name], rows[name]), rows[name], None)
        for name in terms
    }
    is_single = n_items > LANDMARKS_FROM and all(
        table.dtype.itemsize < 8 for table in tables.values()
    )
    n_columns = width + sum(len(function.columns) for function in functions.values())
    joined = np.empty((n_items, n_columns), np.float32 if is_single else float)
    joined[:, :width] = factor

    fitted, offsets, first = dict(start.terms), [start.offset], width
    for name, function in functions.items():
        block = joined[:, first : first + len(function.columns)]
        weight, offset = _fill(block, function, tables[name], rows[name], terms[name][0], run)
        fitted[name] = weight, function
        offsets.append(offset)
        first += block.shape[1]

    rotation = _principal_axes(joined, run)
    turned = (
        joined
        if rotation.shape[1] == n_columns
        else np.empty((n_items, rotation.shape[1]), joined.dtype)
    )
    batches, turn = list(gen_batches(n_items, BATCH)), rotation.astype(joined.dtype)

    def turn_batch(number: int) -> None:
        turned[batches[number]] = joined[batches[number]] @ turn

    run(turn_batch, len(batches))
    projection = np.vstack([start.projection @ rotation[:width], rotation[width:]])
    return FeatureMap(fitted, np.concatenate(offsets), projection), turned


def _rows_of(table: Any, rows: np.ndarray) -> Any:
    """With no copy if those are all, in order."""
    return table if np.array_equal(rows, np.arange(table.shape[0])) else table[rows]


def _fill(
    block: np.ndarray,
    function: Similarity,
    table: Any,
    rows: np.ndarray,
    weight: float,
    run: Runner,
) -> tuple[float, np.ndarray]:
    """With one term's vectors, centred and scaled. Return what they were multiplied by, and then their mean."""
    origin = function(table[rows[:BATCH]]).mean(
        axis=0
    )  # Taken off first, so that no digits are lost.
    batches = list(gen_batches(len(rows), BATCH))

    def fill_batch(number: int) -> tuple[np.ndarray, float]:
        block[batches[number]] = vectors = function(table[rows[batches[number]]]) - origin
        return vectors.sum(axis=0), float(np.vdot(vectors, vectors))

    totals, squares = zip(*run(fill_batch, len(batches)))
    total = np.sum(totals, axis=0)
    mean = total / len(rows)
    spread = (sum(squares) - total @ mean) / (len(rows) - 1)
    scale = float(np.sqrt(weight / spread)) if spread > 1e-12 * (origin @ origin) else 0.0

    def scale_batch(number: int) -> None:
        block[batches[number]] -= mean.astype(block.dtype)
        block[batches[number]] *= scale

    run(scale_batch, len(batches))
    return scale, scale * (origin + mean)


def _principal_axes(centred: np.ndarray, run: Runner) -> np.ndarray:
    """(columns, rank): those with any variance, from the smaller of the two matrices of products."""
    rounding = 10 * np.finfo(centred.dtype).eps * float(np.vdot(centred[:BATCH], centred[:BATCH]))
    if len(centred) < centred.shape[1]:
        values, vectors = _positive_part((centred @ centred.T).astype(float), rounding)
        return centred.T @ (vectors / np.sqrt(values))
    batches = list(gen_batches(len(centred), BATCH))
    n_sums = int(
        np.clip(len(centred) // (4 * centred.shape[1] + 1), 1, min(_MOST_SUMS, len(batches)))
    )

    def partial_sum(number: int) -> np.ndarray:
        products = np.zeros((centred.shape[1],) * 2)
        for batch in batches[number::n_sums]:
            products += centred[batch].T @ centred[batch]
        return products

    return _positive_part(reduce(np.add, run(partial_sum, n_sums)), rounding)[1]


def _of_kernels(
    terms: Mapping[str, tuple[float, Kernel]],
    rows: Mapping[str, np.ndarray],
    n_landmarks: int | None,
) -> tuple[FeatureMap, np.ndarray, np.ndarray]:
    n_items = len(next(iter(rows.values())))
    if n_items > LANDMARKS_FROM:
        return _through(terms, rows, n_landmarks or _LANDMARKS)
    if (
        n_landmarks
        and n_items > n_landmarks
        and all(kernel.table is not None for _, kernel in terms.values())
    ):
        _, factor, basis = found = _through(terms, rows, n_landmarks)
        explained = np.einsum("ij,ij->i", factor, factor)  # Landmarks are explained whole.
        if np.delete(explained, basis).mean() >= _WELL_COVERED * explained[basis].mean():
            return found
    return _through(terms, rows, n_items)


def _through(
    terms: Mapping[str, tuple[float, Kernel]], rows: Mapping[str, np.ndarray], n_landmarks: int
) -> tuple[FeatureMap, np.ndarray, np.ndarray]:
    n_items = len(next(iter(rows.values())))
    exact = n_items <= n_landmarks
    basis = choose_landmarks(n_items, n_landmarks)
    matrix, fitted, size = np.zeros((n_items, len(basis))), {}, 0.0
    for name, (weight, kernel) in terms.items():
        values = (
            np.arange(n_items)[:, None] if kernel.table is None else kernel.table.values[rows[name]]
        )
        function = Similarity.fit(kernel, values, rows[name], basis)
        block = np.vstack([function(values[batch]) for batch in gen_batches(n_items, BATCH)])
        square = block[basis]
        spread = (np.trace(square) - square.sum() / len(basis)) / (len(basis) - 1)
        weight = weight / spread if spread > 1e-12 * np.abs(square).max() else 0.0
        matrix += weight * block
        fitted[name], size = (float(weight), function), size + weight * np.abs(square).max()

    offset, rounding = matrix.mean(axis=0), 1e-14 * size * n_items
    if exact:
        matrix -= offset
        values, vectors = _positive_part(matrix - matrix.mean(axis=1, keepdims=True), rounding)
        vectors -= vectors.mean(axis=0)
        return (
            FeatureMap(fitted, offset, vectors / np.sqrt(values)),
            vectors * np.sqrt(values),
            basis,
        )
    values, vectors = _positive_part(matrix[basis], rounding)
    matrix -= offset
    whitening = vectors / np.sqrt(values)
    matrix = matrix @ whitening
    rotation = _positive_part(matrix.T @ matrix, rounding)[1]
    return FeatureMap(fitted, offset, whitening @ rotation), matrix @ rotation, basis


def _positive_part(matrix: np.ndarray, rounding: float) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(matrix)
    kept = values > max(1e-9 * values.max(initial=0.0), rounding)
    return values[kept], vectors[:, kept]
