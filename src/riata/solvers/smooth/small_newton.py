"""Logistic and Poisson regression on a small working set, where Python's overhead would be most of the cost.

One kernel takes Newton steps at each lam in turn. They are not damped, so it stops at a lam where they do not
converge, and leaves the rest to `Newton`.
"""

from typing import Any

import numpy as np

from riata._common.arrays import Array, frozen, signed, unsigned
from riata._numerics.cholesky import PAD
from riata._numerics.exponential import inline_exp
from riata._numerics.jit import vector_kernel
from riata._numerics.penalty_table import L1, LOWER, UPPER
from riata._numerics.products import combine, dots
from riata.certificate.separable import coordinate_residuals
from riata.solvers.smooth.active_set_kernels import solve_each
from riata.solvers.smooth.factor import DAMPING
from riata.solvers.smooth.warm_starts import WarmStarts
from riata.solvers.smooth.working_set import WorkingSet

MAX_WORK = 2_500_000  # rows times squared coordinates
MAX_ROWS = 2_500
MAX_STEPS = 10
STALE = 0.02  # a Hessian is formed anew after a step that leaves this share of the residual


def is_small(work: WorkingSet) -> bool:
    if work.rows is None or work.problem.loss.canonical is None or work.blocks.has_groups:
        return False
    n = work.rows.shape[1]
    return n <= MAX_ROWS and n * work.size**2 <= MAX_WORK and not work.blocks.has_folded


def solve_small(work: WorkingSet, trail: WarmStarts, first: int, targets: Array) -> int:
    """Fill in the rows of the trail from `first` on, and return how many of them are solved."""
    loss, null = work.problem.loss, work.problem.null
    assert work.rows is not None and loss.canonical is not None
    offset = np.zeros(len(loss)) if loss.offset is None else np.array(loss.offset)
    model = (frozen(work.rows), offset, *loss.canonical, work.selection.table, null.stiffness, null.unit)
    return _follow(*model, trail.lams, first, np.array(targets), trail.coefs, trail.gradients)


@vector_kernel
def _follow(
    z: Array,
    offset: Array,
    logistic: bool,
    above: Array,
    below: Array,
    table: Array,
    stiffness: float,
    unit: float,
    lams: Array,
    first: int,
    targets: Array,
    coefs: Array,
    gradients: Array,
) -> int:
    (m, n), counting = z.shape, np.arange(len(z))
    h, factor, order, shift = np.empty((m, m)), np.empty((m, m + PAD)), np.arange(m), np.empty(m)
    books, per_row, weighted = np.zeros(3, np.intp), np.empty((2, n)), np.empty((4, n))
    spare, tol, stale = np.empty((1, m)), np.empty(1), True
    no: Any = np.bool_(False)  # a plain False would have the callee compiled once more
    for row in range(first, len(lams)):
        b, g, lam, last = coefs[row : row + 1], gradients[row : row + 1], lams[row : row + 1], np.inf
        _guess(table, lams, coefs, row)
        for step in range(MAX_STEPS + 1):
            _slopes(z, counting, b, offset, logistic, above, below, per_row)
            for j in range(m):
                g[0, j] = 0.0
            dots(g, per_row[:1], z, counting, signed(0), n)
            coordinate_residuals(table, np.inf, 0.0, stiffness, unit, lam, b, g, spare)
            size = 0.0
            for j in range(m):
                size = max(size, abs(spare[0, j])) if spare[0, j] == spare[0, j] else np.inf
            if size <= targets[row - first]:
                break
            if step == MAX_STEPS or not size < (last if step > 1 else np.inf):
                return row - first
            if (stale and step == 0) or size > 5 * STALE * last:
                _hessian(z, counting, per_row[1], weighted, h)
                books[0], stale = 0, False
            stale |= size > STALE * last
            last, tol[0] = size, unit * max(targets[row - first] / 2, 1e-3 * size)
            solve_each(
                h, factor, order, shift, DAMPING, books, table, np.inf, 0.0, lam, tol, 1.0, no, no, b, g
            )
    return len(lams) - first


@vector_kernel
def _guess(table: Array, lams: Array, coefs: Array, row: int) -> None:
    """Along the secant in the root of lam, up to any kink or bound."""
    near, far = max(row - 1, 0), max(row - 2, 0)
    run = np.sqrt(lams[far]) - np.sqrt(lams[near])
    share = min((np.sqrt(lams[near]) - np.sqrt(lams[row])) / run, 2.0) if run > 0 else 0.0
    for j in range(coefs.shape[1]):
        guess = coefs[near, j] + share * (coefs[near, j] - coefs[far, j])
        kinked = table[L1, j] + table[L1 + 1, j] > 0
        guess = 0.0 if kinked and not guess * coefs[near, j] > 0 else guess
        coefs[row, j] = min(max(guess, table[LOWER, j]), table[UPPER, j])


@vector_kernel
def _slopes(
    z: Array, counting: Array, b: Array, offset: Array, logistic: bool, above: Array, below: Array, out: Array
) -> None:
    """The loss's first and second derivatives in each entry of eta."""
    for i in range(len(offset)):
        out[0, i] = offset[i]
    combine(out[:1], b, z, counting, signed(0), len(offset))
    for i in range(len(offset)):
        eta, up, down = out[0, i], above[i], below[i]
        odds = inline_exp(-abs(eta) if logistic else eta)
        if logistic:
            share = 1 / (1 + odds)
            out[0, i] = (up - down * odds if eta > 0 else up * odds - down) * share
            out[1, i] = (up + down) * odds * share * share
        else:
            out[0, i], out[1, i] = up * odds - down, up * odds


@vector_kernel
def _hessian(z: Array, counting: Array, curvatures: Array, weighted: Array, h: Array) -> None:
    m, n = z.shape
    for top in range(0, m, len(weighted)):
        bottom = min(top + len(weighted), m)
        for j in range(unsigned(top), unsigned(bottom)):
            for i in range(n):
                weighted[j - unsigned(top), i] = curvatures[i] * z[j, i]
            for k in range(bottom):
                h[j, k] = 0.0
        dots(h[top:bottom], weighted, z, counting[:bottom], signed(0), n)
        for k in range(top):
            for j in range(unsigned(top), unsigned(bottom)):
                h[k, j] = h[j, k]
