"""Whether a fit plainly leaves signal in its residual."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array
from riata.problem import Point, Problem, linear_predictor
from riata.problem.units import units_of

MAX_EVIDENCE = 1_000  # rows; a correlation that takes more to show is too small to matter
SAMPLED_ROWS = 1_000
SATURATED = 0.999  # of the null deviance
MIN_RESIDUAL = 1e-8  # of the null model's gradient: below this, the fit is exact


def underfits(problem: Problem, point: Point) -> bool:
    """Whether lam still holds back a column whose correlation with the residual is more than chance.

    The correlation is |g_j| / (norm_j rms(r)), for the slopes r of the rows' losses and g = X'r / N. It has
    no unit, and N times its square is about chi-squared for a column of noise. The bar is 2, as for AIC; or,
    on wide data, the 2 log(2 p) that the largest of p such columns reaches.
    """
    n, p = problem.design.shape
    chance = 2.0 if n > 2 * p else 2 * np.log(2 * problem.size)
    bar = np.sqrt(chance / min(n, MAX_EVIDENCE))
    held_back = _penalty_slopes(problem, point) / problem.flat_norms  # at least what lam leaves of each g_j
    if problem.loss.quadratic and n > 4 * SAMPLED_ROWS and not problem.design.sparse:
        # Such a path costs few passes over X, so rule most cases out on a sample.
        rows = np.arange(0, n, n // SAMPLED_ROWS)
        sample = replace(problem, design=problem.design.take(rows), loss=problem.loss.take(rows))
        if held_back.max() < bar * _residual(sample, point)[1] / 2:
            return False
    per_row, size = _residual(problem, point)
    if not (held_back.max() > bar * size and size > MIN_RESIDUAL * units_of(problem).gradient):
        return False
    if problem.loss.classes is not None and problem.loss.smooth and is_saturated(problem, point):
        return False
    gradient = abs(problem.apply_transpose(per_row)[0]) / problem.flat_norms
    return bool(np.minimum(gradient, held_back).max() > bar * size)


def is_saturated(problem: Problem, point: Point) -> bool:
    """Whether the fit explains nearly all the deviance."""
    deviance = problem.loss.deviance
    eta = problem.eta(point.coef, point.intercept)
    return bool(deviance(eta) < (1 - SATURATED) * deviance(problem.null.eta))


def _penalty_slopes(problem: Problem, point: Point) -> Array:
    """For each coefficient, a bound on the slope of the part of the penalty that lam multiplies."""
    blocks = problem.blocks
    rates = blocks.l1.rate + blocks.folded.rate + blocks.l2.rate * abs(point.coef)
    if blocks.has_groups:
        rates[blocks.members] += blocks.group.rate[blocks.group_of]
    # A coupled term gives no bound. Its gradient tells, unless something but lam may hold that up.
    if problem.coupled and all(term.strength.rate and not term.strength.fixed for term in problem.terms):
        for term in problem.coupled:
            rates[term.acts_on(problem.size)] = np.inf
    return point.lam * rates


def _residual(problem: Problem, point: Point) -> tuple[Array, float]:
    """The gradient of the loss in eta, and the root mean square of the rows' slopes."""
    loss = problem.loss
    few = 4 * np.count_nonzero(point.coef) < problem.size
    coef = sp.csr_array(point.coef[None]) if few and problem.size > 100 else point.coef[None]
    eta = linear_predictor(problem.design, coef, point.intercept[None], loss.offset, loss.outputs)[0]
    with np.errstate(all="ignore"):
        if loss.smooth:
            per_row = loss.gradient(eta)
        else:  # by central differences
            step = 1e-6 * units_of(problem).predictor_scale
            shifts = step * np.eye(problem.width).reshape(-1, *loss.outputs)
            rises = [loss.row_loss(eta + shift) - loss.row_loss(eta - shift) for shift in shifts]
            per_row = loss.entry_weights * np.transpose(rises).reshape(eta.shape) / (2 * step)
        return per_row, float(np.sqrt(np.sum(per_row**2 / loss.entry_weights) / problem.width))
