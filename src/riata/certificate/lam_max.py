"""The least lam that gives the null model, for any problem that has one.

Write the objective as F(b) + lam R(b). The null model b* is where solutions come to rest as lam grows. Below
lam_max, a proximal step from b* ends at some b+, and optimality of b* at lam_max and of b+ for its step give
    lam_max >= lam + ||b+ - b*||_D^2 / (R(b+) - R(b*)),    lam_max >= (F(b*) - F(b+)) / (R(b+) - R(b*)).
Raising lam to these bounds is Newton's method, from below.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from riata.arrays import Array
from riata.certificate.step import conic_step
from riata.penalties.elastic_net import AbsoluteSum
from riata.penalties.folded import Folded
from riata.problem import Point, Problem
from riata.units import Units, units_of

Path = Callable[[Problem, Array], Iterable[tuple[Point, float]]]
AT_REST = 1e-11  # a change in the coefficients, in units of `Units.reach`


def search_lam_max(problem: Problem, path: Path) -> float | None:
    """`path(problem, lams)` yields the solution and its KKT residual at each lam in turn."""
    if not any(term.strength.rate for term in problem.terms):
        return None
    if not all(term.convex for term in problem.terms):  # they start as the lasso does
        terms = (
            AbsoluteSum(t.weights, strength=t.strength) if isinstance(t, Folded) else t for t in problem.terms
        )
        problem = replace(problem, terms=tuple(terms))
    units = units_of(problem)
    guess = _guess(problem, units)
    null = _null_model(problem, units, path(problem, guess * 30.0 ** np.arange(1, 11)))
    if null is None:
        return None

    least, value = problem.bounded_size(null.coef), problem.objective(replace(null, lam=0.0))
    lam, cost = 1e-6 * guess, units.reach * units.gradient
    for attempt in range(100):
        step = conic_step(problem, replace(null, lam=lam))
        moved = np.sum(step.violations**2)
        if step.violations.max() <= 100 * AT_REST:
            return lam if attempt else 0.0
        if not (rise := problem.bounded_size(step.end.coef) - least) > 0:
            return lam if attempt else 0.0  # the null model itself is no more accurate than this
        fall = 0.0
        if not problem.loss.smooth:
            fall = value - problem.objective(replace(step.end, lam=0.0)) - 1e-10 * (abs(value) + cost)
        lam = min(max(lam + float(cost * moved / rise), fall / rise), null.lam)
    return None


def _null_model(problem: Problem, units: Units, solutions: Iterable[tuple[Point, float]]) -> Point | None:
    """Where solutions at ever larger lams stop dead. Under a ridge they only slow down."""
    last = None
    for point, _ in solutions:
        if last is not None:
            moved = np.max(abs(point.coef - last.coef) * problem.flat_norms) / units.reach
            sizes = problem.bounded_size(last.coef), problem.bounded_size(point.coef)
            # With many null models the point may wander among them, but its penalty stays.
            level = (
                moved > 1e-6 and last.lam * abs(sizes[0] - sizes[1]) <= 1e-10 * units.reach * units.gradient
            )
            if moved <= AT_REST or level:
                return last
            if moved <= 1e-6:
                return None
        last = point
    return None


def _guess(problem: Problem, units: Units) -> float:
    """About the lam at which the penalty outweighs the loss, along the steepest of a few directions."""
    norms, rng = problem.flat_norms, np.random.default_rng(0)
    gradient = problem.null.gradient if problem.loss.smooth else units.gradient * norms
    gradient = np.maximum(abs(gradient), 1e-3 * units.gradient * norms)
    signs, at_zero = rng.choice([-1.0, 1.0], problem.size), problem.bounded_size(0 * norms)
    balances = []
    for direction in (gradient, gradient / norms**2, 1.0 * (gradient == gradient.max())):
        direction = direction * units.reach / np.linalg.norm(direction * norms)
        for step in (direction, signs * direction):
            if 0 < (cost := abs(problem.bounded_size(step) - at_zero)) < np.inf:
                balances.append(float(gradient @ direction / cost))
    return max(balances, default=float(gradient.max()))
