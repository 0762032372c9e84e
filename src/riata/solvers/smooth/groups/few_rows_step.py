"""One Newton step on the conditions of `few_rows`, at eight lams at once.

The unknowns are the coefficients a of the unpenalised columns, then the scales s of some groups. Each has a
row of B, U_j or K_g r, which is the change in eta for a unit of it. With W the curvature and K = sum s_g K_g,
    W^(1/2) (change in eta) = (I + W^(1/2) K W^(1/2))^-1 W^(1/2) (B'step - excess),
where the excess is eta less what the unknowns make of it. The conditions are evaluated in float64, and the
step is found in float32.
"""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import leaf_kernel, part
from riata._numerics.jit.vec8 import (
    LANES,
    Eight,
    Table,
    aligned,
    largest,
    registers,
    single,
    spread,
    sqrt,
    table,
    where,
)
from riata.solvers.smooth.groups.cholesky import factorise, row_products, solve_back

MOVED, SOLVED, FAILED = range(3)
TILE = 4  # sums that are kept in registers
MIN_CURVATURE = 1e-10  # of the usual one, since the step is divided by its root
MIN_VIOLATION = 1e-4  # of a step of about 1: a smaller one may be rounding, and frees no scale


class FewRowsData(NamedTuple):
    free: Array  # U'
    kernels: Array  # the K_g
    weights: Array  # of the groups: a table
    offset: Array
    row_weights: Array
    usual_curvature: float  # of the loss in a row of weight 1
    tol: Array


class FewRowsWorkspace(NamedTuple):
    """Tables to work in. The last three are in float32."""

    r: Array
    root: Array  # W^(1/2)
    B: Array  # and after its last row, the excess
    lengths: Array  # of those rows times W^(1/2), by which they are divided
    violation: Array  # the fall in B r that the conditions ask for
    old: Array  # the unknowns, in the units of those lengths
    new: Array
    is_free: Array  # 0 for a scale that is held at zero
    system: Array  # the N x N matrix, with those rows below it
    schur: Array  # the products of those rows, through the inverse of that matrix
    factor: Array  # of their part that joins the free unknowns

    @classmethod
    def allocate(cls, n: int, max_unknowns: int) -> "FewRowsWorkspace":
        rows = max_unknowns + 1
        return cls(
            r=aligned(n, LANES, dtype=float),
            root=aligned(n, LANES, dtype=float),
            B=aligned(rows, n, LANES, dtype=float),
            lengths=aligned(rows, LANES, dtype=float),
            violation=aligned(rows, LANES, dtype=float),
            old=aligned(rows, LANES, dtype=float),
            new=aligned(rows, LANES, dtype=float),
            is_free=aligned(rows, LANES, dtype=float),
            system=aligned(n + rows, n, LANES),
            schur=aligned(rows, rows, LANES),
            factor=aligned(rows, rows, LANES),
        )


@leaf_kernel
def newton_step(
    data: FewRowsData, work: FewRowsWorkspace, eta: Array, unknowns: Array, gradient: Array, curvature: Array
) -> int:
    """Move the rows of `eta` and the table of `unknowns` by a step.

    If they solve the conditions already, only take the excess out of eta.
    """
    n = len(data.offset)
    count = len(unknowns)
    root = table(work.root)
    excess = table(work.B[count])
    for i in range(n):
        floor = MIN_CURVATURE * data.usual_curvature * data.row_weights[i]
        for lane in range(LANES):
            work.B[count, i, lane] = eta[lane, i] - data.offset[i]
            work.r[i, lane] = -gradient[lane, i]
            work.root[i, lane] = max(curvature[lane, i], floor)
        root[i] = sqrt(root[i])
    kkt = _linearise(data, work, table(unknowns), count)
    if largest(1 - (kkt < np.inf)):
        return FAILED

    unsolved = largest(kkt > table(data.tol)[0]) > 0
    if unsolved:
        _form_system(data, work, table(unknowns), count)
        system = table(work.system)
        factorise(system, n, n, n + count + 1)
        for c in range(count + 1):
            row_products(system, n, n + c, n, n + c + 1, n, table(work.schur[c]))
        _nonnegative_step(work, len(data.free), count)

        new = table(work.new)
        lengths = table(work.lengths)
        right = table(work.system[n + count])
        for c in range(count):
            step = single(new[c] - table(work.old)[c])
            table(unknowns)[c] = new[c] * lengths[count] / lengths[c]
            for i in range(n):
                right[i] -= step * system[(n + c) * n + i]
        solve_back(system, n, n, n + count)
        for i in range(n):
            excess[i] = right[i] * lengths[count] / root[i]
    for i in range(n):
        for lane in range(LANES):
            eta[lane, i] -= work.B[count, i, lane]
    return MOVED if unsolved else SOLVED


