"""Least-squares paths on a matrix that fits in the cache, where Python's overhead would be most of the cost.

It is the walk with its bookkeeping compiled: the same active set solves a few lams at a time, and a float32
product proves every column outside the working set to be below its threshold, rounding allowed for.
"""

import numpy as np

from riata._common.arrays import Array, frozen
from riata._numerics.jit import vector_kernel
from riata.certificate.separable import penalty_table, residuals
from riata.data.products import product
from riata.data.scaled import Scaled
from riata.losses.gaussian import Gaussian
from riata.problem import Problem
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings
from riata.solvers.smooth.factor import DAMPING, Factor
from riata.solvers.smooth.schedule import entry_lam, schedule
from riata.solvers.smooth.subproblem import EXACT
from riata.solvers.smooth.warm_starts import compressed

MAX_ROWS, MAX_ENTRIES, MAX_LAMS, MAX_HELD = 300, 400_000, 1_000, 700
BATCH = 8
MAX_FORECAST = 30  # columns that may join a batch before they violate
MARGIN = 1.02  # on a forecast gradient


def is_small(problem: Problem, lams: Array, settings: Settings) -> bool:
    (n, p), blocks = problem.design.shape, problem.blocks
    if not isinstance(problem.loss, Gaussian) or problem.loss.outputs or problem.design.sparse:
        return False
    if (
        not isinstance(problem.design, Scaled)
        or n > MAX_ROWS
        or n * p > MAX_ENTRIES
        or len(lams) > MAX_LAMS
        or settings.max_iter
    ):
        return False
    feasible = blocks.lower.max() <= 0 <= blocks.upper.min()
    return feasible and not (blocks.has_groups or blocks.has_folded)


def small_path(problem: Problem, lams: Array, settings: Settings) -> Solutions | None:
    """The path, or None if it outgrows its working set or misses the tolerance."""
    (n, p), null, loss, top = problem.design.shape, problem.null, problem.loss, entry_lam(problem)
    plan = schedule(problem, lams, settings.tol, top, top)
    # Row 0 is a lam far above the path, which brings in the unpenalised columns.
    top = max(top, lams[0]) or 1.0
    visited = np.concatenate([[1e3 * top], plan.lams])
    shares = visited / top
    tols = np.concatenate([[settings.tol], plan.targets]) * (null.unit / 2)
    design, root, table = problem.design, np.sqrt(loss.row_weights), penalty_table(problem)
    assert isinstance(design, Scaled)
    x = (
        frozen(np.ascontiguousarray(design.raw.matrix())),
        frozen(design.centre),
        frozen(design.factor),
        root,
    )
    origin = root * (
        null.intercept - loss.y if loss.offset is None else null.intercept + loss.offset - loss.y
    )
    rough, floors = np.empty((n, p), np.float32), np.empty((2, p), np.float32)
    _normalise(*x, table, null.unit, top, rough, floors)

    room = min(p, MAX_HELD, 2 * n + 100 if table[3].max() == 0 else p)
    index, columns, held_table = np.empty(room, np.intp), np.empty((room, n)), np.empty((9, room))
    gram, factor = np.empty((room, room)), Factor(np.arange(room))
    path, errors = np.zeros((len(visited), room)), np.empty((len(visited), n))
    rough_errors, products = np.zeros((BATCH, n), np.float32), np.empty((BATCH, p), np.float32)
    penalty, coefs, slopes, done = (frozen(held_table), np.inf, 0.0), np.zeros((1, 0)), np.zeros((1, 0)), 0
    while done < len(visited):
        batch = slice(done, done + len(coefs))
        factor.solve(gram, DAMPING, *penalty, visited[batch], tols[batch], EXACT, True, False, coefs, slopes)
        radius = _record(coefs, columns, origin, null.unit, path[batch], errors[batch], rough_errors)
        held = coefs.shape[1]
        if held < p:
            products = product(rough_errors, rough)
        passed, size = _screen(products[: len(coefs)], radius, shares[done:], floors, index, held)
        if size > room:
            return None
        start, done = done + min(passed, len(coefs) - 1), done + passed
        count = min(BATCH, len(visited) - done)
        coefs, slopes = np.empty((2, count, size))
        _grow(*x, table, index, held, columns, held_table, gram, path[start], errors[start], coefs, slopes)

    asked, order = 1 + np.flatnonzero(plan.asked), index[:size].argsort()
    coefs, gradients = path[asked, :size].take(order, axis=1), errors[asked] @ columns[order].T
    kkt = residuals(frozen(held_table.take(order, axis=1)), problem.blocks, null, lams, coefs, gradients)[1]
    if problem.intercept:
        kkt = np.maximum(kkt, np.abs(errors @ root)[asked] / null.unit)
    if not (kkt <= plan.targets[plan.asked]).all():
        return None
    settings.advance(len(lams))
    return Solutions(lams, compressed([(index[order], coefs)], p), np.full(len(lams), null.intercept), kkt)


