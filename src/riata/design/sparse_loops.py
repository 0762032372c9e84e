"""Products of a compressed matrix that SciPy runs slowly. A line is a column of CSC, or a row of CSR."""

import numpy as np

from riata.arrays import Array, Sparse, frozen
from riata.compiled import kernel
from riata.compiled.products import BUNDLE


def line_products(matrix: Sparse, vectors: Array, lines: Array | None = None) -> Array:
    """(L, lines): the product of each of L vectors with each of those lines, by default all."""
    count = len(vectors)
    if lines is None and count == 1:
        return (matrix if matrix.format == "csr" else matrix.T).dot(vectors[0])[None]
    lines = np.arange(len(matrix.indptr) - 1) if lines is None else lines
    padded = np.zeros((count + -count % BUNDLE, vectors.shape[1]))
    padded[:count] = vectors
    out, parts = np.empty((len(padded), len(lines))), _parts(matrix)
    for k in range(0, len(padded), BUNDLE):
        _dot_lines(*parts, lines, padded[k : k + BUNDLE].T.copy(), out[k : k + BUNDLE])
    return out[:count]


def weighted_gram(by_row: Sparse, weights: Array, first: int = 0) -> Array:
    """The rows from `first` on of X' diag(weights) X, for X in CSR with sorted indices."""
    lower = np.zeros((by_row.shape[1] - first, by_row.shape[1]))
    _add_outer_products(*_parts(by_row), np.array(weights), first, lower)
    lower[:, first:] += np.tril(lower[:, first:], -1).T
    return lower


def _parts(matrix: Sparse) -> tuple[Array, Array, Array]:
    unsigned = f"u{matrix.indices.itemsize}"
    return frozen(matrix.data), frozen(matrix.indices.view(unsigned)), frozen(matrix.indptr.view(unsigned))


@kernel
def _dot_lines(data: Array, places: Array, starts: Array, lines: Array, bundle: Array, out: Array) -> None:
    for n in range(len(lines)):
        a = b = c = d = 0.0
        for t in range(np.uint64(starts[lines[n]]), np.uint64(starts[lines[n] + 1])):
            x, i = data[t], places[t]
            a, b, c, d = (
                a + x * bundle[i, 0],
                b + x * bundle[i, 1],
                c + x * bundle[i, 2],
                d + x * bundle[i, 3],
            )
        out[0, n], out[1, n], out[2, n], out[3, n] = a, b, c, d


@kernel
def _add_outer_products(
    data: Array, places: Array, starts: Array, weights: Array, first: int, lower: Array
) -> None:
    for i in range(len(weights)):
        begin = np.uint64(starts[i])
        for s in range(begin, np.uint64(starts[i + 1])):
            if places[s] >= first:
                row, scaled = np.uint64(places[s] - first), weights[i] * data[s]
                for t in range(begin, s + np.uint64(1)):
                    lower[row, places[t]] += scaled * data[t]
