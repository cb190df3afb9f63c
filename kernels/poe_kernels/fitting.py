"""Factor a centred kernel as K = F F', and give the matching rows of F for new items."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import gen_batches

from poe_kernels.kernel import Kernel
from poe_kernels.kinds import KINDS, LINEAR_KINDS
from poe_kernels.matrices import BATCH, Matrix, project
from poe_kernels.similarity import Similarity

# Past this many items, a kernel is approximated through landmarks (Nystrom).
LANDMARKS_FROM = 3000
_LANDMARKS = 1000
# Landmarks are used on fewer items only if they explain this share of the others' variance.
_WELL_COVERED = 0.75
# Linear features up to this width are used as they are. Wider ones are compared through a kernel.
_MOST_COLUMNS = 4096
# The most partial sums of a matrix of products, each of which takes memory.
_MOST_SUMS = 16

# It gives work(0), work(1)... up to a count, perhaps on threads.
Runner = Callable[[Callable[[int], Any], int], list[Any]]
# By name, each kernel of a sum with its weight.
Terms = Mapping[str, tuple[float, Kernel]]


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """x -> ([k(x, basis), v_1(x), v_2(x)...] - offset) @ projection.

    Here k is the weighted sum of the terms that have a basis, and each v is the weighted vector of
    one that has none.
    """

    terms: dict[str, tuple[float, Similarity]]
    offset: np.ndarray
    projection: np.ndarray

    def __call__(self, values: Mapping[str, Matrix]) -> np.ndarray:
        tables = {name: values[name] for name in self.terms}
        return np.vstack([self._of_batch(batch) for batch in batches(tables)])

    def followed_by(self, matrix: np.ndarray) -> "FeatureMap":
        return replace(self, projection=self.projection @ matrix)

    @cached_property
    def linear_part(self) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Weights on the columns of each term that is linear in them, and a bias.

        They need no kernel values.
        """
        weights = {}
        bias = -self.offset @ self.projection
        start = self._basis_size
        for name, (weight, term) in self.terms.items():
            if term.kind not in LINEAR_KINDS:
                continue
            if term.gives_vectors:
                rows = slice(start, start + len(term.columns))
                start = rows.stop
            else:
                rows = slice(self._basis_size)
            weights[name], term_bias = term.times(weight * self.projection[rows])
            bias = bias + term_bias
        return weights, bias

    @property
    def _basis_size(self) -> int:
        widths = [len(term.columns) for _, term in self.terms.values() if term.gives_vectors]
        return len(self.offset) - sum(widths)

    def _of_batch(self, values: Mapping[str, Matrix]) -> np.ndarray:
        weights, total = self.linear_part
        kernel_values = []
        for name, (weight, term) in self.terms.items():
            if name in weights:
                normalize = KINDS[term.kind].has_unit_length
                total = total + project(term.used(values[name]), weights[name], normalize)
            else:
                kernel_values.append(weight * term(values[name]))
        if not kernel_values:
            return total
        return total + sum(kernel_values) @ self.projection[: self._basis_size]


class Factoring(NamedTuple):
    """A centred kernel of the training items, as K = F F'.

    Attributes
    ----------
    feature_map : FeatureMap
        It gives the rows of F for any items.
    factor : (n, rank)
        F, with orthogonal centred columns. For many vectors in single precision, it has that
        precision too.
    basis : positions of the training items that new ones are compared with
    """

    feature_map: FeatureMap
    factor: np.ndarray
    basis: np.ndarray


def batches(values: Mapping[str, Matrix]) -> Iterator[dict[str, Any]]:
    """Tables of the same items, a few rows at a time, so that memory does not grow with their
    number.
    """
    for start in range(0, _count_items(values), BATCH):
        yield {name: table[start : start + BATCH] for name, table in values.items()}


def _count_items(tables: Mapping[str, Matrix]) -> int:
    return next(iter(tables.values())).shape[0]


def _in_turn(work: Callable[[int], Any], count: int) -> list[Any]:
    return [work(number) for number in range(count)]


