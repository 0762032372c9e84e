"""Carrying a default path on below the end of its grid."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from riata.arrays import Array
from riata.errors import UnboundedError
from riata.forms.units import units_of
from riata.problem import Point, Problem, linear_predictor
from riata.solver import Settings, Solutions, Solver
from riata.solving import dispatch

MAX_DECADES = 12  # below the end of the default grid
MAX_EVIDENCE = 1_000  # rows; a correlation that takes more to show is too small to matter
SAMPLED_ROWS = 1_000
MIN_RESIDUAL = 1e-8  # of the null model's gradient: below this, the fit is exact


def further_lams(grid: Array, last: float, decades: float = 1.0) -> Array:
    """The lams after `last`, spaced as in the default `grid`. There are none past the limit."""
    if len(grid) < 2 or last <= grid[-1] * 10.0**-MAX_DECADES:
        return grid[:0]
    step = np.log10(grid[0] / grid[-1]) / (len(grid) - 1)
    return last * 10.0 ** (-step * np.arange(1, max(round(decades / step), 1) + 1))


def continued(
    problem: Problem,
    solver: Solver,
    solutions: Solutions,
    settings: Settings,
    is_unfinished: Callable[[Point], bool],
) -> Solutions:
    """The path on a default grid, carried on a decade at a time while its last fit `is_unfinished`."""
    grid = solutions.lams
    while not solutions.stopped and solutions.kkt[-1] <= settings.tol:
        last = solutions.point(len(solutions) - 1)
        if not (is_unfinished(last) and len(lams := further_lams(grid, last.lam))):
            break
        try:
            more = dispatch.solve(problem, solver, lams, replace(settings, start=last))
        except UnboundedError:
            break
        certified = leading(more.kkt <= settings.tol)
        solutions = joined(solutions, more.take(np.arange(certified)))
        if certified < len(more):
            break
    return solutions


def leading(flags: Array) -> int:
    """How many are true before the first that is not."""
    return len(flags) if flags.all() else int(np.argmin(flags))


def joined(first: Solutions, second: Solutions) -> Solutions:
    """One path after another."""
    if not len(second):
        return first
    parts = (first, second)

    def listed(name: str, default: str | None) -> list | None:
        if all(getattr(part, name) is None for part in parts):
            return None
        return [each for part in parts for each in getattr(part, name) or [default] * len(part)]

    dense = all(isinstance(part.coefs, np.ndarray) for part in parts)
    coefs = [part.coefs if dense else sp.csr_array(part.coefs) for part in parts]
    return replace(
        second,
        lams=np.append(first.lams, second.lams),
        coefs=np.concatenate(coefs) if dense else sp.vstack(coefs, format="csr"),
        intercepts=np.concatenate([first.intercepts, second.intercepts]),
        kkt=np.append(first.kkt, second.kkt),
        witnesses=listed("witnesses", None),
        solvers=listed("solvers", Solver.name),
    )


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
    gradient = abs(problem.pull_back(per_row)[0]) / problem.flat_norms
    return bool(np.minimum(gradient, held_back).max() > bar * size)


def _penalty_slopes(problem: Problem, point: Point) -> Array:
    """For each coefficient, a bound on the slope of the part of the penalty that lam multiplies."""
    blocks = problem.blocks
    rates = blocks.l1.rate + blocks.folded.rate + blocks.l2.rate * abs(point.coef)
    if blocks.has_groups:
        rates[blocks.members] += blocks.group.rate[blocks.group_of]
    # A coupled term gives no bound. Its gradient tells, unless something but lam may hold that up.
    if problem.coupled and all(term.strength.rate and not term.strength.fixed for term in problem.terms):
        for term in problem.coupled:
            rates[term.reach(problem.size)] = np.inf
    return point.lam * rates


def _residual(problem: Problem, point: Point) -> tuple[Array, float]:
    """The gradient of the loss in eta, and the root mean square of the rows' slopes."""
    loss, few = problem.loss, 4 * np.count_nonzero(point.coef) < problem.size
    coef = sp.csr_array(point.coef[None]) if few and problem.size > 100 else point.coef[None]
    eta = linear_predictor(problem.design, coef, point.intercept[None], loss.offset, loss.outputs)[0]
    with np.errstate(all="ignore"):
        if loss.smooth:
            per_row = loss.gradient(eta)
        else:  # by central differences
            step = 1e-6 * units_of(problem).reach
            shifts = step * np.eye(problem.width).reshape(-1, *loss.outputs)
            rises = [loss.row_loss(eta + shift) - loss.row_loss(eta - shift) for shift in shifts]
            per_row = loss.entry_weights * np.transpose(rises).reshape(eta.shape) / (2 * step)
        return per_row, float(np.sqrt(np.sum(per_row**2 / loss.entry_weights) / problem.width))
