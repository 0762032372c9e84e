"""One proximal step from a point. It stays where it is exactly if the point is optimal.

For a smooth loss with gradient g, and D the curvature along each column,
    b+ = argmin g'c + (c - b)' D (c - b) / 2 + terms(c).
A loss that is not smooth takes the place of g'c, and the intercept moves too. Either way D (b - b+) is a true
subgradient of the objective at b+, found from the terms' definitions and not from any solver's duals.
The step is a cone program, unless a penalty has been written in NumPy alone.
"""

from dataclasses import replace
from hashlib import blake2b
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import EPS, Array
from riata._numerics.cones.form import Answer, Form
from riata._numerics.cones.program import EXACT, follow, magnified, solve, solve_far
from riata.certificate.base import ROUNDING_MARGIN
from riata.certificate.feasibility import is_feasible
from riata.penalties.prox import Prox, why_no_prox
from riata.penalties.user import UserTerm
from riata.problem import Point, Problem
from riata.problem.conic import Conic, LossForm, caps, compiled
from riata.problem.units import units_of

FAR = 1e3  # times the usual size of a coefficient, as where nearly dependent columns cancel
MAX_WITNESS_ERROR = 1e-9  # in the step's program, of a solver's answer that is taken as its solution
NARROW = 1e-3  # the width of a box, as a share of the usual size of a coefficient
MAX_SPREAD = 1e3  # of the columns' norms that a prox's step allows for; a shorter step is lost to rounding


class ProximalStep(NamedTuple):
    end: Point
    violations: Array  # |D (b - b+)| for each coefficient, in the units of `kkt`
    rest: float  # the same for the intercept, or the error in the step itself if that is larger
    gradient: Array  # of the loss in the coefficients; a subgradient at b+ if it is not smooth
    curvature: Array  # the diagonal of D
    answer: Answer | None = None
    error: Array | float = 0.0  # how far D (b - b+) may be from a subgradient, by rounding
    conic: Conic | None = None  # the program that `answer` solves

    @property
    def kkt(self) -> float:
        return float(np.nan_to_num(np.max([self.violations.max(), self.rest]), nan=np.inf, posinf=np.inf))


def written_in_cvxpy(problem: Problem) -> bool:
    return all(term.expr_fn for term in problem.terms if isinstance(term, UserTerm))


_LAST: WeakKeyDictionary[Problem, tuple[bytes, ProximalStep]] = WeakKeyDictionary()


def fingerprint(point: Point) -> bytes:
    return blake2b(np.concatenate([[point.lam], point.coef, np.ravel(point.intercept)]).tobytes()).digest()


def proximal_step(problem: Problem, point: Point) -> ProximalStep:
    """The last step is kept, since each part of a certificate asks for it."""
    key = fingerprint(point)
    last = _LAST.get(problem)
    if last is None or last[0] != key:
        last = (key, longer_step(problem, point, 1.0, EXACT))
        _LAST[problem] = last
    return last[1]


def longer_step(problem: Problem, point: Point, length: float, exact: float) -> ProximalStep:
    """The step with D / `length`. A long one shows slopes that a short one loses to rounding."""
    units = units_of(problem)
    gradient = np.zeros(problem.size)
    rest = 0.0
    if problem.loss.smooth:
        with np.errstate(all="ignore"):
            gradient, slope = problem.gradient(point)
        rest = float(abs(slope).max() / units.gradient) if problem.intercept else 0.0
    curvature = problem.flat_norms**2 * units.curvature / length
    unfinished = ProximalStep(point, np.full(problem.size, np.inf), rest, gradient, curvature)
    if not (np.isfinite(gradient).all() and np.isfinite(point.coef).all()):
        return unfinished
    if written_in_cvxpy(problem) or not problem.loss.smooth or why_no_prox(problem.terms, problem.size):
        loss: LossForm = "none" if problem.loss.smooth else "exact"
        step = _by_cone_program(problem, compiled(problem, loss), unfinished, length, exact)
        lower = caps(problem, abs(point.coef).max())
        if lower and not is_feasible(problem, step.end.coef):
            step = _by_cone_program(problem, compiled(problem, loss, lower[-1]), unfinished, length, exact)
        return step
    return _by_prox(problem, unfinished)