@part
def _linearise(data: FewRowsData, work: FewRowsWorkspace, unknowns: Table, count: int) -> Eight:
    """Fill in B, the excess and the violations. Returns a bound on the residual of a column of norm 1."""
    n = len(data.offset)
    n_free = len(data.free)
    r = table(work.r)
    excess = table(work.B[count])
    violation = table(work.violation)
    r_squares = spread(0.0)
    for i in range(n):
        r_squares += r[i] * r[i] / data.row_weights[i]

    kkt = spread(0.0)
    for c in range(count):
        row = table(work.B[c])
        if c < n_free:
            for i in range(n):
                row[i] = data.free[c, i]
        else:
            kernel = data.kernels[c - n_free]
            for top in range(0, n, TILE):
                sums = registers(TILE, r)
                for j in range(n):
                    for t in range(TILE):
                        sums[t] += kernel[np.uintp(min(top + t, n - 1)), j] * r[j]
                for t in range(TILE):
                    row[min(top + t, n - 1)] = sums[t]
        product = spread(0.0)
        for i in range(n):
            product += row[i] * r[i]
            excess[i] -= unknowns[c] * row[i]
        if c < n_free:
            violation[c] = product
            kkt = max(abs(product), kkt)
        else:  # linearise 1 / ||Z_g'r||, which is nearly linear in s_g
            weight = table(data.weights)[c - n_free]
            norm = sqrt(max(product, 0))
            violation[c] = product * (norm / weight - 1)
            miss = where(unknowns[c], abs(norm - weight), norm - weight)
            kkt = max(miss * sqrt(r_squares) / max(norm, weight), kkt)

    root = table(work.root)
    excess_squares = spread(0.0)
    for i in range(n):  # the excess moves no gradient by more than the norm of W excess
        shift = root[i] * root[i] * excess[i]
        excess_squares += shift * shift / data.row_weights[i]
    return kkt + sqrt(excess_squares)


@part
def _form_system(data: FewRowsData, work: FewRowsWorkspace, unknowns: Table, count: int) -> None:
    """Fill in the lower half of the matrix and the rows below it, in units that make the step about 1."""
    n = len(data.offset)
    n_free = len(data.free)
    system = table(work.system)
    root = table(work.root)
    for i in range(n * n):
        system[i] = 0.0
    for first in range(n_free, count, TILE):
        scales = registers(TILE, system)
        for t in range(TILE):
            if first + t < count:
                scales[t] = unknowns[first + t] * data.usual_curvature
        for i in range(n):
            for j in range(i + 1):
                total = system[i * n + j]
                for t in range(TILE):
                    total += data.kernels[np.uintp(min(first + t, count - 1) - n_free), i, j] * scales[t]
                system[i * n + j] = total
    relative_root = table(work.system[n])
    for i in range(n):
        relative_root[i] = root[i] / np.sqrt(data.usual_curvature)
        for j in range(i + 1):
            system[i * n + j] *= relative_root[i] * relative_root[j]
        system[i * n + i] += 1

    violation = table(work.violation)
    lengths = table(work.lengths)
    step_size = spread(1e-150)
    for c in range(count + 1):
        row = table(work.B[c])
        squares = spread(1e-300)
        for i in range(n):
            squares += (root[i] * row[i]) * (root[i] * row[i])
        if c < count:
            lengths[c] = sqrt(squares)
            needed = where(unknowns[c], abs(violation[c]), violation[c])  # a zero scale cannot fall
            step_size = max(needed / lengths[c], step_size)
        else:
            lengths[c] = max(sqrt(squares), step_size)
        inverse = 1 / lengths[c]
        for i in range(n):
            system[(n + c) * n + i] = root[i] * row[i] * inverse
    for c in range(count):
        table(work.old)[c] = unknowns[c] * lengths[c] / lengths[count]
        violation[c] /= lengths[c] * lengths[count]


@part
def _nonnegative_step(work: FewRowsWorkspace, n_free: int, count: int) -> None:
    """Set `new` to old + d, for the d that minimises d'Sd / 2 - (violation + the products with the excess).d.

    S is `schur`. No scale may fall below zero: this is the active set method of Lawson and Hanson.
    """
    old = table(work.old)
    new = table(work.new)
    is_free = table(work.is_free)
    schur = table(work.schur)
    factor = table(work.factor)
    step = table(work.factor[count])
    stride = len(work.schur)
    for c in range(count):
        new[c] = old[c]
        is_free[c] = spread(1.0) if c < n_free else old[c] != 0
    full_step = spread(1.0)  # whether the last step met no bound
    for iteration in range(2 * count + 2):
        changes = 1 - full_step
        for c in range(count):
            negative_gradient = table(work.violation)[c] + schur[count * stride + c]
            for other in range(count):
                negative_gradient -= schur[max(c, other) * stride + min(c, other)] * (new[other] - old[other])
            enters = full_step * (1 - is_free[c]) * (negative_gradient > MIN_VIOLATION)
            is_free[c] += enters
            changes += enters
            step[c] = negative_gradient * is_free[c]
            for other in range(c):
                factor[c * stride + other] = schur[c * stride + other] * single(is_free[c] * is_free[other])
            factor[c * stride + c] = schur[c * stride + c] + (1 - is_free[c])
        if iteration and not largest(changes):
            return
        factorise(factor, stride, count, count + 1)
        solve_back(factor, stride, count, count)
        length = spread(1.0)
        for c in range(n_free, count):
            length = min(where(step[c] < 0, -new[c] / step[c], 1), length)
        for c in range(count):
            leaves = (step[c] < 0) * (-new[c] / step[c] <= length) * np.intp(c >= n_free)
            new[c] = where(leaves, 0, new[c] + length * step[c])
            is_free[c] *= 1 - leaves
        full_step = 1 - (length < 1)
