"""Products of a compressed matrix that SciPy runs slowly. A line is a column of CSC, or a row of CSR."""

from bisect import bisect_right
from functools import reduce
from operator import iadd
from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array, Sparse, frozen, signed, unsigned
from riata._numerics.jit import kernel, leaf_kernel
from riata._numerics.jit.simd import add_outer, lanes, load, repeat, store, zeros
from riata._numerics.jit.vec8 import CACHE_LINE, aligned
from riata._numerics.threads import in_pieces, summed

MAX_FILLED = 0.25  # of a matrix: past this, BLAS on dense blocks forms its Gram matrix sooner
BLOCK = 250_000  # entries in such a block
SUM_LENGTH = 256  # entries that are summed apart, to limit the rounding of float32
# In dense multiplications, the cost of:
ENTRY_COST = 20  # visiting a stored entry, or an entry of a thread's own Gram matrix
PAIR_COST = 5  # multiplying two stored entries


class CompressedLines(NamedTuple):
    """SciPy's three arrays, read-only and with unsigned indices."""

    data: Array  # (1, nnz): a matrix, as the vector instructions need
    indices: Array
    indptr: Array


def line_products(matrix: Sparse, vectors: Array, lines: Array | None = None) -> Array:
    """(L, lines): the product of each of L vectors with each of those lines, by default all."""
    if lines is None:
        if len(vectors) == 1:
            return (matrix if matrix.format == "csr" else matrix.T).dot(vectors[0])[None]
        lines = np.arange(len(matrix.indptr) - 1)
        sizes = np.diff(matrix.indptr)
    else:
        sizes = matrix.indptr[lines + 1] - matrix.indptr[lines]
    compressed = _compressed(matrix)
    dtype = matrix.dtype
    ends = np.cumsum(sizes + 1)  # the work up to the end of each line
    total = int(ends[-1]) if len(lines) else 0
    out = np.zeros((len(vectors), len(lines)), dtype)
    # The vectors that are multiplied together have one cache line for each index.
    width = CACHE_LINE // dtype.itemsize
    interleaved = aligned(vectors.shape[1], width, dtype=dtype)
    for k in range(0, len(vectors), width):
        _interleave(np.ascontiguousarray(vectors[k : k + width], dtype), interleaved)

        def piece(work: slice, out: Array = out[k : k + width]) -> None:
            first = bisect_right(ends, work.start)
            last = bisect_right(ends, work.stop)
            _dot_lines(compressed, lines, first, last, interleaved, np.empty((2, width), dtype), out)

        in_pieces(piece, total, ENTRY_COST * total)
    return out


def line_sizes(matrix: Sparse) -> Array:
    """The l1 norm of each line."""
    norms = np.zeros(len(matrix.indptr) - 1)
    _add_l1_norms(_compressed(matrix), norms)
    return norms


def weighted_gram(by_row: Sparse, weights: Array, first: int = 0) -> Array:
    """The rows from `first` on of X' diag(weights) X, for X in CSR with sorted indices."""
    compressed = _compressed(by_row)
    weights = np.array(weights)
    n, m = by_row.shape

    def of_dense_rows(rows: slice) -> Array:
        block = by_row[rows].toarray()
        return (block[:, first:].T * weights[rows]) @ block

    if by_row.nnz > MAX_FILLED * n * m:
        return summed(of_dense_rows, n, max(BLOCK // m, 64), m * (m - first))

    def of_rows(rows: slice) -> Array:
        lower = np.zeros((m - first, m))
        _add_outer_products(compressed, weights, rows.start, rows.stop, first, lower)
        return lower

    pairs = by_row.nnz**2 / n * (m - first) / m
    lower = reduce(iadd, in_pieces(of_rows, n, PAIR_COST * pairs - ENTRY_COST * m * (m - first)))
    square = lower[:, first:]
    square += square.T
    np.fill_diagonal(square, square.diagonal() / 2)
    return lower


def shifted_gram(by_row: Sparse, shift: Array, weights: Array, first: int = 0) -> Array:
    """The same of X - 1 c', for c = `shift`: X'WX - s c' - c s', with s = X'w - c sum(w) / 2."""
    sums = weights @ by_row - shift * weights.sum() / 2
    total = weighted_gram(by_row, weights, first)
    total -= np.column_stack([sums, shift])[first:] @ np.array([shift, sums])
    return total


def _compressed(matrix: Sparse) -> CompressedLines:
    kind = f"u{matrix.indices.itemsize}"
    return CompressedLines(
        frozen(matrix.data[None]), frozen(matrix.indices.view(kind)), frozen(matrix.indptr.view(kind))
    )


@leaf_kernel
def _interleave(vectors: Array, out: Array) -> None:
    """out = vectors', padded with zeros."""
    for i in range(len(out)):
        for k in range(out.shape[1]):
            out[i, k] = vectors[k, i] if k < len(vectors) else 0


@leaf_kernel
def _dot_lines(
    matrix: CompressedLines, lines: Array, first: int, last: int, vectors: Array, scratch: Array, out: Array
) -> None:
    """Add the products of lines[first:last] with the interleaved vectors to those columns of `out`."""
    data, indices, indptr = matrix
    top = (signed(0),)  # the one row of a tile
    columns = (signed(0), lanes(vectors))
    for n in range(first, last):
        end = signed(indptr[lines[n] + 1])
        for start in range(signed(indptr[lines[n]]), end, SUM_LENGTH):
            stop = min(start + SUM_LENGTH, end)
            even = odd = zeros(vectors, top, columns)  # two sums, so that neither waits for its last term
            for t in range(start, stop - 1, 2):
                here = signed(indices[unsigned(t)])
                after = signed(indices[unsigned(t + 1)])
                even = add_outer(even, repeat(data, top, t), load(vectors, (here,), columns, None))
                odd = add_outer(odd, repeat(data, top, t + 1), load(vectors, (after,), columns, None))
            if (stop - start) % 2:
                here = signed(indices[stop - 1])
                even = add_outer(even, repeat(data, top, stop - 1), load(vectors, (here,), columns, None))
            store(scratch, (signed(0), signed(1)), columns, None, even + odd)  # the tuples join
            for k in range(len(out)):
                out[k, unsigned(n)] += scratch[0, k] + scratch[1, k]


@kernel
def _add_l1_norms(matrix: CompressedLines, norms: Array) -> None:
    data, _, indptr = matrix
    for j in range(len(norms)):
        for t in range(indptr[j], indptr[j + 1]):
            norms[j] += abs(data[0, t])


@kernel
def _add_outer_products(
    matrix: CompressedLines, weights: Array, start: int, stop: int, first: int, lower: Array
) -> None:
    """Add weights[i] x_i x_i', for start <= i < stop, to the lower triangle's rows from `first` on."""
    data, indices, indptr = matrix
    for i in range(start, stop):
        begin = unsigned(indptr[i])
        for s in range(begin, unsigned(indptr[i + 1])):
            if indices[s] >= first:
                row = unsigned(signed(indices[s]) - first)
                scaled = weights[i] * data[0, s]
                for t in range(begin, s + unsigned(1)):
                    lower[row, indices[t]] += scaled * data[0, t]
