"""A ridge fit by Newton steps that conjugate gradients solve, with no matrix but X.

It takes a few dozen passes over X unless lam is small, and then gives up within a budget.
"""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from riata._common.arrays import EPS, Array
from riata.problem import Point, Problem, linear_predictor

MAX_STEPS = 20


def conjugate_fit(problem: Problem, lam: float, tol: float, budget: int) -> Point | None:
    """The fit to within `tol`, or None if it takes more than `budget` products with the Hessian."""
    loss, null, size, ones = problem.loss, problem.null, problem.size, problem.width * problem.intercept
    ridge = np.append(lam * problem.blocks.l2.rate, np.zeros(ones))
    norms = np.append(problem.flat_norms, np.ones(ones))
    diagonal = null.stiffness * norms**2 + ridge

    def point(x: Array) -> Point:
        return Point(lam, x[:size], x[size:].reshape(loss.outputs) if ones else null.intercept)

    def forward(x: Array) -> Array:
        intercept = point(x).intercept if ones else np.zeros(loss.outputs)
        return linear_predictor(problem.design, x[:size], intercept, None, loss.outputs)

    def backward(per_row: Array) -> Array:
        return np.append(*problem.pull_back(per_row))[: size + ones]

    def objective(x: Array, eta: Array) -> float:
        return float(loss.value(eta) + ridge @ x**2 / 2)

    def times_hessian(direction: Array) -> Array:
        nonlocal budget
        budget -= 1
        return backward(curvature.apply(forward(direction))) + ridge * direction

    x, eta, shape = np.append(null.coef, null.intercept)[: size + ones], null.eta, (size + ones,) * 2
    hessian, scaling = (
        LinearOperator(shape, times, dtype=float) for times in (times_hessian, lambda g: g / diagonal)
    )
    for _ in range(MAX_STEPS):
        gradient = backward(loss.gradient(eta)) + ridge * x
        if (residual := np.abs(gradient / norms).max() / null.unit) <= tol:
            return point(x)
        if budget <= 0:
            break
        curvature, forcing = loss.curvature(eta), 0.0 if loss.quadratic else min(0.1, residual)
        move = cg(hessian, -gradient, rtol=max(forcing, tol / residual / 4), maxiter=budget, M=scaling)[0]
        change, value = forward(move), objective(x, eta)
        lengths = (0.5**halvings for halvings in range(40))
        lower = (
            t for t in lengths if objective(x + t * move, eta + t * change) <= value + 32 * EPS * abs(value)
        )
        length = next(lower, 0.0)
        x, eta = x + length * move, eta + length * change
    return None
