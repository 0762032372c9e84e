"""Least-squares paths on a matrix that fits in the cache, where Python's overhead would be half of the cost.

It is path.py with its bookkeeping compiled. The same active-set method solves a few lams at a time, and the
same screening rule, on a float32 product with its rounding allowed for, proves the other columns to be zero.
With z_j = sqrt(w) x_j and the weighted residual e = sqrt(w) (eta - y), the gradient of coefficient j is
z_j'e.
"""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array, frozen
from riata._numerics.jit import vector_kernel
from riata._numerics.penalty_table import L1, NORM, RIDGE_RATE, TABLE_ROWS, TabulatedPenalty, level_at
from riata.certificate.separable import penalty_table, residuals
from riata.data.products import product
from riata.data.scaled import Scaled
from riata.losses.gaussian import Gaussian
from riata.problem import Problem
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings
from riata.solvers.smooth.active_set import DAMPING
from riata.solvers.smooth.active_set_kernels import ActiveSetOptions, empty_state, minimise_each
from riata.solvers.smooth.schedule import entry_lam, schedule
from riata.solvers.smooth.screening_rule import inline_ratio
from riata.solvers.smooth.subproblem import EXACT
from riata.solvers.smooth.warm_starts import compressed

# Past these sizes, the arrays leave the cache and path.py is as quick.
MAX_ROWS = 300
MAX_ENTRIES = 400_000
MAX_LAMS = 1_000
MAX_WORKING_SET = 700

BATCH = 8  # lams
MAX_ENTERING = 30  # columns for each batch
MARGIN = 1.02  # on a forecast gradient
MAX_FORECAST = 10.0  # of the step ahead to the step behind
FLOAT32_EPS = 1.2e-7


class _WeightedColumns(NamedTuple):
    """The fixed data: z_ij = root[i] (x[i, j] - centre[j]) factor[j], and the penalty table."""

    x: Array
    centre: Array
    factor: Array
    root: Array
    table: Array


class _DenseWorkingSet(NamedTuple):
    """Arrays of full capacity, which fill up from the front."""

    columns: Array  # their numbers in X
    z: Array  # one a row
    table: Array
    gram: Array


def is_small(problem: Problem, lams: Array, settings: Settings) -> bool:
    n, p = problem.design.shape
    blocks = problem.blocks
    if not isinstance(problem.loss, Gaussian) or problem.loss.outputs:
        return False
    if not isinstance(problem.design, Scaled) or problem.design.sparse:
        return False
    if n > MAX_ROWS or n * p > MAX_ENTRIES or len(lams) > MAX_LAMS or settings.max_iter:
        return False
    zero_is_feasible = blocks.lower.max() <= 0 <= blocks.upper.min()
    return zero_is_feasible and not (blocks.has_groups or blocks.has_folded)


def small_path(problem: Problem, lams: Array, settings: Settings) -> Solutions | None:
    """The path, or None if it outgrows its working set or misses the tolerance."""
    null = problem.null
    top = entry_lam(problem)
    plan = schedule(problem, lams, settings.tol, top, top)
    # Row 0 is a lam far above the path, which brings in the unpenalised columns.
    visited = np.concatenate([[1e3 * (max(top, lams[0]) or 1.0)], plan.lams])
    tols = np.concatenate([[settings.tol], plan.targets]) * (null.unit / 2)
    design = problem.design
    assert isinstance(design, Scaled)
    x = frozen(np.ascontiguousarray(design.raw.matrix()))
    root = np.sqrt(problem.loss.row_weights)
    data = _WeightedColumns(x, frozen(design.centre), frozen(design.factor), root, penalty_table(problem))
    found = _solve(problem, data, visited, tols)
    if found is None:
        return None

    work, path, errors = found
    asked = 1 + np.flatnonzero(plan.asked)
    order = work.columns[: path.shape[1]].argsort()
    coefs = path[asked].take(order, axis=1)
    gradients = errors[asked] @ work.z[order].T
    kkt = residuals(frozen(work.table.take(order, axis=1)), problem.blocks, null, lams, coefs, gradients)[1]
    if problem.intercept:
        kkt = np.maximum(kkt, np.abs(errors @ root)[asked] / null.unit)
    if not (kkt <= plan.targets[plan.asked]).all():
        return None
    settings.advance(len(lams))
    sparse = compressed([(work.columns[order], coefs)], problem.size)
    return Solutions(lams, sparse, np.full(len(lams), null.intercept), kkt)


