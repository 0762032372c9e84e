"""One answer where a hinge or quantile loss leaves the intercept an interval, as the median of 4 values."""

from dataclasses import replace

import numpy as np

from riata.certificate import verified_residual
from riata.losses.piecewise import PiecewiseLinear, weighted_quantile
from riata.problem import Problem
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings


def with_middle_intercepts(problem: Problem, solutions: Solutions) -> Solutions:
    """Each intercept that is not the only best one for its coefficients, moved to the middle of those."""
    loss = problem.loss
    if not (isinstance(loss, PiecewiseLinear) and problem.intercept):
        return solutions
    (below, above) = loss.slopes
    intercepts = solutions.intercepts.copy()
    kkt = solutions.kkt.copy()
    widths = above - below
    for i, point in enumerate(map(solutions.point, range(len(solutions)))):
        u = point.witness
        if isinstance(u, np.ndarray) and (np.minimum(u - below, above - u) > 1e-6 * widths).any():
            continue  # such a row is on its kink at every solution
        kinks = loss.kinks - problem.design.matmul(point.coef)
        low = weighted_quantile(kinks, widths, -below.sum())
        high = -weighted_quantile(-kinks, widths, above.sum())
        if high - low > 1e-7 * loss.predictor_scale:
            intercepts[i] = (low + high) / 2
            moved = replace(point, intercept=np.asarray(intercepts[i]))
            kkt[i] = verified_residual(problem, moved, max(Settings.tol, kkt[i]))
    return replace(solutions, intercepts=intercepts, kkt=kkt)
