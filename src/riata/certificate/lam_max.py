"""The least lam that gives the null model, for any problem that has one.

Write the objective as F(b) + lam R(b). The null model b* is where solutions come to rest as lam grows. Where
the proximal step is a cone program, one more gives lam_max from b*: see `dual_gauge`. Otherwise, below
lam_max, a proximal step from b* ends at some b+, and optimality of b* at lam_max and of b+ for its step give
    lam_max >= lam + ||b+ - b*||_D^2 / (R(b+) - R(b*)),    lam_max >= (F(b*) - F(b+)) / (R(b+) - R(b*)).
Raising lam to these bounds is Newton's method, from below.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array
from riata._common.errors import UnboundedError
from riata.certificate.dual_gauge import least_lam
from riata.certificate.step import ProximalStep, longer_step, proximal_step, written_in_cvxpy
from riata.penalties.atoms.smooth import SmoothTerm
from riata.penalties.elastic_net import WeightedL1
from riata.penalties.folded import Folded
from riata.problem import Point, Problem
from riata.problem.conic import caps, compiled
from riata.problem.units import ProblemUnits, units_of

PathSolver = Callable[[Problem, Array], Iterable[Point]]
NO_CHANGE = 1e-10  # a change, in the problem's own units, that counts as none
STEP_ERROR = 1e-5  # of a step that is only to show whether, and about how far, a point moves
MAX_KKT = 1e-7  # of a point whose face is read
LARGE = 1e3  # times the guess: a lam that is past lam_max for most penalties
RATIO = 30.0  # a solution that holds from one lam to this many times it is the null model
MAX_NEWTON_STEPS = 25  # bounds that still creep after so many follow a fit that only fades
Stepper = Callable[[Problem, Point], ProximalStep]


class NullModel(NamedTuple):
    """The solution from `lam_max` up, whose multipliers are linear in lam."""

    lam_max: float
    point: Point  # at a larger lam, with the answer of its proximal step as the witness
    multipliers: Array  # at `lam_max`

    def at(self, lam: float) -> Point:
        share = (lam - self.lam_max) / (self.point.lam - self.lam_max)
        answer = self.point.witness
        z = self.multipliers + share * (answer.z - self.multipliers)
        return replace(self.point, lam=lam, witness=replace(answer, z=z))


NULL_MODELS: WeakKeyDictionary[Problem, NullModel] = WeakKeyDictionary()  # those that a search has found


def search_lam_max(problem: Problem, path: PathSolver, step: Stepper = proximal_step) -> float | None:
    """`path(problem, lams)` yields the solution at each lam in turn, and `step` takes a proximal step."""
    if not any(term.strength.rate for term in problem.terms):
        return None
    if not all(term.convex for term in problem.terms):  # they start as the lasso does
        terms = (
            WeightedL1(t.weights, strength=t.strength) if isinstance(t, Folded) else t for t in problem.terms
        )
        problem = replace(problem, terms=tuple(terms))
    units = units_of(problem)
    by_gauge = step is proximal_step and written_in_cvxpy(problem) and not caps(problem)
    if all(isinstance(term, SmoothTerm) for term in problem.terms) or (
        by_gauge and _has_no_kink(problem, units)
    ):
        return None
    guess = _guess_from_program(problem) if by_gauge else _guess(problem, units)
    if by_gauge and problem.loss.smooth and (found := _at_the_origin(problem, guess)) is not None:
        return found if found < np.inf else None
    settled = []

    def solutions() -> Iterator[Point]:
        """Until one is seen to be the null model."""
        for point in path(problem, guess * RATIO ** np.arange(1 + by_gauge, 11)):
            null = _by_gauge(problem, step(problem, point), guess) if by_gauge else None
            if null and null.lam_max <= point.lam / RATIO:
                settled.append(_accepted(problem, null, guess))
                return
            yield point

    try:
        null = _null_model(problem, units, solutions())
    except UnboundedError:  # a penalty with no least value, such as log_sum_exp, outruns the loss
        return None
    if settled:
        return settled[0]
    return None if null is None else _least_lam(problem, units, null, 1e-6 * guess, step)


def _has_no_kink(problem: Problem, units: ProblemUnits) -> bool:
    """Whether all terms are penalties that leave zero with no slope, so that no lam holds a fit there."""
    if any(term.strength.fixed for term in problem.terms) or any(compiled(problem, "none").constraints):
        return False
    if problem.loss.smooth and not problem.null.gradient.any():
        return False
    direction = (
        np.random.default_rng(0).standard_normal(problem.size) * units.predictor_scale / problem.flat_norms
    )
    at_zero = problem.bounded_size(0 * direction)
    far, near = ((problem.bounded_size(t * direction) - at_zero) / t for t in (1e-9, 1e-12))
    return bool(at_zero == 0 and 0 < near < far / 1.5)


def _at_the_origin(problem: Problem, guess: float) -> float | None:
    """lam_max, if solutions tend to the fit of the free columns; infinite if they never arrive there."""
    null = problem.null
    before = 1.0
    for lam in (LARGE * guess, LARGE**2 * guess):
        step = longer_step(problem, Point(lam, null.coef, null.intercept), 1.0, STEP_ERROR)
        moved = step.violations.max()
        noise = 100 * step.rest if MAX_KKT < before < 1 and step.rest <= STEP_ERROR else 0.0
        if not (null.complete and moved < before / RATIO + noise):
            return None
        if moved <= NO_CHANGE:
            found = _by_gauge(problem, step, guess)
            if found and found.lam_max < lam:
                return _accepted(problem, found, guess)
            return np.inf if found and (before < 1 or found.lam_max == np.inf) else None
        before = moved
    return np.inf


def _by_gauge(problem: Problem, step: ProximalStep, guess: float) -> NullModel | None:
    """The end of a step that did not move, with the least lam at which it is a solution."""
    if step.answer is None or step.conic is None or not step.kkt <= MAX_KKT:
        return None
    x = step.answer.x
    linear = {"coef": (sp.coo_array((problem.size, problem.size)), step.gradient)}
    fixed = step.conic.form(0.0, **(linear if problem.loss.smooth else {}))
    varying = step.conic.program.form([0.0, guess])
    least = least_lam(fixed, step.answer, fixed.P @ x + fixed.q, varying.P @ x + varying.q)
    if least is None:
        return None
    return NullModel(least.lam * guess, replace(step.end, witness=step.answer), least.multipliers)


def _accepted(problem: Problem, null: NullModel, guess: float) -> float:
    NULL_MODELS[problem] = null
    return _just_above(problem, null.lam_max) if null.lam_max > 1e-8 * guess else 0.0


def _just_above(problem: Problem, lam: float) -> float:
    """So that zeros are exact there; at lam_max itself a linear program has a tie."""
    return lam * (1 + (1e-9 if problem.loss.smooth else 1e-7))


def _guess_from_program(problem: Problem) -> float:
    """The lam at which a typical cost in the equilibrated program is 1, as the loss's slope is."""
    varying = compiled(problem, "none").program.form([0.0, 1.0])
    costs = abs(varying.q) + varying.P.diagonal()
    return float(1 / np.median(costs[costs > 0])) if costs.any() else 1.0


