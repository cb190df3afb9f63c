"""Maps whose squared distances are a constant less a sparse matrix: d(i, j) = base - S[i, j].

Their Gram matrix is A = (base J + J S J) / 2, where J centres. It is PSD whenever
base >= -lambda_min(J S J).

POE's optimum is one, with base = cap and S = H, the longest margin-weighted path from each pair to
a sink: every feasible point has d <= cap - H, and d = cap - H meets every margin. McFee and
Lanckriet's constant-shift construction is another, with S = -(the longest path from a source) and
the least base from 1 up.
"""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import linalg as sparse_linalg

# Up to here a full decomposition takes a millisecond, and no Lanczos run is quicker.
_DENSE_ITEMS = 100


def pair_matrix(n_items: int, pairs: np.ndarray, values: np.ndarray) -> sparse.csr_array:
    upper = sparse.csr_array((values, (pairs[:, 0], pairs[:, 1])), shape=(n_items, n_items))
    return upper + upper.T


def least_base(S: sparse.csr_array) -> float:
    """The smallest base at which the distances are those of real points."""
    values, _ = _leading_eigenpairs(-S, 1)
    return float(values[0])


def trace(S: sparse.csr_array, base: float) -> float:
    n_items = S.shape[0]
    return float((base * n_items * (n_items - 1) - S.sum()) / (2 * n_items))


def coordinates(S: sparse.csr_array, base: float, n_components: int) -> np.ndarray:
    """The leading axes, of which there are at most n - 1."""
    values, vectors = _leading_eigenpairs(S, min(n_components, S.shape[0] - 1))
    return vectors * np.sqrt(np.clip(base + values, 0, None) / 2)


def is_dense_job(n_items: int, n_components: int) -> bool:
    return n_items <= _DENSE_ITEMS or 4 * n_components >= n_items


def _leading_eigenpairs(S: sparse.csr_array, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues of J S J among centred vectors, in falling order."""
    radius = 1 + abs(S).sum(axis=1).max()  # No eigenvalue is this far from 0.
    if is_dense_job(S.shape[0], count):
        return _by_decomposition(S, count, radius)
    return _by_lanczos(S, count, radius)


def _by_decomposition(
    S: sparse.csr_array, count: int, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    dense = S.toarray()
    dense -= dense.mean(axis=0)
    # The second term sinks the constant vector below all others.
    dense -= dense.mean(axis=1, keepdims=True) + radius / len(dense)
    values, vectors = linalg.eigh(dense, overwrite_a=True, driver="evd")
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def _by_lanczos(S: sparse.csr_array, count: int, radius: float) -> tuple[np.ndarray, np.ndarray]:
    n_items = S.shape[0]
    rng = np.random.default_rng(0)

    def search(known: np.ndarray, n_wanted: int) -> tuple[np.ndarray, np.ndarray]:
        def apply(x: np.ndarray) -> np.ndarray:
            """S is shifted up, so that the known vectors, which are sent to 0, are the lowest."""
            x = x - known @ (known.T @ x)
            y = S @ x + radius * x
            return y - known @ (known.T @ y)

        operator = sparse_linalg.LinearOperator(S.shape, apply, dtype=float)
        start = apply(rng.normal(size=n_items))
        values, vectors = sparse_linalg.eigsh(operator, n_wanted, which="LA", v0=start, tol=1e-13)
        return values - radius, vectors

    constant = np.full((n_items, 1), n_items**-0.5)
    values, vectors = search(constant, count)
    # Lanczos's method can miss copies of a repeated eigenvalue, which symmetric designs have.
    while count > 1:
        [value], vector = search(np.hstack([constant, vectors]), 1)
        lowest = values.argmin()
        if value <= values[lowest] + 1e-9 * radius:
            break
        values[lowest] = value
        vectors[:, lowest] = vector[:, 0]
    order = np.argsort(-values)
    return values[order], vectors[:, order]
