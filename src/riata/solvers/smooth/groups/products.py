"""Products of H with eight changes at once, in float32.

They act on changes in b, never on b, so their error falls with the step. Each takes columns[first:last], and
a table with K rows for each entry of `columns`. Dense columns go a tile at a time, to share each load.

A dense residual is interleaved, so that one load of two entries of a column serves two products: in place of
two plain rows a and b, it holds woven(a, b) and then swapped(woven(b, a)).
"""

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import inlined, part
from riata._numerics.jit.simd import prefetch
from riata._numerics.jit.vec8 import Table, largest, pair, registers, spread, swapped, woven
from riata.solvers.smooth.groups.layout import GRAM, SPARSE, ScaledHessian

TILE = 4  # columns, whose eight sums fit the registers


@part
def gather(
    hessian: ScaledHessian, residual: Table, columns: Array, first: int, last: int, out: Table
) -> None:
    """Set `out` to -H e."""
    matrix = hessian.matrix
    K = hessian.outputs
    width = matrix.shape[1]
    if hessian.kind == SPARSE:
        for c in range(first, last):
            for k in range(K):
                total = spread(np.float32(0))
                for t in range(hessian.indptr[columns[c]], hessian.indptr[columns[c] + np.uintp(1)]):
                    total += hessian.data[t] * residual[hessian.indices[t] * K + k]
                out[c * K + k] = total
    elif hessian.kind == GRAM:
        for c in range(first, last):
            for k in range(K):
                j = np.intp(columns[c])
                even = residual[k * width + j - j % 2]
                odd = swapped(residual[k * width + j - j % 2 + 1])
                out[c * K + k] = woven(odd, even) if j % 2 else woven(even, odd)
    else:
        for c in range(first, last, TILE):
            tile = _tile(matrix, columns, c, last)
            next_column = columns[min(c + TILE, len(columns) - 1)]
            for k in range(K):
                sums = registers(8, residual)
                for half in range(width // 2):
                    prefetch(matrix, next_column, 8 * half)
                    even = residual[k * width + 2 * half]
                    odd = residual[k * width + 2 * half + 1]
                    for t in range(TILE):
                        entries = pair(tile[t], half)
                        sums[2 * t] += entries * even
                        sums[2 * t + 1] += entries * odd
                for t in range(TILE):
                    if c + t < last:
                        out[(c + t) * K + k] = sums[2 * t] + swapped(sums[2 * t + 1])


@part
def scatter(
    hessian: ScaledHessian, residual: Table, columns: Array, first: int, last: int, step: Table
) -> None:
    """Bring the residual up to date with a step."""
    K = hessian.outputs
    if hessian.kind == SPARSE:
        for c in range(first, last):
            _scatter_sparse(hessian, residual, columns[c], step, c * K)
        return
    width = hessian.matrix.shape[1]
    for c in range(first, last, TILE):
        tile = _tile(hessian.matrix, columns, c, last)
        for k in range(K):
            steps = registers(8, residual)
            moves = spread(np.float32(0))
            for t in range(TILE):
                if c + t < last:
                    steps[2 * t] = step[(c + t) * K + k]
                    steps[2 * t + 1] = swapped(steps[2 * t])
                moves += steps[2 * t] != 0
            if not largest(moves):
                continue
            for half in range(width // 2):
                even = residual[k * width + 2 * half]
                odd = residual[k * width + 2 * half + 1]
                for t in range(TILE):
                    entries = pair(tile[t], half)
                    even -= entries * steps[2 * t]
                    odd -= entries * steps[2 * t + 1]
                residual[k * width + 2 * half] = even
                residual[k * width + 2 * half + 1] = odd


@part
def entry(kind: int, matrix: Array, j: int, other: int) -> np.float32:
    """The entry of a dense H between two columns."""
    if kind == GRAM:
        return matrix[j, other]
    total = np.float32(0)
    for i in range(matrix.shape[1]):
        total += matrix[j, i] * matrix[other, i]
    return total


@inlined
def _tile(matrix: Array, columns: Array, c: int, last: int) -> tuple[Array, Array, Array, Array]:
    """The columns from c on; the last one fills any gap."""
    return (
        matrix[columns[c]],
        matrix[columns[min(c + 1, last - 1)]],
        matrix[columns[min(c + 2, last - 1)]],
        matrix[columns[min(c + 3, last - 1)]],
    )


@part
def _scatter_sparse(hessian: ScaledHessian, residual: Table, j: int, step: Table, first: int) -> None:
    """For column j, whose step is in the rows from `first` on."""
    K = hessian.outputs
    d = hessian.d
    v = hessian.v
    moves = spread(np.float32(0))
    for k in range(K):
        moves += step[first + k] != 0
    if not largest(moves):
        return
    for t in range(hessian.indptr[j], hessian.indptr[j + np.uintp(1)]):
        row = hessian.indices[t]
        value = hessian.data[t]
        if K == 1:
            residual[row] -= value * d[row, 0] * step[first]
            continue
        along_v = spread(np.float32(0))
        for k in range(K):
            along_v += v[row, k] * step[first + k]
        for k in range(K):
            residual[row * K + k] -= value * (d[row, k] * step[first + k] - v[row, k] * along_v)
