"""The least lam that gives the null model, for any problem that has one.

Write the objective as F(b) + lam R(b). The null model b* is where solutions come to rest as lam grows. Below
lam_max, a proximal step from b* ends at some b+, and optimality of b* at lam_max and of b+ for its step give
    lam_max >= lam + ||b+ - b*||_D^2 / (R(b+) - R(b*)),    lam_max >= (F(b*) - F(b+)) / (R(b+) - R(b*)).
Raising lam to these bounds is Newton's method, from below.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from riata._common.arrays import Array
from riata._common.errors import UnboundedError
from riata.certificate.step import proximal_step
from riata.penalties.elastic_net import WeightedL1
from riata.penalties.folded import Folded
from riata.problem import Point, Problem
from riata.problem.units import ProblemUnits, units_of

PathSolver = Callable[[Problem, Array], Iterable[Point]]
NO_CHANGE = 1e-10  # a change, in the problem's own units, that counts as none


def search_lam_max(problem: Problem, path: PathSolver) -> float | None:
    """`path(problem, lams)` yields the solution at each lam in turn."""
    if not any(term.strength.rate for term in problem.terms):
        return None
    if not all(term.convex for term in problem.terms):  # they start as the lasso does
        terms = (
            WeightedL1(t.weights, strength=t.strength) if isinstance(t, Folded) else t for t in problem.terms
        )
        problem = replace(problem, terms=tuple(terms))
    units = units_of(problem)
    guess = _guess(problem, units)
    try:
        null = _null_model(problem, units, path(problem, guess * 30.0 ** np.arange(1, 11)))
    except UnboundedError:  # a penalty with no least value, such as log_sum_exp, outruns the loss
        return None
    return None if null is None else _least_lam(problem, units, null, 1e-6 * guess)


def _least_lam(problem: Problem, units: ProblemUnits, null: Point, first: float) -> float | None:
    """Close in from `first` and `null.lam`, keeping low <= lam_max <= high."""
    least = problem.bounded_size(null.coef)
    value = problem.objective(replace(null, lam=0.0))
    noise = max(NO_CHANGE, 10 * proximal_step(problem, null).violations.max())  # the null model's own error
    lam = first
    low = first
    high = null.lam
    last_lam = 0.0
    last_moved = 0.0
    for _ in range(100):
        step = proximal_step(problem, replace(null, lam=lam))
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
    # A hair above, so that zeros are exact there; at lam_max itself a linear program has a tie.
    return 0.0 if high == first else high * (1 + (1e-9 if problem.loss.smooth else 1e-7))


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
