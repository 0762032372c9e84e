"""A Cholesky factorisation that stops part of the way, and follows changes in what it has eliminated.

Of m coordinates in some order, the first `count` are members. Row t < count of `factor` is, from entry t to
entry m, column t of L, where L L' agrees with H + diag(shift) in the members' columns. Beyond m it has PAD
zeros. `scratch` has rows like the factor's, PANEL at least and one for each vector.
`counting` is 0, 1, 2, ...
"""

from typing import Any

import numpy as np

from riata._common.arrays import Array, unsigned
from riata._numerics.jit import inlined, leaf_kernel, part
from riata._numerics.jit.simd import lanes, read_only
from riata._numerics.products import combine, dots

PAD = 24
PANEL = 12  # rows that are formed, or solved for, together


def empty_factor(count: int, m: int, dtype: Any) -> Array:
    """Room for a factor. Rows an odd number of cache lines apart do not crowd each other out."""
    line = 64 // np.dtype(dtype).itemsize
    return np.empty((count, line * (-(-(m + PAD) // line) | 1)), dtype)


@leaf_kernel
def form_rows(
    h: Array,
    order: Array,
    shift: Array,
    damping: float,
    factor: Array,
    rows: tuple[int, int],
    entries: tuple[int, int],
    scratch: Array,
    counting: Array,
) -> None:
    """Fill in a range of entries of a range of rows: of new members, or of old ones for new coordinates.

    A pivot that rounding leaves too small is mended by a larger shift. One that a negative shift leaves too
    small is mended by a far larger one, or the later pivots would fail in turn.
    """
    for first in range(rows[0], rows[1], PANEL):
        last, start, stop = min(first + PANEL, rows[1]), max(entries[0], first), entries[1]
        places = order[start:stop]
        for t in range(first, last):
            row, source = factor[t, start:stop], h[order[t]]
            for k in range(len(row)):
                row[k] = source[unsigned(places[k])]
            for k in range(PAD):
                factor[t, stop + k] = 0
        for s in range(first):
            above = factor[s, first:last]
            for t in range(len(above)):
                scratch[t, s] = -above[t]
        _add_rows(factor[first:last], scratch, factor, counting[:first], start, stop)
        for t in range(first, last):
            for s in range(first, t):
                scratch[0, s - first] = -factor[s, t]
            begin = max(start, t)
            _add_rows(factor[t : t + 1], scratch, factor, counting[first:t], begin, stop)
            if begin == t:
                least, pivot = damping * h[order[t], order[t]], factor[t, t] + shift[t]
                if not pivot > 0.1 * least:
                    mended = abs((least if shift[t] >= 0 else h[order[t], order[t]]) - pivot) + 1e-300
                    pivot, shift[t] = mended, shift[t] + mended - pivot
                factor[t, t], begin = np.sqrt(pivot), t + 1
            row, scale = factor[t, begin:stop], factor.dtype.type(1 / factor[t, t])
            for k in range(len(row)):
                row[k] *= scale


@leaf_kernel
def drop(factor: Array, count: int, m: int, gone: int, solved: Array, scratch: Array) -> None:
    """Move the member at position `gone` behind the others, and out. Its row of the factor stays behind them.

    `solved`, a result of `solve_forward`, follows, but for the r of that member: subtract it from its entry.
    """
    last, extra, carried = count - 1, scratch[0], solved[gone]
    for t in range(gone + 1 if gone < last else 0):
        move_back(factor[t, gone:count])
    spare, row = extra[gone:m], factor[gone, gone:m]
    for k in range(len(row)):
        spare[k] = row[k]
    for t in range(gone, last):  # rotate the row of `gone` into each later one
        a, b = np.float64(factor[t + 1, t + 1]), np.float64(extra[t])
        inverse = 1 / np.sqrt(a * a + b * b)
        cosine, sine = (
            factor.dtype.type(a * inverse),
            factor.dtype.type(b * inverse),
        )
        _rotate(cosine, sine, factor[t + 1, t + 1 : count], extra[t:last], factor[t, t:last])
        _rotate(cosine, sine, factor[t + 1, count:m], extra[count:m], factor[t, count:m])
        factor[t, last], extra[last] = sine * extra[last], cosine * extra[last]
        solved[t], carried = cosine * solved[t + 1] + sine * carried, cosine * carried - sine * solved[t + 1]
    solved[last], rest, spare, row = 0, solved[last:m], extra[last:m], factor[last, last:m]
    for k in range(len(rest)):
        rest[k], row[k] = rest[k] + carried * spare[k], spare[k]


@inlined
def _rotate(cosine: float, sine: float, row: Array, extra: Array, out: Array) -> None:
    for k in range(len(out)):
        out[k], extra[k] = cosine * row[k] + sine * extra[k], cosine * extra[k] - sine * row[k]


@leaf_kernel
def bring_forward(matrix: Array, first: int, others: Array) -> None:
    """Swap the columns from `first` on with the `others`, which increase."""
    placed = 0
    while placed < len(others) and others[placed] == first + placed:
        placed += 1
    for row in range(len(matrix) if placed < len(others) else 0):
        for n in range(placed, len(others)):
            here, there = unsigned(first + n), unsigned(others[n])
            matrix[row, here], matrix[row, there] = matrix[row, there], matrix[row, here]


@inlined
def move_back(values: Array) -> None:
    """Move the first entry to the end."""
    first = values[0]
    for k in range(len(values) - 1):
        values[k] = values[k + 1]
    values[len(values) - 1] = first


@leaf_kernel
def solve_forward(
    factor: Array, start: int, count: int, m: int, vectors: Array, scratch: Array, counting: Array
) -> None:
    """In each row of `vectors`, replace the members' part r, which is zero before `start`, by z = L^-1 r.

    The rest has L z subtracted, which is H d for the step d that solves the members' equations.
    """
    for first in range(start, count, PANEL):
        last = min(first + PANEL, count)
        for t in range(unsigned(first), unsigned(last)):
            inverse = 1 / factor[t, t]
            for i in range(len(vectors)):
                total = vectors[i, t]
                for s in range(unsigned(first), t):
                    total -= factor[s, t] * vectors[i, s]
                vectors[i, t], scratch[i, t - unsigned(first)] = total * inverse, -total * inverse
        _add_rows(vectors, scratch, factor, counting[first:last], last, m)


@leaf_kernel
def solve_back(
    factor: Array, count: int, stop: int, z: Array, steps: Array, scratch: Array, counting: Array
) -> None:
    """Solve L'd = z for the members' part of each row d of `steps`. From there to `stop`, d is given."""
    for last in range(count, 0, -PANEL):
        first = max(last - PANEL, 0)
        for i in range(len(steps)):
            for t in range(PANEL):
                scratch[i, t] = 0
        dots(scratch[: len(steps)], steps, read_only(factor), counting[first:last], last, stop)
        for back in range(1, last - first + 1):
            t = unsigned(last - back)
            inverse = 1 / factor[t, t]
            for i in range(len(steps)):
                total = z[i, t] - scratch[i, t - unsigned(first)]
                for later in range(1, back):
                    total -= factor[t, unsigned(last - later)] * steps[i, unsigned(last - later)]
                steps[i, t] = total * inverse


@part
def _add_rows(out: Array, weights: Array, factor: Array, rows: Array, start: int, stop: int) -> None:
    """`combine`, run on among the zeros so as to leave no odd remainder."""
    combine(out, weights, read_only(factor), rows, start, stop + (start - stop) % (3 * lanes(factor)))
