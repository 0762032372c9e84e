"""Solve a cvxpy problem on the fast path if it is one of riata's models, and otherwise as cvxpy would."""

import time
from typing import Any, Self

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from riata._common.arrays import EPS, Array
from riata._numerics.cones.cvxpy_internals import compile_problem, store_values
from riata._numerics.cones.program import in_other_units
from riata.certificate.custom_loss import NormWitness
from riata.interop.recognition.cost import (
    check_general_solver_gains,
    check_not_banded,
    check_not_sparse_program,
)
from riata.interop.recognition.duals import set_duals
from riata.interop.recognition.likelihood import CanonicalLoss
from riata.interop.recognition.loops import MergedConstraints
from riata.interop.recognition.match import Match, regression
from riata.interop.recognition.objective import lone_norm, split_objective
from riata.interop.recognition.signals import signal
from riata.interop.recognition.solvable import check_solvable
from riata.problem import Point, Problem
from riata.problem.custom_loss import root_mean_square
from riata.problem.reading.linear import Unrecognised, value_of
from riata.problem.reading.pieces import Affine, Summand, split
from riata.problem.signals.base import SignalProblem
from riata.problem.stacked_kinks import StackedWitness, stacked_kinks
from riata.results.fit import Fit
from riata.solvers import dispatch
from riata.solvers.base import Settings, Solver

PROBES = 3  # random points at which the recognised objective is compared with the problem's
TOL = 1e-7  # of the KKT residual
MAX_STEPS = 25  # of Newton's method, where the loss falls for ever and so there may be no solution
MAX_BLOCKS = 2_000  # summands times variables: reading more would cost more than a plain solve
MAX_VIOLATION = 1e-6  # of a constraint, as a share of its sides' size or the solution's
MAX_USUAL_SIZE = 1e4  # of the data, and of their inverse; within it Clarabel's verdict needs no second look
OTHER_RULES = ("gp", "qcp", "nlp", "requires_grad", "enforce_dpp")  # keywords that only cvxpy can honour


class Solved(float):
    """The problem's optimal value, as a float that also says how it was found.

    Attributes:
        route: "fast", or else the name of the solver that cvxpy used, such as "clarabel" or "osqp".
        reason: The model that was recognised, or why none was.
        fit: The riata `Fit`, with its certificate, if the route was "fast".
    """

    route: str
    reason: str
    fit: Fit | None

    def __new__(cls, value: float, route: str = "", reason: str = "", fit: Fit | None = None) -> Self:
        solved = super().__new__(cls, value)
        solved.route = route
        solved.reason = reason
        solved.fit = fit
        return solved

    def __repr__(self) -> str:
        return f"Solved({float(self)!r}, route={self.route!r}, reason={self.reason!r})"

    __str__ = float.__repr__


def solve(problem: Any, solver: Any = None, *, verbose: bool = False, **options: Any) -> Solved:
    """Solve a hand-written `cvxpy.Problem`; the same as `problem.solve(method="riata")`.

    A problem that is one of riata's models, however it is spelt, takes the fast path. Any other is solved by
    `problem.solve(solver, **options)`. Either way the variables' values, the constraints' `dual_value`, and
    the problem's `value`, `status` and `solver_stats` are set.

    Args:
        problem: A `cvxpy.Problem`. Its parameters are read at their current values.
        solver: The solver to use if the fast path is not. By default cvxpy chooses.
        verbose: Whether to print the route and the reason, and cvxpy's log if it runs.
        **options: Other keywords of `cvxpy.Problem.solve`, which are used only if the fast path is not.

    Returns:
        The optimal value: a float with the attributes `route` ("fast", or the name of cvxpy's solver in lower
            case), `reason` (the model that was recognised, or why none was) and `fit` (on the fast route, the
            `Fit` with its certificate).

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> y = 2 * X[:, 0] - 2 * X[:, 1] + 0.1 * rng.standard_normal(60)
        >>> b = cp.Variable(5)
        >>> problem = cp.Problem(cp.Minimize(cp.sum_squares(y - X @ b) + 10 * cp.norm1(b)))
        >>> ri.solve(problem).route, b.value.nonzero()[0]
        ('fast', array([0, 1]))
    """
    if not isinstance(problem, cp.Problem):
        raise TypeError(f"problem must be a cvxpy.Problem, not {type(problem).__name__}")
    try:
        if asked := [name for name in OTHER_RULES if options.get(name)]:
            raise Unrecognised(f"it is to be solved with {asked[0]}=True")
        solved = _fast(problem)
    except Unrecognised as refusal:
        reason = f"not one of riata's fast models: {refusal}"
    else:
        reason = ""
    if reason:  # outside the handler, so that cvxpy's own errors come with no trace of ours
        value = _by_cvxpy(problem, options | {"solver": solver, "verbose": verbose})
        stats = problem.solver_stats
        solved = Solved(value, str(stats.solver_name).lower() if stats else "cvxpy", reason)
    if verbose:
        print(f"riata: route {solved.route}; {solved.reason}")
    return solved


