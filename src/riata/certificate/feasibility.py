"""Whether a point meets its bounds and constraints, judged on its own scale and not on the data's."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array
from riata._numerics.cones.expressions import substituted
from riata._numerics.cones.form import Answer
from riata._numerics.cones.program import solve
from riata.penalties.bounds import Box
from riata.penalties.custom import Constraints
from riata.problem import Problem
from riata.problem.conic import Conic, caps, compiled
from riata.problem.units import units_of

LEEWAY = 1e-8  # of the coefficients' size: an interior-point solver leaves about this much


def leeway(problem: Problem, coef: Array) -> Array:
    """The error that each coefficient may have. It is small beside the largest, in every unit in use."""
    units = [np.ones(problem.size), problem.flat_norms]
    units += [1 / term.scale for term in problem.terms if isinstance(term, Constraints)]
    return LEEWAY * np.min([np.max(abs(coef) * unit) / unit for unit in units], axis=0)


def within_bounds(problem: Problem, coef: Array) -> bool:
    """A box tells its own width, so in a wide one a point that is all but 0 may have some leeway too."""
    for box in (term for term in problem.terms if isinstance(term, Box)):
        if (outside := np.maximum(box.lower - coef, coef - box.upper)).max() > 0:
            room = np.maximum(leeway(problem, coef), LEEWAY * units_of(problem).reach / problem.norms.max())
            width = np.where(box.upper > box.lower, box.upper - box.lower, np.inf)
            if (outside > np.minimum(room, 1e-4 * width)).any():
                return False
    return True


def is_feasible(problem: Problem, coef: Array) -> bool:
    if not within_bounds(problem, coef):
        return False
    if not any(isinstance(term, Constraints) for term in problem.terms):
        return True
    conic, room = compiled(problem, "none"), leeway(problem, coef)
    of_terms = zip(problem.terms, conic.constraints, strict=True)
    rules = [rule for term, rules in of_terms if isinstance(term, Constraints) for rule in rules]
    if all(variable is conic.coef for rule in rules for variable in rule.variables()):
        return not any(slacks(rule, {}, conic, coef, room)[1].any() for rule in rules)
    # With auxiliary variables, only the nearest feasible point can tell.
    conic = compiled(problem, "none", min(caps(problem, abs(coef).max()), default=np.inf))
    answer = nearest_feasible(conic, coef)
    distance = abs(conic.program.value(answer, "coef") - coef)
    return not answer.verdict and bool((distance <= room + 1e-13 * conic.scales).all())


def nearest_feasible(conic: Conic, coef: Array) -> Answer:
    nearness = conic.units.cost / conic.scales**2
    return solve(conic.program.form([0.0, 0.0], coef=(sp.diags_array(nearness), -nearness * coef)))


def is_comparison(rule: Any) -> bool:
    import cvxpy as cp

    return isinstance(rule, cp.constraints.Inequality | cp.constraints.Equality)


def slacks(
    rule: Any, values: dict[int, Array], conic: Conic, coef: Array, room: Array
) -> tuple[Array, Array]:
    """The slack of each entry of a cvxpy constraint, and whether an error of `room` cannot explain it.

    An equality has slack -|lhs - rhs|. `values` holds the auxiliary variables.
    """
    import cvxpy as cp

    def slack(at: Array) -> Array:
        fixed = substituted(rule, values | {conic.coef.id: at})
        if not is_comparison(rule):
            return -np.max(fixed.violation(), keepdims=True).ravel()
        excess = np.ravel(fixed.expr.value)
        return -excess if isinstance(rule, cp.constraints.Inequality) else -abs(excess)

    with np.errstate(all="ignore"):
        here = slack(coef)
        if (here >= 0).all():
            return here, here < 0
        nudges = room * np.random.default_rng(0).uniform(0.25, 1, (2, len(coef))) * [[1], [-1]]
        nudges = np.vstack([nudges, nudges * np.sign(coef)])
        rounding = np.fmax.reduce([abs(slack(coef + nudge) - here) for nudge in nudges])
    return here, ~(here >= -np.nan_to_num(rounding, posinf=0.0))
