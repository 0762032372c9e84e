"""One proximal step from a point. It stays where it is exactly if the point is optimal.

For a smooth loss with gradient g, and D the curvature along each column,
    b+ = argmin g'c + (c - b)' D (c - b) / 2 + terms(c).
A loss that is not smooth takes the place of g'c, and the intercept moves too. Either way D (b - b+) is a true
subgradient of the objective at b+, found from the terms' definitions and not from any solver's duals.
The step is a cone program, unless a penalty has been written in NumPy alone.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from riata.arrays import EPS, Array
from riata.cones.form import Answer
from riata.cones.program import solve
from riata.forms.conic import Conic, compiled
from riata.forms.units import units_of
from riata.penalties.prox import Prox, why_no_prox
from riata.penalties.user import UserTerm
from riata.problem import Point, Problem


class Step(NamedTuple):
    end: Point
    violations: Array  # |D (b - b+)| for each coefficient, in the units of `kkt`
    rest: float  # the same for the intercept, or the error in the step itself if that is larger
    gradient: Array  # of the loss in the coefficients; a subgradient at b+ if it is not smooth
    curvature: Array  # the diagonal of D
    answer: Answer | None = None

    @property
    def kkt(self) -> float:
        return float(np.nan_to_num(np.max([self.violations.max(), self.rest]), nan=np.inf, posinf=np.inf))


def step_program(problem: Problem) -> Conic:
    return compiled(problem, "none" if problem.loss.smooth else "exact")


def written_in_cvxpy(problem: Problem) -> bool:
    return all(term.expr_fn for term in problem.terms if isinstance(term, UserTerm))


def proximal_step(problem: Problem, point: Point) -> Step:
    units, gradient, rest = units_of(problem), np.zeros(problem.size), 0.0
    if problem.loss.smooth:
        with np.errstate(all="ignore"):
            gradient, slope = problem.gradient(point)
        rest = float(abs(slope).max() / units.gradient) if problem.intercept else 0.0
    curvature = problem.flat_norms**2 * units.gradient / units.reach
    unfinished = Step(point, np.full(problem.size, np.inf), rest, gradient, curvature)
    if not (np.isfinite(gradient).all() and np.isfinite(point.coef).all()):
        return unfinished
    if written_in_cvxpy(problem) or not problem.loss.smooth or why_no_prox(problem.terms, problem.size):
        return _by_cone_program(problem, unfinished)
    return _by_prox(problem, unfinished)


def _by_cone_program(problem: Problem, step: Step) -> Step:
    conic, (point, _, rest, gradient, curvature, _) = step_program(problem), step
    units = conic.units
    costs = {"coef": (sp.diags_array(curvature), gradient - curvature * point.coef)}
    if conic.has_intercept:
        stiffness, shift = units.gradient / units.reach, np.ravel(point.intercept - units.intercept)
        costs["shift"] = (stiffness * sp.eye_array(problem.width), -stiffness * shift)
    if concave := [term.majorant(point.coef, point.lam) for term in problem.terms if not term.convex]:
        costs["size"] = (sp.coo_array((problem.size, problem.size)), np.sum(concave, axis=0))
    answer = solve(conic.form(point.lam, **costs))
    if answer.verdict:
        return step

    end = conic.point(answer, point.lam)
    if conic.has_intercept:
        rest = float(abs(end.intercept - point.intercept).max() / units.reach)
    if not problem.loss.smooth:
        per_row = -conic.program.unpacked(answer).dual_vars[conic.link.id]
        gradient = problem.pull_back(per_row.reshape(conic.origin.shape))[0]
    violations = abs(end.coef - point.coef) / conic.steps
    return Step(end, violations, max(rest, answer.error), gradient, curvature, answer)


def _by_prox(problem: Problem, step: Step) -> Step:
    """The same with the terms' own proxes, which take one curvature for all columns."""
    point, unit = step.end, problem.flat_norms * problem.null.unit
    prox = Prox(problem.blocks, problem.coupled, point.lam)
    d = float((step.curvature + prox.ridge).max())
    target = point.coef - (step.gradient + prox.ridge * point.coef) / d
    coef = prox(target, 1 / d)
    doubts = [
        d * _misfit(term, target, term.strength.at(point.lam) / d, unit)
        for term in problem.terms
        if isinstance(term, UserTerm) and term.strength.at(point.lam)
    ]
    rest = float(np.max([step.rest, d * prox.error / unit.min(), *doubts]))
    violations = d * abs(coef - point.coef) / unit
    return Step(replace(point, coef=coef), violations, rest, step.gradient, np.full(problem.size, d))


def _misfit(term: UserTerm, target: Array, step: float, unit: Array) -> float:
    """How far a prox is seen to be from that of the term's `value`.

    If b = prox(v), then step * (h(c) - h(b)) >= (v - b)'(c - b) for every c. A few c are tried.
    """
    coef = term.prox(target, step)
    here, push, misfit = step * term.size(coef), target - coef, 0.0
    noise = np.random.default_rng(0).standard_normal(len(coef))
    for direction in (coef, coef * noise, push):
        for move in (1e-4 * direction, -1e-4 * direction):
            shortfall = push @ move - (step * term.size(coef + move) - here)
            rounding = 64 * EPS * (abs(here) + abs(target) @ (abs(move) + abs(push)))
            if not shortfall <= rounding and move.any():
                misfit = np.maximum(misfit, shortfall / (abs(move) @ unit))
    return float(misfit)