def _by_cvxpy(problem: Any, options: dict[str, Any]) -> float:
    """Clarabel takes a solution that is far from 0 for none at all, so it gets a try in other units."""
    try:
        value = problem.solve(**options)
    except cp.SolverError as error:
        failed = f"'{cp.CLARABEL}' failed" in str(error)
        if not (failed and _may_retry(problem, options) and _solved_in_other_units(problem, None)):
            raise
        return problem.value
    if problem.status in cp.settings.INF_OR_UNB and problem.variables() and problem.solver_stats:
        verdict = "unbounded" if "unbounded" in problem.status else "infeasible"
        by_clarabel = problem.solver_stats.solver_name == cp.CLARABEL
        if by_clarabel and _may_retry(problem, options) and _solved_in_other_units(problem, verdict):
            return problem.value
    return value


def _may_retry(problem: Any, options: dict[str, Any]) -> bool:
    if any(options.get(name) for name in (*OTHER_RULES, "max_iter", "time_limit")):
        return False
    values = (leaf.value for leaf in (*problem.constants(), *problem.parameters()))
    stored = (sp.coo_array(each).data if sp.issparse(each) else each for each in values)
    sizes = np.array([np.max(np.abs(each), initial=0) for each in stored])
    return bool(((sizes > MAX_USUAL_SIZE) | ((sizes > 0) & (sizes < 1 / MAX_USUAL_SIZE))).any())


def _solved_in_other_units(problem: Any, verdict: str | None) -> bool:
    compiled = compile_problem(problem, ignore_dpp=True)
    with np.errstate(all="ignore"):
        answer = in_other_units(compiled.form, verdict)
    if answer:
        compiled.store(problem, answer)
    return answer is not None


def _fast_solver(problem: Problem, constrained: bool) -> Solver:
    if constrained and not (problem.loss.smooth or root_mean_square(problem) or stacked_kinks(problem)):
        raise Unrecognised("its loss is not smooth, and has no fast path with its penalty and constraints")
    check_general_solver_gains(problem)
    solver = dispatch.choose(problem, "fast")
    check_not_sparse_program(problem, solver)
    return solver


def _fit(found: Match, solver: Solver) -> tuple[Fit, Point]:
    """As `Model.fit`, but with no warning. Where rounding limits the fast fit, cvxpy does no better."""
    declaration = found.model.declaration
    loss = declaration.loss
    max_iter = MAX_STEPS if isinstance(loss, CanonicalLoss) and loss.falls_for_ever else None
    settings = Settings(TOL, max_iter, backed=True)
    solution = dispatch.solve(declaration.problem, solver, np.array([found.lam]), settings)
    fit = Fit.of(declaration, solution, solver.name, TOL)
    if fit.certificate.status == "not converged":
        raise Unrecognised(f"its fast fit did not reach tol={TOL:g}")
    return fit, solution.point(0)


def _loss_gradient(problem: Problem, point: Point) -> Array:
    """In the flat coefficients; where there is none, the subgradient that proves the point optimal."""
    root = root_mean_square(problem)
    if root and isinstance(point.witness, NormWitness):
        return problem.apply_transpose((-root.factor * root.weights * point.witness.u.T).T)[0]
    if problem.loss.smooth:
        return problem.gradient(point)[0]
    stacked = stacked_kinks(problem)
    u = point.witness
    if stacked is None or u is None:
        raise Unrecognised("its multipliers were not found")
    u = stacked.of_kinks(u) if isinstance(u, StackedWitness) else u
    return stacked.problem.design.rmatmul(np.pad(u, (0, len(stacked.limits.constant))))[: problem.size]


def _slope_in_square(norm: Summand, affine: Affine, z: Array) -> float:
    """That of w ||r|| in ||r||^2. Where r vanishes, 0 is a subgradient."""
    rows = affine(norm.atom.args[0])
    size = np.linalg.norm(rows.matrix @ z + rows.constant)
    return norm.weights.item() / (2 * float(size)) if size > TOL * np.linalg.norm(rows.constant) else 0.0


