"""Solve a cvxpy problem on the fast path if it is one of riata's models, and otherwise by Clarabel."""

import time
from types import SimpleNamespace
from typing import Any, Self

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.reductions.solution import Solution

from riata._common.arrays import EPS, Array
from riata._numerics.cones.form import Form
from riata._numerics.cones.program import as_clarabel_result, in_other_units
from riata.interop.recognition.linear import Unrecognised
from riata.interop.recognition.match import Match, match
from riata.interop.recognition.pieces import Pieces
from riata.results.fit import Fit
from riata.solvers import dispatch
from riata.solvers.base import Settings

PROBES = 3
TOL = 1e-7


class Solved(float):
    """The problem's optimal value, as a float that also says how it was found.

    Attributes:
        route: "fast" or "clarabel".
        reason: The model that was recognised, or why none was.
        fit: The riata `Fit`, with its certificate, if the route was "fast".
    """

    route: str
    reason: str
    fit: Fit | None

    def __new__(cls, value: float, route: str = "", reason: str = "", fit: Fit | None = None) -> Self:
        solved = super().__new__(cls, value)
        solved.route, solved.reason, solved.fit = route, reason, fit
        return solved

    def __repr__(self) -> str:
        return f"Solved({float(self)!r}, route={self.route!r}, reason={self.reason!r})"

    __str__ = float.__repr__


def solve(problem: Any, *, verbose: bool = False, **options: Any) -> Solved:
    """Solve a hand-written `cvxpy.Problem`; the same as `problem.solve(method="riata")`.

    A squared, logistic or Poisson loss with l1, ridge, group or difference penalties takes the fast path.
    Anything else goes to Clarabel, whose verdict of no solution is tested in other units. Either way the
    variables' values and the problem's `value`, `status` and `solver_stats` are set.

    Args:
        problem: Its parameters are read at their current values.
        verbose: Whether to print the route and the reason, and Clarabel's log if it runs.
        options: For Clarabel, if it runs.

    Returns:
        The optimal value: a float with the attributes `route`, `reason` and `fit`.
    """
    if not isinstance(problem, cp.Problem):
        raise TypeError(f"problem must be a cvxpy.Problem, not {type(problem).__name__}")
    try:
        solved = _fast(problem)
    except Unrecognised as refusal:
        reason = f"not one of riata's fast models: {refusal}"
    else:
        reason = ""
    if reason:  # outside the handler, so that cvxpy's own errors come with no trace of ours
        options = {"solver": cp.CLARABEL, "verbose": verbose} | options
        value = _by_cvxpy(problem, options)
        solved = Solved(value, str(options["solver"]).lower(), reason)
    if verbose:
        print(f"riata: route {solved.route}; {solved.reason}")
    return solved


def _by_cvxpy(problem: Any, options: dict[str, Any]) -> float:
    """Clarabel takes a solution that is far from 0 for none at all, so it gets a try in other units."""
    other_rules = any(options.get(name) for name in ("gp", "qcp", "nlp", "max_iter", "time_limit"))
    doubt = options["solver"] == cp.CLARABEL and not other_rules and not problem.is_mixed_integer()
    try:
        problem.solve(**options)
    except cp.SolverError:
        if not (doubt and _solved_in_other_units(problem, None)):
            raise
    else:
        if doubt and problem.status in cp.settings.INF_OR_UNB and problem.variables():
            _solved_in_other_units(problem, "unbounded" if "unbounded" in problem.status else "infeasible")
    return problem.value


def _solved_in_other_units(problem: Any, verdict: str | None) -> bool:
    data, chain, inverse = problem.get_problem_data(cp.CLARABEL, ignore_dpp=True, solver_opts={})
    quadratic = sp.csc_array(data.get("P", (len(data["c"]),) * 2))
    form = Form(quadratic, data["c"], sp.csc_array(data["A"]), data["b"], data["dims"])
    with np.errstate(all="ignore"):
        answer = in_other_units(form, verdict)
    if answer:
        problem.unpack_results(as_clarabel_result(answer.x, answer.z), chain, inverse)
        problem.solution.opt_val = problem.value
    return answer is not None


