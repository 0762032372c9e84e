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
from riata.solvers.smooth.groups.cholesky import dots, factorise, solve_back

MOVED, SOLVED, FAILED = range(3)
TILE = 4


class Conditions(NamedTuple):
    free: Array  # U'
    kernels: Array  # the K_g
    weights: Array  # of the groups: a table
    offset: Array
    row_weights: Array
    stiffness: float
    tol: Array


class Space(NamedTuple):
    """Tables to work in."""

    r: Array
    root: Array  # W^(1/2)
    B: Array  # and after its last row, the excess
    lengths: Array  # of those rows times W^(1/2), by which they are divided
    wanted: Array  # the fall in B r
    now: Array  # the unknowns, in the units of those lengths
    new: Array
    moving: Array  # 0 for a scale that is held at zero
    system: Array  # the N x N matrix, with those rows below it
    products: Array  # of those rows, through the inverse of that matrix
    factor: Array  # of the products of the moving unknowns

    @classmethod
    def for_shape(cls, n: int, most: int) -> "Space":
        rows = most + 1
        fine = [aligned(*shape, LANES, dtype=float) for shape in ((n,), (n,), (rows, n), *[(rows,)] * 5)]
        return cls._make(fine + [aligned(*shape, LANES) for shape in ((n + rows, n), *[(rows, rows)] * 2)])


@leaf_kernel
def newton_step(
    given: Conditions, space: Space, eta: Array, unknowns: Array, gradient: Array, curvature: Array
) -> int:
    """Move the rows of `eta` and the table of `unknowns` by a step.

    If they solve the conditions already, only take the excess out of eta.
    """
    n, count, root = len(given.offset), len(unknowns), table(space.root)
    for i in range(n):
        for lane in range(LANES):
            space.B[count, i, lane], space.r[i, lane] = eta[lane, i] - given.offset[i], -gradient[lane, i]
            space.root[i, lane] = max(curvature[lane, i], 1e-10 * given.stiffness * given.row_weights[i])
        root[i] = sqrt(root[i])
    off, excess, tol = (
        _linearise(given, space, table(unknowns), count),
        table(space.B[count]),
        table(given.tol)[0],
    )
    if largest(1 - (off < np.inf)):
        return FAILED
    unsolved = largest(off > tol) > 0
    if unsolved:
        _form_system(given, space, table(unknowns), count)
        system, now, new, lengths = (
            table(space.system),
            table(space.now),
            table(space.new),
            table(space.lengths),
        )
        factorise(system, n, n, n + count + 1)
        for c in range(count + 1):
            dots(system, n, n + c, n, n + c + 1, n, table(space.products[c]))
        _best_step(space, len(given.free), count)
        z = table(space.system[n + count])
        for c in range(count):
            step, table(unknowns)[c] = single(new[c] - now[c]), new[c] * lengths[count] / lengths[c]
            for i in range(n):
                z[i] -= step * system[(n + c) * n + i]
        solve_back(system, n, n, n + count)
        for i in range(n):
            excess[i] = z[i] * lengths[count] / root[i]
    for i in range(n):
        for lane in range(LANES):
            eta[lane, i] -= space.B[count, i, lane]
    return MOVED if unsolved else SOLVED


@part
def _linearise(given: Conditions, space: Space, unknowns: Table, count: int) -> Eight:
    """Fill in B, the excess and what is wanted. Returns a bound on the residual of a column of norm 1."""
    n, free = len(given.offset), len(given.free)
    r, root, excess, wanted = table(space.r), table(space.root), table(space.B[count]), table(space.wanted)
    off, size, bent = spread(0.0), spread(0.0), spread(0.0)
    for i in range(n):
        size += r[i] * r[i] / given.row_weights[i]
    for c in range(count):
        row, product = table(space.B[c]), spread(0.0)
        for i in range(n if c < free else 0):
            row[i] = given.free[c, i]
        for top in range(0, 0 if c < free else n, TILE):
            sums, kernel = registers(TILE, r), given.kernels[c - free]
            for j in range(n):
                for t in range(TILE):
                    sums[t] += kernel[np.uintp(min(top + t, n - 1)), j] * r[j]
            for t in range(TILE):
                row[min(top + t, n - 1)] = sums[t]
        for i in range(n):
            product += row[i] * r[i]
            excess[i] -= unknowns[c] * row[i]
        if c < free:
            wanted[c], off = product, max(abs(product), off)
        else:  # linearise 1 / ||Z_g'r||, which is nearly linear in s_g
            weight, length = table(given.weights)[c - free], sqrt(max(product, 0))
            wanted[c], miss = (
                product * (length / weight - 1),
                where(unknowns[c], abs(length - weight), length - weight),
            )
            off = max(miss * sqrt(size) / max(length, weight), off)
    for i in range(n):  # the excess moves no gradient by more than its norm, once bent by the curvature
        shift = root[i] * root[i] * excess[i]
        bent += shift * shift / given.row_weights[i]
    return off + sqrt(bent)


