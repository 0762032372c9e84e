"""Coefficients outside the working set that may be needed, and the choice of those that enter it.

Nothing here but `Candidates.kkt` bears on the result: a poor choice costs another batch.
"""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array
from riata.problem import Problem
from riata.solvers.smooth.coordinates import CoordinateSubset
from riata.solvers.smooth.groups.descent import TOGETHER
from riata.solvers.smooth.screening_rule import dual_norm_ratios
from riata.solvers.smooth.warm_starts import forecast

MIN_LAMS = 8  # a shorter batch would not repay its pass over X
MIN_ENTERING = 20  # a batch may always bring in a third as many coefficients as rows, within these limits
MAX_FREE_ENTERING = 60
CLEAR_RATIO = 1.1  # a dual-norm ratio that no roughness of a solution explains
MIN_ENTERING_GROUPS = 50  # or so many groups, up to this many coefficients
MAX_FREE_GROUPED = 1_000


class BatchPolicy(NamedTuple):
    """How boldly a path goes on. The values were tuned on the benchmarks."""

    usual_lams: int  # in a batch
    max_lams: int
    lanes: int  # the lams that the subproblem's solver takes for the price of one
    margin: float  # on a forecast gradient
    min_entering: int  # coefficients that a batch may always bring in
    generosity: int  # so many times the path's allowance may enter
    risk: float  # a batch is shortened if it is forecast to need more than this multiple of what may enter
    max_surplus: float  # a working set is pruned at this multiple of what is needed


def batch_policy(problem: Problem) -> BatchPolicy:
    blocks = problem.blocks
    min_entering = min(max(problem.design.shape[0] // 3, MIN_ENTERING), MAX_FREE_ENTERING)
    if blocks.has_groups:
        in_groups = MIN_ENTERING_GROUPS * len(blocks.members) // (len(blocks.starts) - 1)
        return BatchPolicy(
            usual_lams=2 * TOGETHER,
            max_lams=3 * TOGETHER,
            lanes=TOGETHER,
            margin=1.02,  # a straight line already overstates the norm of a gradient that turns
            min_entering=max(min_entering, min(in_groups, MAX_FREE_GROUPED, problem.size // 8)),
            generosity=3,  # a group that stays at zero costs block descent little
            risk=0.5,
            max_surplus=4.0,
        )
    return BatchPolicy(
        usual_lams=12,
        max_lams=48,
        lanes=1,
        margin=1.25 if blocks.has_folded else 1.05,  # under SCAD and MCP, gradients jump
        min_entering=min_entering,
        generosity=1,
        risk=2 if problem.loss.quadratic else 1,  # only then is a failed lam cheap to solve again
        max_surplus=1.4,
    )


def entry_ratios(selection: CoordinateSubset, lams: Array, gradients: Array) -> Array:
    """The dual-norm ratios, where a coefficient that a bound holds at zero has none."""
    blocks = selection.blocks
    if selection.coordinates.has_bounds:
        gradients = gradients * np.where(gradients > 0, blocks.lower < 0, blocks.upper > 0)
    return dual_norm_ratios(blocks, lams, gradients)


class Candidates:
    """Coefficients held at zero, with their gradients at each lam of a batch.

    At the first `n_exact` lams, a gradient is exact wherever it could violate. The next lam surely fails.
    """

    def __init__(self, selection: CoordinateSubset, lams: Array, gradients: Array, n_exact: int) -> None:
        self.selection = selection
        self.lams = lams
        self.gradients = gradients
        self.rationed = False  # whether `entering` kept out some that are forecast to violate
        self.kkt = np.full(len(lams), np.inf)  # the largest residual at each lam
        exact = gradients[:n_exact]
        self.kkt[:n_exact] = selection.residuals(lams[:n_exact], np.zeros(exact.shape), exact)[1]

    def entering(
        self, n_passed: int, lams: Array, counts: Array, allowance: int, policy: BatchPolicy
    ) -> tuple[int, Array]:
        """How many of the coming `lams` to solve next, and the flat coefficients that they will likely need.

        The number is one of the decreasing `counts`. Violators at the lams from `n_passed` on come first.
        """
        allowance *= policy.generosity
        ends = lams[counts - 1]
        ratios = entry_ratios(self.selection, ends, policy.margin * forecast(self.lams, self.gradients, ends))
        needed = np.count_nonzero(ratios > 1, axis=1)
        choice = min(int(np.count_nonzero(needed > policy.risk * allowance)), len(counts) - 1)
        scores = ratios[choice]
        self.rationed = bool(np.count_nonzero(scores > CLEAR_RATIO * policy.margin) > allowance)
        # With room to spare, the best for the longer batch enter too. For groups it is too far ahead to tell.
        if choice and 2 * needed[choice] < allowance and policy.lanes == 1:
            scores = ratios[choice - 1]
            allowance //= 2
        if n_passed < len(self.lams):
            seen = entry_ratios(self.selection, self.lams[n_passed:], self.gradients[n_passed:]).max(axis=0)
            scores = np.where(seen > 1, seen + scores.max(initial=0.0), scores)
        chosen = scores > 1
        if np.count_nonzero(chosen) > allowance:  # the members of a group tie, and so stay together
            chosen = scores >= np.partition(scores, -allowance)[-allowance]
        return int(counts[choice]), self.selection.index[chosen]


def batch_lengths(longest: int, remaining: int, lanes: int) -> Array:
    """Decreasing choices for the length of the next batch, of the `remaining` lams of a path."""
    if lanes > 1:  # batches fill their lanes, and so will those that are left for the end of the path
        return np.arange(min((remaining - 1) % lanes + 1, longest), longest + 1, lanes)[::-1]
    counts = np.array([max(longest * thirds // 3, MIN_LAMS) for thirds in (3, 2, 1)])
    counts[counts > longest - MIN_LAMS // 2] = longest  # leave no stub of a batch
    return counts
