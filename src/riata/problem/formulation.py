"""A Problem, written in cvxpy."""

from typing import Any

import cvxpy as cp
import numpy as np

from riata._common.arrays import Array, Expression
from riata.data.base import Design
from riata.problem import Problem
from riata.problem.conic import check_size, written_terms


def why_not_dcp(problem: Problem) -> str | None:
    return problem.loss.not_dcp or (None if problem.convex else "SCAD and MCP are not convex")


def assemble(
    problem: Problem,
    eta: Expression,
    coef: Expression,
    lam: float | None,
    bound: float | None = None,
    constraints: tuple[Any, ...] = (),
) -> Any:
    """The problem, given cvxpy expressions for eta (less its offset) and the flat coefficients.

    It is DPP in the parameter "lam", or in "bound" if that is given instead.
    """
    if reason := why_not_dcp(problem):
        raise ValueError(
            f"this model is not DCP ({reason}): its reference is a sequence of cvxpy problems, not one. "
            "Run it with fit(lam, solver='clarabel')"
        )
    loss = problem.loss
    objective, rules = loss.expr(eta if loss.offset is None else eta + loss.offset)
    fixed, penalty, needs = written_terms(problem, coef)
    rules = [*rules, *constraints, *(rule for of_term in needs for rule in of_term)]
    if any(term.strength.fixed and not term.is_constraint for term in problem.terms):
        objective = objective + fixed
    if bound is None:
        objective = objective + cp.Parameter(nonneg=True, name="lam", value=lam) * penalty
    else:
        rules.append(penalty <= cp.Parameter(nonneg=True, name="bound", value=bound))
    return cp.Problem(cp.Minimize(objective), rules)


def in_callers_units(
    problem: Problem, X: Design, scale: Array, lam: float | None, bound: float | None
) -> Any:
    """The problem over the variables "coef" and "intercept", on the caller's own X."""
    check_size(X, problem.width)
    coef = cp.Variable(problem.shape, name="coef")
    eta = X.matrix() @ coef
    constraints = []
    if problem.intercept:
        intercept = cp.Variable(problem.loss.outputs, name="intercept")
        eta = eta + (cp.outer(np.ones(X.shape[0]), intercept) if problem.loss.outputs else intercept)
        constraints = [cp.sum(intercept) == 0] if problem.loss.symmetric else []
    flat = cp.vec(coef, order="C") if problem.loss.outputs else coef
    if (scale != 1).any():
        flat = cp.multiply(np.repeat(scale, problem.width), flat)
    return assemble(problem, eta, flat, lam, bound, tuple(constraints))