def _least_lam(
    problem: Problem, units: ProblemUnits, null: Point, first: float, step_from: Stepper
) -> float | None:
    """Close in from `first` and `null.lam`, keeping low <= lam_max <= high."""
    least = problem.bounded_size(null.coef)
    value = problem.objective(replace(null, lam=0.0))
    noise = max(NO_CHANGE, 10 * step_from(problem, null).violations.max())  # the null model's own error
    lam = first
    low = first
    high = null.lam
    last_lam = 0.0
    last_moved = 0.0
    for count in range(100):
        if problem.loss.smooth and count == MAX_NEWTON_STEPS and high > 2 * low and last_moved < STEP_ERROR:
            return None
        step = step_from(problem, replace(null, lam=lam))
        moved = float(step.violations.max())
        rise = problem.bounded_size(step.end.coef) - least
        if moved <= noise or not rise > 0:
            high = lam
            lam = low
        else:
            bound = lam + step.curvature @ (step.end.coef - null.coef) ** 2 / rise
            ahead = 0.0
            if not problem.loss.smooth:
                fall = value - problem.objective(replace(step.end, lam=0.0))
                bound = max(bound, (fall - NO_CHANGE * (abs(value) + units.cost)) / rise)
                if moved < last_moved:  # the bounds may only creep: try just short of the secant's root
                    ahead = lam + 0.99 * (lam - last_lam) * moved / (last_moved - moved)
            last_lam = lam
            last_moved = moved
            low = min(float(bound), high)
            middle = (low + high) / 2
            lam = max(low, min(ahead, middle)) if low > lam else middle
        if high <= low * (1 + 1e-12):
            break
    if problem.loss.smooth and high >= (1 - 1e-6) * null.lam:  # small values were only rounded to zero
        return None
    return 0.0 if high == first else _just_above(problem, high)


def _null_model(problem: Problem, units: ProblemUnits, solutions: Iterable[Point]) -> Point | None:
    """Where the penalty stops dead, as lam grows. Under a ridge it only slows down."""
    for last, point in pairwise(solutions):
        before, size = (problem.bounded_size(each.coef) for each in (last, point))
        change = last.lam * abs(before - size) / (units.cost + last.lam * abs(size))
        if change <= 1e-6:
            return last if change <= NO_CHANGE else None
    return None


def _guess(problem: Problem, units: ProblemUnits) -> float:
    """About the lam at which the penalty outweighs the loss, along the steepest of a few directions."""
    norms = problem.flat_norms
    rng = np.random.default_rng(0)
    gradient = problem.null.gradient if problem.loss.smooth else units.gradient * norms
    gradient = np.maximum(abs(gradient), 1e-3 * units.gradient * norms)
    signs = rng.choice([-1.0, 1.0], problem.size)
    at_zero = problem.bounded_size(0 * norms)
    balances = []
    for direction in (gradient, gradient / norms**2, 1.0 * (gradient == gradient.max())):
        direction = direction * units.predictor_scale / np.linalg.norm(direction * norms)
        for step in (direction, signs * direction):
            cost = abs(problem.bounded_size(step) - at_zero)
            if 0 < cost < np.inf:
                balances.append(float(gradient @ direction / cost))
    return max(balances, default=float(gradient.max()))
