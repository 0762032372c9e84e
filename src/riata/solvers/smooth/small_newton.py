"""Logistic and Poisson regression on a small working set, where Python's overhead would be most of the cost.

One kernel takes proximal Newton steps at each lam in turn. They are not damped, so it stops at a lam where
they do not converge, and leaves the rest to `Newton`.
"""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array, frozen, unsigned
from riata._numerics.extrapolation import step_ratio
from riata._numerics.jit import part, vector_kernel
from riata._numerics.penalty_table import L1, L1_RATE, LOWER, UPPER, TabulatedPenalty
from riata._numerics.products import combine, dots
from riata.certificate.separable import coordinate_residuals
from riata.losses.elementary import logistic_derivatives, poisson_derivatives
from riata.solvers.smooth.active_set import DAMPING, empty_state
from riata.solvers.smooth.active_set_kernels import ActiveSetOptions, ActiveSetState, minimise_each
from riata.solvers.smooth.warm_starts import WarmStarts
from riata.solvers.smooth.working_set import WorkingSet

MAX_WORK = 2_500_000  # rows times squared coordinates: past it, a Hessian at each lam costs more than Python
MAX_FINAL_WORK = 4 * MAX_WORK  # for the largest support: past it, too little of a path is small to matter
MAX_ROWS = 2_500
MAX_STEPS = 10
MAX_RATIO = 2.0  # of the step ahead to the step behind: undamped steps need a cautious start
FORCING = 1e-3  # a model is solved to this share of the residual that it starts from
STALE = 0.02  # after a step that leaves this share of the residual, the next lam gets a new Hessian
VERY_STALE = 0.1  # and after this share, the next step does
TILE = 4  # rows of the Hessian that are formed together


class _SmallGLM(NamedTuple):
    z: Array  # the columns, one a row
    every: Array  # 0, 1, 2, ..., to index them all
    offset: Array
    logistic: bool  # or else Poisson
    failures: Array  # for Poisson, the weights
    successes: Array  # for Poisson, the weighted counts


class _SmallGLMWorkspace(NamedTuple):
    derivatives: Array  # a row of the loss's slopes in eta, and one of its curvatures
    weighted: Array  # TILE columns times those curvatures
    hessian: Array
    residuals: Array  # one row
    tol: Array  # one entry


def is_small(work: WorkingSet) -> bool:
    if work.rows is None or work.problem.loss.canonical is None or work.blocks.has_groups:
        return False
    n, p = work.problem.design.shape
    if n > MAX_ROWS or n * min(n, p) ** 2 > MAX_FINAL_WORK or work.blocks.has_folded:
        return False
    return n * work.size**2 <= MAX_WORK


def solve_small(work: WorkingSet, path: WarmStarts, first: int, targets: Array) -> int:
    """Fill in the rows of the path from `first` on, and return how many of them are solved."""
    loss = work.problem.loss
    null = work.problem.null
    assert work.rows is not None and loss.canonical is not None
    m, n = work.rows.shape
    offset = np.zeros(n) if loss.offset is None else np.array(loss.offset)
    roots = np.sqrt(np.concatenate([path.lams[:1], path.lams[:1], path.lams]))
    return _follow(
        _SmallGLM(frozen(work.rows), np.arange(m), offset, *loss.canonical),
        _SmallGLMWorkspace(
            np.empty((2, n)), np.empty((TILE, n)), np.empty((m, m)), np.empty((1, m)), np.empty(1)
        ),
        TabulatedPenalty(work.selection.table),
        empty_state(np.arange(m), m),
        ActiveSetOptions(DAMPING, 1.0, chained=False, backwards=False),
        null.curvature,
        null.unit,
        path.lams,
        step_ratio(roots[:-2], roots[1:-1], roots[2:], MAX_RATIO),
        first,
        np.array(targets),
        path.coefs,
        path.gradients,
    )


