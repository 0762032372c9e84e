"""Products of a compressed matrix that SciPy runs slowly. A line is a column of CSC, or a row of CSR."""

from bisect import bisect_right
from functools import reduce
from operator import iadd

import numpy as np

from riata._common.arrays import Array, Sparse, frozen, signed, unsigned
from riata._numerics.jit import kernel, leaf_kernel
from riata._numerics.jit.simd import add_outer, lanes, load, repeat, store, zeros
from riata._numerics.jit.vec8 import aligned
from riata._numerics.threads import in_pieces

LINE = 64  # bytes: the vectors that are multiplied together have one line of the cache for each place
RUN = 256  # entries that are summed apart, to limit the rounding of float32
VISITED = 20  # multiplications that take as long as visiting an entry


def line_products(matrix: Sparse, vectors: Array, lines: Array | None = None) -> Array:
    """(L, lines): the product of each of L vectors with each of those lines, by default all."""
    if lines is None and len(vectors) == 1:
        return (matrix if matrix.format == "csr" else matrix.T).dot(vectors[0])[None]
    data, places, starts = _parts(matrix)
    sizes = np.diff(matrix.indptr) if lines is None else matrix.indptr[lines + 1] - matrix.indptr[lines]
    lines, width = np.arange(len(sizes)) if lines is None else lines, LINE // data.itemsize
    ends = np.cumsum(sizes + 1)  # the work up to the end of each line
    out, total = np.zeros((len(vectors), len(lines)), data.dtype), int(ends[-1]) if len(lines) else 0
    bundle = aligned(vectors.shape[1], width, dtype=data.dtype)
    for k in range(0, len(vectors), width):
        _interleave(np.ascontiguousarray(vectors[k : k + width], data.dtype), bundle)

        def piece(work: slice, out: Array = out[k : k + width]) -> None:
            first, last = (bisect_right(ends, end) for end in (work.start, work.stop))
            _dot_lines(
                data[None], places, starts, lines, first, last, bundle, np.empty((2, width), data.dtype), out
            )

        in_pieces(piece, total, VISITED * total)
    return out


def line_sizes(matrix: Sparse) -> Array:
    """The l1 norm of each line."""
    data, _, starts = _parts(matrix)
    _add_sizes(data, starts, sizes := np.zeros(len(starts) - 1))
    return sizes


def weighted_gram(by_row: Sparse, weights: Array, first: int = 0) -> Array:
    """The rows from `first` on of X' diag(weights) X, for X in CSR with sorted indices."""
    (data, places, starts), weights, (n, m) = _parts(by_row), np.array(weights), by_row.shape

    def of_rows(rows: slice) -> Array:
        lower = np.zeros((m - first, m))
        _add_outer_products(data, places, starts[rows.start :], weights[rows], first, lower)
        return lower

    lower = reduce(
        iadd, in_pieces(of_rows, n, 5 * by_row.nnz**2 / n * (m - first) / m - 20 * m * (m - first))
    )
    lower[:, first:] += np.tril(lower[:, first:], -1).T
    return lower


def _parts(matrix: Sparse) -> tuple[Array, Array, Array]:
    kind = f"u{matrix.indices.itemsize}"
    return frozen(matrix.data), frozen(matrix.indices.view(kind)), frozen(matrix.indptr.view(kind))


@leaf_kernel
def _interleave(vectors: Array, bundle: Array) -> None:
    for i in range(len(bundle)):
        for k in range(bundle.shape[1]):
            bundle[i, k] = vectors[k, i] if k < len(vectors) else 0


@leaf_kernel
def _dot_lines(
    data: Array,
    places: Array,
    starts: Array,
    lines: Array,
    first: int,
    last: int,
    bundle: Array,
    spare: Array,
    out: Array,
) -> None:
    top, columns = (signed(0),), (signed(0), lanes(bundle))
    for n in range(first, last):
        begin, end = signed(starts[lines[n]]), signed(starts[lines[n] + 1])
        for start in range(begin, end, RUN):
            stop = min(start + RUN, end)
            even = odd = zeros(bundle, top, columns)  # two sums, so that neither waits for its last term
            for t in range(start, stop - 1, 2):
                here, after = signed(places[unsigned(t)]), signed(places[unsigned(t + 1)])
                even = add_outer(even, repeat(data, top, t), load(bundle, (here,), columns, None))
                odd = add_outer(odd, repeat(data, top, t + 1), load(bundle, (after,), columns, None))
            if (stop - start) % 2:
                here = signed(places[stop - 1])
                even = add_outer(even, repeat(data, top, stop - 1), load(bundle, (here,), columns, None))
            store(spare, (signed(0), signed(1)), columns, None, even + odd)
            for k in range(len(out)):
                out[k, unsigned(n)] += spare[0, k] + spare[1, k]


@kernel
def _add_sizes(data: Array, starts: Array, sizes: Array) -> None:
    for j in range(len(sizes)):
        for t in range(starts[j], starts[j + 1]):
            sizes[j] += abs(data[t])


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
