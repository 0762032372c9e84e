"""A ridge fit by Newton steps that conjugate gradients solve, with no matrix but X.

It takes a few dozen passes over X unless lam is small, and then gives up within a budget.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from riata._common.arrays import Array
from riata._numerics.line_search import Line
from riata._numerics.newton import damped_newton
from riata.problem import Point, Problem, linear_predictor

MAX_STEPS = 20
MAX_FORCING = 0.1  # the share of the gradient that a step may leave unsolved


class _ConjugateIterate(NamedTuple):
    x: Array  # the flat coefficients, then any intercepts
    eta: Array


def conjugate_fit(problem: Problem, lam: float, tol: float, budget: int) -> Point | None:
    """The fit to within `tol`, or None if it takes more than `budget` products with the Hessian."""
    null = problem.null
    newton = _NewtonCG(problem, lam, tol, budget)
    start = _ConjugateIterate(np.append(null.coef, null.intercept)[: newton.size], null.eta)
    result = damped_newton(start, newton.residual, newton.line, tol=tol, max_steps=MAX_STEPS, patience=2)
    return Point(lam, *newton.split(result.state.x)) if result.status == "converged" else None


class _NewtonCG:
    def __init__(self, problem: Problem, lam: float, tol: float, budget: int) -> None:
        self.problem = problem
        self.tol = tol
        self.budget = budget
        n_intercepts = problem.width * problem.intercept
        self.size = problem.size + n_intercepts
        self.ridge = np.append(lam * problem.blocks.l2.rate, np.zeros(n_intercepts))
        self.norms = np.append(problem.flat_norms, np.ones(n_intercepts))

    def split(self, x: Array) -> tuple[Array, Array]:
        problem = self.problem
        intercept = x[problem.size :] if problem.intercept else np.zeros(problem.width)
        return x[: problem.size], intercept.reshape(problem.loss.outputs)

    def residual(self, now: _ConjugateIterate) -> float:
        self.gradient = self._backward(self.problem.loss.gradient(now.eta)) + self.ridge * now.x
        return float(np.abs(self.gradient / self.norms).max() / self.problem.null.unit)

    def line(self, now: _ConjugateIterate, residual: float) -> Line[_ConjugateIterate] | None:
        if self.budget <= 0:
            return None
        loss = self.problem.loss
        curvature = loss.curvature(now.eta)

        def times_hessian(direction: Array) -> Array:
            self.budget -= 1
            return self._backward(curvature.apply(self._forward(direction))) + self.ridge * direction

        shape = (self.size, self.size)
        diagonal = self.problem.null.curvature * self.norms**2 + self.ridge
        hessian = LinearOperator(shape, times_hessian, dtype=float)
        jacobi = LinearOperator(shape, lambda gradient: gradient / diagonal, dtype=float)
        forcing = 0.0 if loss.quadratic else min(MAX_FORCING, residual)
        rtol = max(forcing, self.tol / residual / 4)
        step, _ = cg(hessian, -self.gradient, rtol=rtol, maxiter=self.budget, M=jacobi)
        change = self._forward(step)

        def trial(length: float) -> tuple[float, _ConjugateIterate]:
            moved = _ConjugateIterate(now.x + length * step, now.eta + length * change)
            return self._objective(moved), moved

        return Line(trial, self._objective(now), float(self.gradient @ step))

    def _objective(self, at: _ConjugateIterate) -> float:
        return float(self.problem.loss.value(at.eta) + self.ridge @ at.x**2 / 2)

    def _forward(self, x: Array) -> Array:
        return linear_predictor(self.problem.design, *self.split(x), None, self.problem.loss.outputs)

    def _backward(self, per_row: Array) -> Array:
        return np.append(*self.problem.apply_transpose(per_row))[: self.size]
