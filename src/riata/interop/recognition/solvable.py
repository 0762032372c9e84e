"""Problems that may have no solution. A fast solver would take long to give up on one, and cvxpy does not."""

from typing import Any

import cvxpy as cp

from riata._common.arrays import Array
from riata._numerics.cones.cvxpy_internals import compile_problem, with_values
from riata._numerics.cones.solvers import ATTEMPTS
from riata.interop.recognition.objective import total
from riata.problem.reading.linear import Unrecognised
from riata.problem.reading.pieces import Summand


def check_solvable(rest: list[Summand], constraints: list[Any], guess: dict[int, Array]) -> None:
    """Raise Unrecognised unless the objective without its loss has a least value under the constraints.

    `guess` has a value for each variable, by its id. If that does not settle it Clarabel is asked, in a
    program with no X.
    """
    has_floor = all(_is_nonneg(each) for each in rest)
    if has_floor and all(with_values(each, guess).value(0.0) for each in constraints):
        return
    objective = cp.Constant(0.0) if has_floor else total(rest)
    variables = cp.Problem(cp.Minimize(objective), constraints).variables()
    present = sum(0 * cp.sum(variable) for variable in variables)
    form = compile_problem(cp.Problem(cp.Minimize(objective + present), constraints), ignore_dpp=True).form
    if verdict := ATTEMPTS["clarabel"][0](form, None).verdict:
        raise Unrecognised(f"without its loss it is {verdict}")


def _is_nonneg(summand: Summand) -> bool:
    atom, weights = summand
    return bool(atom.is_constant() or (atom.is_nonneg() and (weights >= 0).all()))