def _by_cone_program(
    problem: Problem, conic: Conic, step: ProximalStep, length: float, exact: float
) -> ProximalStep:
    point = step.end
    rest = step.rest
    gradient = step.gradient
    curvature = step.curvature
    units = conic.units
    costs = {"coef": (sp.diags_array(curvature), gradient - curvature * point.coef)}
    if conic.has_intercept:
        intercept_curvature = units.curvature / length
        shift = np.ravel(point.intercept - units.intercept)
        costs["shift"] = (intercept_curvature * sp.eye_array(problem.width), -intercept_curvature * shift)
    concave = [term.majorant(point.coef, point.lam) for term in problem.terms if not term.convex]
    if concave:
        costs["size"] = (sp.coo_array((problem.size, problem.size)), np.sum(concave, axis=0))
    form = magnified(conic.form(point.lam, **costs), length)
    # Where a tiny column swamps a constraint, a wrong answer too has a small error.
    answer = _solved(form, None if caps(problem) else point.witness, length, exact)
    distance = float(np.max(abs(point.coef) / conic.steps))
    if distance > FAR:  # the error so far is relative to that distance
        answer = replace(answer, error=distance * max(answer.error, EPS))
        if not answer.error <= exact:
            answer = min(answer, solve_far(form, distance), key=lambda each: each.error)
    if answer.verdict:
        return step

    end = conic.point(answer, point.lam)
    if conic.has_intercept:
        rest = float(abs(end.intercept - point.intercept).max() / units.predictor_scale)
    if not problem.loss.smooth:
        per_row = -conic.program.unpacked(answer).dual_vars[conic.link.id] / length
        gradient = problem.apply_transpose(per_row.reshape(conic.origin.shape))[0]
    violations = np.maximum(abs(end.coef - point.coef) / conic.steps, across_narrow_boxes(problem, step, end))
    sizes = curvature * (conic.steps + abs(point.coef) * (distance <= FAR)) + abs(gradient)
    sizes *= conic.steps / conic.scales
    error = answer.error * sizes + EPS * curvature * (conic.steps + abs(point.coef))
    return ProximalStep(end, violations, max(rest, answer.error), gradient, curvature, answer, error, conic)


def _solved(form: Form, witness: object, length: float, exact: float) -> Answer:
    """A solver's witness is only a start: its error is measured afresh, in this program."""
    if isinstance(witness, Answer) and (len(witness.z), len(witness.x)) == form.A.shape:
        enough = max(exact, MAX_WITNESS_ERROR) if length == 1 and exact >= EXACT else exact
        answer = follow(form, replace(witness, z=length * witness.z), enough=enough)
        if answer.error <= enough:
            return answer
    return solve(form, exact=exact)


def across_narrow_boxes(problem: Problem, step: ProximalStep, end: Point) -> Array:
    """The share of its box that each coefficient crosses, where a bound cuts its step short.

    A step in a box narrower than `tol` is short however wrong the point is.
    """
    blocks = problem.blocks
    steps = units_of(problem).predictor_scale / problem.flat_norms
    width = blocks.upper - blocks.lower
    narrow = (width > 0) & (width < NARROW * steps)
    if not narrow.any():
        return np.zeros(problem.size)
    rounding = ROUNDING_MARGIN * EPS * (steps + abs(end.coef))
    stopped = np.minimum(end.coef - blocks.lower, blocks.upper - end.coef) <= rounding
    moved = np.maximum(abs(end.coef - step.end.coef) - rounding, 0.0)
    return np.divide(moved, width, out=np.zeros(problem.size), where=narrow & stopped)


def _by_prox(problem: Problem, step: ProximalStep) -> ProximalStep:
    """The same with the terms' own proxes, which take one curvature for all columns."""
    point = step.end
    unit = problem.flat_norms * problem.null.unit
    prox = Prox(problem.blocks, problem.coupled, point.lam)
    d = float(min((step.curvature + prox.ridge).max(), MAX_SPREAD**2 * (step.curvature + prox.ridge).min()))
    target = point.coef - (step.gradient + prox.ridge * point.coef) / d
    coef = prox(target, 1 / d)
    prox_errors = [
        d * _prox_error(term, target, term.strength.at(point.lam) / d, unit)
        for term in problem.terms
        if isinstance(term, UserTerm) and term.strength.at(point.lam)
    ]
    rest = float(np.max([step.rest, d * prox.error / unit.min(), *prox_errors]))
    violations = d * abs(coef - point.coef) / unit
    error = d * (EPS * (abs(target) + abs(coef)) + prox.error)
    end = replace(point, coef=coef)
    violations = np.maximum(violations, across_narrow_boxes(problem, step, end))
    return ProximalStep(end, violations, rest, step.gradient, np.full(problem.size, d), None, error)


def _prox_error(term: UserTerm, target: Array, step: float, unit: Array) -> float:
    """How far a prox is seen to be from that of the term's `value`.

    If b = prox(v), then step * (h(c) - h(b)) >= (v - b)'(c - b) for every c. A few c are tried.
    """
    coef = term.prox(target, step)
    here = step * term.size(coef)
    scaled_subgradient = target - coef
    misfit = 0.0
    noise = np.random.default_rng(0).standard_normal(len(coef))
    for direction in (coef, coef * noise, scaled_subgradient):
        for move in (1e-4 * direction, -1e-4 * direction):
            shortfall = scaled_subgradient @ move - (step * term.size(coef + move) - here)
            rounding = 64 * EPS * (abs(here) + abs(target) @ (abs(move) + abs(scaled_subgradient)))
            if not shortfall <= rounding and move.any():
                misfit = np.maximum(misfit, shortfall / (abs(move) @ unit))
    return float(misfit)
