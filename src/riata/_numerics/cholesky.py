"""An updating Cholesky factorisation: variables are appended and deleted, and nothing is factored anew.

Of `width` variables, the first `count` are factored. The array `factor` holds the upper trapezoid [R S], with
    R'R = A[:count, :count],    R'S = A[:count, count:width].
A square factor has width = count. S makes it cheap to append any of the other variables, and gives their
part of A d for a step d at no further cost. See Gill, Golub, Murray and Saunders (1974), "Methods for
modifying matrix factorizations".
"""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array, signed, unsigned
from riata._numerics.jit import inlined, leaf_kernel, part
from riata._numerics.jit.simd import lanes, read_only
from riata._numerics.products import combine

PAD = 24  # zeros after each row that `fill_rows` writes, so that its products run in whole SIMD tiles
PANEL = 12  # rows that are eliminated together, in one pass over the rows above
MIN_PIVOT = 0.1  # of the damping: a smaller pivot is rounding error, or a sign that A is indefinite


class ShiftedMatrix(NamedTuple):
    """A = matrix[order][:, order] + diag(shift)."""

    matrix: Array
    order: Array
    shift: Array  # raised where A proves not to be positive definite
    damping: float  # the share of the diagonal of `matrix` that a pivot should reach


class PanelWorkspace(NamedTuple):
    weights: Array  # (PANEL, width) for `fill_rows`; (vectors, PANEL) for the solves of many
    row_numbers: Array  # 0, 1, ..., width - 1


def empty_factor(count: int, width: int) -> Array:
    """Rows are an odd number of cache lines, of 8 entries, apart: so they do not evict each other."""
    lines = (width + PAD + 7) // 8
    return np.empty((count, 8 * (lines | 1)))


@leaf_kernel
def fill_rows(
    factor: Array, a: ShiftedMatrix, rows: tuple[int, int], columns: tuple[int, int], space: PanelWorkspace
) -> None:
    """Compute a block of the factor: new rows, to append variables, or new columns of S.

    Row t is (A[t] - sum_{s < t} factor[s, t] factor[s]) / factor[t, t], from the diagonal on.
    """
    stop = columns[1]
    for first in range(rows[0], rows[1], PANEL):
        last = min(first + PANEL, rows[1])
        start = max(columns[0], first)
        for t in range(first, last):
            source = a.matrix[a.order[t]]
            for k in range(unsigned(start), unsigned(stop)):
                factor[t, k] = source[unsigned(a.order[k])]
            for k in range(PAD):
                factor[t, stop + k] = 0
        _eliminate(factor, first, last, signed(0), start, stop, space)
        for t in range(first, last):
            begin = max(start, t)
            _eliminate(factor, t, t + 1, first, begin, stop, space)
            if begin == t:
                factor[t, t] = np.sqrt(_positive_pivot(a, t, factor[t, t] + a.shift[t]))
                begin += 1
            scale = 1 / factor[t, t]
            for k in range(unsigned(begin), unsigned(stop)):
                factor[t, k] *= scale


@part
def _eliminate(
    factor: Array, first: int, last: int, top: int, start: int, stop: int, space: PanelWorkspace
) -> None:
    """In columns start:stop, subtract from the rows first:last their multiples of the rows top:first."""
    for s in range(unsigned(top), unsigned(first)):
        for t in range(unsigned(first), unsigned(last)):
            space.weights[t - unsigned(first), s - unsigned(top)] = -factor[s, t]
    padded = stop + (start - stop) % (3 * lanes(factor))
    combine(factor[first:last], space.weights, read_only(factor), space.row_numbers[top:first], start, padded)


@inlined
def _positive_pivot(a: ShiftedMatrix, t: int, pivot: float) -> float:
    """Raise shift[t] if the pivot is too small: a little for rounding, and much for a negative shift.

    After a barely positive pivot of an indefinite matrix, the later ones would fail in turn.
    """
    diagonal = a.matrix[a.order[t], a.order[t]]
    if pivot > MIN_PIVOT * a.damping * diagonal:
        return pivot
    wanted = a.damping * diagonal if a.shift[t] >= 0 else diagonal
    raised = abs(wanted - pivot) + 1e-300
    a.shift[t] += raised - pivot
    return raised