@vector_kernel
def _normalise(
    x: Array,
    centre: Array,
    factor: Array,
    root: Array,
    table: Array,
    unit: float,
    top: float,
    rough: Array,
    floors: Array,
) -> None:
    """The weighted columns at length 1, and their thresholds in `unit`s: fixed, and rate times `top`."""
    inverse = np.empty(x.shape[1])
    for j in range(x.shape[1]):
        inverse[j] = factor[j] / table[8, j]
        floors[0, j] = min(table[0, j] / (table[8, j] * unit), 1e30) * (1 - 1e-6)
        floors[1, j] = min(table[1, j] * top / (table[8, j] * unit), 1e30) * (1 - 1e-6)
    for i in range(x.shape[0]):
        scale = root[i]
        for j in range(x.shape[1]):
            rough[i, j] = (x[i, j] - centre[j]) * inverse[j] * scale


@vector_kernel
def _record(
    coefs: Array, columns: Array, origin: Array, unit: float, path: Array, errors: Array, rough: Array
) -> float:
    """Store solutions and their weighted errors; return a bound on the rounding of float32 products."""
    longest = 0.0
    for row in range(len(coefs)):
        for i in range(len(origin)):
            errors[row, i] = origin[i]
        for c in range(coefs.shape[1]):
            path[row, c] = coef = coefs[row, c]
            if coef != 0:
                for i in range(len(origin)):
                    errors[row, i] += coef * columns[c, i]
        length = 0.0
        for i in range(len(origin)):
            rough[row, i] = scaled = errors[row, i] / unit
            length += scaled * scaled
        longest = max(longest, length)
    return (len(origin) + 4) * 1.2e-7 * np.sqrt(longest)


@vector_kernel
def _screen(
    products: Array, radius: float, lams: Array, floors: Array, index: Array, held: int
) -> tuple[int, int]:
    """How many rows stand, and the size of `index` once violators and likely violators have joined it."""
    count, p = products.shape
    if held == p:
        return count, held
    passed, score = count, np.zeros(p, np.float32)
    for row in range(count - 1, -1, -1):
        lam, slack, over = np.float32(lams[row]), np.float32(radius), 0
        for j in range(p):
            excess = abs(products[row, j]) + slack - floors[0, j] - lam * floors[1, j]
            over += excess > 0
            score[j] = max(score[j], excess)
        passed = row if over else passed
    earlier, last, ahead = max(count - 4, 0), count - 1, lams[min(passed + BATCH, len(lams)) - 1]
    run, most = lams[earlier] - lams[last], 0.0
    share = min(max(lams[last] - ahead, 0.0) / run, 10.0) if run > 0 else 0.0
    candidates, number = np.empty(p, np.intp), 0
    for j in range(p):
        later = products[last, j] + share * (products[last, j] - products[earlier, j])
        excess = MARGIN * abs(later) - floors[0, j] - ahead * floors[1, j]
        if score[j] > 0 or excess > 0:
            score[j] = 1 + score[j] if score[j] > 0 else min(excess, 1.0)
            candidates[number], number, most = j, number + 1, max(most, score[j])
    cut, kept = 0.0, number
    while kept > MAX_FORECAST and cut < 0.999999 * most:
        cut, kept = cut + 0.1 * (most - cut), 0
        for k in range(number):
            kept += score[candidates[k]] > cut
    for k in range(number):
        j = candidates[k]
        if score[j] > cut:
            if held == len(index):
                return passed, held + 1
            index[held], floors[0, j], held = j, np.inf, held + 1
    return passed, held


@vector_kernel
def _grow(
    x: Array,
    centre: Array,
    factor: Array,
    root: Array,
    table: Array,
    index: Array,
    held: int,
    columns: Array,
    held_table: Array,
    gram: Array,
    start: Array,
    error: Array,
    coefs: Array,
    slopes: Array,
) -> None:
    """Take in the columns of `index` from `held` on, and begin every row of the next batch at `start`."""
    n, size = len(root), coefs.shape[1]
    for c in range(held, size):
        j = index[c]
        for part in range(9):
            held_table[part, c] = table[part, j]
        for i in range(n):
            columns[c, i] = root[i] * (x[i, j] - centre[j]) * factor[j]
    for c in range(held, size, 2):
        d = min(c + 1, size - 1)
        for e in range(0, d + 1, 2):
            f = min(e + 1, d)
            ce = cf = de = df = 0.0
            for i in range(n):
                ce, cf = ce + columns[c, i] * columns[e, i], cf + columns[c, i] * columns[f, i]
                de, df = de + columns[d, i] * columns[e, i], df + columns[d, i] * columns[f, i]
            gram[c, e] = gram[e, c] = ce
            gram[c, f] = gram[f, c] = cf
            gram[d, e] = gram[e, d] = de
            gram[d, f] = gram[f, d] = df
    for c in range(size):
        slope = 0.0
        for i in range(n):
            slope += columns[c, i] * error[i]
        for row in range(len(coefs)):
            coefs[row, c], slopes[row, c] = start[c], slope
