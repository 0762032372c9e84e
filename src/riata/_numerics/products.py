"""Products of a few vectors with chosen rows of a matrix.

BLAS first rearranges the matrix, which for a few vectors takes as long as the product. These read it where
it lies, and keep a tile of 4 x 3 sums in registers. All arrays are C-ordered and of one type.
"""

from typing import Any

from riata._common.arrays import Array, signed, unsigned
from riata._numerics.jit import inlined, leaf_kernel
from riata._numerics.jit.simd import (
    add_outer,
    lanes,
    load,
    prefetch,
    repeat,
    store,
    tile_columns,
    totals,
    zeros,
)

BUNDLE = 4  # vectors that share one reading of the matrix
DEPTH = 16  # rows that are read side by side
ALIASED_DEPTH = 6  # the same, if they compete for the eight ways of one cache set
PREFETCH = 6  # registers' worth of a row that is asked for ahead: two tiles
STRIP = 768  # registers' worth of a row: so much of every vector stays in the cache


@leaf_kernel
def combine(out: Array, weights: Array, x: Array, rows: Array, start: int, stop: int) -> None:
    """out[:, start:stop] += weights[:, :len(rows)] @ x[rows, start:stop]."""
    last = len(out) - 1
    width = lanes(x)
    step = width * len(tile_columns(x, start))
    whole = stop - (stop - start) % step  # where the last full tile ends
    aliased = (x.strides[0] + 32) % 1024 <= 64  # rows about a multiple of 1 KB apart share cache sets
    depth = ALIASED_DEPTH if aliased else DEPTH
    for left in range(start, whole, STRIP * width):
        for top in range(0, len(rows), depth):
            bottom = min(top + depth, len(rows))
            for j in range(left, min(left + STRIP * width, whole), step):
                columns = tile_columns(x, j)
                for i in range(0, len(out), BUNDLE):
                    if i == last:
                        _combine_tile(out, weights, x, rows, top, bottom, (i,), columns, None)
                    else:
                        _combine_tile(out, weights, x, rows, top, bottom, _bundle(i, last), columns, None)
    for j in range(whole, stop, width):
        for i in range(0, len(out), BUNDLE):
            _combine_tile(out, weights, x, rows, signed(0), len(rows), _bundle(i, last), (j,), stop)


@inlined
def _bundle(first: int, last: int) -> tuple[int, int, int, int]:
    """Four rows, of which any beyond the last repeat it."""
    return first, min(first + 1, last), min(first + 2, last), min(first + 3, last)


@inlined
def _combine_tile(
    out: Array, weights: Array, x: Array, rows: Array, top: int, bottom: int, at: Any, columns: Any, stop: Any
) -> None:
    """Add the terms of rows[top:bottom] to the tile of `out` in the rows `at`."""
    sums = load(out, at, columns, stop)
    for k in range(top, bottom):
        row = rows[unsigned(k)]
        prefetch(x, row, columns[0] + PREFETCH * lanes(x))
        sums = add_outer(sums, repeat(weights, at, k), load(x, (row,), columns, stop))
    store(out, at, columns, stop, sums)


@leaf_kernel
def dots(out: Array, vectors: Array, x: Array, rows: Array, start: int, stop: int) -> None:
    """out[:, :len(rows)] += vectors[:, start:stop] @ x[rows, start:stop]'."""
    last = len(out) - 1
    end = len(rows) - 1
    width = lanes(x)
    for left in range(start, stop, STRIP * width):
        right = min(left + STRIP * width, stop)
        for k in range(0, len(rows), 3):
            three = (rows[k], rows[min(k + 1, end)], rows[min(k + 2, end)])
            for i in range(0, len(out), BUNDLE):
                if i == last:
                    for n, total in enumerate(dot_tile(vectors, (i,), x, three, left, right)):
                        if k + n <= end:
                            out[i, k + n] += total
                    continue
                sums = dot_tile(vectors, _bundle(i, last), x, three, left, right)
                for n in range(BUNDLE * 3):
                    if i + n // 3 <= last and k + n % 3 <= end:
                        out[i + n // 3, k + n % 3] += sums[n]


@inlined
def dot_tile(a: Array, a_rows: Any, b: Array, b_rows: Any, start: int, stop: int) -> Any:
    """The flattened a[a_rows, start:stop] @ b[b_rows, start:stop]', for tuples of rows."""
    sums = zeros(b, a_rows, b_rows)
    whole = stop - (stop - start) % lanes(b)
    for j in range(start, whole, lanes(b)):
        sums = add_outer(sums, load(a, a_rows, (j,), None), load(b, b_rows, (j,), None))
    if whole < stop:
        sums = add_outer(sums, load(a, a_rows, (whole,), stop), load(b, b_rows, (whole,), stop))
    return totals(sums)