@leaf_kernel
def forward_solve(factor: Array, count: int, width: int, vector: Array) -> None:
    """Replace r = vector[:count] by z = R^-T r, and subtract S'z from vector[count:width]."""
    first = 0
    while first < count and vector[first] == 0:  # leading zeros stay zero
        first += 1
    while first < count:
        last = first + (4 if first + 4 <= count else 1)
        for t in range(first, last):
            for s in range(first, t):
                vector[t] -= factor[s, t] * vector[s]
            vector[t] /= factor[t, t]
        a = vector[first]
        if last == first + 1:
            for k in range(unsigned(last), unsigned(width)):
                vector[k] -= a * factor[first, k]
        else:  # four rows share one pass over the vector
            b = vector[first + 1]
            c = vector[first + 2]
            d = vector[first + 3]
            for k in range(unsigned(last), unsigned(width)):
                upper = a * factor[first, k] + b * factor[first + 1, k]
                vector[k] -= upper + c * factor[first + 2, k] + d * factor[first + 3, k]
        first = last


@leaf_kernel
def back_solve(factor: Array, count: int, z: Array, out: Array) -> None:
    """out[:count] = R^-1 z[:count]."""
    for last in range(count, 0, -4):
        first = max(last - 4, 0)
        # Four rows share one pass over the entries that are known.
        second = min(first + 1, last - 1)
        third = min(first + 2, last - 1)
        a = b = c = d = 0.0
        for k in range(unsigned(last), unsigned(count)):
            a += factor[first, k] * out[k]
            b += factor[second, k] * out[k]
            c += factor[third, k] * out[k]
            d += factor[last - 1, k] * out[k]
        known = (a, b, c, d)
        for t in range(last - 1, first - 1, -1):
            total = z[t] - known[t - first]
            for k in range(t + 1, last):
                total -= factor[t, k] * out[k]
            out[t] = total / factor[t, t]


@leaf_kernel
def append_column(factor: Array, count: int, column: Array, min_pivot: float) -> float:
    """Extend a square factor by a variable whose column of A is column[: count + 1], which is overwritten.

    Returns the pivot, the square of the new diagonal entry, before it is raised to `min_pivot`.
    """
    forward_solve(factor, count, count, column)
    pivot = column[count]
    for k in range(count):
        factor[k, count] = column[k]
        pivot -= column[k] * column[k]
    factor[count, count] = np.sqrt(max(pivot, min_pivot))
    return pivot


@leaf_kernel
def delete(factor: Array, count: int, width: int, position: int, vectors: Array, spare: Array) -> None:
    """Take a variable out of R, by Givens rotations. It moves to place count - 1, the first column of S.

    Each row of `vectors` is a result of `forward_solve`, and stays one. The row that the factor loses
    is left in spare[count - 1 : width].
    """
    last = count - 1
    for t in range(position + 1):
        move_to_end(factor[t, position:count])
    for k in range(unsigned(position), unsigned(width)):
        spare[k] = factor[position, k]
    for t in range(position, last):  # rotate the deleted row, in `spare`, into row t + 1, which moves up
        inverse = 1 / np.sqrt(factor[t + 1, t + 1] ** 2 + spare[t] ** 2)
        cosine = factor[t + 1, t + 1] * inverse
        sine = spare[t] * inverse
        _rotate(cosine, sine, factor[t + 1, t + 1 : count], spare[t:last], factor[t, t:last])
        _rotate(cosine, sine, factor[t + 1, count:width], spare[count:width], factor[t, count:width])
        factor[t, last] = sine * spare[last]
        spare[last] *= cosine
        for i in range(len(vectors)):
            deleted = vectors[i, t]
            vectors[i, t] = cosine * vectors[i, t + 1] + sine * deleted
            vectors[i, t + 1] = cosine * deleted - sine * vectors[i, t + 1]
    for i in range(len(vectors)):
        deleted = vectors[i, last]
        vectors[i, last] = 0.0
        for k in range(unsigned(last), unsigned(width)):
            vectors[i, k] += deleted * spare[k]


@inlined
def move_to_end(values: Array) -> None:
    """Move the first entry behind the others."""
    first = values[0]
    for k in range(len(values) - 1):
        values[k] = values[k + 1]
    values[len(values) - 1] = first


@inlined
def _rotate(cosine: float, sine: float, row: Array, spare: Array, out: Array) -> None:
    for k in range(len(out)):
        upper = row[k]
        lower = spare[k]
        out[k] = cosine * upper + sine * lower
        spare[k] = cosine * lower - sine * upper
