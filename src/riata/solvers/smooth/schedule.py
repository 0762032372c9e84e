"""Which lams a path visits, and how accurately."""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array
from riata.certificate.sufficiency import MIN_SUFFICIENT, Sufficiency
from riata.problem import Problem
from riata.solvers.base import MIN_TOL

# The least ratio of one lam to the one before. SCAD and MCP need short steps to stay with one local minimum.
CONVEX_STEP = 0.6
FOLDED_STEP = 0.9
MIN_CONTINUATION = 1e-5  # of lam_max: below it the support has settled, and one leap does
AMPLE_ROWS = 20  # for each coefficient: the loss is then so near quadratic that one leap does
CONTINUATION_TOL = 1e-4  # enough for a warm start
SMALL_LAM = 1e-3  # of lam_max: below it, targets shrink in step with lam
MAX_TIGHTENING = 1e-4  # but by no more than this
CHEAP_TIGHTENING = 1e-3  # for at most MAX_CHEAP_LAMS fits on MAX_CHEAP_ENTRIES, which may as well be exact
BOX_SHARE = 1e-3  # of its box: how far a coefficient may be left from where it belongs
MAX_CHEAP_LAMS = 3
MAX_CHEAP_ENTRIES = 1e6


class Schedule(NamedTuple):
    lams: Array
    asked: Array  # False for a continuation lam, which only gives the next a warm start
    targets: Array  # the KKT residual to reach


def entry_lam(problem: Problem) -> float:
    """The lam below which coefficients leave zero at the null model, or 0 if the penalty selects nothing."""
    blocks = problem.blocks
    gradient = problem.null.gradient
    slope = blocks.l1.plus(blocks.folded) if blocks.has_folded else blocks.l1
    selects = (slope.rate > 0) | (blocks.grouped & blocks.shrunk) if blocks.has_groups else slope.rate > 0
    if blocks.bounded.any():
        selects &= np.where(gradient < 0, blocks.upper > 0, blocks.lower < 0)
    top = blocks.least_lam(np.abs(gradient) * selects, slope, blocks.group)
    return top if top < np.inf else 0.0


def schedule(problem: Problem, lams: Array, tol: float, top: float, start: float) -> Schedule:
    """From a solution at `start` through the decreasing `lams`, where coefficients enter below `top`."""
    added = _continuation_lams(problem, lams, min(top, start), top)
    asked = np.arange(len(lams) + len(added)) < len(lams)
    cheap = len(lams) <= MAX_CHEAP_LAMS and problem.design.shape[0] * problem.size <= MAX_CHEAP_ENTRIES
    if len(added):
        lams = np.concatenate([lams, added])
        order = np.argsort(-lams)
        lams = lams[order]
        asked = asked[order]
    # Residuals are relative to the null gradient, so a very small lam needs a smaller one to be felt.
    scale = SMALL_LAM * (top or _halving_lam(problem))
    finer = np.maximum(np.minimum(lams, scale) / scale, MAX_TIGHTENING)
    targets = np.maximum(tol * (np.minimum(finer, CHEAP_TIGHTENING) if cheap else finer), min(tol, MIN_TOL))
    if problem.convex:  # small enough to prove the objective too
        targets = np.minimum(targets, np.maximum(Sufficiency.of(problem).residuals(lams), MIN_SUFFICIENT))
    elif problem.blocks.bounded.any():
        targets = np.minimum(targets, max(BOX_SHARE * _narrowest_box(problem), MIN_TOL))
    return Schedule(lams, asked, np.where(asked, targets, np.maximum(CONTINUATION_TOL * finer, tol)))


def _narrowest_box(problem: Problem) -> float:
    """The residual of a coefficient at the wrong end of the narrowest box."""
    widths = (problem.blocks.upper - problem.blocks.lower) * problem.flat_norms
    narrowest = float(np.min(widths, where=widths > 0, initial=np.inf))
    return narrowest * problem.null.curvature / problem.null.unit


def _halving_lam(problem: Problem) -> float:
    """About where a ridge penalty halves the coefficients."""
    ridge = (problem.blocks.l2.rate / problem.flat_norms**2).mean()
    return problem.null.curvature / ridge if ridge else 1e-300


def _continuation_lams(problem: Problem, lams: Array, start: float, top: float) -> list[float]:
    """Lams to fill any wide gap: a short path is quicker and surer than a leap."""
    n = problem.design.shape[0]
    if problem.convex and problem.loss.quadratic and problem.size <= min(n, 100):
        return []
    if problem.convex and len(lams) == 1 and AMPLE_ROWS * problem.size <= n:
        return []
    step = CONVEX_STEP if problem.convex else FOLDED_STEP
    ends = lams if lams[-1] or problem.size >= n else lams[:-1]  # with rows to spare, lam = 0 is easy
    above = np.minimum(np.concatenate([[start], lams])[: len(ends)], start)
    added: list[float] = []
    for gap in np.flatnonzero(ends < step * above):
        high = above[gap]
        low = max(lams[gap], MIN_CONTINUATION * top)
        if low < high:
            count = int(np.log(low / high) / np.log(step)) + 1
            added.extend(high * (low / high) ** (np.arange(1, count) / count))
    return added
