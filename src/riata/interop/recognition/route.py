"""Solve a cvxpy problem on the fast path if it is one of riata's models, and otherwise by Clarabel."""

import time
from typing import Any, Self

import cvxpy as cp
import numpy as np

from riata._common.arrays import EPS, Array
from riata._numerics.cones.cvxpy_internals import compile_problem, store_values
from riata._numerics.cones.program import in_other_units
from riata.interop.recognition.linear import Unrecognised
from riata.interop.recognition.match import Match, match
from riata.interop.recognition.pieces import Pieces
from riata.results.fit import Fit
from riata.solvers import dispatch
from riata.solvers.base import Settings

PROBES = 3  # random points at which the recognised objective is compared with the problem's
TOL = 1e-7  # of the KKT residual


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
        solved.route = route
        solved.reason = reason
        solved.fit = fit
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
        problem: A `cvxpy.Problem`. Its parameters are read at their current values.
        verbose: Whether to print the route and the reason, and Clarabel's log if it runs.
        **options: Keywords of `cvxpy.Problem.solve`, which are used only if the fast path is not.

    Returns:
        The optimal value: a float with the attributes `route` ("fast" or "clarabel"), `reason` (the model
            that was recognised, or why none was) and `fit` (on the fast route, the `Fit` with its
            certificate).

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
    may_retry = options["solver"] == cp.CLARABEL and not other_rules and not problem.is_mixed_integer()
    try:
        problem.solve(**options)
    except cp.SolverError:
        if not (may_retry and _solved_in_other_units(problem, None)):
            raise
    else:
        if may_retry and problem.status in cp.settings.INF_OR_UNB and problem.variables():
            _solved_in_other_units(problem, "unbounded" if "unbounded" in problem.status else "infeasible")
    return problem.value


def _solved_in_other_units(problem: Any, verdict: str | None) -> bool:
    compiled = compile_problem(problem, ignore_dpp=True)
    with np.errstate(all="ignore"):
        answer = in_other_units(compiled.form, verdict)
    if answer:
        compiled.store(problem, answer)
    return answer is not None


def _fit(found: Match) -> Fit:
    """As `Model.fit`, but with no warning. Where rounding limits the fast fit, Clarabel does no better."""
    declaration = found.model.declaration
    solver = dispatch.choose(declaration.problem, "fast")
    solution = dispatch.solve(declaration.problem, solver, np.array([found.lam]), Settings(TOL))
    fit = Fit.of(declaration, solution, solver.name, TOL)
    if fit.certificate.status == "not converged":
        raise Unrecognised(f"its fast fit did not distance tol={TOL:g}")
    return fit


def _fast(problem: Any) -> Solved:
    start = time.perf_counter()
    variables = problem.variables()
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
    stats = {cp.settings.SOLVE_TIME: time.perf_counter() - start, cp.settings.EXTRA_STATS: {"fit": fit}}
    store_values(problem, _values(z, variables), stats, "RIATA")
    reason = f"recognised as {repr(found.model).splitlines()[0]}, at lam={found.lam:.6g}"
    return Solved(problem.value, "fast", reason, fit)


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
        coef, intercept = found.split(z)
        point = declaration.from_caller(coef, np.asarray(intercept), found.lam)
        pairs.append((np.asarray(objective.value).item(), found.scale * declaration.problem.objective(point)))
    for variable, value in zip(variables, before, strict=True):
        variable.save_value(value)
    theirs, ours = np.transpose(pairs)
    # Where large coefficients cancel, rounding in the predictor shows in both objectives.
    cancelled = 16 * EPS * float(abs(solution) @ (1 / found.steps))
    differences = theirs - ours
    sizes = np.abs(theirs) + np.abs(ours)
    tolerance = 1e-9 + min(cancelled / (np.std(declaration.loss.y) or 1.0), 1e-5)
    if not np.all(np.abs(differences - differences[0]) <= tolerance * (sizes + sizes[0])):
        raise Unrecognised("the nearest model's objective differs from the problem's own")
