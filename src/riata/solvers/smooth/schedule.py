"""Which lams a walk visits, and how accurately."""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array
from riata.certificate.sufficiency import MIN_SUFFICIENT, Sufficiency
from riata.problem import Problem

CONVEX_STEP, FOLDED_STEP = 0.6, 0.9  # the least ratio of one lam to the one before
LOWEST_STONE = 1e-5  # of lam_max
FINEST = 1e-13


class Schedule(NamedTuple):
    lams: Array
    asked: Array  # False for a stepping stone
    targets: Array  # the KKT residual to reach


def entry_lam(problem: Problem) -> float:
    """The lam below which coefficients leave zero at the null model, or 0 if the penalty selects nothing."""
    blocks, gradient = problem.blocks, problem.null.gradient
    slope = blocks.l1.plus(blocks.folded) if blocks.has_folded else blocks.l1
    selects = (slope.rate > 0) | (blocks.grouped & blocks.shrunk) if blocks.has_groups else slope.rate > 0
    if blocks.bounded.any():
        selects &= np.where(gradient < 0, blocks.upper > 0, blocks.lower < 0)
    top = blocks.least_lam(np.abs(gradient) * selects, slope, blocks.group)
    return top if top < np.inf else 0.0


def schedule(problem: Problem, lams: Array, tol: float, top: float, start: float) -> Schedule:
    """From a solution at `start` through the decreasing `lams`, where coefficients enter below `top`."""
    stones = _stepping_stones(problem, lams, min(top, start), top)
    asked = np.arange(len(lams) + len(stones)) < len(lams)
    # A few fits of a small problem may as well be exact.
    cheap = len(lams) <= 3 and problem.design.shape[0] * problem.size <= 1e6
    if len(stones):
        order = np.argsort(-(lams := np.concatenate([lams, stones])))
        lams, asked = lams[order], asked[order]
    # Residuals are relative to the null gradient, so a very small lam needs a smaller one to be felt.
    scale = (top or _halving_lam(problem)) / 1e3
    finer = np.maximum(np.minimum(lams, scale) / scale, 1e-4)
    targets = np.maximum(tol * (np.minimum(finer, 1e-3) if cheap else finer), min(tol, FINEST))
    if problem.convex:  # small enough to prove the objective too
        targets = np.minimum(targets, np.maximum(Sufficiency.of(problem).residuals(lams), MIN_SUFFICIENT))
    return Schedule(lams, asked, np.where(asked, targets, np.maximum(1e-4 * finer, tol)))


def _halving_lam(problem: Problem) -> float:
    """About where a ridge penalty halves the coefficients."""
    firmness = (problem.blocks.l2.rate / problem.flat_norms**2).mean()
    return problem.null.stiffness / firmness if firmness else 1e-300


def _stepping_stones(problem: Problem, lams: Array, start: float, top: float) -> list[float]:
    """Lams to fill any wide gap: a short path is quicker and surer than a leap."""
    n = problem.design.shape[0]
    if problem.convex and problem.loss.quadratic and problem.size <= min(n, 100):
        return []
    step = CONVEX_STEP if problem.convex else FOLDED_STEP
    ends = lams if lams[-1] or problem.size >= n else lams[:-1]  # with rows to spare, lam = 0 is easy
    above = np.minimum(np.concatenate([[start], lams])[: len(ends)], start)
    stones: list[float] = []
    for gap in np.flatnonzero(ends < step * above):
        high, low = above[gap], max(lams[gap], LOWEST_STONE * top)
        if low < high:
            stones.extend(np.geomspace(high, low, int(np.log(low / high) / np.log(step)) + 2)[1:-1])
    return stones