def _fast(problem: Any) -> Solved:
    start = time.perf_counter()
    variables = problem.variables()
    if not variables:
        raise Unrecognised("it has no variables")
    lower, upper = np.concatenate([_bounds(variable) for variable in variables], axis=1)
    if not problem.is_dcp():
        raise Unrecognised("it is not DCP")
    objective = (
        problem.objective.expr if isinstance(problem.objective, cp.Minimize) else -problem.objective.expr
    )
    affine = Affine(variables)
    # What riata refuses or cannot certify (no minimum, no fast path, NaN) is cvxpy's to judge.
    try:
        with np.errstate(all="ignore"):
            summands = split(objective)
            if norm := lone_norm(summands):
                objective = cp.sum_squares(norm.atom.args[0])
                summands = split(objective)
            merged = MergedConstraints(problem.constraints)
            constraints = merged.constraints
            if len(variables) > 2 and len(variables) * (len(summands) + len(constraints)) > MAX_BLOCKS:
                raise Unrecognised("it has too many separate variables")
            parts = split_objective(objective, affine, summands)
            found = None if np.isfinite([lower, upper]).any() else signal(parts, constraints, affine)
            if found is None:
                check_not_banded(parts.X)
                found = regression(parts, constraints, affine, lower, upper)
            model = found.model.declaration.problem
            solver = _fast_solver(model, bool(constraints))
            if model.coupled and not isinstance(model, SignalProblem):  # not just norms and bounds
                check_solvable(parts.rest, constraints, _values(np.clip(0.0, lower, upper), variables))
            fit, point = _fit(found, solver)
            z = found.join(fit.coef, fit.intercept)
            _check(found, z, objective, constraints, variables)
            if constraints:
                gradient = found.join(_loss_gradient(model, point), 0.0)
                slope = _slope_in_square(norm, affine, z) if norm else 1.0
                set_duals(constraints, parts.rest, affine, z, slope * found.scale * gradient)
                merged.share_duals()
    except ValueError as error:
        raise Unrecognised(str(error).splitlines()[0].removesuffix(" Use solver='auto'.")) from error
    stats = {cp.settings.SOLVE_TIME: time.perf_counter() - start, cp.settings.EXTRA_STATS: {"fit": fit}}
    store_values(problem, _values(z, variables), stats, "RIATA")
    problem.solution.dual_vars.update({each.id: each.dual_value for each in problem.constraints})
    reason = f"recognised as {repr(found.model).splitlines()[0]}, at lam={found.lam:.6g}"
    return Solved(problem.value, "fast", reason, fit)


def _bounds(variable: Any) -> Array:
    """The lower and the upper bound of each entry."""
    declared = {
        name for name, value in variable.attributes.items() if value is not None and value is not False
    }
    if others := declared - {"nonneg", "nonpos", "bounds"}:
        raise Unrecognised(f"a variable is declared with {others.pop()}")
    given = variable.bounds or (-np.inf, np.inf)
    sides = (side if isinstance(side, cp.Expression) else cp.Constant(side) for side in given)
    lower, upper = (np.broadcast_to(value_of(side), variable.shape).ravel() for side in sides)
    lower = np.maximum(lower, 0.0) if "nonneg" in declared else lower
    upper = np.minimum(upper, 0.0) if "nonpos" in declared else upper
    return np.array([lower, upper])


def _values(z: Array, variables: list[Any]) -> dict[int, Array]:
    parts = np.split(z, np.cumsum([variable.size for variable in variables])[:-1])
    return {
        variable.id: part.reshape(variable.shape) for variable, part in zip(variables, parts, strict=True)
    }


def _check(
    found: Match, solution: Array, objective: Any, constraints: list[Any], variables: list[Any]
) -> None:
    """The two objectives must differ by one constant: at the solution, and at random points near and far."""
    lower, upper = found.box()
    rng = np.random.default_rng(0)
    declaration = found.model.declaration
    distances = [0.0, *np.geomspace(0.01, 1, PROBES)]
    before = [variable.value for variable in variables]
    pairs = []
    for distance in distances:
        shrinking = rng.random(len(solution))
        noise = rng.standard_normal(len(solution))
        z = np.clip(solution + distance * (noise * found.steps - shrinking * solution), lower, upper)
        for variable, value in zip(variables, _values(z, variables).values(), strict=True):
            variable.save_value(value)
        if not distance:
            feasible = all(_holds(each, abs(solution).max()) for each in constraints)
        coef, intercept = found.split(z)
        point = declaration.from_caller(coef, np.asarray(intercept), found.lam)
        pairs.append((np.asarray(objective.value).item(), found.scale * declaration.problem.objective(point)))
    for variable, value in zip(variables, before, strict=True):
        variable.save_value(value)
    if not feasible:
        raise Unrecognised("the nearest model's solution breaks a constraint")
    # A random point may lie outside the objective's domain, but the solution may not.
    theirs, ours = np.transpose(pairs[:1] + [pair for pair in pairs[1:] if np.isfinite(pair[1])])
    # Where large coefficients cancel, rounding in the predictor shows in both objectives.
    cancelled = 16 * EPS * float(abs(solution) @ (1 / found.steps))
    differences = theirs - ours
    sizes = np.abs(theirs) + np.abs(ours)
    tolerance = 1e-9 + min(cancelled / (np.std(declaration.loss.y) or 1.0), 1e-5)
    if not np.all(np.abs(differences - differences[0]) <= tolerance * (sizes + sizes[0])):
        raise Unrecognised("the nearest model's objective differs from the problem's own")


def _holds(constraint: Any, size: float) -> bool:
    sides = max(np.max(abs(side.value)) for side in constraint.args)
    return bool(np.max(constraint.violation()) <= MAX_VIOLATION * max(sides, size))