@part
def _form_system(given: Conditions, space: Space, unknowns: Table, count: int) -> None:
    """Fill in the lower half of the matrix and the rows below it, in units that make the step about 1."""
    n, free, system, root = len(given.offset), len(given.free), table(space.system), table(space.root)
    for i in range(n * n):
        system[i] = 0.0
    for first in range(free, count, TILE):
        scales = registers(TILE, system)
        for t in range(TILE):
            if first + t < count:
                scales[t] = unknowns[first + t] * given.stiffness
        for i in range(n):
            for j in range(i + 1):
                total = system[i * n + j]
                for t in range(TILE):
                    total += given.kernels[np.uintp(min(first + t, count - 1) - free), i, j] * scales[t]
                system[i * n + j] = total
    roots = table(space.system[n])
    for i in range(n):
        roots[i] = root[i] / np.sqrt(given.stiffness)
        for j in range(i + 1):
            system[i * n + j] *= roots[i] * roots[j]
        system[i * n + i] += 1

    wanted, lengths, least = table(space.wanted), table(space.lengths), spread(1e-150)
    for c in range(count + 1):
        row, squares = table(space.B[c]), spread(1e-300)
        for i in range(n):
            squares += (root[i] * row[i]) * (root[i] * row[i])
        lengths[c] = sqrt(squares) if c < count else max(sqrt(squares), least)
        if c < count:
            least = max(abs(wanted[c]) * (unknowns[c] != 0) / lengths[c], max(wanted[c] / lengths[c], least))
        inverse = 1 / lengths[c]
        for i in range(n):
            system[(n + c) * n + i] = root[i] * row[i] * inverse
    for c in range(count):
        table(space.now)[c] = unknowns[c] * lengths[c] / lengths[count]
        wanted[c] /= lengths[c] * lengths[count]


@part
def _best_step(space: Space, free: int, count: int) -> None:
    """Set `new` to now + d, for the d that minimises d'Sd / 2 - (wanted + the products with the excess).d.

    S is the matrix of `products`. No scale may fall below zero: this is the active set method.
    """
    now, new, wanted, moving = table(space.now), table(space.new), table(space.wanted), table(space.moving)
    products, factor, stride = table(space.products), table(space.factor), len(space.products)
    step, settled = table(space.factor[count]), spread(1.0)
    for c in range(count):
        new[c], moving[c] = now[c], spread(1.0) if c < free else now[c] != 0
    for turn in range(2 * count + 2):
        changes = 1 - settled
        for c in range(count):
            pull = wanted[c] + products[count * stride + c]
            for other in range(count):
                pull -= products[max(c, other) * stride + min(c, other)] * (new[other] - now[other])
            joins = settled * (1 - moving[c]) * (pull > 1e-4)
            moving[c], changes = moving[c] + joins, changes + joins
            step[c] = pull * moving[c]
            for other in range(c):
                factor[c * stride + other] = products[c * stride + other] * single(moving[c] * moving[other])
            factor[c * stride + c] = products[c * stride + c] + (1 - moving[c])
        if turn and not largest(changes):
            return
        factorise(factor, stride, count, count + 1)
        solve_back(factor, stride, count, count)
        share = spread(1.0)
        for c in range(free, count):
            share = min(where(step[c] < 0, -new[c] / step[c], 1), share)
        for c in range(count):
            stops = (step[c] < 0) * (-new[c] / step[c] <= share) * np.intp(c >= free)
            new[c], moving[c] = where(stops, 0, new[c] + share * step[c]), moving[c] * (1 - stops)
        settled = 1 - (share < 1)