def _solve(
    problem: Problem, data: _WeightedColumns, lams: Array, tols: Array
) -> tuple[_DenseWorkingSet, Array, Array] | None:
    """The working set; and at each lam, the coefficients on it and e. None if it outgrows its capacity."""
    n, p = problem.design.shape
    loss = problem.loss
    unit = problem.null.unit
    null_error = data.root * (problem.null.intercept + (0 if loss.offset is None else loss.offset) - loss.y)
    capacity = min(p, MAX_WORKING_SET, p if data.table[RIDGE_RATE].any() else 2 * n + 100)
    work = _DenseWorkingSet(
        np.empty(capacity, np.intp),
        np.empty((capacity, n)),
        np.empty((TABLE_ROWS, capacity)),
        np.empty((capacity, capacity)),
    )
    penalty = TabulatedPenalty(frozen(work.table))
    state = empty_state(np.arange(capacity), capacity)
    options = ActiveSetOptions(DAMPING, EXACT, chained=True, backwards=False)
    path = np.zeros((len(lams), capacity))
    errors = np.empty((len(lams), n))
    scaled_errors = np.zeros((BATCH, n), np.float32)
    normalised = _normalised(data)
    outside = np.ones(p, bool)
    coefs, gradients = np.zeros((2, 1, 0))
    done = size = 0
    while done < len(lams):
        count = len(coefs)
        batch = slice(done, done + count)
        minimise_each(work.gram, penalty, state, options, lams[batch], tols[batch], coefs, gradients)
        radius = _record(coefs, work.z, null_error, unit, path[batch], errors[batch], scaled_errors)
        passed = count
        old_size = size
        if size < p:
            products = product(scaled_errors, normalised)[:count]
            passed, entering = _screen(products, radius, unit, data.table, lams[done:], outside)
            size += len(entering)
            if size > capacity:
                return None
            work.columns[old_size:size] = entering
        start = done + min(passed, count - 1)
        done += passed
        coefs, gradients = np.empty((2, min(BATCH, len(lams) - done), size))
        _grow(data, work, old_size, path[start], errors[start], coefs, gradients)
    return work, path[:, :size], errors


@vector_kernel
def _normalised(data: _WeightedColumns) -> Array:
    """The z_j at length 1, in float32."""
    n, p = data.x.shape
    out = np.empty((n, p), np.float32)
    inverse = np.empty(p)
    for j in range(p):
        inverse[j] = data.factor[j] / data.table[NORM, j]
    for i in range(n):
        root = data.root[i]
        for j in range(p):
            out[i, j] = (data.x[i, j] - data.centre[j]) * inverse[j] * root
    return out


@vector_kernel
def _record(
    coefs: Array, z: Array, null_error: Array, unit: float, path: Array, errors: Array, scaled: Array
) -> float:
    """Store the solutions, each one's e, and e / unit in float32. Returns a bound on products' rounding."""
    n = len(null_error)
    longest = 0.0
    for row in range(len(coefs)):
        for i in range(n):
            errors[row, i] = null_error[i]
        for c in range(coefs.shape[1]):
            path[row, c] = coef = coefs[row, c]
            if coef != 0:
                for i in range(n):
                    errors[row, i] += coef * z[c, i]
        squares = 0.0
        for i in range(n):
            scaled[row, i] = value = errors[row, i] / unit
            squares += value * value
        longest = max(longest, squares)
    return (n + 4) * FLOAT32_EPS * np.sqrt(longest)