def fit_feature_map(
    terms: Terms,
    rows: Mapping[str, np.ndarray],
    n_landmarks: int | None = None,
    run: Runner = _in_turn,
) -> Factoring:
    """Learn from the training items, which are ``rows`` of each term's features.

    Every term is scaled so that its centred trace is n - 1, as the identity's is. One of weight 0
    is left out.

    Linear terms are exact at any size, and the others up to LANDMARKS_FROM items. With
    ``n_landmarks``, those go through so many from that size on, if they explain the other items
    well. ``run`` shares out the batches of vectors.
    """
    weighted = {name: (weight, kernel) for name, (weight, kernel) in terms.items() if weight}
    vector_terms = {}
    kernel_terms = {}
    for name, (weight, kernel) in (weighted or terms).items():
        if is_used_as_vectors(kernel):
            vector_terms[name] = (weight, kernel)
        else:
            kernel_terms[name] = (weight, kernel)

    if kernel_terms:
        factoring = _of_kernels(kernel_terms, rows, n_landmarks)
    else:
        n_items = _count_items(rows)
        no_terms = FeatureMap({}, offset=np.zeros(0), projection=np.zeros((0, 0)))
        factoring = Factoring(no_terms, np.zeros((n_items, 0)), basis=np.arange(n_items))
    if vector_terms:
        factoring = _with_vectors(factoring, vector_terms, rows, run)
    return factoring


def is_used_as_vectors(kernel: Kernel) -> bool:
    """Whether a term is solved in its features' own space, with no kernel values."""
    return (
        kernel.kind in LINEAR_KINDS
        and kernel.table is not None
        and kernel.table.values.shape[1] <= _MOST_COLUMNS
    )


def sample_positions(n_items: int, count: int) -> np.ndarray:
    """The positions of so many items at random, or of all. They are the same on every call."""
    if n_items <= count:
        return np.arange(n_items)
    return np.sort(np.random.default_rng(0).choice(n_items, count, replace=False))


def _with_vectors(
    start: Factoring, terms: Terms, rows: Mapping[str, np.ndarray], run: Runner
) -> Factoring:
    """Add linear terms to a factor.

    A sum of kernels is the dot product of their factors side by side. So those are joined, and
    turned to their principal axes.
    """
    n_items, width = start.factor.shape
    tables = {name: kernel.table.values for name, (_, kernel) in terms.items() if kernel.table}
    functions = {
        name: Similarity.fit(kernel, _rows_of(tables[name], rows[name]), rows[name], basis=None)
        for name, (_, kernel) in terms.items()
    }
    are_single = all(table.dtype.itemsize < 8 for table in tables.values())
    dtype = np.float32 if are_single and n_items > LANDMARKS_FROM else float
    n_columns = width + sum(len(function.columns) for function in functions.values())
    joined = np.empty((n_items, n_columns), dtype)
    joined[:, :width] = start.factor

    fitted = dict(start.feature_map.terms)
    offsets = [start.feature_map.offset]
    first = width
    for name, (weight, _) in terms.items():
        function = functions[name]
        block = joined[:, first : first + len(function.columns)]
        scale, offset = _fill(block, function, tables[name], rows[name], weight, run)
        fitted[name] = (scale, function)
        offsets.append(offset)
        first += block.shape[1]

    rotation = _principal_axes(joined, run)
    factor = _turned(joined, rotation.astype(joined.dtype), run)
    projection = np.vstack([start.feature_map.projection @ rotation[:width], rotation[width:]])
    return Factoring(FeatureMap(fitted, np.concatenate(offsets), projection), factor, start.basis)


def _turned(matrix: np.ndarray, rotation: np.ndarray, run: Runner) -> np.ndarray:
    """matrix @ rotation, which overwrites the matrix if it has the same shape."""
    turned = matrix
    if rotation.shape[1] != matrix.shape[1]:
        turned = np.empty((len(matrix), rotation.shape[1]), matrix.dtype)
    slices = list(gen_batches(len(matrix), BATCH))

    def turn_batch(number: int) -> None:
        turned[slices[number]] = matrix[slices[number]] @ rotation

    run(turn_batch, len(slices))
    return turned


def _rows_of(table: Matrix, rows: np.ndarray) -> Matrix:
    """``table[rows]``, with no copy if those are all of its rows in order."""
    return table if np.array_equal(rows, np.arange(table.shape[0])) else table[rows]