@vector_kernel
def _follow(
    glm: _SmallGLM,
    workspace: _SmallGLMWorkspace,
    penalty: TabulatedPenalty,
    active_set: ActiveSetState,
    options: ActiveSetOptions,
    usual_curvature: float,
    unit: float,
    lams: Array,
    ratios: Array,
    first: int,
    targets: Array,
    coefs: Array,
    gradients: Array,
) -> int:
    table = penalty.table
    stale = True
    for row in range(first, len(lams)):
        b = coefs[row : row + 1]
        g = gradients[row : row + 1]
        lam = lams[row : row + 1]
        target = targets[row - first]
        _predict(table, coefs[max(row - 2, 0)], coefs[max(row - 1, 0)], ratios[row], coefs[row])
        previous = np.inf
        for step in range(MAX_STEPS + 1):
            _differentiate(glm, b, workspace.derivatives, g)
            coordinate_residuals(table, np.inf, 0.0, usual_curvature, unit, lam, b, g, workspace.residuals)
            kkt = 0.0
            for j in range(len(glm.z)):
                residual = abs(workspace.residuals[0, j])
                kkt = max(kkt, residual) if residual < np.inf else np.inf
            if kkt <= target:
                break
            if step == MAX_STEPS or not kkt < (previous if step > 1 else np.inf):
                return row - first
            if (stale and step == 0) or kkt > VERY_STALE * previous:
                _form_hessian(glm, workspace.derivatives[1], workspace.weighted, workspace.hessian)
                active_set.n_active[0] = 0
                stale = False
            stale |= kkt > STALE * previous
            previous = kkt
            workspace.tol[0] = unit * max(target / 2, FORCING * kkt)
            minimise_each(workspace.hessian, penalty, active_set, options, lam, workspace.tol, b, g)
    return len(lams) - first


@part
def _predict(table: Array, earlier: Array, last: Array, ratio: float, out: Array) -> None:
    """Along the secant, up to any kink or bound."""
    for j in range(len(out)):
        guess = last[j] + ratio * (last[j] - earlier[j])
        has_kink = table[L1, j] + table[L1_RATE, j] > 0
        if has_kink and not guess * last[j] > 0:
            guess = 0.0
        out[j] = min(max(guess, table[LOWER, j]), table[UPPER, j])


@vector_kernel
def _differentiate(glm: _SmallGLM, b: Array, derivatives: Array, gradient: Array) -> None:
    """The loss's first and second derivatives in each entry of eta, and its gradient in b."""
    n = len(glm.offset)
    for i in range(n):
        derivatives[0, i] = glm.offset[i]
    combine(derivatives[:1], b, glm.z, glm.every, 0, n)  # now eta
    for i in range(n):
        if glm.logistic:
            slope, curvature = logistic_derivatives(derivatives[0, i], glm.failures[i], glm.successes[i])
        else:
            slope, curvature = poisson_derivatives(derivatives[0, i], glm.failures[i], glm.successes[i])
        derivatives[0, i] = slope
        derivatives[1, i] = curvature
    for j in range(len(glm.z)):
        gradient[0, j] = 0.0
    dots(gradient, derivatives[:1], glm.z, glm.every, 0, n)


@vector_kernel
def _form_hessian(glm: _SmallGLM, curvatures: Array, weighted: Array, hessian: Array) -> None:
    m, n = glm.z.shape
    for top in range(0, m, TILE):
        bottom = min(top + TILE, m)
        for j in range(unsigned(top), unsigned(bottom)):
            for i in range(n):
                weighted[j - unsigned(top), i] = curvatures[i] * glm.z[j, i]
            for k in range(bottom):
                hessian[j, k] = 0.0
        dots(hessian[top:bottom], weighted, glm.z, glm.every[:bottom], 0, n)
        for k in range(top):
            for j in range(unsigned(top), unsigned(bottom)):
                hessian[k, j] = hessian[j, k]
