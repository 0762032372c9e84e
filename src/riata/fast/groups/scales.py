"""One Newton step on the conditions of `few_rows`, at eight lams at once.

Each block's columns are divided by its largest norm. The conditions are evaluated in float64, and the step is
found in float32. With W the curvature, K = sum s_g K_g, and a row B_g = K_g r or U_j for each live block,
    W^(1/2) (change in eta) = (I + W^(1/2) K W^(1/2))^-1 W^(1/2) (B'step - excess),
where `excess` is eta less what the unknowns make of it, and `step` is their change.
"""

from typing import NamedTuple

import numpy as np

from riata.arrays import Array
from riata.compiled import leaf_kernel, part
from riata.compiled.eights import (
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

MOVED, SOLVED, FAILED = range(3)
EXCESS, RESIDUAL, ROOT = range(3)  # tables with a row for each row of X
UNKNOWN, WANTED, LENGTH, NEW, FREE, TRIAL = range(6)  # tables with a row for each live block
NEAR = 0.99  # a block this near its threshold is watched at every step
RIDGE = 3e-6  # two groups may be the same
MOST_LIVE = 3  # blocks for each row of X


class Columns(NamedTuple):
    """Block g is rows[order[starts[g]:starts[g + 1]]] / norms[g]."""

    rows: Array
    order: Array
    starts: Array
    norms: Array
    strictness: Array  # the block's largest norm over its least
    offset: Array
    row_weights: Array


class Space(NamedTuple):
    by_row: Array
    by_block: Array
    B: Array
    system: Array  # the N x N matrix, with the rows of B and the excess below it
    products: Array  # of those rows, through the inverse of that matrix
    factor: Array  # of some of the products
    kernels: Array  # the K_g
    formed: Array  # where each K_g stands among them, or -1; then their count
    watched: Array
    live: Array

    @classmethod
    def for_shape(cls, n: int, blocks: int) -> "Space":
        most = min(blocks, MOST_LIVE * n) + 1
        fine = (aligned(*shape, LANES, dtype=float) for shape in ((3, n), (6, most), (most, n)))
        rough = (aligned(*shape, LANES) for shape in ((n + most, n), (most, most), (most + 1, most)))
        formed = np.append(np.full(blocks, -1), 0)
        lists = formed, np.empty(blocks, bool), np.empty(most, np.intp)
        return cls._make([*fine, *rough, aligned(blocks, n, n), *lists])


@leaf_kernel
def newton_step(
    columns: Columns,
    space: Space,
    points: Array,
    gradient: Array,
    curvature: Array,
    weights: Array,
    tol: Array,
    stiffness: float,
    turn: int,
) -> int:
    """Move each row of `points` by a step, unless all solve the conditions. `weights` has a row a block."""
    n, by_row = len(columns.offset), space.by_row
    for i in range(n):
        for lane in range(LANES):
            by_row[EXCESS, i, lane], by_row[RESIDUAL, i, lane] = (
                points[lane, i] - columns.offset[i],
                -gradient[lane, i],
            )
            by_row[ROOT, i, lane] = max(curvature[lane, i], 1e-10 * stiffness * columns.row_weights[i])
    excess, root, bent = table(by_row[EXCESS]), table(by_row[ROOT]), spread(0.0)
    count, off = _linearise(columns, space, points, table(weights), table(tol)[0], np.intp(0), turn < 2)
    for i in range(n):  # the excess moves no gradient by more than its norm, once bent by the curvature
        bent += (root[i] * excess[i]) * (root[i] * excess[i]) / columns.row_weights[i]
        root[i] = sqrt(root[i])
    if count >= 0 and turn >= 2 and not largest(1 - (off + sqrt(bent) <= table(tol)[0])):
        count, missed = _linearise(columns, space, points, table(weights), table(tol)[0], count, np.True_)
        off = max(missed, off)
    if count < 0 or largest(1 - (off + bent < np.inf)):
        return FAILED
    if not largest(off + sqrt(bent) > table(tol)[0]):
        return SOLVED

    _form_system(columns, space, count, stiffness)
    _factorise(space.system, n, n + count + 1)
    for c in range(count + 1):
        _dots(space.system, n + c, n, n + c + 1, n, table(space.products[c]))
    _best_step(space, count, table(weights))
    system, new, now = table(space.system), table(space.by_block[NEW]), table(space.by_block[UNKNOWN])
    lengths, z = table(space.by_block[LENGTH]), table(space.system[n + count])
    for i in range(n):
        z[i] = -z[i]
    for c in range(count):
        step = single(new[c] - now[c])
        for i in range(n):
            z[i] += step * system[(n + c) * n + i]
    _solve_back(space.system, n, z)
    for i in range(n):
        excess[i] = z[i] * lengths[count] / root[i]
        for lane in range(LANES):
            points[lane, i] += by_row[EXCESS, i, lane]
    for c in range(count):
        g = space.live[c]
        new[c] *= lengths[count] / lengths[c] * where(table(weights)[g], table(weights)[g], 1)
        for lane in range(LANES):
            points[lane, n + g] = space.by_block[NEW, c, lane]
    return MOVED


@part
def _linearise(
    columns: Columns, space: Space, points: Array, weights: Table, tol: Eight, count: int, every: bool
) -> tuple[int, Eight]:
    """Add to the `count` live blocks those that are non-zero, or over their threshold at some lam.

    Returns their new count, or -1 if they are too many, and their worst residual. Each gets its row of B, its
    UNKNOWN, a or s_g, and the fall WANTED in B r. Unless `every` is set, only the watched are looked at.
    """
    x, n, off, known, next_known = columns.rows, len(columns.offset), spread(0.0), count, 0
    r, excess = table(space.by_row[RESIDUAL]), table(space.by_row[EXCESS])
    for g in range(len(columns.norms)):
        if next_known < known and space.live[next_known] == g:
            next_known += 1
            continue
        if not (every or space.watched[g]):
            continue
        for lane in range(LANES):
            space.by_block[UNKNOWN, count, lane] = points[lane, n + g]
        weight, size, row, per_norm = (
            weights[g],
            table(space.by_block[UNKNOWN])[count],
            table(space.B[count]),
            1 / columns.norms[g],
        )
        grouped, squares, product = largest(weight) > 0, spread(0.0), spread(0.0)
        size = max(size, 0) if grouped else size
        likely = largest(size) > 0 or not grouped
        for _ in range(2):
            for i in range(n):
                row[i] = 0.0
            squares = spread(0.0)
            for m in range(columns.starts[g], columns.starts[g + 1], 4):
                end, sums = columns.starts[g + 1] - 1, registers(4, r)
                tile = (
                    columns.order[m],
                    columns.order[min(m + 1, end)],
                    columns.order[min(m + 2, end)],
                    columns.order[min(m + 3, end)],
                )
                for i in range(n):
                    for t in range(4):
                        sums[t] += x[tile[t], i] * r[i]
                product = sums[0] * per_norm
                for t in range(4):
                    sums[t] *= per_norm * (m + t <= end)
                    squares += sums[t] * sums[t]
                    sums[t] = sums[t] * per_norm if grouped else spread(per_norm * (t == 0))
                for i in range(n if likely else 0):
                    total = row[i]
                    for t in range(4):
                        total += x[tile[t], i] * sums[t]
                    row[i] = total
            if likely or not largest(sqrt(squares) > weight + tol / (2 * columns.strictness[g])):
                break
            likely = True
        length = sqrt(squares)
        space.watched[g] = likely or largest(length > NEAR * weight) > 0
        if not likely:
            for lane in range(LANES):
                points[lane, n + g] = 0.0
            continue
        if count == len(space.live) - 1:
            return -1, off
        for lane in range(LANES if grouped else 0):
            points[lane, n + g] = max(points[lane, n + g], 0.0)
        # For a group, linearise 1 / ||Z_g'r||, which is nearly linear in s_g.
        table(space.by_block[UNKNOWN])[count] = unknown = size / weight if grouped else size
        table(space.by_block[WANTED])[count] = squares * (length / weight - 1) if grouped else product
        table(space.by_block[FREE])[count] = weight <= 0
        off = max(where(size, abs(length - weight), length - weight) * columns.strictness[g], off)
        for i in range(n):
            excess[i] -= unknown * row[i]
        space.live[count], count = g, count + 1
    return count, off


@part
def _form_system(columns: Columns, space: Space, count: int, stiffness: float) -> None:
    """Fill in the lower half of the matrix, and below it W^(1/2) times B and the excess, over their LENGTH.

    UNKNOWN and WANTED go over to the units in which that makes the step about 1.
    """
    n, system, root = len(columns.offset), table(space.system), table(space.by_row[ROOT])
    unknown, wanted, lengths = (
        table(space.by_block[UNKNOWN]),
        table(space.by_block[WANTED]),
        table(space.by_block[LENGTH]),
    )
    for i in range(n):
        for j in range(i + 1):
            system[i * n + j] = 0.0
    for c in range(count):
        g = space.live[c]
        if space.formed[g] < 0:
            space.formed[g], space.formed[-1] = space.formed[-1], space.formed[-1] + 1
            _form_kernel(columns, g, space.kernels[space.formed[g]])
    for c in range(0, count, 4):
        scales, end = registers(4, system), count - 1
        for t in range(4):
            if c + t < count and largest(table(space.by_block[FREE])[c + t]) == 0:
                scales[t] = unknown[c + t] * stiffness
        tile = (
            space.formed[space.live[c]],
            space.formed[space.live[min(c + 1, end)]],
            space.formed[space.live[min(c + 2, end)]],
            space.formed[space.live[min(c + 3, end)]],
        )
        for i in range(n):
            for j in range(i + 1):
                total = system[i * n + j]
                for t in range(4):
                    total += space.kernels[tile[t], i, j] * scales[t]
                system[i * n + j] = total
    roots = table(space.system[n])
    for i in range(n):
        roots[i] = root[i] / np.sqrt(stiffness)
        for j in range(i + 1):
            system[i * n + j] *= roots[i] * roots[j]
        system[i * n + i] += 1

    scale = spread(1e-150)
    for c in range(count + 1):
        row, squares = table(space.B[c]) if c < count else table(space.by_row[EXCESS]), spread(1e-300)
        for i in range(n):
            squares += (root[i] * row[i]) * (root[i] * row[i])
        lengths[c] = sqrt(squares)
        if c < count:
            scale = max(abs(wanted[c]) * where(unknown[c], 1, wanted[c] > 0) / lengths[c], scale)
        else:
            lengths[c] = max(lengths[c], scale)
        inverse = 1 / lengths[c]
        for i in range(n):
            system[(n + c) * n + i] = root[i] * row[i] * inverse
    for c in range(count):
        unknown[c] *= lengths[c] / lengths[count]
        wanted[c] /= lengths[c] * lengths[count]


@part
def _form_kernel(columns: Columns, g: int, out: Array) -> None:
    n, factor = len(out), 1 / columns.norms[g] ** 2
    for i in range(n):
        for j in range(n):
            out[i, j] = 0
    for m in range(columns.starts[g], columns.starts[g + 1]):
        z = columns.rows[columns.order[m]]
        for i in range(n):
            row, multiple = out[i], z[i] * factor
            for j in range(n):
                row[j] += np.float32(multiple * z[j])


@part
def _dots(matrix: Array, row: int, first: int, last: int, width: int, out: Table) -> None:
    """The products of one row of a matrix of lanes with its rows first to last, over so many columns."""
    values, stride, end = table(matrix), matrix.shape[1], last - 1
    for top in range(first, last, 8):
        sums = registers(8, values)
        for k in range(width):
            for t in range(8):
                sums[t] += values[min(top + t, end) * stride + k] * values[row * stride + k]
        for t in range(8):
            if top + t < last:
                out[top + t - first] = sums[t]


@part
def _factorise(matrix: Array, size: int, rows: int) -> None:
    """Put the Cholesky factor L in the lower half of the leading square, and L^-1 v in each row v below."""
    values, stride, sums = table(matrix), matrix.shape[1], registers(8, table(matrix))
    for j in range(size):
        inverse = spread(np.float32(0))
        for top in range(j, rows, 8):
            _dots(matrix, j, top, min(top + 8, rows), j, sums)
            if top == j:
                inverse = 1 / sqrt(
                    max(values[j * stride + j] - sums[0], 0.3 * RIDGE * values[j * stride + j])
                )
            for i in range(top, min(top + 8, rows)):
                values[i * stride + j] = (values[i * stride + j] - sums[i - top]) * inverse
        values[j * stride + j] = 1 / inverse


@part
def _solve_back(matrix: Array, size: int, z: Table) -> None:
    """Replace z by L'^-1 z."""
    values, stride = table(matrix), matrix.shape[1]
    for i in range(size - 1, -1, -1):
        z[i] = solved = z[i] / values[i * stride + i]
        for j in range(i):
            z[j] -= solved * values[i * stride + j]


@part
def _best_step(space: Space, count: int, weights: Table) -> None:
    """Set NEW to UNKNOWN + d, for the d that minimises d'Sd / 2 - (wanted + products with the excess).d.

    S is the matrix of `products`. No s_g may fall below zero: this is the active set method.
    """
    now, wanted, new = (
        table(space.by_block[UNKNOWN]),
        table(space.by_block[WANTED]),
        table(space.by_block[NEW]),
    )
    free, products, factor = table(space.by_block[TRIAL]), table(space.products), table(space.factor)
    stride, step, settled = space.products.shape[1], table(space.factor[count]), spread(1.0)
    for c in range(count):
        new[c] = now[c]
        free[c] = (now[c] != 0) + (weights[space.live[c]] <= 0) > 0
    for turn in range(2 * count + 2):
        changes = 1 - settled
        for c in range(count):
            pull = wanted[c] + products[count * stride + c]
            for other in range(count):
                pull -= products[max(c, other) * stride + min(c, other)] * (new[other] - now[other])
            joins = settled * (1 - free[c]) * (pull > 1e-4)
            free[c], changes = free[c] + joins, changes + joins
            step[c] = pull * free[c]
            for other in range(c):
                factor[c * stride + other] = products[c * stride + other] * single(free[c] * free[other])
            factor[c * stride + c] = products[c * stride + c] * (1 + RIDGE) + (1 - free[c])
        if turn and not largest(changes):
            return
        _factorise(space.factor, count, count + 1)
        _solve_back(space.factor, count, step)
        share = spread(1.0)
        for c in range(count):
            falls = (weights[space.live[c]] > 0) * (step[c] < 0)
            share = min(where(falls, -new[c] / step[c], 1), share)
        for c in range(count):
            stops = (weights[space.live[c]] > 0) * (step[c] < 0) * (-new[c] / step[c] <= share)
            new[c], free[c] = where(stops, 0, new[c] + share * step[c]), free[c] * (1 - stops)
        settled = 1 - (share < 1)
