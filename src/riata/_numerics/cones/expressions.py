"""Functions that users write in cvxpy: calling them, checking what they return, and evaluating it."""

import numbers
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from riata._common.arrays import Array, Expression
from riata._numerics.cones.program import Program, solve

Written = tuple[Expression, list[Any]]  # an expression, with the constraints on its auxiliary variables


def describe(role: str, fn: Any) -> str:
    """Such as 'CustomPenalty(exclusive, at model.py:12)'."""
    code = getattr(fn, "__code__", None)
    name = getattr(fn, "__name__", type(fn).__name__)
    return f"{role}({name}" + (f", at {Path(code.co_filename).name}:{code.co_firstlineno})" if code else ")")


def function(fn: Any, name: str) -> Callable[..., Any]:
    if not callable(fn):
        raise TypeError(f"{name} must be a function, not {type(fn).__name__}")
    return fn


@contextmanager
def blamed(label: str, given: str) -> Iterator[None]:
    """Name the user's function, and what it was given, in any error that it raises."""
    try:
        yield
    except Exception as error:
        raise ValueError(f"{label} failed when given {given}: {type(error).__name__}: {error}") from error


def as_written(result: Any, label: str) -> Written:
    """From `expression` or `(expression, constraints)`."""
    import cvxpy as cp

    expression, constraints = (
        result if isinstance(result, tuple | list) and len(result) == 2 else (result, [])
    )
    if isinstance(expression, numbers.Real):
        expression = cp.Constant(expression)
    if not isinstance(expression, cp.Expression):
        raise TypeError(
            f"{label} must return a cvxpy expression, or (expression, constraints), "
            f"but returned {type(expression).__name__}"
        )
    return expression, as_constraints(constraints, label)


def as_constraints(result: Any, label: str) -> list[Any]:
    import cvxpy as cp

    constraints = list(result) if isinstance(result, list | tuple | Iterator) else [result]
    for number, constraint in enumerate(constraints):
        if not isinstance(constraint, cp.Constraint):
            raise TypeError(
                f"{label} must give a list of cvxpy constraints, such as [cp.sum(b) == 0], "
                f"but entry {number} is {type(constraint).__name__}"
            )
    return constraints


def check_convex(written: Written, label: str) -> None:
    """Raise ValueError, pointing at the part to blame, unless cvxpy can minimise this."""
    import cvxpy as cp

    expression, constraints = written
    if expression.is_complex():
        raise ValueError(f"{label} must be real, but is complex")
    if not expression.is_convex():
        raise ValueError(f"{label} is not convex by the DCP rules: {_fault(expression)}")
    for number, constraint in enumerate(constraints):
        if not constraint.is_dcp():
            rule = "only convex <= concave and affine == affine are allowed"
            raise ValueError(
                f"{label}: constraint {number}, {_short(constraint)}, is not DCP (convex): {rule}"
            )
    problem = cp.Problem(cp.Minimize(cp.sum(expression)), constraints)
    if problem.is_mixed_integer() or any(isinstance(c, cp.constraints.FiniteSet) for c in constraints):
        raise ValueError(f"{label} is not convex: it has integer or boolean variables")
    for leaf in (*problem.parameters(), *problem.constants()):
        if leaf.value is None:
            raise ValueError(f"{label} has a cvxpy Parameter with no value: {leaf.name()}")
        if np.isnan(np.sum(leaf.value)):
            raise ValueError(f"{label} has a missing value (NaN) among its constants")


def _fault(expression: Expression) -> str:
    """The innermost part that breaks the rules."""
    if expression.is_dcp():
        return f"{_short(expression)} is concave"
    for part in expression.args:
        if not part.is_dcp():
            return _fault(part)
    kinds = ", ".join(part.curvature.lower() for part in expression.args)
    return f"the curvature of {_short(expression)} is unknown, as its parts are {kinds}"


def _short(item: Any) -> str:
    text = " ".join(str(item).split())
    return text if len(text) <= 120 else text[:117] + "..."


def substituted(item: Any, values: dict[int, Array]) -> Any:
    """An expression or constraint with each variable replaced by its value, given by id."""
    from riata._numerics.cones.cvxpy_internals import with_values

    return with_values(item, values)


def auxiliaries(written: Written) -> list[Any]:
    """The variables of an expression and its constraints, in the order in which they are first used."""
    expression, constraints = written
    return list({each.id: each for part in (expression, *constraints) for each in part.variables()}.values())


def best_auxiliaries(
    write: Callable[[Expression], Written], at: Array, weights: Array | float = 1.0
) -> tuple[Expression, list[Array]]:
    """`write` at an array, where its weighted sum is least; and the value of its `auxiliaries` there."""
    import cvxpy as cp

    flat = cp.Variable(at.size)
    expression, constraints = written = write(cp.reshape(flat, at.shape, order="C"))
    scales = {flat: float(abs(at).max()) or 1.0}
    total = cp.sum(cp.multiply(weights, expression))
    program = Program([total], [*constraints, flat == at.ravel()], scales, 1.0)
    form = program.form([1.0])
    cost = max(abs(form.q).max(), abs(form.P).max()) or 1.0
    answer = solve(replace(form, P=form.P / cost, q=form.q / cost))
    if answer.verdict:
        value = np.inf if answer.verdict == "infeasible" else -np.inf
        return cp.Constant(np.full(expression.shape, value)), []
    values = program.unpacked(answer).primal_vars
    own = [np.reshape(values[each.id], each.shape) for each in auxiliaries(written) if each is not flat]
    return substituted(expression, values), own


def evaluate(write: Callable[[Expression], Written], at: Array, weights: Array | float = 1.0) -> Array:
    """The value of `write` at an array, with auxiliary variables at their best; inf outside its domain."""
    import cvxpy as cp

    expression, constraints = written = write(cp.Constant(at))
    if auxiliaries(written):
        expression = best_auxiliaries(write, at, weights)[0]
        constraints = []
    with np.errstate(all="ignore"):
        value = np.array(expression.value, dtype=float)
        # Some atoms give a number outside their domain, as inv_pos(-1) does.
        for limit in (*expression.domain, *constraints):
            outside = np.asarray(limit.violation()) > 1e-9 * abs(at).max()
            value[outside if outside.shape == value.shape else outside.any()] = np.inf
    return np.where(np.isnan(value), np.inf, value)