@vector_kernel
def _screen(
    products: Array, radius: float, unit: float, table: Array, lams: Array, outside: Array
) -> tuple[int, Array]:
    """How many of the solved lams pass, and the columns that enter, which leave the mask `outside`.

    products[i, j] is the gradient at lams[i] over norm_j * unit, to within `radius`. More lams follow.
    """
    count, p = products.shape
    last = count - 1
    bounds = np.zeros(p)  # over the batch, as in screening.py
    for i in range(count):
        stretch = 1 / max(lams[i] / lams[0], 1e-30) if lams[0] else 1.0
        for j in range(p):
            bounds[j] = max(bounds[j], stretch * (abs(products[i, j]) + radius))
    # A violator scores 1 plus its excess over the threshold; one that is only forecast to be scores less.
    scores = np.zeros(p)
    passed = count
    for j in range(p):
        scale = table[NORM, j] * unit
        if outside[j] & (inline_ratio(bounds[j] * scale, level_at(table, L1, j, lams[0])) > 1):
            for i in range(count):
                size = abs(products[i, j]) + radius
                ratio = inline_ratio(size * scale, level_at(table, L1, j, lams[i]))
                if ratio > 1:
                    scores[j] = max(scores[j], 1 + size - size / ratio)
                    passed = min(passed, i)

    earlier = max(count - 4, 0)
    ahead = lams[min(passed + BATCH, len(lams)) - 1]
    behind = lams[earlier] - lams[last]
    step = min(max(lams[last] - ahead, 0.0) / behind, MAX_FORECAST) if behind > 0 else 0.0
    candidates = np.empty(p, np.intp)
    number = 0
    best = 0.0
    for j in range(p):
        size = MARGIN * abs(products[last, j] + step * (products[last, j] - products[earlier, j]))
        ratio = inline_ratio(size * table[NORM, j] * unit, level_at(table, L1, j, ahead))
        if outside[j] & ((scores[j] > 0) | (ratio > 1)):
            scores[j] = scores[j] if scores[j] > 0 else min(size - size / ratio, 1.0)
            best = max(best, scores[j])
            candidates[number] = j
            number += 1

    cut = 0.0
    while number > MAX_ENTERING and cut < 0.999999 * best:  # raise the cut, but never past those that tie
        cut += 0.1 * (best - cut)
        kept = 0
        for k in range(number):
            candidates[kept] = candidates[k]
            kept += scores[candidates[k]] > cut
        number = kept
    for k in range(number):
        outside[candidates[k]] = False
    return passed, candidates[:number]


@vector_kernel
def _grow(
    data: _WeightedColumns,
    work: _DenseWorkingSet,
    old_size: int,
    start: Array,
    error: Array,
    coefs: Array,
    gradients: Array,
) -> None:
    """Take in the columns from `old_size` on, and begin every row of the next batch at `start`."""
    n = len(error)
    size = coefs.shape[1]
    z = work.z
    for c in range(old_size, size):
        j = work.columns[c]
        for row in range(TABLE_ROWS):
            work.table[row, c] = data.table[row, j]
        for i in range(n):
            z[c, i] = data.root[i] * (data.x[i, j] - data.centre[j]) * data.factor[j]
    for c in range(old_size, size, 2):  # the Gram matrix, in tiles of the rows c, d and the columns e, f
        d = min(c + 1, size - 1)
        for e in range(0, d + 1, 2):
            f = min(e + 1, d)
            ce = cf = de = df = 0.0
            for i in range(n):
                ce += z[c, i] * z[e, i]
                cf += z[c, i] * z[f, i]
                de += z[d, i] * z[e, i]
                df += z[d, i] * z[f, i]
            work.gram[c, e] = work.gram[e, c] = ce
            work.gram[c, f] = work.gram[f, c] = cf
            work.gram[d, e] = work.gram[e, d] = de
            work.gram[d, f] = work.gram[f, d] = df
    for c in range(size):
        gradient = 0.0
        for i in range(n):
            gradient += z[c, i] * error[i]
        for row in range(len(coefs)):
            coefs[row, c] = start[c]
            gradients[row, c] = gradient
