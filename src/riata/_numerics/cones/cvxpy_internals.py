"""Every use of cvxpy beyond its modelling interface. If an upgrade of cvxpy breaks riata, look here.

This module imports cvxpy, which is slow. Modules that `import riata` loads import it inside their functions.
"""

from types import SimpleNamespace
from typing import Any, NamedTuple

import cvxpy as cp
import scipy.sparse as sp
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.concatenate import Concatenate
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.index import index as Index
from cvxpy.atoms.affine.index import special_index as SpecialIndex
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.vstack import Vstack
from cvxpy.atoms.atom import Atom
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.pnorm import Pnorm
from cvxpy.atoms.quad_form import QuadForm
from cvxpy.reductions.solution import Solution
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import CLARABEL, dims_to_solver_cones

from riata._common.arrays import Array
from riata._numerics.cones.form import Answer, Form

# The classes of the nodes of an expression tree, by which `ri.solve` recognises a problem
__all__ = [
    "AddExpression", "Atom", "Concatenate", "DivExpression", "Hstack", "Index", "MulExpression",
    "NegExpression", "Pnorm", "Power", "Promote", "QuadForm", "SpecialIndex", "Sum", "Vstack",
]  # fmt: skip


class Compilation(NamedTuple):
    """A problem in standard form, with cvxpy's way back to its own variables."""

    form: Form
    first_column: dict[int, int]  # in x, of each variable, by its id
    chain: Any  # cvxpy's reductions
    inverse: Any  # what they need to undo themselves

    @property
    def constant(self) -> float:
        """The objective's constant, which the form leaves out."""
        return float(self.inverse[-1][cp.settings.OFFSET])

    def solution(self, x: Array, z: Array) -> Any:
        """cvxpy's solution: `primal_vars` and `dual_vars`, by the id of each variable and constraint."""
        return self.chain.invert(_as_clarabel_result(x, z), self.inverse)

    def store(self, problem: Any, answer: Answer) -> None:
        """Set the values, duals and status of the problem that was compiled, as its `solve` would."""
        problem.unpack_results(_as_clarabel_result(answer.x, answer.z), self.chain, self.inverse)
        problem.solution.opt_val = problem.value


def compile_problem(problem: Any, ignore_dpp: bool = False) -> Compilation:
    """At the present values of its parameters. Unless `ignore_dpp`, a second call is quick."""
    data, chain, inverse = problem.get_problem_data(cp.CLARABEL, ignore_dpp=ignore_dpp, solver_opts={})
    size = len(data["c"])
    P = sp.csc_array(data.get("P", (size, size)))
    form = Form(P, data["c"], sp.csc_array(data["A"], copy=True), data["b"], data["dims"])
    return Compilation(form, data["param_prob"].var_id_to_col, chain, inverse)


def solve_without_constants(problem: Any, kept: Any, variable: Any) -> Array | None:
    """The value of `variable`, if of all the constraints' constants only the Parameter `kept` = 1 remains."""
    kept.value = 0.0
    constants = compile_problem(problem).form.b.copy()
    kept.value = 1.0
    data, chain, inverse = problem.get_problem_data(cp.CLARABEL, solver_opts={})
    data["b"] = data["b"] - constants
    # Unlike `unpack_results` this does not warn, as a cone with no interior is solved "inaccurately".
    solution = chain.invert(chain.solve_via_data(problem, data), inverse)
    return solution.primal_vars.get(variable.id) if solution.status in cp.settings.SOLUTION_PRESENT else None


def store_values(problem: Any, values: dict[int, Array], stats: dict[str, Any], solver_name: str) -> None:
    """Mark the problem as solved by that solver, with these values, given by the id of each variable."""
    solver = SimpleNamespace(name=lambda: solver_name)
    chain = SimpleNamespace(invert=lambda solution, _: solution, solver=solver)
    problem.unpack_results(Solution(cp.OPTIMAL, None, values, {}, stats), chain, [])
    problem.solution.opt_val = problem.value


def with_values(item: Any, values: dict[int, Array]) -> Any:
    """An expression or constraint with each variable replaced by its value, given by id."""
    return item.tree_copy({id(variable): cp.Constant(values[variable.id]) for variable in item.variables()})


def value_at(expression: Any, values: dict[int, Array]) -> Any:
    """Its value with each variable at its entry of `values`, by id. Nothing is copied, and nothing is set."""
    if isinstance(expression, cp.Variable):
        return values[expression.id]
    if not isinstance(expression, Atom) or 0 in expression.shape:
        return with_values(expression, values).value if expression.args else expression.value
    return expression.numeric([value_at(part, values) for part in expression.args])


def substitute(item: Any, replacements: dict[int, Any]) -> Any:
    """An expression or a constraint with some variables, given by id, replaced by expressions."""
    return item.tree_copy({id(v): replacements[v.id] for v in item.variables() if v.id in replacements})


def clarabel_arguments(cones: Any, options: dict[str, Any]) -> tuple[list[Any], Any]:
    """Clarabel's own list of cones and its settings."""
    return dims_to_solver_cones(cones), CLARABEL.parse_solver_opts(False, options)


def _as_clarabel_result(x: Array, z: Array) -> Any:
    """What cvxpy reads of Clarabel's result."""
    return SimpleNamespace(status="Solved", x=x, z=z, obj_val=0.0, solve_time=0.0, iterations=0)
