"""Random models from the table of cases, and judges of their fits that do not use the certificate."""

import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

import riata as ri
from riata.testing import Example, Recipe
from riata.testing.attack import wrongly_certified
from riata.testing.solvers import objective_scale

from .outcomes import CERTIFIED, REFUSED, crashed, uncertified

LEAVING_FREE = ("l1-factors", "fused-graph", "scad", "mcp")  # penalties that are flat in some direction
GROWING = ("gaussian", "multitask", "gamma", "huber", "quantile", "custom")  # losses that are in none
SLACK = 1e-5  # the excess in the objective, over its scale, that counts as wrong


def draw(number: int, fields: dict[str, Any]) -> Recipe:
    rng = np.random.default_rng(number)
    recipe = Recipe(**{name: values[rng.integers(len(values))] for name, values in fields.items()})
    plain = rng.random() < 0.3  # most options rule out a fast path, so keep a share without any
    return replace(recipe, option=fields["option"][0]) if plain else recipe


def outcome(recipe: Recipe) -> tuple[str, str]:
    """The kind of outcome, and a detail."""
    try:
        model = recipe.build()
        fits = [model.fit(model.lam)]
        if fits[0].solver == "fast" and recipe.seed % 2:  # the same lam, at the end of a path
            fits += list(model.path(model.lam * np.geomspace(8, 1, 5), progress=False))
        for fit in fits:
            if not fit.certificate.ok:
                return uncertified(fit)
        for fit in fits[:1] + fits[1:][-1:]:
            if fault := wrong(model, fit):
                return f"wrong yet certified: {fit.solver}", fault
    except ri.UnboundedError as error:
        return REFUSED if may_be_unbounded(recipe) else "refused, though it has a solution", str(error)
    except Exception as error:
        return crashed(error)
    return CERTIFIED, ""


def attack_outcome(recipe: Recipe) -> tuple[str, str]:
    """Whether any point near the fit passes `certify` though it should not."""
    try:
        model = recipe.build()
        if model.declaration.problem.convex and (fault := wrongly_certified(model, recipe.seed)):
            return "wrong yet certified", fault
        fit = model.fit(model.lam)
    except ri.UnboundedError as error:
        return REFUSED if may_be_unbounded(recipe) else "refused, though it has a solution", str(error)
    except Exception as error:
        return crashed(error)
    return (CERTIFIED, "") if fit.certificate.ok else uncertified(fit)


def may_be_unbounded(recipe: Recipe) -> bool:
    """False if the penalty grows in every direction, or the loss does."""
    leaves_free = recipe.penalty in LEAVING_FREE or recipe.option == "unpenalized"
    return leaves_free and recipe.loss not in GROWING


def wrong(model: Example, fit: ri.Fit) -> str | None:
    if not (np.isfinite(fit.coef).all() and np.isfinite(fit.objective)):
        return "it is not finite"
    try:
        problem = model.problem(fit.lam)
    except ValueError:
        return way_downhill(model, fit)
    with warnings.catch_warnings(action="ignore"), suppress(cp.SolverError):
        problem.solve(cp.CLARABEL, tol_feas=1e-11, max_step_fraction=0.8)
    scale = objective_scale(model) + 1e-3 * abs(fit.objective)
    if problem.status == cp.OPTIMAL and fit.objective > problem.value + SLACK * scale + 1e-9:
        return f"its objective is {fit.objective:.9g}, but cvxpy reaches {problem.value:.9g}"
    # The returned coefficients must be feasible, and have the objective that the fit claims.
    returned = {"coef": fit.coef, "intercept": fit.intercept}
    if set(problem.var_dict) <= set(returned):
        for name, variable in problem.var_dict.items():
            variable.value = np.reshape(returned[name], variable.shape)
        violation = max((np.max(rule.violation()) for rule in problem.constraints), default=0.0)
        if violation > SLACK * (np.abs(fit.coef).max() + np.abs(fit.intercept).max()) + 1e-12:
            return f"it violates a constraint by {violation:.1e}"
        if abs(problem.objective.value - fit.objective) > SLACK * scale + 1e-9:
            return f"it claims the objective {fit.objective:.9g}, but has {problem.objective.value:.9g}"
    return None


def way_downhill(model: Example, fit: ri.Fit) -> str | None:
    """At a stationary point no small step lowers the objective in proportion to its length."""
    problem, point = model.declaration.problem, fit.point
    step = 1e-5  # long enough for a real fall to stand out from the rounding of large coefficients
    if not all(term.convex for term in problem.terms):  # SCAD and MCP bend within a few lam of zero
        step = min(step, 1e-3 * fit.lam * problem.norms.min())
    if any(term.is_constraint for term in problem.coupled):
        return None
    axes = np.eye(problem.size) / problem.flat_norms
    for way in [*axes, point.coef / (np.abs(point.coef * problem.flat_norms).max() or 1.0)]:
        for sign in (step, -step):
            coef = np.clip(point.coef + sign * way, problem.blocks.lower, problem.blocks.upper)
            fall = fit.objective - problem.objective(replace(point, coef=coef))
            slope = (fall - 1e-12 * (1 + abs(fit.objective))) / step  # less what rounding may give
            if slope > 1e-3 * max(objective_scale(model), 1.0):
                return f"the objective falls from it with slope {slope:.1e}"
    return None
