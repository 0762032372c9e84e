"""The default values of lam."""

import numpy as np

from riata._common.arrays import Array
from riata.problem import Problem
from riata.problem.kernel_machine import kernel_norm
from riata.problem.units import units_of


def default_lams(
    problem: Problem, lam_max: float | None, count: int, ratio: float | None, usual: float
) -> Array:
    """A geometric grid. It starts at lam_max, or, if there is none, where little of the fit is left."""
    top = lam_max or 1.0  # at lam_max = 0 every lam gives the same fit
    top, bottom = _span(problem) if lam_max is None else (top, usual * top)
    if lam_max and ratio is None and problem.blocks.l2.rate.any():
        # lam_max grows with the unit of y, but the lam at which a ridge part lets go does not.
        bottom = min(bottom, 10 * usual * float(np.median(_halving_lams(problem))))
    return top * np.geomspace(1.0, ratio or bottom / top, count)


def _halving_lams(problem: Problem) -> Array:
    """Ridge halves a coefficient when lam rate_j is its curvature."""
    rate = problem.blocks.l2.rate
    return units_of(problem).curvature * problem.flat_norms[rate > 0] ** 2 / rate[rate > 0]


def _span(problem: Problem) -> tuple[float, float]:
    """From a lam at which the penalty swamps the loss to one at which it hardly counts."""
    units = units_of(problem)
    predictor_scale = units.predictor_scale
    kernel = kernel_norm(problem)
    if kernel:  # the variance of the rows in the kernel's space sets the scale
        weights = problem.loss.row_weights
        variance = max(float(weights @ kernel.gram.diagonal()) - 2 * kernel.size(weights), 0.0) or 1.0
        return 1e1 * variance / predictor_scale, 1e-6 * variance / predictor_scale
    if problem.blocks.l2.rate.any():
        halving = _halving_lams(problem)
        n, p = problem.design.shape  # columns may pool their curvature
        # The N longest columns can already interpolate, so the shorter ones do not set the end.
        shorter = max(len(halving) - n * problem.width, 0)
        return 1e3 * halving.max() * max(1.0, p / n), 1e-4 * np.partition(halving, shorter)[shorter]
    # Otherwise weigh the two on a change in the coefficients that moves the linear predictor by its scale.
    direction = (
        np.random.default_rng(0).standard_normal(problem.size) * predictor_scale / np.sqrt(problem.size)
    )

    varying = [term for term in problem.terms if term.strength.rate]
    at_zero = sum(term.value(0 * direction, 1.0) for term in varying)

    def balance(step: Array) -> float:
        cost = sum(term.value(step, 1.0) for term in varying) - at_zero
        return units.cost / cost if 0 < cost < np.inf else 1.0

    # The largest column is the last to be held down, and the smallest the last to be let go.
    norms = problem.flat_norms
    return 1e2 * balance(direction / norms.max()), 1e-4 * balance(direction / norms)
