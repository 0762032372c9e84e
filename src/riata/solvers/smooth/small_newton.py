"""Logistic and Poisson regression on a small working set, where Python's overhead would be most of the cost.

One kernel takes proximal Newton steps at each lam in turn. They are not damped, so it stops at a lam where
they do not converge, and leaves the rest to `Newton`. The Hessian is kept until the steps that its age has
cost would have paid for a new one.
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

MAX_ENTRIES = 500_000  # of the working set: past the cache, lams must share each reading of it
MAX_COORDINATES = 400  # past this, they must share the work on the Hessian's factor
MAX_STEPS = 15
MAX_RATIO = 2.0  # of the step ahead to the step behind: undamped steps need a cautious start
FORCING = 1e-3  # a model is solved to this share of the residual that it starts from
FRESH_STEPS = 2  # that a lam takes with a new Hessian
VERY_STALE = 0.3  # after a step that leaves this share of the residual, the next gets a new Hessian
HESSIAN_COST = 0.05  # in steps, for each coordinate
STRIP_ENTRIES = 20_000  # that stay in the cache between a product and its transpose
STRIP_UNIT = 192  # rows: a whole number of SIMD tiles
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
    if work.rows is None or work.problem.loss.canonical is None:
        return False
    separable = not (work.blocks.has_groups or work.blocks.has_folded)
    return separable and work.rows.size <= MAX_ENTRIES and work.size <= MAX_COORDINATES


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
            np.empty((2, n)), np.empty((TILE, n)), np.zeros((m, m)), np.empty((1, m)), np.empty(1)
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
    wasted = np.inf  # steps that the age of the Hessian has cost
    for row in range(first, len(lams)):
        b = coefs[row : row + 1]
        g = gradients[row : row + 1]
        lam = lams[row : row + 1]
        target = targets[row - first]
        _predict(coefs, ratios, row)
        _predict(gradients, ratios, row)
        _stop_at_kinks(table, workspace.hessian, coefs[max(row - 1, 0)], coefs[row], gradients[row])
        if wasted < np.inf:  # a step from the guessed gradient, which costs no pass over the rows
            workspace.tol[0] = unit * target
            minimise_each(workspace.hessian, penalty, active_set, options, lam, workspace.tol, b, g)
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
            if (wasted >= HESSIAN_COST * len(glm.z) and step == 0) or kkt > VERY_STALE * previous:
                _form_hessian(glm, workspace.derivatives[1], workspace.weighted, workspace.hessian)
                active_set.n_active[0] = 0
                wasted = 0.0
            wasted += step >= FRESH_STEPS
            previous = kkt
            workspace.tol[0] = unit * max(target / 2, FORCING * kkt)
            minimise_each(workspace.hessian, penalty, active_set, options, lam, workspace.tol, b, g)
    return len(lams) - first


@part
def _predict(values: Array, ratios: Array, row: int) -> None:
    """Guess a row from the parabola through the three before it. ratios[i] is step i over step i - 1."""
    last = max(row - 1, 0)
    earlier = max(row - 2, 0)
    earliest = max(row - 3, 0)
    ahead = ratios[row]
    behind = ratios[last]
    weight = ahead * (ahead + 1) * behind / (behind + 1)
    for j in range(values.shape[1]):
        step = values[last, j] - values[earlier, j]
        surprise = step - behind * (values[earlier, j] - values[earliest, j])
        values[row, j] = values[last, j] + ahead * step + weight * surprise


@part
def _stop_at_kinks(table: Array, hessian: Array, last: Array, guess: Array, gradient: Array) -> None:
    """Hold a guess back from any kink or bound on its way from `last`. Its gradient follows, by H."""
    for j in range(len(guess)):
        has_kink = table[L1, j] + table[L1_RATE, j] > 0
        held = 0.0 if has_kink and not guess[j] * last[j] > 0 else guess[j]
        held = min(max(held, table[LOWER, j]), table[UPPER, j])
        if held != guess[j]:
            for k in range(len(guess)):
                gradient[k] += (held - guess[j]) * hessian[j, k]
            guess[j] = held


@vector_kernel
def _differentiate(glm: _SmallGLM, b: Array, derivatives: Array, gradient: Array) -> None:
    """The loss's first and second derivatives in each entry of eta, and its gradient in b."""
    n = len(glm.offset)
    for j in range(len(glm.z)):
        gradient[0, j] = 0.0
    strip = STRIP_UNIT * max(STRIP_ENTRIES // (STRIP_UNIT * len(glm.z)), 1)
    for start in range(0, n, strip):
        stop = min(start + strip, n)
        for i in range(unsigned(start), unsigned(stop)):
            derivatives[0, i] = glm.offset[i]
        combine(derivatives[:1], b, glm.z, glm.every, start, stop)  # now eta
        for i in range(unsigned(start), unsigned(stop)):
            if glm.logistic:
                slope, curvature = logistic_derivatives(derivatives[0, i], glm.failures[i], glm.successes[i])
            else:
                slope, curvature = poisson_derivatives(derivatives[0, i], glm.failures[i], glm.successes[i])
            derivatives[0, i] = slope
            derivatives[1, i] = curvature
        dots(gradient, derivatives[:1], glm.z, glm.every, start, stop)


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