def _fit(found: Match) -> Fit:
    """As `Model.fit`, but with no warning. Where rounding limits the fast fit, Clarabel does no better."""
    declaration = found.model.declaration
    solver = dispatch.choose(declaration.problem, "fast")
    solution = dispatch.solve(declaration.problem, solver, np.array([found.lam]), Settings(TOL))
    fit = Fit.of(declaration, solution, solver.name, TOL)
    if fit.certificate.status == "not converged":
        raise Unrecognised(f"its fast fit did not reach tol={TOL:g}")
    return fit


def _fast(problem: Any) -> Solved:
    start, variables = time.perf_counter(), problem.variables()
    if problem.constraints:
        raise Unrecognised("it has constraints")
    if not variables or not problem.is_dcp():
        raise Unrecognised("it is not DCP" if variables else "it has no variables")
    lower, upper = np.concatenate([_bounds(variable) for variable in variables], axis=1)
    objective = (
        problem.objective.expr if isinstance(problem.objective, cp.Minimize) else -problem.objective.expr
    )
    # What riata refuses or cannot certify (no minimum, no fast path, NaN) is Clarabel's to judge.
    try:
        with np.errstate(all="ignore"):
            found = match(
                Pieces(objective, variables), [*problem.constants(), *problem.parameters()], lower, upper
            )
            fit = _fit(found)
            z = found.join(fit.coef, fit.intercept)
            _check(found, z, objective, variables, lower, upper)
    except ValueError as error:
        raise Unrecognised(str(error)) from error
    _record(problem, _values(z, variables), time.perf_counter() - start, fit)
    reason = f"recognised as {repr(found.model).splitlines()[0]}, at lam={found.lam:.6g}"
    return Solved(problem.value, "fast", reason, fit)


def _record(problem: Any, values: dict[int, Array], seconds: float, fit: Fit) -> None:
    """Give cvxpy the solution as any solver does, through a solving chain that has nothing to undo."""
    stats = {cp.settings.SOLVE_TIME: seconds, cp.settings.EXTRA_STATS: {"fit": fit}}
    chain = SimpleNamespace(invert=lambda solution, _: solution, solver=SimpleNamespace(name=lambda: "RIATA"))
    problem.unpack_results(Solution(cp.OPTIMAL, None, values, {}, stats), chain, [])
    problem.solution.opt_val = problem.value


def _bounds(variable: Any) -> Array:
    declared = {
        name for name, value in variable.attributes.items() if value is not None and value is not False
    }
    if others := declared - {"nonneg", "nonpos"}:
        raise Unrecognised(f"a variable is declared with {others.pop()}")
    ends = [[0.0 if "nonneg" in declared else -np.inf], [0.0 if "nonpos" in declared else np.inf]]
    return np.repeat(ends, variable.size, axis=1)


def _values(z: Array, variables: list[Any]) -> dict[int, Array]:
    parts = np.split(z, np.cumsum([variable.size for variable in variables])[:-1])
    return {
        variable.id: part.reshape(variable.shape) for variable, part in zip(variables, parts, strict=True)
    }


def _check(
    found: Match, solution: Array, objective: Any, variables: list[Any], lower: Array, upper: Array
) -> None:
    """The two objectives must differ by one constant: at the solution, and at random points near and far."""
    rng, declaration = np.random.default_rng(0), found.model.declaration
    reaches = [0.0, *np.geomspace(0.01, 1, PROBES)]
    before, pairs = [variable.value for variable in variables], []
    for reach in reaches:
        shrinking, noise = rng.random(len(solution)), rng.standard_normal(len(solution))
        z = np.clip(solution + reach * (noise * found.steps - shrinking * solution), lower, upper)
        for variable, value in zip(variables, _values(z, variables).values(), strict=True):
            variable.save_value(value)
        coef, intercept = found.split(z)
        point = declaration.from_caller(coef, np.asarray(intercept), found.lam)
        pairs.append((np.asarray(objective.value).item(), found.scale * declaration.problem.objective(point)))
    for variable, value in zip(variables, before, strict=True):
        variable.save_value(value)
    theirs, ours = np.transpose(pairs)
    # Where large coefficients cancel, rounding in the predictor shows in both objectives.
    cancelled = 16 * EPS * float(abs(solution) @ (1 / found.steps))
    differences, sizes = theirs - ours, np.abs(theirs) + np.abs(ours)
    tolerance = 1e-9 + min(cancelled / (np.std(declaration.loss.y) or 1.0), 1e-5)
    if not np.all(np.abs(differences - differences[0]) <= tolerance * (sizes + sizes[0])):
        raise Unrecognised("the nearest model's objective differs from the problem's own")
