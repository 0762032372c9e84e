"""Products of H with eight changes at once, in float32.

They act on changes in b, never on b, so their error falls with the step. Each takes columns[first:last], and
a table with K rows for each entry of `columns`. Dense columns go a tile at a time, to share each load.

A dense state is *woven*, so that one load of two entries of a column serves two products: of rows a and b
of the plain state, it holds woven(a, b) and then swapped(woven(b, a)).
"""

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import inlined, part
from riata._numerics.jit.simd import prefetch
from riata._numerics.jit.vec8 import Table, largest, pair, registers, spread, swapped, woven
from riata.solvers.smooth.groups.layout import GRAM, SPARSE, Quadratic

TILE = 4


@part
def gather(q: Quadratic, state: Table, columns: Array, first: int, last: int, out: Table) -> None:
    """Set `out` to -H e."""
    x, K, width = q.matrix, q.outputs, q.matrix.shape[1]
    if q.kind == SPARSE:
        for c in range(first, last):
            for k in range(K):
                total = spread(np.float32(0))
                for t in range(q.indptr[columns[c]], q.indptr[columns[c] + np.uintp(1)]):
                    total += q.data[t] * state[q.indices[t] * K + k]
                out[c * K + k] = total
    elif q.kind == GRAM:
        for c in range(first, last):
            for k in range(K):
                j = np.intp(columns[c])
                one, other = state[k * width + j - j % 2], swapped(state[k * width + j - j % 2 + 1])
                out[c * K + k] = woven(other, one) if j % 2 else woven(one, other)
    else:
        for c in range(first, last, TILE):
            tile, ahead = _tile(x, columns, c, last), columns[min(c + TILE, len(columns) - 1)]
            for k in range(K):
                sums = registers(8, state)
                for half in range(width // 2):
                    prefetch(x, ahead, 8 * half)
                    one, other = state[k * width + 2 * half], state[k * width + 2 * half + 1]
                    for t in range(TILE):
                        entries = pair(tile[t], half)
                        sums[2 * t] += entries * one
                        sums[2 * t + 1] += entries * other
                for t in range(TILE):
                    if c + t < last:
                        out[(c + t) * K + k] = sums[2 * t] + swapped(sums[2 * t + 1])


@part
def scatter(q: Quadratic, state: Table, columns: Array, first: int, last: int, step: Table) -> None:
    """Bring the state up to date with a step."""
    x, K, width = q.matrix, q.outputs, q.matrix.shape[1]
    if q.kind == SPARSE:
        for c in range(first, last):
            _scatter_sparse(q, state, columns[c], step, c * K)
        return
    for c in range(first, last, TILE):
        tile = _tile(x, columns, c, last)
        for k in range(K):
            steps, moves = registers(8, state), spread(np.float32(0))
            for t in range(TILE):
                if c + t < last:
                    steps[2 * t], steps[2 * t + 1] = step[(c + t) * K + k], swapped(step[(c + t) * K + k])
                moves += steps[2 * t] != 0
            for half in range(width // 2 if largest(moves) else 0):
                one, other = state[k * width + 2 * half], state[k * width + 2 * half + 1]
                for t in range(TILE):
                    entries = pair(tile[t], half)
                    one, other = one - entries * steps[2 * t], other - entries * steps[2 * t + 1]
                state[k * width + 2 * half], state[k * width + 2 * half + 1] = one, other


@part
def entry(q: Quadratic, j: int, other: int) -> np.float32:
    """The entry of a dense H between two columns."""
    if q.kind == GRAM:
        return q.matrix[j, other]
    total = np.float32(0)
    for i in range(q.matrix.shape[1]):
        total += q.matrix[j, i] * q.matrix[other, i]
    return total


@inlined
def _tile(x: Array, columns: Array, c: int, last: int) -> tuple[Array, Array, Array, Array]:
    """The columns from c on; the last one fills any gap."""
    end = last - 1
    return (
        x[columns[c]],
        x[columns[min(c + 1, end)]],
        x[columns[min(c + 2, end)]],
        x[columns[min(c + 3, end)]],
    )


@part
def _scatter_sparse(q: Quadratic, state: Table, j: int, step: Table, at: int) -> None:
    K, moves = q.outputs, spread(np.float32(0))
    for k in range(K):
        moves += step[at + k] != 0
    if not largest(moves):
        return
    for t in range(q.indptr[j], q.indptr[j + np.uintp(1)]):
        row, value, shared = q.indices[t], q.data[t], spread(np.float32(0))
        if K == 1:
            state[row] -= value * q.d[row, 0] * step[at]
            continue
        for k in range(K):
            shared += q.v[row, k] * step[at + k]
        for k in range(K):
            state[row * K + k] -= value * (q.d[row, k] * step[at + k] - q.v[row, k] * shared)