def _fill(
    block: np.ndarray,
    function: Similarity,
    table: Matrix,
    rows: np.ndarray,
    weight: float,
    run: Runner,
) -> tuple[float, np.ndarray]:
    """Fill a block with one term's vectors, centred and scaled.

    Return what they were multiplied by, and then their mean.
    """
    # A rough mean is taken off first, so that no digits are lost.
    origin = function(table[rows[:BATCH]]).mean(axis=0)
    batches = list(gen_batches(len(rows), BATCH))

    def fill_batch(number: int) -> tuple[np.ndarray, float]:
        vectors = function(table[rows[batches[number]]]) - origin
        block[batches[number]] = vectors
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
    """(columns, rank): the axes with any variance, from the smaller matrix of products."""
    n_items, n_columns = centred.shape
    rounding = 10 * np.finfo(centred.dtype).eps * float(np.vdot(centred[:BATCH], centred[:BATCH]))
    if n_items < n_columns:
        values, vectors = _positive_part((centred @ centred.T).astype(float), rounding)
        return centred.T @ (vectors / np.sqrt(values))
    batches = list(gen_batches(n_items, BATCH))
    n_sums = int(np.clip(n_items // (4 * n_columns + 1), 1, min(_MOST_SUMS, len(batches))))

    def partial_sum(number: int) -> np.ndarray:
        products = np.zeros((n_columns, n_columns))
        for batch in batches[number::n_sums]:
            products += centred[batch].T @ centred[batch]
        return products

    _, axes = _positive_part(reduce(np.add, run(partial_sum, n_sums)), rounding)
    return axes


def _of_kernels(terms: Terms, rows: Mapping[str, np.ndarray], n_landmarks: int | None) -> Factoring:
    n_items = _count_items(rows)
    if n_items > LANDMARKS_FROM:
        return _through_landmarks(terms, rows, n_landmarks or _LANDMARKS)
    have_features = all(kernel.table is not None for _, kernel in terms.values())
    if n_landmarks and n_items > n_landmarks and have_features:
        factoring = _through_landmarks(terms, rows, n_landmarks)
        if _explains_other_items(factoring):
            return factoring
    return _through_landmarks(terms, rows, n_items)


def _explains_other_items(factoring: Factoring) -> bool:
    """Whether the other items keep nearly as much variance as the landmarks, which lose none."""
    explained = np.einsum("ij,ij->i", factoring.factor, factoring.factor)
    of_others = np.delete(explained, factoring.basis).mean()
    return of_others >= _WELL_COVERED * explained[factoring.basis].mean()


def _through_landmarks(terms: Terms, rows: Mapping[str, np.ndarray], n_landmarks: int) -> Factoring:
    """Factor the sum of the terms. It is exact if every item is a landmark."""
    n_items = _count_items(rows)
    basis = sample_positions(n_items, n_landmarks)
    matrix = np.zeros((n_items, len(basis)))
    fitted = {}
    magnitude = 0.0
    for name, (weight, kernel) in terms.items():
        if kernel.table is None:
            features = np.arange(n_items)[:, None]
        else:
            features = kernel.table.values[rows[name]]
        function = Similarity.fit(kernel, features, rows[name], basis)
        block = np.vstack([function(features[batch]) for batch in gen_batches(n_items, BATCH)])
        square = block[basis]
        largest = np.abs(square).max()
        spread = (np.trace(square) - square.sum() / len(basis)) / (len(basis) - 1)
        scale = weight / spread if spread > 1e-12 * largest else 0.0
        matrix += scale * block
        fitted[name] = (float(scale), function)
        magnitude += scale * largest

    offset = matrix.mean(axis=0)
    rounding = 1e-14 * magnitude * n_items
    if n_items <= n_landmarks:
        matrix -= offset
        values, vectors = _positive_part(matrix - matrix.mean(axis=1, keepdims=True), rounding)
        vectors -= vectors.mean(axis=0)
        feature_map = FeatureMap(fitted, offset, vectors / np.sqrt(values))
        return Factoring(feature_map, vectors * np.sqrt(values), basis)

    values, vectors = _positive_part(matrix[basis], rounding)
    matrix -= offset
    whitening = vectors / np.sqrt(values)
    matrix = matrix @ whitening
    _, rotation = _positive_part(matrix.T @ matrix, rounding)
    return Factoring(FeatureMap(fitted, offset, whitening @ rotation), matrix @ rotation, basis)


def _positive_part(matrix: np.ndarray, rounding: float) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues that are clearly above 0, and their vectors."""
    values, vectors = np.linalg.eigh(matrix)
    kept = values > max(1e-9 * values.max(initial=0.0), rounding)
    return values[kept], vectors[:, kept]
