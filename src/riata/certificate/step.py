"""One proximal step from a point, by a cone program. It stays where it is exactly if the point is optimal.

For a smooth loss with gradient g, and D the curvature along each column,
    b+ = argmin g'c + (c - b)' D (c - b) / 2 + terms(c).
A loss that is not smooth takes the place of g'c, and the intercept moves too. Either way D (b - b+) is a true
subgradient of the objective at b+, found from the terms' definitions and not from any solver's duals.
"""

from threading import Lock
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp

from riata.arrays import Array
from riata.cones.form import Answer
from riata.cones.program import solve
from riata.conic import Conic
from riata.problem import Point, Problem

_COMPILED: WeakKeyDictionary[Problem, Conic] = WeakKeyDictionary()
_COMPILING = Lock()


class Step(NamedTuple):
    end: Point
    violations: Array  # |D (b - b+)| for each coefficient, in the units of `kkt`
    rest: float  # the same for the intercept, or the error in the step itself if that is larger
    gradient: Array  # of the loss in the coefficients; a subgradient at b+ if it is not smooth
    answer: Answer | None = None

    @property
    def kkt(self) -> float:
        return float(np.nan_to_num(np.max([self.violations.max(), self.rest]), nan=np.inf, posinf=np.inf))


def compiled(problem: Problem) -> Conic:
    with _COMPILING:
        if problem not in _COMPILED:
            _COMPILED[problem] = Conic(problem, "none" if problem.loss.smooth else "exact")
        return _COMPILED[problem]


def conic_step(problem: Problem, point: Point) -> Step:
    conic, gradient, rest = compiled(problem), np.zeros(problem.size), 0.0
    units = conic.units
    if problem.loss.smooth:
        with np.errstate(all="ignore"):
            gradient, slope = problem.gradient(point)
        rest = float(abs(slope).max() / units.gradient) if problem.intercept else 0.0
    if not np.isfinite([*gradient, *point.coef, rest]).all():
        return Step(point, np.full(problem.size, np.inf), np.inf, gradient)

    curvature = units.reach * units.gradient / conic.steps**2
    costs = {"coef": (sp.diags_array(curvature), gradient - curvature * point.coef)}
    if conic.has_intercept:
        stiffness, shift = units.gradient / units.reach, np.ravel(point.intercept - units.intercept)
        costs["shift"] = (stiffness * sp.eye_array(problem.width), -stiffness * shift)
    if concave := [term.majorant(point.coef, point.lam) for term in problem.terms if not term.convex]:
        costs["size"] = (sp.coo_array((problem.size, problem.size)), np.sum(concave, axis=0))
    answer = solve(conic.form(point.lam, **costs))
    if answer.verdict:
        return Step(point, np.full(problem.size, np.inf), np.inf, gradient)

    end = conic.point(answer, point.lam)
    if conic.has_intercept:
        rest = float(abs(end.intercept - point.intercept).max() / units.reach)
    if not problem.loss.smooth:
        per_row = -conic.program.unpacked(answer).dual_vars[conic.link.id]
        gradient = problem.pull_back(per_row.reshape(conic.origin.shape))[0]
    return Step(end, abs(end.coef - point.coef) / conic.steps, max(rest, answer.error), gradient, answer)
