"""Whether a point meets its bounds and constraints, judged on its own scale and not on the data's."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array
from riata._numerics.cones.expressions import substituted
from riata._numerics.cones.form import Answer
from riata._numerics.cones.program import solve
from riata.penalties.atoms.base import ConstraintAtom
from riata.penalties.bounds import Box
from riata.penalties.custom import Constraints
from riata.problem import Problem
from riata.problem.conic import Conic, caps, compiled
from riata.problem.units import units_of

LEEWAY = 1e-8  # of the coefficients' size: an interior-point solver leaves about this much


def leeway(problem: Problem, coef: Array, share: float = LEEWAY) -> Array:
    """The error that each coefficient may have: that share of the largest, in every unit in use."""
    units = [np.ones(problem.size), problem.flat_norms]
    units += [1 / term.scale for term in problem.terms if isinstance(term, Constraints)]
    return share * np.min([np.max(abs(coef) * unit) / unit for unit in units], axis=0)


def within_bounds(problem: Problem, coef: Array, of_size: float = LEEWAY, of_width: float = 1e-4) -> bool:
    """Whether no coefficient leaves its box by more than those shares of their size and of the box's width.

    Where all the coefficients are near 0, the size is that which would move the linear predictor.
    """
    for box in (term for term in problem.terms if isinstance(term, Box)):
        outside = np.maximum(box.lower - coef, coef - box.upper)
        if outside.max() > 0:
            usual_size = units_of(problem).predictor_scale / problem.norms.max()
            allowed = np.maximum(leeway(problem, coef, of_size), of_size * usual_size)
            width = np.where(box.upper > box.lower, box.upper - box.lower, np.inf)
            if (outside > np.minimum(allowed, of_width * width)).any():
                return False
    return True


def is_feasible(problem: Problem, coef: Array) -> bool:
    if not within_bounds(problem, coef):
        return False
    atoms = (term for term in problem.terms if isinstance(term, ConstraintAtom))
    if not all(atom.holds(coef, leeway(problem, coef)) for atom in atoms):
        return False
    if not any(isinstance(term, Constraints) for term in problem.terms):
        return True
    conic = compiled(problem, "none")
    allowed = leeway(problem, coef)
    of_terms = zip(problem.terms, conic.constraints, strict=True)
    rules = [rule for term, rules in of_terms if isinstance(term, Constraints) for rule in rules]
    if all(variable is conic.coef for rule in rules for variable in rule.variables()):
        return not any(slacks(rule, {}, conic, coef, allowed)[1].any() for rule in rules)
    # With auxiliary variables, only the nearest feasible point can tell.
    conic = compiled(problem, "none", min(caps(problem, abs(coef).max()), default=np.inf))
    answer = nearest_feasible(conic, coef)
    distance = abs(conic.program.value(answer, "coef") - coef)
    return not answer.verdict and bool((distance <= allowed + 1e-13 * conic.scales).all())


def nearest_feasible(conic: Conic, coef: Array) -> Answer:
    nearness = conic.units.cost / conic.scales**2
    return solve(conic.program.form([0.0, 0.0], coef=(sp.diags_array(nearness), -nearness * coef)))


def is_comparison(rule: Any) -> bool:
    import cvxpy as cp

    return isinstance(rule, cp.constraints.Inequality | cp.constraints.Equality)


def slacks(
    rule: Any, values: dict[int, Array], conic: Conic, coef: Array, allowed: Array
) -> tuple[Array, Array]:
    """The slack of each entry of a cvxpy constraint, and whether an error of `allowed` cannot explain it.

    An equality has slack -|lhs - rhs|. `values` holds the auxiliary variables.
    """
    import cvxpy as cp

    from riata._numerics.cones.cvxpy_internals import value_at

    def slack(at: Array) -> Array:
        known = values | {conic.coef.id: at}
        if not is_comparison(rule):
            return -np.max(substituted(rule, known).violation(), keepdims=True).ravel()
        excess = np.ravel(value_at(rule.expr, known))
        return -excess if isinstance(rule, cp.constraints.Inequality) else -abs(excess)

    with np.errstate(all="ignore"):
        here = slack(coef)
        if (here >= 0).all():
            return here, here < 0
        errors = allowed * np.random.default_rng(0).uniform(0.25, 1, (2, len(coef))) * [[1], [-1]]
        errors = np.vstack([errors, errors * np.sign(coef)])
        rounding = np.fmax.reduce([abs(slack(coef + error) - here) for error in errors])
    return here, ~(here >= -np.nan_to_num(rounding, posinf=0.0))
